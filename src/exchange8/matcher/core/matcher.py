"""The matcher's core: it applies each command, and says what is to be journalled and published."""

from collections.abc import Iterable
from hashlib import sha256

from msgspec import Struct

from exchange8.domain.core import (
    Break,
    Effects,
    Fact,
    Key,
    Reconfigured,
    Row,
    TookOver,
)
from exchange8.domain.home_book import (
    Adopt,
    Amend,
    Command,
    Enter,
    News,
    Outcome,
    Release,
    Report,
    Skip,
    Why,
)
from exchange8.domain.operations import ResolveBreak
from exchange8.domain.restoration import Restoration
from exchange8.domain.wire import Repaired
from exchange8.domain.wire_books import PrintView
from exchange8.matcher.core.engine import Engine
from exchange8.matcher.core.listing import Listing
from exchange8.matcher.core.market_data import DepthPacer, depth_view, print_view
from exchange8.matcher.core.replica import Applied
from exchange8.matcher.core.rows import Depth

Input = Command | ResolveBreak | Reconfigured

OUTCOME = "exchange8:matcher:command:applied"
# A book moves as one fact, which two outboxes store and the router holds meanwhile.
MOST_MOVED = 250_000  # orders
SLOW = Key("slow", "")  # it names no row, but warns the store that the batch may take long


class Recovered(Struct):
    """The books as the journal leaves them, and the bad snapshots that still need a break."""

    partition: int
    engine: Engine
    damaged: dict[str, str]  # a break's detail, by its name within the partition


class Matcher:
    def __init__(self) -> None:
        self._recovered = Recovered(0, Engine(), {})
        self._restoration = Restoration()
        self._applied: Applied | None = None
        self._prints: list[PrintView] = []  # this batch's
        self._pacer = DepthPacer()

    def restore(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if isinstance(row, Recovered):
                self._recovered = row
                self._pacer.changed = dict.fromkeys(sorted(row.engine.listings))
            elif isinstance(row, Restoration):
                self._restoration = row

    def missing(self, item: Input) -> Iterable[Key]:
        """Moving a book takes as long as it is large."""
        return (SLOW,) if type(item) is Release or type(item) is Adopt else ()

    def apply(self, item: Input | TookOver, now_ns: int, out: Effects) -> None:
        if self._restoration.since_ns and isinstance(item, Enter):
            self._enter_after_restore(item, now_ns, out)
        elif type(item) is Release and (orders := self._orders_in(item.symbol)) > MOST_MOVED:
            why = f"{item.symbol} has {orders:,} orders, and a book can move with {MOST_MOVED:,}"
            self.set_aside(item, why, now_ns, out)
        elif isinstance(item, Command):
            self._on_command(item, now_ns, out)
        elif isinstance(item, ResolveBreak):
            out.reply = Repaired(item.record(now_ns, out))

    def set_aside(self, item: Input, why: str, now_ns: int, out: Effects) -> None:
        """It is not journalled, so it never happened. Whoever waits for its outcome is told."""
        engine, evidence = self._recovered.engine, repr(item).encode()[:10_000]
        # A break opens once for each subject, and two inputs can fail at one time.
        subject = f"{type(item).__name__}@{now_ns}-{sha256(evidence).hexdigest()[:8]}"
        out.rows.append(Break("set_aside", subject, why, now_ns, None, evidence))
        if not isinstance(item, Enter | Amend | Release):
            return
        outcome = Outcome(item.symbol, engine.seq, [])
        if isinstance(item, Enter):
            outcome.reports.append(Report(item.order_id, News.REJECTED, why=Why.SET_ASIDE))
        elif isinstance(item, Amend):
            listing = engine.listings.get(item.symbol) or Listing(item.symbol)
            outcome.reports.append(listing.report(item.order_id, News.NOT_AMENDED, Why.SET_ASIDE))
        else:
            outcome.released = b""
        out.facts.append(Fact(OUTCOME, outcome, item.symbol))

    def tick(self, now_ns: int, out: Effects) -> int | None:
        while self._recovered.damaged:  # any reload or commit can find one
            name, detail = self._recovered.damaged.popitem()
            subject = f"{self._recovered.partition}/{name}"
            out.rows.append(Break("damaged_snapshot", subject, detail, now_ns))
        for symbol in self._pacer.due(now_ns):
            if listing := self._recovered.engine.listings.get(symbol):
                view = depth_view(listing, now_ns)
                out.rows.append(Depth(symbol, view.version, view))
                out.facts.append(Fact("exchange8:matcher:market:depth", view, symbol))
        return self._pacer.deadline_ns

    def evict(self) -> None:
        self._applied, self._prints = None, []

    def _orders_in(self, symbol: str) -> int:
        listing = self._recovered.engine.listings.get(symbol)
        return len(listing.book) if listing else 0

    def _enter_after_restore(self, order: Enter, now_ns: int, out: Effects) -> None:
        engine, symbol, least = self._recovered.engine, order.symbol, self._restoration.least_count
        if self._restoration.halted:  # it is not journalled, so it never happened
            report = Report(order.order_id, News.REJECTED, why=Why.HALTED)
            out.facts.append(Fact(OUTCOME, Outcome(symbol, engine.seq, [report]), symbol))
            return
        if (listing := engine.listings.get(symbol)) is None or listing.trades < least:
            self._on_command(Skip(symbol, least), now_ns, out)
        self._on_command(order, now_ns, out)

    def _on_command(self, command: Command, now_ns: int, out: Effects) -> None:
        if (applied := self._applied) is None:
            applied = self._applied = Applied(now_ns)
            out.rows.append(applied)
        traded = len(applied.executions)
        out.reply = outcome = self._recovered.engine.apply(command, now_ns, applied.executions)
        applied.commands.append(command)
        out.facts.append(Fact(OUTCOME, outcome, command.symbol))
        self._pacer.changed[command.symbol] = None
        if executions := applied.executions[traded:]:
            if not self._prints:  # one fact for the batch, which is written as it then stands
                out.facts.append(Fact("exchange8:matcher:market:trades", self._prints, "trades"))
            self._prints += map(print_view, executions)
            out.rows += executions
