"""A node that is told to stop."""

import asyncio
from contextlib import AsyncExitStack
from math import inf

import aiohttp
import pytest

from exchange8 import draining, environment, hosting
from exchange8.domain.wire_nodes import NodeState
from exchange8.peers import member, mesh
from exchange8.peers.messages import Drain
from exchange8.runtime.logs import ENVIRONMENT
from tests.api.deployment import Landlord, trading
from tests.api.desk import until
from tests.api.marketplace import fund, place
from tests.peers.nodes import readiness, settled

pytestmark = pytest.mark.slow

BOOK = "home_book = {}"
BOOKS = "broker,clearing"
EVERYTHING = ["router/0", "broker/0", "clearing/0", "matcher/0", "views"]
BUY = {"account": "A", "symbol": "ABC", "side": "buy", "quantity": 100, "limit_price": "10.00"}


async def test_a_hosted_environment_s_writers_go_by_the_roles_and_are_handed_over(
    marketplace, tmp_path, monkeypatch
):
    monkeypatch.setattr(member, "_HELD_S", 60)
    monkeypatch.setattr(mesh, "_HANDOVER_S", 60)
    monkeypatch.setattr(hosting, "_POLL_S", 0.1)
    async with AsyncExitStack() as stack, AsyncExitStack() as old_stack:
        front = await stack.enter_async_context(marketplace.serving(BOOK, "one", "router,matcher"))
        old = await old_stack.enter_async_context(marketplace.serving(BOOK, "old", BOOKS))
        landlord = Landlord(front, tmp_path)
        await landlord.create("north")
        north = await trading(landlord, "north")
        new = await stack.enter_async_context(marketplace.serving(BOOK, "new", BOOKS))
        await settled(old, one=["router/0", "matcher/0"], old=["broker/0", "clearing/0"], new=[])
        await fund(north)
        await place(north, "sell", 100, "10.00")

        def writers(desk):
            ours = desk.node.deployment.hosting.backends[north.environment].member
            return [source for source in ours.seats if ours.runs(source)]

        assert (writers(front), writers(new)) == (["sor/0", "matcher/0"], [])
        logged_as = []

        async def note(asked):
            logged_as.append(ENVIRONMENT.get())

        hosted = old.node.deployment.hosting.backends[north.environment].member
        with monkeypatch.context() as patch:
            patch.setitem(hosted.handlers, Drain, note)
            await front.node.deployment.hosting.backends[north.environment].member.drain()
        assert set(logged_as) == {north.environment}

        await old_stack.aclose()
        await place(north, "buy", 100, "10.00", "filled")
        assert "broker/0" in writers(new)
        assert [each["account"] for each in (await front.get("/v1/accounts"))["items"]] == ["ERROR"]


async def test_orders_that_arrive_during_a_handover_wait_and_are_filled_once(
    marketplace, monkeypatch
):
    monkeypatch.setattr(member, "_HELD_S", 60)
    monkeypatch.setattr(mesh, "_HANDOVER_S", 60)
    async with AsyncExitStack() as stack, AsyncExitStack() as old_stack:
        old = await old_stack.enter_async_context(marketplace.serving(BOOK, "old"))
        new = await stack.enter_async_context(marketplace.serving(BOOK, "new"))
        await settled(old, new, old=EVERYTHING, new=[])
        await fund(new)
        await place(new, "sell", 10_000, "10.00")
        old.session = await stack.enter_async_context(aiohttp.ClientSession())  # it outlives it
        statuses = []

        async def buy_until(desk, is_over):
            while not is_over() and len(statuses) < 90:
                answer = await desk.keyed("/v1/orders", {**BUY, "destination": "HOME"})
                statuses.append(answer.status)
                await asyncio.sleep(0.02)

        has_moved = new.node.backend.broker.writer.running.is_set
        buying = [asyncio.create_task(buy_until(desk, has_moved)) for desk in (old, new)]
        monkeypatch.setattr(draining, "_LINGER_S", 600)
        with monkeypatch.context() as patch:
            patch.setattr(draining, "_QUIET_S", inf)  # its port stays open while orders come
            stopping = asyncio.create_task(old_stack.aclose())
            await asyncio.gather(*buying)
        await stopping

        await settled(new, new=EVERYTHING)
        assert set(statuses) == {201}
        bought = str(100 * len(statuses))
        await until(new.balances, lambda seen: seen.get("ABC", [0])[0] == bought)
        assert (await new.get("/v1/breaks"))["items"] == []


