"""One symbol's order book, in price-time priority.

A side is named by its orders' sign, +1 to buy and -1 to sell. `sign * price` is then larger for
the better price on either side, so one piece of code serves both.
"""

from bisect import insort
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from msgspec import Struct

from exchange8.domain.units import NO_PRICE, NO_SHARES, Price, Quantity

Id = TypeVar("Id", bound=Hashable)

_MOST_ODD_LOTS = 100  # prices that are passed over in the search for the top


class Fill(Struct, Generic[Id], frozen=True, gc=False):
    """A trade with a resting order, at that order's price."""

    resting: Id
    price: Price
    quantity: Quantity
    filled: int  # of the resting order, in all


class Resting(Struct, Generic[Id], gc=False, array_like=True):
    """Snapshots hold these as arrays, so add a field last, with a default."""

    id: Id
    sign: int
    price: Price
    leaves: int
    display: int | None
    tip: int  # what it shows now
    owner: str | None = None
    filled: int = 0
    post_only: bool = False


class _Level(Struct, Generic[Id]):
    # Ordered dicts, because a plain one that loses its first entries gets slow to find its front.
    shown: OrderedDict[Id, Resting[Id]]
    hidden: OrderedDict[Id, Resting[Id]]
    size: int = 0  # the sum of the tips


class _Side(Struct, Generic[Id]):
    levels: dict[int, _Level[Id]]  # by rank, which is `sign * price`
    ranks: list[int]  # ascending, so the best is last, where the list is cheapest to change
    # Levels that have lost their last order, none of them the best. Taking each out of the middle
    # of the list would make a cancel dearer in a deep book, so they go together.
    vacant: int = 0

    def vacated(self) -> None:
        levels, ranks = self.levels, self.ranks
        self.vacant += 1
        while ranks and not ((best := levels[ranks[-1]]).shown or best.hidden):
            del levels[ranks.pop()]
            self.vacant -= 1
        if 4 * self.vacant > len(ranks):
            self.levels = {rank: it for rank, it in levels.items() if it.shown or it.hidden}
            self.ranks, self.vacant = [rank for rank in ranks if rank in self.levels], 0


