"""Printing. Text from users and venues is never markup."""

import os
import sys
from collections.abc import Iterable, Sequence

from msgspec import json
from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import Progress
from rich.table import Table

from exchange8.domain.units import plain
from exchange8.runtime import logs

_PIPE_WIDTH = 1000  # whatever reads a pipe wants each sentence and row on one line


def console() -> Console:
    width = None if os.isatty(1) else _PIPE_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "", style: str | None = None) -> None:
    """Prose, wrapped to the terminal. A line that is to be copied is just printed."""
    console().print(text, style=style)


def complain(text: str) -> None:
    for line in text.splitlines():
        print(f"exchange8: {line}", file=sys.stderr)


def print_json(value: object) -> None:
    if sys.stdout:
        sys.stdout.buffer.write(json.encode(value) + b"\n")  # UTF-8, whatever the locale
        sys.stdout.buffer.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with `>` is for a column of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="bold", padding=(0, 0, 0, 1))
    for heading in headings:
        justify: JustifyMethod = "right" if heading.startswith(">") else "left"
        table.add_column(heading.removeprefix(">"), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    console().print(table)


def rounded(units: int, places: int) -> str:
    return plain(round(units, places - 8), places)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def progress() -> Progress:
    """It shows on a terminal only, and leaves nothing behind."""
    return Progress(console=Console(stderr=True), transient=True, disable=not os.isatty(2))


def start_logging(level: int) -> None:
    """To stderr: text for a person at a terminal, and JSON for anything else."""
    logs.start(level, as_json=not os.isatty(2))
