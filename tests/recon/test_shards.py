"""All that reads the authorities, on a firm that has grown from one shard of each to two.

The tests share the firm, and go in order: the later ones end its day, restore it and damage it.
"""

import asyncio
import csv
import io
import json
from collections import Counter
from contextlib import AsyncExitStack
from decimal import Decimal

import pytest
import pytest_asyncio
from msgspec.structs import replace

from exchange8.domain.config_bus import BusConfig, Receiver
from exchange8.domain.config_views import ViewsConfig
from exchange8.domain.core import Break
from exchange8.domain.shards import of_shard
from exchange8.domain.units import ONE
from exchange8.node import SCHEMAS
from exchange8.recon import flight
from exchange8.runtime.servers import Servers
from exchange8.runtime.tasks import stop
from exchange8.views.elsewhere.running import Outpost
from tests.api.auditing import archive_all, faults, keep_cursors_close, verify
from tests.api.desk import until
from tests.api.subscriber import subscribed
from tests.backup.conftest import Database
from tests.events.bus.destinations import HttpServer, once_by_key, places
from tests.evidence.story import sheets
from tests.recon.firm import TODAY, Firm
from tests.recon.sharded import open_sharded
from tests.recon.test_planted import PLANTS, a_day
from tests.recon.test_under_load import reconcile_under_flow

pytestmark = pytest.mark.asyncio(loop_scope="module")

SECOND_SHARDS = {"sor/1", "broker/1"}
FAMILY = "A", "D"  # accounts of one owner, one in each broker shard


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def firm(postgres, tmp_path_factory):
    """Its builds, cursors, worker, first manifest and one subscription predate the new shards."""

    def configure(config):
        quick = replace(config.surveillance, settle_ms=100, quote_wait_ms=1)
        layering = replace(quick.layering, cancelled_within_ms=100)
        quick = replace(quick, layering=layering, beneficial_owners={"family": FAMILY})
        bus, views = BusConfig(receiver=Receiver(url=http.url)), ViewsConfig(elsewhere=("search",))
        return replace(config, surveillance=quick, bus=bus, views=views)

    folder = tmp_path_factory.mktemp("shards")
    async with (
        HttpServer() as http,
        open_sharded(postgres, folder, configure) as firm,
        AsyncExitStack() as firm.worker,
    ):
        firm.http = http
        await start_worker(firm)
        firm.old = await firm.account()
        await firm.office.post(f"/v1/accounts/{firm.old}/subscriptions", {"channel": "inbox"})
        await firm.buy(firm.old)
        assert (await firm.reconcile())["open_breaks"] == {}
        async with subscribed(firm.office) as subscriber:
            firm.cursor = subscriber.cursor
        await firm.start(2)
        firm.new = await firm.account()
        await firm.office.post(f"/v1/accounts/{firm.new}/subscriptions", {"channel": "inbox"})
        firm.orders = {
            (account, router): await firm.buy(account, router=router)
            for account in (firm.old, firm.new)
            for router in (0, 1)
        }
        firm.busted = await firm.buy(firm.new)
        bust = {"quantity": "0", "evidence": "a letter"}
        await firm.office.post(f"/v1/admin/trades/{firm.busted}/1/amendments", bust)
        firm.home = await firm.cross(firm.new, firm.old)
        await firm.settle()
        yield firm


async def start_worker(firm):
    servers = Servers(firm.street.folder, SCHEMAS, firm.place.environ)
    outpost = Outpost(firm.street.config, (), servers, firm.street.folder, firm.worker)
    await outpost.open()
    firm.worker.push_async_callback(stop, [asyncio.create_task(outpost.run())])


async def is_found(firm, order):
    """By the worker's efforts alone."""
    path = "/v1/search/orders?limit=500"
    await firm.office.when(path, lambda page: order in {o["order_id"] for o in page["items"]})


async def download(firm, path):
    headers = {"Authorization": f"Bearer {firm.office._admin}"}
    async with firm.office.session.get(firm.office.node.url + path, headers=headers) as response:
        assert response.status == 200, await response.text()
        return await response.read()


async def table(firm, path):
    return list(csv.DictReader(io.StringIO((await download(firm, path)).decode())))


async def is_sound(firm):
    run = await firm.reconcile()
    assert (run["manifest"]["differences"], run["deferred"]) == ([], 0)
    return run


async def test_a_window_over_the_change_has_every_shard_and_all_windows_rerun(firm):
    run = await is_sound(firm)
    streams = {each["name"]: each for each in run["manifest"]["streams"]}
    assert [streams[name]["after"] for name in (*SECOND_SHARDS, "ledger/1")] == [0, 0, 0]
    ((trades,),) = await firm.rows("SELECT count(*) FROM sor.routing_trade WHERE partition = 1")
    assert (streams["sor/1"]["totals"]["trades"], run["open_breaks"]) == (str(trades), {})
    for name in "M1", "M2":
        assert (await firm.reconcile(name))["outcome"] == "reproduced"


