"""A venue's ExecutionReport, read the same way whichever version it came in."""

import re
from enum import Enum, auto

from msgspec import Struct

from exchange8.domain.config import Connection
from exchange8.domain.errors import InputError
from exchange8.domain.orders import Liquidity
from exchange8.domain.units import NO_PRICE, NO_SHARES, ONE, Price, Quantity, to_units
from exchange8.fix import tags
from exchange8.fix.message import Message, readable
from exchange8.fix.timestamps import parse_time


class Kind(Enum):
    FILL = auto()
    BUST = auto()
    CORRECTION = auto()
    STATUS = auto()  # the answer to a status request, and never a fill
    REJECT = auto()
    REPLACED = auto()
    RESTATED = auto()
    UPDATE = auto()  # an acknowledgement, a cancel, an expiry and the like


class Standing(Enum):
    """What OrdStatus says of the order."""

    OPEN = auto()
    FILLED = auto()
    CANCELLED = auto()
    EXPIRED = auto()
    REJECTED = auto()


TRADES = (Kind.FILL, Kind.BUST, Kind.CORRECTION)

# FIX 4.2 says these with ExecTransType while ExecType may still say "fill", so it is read first.
_BY_TRANS_TYPE = {"1": Kind.BUST, "2": Kind.CORRECTION, "3": Kind.STATUS}
_BY_EXEC_TYPE = {
    "1": Kind.FILL,
    "2": Kind.FILL,
    "F": Kind.FILL,
    "G": Kind.CORRECTION,
    "H": Kind.BUST,
    "I": Kind.STATUS,
    "5": Kind.REPLACED,
    "8": Kind.REJECT,
    "D": Kind.RESTATED,
}
_STANDINGS = {
    **dict.fromkeys(("0", "1", "5", "6", "7", "9", "A", "D", "E"), Standing.OPEN),
    **dict.fromkeys(("3", "B", "C"), Standing.EXPIRED),
    "2": Standing.FILLED,
    "4": Standing.CANCELLED,
    "8": Standing.REJECTED,
}
_LIQUIDITY = {
    "1": Liquidity.ADDED,
    "A": Liquidity.ADDED,
    "2": Liquidity.REMOVED,
    "R": Liquidity.REMOVED,
}
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)", re.ASCII)
_PER_SHARE, _ABSOLUTE = "1", "3"


class Report(Struct, gc=False):
    kind: Kind
    standing: Standing | None
    cum_quantity: Quantity | None
    exec_id: bytes = b""
    amends: bytes = b""  # the ExecID of a trade, or of its last correction
    quantity: Quantity = NO_SHARES
    price: Price = NO_PRICE
    liquidity: Liquidity | None = None
    charge: Price | None = None
    transact_ns: int | None = None
    leaves: Quantity | None = None


def kind_of(message: Message) -> Kind:
    fields = message.fields
    by_trans_type = _BY_TRANS_TYPE.get(fields.get(tags.EXEC_TRANS_TYPE, ""))
    return by_trans_type or _BY_EXEC_TYPE.get(fields.get(tags.EXEC_TYPE, ""), Kind.UPDATE)


def read_report(message: Message, connection: Connection) -> Report:
    """Raises InputError if a trade's terms cannot be read: guessing them would invent a fill."""
    fields = message.fields
    report = Report(
        kind_of(message),
        _STANDINGS.get(fields.get(tags.ORD_STATUS, "")),
        quantity_in(message, tags.CUM_QTY),
    )
    if report.kind not in TRADES:
        return report
    report.leaves = quantity_in(message, tags.LEAVES_QTY)
    report.exec_id = _identifier(message, tags.EXEC_ID)
    if report.kind is not Kind.FILL:
        report.amends = _identifier(message, tags.EXEC_REF_ID)
    if report.kind is not Kind.BUST:
        report.quantity = Quantity(_positive(message, tags.LAST_QTY))
        report.price = Price(_positive(message, tags.LAST_PX))
        meanings = connection.liquidity_values or _LIQUIDITY
        report.liquidity = meanings.get(fields.get(str(connection.liquidity_tag), ""))
        report.charge = _charge(message, report.quantity)
        report.transact_ns = _transact_ns(message)
    return report


def quantity_in(message: Message, tag: str) -> Quantity | None:
    units = _units(message, tag)
    return None if units is None or units < 0 else Quantity(units)


def _units(message: Message, tag: str) -> int | None:
    value = message.fields.get(tag, "")
    if value.isdecimal() and len(value) <= 10:
        return int(value) * ONE
    try:
        return to_units(value) if _NUMBER.fullmatch(value) else None
    except InputError:
        return None


def _positive(message: Message, tag: str) -> int:
    units = _units(message, tag)
    if units is None or units <= 0:
        value = readable(message.fields.get(tag, ""))
        raise InputError(f"tag {tag} is {value!r}, not a positive number of up to 8 decimals")
    return units


def _identifier(message: Message, tag: str) -> bytes:
    if not (value := message.fields.get(tag)):
        raise InputError(f"tag {tag} is missing")
    return value.encode("latin-1")


def _charge(message: Message, quantity: Quantity) -> Price | None:
    commission, basis = _units(message, tags.COMMISSION), message.fields.get(tags.COMM_TYPE)
    if commission is None or basis not in (_PER_SHARE, _ABSOLUTE):
        return None
    return Price(commission if basis == _PER_SHARE else commission * ONE // quantity)


def _transact_ns(message: Message) -> int | None:
    time_ns = parse_time(message.fields.get(tags.TRANSACT_TIME, ""))
    return time_ns if time_ns and 0 < time_ns < 2**63 else None
