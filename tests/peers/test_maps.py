"""Two maps of shards, on nodes that want different leases and know nothing of each other."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from exchange8 import authorities
from exchange8.domain.core import Audit
from exchange8.domain.errors import Refusal
from exchange8.domain.shards import Shards
from exchange8.domain.units import SECOND
from exchange8.peers.register import Register
from exchange8.runtime.map_fence import MapFence
from exchange8.runtime.store import Fenced
from tests.api.desk import until

pytestmark = pytest.mark.slow

TWO = "shards = { routers = 2 }"
EPOCH = "SELECT epoch FROM sor.writer WHERE env_id = $1 AND partition = $2"
EXPIRE = "UPDATE clearing.writer SET lease_until = now() WHERE env_id = $1"
LEASE = """
    INSERT INTO sor.writer (env_id, partition, epoch, holder, lease_until)
    VALUES ($1, $2, 1, $3, 'infinity')"""


@pytest.fixture(autouse=True)
def strangers(monkeypatch):
    """As nodes are until they next read the register. A lease ends only when a test says so."""

    async def alone(register, own):
        return [own]

    monkeypatch.setattr(Register, "sign", alone)
    monkeypatch.setattr(authorities, "LEASE_NS", 3600 * SECOND)
    monkeypatch.setattr(authorities, "Kept", lambda store, *_: store)  # other tests share its vigil


async def up_to_date():
    return ""


async def none_turned_off():
    return {}


NO_OTHERS = up_to_date, none_turned_off


def writer_of(desk, source):
    return desk.node.backend.member.seats[source].service


async def first_try(service):
    async def trouble():
        return service.trouble

    return await until(trouble, lambda seen: seen != "starting")


@pytest.mark.parametrize("more", ["", "clearing.enabled = false", "brokerage.enabled = false"])
async def test_the_new_map_waits_for_a_live_lease_and_fences_a_writer_whose_lease_has_run_out(
    marketplace, more
):
    async with AsyncExitStack() as stack:
        old = await stack.enter_async_context(marketplace.serving("", "old", "clearing"))
        clearing = writer_of(old, "clearing/0")
        assert await first_try(clearing) == ""
        new = await stack.enter_async_context(
            marketplace.serving(f"{TWO}\n{more}", "new", "router/1")
        )
        router = writer_of(new, "sor/1")
        assert "old is writing under another map of shards" in await first_try(router)
        assert await new.database.fetchval(EPOCH, new.environment, 1) == 0

        async def as_if_it_were_paused():
            await old.database.execute(EXPIRE, old.environment)
            return router.running.is_set()

        await until(as_if_it_were_paused)
        with pytest.raises(Refusal):
            await clearing.ask_here(Audit("tester", "test:write", "late"))
        assert not clearing.running.is_set()


async def test_a_map_without_the_home_book_waits_for_its_partitions(marketplace):
    async with marketplace.serving(name="old", roles="matcher") as old:
        assert await first_try(writer_of(old, "matcher/0")) == ""
        async with marketplace.serving(TWO, "new", "router/1") as new:
            assert "old is writing under another" in await first_try(writer_of(new, "sor/1"))


async def test_of_two_that_took_their_leases_at_once_no_more_than_one_may_write(marketplace):
    async with marketplace.serving("", roles="api") as desk:
        fences = []
        for shard in range(2):
            await desk.database.execute(LEASE, desk.environment, shard, f"node{shard}")
            schemas = {"sor": desk.node.backend.reader}
            fences.append(MapFence(schemas, Shards(routers=shard + 1), f"node{shard}", *NO_OTHERS))
            await fences[-1].look()
        claims = (fence.claim("sor", shard, 1) for shard, fence in enumerate(fences))
        outcomes = await asyncio.gather(*claims, return_exceptions=True)
        assert Fenced in map(type, outcomes)


async def test_a_node_that_crashed_and_has_a_new_map_does_not_wait_for_its_own_leases(marketplace):
    async with marketplace.serving("", roles="api") as desk:
        schemas = {"sor": desk.node.backend.reader}
        for shard in range(2):
            await desk.database.execute(LEASE, desk.environment, shard, "node")
            fence = MapFence(schemas, Shards(routers=shard + 1), "node", *NO_OTHERS)
            await fence.look()
            await fence.claim("sor", shard, 1)
        assert await desk.database.fetchval(EPOCH, desk.environment, 0) == 2
