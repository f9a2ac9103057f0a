import pytest

from exchange8.domain.units import SECOND
from exchange8.fix.rows import PAGE_MESSAGES
from tests.fix.peers import AGAIN, LOGON, logged_on
from tests.fix.wire import NOON, stamp


@pytest.fixture
def us():
    return logged_on()


def gap_fill(seq, new_seq, after_s=0):
    return f"35=4|34={seq}|43=Y|122={stamp(NOON + after_s * SECOND)}|36={new_seq}|123=Y"


def test_a_resend_repeats_application_messages_and_rejects_and_gap_fills_the_rest(us):
    us.send("35=D|11=A")
    us.receive("35=1|34=2|112=X", "35=1|34=3|112=Y", "35=1|34=4", "35=1|34=5|112=Z")
    assert us.receive("35=2|34=6|7=1|16=0") == [
        gap_fill(1, 2),
        f"35=D|34=2|{AGAIN}|11=A",
        gap_fill(3, 5),
        f"35=3|34=5|{AGAIN}|45=4|372=1|371=112|373=1|58=Required tag missing: 112",
        gap_fill(6, 7),
    ]


@pytest.mark.parametrize(
    ("asked", "resent"),
    [("7=3|16=3", [3]), ("7=3|16=0", [3, 4]), ("7=3|16=999999", [3, 4]), ("7=5|16=0", [])],
)
def test_only_what_was_asked_for_is_resent(us, asked, resent):
    us.send("35=F|11=2", "35=F|11=3", "35=F|11=4")
    assert us.receive(f"35=2|34=2|{asked}") == [f"35=F|34={n}|{AGAIN}|11={n}" for n in resent]


def test_a_resend_request_with_too_low_a_number_is_answered_and_uses_none(us):
    assert us.receive("35=2|34=1|7=1|16=0") == [gap_fill(1, 2)]
    assert (us.status, us.row.next_in) == (("up", ""), 2)


def test_a_second_resend_still_gives_the_first_sending_time(us):
    us.send("35=F|11=A")
    for seq in 2, 3:
        us.wait(5)
        assert us.receive(f"35=2|34={seq}|7=2|16=0") == [f"35=F|34=2|{AGAIN}|11=A"]


def test_a_resend_never_says_that_it_was_first_sent_in_the_future(us):
    us.wait(5)
    us.send("35=F|11=A")
    us.world.now_ns = NOON
    assert us.receive("35=2|34=2|7=2|16=0") == [f"35=F|34=2|{AGAIN}|11=A"]


def test_a_long_resend_is_read_from_the_store_a_page_at_a_time_after_a_restart(us):
    numbers = range(2, 2 * PAGE_MESSAGES + 10)
    us.send(*(f"35=F|11={seq}" for seq in numbers))
    us.start()
    us.log_on(2)
    assert us.receive("35=2|34=3|7=2|16=0") == [
        *(f"35=F|34={seq}|{AGAIN}|11={seq}" for seq in numbers),
        gap_fill(numbers.stop, numbers.stop + 1),
    ]


def test_a_message_made_while_down_is_kept_until_it_is_asked_for(us):
    us.drop()
    assert us.send("35=8|11=A") == []
    assert us.log_on(2) == [f"35=A|34=3|{LOGON}"]
    assert us.receive("35=2|34=3|7=2|16=2") == [f"35=8|34=2|{AGAIN}|11=A"]


def test_the_application_may_withhold_a_message_and_hears_what_became_of_each(us):
    us.send("35=D|11=A", "35=F|11=B")
    us.wait(2)
    assert us.receive("35=2|34=2|7=2|16=0") == [gap_fill(2, 3, 2), f"35=F|34=3|{AGAIN}|11=B"]
    assert us.heard() == ["withheld D:A", "resent F:B"]


def test_a_resend_is_answered_after_our_logout(us):
    us.send("35=F|11=A")
    us.log_out("stopping")
    assert us.receive("35=2|34=2|7=2|16=0") == [f"35=F|34=2|{AGAIN}|11=A", gap_fill(3, 4)]


@pytest.mark.parametrize("ending", ["35=5|34=3", f"35=A|34=1|{LOGON}|141=Y"])
def test_a_resend_is_dropped_with_its_connection_or_its_numbers(us, ending):
    us.send("35=F|11=A")
    assert not [sent for sent in us.receive("35=2|34=2|7=1|16=0", ending) if "43=Y" in sent]
