"""Fixes a window, runs it, opens its breaks, and signs and stores its manifest."""

import asyncio
import logging
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from importlib import metadata
from secrets import token_hex
from typing import Any, Protocol

from msgspec import json
from msgspec.structs import replace

from exchange8.broker.core.ids import shard_in
from exchange8.control import manifests
from exchange8.domain.core import Audit, Break
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.manifests import FORMAT, Manifest, RunView, Signed, Stream, Versions, parts_of
from exchange8.domain.reference import Reference
from exchange8.domain.units import EPOCH, to_datetime, to_ns
from exchange8.recon import custody, flight, signing, streams
from exchange8.recon.comparisons import (
    BROKER,
    CLEARING,
    MATCHER,
    SOR,
    STREAMS,
    Comparison,
    shards_query,
)
from exchange8.recon.findings import MOST_BREAKS, TOO_MANY, Findings
from exchange8.recon.run import Run, ViewDifferences
from exchange8.recon.signing import Folder
from exchange8.runtime.breaks import count_open_breaks, unopened
from exchange8.runtime.database import Reader
from exchange8.runtime.reports import fetch, reporting
from exchange8.runtime.service import WriterService
from exchange8.runtime.tasks import stop

log = logging.getLogger(__name__)

_INSTANT = timedelta(microseconds=1)
_MOST_WAITING = 4
_RUNS_KEPT = 16


class Party(Protocol):
    """An authority, or one partition of it."""

    schema: str
    partition: int
    reader: Reader
    writer: WriterService[Any]


