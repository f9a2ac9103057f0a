"""Shards that trade apart, and stop together."""

import pytest

from exchange8.domain.operations import CancelAll, ControlKind, Lift, SetControl, SetHalt
from exchange8.domain.routes import Cancel, Instructed
from exchange8.domain.units import SECOND
from exchange8.router.core.rows import Control, DropCopy
from exchange8.router.core.siblings import Confirm
from exchange8.router.inbox import reading
from exchange8.runtime.tables import OutboxRow
from tests.broker.firm import refusal
from tests.router.market import connection

KILL = SetControl(ControlKind.KILL, "environment", "ops", "a drill")
UNKILL = Lift(ControlKind.KILL, "environment", "ops")
HALT = SetControl(ControlKind.HALT, "ABC", "ops", "news")
RESUME = Lift(ControlKind.HALT, "ABC", "ops")
COPIES = connection("XTSE", role="drop_copy", target_comp_id="COPY", same_exec_ids=True)


@pytest.fixture
def fleet(open_fleet):
    return open_fleet()


def self_help(seconds):
    return SetControl(ControlKind.SELF_HELP, "CHIC", "ops", "it is slow", seconds * SECOND)


def copy_a_fill(shard, order):
    shard["COPY"].send("8", f"11={order.id}-1 37=V1 17=F1 150=F 39=1 14=200 32=200 31=10.00")


def test_a_shard_sends_its_legs_by_its_own_sessions_alone(fleet):
    first, second = fleet
    order = second.route("buy 500 ABC @ 10.00", "rest")
    assert (first["XTSE"].news(), second["XTSE"].news("49 11")) == ([], ["US1 A-1"])
    answer = order.route.receipt.answer
    assert (answer.shard, answer.legs[0].shard) == (1, 1)


def test_a_shard_takes_only_the_requests_that_are_addressed_to_it():
    cancel = Cancel("A", "ann", shard=1)
    row = OutboxRow(1, "broker", "exchange8:broker:route:cancel", 1, "A", "", 0, cancel)
    assert [reading(shard, "broker", 0)(row) for shard in (0, 1)] == [None, Instructed(cancel)]


def test_one_quote_wakes_every_shard_that_shares_the_board(open_fleet):
    fleet = open_fleet(one_process=True)
    orders = [shard.route("buy 100 ABC @ 10.05") for shard in fleet]
    assert [order.legs for order in orders] == [[], []]
    fleet.shards[0].quote("XTSE", ask="10.00")
    assert [order.legs for order in orders] == [["XTSE 100 @ 10.00 pending"]] * 2


@pytest.mark.parametrize("origin", [0, 1, 2])
def test_a_kill_switch_on_any_shard_stops_all_and_the_first_alone_says_so(open_fleet, origin):
    fleet = open_fleet(count=3)
    orders = [shard.resting() for shard in fleet]
    fleet.shards[origin].ask(KILL)
    for shard, order in zip(fleet, orders, strict=True):
        assert order.outcome == "cancelling kill_switch 0"
        assert refusal(shard.route, "buy 100 ABC @ 10.00")[0] == "kill_switch"
    fleet.shards[origin - 1].ask(UNKILL)
    assert [shard.controls for shard in fleet] == [[], [], []]
    assert [shard.stops for shard in fleet] == [[("kill", True), ("kill", False)], [], []]


def test_a_shard_that_was_down_obeys_from_its_first_input_with_no_other_running(fleet):
    first, second = fleet
    order = second.resting()
    second.stop()
    fleet.hold(0, 1)
    first.ask(KILL)
    first.stop()
    second.restart()
    assert order.outcome == "cancelling kill_switch 0"
    assert refusal(second.route, "buy 100 ABC @ 10.00")[0] == "kill_switch"


def test_a_switch_that_is_thrown_while_a_shard_loads_is_in_force_for_its_first_order(fleet):
    first, second = fleet
    fleet.hold(0, 1)
    second.router.start()
    first.router.ask(KILL)
    assert refusal(second.route, "buy 100 ABC @ 10.00")[0] == "kill_switch"


