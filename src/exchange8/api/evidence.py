"""An order's lineage, and the export of evidence for a regulator."""

import asyncio
from typing import Annotated

from aiohttp import web
from msgspec import Meta
from msgspec.structs import asdict

from exchange8.access.policy import Action
from exchange8.api import downloads
from exchange8.api.endpoints import Call, Endpoint, Parameters
from exchange8.api.exports import Accounts, selected
from exchange8.api.moments import Moment
from exchange8.domain.config_sections import Name, Symbol
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import Word
from exchange8.domain.units import SECOND, to_ns
from exchange8.domain.wire_evidence import Lineage
from exchange8.evidence.bundle import Bundle
from exchange8.evidence.lineage import lineage, order_keyed, order_named
from exchange8.recon.signing import Folder

ZIP = "application/zip"
_LONGEST_COMMIT_NS = 10 * SECOND  # twice as long as a writer waits for one


class AnyId(Parameters):
    order_id: Annotated[Word, Meta(description="Or the id of a route, a leg or an execution")]
    account: Annotated[Name, Meta(description="Makes order_id that client's own key")] | None = None


class Request(Parameters, kw_only=True):
    since: Moment
    until: Moment
    account: Accounts | None = None
    symbol: Symbol | None = None
    as_of: Moment | None = None


async def read_lineage(call: Call) -> Lineage:
    """Every stored row about an order, from receipt to settlement, and what is still missing."""
    asked: AnyId = call.parameters
    if asked.account:
        order_id = await order_keyed(call.broker.reader, asked.account, asked.order_id)
    else:
        order_id = order_named(asked.order_id)
    found = await lineage(call.backend.readers, order_id)
    await call.backend.journal.record(call.audit("lineage:read", order_id))
    return found


async def export_evidence(call: Call) -> web.StreamResponse:
    """A signed zip of all that is stored of the orders that were live in a window."""
    backend, selection, as_of = call.backend, selected(call), call.parameters.as_of
    if as_of and as_of < call.parameters.since:
        raise Refusal(Code.REQUEST_INVALID, "as_of: it cannot come before since")
    with downloads.place(call):
        before_ns = await _all_stored_before(call) // 1000 * 1000
        if selection.since_ns > before_ns:
            raise Refusal(Code.REQUEST_INVALID, "since: the window has not begun yet")
        before_ns = min(before_ns, max(to_ns(as_of), 0)) if as_of else before_ns
        key = await asyncio.to_thread(Folder(backend.views.surroundings.data).key)
        bundle = Bundle(backend.readers, backend.views.reader, selection, before_ns, key)
        asked = {name: value for name, value in asdict(call.parameters).items() if value}
        return await downloads.send(
            call, bundle.chunks(), "evidence.zip", {"Content-Type": ZIP}, "export", asked
        )


async def _all_stored_before(call: Call) -> int:
    """A row has the time at which its batch began, and is seen only once that has committed."""
    backend, now_ns = call.backend, call.backend.clock()
    try:
        for authority in backend.authorities:
            await authority.writer.ask(call.audit("export:cut", "evidence.zip"))
        await backend.landed()  # an obligation has its trade's time
    except Refusal:  # a writer has no node just now
        return now_ns - _LONGEST_COMMIT_NS
    return now_ns


ENDPOINTS = (
    Endpoint(
        *("GET", "/v1/orders/{order_id}/lineage", Action.READ_LINEAGE, read_lineage),
        *(Lineage, None, AnyId),
    ),
    Endpoint(
        *("GET", "/v1/exports/evidence", Action.READ_AUDIT, export_evidence),
        *(downloads.file_of(ZIP), None, Request),
    ),
)
