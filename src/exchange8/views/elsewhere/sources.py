"""Where a worker gets its facts when it has no node: the stream, the outboxes, or both."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from time import monotonic

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import to_ns
from exchange8.domain.wire_events import Event
from exchange8.events.outboxes import Page, read_page
from exchange8.runtime.archive import History, sifted
from exchange8.runtime.database import Reader
from exchange8.views.elsewhere.stream import Gap, Stream
from exchange8.views.facts import partition_of, schema_of

log = logging.getLogger(__name__)

_POLL_S = 0.1
_QUIET_S = 2  # after which a stream that brings nothing new is checked against the outbox
# A restore makes the numbers jump by more than this, and the stream still has the facts that it
# lost. So a worker that is this far behind reads the outbox, which is also the quicker.
_FAR_FACTS = 1_000_000


class StoredFacts:
    """Outboxes and their archives, read with no writer at hand."""

    def __init__(self, readers: Mapping[str, Reader]) -> None:
        """By source, and as the relay role."""
        self.sources = readers

    async def page(
        self,
        source: str,
        after: int,
        wanted: Collection[str],
        through: int | None = None,
        but: tuple[str, ...] = (),
    ) -> Page:
        return await read_page(self.sources[source], source, after, wanted, through, but)

    async def end(self, source: str) -> int:
        async with self.sources[source].snapshot() as database:
            return await _history(source).end(database)

    async def wait(self, source: str, after: int) -> None:
        await asyncio.sleep(_POLL_S)


class StreamedFacts:
    """The stream's facts. What it lacks comes from the outbox, if `stored` has that source."""

    def __init__(self, sources: Collection[str], stream: Stream, stored: StoredFacts) -> None:
        self.sources = sources
        self._stream = stream
        self._stored = stored
        self._ends: dict[str, tuple[int, float]] = {}  # the stream's, and since when
        self._vetted: dict[str, int] = {}  # on which connection the stream was seen to be ours
        self._told: dict[str, str] = {}

    async def page(
        self,
        source: str,
        after: int,
        wanted: Collection[str],
        through: int | None = None,
        but: tuple[str, ...] = (),
    ) -> Page:
        can_fall_back = source in self._stored.sources
        if can_fall_back and through and through - after > _FAR_FACTS:
            return await self._stored.page(source, after, wanted, through, but)
        try:
            if facts := await self._facts(source, after, through):
                self._tell(source, "")
                return Page(sifted(facts, wanted, but), facts[-1].seq, to_ns(facts[-1].time))
        except Gap:
            if not can_fall_back:
                self._stream.forget(source)
                raise _lost(source, after + 1) from None
            self._tell(source, "the stream has a gap")
        except Refusal as refusal:
            if not can_fall_back:
                raise
            self._tell(source, refusal.detail)
        if can_fall_back:
            return await self._stored.page(source, after, wanted, through, but)
        return Page([], after, 0)

    async def end(self, source: str) -> int:
        """The stream's may be short of the outbox's, and even of a cursor that the node moved."""
        can_fall_back = source in self._stored.sources
        try:
            end = last.seq if (last := await self._last(source)) else 0
        except Refusal as refusal:
            if not can_fall_back:
                raise
            self._tell(source, refusal.detail)
            return await self._stored.end(source)
        was, since_s = self._ends.get(source, (end, -_QUIET_S))
        self._ends[source] = end, since_s if end == was else monotonic()
        # Its last fact may be a dead letter, or the bus may have stopped.
        if can_fall_back and end == was and monotonic() - since_s >= _QUIET_S:
            with suppress(Refusal):
                return await self._stored.end(source)
        return end

    async def wait(self, source: str, after: int) -> None:
        await asyncio.sleep(_POLL_S)

    async def _facts(self, source: str, after: int, through: int | None) -> list[Event]:
        if self._vetted.get(source) != self._stream.closings:
            await self._last(source)
        facts = await self._stream.facts(source, after)
        return [fact for fact in facts if through is None or fact.seq <= through]

    async def _last(self, source: str) -> Event | None:
        """A stream that is left from another database has the same numbers, for other facts."""
        last = await self._stream.last(source)
        if last and source in self._stored.sources:
            if self._vetted.get(source) == self._stream.closings:
                return last
            ours = await self._stored.page(source, last.seq - 1, (), last.seq)
            if (ours.through, ours.time_ns // 1000) != (last.seq, to_ns(last.time) // 1000):
                why = f"the stream has a fact {source}/{last.seq} that the database does not"
                raise Refusal(Code.UNAVAILABLE, f"{why}; see `exchange8 bus status`")
        self._vetted[source] = self._stream.closings
        return last

    def _tell(self, source: str, why: str) -> None:
        if why != self._told.get(source, ""):
            self._told[source] = why
            if why:
                log.warning("reading %s from its outbox: %s", source, why)
            else:
                log.info("reading %s from the stream again", source)


def _history(source: str) -> History:
    return History(schema_of(source), partition_of(source))


def _lost(source: str, seq: int) -> Refusal:
    return Refusal(
        Code.FACTS_DAMAGED,
        f"the stream lacks fact {seq} of {source}, which is a dead letter or has aged out, and "
        "its worker cannot reach the outbox. Rebuild the view, or else give the worker the "
        "outbox's database",
    )
