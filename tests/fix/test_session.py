import pytest

from exchange8.domain.units import SECOND
from exchange8.fix.rows import LoggedMessage
from tests.fix.peers import AGAIN, LOGON, Scripted, logged_on
from tests.fix.wire import NOON, stamp

CLOCKS = "SendingTime accuracy problem; check both clocks"


@pytest.fixture
def us():
    return logged_on()


def test_messages_are_numbered_logged_and_delivered_in_turn(us):
    assert us.send("35=D|11=A", "35=F|11=B") == ["35=D|34=2|11=A", "35=F|34=3|11=B"]
    assert us.receive("35=8|34=2|11=A", "35=0|34=3", "35=3|34=4|45=3") == []
    assert (us.heard(), us.numbers) == (["8:A", "3:"], {"out": 4, "in": 5})
    log = [(row.outbound, row.seq) for row in us.data.rows(LoggedMessage)]
    assert log == [(True, 1), (False, 1), (True, 2), (True, 3), (False, 2), (False, 3), (False, 4)]


def test_a_heartbeat_is_sent_after_an_interval_with_nothing_else_sent(us):
    us.wait(20)
    us.send("35=D|11=A")
    us.receive("35=0|34=2")
    assert (us.wait(29.999), us.wait(0.001)) == ([], ["35=0|34=3"])


def test_a_heartbeat_interval_of_zero_means_none():
    us = Scripted(initiator=False)
    us.log_on(1, "98=0|108=0")
    assert (us.wait(86_400), us.status) == ([], ("up", ""))


def test_a_test_request_is_echoed(us):
    assert us.receive("35=1|34=2|112=你好") == ["35=0|34=2|112=你好"]


def test_a_silent_peer_is_probed_and_gets_no_orders_until_it_speaks(us):
    assert (us.wait(35.999), us.wait(0.001)) == (["35=0|34=2"], ["35=1|34=3|112=TEST"])
    assert (us.status, us.takes_orders) == (("probing", ""), False)
    us.receive("35=8|34=2|11=A")
    assert (us.status, us.takes_orders, us.heard()) == (("up", ""), True, ["Ready", "8:A"])


def test_a_peer_that_ignores_the_probe_is_given_up(us):
    us.wait(36)
    assert (us.wait(35.999), us.wait(0.001)) == ([], ["close"])
    assert (us.status, us.heard()) == (("down", "no answer to a TestRequest"), ["Dropped"])


def test_after_a_pause_of_our_own_the_peer_is_probed_before_it_is_given_up(us):
    us.world.now_ns += 600 * SECOND
    us.ask("35=F|11=A")
    assert us.sent() == ["35=F|34=2|11=A", "35=1|34=3|112=TEST"]


def test_our_logout_waits_for_the_last_reports_and_the_answer(us):
    assert us.log_out("stopping") == ["35=5|34=2|58=stopping"]
    assert (us.status, us.takes_orders) == (("logging_out", "stopping"), False)
    assert us.send("35=F|11=B") == []
    assert us.receive("35=8|34=2|11=A", "35=5|34=3") == ["close"]
    assert (us.status, us.heard()) == (("down", "stopping"), ["8:A", "Dropped"])
    assert us.numbers == {"out": 4, "in": 4}


def test_our_logout_does_not_wait_long_whatever_the_peer_sends(us):
    us.log_out("stopping")
    us.wait(1)
    assert us.receive("35=8|34=9|11=A") == []
    assert (us.wait(0.999), us.wait(0.001)) == ([], ["close"])


@pytest.mark.parametrize(("seq", "next_in"), [(1, 2), (2, 3), (9, 2)])
def test_the_peers_logout_is_answered_whatever_its_number_and_counts_only_in_turn(us, seq, next_in):
    assert us.receive(f"35=5|34={seq}|58=end of day") == ["35=5|34=2", "close"]
    assert (us.status, us.row.next_in) == (("down", "the peer logged out: end of day"), next_in)


def test_nothing_is_taken_from_a_link_that_we_have_closed(us):
    us.receive("35=5|34=2", "35=8|34=3|11=A", f"35=A|34=3|{LOGON}")
    assert (us.heard(), us.row.next_in) == (["Dropped"], 3)


def test_too_low_a_number_ends_the_session(us):
    why = "MsgSeqNum too low, expecting 2 but received 1"
    assert us.receive("35=8|34=1|11=A") == [f"35=5|34=2|58={why}", "close"]
    assert (us.status, us.heard()) == (("down", why), ["Dropped"])


@pytest.mark.parametrize("seq", ["-", "", "x", "9" * 19])
def test_a_message_without_a_number_ends_the_session(us, seq):
    why = "MsgSeqNum is missing or unreadable"
    assert us.receive(f"35=0|34={seq}") == [f"35=5|34=2|58={why}", "close"]


