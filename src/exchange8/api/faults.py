"""Why a value does not fit its type, as `field: cause`, with the choices where there are some."""

import re
from difflib import get_close_matches
from typing import Any

from msgspec import ValidationError, inspect

from exchange8.feeds.cells import in_words

_PLACED = re.compile(r"(?P<cause>.*?)(?: - at `\$(?P<path>[^`]*)`)?", re.DOTALL)
_FIELD = re.compile(r"Object (?P<fault>contains unknown|missing required) field `(.*)`", re.DOTALL)


def describe(error: ValidationError, shape: Any) -> str:
    # msgspec gives the place and the cause only as text.
    placed = _PLACED.fullmatch(in_words(error))
    assert placed
    cause, path = placed["cause"], placed["path"] or ""
    kind = _type_at(path, shape)
    if (field := _FIELD.fullmatch(cause)) and isinstance(kind, inspect.StructType):
        name, known = field[2][:64], [each.name for each in kind.fields]
        path += f".{name if name.isprintable() else ascii(name)}"
        if field["fault"] == "missing required":
            cause = "this field is required"
        elif near := get_close_matches(name.lower(), known, n=1, cutoff=0.7):
            cause = f"unknown field; did you mean {near[0]}?"
        else:
            cause = f"unknown field; this request takes {', '.join(known) or 'none'}"
    elif isinstance(kind, inspect.EnumType):
        cause = f"must be one of {', '.join(member.value for member in kind.cls)}"
    elif isinstance(kind, inspect.DecimalType):
        cause = "must be a number, like 1234.5"
    return f"{path.removeprefix('.') or 'body'}: {cause[:1].lower()}{cause[1:]}"


def _type_at(path: str, shape: Any) -> inspect.Type:
    kind = inspect.type_info(shape)
    for step in re.findall(r"\w+", path):
        if isinstance(kind, inspect.ListType):
            kind = kind.item_type
        elif isinstance(kind, inspect.StructType):
            kind = next((each.type for each in kind.fields if each.name == step), kind)
        if isinstance(kind, inspect.UnionType):  # ours all name null last
            kind = kind.types[0]
    return kind