class Reconciler:
    def __init__(
        self,
        parties: Sequence[Party],
        control: Reader,
        folder: Folder,
        reference: Callable[[], Reference],
        clock: Callable[[], int],
        drained: Callable[[], Awaitable[None]],
        views: ViewDifferences,
    ) -> None:
        self._views = views
        self.control = control
        self._parties = parties
        self._readers = {party.schema: party.reader for party in parties}
        self._writers = {(party.schema, party.partition): party.writer for party in parties}
        self._folder = folder
        self._reference = reference
        self._clock = clock
        self._drained = drained
        self._one_at_a_time = asyncio.Lock()
        self._runs: OrderedDict[str, asyncio.Task[RunView]] = OrderedDict()

    def start(self, actor: str, rerun: str | None = None) -> str:
        """It goes on whether or not anybody is waiting. Returns the run's name."""
        if sum(not task.done() for task in self._runs.values()) >= _MOST_WAITING:
            raise Refusal(Code.CONFLICT, f"{_MOST_WAITING} runs are unfinished; wait for them")
        name = token_hex(8)
        task = self._runs[name] = asyncio.create_task(self.reconcile(actor, rerun, name))
        task.add_done_callback(_log_failure)
        if len(self._runs) > _RUNS_KEPT:
            self._runs.popitem(last=False)
        return name

    async def result(self, run: str, wait_s: float | None) -> RunView:
        if (task := self._runs.get(run)) is None:
            raise Refusal(Code.NOT_FOUND, f"this node has no run {run}; look among the manifests")
        await asyncio.wait([task], timeout=wait_s)
        if task.cancelled():
            raise Refusal(Code.UNAVAILABLE, "the node that was reconciling has stopped; run again")
        return task.result() if task.done() else RunView(run)

    async def until_stopped(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await stop([task for task in self._runs.values() if not task.done()])

    async def reconcile(self, actor: str, rerun: str | None = None, name: str = "") -> RunView:
        async with self._one_at_a_time:
            earlier = await self._to_rerun(rerun) if rerun else None
            window = signing.content(earlier) if earlier else await self._next_window(actor)
            async with self.control.snapshot() as database:
                carried = await manifests.deferred_by(database, window.number - 1)
                last = await manifests.find(database)
            latest = max(window.number, last.number if last else 0)
            findings = Findings(self.control, latest, window.differences)
            run = Run(self._readers, self._drained, self._reference(), findings, self._views)
            manifest = await run.over(window, carried)

            # What could not be looked at this time stands as it did.
            unseen = {
                f.subject(name) for f in run.families for name in run.deferred.get(f.name, ())
            }
            standing = (each for each in window.differences if each.subject in unseen)
            manifest = replace(manifest, differences=sorted({*findings.differences(), *standing}))
            await self._open_breaks(run, findings, manifest)
            view = RunView(name, "reproduced", manifest, len(unseen))
            if earlier is None:
                view.outcome = "new"
            elif signing.text_of(manifest) != earlier.manifest:
                view.outcome, view.manifest = "superseded", self._superseding(earlier, manifest)
            await self._record(view, run.deferred, actor)
            view.open_breaks = await self._open_counts()
            return view

    async def _next_window(self, actor: str) -> Manifest:
        reference, readers = self._reference(), self._readers
        async with self.control.snapshot() as database:
            last = await manifests.find(database)
            first = last and await manifests.find(database, last.number, 1)
        signed = first and json.decode(first.signed, type=Signed)
        before = signing.content(signed) if signed else None
        statements = (
            await custody.latest_statements(readers[CLEARING]) if CLEARING in readers else []
        )
        await flight.landed(readers, self._drained)  # so what came with those is in the window

        running = [f"{party.schema}/{party.partition}" for party in self._parties]
        running += [f"{streams.LEDGER}/{n}" for schema, n in self._writers if schema == BROKER]
        # What is committed by now is before the cutoff, even if its node's clock is ahead of ours.
        now = {name: await streams.position(readers, name) for name in running}
        since = before.cutoff if before else EPOCH
        cutoff = max(since, to_datetime(self._clock())) + _INSTANT
        await self._mark(Audit(actor, "reconcile:cut", cutoff.isoformat()))
        ends = {each.name: each.through for each in before.streams} if before else {}
        for name in running:
            now[name] = max(now[name], await streams.position(readers, name, to_ns(cutoff)))
        calendar = reference.calendar_for("")
        return Manifest(
            environment=reference.config.environment,
            number=before.number + 1 if before else 1,
            previous=signing.hash_of(signed) if signed else None,
            zone=calendar.zone,
            calendar=calendar.market,
            business_date=calendar.date_at(to_ns(cutoff)),
            since=since,
            cutoff=cutoff,
            versions=Versions(FORMAT, metadata.version("exchange8"), reference.version),
            streams=[Stream(n, ends.get(n, 0), end) for n, end in sorted((ends | now).items())],
            statements=statements,
        )

    async def _mark(self, audit: Audit) -> None:
        """Once a writer has committed this, it has committed all that it did before the cutoff."""
        for party in self._parties:
            # A node goes on without a partition of the home book, which then writes nothing.
            with suppress(*[Refusal] if party.schema == MATCHER else []):
                await party.writer.ask(audit)

    async def _to_rerun(self, name: str) -> Signed:
        async with self.control.snapshot() as database:
            stored = await manifests.find(database, parts_of(name)[0])
        if stored is None:
            raise Refusal(Code.NOT_FOUND, f"there is no manifest {name}")
        if not self._writers[SOR, 0].running.is_set():
            raise Refusal(Code.UNAVAILABLE, "no leading node answered; see `exchange8 nodes`")
        signed = json.decode(stored.signed, type=Signed)
        for stream in signing.content(signed).streams:
            schema = streams.schema_of(stream.name)
            if stream.through != stream.after and schema not in self._readers:
                why = f"{name} covers the {schema}, which is now switched off"
                raise Refusal(Code.CONFLICT, why)
        return signed

    def _superseding(self, earlier: Signed, manifest: Manifest) -> Manifest:
        versions = replace(manifest.versions, exchange8=metadata.version("exchange8"))
        revision, supersedes = manifest.revision + 1, signing.hash_of(earlier)
        return replace(manifest, revision=revision, supersedes=supersedes, versions=versions)

    async def _open_breaks(self, run: Run, findings: Findings, manifest: Manifest) -> None:
        await findings.remember()
        now_ns = self._clock()
        # A kind that has no comparison now is that of a break which an earlier run opened.
        found = findings.breaks(now_ns)
        for comparison in run.comparisons:
            await self._open(comparison, [each for each in found if each.kind == comparison.kind])
        if not manifest.complete:
            window = f"M{manifest.number}"
            detail = (
                f"a run opens at most {MOST_BREAKS} breaks, and this one found more. "
                f"`exchange8 reconcile --rerun {window}` goes on to the next"
            )
            subject = f"{window}@{len(manifest.differences)}"
            await self._open(STREAMS, [Break(TOO_MANY, subject, detail, now_ns)])

    async def _open(self, comparison: Comparison, breaks: Sequence[Break]) -> None:
        """Each with the shard of the comparison's owner that has its subject, or the first."""
        if not breaks:
            return
        schema = comparison.owner
        async with reporting(self._readers[schema]) as database:
            new = await unopened(database, schema, breaks)
            names = [each.subject.rpartition("@")[0] for each in new]
            shards = {name: shard_in(name) if schema == BROKER else 0 for name in names}
            if keepers := shards_query(comparison):
                shards.update(map(tuple, await fetch(database, keepers.query, names)))
        kept: dict[int, list[Break]] = defaultdict(list)
        for each, name in zip(new, names, strict=True):
            kept[shards[name] if (schema, shards[name]) in self._writers else 0].append(each)
        for shard, its in kept.items():
            await self._writers[schema, shard].ask_all(its)

    async def _record(self, view: RunView, deferred: manifests.Deferred, actor: str) -> None:
        manifest = view.manifest
        assert manifest
        signed = signing.sign(manifest, await asyncio.to_thread(self._folder.key))
        if view.outcome != "reproduced":
            stored = manifests.Stored(manifest.number, manifest.revision, json.encode(signed))
            async with self.control.transaction() as database:
                if not await manifests.add(database, stored, deferred):
                    raise Refusal(Code.CONFLICT, f"another node stored {manifest.name}; run again")
        await asyncio.to_thread(self._folder.keep, signed)
        audit = Audit(
            actor, f"reconcile:{view.outcome}", manifest.name, after=signing.hash_of(signed)
        )
        await self._writers[SOR, 0].ask(audit)

    async def _open_counts(self) -> dict[str, int]:
        counts = Counter[str]()
        for schema, reader in self._readers.items():
            async with reader.snapshot() as database:
                counts.update(await count_open_breaks(database, schema))
        return dict(sorted(counts.items()))


def _log_failure(task: asyncio.Task[RunView]) -> None:
    if not task.cancelled() and (error := task.exception()):
        trace = None if isinstance(error, Refusal) else error
        log.error("reconciling stopped: %s", error, exc_info=trace)