@pytest.mark.parametrize("asked", ["old", "new"])
@pytest.mark.parametrize("change", ["imports/instruments", "reload"])
async def test_a_change_of_configuration_that_meets_a_draining_leader_waits_for_the_successor(
    marketplace, monkeypatch, asked, change
):
    monkeypatch.setattr(member, "_HELD_S", 60)
    monkeypatch.setattr(mesh, "_HANDOVER_S", 60)
    has_begun, may_go_on, drain = asyncio.Event(), asyncio.Event(), environment.drain

    async def drain_when_told(*parts):
        has_begun.set()
        await may_go_on.wait()
        await drain(*parts)

    async with AsyncExitStack() as stack, AsyncExitStack() as old_stack:
        old = await old_stack.enter_async_context(marketplace.serving(BOOK, "old"))
        new = await stack.enter_async_context(marketplace.serving(BOOK, "new"))
        await settled(old, new, old=EVERYTHING, new=[])
        old.session = await stack.enter_async_context(aiohttp.ClientSession())
        marketplace.write(f"{BOOK}\nrouting = {{ pause_timeout_ms = 1234 }}", "new")
        monkeypatch.setattr(environment, "drain", drain_when_told)
        stopping = asyncio.create_task(old_stack.aclose())
        await has_begun.wait()
        await settled(new, new=[])

        desk = old if asked == "old" else new
        entry = {"symbol": "NEW", "listing": "HOME", "currency": "CAD", "previous_close": "10"}
        body = None if change == "reload" else {"entries": [entry]}
        ours, waits_s = desk.node.backend.member, set()
        changing = asyncio.create_task(desk.send("POST", f"/v1/admin/{change}", body))

        async def is_waiting():
            waits_s.add(ours.passed_on_s)
            return len(waits_s) > 3 or changing.done()

        await until(is_waiting)
        may_go_on.set()
        answer = await changing
        await stopping
        assert (answer.status, answer.body.get("config_version")) == (200, 2)
        assert new.node.backend.reference.version == 2


async def test_it_trades_on_until_a_successor_that_is_starting_is_ready(marketplace, monkeypatch):
    monkeypatch.setattr(draining, "_SUCCESSOR_S", 60)
    async with AsyncExitStack() as stack, AsyncExitStack() as old_stack:
        old = await old_stack.enter_async_context(marketplace.serving(BOOK, "old"))
        new = await stack.enter_async_context(marketplace.serving(BOOK, "new"))
        old.session = await stack.enter_async_context(aiohttp.ClientSession())
        await settled(old, new, old=EVERYTHING, new=[])
        new.node.deployment.mesh.become(NodeState.STARTING)
        await settled(old, old=EVERYTHING)
        assert await readiness(new) == 503

        stopping = asyncio.create_task(old_stack.aclose())
        await fund(old)
        await place(old, "sell", 100, "10.00")
        assert (await readiness(old), stopping.done()) == (200, False)

        new.node.deployment.mesh.become(NodeState.SERVING)
        await stopping
        await settled(new, new=EVERYTHING)


async def test_a_node_with_another_map_of_shards_writes_only_once_the_old_has_drained(marketplace):
    async with AsyncExitStack() as stack:
        async with marketplace.serving("", "old") as old:
            await settled(old, old=["router/0", "broker/0", "clearing/0", "views"])
            two = marketplace.serving("shards = { routers = 2 }", "new", "router/1")
            new = await stack.enter_async_context(two)
            view = await new.when("/v1/admin/nodes", lambda v: "map" in v["nodes"][1]["trouble"])
            assert (view["vacant"], await readiness(new)) == (["router/1"], 503)
        await settled(new, new=["router/1"])
