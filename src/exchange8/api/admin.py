"""What operators read, and the node's health."""

from msgspec.structs import astuple

from exchange8.access.policy import Action
from exchange8.api.endpoints import Backend, Call, Endpoint, Paged
from exchange8.domain.config import Mic
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import OrderId
from exchange8.domain.routes import LegState
from exchange8.domain.wire import BreakView, FeedView, LegView, Page, RoutingView, Status
from exchange8.domain.wire_admin import StatusView
from exchange8.feeds.market_data import MarketDataFeed
from exchange8.fix.states import State
from exchange8.router import reads
from exchange8.router.store import SCHEMA
from exchange8.runtime.breaks import count_open_breaks, list_breaks
from exchange8.runtime.database import Snapshot


class SomeBreaks(Paged):
    resolved: bool = False


class SomeLegs(Paged):
    state: LegState | None = None
    mic: Mic | None = None
    order_id: OrderId | None = None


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
        return await _routing(database, call.backend)


async def status(call: Call) -> StatusView:
    """Sessions, controls, live legs and open breaks, at a glance."""
    backend = call.backend
    async with backend.reader.snapshot() as database:
        tables = await _routing(database, backend)
        return StatusView(
            backend.reference.config.environment,
            tables.config_version,
            backend.router.trouble,
            *await reads.live_work(database),
            await count_open_breaks(database, SCHEMA.name),
            tables.connections,
            tables.controls,
            tables.feeds,
        )


async def _routing(database: Snapshot, backend: Backend) -> RoutingView:
    view = await reads.routing_tables(database)
    sources = {feed.status().name: feed for feed in backend.feeds}
    view.feeds = [FeedView(*astuple(feed.status())) for feed in sources.values()]
    for connection in view.connections:
        connection.link = backend.links.status(connection.name)
        if isinstance(feed := sources.get(connection.name), MarketDataFeed):
            # Its session is not the router's, and stores nothing.
            connection.link = feed.links.status(connection.name)
            connection.state = State.UP if feed.status().connected else State.DOWN
        if connection.enabled:
            connection.reason = connection.link.dial_error or connection.reason
    return view


ENDPOINTS = (
    Endpoint("GET", "/v1/health", None, health, Status),
    Endpoint("GET", "/v1/ready", None, ready, Status),
    Endpoint("GET", "/v1/breaks", Action.READ_BREAKS, breaks, Page[BreakView], None, SomeBreaks),
    Endpoint("GET", "/v1/admin/legs", Action.READ_ADMIN, legs, Page[LegView], None, SomeLegs),
    Endpoint("GET", "/v1/admin/routing", Action.READ_ADMIN, routing, RoutingView),
    Endpoint("GET", "/v1/admin/status", Action.READ_ADMIN, status, StatusView),
)
