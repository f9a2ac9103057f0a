from datetime import date, datetime, timedelta
from itertools import pairwise

import msgspec
import pytest

from exchange8.domain.schedules import Schedule
from exchange8.domain.units import to_datetime, to_ns

EVERY_DAY = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
TORONTO = {"start": "08:00", "end": "17:00:30", "zone": "America/Toronto"}


def utc(text):
    return to_ns(datetime.fromisoformat(f"2027-{text}Z"))


def span(day):
    return " to ".join(f"{to_datetime(ns):%m-%d %H:%M}" for ns in (day.start_ns, day.end_ns))


def test_a_day_starts_at_its_first_instant_and_is_the_latest_until_the_next():
    schedule, start_ns = Schedule(**TORONTO), utc("01-15 13:00")
    assert schedule.latest(start_ns) == (date(2027, 1, 15), start_ns, utc("01-15 22:00:30"))
    assert schedule.latest(start_ns - 1).date == date(2027, 1, 14)
    assert schedule.following(start_ns - 1).date == date(2027, 1, 15)
    assert schedule.latest(utc("01-17 15:00")).date == date(2027, 1, 15)
    assert schedule.following(start_ns).date == date(2027, 1, 18)


def test_a_day_that_spans_midnight_has_the_date_of_its_start():
    schedule = Schedule(start="18:00", end="17:00", zone="Asia/Tokyo", days=("sun",))
    day = schedule.latest(utc("01-18 03:00"))
    assert (day.date, span(day)) == (date(2027, 1, 17), "01-17 09:00 to 01-18 08:00")
    assert schedule.following(day.start_ns).date == date(2027, 1, 24)


@pytest.mark.parametrize(
    ("start", "end", "day", "expected"),
    [
        ("17:00", "17:00", date(2027, 3, 13), "03-13 22:00 to 03-14 21:00"),
        ("17:00", "17:00", date(2027, 11, 6), "11-06 21:00 to 11-07 22:00"),
        ("02:30", "17:00", date(2027, 3, 14), "03-14 07:30 to 03-14 21:00"),  # never happens
        ("01:30", "17:00", date(2027, 11, 7), "11-07 05:30 to 11-07 22:00"),  # happens twice
    ],
)
def test_a_day_follows_the_clocks_when_they_change(start, end, day, expected):
    assert span(Schedule(**TORONTO | {"start": start, "end": end}).on(day)) == expected


@pytest.mark.parametrize("end", ["21:30", "22:00"])
def test_days_told_in_two_zones_neither_overlap_nor_collapse_when_one_zone_changes_first(end):
    zones = {"zone": "America/New_York", "end_zone": "Europe/London"}
    schedule = Schedule(start="17:00", end=end, days=EVERY_DAY, **zones)
    for day, after in pairwise(schedule.on(date(2027, 1, 1) + timedelta(n)) for n in range(400)):
        assert day.start_ns + 22 * 3600 * 10**9 < day.end_ns <= after.start_ns


def test_zones_on_either_side_of_the_date_line_still_make_less_than_a_day():
    zones = {"zone": "Pacific/Auckland", "end_zone": "America/New_York"}
    day = Schedule(start="07:00", end="16:00", **zones).on(date(2027, 1, 18))
    assert span(day) == "01-17 18:00 to 01-17 21:00"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("start", "8:00"),
        ("start", "08:00Z"),
        ("end", "24:00"),
        ("zone", "Toronto"),
        ("zone", "America"),
        ("zone", "../UTC"),
        ("end_zone", ""),
        ("days", []),
        ("days", ["monday"]),
    ],
)
def test_a_fault_names_its_key(key, value):
    with pytest.raises(msgspec.ValidationError, match=f"^{key}: "):
        msgspec.convert(TORONTO | {key: value}, Schedule)
