"""What the API and the agent read of clearing. It all comes from committed rows."""

from collections.abc import Sequence
from datetime import date

from msgspec.structs import astuple

from exchange8.clearing.agent import PAGE_ROWS, Unfinished
from exchange8.clearing.core import views
from exchange8.clearing.core.instructions import instruction_in
from exchange8.clearing.core.rows import Day, Instruction, Netting, Obligation, Proof, Request
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import BROKERS_PREFIX
from exchange8.domain.settlement import InstructionState, ProviderRole
from exchange8.domain.wire import Page
from exchange8.domain.wire_clearing import (
    DayView,
    InstructionDetail,
    InstructionView,
    NettingView,
    ObligationView,
)
from exchange8.runtime.database import Snapshot, select
from exchange8.runtime.paging import Window

UNFINISHED = "(state NOT IN ('settled', 'returned') OR owed)"


async def unfinished(database: Snapshot, after: str) -> list[Unfinished]:
    query = f"""
        SELECT * FROM clearing.instruction WHERE {UNFINISHED} AND instruction > $1
        ORDER BY instruction LIMIT {PAGE_ROWS}"""
    rows = await select(database, Instruction, query, after)
    if not rows:
        return []
    query = "SELECT * FROM clearing.request WHERE instruction = ANY($1) ORDER BY attempt"
    requests = await select(database, Request, query, [row.instruction for row in rows])
    latest = {request.instruction: request for request in requests}
    return [Unfinished(row, latest.get(row.instruction)) for row in rows]


async def owed_among(database: Snapshot, names: Sequence[str]) -> list[Instruction]:
    query = "SELECT * FROM clearing.instruction WHERE instruction = ANY($1)"
    return [row for row in await select(database, Instruction, query, names) if row.owed]


async def requests_among(
    database: Snapshot, provider: ProviderRole, request_ids: Sequence[str]
) -> set[str]:
    """The id of every request that was made of this provider for the same instructions."""
    query = """
        SELECT instruction || '-' || generate_series(1, attempt) FROM clearing.instruction
        WHERE instruction = ANY($1) AND provider = $2"""
    rows = await database.fetch(query, [*map(instruction_in, request_ids)], provider)
    return {row[0] for row in rows}


async def standing_statement(database: Snapshot, series: str) -> str | None:
    query = "SELECT statement FROM clearing.statement WHERE series = $1 ORDER BY time_ns DESC"
    name: str | None = await database.fetchval(query, series)
    return name


async def carried_over(database: Snapshot, symbol: str, due_by: date, after: str) -> list[str]:
    """A page, by id, of the instructions in that symbol that were due by then, and have failed."""
    query = f"""
        SELECT instruction FROM clearing.instruction WHERE {UNFINISHED} AND state <> 'settled'
            AND symbol = $1 AND value_date <= $2 AND attempt > 1 AND instruction > $3
        ORDER BY instruction LIMIT {PAGE_ROWS}"""
    return [name for (name,) in await database.fetch(query, symbol, due_by, after)]


async def open_nettings(database: Snapshot, after: str, limit: int = PAGE_ROWS) -> list[Netting]:
    query = """
        SELECT * FROM clearing.netting WHERE instruction <> '' AND netting > $1
        ORDER BY netting LIMIT $2"""
    return await select(database, Netting, query, after, limit)


async def list_nettings(database: Snapshot, window: Window) -> Page[NettingView]:
    rows = await open_nettings(database, *window.arguments[1:])
    return window.page(rows, lambda row: (0, row.netting), views.netting_view)


async def list_instructions(
    database: Snapshot, state: InstructionState | None, only_open: bool, window: Window
) -> Page[InstructionView]:
    only_open |= state not in (None, InstructionState.SETTLED, InstructionState.RETURNED)
    query = f"""
        SELECT * FROM clearing.instruction
        WHERE ($1::text IS NULL OR state = $1) AND ($2 = '' OR instruction < $2)
            AND {UNFINISHED if only_open else "true"}
        ORDER BY instruction DESC LIMIT $3"""
    rows = await select(database, Instruction, query, state, *window.arguments[1:])
    return window.page(rows, lambda row: (0, row.instruction), views.instruction_view)


async def get_instruction(database: Snapshot, name: str) -> InstructionDetail:
    def query(table: str, order: str) -> str:
        return f"SELECT * FROM clearing.{table} WHERE instruction = $1 ORDER BY {order}"

    for row in await select(database, Instruction, query("instruction", "1"), name):
        requests = await select(database, Request, query("request", "attempt"), name)
        proofs = await select(database, Proof, query("evidence", "seq"), name)
        return InstructionDetail(  # type: ignore[call-arg]
            *astuple(views.instruction_view(row)),
            [views.request_view(row, request) for request in requests],
            [views.evidence_view(proof) for proof in proofs],
        )
    raise Refusal(Code.NOT_FOUND, f"there is no instruction {name}")


async def obligations_of(database: Snapshot, route_id: str, window: Window) -> Page[ObligationView]:
    """Every version, for a route and for the later routes of the same good-till order."""
    query = """
        SELECT * FROM (
            SELECT *, route_id || ' ' || trade_seq || ' ' || version AS name
            FROM clearing.obligation
            WHERE route_id = $1 OR ($4 AND route_id BETWEEN $1 || '00' AND $1 || 'ZZ')) o
        WHERE (time_ns, name) < ($2, $3) ORDER BY time_ns DESC, name DESC LIMIT $5"""
    before_ns, name, limit = window.arguments
    ours = route_id.startswith(BROKERS_PREFIX)
    rows = await select(database, Obligation, query, route_id, before_ns, name, ours, limit)
    return window.page(
        rows,
        lambda row: (row.time_ns, f"{row.route_id} {row.trade_seq} {row.version}"),
        views.obligation_view,
    )


async def list_days(database: Snapshot, window: Window) -> Page[DayView]:
    query = (
        "SELECT * FROM clearing.business_day WHERE $1 = '' OR day < $1 ORDER BY day DESC LIMIT $2"
    )
    rows = await select(database, Day, query, *window.arguments[1:])
    return window.page(rows, lambda row: (0, row.day), views.day_view)


async def get_day(database: Snapshot, day: date) -> DayView | None:
    query = "SELECT * FROM clearing.business_day WHERE day = $1"
    return next(map(views.day_view, await select(database, Day, query, str(day))), None)