@pytest.mark.parametrize(
    ("missed", "outcome"),
    [
        ([KILL, UNKILL], "cancelling kill_switch 0"),
        ([CancelAll("symbol:ABC", "ops")], "cancelling cancel_all 0"),
    ],
)
def test_what_came_and_went_meanwhile_ends_its_old_orders_and_no_new_one(fleet, missed, outcome):
    first, second = fleet
    old = second.resting()
    second.stop()
    fleet.hold(0, 1)
    for command in missed:
        first.ask(command)
    second.restart()
    assert old.outcome == outcome
    new = second.resting()
    fleet.release()  # the same news again, by the outbox
    second.restart()
    assert (new.outcome, second.controls) == ("working 0", [])


@pytest.mark.parametrize("shard", [0, 1])
def test_a_kill_switch_that_is_set_and_lifted_in_one_batch_still_ends_the_orders(fleet, shard):
    first, _ = fleet
    order = fleet.shards[shard].resting()
    fleet.hold(0, 1)
    first.router.tell(KILL)
    first.ask(UNKILL)
    fleet.release()
    assert order.outcome == "cancelling kill_switch 0"


def test_a_missed_kill_of_a_venue_withdraws_the_legs_there_and_spares_their_orders(fleet):
    first, second = fleet
    order = second.resting()
    second.stop()
    first.ask(SetControl(ControlKind.KILL, "venue:XTSE", "ops", "a drill"))
    first.ask(Lift(ControlKind.KILL, "venue:XTSE", "ops"))
    second.restart()
    assert (order.outcome, order.route.legs[0].withdrawing) == ("working 0", True)


def test_the_brokers_hear_of_a_kill_switch_that_the_first_shard_missed(fleet):
    first, second = fleet
    first.stop()
    second.ask(KILL)
    second.ask(UNKILL)
    first.restart()
    fleet.release()
    assert first.stops == [("cancel_all", True)]


def test_a_caller_is_told_how_many_orders_a_shard_lost_even_if_the_outbox_came_first(fleet):
    first, second = fleet
    order = second.resting()
    assert first.ask(CancelAll("environment", "ops")) == 0
    second["XTSE"].cancelled(f"{order.id}-1")
    later = second.resting()
    news = Confirm(first.router.data.rows(Control))
    assert (second.ask(news), second.ask(news), later.outcome) == (1, 0, "working 0")


def test_a_later_change_wins_though_the_earlier_had_a_fast_clock(fleet):
    first, second = fleet
    second.ahead_ns = 5 * SECOND
    second.ask(KILL)
    first.ask(UNKILL)
    assert [shard.controls for shard in fleet] == [[], []]


@pytest.mark.parametrize("origin", [0, 1])
@pytest.mark.parametrize(
    ("heard", "unheard", "last", "in_force"),
    [
        ([], [HALT, RESUME], HALT, ["halt ABC"]),
        ([HALT], [RESUME], HALT, ["halt ABC"]),
        ([HALT], [RESUME, HALT], RESUME, []),
        ([KILL], [UNKILL], KILL, ["kill environment"]),
    ],
)
def test_an_operators_last_word_wins_though_its_shard_had_yet_to_hear_a_fast_clocks(
    fleet, origin, heard, unheard, last, in_force
):
    fast, slow = fleet.shards[1 - origin], fleet.shards[origin]
    for command in heard:
        fast.ask(command)
    fleet.hold(fast.number, slow.number)
    fast.ahead_ns = 5 * SECOND
    for command in unheard:
        fast.ask(command)
    slow.ask(last)
    fleet.release()
    assert [shard.controls for shard in fleet] == [in_force] * 2


def test_a_cancel_all_reaches_a_shard_whose_fast_clock_dated_the_one_before(fleet):
    first, second = fleet
    fleet.hold(1, 0)
    second.ahead_ns = 5 * SECOND
    second.ask(CancelAll("environment", "ops"))
    second.ahead_ns = 0
    order = second.resting()
    first.ask(CancelAll("environment", "ops"))
    assert order.outcome == "cancelling cancel_all 0"


