"""The JSON of the HTTP interface and of published facts. Amounts are decimal strings."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from exchange8.domain.config import Charge, Option, Slice, Token
from exchange8.domain.link_status import LinkStatus
from exchange8.domain.operations import ControlKind
from exchange8.domain.orders import Liquidity, Markers, OrderId, Side, TimeInForce, Word
from exchange8.domain.routes import LegState, Phase, RouteState

T = TypeVar("T")


class Body(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt field is refused: ignoring it could leave an IOC order resting."""


class QuoteBody(Body):
    venue: Word
    symbol: Word
    bid: Decimal
    bid_size: Decimal
    ask: Decimal
    ask_size: Decimal


class TermsBody(Body, kw_only=True):
    symbol: Word
    side: Side
    quantity: Decimal
    limit_price: Decimal
    strategy: str | int | None = None  # a number has lost its leading zeros, and is told so
    time_in_force: TimeInForce = TimeInForce.DAY
    broker: Word | None = None
    destination: Word | None = None
    account: Word | None = None
    markers: Markers = Markers()
    not_after: Annotated[datetime, Meta(tz=True)] | None = None


class RouteBody(TermsBody, kw_only=True):
    order_id: OrderId


class PreviewBody(TermsBody, kw_only=True):
    order_id: OrderId | None = None


class ReplaceBody(Body):
    quantity: Decimal | None = None
    limit_price: Decimal | None = None


class RejectBody(Body):
    reason: Word = "withdrawn"


class ExecutionBody(Body):
    exec_id: Word | None = None
    quantity: Decimal | None = None
    price: Decimal | None = None
    done: bool = False


class Page(Struct, Generic[T]):
    items: list[T]
    next_cursor: str | None = None


class Problem(Struct):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    code: str


class LegView(Struct):
    venue_cl_ord_id: str
    order_id: str
    mic: str
    phase: Phase
    state: LegState
    price: str
    quantity: str
    filled: str
    time_in_force: TimeInForce
    sent_at: datetime
    outcome: str  # why it ended unfilled, or why it is unknown


class TradeView(Struct):
    """A trade as it now stands, after any busts and corrections."""

    order_id: str
    trade_seq: int
    venue_cl_ord_id: str | None
    exec_id: str
    mic: str
    symbol: str
    side: Side
    quantity: str
    price: str
    excess: str  # the part of it that is the error account's and not the order's
    liquidity: Liquidity | None
    charge: str | None  # a share; negative is a rebate
    booked_at: datetime


class AmendmentView(Struct):
    kind: str
    actor: str
    trade: TradeView


class OrderView(Struct):
    order_id: str
    symbol: str
    side: Side
    quantity: str
    limit_price: str
    time_in_force: TimeInForce
    strategy: str | None
    account: str | None
    state: RouteState
    phase: Phase
    reason: str  # why it was killed, or is being
    filled: str
    busted: str
    returned: str
    average_price: str | None
    created_at: datetime


class RouteView(OrderView):
    legs: list[LegView]
    trades: list[TradeView]


class Alert(Struct):
    kind: str
    subject: str
    detail: str


class VenueChoice(Struct):
    """What a decision saw of one venue, and what it did about it."""

    mic: str
    quote: str
    session: str
    charge: str | None
    sent: bool
    verdict: str


class PlannedLegView(Struct):
    mic: str
    phase: Phase
    price: str
    quantity: str
    time_in_force: TimeInForce


class DecisionView(Struct):
    seq: int
    time: datetime
    phase: Phase
    config_version: int
    summary: str
    legs: list[PlannedLegView]
    venues: list[VenueChoice]


class Explanation(Struct):
    route: RouteView
    decisions: list[DecisionView]


class PreviewView(Struct):
    legs: list[PlannedLegView] = []
    decisions: list[DecisionView] = []
    already_placed: bool = False
    note: str = ""  # why there is no decision to show


class BreakView(Struct):
    kind: str
    subject: str
    detail: str
    order_id: str | None
    opened_at: datetime
    evidence: str
    resolved_by: str | None
    resolution: str | None


class TopView(Struct):
    venue: str
    side: str
    price: str
    size: str
    age_ms: int
    fresh: bool


class ConnectionView(Struct):
    name: str
    mic: str
    role: str
    broker: str
    slice: str | None
    host: str
    port: int
    begin_string: str
    heartbeat_int: int
    tls: bool
    creds_secret_ref: str | None
    enabled: bool
    state: str
    reason: str
    next_out: int
    next_in: int
    link: LinkStatus = LinkStatus()


class ControlView(Struct):
    kind: ControlKind
    scope: str
    source: str
    actor: str
    reason: str
    since: datetime
    until: datetime | None


class FeedView(Struct):
    name: str
    connected: bool
    quotes: int
    malformed: int
    gaps: int


class RoutingView(Struct):
    config_version: int
    tokens: list[Token]
    options: list[Option]
    charges: list[Charge]
    slices: list[Slice]
    connections: list[ConnectionView]
    controls: list[ControlView]
    feeds: list[FeedView] = []


class Accepted(Struct):
    accepted: int


class Status(Struct):
    status: str


class Repaired(Struct):
    outcome: str
    route: RouteView | None = None
