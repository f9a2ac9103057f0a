"""The matcher's tables."""

from importlib.resources import files

from exchange8.matcher.core import rows
from exchange8.runtime.migrate import WRITER_MIGRATIONS, Migrations
from exchange8.runtime.tables import Schema, Table, Write

SCHEMA = Schema(
    "matcher",
    (
        Table("journal", rows.Block, ("block",), found_by="block", bulky="commands"),
        Table("journal_head", rows.Head, ("name",), Write.UPSERT, resident=True),
        Table("snapshot", rows.Snapshot, ("snapshot",), found_by="snapshot", bulky="state"),
        Table("execution", rows.Execution, ("symbol", "number")),
        Table("depth", rows.Depth, ("symbol",), Write.UPSERT),
    ),
)

MIGRATIONS = Migrations(
    SCHEMA.name, (WRITER_MIGRATIONS, files("exchange8.matcher") / "migrations"), SCHEMA
)