def test_a_possible_duplicate_is_delivered_only_if_it_is_new(us):
    assert us.receive(f"35=8|34=2|{AGAIN}|11=A", f"35=8|34=2|{AGAIN}|11=A") == []
    assert us.heard() == ["8:A"]


def test_a_duplicate_that_does_not_say_when_it_was_first_sent_is_rejected(us):
    assert us.receive("35=8|34=1|43=Y|11=A") == [
        "35=3|34=2|45=1|372=8|371=122|373=1|58=Required tag missing: 122"
    ]
    assert (us.heard(), us.row.next_in) == ([], 2)


def test_a_report_that_the_session_rejects_is_set_aside_for_a_person(us):
    assert us.receive("35=8|34=2|43=Y|11=A") == [
        "35=3|34=2|45=2|372=8|371=122|373=1|58=Required tag missing: 122"
    ]
    assert (us.heard(), us.row.next_in) == (["skipped", "set aside 8:A"], 3)


@pytest.mark.parametrize(
    ("message", "reject"),
    [
        ("35=1|34=2", "372=1|371=112|373=1|58=Required tag missing: 112"),
        ("35=D|34=2|52=-", "372=D|371=52|373=1|58=Required tag missing: 52"),
        ("35=D|34=2|52=noon", "372=D|371=52|373=6|58=Incorrect data format for value: 52"),
        ("35=0|34=2|56=", "372=0|371=56|373=4|58=Tag specified without a value: 56"),
        ("35=|34=2", "371=35|373=4|58=Tag specified without a value: 35"),
        ("35=2|34=2|7=1", "372=2|371=16|373=1|58=Required tag missing: 16"),
        ("35=2|34=2|7=5|16=3", "372=2|371=16|373=5|58=Value is incorrect for this tag: 16"),
        ("35=4|34=2|123=Y|36=2", "372=4|373=5|58=Value is incorrect for this tag"),
    ],
)
def test_a_faulty_message_is_rejected_and_uses_its_number(us, message, reject):
    assert us.receive(message) == [f"35=3|34=2|45=2|{reject}"]
    assert (us.status, us.heard(), us.row.next_in) == (("up", ""), [], 3)


def test_a_reject_finds_its_way_back_through_a_hub(us):
    assert us.receive("35=1|34=2|115=CLIENT|129=DESK") == [
        "35=3|34=2|128=CLIENT|116=DESK|45=2|372=1|371=112|373=1|58=Required tag missing: 112"
    ]


@pytest.mark.parametrize(
    ("header", "code", "why"),
    [
        ("49=OTHER", 9, "CompID problem"),
        ("56=OTHER", 9, "CompID problem"),
        (f"52={stamp(NOON - 121 * SECOND)}", 10, CLOCKS),
        (f"52={stamp(NOON + 121 * SECOND)}", 10, CLOCKS),
        (f"43=Y|122={stamp(NOON + SECOND)}", 10, CLOCKS),
    ],
)
def test_a_report_from_another_session_or_time_ends_this_one_and_is_asked_for_again(
    us, header, code, why
):
    assert us.receive(f"35=8|34=2|{header}|11=A") == [
        f"35=3|34=2|45=2|372=8|373={code}|58={why}",
        f"35=5|34=3|58={why}",
    ]
    assert us.receive("35=5|34=3") == ["close"]
    assert (us.status, us.heard()) == (("down", why), ["Dropped"])
    assert us.log_on(4) == [f"35=A|34=4|{LOGON}", "35=2|34=5|7=2|16=0"]


def test_another_version_in_mid_session_ends_it(us):
    assert us.receive(us.encode("35=0|34=2", "FIX.4.2")) == ["35=5|34=2|58=Incorrect BeginString"]


def test_a_garbled_message_is_ignored_and_the_gap_that_it_leaves_fetches_it_again(us):
    assert us.receive(us.encode("35=8|34=2|11=A").replace(b"11=A", b"11=B")) == []
    assert us.receive("35=0|34=3") == ["35=2|34=2|7=2|16=0"]


def test_a_message_over_the_size_limit_ends_the_session_and_names_the_limit(us):
    assert us.receive(f"35=8|34=2|58={'x' * 65_536}") == [
        "35=5|34=2|58=a message is over the limit fix_message_bytes"
    ]
    assert us.receive("35=5|34=3") == ["close"]


@pytest.mark.parametrize("seq", [0, 2, 99])
def test_a_sequence_reset_moves_forward_whatever_its_own_number(us, seq):
    assert us.receive(f"35=4|34={seq}|36=20", "35=8|34=20|11=A") == []
    assert us.heard() == ["reset", "8:A"]


def test_a_sequence_reset_never_moves_back(us):
    assert us.receive("35=4|34=2|36=2") == []
    assert us.receive("35=4|34=2|36=1") == [
        "35=3|34=2|45=2|372=4|373=5|58=Value is incorrect for this tag"
    ]
    assert (us.heard(), us.row.next_in) == ([], 2)
