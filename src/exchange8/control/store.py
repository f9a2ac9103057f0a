"""Configuration versions, in ordinary transactions."""

from importlib.resources import files

import asyncpg
from msgspec import convert

from exchange8.control.config_diff import describe_changes
from exchange8.domain.config import Config
from exchange8.domain.errors import InputError
from exchange8.runtime.database import set_tenant
from exchange8.runtime.migrate import Migrations

MIGRATIONS = Migrations("control", (files("exchange8.control") / "migrations",))


async def latest_config(
    database: asyncpg.Connection, environment: str
) -> tuple[int, Config | None]:
    async with database.transaction():
        await set_tenant(database, environment)
        row = await database.fetchrow(
            "SELECT version, document FROM control.config_version ORDER BY version DESC LIMIT 1"
        )
    return (row["version"], convert(row["document"], Config, str_keys=True)) if row else (0, None)


async def store_config(database: asyncpg.Connection, config: Config, actor: str) -> int:
    """Store it as the next version, with who changed what, unless it is the latest already."""
    environment = config.environment
    async with database.transaction():
        await set_tenant(database, environment)
        await database.execute("SELECT pg_advisory_xact_lock(hashtext($1))", environment)
        version, before = await latest_config(database, environment)
        if before == config:
            return version
        await database.execute(
            "INSERT INTO control.environment VALUES ($1) ON CONFLICT DO NOTHING", environment
        )
        await _claim_sessions(database, config)
        await database.execute(
            "INSERT INTO control.config_version VALUES ($1, $2, $3, $4, $5)",
            environment,
            version + 1,
            config,
            describe_changes(before, config),
            actor,
        )
        return version + 1


async def _claim_sessions(database: asyncpg.Connection, config: Config) -> None:
    # In one order, or two environments that claim the same pairs at once could deadlock.
    names = sorted(connection.name for connection in config.connections)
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
