"""The one place that wires the parts together."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from aiohttp import web

from exchange8.access.policy import Policy
from exchange8.access.secrets import read_secret
from exchange8.access.tls import venue_context
from exchange8.access.tokens import Issuer
from exchange8.api.app import application
from exchange8.api.endpoints import Backend
from exchange8.api.problems import server_log
from exchange8.control import store as control
from exchange8.control.data_directory import Busy, DataDirectory, Whereabouts
from exchange8.domain.config import Config, Connection
from exchange8.domain.errors import Code, InputError, Refusal, SetupError
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.operations import SetHalt
from exchange8.domain.units import MILLISECOND
from exchange8.feeds.receiver import FeedReceiver
from exchange8.fix.events import LinkEvent
from exchange8.fix.settings import Credentials, initiator_settings
from exchange8.router import store as router
from exchange8.router.core.reference import Reference
from exchange8.router.core.router import Input
from exchange8.router.core.sessions import router_core
from exchange8.runtime.database import Reader
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.servers import Servers
from exchange8.runtime.service import LEASE_NS, WriterService
from exchange8.runtime.sieve import Sieved
from exchange8.runtime.writer import Writer

SCHEMAS = (control.MIGRATIONS, router.MIGRATIONS)
HOST = "127.0.0.1"

_FIRST_TAKEOVER_S = 1  # after this a passive node is announced anyway, and says it is not ready


class Node:
    """A running node. `running` makes one."""

    url: str
    backend: Backend

    def __init__(
        self, config: Config, data: DataDirectory, servers: Servers, stack: AsyncExitStack
    ) -> None:
        self._config = config
        self._data = data
        self._servers = servers
        self._stack = stack  # what was started last is stopped first
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._halts: dict[tuple[str, str], bool] = {}
        self._halts_waiting = asyncio.Event()

    async def wait(self) -> None:
        """Until cancelled, or until a part of the node fails."""
        await asyncio.shield(self._failure)

    async def start(self, port: int, actor: str) -> None:
        config, clock, schema = self._config, time.time_ns, router.SCHEMA
        # Whatever can be wrong with a secret or a certificate is found before anything starts.
        credentials = {
            c.name: initiator_settings(c, config.limits, _credentials(c))
            for c in config.connections
            if c.creds_secret_ref
        }
        contexts = {c.name: venue_context(c) for c in config.connections}
        issuer = Issuer(self._data.path)
        self._stack.enter_context(self._data.announcing(Whereabouts(config.environment)))

        self._stack.push_async_callback(self._servers.stop)
        # It starts in a thread, which a Ctrl-C cannot cancel: the stop has to come after it.
        starting = asyncio.create_task(self._servers.start())
        self._stack.push_async_callback(asyncio.wait, [starting])
        await asyncio.shield(starting)
        reference = Reference(config, await self._store_config(actor))
        url = self._servers.url(schema.name)
        reader = Reader(url, schema.role, config.environment)
        await reader.open()
        self._stack.push_async_callback(reader.close)

        board = QuoteBoard(reference.instruments, config.routing.quote_max_age_ms * MILLISECOND)
        postgres = PostgresStore(url, schema, config.environment, self._data.holder, LEASE_NS)
        store = Sieved(postgres, reader, schema.name, router.ORDER_TABLES[0])
        links = SocketLinks(config.limits)
        new_core = partial(router_core, reference, board, credentials)
        writer: Writer[Input | LinkEvent] = Writer(
            new_core, store, links, clock, config.limits.waiting_work
        )
        service = WriterService(writer, clock, self._servers.revive)
        board.on_change = service.wake
        feeds = [
            FeedReceiver(feed, config.limits, board, clock, partial(self._on_status, feed.name))
            for feed in config.feeds
        ]
        self.backend = Backend(
            reference, service, reader, board, feeds, links.dial_errors, issuer, Policy(), clock
        )

        # The port comes first: a node that cannot be reached to cancel must not start trading.
        http = await self._listen(port)
        self._stack.push_async_callback(store.close)
        writing = asyncio.create_task(service.run())
        self._stack.push_async_callback(lambda: writing)
        self._stack.callback(service.stop)
        self._stack.push_async_callback(links.log_out, service, "the node is stopping")
        for c in config.connections:
            self._spawn(links.dial(service, c, contexts[c.name]))
        for feed in feeds:
            self._spawn(feed.run())
        self._spawn(self._pass_on_halts())
        with suppress(TimeoutError):
            await asyncio.wait_for(service.running.wait(), _FIRST_TAKEOVER_S)
        self._stack.push_async_callback(http.cleanup)  # take no new orders while logging out
        self._stack.enter_context(self._data.announcing(Whereabouts(config.environment, self.url)))

    async def _store_config(self, actor: str) -> int:
        database = await self._servers.connect(control.MIGRATIONS.schema)
        try:
            return await control.store_config(database, self._config, actor)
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

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) and not self._failure.done():
                self._failure.set_exception(error)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        self._stack.push_async_callback(asyncio.wait, [task])
        self._stack.callback(task.cancel)

    def _on_status(self, feed: str, symbol: str, halted: bool) -> None:
        if symbol in self.backend.reference.instruments:
            self._halts[feed, symbol] = halted
            self._halts_waiting.set()

    async def _pass_on_halts(self) -> None:
        """A feed says it once, so each is kept until the router has committed it."""
        service = self.backend.router
        while True:
            await self._halts_waiting.wait()
            await service.running.wait()
            for (feed, symbol), halted in list(self._halts.items()):
                try:
                    await service.ask(SetHalt(symbol, halted, feed))
                except Refusal as refusal:
                    if refusal.code is not Code.SET_ASIDE:  # which is a break, and would be again
                        break
                if self._halts[feed, symbol] == halted:
                    del self._halts[feed, symbol]
            if not self._halts:
                self._halts_waiting.clear()


@asynccontextmanager
async def running(
    config: Config,
    data: DataDirectory,
    port: int,
    actor: str,
    environ: Mapping[str, str] = os.environ,
) -> AsyncIterator[Node]:
    async with AsyncExitStack() as stack:
        stack.enter_context(data.locked())
        node = Node(config, data, Servers(data.path, SCHEMAS, environ), stack)
        await node.start(port, actor)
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


def check_secrets(config: Config) -> None:
    for connection in config.connections:
        venue_context(connection)
        if connection.creds_secret_ref:
            _credentials(connection)


def _credentials(connection: Connection) -> Credentials:
    """The secret is the password; the user name, if the venue wants one, is configuration."""
    password = read_secret(connection.creds_secret_ref or "")
    if not password.isprintable():
        raise InputError(f"secret {connection.creds_secret_ref} holds a control character")
    return Credentials(connection.username or "", password)
