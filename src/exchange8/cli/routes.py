"""`route` and `explain`."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from exchange8.cli.options import AsJson, Data, Marker, Url, markers_of
from exchange8.cli.output import complain, print_json, progress, say
from exchange8.cli.remote import checked, settled, with_node
from exchange8.cli.route_tables import print_decisions, print_route, print_routes
from exchange8.client.http import Client
from exchange8.domain.errors import Code, InputError, Refusal
from exchange8.domain.orders import ORDER_ID, Side, TimeInForce
from exchange8.domain.routes import RouteState
from exchange8.domain.units import plain
from exchange8.domain.wire import ReplaceBody, RouteBody, RouteView
from exchange8.feeds.cells import PATTERNS
from exchange8.feeds.order_file import OrderLine, read_orders
from exchange8.feeds.tables import refuse_lines

route = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


def _order_id(text: str) -> str:
    if not re.match(ORDER_ID, text):
        raise InputError(f"order_id: expected {PATTERNS[ORDER_ID]}")
    return text


OrderArgument = Annotated[str, typer.Argument(callback=_order_id)]
Wait = Annotated[
    int, typer.Option(min=0, metavar="SECONDS", help="The longest to wait for it to end or rest.")
]

_ABOUT_THE_ORDER = {
    Code.REQUEST_INVALID,
    Code.ORDER_INVALID,
    Code.STRATEGY_CODE_INVALID,
    Code.MARKET_CLOSED,
    Code.KILL_SWITCH,
    Code.CONFLICT,
}
_MAY_BE_PLACED = {Code.OUTCOME_UNKNOWN, Code.UNAVAILABLE, Code.INTERNAL}


@route.callback()
def _group(data: Data = None) -> None:
    """Place, change, import and look at routed orders.

    Example: exchange8 route place buy 500 ABC 10.05
    """


@route.command()
def place(
    side: Annotated[Side, typer.Argument(case_sensitive=False)],
    quantity: Annotated[str, typer.Argument(help="Whole shares.")],
    symbol: str,
    limit_price: Annotated[str, typer.Argument(help="The worst price to trade at.")],
    order_id: Annotated[
        str | None, typer.Option("--id", metavar="ORDER_ID", help="Repeat it to retry safely.")
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="CODE", help="Nine digits, or a strategy's name.")
    ] = None,
    time_in_force: Annotated[TimeInForce, typer.Option(case_sensitive=False)] = TimeInForce.DAY,
    destination: Annotated[
        str | None, typer.Option(metavar="MIC", help="Send it straight to this venue.")
    ] = None,
    account: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    marker: Marker = None,
    preview: Annotated[bool, typer.Option("--preview", help="Explain, and send nothing.")] = False,
    wait: Wait = 5,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Route an order.

    Example: exchange8 route place buy 500 ABC 10.05 --strategy dark-first
    """
    fields = {
        "order_id": f"R{secrets.token_hex(6).upper()}" if order_id is None else order_id,
        "symbol": symbol.upper(),
        "side": side,
        "quantity": quantity,
        "limit_price": limit_price,
        "strategy": strategy,
        "time_in_force": time_in_force,
        "destination": destination,
        "account": account,
        "markers": markers_of(marker),
    }
    order = checked(fields, RouteBody)
    if preview:
        view = with_node(data, url, lambda node: node.preview(order))
        if as_json:
            print_json(view)
        else:
            say(view.note or "Nothing was sent. This is what would be decided now.")
            print_decisions(view.decisions)
        return
    try:
        _show(lambda node: node.place(order), wait, as_json, data, url)
    except (Refusal, KeyboardInterrupt) as error:
        if not isinstance(error, Refusal) or error.code in _MAY_BE_PLACED:
            complain(f"it may be placed; to retry without trading twice, add --id {order.order_id}")
        raise


