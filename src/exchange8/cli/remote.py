"""How a command finds a running node, and waits on it."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import uvloop
from msgspec import ValidationError, convert

from exchange8.access.tokens import Issuer, Role
from exchange8.api.faults import describe
from exchange8.cli.options import data_directory, user
from exchange8.client.http import Client
from exchange8.control.data_directory import DataDirectory
from exchange8.domain.errors import InputError, SetupError
from exchange8.domain.orders import TimeInForce
from exchange8.domain.routes import LIVE_LEGS, LIVE_ROUTES, LegState, Phase, RouteState
from exchange8.domain.wire import RouteView

T = TypeVar("T")

_PROSE = ("reason", "evidence", "subject")


def local_token(data: DataDirectory, environment: str) -> str:
    """Whoever can read the data directory holds its key, and so may do anything."""
    return Issuer(data.path).issue(Role.ADMIN, user(), environment, time.time_ns())


def with_node(data: str | None, url: str | None, work: Callable[[Client], Awaitable[T]]) -> T:
    token = os.environ.get("EXCHANGE8_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError("EXCHANGE8_TOKEN does not hold a token; `exchange8 token` prints one")
    if url is None:
        directory = data_directory(data)
        found = directory.whereabouts()
        if not (found and found.url):
            raise SetupError(
                f"no node is running from {directory.path}; start one with `exchange8 serve` or "
                "`exchange8 demo`, or give --data or --url"
            )
        url, token = found.url, token or local_token(directory, found.environment)
    elif not token:
        raise InputError("--url needs a token in EXCHANGE8_TOKEN; `exchange8 token` prints one")

    async def run() -> T:
        async with Client(url, token) as client:
            return await work(client)

    return uvloop.run(run())


def checked(fields: Mapping[str, object], shape: type[T]) -> T:
    """What was typed, as a request's body, before anything is sent."""
    for name, text in fields.items():
        if not isinstance(text, str) or text.isascii():
            continue
        if name not in _PROSE or not text.isprintable():
            raise InputError(
                f"{name}: {text[:40]!a} is not plain {'text' if name in _PROSE else 'ASCII'}"
            )
    try:
        return convert(fields, shape)
    except ValidationError as error:
        raise InputError(describe(error, shape)) from None


async def settled(node: Client, route: RouteView, wait_s: int) -> RouteView:
    """The route once it has ended or is only resting, or as it is when the wait is up."""
    deadline = time.monotonic() + wait_s
    while route.state in LIVE_ROUTES and not _rests(route) and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
        route = await node.route(route.order_id)
    return route


def _rests(route: RouteView) -> bool:
    live = [leg for leg in route.legs if leg.state in LIVE_LEGS]
    return (
        route.state is RouteState.WORKING
        and route.phase in (Phase.POST, Phase.DIRECT)
        and route.time_in_force is not TimeInForce.IOC
        and bool(live)
        and all(leg.state is LegState.WORKING for leg in live)
    )
