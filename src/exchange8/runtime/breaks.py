"""Reads an authority's breaks."""

import asyncpg

from exchange8.domain.errors import Code, Refusal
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
        FROM {_joined(schema)}
        WHERE (r.actor IS NOT NULL) = $1 AND (opened_ns, kind || ' ' || subject) < ($2, $3)
        ORDER BY opened_ns DESC, name DESC LIMIT $4""",
        resolved,
        *window.arguments,
    )
    return window.page(rows, lambda row: (row["opened_ns"], row["name"]), _view)


async def find_break(database: Snapshot, schema: str, kind: str, subject: str) -> BreakView:
    query = f"SELECT b.*, r.actor, r.note FROM {_joined(schema)} WHERE kind = $1 AND subject = $2"
    if (row := await database.fetchrow(query, kind, subject)) is None:
        raise Refusal(Code.NOT_FOUND, f"there is no {kind} break about {subject}")
    return _view(row)


async def count_open_breaks(database: Snapshot, schema: str) -> dict[str, int]:
    query = (
        f"SELECT kind, count(*) FROM {_joined(schema)} WHERE r.actor IS NULL GROUP BY 1 ORDER BY 1"
    )
    return {row["kind"]: row["count"] for row in await database.fetch(query)}


def _joined(schema: str) -> str:
    key = "env_id, partition, kind, subject"
    return f"{schema}.break b LEFT JOIN {schema}.break_resolution r USING ({key})"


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
