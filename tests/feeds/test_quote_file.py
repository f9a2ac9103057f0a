import os
from pathlib import Path

import pytest

from exchange8.domain.config import Limits
from exchange8.domain.errors import InputError
from exchange8.domain.quotes import Quote
from exchange8.domain.units import ONE, SECOND, to_price
from exchange8.feeds.quote_file import TimedQuote, read_quotes

RECORDED = Path(__file__).parents[3] / "shared/data/quotes-2018-01-02.csv.gz"
OPEN, OPEN_NS = "2024-03-01T14:30:00Z", 1_709_303_400 * SECOND


@pytest.fixture
def read(tmp_path):
    def read(*rows, **limits):
        path = tmp_path / "quotes.csv"
        path.write_text("\n".join(["time,venue,symbol,bid,bid_size,ask,ask_size", *rows]))
        return read_quotes(path, Limits(**limits))

    return read


def test_a_quote_is_read_exactly(read):
    assert read(f"{OPEN},xtse,abc,1.233,300,1.24,1200") == [
        TimedQuote(OPEN_NS, Quote("XTSE", "ABC", 123_300_000, 300 * ONE, 124_000_000, 1200 * ONE))
    ]


def test_quotes_are_sorted_by_instant_and_ties_keep_the_files_order(read):
    quotes = read(
        "2024-03-01T09:30:01-05:00,LAST,ABC,1,1,2,1",
        f"{OPEN},ZZZZ,ABC,1,1,2,1",
        "2024-03-01T15:30:00+01:00,AAAA,ABC,1,1,2,1",
    )
    assert [each.quote.venue for each in quotes] == ["ZZZZ", "AAAA", "LAST"]


@pytest.mark.parametrize("bid", ["0,300", "10.00,0", ",", "0,", ",0"])
def test_a_zero_or_blank_side_is_empty(read, bid):
    [timed] = read(f"{OPEN},XTSE,ABC,{bid},10.02,100")
    assert timed.quote == Quote("XTSE", "ABC", 0, 0, to_price("10.02"), 100 * ONE)


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        ("10.00,,10.02,100", "bid_size is blank but bid is not"),
        ("10.00,100,,100", "ask is blank but ask_size is not"),
        ("10.00,100", "the row ends after 5 of the header's 7 columns"),
        ("-10.00,100,10.02,100", "bid '-10.00' must not be negative"),
        ("10.00,100,50.01,100", "ask '50.01' is above 50, the most that limits.price allows"),
        ("10.000000000001,100,11,100", "bid '10.000000000001' has more than 8 decimal places"),
    ],
)
def test_a_side_that_is_partial_or_out_of_range_is_refused(read, sides, message):
    with pytest.raises(InputError, match=f"quotes.csv, line 2: {message}"):
        read(f"{OPEN},XTSE,ABC,{sides}", price=50)


@pytest.mark.skipif(not (RECORDED.exists() or "CI" in os.environ), reason="no recorded quotes")
def test_a_recorded_day_is_read_whole():
    quotes = read_quotes(RECORDED)
    assert len(quotes) == 65_998
    assert len({each.quote.venue for each in quotes}) == 12