@route.command()
def cancel(
    order_id: OrderArgument,
    wait: Wait = 5,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Cancel an order.

    Example: exchange8 route cancel A1
    """
    _show(lambda node: node.cancel(order_id), wait, as_json, data, url)


@route.command()
def replace(
    order_id: OrderArgument,
    quantity: Annotated[
        str | None, typer.Option(metavar="N", help="The new total, counting what has filled.")
    ] = None,
    limit_price: Annotated[str | None, typer.Option(metavar="PRICE", help="The new limit.")] = None,
    wait: Wait = 5,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Change an order's quantity or limit.

    Example: exchange8 route replace A1 --quantity 300
    """
    if quantity is None and limit_price is None:
        raise InputError("give --quantity, --limit-price or both")
    change = checked({"quantity": quantity, "limit_price": limit_price}, ReplaceBody)
    _show(lambda node: node.replace(order_id, change), wait, as_json, data, url)


@route.command()
def show(
    order_id: OrderArgument, as_json: AsJson = False, data: Data = None, url: Url = None
) -> None:
    """Show an order's legs and fills.

    Example: exchange8 route show A1
    """
    _show(lambda node: node.route(order_id), 0, as_json, data, url)


@route.command("list")
def list_routes(
    state: RouteState | None = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to show.")] = 50,
    cursor: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Go on from an earlier page.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """List orders, newest first.

    Example: exchange8 route list --state working
    """
    page = with_node(data, url, lambda node: node.routes(state=state, limit=limit, cursor=cursor))
    if as_json:
        print_json(page)
        return
    if not page.items:
        print(f"There are no {state or 'routed'} orders.")
        return
    print_routes(page.items)
    if page.next_cursor:
        print(f"For more, add --cursor {page.next_cursor}")


@route.command("import")
def import_orders(
    file: Path,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it, and send nothing.")] = False,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Route a CSV file of orders.

    It is checked whole before anything is sent, and a repeat sends nothing twice.

    Example: exchange8 route import orders.csv
    """
    lines = read_orders(file)
    new = with_node(data, url, lambda node: _import(node, file, lines, dry_run))
    counts = {
        "checked": len(lines),
        "sent": 0 if dry_run else new,
        "already_placed": len(lines) - new,
    }
    if as_json:
        print_json(counts)
    else:
        say(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()) + ".")
        if any(line.time_ns is not None for line in lines):
            say("The time column is for backtests: an import does not wait for it.")


def explain(
    order_id: OrderArgument, as_json: AsJson = False, data: Data = None, url: Url = None
) -> None:
    """Say why each leg of an order went where it went.

    Example: exchange8 explain A1
    """
    explanation = with_node(data, url, lambda node: node.explain(order_id))
    if as_json:
        print_json(explanation)
    else:
        print_route(explanation.route)
        print_decisions(explanation.decisions)


def _show(
    request: Callable[[Client], Awaitable[RouteView]],
    wait_s: int,
    as_json: bool,
    data: str | None,
    url: str | None,
) -> None:
    async def work(node: Client) -> RouteView:
        return await settled(node, await request(node), wait_s)

    (print_json if as_json else print_route)(with_node(data, url, work))


async def _import(node: Client, file: Path, lines: Sequence[OrderLine], dry_run: bool) -> int:
    """Returns how many of the orders were new."""
    faults, new = [], []
    with progress() as bar:
        for line in bar.track(lines, description="Checking"):
            try:
                if not (await node.preview(_body(line))).already_placed:
                    new.append(line)
            except Refusal as refusal:
                if refusal.code not in _ABOUT_THE_ORDER:
                    raise
                faults.append((line.line, refusal.detail))
        refuse_lines(file, faults)
        for count, line in enumerate([] if dry_run else bar.track(new, description="Routing")):
            try:
                await node.place(_body(line))
            except (Refusal, asyncio.CancelledError):
                complain(
                    f"stopped at line {line.line}, after {count} sent; importing again is safe"
                )
                raise
    return len(new)


def _body(line: OrderLine) -> RouteBody:
    return RouteBody(
        order_id=line.order_id,
        symbol=line.symbol,
        side=line.side,
        quantity=Decimal(plain(line.quantity)),
        limit_price=Decimal(plain(line.limit_price)),
        strategy=line.strategy,
        time_in_force=line.time_in_force,
        account=line.account,
    )
