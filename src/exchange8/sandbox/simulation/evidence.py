"""What the auditor is shown. Stored rows come as plain dicts, so none of their logic comes too."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from exchange8.sandbox.simulation.faults import Injected
from exchange8.sandbox.simulation.ledger import VenueOrder

Record = Mapping[str, Any]


class Violation(Struct, frozen=True):
    rule: str
    order_id: str
    detail: str
    time_ns: int


class Asked(Struct, frozen=True):
    """What a client knows of its order."""

    symbol: str
    sign: int
    most: int
    limits: Sequence[int]
    answers: Sequence[object]
    cancelled_ns: int | None


class Aftermath(Struct, frozen=True):
    tables: Mapping[str, Sequence[Record]]
    venue_orders: Mapping[str, VenueOrder]
    asked: Mapping[str, Asked]
    injected: Sequence[Injected]
    now_ns: int
