"""`breaks`: what needs a person, and the ways to put it right."""

from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from exchange8.cli.options import AsJson, Data, Url
from exchange8.cli.output import print_json, say
from exchange8.cli.remote import checked, with_node
from exchange8.cli.route_tables import print_route
from exchange8.client.operations import Operations
from exchange8.domain.errors import InputError
from exchange8.domain.wire import Repaired
from exchange8.domain.wire_admin import AmendBody, AttestBody, ResolveBreakBody, ResolveLegBody

breaks = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

Evidence = Annotated[
    str, typer.Option(metavar="TEXT", help="Who said so, when, and any reference.")
]
Leg = Annotated[str, typer.Argument(help="Its ClOrdID, such as A1-2.")]


@breaks.callback()
def _group(data: Data = None) -> None:
    """List breaks, and resolve them with evidence.

    Example: exchange8 breaks list
    """


@breaks.command("list")
def list_breaks(
    resolved: Annotated[bool, typer.Option("--resolved", help="Instead of the open ones.")] = False,
    cursor: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Go on from an earlier page.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """List breaks, newest first.

    Example: exchange8 breaks list
    """
    page = with_node(
        data, url, lambda node: Operations(node).breaks(resolved=resolved, cursor=cursor)
    )
    if as_json:
        print_json(page)
        return
    for each in page.items:
        say(f"{each.kind} {each.subject}, opened {each.opened_at:%Y-%m-%d %H:%M:%S} UTC", "bold")
        say(f"  {each.detail}")
        if each.evidence:
            print(f"  {each.evidence}")
        if each.resolved_by:
            say(f"  Resolved by {each.resolved_by}: {each.resolution}")
    if page.next_cursor:
        print(f"For more, add --cursor {page.next_cursor}")
    elif not page.items:
        say("There are none.")


@breaks.command()
def resolve(
    kind: str,
    subject: str,
    evidence: Evidence,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Close a break that has been dealt with elsewhere.

    Example: exchange8 breaks resolve excess_fill A1-1/E7 --evidence "sold out of the error account"
    """
    body = checked({"kind": kind, "subject": subject, "evidence": evidence}, ResolveBreakBody)
    _repair(lambda node: node.resolve_break(body), as_json, data, url)


@breaks.command("resolve-leg")
def resolve_leg(
    leg: Leg,
    traded: Annotated[str, typer.Option(metavar="N", help="In all, as the venue says.")],
    evidence: Evidence,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Close an unknown leg. What did not trade is routed again, unless the order is cancelled.

    Example: exchange8 breaks resolve-leg A1-1 --traded 0 --evidence "XTSE desk, ticket 4411"
    """
    body = checked({"cum_quantity": traded, "evidence": evidence}, ResolveLegBody)
    _repair(lambda node: node.resolve_leg(leg.partition("#")[0], body), as_json, data, url)


@breaks.command("attest-fill")
def attest_fill(
    leg: Leg,
    exec_id: str,
    quantity: str,
    price: str,
    evidence: Evidence,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Give the terms of a missing fill. It is booked when a second person gives the same.

    Example: exchange8 breaks attest-fill A1-1 E7 200 10.01 --evidence "XTSE's trade file, line 12"
    """
    terms = {"exec_id": exec_id, "quantity": quantity, "price": price, "evidence": evidence}
    body = checked(terms, AttestBody)
    _repair(lambda node: node.attest_fill(leg.partition("#")[0], body), as_json, data, url)


@breaks.command("amend-trade")
def amend_trade(
    order_id: str,
    trade: Annotated[str, typer.Argument(help="Its ExecID, or its number in the order, as #2.")],
    evidence: Evidence,
    quantity: Annotated[str | None, typer.Option(metavar="N", help="0 busts it.")] = None,
    price: Annotated[str | None, typer.Option("--price", metavar="PRICE")] = None,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Correct or bust a trade.

    Example: exchange8 breaks amend-trade A1 E7 --price 10.02 --evidence "market ruling 88"
    """
    if quantity is None and price is None:
        raise InputError("give --quantity, --price or both")
    body = checked({"quantity": quantity, "price": price, "evidence": evidence}, AmendBody)

    async def work(node: Operations) -> Repaired:
        trades = (await node.client.route(order_id)).trades
        found = [t for t in trades if trade in (t.exec_id, f"#{t.trade_seq}")]
        if len(found) != 1:
            choices = "".join(
                f"\n  #{t.trade_seq} {t.exec_id}: {t.quantity} at {t.price}" for t in trades
            )
            raise InputError(
                f"{trade} is not one trade of order {order_id}, which has:{choices or ' none'}"
            )
        return await node.amend_trade(order_id, found[0].trade_seq, body)

    _repair(work, as_json, data, url)


def _repair(
    work: Callable[[Operations], Awaitable[Repaired]],
    as_json: bool,
    data: str | None,
    url: str | None,
) -> None:
    answer = with_node(data, url, lambda node: work(Operations(node)))
    if as_json:
        print_json(answer)
        return
    say(answer.outcome)
    if answer.route:
        print_route(answer.route)
