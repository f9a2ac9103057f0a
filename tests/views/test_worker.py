"""The mechanism, with a view whose one row spells out the facts that it has had, in order."""

import asyncio
from contextlib import suppress

import pytest
from msgspec import json
from msgspec.structs import replace

from exchange8.domain.errors import Refusal
from exchange8.domain.units import SECOND, to_ns
from exchange8.domain.wire_views import BuildState
from exchange8.events.outboxes import Page
from exchange8.runtime.tables import SKIPPED
from exchange8.runtime.tasks import stop
from exchange8.views import builds, rebuilding
from exchange8.views.budget import Budget, share_for
from exchange8.views.projection import Projection
from exchange8.views.worker import Worker
from tests.api.desk import until
from tests.views.rig import NOON, open_rig

SOURCE = "sor/0"
APPEND = """
    INSERT INTO views.portfolio_cash AS was VALUES ($1, $2, $3, $4)
    ON CONFLICT (env_id, build, account) DO UPDATE SET amount = was.amount * 10 + $4"""


class Digits(Projection):
    name, tables, wants = "digits", ("portfolio_cash",), {"sor": ["digit"]}

    def __init__(self, surroundings):
        self.surroundings, self.effects, self.faults = surroundings, [], {}

    async def apply(self, database, build, events):
        digits = [json.decode(event.payload) for event in events]
        for digit in digits:
            await database.execute(APPEND, events[0].env_id, build.number, self.name, digit)
            if fault := self.faults.get(digit):
                await fault(database)
        self.effects += digits if build.effects else []


class Twin(Digits):
    name = "twin"


@pytest.fixture
async def rig(database_environ, environment, tmp_path):
    async with open_rig(database_environ, environment, tmp_path, Digits, Twin) as opened:
        opened.worker = opened.views.worker("digits")
        opened.digits = opened.worker.projection
        yield opened


def publish(rig, digits):
    for digit in digits:
        rig.publish(SOURCE, "digit", int(digit))
        rig.publish(SOURCE, "noise", 0)


async def spelt(rig, view="digits"):
    async with rig.views.live(view) as (database, build, as_of):
        query = "SELECT amount FROM views.portfolio_cash WHERE build = $1 AND account = $2"
        return f"{await database.fetchval(query, build, view) or 0:f}", as_of.state


async def refill(rig):
    await rebuilding.begin(rig.worker, "tester")
    return await rig.worker.catch_up(BuildState.FILLING)


async def test_three_workers_at_once_apply_each_fact_once_and_in_order(rig):
    rig.facts.page_facts = 3
    publish(rig, "123456789" * 3)
    others = [Worker(rig.reader, rig.facts, rig.digits, Budget()) for _ in range(2)]
    await asyncio.gather(*(each.catch_up() for each in (rig.worker, *others)))
    assert await spelt(rig) == ("123456789" * 3, "current")


async def test_a_worker_that_dies_within_a_page_has_applied_none_of_it(rig):
    reached = asyncio.Event()

    async def hang(_):
        reached.set()
        await asyncio.Event().wait()

    publish(rig, "123")
    rig.digits.faults[2] = hang
    working = asyncio.create_task(rig.worker.catch_up())
    await reached.wait()
    await stop([working])
    rig.digits.faults.clear()
    await rig.catch_up()
    assert await spelt(rig) == ("123", "current")


async def test_a_lost_connection_is_waited_out_and_breaks_nothing(rig):
    async def lose(database):
        rig.digits.faults.clear()
        database.terminate()
        raise ConnectionResetError

    publish(rig, "123")
    rig.digits.faults[2] = lose
    with pytest.raises(Refusal, match="not answering"):
        await rig.worker.catch_up()
    await rig.catch_up()
    assert await spelt(rig) == ("123", "current")


async def test_a_fact_that_cannot_be_applied_stops_that_view_alone_and_at_that_fact(rig):
    publish(rig, "1234567")
    rig.digits.faults[5] = lambda database: database.execute("SELECT 1 / 0")
    await rig.views.catch_up()
    assert await spelt(rig) == ("1234", "broken")
    assert await spelt(rig, "twin") == ("1234567", "current")
    trouble = (await rig.views.status("digits")).trouble
    assert "fact 9 of sor/0, digit (DivisionByZeroError" in trouble

    rig.digits.faults.clear()
    async with rig.reader.transaction() as database:
        await builds.pause(database, "digits", False)
    await rig.catch_up()
    assert await spelt(rig) == ("1234567", "current")


async def test_a_view_whose_table_has_gone_is_refused_and_shown_as_broken(rig):
    with pytest.raises(Refusal, match="digits is damaged"):
        async with rig.views.live("digits") as live:
            await live.database.fetch("TABLE views.gone")
    assert [view.state for view in await rig.views.statuses()] == ["broken", "current"]


async def test_a_version_of_a_fact_that_this_release_does_not_know_stops_the_view(rig):
    rig.digits.wants = {"sor": [kind := "exchange8:routing:trade:booked"]}
    facts = rig.facts.sources[SOURCE]
    facts.append(replace(rig.publish(SOURCE, kind, 1), seq=2, schema_version=99))
    assert "does not know version 99" in (await rig.worker.catch_up()).trouble
    assert await spelt(rig) == ("1", "broken")


