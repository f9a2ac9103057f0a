"""A writer's store in PostgreSQL: one connection, and one call for each read or commit."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement
from msgspec import Struct, convert
from msgspec.structs import astuple

from exchange8.domain.core import Key, Row
from exchange8.domain.units import SECOND
from exchange8.runtime import numeric, shapes
from exchange8.runtime.database import AWAY, TIMEOUT_S, Replication, connect, reason
from exchange8.runtime.functions import FENCED
from exchange8.runtime.shapes import Shape, Shapes
from exchange8.runtime.store import Fenced, Position, RowRefused, StoreAway, StoreError, Unreadable
from exchange8.runtime.tables import Schema, Table

# SQLSTATE classes that blame a row: cardinality, data, integrity, limits and a trigger's RAISE.
# asyncpg reports a value that it cannot encode as a fault of data too.
_ROW_FAULTS = ("21", "22", "23", "54", "P0")
_DAMAGE = ("XX001", "XX002", "58030")  # to a table's page, an index's, or the disk under them
_LOAD_TIMEOUT_S = 120
_USUAL_ROWS, _ROWS_A_SECOND = 10_000, 1000  # a commit with more is given time for them
_BYTES_A_SECOND = 10 << 20  # and for its bulky columns
_SETTINGS = {
    # A commit that waits for a standby keeps its locks, even once we have hung up. Each attempt to
    # take over would leave one more session queued behind it, until the server had none to spare.
    "lock_timeout": f"{TIMEOUT_S}s",
    "plan_cache_mode": "force_generic_plan",
}


class _Read(Struct, frozen=True):
    query: str


_Callee = str | Shape | _Read  # a function's name, or what has a statement of its own


class PostgresStore:
    def __init__(
        self,
        url: str,
        schema: Schema,
        environment: str,
        holder: str,
        lease_ns: int,
        partition: int = 0,
    ) -> None:
        self._url = url
        self._schema = schema
        self._place = (environment, partition)
        self._holder = holder
        self._lease_ns = lease_ns
        self._epoch = 0
        self._connection: asyncpg.Connection | None = None
        self._statements: dict[_Callee, PreparedStatement[asyncpg.Record]] = {}
        self._shapes, self._replication = Shapes(), Replication()

    async def take_over(self) -> Position:
        await self._connect()
        writer = await self._call("take_over", self._holder, self._epoch, self._lease_ns)
        if writer["epoch"] is None:
            raise Fenced("another writer holds the lease")
        position = convert(dict(writer), Position)
        self._epoch = position.epoch
        return position

    async def load(self) -> list[Row]:
        return _rows(self._schema.loaded, await self._call("load_rows", timeout_s=_LOAD_TIMEOUT_S))

    async def fetch(self, keys: Collection[Key]) -> list[Row]:
        values = (
            [key.value for key in keys if key.column == column] or None
            for column in self._schema.key_columns
        )
        timeout_s = _LOAD_TIMEOUT_S if self._schema.bulky else TIMEOUT_S
        found = await self._call("fetch_rows", *values, timeout_s=timeout_s)
        return _rows(self._schema.fetched, found)

    async def read(self, query: str, *arguments: object) -> Any:
        """The one value of a SELECT, whose $1 and $2 are the environment and the partition."""
        return (await self._call(_Read(query), *arguments))[0]

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        place, tables = self._place, dict(sorted(self._schema.sort(rows).items()))
        # A takeover writes every live leg. The lease counts from the start of that commit, which
        # locks the writer's row, so nothing else could renew it.
        more_s = max(len(rows) - _USUAL_ROWS, 0) // _ROWS_A_SECOND
        more_s = min(more_s + self._schema.bulk(tables) // _BYTES_A_SECOND, _LOAD_TIMEOUT_S)
        terms, timeout_s = (
            (self._lease_ns + more_s * SECOND, *astuple(position)),
            TIMEOUT_S + more_s,
        )
        if (shape := self._shapes.usual(tables)) is not None:
            await self._call(shape, *terms, *shapes.values(place, tables), timeout_s=timeout_s)
        else:
            given = {n: shapes.records(place, group) for n, group in tables.items()}
            arrays = map(given.get, range(len(self._schema.tables)))
            await self._call("commit_batch", *terms, *arrays, timeout_s=timeout_s)

    async def close(self) -> None:
        with suppress(StoreError):
            await self._call("let_go", self._epoch)
        self._disconnect()

    async def _connect(self) -> None:
        if self._connection is None:
            try:
                # It is never shared, so it can be the tenant's for life.
                settings = {**_SETTINGS, "exchange8.env_id": self._place[0]}
                connection = await connect(self._url, self._schema.role, settings)
                connection.add_log_listener(self._replication.note)
                await connection.set_type_codec(
                    "numeric",
                    schema="pg_catalog",
                    encoder=numeric.encode,
                    decoder=numeric.decode,
                    format="binary",
                )
                self._connection = connection
            except AWAY as error:
                raise StoreAway(f"cannot connect to PostgreSQL: {reason(error)}") from error

    async def _call(
        self, function: _Callee, *arguments: Any, timeout_s: int | None = None
    ) -> asyncpg.Record:
        if self._connection is None:
            raise StoreAway("not connected to PostgreSQL")
        try:
            if (statement := self._statements.get(function)) is None:
                statement = await self._connection.prepare(self._query(function, len(arguments)))
                self._statements[function] = statement
            timeout_s = timeout_s or TIMEOUT_S
            records = await statement.fetch(*self._place, *arguments, timeout=timeout_s)
            self._replication.check()
        except Exception as error:  # unless it says that nothing was written, we cannot know
            state = getattr(error, "sqlstate", None) or ""
            if state == FENCED:
                raise Fenced(str(error)) from None
            if state.startswith(_ROW_FAULTS):
                raise RowRefused(str(error)) from error
            if state in _DAMAGE:
                raise Unreadable(f"PostgreSQL's files are damaged: {error}") from error
            self._disconnect()
            unnamed = "a read" if isinstance(function, _Read) else "commit_batch"
            name = function if isinstance(function, str) else unnamed
            why = f"lost the connection to PostgreSQL in {name} ({reason(error)})"
            raise StoreAway(why) from error
        if not records:
            raise Fenced("epoch {1}, batch {2} is not the next".format(*arguments))
        return records[0]

    def _query(self, function: _Callee, arguments: int) -> str:
        if isinstance(function, _Read):
            return function.query
        if not isinstance(function, str):
            return shapes.statement(self._schema, function)
        places = ", ".join(f"${n + 1}" for n in range(arguments + 2))
        return f"SELECT * FROM {self._schema.name}.{function}({places})"

    def _disconnect(self) -> None:
        """It also stops the driver's request to cancel. That would end a commit's wait for the
        standby, and show readers rows that a failover could still lose."""
        if self._connection:
            self._connection.terminate()
        self._connection = None
        self._statements.clear()
        self._shapes, self._replication = Shapes(), Replication()


def _rows(tables: Sequence[Table], arrays: asyncpg.Record) -> list[Row]:
    return [
        convert(dict(record), table.row, str_keys=True)
        for table, records in zip(tables, arrays.values(), strict=False)
        for record in records or ()
    ]
