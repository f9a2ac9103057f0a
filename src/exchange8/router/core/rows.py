"""The router's rows. What a venue wrote, such as an ExecID, is kept as bytes."""

from enum import StrEnum

from msgspec import Struct

from exchange8.domain.config import Token
from exchange8.domain.home_book import Command
from exchange8.domain.instruments import Instrument
from exchange8.domain.operations import ControlKind
from exchange8.domain.orders import Liquidity, Side, TimeInForce
from exchange8.domain.routes import (
    LIVE_LEGS,
    LIVE_ROUTES,
    LegState,
    Phase,
    RouteState,
    Terms,
)
from exchange8.domain.strategies import Strategy, VenueList
from exchange8.domain.units import NO_SHARES, Price, Quantity
from exchange8.domain.wire import RouteView
from exchange8.router.core.decisions import Plan, Situation


class Mandate(Struct, frozen=True):
    """The reference data that an order starts with, and keeps whatever is configured later."""

    instrument: Instrument
    broker: str
    strategy: Strategy | None
    listing: Token
    destination: Token | None
    home: VenueList | None = None  # post option 00, if there is a home book

    @property
    def tokens(self) -> list[Token]:
        """Every way that the order may be sent."""
        if self.strategy is None:
            return [self.destination or self.listing]
        options = filter(None, (self.strategy.dark, self.strategy.lit, self.strategy.post))
        return [self.listing, *(token for option in options for token in option.tokens)]


class Receipt(Struct):
    order_id: str
    actor: str
    terms: Terms
    mandate: Mandate
    answer: RouteView | None = None  # the first one, which every repeat gets too


class Order(Struct):
    order_id: str
    symbol: str
    side: Side
    quantity: Quantity
    limit_price: Price
    time_in_force: TimeInForce
    created_ns: int
    state: RouteState = RouteState.WORKING
    phase: Phase = Phase.RADAR
    reason: str = ""
    filled: Quantity = NO_SHARES
    busted: Quantity = NO_SHARES  # once filled, and never routed again
    returned: Quantity = NO_SHARES
    handed_back: bool = False
    attempt: int = 0
    starts_ns: int = 0
    expires_ns: int | None = None
    paused_since_ns: int | None = None
    walk: tuple[Price, ...] = ()
    new_quantity: Quantity | None = None  # these two while it is replacing
    new_limit_price: Price | None = None
    decisions: int = 0
    faults: int = 0  # inputs about it that were set aside; after one it sends no new legs

    @property
    def live(self) -> bool:
        return self.state in LIVE_ROUTES


class Ending(StrEnum):
    """Why a leg ended with shares unfilled."""

    NONE = ""
    UNFILLED = "unfilled"  # the remainder of an IOC or a peg
    CANCELLED = "cancelled"  # at our request
    NEVER_ARRIVED = "never_arrived"
    DISCONNECTED = "disconnected"  # by the venue's cancel-on-disconnect
    DISPLACED = "displaced"  # by the home book, where it could only have traded through a quote
    RESOLVED = "resolved"  # by an operator
    REJECTED = "rejected"
    VENUE_CANCELLED = "venue_cancelled"
    EXPIRED = "expired"


NEVER_REACHED = (Ending.REJECTED, Ending.NEVER_ARRIVED)


class Continuity(StrEnum):
    """Could the venue have told us something about a leg that we will never hear?"""

    WHOLE = "whole"
    GAP = "gap"
    RESET = "reset"


