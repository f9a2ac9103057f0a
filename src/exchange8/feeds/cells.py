"""Numbers, times and words, as people and spreadsheets write them in a cell.

A refusal here finishes a sentence that the table reader starts with the cell's place and text.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TypeVar

from exchange8.domain.config import Limits
from exchange8.domain.config_sections import MIC, NAME, SYMBOL
from exchange8.domain.errors import InputError
from exchange8.domain.manifests import MANIFEST_NAME
from exchange8.domain.orders import ORDER_ID, WORD
from exchange8.domain.units import EPOCH, ONE, SECOND, Price, Quantity, to_units
from exchange8.domain.wire_admin import NOTE, SCOPE
from exchange8.domain.wire_imports import CURRENCY

T = TypeVar("T")

POINT, COMMA = ".", ","

# What each of the domain's patterns asks for, since nobody should be shown the pattern itself.
PATTERNS = {
    MIC: "a MIC of up to 8 capital letters and digits, such as XTSE",
    SYMBOL: "a symbol of up to 16 capital letters, digits and . / -, such as BBD.B",
    NAME: "a name of up to 64 letters, digits and _ . -, starting with a letter or digit",
    ORDER_ID: "up to 14 letters, digits and underscores",
    WORD: "1 to 64 printable ASCII characters",
    NOTE: "one line of up to 1,000 characters",
    SCOPE: "1 to 130 printable ASCII characters",
    MANIFEST_NAME: "a manifest's name, such as M3 or M3.1",
    r"^[A-Z]\Z": "one capital letter",
    r"^[A-Z0-9]\Z": "one capital letter or digit",
    CURRENCY: "three capital letters, such as CAD",
}

_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "t", "1"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0"), False),
}
_LONGEST_NUMBER = 64
_DOLLARS = re.compile(r"^([-+(]?) ?(?:CA?|US)?\$ ?| ?\$$")
_ACCOUNTANTS_MINUS = re.compile(r"^\((.*)\)$|^(.*)-$")
_SPELLINGS = {
    mark: re.compile(
        rf"""(?P<sign>[-+]?) (?= [{mark}]? [0-9] )
        (?: (?P<plain> [0-9]* (?: [{mark}] [0-9]* )? (?: [eE] [-+]? [0-9]{{1,3}} )? )
          | (?P<grouped> [1-9] [0-9]{{0,2}} (?P<gap> [{other}'\u2019\s] ) [0-9]{{3}}
                         (?: (?P=gap) [0-9]{{3}} )* (?: [{mark}] [0-9]* )? ) )""",
        re.VERBOSE,
    )
    for mark, other in ((POINT, COMMA), (COMMA, POINT))
}

_TIME = re.compile(
    r"""(?P<day> .{6,24}? ) (?: T | ,?\s+ | - )
    (?P<hour> [01]?\d | 2[0-3] ) : (?P<minute> [0-5]\d )
    (?: : (?P<second> [0-5]\d ) (?: [.,] (?P<fraction> \d{1,9} ) )? )?
    \s? (?P<half> [AP]M\b )? \s? (?P<zone> [-+A-Z] .{0,30} )?""",
    re.VERBOSE | re.IGNORECASE,
)
_ZONE = re.compile(
    r"(?:Z|UTC|GMT)?(?:([-+])(0?\d|1[0-4])(?::?([0-5]\d))?)?(?: UTC)?", re.IGNORECASE
)
_DAY_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_YEARS = range(1970, 2262)  # those whose nanoseconds fit a bigint column
_LIKE_THIS = "write it like 2018-01-02T09:30:00.250-05:00"

_MONTH = """( jan(uary)? | feb(ruary)? | mar(ch)? | apr(il)? | may | june? | july? | aug(ust)?
            | sep(t|tember)? | oct(ober)? | nov(ember)? | dec(ember)? )"""
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d", re.IGNORECASE)
_KEPT_EXACTLY = re.compile(r"0|[1-9][0-9]{0,14}")
_NOT_TEXT = re.compile(
    rf"""\W.*                                     # a formula, or a signed number
       | [\d\W]+ ( e[-+]?\d+ | \s[ap]m? )?        # a number, a date or a time
       | [\d\W]+ {_MONTH} [\d\W]* | {_MONTH} [\d\W]+
       | true | false""",
    re.VERBOSE | re.IGNORECASE,
)
# A spreadsheet that splits at semicolons or tabs, as in much of Europe, finds our quotes in the
# middle of its cell and ignores them. So for it, a cell can begin inside ours.
INNER_FORMULA = re.compile(r"""(?<=[;\t\r\n])(?='|[ "]*[-+=@\uff0d\uff0b\uff1d\uff20])""")


def as_text(name: str) -> str:
    """With an apostrophe, if a spreadsheet would run it or change it. `unwrap` takes that off."""
    name = INNER_FORMULA.sub("'", name)
    return f"'{name}" if _NOT_TEXT.fullmatch(name) and not _KEPT_EXACTLY.fullmatch(name) else name


def unwrap(cell: str) -> str:
    """A cell's text, without spaces or the `'…` and `="…"` that make a spreadsheet keep it."""
    text = cell.strip()
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1].strip()
    return text.removeprefix("'")


def readings(text: str) -> dict[str, Decimal]:
    """The text's value under each decimal mark that can read it: `1,234` has two, `1,5` one."""
    if len(text) > _LONGEST_NUMBER:
        return {}
    text = _DOLLARS.sub(r"\1", " ".join(text.replace("\N{MINUS SIGN}", "-").split()))
    text = _ACCOUNTANTS_MINUS.sub(r"-\1\2", text)
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if match := spelling.fullmatch(text):
            digits = match["plain"] or match["grouped"].replace(match["gap"], "")
            found[mark] = Decimal(match["sign"] + digits.replace(mark, POINT))
    return found


def number(text: str, mark: str | None) -> Decimal:
    """Read a number. `mark` is the file's decimal mark, if anything has established one."""
    found = readings(text)
    if not found:
        raise InputError("is not a number; write digits only, like 1234.5")
    if mark is None:
        if len(set(found.values())) > 1:
            small, large = sorted(found.values(), key=abs)
            raise InputError(
                "is ambiguous, since no other number shows the file's decimal mark; "
                f"write {large} or {small}0, whichever you mean"
            )
        return found.popitem()[1]
    if mark not in found:
        raise InputError(
            f"does not fit the file's other numbers, whose decimal mark is {mark!r}; "
            "use one mark throughout"
        )
    return found[mark]


def whole(value: Decimal) -> int:
    if value != value.to_integral_value():
        raise InputError(f"is {value}, which is not a whole number")
    return int(value)


def price(value: Decimal, limits: Limits) -> Price:
    _within(value, limits.price, "price")
    try:
        return Price(to_units(value))
    except InputError:
        raise InputError("has more than 8 decimal places; round it") from None


def shares(value: Decimal, limits: Limits) -> Quantity:
    _within(value, limits.quantity, "quantity")
    return Quantity(whole(value) * ONE)


def exact(value: Decimal) -> Decimal:
    """A number that our units can hold, without the exponent that a spreadsheet may give it."""
    try:
        to_units(value)
    except InputError as error:
        raise InputError(str(error).partition(" ")[2]) from None
    return Decimal(f"{value:f}")


def not_negative(value: Decimal) -> Decimal:
    if value < 0:
        raise InputError("must not be negative")
    return exact(value)


def count(value: Decimal, most: int) -> int:
    if not 1 <= value <= most:
        raise InputError(f"must be from 1 to {most:,}")
    return whole(value)


def _within(value: Decimal, most: int, limit: str) -> None:
    if value < 0:
        raise InputError("must not be negative")
    if value > most:
        raise InputError(f"is above {most:,}, the most that limits.{limit} allows")


def unrounded(name: str) -> str:
    """A long id of digits is saved as `1.23457E+11`, which would pass for another id."""
    if _ROUNDED.fullmatch(name):
        raise InputError(
            "was taken for a number by a spreadsheet, which may have rounded it; "
            "format the column as text and fill it in again"
        )
    return name


def matching(text: str, pattern: str) -> str:
    if not re.match(pattern, unrounded(text)):
        raise InputError(f"must be {PATTERNS[pattern]}")
    return text


def capitals(text: str) -> str:
    # Beyond ASCII, upper() can turn a character that we refuse into some that we accept.
    return text.upper() if text.isascii() else text


def symbol(text: str) -> str:
    return matching(capitals(text), SYMBOL)


def mic(text: str) -> str:
    return matching(capitals(text), MIC)


def currency(text: str) -> str:
    return matching(capitals(text), CURRENCY)


def yes_or_no(text: str) -> bool:
    if (answer := _ANSWERS.get(text.lower())) is None:
        raise InputError("must be yes or no")
    return answer


def squash(text: str) -> str:
    """The same for `Sell Short`, `sell-short` and `SellShort`."""
    return re.sub(r"[\s_.-]", "", text).lower()


def choice(text: str, words: Mapping[str, T]) -> T:
    wanted = squash(text)
    for word, meaning in words.items():
        if squash(word) == wanted:
            return meaning
    raise InputError(f"must be one of {', '.join(map(str, dict.fromkeys(words.values())))}")


def time_ns(text: str) -> int:
    """An instant, to the nanosecond, which `datetime` would cut to the microsecond."""
    match = _TIME.fullmatch(text)
    if not match:
        raise InputError(f"is not a date with a time of day; {_LIKE_THIS}")
    day, hour, minute, second, fraction, half, zone = match.groups("")
    hours = int(hour)
    if half:
        if not 1 <= hours <= 12:
            raise InputError(f"has {half} after a 24-hour time; {_LIKE_THIS}")
        hours = hours % 12 + (12 if half.upper() == "PM" else 0)
    minutes = (_days_since_1970(day) * 24 + hours) * 60 + int(minute) - _offset_minutes(zone)
    return (minutes * 60 + int(second or 0)) * SECOND + int(fraction.ljust(9, "0"))


def calendar_day(text: str) -> date:
    """A date alone. A spreadsheet may add midnight, or put the year last."""
    text = re.sub(r"[T ](0?0:00(:00(\.0+)?)?Z?|12:00(:00)? AM)$", "", text)
    if match := re.fullmatch(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", text):
        month, of_month = sorted((int(match[1]), int(match[2])))
        if of_month > 12 or of_month == month:  # so there is only one way to read it
            text = f"{match[3]}-{month}-{of_month}"
    return _date(text, "write it like 2018-01-02")


@lru_cache(maxsize=256)
def _days_since_1970(text: str) -> int:
    day = _date(text, _LIKE_THIS)
    if day.year not in _YEARS:
        raise InputError(f"is not in the years {_YEARS[0]} to {_YEARS[-1]}")
    return (day - EPOCH.date()).days


def _date(text: str, cure: str) -> date:
    with suppress(ValueError):
        return date.fromisoformat(text)
    parts = re.sub(r"[-/.,\s]+", " ", text)
    for spelling in _DAY_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(parts, spelling).replace(tzinfo=UTC).date()
    if re.fullmatch(r"\d\d? \d\d? \d+", parts):
        raise InputError(f"does not say which is the day and which the month; {cure}")
    raise InputError(f"does not start with a real date and its full year; {cure}")


@lru_cache(maxsize=256)
def _offset_minutes(zone: str) -> int:
    # Assuming UTC or the market's zone would pair orders with quotes from hours away, unnoticed.
    if not zone:
        raise InputError("has no time zone; add Z for UTC, or an offset such as -05:00")
    match = _ZONE.fullmatch(zone)
    if not match:
        raise InputError(f"ends in {zone!r}; write Z for UTC, or an offset such as -05:00")
    sign, hours, minutes = match.groups("0")
    return (int(hours) * 60 + int(minutes)) * (-1 if sign == "-" else 1)


def in_words(error: Exception) -> str:
    """A decoding error, with any of our patterns spelled out."""
    text = str(error)
    for pattern, words in PATTERNS.items():
        text = text.replace(f"`str` matching regex {pattern!r}", words)
    return text
