"""Scores a backtest from its legs and the recorded quotes, sharing nothing with the planner."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from exchange8.domain.orders import Liquidity
from exchange8.domain.routes import Phase
from exchange8.domain.units import MILLISECOND, ONE, Money, Price, dollars
from exchange8.feeds.quote_file import TimedQuote
from exchange8.router.core.charges import Charges
from exchange8.router.core.reference import Reference
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Leg

LEFT_OUT = (
    "Each venue fills at most what it displayed, as it stood when the leg arrived, and its next "
    "recorded quote shows its size anew. A resting leg fills only when its own venue's quote "
    "reaches it. The model has no hidden or dark size, no depth behind the top, no queue position, "
    "no competition for the same shares and no market impact. Use it to compare how strategies "
    "behave, not to claim savings."
)


class Score(Struct):
    orders: int
    endings: dict[str, int]
    ordered: int
    filled: int
    filled_by_phase: dict[Phase, int]
    legs: int
    shortfall: Price | None  # a share, against the best far quote when the order arrived
    charges: Money | None  # None if any fill's charge is not known
    trade_throughs: list[str]


class _Shown(NamedTuple):
    mic: str
    price: Price
    size: int
    since_ns: int


class Scorer:
    def __init__(self, quotes: Sequence[TimedQuote], reference: Reference) -> None:
        self._reference = reference
        self._max_age_ns = reference.config.routing.quote_max_age_ms * MILLISECOND
        self._charges = Charges(reference.config, {})
        self._quotes: dict[str, dict[str, list[TimedQuote]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for timed in quotes:
            if reference.venues[timed.quote.venue].protected:
                self._quotes[timed.quote.symbol][timed.quote.venue].append(timed)

    def score(self, routes: Sequence[Route]) -> Score:
        by_phase: Counter[Phase] = Counter()
        shortfall = measured = 0
        charges: int | None = 0
        for route in routes:
            sign, instrument = route.order.side.sign, route.mandate.instrument
            ranks = [sign * shown.price for shown in self._protected(route, route.order.created_ns)]
            for trade in route.trades:
                by_phase[route.legs[trade.leg_seq - 1].phase] += trade.quantity
                if ranks:
                    shortfall += (sign * trade.price - min(ranks)) * trade.quantity
                    measured += trade.quantity
                liquidity = trade.liquidity or Liquidity.REMOVED
                charge, _ = self._charges.find(trade.mic, instrument, trade.price, liquidity)
                known = charges is not None and charge is not None
                charges = (charges or 0) + (charge or 0) * trade.quantity // ONE if known else None
        return Score(
            len(routes),
            Counter(route.order.reason or route.order.state for route in routes),
            sum(route.order.quantity for route in routes),
            sum(route.order.filled for route in routes),
            by_phase,
            sum(len(route.legs) for route in routes),
            Price(shortfall // measured) if measured else None,
            None if charges is None else Money(charges),
            list(self._trade_throughs(routes)),
        )

    def _trade_throughs(self, routes: Sequence[Route]) -> Iterator[str]:
        """Lit legs priced worse than a protected board lot that nobody had yet sent for."""
        lit = [
            (route, leg)
            for route in routes
            for leg in route.legs
            if leg.phase is not Phase.RADAR and not leg.time_in_force.is_auction
        ]
        sent: dict[tuple[str, str, int], list[Leg]] = defaultdict(list)
        for route, leg in sorted(lit, key=lambda pair: pair[1].sent_ns):
            sent[route.order.symbol, leg.mic, route.order.side.sign].append(leg)
        for route, leg in lit:
            sign = route.order.side.sign
            for shown in self._protected(route, leg.sent_ns):
                if sign * shown.price < sign * leg.price:
                    there = sent[route.order.symbol, shown.mic, sign]
                    first, last = (
                        bisect_right(there, ns, key=_sent_ns)
                        for ns in (shown.since_ns - 1, leg.sent_ns)
                    )
                    taken = sum(
                        g.quantity
                        for g in there[first:last]
                        if sign * g.price >= sign * shown.price
                    )
                    if shown.size - taken >= route.mandate.instrument.lot:
                        through = f"{shown.mic} showed {dollars(shown.price)}"
                        yield f"{leg.id} at {dollars(leg.price)}, while {through}"

    def _protected(self, route: Route, time_ns: int) -> Iterator[_Shown]:
        """Each venue's fresh board-lot quote on the far side, at this time."""
        for mic, quotes in self._quotes[route.order.symbol].items():
            if count := bisect_right(quotes, time_ns, key=lambda timed: timed.time_ns):
                since_ns, quote = quotes[count - 1].time_ns, quotes[count - 1].quote
                buying = route.order.side.sign > 0
                price, size = (quote.ask, quote.ask_size) if buying else (quote.bid, quote.bid_size)
                if (
                    price
                    and size >= route.mandate.instrument.lot
                    and time_ns - since_ns <= self._max_age_ns
                ):
                    yield _Shown(mic, price, size, since_ns)


def _sent_ns(leg: Leg) -> int:
    return leg.sent_ns
