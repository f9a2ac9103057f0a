"""One symbol's bids and offers at one venue, kept only so as to know the best of each."""

from collections.abc import Iterator
from itertools import pairwise, takewhile

from msgspec import Struct

from exchange8.domain.units import Price, Quantity
from exchange8.feeds.market_data_messages import BID, OFFER, Action, Entry, Unusable

MAX_LEVELS = 1000  # on one side


class Level(Struct, eq=False, gc=False):
    id: str = ""
    price: int = 0
    size: int = 0
    firm: bool = True
    is_new: bool = True  # it came in the message that is being applied


class Side:
    """Best first, so that an index is the venue's position less one."""

    def __init__(self, sign: int) -> None:
        self.levels: list[Level] = []
        self._sign = sign  # +1 for offers, where lower is better

    def top(self) -> tuple[Price, Quantity]:
        quotes = [level for level in self.levels if level.firm and level.price and level.size]
        best = quotes[0].price if quotes else 0
        at_best = takewhile(lambda level: level.price == best, quotes)
        return Price(best), Quantity(sum(level.size for level in at_best))

    def with_id(self, entry_id: str) -> Level | None:
        return next((level for level in self.levels if level.id == entry_id), None)

    def without_id(self, entry: Entry, deep: bool) -> Level:
        """The level meant by an entry with no id that we know. FIX's snapshots carry none."""
        if entry.position is not None:
            found = self.levels[entry.position - 1 : entry.position]
            if entry.action is Action.DELETE and entry.price is not None:
                found = [level for level in found if level.price == entry.price]
        else:
            found = [level for level in self.levels if level.price == entry.price]
            if not (found or deep) and (entry.action is Action.CHANGE or entry.price is None):
                found = self.levels
        if len(found) != 1 or (entry.id and found[0].id):
            raise Unusable(f"a {entry.action.name.lower()} matches no one entry of the book")
        return found[0]

    def insert(self, level: Level, position: int | None) -> None:
        levels = self.levels
        if len(levels) >= MAX_LEVELS:
            raise Unusable(f"a side has over {MAX_LEVELS} entries")
        if position is None:
            worse = (n for n, other in enumerate(levels, 1) if self._better(level, other))
            position = next(worse, len(levels) + 1)
        elif not 1 <= position <= len(levels) + 1:
            raise Unusable(f"position {position} is not in the book")
        levels.insert(position - 1, level)

    def settle(self, deep: bool) -> bool:
        """End a message, and say whether the venue is known to send more than the top.

        At the top of a book a new quote replaces the last, and in depth it adds a level. The two
        look the same on the wire. We ask for the top, and expect it until a message shows depth.
        """
        new_prices = {level.price for level in self.levels if level.is_new}
        deep = deep or len(new_prices) > 1
        if new_prices and not deep:
            self.levels = [level for level in self.levels if level.is_new or level.id]
        for level in self.levels:
            level.is_new = False
        priced = (level for level in self.levels if level.price)
        if any(self._better(below, above) for above, below in pairwise(priced)):
            raise Unusable("positions and prices disagree about the order of the book")
        return deep

    def _better(self, level: Level, other: Level) -> bool:
        return bool(other.price) and (other.price - level.price) * self._sign > 0


class Book:
    def __init__(self) -> None:
        self.sides = {BID: Side(-1), OFFER: Side(1)}

    def top(self) -> tuple[Price, Quantity, Price, Quantity]:
        return *self.sides[BID].top(), *self.sides[OFFER].top()

    def ids(self) -> Iterator[str]:
        return (level.id for side in self.sides.values() for level in side.levels if level.id)

    def restate(self, entry: Entry) -> None:
        """Add one entry of a snapshot. These come in any order, so their prices place them."""
        self._side(entry).insert(_updated(Level(), entry), None)

    def apply(self, entry: Entry, deep: bool) -> None:
        if entry.action is Action.NEW:
            self._add(entry)
            return
        side, level = self._find(entry, deep)
        if entry.action is Action.DELETE:
            side.levels.remove(level)
            return
        if entry.id not in ("", level.id) and entry.id in self.ids():
            raise Unusable("an MDEntryID is in use already")
        if entry.position is not None or entry.price not in (None, level.price):
            side.levels.remove(level)
            side.insert(_updated(level, entry), entry.position)
        else:
            _updated(level, entry)

    def _add(self, entry: Entry) -> None:
        side = self._side(entry)
        if entry.id and entry.id in self.ids():
            raise Unusable("an MDEntryID is in use already")
        if entry.position is None:  # an aggregated book has one entry at each price
            side.levels = [old for old in side.levels if old.id or old.price != entry.price]
        side.insert(_updated(Level(), entry), entry.position)

    def _find(self, entry: Entry, deep: bool) -> tuple[Side, Level]:
        if known_as := entry.ref_id or entry.id:
            for side in [self._side(entry)] if entry.side else self.sides.values():
                if level := side.with_id(known_as):
                    return side, level
        side = self._side(entry)
        return side, side.without_id(entry, deep)

    def _side(self, entry: Entry) -> Side:
        if not entry.side:
            raise Unusable("an entry has neither an MDEntryType nor an MDEntryID that we know")
        return self.sides[entry.side]


def _updated(level: Level, entry: Entry) -> Level:
    """Whatever the entry leaves out stays as it was."""
    level.id = entry.id or level.id
    if entry.price is not None:
        level.price = entry.price
    if entry.size is not None:
        level.size = entry.size
    if entry.firm is not None:
        level.firm = entry.firm
    return level
