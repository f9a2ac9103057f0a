"""The home book on a real node: its market data, its partitions, and what goes wrong with them."""

import asyncio
from itertools import islice

import pytest
from msgspec.structs import replace

from exchange8.access.tokens import Role
from exchange8.domain.config_brokerage import HomeBook
from exchange8.domain.errors import InputError, Refusal
from tests.api.desk import until
from tests.api.marketplace import TWO_PARTITIONS, fund, place
from tests.cli.commands import finish

pytestmark = pytest.mark.slow

WITH_A_VENUE = 'venues = [{ mic = "HOME" }]'
ROW = "env_id = $1 AND partition = 1"


@pytest.fixture
async def home(marketplace):
    async with marketplace.serving() as desk:
        await fund(desk)
        yield desk


def levels(depth):
    return [[f"{at['size']} @ {at['price']}" for at in depth[side]] for side in ("bids", "asks")]


def books(view):
    """By partition. One that is on the move is in none."""
    return [[b["symbol"] for b in p["books"] if b["moving_to"] is None] for p in view["partitions"]]


async def exec_ids(desk):
    return [each["exec_id"] for each in (await desk.get("/v1/books/ABC/trades"))["items"]]


async def test_depth_quotes_and_trades_show_only_what_is_displayed(home):
    assert levels(await home.get("/v1/books/ABC/depth")) == [[], []]
    await place(home, "sell", 1000, "10.01", display_quantity=200)
    await place(home, "sell", 300, "10.02")
    await place(home, "buy", 100, "9.99", post_only=True)
    await place(home, "buy", 2000, "10.02", "cancelled", time_in_force="fok")
    await place(home, "buy", 300, "10.02", "filled", time_in_force="fok")

    shown = [["100 @ 9.99"], ["100 @ 10.01", "300 @ 10.02"]]
    await home.when("/v1/books/ABC/depth", lambda depth: levels(depth) == shown)
    tops = (await home.get("/v1/quotes?symbol=ABC"))["items"]
    assert [(top["venue"], top["size"], top["price"]) for top in tops] == [
        ("HOME", "100", "9.99"),
        ("HOME", "100", "10.01"),
    ]
    first = await home.get("/v1/books/ABC/trades?limit=1")
    rest = await home.get(f"/v1/books/ABC/trades?cursor={first['next_cursor']}")
    assert [tuple(islice(t.values(), 5)) for t in first["items"] + rest["items"]] == [
        ("ABC-2", "ABC", "buy", "100", "10.01"),
        ("ABC-1", "ABC", "buy", "200", "10.01"),
    ]
    assert (await home.send("GET", "/v1/books/NOPE/depth")).refusal == (404, "not_found")


async def test_a_node_with_no_home_book_says_how_to_get_one(desk):
    for path in "/v1/books/ABC/depth", "/v1/books/ABC/trades", "/v1/admin/books":
        answer = await desk.send("GET", path)
        assert (answer.status, "[home_book]" in answer.body["detail"]) == (404, True)
    assert (await desk.get("/v1/admin/status"))["home_book"] is None


async def test_a_replace_that_would_give_an_iceberg_too_many_tips_is_refused(home):
    await home.place(
        side="sell", quantity=1000, strategy=None, destination="HOME", display_quantity=100
    )
    answer = await home.send("PATCH", "/v1/routes/A1", {"quantity": 100_100})
    assert answer.refusal == (422, "order_invalid")
    await place(home, "buy", 5, "10.01", "filled")


async def test_a_reload_moves_a_book_with_its_queue_and_its_exec_ids(marketplace, home):
    first, _ = [await place(home, "sell", 200, "10.00") for _ in range(2)]
    await place(home, "buy", 100, "10.00", "filled")
    assert books(await home.get("/v1/admin/books")) == [[], ["ABC"]]

    marketplace.write(TWO_PARTITIONS.replace("ABC = 1", "ABC = 0"))
    assert (await home.send("POST", "/v1/admin/reload")).status == 200
    view = await home.when("/v1/admin/books", lambda view: books(view) == [["ABC"], []])
    assert view["map_version"] == 2
    await place(home, "buy", 100, "10.00", "filled")
    await home.when(f"/v1/orders/{first['order_id']}", lambda order: order["state"] == "filled")
    assert await exec_ids(home) == ["ABC-2", "ABC-1"]
    await home.when("/v1/books/ABC/depth", lambda depth: levels(depth) == [[], ["200 @ 10.00"]])