async def test_a_portfolio_has_its_own_shards_sets_from_the_view_or_from_the_ledger(firm):
    office = firm.office

    async def read(account):
        await firm.buy(account)
        held = await office.get(f"/v1/accounts/{account}/balances")
        path = f"/v1/accounts/{account}/portfolio?min_version={held['version']}"
        (position,) = (portfolio := await office.get(path))["positions"]
        assert position["quantity"] == (await office.balances(account))["ABC"][0]
        return portfolio["source"]

    for account in firm.old, firm.new, firm.new:
        await until(lambda account=account: read(account), lambda source: source == "view")
    await office.post("/v1/admin/views/portfolio/pause", {})
    assert await read(firm.new) == "ledger"
    await office.post("/v1/admin/views/portfolio/resume", {})


async def test_a_worker_that_was_running_keeps_search_and_best_execution_has_every_order(firm):
    for account in firm.old, firm.new:
        await is_found(firm, await firm.buy(account))
    stored = await firm.rows("SELECT order_id FROM broker.client_order")
    found = await firm.office.items("/v1/search/orders?limit=500")
    assert {each["order_id"] for each in found} == {name for (name,) in stored}
    report = json.loads(await download(firm, "/v1/reports/best-execution"))
    assert report["currencies"][0]["total"]["orders"]["count"] == len(stored)


async def test_each_fill_and_bust_is_one_notice_and_so_is_a_kill_switch(firm):
    office = firm.office
    for account in firm.old, firm.new:
        query = """SELECT count(*) FROM broker.execution
            JOIN broker.client_order USING (order_id) WHERE account = $1"""
        ((told,),) = await firm.rows(query, account)
        await until(
            lambda account=account: firm.rows(
                """SELECT count(*) FROM views.notice WHERE account = $1
                    AND template IN ('order.filled', 'order.busted')""",
                account,
            ),
            lambda found, told=told: found == [(told,)],
        )
    await office.post("/v1/alerts/subscriptions", {"channel": "inbox", "topics": ["kills"]})
    switch = f"/v1/admin/controls/kill/account:{firm.old}"
    assert (await office.send("PUT", switch, {"reason": "a test"})).status == 200
    await until(lambda: office.items("/v1/alerts/inbox"))
    await firm.backend.drained()
    raised = await firm.rows(
        """SELECT partition FROM sor.outbox
        WHERE event_type = 'exchange8:routing:alert:raised' AND payload ->> 'kind' = 'kill:set'"""
    )
    assert len(raised) == 1
    assert (await office.send("DELETE", switch)).status == 200


async def test_a_wash_trade_across_the_shards_is_a_case(firm):
    for account in FAMILY:
        await firm.street.fund(firm.office, account, "10000000", "1000000")
    purchase = await firm.cross(*FAMILY)

    async def cited():
        cases = await firm.office.items("/v1/cases?rule=wash_trade")
        pages = [await firm.office.items(f"/v1/cases/{c['case_id']}/alerts") for c in cases]
        alerts = (each["evidence"]["executions"] for page in pages for each in page)
        return [{each["execution"] for each in both} for both in alerts]

    await until(cited, lambda pairs: {f"{firm.sale}/1", f"{purchase}/1"} in pairs)


async def test_a_lineage_has_its_own_shards_rows_and_none_that_share_their_numbers(firm):
    orders = [*firm.orders.values(), firm.busted, firm.home]
    for order in orders:
        found = await firm.office.get(f"/v1/orders/{order}/lineage")
        steps = {kind: [] for kind in ("posting_set", "venue_fix", "audit")}
        for step in found["steps"]:
            steps.setdefault(step["kind"], []).append(step["detail"])
        assert found["missing"] == []
        posted = await firm.rows(
            "SELECT DISTINCT partition, set_id FROM broker.posting WHERE subject = $1", order
        )
        own = [(s["shard"], s["set_id"]) for s in steps["posting_set"] if s["kind"] != "delivery"]
        assert sorted(own) == sorted(posted)
        told = [s["summary"].split()[2] for s in found["steps"] if s["kind"] == "posting_set"]
        assert told == [of_shard(s["set_id"], s["shard"]) for s in steps["posting_set"]]
        assert all(order in each["raw"] for each in steps["venue_fix"])
        audited = ["trade:amend"] if order == firm.busted else []
        assert [each["action"] for each in steps["audit"]] == audited
    query = f"account={firm.new}&since={TODAY}T00:00:00Z&until=2024-06-05T00:00:00Z"
    files = sheets(await download(firm, f"/v1/exports/evidence?{query}"))
    ours = {firm.orders[firm.new, router] for router in (0, 1)}
    for name in "orders", "venue_fix", "postings", "obligations":
        assert ours <= {row["order_id"] for row in files[name]}, name


