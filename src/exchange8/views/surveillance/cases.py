"""Reading cases, and what people do to them."""

from datetime import date
from typing import NamedTuple

from asyncpg import Record
from msgspec import json
from msgspec.structs import replace

from exchange8.domain.config_surveillance import Rule
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import SECOND, to_datetime
from exchange8.domain.wire import Page
from exchange8.domain.wire_cases import (
    UNCHECKED,
    AlertView,
    AuditDay,
    CaseDetail,
    CaseEntry,
    CaseView,
    Disposition,
    Verdict,
    VerdictCount,
)
from exchange8.domain.wire_views import AsOf
from exchange8.runtime.database import Snapshot
from exchange8.runtime.paging import Window
from exchange8.views.surveillance.recall import FIRST_WAITING

HOUR = 3600 * SECOND
_MOST_SHOWN = 1000

_ONE = "SELECT * FROM views.surveillance_case WHERE case_id = $1"
_LIST = """
    SELECT * FROM views.surveillance_case
    WHERE (disposition IS NOT NULL) = $1 AND ($2::text IS NULL OR rule = $2)
        AND ($3::text IS NULL OR account = $3) AND ($4::text IS NULL OR owner = $4)
        AND ($5::bigint IS NULL OR due_ns < $5) AND case_id < $6
    ORDER BY case_id DESC LIMIT $7"""
_HISTORY = f"""
    SELECT time_ns, actor, action, note FROM views.case_entry WHERE case_id = $1
    ORDER BY number DESC LIMIT {_MOST_SHOWN}"""
_ALERTS = """
    SELECT time_ns, key, alert,
        EXISTS (SELECT FROM views.case_fill WHERE key = a.key AND decisive AND busted)
    FROM views.case_alert a WHERE case_id = $1 AND (time_ns, key) < ($2, $3)
    ORDER BY time_ns DESC, key DESC LIMIT $4"""
_ADD_ENTRY = """
    INSERT INTO views.case_entry
    SELECT current_setting('exchange8.env_id'), $1, coalesce(max(number), 0) + 1, $2, $3, $4, $5
    FROM views.case_entry WHERE case_id = $1 RETURNING number"""
_CHANGE = """
    UPDATE views.surveillance_case SET owner = coalesce($2, owner), due_ns = coalesce($3, due_ns),
        disposition = $4
    WHERE case_id = $1 RETURNING *"""
_LIVE = "(SELECT build FROM views.build WHERE view = $1 AND state = 'live')"
_COUNT = f"""
    SELECT count(*), count(*) FILTER (WHERE due_ns < $2), ({FIRST_WAITING.format(_LIVE)})
    FROM views.surveillance_case WHERE disposition IS NULL"""
_VERDICTS = """
    SELECT verdict, sum(fills)::bigint FROM views.watched_verdict WHERE build = $1 AND date = $2
    GROUP BY verdict"""
_UNCHECKED = f"""
    SELECT symbol, verdict, fills, first_ns, last_ns FROM views.watched_verdict
    WHERE build = $1 AND date = $2 AND verdict = ANY($3)
    ORDER BY fills DESC, symbol, verdict LIMIT {_MOST_SHOWN}"""
_WAITING = "SELECT count(*) FROM views.watched_fill WHERE build = $1 AND NOT judged"


class Wanted(NamedTuple):
    closed: bool = False
    rule: Rule | None = None
    account: str | None = None
    owner: str | None = None
    due_before_ns: int | None = None


async def list_cases(
    database: Snapshot, wanted: Wanted, window: Window, now_ns: int
) -> Page[CaseView]:
    rows = await database.fetch(_LIST, *wanted, window.before_ns, window.limit + 1)
    return window.page(rows, lambda row: (row["case_id"], ""), lambda row: _view(row, now_ns))


async def get_case(database: Snapshot, case_id: int, now_ns: int, lock: bool = False) -> CaseView:
    row = await database.fetchrow(f"{_ONE} FOR UPDATE" if lock else _ONE, case_id)
    if row is None:
        raise Refusal(
            Code.NOT_FOUND, f"there is no case {case_id}; `exchange8 cases list` shows them"
        )
    return _view(row, now_ns)


async def case_detail(database: Snapshot, case_id: int, now_ns: int) -> CaseDetail:
    case, rows = await get_case(database, case_id, now_ns), await database.fetch(_HISTORY, case_id)
    return CaseDetail(case, [CaseEntry(to_datetime(row[0]), *row[1:]) for row in reversed(rows)])


async def alerts_of(database: Snapshot, case_id: int, window: Window) -> Page[AlertView]:
    def view(row: Record) -> AlertView:
        return replace(json.decode(row["alert"], type=AlertView), withdrawn=row["exists"])

    rows = await database.fetch(_ALERTS, case_id, *window.arguments)
    return window.page(rows, lambda row: (row["time_ns"], row["key"]), view)


async def add_entry(
    database: Snapshot, case_id: int, now_ns: int, actor: str, action: str, note: str
) -> int:
    """The case's row must be locked, or new. Returns the entry's number."""
    number: int = await database.fetchval(_ADD_ENTRY, case_id, now_ns, actor, action, note)
    return number


async def change(
    database: Snapshot,
    case: CaseView,
    now_ns: int,
    owner: str | None = None,
    due_ns: int | None = None,
    disposition: Disposition | None = None,
) -> CaseView:
    """Its row must be locked."""
    if case.disposition:
        why = f"case {case.case_id} is closed, as {case.disposition}; it takes only comments"
        raise Refusal(Code.CONFLICT, why)
    (row,) = await database.fetch(_CHANGE, case.case_id, owner, due_ns, disposition)
    return _view(row, now_ns)


async def workload(database: Snapshot, view: str, now_ns: int) -> tuple[int, int, int | None]:
    """The open cases, the overdue ones, and when the oldest fill that waits was booked."""
    ((every, overdue, oldest_ns),) = await database.fetch(_COUNT, view, now_ns)
    return every, overdue, oldest_ns


async def audit_day(database: Snapshot, build: int, day: date, as_of: AsOf) -> AuditDay:
    counts = {row[0]: row[1] for row in await database.fetch(_VERDICTS, build, day)}
    unchecked = [
        VerdictCount(symbol, Verdict(verdict), fills, *map(to_datetime, times))
        for symbol, verdict, fills, *times in await database.fetch(
            _UNCHECKED, build, day, UNCHECKED
        )
    ]
    verdicts = {each: counts[each] for each in Verdict if each in counts}
    return AuditDay(day, verdicts, unchecked, await database.fetchval(_WAITING, build), as_of)


def _view(row: Record, now_ns: int) -> CaseView:
    disposition = row["disposition"] and Disposition(row["disposition"])
    return CaseView(
        *(row["case_id"], Rule(row["rule"]), row["account"] or None),
        "closed" if disposition else "open",
        *(row["owner"], to_datetime(row["opened_ns"]), to_datetime(row["due_ns"])),
        not disposition and row["due_ns"] < now_ns,
        *(row["alerts"], row["withdrawn"], disposition),
    )
