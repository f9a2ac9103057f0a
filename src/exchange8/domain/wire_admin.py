"""The JSON of the operators' requests."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct

from exchange8.domain.orders import Word
from exchange8.domain.wire import Body, ConnectionView, ControlView, FeedView

NOTE = r"^(?=.*\S)[^\x00-\x1f\x7f-\x9f]{1,1000}\Z"
SCOPE = r"^[ -~]{1,130}\Z"
Note = Annotated[str, Meta(pattern=NOTE)]
Scope = Annotated[str, Meta(pattern=SCOPE)]
SequenceNumber = Annotated[int, Meta(ge=1, le=2**31 - 1)]

SELF_HELP_MINUTES = 15


class ControlBody(Body):
    reason: Note = "no reason given"  # nobody should have to think of one before stopping
    minutes: Annotated[int, Meta(ge=1, le=480)] | None = None


class CancelAllBody(Body):
    scope: Scope


class SequenceBody(Body):
    next_out: SequenceNumber | None = None
    next_in: SequenceNumber | None = None


class ResolveLegBody(Body):
    cum_quantity: Decimal
    evidence: Note


class AttestBody(Body):
    exec_id: Word
    quantity: Decimal
    price: Decimal
    evidence: Note


class AmendBody(Body, kw_only=True):
    quantity: Decimal | None = None
    price: Decimal | None = None
    evidence: Note


class ResolveBreakBody(Body):
    kind: Word
    subject: Note
    evidence: Note


class Reached(Struct):
    orders: int  # the live ones that it covers


class Reloaded(Struct):
    config_version: int
    changes: list[str]


class LiveLegs(Struct):
    mic: str
    state: str
    legs: int
    shares: str


class StatusView(Struct):
    environment: str
    config_version: int
    trouble: str  # why the router is not running, if it is not
    live_orders: int
    live_legs: list[LiveLegs]
    open_breaks: dict[str, int]  # by kind
    connections: list[ConnectionView]
    controls: list[ControlView]
    feeds: list[FeedView]


class FieldView(Struct):
    tag: str
    name: str
    value: str
    meaning: str


class MessageView(Struct):
    position: int
    time: datetime
    outbound: bool
    seq: int
    fields: list[FieldView]


class MessageLog(Struct):
    session: str
    items: list[MessageView]  # oldest first
    position: int  # to give as `after` for what comes next
