"""`demo`: a whole system on loopback, with a few orders routed through it."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from msgspec.structs import replace

from exchange8 import node
from exchange8.cli.options import DEFAULT_PORT, AsJson, Data, data_directory, data_option, user
from exchange8.cli.output import complain, counted, print_json, print_table, say, start_logging
from exchange8.cli.remote import local_token, settled
from exchange8.cli.route_tables import print_route
from exchange8.cli.serving import kind_of, until_stopped
from exchange8.client.http import Client
from exchange8.domain.config import Limits
from exchange8.domain.errors import SetupError
from exchange8.domain.instruments import Instrument, Rules
from exchange8.domain.orders import Side, TimeInForce
from exchange8.domain.units import ONE, Price, plain, to_price
from exchange8.domain.wire import RouteBody, TopView
from exchange8.feeds.quote_file import TimedQuote, read_quotes
from exchange8.sandbox import demo_market
from exchange8.sandbox.market import Market
from exchange8.sandbox.recorded import RecordedMarket, market_of
from exchange8.sandbox.specs import DEFAULT_LISTINGS, DEFAULT_VENUES, VenueSpec, on_free_ports

_PATIENCE_S = 10
_STAGED = RecordedMarket(list(DEFAULT_VENUES), list(DEFAULT_LISTINGS), Rules.CANADA)
_LEGS = (
    "The router splits each order into legs, one venue and price each. A leg that cannot fill in "
    'full at once ends as "killed", and its unfilled shares move on.'
)
_STORIES = (
    (
        "Three venues bid the same for MNO. SPRAY sells to the cheapest first: OMGA pays takers.",
        ("sell", 800, "MNO", "42.45", "sweep"),
    ),
    (
        "All four phases. RADAR finds shares in the dark at the midpoint, SPRAY takes what is "
        "shown, SEQUENTIAL reaches what XTSE hides, and POST rests the remainder.",
        ("buy", 2000, "ABC", "10.02", "dark-first"),
    ),
)
_REPLAYED = ((Side.BUY, 3), (Side.SELL, 2), (Side.BUY, 20), (Side.SELL, 10))  # in board lots


def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after the sample orders.")] = False,
    quotes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replay these quotes into the venues.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, metavar="N", help="For HTTP. [default: 8080; any with --once]"
        ),
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Start sandbox venues and a node, route sample orders, and keep serving.

    Example: exchange8 demo --once
    """
    recorded = read_quotes(quotes) if quotes else None
    start_logging(logging.ERROR)
    with ExitStack() as stack:
        if once and data is None:
            data = stack.enter_context(TemporaryDirectory(prefix="exchange8-"))
        port = (0 if once else DEFAULT_PORT) if port is None else port
        if not until_stopped(_run(recorded, data, port, once, as_json)) and once:
            raise typer.Exit(130)


async def _run(
    recorded: Sequence[TimedQuote] | None, data: str | None, port: int, once: bool, as_json: bool
) -> None:
    # The venues forget everything when they stop, so each demo has an environment of its own.
    name, directory = f"demo-{secrets.token_hex(3)}", data_directory(data)
    shape = market_of(recorded) if recorded else _STAGED
    specs = [replace(spec, clients=(name.upper(),)) for spec in on_free_ports(shape.specs)]
    async with AsyncExitStack() as stack:
        market = await stack.enter_async_context(Market(specs, shape.listings, shape.rules))
        config = replace(market.config(), environment=name)
        # It never uses an external database, which may well be one that trades for real.
        running = await stack.enter_async_context(node.running(config, directory, port, user(), {}))
        client = await stack.enter_async_context(Client(running.url, local_token(directory, name)))
        await _until("the venues to log on", lambda: _all_up(client))
        show = _Show(client, as_json)
        if recorded:
            busiest = shape.listings[0].instrument(shape.rules)
            market.start(demo_market.replay(market, recorded, busiest.symbol))
            await _replayed_orders(show, market, busiest)
        else:
            await demo_market.set_the_stage(market)
            await _staged_orders(show, market)
        if not once:
            if not recorded:
                await market.start_makers(seed=1)
            show.next_steps(running.url, data, None if recorded else "buy 500 ABC 10.20")
            await running.wait()


