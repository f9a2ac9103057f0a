"""Writers spread over nodes, any of which takes any request."""

import asyncio
from contextlib import AsyncExitStack, closing
from ipaddress import ip_address

import pytest
import typer

from exchange8 import node
from exchange8.cli.nodes import nodes
from exchange8.control.config_file import load_config
from exchange8.control.data_directory import DataDirectory
from exchange8.domain.accounts import Grant
from exchange8.domain.errors import InputError, SetupError
from exchange8.domain.roles import Roles
from exchange8.domain.units import to_price
from exchange8.peers.mesh import peer_socket
from exchange8.runtime.database import Reader
from exchange8.views.portfolio import recent
from tests.api.desk import until
from tests.api.marketplace import fund, place
from tests.peers.nodes import QUOTE, VENUE, holds_quote, readiness, settled
from tests.test_listeners import Peer, free_ports

pytestmark = pytest.mark.slow

BOOK = "home_book = {}\n" + VENUE
APART = {
    "routing": ["router/0"],
    "books": ["broker/0", "matcher/0"],
    "office": ["clearing/0"],
    "front": ["views"],
}


async def test_with_each_writer_apart_a_node_that_has_none_does_everything(
    marketplace, monkeypatch
):
    async with AsyncExitStack() as stack:

        async def start(name, roles):
            return await stack.enter_async_context(marketplace.serving(BOOK, name, roles))

        routing = await start("routing", "router")
        assert await readiness(routing) == 503
        assert (await routing.get("/v1/admin/nodes"))["vacant"] == [
            *("broker/0", "clearing/0", "matcher/0")
        ]
        assert (await routing.send("POST", "/v1/quotes", [QUOTE])).status == 200
        books, office = await start("books", "broker,matcher"), await start("office", "clearing")
        front = await start("front", "api,views")
        await settled(routing, books, office, front, **APART)
        assert await readiness(routing) == await readiness(front) == 200

        await trades_and_keeps_views(front)
        await shows_the_home_book(front, books)
        await reads_portfolios_from_memory(front, monkeypatch)
        await shares_quotes(front, books)
        await spreads_a_new_instrument(front, books)
        await reconciles_and_ends_the_day(front, office)


async def test_the_leader_shows_the_link_of_a_client_that_another_node_has(marketplace):
    (port,) = free_ports(1)
    ours = f"US{port}"
    config = f"""{VENUE}
        [[listeners]]
        port = {port}
        tls = false
        [[clients]]
        comp_id = "FUND"
        our_comp_id = "{ours}"
        begin_string = "FIX.4.4"
        tls = false
        principal = "fund"
        accounts = ["A"]
    """
    async with (
        marketplace.serving(config, "routing", "router,clearing") as routing,
        marketplace.serving(config, "books", "broker") as books,
    ):
        await books.node.backend.brokers[0].writer.running.wait()
        peer = Peer(*await asyncio.open_connection("127.0.0.1", port), "FUND", ours)
        with closing(peer.writer):
            peer.send("A", {"98": "0", "108": "30"})
            assert (await peer.next())["35"] == "A"
            address = "{}:{}".format(*peer.writer.get_extra_info("sockname"))
            await routing.when(
                "/v1/admin/status",
                lambda status: status["clients"][0]["link"]["address"] == address,
            )


async def trades_and_keeps_views(front):
    await fund(front)
    await place(front, "sell", 100, "10.00")
    order = await place(front, "buy", 100, "10.00", "filled")
    assert [each["quantity"] for each in order["executions"]] == ["100"]
    await front.when("/v1/accounts/A/portfolio", lambda view: view["positions"])
    await front.when("/v1/search/orders?account=A", lambda page: page["items"])

    terms = {"account": "A", "symbol": "ABC", "side": "buy", "limit_price": "10.00"}
    too_dear = await front.keyed("/v1/orders", {**terms, "quantity": 20_000, "destination": "HOME"})
    assert too_dear.refusal == (422, "insufficient_cash")
    assert too_dear.body["limit"] == "99000.00"

    switch = await front.send("PUT", "/v1/admin/controls/halt/XYZ", {"reason": "news"})
    (entry,) = await front.audit("halt:set")
    assert entry["correlation_id"] == switch.headers["X-Request-Id"]
    assert (await front.send("DELETE", "/v1/admin/controls/halt/XYZ")).status == 200


async def shows_the_home_book(front, books):
    await books.node.backend.drained()
    (partition,) = (await front.get("/v1/admin/books"))["partitions"]
    epoch = books.node.backend.authorities[-1].writer.writer.position.epoch
    assert (partition["trouble"], partition["epoch"], partition["snapshots"]) == ("", epoch, 0)
    applied = "SELECT count(*) FROM matcher.outbox WHERE env_id = $1 AND event_type ~ 'applied'"
    environment = front.node.backend.reference.config.environment
    assert partition["seq"] == await front.database.fetchval(applied, environment) >= 2
    assert (await front.get("/v1/admin/status"))["home_book"]["partitions"] == [partition]


async def reads_portfolios_from_memory(front, monkeypatch):
    snapshot, asked = Reader.snapshot, []

    def counted(reader, *terms):
        asked.append(asyncio.current_task())
        return snapshot(reader, *terms)

    with monkeypatch.context() as patch:
        for name in "FRESH_S", "_OLDEST_S":
            patch.setattr(recent, name, 600)
        patch.setattr(Reader, "snapshot", counted)
        for _ in range(3):
            await front.node.backend.portfolios.read(Grant("ann", "1"), "A")
    assert asyncio.current_task() not in asked


