"""The market that a file of recorded quotes implies, when no configuration says otherwise."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from exchange8.domain.calendars import US_LISTINGS
from exchange8.domain.config import Listing
from exchange8.domain.errors import InputError
from exchange8.domain.instruments import Rules
from exchange8.domain.units import MILLISECOND, Price, plain
from exchange8.feeds.quote_file import TimedQuote
from exchange8.sandbox.specs import VenueSpec

_MOST_VENUES = 64


class RecordedMarket(NamedTuple):
    """Every venue is lit and protected. The busiest comes first, as do the busiest symbols."""

    specs: list[VenueSpec]
    listings: list[Listing]
    rules: Rules


def market_of(quotes: Sequence[TimedQuote]) -> RecordedMarket:
    mics = [mic for mic, _ in Counter(timed.quote.venue for timed in quotes).most_common()]
    if len(mics) > _MOST_VENUES:
        raise InputError(f"the quotes name {len(mics)} venues, and the limit is {_MOST_VENUES}")
    rules = Rules.US if US_LISTINGS.intersection(mics) else Rules.CANADA
    first_prices: dict[str, Price] = {}
    for timed in reversed(quotes):
        if price := timed.quote.bid or timed.quote.ask:
            first_prices[timed.quote.symbol] = price
    if not first_prices:
        raise InputError("every quote is empty, so there is nothing to trade with")
    venues: dict[str, Counter[str]] = defaultdict(Counter)  # how often each quoted a symbol
    for timed in quotes:
        venues[timed.quote.symbol][timed.quote.venue] += 1
    listings = [
        Listing(
            symbol=symbol,
            listing=counts.most_common(1)[0][0],
            currency="USD" if rules is Rules.US else "CAD",
            previous_close=Decimal(plain(first_prices[symbol])),
        )
        for symbol, counts in sorted(venues.items(), key=lambda item: -item[1].total())
        if symbol in first_prices
    ]
    specs = [VenueSpec(mic=mic, latency_ns=MILLISECOND, enforces_protection=False) for mic in mics]
    return RecordedMarket(specs, listings, rules)
