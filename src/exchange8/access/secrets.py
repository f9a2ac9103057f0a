"""Secrets are named by reference, so that no configuration, store or log has to hold one."""

import os
import re
from pathlib import Path

from exchange8.domain.errors import InputError

_REFERENCE = re.compile(r"env:(?P<name>[A-Za-z_][A-Za-z0-9_]*)|file:(?P<path>[^\x00-\x1f]+)")
_LONGEST = 64 << 10


def read_secret(reference: str) -> str:
    """The value of `env:NAME` or `file:PATH`. No error quotes it."""
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        # This may be the password itself, pasted where its reference belongs.
        raise InputError(
            "a secret must be given as env:NAME or file:PATH, never as its value; "
            "what was given is not shown, in case it is one"
        )
    value = _from_environment(match["name"]) if match["name"] else _from_file(match["path"])
    if not value:
        raise InputError(f"secret {reference} is empty; put the value there")
    return value


def _from_environment(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"secret env:{name} is not set; export {name} before starting")
    return os.environ[name]


def _from_file(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST + 1)
    except OSError as error:
        raise InputError(f"secret file:{path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"secret file:{path} is not UTF-8 text; save it as that") from None
    if len(text) > _LONGEST:
        raise InputError(f"secret file:{path} is over 64 KiB; it should hold only the secret")
    return text.rstrip("\n")  # editors end a file with a line break that is no part of the value
