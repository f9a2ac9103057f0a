"""Stores a page's rows, in three statements however many facts it had."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from exchange8.domain.client_orders import OrderEvent
from exchange8.domain.orders import BROKERS_PREFIX
from exchange8.domain.wire_events import Event
from exchange8.domain.wire_views import Difference
from exchange8.runtime.database import Snapshot
from exchange8.views.projection import Build, Projection
from exchange8.views.search import totals
from exchange8.views.search.rows import ExecutionRow, OrderRow, Rows

# Or an order with thousands of fills would be written out again, ever longer, for each of them.
ALIAS_CHARACTERS = 1000


def _upsert(table: str, columns: Sequence[str], key: str, changing: str, merged: str) -> str:
    listed = ", ".join(columns)
    return f"""
        INSERT INTO views.{table} AS was (env_id, build, {listed})
        SELECT current_setting('exchange8.env_id'), $1, {listed}
        FROM json_populate_recordset(NULL::views.{table}, $2)
        ON CONFLICT (env_id, build, {key}) DO UPDATE
        SET {", ".join(f"{name} = excluded.{name}" for name in changing.split())}, {merged}"""


_SAVE_ORDERS = _upsert(
    "search_order",
    [name for name in OrderRow.__struct_fields__ if name not in ("request_key", "execution")],
    "order_id",
    "updated_at state reason quantity limit_price filled busted average_price words route_id "
    "version expires_at",
    f"""aliases = right(was.aliases || excluded.aliases, {ALIAS_CHARACTERS}),
        allocations = coalesce(excluded.allocations, was.allocations)""",
)
_SAVE_EXECUTIONS = _upsert(
    "search_execution",
    ExecutionRow.__struct_fields__,
    "order_id, trade_id",
    "updated_at state quantity price excess exec_id words",
    "ids = ARRAY(SELECT DISTINCT unnest(was.ids || excluded.ids))",
)
_SAVE_WORDS = """
    INSERT INTO views.search_word
    SELECT current_setting('exchange8.env_id'), $1, *
    FROM unnest($2::text[], $3::text[], $4::text[]) ON CONFLICT DO NOTHING"""
_ADD_UP_ROUTE = f"""
    UPDATE views.search_order
    SET updated_at = $3, busted = coalesce($4::text::numeric, busted),
        aliases = right(aliases || $5, {ALIAS_CHARACTERS}),
        (filled, average_price) = (
            SELECT sum(quantity),
                round(sum(quantity * price)::numeric(60, 30) / nullif(sum(quantity), 0), 8)
            FROM views.search_execution WHERE build = $1 AND order_id = $2)
    WHERE build = $1 AND order_id = $2"""


class Search(Projection):
    name = "search"
    tables = ("search_order", "search_execution", "search_word")
    wants: ClassVar[Mapping[str, Collection[str]]] = {
        "broker": [f"exchange8:broker:order:{each}" for each in (*OrderEvent, "allocated")],
        "sor": [
            *(
                f"exchange8:routing:order:{each}"
                for each in ("accepted", "replaced", "returned", "filled", "killed")
            ),
            *("exchange8:routing:trade:booked", "exchange8:routing:trade:amended"),
        ],
    }
    # The broker says what each of those meant for its client.
    ignores: ClassVar[Mapping[str, tuple[str, ...]]] = {"sor": (BROKERS_PREFIX,)}

    async def apply(self, database: Snapshot, build: Build, events: Sequence[Event]) -> None:
        rows, number = Rows(), build.number
        for event in events:
            rows.take(event)
        if orders := rows.orders():
            for order in orders:
                order.aliases = (order.aliases or "")[-ALIAS_CHARACTERS:]
            await database.execute(_SAVE_ORDERS, number, orders)
        if rows.executions:
            await database.execute(_SAVE_EXECUTIONS, number, list(rows.executions.values()))
        if words := rows.words():
            await database.execute(_SAVE_WORDS, number, *zip(*words, strict=True))
        if rows.traded:
            await database.executemany(
                _ADD_UP_ROUTE,
                [
                    (number, route, traded.updated_at, traded.busted, rows.aliases[route])
                    for route, traded in rows.traded.items()
                ],
            )

    async def compare(
        self, database: Snapshot, build: int, sources: Mapping[str, Snapshot]
    ) -> list[Difference]:
        return await totals.compare(database, build, sources)
