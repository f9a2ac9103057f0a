"""Configuration versions, in ordinary transactions."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date
from importlib.resources import files
from typing import NamedTuple

import asyncpg
from msgspec import json

from exchange8.control import journal
from exchange8.control.config_diff import describe_changes
from exchange8.control.merging import Written, merge, written_in
from exchange8.domain.config import Config
from exchange8.domain.core import Audit
from exchange8.domain.errors import InputError
from exchange8.runtime.database import AWAY, Reader, lost_commit, replicated, set_tenant
from exchange8.runtime.migrate import Migrations

MIGRATIONS = Migrations("control", (files("exchange8.control") / "migrations",))

_LATEST = """
    SELECT version, document::text, written::text,
        (SELECT max(closes_of) FROM control.config_version) AS closes_of
    FROM control.config_version ORDER BY version DESC LIMIT 1"""
_INSERT = """
    INSERT INTO control.config_version
        (env_id, version, document, changes, actor, written, closes_of)
    VALUES ($1, $2, $3, $4, $5, $6, $7)"""
# Documents are large, so it reads only those in which an authority came or went.
_EVER_ON = """
    SELECT bool_or(brokerage) AS broker, bool_or(coalesce(clears, brokerage)) AS clearing,
        bool_or(home_book) AS matcher
    FROM (
        SELECT (document #>> '{brokerage,enabled}')::boolean AS brokerage,
            (document #>> '{clearing,enabled}')::boolean AS clears,
            document ->> 'home_book' IS NOT NULL AS home_book
        FROM control.config_version
        WHERE version = 1 OR EXISTS (
            SELECT FROM unnest(changes) change
            WHERE split_part(change, ':', 1)
                IN ('brokerage.enabled', 'clearing.enabled', 'home_book'))
    ) versions"""


class Stored(NamedTuple):
    """The latest version. Its methods take a while if there are thousands of instruments."""

    version: int = 0
    config: Config | None = None  # in force
    written: Written = Written()
    closes_of: date | None = None

    def merged_with(self, file: Config) -> Config:
        """What serving that file would put in force."""
        return merge(self.written, self.config, file)

    def changes(self, config: Config, file: Config) -> list[str]:
        """What the next version would say. With nothing to say, there is none."""
        if (config, written_in(file)) == (self.config, self.written):
            return []
        if changes := describe_changes(self.config, config):
            return changes
        # The file's edit must be remembered, or it would undo the next import of that entry.
        return ["the file's entries are in another order, or now agree with what was imported"]


async def latest(database: asyncpg.Connection, environment: str) -> Stored:
    async with database.transaction():
        await set_tenant(database, environment)
        row = await database.fetchrow(_LATEST)
    return await asyncio.to_thread(_stored, *row) if row else Stored()


@asynccontextmanager
async def changing(database: asyncpg.Connection, environment: str) -> AsyncIterator[Stored]:
    """A transaction in which nobody else can store a version."""
    committing = False
    try:
        with replicated(database):
            async with database.transaction():
                await set_tenant(database, environment)
                await database.execute("SELECT pg_advisory_xact_lock(hashtext($1))", environment)
                yield await latest(database, environment)
                committing = True
    except AWAY as error:
        if committing:
            raise lost_commit() from error
        raise


async def store_config(
    database: asyncpg.Connection,
    config: Config,
    actor: str,
    file: Config | None = None,
    closes_of: date | None = None,
) -> int:
    """Store it as the next version, with who changed what, unless it is the latest already.

    `file` is the configuration as it was written, if imports have made this one differ from it.
    """
    environment, file = config.environment, file or config
    async with changing(database, environment) as stored:
        if not (changes := await asyncio.to_thread(stored.changes, config, file)):
            return stored.version
        await database.execute(
            "INSERT INTO control.environment VALUES ($1) ON CONFLICT DO NOTHING", environment
        )
        await _claim_sessions(database, config)
        version, written = stored.version + 1, None if file == config else written_in(file)
        await database.execute(
            _INSERT, environment, version, config, changes, actor, written, closes_of
        )
        audit = Audit(actor, "config:store", str(version), stored.version or None, changes)
        await journal.append(database, environment, time.time_ns(), [audit])
        return version


async def ever_on(reader: Reader) -> list[str]:
    """Of the authorities that can be turned off, the schemas of those that any version has had."""
    async with reader.snapshot() as database:
        (row,) = await database.fetch(_EVER_ON)
    return [schema for schema, was_on in row.items() if was_on]


def _stored(version: int, document: str, written: str | None, closes_of: date | None) -> Stored:
    config = json.decode(document, type=Config)
    tables = json.decode(written, type=Written) if written else written_in(config)
    return Stored(version, config, tables, closes_of)


async def _claim_sessions(database: asyncpg.Connection, config: Config) -> None:
    # In one order, or two environments that claim the same pairs at once could deadlock.
    names = sorted(config.session_names)
    await database.execute(
        "INSERT INTO control.comp_id_pair SELECT $1, unnest($2::text[]) ON CONFLICT DO NOTHING",
        config.environment,
        names,
    )
    ours = {row["session"] for row in await database.fetch("SELECT * FROM control.comp_id_pair")}
    if taken := [name for name in names if name not in ours]:
        raise InputError(
            f"connection {taken[0]}: that CompID pair belongs to another environment in this "
            "database. Use other CompIDs, or another data directory"
        )
