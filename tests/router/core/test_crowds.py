"""Many legs at once: a venue is not blamed for our own backlog, and a move stores each once."""

from itertools import count

import pytest
from msgspec import json

from exchange8.domain.core import Reconfigured
from exchange8.domain.home_book import Withdraw
from exchange8.domain.operations import ControlKind, SetControl
from exchange8.domain.routes import Cancel, LegState, Place
from exchange8.domain.units import MILLISECOND, SECOND
from exchange8.router.core import patience
from exchange8.router.core.rows import Leg
from exchange8.runtime.backlog import MAX_BATCH
from tests.router.fleet import Fleet

BOOKS = {"partitions": 2, "dedicated": {"ABC": 0}}
AT_HOME, AT_XTSE = "000000000", "rest"


def place(shard, orders, strategy=AT_HOME, prefix="R"):
    for n in range(orders):
        terms = shard.terms("sell 100 ABC @ 10.00", strategy, f"{prefix}{n}", account="B")
        shard.router.tell(Place(terms, "test"))
    shard.advance()


def watch(shard, commit_ms=lambda: 0):
    """Every version of a leg that is committed from now on. Each commit takes this long."""
    seen, write = [], shard.router.data.write

    def watched(rows):
        seen.extend((row.id, row.state, row.asks) for row in rows if isinstance(row, Leg))
        shard.ahead_ns += commit_ms() * MILLISECOND
        write(rows)

    shard.router.data.write = watched
    return seen


def doubted(seen):
    return len({leg for leg, state, _ in seen if state is LegState.UNKNOWN})


def states(shard):
    return {leg.state for leg in shard.router.data.rows(Leg)}


def acknowledge(venue, legs):
    for leg in legs:
        fields = [("11", leg), ("37", "V1"), ("17", f"E{next(venue.exec_ids)}")]
        fields += [("150", "0"), ("39", "0"), ("14", "0")]
        venue.host.tell(lambda session, now_ns, out, f=fields: session.send("8", f, now_ns, out))
    venue.market.advance()


@pytest.mark.parametrize("number", [0, 1])
def test_a_takeover_reads_the_answers_that_came_meanwhile_before_it_doubts(open_fleet, number):
    fleet = open_fleet(home_book=BOOKS)
    shard, wire = fleet.shards[number], (fleet.partitions[0].outward, fleet.wires[0, 1])[number]
    wire.held = True
    place(shard, 150)
    seen = watch(shard)
    shard.restart(after_ms=60_000)
    shard.advance(ms=100)
    wire.release()
    assert (doubted(seen), states(shard)) == (0, {LegState.WORKING})


def test_so_does_a_node_that_wakes_from_a_long_pause(open_fleet):
    (shard,) = fleet = open_fleet(count=1, home_book=BOOKS)
    wire = fleet.partitions[0].outward
    wire.held = True
    place(shard, 3)
    seen = watch(shard)
    shard.ahead_ns += 60 * SECOND
    shard.router.tell(Cancel("NONE", "test"))  # anything that wakes it
    shard.advance(ms=100)
    wire.release()
    assert (doubted(seen), states(shard)) == (0, {LegState.WORKING})


def test_nor_does_it_doubt_while_old_answers_are_being_read_whoever_they_are_for(open_fleet):
    shard, other = fleet = open_fleet(home_book=BOOKS)
    wire = fleet.partitions[0].outward
    wire.held = True
    place(other, 60, prefix="S")
    place(shard, 60)
    seen = watch(shard)
    shard.restart(after_ms=5000)
    while rows := wire.rows()[:3]:
        shard.advance(ms=100)
        wire.deliver(rows)
    shard.advance()
    assert (doubted(seen), states(shard)) == (0, {LegState.WORKING})


def test_a_partition_that_says_nothing_after_a_takeover_is_still_found_silent(open_fleet):
    (shard,) = fleet = open_fleet(count=1, home_book=BOOKS)
    fleet.partitions[0].inward.held = True
    place(shard, 3)
    shard.restart(after_ms=5000)
    shard.advance(seconds=1)
    assert states(shard) == {LegState.UNKNOWN}


