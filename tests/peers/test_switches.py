"""An operator's switches, with the router's shards on two nodes."""

from contextlib import AsyncExitStack

import asyncpg
import pytest

from exchange8.domain.operations import ControlKind, SetControl
from exchange8.domain.shards import shard_of
from exchange8.runtime.database import Reader
from tests.api.desk import order
from tests.peers.nodes import VENUE, settled

pytestmark = pytest.mark.slow

SHARDED = f"{VENUE}\nhome_book = {{}}\nshards = {{ routers = 2 }}"
ROLES = "router/0,broker,matcher,clearing,views"
MOST = ["router/0", "broker/0", "clearing/0", "matcher/0", "views"]
CONTROLS = "/v1/admin/controls"


async def in_force(desk):
    controls = (await desk.get("/v1/admin/status"))["controls"]
    return [f"{each['kind']} {each['scope']}" for each in controls]


async def route(desk, shard, prefix):
    name = next(f"{prefix}{n}" for n in range(100) if shard_of(f"{prefix}{n}", 2) == shard)
    body = order(name, strategy=None, destination="HOME")
    return await desk.send("POST", "/v1/routes", body)


async def test_either_node_sets_and_lifts_each_switch_for_both_shards_or_for_the_one_that_is_left(
    marketplace,
):
    switches = "self_help/XTSE", "halt/XYZ", "kill/symbol:ABC"
    async with marketplace.serving(SHARDED, "two", "router/1") as two, AsyncExitStack() as stack:
        one = await stack.enter_async_context(marketplace.serving(SHARDED, "one", ROLES))
        await settled(one, two, one=MOST, two=["router/1"])
        resting = [(await route(two, shard, "A")).body["order_id"] for shard in (0, 1)]
        answers = [await two.send("PUT", f"{CONTROLS}/{each}", {}) for each in switches]
        assert [answer.body["orders"] for answer in answers] == [0, 0, 2]
        for desk, name in zip((one, two), resting, strict=True):
            assert await in_force(desk) == ["self_help XTSE", "halt XYZ", "kill symbol:ABC"]
            await desk.when(f"/v1/routes/{name}", lambda seen: seen["reason"] == "kill_switch")
        for shard in 0, 1:
            assert (await route(one, shard, "B")).refusal[1] == "kill_switch"
        for each in switches[:2]:
            assert (await one.send("DELETE", f"{CONTROLS}/{each}")).status == 200
            assert (await two.send("DELETE", f"{CONTROLS}/{each}")).status == 404

        await stack.aclose()
        await settled(two, two=["router/1"])
        lifted = await two.send("DELETE", f"{CONTROLS}/kill/symbol:ABC")
        assert "it is lifted on router shard 1, but shard 0" in lifted.body["detail"]
        halted = await two.send("PUT", f"{CONTROLS}/halt/XYZ", {})
        assert "it is in force on router shard 1, but shard 0" in halted.body["detail"]
        assert await in_force(two) == ["halt XYZ"]

        one = await stack.enter_async_context(marketplace.serving(SHARDED, "one", ROLES))
        await settled(one, two, one=MOST, two=["router/1"])
        assert await in_force(one) == ["halt XYZ"]
        assert [(await route(one, shard, "C")).status for shard in (0, 1)] == [201, 201]


async def test_a_kill_switch_needs_no_connection_but_its_writers_own(marketplace, monkeypatch):
    async def refuse(*_, **__):
        raise asyncpg.TooManyConnectionsError

    async with marketplace.serving(SHARDED) as desk:
        routers = [each.writer for each in desk.node.backend.routers]
        for router in routers:
            await router.running.wait()
        epochs = [router.writer.position.epoch for router in routers]
        with monkeypatch.context() as patch:
            patch.setattr(Reader, "_begin", refuse)
            await routers[1].ask(SetControl(ControlKind.KILL, "environment", "ops", "a drill"))
        assert await in_force(desk) == ["kill environment"]
        assert [router.writer.position.epoch for router in routers] == epochs
