"""A writer's store in PostgreSQL: one connection, and one call for each read or commit."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import asyncpg
from msgspec import convert
from msgspec.structs import astuple

from exchange8.domain.core import Key, Row
from exchange8.runtime.database import AWAY, TIMEOUT_S, connect
from exchange8.runtime.functions import FENCED
from exchange8.runtime.store import Fenced, Position, RowRefused, StoreAway, StoreError
from exchange8.runtime.tables import Schema, Table

# SQLSTATE classes that blame a row: cardinality, data, integrity, limits and a trigger's RAISE.
_ROW_FAULTS = ("21", "22", "23", "54", "P0")
_LOAD_TIMEOUT_S = 120
# Plans are kept for the connection's life, so one made while a table was empty must not scan it.
_PLANS = {"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off", "jit": "off"}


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
        self._statements: dict[str, asyncpg.prepared_stmt.PreparedStatement[asyncpg.Record]] = {}

    async def take_over(self) -> Position:
        if self._connection is None:
            try:
                self._connection = await connect(self._url, self._schema.role, _PLANS)
            except AWAY as error:
                raise StoreAway(f"cannot connect to PostgreSQL: {error}") from error
        position = convert(
            dict(await self._call("take_over", self._holder, self._lease_ns)), Position
        )
        self._epoch = position.epoch
        return position

    async def load(self) -> list[Row]:
        return _rows(self._schema.loaded, await self._call("load_rows", timeout_s=_LOAD_TIMEOUT_S))

    async def fetch(self, keys: Collection[Key]) -> list[Row]:
        values = (
            [key.value for key in keys if key.column == column] or None
            for column in self._schema.key_columns
        )
        return _rows(self._schema.fetched, await self._call("fetch_rows", *values))

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        arrays: list[object] = [None] * len(self._schema.tables)
        for n, group in self._schema.sort(rows).items():
            arrays[n] = [self._place + astuple(row) for row in group]
        await self._call("commit_batch", self._lease_ns, *astuple(position), *arrays)

    async def close(self) -> None:
        with suppress(StoreError):
            await self._call("let_go", self._epoch)
        self._disconnect()

    async def _call(
        self, function: str, *arguments: Any, timeout_s: int = TIMEOUT_S
    ) -> asyncpg.Record:
        if self._connection is None:
            raise StoreAway("not connected to PostgreSQL")
        try:
            if (statement := self._statements.get(function)) is None:
                places = ", ".join(f"${n + 1}" for n in range(len(arguments) + 2))
                query = f"SELECT * FROM {self._schema.name}.{function}({places})"
                statement = await self._connection.prepare(query, timeout=TIMEOUT_S)
                self._statements[function] = statement
            (record,) = await statement.fetch(*self._place, *arguments, timeout=timeout_s)
        except AWAY as error:
            state = getattr(error, "sqlstate", None) or ""
            if state == FENCED:
                raise Fenced(str(error)) from None
            if state.startswith(_ROW_FAULTS):
                raise RowRefused(str(error)) from error
            self._disconnect()
            raise StoreAway(f"PostgreSQL is not answering: {str(error) or 'timed out'}") from error
        return record

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None
        self._statements.clear()


def _rows(tables: Sequence[Table], arrays: asyncpg.Record) -> list[Row]:
    return [
        convert(dict(record), table.row, str_keys=True)
        for table, records in zip(tables, arrays.values(), strict=False)
        for record in records or ()
    ]
