"""/v1/admin/connections: one FIX session's controls and its log."""

from typing import Annotated, Literal

from msgspec import Meta

from exchange8.access.policy import Action
from exchange8.api.endpoints import Call, Endpoint, Parameters
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import OrderId, Word
from exchange8.domain.units import to_datetime
from exchange8.domain.wire import Status
from exchange8.domain.wire_admin import FieldView, MessageLog, MessageView, Scope, SequenceBody
from exchange8.fix.events import Enable, EndSession, SetSequence
from exchange8.fix.names import describe
from exchange8.router.store import SCHEMA
from exchange8.runtime.fix_log import Wanted, read_log


class OneConnection(Parameters):
    name: Scope


class SomeMessages(OneConnection):
    after: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None
    type: Word | None = None  # one MsgType, or several with commas between
    direction: Literal["in", "out"] | None = None
    order_id: OrderId | None = None
    heartbeats: bool = False


def _session(call: Call) -> str:
    """A connection goes by its CompIDs, or by its MIC if that leaves no doubt."""
    name, reference = call.parameters.name, call.backend.reference
    if name in reference.connections:
        return str(name)
    at_venue = [c for c in reference.connections.values() if c.mic == name.upper()]
    found = [c.name for c in at_venue if c.role == "orders"] or [c.name for c in at_venue]
    if len(found) == 1:
        return found[0]
    if found:
        raise Refusal(Code.REQUEST_INVALID, f"{name} has several; name one: {', '.join(found)}")
    raise Refusal(Code.NOT_FOUND, f"no order or drop-copy connection is called {name}")


async def enable(call: Call) -> Status:
    """Let a session connect."""
    await call.backend.router.ask(Enable(_session(call), call.actor, True))
    return Status("enabled")


async def disable(call: Call) -> Status:
    """Log a session out, and keep it down."""
    await call.backend.router.ask(Enable(_session(call), call.actor, False), first=True)
    return Status("disabled")


async def log_out(call: Call) -> Status:
    """Log a session out. It connects again by itself."""
    await call.backend.router.ask(EndSession(_session(call), call.actor))
    return Status("logging_out")


async def set_sequence(call: Call) -> Status:
    """Set the next number that a disconnected session sends, or expects, or both."""
    body: SequenceBody = call.body
    if body.next_out is None and body.next_in is None:
        raise Refusal(Code.REQUEST_INVALID, "give next_out, next_in or both")
    await call.backend.router.ask(
        SetSequence(_session(call), call.actor, body.next_out, body.next_in)
    )
    return Status("set")


async def messages(call: Call) -> MessageLog:
    """A session's latest messages, or those after a position, with their tags named."""
    asked: SomeMessages = call.parameters
    session = _session(call)
    wanted = Wanted(
        asked.type.split(",") if asked.type else None,
        None if asked.direction is None else asked.direction == "out",
        asked.order_id,
        asked.heartbeats,
    )
    async with call.backend.reader.snapshot() as database:
        rows, position = await read_log(
            database, SCHEMA.name, session, wanted, asked.after, call.limit
        )
    dictionary = call.backend.settings[session].dictionary
    items = [
        MessageView(
            row.position,
            to_datetime(row.time_ns),
            row.outbound,
            row.seq,
            [FieldView(*field) for field in describe(row.raw, dictionary)],
        )
        for row in rows
    ]
    return MessageLog(session, items, position)


_ONE = "/v1/admin/connections/{name}"
ENDPOINTS = (
    Endpoint("POST", f"{_ONE}/enable", Action.OPERATE, enable, Status, None, OneConnection),
    Endpoint("POST", f"{_ONE}/disable", Action.OPERATE, disable, Status, None, OneConnection),
    Endpoint("POST", f"{_ONE}/logout", Action.OPERATE, log_out, Status, None, OneConnection),
    Endpoint(
        "PUT", f"{_ONE}/sequence", Action.OPERATE, set_sequence, Status, SequenceBody, OneConnection
    ),
    Endpoint(
        "GET", f"{_ONE}/messages", Action.READ_ADMIN, messages, MessageLog, None, SomeMessages
    ),
)
