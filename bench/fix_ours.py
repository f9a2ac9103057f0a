"""Our end of the FIX benchmark: the real sessions, batch loop and sockets, with no router inside.

`acceptor`, or `initiator WINDOW ORDERS [DATABASE_URL]`. Either runs until it is killed.
"""

import asyncio
import sys
import time
from functools import partial

import uvloop

from bench.fix_flow import PORT, Flow
from exchange8.domain.config import Connection, Limits
from exchange8.fix.core import FixCore
from exchange8.fix.events import Delivered, Dropped, LoggedOn
from exchange8.fix.settings import Settings, initiator_settings
from exchange8.fix.timestamps import format_time
from exchange8.router.store import SCHEMA
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.memory_store import MemoryPartition, MemoryStore
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.service import LEASE_NS, WriterService
from exchange8.runtime.writer import Writer

VERSION = "FIX.4.4"


class Stateless:
    """A core with no rows or timers of its own."""

    def __init__(self, sessions):
        self._sessions = sessions

    def restore(self, rows):
        pass

    def missing(self, item):
        return ()

    def tick(self, now_ns, out):
        return None

    def evict(self):
        pass


class Filler(Stateless):
    """Fills every order at its limit."""

    def __init__(self, dropped, sessions):
        super().__init__(sessions)
        self._dropped = dropped

    def apply(self, item, now_ns, out):
        if isinstance(item, Delivered):
            order = item.message.fields
            order_id, shares, price = order["11"], order["38"], order["44"]
            report = [
                ("37", order_id),
                ("11", order_id),
                ("17", order_id),
                ("150", "F"),
                ("39", "2"),
                ("55", order["55"]),
                ("54", order["54"]),
                ("32", shares),
                ("31", price),
                ("151", "0"),
                ("14", shares),
                ("6", price),
                ("60", format_time(now_ns)),
            ]
            self._sessions[item.session].send("8", report, now_ns, out)
        elif isinstance(item, Dropped):
            self._dropped.add(item.session)


class Buyer(Stateless):
    def __init__(self, flow, sessions):
        super().__init__(sessions)
        self._flow = flow

    def apply(self, item, now_ns, out):
        if isinstance(item, Delivered):
            report = item.message.fields
            if order_id := self._flow.answer(
                report["11"], report["150"], report["32"], report["31"]
            ):
                self._buy(item.session, order_id, now_ns, out)
        elif isinstance(item, LoggedOn):
            for order_id in self._flow.opening():
                self._buy(item.session, order_id, now_ns, out)

    def _buy(self, session, order_id, now_ns, out):
        order = [
            ("11", order_id),
            ("21", "1"),
            ("55", "ABC"),
            ("54", "1"),
            ("60", format_time(now_ns)),
            ("38", "100"),
            ("40", "2"),
            ("44", "10.05"),
            ("59", "3"),
        ]
        self._sessions[session].send("D", order, now_ns, out)


def engine(sessions, application, store=None):
    links = SocketLinks(Limits())
    store = store or MemoryStore(MemoryPartition(SCHEMA), time.time_ns)
    writer = Writer(lambda: FixCore(sessions, application), store, links, time.time_ns)
    return WriterService(writer, time.time_ns), links


def venues(mics, dropped):
    """An acceptor for each of these, which notes in `dropped` any that loses its peer."""
    sessions = [
        Settings(begin_string=VERSION, sender_comp_id=mic, target_comp_id="BROKER", initiator=False)
        for mic in mics
    ]
    return engine(sessions, partial(Filler, dropped))


async def acceptor():
    service, links = venues(["XTSE"], set())
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(service.run())
        await service.running.wait()
        await links.listen(service, "127.0.0.1", PORT)
        print("listening", flush=True)


async def initiator(window, orders, url=None):
    connection = Connection(
        mic="XTSE",
        host="127.0.0.1",
        port=PORT,
        tls=False,
        begin_string=VERSION,
        sender_comp_id="BROKER",
        target_comp_id="XTSE",
        reset_on_logon=True,  # the database remembers the last round
    )
    store = url and PostgresStore(url, SCHEMA, "bench", "bench", LEASE_NS)
    buyer = partial(Buyer, Flow(int(window), int(orders)))
    service, links = engine([initiator_settings(connection, Limits())], buyer, store)
    await asyncio.gather(service.run(), links.dial(service, connection, None))


if __name__ == "__main__":
    uvloop.run({"acceptor": acceptor, "initiator": initiator}[sys.argv[1]](*sys.argv[2:]))
