"""Background makers: made-up liquidity around a price that drifts. One seed gives one history."""

from collections.abc import Iterator, Sequence
from random import Random

from exchange8.domain.instruments import Instrument
from exchange8.domain.units import Price, Quantity
from exchange8.sandbox.specs import VenueSpec
from exchange8.sandbox.venue_inputs import Depth, Level, Pegs

_LEVELS = 5
_FURTHEST_TICKS = 5  # from the previous close


class Makers:
    def __init__(
        self, specs: Sequence[VenueSpec], instruments: Sequence[Instrument], seed: int
    ) -> None:
        self._specs = specs
        self._instruments = instruments
        self._random = Random(seed)
        self._drift = {instrument.symbol: 0 for instrument in instruments}  # in ticks

    def next_round(self) -> Iterator[tuple[str, Depth | Pegs]]:
        """Fresh orders for every venue and symbol, by MIC. They make good whatever was taken."""
        for instrument in self._instruments:
            symbol, ticks = instrument.symbol, instrument.ticks
            bid = _away(instrument, ticks.snap(instrument.previous_close, -1), self._drift[symbol])
            bid = max(bid, ticks.small)
            for spec in self._specs:
                if spec.dark:
                    buy, sell = self._lots(instrument, 1, 8), self._lots(instrument, 1, 8)
                    yield spec.mic, Pegs(symbol, buy, sell)
                else:
                    bids = self._levels(instrument, bid, -1)
                    asks = self._levels(instrument, ticks.next(bid, 1), 1)
                    # Venues move one at a time, and clients' orders stay where they are.
                    yield spec.mic, Depth(symbol, bids, asks, avoid_locking=True)
            self._drift[symbol] += self._step(self._drift[symbol])

    def _step(self, drift: int) -> int:
        """Mostly none. The further the price has gone, the likelier a move is to bring it back."""
        if self._random.randrange(6):
            return 0
        return 1 if self._random.randrange(-_FURTHEST_TICKS, _FURTHEST_TICKS) >= drift else -1

    def _levels(self, instrument: Instrument, touch: Price, direction: int) -> tuple[Level, ...]:
        first = self._random.choice((0, 0, 0, 1))  # now and then a venue is a tick off the best
        prices = (_away(instrument, touch, direction * n) for n in range(first, first + _LEVELS))
        return tuple(
            Level(price, self._lots(instrument, 2, 10), self._lots(instrument, 0, 3))
            for price in prices
            if price > 0
        )

    def _lots(self, instrument: Instrument, least: int, most: int) -> Quantity:
        return Quantity(self._random.randint(least, most) * instrument.lot)


def _away(instrument: Instrument, price: Price, ticks: int) -> Price:
    for _ in range(abs(ticks)):
        price = instrument.ticks.next(price, 1 if ticks > 0 else -1)
    return price
