"""Real nodes, on a database that has lost what they last did."""

import asyncio
import os
import stat
import time
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
import pytest
from msgspec.structs import replace

from exchange8 import node
from exchange8.domain.units import SECOND
from exchange8.sandbox import demo_market
from exchange8.sandbox.market import Market
from exchange8.sandbox.specs import DEFAULT_VENUES, on_free_ports
from tests.api.desk import Desk, client_order, order
from tests.api.marketplace import Marketplace, fund, place
from tests.cli.commands import finish
from tests.peers.nodes import settled

STATUS = "/v1/admin/status"
PLACES = """
    SELECT env_id, 'sor/' || partition, outbox_seq FROM sor.writer UNION ALL
    SELECT env_id, 'broker/' || partition, outbox_seq FROM broker.writer UNION ALL
    SELECT env_id, 'matcher/' || partition, outbox_seq FROM matcher.writer"""
SEEN_OUTSIDE = """
    SELECT 'leg', unnest(cl_ord_ids) FROM sor.routed_leg WHERE env_id = 'one' UNION ALL
    SELECT 'order', order_id FROM broker.client_order WHERE env_id = 'one' UNION ALL
    SELECT 'report', exec_id FROM broker.execution WHERE env_id = 'one' UNION ALL
    SELECT 'set', set_id::text FROM broker.posting WHERE env_id = 'one' UNION ALL
    SELECT 'trade', number::text FROM matcher.execution WHERE env_id = 'one' UNION ALL
    SELECT 'fact', seq::text FROM sor.outbox WHERE env_id = 'one'"""


async def command(database, *words):
    environ = os.environ | database.environ | {"PHRASE": "correct horse"}
    return await asyncio.to_thread(finish, *words, env=environ)


def serving(database, environment, folder):
    return Marketplace(database, database.environ, environment, folder).serving(name=environment)


async def resume(desk, **more):
    return await desk.send("POST", "/v1/admin/resume", {"evidence": "ticket 1", **more})


async def reconcile(desk):
    async with asyncio.timeout(60):
        await desk.node.backend.reconciler.reconcile("tester")


@pytest.mark.slow
async def test_two_environments_saved_under_load_come_back_whole_halted_and_repeat_no_id(
    new_database, tmp_path
):
    source, target, file = await new_database().migrate(), new_database(), tmp_path / "b.x8"
    async with serving(source, "one", tmp_path) as one, serving(source, "two", tmp_path) as two:
        resting = {}
        for desk in one, two:
            await fund(desk)
            resting[desk] = await place(desk, "sell", 90_000, "10.00")

        async def trade(desk):
            while not file.exists():
                await place(desk, "buy", 1, "10.00", "filled")
            await place(desk, "buy", 1, "10.00", "filled")

        saving = command(source, "backup", file, "--passphrase", "env:PHRASE")
        async with asyncio.timeout(60):
            saved, *_ = await asyncio.gather(saving, trade(one), trade(two))
    assert "of one, two" in saved.stdout
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    where = "--data", target.data.path
    restored = await command(target, "restore", file, "--passphrase", "env:PHRASE", *where)
    assert restored.returncode == 0, restored.stderr
    ends = {(name, outbox): seq for name, outbox, seq in await target.sql(PLACES)}
    for schema in "sor", "broker", "matcher", "clearing":
        cursors = await target.sql(f"SELECT env_id, source, seq FROM {schema}.inbox_cursor")
        assert {name for name, _, _ in cursors} == {"one", "two"}
        assert all(seq <= ends[name, outbox] for name, outbox, seq in cursors)
    kept = set(await target.sql(SEEN_OUTSIDE))
    lost = set(await source.sql(SEEN_OUTSIDE)) - kept
    assert len({kind for kind, _ in lost}) == 6

    async with serving(target, "one", tmp_path) as desk:
        status = await desk.get(STATUS)
        assert "restored from the backup of" in status["restored"]
        assert status["open_breaks"] == {"restored": 1}
        withdrawal = {"asset": "CAD", "amount": "-1"}
        for refused in (
            await desk.keyed("/v1/orders", client_order(strategy=None, destination="HOME")),
            await desk.keyed("/v1/accounts/A/transfers", withdrawal),
            await desk.send("POST", "/v1/routes", order(strategy=None, destination="HOME")),
        ):
            assert refused.refusal[1] == "halted"
        assert "exchange8 reconcile" in (await resume(desk)).body["detail"]
    async with serving(target, "one", tmp_path) as desk:  # a restart does not lift it
        await reconcile(desk)
        assert "--keep-orders" in (await resume(desk)).body["detail"]
        here = "--data", tmp_path / "one"
        resumed = await command(target, "resume", "--evidence", "ticket 1", "--keep-orders", *here)
        assert resumed.stdout == "Trading has resumed.\n", resumed.stderr
        status = await desk.get(STATUS)
        assert (status["restored"], status["open_breaks"]) == (None, {})
        assert [e["after"]["evidence"] for e in await desk.audit("restore:resume")] == ["ticket 1"]
        await place(desk, "buy", 1, "10.00", "filled")
        await desk.node.backend.drained()
        sale = await desk.get(f"/v1/orders/{resting[one]['order_id']}")
        trades = await target.sql("SELECT FROM matcher.execution WHERE env_id = 'one'")
        assert int(sale["filled"]) == len(trades)
        await reconcile(desk)  # across the gaps in its outboxes and its ledger
        assert (await desk.get(STATUS))["open_breaks"] == {}
    made = set(await target.sql(SEEN_OUTSIDE)) - kept
    assert (len({kind for kind, _ in made}), made & lost) == (6, set())
    async with serving(target, "two", tmp_path) as desk:
        assert (await desk.get(STATUS))["restored"]


