"""The whole feed, over loopback sockets, against an acceptor made of our own session layer."""

import asyncio
import gc
import time
import tracemalloc
from contextlib import asynccontextmanager, suppress

import pytest

from exchange8.domain.config import Limits
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import SECOND
from exchange8.feeds.market_data import MarketDataFeed, NoStore
from exchange8.feeds.receiver import FeedStatus
from exchange8.fix.core import FixCore
from exchange8.fix.events import Delivered
from exchange8.fix.settings import initiator_settings
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.service import WriterService
from exchange8.runtime.writer import Writer
from tests.feeds.market import ASK, BID, TOP, connection, incremental, shown, snapshot
from tests.fix.peers import Application, settings_for

versions = pytest.mark.parametrize("version", ["FIX.4.2", "FIX.4.4"])


class Publisher(Application):
    """Answers each subscription with a snapshot, and sends whatever it is told to."""

    def apply(self, item, now_ns, out):
        if isinstance(item, Delivered):
            fields = item.message.fields
            if item.message.type == "V" and fields["263"] == "1":
                item = snapshot(BID, ASK, head=f"262={fields['262']}|55={fields['55']}")
        if item == "skip a number":
            self.sessions["VENUE:BROKER"].row.next_out += 1
        elif isinstance(item, str):
            super().apply(item, now_ns, out)


class Wired:
    def __init__(self, version):
        self.board, self.halts = QuoteBoard(["ABC", "XYZ"], SECOND), {}
        self.links = SocketLinks(Limits())
        self.core = FixCore([settings_for(False, version)], Publisher)
        writer = Writer(lambda: self.core, NoStore(), self.links, time.time_ns)
        self.venue = WriterService(writer, time.time_ns)

    def top(self, symbol="ABC"):
        return shown(self.board, symbol, time.time_ns())

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.001)


@asynccontextmanager
async def wired(version):
    both = Wired(version)
    serving = asyncio.create_task(both.venue.run())
    async with await both.links.listen(both.venue, "127.0.0.1", 0) as server:
        terms = connection(server.sockets[0].getsockname()[1], version, reconnect_ms=1)
        settings, on_status = (
            initiator_settings(terms, Limits()),
            lambda *s: both.halts.update([s[:2]]),
        )
        both.feed = MarketDataFeed(
            terms, settings, None, Limits(), both.board, time.time_ns, on_status
        )
        running = asyncio.create_task(both.feed.run())
        try:
            await both.until(lambda: both.top() == both.top("XYZ") == TOP)
            yield both
        finally:
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
            both.venue.stop()
            await serving


@versions
async def test_quotes_halts_and_refusals_arrive_until_the_feed_logs_out(version):
    async with wired(version) as both:
        both.venue.tell(incremental("279=1|269=1|55=XYZ.TO|270=10.02|271=100", head=""))
        both.venue.tell("35=Y|262=1-ABC|281=2")
        both.venue.tell("35=f|55=XYZ.TO|326=2")
        await both.until(lambda: both.halts)
        assert (both.top(), both.top("XYZ")) == ("stale", "500@10.00 100@10.02")
        assert (both.halts, both.feed.rejects) == ({"XYZ": True}, 1)
        assert both.feed.status() == FeedStatus("BROKER:VENUE", True, 3, 0, 0)
    assert (both.top("XYZ"), both.feed.status().connected) == ("stale", False)
    assert "the feed is stopping" in both.core.sessions["VENUE:BROKER"].row.reason


@versions
async def test_the_feed_recovers_from_a_gap_and_from_a_cut_line(version):
    async with wired(version) as both:
        both.venue.tell("skip a number")
        both.venue.tell(snapshot(BID))
        await both.until(lambda: both.feed.status().quotes == 4)
        for link in list(both.links.open.values()):
            link.abort("cut")
        await both.until(lambda: both.feed.status().quotes == 6)
        assert (both.top(), both.feed.status()) == (TOP, FeedStatus("BROKER:VENUE", True, 6, 0, 2))


async def test_a_fault_of_our_own_is_logged_and_the_feed_connects_again(caplog):
    async with wired("FIX.4.4") as both:
        watch = both.board.watches[0]
        watch.symbols, watch.wake = ["ABC"], lambda: 1 / 0
        both.venue.tell(snapshot(BID))
        await both.until(lambda: "ZeroDivisionError" in caplog.text)
        watch.symbols = ()
        await both.until(lambda: both.top() == TOP)
        assert both.feed.status().gaps == 1


async def test_memory_does_not_grow_with_the_number_of_messages():
    async def held_after(rounds):
        for n in rounds:
            size = n % 50 + 2  # few, since the numbers last read are remembered, up to a bound
            new = f"279=0|269=1|278={n}|270=10.01|271={size}"
            both.venue.tell(incremental(new, *[f"279=2|278={n - 1}"] * (n > 1)))
        await both.until(lambda: both.top() == f"500@10.00 {size}@10.01")
        both.venue.tell(incremental(f"279=1|278={n}|271=1"))  # so that the last batch is small
        await both.until(lambda: both.top() == "500@10.00 1@10.01")
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    async with wired("FIX.4.4") as both:
        tracemalloc.start()
        try:
            before = await held_after(range(1, 200))
            assert await held_after(range(200, 1200)) - before < 30_000
        finally:
            tracemalloc.stop()
