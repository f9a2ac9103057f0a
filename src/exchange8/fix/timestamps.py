"""UTCTimestamp: `YYYYMMDD-HH:MM:SS`, with up to nine fractional digits."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from exchange8.domain.units import MILLISECOND, SECOND, to_datetime, to_ns

_SECONDS = re.compile(r"(\d{4})(\d\d)(\d\d)-(\d\d):(\d\d):([0-5]\d|60)", re.ASCII)
_FRACTION = re.compile(r"(?:\.\d{0,9})?", re.ASCII)


def format_time(time_ns: int) -> str:
    """To the millisecond, which is as fine as FIX 4.2 and 4.4 allow a sender to be."""
    return _format_milliseconds(time_ns // MILLISECOND)


@lru_cache(maxsize=16)  # more than one check reads a message's time, and a burst shares one
def parse_time(text: str) -> int | None:
    seconds_ns = _parse_seconds(text[:17])
    if seconds_ns is None or not _FRACTION.fullmatch(text, 17):
        return None
    return seconds_ns + int(text[18:].ljust(9, "0"))


@lru_cache(maxsize=16)
def _format_milliseconds(milliseconds: int) -> str:
    return f"{_format_seconds(milliseconds // 1000)}.{milliseconds % 1000:03}"


@lru_cache(maxsize=16)
def _format_seconds(seconds: int) -> str:
    return to_datetime(seconds * SECOND).strftime("%Y%m%d-%H:%M:%S")


@lru_cache(maxsize=16)
def _parse_seconds(text: str) -> int | None:
    if not (match := _SECONDS.fullmatch(text)):
        return None
    year, month, day, hour, minute, second = map(int, match.groups())
    try:
        # Seconds are added afterwards because a leap second is 60.
        return to_ns(datetime(year, month, day, hour, minute, tzinfo=UTC)) + second * SECOND
    except ValueError:
        return None
