"""The `exchange8` command. It exits 0 on success, 1 if refused, and 2 on bad usage or input."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from exchange8.cli import backtest, demo, routes, serving, setup
from exchange8.cli.output import complain
from exchange8.domain.errors import InputError, Refusal, SetupError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    setup.init,
    setup.check,
    serving.serve,
    serving.sandbox,
    setup.token,
    routes.explain,
    backtest.backtest,
    setup.migrate,
):
    app.command()(command)
app.add_typer(routes.app, name="route")


@app.callback(invoke_without_command=True)
def _root(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A smart order router for fragmented equity markets.

    Example: exchange8 demo --once
    """
    if show_version:
        print(version("exchange8"))
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="exchange8")
    except InputError as error:
        complain(str(error))
        sys.exit(2)
    except Refusal as refusal:
        complain(f"{refusal.detail} ({refusal.code})")
        sys.exit(1)
    except SetupError as error:
        complain(str(error))
        sys.exit(1)
