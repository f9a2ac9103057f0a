"""A node's pipeline on real PostgreSQL and a clock that the test moves, with STAMP feeds."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg
import pytest
from msgspec.structs import replace

from exchange8.domain.config import Config, Feed, Limits
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import SECOND
from exchange8.feeds.stream import FeedStream
from exchange8.feeds.tap import Tap
from exchange8.marketdata import reads, recorder, replay
from exchange8.marketdata.history import Window as Span
from exchange8.marketdata.history import complete_until, quote_histories
from exchange8.marketdata.pages import Wanted
from exchange8.marketdata.pipeline import Pipeline
from exchange8.marketdata.rows import ROLE
from exchange8.runtime.database import Reader, connect
from exchange8.runtime.metrics import Metrics
from exchange8.runtime.paging import Window
from exchange8.runtime.servers import URL_VARIABLE
from exchange8.runtime.tasks import stop

START_NS = 1_800_000_000 * SECOND
MAX_AGE_NS = 2 * SECOND


def ns(seconds):
    return START_NS + round(seconds * 1000) * 1_000_000


async def until(look):
    async with asyncio.timeout(60):
        while not await look():
            await asyncio.sleep(0.005)


class Node:
    """Times are in seconds from the start."""

    ns = staticmethod(ns)

    def __init__(self, reader, url, now_s):
        self.reader, self.url, self.now_ns = reader, url, ns(now_s)
        self.config = Config(environment=reader.environment, broker="B")
        self.board, self.active = QuoteBoard(("ABC", "XYZ"), MAX_AGE_NS), asyncio.Event()
        parts = lambda: connect(self.url, ROLE), lambda: self.config, self.active, Metrics()
        self.pipeline = Pipeline(reader, *parts, lambda: self.now_ns)
        self.task = asyncio.create_task(self.pipeline.recorder.run())
        self._streams = {}

    def configure(self, **terms):
        self.config = replace(self.config, market_data=replace(self.config.market_data, **terms))

    def hear(self, seconds, data, mic="XTSE"):
        self.now_ns = ns(seconds)
        if mic not in self._streams:
            feed = Feed(host="h", port=1, mic=mic)
            tap = Tap(mic, self.board, self.pipeline.add)
            self._streams[mic] = FeedStream(feed, Limits(), self.board, lambda *_: None, tap)
        self._streams[mic].receive(data, self.now_ns)

    async def settle(self, seconds):
        """Which must be a second after the last quote."""

        async def is_complete():
            async with self.reader.snapshot() as database:
                return await complete_until(database) >= self.now_ns

        self.now_ns = ns(seconds)
        await until(is_complete)

    async def until(self, is_so):
        async def look():
            return is_so(self)

        await until(look)

    async def history(self, from_s, to_s, symbol="ABC"):
        async with self.reader.snapshot() as database:
            windows = [Span(symbol, ns(from_s), ns(to_s))]
            [history] = [each async for each in quote_histories(database, windows, MAX_AGE_NS)]
        return history

    async def gaps(self):
        async with self.reader.snapshot() as database:
            views = (await reads.gaps(database, Window(100), None)).items
        start_s = START_NS // SECOND
        return [
            (
                g.source,
                g.cause,
                *(max(0, round(t.timestamp() - start_s, 3)) for t in (g.since, g.until)),
            )
            for g in reversed(views)
        ]

    def replay(self, from_s=-1, to_s=10**6, symbols=(), raw=False, source=None):
        window = range(ns(from_s), ns(to_s))
        headroom = self.pipeline.headroom
        return replay.Replay(self.reader, headroom, window, Wanted(symbols), raw, source)

    async def replayed(self, *window, **how):
        source = self.replay(*window, **how)
        frames = [await source.next(first=True)]
        while not frames[-1].done:
            frames.append(await source.next(first=False))
        return [item for frame in frames for item in (*frame.events, *frame.raw)]


@pytest.fixture
async def new_node(database_environ, environment, monkeypatch):
    monkeypatch.setattr(recorder, "_IDLE_S", 0.01)
    monkeypatch.setattr(recorder, "_RETRY_S", 0.01)
    monkeypatch.setattr(recorder, "_LAST_S", 60)
    async with AsyncExitStack() as stack:

        async def start(now_s=0, active=True, url=database_environ[URL_VARIABLE]):
            reader = Reader(database_environ[URL_VARIABLE], ROLE, environment)
            await reader.open()
            stack.push_async_callback(reader.close)
            node = Node(reader, url, now_s)
            stack.push_async_callback(stop, [node.task])
            stack.callback(node.active.clear)
            if active:
                node.active.set()
                await node.settle(now_s)
            return node

        yield start


@pytest.fixture
async def node(new_node):
    return await new_node()


@pytest.fixture
async def superuser(postgres):
    database = await asyncpg.connect(postgres.url(database="exchange8"))
    yield database
    await database.close()
