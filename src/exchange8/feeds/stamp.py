"""STAMP's quotes and stock statuses. The layout is that of public implementations, uncertified."""

import re
from collections.abc import Iterator

from exchange8.domain.config import Limits
from exchange8.domain.quotes import Cbbo, Quote
from exchange8.domain.units import Price, Quantity, dollars, plain, to_units
from exchange8.feeds.packets import LAST_SEQUENCE, Malformed, Packet, Part, Status, within
from exchange8.feeds.stamp_frames import FrameReader, encode_frame

_SOH, _FS, _GS, _RS = "\x01", "\x1c", "\x1d", "\x1e"
_CLASS, _ACTION, _SYMBOL, _PRICE, _SIZE, _VENUE, _STATE = "6", "5", "55", "196", "64", "247", "161"
_ASK = ".1"  # the index of the ask's fields; the bid's is 0
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
_LONGEST_MESSAGE = 64 << 10

# The other states (delayed, frozen, inhibited) neither begin a halt nor show that one is over.
_HALTED = {"AuthorizedHalted": True, "InhibitedHalted": True, "Authorized": False}


class StampReader(FrameReader):
    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self._limits = limits
        self._parts = bytearray()
        self._awaited: int | None = None  # the sequence number of the next part

    def decode(self, packet: Packet) -> Iterator[Cbbo | Status | Malformed]:
        awaited, self._awaited = self._awaited, None
        if packet.part in (Part.WHOLE, Part.FIRST):
            if awaited is not None:
                yield Malformed()  # the message before this one never ended
            self._parts.clear()
        elif awaited is None or packet.sequence != awaited:
            yield Malformed()
            return
        self._parts += packet.payload
        if len(self._parts) > _LONGEST_MESSAGE:
            yield Malformed()
        elif packet.part in (Part.WHOLE, Part.LAST):
            if (message := self._message()) is not None:
                yield message
        elif packet.sequence is None:
            yield Malformed()  # nothing would show that a later part belongs to this one
        else:
            self._awaited = _wrapped(packet.sequence + 1)

    def _message(self) -> Cbbo | Status | Malformed | None:
        try:
            fields = _business_fields(self._parts.decode("latin-1"))
            if fields[_CLASS] == "Quote":
                return within(self._limits, _quote(fields))
            if fields[_CLASS] == "StockStatus" and fields.get(_STATE) in _HALTED:
                return Status(fields[_SYMBOL], _HALTED[fields[_STATE]])
        except (KeyError, ValueError):  # a field is missing, or cannot be read
            return Malformed()
        return None


def _business_fields(payload: str) -> dict[str, str]:
    control, business = payload.partition(_GS)[0].split(_FS)
    before, *fields = business.split(_RS)
    if before or not control.startswith(_SOH):
        raise ValueError("not a STAMP message")
    pairs = (field.split("=", 1) for field in fields)
    return {tag.removesuffix(".0"): value for tag, value in pairs}


def _quote(fields: dict[str, str]) -> Cbbo:
    if fields[_ACTION] != "Quote" or not fields[_SYMBOL]:
        raise ValueError("not a quote")
    return Cbbo(
        fields[_SYMBOL],
        Price(_units(fields[_PRICE])),
        Quantity(_units(fields[_SIZE])),
        Price(_units(fields[_PRICE + _ASK])),
        Quantity(_units(fields[_SIZE + _ASK])),
        fields.get(_VENUE, ""),
        fields.get(_VENUE + _ASK, ""),
    )


def _units(text: str) -> int:
    if not _NUMBER.fullmatch(text):  # a Decimal would also take signs, exponents and spaces
        raise ValueError("not a plain number")
    return to_units(text)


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


def encode_status(sequence: int, symbol: str, halted: bool) -> bytes:
    state = "AuthorizedHalted" if halted else "Authorized"
    return _encode(sequence, {_CLASS: "StockStatus", _SYMBOL: symbol, _STATE: state})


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


def _wrapped(sequence: int) -> int:
    return (sequence - 1) % LAST_SEQUENCE + 1
