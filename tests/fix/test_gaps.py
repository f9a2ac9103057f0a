import pytest

from tests.fix.peers import AGAIN, LOGON, logged_on


@pytest.fixture
def us():
    return logged_on()


def report(seq):
    return f"35=8|34={seq}|11={seq}"


def again(seq):
    return f"35=8|34={seq}|{AGAIN}|11={seq}"


def gap_fill(seq, new_seq):
    return f"35=4|34={seq}|43=Y|36={new_seq}|123=Y"


def test_a_gap_is_asked_for_once_and_early_messages_wait_their_turn(us):
    assert us.receive(report(4)) == ["35=2|34=2|7=2|16=0"]
    assert us.receive(report(5), "35=1|34=6|112=X") + us.receive(again(2)) == []
    assert us.heard() == ["8:2"]
    assert us.receive(again(3)) == ["35=0|34=3|112=X"]
    assert (us.heard(), us.row.next_in) == (["8:3", "8:4", "8:5", "Ready"], 7)


@pytest.mark.parametrize("together", [True, False])
def test_a_message_that_is_both_held_and_resent_is_delivered_once(us, together):
    us.receive(report(3), report(4))
    answer = [again(2), again(3), again(4), report(5)]
    for batch in [answer] if together else [[message] for message in answer]:
        assert us.receive(*batch) == []
    assert [text for text in us.heard() if text != "Ready"] == ["8:2", "8:3", "8:4", "8:5"]


def test_a_second_gap_is_asked_for_when_the_first_has_closed(us):
    assert us.receive(report(3), report(6)) == ["35=2|34=2|7=2|16=0"]
    assert us.receive(again(2)) == ["35=2|34=3|7=4|16=0"]
    assert us.receive(again(4)) + us.receive(again(5)) == []
    assert us.heard() == ["8:2", "8:3", "8:4", "8:5", "8:6", "Ready"]


def test_an_open_gap_stops_new_orders_but_not_cancels(us):
    us.receive(report(3))
    assert (us.status, us.takes_orders) == (("up", ""), False)
    assert us.send("35=F|11=A") == ["35=F|34=3|11=A"]
    us.receive(again(2))
    assert us.takes_orders


def test_an_open_gap_is_asked_for_again_after_a_reconnect(us):
    us.receive(report(4), again(2))
    us.drop()
    assert us.log_on(5) == [f"35=A|34=3|{LOGON}", "35=2|34=4|7=3|16=0"]
    assert us.receive(again(3), again(4), gap_fill(5, 6)) == []
    assert us.heard() == ["8:2", "Dropped", "LoggedOn", "8:3", "8:4", "Ready"]


def test_a_resend_request_is_answered_past_a_gap_and_only_once(us):
    assert us.receive("35=2|34=3|7=1|16=1") == [
        "35=2|34=2|7=2|16=0",
        f"35=4|34=1|{AGAIN}|36=2|123=Y",
    ]
    assert (us.receive(again(2)), us.row.next_in) == ([], 4)


def test_a_gap_fill_tells_the_application_that_messages_were_skipped(us):
    us.receive(report(9))
    assert us.receive(gap_fill(2, 9)) == []
    assert us.heard() == ["skipped", "8:9", "Ready"]


def test_an_early_gap_fill_waits_its_turn(us):
    assert us.receive(gap_fill(3, 9), report(9)) == ["35=2|34=2|7=2|16=0"]
    assert us.receive(again(2)) == []
    assert us.heard() == ["8:2", "skipped", "8:9", "Ready"]


def test_an_old_gap_fill_skips_nothing(us):
    assert (us.receive(gap_fill(1, 20)), us.row.next_in) == ([], 2)


@pytest.mark.parametrize(
    ("skip", "new_seq", "event"),
    [(gap_fill(2, 8), 8, "skipped"), (f"35=4|34=2|36={10**17}", 10**17, "reset")],
)
def test_held_reports_that_the_peer_skips_are_delivered_in_order_and_held_orders_are_not(
    us, skip, new_seq, event
):
    us.receive(report(3), "35=D|34=4|11=4", report(6))
    assert us.receive(skip, report(new_seq)) == []
    assert us.heard() == [event, "8:3", "8:6", f"8:{new_seq}", "Ready"]


def test_a_reset_does_not_lose_the_reports_that_were_held(us):
    us.receive(report(3), "35=D|34=4|11=4")
    us.receive(f"35=A|34=1|{LOGON}|141=Y")
    assert (us.heard(), us.takes_orders) == (["reset", "LoggedOn", "8:3"], True)


def test_a_message_held_before_a_reset_cannot_take_a_number_after_it(us):
    us.receive("35=D|34=3|11=OLD")
    us.receive(again(2), f"35=A|34=1|{LOGON}|141=Y", "35=0|34=2", report(4))
    assert (us.heard(), us.row.next_in) == (["8:2", "reset", "LoggedOn"], 3)


def test_more_held_messages_than_a_batch_takes_are_all_delivered_as_others_keep_coming(us):
    us.receive(*map(report, range(3, 700)))
    assert us.receive(again(2), report(700), report(701)) == []
    assert us.heard() == [*(f"8:{seq}" for seq in range(2, 702)), "Ready"]


def test_a_gap_that_stalls_ends_the_connection(us):
    us.receive(report(5))
    us.wait(9)
    us.receive(again(2))
    us.wait(9)
    us.receive(report(6))  # the peer is alive, but that is no progress
    assert (us.wait(0.999), us.wait(0.001)) == ([], ["close"])
    assert us.status == ("down", "message 3 was asked for and never came")


def test_a_gap_that_overflows_ends_the_connection_and_names_the_limit():
    us = logged_on(max_held=3)
    us.receive(report(3), report(4), report(5))
    assert us.receive(report(6)) == [
        "35=5|34=3|58=3 messages wait behind a gap, the limit fix_held_messages",
        "close",
    ]
    assert (us.heard(), us.row.next_in) == (["Dropped"], 2)
