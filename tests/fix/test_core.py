"""What becomes of a session when the application inside it fails."""

import pytest

from exchange8.fix.events import LoggedOn
from exchange8.fix.rows import LoggedMessage
from tests.fix.peers import AGAIN, Application, Scripted, logged_on

FAILING_INPUT = "35=D|58=\x01"


@pytest.fixture
def us():
    return logged_on()


@pytest.mark.parametrize("text", ["POISON", "LOST"])
def test_a_poison_message_is_logged_and_stepped_past_and_the_session_lives(us, text):
    us.wait(20)
    poison = us.encode(f"35=8|34=3|11=B|58={text}")
    assert us.receive("35=8|34=2|11=A", poison, "35=8|34=4|11=C") == []
    assert us.heard() == ["8:A", "skipped", "set aside 8:B", "8:C"]
    assert (us.takes_orders, us.row.next_in) == (True, 5)
    assert [row.raw for row in us.data.rows(LoggedMessage)].count(poison) == 1


def test_a_poison_message_held_behind_a_gap_is_stepped_past_in_its_turn(us):
    us.receive("35=8|34=3|11=B", "35=8|34=4|11=C|58=POISON", "35=8|34=5|11=D")
    assert us.receive(f"35=8|34=2|{AGAIN}|11=A") == []
    assert us.heard() == ["8:A", "8:B", "skipped", "set aside 8:C", "8:D", "Ready"]
    assert (us.takes_orders, us.row.next_in) == (True, 6)


def test_a_message_that_cannot_be_looked_up_is_set_aside_once_though_it_is_early_and_repeated(us):
    assert "35=2|34=2|7=2|16=0" in us.receive("35=8|34=3|11=B|58=LOST")
    us.receive(f"35=8|34=2|{AGAIN}|11=A")
    us.receive(f"35=8|34=3|{AGAIN}|11=B|58=LOST")
    assert us.heard() == ["8:A", "skipped", "set aside 8:B", "Ready"]


def test_held_messages_that_a_failure_forgets_are_asked_for_again_and_the_gap_stays_open(us):
    us.receive("35=8|34=3|11=B")
    assert us.receive(f"35=8|34=2|{AGAIN}|11=A|58=POISON") == ["35=2|34=3|7=3|16=0"]
    assert (us.status, us.takes_orders) == (("up", ""), False)
    us.receive(f"35=8|34=3|{AGAIN}|11=B")
    assert us.heard() == ["skipped", "set aside 8:A", "8:B", "Ready"]


def test_a_failure_elsewhere_does_not_time_out_a_gap(us):
    us.receive("35=8|34=3|11=B")
    us.tell(FAILING_INPUT)
    assert us.receive("35=0|34=4") == ["35=2|34=3|7=2|16=0"]
    assert (us.wait(9.999), us.wait(0.001)) == ([], ["close"])


def test_a_message_that_cannot_be_encoded_uses_no_number_and_the_timers_go_on(us):
    assert us.send(FAILING_INPUT) == []
    assert us.heard() == ["InputError: the text for FIX tag 58 holds the field separator, SOH"]
    assert us.wait(72) == ["35=0|34=2", "35=1|34=3|112=TEST", "close"]


def test_a_failure_in_a_session_message_drops_the_connection_and_opens_one_break():
    class Failing(Application):
        def apply(self, item, now_ns, out):
            if isinstance(item, LoggedOn):
                raise ValueError("no")

    us = Scripted(application=Failing)
    for seq in 1, 2:
        assert us.log_on(seq)[1:] == ["close"]
    assert us.breaks == [("set_aside", "BROKER:VENUE/1/1", "ValueError: no")]
