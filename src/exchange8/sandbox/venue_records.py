"""A venue's own records. They are its stored state, and what a router's books are checked by."""

from enum import StrEnum

from msgspec import Struct

from exchange8.domain.orders import Liquidity, Side
from exchange8.domain.units import Price, Quantity
from exchange8.runtime.memory_store import MemoryPartition
from exchange8.runtime.tables import FIX_TABLES, Schema, Table, Write
from exchange8.sandbox.venue_inputs import Halt


class Status(StrEnum):
    OPEN = "open"
    FILLED = "filled"
    CANCELLED = "cancelled"
    REJECTED = "rejected"


class Terms(Struct, frozen=True):
    price: Price  # a peg's cap
    quantity: Quantity  # in all, counting what is filled
    ioc: bool = False
    peg: bool = False
    display: Quantity | None = None  # MaxFloor


class VenueOrder(Struct):
    number: int
    session: str
    cl_ord_id: str  # its own, or that of the last cancel or replace that took effect
    cl_ord_ids: tuple[str, ...]  # its own, then that of every cancel or replace that named it
    symbol: str
    side: Side
    terms: Terms
    status: Status = Status.OPEN
    reason: str = ""  # why the venue rejected or cancelled it
    filled: int = 0
    value: int = 0  # the sum of price times quantity over its fills
    queued: int = 0  # rises each time an order joins the back of a queue

    @property
    def leaves(self) -> int:
        return self.terms.quantity - self.filled if self.status is Status.OPEN else 0


class VenueFill(Struct, frozen=True):
    exec_id: str
    order: int  # its number
    cl_ord_id: str
    symbol: str
    side: Side
    price: Price
    quantity: Quantity
    liquidity: Liquidity
    charge: int | None  # a share
    time_ns: int


class Request(Struct):
    """An application message as it came, repeats included. With no bytes, a dropped session."""

    number: int
    session: str
    arrived_ns: int
    raw: bytes
    done: bool = False


class Numbers(Struct):
    """Ids are the run and a count, so a sandbox that starts again from nothing repeats none."""

    venue: str
    run: str = ""
    last: int = 0

    def next(self) -> int:
        self.last += 1
        return self.last


VENUE_SCHEMA = Schema(
    "venue",
    (
        *FIX_TABLES,
        Table("venue_order", VenueOrder, ("number",), Write.UPSERT, resident=True),
        Table("venue_fill", VenueFill, ("exec_id",)),
        Table("request", Request, ("number",), Write.UPSERT, resident=True),
        Table("numbers", Numbers, ("venue",), Write.UPSERT, resident=True),
        Table("halt", Halt, ("symbol",), Write.UPSERT, resident=True),
    ),
)


class Records:
    """Reads what a venue has committed, oldest first."""

    def __init__(self, data: MemoryPartition) -> None:
        self._data = data

    def requests(self) -> list[Request]:
        return [request for request in self._data.rows(Request) if request.raw]

    def orders(self) -> list[VenueOrder]:
        return self._data.rows(VenueOrder)

    def order(self, cl_ord_id: str) -> VenueOrder | None:
        """By any of its ClOrdIDs. If two clients have used that one, the earlier order."""
        return next((order for order in self.orders() if cl_ord_id in order.cl_ord_ids), None)

    def fills(self, cl_ord_id: str | None = None) -> list[VenueFill]:
        """All of them, or those of one order."""
        fills = self._data.rows(VenueFill)
        if cl_ord_id is None:
            return fills
        order = self.order(cl_ord_id)
        return [fill for fill in fills if order and fill.order == order.number]
