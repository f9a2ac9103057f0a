"""A node's orders and recorded quotes, fed to the tally in many short steps.

Each order is read whole in one brief snapshot, so its fills agree with its state. There is no
snapshot of the whole window, which would keep PostgreSQL from clearing the writers' hot rows.
"""

from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from itertools import islice
from typing import Any

from msgspec import json

from exchange8.domain.orders import Side, TimeInForce
from exchange8.domain.reference import Reference
from exchange8.domain.routes import RouteState
from exchange8.domain.units import MILLISECOND, SECOND
from exchange8.exports.scanning import Field, Scan, Selection, scan
from exchange8.marketdata.history import QuoteHistory, Window, complete_until, quote_histories
from exchange8.marketdata.reads import first_from
from exchange8.quality.records import (
    DIRECT,
    RETURNED,
    Fill,
    RoutedOrder,
    SentLeg,
    Touch,
    arrival_of,
    ending_of,
    touch_of,
)
from exchange8.quality.tally import Tally
from exchange8.router.core.decisions import Situation
from exchange8.runtime.database import Reader
from exchange8.runtime.reports import rows_of

Steps = AsyncGenerator[None, None]  # whoever drives it may rest after each

BATCH_RECORDS = 20_000  # orders, legs and fills held at once, so that they share reads of quotes
_STEP_ORDERS = 50
_STEP_NS = SECOND  # of one symbol's quotes
_STEP_WINDOWS = 10  # of that length, which share their queries
_QUOTES_PATIENCE_S = 30

_LEGS, _FILLS = json.Decoder(list[SentLeg]), json.Decoder(list[Fill])
_SITUATION = json.Decoder(Situation)

_STRATEGY = f"coalesce(r.mandate -> 'strategy' ->> 'code', '{DIRECT}')"
_LEG_ROWS = rows_of("sor.routed_leg", "order_id", "t.order_id")
# A leg keeps no time of its first answer, but the FIX log does.
_ANSWERED = """(
    SELECT min(m.time_ns) FROM sor.fix_naming(g.cl_ord_ids[1], g.cl_ord_ids[1], true), LATERAL (
        SELECT time_ns, outbound FROM sor.fix_message
        WHERE partition = its_partition AND session = its_session AND position = its_position
        OFFSET 0) m
    WHERE its_session = g.session AND NOT m.outbound)"""
_ITS_LEGS = f"""(
    SELECT coalesce(json_agg(json_build_array(
        mic, phase, quantity, ending = 'rejected', {_ANSWERED} - sent_ns)), '[]')::text
    FROM {_LEG_ROWS} g)"""
_ITS_FILLS = f"""(
    SELECT coalesce(json_agg(json_build_array(
        f.mic,
        coalesce((SELECT phase FROM {_LEG_ROWS} g WHERE leg_seq = f.leg_seq), '{RETURNED}'),
        coalesce(a.credited, f.credited), coalesce(a.price, f.price), f.booked_ns, f.charge
    )), '[]')::text
    FROM sor.routing_trade f LEFT JOIN LATERAL (
        SELECT credited, price FROM sor.routing_trade_amend
        WHERE order_id = f.order_id AND trade_seq = f.trade_seq
        ORDER BY amend_seq DESC LIMIT 1) a ON true
    WHERE f.order_id = t.order_id)"""
_JOINS = """
    CROSS JOIN LATERAL (
        SELECT terms, mandate FROM sor.route_receipt WHERE order_id = t.order_id OFFSET 0) r
    LEFT JOIN LATERAL (
        SELECT time_ns, situation FROM sor.routing_decision
        WHERE order_id = t.order_id AND seq = 1 OFFSET 0) d ON true"""
_FIELDS = (
    Field("symbol"),
    Field("currency", sql="r.mandate -> 'instrument' ->> 'currency'"),
    Field("lot", sql="(r.mandate -> 'instrument' ->> 'lot')::bigint"),
    Field("strategy", sql=_STRATEGY),
    *map(Field, ("side", "quantity", "time_in_force", "state", "reason")),
    Field("limit", sql="(r.terms ->> 'limit_price')::bigint"),
    Field("arrived_ns", sql="coalesce(d.time_ns, t.created_ns)"),
    Field("situation", sql="d.situation::text"),
    Field("legs", sql=_ITS_LEGS),
    Field("fills", sql=_ITS_FILLS),
)


