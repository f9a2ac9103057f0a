"""The demo's two markets: a staged one that shows every phase, and a replay of recorded quotes."""

import asyncio
import time
from collections.abc import Sequence
from itertools import chain, cycle, pairwise

from exchange8.domain.quotes import Quote
from exchange8.domain.units import NO_PRICE, NO_SHARES, SECOND, to_price, to_quantity
from exchange8.feeds.quote_file import TimedQuote
from exchange8.sandbox.market import Market
from exchange8.sandbox.venue_inputs import Depth, Level, Pegs

_LONGEST_LULL_NS = SECOND // 2
_QUOTE_LIFE_NS = 2 * SECOND


def _level(price: str, size: int, hidden: int = 0) -> Level:
    return Level(to_price(price), to_quantity(size), to_quantity(hidden))


async def set_the_stage(market: Market) -> None:
    """ABC has size in the dark, on show at two prices, and hidden. MNO is alike everywhere."""
    for mic, bid, *asks in (
        ("XTSE", _level("9.99", 800), _level("10.01", 300), _level("10.02", 0, hidden=400)),
        ("OMGA", _level("9.99", 300), _level("10.01", 200)),
        ("CHIC", _level("9.98", 500), _level("10.02", 300)),
    ):
        await market.send(mic, Depth("ABC", (bid,), (*asks, _level("10.04", 1000))))
        await market.send(mic, Depth("MNO", (_level("42.49", 500),), (_level("42.51", 500),)))
    await market.send("MATN", Pegs("ABC", sell=to_quantity(500)))


async def replay(market: Market, quotes: Sequence[TimedQuote], symbol: str) -> None:
    """Play the quotes into the venues at their own pace, less the lulls, until cancelled.

    It starts at this symbol's first price. A feed that heartbeats keeps its quotes fresh for
    ever, so a venue withdraws one that has not been repeated for two seconds.
    """
    shown: dict[tuple[str, str], int] = {}  # oldest first
    first = next(
        n for n, t in enumerate(quotes) if t.quote.symbol == symbol and (t.quote.bid or t.quote.ask)
    )
    for before, timed in pairwise(chain(quotes[first : first + 1], quotes[first:], cycle(quotes))):
        again = timed is quotes[0] and bool(shown)
        lull_ns = _LONGEST_LULL_NS if again else timed.time_ns - before.time_ns
        await asyncio.sleep(min(lull_ns, _LONGEST_LULL_NS) / SECOND)
        quote, now_ns = timed.quote, time.monotonic_ns()
        if quote.symbol in market.symbols:
            await market.send(quote.venue, quote)
            shown.pop((quote.venue, quote.symbol), None)
            shown[quote.venue, quote.symbol] = now_ns
        while shown and now_ns - shown[oldest := next(iter(shown))] > _QUOTE_LIFE_NS:
            del shown[oldest]
            await market.send(oldest[0], Quote(*oldest, NO_PRICE, NO_SHARES, NO_PRICE, NO_SHARES))
