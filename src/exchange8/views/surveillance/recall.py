"""What a build remembers around a fill, and when it may forget.

Each query is bounded by the fill's own times, and never reaches further back than `kept_ns`. So
the answer is the same whenever it is asked, and whatever has been forgotten by then.
"""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import json

from exchange8.domain.config_surveillance import MOST_LAYERS, Surveillance
from exchange8.domain.units import MILLISECOND, SECOND
from exchange8.runtime.database import Snapshot, select
from exchange8.runtime.reports import BY_INDEX
from exchange8.views.surveillance.activity import MINUTE, Cancelled, Fill, Period, key_of

T = TypeVar("T")

_PAGE_PERIODS = 100
_FORGOTTEN_AT_ONCE = 5000
_TAKEN_WITHIN_NS = 15 * SECOND  # more than a quote's window, at the widest that can be configured

_FILLS = json.Decoder(Fill)
_CANCELS = json.Decoder(Cancelled)

_WAITING = """
    SELECT to_json(f)::text FROM views.watched_fill f
    WHERE build = $1 AND NOT judged AND booked_ns < $2 ORDER BY booked_ns, id LIMIT $3"""
FIRST_WAITING = "SELECT min(booked_ns) FROM views.watched_fill WHERE build = {} AND NOT judged"
_FIRST_WAITING = FIRST_WAITING.format("$1")
# Under row security, a bound with arithmetic in it cannot limit an index scan, and each fill would
# read all that is kept. So it is worked out here, where the OFFSET keeps it.
_EACH = """
    (SELECT *, {} AS bound_ns FROM views.watched_fill
     WHERE build = $1 AND NOT judged AND booked_ns BETWEEN $2 AND $3 AND id = ANY($4) OFFSET 0) f"""
_COUNTERPARTS = f"""
    SELECT f.id, to_json(o)::text
    FROM {_EACH.format("greatest(traded_ns - $5, booked_ns - $6)")}, LATERAL (
        SELECT * FROM views.watched_fill
        WHERE build = $1 AND symbol = f.symbol AND buys = (NOT f.buys)
            AND booked_ns BETWEEN f.bound_ns AND f.booked_ns
            AND (booked_ns, id) < (f.booked_ns, f.id)
            AND (mic, price, quantity) = (f.mic, f.price, f.quantity) AND owners && f.owners
        ORDER BY exec_id <> f.exec_id, coalesce(liquidity = f.liquidity, false),
            abs(traded_ns - f.traded_ns), id
        LIMIT 1) o"""
_CANCELLED_AFTER = f"""
    SELECT f.id, to_json(c)::text FROM {_EACH.format("booked_ns + $5")}, LATERAL (
        SELECT DISTINCT ON (abs(price - f.price), order_id) theirs.*
        FROM unnest(f.owners) whose, LATERAL (
            SELECT * FROM views.watched_cancel
            WHERE build = $1 AND owner = whose AND symbol = f.symbol
                AND cancelled_ns BETWEEN f.booked_ns AND f.bound_ns OFFSET 0) theirs
        WHERE placed_ns BETWEEN f.booked_ns - $6 AND f.booked_ns - 1
        ORDER BY abs(price - f.price), order_id LIMIT {2 * MOST_LAYERS}) c"""
_FIRST_TAKEN = """
    SELECT to_json(f)::text FROM views.watched_fill f
    WHERE build = $1 AND symbol = $2 AND buys = $3 AND booked_ns >= $4 AND traded_ns >= $4
        AND owners && $5 AND NOT auction AND liquidity IS DISTINCT FROM 'A'
    ORDER BY booked_ns, id LIMIT 1"""
_SAME_SIDE = """
    SELECT to_json(f)::text FROM views.watched_fill f
    WHERE build = $1 AND symbol = $2 AND buys = $3 AND booked_ns BETWEEN $4 AND $5
        AND sent_ns <= $6 AND CASE WHEN buys THEN price < $7 ELSE price > $7 END
    ORDER BY booked_ns DESC, id LIMIT 200"""
_SELF_HELP = """
    SELECT mic, time_ns, in_force FROM views.watched_self_help h
    WHERE build = $1 AND time_ns <= $3 AND time_ns >= coalesce((
        SELECT max(time_ns) FROM views.watched_self_help
        WHERE build = $1 AND mic = h.mic AND time_ns < $2), 0)
    ORDER BY time_ns, seq"""
_ENDED = f"""
    SELECT * FROM views.watched_period WHERE build = $1 AND end_ns <= $2
    ORDER BY end_ns, start_ns, account LIMIT {_PAGE_PERIODS}"""
_EXAMPLES = """
    SELECT to_json(c)::text FROM (
        SELECT * FROM views.watched_cancel
        WHERE build = $1 AND owner = $2 AND account = $3 AND cancelled_ns >= $4
            AND cancelled_ns < $5
        ORDER BY cancelled_ns, order_id LIMIT 10) c"""
_OLDEST_WAITING = f"""
    SELECT least($2::bigint, ({_FIRST_WAITING}),
        (SELECT min(start_ns) FROM views.watched_period WHERE build = $1))"""
