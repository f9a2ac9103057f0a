"""Every node hears a feed's halts, at its own pace."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import SECOND
from tests.api.desk import until
from tests.peers.nodes import settled

WRITERS = ["router/0", "broker/0", "clearing/0", "views"]


def hears(desk, symbol, halted, at_ns=None):
    backend = desk.node.backend
    clock = backend.clock
    backend.clock = lambda: at_ns or clock()
    desk.node.home._connections._on_status("feed", symbol, halted)
    backend.clock = clock


async def halted_once_it_has_spoken(desk):
    async def waiting():
        return len(desk.node.home._connections._halts)

    await until(waiting, lambda count: count == 0)
    return sorted(each["scope"] for each in (await desk.get("/v1/admin/status"))["controls"])


def halts(*symbols):
    return lambda view: sorted(each["scope"] for each in view["controls"]) == list(symbols)


@asynccontextmanager
async def leader_and_survivor(marketplace, stack):
    """The leader stops on leaving. The other lasts as long as the stack."""
    async with marketplace.serving("") as leader:
        other = await stack.enter_async_context(marketplace.serving("", "two"))
        await settled(leader, other, one=WRITERS, two=[])
        yield leader, other


async def test_a_node_that_lags_lifts_no_later_halt_and_a_new_leader_says_the_latest(marketplace):
    async with AsyncExitStack() as stack:
        async with leader_and_survivor(marketplace, stack) as (leader, other):
            hears(leader, "ABC", True)
            await leader.when("/v1/admin/status", halts("ABC"))
            hears(other, "ABC", False)  # the end of an earlier one
            await other.open_account()
            assert halts("ABC")(await leader.get("/v1/admin/status"))
            hears(other, "ABC", True)
            hears(other, "XYZ", True)  # which the leader will not live to hear
        await other.when("/v1/admin/status", halts("ABC", "XYZ"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("resumed_s", "halted_s", "in_force"),
    [(-300, -300, ["ABC"]), (5, -5, ["ABC", "XYZ"]), (300, 300, ["XYZ"])],
    ids=["long before the last change", "too near it to tell", "long after it"],
)
async def test_a_new_leader_undoes_no_change_that_came_after_it_heard(
    marketplace, resumed_s, halted_s, in_force
):
    async with AsyncExitStack() as stack:
        async with leader_and_survivor(marketplace, stack) as (leader, other):
            clock = leader.node.backend.clock
            hears(other, "ABC", False, clock() + resumed_s * SECOND)
            hears(leader, "ABC", True)
            hears(leader, "XYZ", True)
            await leader.when("/v1/admin/status", halts("ABC", "XYZ"))
            await leader.send("DELETE", "/v1/admin/controls/halt/XYZ?force=true")
            hears(other, "XYZ", True, clock() + halted_s * SECOND)
        assert await halted_once_it_has_spoken(other) == in_force


@pytest.mark.slow
async def test_a_resumption_that_a_node_reads_as_it_wakes_lifts_no_halt_from_its_pause(marketplace):
    async with AsyncExitStack() as stack:
        async with leader_and_survivor(marketplace, stack) as (leader, other):
            hears(leader, "ABC", True)
            await leader.when("/v1/admin/status", halts("ABC"))
            mesh, backend = other.node.deployment.mesh, other.node.backend
            signed_s, mesh._signed_s = mesh._signed_s, mesh._signed_s - 600
            hears(other, "ABC", False, backend.clock() + 300 * SECOND)
            mesh._signed_s = signed_s
        assert await halted_once_it_has_spoken(other) == ["ABC"]


async def test_a_node_that_was_not_leading_for_a_moment_still_ends_its_own_halt(marketplace):
    async with marketplace.serving("") as desk:
        hears(desk, "ABC", True)
        assert await halted_once_it_has_spoken(desk) == ["ABC"]
        running = desk.node.backend.router.running
        running.clear()
        hears(desk, "ABC", False)
        running.set()
        assert await halted_once_it_has_spoken(desk) == []


async def test_a_leader_that_wakes_without_its_lease_lifts_no_halt_by_another_shard(
    marketplace, monkeypatch
):
    async with marketplace.serving("shards = { routers = 2 }") as desk:
        first, second = (each.writer for each in desk.node.backend.routers)
        await until(lambda: asyncio.sleep(0, first.running.is_set() and second.running.is_set()))
        hears(desk, "ABC", True)
        assert await halted_once_it_has_spoken(desk) == ["ABC"]
        refused = []

        async def refuse(item, *_, **__):
            refused.append(item)
            raise Refusal(Code.UNAVAILABLE, "another writer holds the lease")

        async def has_tried():
            return len(refused) > 1 or not desk.node.home._connections._halts

        with monkeypatch.context() as patch:
            patch.setattr(first, "ask_here", refuse)
            hears(desk, "ABC", False)
            await until(has_tried)
            assert halts("ABC")(await desk.get("/v1/admin/status"))
        assert await halted_once_it_has_spoken(desk) == []
