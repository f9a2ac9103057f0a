"""The market's price, and how far through it an order may go."""

from typing import NamedTuple

from exchange8.broker.core import last_sales
from exchange8.broker.core.billing import WHOLE
from exchange8.broker.core.books import Books
from exchange8.domain.instruments import Instrument
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import ONE, Price, to_units

QUOTE, LAST_SALE, CLOSE = "quote", "last_sale", "close"


class Collar(NamedTuple):
    reference: Price
    source: str
    limit: Price  # the worst price allowed. It is on a tick


class Collars:
    def __init__(self, books: Books, board: QuoteBoard) -> None:
        self._books = books
        self._board = board
        config = books.reference.config
        bands = reversed(config.brokerage.collars)
        self._bands = [(to_units(band.price_low), to_units(band.percent)) for band in bands]
        self._highest = config.limits.price * ONE

    def around(self, instrument: Instrument, sign: int, now_ns: int) -> Collar:
        price, source = self._reference(instrument, sign, now_ns)
        ticks = instrument.ticks
        percent = next(percent for low, percent in self._bands if price >= low)
        two_ticks = abs(ticks.next(ticks.next(price, sign), sign) - price)
        width = max(price * percent // WHOLE, two_ticks)
        limit = max(ticks.small, min(price + sign * width, self._highest))
        return Collar(price, source, ticks.snap(limit, -sign))

    def _reference(self, instrument: Instrument, sign: int, now_ns: int) -> tuple[Price, str]:
        board = self._board
        prices = [
            top.price
            for top in board.tops(instrument.symbol, sign, now_ns).values()
            if top.size and now_ns <= top.fresh_until(board.max_age_ns)
        ]
        if prices:
            return (min if sign > 0 else max)(prices), QUOTE
        if sale := last_sales.since_close(self._books, instrument):
            return sale.price, LAST_SALE
        return instrument.previous_close, CLOSE
