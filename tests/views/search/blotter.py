"""Real cores in virtual time, whose facts are searched in a real database."""

from contextlib import asynccontextmanager

import asyncpg
from msgspec import json, to_builtins

from exchange8.domain.client_orders import Allocate
from exchange8.domain.units import ONE, to_datetime
from exchange8.runtime.database import set_tenant
from exchange8.runtime.paging import Window
from exchange8.runtime.tables import OutboxRow
from exchange8.views.search import finding
from exchange8.views.search.finding import Scope, Wanted
from exchange8.views.search.projection import Search
from tests.broker.firm import ANN, Firm
from tests.router.market import configuration
from tests.views.rig import open_rig

EVERYTHING = Scope(routes=True, all_but=True)
COMPARED = "client_order execution route_receipt routed_order routing_trade routing_trade_amend"


class Blotter(Firm):
    def __init__(self, rig):
        seldom = {"heartbeat_int": 86_000}
        super().__init__(configuration(seldom, market={"hours": "calendar"}))
        self.rig = rig
        for name in "ABC":
            self.open(name, kind="credit", daily_limit="1000000000")

    def fill(self, order, quantity, price, exec_id=None):
        self.xtse.fill(order.leg(), quantity, price, f"17={exec_id}" if exec_id else "")

    def bust(self, order, exec_id):
        self.xtse.report(order.leg(), "H", 1, f"19={exec_id}")

    def correct(self, order, exec_id, quantity, price):
        self.xtse.report(order.leg(), "G", 1, f"19={exec_id} 32={quantity} 31={price}")

    def allocate(self, order, **shares):
        self.ask(Allocate(ANN, order.id, {name: n * ONE for name, n in shares.items()}))

    async def catch_up(self):
        for source, host in ("broker/0", self.broker), ("sor/0", self.market.router):
            for row in host.data.rows(OutboxRow)[len(self.rig.facts.sources[source]) :]:
                time = to_datetime(row.time_ns)
                self.rig.publish(source, row.event_type, row.payload, time, row.correlation_id)
        await self.rig.catch_up()

    async def page(self, find, scope=EVERYTHING, cursor=None, limit=100, **wanted):
        await self.catch_up()
        async with self.rig.views.live("search", 60) as live:
            return await find(live, scope, Wanted(**wanted), Window.after(cursor, limit))

    async def orders(self, **wanted):
        return (await self.page(finding.orders, **wanted)).items

    async def executions(self, **wanted):
        return (await self.page(finding.executions, **wanted)).items

    async def ids(self, **wanted):
        return [each.order_id for each in await self.orders(**wanted)]

    async def trades(self, **wanted):
        return [each.trade_id for each in await self.executions(**wanted)]

    @asynccontextmanager
    async def comparing(self, postgres):
        """Gives a function that compares the build with the cores' rows, after some damage."""

        async def differences(damage="SELECT", off=None):
            on = {schema: source for schema, source in sources.items() if schema != off}
            async with self.rig.reader.transaction(60) as database:
                await database.execute(f"SAVEPOINT whole; {damage}")
                found = await self.rig.views.projections["search"].compare(database, 1, on)
                await database.execute("ROLLBACK TO whole")
            return found

        await self.catch_up()
        sources, url = {}, postgres.url(database="exchange8")
        try:
            for schema, host in ("broker", self.broker), ("sor", self.market.router):
                sources[schema] = await asyncpg.connect(url)
                await self._copy(host, schema, sources[schema])
            yield differences
        finally:
            for connection in sources.values():
                await connection.close()

    async def _copy(self, host, schema, connection):
        """It is never committed."""
        place = {"env_id": self.rig.reader.environment, "partition": 0}
        await connection.execute(f"BEGIN; SET LOCAL ROLE exchange8_{schema}_service")
        await set_tenant(connection, place["env_id"])
        for table in (each for each in host.data.schema.tables if each.name in COMPARED.split()):
            name = f"{schema}.{table.name}"
            rows = [place | to_builtins(row) for row in host.data.rows(table.row)]
            copying = f"INSERT INTO {name} SELECT * FROM json_populate_recordset(NULL::{name}, $1)"
            await connection.execute(copying, json.encode(rows).decode())


@asynccontextmanager
async def open_blotter(database_environ, environment, folder):
    async with open_rig(database_environ, environment, folder, Search) as rig:
        yield Blotter(rig)
