"""What operators read, and the node's health."""

from collections import Counter

from msgspec.structs import astuple

from exchange8.access.policy import Action
from exchange8.api.backend import Backend
from exchange8.api.books import home_book
from exchange8.api.connections import client_sessions, link_status
from exchange8.api.endpoints import Call, Endpoint, Paged
from exchange8.api.troubles import provider_troubles
from exchange8.domain.config import Limits
from exchange8.domain.config_sections import Mic
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import OrderId
from exchange8.domain.roles import role_of
from exchange8.domain.routes import LegState
from exchange8.domain.wire import FeedView, LegView, Page, RoutingView, Status
from exchange8.domain.wire_admin import LiveLegs
from exchange8.domain.wire_clearing import NodeStatus, ProviderView
from exchange8.feeds.market_data import MarketDataFeed
from exchange8.fix.states import State
from exchange8.peers import outdated
from exchange8.router import reads
from exchange8.runtime.breaks import count_open_breaks
from exchange8.runtime.database import Snapshot

_QUEUED = "SELECT count(*) FROM broker.client_order WHERE state = 'queued'"  # these have no route


class SomeLegs(Paged):
    state: LegState | None = None
    mic: Mic | None = None
    order_id: OrderId | None = None


async def health(call: Call) -> Status:
    """The process is alive."""
    return Status("ok")


async def ready(call: Call) -> Status:
    """Each writer runs, here or on a node that this one can reach. Venues may still be down."""
    if why := call.deployment.mesh.why_not_ready or outdated.by_the_others(call.backend.member):
        raise Refusal(Code.UNAVAILABLE, why)
    for authority in call.backend.essential:
        if authority.trouble:
            why = f"{role_of(authority.source)} is not running here, or on a node within reach"
            raise Refusal(Code.UNAVAILABLE, why)
    return Status("ready")


async def limits(call: Call) -> Limits:
    """This environment's limits."""
    return call.backend.reference.config.limits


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


async def status(call: Call) -> NodeStatus:
    """Sessions, controls, live legs and open breaks, at a glance."""
    backend, open_breaks = call.backend, Counter[str]()
    for schema, reader in backend.readers.items():
        async with reader.snapshot() as database:
            open_breaks.update(await count_open_breaks(database, schema))
    clients, views = await client_sessions(backend), await backend.views.statuses()
    home = await home_book(backend) if backend.partitions else None
    providers, live = await _providers(backend), await live_work(backend)
    async with backend.reader.snapshot() as database:
        tables = await _routing(database, backend)
        return NodeStatus(
            backend.reference.config.environment,
            tables.config_version,
            backend.trouble,
            *live,
            dict(sorted(open_breaks.items())),
            tables.connections,
            tables.controls,
            tables.feeds,
            clients,
            home,
            backend.halt.why if backend.halt else None,
            providers,
            views,
        )


async def live_work(backend: Backend) -> tuple[int, list[LiveLegs]]:
    """How many orders are live, with those that the broker has queued, and their legs."""
    async with backend.reader.snapshot() as database:
        orders, legs = await reads.live_work(database)
    if backend.broker:
        async with backend.broker.reader.snapshot() as database:
            orders += await database.fetchval(_QUEUED)
    return orders, legs


async def _providers(backend: Backend) -> list[ProviderView]:
    if backend.clearing is None:
        return []
    troubles, addresses = await provider_troubles(backend), backend.clearing.addresses
    return [ProviderView(role, at, troubles.get(role, "")) for role, at in addresses.items()]


async def _routing(database: Snapshot, backend: Backend) -> RoutingView:
    view = await reads.routing_tables(database)
    view.shards = backend.reference.config.shards.routers
    sources = {feed.status().name: feed for feed in backend.feeds}
    view.feeds = [FeedView(*astuple(feed.status())) for feed in sources.values()]
    for connection in view.connections:
        connection.link = link_status(backend, connection.name)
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
    Endpoint("GET", "/v1/limits", Action.READ_OPENAPI, limits, Limits),
    Endpoint("GET", "/v1/admin/legs", Action.READ_ADMIN, legs, Page[LegView], None, SomeLegs),
    Endpoint("GET", "/v1/admin/routing", Action.READ_ADMIN, routing, RoutingView),
    Endpoint("GET", "/v1/admin/status", Action.READ_ADMIN, status, NodeStatus),
)
