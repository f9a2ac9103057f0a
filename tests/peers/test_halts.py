"""Every node hears a feed's halts, at its own pace."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import pytest

from exchange8 import feed_halts
from exchange8.api.backend import Authority
from exchange8.domain.config import Feed, Limits
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import SECOND
from exchange8.feeds.stamp import encode_status
from exchange8.feeds.stream import FeedStream
from tests.api.desk import until
from tests.peers.nodes import settled

WRITERS = ["router/0", "broker/0", "clearing/0", "views"]
AN_HOUR_AGO_NS = time.time_ns() - 3600 * SECOND
FEED = Feed(host="localhost", port=1)


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr(feed_halts, "_STANDS_NS", 0)


def hears(desk, symbol, halted, said_s=None):
    """`said_s` is the feed's time for it, from an hour ago. Each is the first of a connection."""
    backend = desk.node.backend
    said_ns = said_s and AN_HOUR_AGO_NS + said_s * SECOND
    on_status = partial(desk.node.home._connections.halts.hear, "feed")
    stream = FeedStream(FEED, Limits(), backend.board, on_status)
    stream.receive(encode_status(1, symbol, halted, said_ns), backend.clock())


async def halted_once_it_has_spoken(desk):
    async def waiting():
        return desk.node.home._connections.halts.waiting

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
async def test_a_new_leader_that_is_behind_its_feed_undoes_no_later_change(marketplace):
    async with AsyncExitStack() as stack:
        async with leader_and_survivor(marketplace, stack) as (leader, other):
            hears(leader, "ABC", True, said_s=30)
            hears(leader, "XYZ", True, said_s=30)
            await leader.when("/v1/admin/status", halts("ABC", "XYZ"))
            await leader.send("DELETE", "/v1/admin/controls/halt/XYZ?force=true")
            hears(other, "ABC", False, said_s=10)
            hears(other, "XYZ", True, said_s=30)
        assert await halted_once_it_has_spoken(other) == ["ABC"]
        hears(other, "ABC", False, said_s=20)  # it leads now, and is still behind
        assert await halted_once_it_has_spoken(other) == ["ABC"]
        hears(other, "ABC", False, said_s=40)
        assert await halted_once_it_has_spoken(other) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("halted_s", "resumed_s"), [(1, 2), (1, 1), (None, None)], ids=["later", "at once", "untimed"]
)
async def test_a_new_leader_ends_a_halt_however_short(marketplace, halted_s, resumed_s):
    async with AsyncExitStack() as stack:
        async with leader_and_survivor(marketplace, stack) as (leader, other):
            for each in leader, other:
                hears(each, "ABC", True, halted_s)
            await leader.when("/v1/admin/status", halts("ABC"))
            hears(other, "ABC", False, resumed_s)
        assert await halted_once_it_has_spoken(other) == []


@pytest.mark.slow
async def test_an_untimed_resumption_read_on_waking_lifts_no_halt_from_the_pause(marketplace):
    async with AsyncExitStack() as stack:
        async with leader_and_survivor(marketplace, stack) as (leader, other):
            hears(leader, "ABC", True)
            await leader.when("/v1/admin/status", halts("ABC"))
            mesh = other.node.deployment.mesh
            signed_s, mesh._signed_s = mesh._signed_s, mesh._signed_s - 600
            hears(other, "ABC", False)
            mesh._signed_s = signed_s
        assert await halted_once_it_has_spoken(other) == ["ABC"]


@pytest.mark.slow
async def test_a_new_leader_that_lags_an_untimed_feed_lifts_only_by_a_word_that_has_stood(
    marketplace, monkeypatch
):
    monkeypatch.setattr(feed_halts, "_STANDS_NS", 3600 * SECOND)
    async with AsyncExitStack() as stack:
        async with leader_and_survivor(marketplace, stack) as (leader, other):
            hears(leader, "ABC", True)
            await leader.when("/v1/admin/status", halts("ABC"))
        await settled(other, two=WRITERS)
        hears(other, "XYZ", True, said_s=10)
        await other.when("/v1/admin/status", halts("ABC", "XYZ"))
        hears(other, "ABC", False)  # the end of an earlier one
        hears(other, "XYZ", False, said_s=20)
        assert halts("ABC")(await other.when("/v1/admin/status", lambda v: len(v["controls"]) < 2))
        hears(other, "ABC", True)
        assert await halted_once_it_has_spoken(other) == ["ABC"]

        hears(other, "ABC", False)
        monkeypatch.setattr(feed_halts, "monotonic_ns", lambda: time.monotonic_ns() + 3600 * SECOND)
        hears(other, "ABC", False)  # a repeat does not begin the wait again
        assert await halted_once_it_has_spoken(other) == []


