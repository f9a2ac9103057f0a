"""Applies facts to one view's builds: each once, and in order, however many workers there are."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from time import monotonic

import asyncpg
from msgspec import json

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import to_ns
from exchange8.domain.wire_events import Event
from exchange8.domain.wire_views import BuildState
from exchange8.events.catalogue import EVENT_TYPES
from exchange8.events.outboxes import Page
from exchange8.runtime.database import Reader, Snapshot
from exchange8.runtime.tables import SKIPPED
from exchange8.runtime.tasks import is_cancelled
from exchange8.views import builds
from exchange8.views.budget import Budget
from exchange8.views.builds import BuildRow
from exchange8.views.facts import Facts, schema_of, wait_for_any
from exchange8.views.projection import Build, Projection

log = logging.getLogger(__name__)

_GATHER_S = 0.4  # from round to round, so that the fixed cost of one is spread over many facts
_IDLE_S = 2  # how soon it learns what has been asked of it through another node
_RETRY_S = 1
_CONTENDED_S = 0.02
_PAGE_PATIENCE_S = 60
# What may well not happen again. Any other failure of a page would, so it stops the view.
_PASSING = (
    *(OSError, asyncpg.InterfaceError, asyncpg.PostgresConnectionError),
    *(asyncpg.OperatorInterventionError, asyncpg.InsufficientResourcesError),
    asyncpg.TransactionRollbackError,
)


class _Stuck(Exception):
    """The build cannot go on from where it is."""


class Worker:
    def __init__(
        self,
        reader: Reader,
        facts: Facts,
        projection: Projection,
        budget: Budget,
        copied: bool = False,
    ) -> None:
        """If the facts are `copied`, as a stream's are, a build may rightly be ahead of them."""
        self._copied = copied
        self.name = projection.name
        self.projection = projection
        self.reader = reader
        self.facts = facts
        self.budget = budget
        self.trouble = ""  # why its last round failed, which may be that it could store nothing
        self.delay = ""  # the same, for a rebuild
        self._woken = asyncio.Event()

    @property
    def sources(self) -> list[str]:
        wants = self.projection.wants
        return [each for each in self.facts.sources if schema_of(each) in wants]

    def wake(self) -> None:
        self._woken.set()

    async def follow(self) -> None:
        """Keep the live build up to date, until cancelled. It raises nothing."""
        while not is_cancelled():
            self._woken.clear()
            next_s = monotonic() + _GATHER_S
            try:
                row = await self.catch_up()
                self.trouble = ""
            except Exception as error:
                if self.trouble != (trouble := trouble_of(error)):
                    trace = None if isinstance(error, Refusal) else error
                    log.warning("view %s is waiting: %s", self.name, trouble, exc_info=trace)
                self.trouble = trouble
                await asyncio.sleep(_RETRY_S)
                continue
            await wait_for_any(self.facts, {}, max(0, next_s - monotonic()), self._woken)
            places = {} if not row or row.stopped else row.places
            places = {source: places[source] for source in self.sources if source in places}
            await wait_for_any(self.facts, places, _IDLE_S, self._woken)

    async def builds(self) -> list[BuildRow]:
        """There is a live one among them, and each has all its cursors."""
        async with self.reader.snapshot() as database:
            rows = await builds.read(database, self.name)
        kept = (row for row in rows if row.state not in (BuildState.REFUSED, BuildState.DROPPING))
        if rows and all(row.cursors.keys() >= set(self.sources) for row in kept):
            return rows
        async with self.reader.transaction() as database:
            now_ns = self.projection.surroundings.clock()
            await builds.provide(database, self.name, self.sources, now_ns)
            return await builds.read(database, self.name)

    async def catch_up(
        self,
        state: BuildState = BuildState.LIVE,
        ends: Mapping[str, int] | None = None,
        holding: bool = False,
    ) -> BuildRow | None:
        """Bring a build to these facts, or to the latest, unless it stops. Returns it as it is."""
        if ends is None:
            ends = {source: await self.facts.end(source) for source in self.sources}
        while (row := builds.among(await self.builds(), state)) and not row.stopped:
            if await self._bring(row, ends, holding):
                break
            await asyncio.sleep(_CONTENDED_S)
        return row

    async def _bring(self, row: BuildRow, ends: Mapping[str, int], holding: bool) -> bool:
        """False if the build is no longer as `row` has it."""
        cursors = row.cursors
        try:
            for source, end in ends.items():
                if cursors[source].seq > end and not self._copied:
                    await self._check_not_ahead(source, cursors[source].seq)
            while behind := [each for each, end in ends.items() if cursors[each].seq < end]:
                source = min(behind, key=lambda each: cursors[each].time_ns)
                step = self._step(row, source, ends[source], holding)
                # Its holder keeps snapshots of the writers' tables open, so it does not rest.
                if not await (step if holding else self.budget.spend(step)):
                    return False
        except _Stuck as stuck:
            build = f"build {row.number} of view {self.name}"
            log.error("%s has stopped: %s", build, stuck, exc_info=stuck.__cause__)
            async with self.reader.transaction() as database:
                await builds.stop(database, row, source, str(stuck))
            return False
        return True

    async def _step(self, row: BuildRow, source: str, end: int, holding: bool) -> bool:
        """One page. If it fails, then halves of it, so as to stop at the very fact."""
        was = row.cursors[source]
        page = await self._page(source, was.seq, end)
        if page.through == was.seq:
            raise Refusal(Code.UNAVAILABLE, f"fact {was.seq + 1} of {source} has not come yet")
        if quiet := [event for event in page.events if event.seq <= was.quiet_through]:
            page = _cut(page, len(quiet))
        build = Build(row.number, effects=row.state is BuildState.LIVE and not quiet)
        while True:
            moved = was._replace(seq=page.through, time_ns=page.time_ns)
            try:
                async with self.reader.transaction(_PAGE_PATIENCE_S) as database:
                    if not await builds.move(database, row, source, moved, holding):
                        return False
                    await self._apply(database, build, page.events, was.seq)
            except _Stuck:
                if len(page.events) == 1:
                    raise
                page = _cut(page, len(page.events) // 2)
            else:
                row.cursors[source] = moved
                return True

    async def _page(self, source: str, after: int, through: int) -> Page:
        projection, schema = self.projection, schema_of(source)
        wanted, but = [*projection.wants[schema], SKIPPED], projection.ignores.get(schema, ())
        try:
            return await self.facts.page(source, after, wanted, through, but)
        except Refusal as refusal:
            if refusal.code is Code.FACTS_DAMAGED:
                raise _Stuck(f"{refusal}, and run `exchange8 views resume {self.name}`") from None
            raise

    async def _apply(
        self, database: Snapshot, build: Build, events: Sequence[Event], after: int
    ) -> None:
        for event in events:
            if event.event_type == SKIPPED and json.decode(event.payload)["after"] < after:
                raise self._ahead(event.source)
        wanted = [event for event in events if event.event_type != SKIPPED]
        try:
            for kind, version in {(event.event_type, event.schema_version) for event in wanted}:
                if kind in EVENT_TYPES and version != EVENT_TYPES[kind].schema_version:
                    raise ValueError(f"this release does not know version {version} of it")
            if wanted:
                await self.projection.apply(database, build, wanted)
        except Exception as error:
            away = (Code.UNAVAILABLE, Code.OUTCOME_UNKNOWN)
            if (isinstance(error, Refusal) and error.code in away) or isinstance(error, _PASSING):
                raise
            first = wanted[0]
            raise _Stuck(
                f"it cannot apply fact {first.seq} of {first.source}, {first.event_type} "
                f"({trouble_of(error)}). Put that right, and run `exchange8 views resume "
                f"{self.name}` or `exchange8 rebuild {self.name}`"
            ) from error

    async def _check_not_ahead(self, source: str, seq: int) -> None:
        """Another worker may have seen later facts than we have, so look for its last one."""
        if (await self._page(source, seq - 1, seq)).through != seq:
            raise self._ahead(source)

    def _ahead(self, source: str) -> _Stuck:
        return _Stuck(
            f"it has applied facts that {source} has lost in a restore; "
            f"run `exchange8 rebuild {self.name}`"
        )


def _cut(page: Page, count: int) -> Page:
    last = page.events[count - 1]
    return Page(page.events[:count], last.seq, to_ns(last.time))


def trouble_of(error: Exception) -> str:
    """One line, which PostgreSQL can store."""
    if isinstance(error, Refusal):
        return error.detail
    return ascii(f"{type(error).__name__}: {error}".splitlines()[0][:200])[1:-1]