async def test_exports_have_both_ledgers_and_their_balances_follow_from_them(firm):
    await firm.backend.drained()
    postings, balances = [await table(firm, f"/v1/exports/{k}") for k in ("postings", "balances")]
    stored = await firm.rows("SELECT partition, set_id, line FROM broker.posting ORDER BY 1, 2, 3")
    assert [tuple(int(row[c]) for c in ("shard", "set_id", "line")) for row in postings] == stored
    sums = Counter()
    for row in postings:
        sums[row["shard"], row["account"], row["asset"]] += Decimal(row["amount"])
    totals = Counter(
        {(r["shard"], r["account"], r["asset"]): Decimal(r["total"]) for r in balances}
    )
    assert totals == sums


async def test_a_stream_that_is_resumed_reads_the_new_shards_from_their_start(firm):
    async with subscribed(firm.office, cursor=firm.cursor) as subscriber:
        await subscriber.until(lambda s: {each["source"] for each in s.events} >= SECOND_SHARDS)
        await subscriber.until(lambda s: firm.home in {e["correlation_id"] for e in s.events})
    for source in SECOND_SHARDS:
        assert next(each["seq"] for each in subscriber.events if each["source"] == source) < 10


async def test_the_bus_delivers_every_fact_of_the_new_shards(firm):
    ends = {source: await firm.backend.outboxes.end(source) for source in SECOND_SHARDS}

    async def delivered():
        return places(once_by_key(firm.http.events("produce")))

    found = await until(delivered, lambda got: all(n in got.get(s, ()) for s, n in ends.items()))
    for source, end in ends.items():
        assert found[source][:end] == list(range(1, end + 1))


async def test_what_a_shard_has_yet_to_read_is_in_flight_only_if_it_is_its_business(firm):
    readers, at = firm.backend.readers, {}
    await firm.backend.drained()
    for schema, reader in readers.items():
        async with reader.snapshot() as database:
            at |= await flight.positions(database, schema)
    ((home_fill,),) = await firm.rows(
        "SELECT encode(exec_id, 'escape') FROM sor.routing_trade WHERE order_id = $1", firm.home
    )
    subjects = {*firm.orders.values(), home_fill}

    async def if_unread(receiver, source):
        behind = at[receiver]._replace(read=at[receiver].read | {source: 0})
        return await flight.in_flight(readers, at | {receiver: behind}, subjects)

    assert await flight.in_flight(readers, at, subjects) == set()
    assert await if_unread(("broker", 1), "sor/0") == {firm.orders[firm.new, 0]}
    assert await if_unread(("sor", 1), "broker/0") == {firm.orders[firm.old, 1]}
    assert await if_unread(("sor", 1), "sor/0") == {home_fill}


async def test_two_shards_breaks_of_one_name_are_each_assigned_and_resolved(firm):
    office, name = firm.office, {"kind": "set_aside", "subject": "twice"}
    for shard in firm.backend.routers:
        await shard.writer.ask(Break(*name.values(), "a test", firm.street.clock()))
    assert {each["writer"] for each in await office.items("/v1/breaks")} == {"sor/0", "sor/1"}
    resolving = name | {"evidence": "seen to"}
    unsaid = await office.send("POST", "/v1/breaks/resolutions", resolving)
    assert unsaid.refusal == (409, "conflict")
    amiss = await office.send("POST", "/v1/breaks/resolutions", resolving | {"writer": "router/1"})
    assert amiss.refusal == (404, "not_found")
    assert "kept by sor/0 and sor/1, and not by router/1" in amiss.body["detail"]
    await office.post("/v1/breaks/assignments", name | {"writer": "sor/1", "owner": "maria"})
    await office.post("/v1/breaks/resolutions", resolving | {"writer": "sor/0"})
    (left,) = await office.items("/v1/breaks")
    assert (left["writer"], left["owner"]) == ("sor/1", "maria")
    await office.post("/v1/breaks/resolutions", resolving)
    assert await firm.breaks() == {}


async def test_nothing_in_flight_between_shards_is_a_break_and_the_archive_changes_nothing(
    firm, monkeypatch
):
    anywhere = Firm(firm.street, firm.office, firm.database)  # takes whichever shard an id picks
    runs = await reconcile_under_flow(anywhere, firm.new, firm.old, runs=2, turns=2)
    keep_cursors_close(monkeypatch)
    await firm.cross(firm.new, firm.old)
    await firm.cross(firm.old, firm.new)
    await firm.settle()
    moved = await archive_all(firm.backend)
    assert all(moved[source] for source in SECOND_SHARDS)
    assert (await firm.reconcile(f"M{runs[1]['manifest']['number']}"))["outcome"] == "reproduced"
    verified = await verify(firm.office)
    assert faults(verified) == {}
    assert {each.chain for each in verified.chains} >= SECOND_SHARDS


