"""STAMP's quotes, trades and statuses, laid out as in public implementations. Uncertified."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from exchange8.domain.config import Limits
from exchange8.domain.market_events import TradeAction
from exchange8.domain.quotes import Cbbo, Quote
from exchange8.domain.units import (
    NO_PRICE,
    NO_SHARES,
    ONE,
    Price,
    Quantity,
    dollars,
    plain,
    to_datetime,
    to_ns,
    to_units,
)
from exchange8.feeds.packets import (
    LAST_SEQUENCE,
    LONGEST_ID,
    Malformed,
    Packet,
    Part,
    Status,
    Trade,
    within,
)
from exchange8.feeds.stamp_frames import FrameReader, encode_frame

ZONE = "America/Toronto"

_SOH, _FS, _GS, _RS = "\x01", "\x1c", "\x1d", "\x1e"
_CLASS, _ACTION, _SYMBOL, _PRICE, _SIZE, _VENUE, _STATE = "6", "5", "55", "196", "64", "247", "161"
_ASK = ".1"  # the index of the ask's fields; the bid's is 0
_TIME, _TRADE_PRICE, _TRADE_ID, _ORIGINAL_ID, _CORRECTION = "57", "41", "220", "506", "183"
# Most of a message is tags that we do not read, and this passes over them without making strings.
_FIELDS = re.compile(
    r"\x1e((?:196|64|247)(?:\.1)?|6|5[57]?|161|41|220|506|183)(?:\.0)?=([^\x1e]*+)"
).findall
_SENT = re.compile(r"\x1e(?:501|56)=([^\x1e]*)").search  # among the control fields
_NOT_SEPARATORS = bytes(byte for byte in range(256) if byte not in b"=\x1c\x1d\x1e")
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
_MOMENT = re.compile(r"(2[01][0-9]{12})([0-9]{0,9})")
_LONGEST_MESSAGE = 64 << 10

# The other states (delayed, frozen, inhibited) neither begin a halt nor show that one is over.
_HALTED = {"AuthorizedHalted": True, "InhibitedHalted": True, "Authorized": False}
_TRADED = ("Trade", "AuctionTradeIndividual")

Message = Cbbo | Trade | Status | Malformed


class StampReader(FrameReader):
    def __init__(self, limits: Limits, zone: str = ZONE) -> None:
        super().__init__()
        self.event_ns: int | None = None
        self._limits, self._zone = limits, zone
        self._time = ""  # as it was written
        self._parts = bytearray()
        self._awaited: int | None = None  # the sequence number of the next part

    def decode(self, packet: Packet) -> Sequence[Message]:
        awaited = self._awaited
        if awaited is None and packet.part is Part.WHOLE:
            return self._message(packet.payload)
        self._awaited = None
        found: list[Message] = []
        if packet.part in (Part.WHOLE, Part.FIRST):
            if awaited is not None:
                found.append(Malformed())  # the message before this one never ended
            self._parts.clear()
        elif awaited is None or packet.sequence != awaited:
            return [Malformed()]
        self._parts += packet.payload
        if len(self._parts) > _LONGEST_MESSAGE:
            found.append(Malformed())
        elif packet.part in (Part.WHOLE, Part.LAST):
            found += self._message(bytes(self._parts))
        elif packet.sequence is None:
            found.append(Malformed())  # nothing would show that a later part belongs to this one
        else:
            self._awaited = _wrapped(packet.sequence + 1)
        return found

    def _message(self, payload: bytes) -> Sequence[Message]:
        kind = ""
        try:
            control, fields = _sections(payload)
            time = fields.get(_TIME) or (sent[1] if (sent := _SENT(control)) else "")
            if time != self._time:
                self._time, self.event_ns = time, _time_ns(time, self._zone)
            kind = fields[_CLASS]
            if kind == "Quote":
                return (within(self._limits, _quote(fields)),)
            if kind == "TradeReport":
                return _trade(fields, self._limits)
            if kind == "StockStatus" and fields.get(_STATE) in _HALTED:
                return (Status(fields[_SYMBOL], _HALTED[fields[_STATE]]),)
        except (KeyError, ValueError):  # a field is missing, or cannot be read
            return (Malformed(may_be_a_quote=kind != "TradeReport"),)
        return ()


def _sections(payload: bytes) -> tuple[str, dict[str, str]]:
    """The control fields as text, and those of the business fields that we read."""
    control, business = payload.decode("latin-1").partition(_GS)[0].split(_FS)
    separators = payload.translate(None, _NOT_SEPARATORS).partition(b"\x1c")[2]
    lacks_a_value = b"\x1e\x1e" in separators.partition(b"\x1d")[0] + b"\x1e"
    if lacks_a_value or control[:1] != _SOH or business[:1] != _RS:
        raise ValueError("not a STAMP message")
    return control, dict(_FIELDS(business))


def _quote(fields: dict[str, str]) -> Cbbo:
    if fields[_ACTION] != "Quote" or not fields[_SYMBOL]:
        raise ValueError("not a quote")
    return Cbbo(
        fields[_SYMBOL],
        _price(fields[_PRICE]),
        _shares(fields[_SIZE]),
        _price(fields["196.1"]),
        _shares(fields["64.1"]),
        fields.get(_VENUE, ""),
        fields.get("247.1", ""),
    )


def _trade(fields: dict[str, str], limits: Limits) -> Sequence[Trade]:
    price, size = _price(fields[_TRADE_PRICE]), _shares(fields[_SIZE])
    trade_id, original = fields.get(_TRADE_ID, ""), fields.get(_ORIGINAL_ID, "")
    too_large = price > limits.price * ONE or size > limits.quantity * ONE
    if too_large or max(len(trade_id), len(original)) > LONGEST_ID:
        raise ValueError("not a trade")
    if fields[_ACTION] == "Cancelled":
        action, original = TradeAction.CANCEL, original or trade_id
    elif fields[_ACTION] not in _TRADED:
        return ()
    elif fields.get(_CORRECTION) == "Y":
        action, original = TradeAction.CORRECT, original or trade_id
    else:
        action, original = TradeAction.NEW, ""
    venue = fields.get(_VENUE, "")
    return (Trade(fields[_SYMBOL], price, size, trade_id, action, original, venue),)


def _units(text: str) -> int:
    if not _NUMBER.fullmatch(text):  # a Decimal would also take signs, exponents and spaces
        raise ValueError("not a plain number")
    return to_units(text)


# A market has few prices and sizes at any time. What is refused is not kept.
@lru_cache(1 << 15)
def _price(text: str) -> Price:
    return Price(_units(text))


@lru_cache(1 << 12)
def _shares(text: str) -> Quantity:
    return Quantity(_units(text))


def _time_ns(text: str, zone: str) -> int | None:
    """YYYYMMDDHHMMSS and a fraction. A time that cannot be read does not spoil its message."""
    if not (match := _MOMENT.fullmatch(text)):
        return None
    second_ns = _second_ns(match[1], zone)
    return second_ns and second_ns + int(match[2].ljust(9, "0"))


@lru_cache(16)
def _second_ns(text: str, zone: str) -> int | None:
    try:
        return to_ns(datetime.strptime(text, "%Y%m%d%H%M%S").replace(tzinfo=ZoneInfo(zone)))
    except ValueError:
        return None


def encode_trade(sequence: int, trade: Trade, time_ns: int) -> bytes:
    fields = {
        _CLASS: "TradeReport",
        _ACTION: "Cancelled" if trade.action is TradeAction.CANCEL else "Trade",
        _SYMBOL: trade.symbol,
        _TRADE_PRICE: dollars(trade.price or NO_PRICE),
        _SIZE: plain(trade.size or NO_SHARES),
        _TRADE_ID: trade.trade_id,
        _TIME: _written(time_ns),
        _ORIGINAL_ID: trade.corrects,
        _CORRECTION: "Y" if trade.action is TradeAction.CORRECT else "",
    }
    return _encode(sequence, {tag: value for tag, value in fields.items() if value})


def encode_quote(sequence: int, quote: Quote) -> bytes:
    """One venue's top. The frame does not name the venue: the receiver's feed has its `mic`."""
    fields = {
        _CLASS: "Quote",
        _ACTION: "Quote",
        _SYMBOL: quote.symbol,
        _PRICE: dollars(quote.bid),
        _SIZE: plain(quote.bid_size),
        _PRICE + _ASK: dollars(quote.ask),
        _SIZE + _ASK: plain(quote.ask_size),
    }
    return _encode(sequence, fields)


def encode_status(sequence: int, symbol: str, halted: bool, time_ns: int | None = None) -> bytes:
    state = "AuthorizedHalted" if halted else "Authorized"
    fields = {_CLASS: "StockStatus", _SYMBOL: symbol, _STATE: state}
    return _encode(sequence, fields if time_ns is None else fields | {_TIME: _written(time_ns)})


def encode_heartbeat(last_sent: int | None = None) -> bytes:
    """With `last_sent` (0 before any message), a receiver can tell that it has missed nothing."""
    if last_sent is None:
        return encode_frame(None, b"[HEARTBEAT]")
    return encode_frame(None, b"[HEARTBEAT][LAST SENT %09d]" % (last_sent and _wrapped(last_sent)))


def _encode(sequence: int, fields: dict[str, str]) -> bytes:
    sequence = _wrapped(sequence)
    control = f"{_RS}17=000000{_RS}54=000000{_RS}50={sequence}"
    business = "".join(f"{_RS}{tag}={value}" for tag, value in fields.items())
    return encode_frame(sequence, f"{_SOH}{control}{_FS}{business}{_GS}".encode("ascii"))


def _written(time_ns: int) -> str:
    return f"{to_datetime(time_ns).astimezone(ZoneInfo(ZONE)):%Y%m%d%H%M%S%f}"


def _wrapped(sequence: int) -> int:
    return (sequence - 1) % LAST_SEQUENCE + 1