async def test_a_partition_that_is_no_longer_wanted_runs_until_its_books_have_left(marketplace):
    async with marketplace.serving() as desk:
        await fund(desk)
        await place(desk, "sell", 200, "10.00")
        marketplace.write("home_book = {}")
        assert "needs a restart" in (await desk.send("POST", "/v1/admin/reload")).body["detail"]
    async with marketplace.serving("home_book = {}") as desk:
        await desk.when("/v1/admin/books", lambda view: books(view) == [["ABC"], []])
        await place(desk, "buy", 100, "10.00", "filled")
    async with marketplace.serving("home_book = {}") as desk:
        assert books(await desk.get("/v1/admin/books")) == [["ABC"]]
        await place(desk, "buy", 100, "10.00", "filled")
        assert await exec_ids(desk) == ["ABC-2", "ABC-1"]


async def test_a_damaged_journal_stops_only_its_partition_until_it_is_restored(desk_with, tmp_path):
    def with_home_book(config):
        return replace(config, home_book=HomeBook(partitions=2, dedicated={"ABC": 1}))

    flip = f"""
        UPDATE matcher.journal SET commands = set_byte(commands, 3, get_byte(commands, 3) # 1)
        WHERE {ROW} AND block::bigint = 1"""
    async with desk_with(with_home_book) as desk:
        await fund(desk)
        await place(desk, "sell", 200, "10.01")
        await desk.database.execute(flip, desk.environment)
        # A commit that is refused makes it start again from what is stored.
        await desk.database.execute(
            f"UPDATE matcher.writer SET batch = batch + 1 WHERE {ROW}", desk.environment
        )
        await desk.when("/v1/admin/books", lambda view: "block" in view["partitions"][1]["trouble"])

        out = (await asyncio.to_thread(finish, "status", "--data", tmp_path)).stdout
        assert out.splitlines()[0].endswith(": running")
        assert "HOME: partition 1 is stopped: block 1 of its journal" in out
        assert "Restore matcher.journal" in out
        assert await desk.get("/v1/ready") == {"status": "ready"}
        await place(desk, "buy", 100, "42.00", symbol="MNO")
        await place(desk, "buy", 100, "10.01", "filled", destination="XTSE")

        await desk.database.execute(flip, desk.environment)
        await desk.when("/v1/admin/books", lambda view: not view["partitions"][1]["trouble"])
        await place(desk, "buy", 200, "10.01", "filled")


async def test_a_damaged_snapshot_is_a_break_that_can_be_resolved(marketplace):
    often = TWO_PARTITIONS.replace("{ partitions", "{ snapshot_every = 1, partitions")
    damage = f"""
        UPDATE matcher.snapshot SET state = 'torn'
        WHERE {ROW} AND snapshot = (SELECT max(snapshot) FROM matcher.snapshot WHERE {ROW})"""
    async with marketplace.serving(often) as desk:
        await fund(desk)
        await place(desk, "sell", 200, "10.00")
        await desk.database.execute(damage, desk.environment)
    async with marketplace.serving(often) as desk:
        (found,) = (await desk.when("/v1/breaks", lambda page: page["items"]))["items"]
        assert (await desk.get("/v1/admin/status"))["open_breaks"] == {"damaged_snapshot": 1}
        await place(desk, "buy", 200, "10.00", "filled")
        body = {"kind": found["kind"], "subject": found["subject"], "evidence": "disk replaced"}
        assert (await desk.send("POST", "/v1/breaks/resolutions", body)).status == 200
        assert (await desk.get("/v1/breaks"))["items"] == []
        assert (await desk.get("/v1/breaks?resolved=true"))["items"][0]["resolved_by"] == "tester"


