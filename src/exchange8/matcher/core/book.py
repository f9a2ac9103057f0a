"""One symbol's order book, in price-time priority.

A side is named by its orders' sign, +1 to buy and -1 to sell. `sign * price` is then larger for
the better price on either side, so one piece of code serves both.
"""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from msgspec import Struct

from exchange8.domain.units import NO_PRICE, NO_SHARES, Price, Quantity

Id = TypeVar("Id", bound=Hashable)


class Fill(Struct, Generic[Id], frozen=True):
    """A trade with a resting order, at that order's price."""

    resting: Id
    price: Price
    quantity: Quantity


class _Resting(Struct, Generic[Id]):
    id: Id
    sign: int
    price: Price
    leaves: int
    display: int  # the most that it shows at once
    tip: int  # what it shows now


class _Level(Struct, Generic[Id]):
    # Ordered dicts, because a plain one that loses its first entries gets slow to find its front.
    shown: OrderedDict[Id, _Resting[Id]]
    hidden: OrderedDict[Id, _Resting[Id]]
    size: int = 0  # the sum of the tips


class _Side(Struct, Generic[Id]):
    levels: dict[int, _Level[Id]]  # by rank, which is `sign * price`
    ranks: list[int]  # ascending, so the best is last, where the list is cheapest to change


class Book(Generic[Id]):
    """At one price, all that is displayed trades before anything that is hidden.

    `display` is the most that an order shows: None for all of it, zero for a hidden order, and
    anything else for an iceberg, whose tip goes to the back of the queue each time it is used up.
    """

    def __init__(self) -> None:
        self._orders: dict[Id, _Resting[Id]] = {}
        self._sides: dict[int, _Side[Id]] = {1: _Side({}, []), -1: _Side({}, [])}

    def __len__(self) -> int:
        return len(self._orders)

    def submit(
        self, order_id: Id, sign: int, limit: Price, quantity: int, display: int | None = None
    ) -> list[Fill[Id]]:
        """A limit order: trade what can be traded, and rest the remainder."""
        self._check(order_id, quantity, display)
        fills = self.take(sign, limit, quantity)
        for fill in fills:
            quantity -= fill.quantity
        if quantity:
            self._add(order_id, sign, limit, quantity, display)
        return fills

    def take(self, sign: int, limit: Price, quantity: int) -> list[Fill[Id]]:
        """An immediate-or-cancel order."""
        side, worst = self._sides[-sign], -sign * limit
        fills: list[Fill[Id]] = []
        while quantity > 0 and side.ranks and side.ranks[-1] >= worst:
            level = side.levels[side.ranks[-1]]
            resting = next(iter((level.shown or level.hidden).values()))
            traded = min(quantity, resting.tip or resting.leaves)
            fills.append(Fill(resting.id, resting.price, Quantity(traded)))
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

    def rest(
        self, order_id: Id, sign: int, price: Price, quantity: int, display: int | None = None
    ) -> None:
        """Join the queue without trading, even if that locks or crosses the book."""
        self._check(order_id, quantity, display)
        self._add(order_id, sign, price, quantity, display)

    def cancel(self, order_id: Id) -> int:
        """Returns the shares cancelled, which are none if the order is not resting."""
        order = self._orders.pop(order_id, None)
        if order is None:
            return 0
        side, rank = self._sides[order.sign], order.sign * order.price
        level = side.levels[rank]
        del (level.shown if order.display else level.hidden)[order_id]
        level.size -= order.tip
        if not (level.shown or level.hidden):
            del side.levels[rank], side.ranks[bisect_left(side.ranks, rank)]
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

    def top(self, sign: int) -> tuple[Price, Quantity]:
        """The best displayed bid (+1) or offer (-1) and its size, or zeros if there is none."""
        side = self._sides[sign]
        for rank in reversed(side.ranks):
            if size := side.levels[rank].size:
                return Price(sign * rank), Quantity(size)
        return NO_PRICE, NO_SHARES

    def _check(self, order_id: Id, quantity: int, display: int | None) -> None:
        if order_id in self._orders:
            raise ValueError(f"order {order_id!r} is already resting")
        if quantity <= 0 or (display is not None and display < 0):
            raise ValueError(f"order {order_id!r} has no shares, or shows fewer than none")

    def _add(
        self, order_id: Id, sign: int, price: Price, quantity: int, display: int | None
    ) -> None:
        side, rank = self._sides[sign], sign * price
        level = side.levels.get(rank)
        if level is None:
            level = side.levels[rank] = _Level(OrderedDict(), OrderedDict())
            insort(side.ranks, rank)
        tip = quantity if display is None else min(display, quantity)
        order = self._orders[order_id] = _Resting(order_id, sign, price, quantity, tip, tip)
        (level.shown if tip else level.hidden)[order_id] = order
        level.size += tip


def _show(level: _Level[Id], order: _Resting[Id], tip: int) -> None:
    level.size += tip - order.tip
    order.tip = tip
