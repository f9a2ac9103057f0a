"""Connections to PostgreSQL, each under one role that row-level security binds."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeAlias, TypeVar

import asyncpg
from msgspec import convert, json

from exchange8.domain.errors import Code, Refusal, SetupError

T = TypeVar("T")

TIMEOUT_S = 5
RELAY_ROLE = "exchange8_relay"

# What it means when PostgreSQL is down, restarting, out of reach or too slow.
AWAY = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_VET = """
SELECT rolname FROM pg_roles
WHERE rolname IN (session_user, current_user) AND (rolsuper OR rolbypassrls)"""
_DURABLE = """
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'"""


async def connect(
    url: str, role: str, settings: Mapping[str, str] | None = None
) -> asyncpg.Connection:
    connection = await asyncpg.connect(url, timeout=TIMEOUT_S, server_settings=dict(settings or {}))
    try:
        async with asyncio.timeout(TIMEOUT_S):
            await _prepare(connection, role)
    except BaseException:
        connection.terminate()
        raise
    return connection


async def _prepare(connection: asyncpg.Connection, role: str) -> None:
    await _refuse_privilege(connection)
    await connection.execute(f"SET ROLE {role}; {_DURABLE}")
    await _refuse_privilege(connection)
    if await connection.fetchval("SHOW fsync") != "on":
        raise SetupError("PostgreSQL has fsync off, so a crash could lose fills; turn it on")
    await connection.set_type_codec(
        "json", schema="pg_catalog", encoder=json.encode, decoder=json.decode, format="binary"
    )


async def _refuse_privilege(connection: asyncpg.Connection) -> None:
    if name := await connection.fetchval(_VET):
        raise SetupError(
            f"refusing to run as {name}, a superuser or a role that bypasses row-level security. "
            "Name an ordinary login in EXCHANGE8_DATABASE_URL; `exchange8 migrate` creates it"
        )


Snapshot: TypeAlias = "asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"


class Reader:
    """Committed rows of one environment, for the API and the relay."""

    def __init__(self, url: str, role: str, environment: str) -> None:
        async def open_one(*_: Any, **__: Any) -> asyncpg.Connection:
            return await connect(url, role)

        async def keep(_: object) -> None:
            """Nothing to reset: the tenant was set for one transaction only."""

        self._environment = environment
        self._pool = asyncpg.create_pool(min_size=0, max_size=4, connect=open_one, reset=keep)

    async def open(self) -> None:
        await self._pool

    async def close(self) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        """One consistent view, with the tenant set on the connection that runs the queries."""
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                self._pool.acquire() as connection,
                connection.transaction(isolation="repeatable_read", readonly=True),
            ):
                await set_tenant(connection, self._environment)
                yield connection
        except (asyncpg.DataError, asyncpg.SyntaxOrAccessError):
            raise
        except AWAY as error:
            raise Refusal(Code.UNAVAILABLE, "the database is not answering; retry") from error


async def set_tenant(
    connection: "asyncpg.Connection | Snapshot",
    environment: str,
) -> None:
    await connection.execute("SELECT set_config('exchange8.env_id', $1, true)", environment)


async def select(database: Snapshot, row: type[T], query: str, *arguments: object) -> list[T]:
    return [convert(dict(r), row, str_keys=True) for r in await database.fetch(query, *arguments)]
