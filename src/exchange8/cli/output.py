"""Printing. Text from users and venues is never markup."""

import logging
import sys
from collections.abc import Iterable, Sequence

from msgspec import json
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

_PIPE_WIDTH = 120


def console() -> Console:
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "", style: str | None = None) -> None:
    console().print(text, style=style)


def say_unwrapped(text: str) -> None:
    """For a line that is to be copied."""
    console().print(text, soft_wrap=True)


def complain(text: str) -> None:
    for line in text.splitlines():
        print(f"exchange8: {line}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.encode(value).decode(), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with `>` is for a column of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="bold")
    for heading in headings:
        justify = "right" if heading.startswith(">") else "left"
        table.add_column(heading.lstrip(">"), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    console().print(table)


def progress() -> Progress:
    """It shows on a terminal only, and leaves nothing behind."""
    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def start_logging(level: int) -> None:
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(message)s")