@pytest.mark.chaos
async def test_a_node_that_runs_no_writer_resumes_those_of_every_other(new_database, tmp_path):
    source, target, file = await new_database().migrate(), new_database(), tmp_path / "b.x8"
    more = "home_book = {}\nshards = { routers = 2 }"
    async with Marketplace(source, source.environ, "one", tmp_path).serving(more) as desk:
        await fund(desk)
        await place(desk, "sell", 800, "10.00")
        await source.back_up(file)
    await target.restore(file)

    start = partial(Marketplace(target, target.environ, "one", tmp_path).serving, more)
    async with (
        start("a", "router/0,clearing") as a,
        start("b", "router/1,broker,matcher") as b,
        start("front", "api") as front,
    ):
        writers = {"a": ["router/0", "clearing/0"], "b": ["router/1", "broker/0", "matcher/0"]}
        await settled(a, b, front, **writers, front=[])
        assert "exchange8 reconcile" in (await resume(front)).body["detail"]
        await reconcile(a)
        assert "--keep-orders" in (await resume(front)).body["detail"]
        assert (await resume(front, keep_orders=True)).status == 200
        writers = [each.writer.writer for d in (a, b) for each in d.node.backend.authorities]
        assert [each.restoration.halted for each in writers if each.active] == [False] * 5
        await place(front, "buy", 100, "10.00", "filled")
        status = await front.when(STATUS, lambda seen: not seen["restored"])
        assert status["open_breaks"] == {}


@pytest.mark.slow
async def test_a_reconciliation_from_before_a_restore_allows_no_resume_though_its_clock_was_fast(
    new_database, tmp_path
):
    source, target, file = await new_database().migrate(), new_database(), tmp_path / "b.x8"
    async with serving(source, "one", tmp_path) as desk:
        desk.node.backend.reconciler._clock = lambda: time.time_ns() + 3600 * SECOND
        await reconcile(desk)
        await source.back_up(file)
    await target.restore(file)
    async with serving(target, "one", tmp_path) as desk:
        assert (await resume(desk)).refusal == (409, "conflict")
        await reconcile(desk)
        assert (await resume(desk)).status == 200


@pytest.mark.slow
async def test_a_reconciliation_after_a_restore_allows_a_resume_though_its_clock_is_slow(
    new_database, tmp_path
):
    source, target, file = await new_database().migrate(), new_database(), tmp_path / "b.x8"
    async with serving(source, "one", tmp_path):
        await source.back_up(file)
    await target.restore(file)
    async with serving(target, "one", tmp_path) as desk:
        desk.node.backend.reconciler._clock = lambda: time.time_ns() - 3600 * SECOND
        await reconcile(desk)
        assert (await resume(desk)).status == 200