def test_a_venue_that_is_answering_a_crowd_of_questions_is_asked_each_once(open_fleet):
    (shard,) = open_fleet(count=1)
    venue, legs = shard["XTSE"], [f"R{n}-1" for n in range(60)]
    place(shard, len(legs), AT_XTSE)
    acknowledge(venue, legs)
    venue.news()
    shard.restart()
    for leg in legs:
        shard.advance(ms=100)
        venue.status(leg, 0)
    assert sorted(venue.news()) == sorted(f"H {leg}" for leg in legs)
    assert (states(shard), shard.facts("alert")) == ({LegState.WORKING}, [])


def test_answers_that_wait_behind_other_work_are_not_late(open_fleet):
    (shard,) = fleet = open_fleet(count=1, home_book=BOOKS)
    wire = fleet.partitions[0].outward
    wire.held = True
    place(shard, 3)
    seen, queue = watch(shard), shard.router.writer.queue
    take = queue.take

    def slowly():
        shard.ahead_ns += 200 * MILLISECOND
        return take()

    queue.take = slowly
    for _ in range(5000):
        shard.router.tell(Cancel("NONE", "test"))
    wire.release()
    assert (doubted(seen), states(shard)) == (0, {LegState.WORKING})


def test_the_time_that_a_leg_waits_for_our_commit_is_not_the_venues(open_fleet):
    (shard,) = open_fleet(count=1)
    commits = count()
    seen = watch(shard, lambda: 0 if next(commits) else 5000)
    place(shard, 1, AT_XTSE)
    shard.router.wake()
    shard.advance(ms=10)
    shard["XTSE"].ack("R0-1")
    assert (doubted(seen), states(shard)) == (0, {LegState.WORKING})


def test_a_lost_leg_is_asked_about_though_its_venue_is_never_on_time(open_fleet):
    (shard,) = open_fleet(count=1)
    lost = shard.route("sell 100 ABC @ 10.00", AT_XTSE, order_id="LOST")
    for n in range(160):
        shard.route("sell 100 ABC @ 10.00", AT_XTSE, order_id=f"S{n}")
        acknowledge(shard["XTSE"], [f"S{n - 4}-1"] if n >= 4 else [])
        shard.advance(ms=200)
    assert lost.route.legs[0].state is LegState.UNKNOWN


def test_a_leg_that_falls_due_later_does_not_put_off_another_of_its_order_for_longer(market):
    for mic in "XTSE", "OMGA":
        market.quote(mic, ask="10.00", size=100)
    route = market.route("buy 200 ABC @ 10.00").route
    (first, second), behind, start_ns = route.legs, patience.Patience(SECOND), market.world.now_ns
    second.deadline_ns += 20 * SECOND
    for now_ns in range(start_ns, start_ns + 32 * SECOND, SECOND // 5):
        behind.inputs = MAX_BATCH
        behind.end_batch(now_ns, now_ns)
        waiting = [
            leg
            for leg in route.legs
            if leg.deadline_ns > now_ns or behind.puts_off(route, leg, now_ns)
        ]
    assert (first in waiting, second in waiting) == (False, True)


def test_a_batch_counts_as_full_when_the_writer_could_have_taken_little_more():
    assert patience._FULL_BATCH == MAX_BATCH * 4 // 5


def test_a_mass_cancel_that_meets_a_moving_book_is_stored_in_small_rows_and_outlasts_a_crash():
    first, second = fleet = Fleet(home_book=BOOKS)
    place(second, 300)
    move, sizes, write = fleet.partitions[0].outward, [], first.router.data.write
    move.held = True
    fleet.dedicate(1)

    def measured(rows):
        sizes.extend(len(json.encode(row)) for row in rows if hasattr(row, "symbol"))
        write(rows)

    first.router.data.write = measured
    second.ask(SetControl(ControlKind.KILL, "account:B", "ops", "test"))
    assert max(sizes) < 3000
    first.restart()
    second.advance(seconds=30)
    purchase = second.route("buy 100 ABC @ 10.00", AT_HOME)
    first.ask(Reconfigured())
    move.release()
    told = [fact.payload.command for fact in first.facts("book")]
    withdrawn = [each.order_id for each in told if isinstance(each, Withdraw)]
    assert sorted(withdrawn) == sorted(f"R{n}-1" for n in range(300))
    assert (purchase.view.filled, fleet.partitions[1].books) == ("0", {"ABC": []})
    first.restart()
    fleet.dedicate(0)
    assert len(first.facts("book")) < len(told) + 20
