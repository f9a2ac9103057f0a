"""What the auditor is shown. Stored rows come as plain dicts, so none of their logic comes too."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec import Struct

from exchange8.domain.config import Connection
from exchange8.domain.orders import BROKERS_ID_LENGTH, BROKERS_PREFIX
from exchange8.sandbox.simulation.faults import Injected
from exchange8.sandbox.simulation.their_books import VenueOrder

SHARE = 10**8
LOT = 100 * SHARE
CENT = SHARE // 100
CASH = "CAD"
HOME = "HOME"
ENDED_ORDERS = ("filled", "cancelled", "expired", "rejected")
ENDED_ROUTES = ("filled", "killed", "returned")  # and legs
MILLISECOND = 10**6
SECOND = 10**9
# From a fault's end to a Logon: the other side's heartbeats, a lease, and a pause between Logons.
RECOVERY_NS = 10 * SECOND

Record = Mapping[str, Any]
Tables = Mapping[str, Sequence[Record]]
Finding = tuple[str, str, str]  # the rule, the order or the account, and what is wrong
Fail = Callable[[Iterable[Finding]], None]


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
    firm_open_value: int
    listing: str
    rankings: Mapping[str, Sequence[str]]  # by lit option, its venues in order of preference
    rates: Mapping[str, int]  # by session, messages a second
    charges: Mapping[tuple[str, bool], int]  # for a share, by MIC and whether the order rested


class AccountTerms(NamedTuple):
    kind: str
    commission_per_share: Decimal = Decimal(0)
    commission_minimum: Decimal = Decimal(0)
    tax_percent: Decimal = Decimal(0)
    commission_tax_percent: Decimal = Decimal(0)
    short_margin_percent: Decimal = Decimal(50)
    daily_limit: Decimal = Decimal(0)
    overdraft: Decimal = Decimal(0)
    borrow: int = 0  # whole shares, of each symbol


class Told(NamedTuple):
    request: Any
    answer: Any
    refusal: str = ""  # its code. The answer is then its words


class Dealings(Struct, frozen=True):
    """What the broker's clients and staff have agreed with it, asked of it, and been told."""

    accounts: Mapping[str, AccountTerms]
    told: Mapping[tuple[str, str], list[Told]]  # by account and key
    replaces: Mapping[str, list[tuple[int, int]]]  # by order, each quantity and limit asked for
    approved: set[str] = set()  # corrections


class Aftermath(Struct, frozen=True):
    calm: Tables  # once all has settled, and before the clients cancel what is left
    calm_ns: int
    tables: Tables
    venue_orders: Mapping[str, VenueOrder]
    asked: Mapping[str, Asked]
    injected: Sequence[Injected]
    connections: Mapping[str, Connection]  # by session


def fields_of(raw: bytes) -> dict[str, str]:
    return dict(field.split("=", 1) for field in raw.decode().split("\x01")[:-1])


def breaks_in(tables: Tables) -> list[tuple[Record, bool]]:
    """Each, and whether it is still open."""
    resolved = {(row["kind"], row["subject"]) for row in tables["break_resolution"]}
    return [(row, (row["kind"], row["subject"]) not in resolved) for row in tables["break"]]


def name_of(leg: Record) -> str:
    return f"{leg['order_id']}-{leg['leg_seq']}"


def writer_name(kind: str, partition: int) -> str:
    return f"{kind} {partition}"


def error_account_of(row: Record) -> str:
    """Each of the broker's shards has its own."""
    return f"ERROR.{row['partition']}" if row["partition"] else "ERROR"


def broker_shard_of(route: str) -> int | None:
    return int(route[BROKERS_ID_LENGTH - 1]) if is_the_brokers(route) else None


def route_of(order_id: str, attempt: int) -> str:
    """The router's name for one day of a client's order. No run has ten days."""
    return order_id if attempt == 1 else f"{order_id}{attempt:02}"


def order_of(name: str) -> str:
    """The order that a route or a leg is part of."""
    route = name.partition("-")[0]
    return route[:BROKERS_ID_LENGTH] if is_the_brokers(route) else route


def is_the_brokers(route: str) -> bool:
    return route.startswith(BROKERS_PREFIX)


def trade_date_at(time_ns: int) -> date:
    """In Toronto in January, which is five hours behind UTC."""
    return date(1970, 1, 1) + timedelta((time_ns // SECOND - 5 * 3600) // 86_400)


def business_day_after(day: date, count: int = 1) -> date:
    """No run meets a holiday."""
    for _ in range(count):
        day += timedelta(3 if day.isoweekday() == 5 else 1)
    return day


def units(text: str) -> int:
    return int(Decimal(text) * SHARE)


def dollars(price: int) -> Decimal:
    return Decimal(price) / SHARE
