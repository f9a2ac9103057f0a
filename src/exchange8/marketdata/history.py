"""What did every venue quote in a symbol between two times, and could each quote be trusted?

    async with backend.feed_reader.snapshot() as database:
        windows = [Window("ABC", from_ns, to_ns)]
        [history] = [each async for each in quote_histories(database, windows, max_age_ns)]
    if history.complete_ns <= time_ns:    # ask again later: it trails by a second or two
        ...
    elif history.covers(time_ns):         # if not, the journal has a gap there: nobody can say
        for venue, (quote, doubt) in history.at(time_ns).items():
            ...                           # `doubt` is None if the quote could be trusted

`history.between(a, b)` gives every quote that stood at some moment from a to b, which suits a rule
that forgives a flickering quote. Windows are half-open. Times are when we received a quote, by the
clock that stamps our trades. The venue is "" for the consolidated quote, whose sides name theirs.
The home book is no feed, and is not here. `max_age_ns` is `routing.quote_max_age_ms`.

A quote is trusted by the router's rule, but with hindsight: a gap counts from the last message
before it, and not from when it was found. Late and resent quotes are left out, as the router never
used them. Nothing here is shared with the router's board or planner.

A call is about four indexed queries, on any node. It decodes only the symbol's quotes in each
window, and up to a second's before it. So give one window to all the trades that a symbol had in a
few seconds.
`complete_until(database)` is the cheap way to learn how far the journal has got.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple

from asyncpg import Record
from msgspec import Struct, json

from exchange8.domain.errors import Refusal
from exchange8.domain.market_events import JOURNAL, Flags, QuoteEvent, StatusEvent
from exchange8.domain.units import Price, Quantity, to_price, to_quantity
from exchange8.marketdata.rows import unpack
from exchange8.runtime.database import Snapshot

_MOST_SPANS = 200  # a longer window is answered in part, and `complete_ns` says how far
_DECODED_AT_ONCE = 500  # events, after which a query makes a pause
_EVENTS = json.Decoder(QuoteEvent | StatusEvent)
_RECEIVED = attrgetter("received_ns")
_Rows = dict[int, list[Any]]  # by the window's place among those that were asked about

# Under row security, a bound that is worked out for each row cannot limit an index scan, and each
# window would read all that came before it. So it is worked out first, where the OFFSET keeps it.
_START = """
    LATERAL (SELECT coalesce(max({time}), 0) AS start_ns FROM feed.{table}
        WHERE {key} = name AND {time} <= from_ns OFFSET 0) start"""
_SPANS = f"""
    SELECT n - 1, first_ns, events
    FROM unnest($1::text[], $2::bigint[], $3::bigint[]) WITH ORDINALITY w (name, from_ns, to_ns, n),
    {_START.format(table="quote_span", key="symbol", time="first_ns")}, LATERAL (
        SELECT * FROM feed.quote_span WHERE symbol = name AND first_ns >= start_ns
            AND first_ns < to_ns ORDER BY first_ns, first_seq LIMIT $4) s
    ORDER BY n, first_ns, first_seq"""
# Of a source's gaps before the window, only the last matters.
_GAPS = """
    SELECT n - 1, g.* FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[])
        WITH ORDINALITY w (name, from_ns, to_ns, oldest_ns, n), LATERAL (
        SELECT source, max(seq), max(since_ns), max(until_ns) FROM feed.gap
        WHERE until_ns >= oldest_ns AND since_ns < to_ns AND symbol IN ('', name)
        GROUP BY source, CASE WHEN until_ns >= from_ns THEN id END) g"""
_LIVENESS = f"""
    SELECT n, l.*
    FROM unnest($1::int[], $2::text[], $3::bigint[], $4::bigint[]) w (n, name, from_ns, to_ns),
    {_START.format(table="liveness", key="source", time="since_ns")}, LATERAL (
        SELECT source, since_ns, until_ns FROM feed.liveness
        WHERE source = name AND since_ns >= start_ns AND since_ns < to_ns OFFSET 0) l"""


class Doubt(StrEnum):
    GAP = "gap"  # its source, or the journal, had lost something since
    AGED = "aged"  # it was too old, and its source was not heartbeating
    HALTED = "halted"  # a source had halted the symbol since


class RecordedQuote(Struct, frozen=True, gc=False):
    """A zero price or size is an empty side."""

    venue: str
    bid: Price
    bid_size: Quantity
    ask: Price
    ask_size: Quantity
    bid_venue: str
    ask_venue: str
    received_ns: int
    source: str
    seq: int  # its place in the journal, to cite as evidence
    flags: Flags


class Window(NamedTuple):
    symbol: str
    from_ns: int
    to_ns: int


class Standing(NamedTuple):
    quote: RecordedQuote
    doubt: Doubt | None


class Loss(NamedTuple):
    source: str
    seq: int
    since_ns: int
    until_ns: int

    def spoils(self, quote: RecordedQuote, time_ns: int) -> bool:
        if self.source == JOURNAL:
            return self.since_ns <= time_ns and quote.received_ns < self.until_ns
        return self.source == quote.source and self.since_ns < time_ns and quote.seq < self.seq


class QuoteHistory:
    def __init__(
        self,
        events: Iterable[QuoteEvent | StatusEvent],
        losses: Sequence[Loss],
        liveness: Sequence[tuple[str, int, int]],
        known: tuple[int, int],
        max_age_ns: int,
    ) -> None:
        """`events` are in the journal's order, and `known` is the window that it can speak for."""
        self._began_ns, self.complete_ns = known
        self._losses, self._liveness, self._max_age_ns = losses, liveness, max_age_ns
        self._quotes: dict[str, list[RecordedQuote]] = defaultdict(list)
        self._halts: list[StatusEvent] = []
        for event in events:
            if isinstance(event, QuoteEvent):
                self._quotes[event.venue].append(_recorded(event))
            elif event.halted:
                self._halts.append(event)

    @property
    def quote_count(self) -> int:
        return sum(map(len, self._quotes.values()))

    def covers(self, time_ns: int) -> bool:
        """Was the journal recording then, and does it still hold that time?"""
        ours = (loss for loss in self._losses if loss.source == JOURNAL)
        is_lost = any(loss.since_ns <= time_ns < loss.until_ns for loss in ours)
        return self._began_ns <= time_ns < self.complete_ns and not is_lost

    def at(self, time_ns: int) -> dict[str, Standing]:
        """Each venue's latest quote."""
        found = {}
        for venue, quotes in self._quotes.items():
            if count := bisect_right(quotes, time_ns, key=_RECEIVED):
                found[venue] = Standing(quotes[count - 1], self.doubt(quotes[count - 1], time_ns))
        return found

    def between(self, from_ns: int, to_ns: int) -> dict[str, list[Standing]]:
        """Each venue's quotes in order, each judged at the first moment that it stood there."""
        found = {}
        for venue, quotes in self._quotes.items():
            start = max(0, bisect_right(quotes, from_ns, key=_RECEIVED) - 1)
            if stood := quotes[start : bisect_right(quotes, to_ns - 1, key=_RECEIVED)]:
                found[venue] = [
                    Standing(quote, self.doubt(quote, max(quote.received_ns, from_ns)))
                    for quote in stood
                ]
        return found

    def doubt(self, quote: RecordedQuote, time_ns: int) -> Doubt | None:
        if any(halt.seq > quote.seq and halt.ingested_ns <= time_ns for halt in self._halts):
            return Doubt.HALTED
        if any(loss.spoils(quote, time_ns) for loss in self._losses):
            return Doubt.GAP
        if time_ns <= quote.received_ns + self._max_age_ns:
            return None
        periods = (period[1:] for period in self._liveness if period[0] == quote.source)
        return None if any(since <= time_ns <= until for since, until in periods) else Doubt.AGED


