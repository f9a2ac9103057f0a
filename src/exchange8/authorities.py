"""Builds a node's writers, each over its own schema, and the relays between them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any, TypeVar

from exchange8.api.backend import Authority, writer_name
from exchange8.api.matcher_observer import MatcherObserver
from exchange8.broker import store as broker
from exchange8.control import store as control
from exchange8.domain.config import Config
from exchange8.domain.core import Core
from exchange8.domain.errors import Refusal
from exchange8.domain.restoration import Restoration
from exchange8.domain.roles import role_of
from exchange8.events.outboxes import Outbox, Outboxes
from exchange8.matcher import store as matcher
from exchange8.matcher.core.matcher import Input as MatcherInput
from exchange8.matcher.core.matcher import Matcher
from exchange8.matcher.journal import Journalled
from exchange8.peers import outdated
from exchange8.peers.member import Member
from exchange8.router import store as router
from exchange8.runtime.brake import Brake
from exchange8.runtime.database import RELAY_ROLE, Reader
from exchange8.runtime.lead import FollowingStore, Lead, LeadingStore
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.map_fence import MapFence
from exchange8.runtime.metrics import Metrics
from exchange8.runtime.observed import Observed, Observer
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.relay import Relay
from exchange8.runtime.rewinds import latest_restoration
from exchange8.runtime.servers import Servers
from exchange8.runtime.service import LEASE_NS, Intake, WriterService
from exchange8.runtime.sieve import Sieved
from exchange8.runtime.store import Store, StoreError
from exchange8.runtime.tables import OutboxRow, Schema, Table, service_role
from exchange8.runtime.tasks import Work, spawn, stop, until
from exchange8.runtime.vigil import Kept
from exchange8.runtime.writer import Writer

In = TypeVar("In")
T = TypeVar("T")

_LAST_BATCHES_S = 1
_LONGEST_CHAIN = 4  # a trade goes from the matcher by two routers to clearing and the broker


class Authorities:
    """Nothing that it builds runs until `start`. Whatever it opens, the stack closes.

    It builds every writer, and runs those among the node's roles. The first of those leads the
    others, and calls `catch_up` before it takes over from another node.
    """

    def __init__(
        self,
        config: Config,
        servers: Servers,
        member: Member,
        metrics: Metrics,
        stack: AsyncExitStack,
        catch_up: Callable[[], Awaitable[None]],
        clock: Callable[[], int],
        home: Lead | None = None,
    ) -> None:
        self._config = config
        self._servers = servers
        self._member = member
        self._metrics = metrics
        self._stack = stack
        self._clock = clock
        self._others: list[Callable[[], Work]] = []
        self._catch_up = catch_up
        self._first = ""  # the name of the writer that leads
        self._running = AsyncExitStack()
        self._restoration = Restoration()
        self._schemas: dict[str, Reader] = {}  # those that have a writer
        why_outdated = partial(outdated.by_the_database, member.seats, self._schemas)
        holder = member.mesh.own.name
        fence = MapFence(self._schemas, config.shards, holder, why_outdated, self._turned_off)
        self._lead = Lead(
            self._prepare_to_lead,
            lambda: member.barred or fence.outdated,
            lambda source: member.is_orphan(source, self._first),
            fence,
            home,
        )
        self._readers: dict[tuple[str, str, str], Reader] = {}
        self._writers: list[tuple[WriterService[Any], Store]] = []
        self.outboxes = Outboxes()
        self._relays: list[Relay[Any]] = []

    @property
    def lead(self) -> Lead | None:
        """None if the node has the role of none of these writers."""
        return self._lead if self._first else None

    async def reader(self, schema: str, role: str, kept_for: str = "") -> Reader:
        if (reader := self._readers.get((schema, role, kept_for))) is None:
            reader = Reader(self._servers.url(schema), role, self._config.environment)
            await reader.open()
            self._stack.push_async_callback(reader.close)
        return self._readers.setdefault((schema, role, kept_for), reader)

    async def add(
        self,
        schema: Schema,
        new_core: Callable[[], Core[In]],
        observer: Observer,
        sieved: Table | None = None,
        shard: int = 0,
        around: Callable[[PostgresStore, Store], Store] | None = None,
    ) -> Authority[In]:
        """`sieved` is the table in which each new request would otherwise be looked for."""
        bare = self._bare(schema, shard)
        store = self._observed(self._kept(bare, schema, shard), schema, shard, observer)
        if sieved:
            reader = await self.reader(schema.name, schema.role)
            store = Sieved(store, reader, schema.name, sieved, shard)
        return await self._add(schema, shard, new_core, around(bare, store) if around else store)

    async def shards(self, schema: Schema, wanted: int) -> range:
        """One that has left the map runs on, since its orders and accounts remember it."""
        reader = await self.reader(schema.name, schema.role)
        return range(max(wanted, await outdated.in_use(schema.name, reader)))

    async def add_partition(self, number: int, snapshot_every: int) -> Authority[MatcherInput]:
        schema, observer = matcher.SCHEMA, MatcherObserver(self._metrics, number)
        kept = self._kept(self._bare(schema, number), schema, number)
        store = self._observed(kept, schema, number, observer)
        journal = Journalled(store, number, snapshot_every, kept)
        return await self._add(schema, number, Matcher, journal)

    async def relay(
        self,
        sender: Authority[Any],
        receiver: Authority[In],
        as_input: Callable[[OutboxRow], In | None],
        leisurely: bool = False,
    ) -> None:
        outbox, source = await self.reader(sender.schema, RELAY_ROLE), sender.writer.writer
        relay = Relay(
            outbox, sender.schema, receiver.writer, as_input, source, sender.partition, leisurely
        )
        self._relays.append(relay)
        self._member.seats[receiver.source].inbound.append((sender.source, relay))
        self.outboxes.add_receiver(sender.source, receiver.writer.writer)
        self._metrics.relay_lag.labels(sender.name, receiver.name).set_function(relay.lag)
        routes = (sender.schema, receiver.schema) == (broker.SCHEMA.name, router.SCHEMA.name)
        if routes and receiver.partition < self._config.shards.routers:
            theirs = receiver.writer.writer, as_input, receiver.reader, receiver.schema
            self.also_run(Brake(sender.writer, sender.source, *theirs, receiver.partition).run)

    async def enter(self, context: AbstractAsyncContextManager[T]) -> T:
        return await self._stack.enter_async_context(context)

    def also_run(self, work: Callable[[], Work]) -> None:
        self._others.append(work)

    async def drained(self) -> None:
        """Until each writer has committed what the others have published, and what that caused."""
        for _ in range(_LONGEST_CHAIN):
            await self._member.drain()

    async def _turned_off(self) -> dict[str, Reader]:
        """Only those that were ever on, so that no other's server can hold up a takeover."""
        schema = control.MIGRATIONS.schema
        return {
            each: await self.reader(each, service_role(each))
            for each in await control.ever_on(await self.reader(schema, service_role(schema)))
            if each not in self._schemas and self._servers.has_place_for(each)
        }

    async def _prepare_to_lead(self) -> None:
        await self._catch_up()
        try:
            self._restoration = await latest_restoration(self._schemas, self._clock())
        except Refusal as refusal:
            raise StoreError(f"cannot compare cursors with outboxes: {refusal}") from None

    def _bare(self, schema: Schema, partition: int) -> PostgresStore:
        url, environment = self._servers.url(schema.name), self._config.environment
        source, member = f"{schema.name}/{partition}", self._member
        place = url, schema, environment, member.mesh.own.name, LEASE_NS, partition
        if self._first or not member.mesh.roles.covers(source):
            return FollowingStore(self._lead, *place)
        self._first = source
        return LeadingStore(self._lead, *place)

    def _kept(self, store: Store, schema: Schema, partition: int) -> Kept:
        url, environment = self._servers.url(schema.name), self._config.environment
        return Kept(store, url, schema, environment, LEASE_NS, partition)

    def _observed(self, kept: Kept, schema: Schema, partition: int, observer: Observer) -> Store:
        return Observed(kept, writer_name(schema.name, partition), self._metrics, observer)

    async def _add(
        self, schema: Schema, partition: int, new_core: Callable[[], Core[In]], store: Store
    ) -> Authority[In]:
        limits, clock = self._config.limits, self._clock
        links = SocketLinks(limits)
        writer = Writer(
            *(new_core, store, links, clock, limits.waiting_work),
            *(lambda: self._restoration, limits.waiting_ms),
        )
        service = WriterService(writer, clock, self._servers.revive)
        self._member.seat(source := f"{schema.name}/{partition}", service, links)
        if self._member.mesh.roles.covers(source):
            self._writers.append((service, store))
        else:
            service.trouble = f"passive: no node is running {role_of(source)}"
        reader = self._schemas[schema.name] = await self.reader(schema.name, schema.role)
        relays = await self.reader(schema.name, RELAY_ROLE)
        self.outboxes.add(Outbox(schema.name, partition, relays, writer))
        return Authority(schema.name, service, reader, links, partition)

    def start(self, on_failure: Callable[[BaseException], None]) -> None:
        stack = self._running
        self._stack.push_async_callback(stack.aclose)
        for service, store in self._writers:
            stack.push_async_callback(store.close)
            stack.push_async_callback(_ended, asyncio.create_task(service.run()))
            stack.push_async_callback(_finish, service)
        works = *(relay.run for relay in self._relays), *self._others
        stack.push_async_callback(stop, [spawn(work(), on_failure) for work in works])

    def take_no_new_work(self) -> None:
        for service, _ in self._writers:
            service.intake = Intake.NO_NEW_WORK

    def route_no_more(self) -> None:
        """What a broker on another node goes on accepting waits for the routers' successors."""
        for name, seat in self._member.seats.items():
            for source, relay in seat.inbound:
                relay.paused = name.startswith("sor/") and source.startswith("broker/")

    async def stop(self) -> None:
        """The leading writer's lease goes last, so that whoever takes it finds the others free."""
        await self._running.aclose()


async def _finish(service: WriterService[Any]) -> None:
    service.intake = Intake.NOTHING
    await until(lambda: not service.writer.queue, _LAST_BATCHES_S)
    service.stop()


async def _ended(task: asyncio.Task[None]) -> None:
    await task