@pytest.fixture
async def restored(new_database, tmp_path):
    """A marketplace with one account, which no node has served since its restore."""
    source, target, file = await new_database().migrate(), new_database(), tmp_path / "b.x8"
    async with Marketplace(source, source.environ, "one", tmp_path).serving("") as desk:
        await desk.open_account()
        await source.back_up(file)
    await target.restore(file)
    return Marketplace(target, target.environ, "one", tmp_path)


@pytest.mark.slow
async def test_a_broker_that_was_off_through_the_halt_comes_back_halted(restored):
    start = restored.serving
    async with start("brokerage = { enabled = false }") as desk:
        await reconcile(desk)
        assert (await resume(desk)).status == 200
    async with start("") as desk:
        assert "the broker was off" in str((await desk.get(STATUS))["restored"])
        assert "exchange8 reconcile" in (await resume(desk)).body["detail"]
        await reconcile(desk)
        assert (await resume(desk)).status == 200
    async with start("home_book = {}") as desk:  # which is new, and so has lost nothing
        assert not (await desk.get(STATUS))["restored"]


@pytest.mark.slow
async def test_writers_that_met_a_restore_on_different_nodes_stay_resumed(restored):
    start = partial(restored.serving, "")
    async with start("a", "broker,clearing") as a:
        await settled(a, a=["broker/0", "clearing/0"])
        async with start("b", "router") as b:
            await settled(a, b, a=["broker/0", "clearing/0"], b=["router/0"])
            await reconcile(b)
            assert (await resume(b)).status == 200
    async with start() as desk:
        assert not (await desk.get(STATUS))["restored"]


@asynccontextmanager
async def trading(database, market):
    config = replace(market.config(), environment="one")
    async with (
        node.running(config, database.data, 0, "tester", database.environ) as running,
        aiohttp.ClientSession() as session,
    ):
        yield Desk(running, market, session, None)


async def all_up(desk):
    await desk.when(STATUS, lambda seen: {c["state"] for c in seen["connections"]} == {"up"})


async def test_a_router_restored_alone_halts_every_writer_and_its_fills_still_reach_the_broker(
    new_database, tmp_path
):
    database = await new_database().migrate()
    specs = [replace(spec, clients=("one",)) for spec in on_free_ports(DEFAULT_VENUES)]
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'sor'"
    async with Market(specs) as market:
        await demo_market.set_the_stage(market)
        async with trading(database, market) as desk:
            await all_up(desk)
            await desk.open_account()
        await database.sql("CREATE SCHEMA copy")
        for (name,) in await database.sql(tables):
            await database.sql(f"CREATE TABLE copy.{name} AS TABLE sor.{name}")

        async with trading(database, market) as desk:
            await all_up(desk)
            terms = client_order(quantity="100", destination="XTSE", strategy=None)
            placed = await desk.keyed("/v1/orders", terms | {"time_in_force": "gtc"})
            await desk.when(f"/v1/orders/{placed.body['order_id']}", lambda o: o["filled"] == "100")
            numbers = {c["name"]: c["next_out"] for c in (await desk.get(STATUS))["connections"]}
        at_venues = desk.venue_orders()
        for (name,) in await database.sql(tables):
            await database.sql(f"TRUNCATE sor.{name}")
            await database.sql(f"INSERT INTO sor.{name} TABLE copy.{name}")

        async with trading(database, market) as desk:
            assert "broker has read sor/0 to fact" in (await desk.get(STATUS))["restored"]
            for name, next_out in numbers.items():
                path = f"/v1/admin/connections/{name}"
                await desk.send("POST", f"{path}/disable")
                renumbered = await desk.send(
                    "PUT", f"{path}/sequence", {"next_out": next_out + 100}
                )
                assert renumbered.status == 200
                await desk.send("POST", f"{path}/enable")
            await all_up(desk)
            await desk.when(STATUS, lambda seen: "orphan_fill" in seen["open_breaks"])
            assert desk.venue_orders() == at_venues  # it read the route request again

            await reconcile(desk)
            assert (await resume(desk)).status == 200
            placed = await desk.keyed("/v1/orders", terms)
            await desk.when(f"/v1/orders/{placed.body['order_id']}", lambda o: o["filled"] == "100")
