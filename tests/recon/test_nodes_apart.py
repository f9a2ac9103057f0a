"""All that reads the authorities, when two shards of each are spread over four nodes.

The tests share the firm, which traded in 2015, and go in order.
"""

import asyncio
import json
from contextlib import AsyncExitStack
from datetime import date
from functools import partial
from operator import itemgetter
from uuid import uuid4

import asyncpg
import pytest
import pytest_asyncio
from msgspec.structs import replace

from exchange8.access.tokens import public_key
from exchange8.domain.config_brokerage import HomeBook
from exchange8.domain.config_bus import BusConfig, JetStream
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.roles import Roles
from exchange8.domain.shards import Shards
from exchange8.recon.signing import Folder
from exchange8.runtime.servers import PRIVATE_LOGIN, URL_VARIABLE
from exchange8.views.surveillance.watcher import Watcher
from tests.api.auditing import archive_all, faults, keep_cursors_close, verify
from tests.api.desk import until
from tests.api.subscriber import subscribed
from tests.end_of_day.street import open_street
from tests.events.bus.conftest import new_nats
from tests.events.bus.destinations import places
from tests.events.bus.firm import in_stream
from tests.peers.nodes import settled
from tests.recon.firm import Firm, deepen
from tests.recon.sharded import ShardedFirm

__all__ = ["new_nats"]

pytestmark = [pytest.mark.chaos, pytest.mark.asyncio(loop_scope="module")]

DAY = date(2015, 6, 2)
RUNS = {
    "leader": ["router/0", "matcher/0"],
    "second": ["router/1", "broker/0"],
    "office": ["broker/1", "clearing/0"],
    "front": ["views"],
}
SHARDS = "sor/0", "sor/1", "broker/0", "broker/1"
FAMILY = "A", "D"  # accounts of one owner, one in each broker shard


class SpreadFirm(ShardedFirm):
    """It is asked everything through the node that has no writer."""

    last = 1

    def __init__(self, street, nodes, database):
        Firm.__init__(self, street, nodes["front"], database)
        self.nodes = nodes

    def backend_of(self, name):
        return self.nodes[name].node.backend


def configured(street, nats):
    config = street.config
    quick = replace(config.surveillance, settle_ms=100, quote_wait_ms=1)
    layering = replace(quick.layering, cancelled_within_ms=100)
    return replace(
        config,
        home_book=HomeBook(),
        shards=Shards(routers=2, brokers=2),
        connections=street.market.config(2).connections,
        surveillance=replace(quick, layering=layering, beneficial_owners={"family": FAMILY}),
        bus=BusConfig(jetstream=JetStream(urls=(nats.url,), max_megabytes=64)),
        notices=replace(config.notices, trouble_after_ms=1000),
    )


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def firm(postgres, tmp_path_factory, new_nats):
    environ = {URL_VARIABLE: postgres.url(PRIVATE_LOGIN.user, PRIVATE_LOGIN.database)}
    start = f"t{uuid4().hex[:10]}", tmp_path_factory.mktemp("apart"), f"{DAY} 10:00"
    async with AsyncExitStack() as stack:
        patch, nats = map(stack.enter_context, (pytest.MonkeyPatch.context(), new_nats()))
        keep_cursors_close(patch)
        judges, step = set(), Watcher.step
        patch.setattr(Watcher, "step", lambda self: judges.add(self._views) or step(self))
        street = await stack.enter_async_context(open_street(environ, *start, settlement_days=0))
        await deepen(street.market)
        street.config = configured(street, nats)
        nodes = {}
        for name, runs in RUNS.items():
            roles = Roles.parse(",".join(runs).replace("clearing/0", "clearing"))
            nodes[name] = await stack.enter_async_context(street.node(name, roles))
        await settled(*nodes.values(), **RUNS)
        await nodes["front"].ready()
        database = await asyncpg.connect(postgres.url(database="exchange8"))
        stack.push_async_callback(database.close)
        firm = SpreadFirm(street, nodes, database)
        firm.nats, firm.judges = nats, judges
        async with subscribed(nodes["leader"]) as subscriber:
            firm.cursor = subscriber.cursor
        for account in FAMILY:
            await street.fund(firm.office, account, "10000000", "1000000")
            await firm.office.post(f"/v1/accounts/{account}/subscriptions", {"channel": "inbox"})
        firm.orders = {name: await firm.buy(name, router=n) for n, name in enumerate(FAMILY)}
        firm.home = await firm.cross(*FAMILY)
        await firm.backend.drained()
        yield firm


async def test_a_stream_that_is_resumed_on_another_node_has_every_shard_and_stays_live(firm):
    async with subscribed(firm.office, cursor=firm.cursor) as subscriber:
        order = await firm.buy("A")
        for source in SHARDS:
            end = await firm.backend.outboxes.end(source)
            await subscriber.until(lambda s, at=(source, end): at in map(_place, s.events))
    for seqs in places(subscriber.events).values():
        assert seqs == list(range(seqs[0], seqs[-1] + 1))
    assert {order, firm.home} <= {each["correlation_id"] for each in subscriber.events}


_place = itemgetter("source", "seq")


