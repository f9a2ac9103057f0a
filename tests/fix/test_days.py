"""Sessions on a schedule. Each test begins at noon on Friday the 15th."""

import pytest

from exchange8.domain.errors import Refusal
from exchange8.domain.schedules import Schedule
from exchange8.fix.events import LogOut, SequenceBroken, SetSequence
from tests.fix.peers import LOGON, Application, Scripted, logged_on

ENDED = "58=the session's day has ended"
EVERY_DAY = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def hours(start, end, zone="UTC"):
    return Schedule(start=start, end=end, zone=zone, days=EVERY_DAY)


ENDING = hours("08:00", "12:00:05")
ROUND_THE_CLOCK = hours("12:00:20", "12:00:20")


def test_a_session_logs_out_at_its_end_takes_the_last_reports_and_starts_afresh():
    us = logged_on(schedule=ENDING)
    assert (us.wait(4.999), us.wait(0.001)) == ([], [f"35=5|34=2|{ENDED}"])
    assert us.receive("35=8|34=2|11=LAST", "35=5|34=3") == ["close"]
    us.until("01-16 07:59:59")
    assert (us.dials(), us.connect(), us.numbers) == ([True, False], ["close"], {"out": 3, "in": 4})
    us.wait(1)
    assert (us.dials(), us.log_on(1)) == ([True], [f"35=A|34=1|{LOGON}"])
    assert (us.heard(), us.breaks) == (["8:LAST", "Dropped", "reset", "LoggedOn"], [])


@pytest.mark.parametrize("schedule", [ENDING, ROUND_THE_CLOCK])
@pytest.mark.parametrize("early", [True, False])
def test_a_day_that_we_left_early_may_have_had_more_reports(monkeypatch, schedule, early):
    events, apply = [], Application.apply
    monkeypatch.setattr(Application, "apply", lambda *all: events.append(all[1]) or apply(*all))
    us = logged_on(schedule=schedule)
    if early:
        us.tell(LogOut(us.row.link, "the node is stopping"))
    assert us.wait(0 if early else 5 if schedule is ENDING else 20)[-1].startswith("35=5|")
    us.receive("35=5|34=2")
    us.until("01-16 09:00")
    assert [each.unclean for each in events if isinstance(each, SequenceBroken)][-1] is early


def test_an_acceptor_refuses_a_logon_outside_its_hours():
    us = Scripted(initiator=False, schedule=hours("12:01", "17:00"))
    assert us.log_on() == ["close"]
    us.wait(60)
    assert us.log_on() == [f"35=A|34=1|{LOGON}"]


def test_a_restart_within_the_day_resets_nothing():
    us = logged_on(schedule=hours("08:00", "07:00"))
    us.drop()
    us.until("01-16 06:00")
    us.start()
    assert us.log_on(2) == [f"35=A|34=2|{LOGON}"]


@pytest.mark.parametrize("before", [None, ENDING])
@pytest.mark.parametrize(
    "after", [hours("11:59", "17:00"), hours("01:00", "09:00", "Pacific/Auckland")]
)
def test_a_schedule_that_is_added_or_changed_does_not_reset_a_live_session(before, after):
    us = logged_on(schedule=before)
    assert us.reconfigure(schedule=after) + us.wait(10) == []
    us.start()
    assert us.log_on(2) == [f"35=A|34=2|{LOGON}"]
    assert "reset" not in us.heard()


def test_a_day_that_is_lengthened_after_its_end_goes_on_with_its_numbers():
    us = logged_on(schedule=ENDING)
    us.wait(60)
    us.reconfigure(schedule=hours("08:00", "13:00"))
    assert us.log_on(2) == [f"35=A|34=3|{LOGON}"]


def test_a_schedule_that_is_changed_overnight_does_not_put_off_the_reset():
    us = logged_on(schedule=ENDING)
    us.writer.stand_down()
    us.until("01-16 09:00")
    us.reconfigure(schedule=hours("07:00", "17:00"))
    us.start()
    assert us.log_on(1) == [f"35=A|34=1|{LOGON}"]


def test_a_schedule_that_is_removed_and_comes_back_days_later_resets_nothing():
    us = logged_on(schedule=ENDING)
    us.reconfigure(schedule=None)
    us.drop()
    us.until("01-19 09:00")
    us.log_on(2)
    assert (us.reconfigure(schedule=ENDING), us.numbers) == ([], {"out": 3, "in": 3})


def test_a_clock_that_steps_back_over_the_start_does_not_reset_twice():
    us = logged_on(schedule=hours("11:59:30", "11:59:30"))
    us.world.now_ns -= 60 * 10**9
    us.start()
    us.until("01-15 12:00")
    assert us.log_on(2) == [f"35=A|34=2|{LOGON}"]


def test_no_logon_is_exchanged_near_the_turn_between_two_days_that_touch():
    us = logged_on(schedule=ROUND_THE_CLOCK)
    us.wait(17)
    assert us.dials() == [True]
    us.receive("35=5|34=2")  # its clock is three seconds ahead
    us.wait(12.999)
    assert (us.dials(), us.connect()) == ([False], ["close"])
    us.wait(0.001)
    assert (us.dials(), us.log_on(1)) == ([True], [f"35=A|34=1|{LOGON}"])


def test_a_live_session_is_reset_at_the_turn_only_once_it_has_logged_out():
    us = logged_on(schedule=ROUND_THE_CLOCK)
    assert us.wait(20) == [f"35=5|34=2|{ENDED}"]
    us.receive("35=8|34=2|11=LAST", "35=5|34=3")
    assert (us.heard(), us.numbers) == (["8:LAST", "Dropped", "reset"], {"out": 1, "in": 1})


def test_a_peer_that_resets_seconds_early_is_not_reset_again():
    us = logged_on(schedule=ROUND_THE_CLOCK)
    us.wait(17)
    us.receive(f"35=A|34=1|{LOGON}|141=Y")
    assert (us.wait(20), us.takes_orders, us.row.session_date) == ([], True, "2027-01-15")


@pytest.mark.parametrize("link_drops", [True, False])
def test_a_day_that_ends_with_a_gap_delivers_what_it_held_and_opens_a_break(link_drops):
    us = logged_on(schedule=ENDING)
    us.receive("35=8|34=4|11=HELD", "35=8|34=5|11=BAD|32=1|32=2")
    if link_drops:
        us.drop()
    us.wait(10)
    assert us.heard() == ["Dropped", "skipped", "set aside 8:BAD", "8:HELD"]
    ((kind, _, detail),) = us.breaks
    assert (kind, "a gap between messages 2 and 5" in detail) == ("messages_lost", True)


def test_a_gap_shown_only_by_the_peers_logout_is_remembered_through_a_restart():
    us = logged_on(schedule=ENDING)
    us.receive("35=5|34=9")
    us.writer.stand_down()
    us.until("01-16 09:00")
    us.start()
    assert [kind for kind, *_ in us.breaks] == ["messages_lost"]


def test_numbers_that_are_set_outside_its_hours_replace_the_next_reset_only():
    us = Scripted(schedule=hours("13:00", "17:00"))
    with pytest.raises(Refusal, match="give both"):
        us.ask(SetSequence("BROKER:VENUE", "ana", next_in=7))
    us.ask(SetSequence("BROKER:VENUE", "ana", 5, 7))
    us.until("01-15 13:00")
    assert us.log_on(7) == [f"35=A|34=5|{LOGON}"]
    us.until("01-16 13:00")
    assert us.numbers == {"out": 1, "in": 1}
