"""Puts a new version of the configuration in force: by a reload, an import, or another node's."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import cast

from msgspec import Struct

from exchange8.access.entrance import refuse_an_entrance, refuse_another_entrance
from exchange8.api.backend import Backend
from exchange8.connections import (
    LEGS_DEPEND_ON,
    Connections,
    Prepared,
    differs,
    prepare,
)
from exchange8.control.config_diff import describe_changes
from exchange8.control.config_file import load_config
from exchange8.control.in_use import Users
from exchange8.control.versions import Versions
from exchange8.domain.config import Config
from exchange8.domain.core import Reconfigured
from exchange8.domain.errors import Code, InputError, Refusal, SetupError
from exchange8.domain.reference import Reference
from exchange8.domain.units import MILLISECOND
from exchange8.domain.wire_admin import Reloaded
from exchange8.domain.wire_imports import ReferenceImport, ReferenceImported
from exchange8.events.bus.credentials import check_bus
from exchange8.peers.member import FIRST, Member, Stopping
from exchange8.peers.messages import NotHere, Packed, pack, unpack
from exchange8.router import reads
from exchange8.router.core import home
from exchange8.router.sharding import refuse_misplaced_sessions
from exchange8.runtime.database import AWAY, Reader
from exchange8.runtime.servers import Servers
from exchange8.runtime.store import StoreError
from exchange8.runtime.tasks import until
from exchange8.views.checks import check_views
from exchange8.views.notices.credentials import check_notices

log = logging.getLogger(__name__)

_FOLLOW_S, _SPREAD_S = 0.1, 3
_LATEST_VERSION = "SELECT max(version) FROM control.config_version"


class _Import(Struct):
    body: Packed
    actor: str


class Configuring:
    """One change at a time, and none once the environment has begun to stop."""

    def __init__(
        self,
        config: Config,
        prepared: Prepared,
        file: Path | None,
        member: Member,
        backend: Callable[[], Backend],
    ) -> None:
        self.prepared = prepared
        self.file = file  # which a reload reads
        self._config = config  # as it was written, when it started
        self._member = member
        self._backend = backend
        self._reloading = asyncio.Lock()
        self._closing = False
        member.handlers[_Import] = self._import_for_a_peer

    async def store(
        self, servers: Servers, routes: Reader, books: Reader | None, actor: str
    ) -> Reference:
        """The configuration that it starts with. The readers are the router's and the broker's."""
        self._reader, self._versions = routes, Versions(servers, Users(routes, books))
        return await self._versions.from_file(self._config, actor, self._refuse_to_strand)

    async def open(self, connections: Connections) -> None:
        async with self._reloading:
            self._connections = connections
            await connections.open(self.prepared)

    async def close(self) -> bool:
        """Once any change in hand is made. Says whether this call was the first."""
        async with self._reloading:
            closing, self._closing = self._closing, True
        return not closing

    async def reload(self, actor: str) -> Reloaded:
        """Apply the file as it now is. If it is refused, nothing has changed."""
        if self.file is None:
            raise Refusal(Code.CONFLICT, "this node was not started from a configuration file")
        backend = self._backend()
        async with self._reconfiguring():
            try:
                config = await asyncio.to_thread(load_config, self.file)
                if backend.tenancy.config_file:  # it is not the home environment
                    refuse_an_entrance(config, self.file)
                refuse_another_entrance(self._config, config, self.file)
                prepared = await asyncio.to_thread(prepare, config)
                await asyncio.to_thread(check_bus, config.bus)
                await asyncio.to_thread(check_notices, config.notices)
                check_views(config.views)
                _refuse_if_fixed(backend.reference.config, config, self.file)
                await self._refuse_to_strand(backend.reference.config, config)
                await self._connections.make_way_for(config)
                # This checks again, now that the sessions in question can take no more legs.
                reference = await self._versions.from_file(config, actor, self._refuse_to_strand)
            except (InputError, Refusal, SetupError, *AWAY) as error:
                await self._connections.open(self.prepared)
                raise _as_refusal(error) from None
            changes = describe_changes(backend.reference.config, reference.config)
            self._adopt(reference, prepared)
            await self._tell_writers()
            await self._connections.open(prepared)
        await self._spread()
        return Reloaded(reference.version, changes)

    async def import_reference(self, body: ReferenceImport, actor: str) -> ReferenceImported:
        """Check instruments, closes or charges and, unless it is a dry run, put them in force."""
        here = partial(self._import_here, body, actor)
        imported = await self._member.at_holder(FIRST, _Import(pack(body), actor), here)
        return cast(ReferenceImported, imported)

    async def _import_for_a_peer(self, asked: _Import) -> ReferenceImported | NotHere:
        body = cast(ReferenceImport, unpack(asked.body))
        if self._member.runs(FIRST):
            with suppress(Stopping):
                return await self._import_here(body, asked.actor)
        return NotHere()

    async def _import_here(self, body: ReferenceImport, actor: str) -> ReferenceImported:
        backend = self._backend()
        async with self._reconfiguring():
            if not backend.router.running.is_set():  # the node that trades would never hear of it
                why = f"this node is not routing ({backend.router.trouble}); retry"
                raise Refusal(Code.UNAVAILABLE, why)
            before = backend.reference
            try:
                imported, reference = await self._versions.from_import(
                    body, actor, before, backend.clock()
                )
            except (InputError, SetupError, *AWAY) as error:
                raise _as_refusal(error) from None
            if reference is not before:
                self._adopt(reference, self.prepared)
                await self._tell_writers()
            if reference.instruments.keys() != before.instruments.keys():
                await self._connections.open(self.prepared)  # the feeds must ask for new symbols
        await self._spread()
        return imported

    async def _spread(self) -> None:
        """Give the other nodes a moment to apply the version in force, before saying that it is."""
        member, version = self._member, self._backend().reference.version
        member.mesh.announce()
        await until(lambda: all(each >= version for each in member.versions.values()), _SPREAD_S)

    async def follow_the_leader(self) -> None:
        """Until cancelled. It is how a reload or an import reaches this node's writers."""
        member, logged = self._member, ""
        while True:
            await asyncio.sleep(_FOLLOW_S)
            leader = member.holder(FIRST)
            if leader and member.versions[leader] > self._backend().reference.version:
                try:
                    await self.catch_up()
                except StoreError as error:
                    if logged != (logged := str(error)) and not self._closing:
                        log.error("%s", error)
                    await asyncio.sleep(_SPREAD_S)

    async def catch_up(self) -> None:
        """A standby runs the latest stored configuration, or else it does not take over."""
        backend = self._backend()
        try:
            async with backend.control.snapshot() as database:
                if await database.fetchval(_LATEST_VERSION) == backend.reference.version:
                    return
            async with self._reconfiguring():
                reference = await self._versions.latest(backend.reference.config)
                config, source = reference.config, f"version {reference.version}"
                _refuse_if_fixed(backend.reference.config, config, source)
                prepared = await asyncio.to_thread(prepare, config)
                await self._connections.make_way_for(config)
                self._adopt(reference, prepared)
                await self._tell_writers()
                await self._connections.open(prepared)
            self._member.mesh.announce()
        except (InputError, Refusal, *AWAY) as error:
            raise StoreError(f"cannot run the latest stored configuration: {error}") from None

    @asynccontextmanager
    async def _reconfiguring(self) -> AsyncIterator[None]:
        """A request can outlast its environment, and would open sockets that nothing closes."""
        async with self._reloading:
            if self._closing:
                raise Stopping(
                    Code.UNAVAILABLE, f"environment {self._config.environment} is stopping"
                )
            yield

    def _adopt(self, reference: Reference, prepared: Prepared) -> None:
        backend = self._backend()
        self.prepared, backend.settings = prepared, prepared.settings
        backend.reference, backend.board.symbols = reference, reference.instruments
        backend.board.max_age_ns = reference.config.routing.quote_max_age_ms * MILLISECOND

    async def _tell_writers(self) -> None:
        for authority in self._backend().essential:  # the matcher has no configuration
            with suppress(Refusal):  # one that is not running applies it when it takes over
                await authority.writer.ask_here(Reconfigured())

    async def _refuse_to_strand(self, before: Config, config: Config) -> None:
        await refuse_misplaced_sessions(self._reader, config)
        after = {connection.name: connection for connection in config.connections}
        async with self._reader.snapshot() as database:
            busy = await reads.sessions_with_live_legs(database)
        mics = [each.home_book and each.home_book.mic for each in (before, config)]
        if home.SESSION in busy and mics[0] != mics[1]:
            raise Refusal(
                Code.CONFLICT,
                "the home book has live legs, which this configuration would strand. Keep it as "
                f"it was until `exchange8 kill --venue {mics[0]}` has ended them",
            )
        for was in before.connections:
            if was.name in busy and differs(was, after.get(was.name), LEGS_DEPEND_ON):
                raise Refusal(
                    Code.CONFLICT,
                    f"{was.name} has live legs, which this configuration would strand. Keep it as "
                    f"it was until `exchange8 kill --venue {was.mic}` has ended them",
                )


def _refuse_if_fixed(running: Config, config: Config, source: object) -> None:
    before = _fixed_at_start(running)
    for key, value in _fixed_at_start(config).items():
        if value != before[key]:
            raise InputError(f"{source}, {key}: changing this needs a restart")


def _fixed_at_start(config: Config) -> dict[str, object]:
    book = config.home_book
    return {
        "environment": config.environment,
        "limits": config.limits,
        "shards": config.shards,
        "brokerage.enabled": config.brokerage.enabled,
        "clearing.enabled": config.clears,
        "clearing.depository": config.clearing.depository,
        "clearing.bank": config.clearing.bank,
        "home_book (its mic, partitions and snapshot_every)": book
        and (book.mic, book.partitions, book.snapshot_every),
    }


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, InputError):
        return Refusal(Code.REQUEST_INVALID, str(error))
    away = Refusal(Code.UNAVAILABLE, "the database is not answering; retry")
    return error if isinstance(error, Refusal) else away