@pytest.mark.parametrize("statuses", ["2", "32"])
def test_a_force_that_is_on_its_way_lifts_no_halt_that_the_venue_declares_later(fleet, statuses):
    first, second = fleet
    second["XTSE"].send("f", "55=ABC 326=2")
    fleet.hold(0, 1)
    first.ahead_ns = 5 * SECOND
    first.ask(Lift(ControlKind.HALT, "ABC", "ops", force=True))
    for status in statuses:
        second["XTSE"].send("f", f"55=ABC 326={status}")
    fleet.release()
    assert [shard.controls for shard in fleet] == [["halt ABC"]] * 2


def test_a_shard_that_takes_over_follows_only_the_latest_of_the_others_versions(open_fleet):
    fleet = open_fleet(count=3)
    first, second, third = fleet
    first.stop()
    for sender in 1, 2:
        fleet.hold(sender, 0)
    second.ask(HALT)
    second.stop()
    third.ask(RESUME)
    first.restart()
    assert (first.controls, first.stops) == ([], [])


def test_a_halt_that_one_shards_venue_declares_holds_every_shard_until_all_sources_resume(fleet):
    first, second = fleet
    second["XTSE"].send("f", "55=ABC 326=2")
    order = first.route("buy 500 ABC @ 10.00", "rest")
    first.ask(SetHalt("ABC", True, "feed"))
    second["XTSE"].send("f", "55=ABC 326=3")
    assert (order.legs, second.controls) == ([], ["halt ABC"])
    first.ask(SetHalt("ABC", False, "feed"))
    first.quote("XTSE", ask="10.05")
    assert (order.legs, second.controls) == (["XTSE 500 @ 10.00 pending"], [])
    assert [active for _, active in first.stops] == [True, True, True, False]


@pytest.mark.parametrize("halted", [True, False])
@pytest.mark.parametrize("ahead", [0, 1])
def test_shards_agree_on_a_feeds_later_word_whichever_they_took_last(fleet, ahead, halted):
    fleet.hold(ahead, 1 - ahead)
    fleet.shards[ahead].ask(SetHalt("ABC", halted, "feed", 20))
    fleet.shards[ahead].advance(seconds=1)
    fleet.shards[1 - ahead].ask(SetHalt("ABC", not halted, "feed", 10))
    fleet.release()
    assert [shard.controls for shard in fleet] == [["halt ABC"] * halted] * 2


def test_a_halt_that_a_feed_repeats_is_announced_once(fleet):
    for said_ns in 10, 20:
        fleet.shards[1].ask(SetHalt("ABC", True, "feed", said_ns))
    assert fleet.shards[0].stops == [("halt", True)]


def test_self_help_expires_everywhere_and_a_renewal_outlasts_an_expiry_that_crossed_it(fleet):
    first, second = fleet
    first.ask(self_help(2))
    first.advance(seconds=1)
    fleet.hold(0, 1)
    first.ask(self_help(5))
    first.advance(seconds=2)
    assert second.controls == []
    fleet.release()
    assert [shard.controls for shard in fleet] == [["self_help CHIC"]] * 2
    first.advance(seconds=3)
    assert [shard.controls for shard in fleet] == [[], []]
    assert (first.alerts.count("self_help:lift"), second.alerts) == (1, [])


def test_a_breaker_stops_one_session_and_not_the_other_shards(open_fleet):
    first, second = open_fleet(guard={"breaker_rejects": 1})
    second["XTSE"].reject(f"{second.route('buy 500 ABC @ 10.00', 'rest').id}-1")
    first.restart()
    assert (first.controls, second.controls) == ([], ["breaker US1:XTSE"])
    assert first.resting().legs == ["XTSE 500 @ 10.00 working"]


def test_a_drop_copy_on_one_shard_supplies_a_fill_that_another_is_missing(open_fleet):
    first, second = open_fleet(more_connections=[COPIES])
    order = second.resting()
    copy_a_fill(first, order)
    second["XTSE"].cancelled(f"{order.id}-1", "14=200")
    assert (order.view.filled, second.breaks) == ("200", [])
    first["COPY"].send("8", "11=THEIRS 37=V9 17=F9 150=F 39=2 14=100 32=100 31=10.00")
    stored = [[c.order_id for c in shard.router.data.rows(DropCopy)] for shard in (first, second)]
    assert stored == [[None], [order.id]]
