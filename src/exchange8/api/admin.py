"""What operators read, and the node's health."""

from msgspec.structs import astuple

from exchange8.access.policy import Action
from exchange8.api.endpoints import Call, Endpoint, Paged, Parameters
from exchange8.domain.config import Mic
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import ControlKind, Lift
from exchange8.domain.orders import OrderId, Word
from exchange8.domain.routes import LegState
from exchange8.domain.wire import BreakView, FeedView, LegView, Page, RoutingView, Status
from exchange8.router import reads
from exchange8.router.store import SCHEMA
from exchange8.runtime.breaks import list_breaks


class SomeBreaks(Paged):
    resolved: bool = False


class SomeLegs(Paged):
    state: LegState | None = None
    mic: Mic | None = None
    order_id: OrderId | None = None


class OneControl(Parameters):
    kind: ControlKind
    scope: Word


async def health(call: Call) -> Status:
    """The process is alive."""
    return Status("ok")


async def ready(call: Call) -> Status:
    """The router holds its partition and can commit. Venues may still be down."""
    if not call.backend.router.running.is_set():
        raise Refusal(Code.UNAVAILABLE, "the router is starting, recovering or passive")
    return Status("ready")


async def breaks(call: Call) -> Page[BreakView]:
    """Open breaks, or resolved ones, newest first."""
    async with call.backend.reader.snapshot() as database:
        return await list_breaks(database, SCHEMA.name, call.parameters.resolved, call.window)


async def legs(call: Call) -> Page[LegView]:
    """The blotter: legs, newest first."""
    wanted: SomeLegs = call.parameters
    async with call.backend.reader.snapshot() as database:
        return await reads.list_legs(
            database, wanted.state, wanted.mic, wanted.order_id, call.window
        )


async def routing(call: Call) -> RoutingView:
    """The routing tables in force, with the state of each connection, control and feed."""
    async with call.backend.reader.snapshot() as database:
        view = await reads.routing_tables(database)
    for connection in view.connections:
        connection.reason = call.backend.dial_errors.get(connection.name, connection.reason)
    view.feeds = [FeedView(*astuple(feed.status())) for feed in call.backend.feeds]
    return view


async def lift(call: Call) -> Status:
    """Lift a halt, or reset a breaker."""
    control: OneControl = call.parameters
    if not await call.backend.router.ask(Lift(control.kind, control.scope, call.actor)):
        raise Refusal(Code.NOT_FOUND, f"no {control.kind} is in force on {control.scope}")
    return Status("lifted")


ENDPOINTS = (
    Endpoint("GET", "/v1/health", None, health, Status),
    Endpoint("GET", "/v1/ready", None, ready, Status),
    Endpoint("GET", "/v1/breaks", Action.READ_BREAKS, breaks, Page[BreakView], None, SomeBreaks),
    Endpoint("GET", "/v1/admin/legs", Action.READ_ADMIN, legs, Page[LegView], None, SomeLegs),
    Endpoint("GET", "/v1/admin/routing", Action.READ_ADMIN, routing, RoutingView),
    Endpoint(
        "DELETE",
        "/v1/admin/controls/{kind}/{scope}",
        Action.OPERATE,
        lift,
        Status,
        None,
        OneControl,
    ),
)