async def test_jetstream_has_each_fact_of_every_shard_once(firm):
    ends = {source: await firm.backend.outboxes.end(source) for source in SHARDS}

    async def delivered():
        return places(await in_stream(firm.nats, firm.environment))

    found = await until(delivered, lambda got: all(n in got.get(s, ()) for s, n in ends.items()))
    for source, end in ends.items():
        assert found[source][:end] == list(range(1, end + 1))


async def test_each_fill_is_one_notice(firm):
    fills = """SELECT account, count(*) FROM broker.execution
        JOIN broker.client_order USING (env_id, order_id) WHERE env_id = $1 GROUP BY 1 ORDER BY 1"""
    notices = """SELECT account, count(*) FROM views.notice
        WHERE env_id = $1 AND template = 'order.filled' GROUP BY 1 ORDER BY 1"""
    wanted = await firm.rows(fills, firm.environment)
    assert [account for account, _ in wanted] == [*FAMILY]
    await until(lambda: firm.rows(notices, firm.environment), wanted.__eq__)


async def test_a_retry_of_notices_hurries_the_node_that_sends_them(firm, monkeypatch):
    hurried = []
    for name in RUNS:
        monkeypatch.setattr(firm.backend_of(name).notices, "retried", partial(hurried.append, name))
    await firm.office.post("/v1/admin/notices/retries", {})
    assert hurried == ["leader"]


async def test_a_wash_trade_is_found_by_the_node_that_keeps_the_views(firm):
    await until(lambda: firm.nodes["second"].items("/v1/cases?rule=wash_trade"))
    assert firm.judges == {firm.backend.views}


async def test_a_rebuild_that_is_begun_on_another_node_goes_live(firm):
    second = firm.nodes["second"]
    for view in "portfolio", "search":
        await second.post(f"/v1/admin/views/{view}/rebuild", {})

    def live(views):
        builds = ((v["view"], b) for v in views["items"] for b in v["builds"])
        return {view for view, b in builds if (b["build"], b["state"]) == (2, "live")}

    await second.when("/v1/admin/views", lambda views: live(views) == {"portfolio", "search"})
    found = await second.items("/v1/search/orders?limit=500")
    assert {*firm.orders.values(), firm.home} <= {each["order_id"] for each in found}


async def test_the_leader_tells_of_a_provider_that_only_clearings_node_finds_down(
    firm, monkeypatch
):
    front, agent = firm.office, firm.backend_of("office").clearing.office.agent
    await front.post("/v1/alerts/subscriptions", {"channel": "inbox", "topics": ["trouble"]})

    async def in_vain(*_, **__):
        agent.troubles = {"bank": "it is down"}

    monkeypatch.setattr(agent, "round", in_vain)
    status = await front.when("/v1/admin/status", lambda seen: "it is down" in str(seen))
    troubles = {each["provider"]: each["trouble"] for each in status["providers"]}
    assert troubles == {"depository": "", "bank": "it is down"}
    await front.when("/v1/alerts/inbox", lambda page: "the bank" in str(page))


async def test_the_day_ends_with_the_leaders_signature_and_each_accounts_documents(firm):
    firm.street.at(f"{DAY} 18:00")
    day = await firm.office.end_day()
    signed = await firm.office.get(f"/v1/manifests/{day['manifest']}")
    assert json.loads(signed["manifest"])["differences"] == []
    folders = {name: Folder(firm.street.folder / name, firm.office.environment) for name in RUNS}
    assert [name for name, folder in folders.items() if folder.manifests()] == ["leader"]
    assert signed["public_key"] == public_key(folders["leader"].key())
    for account, order in firm.orders.items():
        base = f"/v1/accounts/{account}/documents"
        assert len(await firm.office.items(f"{base}?kind=statement")) == 1
        (confirmation,) = await firm.office.items(f"{base}?order_id={order}")
        assert confirmation["quantity"] == "100"
    firm.street.at("2015-06-03 10:00")


async def test_each_node_archives_and_disposes_of_its_own_writers_facts(firm):
    async def by_node(work):
        done = {name: await work(firm.backend_of(name)) for name in RUNS}
        return {s: name for name, its in done.items() for s in SHARDS if its.get(s)}

    holders = dict(zip(SHARDS, ("leader", "second", "second", "office"), strict=True))
    assert await by_node(archive_all) == holders
    for schema in firm.backend.readers:
        backdating = f"UPDATE {schema}.outbox_block SET made_at = '2015-07-01' WHERE env_id = $1"
        await firm.database.execute(backdating, firm.environment)
    await firm.buy("A")
    assert (await firm.reconcile())["open_breaks"] == {}

    await firm.office.post("/v1/legal-holds", {"hold": "H1", "reason": "an inquiry"})
    assert await by_node(lambda backend: backend.retention.dispose()) == {}
    await firm.office.post("/v1/legal-holds/H1/release", {"reason": "it is over"})
    assert await by_node(lambda backend: backend.retention.dispose()) == holders
    assert faults(await verify(firm.office)) == {}


async def test_whoever_waits_for_a_run_is_told_if_its_node_stops(firm):
    reconciler = firm.backend_of("leader").reconciler
    stopping = asyncio.create_task(reconciler.until_stopped())
    await asyncio.sleep(0)
    run = reconciler.start("tester")
    stopping.cancel()
    with pytest.raises(Refusal) as raised:
        await reconciler.result(run, wait_s=None)
    assert raised.value.code is Code.UNAVAILABLE
