"""The controls that stop trading, and their undoing."""

from msgspec import json

from exchange8.access.policy import Action
from exchange8.api.admin import live_work
from exchange8.api.backend import Backend
from exchange8.api.endpoints import Call, Endpoint, Parameters
from exchange8.api.routers import Unconfirmed, switch
from exchange8.control import manifests
from exchange8.domain.core import Reconfigured
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.manifests import Signed
from exchange8.domain.operations import CancelAll, ControlKind, Lift, ResolveBreak, SetControl
from exchange8.domain.restoration import BREAK, Resume
from exchange8.domain.units import SECOND
from exchange8.domain.wire import Status
from exchange8.domain.wire_admin import (
    SELF_HELP_MINUTES,
    CancelAllBody,
    ControlBody,
    Reached,
    Reloaded,
    ResumeBody,
    Scope,
)
from exchange8.peers import outdated
from exchange8.recon import signing


class OneControl(Parameters):
    kind: ControlKind
    scope: Scope


class Lifting(OneControl):
    force: bool = False


async def set_control(call: Call) -> Reached:
    """Throw a kill switch, halt a symbol, or declare self-help against a venue."""
    kind, body = call.parameters.kind, call.body
    if kind is ControlKind.SELF_HELP and (lacking := outdated.by_the_others(call.backend.member)):
        raise Refusal(Code.UNAVAILABLE, lacking)  # unlike the others, it lets more trade
    minutes = body.minutes or (SELF_HELP_MINUTES if kind is ControlKind.SELF_HELP else None)
    lasts_ns = minutes and minutes * 60 * SECOND
    command = SetControl(kind, call.parameters.scope, call.actor, body.reason, lasts_ns)
    reached = await switch(call.backend, command)
    if lacking := outdated.by_the_others(call.backend.member):
        why = "it is in force, and every shard takes it up, but this node cannot confirm that"
        raise Unconfirmed(Code.UNAVAILABLE, f"{why}: {lacking}")
    return Reached(reached)


async def lift(call: Call) -> Status:
    """Lift a kill switch, a halt or self-help, or reset a breaker."""
    control: Lifting = call.parameters
    await switch(call.backend, Lift(control.kind, control.scope, call.actor, control.force))
    return Status("lifted")


async def cancel_all(call: Call) -> Reached:
    """Cancel every live order in a scope. New ones are still taken."""
    return Reached(await switch(call.backend, CancelAll(call.body.scope, call.actor)))


async def reload(call: Call) -> Reloaded:
    """Read the node's configuration file again, and apply it."""
    return await call.backend.reload(call.actor)


async def resume(call: Call) -> Status:
    """Trade again after a restore. It is refused until the books have been reconciled since."""
    backend, body = call.backend, call.body
    for authority in backend.authorities:
        if authority.trouble:
            why = f"the writer of {authority.name} is not running; see `exchange8 nodes`"
            raise Refusal(Code.UNAVAILABLE, why)
    if (halt := backend.halt) is None:
        raise Refusal(Code.CONFLICT, "this environment is not halted after a restore")
    if not await _reconciled_since_halted(backend):
        why = "the books have not been reconciled since the restore; run `exchange8 reconcile`"
        raise Refusal(Code.CONFLICT, why)
    await backend.landed()  # requests from before the restore must meet the halt
    count, _ = await live_work(backend)
    if count and not body.keep_orders:
        raise Refusal(
            Code.CONFLICT,
            "orders from before the restore are live, and may have traded or been cancelled since "
            "the backup. Run `exchange8 cancel-all`, or check each one and give --keep-orders",
            value=str(count),
        )
    await backend.router.ask(ResolveBreak(BREAK, halt.mark, None, call.actor, body.evidence))
    # The books, the router, and then the rest: none is sent work that it would still refuse.
    for authority in (*backend.partitions, *backend.essential):
        await authority.writer.ask(Resume(call.actor, body.evidence))
        await authority.writer.ask(Reconfigured())  # it is answered once the core has the news
    return Status("resumed")


async def _reconciled_since_halted(backend: Backend) -> bool:
    """Each halted writer's outbox skipped ahead as it halted, and the window must reach past that.

    A rerun of an earlier window does not count: it keeps that window's ends.
    """
    async with backend.reconciler.control.snapshot() as database:
        latest = await manifests.find(database)
    streams = signing.content(json.decode(latest.signed, type=Signed)).streams if latest else []
    ends = {stream.name: stream.through for stream in streams}
    return all(
        ends.get(each.source, 0) > each.restoration.least_count
        for each in backend.authorities
        if each.restoration.halted
    )


_ONE = "/v1/admin/controls/{kind}/{scope}"
ENDPOINTS = (
    Endpoint(
        "PUT",
        _ONE,
        Action.OPERATE,
        set_control,
        Reached,
        ControlBody,
        OneControl,
        stops_trading=True,
    ),
    Endpoint("DELETE", _ONE, Action.OPERATE, lift, Status, None, Lifting),
    Endpoint("POST", "/v1/admin/cancel-all", Action.OPERATE, cancel_all, Reached, CancelAllBody),
    Endpoint("POST", "/v1/admin/reload", Action.OPERATE, reload, Reloaded),
    Endpoint("POST", "/v1/admin/resume", Action.OPERATE, resume, Status, ResumeBody),
)