class _Show:
    def __init__(self, client: Client, as_json: bool) -> None:
        self.client = client
        self._as_json = as_json
        self._count = 0

    async def market(self, specs: Sequence[VenueSpec], symbol: str) -> None:
        if self._as_json:
            return
        tops = {
            (t.venue, t.side): f"{t.size} at {t.price}" for t in await self.client.quotes(symbol)
        }
        say(f"Logged on over FIX to {counted(len(specs), 'simulated venue')}, on loopback.", "bold")
        print_table(
            ("Venue", "Kind", "Speaks", ">Fee to take", f">{symbol} bid", f">{symbol} ask"),
            (
                (
                    s.mic,
                    kind_of(s),
                    s.begin_string,
                    s.take,
                    *(tops.get((s.mic, side)) for side in ("bid", "ask")),
                )
                for s in specs
            ),
        )
        say(f"\n{_LEGS}")

    async def order(
        self,
        story: str,
        side: str,
        quantity: int,
        symbol: str,
        limit: str,
        strategy: str,
        ioc: bool = False,
    ) -> None:
        self._count += 1
        order = RouteBody(
            order_id=f"D{self._count}",
            symbol=symbol,
            side=Side(side),
            quantity=Decimal(quantity),
            limit_price=Decimal(limit),
            strategy=strategy,
            time_in_force=TimeInForce.IOC if ioc else TimeInForce.DAY,
        )
        route = await settled(self.client, await self.client.place(order), _PATIENCE_S)
        if self._as_json:
            print_json(route)
        else:
            say(f"\n{story}" if story else "")
            print_route(route)

    def next_steps(self, url: str, data: str | None, order: str | None) -> None:
        if self._as_json:
            complain(f"serving at {url}")
            return
        where = data_option(data)
        say(f"\nServing at {url}. Ctrl-C stops it. In another terminal, try:", "bold")
        print(f"  exchange8 explain D2{where}")
        if order:
            print(f"  exchange8 route place {order}{where}")
        token = f"$(exchange8 token --role viewer{where})"
        print(f'  curl -H "Authorization: Bearer {token}" {url}/v1/routes/D2')


async def _staged_orders(show: _Show, market: Market) -> None:
    async def quoted() -> bool:
        sides = 2 * sum(not spec.dark for spec in market.specs)
        return all([len(await show.client.quotes(symbol)) == sides for symbol in ("ABC", "MNO")])

    await _until("the first quotes", quoted)
    await show.market(market.specs, "ABC")
    for story, order in _STORIES:
        await show.order(story, *order)


async def _replayed_orders(show: _Show, market: Market, instrument: Instrument) -> None:
    symbol = instrument.symbol

    async def tops() -> list[TopView]:
        return await show.client.quotes(symbol)

    await asyncio.sleep(0.7)  # for more than one venue to have quoted
    await _until(f"a quote in {symbol}", tops)
    await show.market(market.specs, symbol)
    for side, lots in _REPLAYED:
        far = [top for top in await tops() if top.side == ("ask" if side is Side.BUY else "bid")]
        price = to_price(far[0].price) if far else instrument.previous_close
        limit = instrument.ticks.snap(price + side.sign * price // 1000, side.sign)
        limit = Price(min(max(limit, instrument.ticks.small), Limits().price * ONE))
        await show.order(
            "", side, lots * instrument.lot // ONE, symbol, plain(limit), "sweep", ioc=True
        )
        await asyncio.sleep(0.3)


async def _all_up(client: Client) -> bool:
    routing = await client.routing()
    sessions = [connection.state == "up" for connection in routing.connections]
    return bool(sessions) and all(sessions) and all(feed.connected for feed in routing.feeds)


async def _until(what: str, happened: Callable[[], Awaitable[object]]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not await happened():
        if time.monotonic() > deadline:
            raise SetupError(f"waited {_PATIENCE_S} seconds for {what}, in vain")
        await asyncio.sleep(0.02)
