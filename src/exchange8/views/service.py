"""One environment's views, as requests see them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import asyncpg

from exchange8.domain.config_views import ViewsConfig
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import MILLISECOND, to_datetime
from exchange8.domain.wire_views import AsOf, BuildState, BuildView, ViewState, ViewStatus
from exchange8.runtime.database import Reader, Snapshot
from exchange8.views import builds
from exchange8.views.budget import Budget
from exchange8.views.builds import BuildRow
from exchange8.views.facts import Facts
from exchange8.views.lag import BEHIND_NS, Lag, lag_of
from exchange8.views.projection import Projection, Surroundings
from exchange8.views.worker import Worker, trouble_of

_STATUS_PATIENCE_S = 2
_ANNOUNCE_S = 1
_UNKEPT = "no node is keeping the views"


class Live(NamedTuple):
    database: Snapshot
    build: int
    as_of: AsOf


class Views:
    def __init__(
        self,
        reader: Reader,
        facts: Facts,
        surroundings: Surroundings,
        projections: Iterable[type[Projection]],
        usual_batch: Callable[[], float] = float,
        keeper: Callable[[], object] = lambda: True,
    ) -> None:
        """`keeper` gives the node that does the work, if there is one."""
        self._keeper = keeper
        self.reader = reader
        self.facts = facts
        self.surroundings = surroundings
        self.budget = Budget(usual_batch)
        self.projections = {each.name: each(surroundings) for each in projections}
        self.changed = asyncio.Event()  # set when an operator has asked for something
        self._unreadable: dict[str, str] = {}  # by view, why its last read failed
        self._workers = {
            name: Worker(reader, facts, projection, self.budget)
            for name, projection in self.projections.items()
        }

    @property
    def config(self) -> ViewsConfig:
        return self.surroundings.reference().config.views

    @property
    def workers(self) -> list[Worker]:
        """Of the views that this environment has any source for, whether or not they are on."""
        return [worker for worker in self._workers.values() if worker.sources]

    def worker(self, view: str) -> Worker:
        """Of a view that is on."""
        if view not in self._workers:
            why = f"there is no view {view}; there are {', '.join(self._workers)}"
            raise Refusal(Code.NOT_FOUND, why)
        if not self.config.is_on(view):
            raise Refusal(Code.FEATURE_OFF, f"the view {view} is switched off, in [views]")
        return self._workers[view]

    @asynccontextmanager
    async def live(self, view: str, timeout_s: int | None = None) -> AsyncIterator[Live]:
        """A snapshot, the number of the build to read in it, and how fresh that is."""
        worker = self.worker(view)
        try:
            async with self.reader.snapshot(timeout_s) as database:
                row = await builds.in_state(database, view, BuildState.LIVE)
                now_ns = self.surroundings.clock()
                lag = await lag_of(worker, row, now_ns, roughly=True)
                time = to_datetime(now_ns - lag.waited_ns)
                build, places = (row.number, row.places) if row else (1, {})
                yield Live(database, build, AsOf(time, _state(row, lag), build, places))
        except asyncpg.SyntaxOrAccessError as error:  # a table or a column has gone
            self._unreadable[view] = f"it cannot be read ({trouble_of(error)})"
            why = f"the view {view} is damaged ({trouble_of(error)}); see `exchange8 views status`"
            raise Refusal(Code.UNAVAILABLE, why) from error
        self._unreadable.pop(view, None)

    async def catch_up(self) -> None:
        """Until each live build has all that is published now, or has stopped."""
        for worker in self.workers:
            if self.config.is_on(worker.name):
                await worker.catch_up()

    async def announce_sources(self) -> None:
        """Until cancelled. A worker elsewhere learns from the cursors which shards there are."""
        told: set[str] = set()
        while True:
            for worker in self.workers:
                if worker.name in self.config.elsewhere and worker.name not in told:
                    with suppress(Exception):  # its status says what is wrong
                        await worker.builds()
                        told.add(worker.name)
            await asyncio.sleep(_ANNOUNCE_S)

    async def statuses(self) -> list[ViewStatus]:
        """It answers whatever is wrong with the views, and soon."""
        return await asyncio.gather(*(self.status(each.name) for each in self.workers))

    async def status(self, view: str) -> ViewStatus:
        if not self.config.is_on(view):
            return ViewStatus(view, ViewState.OFF, "", 0, 0, [])
        worker, unkept = self._workers[view], "" if self._keeper() else _UNKEPT
        try:
            async with self.reader.snapshot(_STATUS_PATIENCE_S) as database:
                rows = await builds.read(database, view)
            live = builds.among(rows, BuildState.LIVE)
            lag = await lag_of(worker, live, self.surroundings.clock())
            shown = [await _shown(worker, row, unkept) for row in rows]
        except Exception as error:
            return ViewStatus(view, ViewState.BROKEN, trouble_of(error), 0, 0, [])
        unreadable = self._unreadable.get(view)
        state = ViewState.BROKEN if unreadable else _state(live, lag)
        trouble = (live and live.trouble) or unreadable or worker.trouble
        if not trouble and view not in self.config.elsewhere:
            trouble = unkept
        waited_ms = lag.waited_ns // MILLISECOND
        return ViewStatus(view, state, trouble, lag.facts, waited_ms, shown)


def _state(row: BuildRow | None, lag: Lag) -> ViewState:
    if row and row.stopped:
        return ViewState.BROKEN if row.trouble else ViewState.PAUSED
    return ViewState.BEHIND if lag.waited_ns >= BEHIND_NS else ViewState.CURRENT


async def _shown(worker: Worker, row: BuildRow, unkept: str) -> BuildView:
    places = row.places
    waiting = (unkept or worker.delay) if row.state is BuildState.FILLING else ""
    behind = [max(0, await worker.facts.end(s) - places.get(s, 0)) for s in worker.sources]
    return BuildView(
        *(row.number, row.state, sum(places.values()), sum(behind)),
        *(row.trouble or waiting, row.differences, row.started_by, to_datetime(row.started_ns)),
    )