async def test_the_home_book_cannot_be_dropped_while_it_has_live_legs(marketplace):
    async with marketplace.serving() as desk:
        await fund(desk)
        order = await place(desk, "sell", 200, "10.00")
    with pytest.raises(Refusal, match="exchange8 kill --venue HOME"):
        async with marketplace.serving(WITH_A_VENUE):
            pass
    async with marketplace.serving() as desk:
        assert (await desk.send("PUT", "/v1/admin/controls/kill/venue:HOME", {})).status == 200
        await desk.when(f"/v1/orders/{order['order_id']}", lambda o: o["state"] == "cancelled")
    async with marketplace.serving(WITH_A_VENUE) as desk:
        assert (await desk.send("GET", "/v1/admin/books")).status == 404


@pytest.mark.parametrize(
    ("table", "told"),
    [
        ("partitions = 33", "partitions"),
        ("partitions = 2, dedicated = { ABC = 2 }", "ABC needs a partition from 0 to 1"),
        ("dedicated = { ABC = 0 }", "leave a partition for the other books"),
        ("partitions = 2, dedicated = { NOPE = 1 }", "NOPE is not among the instruments"),
        ("partition = 2", "partition"),
    ],
)
async def test_a_mistake_in_the_configuration_is_named(marketplace, table, told):
    with pytest.raises(InputError, match=f"home_book.*{told}"):
        async with marketplace.serving(f"home_book = {{ {table} }}"):
            pass


async def test_a_correction_and_a_bust_reach_both_sides_or_neither(home):
    sale = await place(home, "sell", 300, "10.00")
    purchase = await place(home, "buy", 200, "10.02", "filled")

    async def amend(order, **terms):
        path = f"/v1/admin/trades/{order['route_id']}/1/amendments"
        return await home.send("POST", path, {"evidence": "ruling 7", **terms})

    async def ledger_says(*totals):
        async def look():
            rows = [await home.balances(account) for account in "AB"]
            return tuple(row.get(asset, "0")[0] for row in rows for asset in ("CAD", "ABC"))

        await until(look, lambda seen: seen == totals)

    answer = await amend(purchase, price="10.01")
    assert answer.body["outcome"].endswith(f"for this order and for {sale['order_id']}.")
    await ledger_says("97998.00", "200", "2002.00", "99800")

    assert (await amend(purchase, quantity=0)).refusal == (409, "conflict")  # the sale still rests
    assert (await home.get(f"/v1/routes/{purchase['route_id']}"))["filled"] == "200"
    await home.send("DELETE", f"/v1/orders/{sale['order_id']}")
    await home.route(sale["route_id"], "killed")
    assert (await amend(sale, quantity=0)).status == 200
    await ledger_says("100000.00", "0", "0.00", "100000")
    house = (await home.get("/v1/ledger/balances"))["items"]
    assert [row for row in house if "clearing" in row["account"] and float(row["total"])] == []
    assert len(await home.audit("trade:amend")) == 4
    assert (await home.get("/v1/breaks"))["items"] == []


async def test_each_partition_has_its_own_metrics(home):
    await place(home, "sell", 100, "10.00")
    await place(home, "buy", 100, "10.00", "filled")
    headers = {"Authorization": f"Bearer {home.token(Role.ADMIN)}"}
    async with home.session.get(f"{home.node.url}/metrics", headers=headers) as response:
        lines = (await response.text()).replace("exchange8_", "").splitlines()
    samples = {name: float(n) for name, n in (t.rsplit(" ", 1) for t in lines if t[0] != "#")}
    assert samples['writer_running{writer="matcher"}'] == 1
    assert samples['book_trades_total{writer="matcher/1"}'] == 1
    assert samples['journal_bytes_total{writer="matcher/1"}'] > 0
    assert samples['shares_filled_total{venue="HOME"}'] == 200
    assert 'relay_lag{receiver="matcher/1",sender="sor"}' in samples
