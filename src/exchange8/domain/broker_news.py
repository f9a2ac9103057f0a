"""What the broker's shards tell each other."""

from msgspec import Struct

from exchange8.domain.units import Price


class Budget(Struct, frozen=True):
    """One shard's standing in the firm's limit on open orders. Each replaces the one before."""

    shard: int
    currency: str
    firm_limit: int  # as its configuration has it
    used: int  # the value of its open orders, when it last said
    given: dict[str, int]  # by shard, all the parts of the limit that it has ever given it


class Sale(Struct, frozen=True, gc=False):
    """A price for the collar. With `instead_of`, only if the last sale was at that price."""

    symbol: str
    price: Price
    instead_of: Price | None = None
    previous_close: Price | None = None  # as it then was, since it may be read after a split