async def test_the_day_ends_with_each_accounts_documents_at_its_own_shards_position(firm):
    firm.street.at(f"{TODAY} 18:00")
    day = await firm.office.end_day()
    ends = dict(await firm.rows("SELECT partition, max(set_id) FROM broker.posting GROUP BY 1"))
    ((issued,),) = await firm.rows("SELECT count(*) FROM views.issued_document")
    assert day["documents"]["statements"] + day["documents"]["confirmations"] == issued
    for shard, account in enumerate((firm.old, firm.new)):
        base, order = f"/v1/accounts/{account}", firm.orders[account, 1]
        (statement,) = await firm.office.items(f"{base}/documents?kind=statement")
        (confirmation,) = await firm.office.items(f"{base}/documents?order_id={order}")
        assert (statement["position"], confirmation["quantity"]) == (ends[shard], "100")
        period = f"statement?first_day={TODAY}&last_day={TODAY}"
        for path in period, *(f"documents/{d['document']}" for d in (statement, confirmation)):
            assert order.encode() in await download(firm, f"{base}/{path}")
    assert await firm.breaks() == {}  # so both ledgers add up to what the providers hold
    firm.street.at("2024-06-05 10:00")


@pytest.mark.chaos
async def test_a_backup_is_restored_on_a_map_of_one_and_a_worker_still_finds_both(
    firm, postgres, tmp_path
):
    await firm.worker.aclose()
    await firm.stop()
    await firm.place.back_up(file := tmp_path / "backup")
    restored = Database(postgres, firm.place.data.path.parent)
    await restored.restore(file)
    await firm.start(1, restored)
    halted = await firm.rows("SELECT partition FROM broker.restoration WHERE halted ORDER BY 1")
    assert halted == [(0,), (1,)]
    await is_sound(firm)
    await firm.office.post("/v1/admin/resume", {"evidence": "checked", "keep_orders": True})
    await start_worker(firm)
    await is_found(firm, order := await firm.buy(firm.new))
    await is_sound(firm)
    assert (await firm.office.get(f"/v1/orders/{order}/lineage"))["state"] == "filled"
    await firm.start(2)


async def test_faults_that_cancel_out_over_the_shards_are_each_found(firm):
    async def shift(amount):
        await firm.plant(
            f"""UPDATE broker.house_balance SET settled = settled + {amount} * (1 - 2 * partition)
            WHERE account = 'firm:clearing' AND asset = 'CAD'"""
        )

    await firm.backend.drained()
    await shift(5 * ONE)
    found = (await firm.reconcile())["manifest"]["differences"]
    await shift(-5 * ONE)
    assert [(each["subject"], each["what"]) for each in found] == [
        ("firm:clearing", "CAD settled is 5 more in the balance than in its postings"),
        ("firm:clearing", "shard 1's CAD settled is 5 less in the balance than in its postings"),
    ]
    (opened,) = await firm.office.items("/v1/breaks")
    name = {"kind": "balances_postings", "subject": opened["subject"]}
    await firm.office.post("/v1/breaks/resolutions", name | {"evidence": "put back"})


KEEPERS = {
    "trades_copies": "sor/1",
    **dict.fromkeys(("trades_matcher", "streams_positions", "views_sources"), "sor/0"),
    **dict.fromkeys(("trades_obligations", "ledger_statements"), "clearing/0"),
    **dict.fromkeys(("instructions_obligations", "instructions_evidence"), "clearing/0"),
    "instructions_postings": "broker/0",
}
CASES = [
    pytest.param(kind, plant, id=kind, marks=() if kind == "holds_orders" else pytest.mark.chaos)
    for kind, plant in PLANTS
]


@pytest.mark.parametrize(("kind", "plant"), CASES)
async def test_a_difference_in_the_second_shards_is_one_break_with_its_keeper(firm, kind, plant):
    before = await firm.breaks()
    await plant(firm, await a_day(firm))
    await firm.reconcile()
    after = await firm.breaks()
    opened = [(after[name]["kind"], after[name]["writer"]) for name in after.keys() - before.keys()]
    # Orders that were tried first, and went to the other shard, may rightly lack copies too.
    opened = [each for each in opened if each != ("trades_copies", "sor/0")]
    assert opened == [(kind, KEEPERS.get(kind, "broker/1"))]
