"""Puts the other authorities around a node's router, and joins their outboxes."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

from exchange8.api.backend import Authority, Backend, ClearingParts
from exchange8.api.relations import listed_traders
from exchange8.api.troubles import tell_of_providers, troubles_of
from exchange8.api.writer_observer import WriterObserver
from exchange8.authorities import Authorities
from exchange8.broker import inbox as broker_inbox
from exchange8.broker import store as broker
from exchange8.broker_shards import add_brokers
from exchange8.clearing import inbox as clearing_inbox
from exchange8.clearing import store as clearing
from exchange8.clearing.core.clearing import Clearing
from exchange8.clearing.office import Office
from exchange8.control.shadow_log import ShadowLog
from exchange8.domain.config import Config
from exchange8.end_of_day import EndOfDay
from exchange8.events.archiver import Archiver
from exchange8.events.bus.credentials import check_bus
from exchange8.events.bus.service import Bus
from exchange8.evidence.retention import Retention, Schemas
from exchange8.matcher import inbox as matcher_inbox
from exchange8.matcher import store as matcher
from exchange8.matcher_partitions import add_partitions
from exchange8.providers.configured import check_providers, providers_for
from exchange8.recon.leader import Leader
from exchange8.recon.reconciler import Reconciler
from exchange8.recon.signing import Folder
from exchange8.router import inbox as router_inbox
from exchange8.router import store as router
from exchange8.runtime.tables import AsInput
from exchange8.views.notices.credentials import check_notices
from exchange8.views.notices.service import Host, Notices
from exchange8.views.surveillance.watcher import Watcher
from exchange8.views.upkeep import Upkeep

_INBOXES: dict[str, Callable[[int, str, int], AsInput[Any] | None]] = {
    router.SCHEMA.name: router_inbox.reading,
    broker.SCHEMA.name: broker_inbox.reading,
    matcher.SCHEMA.name: matcher_inbox.reading,
    clearing.SCHEMA.name: clearing_inbox.reading,
}


def unused_schemas(config: Config) -> list[str]:
    wanted = {
        broker.SCHEMA: config.brokerage.enabled,
        clearing.SCHEMA: config.clears,
        matcher.SCHEMA: config.home_book,
    }
    return [schema.name for schema, setting in wanted.items() if not setting]


async def assemble(authorities: Authorities, backend: Backend, data: Path) -> None:
    config = backend.reference.config
    if config.brokerage.enabled:
        await add_brokers(authorities, backend)
    if config.clears:
        await _add_clearing(authorities, backend, data)
    if config.home_book:
        await add_partitions(authorities, backend, config.home_book)
    await _join(authorities, backend.authorities)
    upkeep = Upkeep(
        backend.views, backend.readers, backend.member.keeps_views, backend.journal.record
    )
    authorities.also_run(upkeep.run)
    authorities.also_run(backend.views.announce_sources)
    watcher = Watcher(backend.views, backend.feed_reader, backend.metrics.registry)
    authorities.also_run(partial(watcher.run, backend.member.keeps_views))
    reconciler = backend.reconciling = Reconciler(
        backend.authorities,
        backend.control,
        Folder(data, config.environment),
        lambda: backend.reference,
        backend.clock,
        backend.drained,
        upkeep.differences,
    )
    authorities.also_run(reconciler.until_stopped)
    traders = partial(listed_traders, backend)
    authorities.also_run(ShadowLog(backend.policy, backend.control, traders, backend.clock).run)
    await _add_bus(authorities, backend)
    retention = backend.retention = Retention(
        Schemas(backend.readers, backend.control, backend.views.reader, backend.feed_reader),
        *(backend.outboxes, backend.journal, lambda: backend.reference.config),
    )
    authorities.also_run(retention.run)
    pipeline = backend.pipeline
    pipeline.retention.holds = retention.held_of_the_feed
    for work in pipeline.recorder.run, pipeline.keep_trimmed, pipeline.publisher.run:
        authorities.also_run(work)
    await _add_notices(authorities, backend)
    archiver = Archiver(
        backend.outboxes, backend.readers, lambda: backend.reference.config.archive, backend.clock
    )
    authorities.also_run(archiver.run)


async def _add_bus(authorities: Authorities, backend: Backend) -> None:
    await asyncio.to_thread(check_bus, backend.reference.config.bus)
    bus = backend.bus = Bus(
        lambda: backend.reference.config.bus,
        backend.router.running.is_set,
        *(backend.outboxes, backend.readers, backend.control, backend.metrics, backend.clock),
    )
    authorities.also_run(bus.run)
    authorities.also_run(bus.keep_gauges)


async def _add_notices(authorities: Authorities, backend: Backend) -> None:
    await asyncio.to_thread(check_notices, backend.reference.config.notices)
    host = Host(
        backend.router.running.is_set,
        lambda: backend.router.writer.restoration.since_ns,
        backend.readers,
        partial(troubles_of, backend),
    )
    backend.notices = Notices(backend.views, host, backend.journal, backend.metrics)
    authorities.also_run(backend.notices.run)


async def _add_clearing(authorities: Authorities, backend: Backend, data: Path) -> None:
    name = clearing.SCHEMA.name
    observer = WriterObserver(backend.metrics, name, logging.getLogger("exchange8.clearing"))
    authority = await authorities.add(
        clearing.SCHEMA, lambda: Clearing(backend.reference.config), observer
    )
    backend.authorities.append(authority)

    def today() -> date:
        return backend.reference.date_at("", backend.clock())

    await asyncio.to_thread(check_providers, backend.reference.config)  # Vault may be slow
    providers = await authorities.enter(providers_for(backend.reference.config, data, today))
    office = Office(authority.writer, authority.reader, providers, today)

    leader = Leader(backend.member, lambda: backend.reconciler)
    end_of_day = EndOfDay(backend, office, leader.reconcile)
    addresses = {role: provider.address for role, provider in providers.items()}
    backend.clearing = ClearingParts(office, end_of_day.run, addresses)
    tell_of_providers(backend.member, office)
    authorities.also_run(
        lambda: office.run(lambda: backend.reference.config.clearing.poll_ms / 1000)
    )
    authorities.also_run(end_of_day.until_stopped)


async def _join(authorities: Authorities, writers: Sequence[Authority[Any]]) -> None:
    for receiver, sender in permutations(writers, 2):
        reading = _INBOXES[receiver.schema]
        if as_input := reading(receiver.partition, sender.schema, sender.partition):
            # Nobody waits for clearing, so it reads in large batches and costs an order little.
            leisurely = receiver.schema == clearing.SCHEMA.name
            await authorities.relay(sender, receiver, as_input, leisurely)
