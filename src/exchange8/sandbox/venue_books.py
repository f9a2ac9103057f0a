"""Where one symbol trades at a venue: clients' orders and background ones, in one `Book`.

A client's order goes by its number and a background order by a negative one. Background orders
are never recorded, which is what keeps a market's memory bounded while nobody trades.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from exchange8.domain.instruments import Instrument
from exchange8.domain.orders import Liquidity
from exchange8.domain.quotes import Quote
from exchange8.domain.units import NO_PRICE, NO_SHARES, Price, Quantity
from exchange8.matcher.core.book import Book, Fill
from exchange8.sandbox.specs import VenueSpec
from exchange8.sandbox.tape import Tape
from exchange8.sandbox.venue_inputs import Background, Depth, Level, Pegs
from exchange8.sandbox.venue_records import VenueOrder

_NO_CAP = {1: Price(2**63), -1: NO_PRICE}


class Execution(NamedTuple):
    """A client's side of a trade."""

    order: VenueOrder
    price: Price
    quantity: Quantity
    liquidity: Liquidity


class _Other(NamedTuple):
    """A background order, in the order of `Book.rest`'s arguments."""

    sign: int
    price: Price
    quantity: int
    display: int | None


class VenueBook(ABC):
    takes: ClassVar[tuple[type, ...]]  # the kinds of background that it can be given

    def __init__(self, spec: VenueSpec, instrument: Instrument, tape: Tape) -> None:
        self.instrument = instrument
        self.halted = False
        self.resting: dict[int, VenueOrder] = {}  # clients' orders, oldest first
        self.coming: Background | None = None  # given, and not yet in the book
        self._spec = spec
        self._tape = tape
        self._book: Book[int] = Book()
        self._others = 0

    @abstractmethod
    def settle(self) -> list[Execution]:
        """Make the trades that new background, a resumption or a new midpoint allows."""

    @abstractmethod
    def take(self, order: VenueOrder) -> list[Execution]:
        """Trade an incoming order as far as it can go."""

    def would_lock(self, order: VenueOrder) -> bool:
        return False

    def quote(self) -> Quote | None:
        return None

    def rest(self, order: VenueOrder) -> None:
        self.resting[order.number] = order
        terms = order.terms
        display = 0 if self._spec.dark else terms.display
        self._book.rest(order.number, order.side.sign, terms.price, order.leaves, display)

    def reduce(self, order: VenueOrder, by: int) -> None:
        self._book.reduce(order.number, by)

    def remove(self, order: VenueOrder) -> None:
        self.resting.pop(order.number, None)
        self._book.cancel(order.number)

    def _withdraw_others(self) -> None:
        for number in range(1, self._others + 1):
            self._book.cancel(-number)
        self._others = 0

    def _rest_others(self, others: Iterable[_Other]) -> None:
        for other in others:
            if other.quantity > 0:
                self._others += 1
                self._book.rest(-self._others, *other)

    def _executions(
        self,
        fills: Iterable[Fill[int]],
        taker: VenueOrder | None,
        liquidity: Liquidity = Liquidity.REMOVED,
        at: Price | None = None,
    ) -> Iterator[Execution]:
        for fill in fills:
            if taker:
                yield Execution(taker, at or fill.price, fill.quantity, liquidity)
            if maker := self.resting.get(fill.resting):
                yield Execution(maker, at or fill.price, fill.quantity, Liquidity.ADDED)