async def test_a_feed_whose_clock_jumps_is_obeyed_in_the_order_that_it_spoke(marketplace):
    async with marketplace.serving("") as desk:
        for halted, said_s in (True, 50), (False, 10**9), (True, 20), (False, 20), (True, None):
            hears(desk, "ABC", halted, said_s)
            assert await halted_once_it_has_spoken(desk) == ["ABC"] * halted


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
            return len(refused) > 1 or not desk.node.home._connections.halts.waiting

        with monkeypatch.context() as patch:
            patch.setattr(first, "ask_here", refuse)
            hears(desk, "ABC", False)
            await until(has_tried)
            assert halts("ABC")(await desk.get("/v1/admin/status"))
        assert await halted_once_it_has_spoken(desk) == []


async def test_a_halt_passes_the_resumptions_that_are_waiting(marketplace):
    async with marketplace.serving("") as desk:
        for feed in range(200):
            desk.node.home._connections.halts.hear(f"feed{feed}", "XYZ", False, AN_HOUR_AGO_NS)
        router, waiting_then = desk.node.backend.router.writer, []

        def note(facts):
            waiting_then.append(desk.node.home._connections.halts.waiting)

        router.on_facts.append(note)
        hears(desk, "ABC", True)
        assert await halted_once_it_has_spoken(desk) == ["ABC"]
        assert waiting_then[0] == 201


async def test_a_feed_that_replays_its_day_lifts_no_halt_on_the_way(marketplace, monkeypatch):
    monkeypatch.setattr(feed_halts, "_STANDS_NS", 3600 * SECOND)
    async with marketplace.serving("") as desk:
        hears(desk, "ABC", True, said_s=30)
        hears(desk, "XYZ", True, said_s=30)
        assert await halted_once_it_has_spoken(desk) == ["ABC", "XYZ"]
        hears(desk, "ABC", True, said_s=10)
        hears(desk, "ABC", False, said_s=20)
        hears(desk, "XYZ", False, said_s=40)  # which has its turn after that one
        view = await desk.when("/v1/admin/status", lambda view: len(view["controls"]) < 2)
        assert halts("ABC")(view)
        hears(desk, "ABC", True, said_s=30)
        assert await halted_once_it_has_spoken(desk) == ["ABC"]
        hears(desk, "ABC", False, said_s=40)
        assert await halted_once_it_has_spoken(desk) == []


@pytest.mark.slow
async def test_a_standby_that_missed_a_resumption_long_ago_halts_nothing(marketplace, monkeypatch):
    async with AsyncExitStack() as stack:
        async with leader_and_survivor(marketplace, stack) as (leader, other):
            with monkeypatch.context() as patch:
                patch.setattr(other.node.backend, "clock", lambda: AN_HOUR_AGO_NS + 10 * SECOND)
                hears(other, "ABC", True, said_s=10)
            for halted, said_s in (True, 10), (False, 600):
                hears(leader, "ABC", halted, said_s)
                assert await halted_once_it_has_spoken(leader) == ["ABC"] * halted
        assert await halted_once_it_has_spoken(other) == []


@pytest.mark.slow
async def test_a_node_that_repeats_an_old_halt_for_want_of_a_leader_ends_it_too(
    marketplace, monkeypatch
):
    async with (
        AsyncExitStack() as stack,
        leader_and_survivor(marketplace, stack) as (leader, other),
    ):
        hears(leader, "ABC", False, said_s=20)
        assert await halted_once_it_has_spoken(leader) == []
        with monkeypatch.context() as patch:
            patch.setattr(Authority, "trouble", "no node is known to run it")
            hears(other, "ABC", True, said_s=10)
            assert await halted_once_it_has_spoken(other) == ["ABC"]
        hears(other, "ABC", False, said_s=20)
        await leader.when("/v1/admin/status", halts())
