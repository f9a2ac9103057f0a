"""Size that we have sent for comes off the quote, so that two orders do not chase the same shares.

A claim ends when the venue quotes again. For other orders it also lapses shortly after its leg
ends. For its own order it does not: that order has had its answer about this very quote.
"""

from msgspec import Struct

from exchange8.domain.quotes import UNNAMED, Top
from exchange8.domain.routes import Phase
from exchange8.router.core.rows import NEVER_REACHED, Leg, Order

_TAKING = (Phase.SPRAY, Phase.SEQUENTIAL)


class Claim(Struct, eq=False):
    order: Order
    top: Top
    quantity: int
    lapses_ns: int | None = None

    def binds_others(self, now_ns: int) -> bool:
        return self.lapses_ns is None or now_ns < self.lapses_ns


class Claims:
    def __init__(self) -> None:
        self._by_book: dict[tuple[str, int], dict[str, list[Claim]]] = {}
        self._by_leg: dict[str, Claim] = {}

    def on_book(self, order: Order) -> dict[str, list[Claim]]:
        """By venue, on the side of the book that this order trades with."""
        return self._by_book.setdefault((order.symbol, order.side.sign), {})

    def stake(self, order: Order, leg: Leg, top: Top, now_ns: int) -> None:
        book = self.on_book(order)
        claim = self._by_leg[leg.id] = Claim(order, top, leg.quantity)
        book[top.venue] = [
            other
            for other in book.get(top.venue, ())
            if other.top is top and (other.binds_others(now_ns) or other.order.phase in _TAKING)
        ]
        book[top.venue].append(claim)

    def leg_ended(self, leg: Leg, lapses_ns: int) -> None:
        if claim := self._by_leg.pop(leg.id, None):
            claim.lapses_ns = lapses_ns
            if leg.ending in NEVER_REACHED:
                claim.quantity = 0
            elif claim.top.venue == UNNAMED:
                claim.quantity = leg.traded  # what was not at that venue is at some other

    def last_lapse_ns(self, order: Order, now_ns: int) -> int | None:
        """When the claims that now bind will have lapsed. None if their legs are still out."""
        lapses = [c.lapses_ns for claims in self.on_book(order).values() for c in claims]
        return None if None in lapses else max((ns for ns in lapses if ns), default=now_ns)


def claimed(claims: list[Claim], top: Top, order: Order, now_ns: int) -> int:
    return sum(
        [
            c.quantity
            for c in claims
            if c.top is top and (c.order is order or c.binds_others(now_ns))
        ]
    )
