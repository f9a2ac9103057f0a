"""Reads a client's messages, and says what is wrong with them."""

import re
from enum import Enum

from exchange8.domain.errors import InputError
from exchange8.domain.instruments import Instrument
from exchange8.domain.orders import Side
from exchange8.domain.units import ONE, Price, Quantity, dollars, to_units
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.message import Message
from exchange8.fix.rejects import Fault, Reason
from exchange8.fix.timestamps import parse_time
from exchange8.sandbox.venue_records import Terms

SIDES = {"1": Side.BUY, "2": Side.SELL, "5": Side.SELL_SHORT}

_NAMING = (tags.CL_ORD_ID, tags.SYMBOL, tags.SIDE)
REQUIRED = {
    types.NEW_ORDER: (*_NAMING, tags.TRANSACT_TIME, tags.ORD_TYPE),
    types.CANCEL: (*_NAMING, tags.TRANSACT_TIME, tags.ORIG_CL_ORD_ID),
    types.REPLACE: (*_NAMING, tags.TRANSACT_TIME, tags.ORIG_CL_ORD_ID, tags.ORD_TYPE),
    types.STATUS_REQUEST: _NAMING,
}
_NUMBER = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+")


class Why(Enum):
    """Why a request is refused. The versions and the two kinds of reject number these apart."""

    UNKNOWN_SYMBOL = "unknown symbol"
    HALTED = "the symbol is halted"
    UNKNOWN_ORDER = "unknown order"
    DUPLICATE = "duplicate ClOrdID"
    TOO_LATE = "too late"
    BAD_TERMS = "bad terms"


class Refused(Exception):
    def __init__(self, why: Why, text: str = "") -> None:
        self.why = why
        self.text = text or why.value


def fault_in(message: Message, begin_string: str) -> Fault | None:
    """What makes a request unfit even to be answered with a report."""
    required: tuple[str, ...] = REQUIRED[message.type]
    if begin_string == "FIX.4.2" and tags.ORD_TYPE in required:
        required += (tags.HANDL_INST,)
    for tag in required:
        if tag not in message.fields:
            return Fault(Reason.REQUIRED_TAG_MISSING, tag)
        if not message.fields[tag]:
            return Fault(Reason.TAG_SPECIFIED_WITHOUT_A_VALUE, tag)
    if message.fields[tags.SIDE] not in SIDES:
        return Fault(Reason.VALUE_IS_INCORRECT_FOR_THIS_TAG, tags.SIDE)
    if tags.TRANSACT_TIME in required and parse_time(message.fields[tags.TRANSACT_TIME]) is None:
        return Fault(Reason.INCORRECT_DATA_FORMAT_FOR_VALUE, tags.TRANSACT_TIME)
    return None


def is_repeat(message: Message) -> bool:
    return message.flag(tags.POSS_DUP_FLAG) or message.flag(tags.POSS_RESEND)


def read_terms(message: Message, instrument: Instrument, dark: bool) -> Terms:
    """The terms of a new order or a replace."""
    fields = message.fields
    time_in_force = fields.get(tags.TIME_IN_FORCE, "0")
    if time_in_force in ("2", "7"):
        raise _bad("this venue has no auctions")
    if time_in_force not in ("0", "3"):
        raise _bad("TimeInForce (59) must be 0, day, or 3, immediate or cancel")
    peg = fields[tags.ORD_TYPE] == "P" and "M" in fields.get(tags.EXEC_INST, "").split()
    if not peg and fields[tags.ORD_TYPE] != "2":
        raise _bad("OrdType (40) must be 2, limit, or P with ExecInst (18) M, a midpoint peg")
    if peg and not dark:
        raise _bad("midpoint pegs trade only at a dark venue")
    price = Price(_number(message, tags.PRICE, "Price"))
    quantity = _shares(message, tags.ORDER_QTY, "OrderQty")
    if not (price and quantity):
        raise _bad(f"{'OrderQty (38)' if price else 'Price (44)'} must be above zero")
    if not (dark or instrument.ticks.holds(price)):
        raise _bad(f"Price (44) must be a multiple of {dollars(instrument.ticks.at(price))}")
    display = _shares(message, tags.MAX_FLOOR, "MaxFloor") if tags.MAX_FLOOR in fields else None
    # Each tip is a fill and a report, so a tiny one would let one order make millions of them.
    if display and display < instrument.lot:
        raise _bad("MaxFloor (111) must be zero, or at least a board lot")
    return Terms(price, quantity, time_in_force == "3", peg, display)


def _number(message: Message, tag: str, name: str) -> int:
    text = message.fields.get(tag)
    if text is None:
        raise _bad(f"{name} ({tag}) is missing")
    if not _NUMBER.fullmatch(text):
        raise _bad(f"{name} ({tag}) must be a plain number with no sign")
    try:
        return to_units(text)
    except InputError as error:
        raise _bad(f"{name} ({tag}): {error}") from None


def _shares(message: Message, tag: str, name: str) -> Quantity:
    if (units := _number(message, tag, name)) % ONE:
        raise _bad(f"{name} ({tag}) must be whole shares")
    return Quantity(units)


def _bad(text: str) -> Refused:
    return Refused(Why.BAD_TERMS, text)