class Leg(Struct):
    order_id: str
    leg_seq: int
    attempt: int
    decision: int
    phase: Phase
    mic: str
    session: str
    price: Price
    quantity: Quantity
    time_in_force: TimeInForce
    sent_ns: int
    cl_ord_ids: tuple[str, ...]  # its own, and then one for each cancel or amendment
    current_id: str  # the last of them that the venue accepted
    sent_seq: int = 0
    state: LegState = LegState.PENDING
    ending: Ending = Ending.NONE
    note: str = ""
    venue_order_id: bytes = b""
    filled: Quantity = NO_SHARES  # the venue's view: it includes excess, and not busts
    busted: Quantity = NO_SHARES
    reported: Quantity = NO_SHARES  # the most that the venue has said was ever traded
    kept: Quantity = NO_SHARES  # once closed: what it still counts as traded, fills or no fills
    deadline_ns: int | None = None  # for the venue's answer
    rest_until_ns: int | None = None
    amend_to: Quantity | None = None
    asks: int = 0
    acknowledged: bool = False
    rejected: bool = False  # the first that we heard of it was a reject, which may prove nothing
    withdrawing: bool = False
    resent: bool = False
    withheld: bool = False  # the venue asked for it again, so had not got it, and we gap-filled
    continuity: Continuity = Continuity.WHOLE
    breaks_opened: int = 0
    open_breaks: dict[str, str] = {}  # kind, subject

    @property
    def id(self) -> str:
        return self.cl_ord_ids[0]

    @property
    def live(self) -> bool:
        return self.state in LIVE_LEGS

    @property
    def traded(self) -> int:
        return self.filled + self.busted

    @property
    def outstanding(self) -> int:
        """The parent's shares that this leg may yet turn out to have traded."""
        return max(0, (self.quantity if self.state in LIVE_LEGS else self.kept) - self.traded)

    @property
    def shortfall(self) -> int:
        """What the venue reported as traded only after we had closed the leg and freed it."""
        if self.reported <= self.kept or self.state in LIVE_LEGS:
            return 0
        return max(0, min(self.reported, self.quantity) - max(self.traded, self.kept))


class Trade(Struct, frozen=True):
    order_id: str
    leg_seq: int  # 0 for a gateway's fill of a returned remainder
    exec_id: bytes
    trade_seq: int
    mic: str
    quantity: Quantity
    price: Price
    credited: Quantity  # to the order. The rest is excess, for the error account
    reclaimable: Quantity  # the excess that is the order's if its newer legs free enough
    liquidity: Liquidity | None
    charge: Price | None
    transact_ns: int | None
    booked_ns: int


class Change(StrEnum):
    BUST = "bust"
    CORRECTION = "correction"
    RECLAIM = "reclaim"  # excess moved back to the order


class Amendment(Struct, frozen=True):
    """A trade's terms from now on."""

    order_id: str
    amend_seq: int
    trade_seq: int
    kind: Change
    exec_id: bytes | None
    quantity: Quantity
    price: Price
    credited: Quantity
    reclaimable: Quantity
    actor: str
    booked_ns: int


class Decision(Struct, frozen=True, gc=False):
    order_id: str
    seq: int
    time_ns: int
    config_version: int
    situation: Situation
    plan: Plan
    held: dict[str, str]  # planned legs that the guard delayed or refused, by MIC, and why
    timed_out: bool = False


class Control(Struct):
    kind: ControlKind
    scope: str
    source: str  # a feed, a session, the guard or the operators
    actor: str
    reason: str
    changed_ns: int  # it rises with each change, so that shards can tell which is the later
    expires_ns: int | None = None
    active: bool = True
    said_ns: int = 0  # of a feed's or a venue's last word on a halt. It rises with each word
    dated_ns: int | None = None  # the feed's own time for that word, which may have gone back


class Placement(Struct, frozen=True):
    """Which of the matcher's partitions has a symbol's home book."""

    symbol: str
    book_partition: int
    map_version: int
    since_ns: int
    moving_to: int | None = None
    parked: tuple[Command, ...] = ()  # while it cannot be told, those that nobody would say again


class RouteEnd(Struct, frozen=True):
    """When a gateway's route ended, if no other row says. Evidence reads it, and no core does."""

    order_id: str
    state: RouteState
    reason: str
    time_ns: int


class EarlyAmendment(Struct, frozen=True):
    """A venue's bust or correction of something that had not reached us."""

    order_id: str
    seq: int
    leg_seq: int
    exec_id: bytes
    amends: bytes
    kind: Change
    quantity: Quantity
    price: Price
    leaves: Quantity | None = None  # what it said was open at the venue


class Attestation(Struct, frozen=True):
    """One person's word for a fill that never reached us."""

    order_id: str
    seq: int
    leg_seq: int
    exec_id: str
    quantity: Quantity
    price: Price
    actor: str
    evidence: str
    time_ns: int


class DropCopy(Struct, frozen=True):
    session: str
    cl_ord_id: bytes
    exec_id: bytes
    order_id: str | None  # with leg_seq, if it is about a leg of ours
    leg_seq: int | None
    mic: str
    kind: str
    amends: bytes
    quantity: Quantity
    price: Price
    liquidity: Liquidity | None
    charge: Price | None
    transact_ns: int | None
    received_ns: int


class ReportedCharge(Struct, frozen=True):
    mic: str
    symbol: str
    liquidity: Liquidity
    charge: Price
