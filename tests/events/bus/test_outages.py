"""Real nodes, whose destinations and databases fail."""

import asyncio
import shutil
from contextlib import AsyncExitStack

import pytest

from exchange8.domain.config_bus import Destination
from exchange8.events.bus.jetstream import Names
from exchange8.events.bus.letters import Mark
from exchange8.events.bus.store import Progress
from exchange8.runtime.tables import SKIPPED
from tests.api.marketplace import Marketplace, fund, place
from tests.backup.conftest import Database
from tests.events.bus.destinations import PATIENCE_S, chained, once_by_key, places
from tests.events.bus.firm import (
    STATUS,
    assert_complete,
    bus,
    caught_up,
    destinations,
    eventually,
    in_stream,
    stored,
)

pytestmark = pytest.mark.slow


async def trade(desk, times=1):
    async def once():
        terms = {"symbol": "ABC", "quantity": 100, "limit_price": "10.00", "destination": "HOME"}
        for account, side in ("B", "sell"), ("A", "buy"):
            answer = await desk.keyed("/v1/orders", {"account": account, "side": side, **terms})
            assert answer.status == 201, answer.body

    await asyncio.gather(*(once() for _ in range(times)))
    await desk.node.backend.drained()


def sent(view):
    return sum(source["cursor"] for source in view["destinations"][0]["sources"])


async def test_after_kills_hangs_and_a_restart_under_load_everything_has_arrived_in_order(
    marketplace, new_nats, http
):
    with new_nats() as nats:
        config = bus(nats, http, http, "batch_rows = 20")
        async with asyncio.timeout(3 * PATIENCE_S), marketplace.serving(config) as desk:
            await fund(desk)
            await assert_complete(desk, nats, http, http)
            before = sent(await desk.get(STATUS))
            load = asyncio.create_task(trade(desk, 30))
            await eventually(lambda: desk.get(STATUS), lambda view: sent(view) > before)
            nats.kill()
            await http.stop()
            await load
            await desk.open_account("C")
            for each in await destinations(desk, lambda to: "cannot connect" in to["trouble"]):
                assert any(s["behind"] and s["waiting_since"] for s in each["sources"])

            nats.start()
            await http.start()
            await destinations(desk, lambda to: not to["trouble"])
            nats.hang()
            http.awake.clear()
            await trade(desk, 10)
            await desk.open_account("D")
        # Its requests would not have timed out for ten minutes. Nor will the next node's.
        async with asyncio.timeout(3 * PATIENCE_S), marketplace.serving(config) as desk:
            await eventually(lambda: desk.send("GET", "/v1/ready"), lambda a: a.status == 200)
            await trade(desk, 5)
            nats.go_on()
            http.awake.set()
            await assert_complete(desk, nats, http, http)
            assert (await desk.get(f"{STATUS}/dead-letters"))["items"] == []


async def test_a_standby_delivers_nothing_until_it_takes_over_and_then_goes_on(
    marketplace, nats, http
):
    config = bus(nats, http, http)
    async with AsyncExitStack() as stack:
        async with marketplace.serving(config) as first:
            second = await stack.enter_async_context(marketplace.serving(config, "two"))
            await fund(first)
            await trade(first)
            await caught_up(first)
            view = await second.get(STATUS)
            assert sent(view)
            assert not delivered(second)
        await caught_up(second)
        await trade(second)
        await assert_complete(second, nats, http, http)
        assert delivered(second) < len(http.events("produce"))

        progress = Progress(second.node.backend.control, Destination.RECEIVER, int)
        await progress.advance({"broker/0": Mark(1)})  # as the first might, long after
        assert (await progress.cursors())["broker/0"].seq > 1


def delivered(desk):
    registry, labels = desk.node.backend.metrics.registry, {"destination": "receiver"}
    return registry.get_sample_value("exchange8_bus_delivered_total", labels)


