"""A writer's facts, whether they are still in its outbox or have moved to the archive's blocks.

A block is made, and its facts are deleted, in one transaction. So one snapshot has each fact once.
When their retention ends, the oldest blocks are emptied, and stay in the chain as tombstones.
"""

from bisect import bisect_right
from collections.abc import AsyncIterator, Collection
from hashlib import sha256
from typing import NamedTuple, TypeVar

import asyncpg
from msgspec import MsgspecError, Raw, Struct, json
from msgspec.structs import astuple

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.wire_archive import block_hash
from exchange8.domain.wire_events import Event
from exchange8.runtime.database import Snapshot
from exchange8.runtime.reports import BY_INDEX
from exchange8.runtime.tables import SKIPPED, OutboxRow

BLOCK_FACTS = 1000
PAGE_BYTES = 1 << 20  # of payloads. A page ends with the fact that passes this

# Disposal goes in order, and no setting lets it take what is under a year old.
_BLOCK = """
    SELECT after_seq, last_seq, oldest_ns, newest_ns, previous_hash, hash, facts_hash,
        textsend(facts), facts IS NULL AND (
            greatest(made_at, to_timestamp(newest_ns / 1e9)) > now() - interval '1 year' OR EXISTS (
                SELECT FROM {0}.outbox_block
                WHERE partition = $1 AND last_seq = b.after_seq AND disposed_at IS NULL))
    FROM {0}.outbox_block b WHERE partition = $1 AND last_seq > $2 ORDER BY last_seq LIMIT 1"""
_DISPOSED = """
    SELECT coalesce(max(last_seq), 0) FROM {}.outbox_block
    WHERE partition = $1 AND disposed_at IS NOT NULL"""
_END = """
    SELECT last_seq, hash FROM {}.outbox_block WHERE partition = $1
    ORDER BY last_seq DESC LIMIT 1"""
_PAGE = """
    SELECT seq, stream_family, event_type, schema_version, correlation_id, causation_id, time_ns,
        textsend(payload::text)
    FROM (
        SELECT *, sum(size) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - size AS bytes FROM (
            SELECT *, octet_length(payload::text) AS size FROM {schema}.outbox
            WHERE partition = $1 AND seq > $2 {wanted} ORDER BY seq LIMIT $3) page) running
    WHERE bytes < $4 ORDER BY seq"""
_WANTED = "AND seq <= $5 AND event_type = ANY($6) AND NOT correlation_id ^@ ANY($7)"
_SPAN = """
    SELECT (SELECT count(*) FROM {0}.outbox WHERE partition = $1 AND seq > $2 AND seq <= $3),
        seq, time_ns
    FROM {0}.outbox WHERE partition = $1 AND seq > $2 AND seq <= $3 ORDER BY seq DESC LIMIT 1"""
_LAST = """
    SELECT coalesce((SELECT max(seq) FROM {0}.outbox WHERE partition = $1),
        (SELECT max(last_seq) FROM {0}.outbox_block WHERE partition = $1), 0)"""
_SCANNED_FACTS = 4000  # for one page of wanted ones


class StoredFact(Struct, gc=False):
    """An outbox's row, with its payload as the very bytes that were committed."""

    seq: int
    stream_family: str
    event_type: str
    schema_version: int
    correlation_id: str
    causation_id: str
    time_ns: int
    payload: Raw

    def decoded(self) -> OutboxRow:
        return OutboxRow(*astuple(self)[:-1], json.decode(self.payload))  # type: ignore[call-arg]

    def follows(self, seq: int) -> bool:
        """Whether a reader at `seq` misses nothing by coming to this next."""
        if self.event_type == SKIPPED:
            return json.decode(self.payload, type=dict[str, int])["after"] <= seq
        return self.seq == seq + 1


F = TypeVar("F", StoredFact, Event)


def sifted(facts: list[F], wanted: Collection[str], but: tuple[str, ...]) -> list[F]:
    """As `_WANTED`, for facts that PostgreSQL could not pass over."""
    return [f for f in facts if f.event_type in wanted and not f.correlation_id.startswith(but)]


_read_lines = json.Decoder(StoredFact).decode_lines


class Block(NamedTuple):
    after_seq: int
    last_seq: int
    previous_hash: bytes
    hash: bytes
    facts: list[StoredFact]  # a tombstone has none

    @property
    def is_tombstone(self) -> bool:
        return not self.facts

    def between(self, after: int, through: int) -> list[StoredFact]:
        first, end = (bisect_right(self.facts, n, key=lambda f: f.seq) for n in (after, through))
        return self.facts[first:end]


class Damaged(Refusal):
    def __init__(self, source: str, what: str) -> None:
        cure = "run `exchange8 audit verify`, and put it back from a backup"
        super().__init__(Code.FACTS_DAMAGED, f"the facts of {source} are damaged: {what}; {cure}")
        self.what = what


class Disposed(Damaged):
    """Nothing is wrong, but whoever can do without damaged facts can do without these."""

    def __init__(self, what: str, cure: str, code: Code = Code.FACTS_DISPOSED) -> None:
        Refusal.__init__(self, code, f"{what}; {cure}")
        self.what = what