class Book(Generic[Id]):
    """At one price, all that is displayed trades before anything that is hidden.

    `display` is the most that an order shows: None for all of it, zero for a hidden order, and
    anything else for an iceberg, whose tip goes to the back of the queue each time it is used up.
    """

    def __init__(self) -> None:
        self._orders: dict[Id, Resting[Id]] = {}
        self._sides: dict[int, _Side[Id]] = {1: _Side({}, []), -1: _Side({}, [])}

    def __len__(self) -> int:
        return len(self._orders)

    def submit(
        self, order_id: Id, sign: int, limit: Price, quantity: int, display: int | None = None
    ) -> list[Fill[Id]]:
        """A limit order: trade what can be traded, and rest the remainder."""
        self._check(order_id, quantity, display)
        fills, leaves = self.take(sign, limit, quantity), quantity
        for fill in fills:
            leaves -= fill.quantity
        if leaves:
            tip = tip_of(leaves, display)
            self.add(Resting(order_id, sign, limit, leaves, display, tip, None, quantity - leaves))
        return fills

    def take(
        self, sign: int, limit: Price, quantity: int, owner: str | None = None
    ) -> list[Fill[Id]]:
        """An immediate-or-cancel order. It stops short of its own owner's first order."""
        side, worst = self._sides[-sign], -sign * limit
        fills: list[Fill[Id]] = []
        while quantity > 0 and side.ranks and side.ranks[-1] >= worst:
            level = side.levels[side.ranks[-1]]
            resting = next(iter((level.shown or level.hidden).values()))
            if owner and resting.owner == owner:
                break
            traded = min(quantity, resting.tip or resting.leaves)
            resting.filled += traded
            fills.append(Fill(resting.id, resting.price, Quantity(traded), resting.filled))
            quantity -= traded
            if traded == resting.leaves:
                self.cancel(resting.id)
                continue
            resting.leaves -= traded
            if traded < resting.tip:
                _show(level, resting, resting.tip - traded)
            elif resting.display:
                _show(level, resting, min(resting.display, resting.leaves))
                level.shown.move_to_end(resting.id)
        return fills

    def can_fill(self, sign: int, limit: Price, quantity: int, owner: str | None = None) -> bool:
        """Would `take` trade all of it?"""
        side = self._sides[-sign]
        for rank in reversed(side.ranks):
            if rank < -sign * limit:
                break
            for queue in side.levels[rank].shown, side.levels[rank].hidden:
                reserve = 0  # new tips join the back, which may be behind an order of the owner's
                for order in queue.values():
                    if quantity <= 0 or (owner and order.owner == owner):
                        return quantity <= 0
                    quantity -= order.tip or order.leaves
                    reserve += order.tip and order.leaves - order.tip
                quantity -= reserve
            if quantity <= 0:
                return True
        return False

    def rest(
        self, order_id: Id, sign: int, price: Price, quantity: int, display: int | None = None
    ) -> None:
        """Join the queue without trading, even if that locks or crosses the book."""
        self._check(order_id, quantity, display)
        self.add(Resting(order_id, sign, price, quantity, display, tip_of(quantity, display)))

    def add(self, order: Resting[Id]) -> None:
        """At the back of its queue, as it is."""
        side, rank = self._sides[order.sign], order.sign * order.price
        level = side.levels.get(rank)
        if level is None:
            level = side.levels[rank] = _Level(OrderedDict(), OrderedDict())
            insort(side.ranks, rank)
        elif not (level.shown or level.hidden):
            side.vacant -= 1
        self._orders[order.id] = (level.shown if order.tip else level.hidden)[order.id] = order
        level.size += order.tip

    def cancel(self, order_id: Id) -> int:
        """Returns the shares cancelled, which are none if the order is not resting."""
        order = self._orders.pop(order_id, None)
        if order is None:
            return 0
        side = self._sides[order.sign]
        level = side.levels[order.sign * order.price]
        del (level.shown if order.tip else level.hidden)[order_id]
        level.size -= order.tip
        if not (level.shown or level.hidden):
            side.vacated()
        return order.leaves

    def reduce(self, order_id: Id, by: int) -> int:
        """Take shares off an order, hidden ones first. It keeps its place. Returns how many."""
        if by < 0:
            raise ValueError("an order cannot grow in place; cancel it and submit another")
        order = self._orders.get(order_id)
        if order is None or by >= order.leaves:
            return self.cancel(order_id)
        order.leaves -= by
        if order.tip > order.leaves:
            _show(self._sides[order.sign].levels[order.sign * order.price], order, order.leaves)
        return by

    def leaves(self, order_id: Id) -> int:
        order = self._orders.get(order_id)
        return order.leaves if order else 0

    def find(self, order_id: Id) -> Resting[Id] | None:
        return self._orders.get(order_id)

    def first(self, sign: int) -> Resting[Id] | None:
        """The bid (+1) or offer (-1) that trades next."""
        side = self._sides[sign]
        if not side.ranks:
            return None
        level = side.levels[side.ranks[-1]]
        return next(iter((level.shown or level.hidden).values()))

    def orders(self) -> Iterator[Resting[Id]]:
        """In an order that depends only on the book's state. Adding them so makes the same book."""
        for side in self._sides.values():
            for rank in side.ranks:
                yield from side.levels[rank].shown.values()
                yield from side.levels[rank].hidden.values()

    def depth(self, sign: int) -> Iterator[tuple[Price, Quantity]]:
        """Each displayed price and its size, best first."""
        side = self._sides[sign]
        for rank in reversed(side.ranks):
            if size := side.levels[rank].size:
                yield Price(sign * rank), Quantity(size)

    def top(self, sign: int, lot: int = 0) -> tuple[Price, Quantity]:
        """The best displayed bid (+1) or offer (-1) and its size, or zeros if there is none.

        An odd lot must not hide a protected price, so it is the top only if no whole lot is near.
        """
        side, odd_lots = self._sides[sign], 0
        for rank in reversed(side.ranks):
            if size := side.levels[rank].size:
                if size >= lot:
                    return Price(sign * rank), Quantity(size)
                if (odd_lots := odd_lots + 1) == _MOST_ODD_LOTS:
                    break
        return self.top(sign) if odd_lots else (NO_PRICE, NO_SHARES)

    def _check(self, order_id: Id, quantity: int, display: int | None) -> None:
        if order_id in self._orders:
            raise ValueError(f"order {order_id!r} is already resting")
        if quantity <= 0 or (display is not None and display < 0):
            raise ValueError(f"order {order_id!r} has no shares, or shows fewer than none")


def tip_of(quantity: int, display: int | None) -> int:
    return quantity if display is None or quantity < display else display


def _show(level: _Level[Id], order: Resting[Id], tip: int) -> None:
    level.size += tip - order.tip
    order.tip = tip