async def shares_quotes(front, books):
    posted = await front.send("POST", "/v1/quotes", [{**QUOTE, "ask": "10.50"}])
    assert posted.body == {"accepted": 1, "journalled": True}
    await until(holds_quote(books, "XYZ", "XTSE"), lambda ask: ask == to_price("10.50"))
    await place(front, "sell", 100, "10.20")
    await until(holds_quote(front, "ABC", "HOME"), lambda ask: ask == to_price("10.20"))


async def spreads_a_new_instrument(front, books):
    entry = {"symbol": "NEW", "listing": "HOME", "currency": "CAD", "previous_close": "10"}
    imported = await front.send("POST", "/v1/admin/imports/instruments", {"entries": [entry]})
    assert (imported.status, imported.body["config_version"]) == (200, 2)
    versions = lambda view: {node["config_version"] for node in view["nodes"]} == {2}  # noqa: E731
    await books.when("/v1/admin/nodes", versions)
    await place(front, "buy", 100, "10.00", symbol="NEW")


async def reconciles_and_ends_the_day(front, office):
    run = (await front.send("POST", "/v1/reconciliations", {})).body
    run = await office.when(f"/v1/reconciliations/{run['run']}", lambda seen: seen["manifest"])
    assert (run["manifest"]["differences"], run["open_breaks"]) == ([], {})

    async def end_day():
        return (await front.send("POST", "/v1/clearing/days", {})).body

    await until(end_day, lambda day: day["step"] == "closed")
    signed = (await front.get("/v1/manifests"))["items"]
    assert (len(signed), len({each["public_key"] for each in signed})) == (2, 1)
    assert (await front.get("/v1/orders?live=true"))["items"] == []


async def test_a_writer_that_the_leading_node_does_not_want_is_taken_by_one_that_does(
    marketplace, tmp_path, capsys
):
    async def listed():
        with pytest.raises(typer.Exit) as ended:
            await asyncio.to_thread(nodes, data=str(tmp_path / "routing"))
        return ended.value.exit_code, " ".join(capsys.readouterr().out.split())

    async with marketplace.serving("", "routing", "router") as routing:
        await settled(routing, routing=["router/0"])
        code, said = await listed()
        assert (code, said.endswith("No node is running broker/0, clearing/0.")) == (1, True)
        assert "No node is keeping the views." in said
        async with marketplace.serving("", "whole") as whole:
            rest = ["broker/0", "clearing/0", "views"]
            await settled(routing, routing=["router/0"], whole=rest)
            await whole.open_account()
            code, said = await listed()
            assert (code, said.count("serving"), "No node" in said) == (0, 2, False)


async def test_a_node_names_the_writer_or_the_role_that_is_missing(marketplace):
    async with marketplace.serving("", "routing", "router") as routing:
        await settled(routing, routing=["router/0"])
        unready = await routing.send("GET", "/v1/ready", token=None)
        assert unready.body["detail"] == "broker/0 is not running here, or on a node within reach"
        terms = {"account": "A", "symbol": "ABC", "side": "buy", "limit_price": "10.00"}
        refused = await routing.keyed("/v1/orders", {**terms, "quantity": 100})
        assert refused.body["detail"] == "this node cannot reach one that runs broker/0; retry"
        search = (await routing.send("POST", "/v1/admin/views/search/rebuild")).body
        assert (
            search["trouble"] == search["builds"][-1]["trouble"] == "no node is keeping the views"
        )


@pytest.mark.parametrize("given", [{"roles": Roles.parse("router")}, {"peer": "127.0.0.1"}])
async def test_roles_and_a_peer_address_need_an_external_database(tmp_path, marketplace, given):
    config = load_config(marketplace.write(""))
    with pytest.raises(InputError, match="share a database; set EXCHANGE8_DATABASE_URL"):
        async with node.running(config, DataDirectory(tmp_path), 0, "tester", {}, **given):
            pass


def test_the_peer_address_is_the_one_given_or_a_free_port_of_the_host():
    host = ip_address("127.0.0.1")
    with peer_socket(None, host) as taken:
        address, port = taken.getsockname()
        assert address == "127.0.0.1"
        with pytest.raises(SetupError, match=f"{port}: .*choose another --peer"):
            peer_socket(f"127.0.0.1:{port}", host)
    for wrong in "db.example", "127.0.0.1:99999", ":7800":
        with pytest.raises(InputError, match="--peer must be an IP address"):
            peer_socket(wrong, host)


async def test_a_shard_that_the_configuration_lacks_is_refused(marketplace):
    with pytest.raises(InputError, match="has no router/1"):
        async with marketplace.serving("", roles="router/1"):
            pass


def test_roles_are_read_as_people_type_them():
    roles = Roles.parse(" Router/1, broker views")
    assert str(roles) == "broker,router/1,views"
    sources = "sor/0", "sor/1", "broker/7", "matcher/0"
    assert [roles.covers(source) for source in sources] == [False, True, True, False]
    assert Roles.parse("clearing/0").covers("clearing/0")  # as `exchange8 nodes` spells it
    assert roles.overlap(Roles.parse("router"))
    assert Roles.parse("broker/3").overlap(roles)
    assert not roles.overlap(Roles.parse("router/0,views,api"))


@pytest.mark.parametrize("text", ["", "sor", "router/01", "clearing/1", "router/"])
def test_what_is_not_a_role_is_named(text):
    with pytest.raises(InputError, match=f"{text or 'nothing'} is not a role"):
        Roles.parse(text)
