"""What a view must say for itself. Cursors, lag, rebuilding and reconciling are done for it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from exchange8.domain.reference import Reference
from exchange8.domain.wire_events import Event
from exchange8.domain.wire_views import Difference
from exchange8.runtime.database import Snapshot

MOST_DIFFERENCES = 100  # that a comparison need return


class Surroundings(NamedTuple):
    """All that a projection is given. It may run in a process that has no node."""

    environment: str
    reference: Callable[[], Reference]  # as it now is
    clock: Callable[[], int]
    data: Path


class Build(NamedTuple):
    number: int  # for the `build` column
    # Whether it may do what a rebuild could not undo, such as queue a notice or open a case.
    # Of all a view's builds, at most one is told so for any fact.
    effects: bool


class Projection(Protocol):
    """Subclass it. One instance serves every build, and a page may be rolled back or go to
    another worker, so keep all state in the tables."""

    name: ClassVar[str]
    # In the `views` schema, without that prefix. Each begins `env_id text, build integer`, as its
    # primary key does, and grants DELETE, which no other table may: that is how a build is dropped.
    tables: ClassVar[Sequence[str]]
    # The event types that it is given, by the schema that publishes them, such as `broker`.
    wants: ClassVar[Mapping[str, Collection[str]]]
    # Likewise by schema, how the correlation ids begin of those among them that it is not given.
    ignores: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    surroundings: Surroundings

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings

    async def apply(self, database: Snapshot, build: Build, events: Sequence[Event]) -> None:
        """Apply a page of facts from one source, in the transaction that moves the build's cursor.

        Each comes once, in its source's order; sources are in no order among themselves. No other
        page of this build is being applied. Use a few statements for the whole page, and take
        well under five seconds. An exception stops this view alone, at the fact that caused it.
        """

    async def compare(
        self, database: Snapshot, build: int, sources: Mapping[str, Snapshot]
    ) -> list[Difference]:
        """How the build's totals differ from the authorities' own tables.

        `sources` has a snapshot of each wanted schema that is in use, and the build has applied
        exactly the facts that those had published. Only here may a projection read their tables.
        A statement has five seconds, so page through what can be large.
        """
