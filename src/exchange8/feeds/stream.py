"""One feed's bytes in; quotes on the board, and an honest account of their freshness, out."""

from collections.abc import Callable
from functools import partial

from exchange8.domain.config import Feed, Limits
from exchange8.domain.market_events import Cause, Flag, Flags
from exchange8.domain.quotes import UNNAMED, Cbbo, FeedHealth, Quote, QuoteBoard
from exchange8.domain.units import MILLISECOND
from exchange8.feeds.cbbo_lines import LineReader
from exchange8.feeds.holes import Hole, Holes
from exchange8.feeds.numbering import Numbering, Place
from exchange8.feeds.packets import Heartbeat, Packet, Reader, Status, Trade
from exchange8.feeds.stamp import StampReader
from exchange8.feeds.tap import Tap

# The symbol, whether it is halted, and the publisher's time for that if it gave one.
OnStatus = Callable[[str, bool, int | None], None]

_RESENT = (Flag.RESENT,)


class FeedStream:
    """A known loss makes every earlier quote stale at once.

    A suspected one only stops the feed from vouching for them, so they age as any quote does,
    until the next sequence number shows whether anything was missed.
    """

    def __init__(
        self,
        feed: Feed,
        limits: Limits,
        board: QuoteBoard,
        on_status: OnStatus,
        tap: Tap | None = None,
    ) -> None:
        self.health = FeedHealth()
        self.holes = Holes()
        self.quotes = self.malformed = 0
        self._feed, self._board, self._on_status = feed, board, on_status
        self._tap = tap or Tap(feed.name, board)
        self._timeout_ns = feed.heartbeat_timeout_ms * MILLISECOND
        self._new_reader: Callable[[], Reader] = partial(LineReader, limits)
        if feed.format == "stamp":
            self._new_reader = partial(StampReader, limits, feed.zone)
        self._reader: Reader = self._new_reader()
        self._late_reader = self._new_reader()  # so that a late part disturbs no live message
        self._numbering = Numbering(self._timeout_ns)
        self._heartbeating = False
        self._in_doubt = False

    @property
    def gaps(self) -> int:
        return self.health.run

    def receive(self, data: bytes, now_ns: int) -> None:
        """Take the next bytes of a TCP stream, or one UDP datagram."""
        tap, first = self._tap, None
        tap.begin(now_ns)
        for item in self._reader.read(data, self._feed.transport == "udp"):
            if isinstance(item, Packet):
                tap.sequence = item.sequence
                first = item.sequence if first is None else first
                self._packet(item, now_ns)
            elif isinstance(item, Heartbeat):
                self._heartbeat(item.last_sent, now_ns)
            else:
                self.malformed += 1
                self._suspect_loss(Cause.UNREADABLE)
        tap.end(data, first, self.health.alive_until_ns)

    def receive_recovered(self, datagram: bytes, now_ns: int) -> None:
        """From the recovery service, whose frames with no number are its own chatter."""
        tap, first = self._tap, None
        tap.begin(now_ns)
        for item in self._late_reader.read(datagram, datagram=True):
            if isinstance(item, Packet) and item.sequence is not None:
                tap.sequence = item.sequence
                first = item.sequence if first is None else first
                self._late(item, item.sequence, (Flag.RECOVERED,))
        tap.end(datagram, first, self.health.alive_until_ns, "/recovery")

    def disconnected(self, now_ns: int = 0, for_good: bool = False) -> None:
        tap = self._tap
        tap.begin(max(now_ns, tap.now_ns))
        self._reader = self._new_reader()  # drops any half of a message
        self._heartbeating = False
        self._suspect_loss(Cause.DISCONNECTED)
        self._numbering.reconnected = self._in_doubt
        if for_good:  # a stream that takes its place will not know where its numbers stood
            tap.gap(Cause.DISCONNECTED)
        tap.end(b"", None, 0)
        tap.session = ""

    def _packet(self, packet: Packet, now_ns: int) -> None:
        tap, sequence, last = self._tap, packet.sequence, self._numbering.last
        if sequence is None:
            self._carry_on_unproven()
        else:
            place = self._numbering.place(sequence, packet, now_ns)
            if not self._follow(place, last, sequence, now_ns):
                self._late(packet, sequence, _RESENT if packet.resent else ())
                return
        for message in self._reader.decode(packet):
            tap.event_ns = self._reader.event_ns
            if isinstance(message, Cbbo):
                quote = self._with_venues(message)
                if packet.resent:  # sent again under a new number, so its age is unknown
                    self._lose(Cause.RESENT)
                    tap.quote(quote, _RESENT)
                else:
                    self.quotes += 1
                    self._board.update(quote, now_ns, self.health)
                    tap.quote(quote)
            elif isinstance(message, Trade | Status):
                self._news(message, _RESENT if packet.resent else ())
            else:
                self.malformed += 1
                if message.may_be_a_quote:
                    self._lose(Cause.UNREADABLE)
        tap.whole_ns = now_ns

    def _late(self, packet: Packet, sequence: int, flags: Flags) -> None:
        """One that was skipped goes to the journal. Its quote is too old for the board."""
        if (hole := self.holes.fill(sequence)) is None:
            return
        tap, by = self._tap, "retransmission" if flags else "late_arrival"
        flags += (Flag.LATE,)
        for message in self._late_reader.decode(packet):
            tap.event_ns = self._late_reader.event_ns
            if isinstance(message, Cbbo):
                tap.quote(self._with_venues(message), flags)
            elif isinstance(message, Trade | Status):
                self._news(message, flags, hole)
        if hole.is_filled:
            tap.recovered(hole.gap, by)

    def _news(self, message: Trade | Status, flags: Flags, hole: Hole | None = None) -> None:
        tap, mic = self._tap, self._feed.mic
        if isinstance(message, Trade):
            tap.trade(message, mic or self._feed.venues.get(message.venue, UNNAMED), flags)
        elif message.symbol in self._board.symbols:
            if self.holes.is_latest_status(message.symbol, hole, tap.sequence or 0):
                self._on_status(message.symbol, message.halted, tap.event_ns)
            else:
                flags += (Flag.STALE,)
            tap.status(message.symbol, mic or UNNAMED, message.halted, flags)

    def _heartbeat(self, last_sent: int | None, now_ns: int) -> None:
        self._heartbeating = True
        if last_sent is not None:
            last = self._numbering.last
            place = self._numbering.place_heartbeat(last_sent, now_ns)
            if self._follow(place, last, last_sent + 1, now_ns):
                self._tap.whole_ns = now_ns
        elif self._feed.transport == "tcp":  # over UDP, it would hide a lost last datagram
            self._carry_on_unproven()
            if not self._in_doubt:
                self.health.alive_until_ns = now_ns + self._timeout_ns
                self._tap.whole_ns = now_ns

    def _follow(self, place: Place, last: int | None, following: int, now_ns: int) -> bool:
        """Act on where a number stands, and say whether it is the newest.

        Whatever was skipped lies between `last` and `following`.
        """
        if place is not Place.IN_ORDER:
            if place is Place.BEHIND:
                self._suspect_loss(Cause.RESTARTED)
            if place is not Place.AFTER_GAP:
                return False
            if missing := range((last or 0) + 1, following):
                self._lose(Cause.SKIPPED, missing)
            else:
                self.holes.open.clear()  # their numbers now mean other messages
                self._lose(Cause.RESTARTED)
        self._in_doubt = False
        if self._heartbeating:  # a busy publisher may send its heartbeats only when it is idle
            self.health.alive_until_ns = now_ns + self._timeout_ns
        return True

    def _carry_on_unproven(self) -> None:
        """A new connection that opens with no number cannot show what it missed."""
        if self._numbering.reconnected:
            self._numbering = Numbering(self._timeout_ns)
            self.holes.open.clear()
            self._in_doubt = False
            self._lose(Cause.DISCONNECTED)

    def _suspect_loss(self, cause: Cause) -> None:
        self.health.alive_until_ns = 0
        if self._numbering.last is None:
            self._lose(cause)  # no later number will settle it
        else:
            self._in_doubt = True

    def _lose(self, cause: Cause, missing: range | None = None) -> None:
        self.health.run += 1
        if (gap := self._tap.gap(cause, missing=missing)) and missing:
            self.holes.add(gap, missing)

    def _with_venues(self, top: Cbbo) -> Quote | Cbbo:
        sides = top.bid, top.bid_size, top.ask, top.ask_size
        if self._feed.mic:
            return Quote(self._feed.mic, top.symbol, *sides)
        mics = self._feed.venues
        bid_venue, ask_venue = mics.get(top.bid_venue, UNNAMED), mics.get(top.ask_venue, UNNAMED)
        return Cbbo(top.symbol, *sides, bid_venue, ask_venue)
