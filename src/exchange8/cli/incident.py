"""`kill`, `cancel-all`, `halt`, `self-help`, `resume` and `reload`."""

from typing import Annotated

import typer

from exchange8.cli.options import AsJson, Data, Url
from exchange8.cli.output import counted, print_json, say
from exchange8.cli.remote import checked, with_node
from exchange8.domain.errors import InputError
from exchange8.domain.operations import ENVIRONMENT, ControlKind
from exchange8.domain.wire_admin import (
    SELF_HELP_MINUTES,
    ControlBody,
    Reached,
    ResumeBody,
)

Venue = Annotated[str | None, typer.Option(metavar="MIC", help="Only this venue.")]
Symbol = Annotated[str | None, typer.Option("--symbol", metavar="SYMBOL", help="Only this symbol.")]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="Only this account.")]
Reason = Annotated[
    str, typer.Option(metavar="TEXT", help="For the audit journal.", show_default=False)
]
Undo = Annotated[bool, typer.Option("--undo", help="Lift it.")]

_NO_REASON = ControlBody().reason


def kill(
    venue: Venue = None,
    symbol: Symbol = None,
    account: Account = None,
    reason: Reason = _NO_REASON,
    undo: Undo = False,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Stop new legs and cancel live ones, until undone. By default, everywhere.

    Example: exchange8 kill --symbol ABC --reason "runaway algorithm"
    """
    scope = _scope(venue, symbol, account)
    answer = _switch(ControlKind.KILL, scope, {"reason": reason}, undo, data, url)
    done = "The kill switch is on for {scope}. It covers {orders}, and any that are queued."
    _tell(answer, as_json, scope, done, "The kill switch is off for {scope}.")


def cancel_all(
    venue: Venue = None,
    symbol: Symbol = None,
    account: Account = None,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Cancel every live order, and go on taking new ones.

    Example: exchange8 cancel-all --venue XTSE
    """
    scope = _scope(venue, symbol, account)
    answer = with_node(data, url, lambda node: node.operations.cancel_all(scope))
    _tell(answer, as_json, scope, "Cancelling {orders}, and any that are queued.", "")


def halt(
    symbol: str,
    reason: Reason = _NO_REASON,
    undo: Annotated[bool, typer.Option("--undo", "--resume", help="Resume trading.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Resume even a feed's or venue's halt.")
    ] = False,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Stop new legs in a symbol. Legs that are resting stay.

    Example: exchange8 halt ABC --reason "news pending"
    """
    if force and not undo:
        raise InputError("--force goes with --undo")
    answer = _switch(ControlKind.HALT, symbol.upper(), {"reason": reason}, undo, data, url, force)
    lifted = (
        "The halt on {scope} is lifted." if force else "The operators' halt on {scope} is lifted."
    )
    _tell(answer, as_json, symbol.upper(), "{scope} is halted, with {orders}.", lifted)


def self_help(
    mic: str,
    minutes: Annotated[
        int, typer.Option(metavar="N", help="Until it expires.")
    ] = SELF_HELP_MINUTES,
    reason: Reason = _NO_REASON,
    undo: Undo = False,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Declare that a venue is failing, so that orders skip it and may trade through its quotes.

    Example: exchange8 self-help OMGA --minutes 30 --reason "no answers since 10:02"
    """
    terms = {"reason": reason, "minutes": minutes}
    answer = _switch(ControlKind.SELF_HELP, mic.upper(), terms, undo, data, url)
    done = f"Self-help is declared against {{scope}} for {counted(minutes, 'minute')}."
    _tell(answer, as_json, mic.upper(), done, "The quotes of {scope} are protected again.")


def resume(
    evidence: Annotated[str, typer.Option(metavar="TEXT", help="What you checked, and with whom.")],
    keep_orders: Annotated[
        bool, typer.Option("--keep-orders", help="Let orders from before the restore go on.")
    ] = False,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Trade again after a restore, once `exchange8 reconcile` has been run.

    Example: exchange8 resume --evidence "venues' trade files agree, ticket 4411"
    """
    body = checked({"evidence": evidence, "keep_orders": keep_orders}, ResumeBody)
    answer = with_node(data, url, lambda node: node.operations.resume(body))
    _tell(answer, as_json, ENVIRONMENT, "", "Trading has resumed.")


def reload(as_json: AsJson = False, data: Data = None, url: Url = None) -> None:
    """Have the node read its configuration file again. Sessions that it leaves alone stay up.

    Example: exchange8 reload
    """
    answer = with_node(data, url, lambda node: node.operations.reload())
    if as_json:
        print_json(answer)
    elif answer.changes:
        print(f"Version {answer.config_version} is in force:")
        print("\n".join(f"  {change}" for change in answer.changes))
    else:
        print(f"The file is the same as version {answer.config_version}.")


def _scope(venue: str | None, symbol: str | None, account: str | None) -> str:
    named = {
        "venue": venue and venue.upper(),
        "symbol": symbol and symbol.upper(),
        "account": account,
    }
    scopes = [f"{level}:{name}" for level, name in named.items() if name is not None]
    if len(scopes) > 1:
        raise InputError("give only one of --venue, --symbol and --account")
    return scopes[0] if scopes else ENVIRONMENT


def _switch(
    kind: ControlKind,
    scope: str,
    terms: dict[str, object],
    undo: bool,
    data: str | None,
    url: str | None,
    force: bool = False,
) -> object:
    if undo:
        return with_node(data, url, lambda node: node.operations.lift(kind, scope, force))
    body = checked(terms, ControlBody)
    return with_node(data, url, lambda node: node.operations.set_control(kind, scope, body))


def _tell(answer: object, as_json: bool, scope: str, done: str, undone: str) -> None:
    if as_json:
        print_json(answer)
    elif isinstance(answer, Reached):
        say(done.format(scope=scope, orders=counted(answer.orders, "live order")))
    else:
        say(undone.format(scope=scope))
