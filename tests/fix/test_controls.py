import json

import pytest

from exchange8.domain.errors import Code, Refusal
from exchange8.fix.events import Enable, EndSession, SetSequence
from exchange8.runtime.tables import AuditRow
from tests.fix.peers import AGAIN, LOGON, Scripted, logged_on

NAME = "BROKER:VENUE"
LOGGED_OUT = {"state": ("up", "logging_out"), "next_out": (2, 3)}


@pytest.fixture
def us():
    us = logged_on()
    assert us.dials() == [True]
    return us


def last_audit(us):
    audit = json.loads(us.data.rows(AuditRow)[-1].entry)
    before, after = audit["before"], audit["after"]
    changes = {key: (before[key], after[key]) for key in before if before[key] != after[key]}
    return audit["actor"], audit["action"], audit["subject"], changes


def test_a_disabled_session_logs_out_and_stays_down_through_a_restart(us):
    assert us.ask(Enable(NAME, "ana", False)) is True
    assert (us.sent(), us.dials()) == (["35=5|34=2|58=disabled by an operator"], [False])
    changes = {"enabled": (True, False), **LOGGED_OUT}
    assert last_audit(us) == ("ana", "session:disable", NAME, changes)
    assert us.receive("35=8|34=2|11=LAST", "35=5|34=3") == ["close"]
    assert us.heard() == ["8:LAST", "Dropped"]
    us.start()
    assert (us.dials(), us.connect(), us.numbers) == ([False], ["close"], {"out": 3, "in": 4})
    us.ask(Enable(NAME, "ana", True))
    assert (us.dials(), us.log_on(4)) == ([True], [f"35=A|34=3|{LOGON}"])


def test_a_disabled_acceptor_turns_a_logon_away_and_is_never_dialled():
    us = Scripted(initiator=False)
    us.ask(Enable("VENUE:BROKER", "ana", False))
    assert (us.log_on(), us.dials(), us.numbers) == (["close"], [], {"out": 1, "in": 1})


def test_a_session_that_is_logged_out_is_still_dialled(us):
    assert us.ask(EndSession(NAME, "ana")) is True
    assert us.receive("35=5|34=2") == ["35=5|34=2|58=logged out by an operator", "close"]
    assert last_audit(us) == ("ana", "session:logout", NAME, LOGGED_OUT)
    assert (us.dials(), us.log_on(3)) == ([], [f"35=A|34=3|{LOGON}"])


@pytest.mark.parametrize(
    ("command", "code", "why"),
    [
        (Enable("A:B", "ana", True), Code.NOT_FOUND, "no session is A:B; there are BROKER:VENUE"),
        (SetSequence(NAME, "ana", 5), Code.CONFLICT, "disable it first"),
        (SetSequence(NAME, "ana"), Code.REQUEST_INVALID, "give next_out, next_in or both"),
        (SetSequence(NAME, "ana", 5, 0), Code.REQUEST_INVALID, "next_in must be from 1"),
        (SetSequence(NAME, "ana", 2**63), Code.REQUEST_INVALID, "next_out must be from 1"),
    ],
)
def test_a_command_that_is_refused_changes_nothing(us, command, code, why):
    with pytest.raises(Refusal, match=why) as refused:
        us.ask(command)
    assert (refused.value.code, us.numbers, us.heard()) == (code, {"out": 2, "in": 2}, [])


def test_numbers_that_are_set_are_audited_told_to_the_application_and_kept(us):
    us.drop()
    assert us.ask(SetSequence(NAME, "ana", next_in=40)) is True
    assert last_audit(us) == ("ana", "session:set_sequence", NAME, {"next_in": (2, 40)})
    us.start()
    assert us.log_on(40) == [f"35=A|34=2|{LOGON}"]
    assert us.heard() == ["Dropped", "reset", "LoggedOn"]


def test_setting_the_numbers_that_it_has_breaks_nothing(us):
    us.drop()
    us.ask(SetSequence(NAME, "ana", 2, 2))
    assert us.heard() == ["Dropped"]


def test_a_number_that_is_used_again_never_brings_back_its_older_message(us):
    us.send("35=F|11=OLD", "35=F|11=OLDER", "35=F|11=OLDEST")
    us.drop()
    us.ask(SetSequence(NAME, "ana", next_out=3))
    us.log_on(2)
    us.send("35=F|11=NEW")
    assert us.receive("35=2|34=3|7=1|16=0") == [
        f"35=4|34=1|{AGAIN}|36=4|123=Y",
        f"35=F|34=4|{AGAIN}|11=NEW",
    ]


def test_one_gap_fill_covers_however_many_numbers_were_skipped(us):
    far = 10**12
    us.drop()
    us.ask(SetSequence(NAME, "ana", next_out=far))
    us.log_on(2)
    us.send("35=F|11=NEW")
    assert us.receive("35=2|34=3|7=2|16=0") == [
        f"35=4|34=2|{AGAIN}|36={far + 1}|123=Y",
        f"35=F|34={far + 1}|{AGAIN}|11=NEW",
    ]
    assert us.receive("35=2|34=4|7=2|16=5") == [f"35=4|34=2|{AGAIN}|36=6|123=Y"]


def test_skipping_a_gap_delivers_the_reports_that_waited_behind_it(us):
    us.receive("35=8|34=3|11=HELD")
    us.drop()
    us.ask(SetSequence(NAME, "ana", next_in=4))
    us.wait()
    assert us.heard() == ["Dropped", "reset", "8:HELD"]


def refuse(us):
    us.connect()
    us.receive("35=5|34=1|58=wrong password")


def test_refused_logons_are_tried_less_and_less_often_until_one_succeeds(us):
    us.drop()
    for pause_s in 1, 2, 4, 8, 16, 32, 60, 60:
        refuse(us)
        us.wait(pause_s - 0.001)
        assert us.dials() == [False]
        us.wait(0.001)
        assert us.dials() == [True]
    us.log_on(2)
    us.drop()
    refuse(us)
    us.wait(1)
    assert us.dials() == [False, True]


def test_a_venue_that_hangs_up_on_a_logon_twice_has_refused_it(us):
    us.drop()
    for dials in [], [False]:
        us.connect()
        us.drop()
        assert us.dials() == dials
    us.wait(2)
    assert us.dials() == [True]


def test_a_backup_host_has_its_turn_before_the_pause():
    us = Scripted(hosts=2)
    for dials in [True], [False]:
        refuse(us)
        assert us.dials() == dials


def test_a_restart_does_not_end_the_pause_and_an_operator_does(us):
    us.drop()
    refuse(us)
    us.start()
    assert us.dials() == [False, False]
    us.ask(Enable(NAME, "ana", True))
    assert (us.dials(), us.row.logon_attempts) == ([True], 0)


def test_new_settings_leave_a_session_up_and_its_stored_bodies_whole(us):
    us.send("35=F|11=A")
    assert (us.reconfigure(target_sub_id="DESK"), us.dials()) == ([], [True])
    assert us.receive("35=2|34=2|7=2|16=2") == [f"35=F|34=2|57=DESK|{AGAIN}|11=A"]
    assert us.heard() == ["Reconfigured", "resent F:A"]


def test_a_session_that_is_no_longer_configured_is_closed_and_keeps_its_numbers(us):
    us.configured = False
    assert us.reconfigure() == ["close"]
    assert (us.status, us.connect()) == (("down", "it is no longer configured"), ["close"])
    us.configured = True
    us.reconfigure()
    assert us.log_on(2) == [f"35=A|34=2|{LOGON}"]