_FORGET = tuple(
    f"""DELETE FROM views.{table} WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM views.{table} WHERE build = $1 AND {old} LIMIT {_FORGOTTEN_AT_ONCE}))"""
    for table, old in (
        ("watched_fill", "judged AND booked_ns < $2 ORDER BY booked_ns"),
        # The quantity is as its index has it.
        ("watched_cancel", "cancelled_ns < $2 AND quantity >= 0 ORDER BY cancelled_ns"),
    )
)


class SelfHelp:
    def __init__(self, changes: Sequence[tuple[str, int, bool]]) -> None:
        self._changes = changes

    def during(self, from_ns: int, to_ns: int) -> set[str]:
        """The venues that it was in force against at any moment of these."""
        before = {mic: in_force for mic, time_ns, in_force in self._changes if time_ns < from_ns}
        changed = {mic for mic, time_ns, _ in self._changes if from_ns <= time_ns <= to_ns}
        return changed | {mic for mic, in_force in before.items() if in_force}


class Recall:
    def __init__(self, database: Snapshot, build: int, settings: Surveillance) -> None:
        self._database, self._build, self._settings = database, build, settings
        self._kept_ns = (settings.marking_the_close.last_minutes + 5) * MINUTE

    async def any_waits(self) -> bool:
        return await self._database.fetchval(_FIRST_WAITING, self._build) is not None

    async def waiting(self, booked_before_ns: int, most: int) -> list[Fill]:
        """The oldest that have not been judged."""
        return await self._fills(_WAITING, booked_before_ns, most)

    async def counterparts(self, fills: Sequence[Fill]) -> dict[str, list[Fill]]:
        """By fill, the earlier one that is likeliest to be its other side."""
        within_ns = self._settings.wash_trade.within_ms * MILLISECOND
        return await self._by_fill(_COUNTERPARTS, _FILLS, fills, within_ns, self._kept_ns)

    async def cancelled_after(self, fills: Sequence[Fill]) -> dict[str, list[Cancelled]]:
        """By fill, its owner's orders that stood then and went soon after, the nearest first."""
        layering = self._settings.layering
        spans = (
            ms * MILLISECOND for ms in (layering.cancelled_within_ms, layering.placed_within_ms)
        )
        return await self._by_fill(_CANCELLED_AFTER, _CANCELS, fills, *spans)

    async def first_taken(self, fill: Fill, since_ns: int) -> Fill:
        """Its owner's first on that side to take liquidity since then, which may be itself."""
        if fill.booked_ns - since_ns > self._kept_ns:
            return fill
        found = await self._fills(
            _FIRST_TAKEN, fill.symbol, fill.side.sign > 0, since_ns, fill.owners
        )
        return found[0] if found else fill

    async def better_fills(self, fill: Fill, until_ns: int) -> list[Fill]:
        """Anybody's on its side, at better prices, by legs that were sent no later."""
        since_ns = max(fill.traded_ns - _TAKEN_WITHIN_NS, fill.booked_ns - self._kept_ns)
        side = fill.symbol, fill.side.sign > 0
        return await self._fills(_SAME_SIDE, *side, since_ns, until_ns, fill.sent_ns, fill.price)

    async def self_help(self, from_ns: int, to_ns: int) -> SelfHelp:
        rows = await self._database.fetch(_SELF_HELP, self._build, from_ns, to_ns)
        return SelfHelp([(mic, time_ns, in_force) for mic, time_ns, in_force in rows])

    async def ended(self, by_ns: int) -> list[Period]:
        return await select(self._database, Period, _ENDED, self._build, by_ns)

    async def examples(self, period: Period) -> list[Cancelled]:
        whose = key_of(period.account), period.account
        rows = await self._database.fetch(
            _EXAMPLES, self._build, *whose, period.start_ns, period.end_ns
        )
        return [_CANCELS.decode(row[0]) for row in rows]

    async def horizon(self, complete_ns: int) -> int:
        """Nothing that waits, or that is still to come, looks back beyond this."""
        oldest_ns: int = await self._database.fetchval(_OLDEST_WAITING, self._build, complete_ns)
        return oldest_ns - self._kept_ns

    async def forget(self, before_ns: int) -> bool:
        """Says whether there may be more to forget."""
        await self._database.execute(BY_INDEX)
        done = [await self._database.execute(each, self._build, before_ns) for each in _FORGET]
        return f"DELETE {_FORGOTTEN_AT_ONCE}" in done

    async def _fills(self, query: str, *arguments: object) -> list[Fill]:
        rows = await self._database.fetch(query, self._build, *arguments)
        return [_FILLS.decode(row[0]) for row in rows]

    async def _by_fill(
        self, query: str, decoder: json.Decoder[T], fills: Sequence[Fill], *arguments: int
    ) -> dict[str, list[T]]:
        found: dict[str, list[T]] = {fill.id: [] for fill in fills}
        which = self._build, fills[0].booked_ns, fills[-1].booked_ns, list(found)
        for name, row in await self._database.fetch(query, *which, *arguments):
            found[name].append(decoder.decode(row))
        return found
