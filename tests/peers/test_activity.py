"""The counts behind the console's rates, with the router's shards on two nodes."""

from contextlib import AsyncExitStack

import pytest

from exchange8.api import activity
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.shards import shard_of
from tests.api.desk import order
from tests.peers.nodes import settled

pytestmark = pytest.mark.slow

SHARDED = "home_book = {}\nshards = { routers = 2 }"
MOST = ["router/0", "broker/0", "clearing/0", "matcher/0", "views"]
ACTIVITY = "/v1/admin/activity"


def counts(seen):
    placed = [each["counts"][-1] for each in seen["timings"] if each["kind"] == "order"]
    return seen["orders"], seen["legs"], placed


async def test_any_node_counts_every_shard_s_orders(marketplace, monkeypatch):
    monkeypatch.setattr(activity, "_PATIENCE_S", 60)
    async with (
        marketplace.serving(SHARDED, "one", "router/0,broker,matcher,clearing,views") as one,
        AsyncExitStack() as stack,
    ):
        two = await stack.enter_async_context(marketplace.serving(SHARDED, "two", "router/1"))
        await settled(one, two, one=MOST, two=["router/1"])
        for shard, desk in enumerate([one, two]):
            name = next(f"R{n}" for n in range(100) if shard_of(f"R{n}", 2) == shard)
            body = order(name, strategy=None, destination="HOME")
            assert (await desk.send("POST", "/v1/routes", body)).status == 201
            await desk.when(f"/v1/routes/{name}", lambda route: route["legs"])
        for desk in one, two:
            await desk.when(ACTIVITY, lambda seen: counts(seen) == (2, 2, [2]))

        async def away(*_, **__):
            raise Refusal(Code.UNAVAILABLE, "the link to another node is down; retry")

        # If a silent node's counts dropped out, their return would be drawn as a burst of orders.
        with monkeypatch.context() as patch:
            for peer in one.node.deployment.mesh.peers.values():
                patch.setattr(peer, "ask", away)
            assert counts(await one.get(ACTIVITY)) == (2, 2, [2])

        await stack.aclose()
        await one.when(ACTIVITY, lambda seen: counts(seen) == (1, 1, [1]))
