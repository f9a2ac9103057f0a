"""What the auditor is shown. Stored rows come as plain dicts, so none of their logic comes too."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec import Struct

from exchange8.sandbox.simulation.faults import Injected
from exchange8.sandbox.simulation.ledger import VenueOrder

SHARE = 10**8
LOT = 100 * SHARE
MILLISECOND = 10**6
SECOND = 10**9

Record = Mapping[str, Any]
Tables = Mapping[str, Sequence[Record]]
Finding = tuple[str, str, str]  # the rule, the order, and what is wrong


class Violation(Struct, frozen=True):
    rule: str
    order_id: str
    detail: str
    time_ns: int


class Change(Struct):
    quantity: int
    limit: int
    taken_ns: int | None = None


class Asked(Struct):
    """What a client has asked of one order, and has been told."""

    sign: int
    strategy: str
    changes: list[Change]  # its first terms, and then each replace
    answers: list[object] = []  # to placing it
    cancelled_ns: int | None = None  # when it was first told that its cancel was taken

    def terms_at(self, time_ns: int) -> Change:
        """The loosest that could be in force. Retries can reorder two replaces, but not one."""
        if len(self.changes) == 2 and (self.changes[1].taken_ns or time_ns) < time_ns:
            return self.changes[1]
        limit = max((change.limit for change in self.changes), key=lambda price: self.sign * price)
        return Change(max(change.quantity for change in self.changes), limit)


class Rules(NamedTuple):
    """The configuration, as far as the auditor needs it."""

    quote_max_age_ms: int
    feed_timeout_ms: int
    resend_max_age_ms: int
    listing: str
    rankings: Mapping[str, Sequence[str]]  # by lit option, its venues in order of preference
    rates: Mapping[str, int]  # by session, messages a second


class Aftermath(Struct, frozen=True):
    calm: Tables  # once all has settled, and before the clients cancel what is left
    calm_ns: int
    tables: Tables
    venue_orders: Mapping[str, VenueOrder]
    asked: Mapping[str, Asked]
    injected: Sequence[Injected]


def fields_of(raw: bytes) -> dict[str, str]:
    return dict(field.split("=", 1) for field in raw.decode().split("\x01")[:-1])


def name_of(leg: Record) -> str:
    return f"{leg['order_id']}-{leg['leg_seq']}"


def dollars(price: int) -> Decimal:
    return Decimal(price) / SHARE
