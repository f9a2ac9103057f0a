"""A real node with funded accounts and filling venues, for the benchmarks of clients' orders."""

import asyncio
import json
import time
from contextlib import closing, contextmanager
from decimal import Decimal
from functools import partial

import psutil
from msgspec.structs import replace

from bench.decision import eight_venues
from bench.first_leg import PATIENCE_S, Http, listen, process, write_config
from bench.order_load import ACCOUNTS, SYMBOLS, FillingVenue, Load
from bench.postgres import as_superuser, postgres_cpu_s
from bench.timing import show, verdict
from exchange8.access.tokens import Issuer, Role
from exchange8.domain.config_brokerage import AccountDefaults, Brokerage, HomeBook
from exchange8.sandbox.specs import DEFAULT_LISTINGS, router_config

SERVE = ("exchange8", "serve")
# An account buys and sells by turns, so it uses up only its charges: a few dollars an order.
CASH = [{"account": name, "asset": "CAD", "amount": "10000000"} for name in ACCOUNTS]
STOCK = [
    {"account": name, "asset": SYMBOLS[n % len(SYMBOLS)], "amount": "100000", "cost": "1000000"}
    for n, name in enumerate(ACCOUNTS)
]
TARIFF = AccountDefaults(commission_per_share=Decimal("0.01"), commission_minimum=Decimal("1.50"))
LIVE = """
SELECT count(*) FROM broker.client_order
WHERE state IN ('cancel_pending', 'queued', 'replace_pending', 'route_pending', 'working')"""

_NONE_OF = {
    "rejected after they were accepted": """
        SELECT count(*) FROM broker.client_order WHERE state = 'rejected'""",
    "ended, and still holding something": """
        SELECT count(*) FROM broker.client_order
        WHERE state IN ('cancelled', 'filled') AND (held_cash <> 0 OR held_stock <> 0)""",
    "trades without an execution": """
        SELECT (SELECT count(*) FROM sor.routing_trade) - count(*) FROM broker.execution""",
    "breaks": """
        SELECT count(*) FROM (TABLE broker.break UNION ALL TABLE sor.break
            UNION ALL TABLE matcher.break UNION ALL TABLE clearing.break) b""",
}
_ROWS_READ = """
SELECT json_object_agg(schemaname || '.' || relname, seq_tup_read + (
    SELECT coalesce(sum(idx_tup_read), 0) FROM pg_stat_user_indexes i WHERE i.relid = t.relid))
FROM pg_stat_user_tables t"""
_TOKEN_S = 30 * 24 * 3600  # a shifted clock passes days


class Stage:
    """A node with funded accounts, its venues, and the load that is to be put on it.

    `program` takes the options of `exchange8 serve`, and must keep the time that `clock` does.
    """

    def __init__(
        self,
        folder,
        stack,
        program=SERVE,
        clock=time.time_ns,
        adjust=lambda same: same,
        venue=FillingVenue,
        load=Load,
    ):
        self.data, self.log = folder / "data", folder / "serve.log"
        self._listeners = listeners = {spec.mic: listen(stack) for spec in eight_venues()}
        specs = [replace(s, port=listeners[s.mic].getsockname()[1]) for s in eight_venues()]
        config = router_config(specs, [replace(DEFAULT_LISTINGS[0], symbol=s) for s in SYMBOLS])
        config = adjust(replace(config, brokerage=Brokerage(accounts=TARIFF)))
        write_config(config, folder / "bench.toml")
        options = ("--config", folder / "bench.toml", "--port", 0)
        log = stack.enter_context(self.log.open("wb"))
        self._stack, self._new_load = stack, load
        self._serve = partial(process, *program, *options, log=log)
        self._start()
        self._venues = [venue(listener, mic, clock) for mic, listener in listeners.items()]
        self.token = Issuer(self.data).issue(Role.ADMIN, "bench", "sandbox", clock(), _TOKEN_S)
        http = Http(self._port, self.token)
        with http.socket:
            open_accounts(http)
        self._quotes = http.request("/v1/quotes", quotes_of(list(listeners)))
        self._connect()
        self.load.idle(0.5)

    def kill(self):
        """Its PostgreSQL runs on."""
        self.node.kill()
        self.load.close()

    def start_again(self):
        self._start()
        for venue in self._venues:
            venue.accept(self._listeners[venue.mic])
        self._connect()

    def _start(self):
        self._start_node("--data", self.data)

    def _start_node(self, *options):
        """The last that is started takes the load."""
        self._port, pid = self._stack.enter_context(self._serve(*options))
        self.node, self.url = psutil.Process(pid), f"http://127.0.0.1:{self._port}"

    def _connect(self):
        load = self._new_load(self._port, self.token, self._venues, self._quotes)
        self.load = self._stack.enter_context(closing(load))

    def ask(self, query):
        async def ask():
            database = await as_superuser(self.data)
            try:
                return await database.fetchval(query)
            finally:
                await database.close()

        return asyncio.run(ask())

    def rows_read(self):
        """So far, by table. Unlike a time, it does not depend on how busy the machine is."""
        return json.loads(self.ask(_ROWS_READ))

    def settle(self, but=0):
        """Until every order has ended, but for so many that rest."""
        deadline_s = time.monotonic() + PATIENCE_S
        self.load.idle(0.1)
        while live := self.ask(LIVE) - but:
            assert time.monotonic() < deadline_s, f"{live} orders have not ended"
            self.load.idle(0.1)

    def show_soundness(self, accepted):
        """For a run whose orders do not all end in one fill."""
        orders = self.ask("SELECT count(*) FROM broker.client_order")
        show("orders", f"{orders:,} of {accepted:,} accepted: {verdict(orders == accepted)}")
        counts = {label: self.ask(query) for label, query in _NONE_OF.items()}
        for label, count in (counts | {"unexpected answers": len(self.load.surprises)}).items():
            show(label, f"{count:,}: {verdict(not count)}")
        for answer in self.load.surprises[:1]:
            show("  such as", repr(answer))


def with_home_book(config):
    return replace(config, home_book=HomeBook())


def open_accounts(http):
    accounts = [{"account": name, "currency": "CAD"} for name in ACCOUNTS]
    for kind, entries in ("accounts", accounts), ("positions", CASH), ("positions", STOCK):
        http.socket.sendall(http.request(f"/v1/admin/imports/{kind}", {"entries": entries}))
        assert b'"applied":true' in (reply := http.expect_success()), reply


def quotes_of(mics):
    """Each venue is the best in some symbols, and any one of them can fill an order."""
    return [
        {"venue": mic, "symbol": symbol, "bid_size": "1000000", "ask_size": "1000000"}
        | {"bid": "9.99" if best else "9.98", "ask": "10.00" if best else "10.01"}
        for n, symbol in enumerate(SYMBOLS)
        for mic in mics
        for best in [mic == mics[n % len(mics)]]
    ]


@contextmanager
def spending(stage, server, orders):
    """Yields a dictionary, which at the end holds each party's processor time for an order."""

    def spent_s():
        server_s, postgres_s = sum(server.cpu_times()[:2]), postgres_cpu_s(stage.data)
        return {"Python": server_s, "PostgreSQL": postgres_s, "load": time.process_time()}

    before, each_us = spent_s(), {}
    yield each_us
    each_us |= {name: (s - before[name]) * 1e6 / orders for name, s in spent_s().items()}


def show_cpu(label, each_us):
    show(label, "   ".join(f"{name} {us:,.0f} µs" for name, us in each_us.items()))
