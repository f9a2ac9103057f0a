"""How the venues of one market see each other. The router never sees this: it has the wire."""

from collections import defaultdict
from collections.abc import Callable

from exchange8.domain.instruments import Instrument
from exchange8.domain.quotes import Quote
from exchange8.domain.units import Price


class Tape:
    """Each lit venue's displayed top, as of its last commit."""

    def __init__(self) -> None:
        self.quotes: defaultdict[str, dict[str, Quote]] = defaultdict(dict)  # by symbol, then MIC
        self.watchers: dict[str, Callable[[], None]] = {}  # dark venues with clients' pegs resting

    def post(self, quote: Quote) -> None:
        self.quotes[quote.symbol][quote.venue] = quote
        for wake in self.watchers.values():
            wake()

    def best(self, symbol: str, sign: int, least_size: int, besides: str = "") -> Price | None:
        """The best bid (+1) or offer (-1) that shows at least this size."""
        sides = (
            (quote.bid, quote.bid_size) if sign > 0 else (quote.ask, quote.ask_size)
            for mic, quote in self.quotes[symbol].items()
            if mic != besides
        )
        ranks = [sign * price for price, size in sides if price and size >= least_size]
        return Price(sign * max(ranks)) if ranks else None

    def midpoint(self, instrument: Instrument) -> Price | None:
        """Of the best board-lot bid and offer, unless they are locked or crossed."""
        bid = self.best(instrument.symbol, 1, instrument.lot)
        ask = self.best(instrument.symbol, -1, instrument.lot)
        return Price((bid + ask) // 2) if bid and ask and bid < ask else None
