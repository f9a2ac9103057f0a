"""From `kill -9` of the active node, under load, until the standby has traded in the home book.

Both are real `exchange8 serve` processes on one PostgreSQL. The clock stops when a client reads
that an order which the standby took has been filled, so it counts the broker, the router, the
matcher and the ledger. Each round starts a new standby.
"""

import asyncio
import os
import signal
import time
from contextlib import ExitStack, suppress
from decimal import Decimal
from itertools import count

from bench.first_leg import PATIENCE_S, process
from bench.postgres import share_keys, shared_by_nodes
from bench.timing import verdict
from exchange8.access.tokens import Issuer, Role
from exchange8.client import Retries, TextClient
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.wire_broker import ClientOrderView, OrderBody, TransferBody

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))
LOAD_S, TRADERS, PAUSE_S, MOST_S = 3, 16, 0.02, 5
ACCOUNTS = {f"{side}{n}": side for n in range(TRADERS // 2) for side in ("buy", "sell")}
KEYS = count()
CONFIG = """
environment = "sandbox"
broker = "001"
market = { hours = "always" }
home_book = {}
instruments = [{ symbol = "ABC", listing = "HOME", currency = "CAD", previous_close = "10" }]
"""


class Round:
    def __init__(self, active, standby):
        self.active, self.standby = active, standby
        self.orders, self.traded = 0, asyncio.Event()

    async def trade(self, account):
        """Yields the orders that the standby answers."""
        terms = {"quantity": Decimal(100), "limit_price": Decimal(10), "destination": "HOME"}
        body = OrderBody(account=account, side=ACCOUNTS[account], symbol="ABC", **terms)
        node, key = self.active, next(KEYS)
        while True:
            try:
                order = await node.request(
                    "POST", "/v1/orders", ClientOrderView, body, key=str(key)
                )
                self.orders, key = self.orders + 1, next(KEYS)
            except Refusal as refusal:
                if refusal.code not in (Code.UNAVAILABLE, Code.OUTCOME_UNKNOWN):
                    raise
                node, order = self.standby, None
            await asyncio.sleep(PAUSE_S)
            if order and node is self.standby:
                yield order

    async def watch(self, account):
        taken = []
        async for order in self.trade(account):
            taken.append(order.order_id)
            # The first may be the dead node's, answered again.
            if taken[1:] and (await self.standby.orders.get(taken[1])).state == "filled":
                self.traded.set()

    async def measure(self, pid):
        """The seconds that it took, and the orders a second before that."""
        async with asyncio.timeout(PATIENCE_S), asyncio.TaskGroup() as group:
            traders = [group.create_task(self.watch(account)) for account in ACCOUNTS]
            await asyncio.sleep(LOAD_S)
            rate, killed_s = self.orders / LOAD_S, time.monotonic()
            os.kill(pid, signal.SIGKILL)
            await self.traded.wait()
            for trader in traders:
                trader.cancel()
            return time.monotonic() - killed_s, rate


async def fund(client):
    for account, side in ACCOUNTS.items():
        with suppress(Refusal):  # after the first round it is there, and the key is a repeat
            await client.accounts.open(account, "CAD")
        transfer = TransferBody("CAD" if side == "buy" else "ABC", Decimal(10**8))
        await client.accounts.transfer(account, transfer, "funds")


async def one_round(active, standby):
    once = Retries(attempts=1)  # a pause would be counted as part of the failover
    async with (
        TextClient(*active[0], retries=once) as first,
        TextClient(*standby[0], retries=once) as second,
    ):
        await fund(first)
        return await Round(first, second).measure(active[1])


def run(folder, _):
    (folder := folder / "failover").mkdir()
    (folder / "bench.toml").write_text(CONFIG)

    def start(name):
        if name != "node0":
            share_keys(folder / "node0", folder / name)
        serve = ("serve", "--config", folder / "bench.toml", "--port", 0, "--data", folder / name)
        port, pid = stack.enter_context(process("exchange8", *serve))
        token = Issuer(folder / name).issue(Role.ADMIN, "bench", "sandbox", time.time_ns())
        return (f"http://127.0.0.1:{port}", token), pid

    with ExitStack() as stack:
        stack.enter_context(shared_by_nodes(folder))
        active, results = start("node0"), []
        for n in range(1, ROUNDS + 1):
            standby = start(f"node{n}")
            results.append(asyncio.run(one_round(active, standby)))
            active = standby
    seconds, rates = zip(*results, strict=True)
    print(f"failover, at {min(rates):.0f} to {max(rates):.0f} orders a second")
    times = ", ".join(f"{each:.2f}" for each in seconds)
    met = verdict(max(seconds) <= MOST_S)
    print(f"  kill -9 to a fill on the standby: {times} s; at most {MOST_S} s: {met}")
