"""One environment's outboxes, for readers that are not writers."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from exchange8.domain.units import to_datetime
from exchange8.domain.wire_events import Event
from exchange8.runtime.archive import History, StoredFact
from exchange8.runtime.database import Reader
from exchange8.runtime.writer import Writer

PAGE_FACTS = 500  # which are worked on without a pause
_POLL_S = 0.05
_BLIND_POLL_S = 0.25  # each of these is a query, for each source and each reader
_NO_END = 2**63 - 1


class Outbox(NamedTuple):
    schema: str
    partition: int
    reader: Reader  # as the relay role
    writer: Writer[Any]


class Page(NamedTuple):
    """The facts that were wanted, out of all those up to one."""

    events: list[Event]
    through: int  # that one's number
    time_ns: int  # and its time


class Outboxes:
    """Readers poll, so however many there are, a writer's commit does nothing more for them."""

    def __init__(self) -> None:
        self._outboxes: dict[str, Outbox] = {}
        self._receivers: dict[str, list[Writer[Any]]] = {}

    @property
    def sources(self) -> Mapping[str, Outbox]:
        """By name, such as `sor/0`."""
        return self._outboxes

    def add(self, outbox: Outbox) -> None:
        self._outboxes[f"{outbox.schema}/{outbox.partition}"] = outbox

    def add_receiver(self, source: str, receiver: Writer[Any]) -> None:
        self._receivers.setdefault(source, []).append(receiver)

    def passed(self, source: str) -> int:
        """The last fact that no writer will read again, even after a restart.

        So it goes by committed cursors, and not by how far a relay has looked.
        """
        receivers = (each.standing or each for each in self._receivers.get(source, ()))
        cursors = (each.cursors.get(source, 0) for each in receivers)
        return min([self._outboxes[source].writer.position.outbox_seq, *cursors])

    async def read(self, source: str, after: int, limit: int = PAGE_FACTS) -> list[Event]:
        """The next facts, in order. Their numbers have no gap, except after a restore.

        Old ones come from the archive. A page ends at about 1 MiB, so only an empty one means
        that there are no more. A fact that is lost or damaged raises `Damaged`, a Refusal.
        """
        schema, partition, reader, _ = self._outboxes[source]
        async with reader.snapshot() as database:
            facts = await History(schema, partition).read(database, after, limit)
        return events_of(reader.environment, source, facts)

    async def page(
        self,
        source: str,
        after: int,
        wanted: Collection[str],
        through: int | None = None,
        but: tuple[str, ...] = (),
    ) -> Page:
        """As `read`, but PostgreSQL passes over the facts that are not wanted."""
        return await read_page(self._outboxes[source].reader, source, after, wanted, through, but)

    async def start(self, source: str) -> int:
        """The number before the oldest fact that retention has kept."""
        schema, partition, reader, _ = self._outboxes[source]
        async with reader.snapshot() as database:
            return await History(schema, partition).disposed_end(database)

    async def end(self, source: str) -> int:
        """The number of the last fact that has been committed."""
        schema, partition, reader, writer = self._outboxes[source]
        if writer.active:
            return writer.position.outbox_seq
        async with reader.snapshot() as database:
            return await History(schema, partition).end(database)

    async def wait(self, source: str, after: int) -> None:
        """Until there may be more. While no node is known to write, only asking can tell."""
        writer = self._outboxes[source].writer
        await asyncio.sleep(_POLL_S if writer.standing else _BLIND_POLL_S)
        while (standing := writer.standing) and standing.position.outbox_seq <= after:
            await asyncio.sleep(_POLL_S)


async def read_page(
    reader: Reader,
    source: str,
    after: int,
    wanted: Collection[str],
    through: int | None,
    but: tuple[str, ...],
) -> Page:
    """Of the outbox with that name, or its archive."""
    schema, _, partition = source.partition("/")
    async with reader.snapshot() as database:
        facts, last, time_ns = await History(schema, int(partition)).sift(
            database, after, _NO_END if through is None else through, wanted, PAGE_FACTS, but
        )
    return Page(events_of(reader.environment, source, facts), last, time_ns)


def events_of(environment: str, source: str, facts: list[StoredFact]) -> list[Event]:
    return [
        Event(
            *(fact.event_type, environment, source, fact.seq),
            f"{environment}/{source}/{fact.seq}",
            *(fact.schema_version, fact.correlation_id, fact.causation_id),
            *(to_datetime(fact.time_ns), fact.payload),
        )
        for fact in facts
    ]
