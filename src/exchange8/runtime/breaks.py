"""Reads an authority's breaks."""

import asyncpg

from exchange8.domain.units import to_datetime
from exchange8.domain.wire import BreakView, Page
from exchange8.runtime.database import Snapshot
from exchange8.runtime.paging import Window


async def list_breaks(
    database: Snapshot, schema: str, resolved: bool, window: Window
) -> Page[BreakView]:
    rows = await database.fetch(
        f"""
        SELECT b.*, r.actor, r.note, kind || ' ' || subject AS name
        FROM {schema}.break b
        LEFT JOIN {schema}.break_resolution r USING (env_id, partition, kind, subject)
        WHERE (r.actor IS NOT NULL) = $1 AND (opened_ns, kind || ' ' || subject) < ($2, $3)
        ORDER BY opened_ns DESC, name DESC LIMIT $4""",
        resolved,
        *window.arguments,
    )
    return window.page(rows, lambda row: (row["opened_ns"], row["name"]), _view)


def _view(row: asyncpg.Record) -> BreakView:
    evidence = row["evidence"].replace(b"\x01", b"|").decode("latin-1")
    return BreakView(
        row["kind"],
        row["subject"],
        row["detail"],
        row["order_id"],
        to_datetime(row["opened_ns"]),
        evidence.encode("unicode_escape").decode(),
        row["actor"],
        row["note"],
    )
