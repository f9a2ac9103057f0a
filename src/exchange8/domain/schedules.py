"""When a FIX session runs."""

from msgspec import Struct


class Schedule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    start: str  # HH:MM or HH:MM:SS
    end: str
    zone: str
    end_zone: str | None = None  # if the end is told in another zone than the start
    days: tuple[str, ...] = ("mon", "tue", "wed", "thu", "fri")  # on which it starts
