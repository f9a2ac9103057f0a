"""/v1/admin/connections: one FIX session's controls and its log."""

import asyncio
from typing import Annotated, Any, Literal

from msgspec import Meta

from exchange8.access.policy import Action
from exchange8.api.backend import Authority, Backend
from exchange8.api.endpoints import Call, Endpoint, Parameters
from exchange8.broker.core.clients.mail import Mailbox
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.link_status import LinkStatus
from exchange8.domain.orders import OrderId, Word
from exchange8.domain.units import to_datetime
from exchange8.domain.wire import Status
from exchange8.domain.wire_admin import (
    ClientSessionView,
    FieldView,
    MessageLog,
    MessageView,
    Scope,
    SequenceBody,
)
from exchange8.fix.events import Enable, EndSession, SetSequence
from exchange8.fix.names import describe
from exchange8.fix.rows import SessionRow
from exchange8.runtime.database import select
from exchange8.runtime.fix_log import Wanted, read_log

_OF_CLIENTS = """
    SELECT * FROM broker.{} JOIN unnest($1::text[], $2::integer[]) own (session, partition)
    USING (session, partition)"""
_LEAVING = """
    SELECT link <> 0 AND NOT enabled FROM {}.fix_session WHERE partition = $1 AND session = $2"""
_LOOKS, _LOOK_S = 240, 0.025  # a Logout is waited for for 2 s, and a takeover for 3 s


class OneConnection(Parameters):
    name: Scope


class SomeMessages(OneConnection):
    after: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None
    type: Word | None = None  # one MsgType, or several with commas between
    direction: Literal["in", "out"] | None = None
    order_id: OrderId | None = None
    heartbeats: bool = False


async def client_sessions(backend: Backend) -> list[ClientSessionView]:
    broker, clients = backend.broker, backend.reference.config.clients
    if not (broker and clients):
        return []
    async with broker.reader.snapshot() as database:
        own = [c.name for c in clients], [c.shard for c in clients]
        rows = await select(database, SessionRow, _OF_CLIENTS.format("fix_session"), *own)
        boxes = await select(database, Mailbox, _OF_CLIENTS.format("mailbox"), *own)
    stored, views = {row.session: row for row in rows}, []
    unconfirmed = {box.session: box.written - box.confirmed for box in boxes}
    for c in clients:
        row = stored.get(c.name) or SessionRow(c.name)
        links = backend.brokers[c.shard].links
        link = links.open.get(row.link)
        views.append(
            ClientSessionView(
                *(c.name, c.principal, list(c.accounts), c.begin_string, c.cancel_on_disconnect),
                *(row.enabled, row.state, row.reason, row.next_out, row.next_in),
                unconfirmed.get(c.name, 0),
                link.status if link else links.elsewhere.get(c.name, LinkStatus()),
                c.shard,
            )
        )
    return views


def link_status(backend: Backend, session: str) -> LinkStatus:
    """Of a venue's session, wherever its shard runs."""
    connection = backend.reference.connections.get(session)
    return backend.routers[connection.shard].links.status(session) if connection else LinkStatus()


def _session(call: Call) -> tuple[Authority[Any], str]:
    """It goes by its CompIDs or, if that leaves no doubt, by its MIC or its client's CompID."""
    name, reference = call.parameters.name, call.backend.reference
    at_venue = [c for c in reference.connections.values() if c.mic == name.upper()]
    found = [c.name for c in at_venue if c.role == "orders"] or [c.name for c in at_venue]
    found += [c.name for c in reference.config.clients if name in (c.name, c.comp_id)]
    if name in reference.connections:
        found = [name]
    if len(found) == 1:
        if venue := reference.connections.get(found[0]):
            return call.backend.routers[venue.shard], venue.name
        client = next(c for c in reference.config.clients if c.name == found[0])
        return call.backend.brokers[client.shard], client.name
    if found:
        raise Refusal(Code.REQUEST_INVALID, f"{name} has several; name one: {', '.join(found)}")
    raise Refusal(Code.NOT_FOUND, f"no order, drop-copy or client session is called {name}")


async def enable(call: Call) -> Status:
    """Let a session connect."""
    owner, session = _session(call)
    await owner.writer.ask(Enable(session, call.actor, True))
    return Status("enabled")


async def disable(call: Call) -> Status:
    """Log a session out, and keep it down. The answer comes once it has disconnected."""
    owner, session = _session(call)
    await owner.writer.ask(Enable(session, call.actor, False), first=True)
    query = _LEAVING.format(owner.schema)
    for _ in range(_LOOKS):
        async with owner.reader.snapshot() as database:
            if not await database.fetchval(query, owner.partition, session):
                return Status("disabled")
        await asyncio.sleep(_LOOK_S)
    why = f"{session} is disabled, but its writer has not closed the connection; a repeat is safe"
    raise Refusal(Code.UNAVAILABLE, why)


async def log_out(call: Call) -> Status:
    """Log a session out. It connects again by itself."""
    owner, session = _session(call)
    await owner.writer.ask(EndSession(session, call.actor))
    return Status("logging_out")


async def set_sequence(call: Call) -> Status:
    """Set the next number that a disconnected session sends, or expects, or both."""
    body: SequenceBody = call.body
    if body.next_out is None and body.next_in is None:
        raise Refusal(Code.REQUEST_INVALID, "give next_out, next_in or both")
    owner, session = _session(call)
    await owner.writer.ask(SetSequence(session, call.actor, body.next_out, body.next_in))
    return Status("set")


async def messages(call: Call) -> MessageLog:
    """A session's latest messages, or those after a position, with their tags named."""
    asked: SomeMessages = call.parameters
    owner, session = _session(call)
    wanted = Wanted(
        asked.type.split(",") if asked.type else None,
        None if asked.direction is None else asked.direction == "out",
        asked.order_id,
        asked.heartbeats,
    )
    async with owner.reader.snapshot() as database:
        rows, position = await read_log(
            database, owner.schema, owner.partition, session, wanted, asked.after, call.limit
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
