"""A message against a dictionary. The first fault in wire order is the one that is reported."""

import re
from collections.abc import Callable, Container

from exchange8.fix.dictionary import Dictionary, Layout
from exchange8.fix.message import Field, Message
from exchange8.fix.rejects import Fault, Reason
from exchange8.fix.timestamps import parse_time


def _matching(pattern: str) -> Callable[[str], object]:
    return re.compile(pattern, re.ASCII | re.DOTALL).fullmatch


_MONTH, _DAY = r"\d{4}(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
# By type. Any text will do for the others.
_WELL_FORMED: dict[str, Callable[[str], object]] = {
    "INT": _matching(r"-?\d+"),
    **dict.fromkeys(("LENGTH", "NUMINGROUP", "SEQNUM", "TAGNUM"), _matching(r"\d+")),
    **dict.fromkeys(
        ("FLOAT", "QTY", "PRICE", "PRICEOFFSET", "AMT", "PERCENTAGE"),
        _matching(r"-?(\d+(\.\d*)?|\.\d+)"),
    ),
    "CHAR": _matching("."),
    "BOOLEAN": _matching("[YN]"),
    "UTCTIMESTAMP": lambda value: parse_time(value) is not None,
    "UTCTIMEONLY": lambda value: parse_time(f"20000101-{value}") is not None,
    **dict.fromkeys(("UTCDATE", "UTCDATEONLY", "LOCALMKTDATE"), _matching(_MONTH + _DAY)),
    "MONTHYEAR": _matching(f"{_MONTH}({_DAY}|w[1-5])?"),
    "DAYOFMONTH": _matching(r"0?[1-9]|[12]\d|3[01]"),
}


def dictionary_fault(message: Message, dictionary: Dictionary, strict: bool) -> Fault | None:
    """Unless strict, it overlooks what a venue adds without notice: tags, and values of them."""
    if (body := dictionary.bodies.get(message.type)) is None:
        return Fault(Reason.INVALID_MSGTYPE)
    walk = _Walk(message.pairs(), dictionary, strict)
    return walk.message((dictionary.header, body, dictionary.trailer))


class _Walk:
    def __init__(self, pairs: list[Field], dictionary: Dictionary, strict: bool) -> None:
        self._pairs = pairs
        self._at = 0
        self._definitions = dictionary.fields
        self._strict = strict

    def message(self, sections: tuple[Layout, ...]) -> Fault | None:
        pairs, section = self._pairs, sections[0]
        seen: set[str] = set()
        while self._at < len(pairs):
            tag, value = pairs[self._at]
            self._at += 1
            if tag not in section.places:
                homes = [n for n, layout in enumerate(sections) if tag in layout.places]
                if not homes:
                    if self._strict:
                        return self._stray(tag)
                    continue
                if any(section is later for later in sections[homes[-1] + 1 :]):
                    return Fault(Reason.TAG_SPECIFIED_OUT_OF_REQUIRED_ORDER, tag)
                section = sections[homes[-1]]
            if tag in seen:
                return Fault(Reason.TAG_APPEARS_MORE_THAN_ONCE, tag)
            seen.add(tag)
            if fault := self._value(tag, value):
                return fault
            if tag in section.groups and (fault := self._group(tag, value, section, sections)):
                return fault
        return next(filter(None, (_missing(layout, seen) for layout in sections)), None)

    def _group(
        self, count_tag: str, count: str, parent: Layout, around: tuple[Layout, ...]
    ) -> Fault | None:
        """It ends at the first tag that cannot continue it and belongs to something around it."""
        pairs, layout = self._pairs, parent.groups[count_tag]
        entries: list[set[str]] = []
        last_place = 0
        promised = count.lstrip("0") or "0"  # as text, since it may be of any length
        while self._at < len(pairs):
            tag, value = pairs[self._at]
            place = layout.places.get(tag)
            if place == 0 and str(len(entries)) != promised:
                entries.append(set())
            elif not place or not entries or tag in entries[-1] or place < last_place:
                if any(tag in outer.places for outer in around):
                    break
                if place == 0:
                    return Fault(Reason.INCORRECT_NUMINGROUP_COUNT, count_tag)
                if place:
                    return Fault(Reason.REPEATING_GROUP_FIELDS_OUT_OF_ORDER, tag)
                if self._strict:
                    return self._stray(tag)
                self._at += 1
                continue
            self._at += 1
            last_place = place if self._strict else 0  # else any order within an entry will do
            entries[-1].add(tag)
            if fault := self._value(tag, value):
                return fault
            if tag in layout.groups and (
                fault := self._group(tag, value, layout, (*around, layout))
            ):
                return fault
        if str(len(entries)) != promised:
            return Fault(Reason.INCORRECT_NUMINGROUP_COUNT, count_tag)
        return next(filter(None, (_missing(layout, entry) for entry in entries)), None)

    def _value(self, tag: str, value: str) -> Fault | None:
        definition = self._definitions[tag]
        allowed = definition.values
        if value in allowed:
            return None
        if not value:
            return Fault(Reason.TAG_SPECIFIED_WITHOUT_A_VALUE, tag)
        if (well_formed := _WELL_FORMED.get(definition.type)) and not well_formed(value):
            return Fault(Reason.INCORRECT_DATA_FORMAT_FOR_VALUE, tag)
        if allowed and self._strict and not definition.allows(value):
            return Fault(Reason.VALUE_IS_INCORRECT_FOR_THIS_TAG, tag)
        return None

    def _stray(self, tag: str) -> Fault:
        if tag in self._definitions:
            return Fault(Reason.TAG_NOT_DEFINED_FOR_THIS_MESSAGE_TYPE, tag)
        return Fault(Reason.INVALID_TAG_NUMBER, tag)


def _missing(layout: Layout, seen: Container[str]) -> Fault | None:
    for tag in layout.required:
        if tag not in seen:
            return Fault(Reason.REQUIRED_TAG_MISSING, tag)
    return None
