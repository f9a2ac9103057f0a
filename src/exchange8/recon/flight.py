"""What is on its way between writers.

A sender at seq n and a receiver at cursor m agree about every subject that no fact between n and
m names, whichever of the two was read first. So those subjects are the ones that can be compared.
"""

import asyncio
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Container,
    Iterable,
    Iterator,
    Mapping,
)
from itertools import permutations
from time import monotonic
from typing import Any, NamedTuple

from exchange8.broker import inbox as broker
from exchange8.clearing import inbox as clearing
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.home_book import FromBook
from exchange8.domain.settlement import Moved, ObligationSettled
from exchange8.recon.comparisons import BROKER, CLEARING, MATCHER, SOR, order_of
from exchange8.router import inbox as router
from exchange8.runtime.archive import History
from exchange8.runtime.database import Reader, Snapshot
from exchange8.runtime.tables import AsInput, OutboxRow

_PAGE_FACTS = 500
_MOST_FACTS = 50_000  # a receiver that is further behind is not worth comparing yet
_PATIENCE_S, _LOOK_S = 5, 0.05  # for a standby to take over


class Position(NamedTuple):
    sent: int  # the end of the writer's own outbox
    read: dict[str, int]  # its cursors, by source


Positions = dict[tuple[str, int], Position]  # by schema and partition


class _Link(NamedTuple):
    sender: tuple[str, int]
    receiver: tuple[str, int]
    as_input: AsInput[object]
    cursor: int


def _its_order(row: OutboxRow, _: object) -> list[str]:
    return [order_of(row.correlation_id)]


def _settled(_: OutboxRow, news: Moved | ObligationSettled) -> list[str]:
    return [news.instruction if isinstance(news, Moved) else order_of(news.route_id)]


def _reported(_: OutboxRow, news: object) -> list[str]:
    return [each.exec_id for each in news.outcome.reports] if isinstance(news, FromBook) else []


_READING = {SOR: router.reading, BROKER: broker.reading, CLEARING: clearing.reading}
# By sender and receiver, the subjects of a fact, given what the receiver reads it as.
_RELAYS: dict[tuple[str, str], Callable[[OutboxRow, Any], Iterable[str]]] = {
    (BROKER, SOR): _its_order,
    (SOR, BROKER): _its_order,
    (SOR, CLEARING): _its_order,
    (CLEARING, BROKER): _settled,
    (MATCHER, SOR): _reported,
    (SOR, SOR): _reported,  # the first shard passes on what the home book says
}
# With withdrawals, which are not compared by subject. A command that a book has yet to read has
# traded nothing, and the book may stay down. Budgets and last sales move no position.
_AWAITED = {*_RELAYS, (BROKER, CLEARING)}


async def positions(database: Snapshot, schema: str) -> Positions:
    """To be read in the same snapshot as the rows that they account for."""
    query = f"""
        SELECT partition, outbox_seq, (
            SELECT json_object_agg(source, seq) FROM {schema}.inbox_cursor
            WHERE partition = w.partition)
        FROM {schema}.writer w"""
    rows = await database.fetch(query)
    return {(schema, partition): Position(sent, read or {}) for partition, sent, read in rows}


async def in_flight(readers: Mapping[str, Reader], at: Positions, subjects: set[str]) -> set[str]:
    """Those of these subjects. `readers` are the authorities whose positions these are."""
    named: set[str] = set()
    for link in _links(readers, at, _RELAYS):
        first, last = sorted((at[link.sender].sent, link.cursor))
        if last - first > _MOST_FACTS:
            return subjects
        async for row, news in _news(readers, link, first, last):
            named.update(_RELAYS[link.sender[0], link.receiver[0]](row, news))
    return named & subjects


async def landed(readers: Mapping[str, Reader], drained: Callable[[], Awaitable[None]]) -> None:
    """Until the orders, trades, withdrawals and settlements published by now have been read.

    `drained` passes over a writer that is between nodes, whose successor answers requests before
    it has read what it missed. So the stored cursors have the last word.
    """
    sent, ends_s = await _all_positions(readers), monotonic() + _PATIENCE_S
    await drained()
    while link := await _behind(readers, sent):
        if monotonic() >= ends_s:
            receiver, sender = ("{}/{}".format(*each) for each in (link.receiver, link.sender))
            why = f"{receiver} has yet to read {sender}; see `exchange8 nodes`, and run it again"
            raise Refusal(Code.UNAVAILABLE, why)
        await asyncio.sleep(_LOOK_S)
        await drained()


async def _all_positions(readers: Mapping[str, Reader]) -> Positions:
    at: Positions = {}
    for schema, reader in readers.items():
        async with reader.snapshot() as database:
            at |= await positions(database, schema)
    return at


async def _behind(readers: Mapping[str, Reader], then: Positions) -> _Link | None:
    """One whose receiver still lacks something that its sender had published by then."""
    for link in _links(readers, await _all_positions(readers), _AWAITED):
        sent = then[link.sender].sent if link.sender in then else 0
        async for _ in _news(readers, link, link.cursor, sent):
            return link
    return None


def _links(
    schemas: Container[str], at: Positions, pairs: Container[tuple[str, str]]
) -> Iterator[_Link]:
    for (sender, partition), (receiver, shard) in permutations(at, 2):
        joined = (sender, receiver) in pairs and sender in schemas and receiver in schemas
        if joined and (as_input := _READING[receiver](shard, sender, partition)):
            cursor = at[receiver, shard].read.get(f"{sender}/{partition}", 0)
            yield _Link((sender, partition), (receiver, shard), as_input, cursor)


async def _news(
    readers: Mapping[str, Reader], link: _Link, after: int, through: int
) -> AsyncIterator[tuple[OutboxRow, object]]:
    """A cursor lags behind the facts that its writer has no use for, so those do not count."""
    history = History(*link.sender)
    while after < through:
        async with readers[history.schema].snapshot() as database:
            facts = await history.found(database, after, min(through - after, _PAGE_FACTS))
        for row in (fact.decoded() for fact in facts if fact.seq <= through):
            if (news := link.as_input(row)) is not None:
                yield row, news
        after = facts[-1].seq if facts else through
