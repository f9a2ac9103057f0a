import logging

import pytest

from exchange8.domain.units import SECOND
from exchange8.fix.rows import LoggedMessage
from exchange8.fix.settings import Credentials
from tests.fix.peers import AGAIN, LOGON, Scripted, logged_on
from tests.fix.wire import NOON, stamp

RESET = f"{LOGON}|141=Y"


@pytest.mark.parametrize("version", ["FIX.4.2", "FIX.4.4"])
def test_an_initiator_is_up_once_its_logon_is_answered(version):
    us = Scripted(begin_string=version)
    assert us.connect() == [f"35=A|34=1|{LOGON}"]
    assert (us.status, us.takes_orders, us.heard()) == (("logging_on", ""), False, [])
    assert us.receive(f"35=A|34=1|{LOGON}") == []
    assert (us.status, us.takes_orders, us.heard()) == (("up", ""), True, ["LoggedOn"])


def test_an_acceptor_waits_for_a_logon_and_takes_its_heartbeat_interval():
    us = Scripted(initiator=False)
    assert us.connect() == []
    assert us.receive("35=A|34=1|98=0|108=5") == ["35=A|34=1|98=0|108=5"]
    assert us.wait(5) == ["35=0|34=2"]


def test_numbers_carry_on_across_a_reconnect_and_a_restart():
    us = logged_on()
    us.drop()
    assert us.log_on(2) == [f"35=A|34=2|{LOGON}"]
    us.start()
    assert us.status == ("down", "the writer restarted")
    assert us.log_on(3) == [f"35=A|34=3|{LOGON}"]
    assert us.heard() == ["Dropped", "LoggedOn", "Dropped", "LoggedOn"]


def test_a_refused_logon_keeps_the_peers_reason():
    us = Scripted()
    us.connect()
    assert us.receive("35=5|34=1|58=wrong password") == ["close"]
    assert (us.status, us.heard()) == (("down", "our Logon was refused: wrong password"), [])
    assert us.log_on(1) == [f"35=A|34=2|{LOGON}"]  # not every venue counts its refusal


def test_a_logon_that_is_never_answered_is_given_up():
    us = Scripted()
    us.connect()
    assert (us.wait(9.999), us.wait(0.001)) == ([], ["close"])
    assert us.status == ("down", "no answer to our Logon")


@pytest.mark.parametrize("initiator", [True, False])
@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ("35=8|34=1|11=A", "the first message was not a Logon"),
        ("35=A|34=1|98=0", "a bad Logon: Required tag missing: 108"),
        ("35=A|34=1|98=0|108=-5", "a bad Logon: Incorrect data format for value: 108"),
        (
            f"35=A|34=1|52={stamp(NOON - 121 * SECOND)}|{LOGON}",
            "a bad Logon: SendingTime accuracy problem; check both clocks",
        ),
    ],
)
def test_a_bad_first_message_closes_the_link_without_a_word(initiator, first, reason):
    us = Scripted(initiator)
    us.connect()
    assert us.receive(first) == ["close"]
    assert (us.status, us.heard(), us.row.next_in) == (("down", reason), [], 1)


def test_a_logon_in_another_version_or_garbled_closes_the_link():
    us = Scripted()
    us.connect()
    assert us.receive(us.encode(f"35=A|34=1|{LOGON}", "FIX.4.2")) == ["close"]
    assert us.status == ("down", "Incorrect BeginString")
    us.connect()
    assert us.receive(us.encode(f"35=A|34=1|{LOGON}").replace(b"=30", b"=31")) == ["close"]
    assert us.status == ("down", "the first message was garbled")


def test_an_acceptor_stores_nothing_of_comp_ids_that_it_does_not_know():
    us = Scripted(initiator=False)
    assert us.log_on(terms=f"49=OTHER|{LOGON}") == ["close"]
    assert us.data.rows(LoggedMessage) == []


def test_a_second_connection_does_not_displace_an_acceptors_first():
    us = logged_on(initiator=False)
    first = us.end
    assert us.log_on(terms=RESET) == ["close"]
    us.end = first
    assert us.receive("35=1|34=2|112=X") == ["35=0|34=2|112=X"]


def test_a_link_that_has_not_logged_on_is_closed_when_we_stop():
    for us in Scripted(initiator=True), Scripted(initiator=False):
        us.connect()
        assert us.log_out("stopping") == ["close"]


def test_a_logon_with_too_low_a_number_is_told_so():
    us = logged_on(initiator=False)
    us.drop()
    why = "MsgSeqNum too low, expecting 2 but received 1"
    assert us.log_on(1) == [f"35=5|34=2|58={why}", "close"]
    assert us.status == ("down", why)


def test_a_second_logon_ends_the_session():
    us = logged_on()
    assert us.receive(f"35=A|34=2|{LOGON}") == [
        "35=5|34=2|58=Logon received while logged on",
        "close",
    ]


def test_a_message_made_while_the_logon_is_out_does_not_wait_for_a_heartbeat():
    us = Scripted()
    us.connect()
    assert us.send("35=F|11=A") == []
    assert us.receive(f"35=A|34=1|{LOGON}") == ["35=0|34=3"]
    assert us.receive("35=2|34=2|7=2|16=0")[0] == f"35=F|34=2|{AGAIN}|11=A"


