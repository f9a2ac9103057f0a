"""The JSON that an order ticket and a dashboard need."""

from datetime import datetime
from typing import Generic

from msgspec import Struct

from exchange8.domain.amounts import Amount


class InstrumentView(Struct, Generic[Amount]):
    symbol: str
    listing: str
    currency: str
    previous_close: Amount
    lot: Amount


class StrategyView(Struct):
    name: str
    code: str
    default: bool
    steps: list[str]  # in plain words, one for each phase


class Timing(Struct):
    kind: str  # order, commit or venue
    of: str  # the writer or the venue
    counts: list[int]  # of those that took no longer than each bound, and then of all


class Activity(Struct):
    """The nodes' counts, since each started. Rates and quantiles come from comparing two."""

    time: datetime
    orders: int  # that the router accepted
    legs: int
    bounds_ms: list[float]
    timings: list[Timing]
