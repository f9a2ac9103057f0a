"""One environment on one node: its parts, from their building to their drain."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from exchange8.access.entrance import check_entrance
from exchange8.api.backend import Backend
from exchange8.api.writer_observer import WriterObserver
from exchange8.assembly import assemble, unused_schemas
from exchange8.authorities import Authorities
from exchange8.broker import store as broker
from exchange8.configuring import Configuring
from exchange8.connections import (
    Connections,
    Prepared,
    prepare,
)
from exchange8.control import store as control
from exchange8.control.data_directory import DataDirectory
from exchange8.control.journal import Journal
from exchange8.control.policies import Policies
from exchange8.domain.config import Config
from exchange8.domain.environments import Tenancy
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.reference import Reference
from exchange8.domain.units import MILLISECOND
from exchange8.draining import drain
from exchange8.events.bus.credentials import check_bus
from exchange8.events.streams import Streams
from exchange8.marketdata import rows as feed
from exchange8.marketdata.pipeline import Pipeline
from exchange8.peers.member import Member
from exchange8.peers.mesh import Mesh
from exchange8.peers.quotes import Mirror
from exchange8.providers.configured import check_providers
from exchange8.router import store as router
from exchange8.router_shards import add_routers
from exchange8.runtime.database import Reader
from exchange8.runtime.lead import Lead
from exchange8.runtime.metrics import Metrics
from exchange8.runtime.servers import Servers
from exchange8.runtime.tables import service_role
from exchange8.runtime.tasks import spawn, stop, until
from exchange8.views import store as views
from exchange8.views.checks import check_views
from exchange8.views.notices.credentials import check_notices
from exchange8.views.projection import Surroundings
from exchange8.views.registry import PROJECTIONS
from exchange8.views.service import Views

_FIRST_TAKEOVER_S = 1  # after this a passive node is announced anyway, and says it is not ready


class Premises(NamedTuple):
    """What a node gives to each of its environments."""

    data: DataDirectory
    servers: Servers
    clock: Callable[[], int]
    mesh: Mesh
    home: Lead | None = None  # for all but the home environment


def check(config: Config) -> None:
    """Whatever can be wrong with the secrets, certificates and folders that it names."""
    prepare(config)
    check_providers(config)
    check_entrance(config)
    check_bus(config.bus)
    check_notices(config.notices)
    check_views(config.views)


class Environment:
    """Build it, and then start it. Whatever it opens, the stack closes."""

    backend: Backend

    def __init__(
        self,
        premises: Premises,
        config: Config,
        prepared: Prepared,
        tenancy: Tenancy,
        stack: AsyncExitStack,
        file: Path | None,
    ) -> None:
        self.name = config.environment
        self._data, self._servers, self._clock, mesh, home_lead = premises
        self._config = config
        self._tenancy = tenancy
        self._stack = stack
        self._metrics = Metrics()
        self._member = Member(mesh, self.name, lambda: self.backend.reference)
        self._configuring = Configuring(config, prepared, file, self._member, lambda: self.backend)
        self._authorities = Authorities(
            *(config, self._servers, self._member, self._metrics, stack),
            *(self._configuring.catch_up, self._clock, home_lead),
        )
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def lead(self) -> Lead | None:
        return self._authorities.lead

    async def control(self, kept_for: str = "") -> Reader:
        schema = control.MIGRATIONS.schema
        return await self._authorities.reader(schema, service_role(schema), kept_for)

    async def build(self, actor: str) -> None:
        """Store its configuration, and make its parts. Nothing runs yet."""
        config, authorities = self._config, self._authorities
        check_views(config.views)
        await self._servers.provide(unused_schemas(config))
        routes = await authorities.reader(router.SCHEMA.name, router.SCHEMA.role)
        books = None
        if config.brokerage.enabled:
            books = await authorities.reader(broker.SCHEMA.name, broker.SCHEMA.role)
        await self._assemble(await self._configuring.store(self._servers, routes, books, actor))

    async def start(self) -> None:
        self._stack.enter_context(self._member.mesh.including(self.name, self._member))
        self._authorities.start(self.fail)
        lasting = self.backend.policy.follow(), self._configuring.follow_the_leader()
        self._stack.push_async_callback(stop, [spawn(work, self.fail) for work in lasting])
        self._connections = Connections(self.backend, self.fail)
        self._stack.push_async_callback(self.drain)
        await self._configuring.open(self._connections)
        await until(lambda: not any(a.trouble for a in self.backend.authorities), _FIRST_TAKEOVER_S)

    async def drain(self) -> None:
        """Finish what is in hand, log out, and give up the leases. Requests are then passed on."""
        if await self._configuring.close():
            await drain(self._authorities, self._connections, self.backend)

    async def wait(self, *others: asyncio.Future[None]) -> None:
        """Until cancelled, until one of these is done, or until a part of it fails."""
        await asyncio.wait([self._failure, *others], return_when=asyncio.FIRST_COMPLETED)
        if self._failure.done():
            self._failure.result()

    def fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)

    def abide_by(self, tenancy: Tenancy) -> None:
        backend = self.backend
        backend.tenancy = tenancy
        for authority in backend.authorities:
            authority.writer.writer.queue.most = backend.waiting_work
        if tenancy.config_file:
            self._configuring.file = Path(tenancy.config_file)

    async def _assemble(self, reference: Reference) -> None:
        config, authorities, metrics = reference.config, self._authorities, self._metrics
        board = QuoteBoard(reference.instruments, config.routing.quote_max_age_ms * MILLISECOND)
        routers = await add_routers(authorities, config, board, metrics, lambda: self.backend)
        settings = await self.control()
        audits = WriterObserver(metrics, "control", logging.getLogger("exchange8.control"))
        journal = Journal(settings, self._clock, lambda rows: audits.committed(rows, 0, 0))
        feed_reader = await authorities.reader(feed.SCHEMA, feed.ROLE)
        self._member.mirror = Mirror(
            board, lambda: self.backend.reference, self._clock, self._member.mesh.tell
        )
        self.backend = Backend(
            member=self._member,
            reference=reference,
            settings=self._configuring.prepared.settings,
            routers=routers,
            authorities=[*routers],
            board=board,
            metrics=metrics,
            tenancy=self._tenancy,
            control=settings,
            feed_reader=feed_reader,
            pipeline=Pipeline(
                feed_reader,
                partial(self._servers.connect, feed.SCHEMA),
                lambda: self.backend.reference.config,
                *(routers[0].writer.running, metrics, self._clock),
            ),
            journal=journal,
            outboxes=authorities.outboxes,
            streams=Streams(
                *(self.name, authorities.outboxes, lambda: self.backend.readers),
                *(config.limits, metrics),
            ),
            views=Views(
                await authorities.reader(views.SCHEMA, views.ROLE),
                authorities.outboxes,
                Surroundings(
                    self.name, lambda: self.backend.reference, self._clock, self._data.path
                ),
                PROJECTIONS,
                lambda: self.backend.usual_batch,
                self._member.keeper_of_views,
            ),
            policy=await Policies.load(settings, journal),
            clock=self._clock,
            drained=authorities.drained,
            reload=self._configuring.reload,
            import_reference=self._configuring.import_reference,
        )
        await assemble(authorities, self.backend, self._data.path)
