"""One partition on its private PostgreSQL: the relay's follower, the writer, journal and outbox.

Commands arrive as rows of the router's outbox, as they do from a router in the same process. One
is done when its cursor, journal block, executions and outcome are committed.
"""

import asyncio
import time
from contextlib import asynccontextmanager
from functools import partial

import asyncpg
from msgspec import msgpack

from exchange8.domain.config import Limits
from exchange8.domain.home_book import ToBook
from exchange8.matcher.core.matcher import Matcher
from exchange8.matcher.inbox import for_partition
from exchange8.matcher.journal import Journalled
from exchange8.matcher.store import SCHEMA
from exchange8.runtime.backlog import MAX_BATCH
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.relay import Follower
from exchange8.runtime.service import LEASE_NS, WriterService
from exchange8.runtime.tables import OutboxRow
from exchange8.runtime.writer import Writer

PATIENCE_S = 120

clock = time.perf_counter_ns


def as_rows(commands, after=0):
    kind = "exchange8:routing:book:command"
    return [
        OutboxRow(seq, "routing", kind, 1, "", "", 0, ToBook(0, 1, command))
        for seq, command in enumerate(commands, after + 1)
    ]


class Partition:
    """Takes rows, and notes the time at which each is committed."""

    def __init__(self, url, environment):
        self.store = Journalled(PostgresStore(url, SCHEMA, environment, "bench", LEASE_NS), 0)
        self.writer = Writer(Matcher, self.store, SocketLinks(Limits()), time.time_ns)
        self.service = WriterService(self.writer, time.time_ns)
        self.follower = Follower("routing/0", self.writer, partial(for_partition, 0))
        self.writer.on_facts.append(self._committed)
        self.done_ns, self.progress = [], asyncio.Event()

    def offer(self, rows):
        """Says whether there was room."""
        taken = self.follower.take(rows)
        self.service.wake()
        return taken

    def _committed(self, facts):
        self.done_ns += [clock()] * (self.writer.cursors.get("routing/0", 0) - len(self.done_ns))
        self.progress.set()


@asynccontextmanager
async def partition(url, environment):
    it = Partition(url, environment)
    task = asyncio.create_task(it.service.run())
    try:
        async with asyncio.timeout(PATIENCE_S):
            await it.service.running.wait()
            yield it
    finally:
        it.service.stop()
        await task
        await it.store.close()


class Floor:
    """The least that a journal could do: commit whatever is waiting as one row, and no more."""

    def __init__(self):
        self.waiting, self.woken = [], asyncio.Event()
        self.done_ns, self.progress = [], asyncio.Event()

    def offer(self, rows):
        self.waiting += [row.payload.command for row in rows]
        self.woken.set()
        return True

    async def run(self, database):
        insert = await database.prepare("INSERT INTO floor (body) VALUES ($1)")
        while await self.woken.wait():
            batch, self.waiting = self.waiting[:MAX_BATCH], self.waiting[MAX_BATCH:]
            if not self.waiting:
                self.woken.clear()
            await insert.fetch(msgpack.encode(batch))
            self.done_ns += [clock()] * len(batch)
            self.progress.set()


@asynccontextmanager
async def floor(url):
    it, database = Floor(), await asyncpg.connect(url)
    await database.execute("CREATE TABLE IF NOT EXISTS floor (id serial PRIMARY KEY, body bytea)")
    task = asyncio.create_task(it.run(database))
    try:
        async with asyncio.timeout(PATIENCE_S):
            yield it
    finally:
        task.cancel()
        await asyncio.wait([task])
        await database.close()


async def committed(target, count):
    while len(target.done_ns) < count:
        target.progress.clear()
        await target.progress.wait()
