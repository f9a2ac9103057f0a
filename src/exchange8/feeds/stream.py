"""One feed's bytes in; quotes on the board, and an honest account of their freshness, out."""

from collections.abc import Callable

from exchange8.domain.config import Feed, Limits
from exchange8.domain.quotes import UNNAMED, Cbbo, FeedHealth, Quote, QuoteBoard
from exchange8.domain.units import MILLISECOND
from exchange8.feeds.cbbo_lines import LineReader
from exchange8.feeds.numbering import Numbering, Place
from exchange8.feeds.packets import Heartbeat, Packet, Reader, Status
from exchange8.feeds.stamp import StampReader

OnStatus = Callable[[str, bool], None]  # the symbol, and whether it is halted

_READERS: dict[str, Callable[[Limits], Reader]] = {"stamp": StampReader, "cbbo": LineReader}


class FeedStream:
    """A known loss makes every earlier quote stale at once.

    A suspected one only stops the feed from vouching for them, so they age as any quote does,
    until the next sequence number shows whether anything was missed.
    """

    def __init__(self, feed: Feed, limits: Limits, board: QuoteBoard, on_status: OnStatus) -> None:
        self.health = FeedHealth()
        self.quotes = self.malformed = 0
        self._feed, self._limits, self._board, self._on_status = feed, limits, board, on_status
        self._timeout_ns = feed.heartbeat_timeout_ms * MILLISECOND
        self._reader = _READERS[feed.format](limits)
        self._numbering = Numbering(self._timeout_ns)
        self._heartbeating = False
        self._in_doubt = False

    @property
    def gaps(self) -> int:
        return self.health.run

    def receive(self, data: bytes, now_ns: int) -> None:
        """Take the next bytes of a TCP stream, or one UDP datagram."""
        for item in self._reader.read(data, self._feed.transport == "udp"):
            if isinstance(item, Packet):
                self._packet(item, now_ns)
            elif isinstance(item, Heartbeat):
                self._heartbeat(item.last_sent, now_ns)
            else:
                self.malformed += 1
                self._suspect_loss()

    def disconnected(self) -> None:
        self._reader = _READERS[self._feed.format](self._limits)  # drops any half of a message
        self._heartbeating = False
        self._suspect_loss()
        self._numbering.reconnected = self._in_doubt

    def _packet(self, packet: Packet, now_ns: int) -> None:
        if packet.sequence is None:
            self._carry_on_unproven()
        elif not self._follow(self._numbering.place(packet.sequence, packet, now_ns), now_ns):
            return
        for message in self._reader.decode(packet):
            if isinstance(message, Status):
                if message.symbol in self._board.symbols:
                    self._on_status(message.symbol, message.halted)
            elif not isinstance(message, Cbbo):
                self.malformed += 1
                self._lose()
            elif packet.resent:  # sent again under a new number, so its age is unknown
                self._lose()
            else:
                self.quotes += 1
                self._board.update(self._with_venues(message), now_ns, self.health)

    def _heartbeat(self, last_sent: int | None, now_ns: int) -> None:
        self._heartbeating = True
        if last_sent is not None:
            self._follow(self._numbering.place_heartbeat(last_sent, now_ns), now_ns)
        elif self._feed.transport == "tcp":  # over UDP, it would hide a lost last datagram
            self._carry_on_unproven()
            if not self._in_doubt:
                self.health.alive_until_ns = now_ns + self._timeout_ns

    def _follow(self, place: Place, now_ns: int) -> bool:
        """Act on where a number stands, and say whether it is the newest."""
        if place is Place.BEHIND:
            self._suspect_loss()
        if place is Place.BEHIND or place is Place.REPEAT:
            return False
        if place is Place.AFTER_GAP:
            self._lose()
        self._in_doubt = False
        if self._heartbeating:  # a busy publisher may send its heartbeats only when it is idle
            self.health.alive_until_ns = now_ns + self._timeout_ns
        return True

    def _carry_on_unproven(self) -> None:
        """A new connection that opens with no number cannot show what it missed."""
        if self._numbering.reconnected:
            self._numbering = Numbering(self._timeout_ns)
            self._in_doubt = False
            self._lose()

    def _suspect_loss(self) -> None:
        self.health.alive_until_ns = 0
        if self._numbering.last is None:
            self._lose()  # no later number will settle it
        else:
            self._in_doubt = True

    def _lose(self) -> None:
        self.health.run += 1

    def _with_venues(self, top: Cbbo) -> Quote | Cbbo:
        sides = top.bid, top.bid_size, top.ask, top.ask_size
        if self._feed.mic:
            return Quote(self._feed.mic, top.symbol, *sides)
        mics = self._feed.venues
        bid_venue, ask_venue = mics.get(top.bid_venue, UNNAMED), mics.get(top.ask_venue, UNNAMED)
        return Cbbo(top.symbol, *sides, bid_venue, ask_venue)
