"""Recorded quotes: a row for each change in a venue's top of book."""

from functools import partial
from operator import attrgetter
from pathlib import Path

from msgspec import Struct

from exchange8.domain.config import Limits
from exchange8.domain.errors import InputError
from exchange8.domain.quotes import Quote
from exchange8.domain.units import NO_PRICE, NO_SHARES, Price, Quantity
from exchange8.feeds import cells
from exchange8.feeds.tables import DEFAULT_LIMITS, Column, Values, read_table


class TimedQuote(Struct, frozen=True, gc=False):
    time_ns: int
    quote: Quote


def read_quotes(path: Path, limits: Limits = DEFAULT_LIMITS) -> list[TimedQuote]:
    """The file's quotes by time. Those at one instant keep the file's order."""
    price, shares = partial(cells.price, limits=limits), partial(cells.shares, limits=limits)
    columns = (
        Column("time", cells.time_ns, other_names=("timestamp", "datetime")),
        Column("venue", cells.mic, other_names=("mic", "exchange")),
        Column("symbol", cells.symbol, other_names=("ticker",)),
        Column("bid", price, "decimals", may_be_blank=True),
        Column("bid_size", shares, "integers", may_be_blank=True),
        Column("ask", price, "decimals", may_be_blank=True),
        Column("ask_size", shares, "integers", may_be_blank=True),
    )
    return sorted(read_table(path, columns, _timed_quote, limits), key=attrgetter("time_ns"))


def _timed_quote(_line: int, row: Values) -> TimedQuote:
    bid, ask = _side(row, "bid", "bid_size"), _side(row, "ask", "ask_size")
    return TimedQuote(row["time"], Quote(row["venue"], row["symbol"], *bid, *ask))


def _side(row: Values, price_column: str, size_column: str) -> tuple[Price, Quantity]:
    price, size = row.get(price_column), row.get(size_column)
    if price and size:
        return price, size
    if (price and size is None) or (size and price is None):
        blank, given = (size_column, price_column) if price else (price_column, size_column)
        raise InputError(f"{blank} is blank but {given} is not; for an empty side, clear both")
    return NO_PRICE, NO_SHARES
