"""Turns a page of facts into rows: one for each order and trade, however often it changed.

Amounts and times stay as the facts spelt them, for PostgreSQL to read.
"""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal

from msgspec import Struct, json

from exchange8.domain.client_orders import OrderType
from exchange8.domain.wire_events import Event
from exchange8.domain.wire_search import ExecutionState, FoundState, Origin
from exchange8.views.search.words import Kind, spelt, spelt_again, words_of

_USUAL_REASONS = frozenset(FoundState)  # such as `cancelled`, which most orders may have
_AMENDED = {"busted": ExecutionState.BUSTED, "corrected": ExecutionState.CORRECTED}


class _Booked(Struct, gc=False):
    exec_id: str
    mic: str
    quantity: str
    price: str
    liquidity: str | None
    booked_at: str
    route_id: str
    trade_seq: int
    venue_cl_ord_id: str | None
    venue_exec_id: str


class OrderRow(Struct, gc=False, omit_defaults=True):
    """A fact about an order or a route is decoded straight into one."""

    order_id: str
    account: str | None
    symbol: str
    side: str
    time_in_force: str
    state: str
    reason: str
    quantity: str
    limit_price: str
    filled: str
    busted: str
    average_price: str | None
    created_at: str
    type: str | None = None
    key: str | None = None
    route_id: str | None = None
    version: int | None = None
    expires_at: str | None = None
    allocations: dict[str, str] | None = None
    # These two are not stored.
    request_key: str | None = None
    execution: _Booked | None = None
    # And these are in no fact.
    origin: str | None = None
    updated_at: datetime | None = None
    words: str | None = None
    aliases: str | None = None


class ExecutionRow(Struct, gc=False):
    order_id: str
    trade_id: str
    origin: str
    symbol: str
    side: str
    state: str
    quantity: str
    price: str
    excess: str
    mic: str
    exec_id: str
    venue_exec_id: str
    booked_at: str
    updated_at: datetime
    liquidity: str | None
    venue_cl_ord_id: str | None
    account: str | None
    key: str | None
    words: str = ""
    ids: list[str] = []


class _Trade(Struct, gc=False):
    order_id: str
    trade_seq: int
    account: str | None
    symbol: str
    side: str
    quantity: str
    price: str
    excess: str
    mic: str
    liquidity: str | None
    exec_id: str
    venue_cl_ord_id: str | None
    booked_at: str


class _Amendment(Struct, gc=False):
    trade: _Trade
    busted: str


class Traded(Struct, gc=False):
    """A route whose last fact is a trade, which does not give the route's totals."""

    updated_at: datetime
    busted: str | None = None


_ORDER = json.Decoder(OrderRow).decode
_TRADE = json.Decoder(_Trade).decode
_AMENDMENT = json.Decoder(_Amendment).decode


