"""When a market trades."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import holidays

from exchange8.domain.instruments import Rules
from exchange8.domain.units import to_datetime, to_ns

Hours = Literal["calendar", "always"]

_OPEN, _EARLY_CLOSE, _CLOSE = time(9, 30), time(13), time(16)
_LONGEST_CLOSURE_DAYS = 30
_CANADIAN_LISTINGS = {"XTSE", "XTSX", "XCNQ", "NEOE"}
US_LISTINGS = {"XNYS", "XNAS", "XASE", "ARCX", "BATS", "IEXG"}


class TradingDay(NamedTuple):
    open_ns: int
    close_ns: int


class Calendar:
    """The regular sessions of one country's equity markets."""

    def __init__(self, market: str, zone: str) -> None:
        self._zone = ZoneInfo(zone)
        self._closed = holidays.financial_holidays(market)
        self._short = holidays.financial_holidays(market, categories=holidays.HALF_DAY)
        self._known = (0, TradingDay(0, 0))

    def day(self, now_ns: int) -> TradingDay:
        """The session in progress, or else the next one."""
        since_ns, day = self._known
        if not since_ns <= now_ns < day.close_ns:
            today = to_datetime(now_ns).astimezone(self._zone).date()
            day = next(day for day in self._days_from(today) if now_ns < day.close_ns)
            self._known = (now_ns, day)
        return day

    def _days_from(self, first: date) -> Iterator[TradingDay]:
        for day in (first + timedelta(days) for days in range(_LONGEST_CLOSURE_DAYS)):
            if day.weekday() < 5 and day not in self._closed:
                close = _EARLY_CLOSE if day in self._short else _CLOSE
                yield TradingDay(self._at(day, _OPEN), self._at(day, close))

    def _at(self, day: date, clock: time) -> int:
        return to_ns(datetime.combine(day, clock, self._zone))


def calendar_of(listing: str, rules: Rules) -> Calendar:
    """The listing market's calendar; for a market that we do not know, the rule set's."""
    canadian = listing in _CANADIAN_LISTINGS or (
        rules is Rules.CANADA and listing not in US_LISTINGS
    )
    return (
        _calendar("XTSE", "America/Toronto") if canadian else _calendar("XNYS", "America/New_York")
    )


_calendar = cache(Calendar)
