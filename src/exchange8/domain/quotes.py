"""Quotes, and the board that keeps the latest from each venue."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct

from exchange8.domain.units import NO_PRICE, NO_SHARES, Price, Quantity

UNNAMED = ""  # the venue of a consolidated quote that does not say where it is


class Quote(Struct, frozen=True, gc=False):
    """One venue's top of book. A zero price or size is an empty side."""

    venue: str
    symbol: str
    bid: Price
    bid_size: Quantity
    ask: Price
    ask_size: Quantity


class Cbbo(Struct, frozen=True, gc=False):
    """The consolidated best bid and offer, with the venue first in line on each side if known."""

    symbol: str
    bid: Price
    bid_size: Quantity
    ask: Price
    ask_size: Quantity
    bid_venue: str = UNNAMED
    ask_venue: str = UNNAMED


class FeedHealth(Struct, eq=False):
    """What a feed vouches for. Its reader keeps this up to date."""

    run: int = 0  # raised at each gap, which makes every earlier quote stale
    alive_until_ns: int = 0  # while it heartbeats, quotes of this run stay fresh however old


class Top(Struct, frozen=True, eq=False, gc=False):
    """One side of a quote as we received it. Each time a venue quotes, it is a new object."""

    venue: str
    price: Price
    size: Quantity
    received_ns: int
    feed: FeedHealth | None
    run: int

    def fresh_until(self, max_age_ns: int) -> int:
        feed = self.feed
        if feed is None:
            return self.received_ns + max_age_ns
        if feed.run != self.run:
            return 0
        return max(self.received_ns + max_age_ns, feed.alive_until_ns)


class QuoteBoard:
    """The latest quotes. Feeds write here and cores read, so quotes never queue.

    A book's side is named by the sign of the order that would trade with it: +1 is the offers.
    """

    def __init__(self, symbols: Collection[str], max_age_ns: int) -> None:
        self.symbols = symbols
        self.max_age_ns = max_age_ns
        self.watched: Collection[str] = ()  # symbols in which some order waits for a quote
        self.on_change: Callable[[], None] = lambda: None
        self._changed: dict[str, None] = {}
        self._direct: dict[tuple[str, int], dict[str, Top]] = {}
        self._consolidated: dict[tuple[str, int], Top] = {}

    def update(self, quote: Quote | Cbbo, now_ns: int, feed: FeedHealth | None = None) -> None:
        symbol = quote.symbol
        if symbol not in self.symbols:
            return
        run = feed.run if feed else 0
        for sign, price, size in (-1, quote.bid, quote.bid_size), (1, quote.ask, quote.ask_size):
            if not (price and size):
                price, size = NO_PRICE, NO_SHARES
            if isinstance(quote, Quote):
                top = Top(quote.venue, price, size, now_ns, feed, run)
                self._direct.setdefault((symbol, sign), {})[quote.venue] = top
            else:
                venue = quote.ask_venue if sign > 0 else quote.bid_venue
                self._consolidated[symbol, sign] = Top(venue, price, size, now_ns, feed, run)
        if symbol in self.watched:
            self._changed[symbol] = None
            self.on_change()

    def tops(self, symbol: str, sign: int, now_ns: int) -> Mapping[str, Top]:
        """By venue, fresh or not. The CBBO counts where the venues' own quotes do not cover it."""
        direct = self._direct.get((symbol, sign), {})
        best = self._consolidated.get((symbol, sign))
        if best is None:
            return direct
        for top in direct.values():
            if not best.venue:
                covers = top.price == best.price
            else:  # where they disagree about one venue, the later wins
                agree = top.price == best.price or top.received_ns >= best.received_ns
                covers = top.venue == best.venue and agree
            if covers and now_ns <= top.fresh_until(self.max_age_ns):
                return direct
        return {**direct, best.venue: best}

    def forget(self, symbol: str, keep_feeds: bool = False) -> None:
        for book in (symbol, -1), (symbol, 1):
            tops = self._direct.pop(book, {})
            if keep_feeds:
                self._direct[book] = {mic: top for mic, top in tops.items() if top.feed}
            if (best := self._consolidated.get(book)) and not (keep_feeds and best.feed):
                del self._consolidated[book]

    def take_changed(self) -> Collection[str]:
        """The watched symbols that were quoted since the last call."""
        changed, self._changed = self._changed, {}
        return changed