def test_an_initiator_with_reset_on_logon_starts_each_connection_from_one():
    us = Scripted(reset_on_logon=True)
    for answer in RESET, RESET, LOGON:  # some venues reset without saying so
        assert us.log_on(1, answer) == [f"35=A|34=1|{RESET}"]
        assert us.send("35=D|11=A") == ["35=D|34=2|11=A"]
        us.drop()
        assert us.heard() == ["reset", "LoggedOn", "Dropped"]


@pytest.mark.parametrize("answer", [LOGON, RESET])
def test_a_peer_that_keeps_its_numbers_through_our_reset_is_not_asked_for_its_whole_day(answer):
    us = Scripted(reset_on_logon=True)
    assert us.log_on(57, answer)[1:] == [
        "35=5|34=2|58=MsgSeqNum must be 1 after a reset, not 57",
        "close",
    ]


def test_an_acceptor_with_reset_on_logon_resets_unasked():
    us = logged_on(initiator=False, reset_on_logon=True)
    us.drop()
    assert us.log_on(1) == [f"35=A|34=1|{LOGON}"]


@pytest.mark.parametrize("initiator", [True, False])
def test_a_reset_that_the_peer_asks_for_at_logon_is_confirmed(initiator):
    us = logged_on(initiator=initiator)
    us.drop()
    us.connect()
    assert us.receive(f"35=A|34=1|{RESET}") == [f"35=A|34=1|{RESET}"]
    assert (us.numbers, us.heard()) == ({"out": 2, "in": 2}, ["Dropped", "reset", "LoggedOn"])


@pytest.mark.parametrize("initiator", [True, False])
def test_a_reset_in_mid_session_is_confirmed_and_old_messages_cannot_be_asked_for(initiator):
    us = logged_on(initiator=initiator)
    us.send("35=F|11=OLD", "35=F|11=OLDER")
    assert us.receive(f"35=A|34=1|{RESET}") == [f"35=A|34=1|{RESET}"]
    assert (us.status, us.heard()) == (("up", ""), ["reset", "LoggedOn"])
    us.receive("35=1|34=2|112=X")
    assert us.receive("35=2|34=3|7=1|16=0") == [f"35=4|34=1|{AGAIN}|36=3|123=Y"]


def test_a_reset_with_any_number_but_one_resets_nothing():
    us = logged_on()
    assert us.receive(f"35=A|34=0|{RESET}")[-1] == "close"
    assert (us.numbers, us.heard()) == ({"out": 3, "in": 2}, ["Dropped"])


def test_an_old_logon_that_is_resent_resets_nothing():
    us = logged_on()
    us.receive("35=0|34=2")
    assert us.receive(f"35=A|34=1|{AGAIN}|{RESET}", f"35=A|34=3|{AGAIN}|{LOGON}") == []
    assert (us.numbers, us.heard()) == ({"out": 2, "in": 4}, [])


def test_a_reset_does_not_call_off_our_logout():
    us = logged_on()
    us.log_out("stopping")
    assert us.receive(f"35=A|34=1|{RESET}") == ["close"]
    assert (us.status, us.heard()) == (("down", "stopping"), ["Dropped"])


@pytest.mark.parametrize(
    ("version", "username", "sent"),
    [
        ("FIX.4.4", "desk", "553=desk|554=sésame"),
        ("FIX.4.4", "", "554=sésame"),
        ("FIX.4.2", "desk", "553=desk|554=sésame"),
        ("FIX.4.2", "", "95=7|96=sésame"),
    ],
)
def test_credentials_reach_the_wire_and_neither_the_store_nor_the_log(
    version, username, sent, caplog
):
    caplog.set_level(logging.DEBUG)
    us = Scripted(begin_string=version, credentials=Credentials(username, "sésame"))
    echoed = f"{LOGON}|{sent}|925=sésame2|12345678901=x"
    assert us.log_on(1, echoed) == [f"35=A|34=1|{LOGON}|{sent}"]
    assert us.receive("35=2|34=2|7=1|16=0") == [f"35=4|34=1|{AGAIN}|36=2|123=Y"]
    assert len(us.data.rows(LoggedMessage)) == 4
    assert "same" not in f"{us.data.tables} {us.settings} {caplog.text}"


@pytest.mark.parametrize("quoted", ["58=sésame is wrong", "58=****** is wrong|554=sésame"])
def test_a_password_that_a_refusal_quotes_is_masked(quoted, caplog):
    caplog.set_level(logging.DEBUG)
    us = Scripted(credentials=Credentials("desk", "sésame"))
    us.connect()
    assert us.receive(f"35=5|34=1|{quoted}") == ["close"]
    assert us.status[1].startswith("our Logon was refused: ******")
    assert "same" not in f"{us.data.tables} {caplog.text}"


def test_a_password_that_a_reject_quotes_is_masked():
    us = Scripted(credentials=Credentials("desk", "sésame"))
    us.log_on(1)
    us.receive("35=3|34=2|45=1|58=sésame is about to expire")
    assert b"* is about to expire" in us.data.rows(LoggedMessage)[-1].raw
    assert "same" not in str(us.data.tables)
