"""The options that many commands share."""

import getpass
import os
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from exchange8.control.data_directory import DataDirectory
from exchange8.domain.errors import InputError

DEFAULT_CONFIG = Path("exchange8.toml")
DEFAULT_PORT = 8080


def _last_given(context: typer.Context, data: str | None) -> str | None:
    """Every level of the command line takes --data, and hands it down to the next."""
    if data == "":  # as an unset variable in a script gives, and it would mean this folder
        raise InputError("--data is empty; name a folder")
    data = context.meta["data"] = data or context.meta.get("data")
    return data or os.environ.get("EXCHANGE8_DATA") or None


Data = Annotated[
    str | None,
    typer.Option(
        "--data",
        callback=_last_given,
        metavar="DIR",
        help="Holds the private database and keys. "
        "[default: $EXCHANGE8_DATA, or ~/.local/share/exchange8]",
    ),
]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="A node elsewhere. Set EXCHANGE8_TOKEN too."),
]
Marker = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME[=VALUE]", help="A regulatory marker, such as trader_id=T7."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ConfigFile = Annotated[Path, typer.Option("--config", metavar="FILE", help="The configuration.")]


def data_directory(data: str | None) -> DataDirectory:
    home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return DataDirectory(Path(data) if data else home / "exchange8")


def data_option(data: str | None) -> str:
    """What a suggested command needs, to find this data directory from another terminal."""
    return f" --data {quote(str(data_directory(data).path))}" if data else ""


def user() -> str:
    """Who is typing, for the audit journal."""
    try:
        return getpass.getuser().encode("unicode_escape").decode()[:64]
    except (KeyError, OSError):
        return f"uid-{os.getuid()}"


def markers_of(given: list[str] | None) -> dict[str, str | bool]:
    if not "".join(given or ()).isascii():
        raise InputError("--marker: it is not plain ASCII")
    parts = (text.partition("=") for text in given or ())
    return {name: value if equals else True for name, equals, value in parts}
