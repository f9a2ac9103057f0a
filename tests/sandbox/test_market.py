import asyncio
import socket
import time
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial

import pytest
from msgspec.structs import replace

from exchange8.control.config_checks import check_config
from exchange8.domain.config import Limits
from exchange8.domain.errors import InputError, SetupError
from exchange8.domain.instruments import Rules
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import ONE, SECOND
from exchange8.feeds.stream import FeedStream
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.memory_store import MemoryPartition, MemoryStore
from exchange8.runtime.service import WriterService
from exchange8.runtime.writer import Writer
from exchange8.sandbox.makers import Makers
from exchange8.sandbox.market import Market
from exchange8.sandbox.specs import DEFAULT_LISTINGS, DEFAULT_VENUES, LOOPBACK, on_free_ports
from exchange8.sandbox.venue_inputs import Pegs
from tests.access.test_tls import connection
from tests.sandbox.venue_client import (
    CLIENT_SCHEMA,
    INSTRUMENTS,
    PEG,
    Client,
    Venues,
    client_core,
    order_fields,
    quote,
    show,
)

SPECS = on_free_ports(DEFAULT_VENUES)
PATIENCE_S = 60


@asynccontextmanager
async def trader(spec):
    """Yields a function that sends an order, and returns its reports once it has ended."""
    reports, links, logged_on = asyncio.Queue(), SocketLinks(Limits()), asyncio.Event()
    store = MemoryStore(MemoryPartition(CLIENT_SCHEMA), time.time_ns)
    new_core = partial(client_core, spec, "BROKER", reports.put_nowait, logged_on.set)
    service = WriterService(Writer(new_core, store, links, time.time_ns), time.time_ns)

    async def order(*terms):
        service.tell(("D", order_fields(*terms)))
        received = [await reports.get()]
        while received[-1].fields["151"] != "0":
            received.append(await reports.get())
        return received

    async with asyncio.timeout(PATIENCE_S), asyncio.TaskGroup() as tasks:
        tasks.create_task(service.run())
        to = connection(host=LOOPBACK, port=spec.port, target_comp_id=spec.mic, reconnect_ms=10)
        dial = tasks.create_task(links.dial(service, to, None))
        await logged_on.wait()
        yield order
        dial.cancel()
        service.stop()


