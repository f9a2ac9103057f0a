"""What the API shows of the router. It all comes from committed rows, never from the core."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import convert

from exchange8.domain.config import Charge, Option, Slice, Token
from exchange8.domain.core import Row
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import (
    OPERATOR,
    CancelAll,
    ControlKind,
    SetControl,
    SetHalt,
    Switch,
)
from exchange8.domain.routes import LIVE_LEGS, LIVE_ROUTES, LegState, RouteState
from exchange8.domain.units import plain, to_datetime
from exchange8.domain.wire import (
    ConnectionView,
    ControlView,
    Explanation,
    LegView,
    Page,
    RouteView,
    RoutingView,
)
from exchange8.domain.wire_admin import LiveLegs
from exchange8.router.core.config_rows import ChargeRow, OptionRow
from exchange8.router.core.controls import CANCEL_ALL, latest
from exchange8.router.core.narration import narrate
from exchange8.router.core.route import Route, assemble
from exchange8.router.core.rows import Control, Decision, Leg, Placement
from exchange8.router.core.views import leg_view, route_view
from exchange8.router.leg_queries import BY_STATE_OR_VENUE, BY_TIME_OR_ORDER
from exchange8.router.store import ORDER_TABLES
from exchange8.runtime.database import Snapshot, as_row, select
from exchange8.runtime.paging import Window


async def get_route(database: Snapshot, order_id: str) -> RouteView:
    for route in await _routes(database, [order_id]):
        return route_view(route)
    raise Refusal(Code.NOT_FOUND, f"there is no order {order_id}")


async def explain(database: Snapshot, order_id: str) -> Explanation:
    route = await get_route(database, order_id)
    query = "SELECT * FROM sor.routing_decision WHERE order_id = $1 ORDER BY seq"
    return Explanation(route, list(map(narrate, await select(database, Decision, query, order_id))))


async def list_routes(
    database: Snapshot, state: RouteState | None, window: Window
) -> Page[RouteView]:
    found = await database.fetch(
        """
        SELECT order_id FROM sor.routed_order
        WHERE ($1::text IS NULL OR state = $1) AND (created_ns, order_id) < ($2, $3)
        ORDER BY created_ns DESC, order_id DESC LIMIT $4""",
        state,
        *window.arguments,
    )
    order_ids = [row["order_id"] for row in found]
    routes = {route.id: route for route in await _routes(database, order_ids)}
    in_order = [routes[order_id] for order_id in order_ids]
    return window.page(in_order, lambda route: (route.order.created_ns, route.id), route_view)


async def list_legs(
    database: Snapshot,
    state: LegState | None,
    mic: str | None,
    order_id: str | None,
    window: Window,
) -> Page[LegView]:
    query = BY_STATE_OR_VENUE if (state or mic) and not order_id else BY_TIME_OR_ORDER
    return window.page(
        await database.fetch(query, state, mic, order_id, *window.arguments),
        lambda row: (row["sent_ns"], row["cl_ord_ids"][0]),
        lambda row: leg_view(as_row(row, Leg), row["partition"]),
    )


async def routing_tables(database: Snapshot) -> RoutingView:
    applied = "SELECT coalesce(max(version), 0) FROM sor.applied_config WHERE partition = 0"
    version = await database.fetchval(applied)

    def of(table: str, columns: str, order: str) -> str:
        return f"SELECT {columns} FROM sor.{table} WHERE version = {version} ORDER BY {order}"

    connections = f"""
        SELECT c.*, c.session AS name,
            coalesce(enabled, true) AS enabled,
            coalesce(state, 'idle') AS state, coalesce(reason, '') AS reason,
            coalesce(next_out, 1) AS next_out, coalesce(next_in, 1) AS next_in
        FROM sor.routing_connection c
        LEFT JOIN sor.fix_session s ON (s.partition, s.session) = (c.shard, c.session)
        WHERE version = {version} ORDER BY mic, shard, c.session"""
    tokens = of("routing_token", "token, mic, ex_destination, fix_block", "token")
    options = await select(database, OptionRow, of("routing_option", "*", "type, code"))
    charges = await select(
        database, ChargeRow, of("trade_venue_charge", "*", "mic, market, price_low")
    )
    controls = """
        SELECT * FROM sor.routing_control WHERE (kind, scope, source) IN (
            SELECT kind, scope, source FROM sor.routing_control WHERE active)"""
    in_force = (row for row in latest(await select(database, Control, controls)) if row.active)
    return RoutingView(
        version,
        await select(database, Token, tokens),
        [_option(row) for row in options],
        [_charge(row) for row in charges],
        await select(database, Slice, of("market_slice", "mic, slice, first, last", "mic, slice")),
        await select(database, ConnectionView, connections),
        [_control(row) for row in sorted(in_force, key=lambda row: row.changed_ns)],
    )


async def controls_after(database: Snapshot, command: Switch, shard: int) -> list[Control]:
    """Those that a switch may have changed on the shard that took it, and that the others keep."""
    if isinstance(command, CancelAll):
        about = ControlKind.KILL, command.scope, CANCEL_ALL
    elif isinstance(command, SetHalt):
        about = ControlKind.HALT, command.symbol, command.source
    else:
        every = not isinstance(command, SetControl) and command.kind is ControlKind.HALT
        about = command.kind, command.scope, "" if every else OPERATOR
    query = """
        SELECT * FROM sor.routing_control
        WHERE partition = $1 AND kind = $2 AND kind <> 'breaker' AND scope = $3
            AND $4 IN (source, '')"""
    return await select(database, Control, query, shard, *about)


async def live_work(database: Snapshot) -> tuple[int, list[LiveLegs]]:
    """How many orders are live, and their live legs by venue and state."""
    orders = "SELECT count(*) FROM sor.routed_order WHERE state = ANY($1)"
    legs = """
        SELECT mic, state, count(*), sum(greatest(quantity - filled - busted, 0))
        FROM sor.routed_leg WHERE state = ANY($1) GROUP BY 1, 2 ORDER BY 1, 2"""
    return await database.fetchval(orders, list(LIVE_ROUTES)), [
        LiveLegs(mic, state, count, plain(int(shares)))
        for mic, state, count, shares in await database.fetch(legs, list(LIVE_LEGS))
    ]


async def sessions_with_live_legs(database: Snapshot) -> set[str]:
    query = "SELECT DISTINCT session FROM sor.routed_leg WHERE state = ANY($1)"
    return {row["session"] for row in await database.fetch(query, list(LIVE_LEGS))}


async def placements(database: Snapshot) -> list[Placement]:
    return await select(database, Placement, "SELECT * FROM sor.book_placement ORDER BY symbol")


async def _routes(database: Snapshot, order_ids: Sequence[str]) -> list[Route]:
    rows: list[Row] = []
    shards: dict[str, int] = {}
    for table in ORDER_TABLES:
        query = f"SELECT * FROM sor.{table.name} WHERE order_id = ANY($1)"
        for record in await database.fetch(query, order_ids):
            rows.append(as_row(record, table.row))
            shards[record["order_id"]] = record["partition"]
    routes, _ = assemble(rows)
    for route in routes:
        route.shard = shards[route.id]
    return routes


def _control(row: Control) -> ControlView:
    since, until = (
        to_datetime(row.changed_ns),
        to_datetime(row.expires_ns) if row.expires_ns else None,
    )
    return ControlView(row.kind, row.scope, row.source, row.actor, row.reason, since, until)


def _option(row: OptionRow) -> Option:
    fields = {name: getattr(row, name) for name in Option.__struct_fields__}
    return convert(fields | {"price_factor": plain(row.price_factor)}, Option)


def _charge(row: ChargeRow) -> Charge:
    return Charge(
        mic=row.mic,
        market=row.market,
        price_low=Decimal(plain(row.price_low, 2)),
        price_high=None if row.price_high is None else Decimal(plain(row.price_high, 2)),
        take=Decimal(plain(row.take, 4)),
        make=Decimal(plain(row.make, 4)),
    )