class Rows:
    def __init__(self) -> None:
        self.executions: dict[str, ExecutionRow] = {}
        self.traded: dict[str, Traded] = {}
        self.aliases: dict[str, str] = defaultdict(str)  # to be added to each order's
        self._orders: dict[str, OrderRow] = {}
        self._words: set[tuple[str, str, str]] = set()
        self._shared: set[tuple[str | None, Kind, str | None]] = set()

    def take(self, event: Event) -> None:
        _, authority, resource, what = event.event_type.split(":")
        if authority == "broker":
            self._take_order(_ORDER(event.payload), what, event.time)
        elif resource == "order":
            route = _ORDER(event.payload)
            route.type, route.route_id = OrderType.LIMIT, route.order_id
            self.traded.pop(route.order_id, None)
            self._keep(route, Origin.GATEWAY, what, event.time)
        elif what == "booked":
            self._take_trade(_TRADE(event.payload), None, event.time)
        else:
            amendment = _AMENDMENT(event.payload)
            self._take_trade(amendment.trade, amendment.busted, event.time)

    def orders(self) -> list[OrderRow]:
        """Call it once, when the page has been taken. It leaves the aliases of those it lacks."""
        for row in self._orders.values():
            later_route = row.route_id if row.route_id != row.order_id else None
            row.aliases = self.aliases.pop(row.order_id, "")
            row.words = (
                spelt(row.order_id, row.key, later_route)
                + spelt_again(row.account, row.symbol)
                + spelt_again(row.side, row.type, row.time_in_force, row.state, row.reason)
            )
            self._shared.add((row.state, Kind.STATE, row.state))
            if row.reason in _USUAL_REASONS:
                self._shared.add((row.reason, Kind.STATE, row.state))
            elif row.reason:
                self._words.update((word, Kind.WORD, row.order_id) for word in words_of(row.reason))
        return list(self._orders.values())

    def words(self) -> set[tuple[str, str, str]]:
        """The rows for `search_word`. Call it after `orders`."""
        return self._words.union(
            (word, kind, place or "")
            for text, kind, place in self._shared
            for word in spelt_again(text).split()
        )

    def _take_order(self, order: OrderRow, what: str, time: datetime) -> None:
        self._keep(order, Origin.CLIENT, what, time)
        if order.route_id and order.route_id != order.order_id:
            self._name(order.route_id, Kind.PART, order.order_id)
        if key := order.request_key:
            self._name(key, Kind.NAME, order.order_id)
            self.aliases[order.order_id] += spelt(key)
        if fill := order.execution:
            row = ExecutionRow(
                *(order.order_id, f"{fill.route_id}/{fill.trade_seq}", Origin.CLIENT),
                *(order.symbol, order.side, _AMENDED.get(what, ExecutionState.FILLED)),
                *(fill.quantity, fill.price, "0", fill.mic, fill.exec_id, fill.venue_exec_id),
                *(fill.booked_at, time),
                *(fill.liquidity, fill.venue_cl_ord_id, order.account, order.key),
            )
            self._keep_execution(row, fill.route_id)
        order.request_key = order.execution = None

    def _take_trade(self, trade: _Trade, busted: str | None, time: datetime) -> None:
        """`busted` is the route's total, which only an amendment gives."""
        state, credited = ExecutionState.FILLED, trade.quantity
        if busted is not None:
            state = ExecutionState.BUSTED if trade.quantity == "0" else ExecutionState.CORRECTED
        if trade.excess != "0":
            credited = str(Decimal(trade.quantity) - Decimal(trade.excess))
        row = ExecutionRow(
            *(trade.order_id, f"{trade.order_id}/{trade.trade_seq}", Origin.GATEWAY),
            *(trade.symbol, trade.side, state),
            *(credited, trade.price, trade.excess, trade.mic, trade.exec_id, trade.exec_id),
            *(trade.booked_at, time),
            *(trade.liquidity, trade.venue_cl_ord_id, trade.account, None),
        )
        self._keep_execution(row, trade.order_id)
        traded = self.traded.setdefault(trade.order_id, Traded(time))
        traded.updated_at, traded.busted = time, busted or traded.busted

    def _keep(self, row: OrderRow, origin: Origin, what: str, time: datetime) -> None:
        row.origin, row.updated_at = origin, time
        if was := self._orders.get(row.order_id):
            row.allocations = row.allocations or was.allocations  # only one fact has them
        self._orders[row.order_id] = row
        if what != "accepted":
            return
        self._name(row.order_id, Kind.NAME, row.order_id)
        if row.key:
            self._name(row.key, Kind.NAME, row.order_id)
        self._shared.update(
            [(row.account, Kind.ACCOUNT, row.account), (row.symbol, Kind.SYMBOL, row.symbol)],
            [(each, Kind.ANYWHERE, None) for each in (row.side, row.type, row.time_in_force)],
        )

    def _keep_execution(self, row: ExecutionRow, route_id: str) -> None:
        # Our own ids begin with the route's, by which they are found, so they add no words.
        ours = [row.exec_id] if row.origin is Origin.CLIENT else []
        ours += [row.venue_cl_ord_id] if row.venue_cl_ord_id else []
        row.ids = [each.casefold() for each in (*ours, route_id, row.venue_exec_id)]
        theirs = spelt(row.venue_exec_id) + spelt_again(row.mic)
        row.words = (
            spelt(row.order_id, row.key)
            + theirs
            + spelt_again(row.account, row.symbol)
            + spelt_again(row.side, row.state)
        )
        self.aliases[row.order_id] += "".join([f" {each.casefold()}" for each in ours]) + theirs
        self._name(row.venue_exec_id, Kind.PART, row.order_id)
        self._shared.update([(row.state, Kind.STATE, row.state), (row.mic, Kind.ANYWHERE, None)])
        if was := self.executions.get(row.trade_id):
            row.booked_at, row.ids = was.booked_at, list({*was.ids, *row.ids})
        self.executions[row.trade_id] = row

    def _name(self, name: str, kind: Kind, order_id: str) -> None:
        whole = name.casefold()
        self._words.add((whole, kind, order_id))
        self._words.update([(w, Kind.WORD, order_id) for w in words_of(name) if w != whole])
