"""A bit that flips on the disk fails PostgreSQL's checksum before it can fail ours."""

import re
from contextlib import AsyncExitStack

import asyncpg
import pytest

from exchange8.domain.home_book import Enter
from exchange8.matcher.journal import JournalDamaged
from exchange8.matcher.store import MIGRATIONS
from exchange8.runtime.migrate import migrate
from exchange8.runtime.private_server import PrivateServer
from exchange8.runtime.servers import PRIVATE_LOGIN
from tests.matcher.conftest import InPostgres
from tests.matcher.test_journal import Process, breaks

pytestmark = pytest.mark.slow

TOAST_FILE = "SELECT pg_relation_filepath(reltoastrelid) FROM pg_class WHERE oid = $1::regclass"


class Disk:
    def __init__(self, folder, stack):
        self._server, self._folder, self._stack = PrivateServer(folder), folder, stack
        stack.callback(self._server.stop)

    async def open(self):
        server, login = self._server, PRIVATE_LOGIN
        server.start()
        await migrate(server.url(), login, [MIGRATIONS])
        self._superuser = await asyncpg.connect(server.url(database=login.database))
        self._stack.callback(self._superuser.terminate)
        url = server.url(login.user, login.database)
        return InPostgres(url, self._superuser, "test", self._stack)

    async def flip(self, table, text):
        """In the last value of the table that has this text."""
        name = await self._superuser.fetchval(TOAST_FILE, table)
        self._server.stop()
        file = self._folder / "postgres" / "cluster" / name
        data = bytearray(file.read_bytes())
        data[data.rindex(text)] ^= 1
        file.write_bytes(data)
        return await self.open()


@pytest.fixture
async def disk(tmp_path):
    async with AsyncExitStack() as stack:
        yield Disk(tmp_path, stack)


def orders(batch, count):
    """With ids so long that a batch has pages to itself."""
    return [Enter("A", f"<{batch}.{n}>" + "x" * 1500, 1, 1, 1) for n in range(count)]


async def test_a_snapshot_that_cannot_be_read_falls_back_to_the_one_before(disk):
    process = await Process(await disk.open()).start()
    for batch in 1, 2:
        await process.send(*orders(batch, 100))
    place = await disk.flip("matcher.snapshot", b"<2.50>")

    again = await Process(place).start()
    assert again.journal.replica.engine.state_hash() == process.journal.replica.engine.state_hash()
    assert await breaks(place) == [("damaged_snapshot", "0/2")]
    assert (await Process(place).start()).journal.head.snapshots == 3


async def test_it_trades_on_when_the_damage_is_where_the_next_snapshot_would_go(disk):
    process = await Process(await disk.open()).start()
    for batch in 1, 2:
        await process.send(*orders(batch, 100))
    place = await disk.flip("matcher.snapshot", b"<2.99>")

    for trades in 1, 2:
        again = await Process(place).start()
        await again.send(Enter("A", f"seller {trades}", -1, 1, 1))
        assert again.journal.replica.engine.listings["A"].trades == trades
    assert await breaks(place) == [("damaged_snapshot", name) for name in ("0/2", "0/3/unstored")]


async def test_a_block_that_cannot_be_read_stops_the_partition_and_is_named(disk):
    process = await Process(await disk.open()).start()
    for batch in 1, 2, 3:
        await process.send(*orders(batch, 30))
    place = await disk.flip("matcher.journal", b"<2.15>")

    told = "block 2 of its journal, from command 31, cannot be read (PostgreSQL's files are damaged"
    with pytest.raises(JournalDamaged, match=re.escape(told)):
        await Process(place).start()