async def complete_until(database: Snapshot) -> int:
    """A history is whole for times before this. It moves on while a node is active, even idle."""
    return await database.fetchval("SELECT complete_ns FROM feed.head") or 0


async def quote_histories(
    database: Snapshot, windows: Sequence[Window], max_age_ns: int, damage_is_a_gap: bool = False
) -> AsyncGenerator[QuoteHistory, None]:
    """One for each window, in order. Give it tens of them: it holds all their spans at once."""
    head = await database.fetchrow("SELECT began_ns, complete_ns FROM feed.head")
    began_ns, complete_ns = head or (0, 0)
    spans = _by_window(await database.fetch(_SPANS, *zip(*windows, strict=True), _MOST_SPANS + 1))
    decoded = (_decoded(each, spans[n], damage_is_a_gap) for n, each in enumerate(windows))
    for lot in _in_lots(decoded):
        losses, liveness = await _doubts(database, lot)
        for n, (window, events) in enumerate(lot):
            known = max(began_ns, window.from_ns), min(complete_ns, window.to_ns)
            lost = [Loss(*row) for row in losses[n]]
            yield QuoteHistory(events, lost, liveness[n], known, max_age_ns)


class _Decoded(NamedTuple):
    window: Window  # or as much of it as was read
    events: list[QuoteEvent | StatusEvent]


def _decoded(window: Window, spans: list[tuple[int, bytes]], damage_is_a_gap: bool) -> _Decoded:
    if len(spans) > _MOST_SPANS:
        window = window._replace(to_ns=spans.pop()[0])
    try:
        # Each span opens with the quotes that stood before it, which the one before has given.
        by_seq = {e.seq: e for _, packed in spans for e in _EVENTS.decode_lines(unpack(packed))}
    except Refusal:
        if not damage_is_a_gap:
            raise
        return _Decoded(window._replace(to_ns=window.from_ns), [])
    return _Decoded(window, [by_seq[seq] for seq in sorted(by_seq)])


def _in_lots(windows: Iterable[_Decoded]) -> Iterator[list[_Decoded]]:
    lot, events = [], 0
    for each in windows:
        lot.append(each)
        if (events := events + len(each.events)) >= _DECODED_AT_ONCE:
            yield lot
            lot, events = [], 0
    if lot:
        yield lot


async def _doubts(database: Snapshot, lot: Sequence[_Decoded]) -> tuple[_Rows, _Rows]:
    """The gaps that bear on each window's quotes, and when their sources were heartbeating."""
    reaches, sources = [], []
    for n, (window, events) in enumerate(lot):
        reaches.append((*window, min([window.from_ns, *(each.ingested_ns for each in events)])))
        sources += [(n, source, *window[1:]) for source in {each.source for each in events}]
    gaps = await database.fetch(_GAPS, *zip(*reaches, strict=True))
    alive = await database.fetch(_LIVENESS, *zip(*sources, strict=True)) if sources else ()
    return _by_window(gaps), _by_window(alive)


def _by_window(records: Iterable[Record]) -> _Rows:
    rows: _Rows = defaultdict(list)
    for record in records:
        rows[record[0]].append(record[1:])
    return rows


def _recorded(event: QuoteEvent) -> RecordedQuote:
    return RecordedQuote(
        event.venue,
        to_price(event.bid),
        to_quantity(event.bid_size),
        to_price(event.ask),
        to_quantity(event.ask_size),
        event.bid_venue,
        event.ask_venue,
        event.ingested_ns,
        event.source,
        event.seq,
        event.flags,
    )
