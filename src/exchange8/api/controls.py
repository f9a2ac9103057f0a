"""The controls that stop trading, and their undoing."""

from exchange8.access.policy import Action
from exchange8.api.endpoints import Call, Endpoint, Parameters
from exchange8.domain.operations import CancelAll, ControlKind, Lift, SetControl
from exchange8.domain.units import SECOND
from exchange8.domain.wire import Status
from exchange8.domain.wire_admin import (
    SELF_HELP_MINUTES,
    CancelAllBody,
    ControlBody,
    Reached,
    Reloaded,
    Scope,
)


class OneControl(Parameters):
    kind: ControlKind
    scope: Scope


class Lifting(OneControl):
    force: bool = False


async def set_control(call: Call) -> Reached:
    """Throw a kill switch, halt a symbol, or declare self-help against a venue."""
    kind, body = call.parameters.kind, call.body
    minutes = body.minutes or (SELF_HELP_MINUTES if kind is ControlKind.SELF_HELP else None)
    lasts_ns = minutes and minutes * 60 * SECOND
    command = SetControl(kind, call.parameters.scope, call.actor, body.reason, lasts_ns)
    # It goes ahead of the orders that are queued, or they would be routed first.
    return _reached(await call.backend.router.ask(command, first=True))


async def lift(call: Call) -> Status:
    """Lift a kill switch, a halt or self-help, or reset a breaker."""
    control: Lifting = call.parameters
    await call.backend.router.ask(Lift(control.kind, control.scope, call.actor, control.force))
    return Status("lifted")


async def cancel_all(call: Call) -> Reached:
    """Cancel every live order in a scope. New ones are still taken."""
    return _reached(await call.backend.router.ask(CancelAll(call.body.scope, call.actor)))


async def reload(call: Call) -> Reloaded:
    """Read the node's configuration file again, and apply it."""
    return await call.backend.reload(call.actor)


def _reached(answer: object) -> Reached:
    assert isinstance(answer, int)
    return Reached(answer)


_ONE = "/v1/admin/controls/{kind}/{scope}"
ENDPOINTS = (
    Endpoint("PUT", _ONE, Action.OPERATE, set_control, Reached, ControlBody, OneControl),
    Endpoint("DELETE", _ONE, Action.OPERATE, lift, Status, None, Lifting),
    Endpoint("POST", "/v1/admin/cancel-all", Action.OPERATE, cancel_all, Reached, CancelAllBody),
    Endpoint("POST", "/v1/admin/reload", Action.OPERATE, reload, Reloaded),
)