class History:
    """All that one writer has published. Give each method a snapshot, and not a transaction."""

    def __init__(self, schema: str, partition: int) -> None:
        self.schema = schema
        self.partition = partition
        self.source = f"{schema}/{partition}"

    async def read(self, database: Snapshot, after: int, limit: int) -> list[StoredFact]:
        """The next page. It stops before a fact that is lost, and the page after that raises."""
        page: list[StoredFact] = []
        for fact in await self.found(database, after, limit):
            if not fact.follows(after):
                if page:
                    break
                raise Damaged(self.source, f"fact {after + 1} is missing")
            page.append(fact)
            after = fact.seq
        return page

    async def sift(
        self,
        database: Snapshot,
        after: int,
        through: int,
        wanted: Collection[str],
        limit: int,
        but: tuple[str, ...] = (),
    ) -> tuple[list[StoredFact], int, int]:
        """The next facts of these types, and the number and time of the last that was looked at.

        It leaves out those whose correlation id starts with any of `but`.
        """
        reach = min(through, after + _SCANNED_FACTS)
        facts = await self._page(database, after, limit, PAGE_BYTES, reach, list(wanted), but)
        if len(facts) == limit or sum([len(fact.payload) for fact in facts]) >= PAGE_BYTES:
            reach = facts[-1].seq
        span = await database.fetchrow(_SPAN.format(self.schema), self.partition, after, reach)
        count, last, time_ns = span or (0, after, 0)
        if count and count == last - after:  # none is archived, lost, or skipped by a restore
            return facts, last, time_ns
        try:
            page = [fact for fact in await self.read(database, after, limit) if fact.seq <= through]
        except Disposed as gone:  # waiting will not help, and this is the code that stops a build
            cure = "no view can be built without them. Keep the live build, or put them back"
            raise Disposed(gone.what, cure, Code.FACTS_DAMAGED) from None
        last, time_ns = (page[-1].seq, page[-1].time_ns) if page else (after, 0)
        return sifted(page, wanted, but), last, time_ns

    async def end(self, database: Snapshot) -> int:
        last: int = await database.fetchval(_LAST.format(self.schema), self.partition)
        return last

    async def found(self, database: Snapshot, after: int, limit: int) -> list[StoredFact]:
        """The same, for a reader that counts what is lost for itself."""
        page: list[StoredFact] = []
        room = PAGE_BYTES
        await database.execute(BY_INDEX)
        async for block in self.blocks(database, after):
            for fact in block.between(after, block.last_seq):
                fact.payload = fact.payload.copy()  # or it would keep its whole block in memory
                page.append(fact)
                room -= len(fact.payload)
                if len(page) >= limit or room <= 0:
                    return page
        after = page[-1].seq if page else after
        return page + await self._page(database, after, limit - len(page), room)

    async def _page(
        self, database: Snapshot, after: int, limit: int, room: int, *wanted: object
    ) -> list[StoredFact]:
        """Of those that are still in the outbox."""
        query = _PAGE.format(schema=self.schema, wanted=_WANTED if wanted else "")
        rows = await database.fetch(query, self.partition, after, limit, room, *wanted)
        return [StoredFact(*row[:-1], payload=Raw(row[-1])) for row in rows]  # type: ignore[misc]

    async def blocks(self, database: Snapshot, after: int) -> AsyncIterator[Block]:
        """Those that hold later facts than this one, in order."""
        while block := await self.block_after(database, after):
            if block.is_tombstone:
                gone = f"the facts of {self.source} up to {await self.disposed_end(database)}"
                cure = "read only later ones, or put their blocks back from a copy"
                raise Disposed(f"{gone} were disposed of when their retention ended", cure)
            yield block
            after = block.last_seq

    async def block_after(self, database: Snapshot, after: int) -> Block | None:
        """The next, checked against its own hash."""
        try:
            row = await database.fetchrow(_BLOCK.format(self.schema), self.partition, after)
        except asyncpg.DataCorruptedError:
            raise Damaged(self.source, f"the block after fact {after} cannot be read") from None
        if row is None:
            return None
        after_seq, last_seq, oldest_ns, newest_ns, previous, hashed, digest, lines, too_soon = row
        name = f"the block of facts {after_seq + 1} to {last_seq}"
        link = block_hash(previous.hex(), after_seq, last_seq, oldest_ns, newest_ns, digest.hex())
        if link != hashed.hex() or (lines is not None and sha256(lines).digest() != digest):
            raise Damaged(self.source, f"{name} does not match its hash")
        if too_soon or lines == b"":
            raise Damaged(self.source, f"{name} has been emptied, and not by its retention")
        try:
            return Block(after_seq, last_seq, previous, hashed, _read_lines(lines or b""))
        except MsgspecError:
            raise Damaged(self.source, f"{name} has a line that is not a fact") from None

    async def archive_end(self, database: Snapshot) -> tuple[int, bytes]:
        """The last fact in the archive, and the hash of its block."""
        row = await database.fetchrow(_END.format(self.schema), self.partition)
        return (row["last_seq"], row["hash"]) if row else (0, b"")

    async def disposed_end(self, database: Snapshot) -> int:
        """The last fact that has been disposed of."""
        last: int = await database.fetchval(_DISPOSED.format(self.schema), self.partition)
        return last

    async def dispose(self, database: Snapshot, through: int, years: int, most: int) -> int:
        """Empty the oldest blocks, as far as PostgreSQL allows. Returns how many."""
        query = f"SELECT count(*) FROM {self.schema}.dispose_of_blocks($1, $2, $3, $4)"
        emptied: int = await database.fetchval(query, self.partition, through, years, most)
        return emptied

    async def archive(self, database: Snapshot, through: int, before_ns: int) -> int:
        """Make one more block, in a transaction of the service role's. Returns its facts' count."""
        query = f"SELECT {self.schema}.archive_block($1, $2, $3, $4)"
        moved: int = await database.fetchval(query, self.partition, through, before_ns, BLOCK_FACTS)
        return moved