class LitBook(VenueBook):
    takes = (Depth, Quote)

    def settle(self) -> list[Execution]:
        # Nearly every replayed quote is replaced before any order meets it, so one stays out of
        # the book until a client's order is there too.
        if self.halted or (isinstance(self.coming, Quote) and not self.resting):
            return []
        return self._let_others_in()

    def take(self, order: VenueOrder) -> list[Execution]:
        executions = self._let_others_in()
        sign, limit = order.side.sign, order.terms.price
        if self.would_lock(order):
            limit = self._protected(-sign) or limit
        return [*executions, *self._executions(self._book.take(sign, limit, order.leaves), order)]

    def would_lock(self, order: VenueOrder) -> bool:
        """Does its limit reach another venue's protected quote?"""
        sign = order.side.sign
        return _reaches(sign, order.terms.price, self._protected(-sign))

    def quote(self) -> Quote:
        mic, symbol, coming = self._spec.mic, self.instrument.symbol, self.coming
        if self.halted:
            return Quote(mic, symbol, NO_PRICE, NO_SHARES, NO_PRICE, NO_SHARES)
        if isinstance(coming, Quote):
            return Quote(mic, symbol, coming.bid, coming.bid_size, coming.ask, coming.ask_size)
        return Quote(mic, symbol, *self._book.top(1), *self._book.top(-1))

    def _protected(self, sign: int) -> Price | None:
        if not self._spec.enforces_protection:
            return None
        return self._tape.best(self.instrument.symbol, sign, self.instrument.lot, self._spec.mic)

    def _let_others_in(self) -> list[Execution]:
        depth, self.coming = self.coming, None
        if isinstance(depth, Quote):
            bid, ask = Level(depth.bid, depth.bid_size), Level(depth.ask, depth.ask_size)
            depth = Depth(depth.symbol, (bid,), (ask,))
        if not isinstance(depth, Depth):
            return []
        self._withdraw_others()
        executions: list[Execution] = []
        remainders = []
        # None rests until all have traded, so a quote that crosses itself stays as it was given.
        for other in self._orders_in(depth):
            fills = self._book.take(other.sign, other.price, other.quantity)
            executions += self._executions(fills, None)
            traded = sum(fill.quantity for fill in fills)
            remainders.append(other._replace(quantity=other.quantity - traded))
        self._rest_others(remainders)
        return executions

    def _orders_in(self, depth: Depth) -> Iterator[_Other]:
        for sign, levels in (1, depth.bids), (-1, depth.asks):
            away = None
            if depth.avoid_locking:
                away = self._tape.best(depth.symbol, -sign, 1, self._spec.mic)
            for level in levels:
                if level.price and not _reaches(sign, level.price, away):
                    yield _Other(sign, level.price, level.size, None)
                    if level.hidden:
                        yield _Other(sign, level.price, level.hidden, 0)


class DarkBook(VenueBook):
    """Pegs queue by cap and then by time, and all trade at the lit market's midpoint."""

    takes = (Pegs,)
    _settled_at: Price | None = None  # the midpoint at which no resting pegs can trade

    def settle(self) -> list[Execution]:
        if isinstance(pegs := self.coming, Pegs):
            self._withdraw_others()
            sizes = (1, pegs.buy), (-1, pegs.sell)
            self._rest_others(_Other(sign, _NO_CAP[sign], size, 0) for sign, size in sizes)
            self.coming = self._settled_at = None
        midpoint = None if self.halted else self._tape.midpoint(self.instrument)
        moved, self._settled_at = midpoint != self._settled_at, midpoint
        executions: list[Execution] = []
        if moved:
            for order in sorted(self.resting.values(), key=lambda o: -o.side.sign * o.terms.price):
                fills = self._take_at_midpoint(order, self._book.leaves(order.number))
                self._book.reduce(order.number, sum(fill.quantity for fill in fills))
                executions += self._executions(fills, order, Liquidity.ADDED, midpoint)
        return executions

    def take(self, order: VenueOrder) -> list[Execution]:
        executions = self.settle()  # pegs that were waiting for this midpoint come first
        fills = self._take_at_midpoint(order, order.leaves)
        return [*executions, *self._executions(fills, order, at=self._settled_at)]

    def _take_at_midpoint(self, order: VenueOrder, quantity: int) -> list[Fill[int]]:
        sign, midpoint = order.side.sign, self._settled_at
        if midpoint and _reaches(sign, order.terms.price, midpoint):
            return self._book.take(sign, midpoint, quantity)
        return []


def _reaches(sign: int, limit: Price, price: Price | None) -> bool:
    return price is not None and sign * limit >= sign * price
