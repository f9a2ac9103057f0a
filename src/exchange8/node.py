"""The one place that wires the parts together."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from exchange8.access.policy import Policy
from exchange8.access.tokens import Issuer
from exchange8.api.app import application
from exchange8.api.endpoints import Backend
from exchange8.api.observer import RouterObserver
from exchange8.api.problems import server_log
from exchange8.connections import LEGS_DEPEND_ON, Connections, Prepared, differs, prepare
from exchange8.control import store as control
from exchange8.control.config_diff import describe_changes
from exchange8.control.config_file import load_config
from exchange8.control.data_directory import Busy, DataDirectory, Whereabouts
from exchange8.domain.config import Config
from exchange8.domain.core import Audit, Reconfigured
from exchange8.domain.errors import Code, InputError, Refusal, SetupError
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import MILLISECOND
from exchange8.domain.wire_admin import Reloaded
from exchange8.fix.core import FixCore
from exchange8.fix.events import LinkEvent, SessionCommand
from exchange8.router import reads
from exchange8.router import store as router
from exchange8.router.core.reference import Reference
from exchange8.router.core.router import Input
from exchange8.router.core.sessions import router_core
from exchange8.runtime.database import AWAY, Reader
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.metrics import Metrics
from exchange8.runtime.observed import Observed
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.servers import Servers
from exchange8.runtime.service import LEASE_NS, WriterService
from exchange8.runtime.sieve import Sieved
from exchange8.runtime.store import Store
from exchange8.runtime.writer import Writer

SCHEMAS = (control.MIGRATIONS, router.MIGRATIONS)
HOST = "127.0.0.1"

_FIRST_TAKEOVER_S = 1  # after this a passive node is announced anyway, and says it is not ready


class Node:
    """A running node. `running` makes one."""

    url: str
    backend: Backend

    def __init__(
        self, data: DataDirectory, servers: Servers, file: Path | None, stack: AsyncExitStack
    ) -> None:
        self._data = data
        self._servers = servers
        self._file = file
        self._stack = stack  # what was started last is stopped first
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._reloading = asyncio.Lock()

    async def wait(self) -> None:
        """Until cancelled, or until a part of the node fails."""
        await asyncio.shield(self._failure)

    async def start(self, config: Config, port: int, actor: str) -> None:
        prepared, issuer = prepare(config), Issuer(self._data.path)
        self._stack.enter_context(self._data.announcing(Whereabouts(config.environment)))

        self._stack.push_async_callback(self._servers.stop)
        # It starts in a thread, which a Ctrl-C cannot cancel: the stop has to come after it.
        starting = asyncio.create_task(self._servers.start())
        self._stack.push_async_callback(asyncio.wait, [starting])
        await asyncio.shield(starting)
        self._reader = Reader(
            self._servers.url(router.SCHEMA.name), router.SCHEMA.role, config.environment
        )
        await self._reader.open()
        self._stack.push_async_callback(self._reader.close)
        reference = Reference(config, await self._store_config(config, actor))
        store, self._prepared = self._assemble(reference, prepared, issuer), prepared

        # The port comes first: a node that cannot be reached to cancel must not start trading.
        http, service = await self._listen(port), self.backend.router
        async with self._reloading:
            self._stack.push_async_callback(store.close)
            writing = asyncio.create_task(service.run())
            self._stack.push_async_callback(lambda: writing)
            self._stack.callback(service.stop)
            self._connections = Connections(self.backend, self._fail)
            self._stack.push_async_callback(self._connections.close)
            await self._connections.open(prepared)
        with suppress(TimeoutError):
            await asyncio.wait_for(service.running.wait(), _FIRST_TAKEOVER_S)
        self._stack.push_async_callback(http.cleanup)  # take no new orders while logging out
        self._stack.enter_context(self._data.announcing(Whereabouts(config.environment, self.url)))

    async def reload(self, actor: str) -> Reloaded:
        """Apply the file as it now is. If it is refused, nothing has changed."""
        if self._file is None:
            raise Refusal(Code.CONFLICT, "this node was not started from a configuration file")
        backend = self.backend
        async with self._reloading:
            try:
                config = await asyncio.to_thread(load_config, self._file)
                prepared = await asyncio.to_thread(prepare, config)
                for key in "environment", "limits":
                    if getattr(config, key) != getattr(backend.reference.config, key):
                        raise InputError(f"{self._file}, {key}: changing this needs a restart")
                await self._refuse_to_strand(backend.reference.config, config)
                await self._connections.make_way_for(config)
                # This checks again, now that the sessions in question can take no more legs.
                version = await self._store_config(config, actor)
            except (InputError, Refusal, SetupError, *AWAY) as error:
                await self._connections.open(self._prepared)
                raise _as_refusal(error) from None
            changes, self._prepared = describe_changes(backend.reference.config, config), prepared
            backend.reference, backend.settings = Reference(config, version), prepared.settings
            backend.board.symbols = backend.reference.instruments
            backend.board.max_age_ns = config.routing.quote_max_age_ms * MILLISECOND
            backend.router.tell(Audit(actor, "config:reload", str(version), after=changes))
            with suppress(Refusal):  # a writer that is not running applies it when it takes over
                await backend.router.ask(Reconfigured())
            await self._connections.open(prepared)
        return Reloaded(version, changes)

    def _assemble(self, reference: Reference, prepared: Prepared, issuer: Issuer) -> Store:
        config, clock, schema = reference.config, time.time_ns, router.SCHEMA
        url, reader = self._servers.url(schema.name), self._reader
        board = QuoteBoard(reference.instruments, config.routing.quote_max_age_ms * MILLISECOND)
        links, metrics = SocketLinks(config.limits), Metrics()
        store: Store = PostgresStore(url, schema, config.environment, self._data.holder, LEASE_NS)
        store = Observed(store, metrics, RouterObserver(metrics))
        store = Sieved(store, reader, schema.name, router.ORDER_TABLES[0])

        def new_core() -> FixCore[Input]:
            return router_core(self.backend.reference, board, self.backend.settings)

        writer: Writer[Input | LinkEvent | SessionCommand] = Writer(
            new_core, store, links, clock, config.limits.waiting_work
        )
        service = WriterService(writer, clock, self._servers.revive)
        board.on_change = service.wake
        self.backend = Backend(
            reference=reference,
            settings=prepared.settings,
            router=service,
            reader=reader,
            board=board,
            links=links,
            metrics=metrics,
            issuer=issuer,
            policy=Policy(),
            clock=clock,
            reload=self.reload,
        )
        return store

    async def _refuse_to_strand(self, before: Config, config: Config) -> None:
        after = {connection.name: connection for connection in config.connections}
        async with self._reader.snapshot() as database:
            busy = await reads.sessions_with_live_legs(database)
        for was in before.connections:
            if was.name in busy and differs(was, after.get(was.name), LEGS_DEPEND_ON):
                raise Refusal(
                    Code.CONFLICT,
                    f"{was.name} has live legs, which this configuration would strand. Keep it as "
                    f"it was until `exchange8 kill --venue {was.mic}` has ended them",
                )

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)

    async def _store_config(self, config: Config, actor: str) -> int:
        database = await self._servers.connect(control.MIGRATIONS.schema)
        try:
            if before := (await control.latest_config(database, config.environment))[1]:
                await self._refuse_to_strand(before, config)
            return await control.store_config(database, config, actor)
        finally:
            await database.close()

    async def _listen(self, port: int) -> web.AppRunner:
        runner = web.AppRunner(
            application(self.backend), logger=server_log, access_log=None, shutdown_timeout=2
        )
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, HOST, port).start()
        except OSError as error:
            why = os.strerror(error.errno or 0)
            raise SetupError(
                f"cannot listen on {HOST}:{port}: {why}; choose another --port"
            ) from None
        self.url = f"http://{HOST}:{runner.addresses[0][1]}"
        return runner


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, InputError):
        return Refusal(Code.REQUEST_INVALID, str(error))
    away = Refusal(Code.UNAVAILABLE, "the database is not answering; retry")
    return error if isinstance(error, Refusal) else away


@asynccontextmanager
async def running(
    config: Config,
    data: DataDirectory,
    port: int,
    actor: str,
    environ: Mapping[str, str] = os.environ,
    file: Path | None = None,
) -> AsyncIterator[Node]:
    """`file` is where the configuration came from, for a reload to read."""
    async with AsyncExitStack() as stack:
        stack.enter_context(data.locked())
        node = Node(data, Servers(data.path, SCHEMAS, environ), file, stack)
        await node.start(config, port, actor)
        yield node


async def stored_config(data: DataDirectory, environment: str) -> tuple[int, Config | None]:
    """The latest stored version, whether or not a node is running. It creates no database."""
    servers, schema = Servers(data.path, SCHEMAS, os.environ), control.MIGRATIONS.schema
    async with AsyncExitStack() as stack:
        if schema not in servers.external:
            if not servers.private.exists:
                return 0, None
            with suppress(Busy):  # the running node has its server up
                stack.enter_context(data.locked())
                stack.push_async_callback(servers.stop)
                await servers.start()
        database = await servers.connect(schema)
        stack.push_async_callback(database.close)
        return await control.latest_config(database, environment)
