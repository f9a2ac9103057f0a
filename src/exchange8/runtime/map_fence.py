"""Keeps writers under two maps of shards from running at once, though they share no lease.

Between taking its lease and its first commit, a writer marks its row with its map, and then sweeps
every schema. So of any two, at least one finds the other's mark. It fences that one, if its lease
has ended, or else gives way. No step spans two schemas, which may be on different servers.

A map that came and went has left its shards, so a node that lacks one of those gives way too.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import asyncpg

from exchange8.domain.errors import InputError, Refusal, SetupError
from exchange8.domain.shards import Shards
from exchange8.runtime.database import Reader
from exchange8.runtime.store import Fenced

_MARK = """
    UPDATE {0}.writer SET shards = $1
    WHERE partition = $2 AND epoch = $3 AND shards IS DISTINCT FROM $1"""
_ENDED = "(lease_until <= clock_timestamp() OR holder = $2)"  # our own is from before a restart
_LOOK = f"SELECT holder FROM {{0}}.writer WHERE shards <> $1 AND NOT {_ENDED}"
_SWEEP = f"""
    WITH fenced AS (
        UPDATE {{0}}.writer SET epoch = epoch + 1, shards = NULL
        WHERE shards <> $1 AND {_ENDED} RETURNING partition)
    SELECT holder FROM {{0}}.writer WHERE shards <> $1 AND partition NOT IN (TABLE fenced)"""
_NO_SUCH_SCHEMA = asyncpg.DataError, asyncpg.SyntaxOrAccessError  # it lacks the role, or the table


class MapFence:
    """For one node's writers in one environment. Each call raises Fenced if they must wait."""

    def __init__(
        self,
        schemas: Mapping[str, Reader],
        shards: Shards,
        holder: str,
        why_outdated: Callable[[], Awaitable[str]],
        turned_off: Callable[[], Awaitable[Mapping[str, Reader]]],
    ) -> None:
        self.outdated = ""  # which writer the node lacks, as last seen
        self._why_outdated = why_outdated
        self._schemas = schemas
        self._turned_off = turned_off  # the schemas in which only another node can have a writer
        self._map = f"{shards.routers} routers, {shards.brokers} brokers"
        self._holder = holder
        self._seemed_clear = False
        self._swept = False  # since the last mark
        self._turn = asyncio.Lock()

    async def look(self) -> None:
        """Before a lease is taken, so that a node which has to wait disturbs nobody."""
        async with self._turn:
            if not self._seemed_clear:
                await self._give_way(_LOOK)

    async def claim(self, schema: str, partition: int, epoch: int) -> None:
        """Once this returns, nothing commits under another map until this epoch has ended."""
        async with self._turn:
            with _or_wait():
                async with self._schemas[schema].transaction() as database:
                    await database.execute(_MARK.format(schema), self._map, partition, epoch)
            self._swept = False
        async with self._turn:  # writers that start together all mark first, and share a sweep
            if not self._swept:
                await self._give_way(_SWEEP)
                self._swept = True

    async def count_writers(self) -> None:
        with _or_wait():
            self.outdated = await self._why_outdated()
        if self.outdated:
            raise Fenced(self.outdated)

    async def _give_way(self, query: str) -> None:
        self._seemed_clear = False
        with _or_wait():
            for schema, reader in self._schemas.items():
                await self._give_way_in(schema, reader, query)
            for schema, reader in (await self._turned_off()).items():
                with suppress(*_NO_SUCH_SCHEMA):
                    await self._give_way_in(schema, reader, query)
        await self.count_writers()  # last, when no other map can add one
        self._seemed_clear = True

    async def _give_way_in(self, schema: str, reader: Reader, query: str) -> None:
        async with reader.transaction() as database:
            rival = await database.fetchval(query.format(schema), self._map, self._holder)
        if rival is not None:
            raise Fenced(f"{rival} is writing under another map of shards; drain the older one")


@contextmanager
def _or_wait() -> Iterator[None]:
    try:
        yield
    except (Refusal, InputError, SetupError) as error:
        raise Fenced(f"cannot tell which map of shards is in force: {error}") from None