class StoredOrders:
    def __init__(self, router: Reader, feed: Reader, reference: Reference) -> None:
        self._router, self._feed, self._reference = router, feed, reference
        self.tally = Tally()

    async def measure(self, selection: Selection, strategy: str | None) -> Steps:
        """The orders that reached the router in the window. `strategy` is a code, or `direct`."""
        batch = _Batch()
        async with aclosing(scan(self._router, _plan(selection, strategy), selection)) as pages:
            async for page in pages:
                for row in page:
                    batch.add(*_order(row))
                yield
                if batch.records >= BATCH_RECORDS:
                    async for _ in self._measure(batch):
                        yield
                    batch = _Batch()
        async for _ in self._measure(batch):
            yield

    async def _measure(self, batch: "_Batch") -> Steps:
        max_age_ns = self._reference.config.routing.quote_max_age_ms * MILLISECOND
        known: dict[tuple[str, int], Touch] = {}
        recorded = await self._recorded()
        groups = (
            (symbol, times)
            for symbol, moments in batch.moments.items()
            for times in _close_together(sorted(ns for ns in moments if ns in recorded))
        )
        while some := deque(islice(groups, _STEP_WINDOWS)):
            windows = [Window(symbol, times[0], times[-1] + 1) for symbol, times in some]
            async with self._feed.snapshot(_QUOTES_PATIENCE_S) as database:
                async for history in quote_histories(database, windows, max_age_ns):
                    symbol, times = some.popleft()
                    for time_ns in times:
                        known[symbol, time_ns] = self._touch(history, time_ns, batch.lots[symbol])
            yield
        for first in range(0, len(batch.orders), _STEP_ORDERS):
            for order in batch.orders[first : first + _STEP_ORDERS]:
                self.tally.add(order, lambda symbol, time_ns: known.get((symbol, time_ns), Touch()))
            yield

    async def _recorded(self) -> range:
        """The journal's extent. Orders outlast it, and there is no use in asking about those."""
        async with self._feed.snapshot() as database:
            oldest = await first_from(database, 0)
            return range(oldest[1], await complete_until(database)) if oldest else range(0)

    def _touch(self, history: QuoteHistory, time_ns: int, lot: int) -> Touch:
        if not history.covers(time_ns):
            return Touch()
        quotes = ((quote, doubt is None) for quote, doubt in history.at(time_ns).values())
        return touch_of(quotes, lot, self._reference.venues)


class _Batch:
    def __init__(self) -> None:
        self.orders: list[RoutedOrder] = []
        self.moments: dict[str, set[int]] = defaultdict(set)  # by symbol
        self.lots: dict[str, int] = {}  # likewise
        self.records = 0

    def add(self, order: RoutedOrder, lot: int) -> None:
        self.orders.append(order)
        self.moments[order.symbol].update(order.moments())
        self.lots[order.symbol] = lot
        self.records += 1 + len(order.legs) + len(order.fills)


def _plan(selection: Selection, strategy: str | None) -> Scan:
    wanted = selection.condition("r.terms ->> 'account'", "t.symbol", "t.created_ns")
    if strategy is not None:
        assert strategy.isalnum()
        wanted += f" AND {_STRATEGY} = '{strategy}'"
    within = f"t.created_ns >= {selection.since_ns} AND t.created_ns < {selection.until_ns}"
    key, after = ("created_ns", "order_id"), (selection.since_ns, "")
    return Scan("sor.routed_order", key, after, _FIELDS, wanted, _JOINS, within)


def _order(row: Sequence[Any]) -> tuple[RoutedOrder, int]:
    symbol, currency, lot, strategy, side, quantity, lasts, state, reason, *rest = row
    limit, arrived_ns, situation, legs, fills = rest
    order = RoutedOrder(
        symbol,
        currency,
        strategy,
        Side(side),
        quantity,
        None if TimeInForce(lasts).is_auction else limit,
        ending_of(RouteState(state), reason),
        arrival_of(arrived_ns, _SITUATION.decode(situation) if situation else None),
        _LEGS.decode(legs),
        _FILLS.decode(fills),
    )
    return order, lot


def _close_together(times: Sequence[int]) -> Iterator[list[int]]:
    """One read serves them all, and none decodes the quotes of a lull between orders."""
    group: list[int] = []
    for time_ns in times:
        if group and (time_ns - group[0] >= _STEP_NS or len(group) >= 10 * _STEP_ORDERS):
            yield group
            group = []
        group.append(time_ns)
    if group:
        yield group
