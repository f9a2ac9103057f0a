"""A real node and its sandbox venues, reached over HTTP as a gateway would reach them."""

import asyncio
import json
import shutil
import time
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from uuid import uuid4

import aiohttp
import asyncpg
from msgspec.structs import replace

from exchange8 import node
from exchange8.access.tokens import Issuer, Role
from exchange8.control.data_directory import DataDirectory
from exchange8.recon.signing import Folder
from exchange8.sandbox import demo_market
from exchange8.sandbox.market import Market
from exchange8.sandbox.specs import DEFAULT_VENUES, on_free_ports

PATIENCE_S = 60


class Answer(NamedTuple):
    status: int
    body: Any
    headers: Any

    @property
    def refusal(self):
        assert self.headers["Content-Type"] == "application/problem+json"
        assert self.body["status"] == self.status
        return self.status, self.body["code"].removeprefix("exchange8_")


def order(order_id="A1", **changes):
    """As it is, it takes 200 from OMGA and 300 from XTSE, at 10.01."""
    terms = {"symbol": "ABC", "side": "buy", "quantity": "500", "limit_price": "10.01"}
    return {"order_id": order_id, **terms, "strategy": "001000101", **changes}


def client_order(**changes):
    """The same, for account A and by way of the broker."""
    terms = order(**{"account": "A", **changes})
    return {
        name: value for name, value in terms.items() if name != "order_id" and value is not None
    }


def legs(route):
    return [(g["mic"], g["quantity"], g["price"], g["state"]) for g in route["legs"]]


async def until(look, is_right=bool):
    deadline = time.monotonic() + PATIENCE_S
    while not is_right(seen := await look()):
        assert time.monotonic() < deadline, f"still {seen}"
        await asyncio.sleep(0.005)
    return seen


def share_keys(first, data):
    """Give a data directory the first node's signing keys, which are made if it has none."""
    if data != first:
        Issuer(first)
        Folder(first).key()
        for folder in "issuer", "manifests":
            (data / folder).mkdir(mode=0o700, parents=True, exist_ok=True)
            shutil.copy(first / folder / "key.pem", data / folder)


class Desk:
    def __init__(self, running, market, session, database):
        self.node, self.market, self.database = running, market, database
        self.environment = running.backend.reference.config.environment
        self.session = session
        self._admin = self.token(Role.ADMIN)

    def token(self, role, environment=None, subject="tester"):
        issuer = self.node.deployment.issuer
        return issuer.issue(role, subject, environment or self.environment, time.time_ns())

    async def send(self, method, path, body=None, token="admin", headers=None):
        """A list or dict is sent as JSON, and anything else as it is."""
        token = self._admin if token == "admin" else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        data = json.dumps(body) if isinstance(body, dict | list) else body
        url = self.node.url + path
        async with self.session.request(method, url, data=data, headers=headers) as response:
            return Answer(response.status, json.loads(await response.read()), response.headers)

    async def get(self, path):
        answer = await self.send("GET", path)
        assert answer.status == 200, answer.body
        return answer.body

    async def place(self, order_id="A1", **changes):
        answer = await self.send("POST", "/v1/routes", order(order_id, **changes))
        assert answer.status == 201, answer.body
        return answer.body

    async def keyed(self, path, body, key=None, token="admin", method="POST"):
        return await self.send(method, path, body, token, {"Idempotency-Key": key or uuid4().hex})

    async def open_account(self, account="A", cash="10000", stock=None, **settings):
        """`stock` is a number of ABC."""
        body = {"account": account, "currency": "CAD", **settings}
        answers = [await self.send("POST", "/v1/accounts", body)]
        for asset, amount in ("CAD", cash), ("ABC", stock):
            if amount:
                transfer = {"asset": asset, "amount": amount}
                answers.append(await self.keyed(f"/v1/accounts/{account}/transfers", transfer))
        assert {answer.status for answer in answers} == {201}, answers

    async def balances(self, account="A"):
        """By asset: its total, and how much is held, available and settled."""
        rows = (await self.get(f"/v1/accounts/{account}/balances"))["balances"]
        return {row.pop("asset"): tuple(row.values()) for row in rows}

    async def route(self, order_id, state):
        """A client's order is answered before its route exists."""
        path = f"/v1/routes/{order_id}"
        await until(lambda: self.send("GET", path), lambda answer: answer.status != 404)
        return await self.when(path, lambda route: route["state"] == state)

    async def rest(self, order_id="A1", **changes):
        await self.place(order_id, limit_price="9.90", **changes)
        resting = [("XTSE", "500", "9.90", "working")]
        return await self.when(f"/v1/routes/{order_id}", lambda route: legs(route) == resting)

    async def when(self, path, is_right):
        return await until(lambda: self.get(path), is_right)

    async def audit(self, action):
        query = """
            SELECT entry FROM (TABLE sor.audit_journal UNION ALL TABLE control.audit_journal) j
            WHERE env_id = $1 ORDER BY time_ns, seq"""
        entries = [json.loads(row[0]) for row in await self.database.fetch(query, self.environment)]
        return [entry for entry in entries if entry["action"] == action]

    def venue_orders(self):
        return [o.cl_ord_ids[0] for v in self.market.venues.values() for o in v.records.orders()]

    async def assert_untouched(self):
        assert (await self.get("/v1/routes"))["items"] == []
        assert (await self.get("/v1/admin/legs"))["items"] == []
        assert (await self.get("/v1/breaks"))["items"] == []
        assert self.venue_orders() == []


@asynccontextmanager
async def open_desk(postgres, environ, environment, folder, configure=lambda config: config):
    """The market is the demo's, with no background traders, so every fill is known."""
    specs = [replace(spec, clients=(environment,)) for spec in on_free_ports(DEFAULT_VENUES)]
    async with Market(specs) as market:
        await demo_market.set_the_stage(market)
        config = configure(replace(market.config(), environment=environment))
        async with (
            node.running(config, DataDirectory(folder), 0, "tester", environ) as running,
            aiohttp.ClientSession() as session,
        ):
            database = await asyncpg.connect(postgres.url(database="exchange8"))
            try:
                desk = Desk(running, market, session, database)
                await desk.when("/v1/admin/routing", _all_up)
                yield desk
            finally:
                await database.close()


def _all_up(routing):
    states = {connection["state"] for connection in routing["connections"]}
    return states == {"up"} and all(feed["quotes"] >= 2 for feed in routing["feeds"])
