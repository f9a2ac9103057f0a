"""The JSON of the operators' requests."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Generic

from msgspec import Meta, Struct

from exchange8.domain.amounts import Amount
from exchange8.domain.config_breaks import Minutes
from exchange8.domain.link_status import LinkStatus
from exchange8.domain.orders import Word
from exchange8.domain.wire import Body, ConnectionView, ControlView, FeedView
from exchange8.domain.wire_books import HomeBookView

NOTE = r"^(?=.*\S)[^\x00-\x1f\x7f-\x9f]{1,1000}\Z"
SCOPE = r"^[ -~]{1,130}\Z"
Note = Annotated[str, Meta(pattern=NOTE)]
Scope = Annotated[str, Meta(pattern=SCOPE)]
SequenceNumber = Annotated[int, Meta(ge=1, le=2**31 - 1)]

SELF_HELP_MINUTES = 15
MOST_RESOLVED = 100  # breaks in one request


class ControlBody(Body):
    reason: Note = "no reason given"  # nobody should have to think of one before stopping
    minutes: Annotated[int, Meta(ge=1, le=480)] | None = None


class ResumeBody(Body):
    evidence: Note
    keep_orders: bool = False  # let those from before the restore go on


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


class _OfAWriter(Body, kw_only=True):
    # Such as `sor/1`. It is needed only if several writers have an open break of that name.
    writer: Annotated[str, Meta(pattern=r"^[a-z]{1,16}/[0-9]{1,3}\Z")] | None = None


class BreakName(_OfAWriter):
    kind: Word
    subject: Note


class ResolveBreakBody(BreakName):
    evidence: Note


class ResolveManyBody(Body):
    breaks: Annotated[list[BreakName], Meta(min_length=1, max_length=MOST_RESOLVED)]
    evidence: Note


class AssignBody(BreakName):
    owner: Word | None = None
    due_minutes: Minutes | None = None  # from now


class Unresolved(Struct):
    kind: str
    subject: str
    why: str
    writer: str


class Resolved(Struct):
    resolved: int
    refused: list[Unresolved]


class Reached(Struct):
    orders: int  # the live ones that it covers, without those that the broker has queued


class Reloaded(Struct):
    config_version: int
    changes: list[str]


class LiveLegs(Struct, Generic[Amount]):
    mic: str
    state: str
    legs: int
    shares: Amount


class ClientSessionView(Struct):
    name: str
    principal: str
    accounts: list[str]
    begin_string: str
    cancel_on_disconnect: bool
    enabled: bool
    state: str
    reason: str
    next_out: int
    next_in: int
    unconfirmed: int  # messages that the client is not yet known to have read
    link: LinkStatus
    shard: int = 0  # of the broker


class StatusView(Struct, Generic[Amount]):
    environment: str
    config_version: int
    trouble: str  # why the router or the broker is not running. Partitions give their own
    live_orders: int
    live_legs: list[LiveLegs[Amount]]
    open_breaks: dict[str, int]  # by kind
    connections: list[ConnectionView]
    controls: list[ControlView]
    feeds: list[FeedView]
    clients: list[ClientSessionView]
    home_book: HomeBookView | None
    restored: str | None  # why, while it is halted after a restore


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
