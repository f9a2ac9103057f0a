"""How an authority describes its tables, and the ones that every authority has."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import cached_property
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct

from exchange8.domain.core import Assignment, Break, Resolution, Row
from exchange8.domain.restoration import Restoration
from exchange8.fix.rows import LoggedMessage, SessionRow


class Write(Enum):
    APPEND = auto()  # a second row with the same key is an error
    UPSERT = auto()
    ONCE = auto()  # a second row with the same key is dropped


class Table(Struct, frozen=True):
    """Its columns are `env_id`, `partition`, and then the fields of `row`."""

    name: str
    row: type[Row]
    key: tuple[str, ...]
    write: Write = Write.APPEND
    resident: bool = False  # loaded whole at the start
    found_by: str | None = None  # the column by which a `Key` fetches it
    # A row whose `state` is one of these is live: all that shares its key loads at the start.
    live_states: frozenset[str] = frozenset()
    brings: str | None = None  # another column of a live row, whose key loads at the start too
    bulky: str | None = None  # a column of bytes that can be large enough to slow a commit


class OutboxRow(Struct, frozen=True, gc=False):
    seq: int
    stream_family: str
    event_type: str
    schema_version: int
    correlation_id: str
    causation_id: str
    time_ns: int
    payload: object


In = TypeVar("In")
AsInput = Callable[[OutboxRow], In | None]  # None for a fact that is not the reader's business

# The first fact after a restore, and the only one that a gap comes before. Its payload has `after`,
# the last fact that the outbox held: any that a reader has had beyond that are lost.
SKIPPED = "exchange8:writer:outbox:skipped"


class Cursor(Struct, frozen=True):
    """How far this writer has read another's outbox."""

    source: str
    seq: int


class AuditRow(Struct, frozen=True):
    seq: int
    time_ns: int
    entry: bytes  # JSON, kept as the very bytes that were hashed
    hash: bytes  # SHA-256 of the hash before it, the time and the entry


WRITER_TABLES = (
    Table("outbox", OutboxRow, ("seq",)),
    Table("inbox_cursor", Cursor, ("source",), Write.UPSERT, resident=True),
    Table("audit_journal", AuditRow, ("seq",)),
    Table("break", Break, ("kind", "subject"), Write.ONCE),
    Table("break_resolution", Resolution, ("kind", "subject"), Write.ONCE),
    Table("break_assignment", Assignment, ("kind", "subject"), Write.UPSERT),
    Table("restoration", Restoration, ("name",), Write.UPSERT, resident=True),
)

FIX_TABLES = (
    Table("fix_session", SessionRow, ("session",), Write.UPSERT, resident=True),
    Table("fix_message", LoggedMessage, ("session", "position"), found_by="page"),
)


class Schema:
    """One authority's tables."""

    def __init__(self, name: str, tables: Iterable[Table]) -> None:
        self.name = name
        self.tables = (*WRITER_TABLES, *tables)
        self.positions = {table.row: n for n, table in enumerate(self.tables)}
        if len(self.positions) < len(self.tables):
            raise ValueError(f"a row's type picks its table, and two tables of {name} share one")
        self.keys: list[Callable[[Row], object]] = [attrgetter(*table.key) for table in self.tables]
        self.upserted = {n for n, table in enumerate(self.tables) if table.write is Write.UPSERT}
        self.bulky = [(n, attrgetter(t.bulky)) for n, t in enumerate(self.tables) if t.bulky]

    @property
    def role(self) -> str:
        return service_role(self.name)

    @cached_property
    def fetched(self) -> list[Table]:
        return [table for table in self.tables if table.found_by]

    @cached_property
    def loaded(self) -> list[Table]:
        return [table for table in self.tables if table.resident or table.found_by]

    @cached_property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys(table.found_by for table in self.tables if table.found_by))

    def sort(self, rows: Iterable[Row]) -> dict[int, list[Row]]:
        """Rows by their table's position, with one final row for each key that is upserted."""
        by_type: dict[type[Row], list[Row]] = defaultdict(list)
        for row in rows:
            by_type[type(row)].append(row)
        found = {self.positions[kind]: group for kind, group in by_type.items()}
        for n in self.upserted.intersection(found):
            group = found[n]
            found[n] = list(dict(zip(map(self.keys[n], group), group, strict=True)).values())
        return found

    def bulk(self, groups: dict[int, list[Row]]) -> int:
        """The bytes in the bulky columns of rows that have been sorted."""
        return sum([len(column(row)) for n, column in self.bulky for row in groups.get(n, ())])


def service_role(schema: str) -> str:
    return f"exchange8_{schema}_service"
