"""Connections to PostgreSQL, each under one role that row-level security binds."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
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
    connection = await asyncpg.connect(
        url,
        timeout=TIMEOUT_S,
        command_timeout=TIMEOUT_S,
        # Whoever has waited for a lock must see what its holder wrote.
        server_settings={"default_transaction_isolation": "read committed", **(settings or {})},
    )
    try:
        await _prepare(connection, role)
    except BaseException:
        connection.terminate()
        raise
    return connection


def reason(error: Exception) -> str:
    return "timed out" if isinstance(error, TimeoutError) else str(error)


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
            # The best plan depends on which filters are given, and on how the table has grown.
            return await connect(url, role, {"plan_cache_mode": "force_custom_plan"})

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
                _read_only(connection),
            ):
                await set_tenant(connection, self._environment)
                yield connection
        except (asyncpg.DataError, asyncpg.SyntaxOrAccessError):
            raise
        except AWAY as error:
            raise Refusal(Code.UNAVAILABLE, "the database is not answering; retry") from error


@asynccontextmanager
async def _read_only(connection: Snapshot) -> AsyncIterator[None]:
    """When time is up it drops the connection: a rollback would wait on the same hung server."""
    try:
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield
        except Exception:
            await connection.execute("ROLLBACK")
            raise
        await connection.execute("COMMIT")
    except asyncio.CancelledError:
        with suppress(asyncpg.InterfaceError):  # it had dropped already
            connection.terminate()
        raise


async def set_tenant(connection: "asyncpg.Connection | Snapshot", environment: str) -> None:
    await connection.execute("SELECT set_config('exchange8.env_id', $1, true)", environment)


async def select(database: Snapshot, row: type[T], query: str, *arguments: object) -> list[T]:
    return [convert(dict(r), row, str_keys=True) for r in await database.fetch(query, *arguments)]
