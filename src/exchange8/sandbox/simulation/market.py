"""Prices, the STAMP feeds that carry them, and halts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from exchange8.domain.config import Config
from exchange8.domain.quotes import Quote
from exchange8.domain.units import ONE, Price, Quantity, to_units
from exchange8.feeds.stamp import encode_heartbeat, encode_quote, encode_status
from exchange8.sandbox.simulation.evidence import CENT
from exchange8.sandbox.simulation.faults import Fate, Fault
from exchange8.sandbox.simulation.their_books import VenueOrder
from exchange8.sandbox.simulation.venue import UnrulyVenue

_SIZES = (0, 50, 100, 100, 200, 300, 500, 1000)


class Frame(NamedTuple):
    mic: str
    data: bytes  # none if it was lost on the way
    quote: Quote | None = None
    halts: str = ""  # a symbol


Broadcast = Callable[[Frame], None]


class Prices:
    def __init__(
        self,
        config: Config,
        fate: Fate,
        venues: Sequence[UnrulyVenue],
        broadcast: Broadcast,
        on_resume: Callable[[str], None],
    ) -> None:
        self._fate, self._venues, self._broadcast = fate, venues, broadcast
        self._on_resume = on_resume
        self.middles = {each.symbol: to_units(each.previous_close) for each in config.instruments}
        self._tops: dict[tuple[str, str], Quote] = {}
        self._lit: Sequence[str] = [feed.mic for feed in config.feeds if feed.mic]
        self._sent = dict.fromkeys(self._lit, 0)
        self._dark_until_ns = dict.fromkeys(self._lit, 0)
        self.trading = True

    def start(self) -> None:
        for mic in self._lit:
            self._fate.after(0, partial(self._heartbeat, mic))
            for symbol in self.middles:
                self._fate.after(0, partial(self._requote, mic, symbol))

    def offer(self, mic: str, order: VenueOrder) -> tuple[int, int]:
        """What is shown, with whatever hides behind it, unless somebody else was quicker."""
        dice = self._fate.dice
        if (top := self._tops.get((mic, order.symbol))) is None:
            return self.middles[order.symbol] + CENT // 2, dice.choice((0, 0, 100, 300))
        price, size = (top.ask, top.ask_size) if order.sign > 0 else (top.bid, top.bid_size)
        return price, dice.choice((0, 1, 1, 1, 1)) * size // ONE + dice.choice((0, 0, 0, 200))

    def go_stale(self) -> None:
        span_ns = self._fate.ms(500, 6000)
        for mic in self._fate.dice.sample(self._lit, self._fate.dice.randint(1, len(self._lit))):
            self._fate.inject(Fault.STALE, mic, span_ns)
            self._dark_until_ns[mic] = self._fate.world.now_ns + span_ns

    def halt(self) -> None:
        symbol, span_ns = self._fate.dice.choice(list(self.middles)), self._fate.ms(100, 2500)
        if symbol not in self._venues[0].halted:
            self._fate.inject(Fault.HALT, symbol, span_ns)
            dice, listing = self._fate.dice, self._lit[0]
            sessions = [v for v in self._venues if v.mic == listing and v.line.ends]
            by = dice.choice(sessions) if sessions and dice.random() < 0.5 else None
            self._announce(symbol, True, by)
            self._fate.after(span_ns, partial(self._announce, symbol, False, by))

    def _announce(self, symbol: str, halted: bool, by: UnrulyVenue | None) -> None:
        """On one shard's session, or else by the feed."""
        for venue in self._venues:
            venue.set_halt(symbol, halted)
        if not halted:
            self._on_resume(symbol)
        listing = self._lit[0]
        if by is None:
            now_ns = self._fate.world.now_ns
            status = partial(encode_status, symbol=symbol, halted=halted, time_ns=now_ns)
            self._publish(listing, status, halts=symbol * halted)
        else:
            by.say("f", {"55": symbol, "326": "2" if halted else "3"})

    def _requote(self, mic: str, symbol: str) -> None:
        fate, dice = self._fate, self._fate.dice
        if not self.trading:
            return
        if dice.random() < 0.1:
            self.middles[symbol] += dice.choice((-CENT, CENT))
        middle = self.middles[symbol]
        if fate.strikes(Fault.CROSSED, 0.03):
            fate.inject(Fault.CROSSED, mic, quietly=True)
            middle += dice.choice((-3, -2, 2, 3)) * CENT
        bid, ask = middle - dice.randint(0, 2) * CENT, middle + dice.randint(1, 3) * CENT
        bid_size, ask_size = (Quantity(dice.choice(_SIZES) * ONE) for _ in range(2))
        top = self._tops[mic, symbol] = Quote(
            mic, symbol, Price(bid), bid_size, Price(ask), ask_size
        )
        self._publish(mic, lambda seq: encode_quote(seq, top), top)
        for venue in self._venues:
            if venue.mic == mic or (mic == self._lit[0] and venue.mic not in self._lit):
                venue.trade_with_resting(symbol)
        fate.after(fate.ms(20, 600 if fate.stormy else 2000), partial(self._requote, mic, symbol))

    def _heartbeat(self, mic: str) -> None:
        if self._fate.world.now_ns >= self._dark_until_ns[mic]:
            self._broadcast(Frame(mic, encode_heartbeat(self._sent[mic])))
        self._fate.after(self._fate.ms(900, 1000), partial(self._heartbeat, mic))

    def _publish(
        self, mic: str, encode: Callable[[int], bytes], quote: Quote | None = None, halts: str = ""
    ) -> None:
        self._sent[mic] += 1
        lost = self._fate.world.now_ns < self._dark_until_ns[mic]
        if not lost and (lost := self._fate.strikes(Fault.GAP, 0.02)):
            self._fate.inject(Fault.GAP, mic, quietly=True)
        data = b"" if lost else encode(self._sent[mic])
        self._fate.witness(data)
        self._broadcast(Frame(mic, data, quote, halts))
