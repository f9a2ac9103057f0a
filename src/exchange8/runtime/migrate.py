"""Creates the database and its roles, and brings each schema up to date."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import NamedTuple

import asyncpg

from exchange8.domain.errors import SetupError
from exchange8.runtime.database import RELAY_ROLE, TIMEOUT_S
from exchange8.runtime.functions import writer_functions
from exchange8.runtime.tables import Schema, service_role

OLDEST_POSTGRES = 15
# It owns every table. Forced row security binds owners too, so it needs BYPASSRLS to see any rows.
MIGRATOR_ROLE = "exchange8_migrator"

_HERE = files("exchange8.runtime") / "migrations"
WRITER_MIGRATIONS = _HERE / "writer"
FIX_MIGRATIONS = _HERE / "fix"
_FUNCTIONS = "functions"  # made again whenever they change, unlike the numbered files
_LOCK = 0x58385F4D4947


class Migrations(NamedTuple):
    """All that makes one schema."""

    schema: str
    folders: Sequence[Traversable]
    writer: Schema | None = None

    def steps(self) -> Iterator[tuple[str, str]]:
        for folder in self.folders:
            for file in sorted(folder.iterdir(), key=lambda file: file.name):
                if file.name.endswith(".sql"):
                    yield file.name, file.read_text(encoding="utf-8")
        if self.writer:
            yield _FUNCTIONS, writer_functions(self.writer)


class Login(NamedTuple):
    """The database that a node connects to, and as whom."""

    database: str
    user: str
    password: str | None = None


async def migrate(admin_url: str, login: Login, schemas: Sequence[Migrations]) -> list[str]:
    """Safe to repeat, and to run from two places at once. Returns the steps that it applied."""
    server = await asyncpg.connect(admin_url, timeout=TIMEOUT_S)
    try:
        if (major := server.get_server_version().major) < OLDEST_POSTGRES:
            raise SetupError(f"PostgreSQL {OLDEST_POSTGRES} or newer is needed, not {major}")
        await server.execute("SET lock_timeout = '60s'")
        await server.execute("SELECT pg_advisory_lock($1)", _LOCK)
        await _create_roles(server, login, [service_role(each.schema) for each in schemas])
        if not await server.fetchval(
            "SELECT 1 FROM pg_database WHERE datname = $1", login.database
        ):
            create = "CREATE DATABASE %I TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'"
            await _run(server, create, login.database)
        await _run(server, "GRANT CREATE, TEMP ON DATABASE %I TO %I", login.database, MIGRATOR_ROLE)
        database = await asyncpg.connect(admin_url, database=login.database, timeout=TIMEOUT_S)
        try:
            await database.execute(f"SET ROLE {MIGRATOR_ROLE}; SET lock_timeout = '60s'")
            await database.execute((_HERE / "prelude.sql").read_text(encoding="utf-8"))
            return [step for each in schemas for step in await _apply(database, each)]
        finally:
            await database.close()
    finally:
        await server.close()


async def pending(connection: asyncpg.Connection, migrations: Migrations) -> list[tuple[str, str]]:
    """The steps that this schema has yet to take."""
    schema = migrations.schema
    applied = dict(
        map(tuple, await connection.fetch(f"SELECT name, digest FROM {schema}.migration"))
    )
    steps = dict(migrations.steps())
    if unknown := sorted(applied.keys() - steps.keys()):
        raise SetupError(
            f"schema {schema} has {unknown[0]} from a newer exchange8; upgrade this one"
        )
    stale = [(name, sql) for name, sql in steps.items() if applied.get(name) != _digest(sql)]
    for name, _ in stale:
        if name in applied and name != _FUNCTIONS:
            raise SetupError(
                f"migration {name} has changed since it was applied to schema {schema}"
            )
    return stale


async def _create_roles(server: asyncpg.Connection, login: Login, services: list[str]) -> None:
    existing = {row[0] for row in await server.fetch("SELECT rolname FROM pg_roles")}
    for role in {MIGRATOR_ROLE, RELAY_ROLE, *services} - existing:
        await server.execute(f"CREATE ROLE {role} {'BYPASSRLS' if role == MIGRATOR_ROLE else ''}")
    if not await server.fetchval("SELECT rolsuper FROM pg_roles WHERE rolname = current_user"):
        await server.execute(f"GRANT {MIGRATOR_ROLE} TO current_user")
    if login.user in services:
        await _run(server, "ALTER ROLE %I LOGIN PASSWORD %L", login.user, login.password)
        return
    if login.user not in existing:
        # NOINHERIT: the login holds nothing itself, and each connection takes on one role.
        await _run(server, "CREATE ROLE %I LOGIN NOINHERIT PASSWORD %L", login.user, login.password)
    await _run(server, f"GRANT {', '.join([RELAY_ROLE, *services])} TO %I", login.user)


async def _apply(database: asyncpg.Connection, migrations: Migrations) -> list[str]:
    schema, role = migrations.schema, service_role(migrations.schema)
    async with database.transaction():
        await database.execute(f"""
            CREATE SCHEMA IF NOT EXISTS {schema};
            SET LOCAL search_path = {schema};
            CREATE TABLE IF NOT EXISTS migration (name text PRIMARY KEY, digest bytea NOT NULL);
            GRANT USAGE ON SCHEMA {schema} TO {role};
            GRANT SELECT ON migration TO {role}""")
        steps = await pending(database, migrations)
        for name, sql in steps:
            await database.execute(sql)
            await database.execute(
                "INSERT INTO migration VALUES ($1, $2) "
                "ON CONFLICT (name) DO UPDATE SET digest = $2",
                name,
                _digest(sql),
            )
    return [f"{schema}/{name}" for name, _ in steps]


async def _run(connection: asyncpg.Connection, template: str, *values: str | None) -> None:
    """These statements take no parameters, so the server quotes the values into them."""
    sql = await connection.fetchval("SELECT format($1, VARIADIC $2::text[])", template, values)
    await connection.execute(sql)


def _digest(sql: str) -> bytes:
    return sha256(sql.encode()).digest()
