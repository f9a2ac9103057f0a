"""A node: its database, its HTTP port, and the environments that it runs."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from exchange8.access.entrance import LOOPBACK, Entrance
from exchange8.access.policy import Policy
from exchange8.access.revocations import Revocations
from exchange8.access.tokens import KEY_FILE, Issuer, public_key
from exchange8.api.backend import Backend, Deployment
from exchange8.api.server import listening
from exchange8.assembly import unused_schemas
from exchange8.broker import store as broker
from exchange8.clearing import store as clearing
from exchange8.connections import prepare
from exchange8.control import store as control
from exchange8.control.data_directory import Busy, DataDirectory, Whereabouts
from exchange8.control.tenancies import Tenancies
from exchange8.domain.config import Config
from exchange8.domain.environments import Tenancy
from exchange8.domain.errors import InputError, SetupError
from exchange8.domain.roles import EVERY_ROLE, Roles, role_of
from exchange8.domain.wire_nodes import NodeState
from exchange8.draining import hand_over
from exchange8.environment import Environment, Premises
from exchange8.hosting import Hosting
from exchange8.marketdata import rows as feed
from exchange8.matcher import store as matcher
from exchange8.peers.mesh import Mesh, peer_socket
from exchange8.peers.register import Register
from exchange8.recon.signing import Folder
from exchange8.router import store as router
from exchange8.runtime.collector import collecting_seldom
from exchange8.runtime.servers import URL_VARIABLE, Servers
from exchange8.runtime.tasks import spawn, stop
from exchange8.views import store as views

SCHEMAS = (
    control.MIGRATIONS,
    router.MIGRATIONS,
    broker.MIGRATIONS,
    matcher.MIGRATIONS,
    clearing.MIGRATIONS,
    views.MIGRATIONS,
    feed.MIGRATIONS,
)


class Node(NamedTuple):
    url: str
    deployment: Deployment
    home: Environment

    @property
    def backend(self) -> Backend:
        return self.home.backend

    async def wait(self) -> None:
        """Until cancelled, or until a part of the home environment fails."""
        await self.home.wait()


@asynccontextmanager
async def running(
    config: Config,
    data: DataDirectory,
    port: int,
    actor: str,
    environ: Mapping[str, str] = os.environ,
    file: Path | None = None,
    clock: Callable[[], int] = time.time_ns,
    host: str = LOOPBACK,
    roles: Roles = EVERY_ROLE,
    peer: str | None = None,
) -> AsyncIterator[Node]:
    """`config` is the home environment's, and `file` is where a reload reads it from.

    `peer` is where other nodes reach this one, if not on a free port of `host`.
    """
    name = config.environment
    async with AsyncExitStack() as stack:  # what was started last is stopped first
        stack.enter_context(data.locked())
        stack.enter_context(collecting_seldom())
        servers = Servers(data.path, SCHEMAS, environ, unused_schemas(config))
        mesh = Mesh(data.holder, roles, clock())
        premises = Premises(data, servers, clock, mesh)
        prepared = await asyncio.to_thread(prepare, config)
        home = Environment(premises, config, prepared, Tenancy(environment=name), stack, file)
        external = control.MIGRATIONS.schema in servers.external
        entrance = await asyncio.to_thread(Entrance, config, host, data.path, external, clock)
        if not external and (roles != EVERY_ROLE or peer):
            raise InputError(
                f"--roles and --peer are for nodes that share a database; set {URL_VARIABLE}"
            )
        stack.enter_context(data.announcing(Whereabouts(name)))
        await _start(servers, stack)
        tenancies = Tenancies(await home.control(), clock)
        await tenancies.settle_home()
        if external:  # early, so that a node which is about to drain can wait for this one
            listener = stack.enter_context(peer_socket(peer, entrance.address))
            register = Register(await home.control(kept_for="register"))  # no read holds it up
            keys = await asyncio.to_thread(_public_keys, entrance, data.path)
            joined = mesh.joined(register, listener, data.path, keys, home.fail)
            await stack.enter_async_context(joined)
        await home.build(actor)
        if absent := roles.numbered - set(map(role_of, home.backend.member.seats)):
            raise InputError(f"--roles: the configuration has no {min(absent)}")

        hosting = Hosting(premises, tenancies, home)
        await hosting.refresh()
        revocations = Revocations(home.backend.control, clock)
        await revocations.refresh()
        upkeep = [spawn(work, home.fail) for work in (revocations.run(), *entrance.upkeep())]
        stack.push_async_callback(stop, upkeep)
        deployment = Deployment(
            home=home.backend,
            hosting=hosting,
            mesh=mesh,
            issuer=entrance.issuer,
            revocations=revocations,
            exposed=not entrance.address.is_loopback,
            policy=Policy(),
        )
        # The port comes first: a node that cannot be reached to cancel must not start trading.
        http = await stack.enter_async_context(AsyncExitStack())
        url = await http.enter_async_context(listening(deployment, entrance, port))
        await home.start()
        stack.push_async_callback(hosting.close)
        hosting.open()
        stack.push_async_callback(stop, [spawn(hosting.run(), home.fail)])
        stack.push_async_callback(http.aclose)
        stack.push_async_callback(hand_over, mesh, hosting.backends.values(), hosting.drain)
        stack.enter_context(data.announcing(Whereabouts(name, url)))
        await hosting.settled(*hosting.known)  # one that is slow must not hide the node meanwhile
        mesh.become(NodeState.SERVING)
        yield Node(url, deployment, home)


def _public_keys(entrance: Entrance, data: Path) -> dict[str, str]:
    """The manifests' is made now, or two nodes that had none would each make their own later."""
    folder = Folder(data)
    try:
        keys = {"manifests/key.pem": public_key(folder.key())}
    except OSError as error:
        raise SetupError(f"cannot use {folder.key_file}: {error.strerror}") from None
    issuer = entrance.issuer
    return {KEY_FILE: issuer.public_key, **keys} if isinstance(issuer, Issuer) else keys


async def _start(servers: Servers, stack: AsyncExitStack) -> None:
    stack.push_async_callback(servers.stop)
    # It starts in a thread, which a Ctrl-C cannot cancel: the stop has to come after it.
    starting = asyncio.create_task(servers.start())
    stack.push_async_callback(asyncio.wait, [starting])
    await asyncio.shield(starting)


async def stored_config(data: DataDirectory, environment: str) -> control.Stored:
    """The latest stored version, whether or not a node is running. It creates no database."""
    servers, schema = Servers(data.path, SCHEMAS, os.environ), control.MIGRATIONS.schema
    async with AsyncExitStack() as stack:
        if schema not in servers.external:
            if not servers.private.exists:
                return control.Stored()
            with suppress(Busy):  # the running node has its server up
                stack.enter_context(data.locked())
                stack.push_async_callback(servers.stop)
                await servers.start()
        database = await servers.connect(schema)
        stack.push_async_callback(database.close)
        return await control.latest(database, environment)