class Subscription:
    """Reads a feed with the router's own reader."""

    def __init__(self, feed, reader):
        self.board, self.statuses, self._reader = QuoteBoard({"ABC"}, SECOND), [], reader
        self.stream = FeedStream(feed, Limits(), self.board, lambda *s: self.statuses.append(s[:2]))

    def offered(self):
        return {mic: top.size // ONE for mic, top in self.board.tops("ABC", 1, 0).items()}

    async def until(self, condition):
        while not condition():
            self.stream.receive(await self._reader.readuntil(b"\x03"), time.time_ns())


@asynccontextmanager
async def subscribed(feed):
    reader, writer = await asyncio.open_connection(feed.host, feed.port)
    try:
        async with asyncio.timeout(PATIENCE_S):
            yield Subscription(feed, reader)
    finally:
        writer.close()


async def test_every_default_venue_fills_an_order_over_its_socket():
    async with Market(SPECS) as market:
        for spec in market.specs:
            offer = quote(spec.mic, "100@9.99", "300@10.01")
            await market.send(spec.mic, Pegs("ABC", sell=300 * ONE) if spec.dark else offer)
            async with trader(spec) as order:
                reports = await order("A", "buy 100 @ 10.01", PEG if spec.dark else "")
            assert show(reports[-1:], "8 39 30") == [f"8={spec.begin_string} 39=2 30={spec.mic}"]
            assert [fill.quantity for fill in market.records(spec.mic).fills("A")] == [100 * ONE]


async def test_a_subscriber_gets_a_snapshot_then_every_change_and_heartbeats_with_no_gap():
    async with Market(SPECS) as market:
        await market.send("XTSE", quote("XTSE", "100@9.99", "300@10.01"))
        feed = market.config().feeds[0]
        async with subscribed(feed) as first:
            await first.until(lambda: first.offered() == {"XTSE": 300})
            async with subscribed(feed) as second, trader(market.specs[0]) as order:
                await second.until(lambda: second.offered() == {"XTSE": 300})
                await order("A", "buy 100 @ 10.01")
            await first.until(lambda: first.offered() == {"XTSE": 200})
            alive_until_ns = first.stream.health.alive_until_ns
            await first.until(lambda: first.stream.health.alive_until_ns > alive_until_ns)
            assert (first.stream.quotes, first.stream.gaps, first.stream.malformed) == (2, 0, 0)


async def test_makers_quote_from_the_start_and_make_good_what_is_taken():
    async with Market(SPECS[:1], makers_seed=1) as market, trader(market.specs[0]) as order:
        reports = await order("A", "buy 99900 @ 11.00", "59=3")
        assert reports[-1].fields["14"] != "0"
        async with subscribed(market.config().feeds[0]) as feed:
            await feed.until(lambda: feed.offered().get("XTSE"))


async def test_a_halt_reaches_a_late_subscriber_and_a_resume_brings_the_quote_back():
    async with Market(SPECS) as market:
        await market.send("XTSE", quote("XTSE", "100@9.99", "300@10.01"))
        await market.halt("ABC")
        async with subscribed(market.config().feeds[0]) as feed:
            await feed.until(lambda: feed.offered() == {"XTSE": 0})
            await market.halt("ABC", halted=False)
            await feed.until(lambda: feed.offered() == {"XTSE": 300})
            assert feed.statuses == [("ABC", True), ("ABC", False)]


async def test_a_subscriber_that_does_not_read_is_dropped():
    async with Market(SPECS) as market, asyncio.timeout(PATIENCE_S):
        publisher, top = market.venues["XTSE"].feed, quote("XTSE", "100@9.99", "300@10.01")
        with socket.create_connection((LOOPBACK, market.specs[0].feed_port)):
            while not publisher.subscribers:
                await asyncio.sleep(0)
            for _ in range(1000):
                for _ in range(1000 * len(publisher.subscribers)):
                    publisher.quote(top)
                await asyncio.sleep(0)
            assert not publisher.subscribers


async def test_a_busy_port_is_named_and_nothing_is_left_running():
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        market = Market([SPECS[0], replace(SPECS[1], port=port)])
        with pytest.raises(SetupError, match=f"127.0.0.1:{port} for OMGA.*already in use"):
            await market.__aenter__()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    async with Market(market.specs[:1]) as again:
        assert again.specs == market.specs[:1]


def test_two_venues_cannot_share_a_mic():
    with pytest.raises(InputError, match="same MIC"):
        Market([SPECS[0], SPECS[0]])


async def test_the_routers_configuration_is_valid_and_has_the_real_ports():
    async with Market(SPECS) as market:
        config = market.config()
    check_config(config)
    ports = [each.port for each in (*config.connections, *config.feeds)]
    assert len(set(ports) - {0}) == 7
    assert [(option.code, option.tokens) for option in config.options] == [
        ("01", ("MATN",)),
        ("0001", ("XTSE", "OMGA", "CHIC")),
        ("01", ("XTSE",)),
    ]


def test_makers_drift_without_locking_the_market_and_fill_a_resting_order_on_the_way():
    venues = Venues()
    hosts = {spec.mic: venues.open(spec.mic, dark=spec.dark) for spec in SPECS}
    Client(hosts["XTSE"]).order("A", "buy 5000 @ 9.99")
    makers, bids = Makers(SPECS, INSTRUMENTS[:1], seed=1), set()
    for _ in range(400):
        for mic, orders in makers.next_round():
            hosts[mic].ask(orders)
            bid, ask = venues.tape.best("ABC", 1, 1), venues.tape.best("ABC", -1, 1)
            assert bid < ask
            bids.add(bid)
    assert len(bids) > 3
    assert all(abs(bid - 10 * ONE) < ONE // 10 for bid in bids)
    assert hosts["XTSE"].records.order("A").status == "filled"


def test_makers_alone_leave_nothing_in_the_store():
    venue = Venues().open()
    stored, makers = list(map(len, venue.data.tables)), Makers([venue.spec], INSTRUMENTS, seed=1)
    for _ in range(20):
        for _, orders in makers.next_round():
            venue.ask(orders)
    assert list(map(len, venue.data.tables)) == stored


@pytest.mark.parametrize("close", ["0.005", "0.50", "10.003"])
def test_makers_keep_to_the_price_grid_and_repeat_themselves_for_a_seed(close):
    instrument = replace(DEFAULT_LISTINGS[0], previous_close=Decimal(close)).instrument(
        Rules.CANADA
    )

    def history():
        makers = Makers(SPECS[:1], [instrument], seed=7)
        return [depth for _ in range(100) for _, depth in makers.next_round()]

    prices = {level.price for depth in history() for level in depth.bids + depth.asks}
    assert all(price > 0 and instrument.ticks.holds(price) for price in prices)
    assert history() == history()
