"""What only the leader does, for writers and readers that are on other nodes."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from exchange8.domain.units import to_price
from exchange8.events.bus.service import Bus
from tests.api.auditing import archive_all
from tests.api.desk import until
from tests.api.marketplace import fund, place
from tests.events.bus.destinations import once_by_key, places
from tests.events.bus.firm import stored
from tests.feeds.test_market_data import Wired
from tests.peers.nodes import VENUE, holds_quote, settled

pytestmark = pytest.mark.slow

MARKET_DATA = """
[[connections]]
mic = "XTSE"
role = "market_data"
host = "127.0.0.1"
port = {}
tls = false
begin_string = "FIX.4.4"
sender_comp_id = "BROKER"
target_comp_id = "VENUE"
reconnect_ms = 10
"""
BUS = """
home_book = {{}}
bus.receiver = {{ url = "{0}", timeout_ms = 600000 }}
bus.collector = {{ url = "{0}", timeout_ms = 600000 }}
"""


@asynccontextmanager
async def publishing():
    """A venue that answers a subscription with an offer at 10.01."""
    wired = Wired("FIX.4.4")
    serving = asyncio.create_task(wired.venue.run())
    try:
        async with await wired.links.listen(wired.venue, "127.0.0.1", 0) as server:
            yield wired.venue, server.sockets[0].getsockname()[1]
    finally:
        wired.venue.stop()
        await serving


def is_connected(desk):
    return desk.node.backend.feeds[0].status().connected


async def test_a_market_data_session_goes_with_the_lead_and_its_quotes_reach_the_rest(marketplace):
    async with publishing() as (venue, port), AsyncExitStack() as stack:
        config = VENUE + MARKET_DATA.format(port)
        async with marketplace.serving(config, "old", "router") as old:
            new = await stack.enter_async_context(marketplace.serving(config, "new", "router"))
            await settled(old, new, old=["router/0"], new=[])
            await until(holds_quote(new, "ABC", "XTSE"), lambda ask: ask == to_price("10.01"))
            venue.tell("35=X|268=1|279=1|269=1|55=ABC|270=10.02|271=100")
            await until(holds_quote(new, "ABC", "XTSE"), lambda ask: ask == to_price("10.02"))
            assert (is_connected(old), is_connected(new)) == (True, False)
        await until(holds_quote(new, "ABC", "XTSE"), lambda ask: ask == to_price("10.01"))
        assert is_connected(new)


async def test_with_the_books_elsewhere_it_archives_and_its_drain_flushes_their_facts(
    marketplace, http, monkeypatch
):
    monkeypatch.setattr("exchange8.draining._STEP_S", 60)
    monkeypatch.setattr("exchange8.draining._HURRIED_STEP_S", 0)
    config, flush = BUS.format(http.url), Bus.flush
    async with marketplace.serving(config, "books", "broker,matcher,clearing") as books:
        async with marketplace.serving(config, "leader", "router") as leader:
            theirs = ["broker/0", "clearing/0", "matcher/0"]
            await settled(books, leader, books=theirs, leader=["router/0"])
            await fund(leader)
            await place(leader, "sell", 100, "10.00")
            await place(leader, "buy", 100, "10.00", "filled")

            http.awake.clear()
            await books.open_account("C")
            facts, entries = await stored(books, "outbox"), await stored(books, "audit_journal")

            moved = await until(
                lambda: archive_all(leader.node.backend), lambda seen: seen["sor/0"]
            )
            query = "SELECT min(seq) FROM {}.inbox_cursor WHERE env_id = $1 AND source = 'sor/0'"
            for schema in "broker", "clearing", "matcher":
                read = await books.database.fetchval(query.format(schema), books.environment)
                assert moved["sor/0"] <= read
            assert moved["broker/0"] == 0  # which is for its own node to do

            async def flush_once_awake(bus):
                http.awake.set()
                await flush(bus)

            monkeypatch.setattr(Bus, "flush", flush_once_awake)
            # Another node's drain does not make it a successor, so nothing is hurried.
            leader.node.deployment.mesh._draining_heard_s = time.monotonic() + 60

        for what, wanted in ("produce", facts), ("audit", entries):
            got = places(once_by_key(http.events(what)))
            assert {name: got[name][: len(seqs)] for name, seqs in wanted.items()} == wanted
            assert wanted["broker/0"]
