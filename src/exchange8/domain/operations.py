"""What operators ask of the router. Each is audited, and what it sets survives a restart."""

from enum import StrEnum

from msgspec import Struct

from exchange8.domain.core import Audit, Effects, Resolution
from exchange8.domain.units import Price, Quantity

OPERATOR = "operator"  # the source of a control that a person set
ENVIRONMENT = "environment"  # the widest scope. The others are venue:MIC, symbol:S and account:A


def scopes_of(symbol: str, account: str | None) -> list[str]:
    """The scopes that an order falls in, wherever its legs go."""
    return [ENVIRONMENT, f"symbol:{symbol}", *([f"account:{account}"] if account else ())]


class ControlKind(StrEnum):
    KILL = "kill"  # of a scope
    HALT = "halt"  # of a symbol
    SELF_HELP = "self_help"  # against a venue
    BREAKER = "breaker"  # of a session


class SetControl(Struct, frozen=True):
    kind: ControlKind
    scope: str
    actor: str
    reason: str
    lasts_ns: int | None = None


class Lift(Struct, frozen=True):
    kind: ControlKind
    scope: str
    actor: str
    force: bool = False  # also a halt that a feed or a venue declared


class SetHalt(Struct, frozen=True):
    """A feed's or a venue's word."""

    symbol: str
    halted: bool
    source: str
    said_ns: int | None = None  # by the feed. None from a source that only one shard hears
    heard_ns: int | None = None  # by the node's clock, if `said_ns` is by the feed's own


class CancelAll(Struct, frozen=True):
    scope: str
    actor: str


class ResolveLeg(Struct, frozen=True):
    """The venue has told us, by other means, that this leg is closed and how much of it traded."""

    cl_ord_id: str
    actor: str
    cum_quantity: Quantity
    evidence: str


class AttestFill(Struct, frozen=True):
    """A fill that never reached us. It is booked when two people have given the same terms."""

    cl_ord_id: str
    actor: str
    exec_id: str
    quantity: Quantity
    price: Price
    evidence: str


class AmendTrade(Struct, frozen=True):
    """A quantity of zero is a bust."""

    order_id: str
    trade_seq: int
    actor: str
    quantity: Quantity | None
    price: Price | None
    evidence: str
    counterparty: str | None = None  # for a trade in the home book, the other order
    counterparty_shard: int | None = None  # if that is another, which is known to have the trade


class ResolveBreak(Struct, frozen=True):
    kind: str
    subject: str
    order_id: str | None
    actor: str
    evidence: str

    def record(self, now_ns: int, out: Effects) -> str:
        out.rows.append(Resolution(self.kind, self.subject, self.actor, self.evidence, now_ns))
        out.audits.append(Audit(self.actor, "break:resolve", self.subject, None, self, "warning"))
        return "The break is resolved."


Switch = SetControl | Lift | SetHalt | CancelAll
Repair = ResolveLeg | AttestFill | AmendTrade | ResolveBreak
