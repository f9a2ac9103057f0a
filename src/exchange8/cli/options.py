"""The options that many commands share, and how they find a node."""

import getpass
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer
import uvloop
from msgspec import ValidationError, convert

from exchange8.access.tokens import Issuer, Role
from exchange8.client.http import Client
from exchange8.control.data_directory import DataDirectory
from exchange8.domain.errors import InputError, SetupError
from exchange8.feeds.cells import in_words

T = TypeVar("T")

Data = Annotated[
    Path | None,
    typer.Option(
        envvar="EXCHANGE8_DATA",
        metavar="DIR",
        help="Holds the private database and keys. [default: ~/.local/share/exchange8]",
    ),
]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="A node elsewhere. Set EXCHANGE8_TOKEN too."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ConfigFile = Annotated[Path, typer.Option("--config", metavar="FILE", help="The configuration.")]
Port = Annotated[
    int, typer.Option(min=0, max=65535, help="For HTTP, on loopback. 0 picks a free one.")
]

DEFAULT_CONFIG = Path("exchange8.toml")
DEFAULT_PORT = 8080


def data_directory(data: Path | None) -> DataDirectory:
    home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return DataDirectory(data or home / "exchange8")


def user() -> str:
    """Who is typing, for the audit journal."""
    try:
        return getpass.getuser().encode("ascii", "replace").decode()[:64]
    except (KeyError, OSError):
        return f"uid-{os.getuid()}"


def local_token(data: DataDirectory, environment: str) -> str:
    """Whoever can read the data directory holds its key, and so may do anything."""
    return Issuer(data.path).issue(Role.ADMIN, user(), environment, time.time_ns())


def with_node(data: Path | None, url: str | None, work: Callable[[Client], Awaitable[T]]) -> T:
    token = os.environ.get("EXCHANGE8_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError("EXCHANGE8_TOKEN does not hold a token; `exchange8 token` prints one")
    if url and not token:
        raise InputError("--url needs a token in EXCHANGE8_TOKEN; `exchange8 token` prints one")
    if not url:
        directory = data_directory(data)
        found = directory.whereabouts()
        if not (found and found.url):
            raise SetupError(
                f"no node is running from {directory.path}; start one with `exchange8 serve` or "
                "`exchange8 demo`, or give --data or --url"
            )
        url, token = found.url, token or local_token(directory, found.environment)

    async def run() -> T:
        async with Client(url, token) as client:
            return await work(client)

    return uvloop.run(run())


def checked(value: object, shape: type[T]) -> T:
    """What was typed, as a request's body, before anything is sent."""
    try:
        return convert(value, shape)
    except ValidationError as error:
        raise InputError(in_words(error)) from None