async def test_a_view_says_how_far_behind_it_is_by_the_oldest_fact_that_waits(rig):
    publish(rig, "12")
    await rig.catch_up()
    rig.now_ns = to_ns(NOON) + 3600 * SECOND
    later = NOON.replace(hour=NOON.hour + 1)
    rig.publish(SOURCE, "digit", 3, time=later)
    assert await spelt(rig) == ("12", "current")  # though its last fact is an hour old

    rig.now_ns += 7 * SECOND
    status = await rig.views.status("digits")
    assert (status.state, status.behind_facts, status.behind_ms) == ("behind", 1, 7000)
    async with rig.views.live("digits") as live:
        assert (live.as_of.time, live.as_of.cursors) == (later, {SOURCE: 4})


async def test_a_follower_applies_what_comes_and_a_paused_view_takes_nothing(rig):
    following = asyncio.create_task(rig.worker.follow())
    publish(rig, "1")
    await until(lambda: spelt(rig), lambda seen: seen[0] == "1")
    async with rig.reader.transaction() as database:
        await builds.pause(database, "digits", True)
    publish(rig, "2")
    await rig.worker.catch_up()
    assert await spelt(rig) == ("1", "paused")
    await stop([following])


def restore(rig, keeping):
    """As a restored writer does, it says where its facts ended, and jumps far ahead."""
    facts = rig.facts.sources[SOURCE]
    del facts[keeping:]
    for seq, (kind, payload) in enumerate([(SKIPPED, {"after": keeping}), ("digit", 9)], 1000):
        facts[-1] = replace(rig.publish(SOURCE, kind, payload), seq=seq)

    async def page(source, after, wanted, through, but=()):
        some = [fact for fact in facts if after < fact.seq <= through]
        return Page([f for f in some if f.event_type in wanted], some[-1].seq if some else after, 0)

    async def end(source):
        return facts[-1].seq

    rig.facts.page, rig.facts.end = page, end


async def test_a_view_crosses_the_gap_of_a_restore_unless_it_has_what_was_lost(rig):
    publish(rig, "12")
    await rig.catch_up()
    publish(rig, "3")
    await rig.worker.catch_up()
    restore(rig, keeping=4)
    await rig.views.catch_up()
    assert await spelt(rig, "twin") == ("129", "current")
    assert await spelt(rig) == ("123", "broken")
    assert "lost in a restore" in (await rig.views.status("digits")).trouble

    await rebuilding.switch(rig.worker, await refill(rig))
    assert await spelt(rig) == ("129", "current")


async def test_a_view_that_is_past_the_end_of_its_source_stops(rig):
    publish(rig, "12")
    await rig.catch_up()
    del rig.facts.sources[SOURCE][2:]
    assert "lost in a restore" in (await rig.worker.catch_up()).trouble


async def test_no_fact_has_its_effects_twice_across_a_rebuild_and_a_rollback(rig):
    publish(rig, "12")
    await rig.catch_up()
    filled = await refill(rig)
    publish(rig, "3")
    await rig.catch_up()
    await rebuilding.switch(rig.worker, filled)
    publish(rig, "4")
    await rig.catch_up()
    await rebuilding.switch(rig.worker, await rebuilding.previous(rig.worker))
    publish(rig, "5")
    await rig.catch_up()
    assert (await spelt(rig), rig.digits.effects) == (("12345", "current"), [1, 2, 3, 4, 5])


async def test_a_rebuild_that_is_cut_short_goes_on_from_where_it_was(rig):
    async def away(_):
        raise ConnectionResetError

    rig.facts.page_facts = 2
    publish(rig, "1234")
    rig.digits.faults[3] = away
    with suppress(Refusal):
        await refill(rig)
    rig.digits.faults = {1: away}
    filled = await refill(rig)
    await rebuilding.switch(rig.worker, filled)
    assert (filled.number, await spelt(rig)) == (2, ("1234", "current"))


async def test_only_the_build_before_the_live_one_is_kept(rig):
    publish(rig, "1")
    await rig.worker.catch_up()
    for _ in range(2):
        await rebuilding.switch(rig.worker, await refill(rig))
    await rebuilding.finish(rig.worker, {}, None)
    states = [(row.number, row.state) for row in await rig.worker.builds()]
    assert states == [(2, "previous"), (3, "live")]
    async with rig.reader.snapshot() as database:
        rows = await database.fetch("SELECT build FROM views.portfolio_cash ORDER BY 1")
    assert [row[0] for row in rows] == [2, 3]


def test_the_views_give_way_as_the_rest_of_the_node_gets_busy():
    assert [round(share_for(others, 3), 2) for others in (0, 0.4, 0.7, 1)] == [0.5, 0.4, 0.3, 0.3]
    assert [round(share_for(others, 60), 2) for others in (0, 0.4, 0.7)] == [0.5, 0.2, 0.01]
    assert [round(share_for(1, batch), 2) for batch in (32, 40, 48, 56)] == [0.3, 0.2, 0.11, 0.01]
