"""A node that stays up while a shard comes onto the map and leaves it again."""

from contextlib import AsyncExitStack

import pytest

from tests.api.desk import until
from tests.api.marketplace import TWO_PARTITIONS, fund, place
from tests.peers.nodes import readiness

pytestmark = pytest.mark.slow

ONE = "home_book = { partitions = 1 }"
ROUTERS, BROKERS = (f"{ONE}\nshards = {{ {kind} = 2 }}" for kind in ("routers", "brokers"))
LEASES = "SELECT count(*) FROM {}.writer WHERE env_id = $1 AND holder = $2"


async def runs(desk, source):
    await until(lambda: outcome(desk, source), lambda trouble: trouble == "")


async def outcome(desk, source):
    return desk.node.backend.member.seats[source].service.trouble


async def asks_for_a_restart(desk, source, lacking):
    wanted = f"{lacking} has been added since this node started; restart it"
    seen = await until(lambda: outcome(desk, source), lambda t: t == "" or wanted in t)
    assert wanted in seen
    schema, name = source.partition("/")[0], desk.node.backend.member.mesh.own.name
    assert await desk.database.fetchval(LEASES.format(schema), desk.environment, name) == 0


async def left_behind(marketplace, stack, roles, more, added):
    """A node with these roles, once another that had `more` has come and gone."""
    async with AsyncExitStack() as brief:
        async with marketplace.serving(ONE) as first:
            await runs(first, "broker/0")
            old = await stack.enter_async_context(marketplace.serving(ONE, "old", roles))
            new = await brief.enter_async_context(marketplace.serving(more, "new"))
        await runs(new, added)
        if added == "matcher/1":
            await fund(new)
            await place(new, "buy", 100, "10.00")
    return old


@pytest.mark.parametrize(
    ("more", "added", "roles", "first"),
    [
        (ROUTERS, "router/1", "broker,clearing", "broker/0"),
        (BROKERS, "broker/1", "router,broker,clearing", "sor/0"),
        (TWO_PARTITIONS, "matcher/1", "router", "sor/0"),
    ],
    ids=["router", "broker", "matcher"],
)
async def test_a_standby_leaves_the_lead_to_a_node_that_has_every_writer(
    marketplace, more, added, roles, first
):
    source = added.replace("router", "sor")
    async with AsyncExitStack() as stack:
        old = await left_behind(marketplace, stack, roles, more, source)
        await stack.enter_async_context(marketplace.serving(ONE, "back", "api"))
        await asks_for_a_restart(old, first, added)
        assert await readiness(old) == 503
        fresh = await stack.enter_async_context(marketplace.serving(ONE, "fresh"))
        for each in first, source:
            await runs(fresh, each)


async def test_a_node_that_lacks_a_running_shard_is_not_ready_and_takes_only_what_stops_trading(
    marketplace,
):
    async with AsyncExitStack() as stack:
        old = await left_behind(marketplace, stack, "api", ROUTERS, "sor/1")
        fresh = await stack.enter_async_context(marketplace.serving(ONE, "fresh"))
        await runs(fresh, "sor/1")
        await old.when("/v1/admin/nodes", lambda view: not view["vacant"])
        await old.when("/v1/admin/nodes", lambda view: "router/1" in view["nodes"][-1]["writers"])
        ready = await old.send("GET", "/v1/ready")
        self_help = await old.send("PUT", "/v1/admin/controls/self_help/HOME", {"reason": "slow"})
        assert self_help.body["detail"] == ready.body["detail"]
        kill = await old.send("PUT", "/v1/admin/controls/kill/symbol:ABC", {"reason": "a drill"})
        lift = await old.send("DELETE", "/v1/admin/controls/kill/symbol:ABC")
        assert (ready.status, kill.status, lift.status) == (503, 503, 503)
        assert kill.body["detail"].startswith("it is in force")
        shards = "SELECT count(*) FROM sor.routing_control WHERE env_id = $1 AND active"
        await until(lambda: old.database.fetchval(shards, old.environment), lambda n: n == 2)
        assert "router/1 has been added" in ready.body["detail"]
