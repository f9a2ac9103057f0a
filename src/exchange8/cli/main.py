"""The `exchange8` command. It exits 0 on success, 1 if refused, and 2 on bad usage or input."""

import io
import os
import sys
from collections.abc import Collection
from importlib import import_module, metadata
from typing import Annotated

import typer

from exchange8.cli.options import Data
from exchange8.cli.output import complain
from exchange8.domain.errors import InputError, Refusal, SetupError

# Each is the function or group of that name in its module, and has this line in `--help`.
COMMANDS = {
    "demo": ("demo", "Start everything, and route sample orders."),
    "init": ("setup", "Write a configuration that trades against the sandbox."),
    "check": ("setup", "Check a configuration, and show what it would change."),
    "serve": ("serving", "Run a node."),
    "sandbox": ("serving", "Run simulated venues."),
    "token": ("tokens", "Print a token, or revoke one."),
    "route": ("routes", "Place, change, import and look at orders."),
    "explain": ("routes", "Say why each leg of an order went where it went."),
    "status": ("incident", "Show sessions, live legs and breaks."),
    "kill": ("incident", "Stop new legs and cancel live ones."),
    "cancel-all": ("incident", "Cancel every live order."),
    "halt": ("incident", "Halt or resume a symbol."),
    "self-help": ("incident", "Route past a failing venue for a while."),
    "reload": ("incident", "Apply the configuration file, with no restart."),
    "venue": ("venues", "Control FIX sessions, read their logs, send test orders."),
    "breaks": ("breaks", "List breaks, and resolve them with evidence."),
    "backtest": ("backtest", "Compare strategies over recorded quotes."),
    "simulate": ("simulate", "Check the promise under seeded faults."),
    "migrate": ("setup", "Create or upgrade an external database."),
}


def main() -> None:
    _prepare_streams()
    try:
        application(sys.argv[1:])(prog_name="exchange8")
    except InputError as error:
        complain(str(error))
        sys.exit(2)
    except Refusal as refusal:
        complain(f"{refusal.detail} ({refusal.code})")
        sys.exit(1)
    except (SetupError, OSError) as error:
        complain(str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def application(words: Collection[str]) -> typer.Typer:
    """Only a command among these words can be run, so only those are imported: that is slow."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_root)
    for name, (module, summary) in COMMANDS.items():
        command = None
        if name in words:
            command = getattr(import_module(f"exchange8.cli.{module}"), name.replace("-", "_"))
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, short_help=summary)
        else:
            app.command(name, short_help=summary)(command or (lambda: None))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("exchange8"))
        raise typer.Exit


def _root(
    data: Data = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A smart order router for fragmented equity markets.

    Example: exchange8 demo --once
    """


def _prepare_streams() -> None:
    # If one was left closed, a socket or a lock would take its number.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
