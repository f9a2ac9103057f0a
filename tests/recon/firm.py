"""A real node with every authority, and a superuser's hand to plant differences with."""

from contextlib import asynccontextmanager
from datetime import date
from uuid import uuid4

import asyncpg
from msgspec.structs import replace

from exchange8.domain.config_brokerage import HomeBook
from exchange8.domain.settlement import Holding, ProviderRole, statement_of
from exchange8.domain.units import ONE, to_price, to_quantity
from exchange8.runtime.servers import PRIVATE_LOGIN, URL_VARIABLE
from exchange8.sandbox.venue_inputs import Depth, Level
from tests.end_of_day.street import open_street

TODAY = date(2024, 6, 4)
PLENTY = to_quantity(1_000_000)


class Firm:
    def __init__(self, street, office, database):
        self.street, self.office, self.database = street, office, database
        self.backend, self.environment = office.node.backend, office.environment

    async def account(self):
        await self.street.fund(self.office, name := f"A{uuid4().hex[:6]}", "10000000", "1000000")
        return name

    async def buy(self, account, mic="XTSE", until="filled", **terms):
        terms = {"quantity": "100", "destination": mic, "strategy": None, **terms}
        return (await self.office.trade(until, account=account, **terms))["order_id"]

    async def cross(self, buyer, seller):
        """In the home book. Returns the buy."""
        await self.buy(seller, "HOME", "working", side="sell", limit_price="10.00")
        return await self.buy(buyer, "HOME", limit_price="10.00")

    async def settle(self):
        """Trades here settle on their own day."""
        office = self.backend.clearing.office
        await self.backend.drained()
        await office.agent.instruct(TODAY, self.backend.landed)
        await office.round()
        await office.round(ending=TODAY)
        await self.backend.drained()

    async def state(self, role, balances, day=TODAY):
        """Take a statement of whole shares or dollars."""
        holdings = [Holding(asset, int(amount * ONE)) for asset, amount in balances.items()]
        statement = statement_of(ProviderRole(role), day, holdings, "tester")
        await self.backend.clearing.office.writer.ask(statement)

    async def reconcile(self, rerun=None):
        run = await self.office.post("/v1/reconciliations", {"rerun": rerun})
        while run["outcome"] == "running":
            run = await self.office.get(f"/v1/reconciliations/{run['run']}")
        return run

    async def breaks(self):
        """The open ones."""
        items = await self.office.items("/v1/breaks?limit=500")
        return {(each["kind"], each["subject"]): each for each in items}

    async def plant(self, statement, *arguments):
        """It ends in a WHERE clause, and must change something."""
        async with self.database.transaction():
            if guarded := "broker.posting " in statement:
                await self.database.execute("ALTER TABLE broker.posting DISABLE TRIGGER unchanged")
            query = f"{statement} AND env_id = '{self.environment}'"
            assert not (await self.database.execute(query, *arguments)).endswith(" 0")
            if guarded:
                await self.database.execute(
                    "ALTER TABLE broker.posting ENABLE ALWAYS TRIGGER unchanged"
                )


async def deepen(market):
    bid, ask = (Level(to_price(price), PLENTY) for price in ("9.99", "10.01"))
    for mic in "XTSE", "OMGA", "CHIC":
        await market.send(mic, Depth("ABC", (bid,), (ask,)))


@asynccontextmanager
async def open_firm(postgres, folder, configure=lambda config: config):
    environ = {URL_VARIABLE: postgres.url(PRIVATE_LOGIN.user, PRIVATE_LOGIN.database)}
    start = f"t{uuid4().hex[:10]}", folder, f"{TODAY} 10:00"
    async with open_street(environ, *start, settlement_days=0) as street:
        await deepen(street.market)
        street.config = configure(replace(street.config, home_book=HomeBook()))
        async with street.node() as office:
            await office.ready()
            database = await asyncpg.connect(postgres.url(database="exchange8"))
            try:
                yield Firm(street, office, database)
            finally:
                await database.close()
