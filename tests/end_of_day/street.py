"""A real node, its venues, its depository and its bank, all on one clock that a test moves."""

import asyncio
import sys
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import aiohttp
from msgspec import json
from msgspec.structs import replace

from exchange8 import node
from exchange8.access.tokens import Issuer
from exchange8.control.data_directory import DataDirectory
from exchange8.domain.config import Config
from exchange8.domain.config_clearing import Clearing
from exchange8.domain.roles import EVERY_ROLE
from exchange8.domain.settlement import ProviderRole
from exchange8.domain.units import to_datetime
from exchange8.sandbox import demo_market
from exchange8.sandbox.clock import ShiftedClock
from exchange8.sandbox.custodian import Deposit
from exchange8.sandbox.custody import Custody
from exchange8.sandbox.market import Market
from exchange8.sandbox.specs import DEFAULT_VENUES, on_free_ports
from tests.api.desk import Desk, client_order, share_keys

TORONTO = ZoneInfo("America/Toronto")
_ROOT = Path(__file__).parents[2]


class Office(Desk):
    async def ready(self):
        def up(routing):
            states = {connection["state"] for connection in routing["connections"]}
            return states == {"up"} and all(feed["quotes"] >= 2 for feed in routing["feeds"])

        await self.when("/v1/admin/routing", up)

    async def post(self, path, body):
        answer = await self.keyed(path, body)
        assert answer.status in (200, 201), answer.body
        return answer.body

    async def trade(self, until="filled", **terms):
        order_id = (await self.post("/v1/orders", client_order(**terms)))["order_id"]
        return await self.when(f"/v1/orders/{order_id}", lambda order: order["state"] == until)

    async def end_day(self, day=None):
        while (run := await self.post("/v1/clearing/days", {"date": day}))["step"] != "closed":
            day = run["date"]
        return run

    async def items(self, path):
        return (await self.get(path))["items"]

    async def breaks(self):
        return [(each["kind"], each["detail"]) for each in await self.items("/v1/breaks")]

    async def holdings(self, account="A"):
        """By asset: the total, and what is settled."""
        return {asset: (row[0], row[3]) for asset, row in (await self.balances(account)).items()}

    async def custody(self):
        """What the ledger says that the providers hold."""
        rows = await self.items("/v1/ledger/balances")
        held = {r["asset"]: -Decimal(r["settled"]) for r in rows if r["account"] == "firm:custody"}
        return {asset: amount for asset, amount in held.items() if amount}


@contextmanager
def behind(office, writer):
    """As one that has only just taken over: it answers, and has yet to read what it missed."""
    relays = [relay for _, relay in office.node.backend.member.seats[writer].inbound]
    for relay in relays:
        relay.paused = True
    yield
    for relay in relays:
        relay.paused = False


class Street:
    def __init__(self, clock, market, custody, config, folder, environ):
        self.clock, self.market, self.custody, self.config = clock, market, custody, config
        self.folder, self.environ = folder, environ

    def at(self, moment):
        self.clock.set(datetime.fromisoformat(moment).replace(tzinfo=TORONTO))

    async def fund(self, office, account="A", cash="10000", stock=None, **settings):
        """The bank and the depository are paid, and then the node is told."""
        await office.open_account(account, cash, stock, **settings)
        for books, asset, n in (
            (self.custody.bank, "CAD", cash),
            (self.custody.depository, "ABC", stock),
        ):
            if n:
                books.deposit(Deposit(asset, Decimal(n)), self.custody.today)

    def held(self):
        """What the providers say that they hold today, between them."""
        stock, cash = (self.custody.statement(role, self.custody.today) for role in ProviderRole)
        return stock | cash

    @asynccontextmanager
    async def node(self, name="", roles=EVERY_ROLE):
        share_keys(self.folder, self.folder / name)
        terms = self.config, DataDirectory(self.folder / name), 0, "tester", self.environ
        async with (
            node.running(*terms, clock=self.clock, roles=roles) as running,
            aiohttp.ClientSession() as session,
        ):
            yield Office(running, self.market, session, None)

    @asynccontextmanager
    async def doomed_node(self):
        """In a process of its own, which is sent SIGKILL when the block ends."""
        terms = self.config, str(self.folder), self.environ
        pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, cwd=_ROOT, **pipes
        )
        try:
            assert await child.stdout.readline() == b"ready\n"
            child.stdin.write(json.encode((*terms, to_datetime(self.clock()))) + b"\n")
            url = (await child.stdout.readline()).decode().strip()
            reference = SimpleNamespace(config=self.config)
            running = SimpleNamespace(
                url=url,
                backend=SimpleNamespace(reference=reference),
                deployment=SimpleNamespace(issuer=Issuer(self.folder)),
            )
            async with aiohttp.ClientSession() as session:
                yield Office(running, self.market, session, None)
        finally:
            child.kill()
            await child.wait()


@asynccontextmanager
async def open_street(environ, environment, folder, moment, by_files=False, **clearing):
    """The market is the demo's, with no background traders, so every fill is known."""
    clock = ShiftedClock()
    clock.set(datetime.fromisoformat(moment).replace(tzinfo=TORONTO))
    names = environment, f"{environment}-1"  # one for each router shard that a test may ask for
    specs = [replace(spec, clients=names) for spec in on_free_ports(DEFAULT_VENUES)]
    async with Market(specs, clock=clock) as market, Custody(0, clock, True) as custody:
        await demo_market.set_the_stage(market)
        config = market.config()
        providers = Clearing(poll_ms=50) if by_files else custody.config(50, timeout_ms=1000)
        config = replace(
            config,
            environment=environment,
            market=replace(config.market, hours="calendar"),
            clearing=replace(providers, **clearing),
        )
        yield Street(clock, market, custody, config, folder, environ)


async def _serve_until_killed():
    print("ready", flush=True)
    shape = tuple[Config, str, dict[str, str], datetime]
    config, folder, environ, moment = json.decode(sys.stdin.readline(), type=shape)
    clock = ShiftedClock()
    clock.set(moment)
    data = DataDirectory(Path(folder))
    async with node.running(config, data, 0, "tester", environ, clock=clock) as running:
        print(running.url, flush=True)
        await running.wait()


if __name__ == "__main__":
    asyncio.run(_serve_until_killed())
