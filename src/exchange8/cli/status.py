"""`status`: sessions, live legs, breaks and the controls in force."""

import time
from typing import Annotated

import typer

from exchange8.cli.books import print_partitions
from exchange8.cli.options import AsJson, Data, Url
from exchange8.cli.output import counted, print_json, print_open_breaks, print_table, say
from exchange8.cli.remote import with_node
from exchange8.cli.settlement_tables import print_providers
from exchange8.cli.view_tables import print_views
from exchange8.domain.errors import Refusal, SetupError
from exchange8.domain.link_status import LinkStatus
from exchange8.domain.wire import ConnectionView
from exchange8.domain.wire_admin import (
    ClientSessionView,
)
from exchange8.domain.wire_clearing import NodeStatus


def status(
    wait: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="Wait for the node to trade, with every feed and enabled venue session up. "
            "It exits 1 if that takes longer.",
        ),
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Show sessions, live legs, breaks and the controls in force.

    Example: exchange8 status --wait 60
    """
    deadline = time.monotonic() + (wait or 0)
    while True:
        last_try = time.monotonic() >= deadline
        try:
            view = with_node(data, url, lambda node: node.operations.status())
        except (Refusal, SetupError):  # as from a node that is still starting
            if last_try:
                raise
        else:
            if last_try or not _awaited(view):
                break
        time.sleep(0.2)
    (print_json if as_json else _print_status)(view)
    if wait is not None and (awaited := _awaited(view)):
        raise SetupError(f"after {counted(wait, 'second')}, {'; '.join(awaited)}")


def _awaited(view: NodeStatus) -> list[str]:
    """What keeps the node from trading everywhere. Clients log on when they choose."""
    troubles = view.trouble, view.restored and "trading is halted after a restore"
    return [
        *filter(None, troubles),
        *(f"{c.name} is not up" for c in view.connections if c.enabled and c.state != "up"),
        *(f"the feed {feed.name} is down" for feed in view.feeds if not feed.connected),
    ]


def print_connections(connections: list[ConnectionView]) -> None:
    sharded = any(c.shard for c in connections)
    print_table(
        ("Session", "Venue", "State", ">Next out", ">Next in", "Link"),
        (
            (
                f"{c.name} (shard {c.shard})" if sharded else c.name,
                c.mic if c.role == "orders" else f"{c.mic} {c.role.replace('_', ' ')}",
                c.state if c.enabled else "disabled",
                c.next_out,
                c.next_in,
                _link(c.link) if c.state == "up" else c.reason,
            )
            for c in connections
        ),
    )


def print_clients(clients: list[ClientSessionView]) -> None:
    if not clients:
        return
    say()
    sharded = any(c.shard for c in clients)
    print_table(
        ("Client", "Principal", "State", ">Next out", ">Next in", ">Unconfirmed", "Link"),
        (
            (
                f"{c.name} (shard {c.shard})" if sharded else c.name,
                *(c.principal, c.state if c.enabled else "disabled"),
                *(c.next_out, c.next_in, c.unconfirmed),
                f"{c.link.address}, {c.link.security}" if c.link.address else c.reason,
            )
            for c in clients
        ),
    )


def _link(link: LinkStatus) -> str:
    return f"backup {link.address}, {link.security}" if link.backup else link.security


def _print_status(view: NodeStatus) -> None:
    state = view.trouble or ("halted" if view.restored else "running")
    say(f"{view.environment}, configuration {view.config_version}: {state}", "bold")
    if view.restored:
        cure = "Run `exchange8 reconcile`, and then `exchange8 resume`."
        say(f"HALTED: {view.restored}. {cure}", "bold red")
    for c in view.controls:
        until = f", until {c.until:%H:%M:%S} UTC" if c.until else ""
        say(
            f"{c.kind.replace('_', '-').upper()} on {c.scope}, by {c.actor}{until}: {c.reason}",
            "bold red",
        )
    if view.connections:
        say()
        print_connections(view.connections)
    print_clients(view.clients)
    if view.home_book:
        say()
        print_partitions(view.home_book)
    if view.feeds:
        say()
        print_table(
            ("Feed", "State", ">Quotes", ">Gaps", ">Malformed"),
            (
                (f.name, "up" if f.connected else "down", f.quotes, f.gaps, f.malformed)
                for f in view.feeds
            ),
        )
    if view.providers:
        say()
        print_providers(view.providers)
    if view.views:
        say()
        print_views(view.views)
    legs = sum(each.legs for each in view.live_legs)
    say(f"\n{counted(view.live_orders, 'live order')}, with {counted(legs, 'live leg')}.")
    if legs:
        rows = ((each.mic, each.state, each.legs, each.shares) for each in view.live_legs)
        print_table(("Venue", "State", ">Legs", ">Shares"), rows)
    print_open_breaks(view.open_breaks)
