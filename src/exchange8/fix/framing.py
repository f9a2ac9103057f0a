"""Find whole messages in a stream of bytes, however it was split."""

import re
from enum import Enum

from exchange8.fix.message import TRAILER_BYTES, Message, is_intact, parse

_START = b"8=FIX"
_HEAD = re.compile(rb"8=FIX[^\x01]{1,8}\x019=(\d{1,10})\x01")
_LONGEST_HEAD = len(b"8=FIX12345678\x019=1234567890\x01")


class Unreadable(Enum):
    GARBLED = "garbled"  # skipped, as FIX requires; the gap that it leaves fetches it again
    TOO_LARGE = "too large"


class Framer:
    """Keeps at most `max_bytes` between calls, and takes time in proportion to what it is fed."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._unread = bytearray()
        self._to_skip = 0  # what is still to come of a message that is too large

    def feed(self, chunk: bytes) -> list[Message | Unreadable]:
        if not (self._unread or self._to_skip) and self._is_one_message(chunk):
            return [parse(chunk) or Unreadable.GARBLED]  # as most reads are, with nothing to copy
        data, at = self._unread, self._to_skip
        data += chunk
        found: list[Message | Unreadable] = []
        while (start := data.find(_START, at)) >= 0:
            head = _HEAD.match(data, start)
            if head is None:
                if len(data) - start < _LONGEST_HEAD:
                    break
                found.append(Unreadable.GARBLED)
                at = start + 1
                continue
            # A body is never searched for a start: a data field may hold a whole message.
            at = head.end() + int(head[1])
            end = at + TRAILER_BYTES
            if end - start > self._max_bytes:
                found.append(Unreadable.TOO_LARGE)
            elif end > len(data):
                break
            elif is_intact(raw := bytes(data[start:end])):
                found.append(parse(raw) or Unreadable.GARBLED)
                at = end
            else:
                found.append(Unreadable.GARBLED)
        else:
            start = max(at, len(data) - len(_START) + 1)  # the tail may begin the next message
        self._to_skip = max(start - len(data), 0)
        del data[:start]
        return found

    def _is_one_message(self, chunk: bytes) -> bool:
        head = _HEAD.match(chunk)
        size = head and head.end() + int(head[1]) + TRAILER_BYTES
        return size == len(chunk) <= self._max_bytes and is_intact(chunk)