async def test_the_stream_is_believed_over_the_cursor_unless_another_database_wrote_it(
    marketplace, new_nats, environment
):
    names = Names(environment)
    with new_nats() as nats:
        async with nats.jetstream() as js:  # it forgets an id at once
            await js.add_stream(name=names.stream, subjects=[names.subjects], duplicate_window=0.1)
        async with marketplace.serving(bus(nats)) as desk:
            await fund(desk)
            await trade(desk)
            await caught_up(desk)
            nats.kill()
            shutil.copytree(nats.folder / "store", nats.folder / "earlier")
            await destinations(desk, lambda to: "cannot connect" in to["trouble"])
            forget = "DELETE FROM control.bus_cursor WHERE env_id = $1"
            await desk.database.execute(forget, environment)
            nats.start()
            await trade(desk)
            await assert_complete(desk, nats)

            nats.kill()  # and it loses what it had acknowledged, as in a power cut
            shutil.rmtree(nats.folder / "store")
            (nats.folder / "earlier").rename(nats.folder / "store")
            await destinations(desk, lambda to: "cannot connect" in to["trouble"])
            nats.start()
            await assert_complete(desk, nats)

            nats.kill()  # and its disk is gone
            shutil.rmtree(nats.folder / "store")
            await destinations(desk, lambda to: "cannot connect" in to["trouble"])
            nats.start()
            await assert_complete(desk, nats)

            async with nats.jetstream() as js:
                last = await js.get_last_msg(names.stream, names.subject("sor/0"))
                await js.publish(last.subject, last.data.replace(b'"seq":', b'"seq":99', 1))
            await trade(desk)
            await destinations(desk, lambda to: "this database did not write" in to["trouble"])


async def test_a_restore_leaves_a_marked_gap_in_the_facts_and_a_fork_in_the_audit_chains(
    postgres, tmp_path, nats, http, environment
):
    source, target = await Database(postgres, tmp_path).migrate(), Database(postgres, tmp_path)
    config, file = bus(nats, http, http), tmp_path / "backup.x8"
    async with Marketplace(source, source.environ, environment, tmp_path).serving(config) as desk:
        await fund(desk)
        await place(desk, "sell", 100, "10.05")
        await caught_up(desk)
        await source.back_up(file)
        await trade(desk)
        await desk.open_account("LOST")
        await desk.node.backend.drained()
        lost = await stored(desk, "outbox")
        await caught_up(desk)
    await target.restore(file)
    # The broker's cursors were not set back, as if the control schema had been elsewhere.
    for destination, seq, digest in await source.sql(
        "SELECT destination, seq, hash FROM control.bus_cursor WHERE source = 'broker/0'"
    ):
        await target.sql(f"""
            UPDATE control.bus_cursor SET seq = {seq}, hash = '\\x{digest.hex()}'
            WHERE source = 'broker/0' AND destination = '{destination}'""")

    await http.stop()
    async with Marketplace(target, target.environ, environment, tmp_path).serving(config) as desk:
        for each in (await desk.get(STATUS))["destinations"]:
            assert all(lag["behind"] < 100 for lag in each["sources"])
        await http.start()
        await caught_up(desk)
        kept, journals = await stored(desk, "outbox"), await stored(desk, "audit_journal")
        hashes = await target.sql("SELECT encode(hash, 'hex') FROM broker.audit_journal")
        await caught_up(desk)
    for events in await in_stream(nats, environment), once_by_key(http.events("produce")):
        for name in "sor/0", "broker/0", "matcher/1":
            seqs = places(events)[name]
            assert seqs == sorted({*seqs, *lost[name], *kept[name]})
            (skip,) = [e for e in events if (e["source"], e["event_type"]) == (name, SKIPPED)]
            assert skip["payload"]["after"] < lost[name][-1]
    entries = once_by_key(http.events("audit"))
    assert chained(entries)
    assert {digest for (digest,) in hashes} < {each["payload"]["hash"] for each in entries}
    numbers = places(entries)["broker/0"]
    assert set(journals["broker/0"]) <= set(numbers)
    assert len(set(numbers)) < len(numbers)  # one was given twice, under two keys
