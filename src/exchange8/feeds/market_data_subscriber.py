"""The application inside a market-data session: it subscribes, and vouches for what it gets."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from exchange8.domain.config import Connection, Limits
from exchange8.domain.core import Effects, Key, Row
from exchange8.domain.market_events import Cause, Flag, Flags
from exchange8.domain.quotes import FeedHealth, Quote, QuoteBoard
from exchange8.domain.units import SECOND
from exchange8.feeds import market_data_messages as md
from exchange8.feeds.market_data_books import Books, Outcome
from exchange8.feeds.market_data_requests import Requests
from exchange8.feeds.stream import OnStatus
from exchange8.feeds.tap import Tap
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.events import Delivered, Dropped, LoggedOn, SequenceBroken
from exchange8.fix.message import Message, readable, wire_text
from exchange8.fix.session import Session
from exchange8.fix.timestamps import parse_time
from exchange8.fix.trading_status import is_halted

_log = logging.getLogger(__name__)

# A heartbeat interval is commonly 30 seconds, far too long to trust a line that may be dead.
_VOUCH_NS = 3 * SECOND
_PROBE_NS = 2 * SECOND
_UNSUPPORTED_UPDATE_TYPE, _UNSUPPORTED_MESSAGE_TYPE = "6", "3"
_UNSUPPORTED_ENTRY_TYPE = "8"
_REFUSALS = (md.REQUEST_REJECT, types.BUSINESS_REJECT, types.REJECT)


class Ledger(Struct):
    """What outlives a logon."""

    name: str
    health: FeedHealth
    halted: set[str] = set()
    connected: bool = False
    quotes: int = 0
    malformed: int = 0
    gaps: int = 0
    rejects: int = 0
    tap: Tap | None = None
    unrecovered: deque[tuple[int, str]] = field(default_factory=lambda: deque(maxlen=1000))

    def record_gap(self, cause: Cause, symbol: str = "") -> None:
        if self.tap and (gap := self.tap.gap(cause, symbol)):
            self.unrecovered.append((gap, symbol))

    def disconnect(self) -> None:
        if self.connected:
            self.record_gap(Cause.DISCONNECTED)
        self.gaps += self.connected
        self.connected = False
        self.health.run += 1


class Subscriber:
    _probe_ns: int | None  # when to ask a quiet venue whether it is still there

    def __init__(
        self,
        connection: Connection,
        limits: Limits,
        board: QuoteBoard,
        on_status: OnStatus,
        ledger: Ledger,
        sessions: Mapping[str, Session],
    ) -> None:
        self.delivered = 0
        self.tap = ledger.tap = ledger.tap or Tap(ledger.name, board)
        self._connection, self._limits, self._board = connection, limits, board
        self._on_status, self._ledger, self._sessions = on_status, ledger, sessions
        self._spellings = {s: wire_text(connection.symbols.get(s, s)) for s in board.symbols}
        self._symbols = {spelling: ours for ours, spelling in self._spellings.items()}
        self._start_over()

    def apply(self, item: object, now_ns: int, out: Effects) -> None:
        if isinstance(item, Delivered):
            self.delivered += 1
            self._receive(item.message, now_ns)
        elif isinstance(item, Dropped):
            self._start_over()
        elif isinstance(item, LoggedOn):
            self._ledger.connected = True
        elif isinstance(item, SequenceBroken):
            self.lose_all("the venue skipped messages", now_ns)

    @property
    def alive_until_ns(self) -> int:
        return self._ledger.health.alive_until_ns if self._ledger.connected else 0

    def heard(self, now_ns: int) -> None:
        """Call after each message of any type, once the session has checked its number."""
        session = self._session
        if session.row.gap_to:
            self.lose_all("a gap in the sequence numbers", now_ns)
        elif session.logged_on:
            self._ledger.health.alive_until_ns = now_ns + _VOUCH_NS
            self._probe_ns = now_ns + _PROBE_NS
            self.tap.whole_ns = now_ns

    def tick(self, now_ns: int, out: Effects) -> int | None:
        session = self._session
        if not session.takes_orders:  # behind a gap, a snapshot would be old by its turn
            return None
        for kind, fields in self._requests.take_due(now_ns):
            session.send(kind, fields, now_ns, out)
        if self._probe_ns is not None and now_ns >= self._probe_ns:
            self._probe_ns = None
            session.send(types.TEST_REQUEST, [(tags.TEST_REQ_ID, "QUIET")], now_ns, out)
        return min((t for t in (self._requests.due_ns, self._probe_ns) if t), default=None)

    def unreadable(self, why: str, now_ns: int) -> None:
        self._ledger.malformed += 1
        self.lose_all(why, now_ns, Cause.UNREADABLE)

    def lose_all(self, why: str, now_ns: int, cause: Cause = Cause.SKIPPED) -> None:
        if len(self._requests.waiting) < len(self._spellings):
            self._ledger.gaps += 1
            self._warn("", f"every quote is stale until its next snapshot: {why}")
            self._ledger.health.run += 1
            self._ledger.record_gap(cause)
            self._quotes.clear()
            for symbol in self._spellings:
                self._renew(symbol, now_ns)

    def set_aside(self, item: object, why: str, now_ns: int, out: Effects) -> None:
        self.delivered += 1
        self.unreadable(why, now_ns)

    def may_resend(self, session: str, message: Message, sent_ns: int, now_ns: int) -> bool:
        return False

    def missing(self, item: object) -> Iterable[Key]:
        return ()

    def restore(self, rows: Iterable[Row]) -> None:
        """Nothing is stored."""

    def evict(self) -> None:
        """Nothing is fetched."""

    @property
    def _session(self) -> Session:
        return self._sessions[self._connection.name]

    def _start_over(self) -> None:
        self._ledger.disconnect()
        self._requests = Requests(self._spellings, self._connection.max_messages_per_second)
        self._books = Books(self._symbols, self._limits)
        self._quotes: dict[str, Quote] = {}  # those that we vouch for
        self._warned: dict[str, str] = {}
        self._probe_ns = None

    def _receive(self, message: Message, now_ns: int) -> None:
        self.tap.sequence = message.number(tags.MSG_SEQ_NUM)
        self.tap.event_ns = parse_time(message.fields.get(tags.SENDING_TIME, ""))
        if message.type in types.MARKET_DATA:
            self._on_quotes(message, now_ns)
        elif message.type == types.SECURITY_STATUS:
            self._on_trading_status(message, now_ns)
        elif message.type in _REFUSALS:
            self._on_refusal(message, now_ns)

    def _on_quotes(self, message: Message, now_ns: int) -> None:
        requests, request_id = self._requests, message.fields.get(md.MD_REQ_ID, "")
        requested = requests.symbol_of(request_id)
        superseded = requested if requested and not requests.is_live(request_id) else None
        try:
            outcome = self._books.apply(
                message, requested, lambda s: s == superseded or s in requests.waiting
            )
        except md.Unusable as error:
            self.unreadable(str(error), now_ns)
            return
        self._ledger.malformed += bool(outcome.broken)
        mic, flags = self._connection.mic, _flags_of(message)
        self._on_trades(outcome, flags)
        for symbol, why in outcome.broken.items():
            self._lose(symbol, why, now_ns, Cause.UNREADABLE)
        for symbol, book in outcome.changed.items():
            quote = Quote(mic, symbol, *book.top())
            if Flag.RESENT in flags:
                why = "a quote was sent again, so its age is unknown"
                self._lose(symbol, why, now_ns, Cause.RESENT)
                self.tap.quote(quote, flags)
                continue
            # The router takes each quote as new liquidity, which a change in depth is not.
            if message.type == types.MARKET_DATA_SNAPSHOT or quote != self._quotes.get(symbol):
                self._quotes[symbol] = quote
                self._ledger.quotes += 1
                self._board.update(quote, now_ns, self._ledger.health)
                self.tap.quote(quote, flags)
        if self._ledger.unrecovered and outcome.changed:
            self._note_recoveries()

    def _on_trades(self, outcome: Outcome, flags: Flags) -> None:
        tap, sent_ns = self.tap, self.tap.event_ns
        for trade, time_ns in outcome.trades:
            if trade:
                tap.event_ns = time_ns or sent_ns
                tap.trade(trade, self._connection.mic, flags)
            else:
                self._ledger.malformed += 1
        tap.event_ns = sent_ns

    def _note_recoveries(self) -> None:
        unrecovered, all_quoted = self._ledger.unrecovered, len(self._quotes) == len(self._symbols)
        for gap, symbol in list(unrecovered):
            if all_quoted or symbol in self._quotes:
                unrecovered.remove((gap, symbol))
                self.tap.recovered(gap, "snapshot")

    def _on_trading_status(self, message: Message, now_ns: int) -> None:
        symbol = self._symbols.get(message.fields.get(tags.SYMBOL, ""))
        halted = is_halted(message)
        if symbol is None or halted is None:
            return
        self._on_status(symbol, halted, self.tap.event_ns)
        self.tap.status(symbol, self._connection.mic, halted, _flags_of(message))
        if halted:
            self._ledger.halted.add(symbol)
        elif symbol in self._ledger.halted:
            self._ledger.halted.remove(symbol)
            self._renew(symbol, now_ns)  # a halt clears the board, and no update need follow it

    def _on_refusal(self, message: Message, now_ns: int) -> None:
        fields, requests = message.fields, self._requests
        request_id = fields.get(md.MD_REQ_ID) or fields.get(tags.BUSINESS_REJECT_REF_ID, "")
        symbol, refused_type = requests.symbol_of(request_id), fields.get(tags.REF_MSG_TYPE)
        reason_tags = md.MD_REQ_REJ_REASON, tags.BUSINESS_REJECT_REASON, tags.SESSION_REJECT_REASON
        reasons = "".join(f" {tag}={readable(fields[tag])}" for tag in reason_tags if tag in fields)
        what = "trading status" if refused_type == md.STATUS_REQUEST else symbol or "a request"
        self._ledger.rejects += 1
        self._warn(what, f"the venue refused {what}:{reasons} {message.text}".rstrip())
        if refused_type == md.STATUS_REQUEST:
            if fields.get(tags.BUSINESS_REJECT_REASON) == _UNSUPPORTED_MESSAGE_TYPE:
                requests.with_status = False
        elif requests.is_live(request_id):
            reason = fields.get(md.MD_REQ_REJ_REASON)
            wants_snapshots = reason == _UNSUPPORTED_UPDATE_TYPE
            minds_trades = (
                reason == _UNSUPPORTED_ENTRY_TYPE and symbol not in requests.without_trades
            )
            self._ledger.record_gap(Cause.DISCONNECTED, symbol)
            self._renew(symbol, now_ns)
            requests.refused(symbol, for_good=not (wants_snapshots or minds_trades))
            requests.incremental &= not wants_snapshots
            if not wants_snapshots:  # whatever it says, asking for trades must not cost us quotes
                requests.without_trades.add(symbol)

    def _lose(self, symbol: str, why: str, now_ns: int, cause: Cause) -> None:
        self._ledger.record_gap(cause, symbol)
        self._ledger.gaps += 1
        self._warn(symbol, f"{symbol} is stale until its next snapshot: {why}")
        self._renew(symbol, now_ns)

    def _renew(self, symbol: str, now_ns: int) -> None:
        self._books.drop(symbol)
        self._requests.renew(symbol)
        if quote := self._quotes.pop(symbol, None):
            # The other symbols stay fresh, so this one's quote moves to a run that is then ended.
            ended = FeedHealth(exclusive=True)
            self._board.update(quote, now_ns, ended)
            ended.run += 1

    def _warn(self, subject: str, text: str) -> None:
        """A fault that repeats is one line, however long it lasts. The counts show the rest."""
        if self._warned.get(subject) != text:
            self._warned[subject] = text
            _log.warning("feed %s: %s", self._ledger.name, text)


def _flags_of(message: Message) -> Flags:
    flags: Flags = (Flag.SNAPSHOT,) if message.type == types.MARKET_DATA_SNAPSHOT else ()
    resent = message.flag(tags.POSS_DUP_FLAG) or message.flag(tags.POSS_RESEND)
    return (*flags, Flag.RESENT) if resent else flags
