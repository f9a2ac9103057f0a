"""A real node on PostgreSQL whose router goes from one shard to two, and back."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count

import aiohttp
import pytest
from msgspec.structs import replace

from exchange8 import node
from exchange8.control.data_directory import DataDirectory
from exchange8.domain.config_brokerage import HomeBook
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import Side
from exchange8.domain.routes import Place, Terms
from exchange8.domain.shards import Shards, shard_of
from exchange8.domain.units import to_price, to_quantity
from exchange8.router import sharding
from exchange8.sandbox import demo_market
from exchange8.sandbox.market import Market
from exchange8.sandbox.specs import DEFAULT_VENUES, on_free_ports
from tests.api.desk import Desk, order
from tests.api.marketplace import fund, place
from tests.peers.nodes import settled

pytestmark = pytest.mark.slow

KILL = "/v1/admin/controls/kill/environment"
AT_HOME = {"strategy": None, "destination": "HOME"}
_numbers = count()


def id_for(shard):
    return next(name for n in _numbers if shard_of(name := f"R{n}", 2) == shard)


class Firm:
    def __init__(self, market, environ, environment, folder):
        self.market, self.environment = market, environment
        self._environ, self._data = environ, DataDirectory(folder)

    def config(self, routers, sessions=None):
        config = self.market.config(sessions or routers)
        shards = Shards(routers=routers)
        return replace(config, environment=self.environment, shards=shards, home_book=HomeBook())

    @asynccontextmanager
    async def serving(self, config):
        async with (
            node.running(config, self._data, 0, "tester", self._environ) as running,
            aiohttp.ClientSession() as session,
        ):
            desk = Desk(running, self.market, session, None)
            await desk.when("/v1/admin/routing", _is_up)
            for authority in running.backend.authorities:
                await authority.writer.running.wait()
            yield desk


def _is_up(routing):
    states = {connection["state"] for connection in routing["connections"]}
    return states == {"up"} and all(feed["quotes"] >= 2 for feed in routing["feeds"])


@pytest.fixture
async def firm(database_environ, environment, tmp_path):
    clients = environment, f"{environment}_1"
    specs = on_free_ports(DEFAULT_VENUES)
    specs = [replace(spec, clients=clients, cancel_on_disconnect=False) for spec in specs]
    async with Market(specs) as market:
        await demo_market.set_the_stage(market)
        yield Firm(market, database_environ, environment, tmp_path)


async def resting_leg(desk, order_id):
    path = f"/v1/routes/{order_id}"
    await desk.when(path, lambda route: [leg["state"] for leg in route["legs"]] == ["working"])


async def scrape(desk):
    headers = {"Authorization": f"Bearer {desk.token('admin')}"}
    async with desk.session.get(f"{desk.node.url}/metrics", headers=headers) as response:
        return await response.text()


async def test_orders_stay_with_their_shard_and_a_new_shard_obeys_an_old_switch(firm):
    old, new = id_for(1), id_for(1)
    async with firm.serving(firm.config(1)) as desk:
        first = await desk.place(old, limit_price="9.90")
        await resting_leg(desk, old)
        await desk.send("PUT", "/v1/admin/controls/kill/symbol:MNO", {"reason": "a drill"})

    async with firm.serving(firm.config(2)) as desk:
        assert desk.node.backend.routers[1].writer.writer.cursors["sor/0"] > 0  # it skips history
        refused = await desk.send("POST", "/v1/routes", order(id_for(1), symbol="MNO"))
        assert refused.refusal == (422, "kill_switch")
        assert (await desk.place(old, limit_price="9.90"), first["shard"]) == (first, 0)
        preview = await desk.send("POST", "/v1/routes/preview", order(old, limit_price="9.90"))
        assert preview.body["already_placed"]
        assert (await desk.send("DELETE", f"/v1/routes/{old}")).status == 200
        await desk.route(old, "killed")
        second = await desk.place(new, limit_price="9.90")
        await resting_leg(desk, new)
        listed = (await desk.get("/v1/admin/legs"))["items"]
        assert [(leg["order_id"], leg["shard"]) for leg in listed] == [(new, 1), (old, 0)]

    with pytest.raises(Refusal, match="has live legs"):
        async with firm.serving(firm.config(1)):
            pass
    both = firm.config(2)
    swapped = [c if c.mic != "CHIC" else replace(c, shard=1 - c.shard) for c in both.connections]
    with pytest.raises(Refusal, match="CHIC has its sequence numbers on shard 0"):
        async with firm.serving(replace(both, connections=tuple(swapped))):
            pass

    async with firm.serving(firm.config(1, sessions=2)) as desk:
        assert await desk.place(new, limit_price="9.90") == second
        assert (await desk.send("PATCH", f"/v1/routes/{new}", {"quantity": 300})).status == 200
        await desk.when(f"/v1/routes/{new}", lambda route: route["quantity"] == "300")
        assert (await desk.get(f"/v1/routes/{new}/explanation"))["route"]["shard"] == 1
        assert desk.venue_orders() == [f"{old}-1", f"{new}-1"]
        assert (await desk.place(id_for(1), limit_price="9.90"))["shard"] == 0
        assert (await desk.get("/v1/breaks"))["items"] == []


async def test_a_repeat_that_is_in_flight_as_the_map_changes_gets_the_first_answer(
    marketplace, monkeypatch
):
    one_shard = "home_book = {}\nbrokerage = { enabled = false }"
    name, looked, go_on, owners = id_for(1), asyncio.Event(), asyncio.Event(), sharding.owners

    async def slowly(database, order_ids):
        found = await owners(database, order_ids)
        looked.set()
        await go_on.wait()
        return found

    async with AsyncExitStack() as first:
        old = await first.enter_async_context(marketplace.serving(one_shard, "old"))
        async with marketplace.serving(one_shard + "\nshards = { routers = 2 }", "new") as new:
            monkeypatch.setattr(sharding, "owners", slowly)
            repeat = asyncio.create_task(new.send("POST", "/v1/routes", order(name, **AT_HOME)))
            await looked.wait()
            placed = await old.place(name, **AT_HOME)
            await first.aclose()
            for router in new.node.backend.routers:
                await router.writer.running.wait()
            go_on.set()
            assert ((await repeat).body, placed["shard"]) == (placed, 0)
            assert (await new.get("/v1/breaks"))["items"] == []


async def test_a_shard_that_is_sent_anothers_order_sends_nothing_for_it(firm):
    async with firm.serving(firm.config(2)) as desk:
        await desk.rest(name := id_for(0))
        terms = Terms(name, "ABC", Side.BUY, to_quantity(500), to_price("9.90"))
        with pytest.raises(Refusal) as refused:
            await desk.node.backend.routers[1].writer.ask(Place(terms, "tester"))
        assert refused.value.code is Code.SET_ASIDE
        route = await desk.get(f"/v1/routes/{name}")
        assert (route["shard"], [leg["state"] for leg in route["legs"]]) == (0, ["working"])
        assert desk.venue_orders() == [f"{name}-1"]


async def test_two_shards_share_switches_and_a_home_book_and_keep_their_own_sessions(firm):
    async with firm.serving(firm.config(2)) as desk:
        buyer, seller = id_for(0), id_for(1)
        await desk.place(seller, side="sell", limit_price="10.00", **AT_HOME)
        await resting_leg(desk, seller)
        await desk.place(buyer, **AT_HOME)
        for name in buyer, seller:
            await desk.route(name, "filled")
        bust = {"quantity": 0, "evidence": "a call"}
        answer = (await desk.send("POST", f"/v1/admin/trades/{seller}/1/amendments", bust)).body
        assert answer["outcome"] == f"The trade is busted, for this order and for {buyer}."
        assert (answer["route"]["order_id"], answer["route"]["busted"]) == (seller, "500")
        assert (await desk.get(f"/v1/routes/{buyer}"))["busted"] == "500"

        await fund(desk)
        for _ in range(3):  # the broker spreads its orders too
            await place(desk, "sell", "100", "10.00")
        await place(desk, "buy", "300", "10.00", until="filled")
        run = (await desk.send("POST", "/v1/reconciliations", {})).body
        await desk.when(f"/v1/reconciliations/{run['run']}", lambda run: run["manifest"])

        resting = [id_for(0), id_for(1), id_for(1)]
        for name in resting:
            await desk.rest(name)
        session = f"/v1/admin/connections/{firm.environment}_1:XTSE"
        assert len((await desk.get(f"{session}/messages?type=D"))["items"]) == 2
        metrics = await scrape(desk)
        assert 'legs_live{state="working",venue="XTSE"} 3.0' in metrics
        assert f'session="{firm.environment}_1:XTSE",state="up",writer="sor/1"}} 1.0' in metrics

        assert (await desk.send("PUT", KILL, {"reason": "a drill"})).body == {"orders": 3}
        assert len((await desk.get("/v1/admin/routing"))["controls"]) == 1
        for name in resting:
            await desk.route(name, "killed")
        assert (await desk.send("DELETE", KILL)).status == 200
        await desk.rest(last := id_for(1))
        cancelled = await desk.send("POST", "/v1/admin/cancel-all", {"scope": "environment"})
        assert cancelled.body == {"orders": 1}
        await desk.route(last, "killed")

        assert (await desk.send("POST", f"{session}/disable")).status == 200
        connections = (await desk.get("/v1/admin/routing"))["connections"]
        assert [(c["mic"], c["shard"]) for c in connections if not c["enabled"]] == [("XTSE", 1)]
        assert (await desk.get("/v1/breaks"))["items"] == []


async def test_shards_on_two_nodes_trade_bust_and_stop_together(marketplace):
    more = "home_book = {}\nshards = { routers = 2 }\nbrokerage = { enabled = false }"
    async with (
        marketplace.serving(more, "two", "router/1") as two,
        AsyncExitStack() as first,
    ):
        one = await first.enter_async_context(marketplace.serving(more, "one", "router/0,matcher"))
        await settled(one, two, one=["router/0", "matcher/0"], two=["router/1"])
        buyer, seller, resting = id_for(0), id_for(1), id_for(1)
        for name in seller, resting:
            await one.place(name, side="sell", **AT_HOME)
        await resting_leg(one, resting)
        await two.place(buyer, **AT_HOME)
        await one.route(seller, "filled")
        correction = {"price": "10.02", "evidence": "a call"}
        await two.send("POST", f"/v1/admin/trades/{buyer}/1/amendments", correction)
        await one.when(f"/v1/routes/{seller}", lambda route: route["average_price"] == "10.02")
        assert 'legs_live{state="working",venue="HOME"} 1.0' in await scrape(two)
        assert (await two.send("PUT", KILL, {"reason": "a drill"})).body == {"orders": 1}
        for name in id_for(0), id_for(1):
            refused = await one.send("POST", "/v1/routes", order(name, **AT_HOME))
            assert refused.refusal == (422, "kill_switch")
        await two.route(resting, "killed")
        assert (await two.send("DELETE", KILL)).status == 200

        await first.aclose()
        answer = await two.send("PUT", KILL, {"reason": "the first shard is away"})
        assert answer.refusal == (503, "unavailable")
        assert "in force on router shard 1, but shard 0" in answer.body["detail"]
        refused = await two.send("POST", "/v1/routes", order(id_for(1), **AT_HOME))
        assert refused.refusal == (422, "kill_switch")
