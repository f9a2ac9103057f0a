"""What the router's shards say to each other. It goes by their outboxes, once and in order."""

from msgspec import Struct

from exchange8.domain.core import Key
from exchange8.domain.home_book import Command
from exchange8.domain.operations import ControlKind
from exchange8.domain.units import Price, Quantity
from exchange8.router.core.rows import Control

OWNER = "owner"  # the column of a `Key` that asks which other shard has an order
# Each asks for the other shards' controls of one kind. A breaker is one session's.
CONTROLS = {kind: Key("controls", kind) for kind in ControlKind if kind is not ControlKind.BREAKER}


class Seat(Struct, frozen=True):
    """One shard's place among all that there are, on the map or off it."""

    shard: int = 0
    shards: int = 1

    @property
    def first(self) -> bool:
        """It speaks for all of them: to the home book, and of controls to everybody else."""
        return self.shard == 0

    @property
    def alone(self) -> bool:
        return self.shards == 1


ONLY = Seat()


class Elsewhere(Struct, frozen=True):
    """The answer to an `OWNER` key."""

    order_id: str
    shard: int


class Shared(Struct, frozen=True):
    """Controls as another shard has them. Those read from the store are in every version."""

    controls: list[Control]


class Refresh(Struct, frozen=True):
    """A shard's first input after a takeover: nobody could reach it while it was loading."""


class Confirm(Struct, frozen=True):
    """Controls, from a caller who waits. The answer is how many live orders they reached."""

    controls: list[Control]


class ForBook(Struct, frozen=True, gc=False):
    """For the first shard to pass to the home book."""

    command: Command


class PassedCopy(Struct, frozen=True):
    """A drop copy that came to one shard's session, about a leg of this other shard's."""

    shard: int
    session: str
    raw: bytes


class OtherSide(Struct, frozen=True):
    """One side of a home trade has been given these terms, and this shard has the other."""

    shard: int
    order_id: str
    mic: str
    exec_id: bytes
    quantity: Quantity
    price: Price
    actor: str
    evidence: str
    decided_ns: int  # both sides settle as of then, however late this one is booked
