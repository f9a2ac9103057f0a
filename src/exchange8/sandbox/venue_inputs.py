"""What a venue can be told besides FIX: other people's orders, and halts.

Each of `Depth`, `Quote` and `Pegs` replaces all of the venue's background orders in a symbol. A
`Quote` is the depth that shows exactly that top, with nothing hidden and nothing behind it.
"""

from msgspec import Struct

from exchange8.domain.quotes import Quote
from exchange8.domain.units import NO_SHARES, Price, Quantity


class Level(Struct, frozen=True):
    price: Price
    size: Quantity
    hidden: Quantity = NO_SHARES


class Depth(Struct, frozen=True):
    """For a lit venue. The levels trade with clients' orders, and never with each other."""

    symbol: str
    bids: tuple[Level, ...] = ()
    asks: tuple[Level, ...] = ()
    avoid_locking: bool = False  # leave out levels that would lock or cross another venue


class Pegs(Struct, frozen=True):
    """For a dark venue: the shares that wait at the midpoint, wherever it is."""

    symbol: str
    buy: Quantity = NO_SHARES
    sell: Quantity = NO_SHARES


class Halt(Struct, frozen=True):
    symbol: str
    halted: bool = True


Background = Depth | Quote | Pegs
VenueInput = Background | Halt
