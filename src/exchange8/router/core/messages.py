"""The FIX messages that we send about a leg."""

from exchange8.domain.config import Connection, Token
from exchange8.domain.orders import Side, TimeInForce
from exchange8.domain.routes import Phase
from exchange8.domain.units import Quantity, dollars, plain
from exchange8.fix import tags
from exchange8.fix.message import SOH, Field
from exchange8.fix.timestamps import format_time
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Leg

SIDES = {Side.BUY: "1", Side.SELL: "2", Side.SELL_SHORT: "5"}
_TIMES_IN_FORCE = {
    TimeInForce.DAY: "0",
    TimeInForce.ON_OPEN: "2",
    TimeInForce.IOC: "3",
    TimeInForce.ON_CLOSE: "7",
}
_LIMIT, _PEGGED, _LIMIT_ON_CLOSE = "2", "P", "B"
_AUTOMATED, _MIDPOINT = "1", "M"


def new_order(route: Route, leg: Leg, token: Token, connection: Connection) -> list[Field]:
    return [
        (tags.CL_ORD_ID, leg.id),
        *_terms(route, leg, leg.quantity, token, connection, leg.sent_ns),
    ]


def amendment(
    route: Route, leg: Leg, quantity: Quantity, token: Token, connection: Connection, now_ns: int
) -> list[Field]:
    return [*_request_ids(leg), *_terms(route, leg, quantity, token, connection, now_ns)]


def cancel(route: Route, leg: Leg, connection: Connection, now_ns: int) -> list[Field]:
    return [
        *_request_ids(leg),
        *_what(route, connection),
        (tags.ORDER_QTY, plain(leg.quantity)),
        (tags.TRANSACT_TIME, format_time(now_ns)),
    ]


def status_request(route: Route, leg: Leg, connection: Connection) -> list[Field]:
    return [(tags.CL_ORD_ID, leg.current_id), *_venue_id(leg), *_what(route, connection)]


def _request_ids(leg: Leg) -> list[Field]:
    ours = [(tags.CL_ORD_ID, leg.cl_ord_ids[-1]), (tags.ORIG_CL_ORD_ID, leg.current_id)]
    return ours + _venue_id(leg)


def _venue_id(leg: Leg) -> list[Field]:
    value = leg.venue_order_id.decode("latin-1")
    return [(tags.ORDER_ID, value)] if value and SOH not in value else []


def _what(route: Route, connection: Connection) -> list[Field]:
    order = route.order
    spelling = connection.symbols.get(order.symbol, order.symbol)
    return [(tags.SYMBOL, spelling), (tags.SIDE, SIDES[order.side])]


def _terms(
    route: Route, leg: Leg, quantity: Quantity, token: Token, connection: Connection, now_ns: int
) -> list[Field]:
    fields = {
        tags.HANDL_INST: _AUTOMATED,
        **dict(_what(route, connection)),
        tags.TRANSACT_TIME: format_time(now_ns),
        tags.ORDER_QTY: plain(quantity),
        tags.ORD_TYPE: _LIMIT,
        tags.PRICE: dollars(leg.price),
        tags.TIME_IN_FORCE: _TIMES_IN_FORCE[leg.time_in_force],
    }
    if leg.phase is Phase.RADAR:
        fields |= {tags.ORD_TYPE: _PEGGED, tags.EXEC_INST: _MIDPOINT, tags.MAX_FLOOR: "0"}
    elif leg.time_in_force is TimeInForce.ON_CLOSE and connection.begin_string == "FIX.4.2":
        # 4.2 has no such time in force, and says it with the order type.
        fields |= {tags.ORD_TYPE: _LIMIT_ON_CLOSE, tags.TIME_IN_FORCE: "0"}
    if route.order.side is Side.SELL_SHORT:
        fields[tags.LOCATE_REQD] = "N"  # the order is already authorised, borrow and all
    if token.ex_destination:
        fields[tags.EX_DESTINATION] = token.ex_destination
    for tag, value in (connection.order_tags | token.fix_block).items():
        fields[str(tag)] = value
    for marker, tag in connection.marker_tags.items():
        value = getattr(route.receipt.terms.markers, marker)
        if isinstance(value, str):
            fields[str(tag)] = value
        elif value or marker in connection.required_markers:
            fields[str(tag)] = "Y" if value else "N"
    return list(fields.items())
