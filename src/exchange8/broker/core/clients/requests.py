"""Reading a client's messages. What cannot be honoured is refused, and never passed over."""

import re
from collections.abc import Mapping
from datetime import date
from typing import TypeVar

from exchange8.broker.core.clients.versions import (
    FILL_OR_KILL,
    LIMIT,
    MARKET,
    ON_CLOSE_TYPES,
    POST_ONLY,
    SIDES,
    VALIDITIES,
)
from exchange8.domain.client_orders import OrderTerms, Validity
from exchange8.domain.errors import Code, InputError, Refusal
from exchange8.domain.orders import WORD, Instructions
from exchange8.domain.units import MILLISECOND, Price, Quantity, to_units
from exchange8.fix import tags
from exchange8.fix.message import Message, readable
from exchange8.fix.names import TAG_NAMES
from exchange8.fix.timestamps import parse_time

T = TypeVar("T")

_WORD = re.compile(WORD)
_DECIMAL = re.compile(r"-?(\d+\.?\d*|\.\d+)", re.ASCII)
_SIDES = {code: side for side, code in SIDES.items()}
_VALIDITIES = {code: validity for validity, code in VALIDITIES.items()} | {
    FILL_OR_KILL: Validity.IOC
}
_IS_LIMIT = {MARKET: False, LIMIT: True, ON_CLOSE_TYPES[MARKET]: False, ON_CLOSE_TYPES[LIMIT]: True}
# Each would change what, when or how the order trades, so it is not safe to ignore.
_NOT_OFFERED = frozenset(
    {"65", "99", "110", "126", "152", "168", "210", "211", "386", "388", "389", "847"}
)
# A derivative's order has its underlying's symbol, so it would trade the stock. Engines say so by
# its SecurityType, by a StrikePrice above zero, or by a CFICode of the futures or the options.
_OF_A_DERIVATIVE = {
    "167": re.compile("FUT|MLEG|OOF|OPT"),
    "202": re.compile("[0.]*[1-9]"),
    "461": re.compile("[FO]"),
}


def word(message: Message, tag: str) -> str | None:
    """The tag's value, if it is fit to store and to send back."""
    value = message.fields.get(tag, "")
    return value if _WORD.match(value) else None


def optional(message: Message, tag: str) -> str | None:
    return required(message, tag) if tag in message.fields else None


def required(message: Message, tag: str) -> str:
    if (value := word(message, tag)) is None:
        raise _invalid(message, tag, "must be given, as 1 to 64 printable ASCII characters")
    return value


def read_terms(message: Message, account: str, strategy: str | None) -> OrderTerms:
    """`strategy` applies if the message names none."""
    if unwanted := _NOT_OFFERED.intersection(message.fields):
        raise _invalid(message, min(unwanted, key=int), "is not supported; leave it out")
    for tag, sign in _OF_A_DERIVATIVE.items():
        if tag in message.fields and sign.match(message.fields[tag]):
            raise _invalid(message, tag, "is that of a derivative, and only stock is traded")
    is_limit = _choice(message, tags.ORD_TYPE, _IS_LIMIT)
    if not is_limit and tags.PRICE in message.fields and _units(message, tags.PRICE):
        raise _invalid(message, tags.PRICE, "has no place in a market order")
    return OrderTerms(
        account,
        required(message, tags.SYMBOL),
        _choice(message, tags.SIDE, _SIDES),
        Quantity(_units(message, tags.ORDER_QTY)),
        Price(_units(message, tags.PRICE)) if is_limit else None,
        _validity(message),
        _expire_date(message),
        optional(message, tags.STRATEGY) or strategy,
        optional(message, tags.EX_DESTINATION),
        instructions=_instructions(message),
    )


def check_age(message: Message, most_ms: int) -> None:
    """A resend must be prompt. Both times are the client's, so its clock need not be right."""
    fields, sent = message.fields, parse_time(message.fields[tags.SENDING_TIME]) or 0
    for flag, tag in (
        (tags.POSS_DUP_FLAG, tags.ORIG_SENDING_TIME),
        (tags.POSS_RESEND, tags.TRANSACT_TIME),
    ):
        if not message.flag(flag):
            continue
        if (first := parse_time(fields.get(tag, ""))) is None:
            raise _invalid(message, tag, "must say when a resent order was made")
        if (age_ms := (sent - first) // MILLISECOND) > most_ms:
            why = "it was resent too late to trade; if it is still wanted, use a new ClOrdID"
            raise Refusal(Code.STALE_ORDER, why, f"{most_ms} ms", f"{age_ms} ms")


def _validity(message: Message) -> Validity:
    given = tags.TIME_IN_FORCE in message.fields
    validity = _choice(message, tags.TIME_IN_FORCE, _VALIDITIES) if given else Validity.DAY
    if message.fields[tags.ORD_TYPE] not in ON_CLOSE_TYPES.values():
        return validity
    if validity not in (Validity.DAY, Validity.ON_CLOSE):
        raise _invalid(message, tags.TIME_IN_FORCE, "must be 0 in an order for the close")
    return Validity.ON_CLOSE


def _instructions(message: Message) -> Instructions:
    fields = message.fields
    if fields.get(tags.EXEC_INST, POST_ONLY) != POST_ONLY:
        raise _invalid(message, tags.EXEC_INST, f"may only be {POST_ONLY}, for post-only")
    return Instructions(
        Quantity(_units(message, tags.MAX_FLOOR)) if tags.MAX_FLOOR in fields else None,
        tags.EXEC_INST in fields,
        fields.get(tags.TIME_IN_FORCE) == FILL_OR_KILL,
    )


def _expire_date(message: Message) -> date | None:
    if (text := optional(message, tags.EXPIRE_DATE)) is None:
        return None
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise _invalid(message, tags.EXPIRE_DATE, "must be a date, as YYYYMMDD") from None


def _units(message: Message, tag: str) -> int:
    if not _DECIMAL.fullmatch(text := required(message, tag)):
        raise _invalid(message, tag, "must be a number")
    try:
        return to_units(text)
    except InputError as error:
        raise _invalid(message, tag, f"cannot be held: {error}") from None


def _choice(message: Message, tag: str, meanings: Mapping[str, T]) -> T:
    if (code := message.fields.get(tag, "")) not in meanings:
        raise _invalid(message, tag, f"must be one of {', '.join(sorted(meanings))}")
    return meanings[code]


def _invalid(message: Message, tag: str, why: str) -> Refusal:
    value = readable(message.fields.get(tag, ""), 64) or None
    return Refusal(Code.REQUEST_INVALID, f"{TAG_NAMES[tag]} ({tag}) {why}", value=value)
