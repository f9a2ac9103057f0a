"""Takes a backup: whatever tables the catalogue lists, as one snapshot sees them."""

from collections.abc import Callable
from graphlib import TopologicalSorter
from importlib import metadata
from pathlib import Path

import asyncpg

from exchange8.backup.archive import ArchiveWriter, Contents, Manifest, Table
from exchange8.backup.frames import FrameWriter
from exchange8.backup.place import Place, audit_everywhere, quoted
from exchange8.domain.core import Audit
from exchange8.domain.errors import SetupError
from exchange8.runtime.files import appearing_whole

# Every table that a migration made is the migrator's, and that is who we are.
_TABLES = """
    SELECT c.oid, nspname, relname,
        ARRAY(SELECT attname FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
            ORDER BY attnum) AS columns,
        ARRAY(SELECT confrelid FROM pg_constraint
            WHERE conrelid = c.oid AND contype = 'f' AND confrelid <> c.oid) AS parents
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'r' AND relpersistence <> 't' AND relowner = current_user::regrole
    ORDER BY 2, 3"""
_SEQUENCES = """
    SELECT format('%I.%I', schemaname, sequencename), last_value FROM pg_sequences
    WHERE sequenceowner = current_user AND last_value IS NOT NULL"""


async def back_up(
    place: Place,
    path: Path,
    passphrase: str | None,
    overwrite: bool,
    actor: str,
    on_rows: Callable[[Table, int], None],
) -> Manifest:
    with appearing_whole(path, overwrite) as file:
        frames = FrameWriter(file, passphrase)
        async with place.up("back up"), place.connected() as database:
            await _announce(database, path, bool(passphrase), actor)
            tables_then = await database.fetch(_TABLES)
            await database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            await _lock(database, tables_then)  # before the first query, which takes the snapshot
            contents = await _contents(database)
            archive = ArchiveWriter(frames, contents)
            for table in contents.tables:

                async def take(data: bytes, table: Table = table) -> None:
                    archive.add(data)
                    on_rows(table, data.count(b"\n"))

                await database.copy_from_table(
                    table.name, schema_name=table.schema, columns=table.columns, output=take
                )
                archive.end_table(table)
        return archive.finish()


async def _announce(database: asyncpg.Connection, path: Path, encrypted: bool, actor: str) -> None:
    """Before any row leaves. So a backup holds its own entry, and one that fails has left one."""
    if not await database.fetchval("SELECT to_regclass('control.audit_journal') IS NOT NULL"):
        raise SetupError("the database holds nothing of exchange8's, so there is nothing to save")
    if await database.fetchval("SHOW transaction_read_only") == "on":
        raise SetupError(
            "the database is read-only, as a replica is, and no backup is taken that its audit "
            "journals do not show. Name the primary, or use PostgreSQL's own tools"
        )
    name = ascii(path.name)[1:-1]
    async with database.transaction():
        await audit_everywhere(
            database, Audit(actor, "backup:take", name, None, {"encrypted": encrypted}, "warning")
        )


async def _lock(database: asyncpg.Connection, tables: list[asyncpg.Record]) -> None:
    """A migration that rewrote one after the snapshot was taken would leave it looking empty."""
    names = ", ".join(quoted(row["nspname"], row["relname"]) for row in tables)
    await database.execute(f"LOCK {names} IN ACCESS SHARE MODE")


async def _contents(database: asyncpg.Connection) -> Contents:
    rows = await database.fetch(_TABLES)
    found = {row["oid"]: Table(row["nspname"], row["relname"], row["columns"]) for row in rows}
    await _lock(database, rows)  # with any that a migration has only just made
    order = TopologicalSorter({row["oid"]: row["parents"] for row in rows}).static_order()
    tables, migrations = [], {}
    for table in (found[oid] for oid in order if oid in found):
        if table.name == "migration":
            steps = await database.fetch(f"SELECT * FROM {quoted(table.schema, table.name)}")
            migrations[table.schema] = {step["name"]: step["digest"].hex() for step in steps}
        else:
            tables.append(table)
    return Contents(
        metadata.version("exchange8"),
        await database.fetchval("SHOW server_version"),
        await database.fetchval("SELECT date_trunc('second', now())"),
        await database.fetchval("SELECT ARRAY(SELECT env_id FROM control.environment ORDER BY 1)"),
        migrations,
        tables,
        dict(map(tuple, await database.fetch(_SEQUENCES))),
    )
