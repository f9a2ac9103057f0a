"""A window's part of each outbox: where it ends, its totals and hash, and the names in it."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from hashlib import sha256

import asyncpg
from msgspec.structs import astuple, replace

from exchange8.broker.reports import LEDGER_TOTALS
from exchange8.domain.manifests import Stream
from exchange8.domain.units import plain
from exchange8.recon.comparisons import BROKER, STREAMS, TOTALS, Family
from exchange8.recon.findings import Gap
from exchange8.recon.scope import Scope
from exchange8.runtime.archive import History
from exchange8.runtime.database import Reader, Snapshot
from exchange8.runtime.reports import FACTS, fetch, reporting
from exchange8.runtime.tables import SKIPPED

LEDGER = "ledger"  # with a broker's shard, as in `ledger/0`
_PAGE_FACTS = 10_000  # the hash is of each page's hash, so this is part of the manifest's format
_NEVER_NS = 2**63 - 1

Ask = Callable[[str], Awaitable[list[asyncpg.Record]]]  # runs a query over some facts

# The first fact after a restore accounts for the gap before it.
_HASHES = f"""
    SELECT sum(places), string_agg(fact, '' ORDER BY seq) FROM (
        SELECT seq, CASE event_type WHEN '{SKIPPED}'
            THEN seq - greatest({{after}}, (payload ->> 'after')::bigint) ELSE 1 END AS places,
            sha256(textsend(concat_ws(' ', seq, time_ns, event_type, correlation_id,
            payload))) AS fact
        FROM {FACTS}) f"""


def is_ledger(stream: str) -> bool:
    return stream.partition("/")[0] == LEDGER


def schema_of(stream: str) -> str:
    return BROKER if is_ledger(stream) else stream.partition("/")[0]


def partition_of(stream: str) -> int:
    return int(stream.partition("/")[2])


def last_sets(streams: Sequence[Stream]) -> list[int]:
    """Where each shard's ledger ends."""
    ends = {partition_of(each.name): each.through for each in streams if is_ledger(each.name)}
    return [ends.get(shard, 0) for shard in range(max(ends, default=0) + 1)]


def _history_of(stream: str) -> History:
    return History(schema_of(stream), partition_of(stream))


def _table_of(stream: str) -> tuple[str, str]:
    """With the column that numbers it."""
    return (
        ("broker.posting", "set_id")
        if is_ledger(stream)
        else (f"{schema_of(stream)}.outbox", "seq")
    )


async def position(readers: Mapping[str, Reader], stream: str, cutoff_ns: int = _NEVER_NS) -> int:
    """The last that came before the cutoff. That was a moment ago, so the archive is all older."""
    table, column = _table_of(stream)
    query = f"""
        SELECT {column} FROM {table} WHERE partition = $1 AND time_ns < $2
        ORDER BY {column} DESC LIMIT 1"""
    async with reporting(readers[schema_of(stream)]) as database:
        last: int = await database.fetchval(query, partition_of(stream), cutoff_ns) or 0
        if not last and not is_ledger(stream):
            last, _ = await _history_of(stream).archive_end(database)
    return last


async def survey(
    reader: Reader, stream: Stream, families: Sequence[Family], scope: Scope
) -> tuple[Stream, list[Gap]]:
    schema, totals, digest, facts = schema_of(stream.name), Counter[str](), sha256(), 0
    is_outbox = not is_ledger(stream.name)
    sums = [each.query for each in TOTALS if each.schema == schema]
    naming = [(f.name, q.query) for f in families for q in f.in_facts if q.schema == schema]
    async for page in _pages(reader, stream):
        async with reporting(reader) as database:
            if not is_outbox:
                shard = partition_of(stream.name)
                _add(totals, await fetch(database, LEDGER_TOTALS.query, shard, *page))
                continue
            page_digest = sha256()
            async for ask in _parts(database, _history_of(stream.name), *page):
                for query in sums:
                    _add(totals, await ask(query))
                ((count, hashes),) = await ask(_HASHES.format(after=stream.after))
                page_digest.update(hashes or b"")
                facts += int(count or 0)
                for family, query in naming:
                    await scope.add(family, [row[0] for row in await ask(query)])
            digest.update(page_digest.digest())
    stream = replace(
        stream,
        totals={name: plain(amount) for name, amount in sorted(totals.items()) if amount},
        sha256=digest.hexdigest() if is_outbox else "",
    )
    if stream.through < stream.after:
        what = f"it has gone back from {stream.after} to {stream.through}"
    elif is_outbox and (lost := stream.through - stream.after - facts):
        what = f"it lacks {lost} of the facts from {stream.after + 1} to {stream.through}"
    else:
        return stream, []
    return stream, [Gap(STREAMS, stream.name, what)]


def _add(totals: Counter[str], rows: Sequence[asyncpg.Record]) -> None:
    for name, amount in rows:
        totals[name] += int(amount)


async def _pages(reader: Reader, stream: Stream) -> AsyncIterator[tuple[int, int]]:
    """Each starts at a row that is there, since a restore skips billions of numbers."""
    after = stream.after
    while after < stream.through:
        async with reporting(reader) as database:
            first = await _next(database, stream.name, after)
        if first is None or first > stream.through:
            return
        after = min(first - 1 + _PAGE_FACTS, stream.through)
        yield first - 1, after


async def _next(database: Snapshot, stream: str, after: int) -> int | None:
    if not is_ledger(stream):
        return next(
            (fact.seq for fact in await _history_of(stream).found(database, after, 1)), None
        )
    query = "SELECT min(set_id) FROM broker.posting WHERE partition = $1 AND set_id > $2"
    first: int | None = await database.fetchval(query, partition_of(stream), after)
    return first


async def _parts(
    database: Snapshot, history: History, after: int, through: int
) -> AsyncIterator[Ask]:
    """A page's facts in order: those of each block, and then those still in the outbox.

    A block's facts go back to PostgreSQL as rows, so one query gives one answer wherever they are.
    """

    def over(rows: str, *arguments: object) -> Ask:
        named = f"WITH {FACTS} AS NOT MATERIALIZED (SELECT * FROM {rows})"
        return lambda query: fetch(database, f"{named} {query}", *arguments)

    table, partition = f"{history.schema}.outbox", history.partition
    async for block in history.blocks(database, after):
        rows = [(None, partition, *astuple(fact)) for fact in block.between(after, through)]
        yield over(f"unnest($1::{table}[])", rows)
        if block.last_seq >= through:
            return
    yield over(
        f"{table} WHERE partition = $1 AND seq > $2 AND seq <= $3", partition, after, through
    )
