"""/v1/breaks: what needs a person, who that is, and by when."""

import asyncio
from typing import Any

from exchange8.access.policy import Action
from exchange8.api.backend import Authority, Backend
from exchange8.api.endpoints import Call, Endpoint, Paged
from exchange8.domain.core import Assignment, Reassign
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import ResolveBreak
from exchange8.domain.orders import Word
from exchange8.domain.units import SECOND, to_ns
from exchange8.domain.wire import BreakView, Page, Repaired
from exchange8.domain.wire_admin import (
    AssignBody,
    BreakName,
    ResolveBreakBody,
    Resolved,
    ResolveManyBody,
    Unresolved,
)
from exchange8.runtime.breaks import Wanted, find_breaks, list_breaks


class SomeBreaks(Paged):
    resolved: bool = False
    kind: Word | None = None
    owner: Word | None = None
    overdue: bool = False


async def breaks(call: Call) -> Page[BreakView]:
    """Open breaks, or resolved ones, newest first."""
    asked, backend = call.parameters, call.backend
    if asked.overdue and asked.resolved:
        raise Refusal(Code.REQUEST_INVALID, "overdue: only an open break can be; drop resolved")
    due_before_ns = backend.clock() if asked.overdue else None
    wanted = Wanted(asked.resolved, asked.kind, asked.owner, due_before_ns)
    return await list_breaks(backend.readers, backend.reference.config.breaks, wanted, call.window)


async def assign_break(call: Call) -> BreakView:
    """Give a break to another owner, move its deadline, or both."""
    body: AssignBody = call.body
    if body.owner is None and body.due_minutes is None:
        raise Refusal(Code.REQUEST_INVALID, "give owner, due_minutes or both")
    authority, found = await _find(call.backend, body)
    if found.resolved_by:
        raise Refusal(Code.CONFLICT, f"it has been resolved, by {found.resolved_by}")
    due_ns = to_ns(found.due_at)
    if body.due_minutes:
        due_ns = call.backend.clock() + body.due_minutes * 60 * SECOND
    owner = body.owner or found.owner
    assignment = Assignment(body.kind, body.subject, owner, due_ns, call.actor)
    await authority.writer.ask(Reassign(assignment, found.owner, to_ns(found.due_at)))
    return (await _find(call.backend, body))[1]


async def resolve_break(call: Call) -> object:
    """Close a break that has been dealt with elsewhere."""
    return await _resolve(call, *await _find(call.backend, call.body))


async def resolve_breaks(call: Call) -> Resolved:
    """Close several on the same evidence. One that is refused stops no other."""
    body: ResolveManyBody = call.body
    named = [await _find(call.backend, name) for name in body.breaks]
    found = list({(it.writer, it.kind, it.subject): (by, it) for by, it in named}.values())
    answers = await asyncio.gather(
        *(_resolve(call, *each) for each in found), return_exceptions=True
    )
    refused = []
    for (_, it), answer in zip(found, answers, strict=True):
        if isinstance(answer, Refusal):
            refused.append(Unresolved(it.kind, it.subject, answer.detail, it.writer))
        elif isinstance(answer, BaseException):
            raise answer
    return Resolved(len(found) - len(refused), refused)


async def _resolve(call: Call, authority: Authority[Any], found: BreakView) -> object:
    if found.resolved_by:
        return Repaired(f"It was already resolved, by {found.resolved_by}.")
    about = found.kind, found.subject, found.order_id
    return await authority.writer.ask(ResolveBreak(*about, call.actor, call.body.evidence))


async def _find(backend: Backend, name: BreakName) -> tuple[Authority[Any], BreakView]:
    """With the writer that keeps it. Of several with that name, the one that is open."""
    about = backend.reference.config.breaks, name.kind, name.subject
    writers = {each.source: each for each in backend.authorities}
    found: list[BreakView] = []
    for schema, reader in backend.readers.items():
        async with reader.snapshot() as database:
            found += await find_breaks(database, schema, *about)
    if not (kept := [each for each in found if each.writer in writers]):
        raise Refusal(Code.NOT_FOUND, f"there is no {name.kind} break about {name.subject}")
    if not (found := [each for each in kept if name.writer in (None, each.writer)]):
        whose = " and ".join(each.writer for each in kept)
        raise Refusal(Code.NOT_FOUND, f"writer: it is kept by {whose}, and not by {name.writer}")
    still_open = [each for each in found if not each.resolved_by]
    if len(still_open) > 1:
        whose = " and ".join(each.writer for each in still_open)
        raise Refusal(Code.CONFLICT, f"writer: {whose} each have such a break; say which")
    chosen = (still_open or found)[0]
    return writers[chosen.writer], chosen


_BASE, _OPERATE = "/v1/breaks", Action.OPERATE
ENDPOINTS = (
    Endpoint("GET", _BASE, Action.READ_BREAKS, breaks, Page[BreakView], None, SomeBreaks),
    Endpoint("POST", f"{_BASE}/assignments", _OPERATE, assign_break, BreakView, AssignBody),
    Endpoint("POST", f"{_BASE}/resolutions", _OPERATE, resolve_break, Repaired, ResolveBreakBody),
    Endpoint(
        "POST", f"{_BASE}/bulk-resolutions", _OPERATE, resolve_breaks, Resolved, ResolveManyBody
    ),
)
