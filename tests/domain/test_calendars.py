from datetime import datetime

import pytest

from exchange8.domain.calendars import calendar_of
from exchange8.domain.instruments import Rules
from exchange8.domain.units import to_ns


def utc(text):
    return to_ns(datetime.fromisoformat(f"{text}Z"))


# One calendar serves all the cases of a market, so they also move its memory back and forth.
@pytest.mark.parametrize(
    ("listing", "now", "opens", "closes"),
    [
        pytest.param("XTSE", "2026-01-06 09:00", "2026-01-06 14:30", "21:00", id="before the open"),
        pytest.param("XTSE", "2026-01-06 21:00", "2026-01-07 14:30", "21:00", id="at the close"),
        pytest.param("XTSE", "2026-01-06 20:59", "2026-01-06 14:30", "21:00", id="just before it"),
        pytest.param("XTSE", "2026-03-07 01:00", "2026-03-09 13:30", "20:00", id="summer time"),
        pytest.param("XTSE", "2026-07-01 15:00", "2026-07-02 13:30", "20:00", id="Canada Day"),
        pytest.param("XNYS", "2026-07-01 15:00", "2026-07-01 13:30", "20:00", id="not in the US"),
        pytest.param("XTSE", "2026-12-24 15:00", "2026-12-24 14:30", "18:00", id="Christmas Eve"),
        pytest.param("XTSE", "2026-12-24 18:00", "2026-12-29 14:30", "21:00", id="Boxing Day"),
        pytest.param("XNYS", "2026-11-26 15:00", "2026-11-27 14:30", "18:00", id="Thanksgiving"),
        pytest.param("XNYS", "2017-12-29 22:00", "2018-01-02 14:30", "21:00", id="a new year"),
    ],
)
def test_the_day_is_the_session_in_progress_or_else_the_next(listing, now, opens, closes):
    day = calendar_of(listing, Rules.CANADA).day(utc(now))
    assert day == (utc(opens), utc(f"{opens[:10]} {closes}"))


def test_a_known_listing_has_its_own_calendar_and_any_other_has_the_rule_sets():
    toronto, new_york = calendar_of("XTSE", Rules.CANADA), calendar_of("XNYS", Rules.US)
    assert toronto is not new_york
    assert calendar_of("XTSX", Rules.US) is calendar_of("ZZZZ", Rules.CANADA) is toronto
    assert calendar_of("XNAS", Rules.CANADA) is calendar_of("ZZZZ", Rules.US) is new_york
