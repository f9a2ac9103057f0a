"""Exact values: prices, quantities and money are integers in units of 10⁻⁸."""

from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from typing import NewType

from exchange8.domain.errors import InputError

Price = NewType("Price", int)
Quantity = NewType("Quantity", int)
Money = NewType("Money", int)

ONE = 10**8
NO_PRICE = Price(0)
NO_SHARES = Quantity(0)

MILLISECOND = 10**6
SECOND = 10**9
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# What a bigint column holds, rounded down. The configurable limits are far below it.
_LARGEST = Decimal(9 * 10**10)
_EXACTLY = Context(prec=40, traps=[Inexact, InvalidOperation])


def to_units(value: Decimal | str | int) -> int:
    """Read a decimal number exactly, or say why it cannot be held."""
    try:
        number = Decimal(value)
    except InvalidOperation:
        raise InputError(f"{str(value)[:40]!r} is not a number") from None
    if not number.is_finite():
        raise InputError(f"{str(value)[:40]!r} is not a number")
    if number.copy_abs() > _LARGEST:
        raise InputError(f"{str(value)[:40]} is too large")
    try:
        return int(_EXACTLY.to_integral_exact(_EXACTLY.scaleb(number, 8)))
    except DecimalException:
        raise InputError(f"{str(value)[:40]} has more than 8 decimal places") from None


def to_price(value: Decimal | str | int) -> Price:
    return Price(to_units(value))


def to_quantity(value: Decimal | str | int) -> Quantity:
    return Quantity(to_units(value))


def plain(units: int, places: int = 0) -> str:
    """The shortest exact spelling that has at least `places` decimals."""
    whole, fraction = divmod(abs(units), ONE)
    sign = "-" if units < 0 else ""
    if not fraction and not places:
        return f"{sign}{whole}"
    return f"{sign}{whole}.{f'{fraction:08}'.rstrip('0'):0<{places}}"


def dollars(units: Price | Money) -> str:
    return plain(units, 2)


def value_of(price: Price, quantity: Quantity) -> Money:
    """Exact for whole shares; a fraction of 10⁻⁸ is dropped."""
    return Money(price * quantity // ONE)


def to_ns(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000


def to_datetime(time_ns: int) -> datetime:
    return EPOCH + timedelta(microseconds=time_ns // 1000)
