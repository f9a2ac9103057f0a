import asyncio
import socket

import pytest

from exchange8 import hosting, node
from exchange8.access.tokens import Reach, Role
from exchange8.control import tenancies
from exchange8.control.config_file import load_config
from exchange8.control.data_directory import DataDirectory
from exchange8.domain.errors import InputError
from tests.api.deployment import ALL, BARE, ONE_PARTITION, letting, trading
from tests.api.desk import until
from tests.api.marketplace import fund, place

pytestmark = pytest.mark.slow

BUY = {"account": "A", "symbol": "ABC", "side": "buy", "quantity": 100, "limit_price": "9.90"}
BUY |= {"destination": "HOME"}


@pytest.fixture
async def landlord(marketplace, tmp_path):
    async with letting(marketplace, tmp_path) as it:
        yield it


async def test_a_created_environment_trades_and_comes_back_with_the_node(marketplace, tmp_path):
    async with letting(marketplace, tmp_path) as landlord:
        await landlord.create("north", organisation="acme", queue_quota=50)
        north = await trading(landlord, "north")
        await fund(north)
        await place(north, "sell", 100, "10.00")
        await landlord.create("north", organisation="acme", queue_quota=50)  # a repeat
        (created,) = await north.audit("environment:create")
        assert (created["actor"], created["after"]["queue_quota"]) == ("root", 50)
        assert await landlord.desk.audit("environment:create") == []
    async with letting(marketplace, tmp_path) as landlord:
        north = await trading(landlord, "north")
        await place(north, "buy", 100, "10.00", "filled")
        assert (await north.balances())["ABC"][0] == "100"


async def test_a_standby_learns_of_an_environment_and_of_its_switches(marketplace, tmp_path):
    async with letting(marketplace, tmp_path, "two") as first:
        async with letting(marketplace, tmp_path) as second:
            await second.create("north", features={"orders": False})
            await until(first.troubles, lambda seen: first.name("north") in seen)
        north = await trading(first, "north")
        assert (await north.keyed("/v1/orders", BUY)).refusal == (403, "feature_off")


async def test_a_feature_that_is_off_takes_no_new_work_and_strands_none(landlord):
    await landlord.create("north")
    north = await trading(landlord, "north")
    await fund(north)
    await fund(landlord.desk)
    path = f"/v1/orders/{(await place(north, 'buy', 100, '9.90'))['order_id']}"
    off = dict.fromkeys(("orders", "routes", "transfers"), False)
    assert (await landlord.change("north", features=off)).body["features"] == off | {"events": True}
    for method, where, body in (
        ("POST", "/v1/orders", BUY),
        ("PATCH", path, {"quantity": 200}),
        ("POST", "/v1/routes", {}),
        ("POST", "/v1/accounts/A/transfers", {"asset": "CAD", "amount": -1}),
    ):
        assert (await north.keyed(where, body, method=method)).refusal == (403, "feature_off")
    await place(landlord.desk, "buy", 100, "9.90")
    assert (await north.send("DELETE", path)).status == 200
    await north.when(path, lambda order: order["state"] == "cancelled")

    await landlord.change("north", features={"orders": True})
    await place(north, "buy", 100, "9.90")
    changes = await north.audit("environment:change")
    assert [each["after"]["features_off"] for each in changes] == [
        ["orders", "routes", "transfers"],
        ["routes", "transfers"],
    ]


async def test_a_full_queue_refuses_its_own_environments_orders_and_nobody_elses(landlord):
    await landlord.create("north", queue_quota=3)
    north = await trading(landlord, "north")
    await fund(north)
    await fund(landlord.desk)
    broker = north.node.deployment.hosting.backends[north.environment].broker.writer
    commit, going_on, held = broker.writer._store.commit, asyncio.Event(), asyncio.Event()

    async def slowly(*batch):
        held.set()
        await going_on.wait()
        await commit(*batch)

    broker.writer._store.commit = slowly
    await held.wait()  # by its lease's renewal
    waiting = [asyncio.create_task(north.keyed("/v1/orders", BUY)) for _ in range(5)]
    await until(lambda: asyncio.sleep(0, sum(task.done() for task in waiting) == 2))
    await place(landlord.desk, "buy", 100, "9.90")
    going_on.set()
    answers = await asyncio.gather(*waiting)
    assert sorted(answer.status for answer in answers) == [201, 201, 201, 503, 503]
    assert {a.headers["Retry-After"] for a in answers if a.status == 503} == {"1"}


async def test_each_administrator_reaches_as_far_as_its_title(landlord):
    north = await landlord.create("north", organisation="acme")
    await landlord.create("east", organisation="acme")
    await landlord.create("south", organisation="zenith")
    acme = landlord.admin(Reach.ORGANISATION, "acme", north.environment)

    async def listed(token):
        views = (await north.send("GET", ALL, token=token)).body["items"]
        return [view["environment"].rpartition("-")[2] for view in views]

    async def enters(token, short):
        there = {"Exchange8-Environment": landlord.name(short)}
        return (await north.send("GET", "/v1/accounts", None, token, there)).status

    assert await listed("admin") == ["north"]
    assert await listed(acme) == ["east", "north"]
    assert await listed(landlord.system) == [landlord.desk.environment, "east", "north", "south"]
    tokens = "admin", acme, landlord.system
    assert [await enters(token, "east") for token in tokens] == [403, 200, 200]
    assert [await enters(token, "south") for token in tokens] == [403, 403, 200]

    off = {"orders": False}
    assert (await landlord.change("north", north._admin, features=off)).status == 403
    assert (await landlord.change("east", acme, features=off)).status == 200
    assert (await landlord.change("south", acme, features=off)).status == 404
    assert (await landlord.change("nowhere", acme, features=off)).status == 404
    for terms in {"queue_quota": None}, {"organisation": "zenith"}, {"config_file": "/x.toml"}:
        assert (await landlord.change("east", acme, **terms)).status == 403
    assert (await north.send("POST", ALL, {"config_file": "/x.toml"}, acme)).status == 403

    # The environment that such a token names is no exception.
    naming_home = landlord.admin(Reach.ORGANISATION, "acme")
    await landlord.change("north", organisation="zenith")
    for token in naming_home, acme:
        assert (await north.send("GET", "/v1/accounts", token=token)).status == 403
        assert await enters(token, "east") == 200


async def test_one_that_cannot_start_says_why_and_starts_once_the_cause_has_gone(
    landlord, monkeypatch
):
    monkeypatch.setattr(hosting, "_RETRY_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        listener = f"\nlisteners = [{{ port = {busy.getsockname()[1]}, tls = false }}]"
        answer = await landlord.try_to_create("north", ONE_PARTITION + listener)
        assert "cannot listen for clients" in answer.body["trouble"]
        north = landlord.desk_of("north")
        assert (await north.send("GET", "/v1/accounts")).refusal == (503, "unavailable")
        await fund(landlord.desk)
        landlord.write("north")
        await fund(await trading(landlord, "north"))


async def test_a_stopped_environment_starts_again_from_its_file_with_its_orders(landlord):
    await landlord.create("north")
    north = await trading(landlord, "north")
    await fund(north)
    await place(north, "sell", 100, "10.00")
    assert (await landlord.change("north", enabled=False)).body["trouble"] == "stopped"
    assert (await north.send("GET", "/v1/accounts")).refusal == (503, "unavailable")
    landlord.write("north", ONE_PARTITION + "\nlimits = { http_body_bytes = 200 }")
    await landlord.change("north", enabled=True)
    await place(await trading(landlord, "north"), "buy", 100, "10.00", "filled")
    padded = {"account": "C" * 64, "currency": "CAD", "traders": ["t" * 64, "u" * 64]}
    assert (await north.send("POST", "/v1/accounts", padded)).refusal == (413, "request_too_large")
    assert (await landlord.desk.send("POST", "/v1/accounts", padded)).status == 201


async def test_what_would_tangle_two_environments_is_refused(
    landlord, tmp_path, database_environ, monkeypatch
):
    shared = ONE_PARTITION + f'\nclearing = {{ bank = {{ folder = "{tmp_path}" }} }}'
    await landlord.create("north", shared)
    assert (
        "same depository or bank" in (await landlord.try_to_create("east", shared)).body["detail"]
    )
    await landlord.change("north", enabled=False)
    assert (await landlord.try_to_create("east", shared)).refusal == (422, "request_invalid")
    await landlord.change("north", enabled=True)
    await landlord.create("north", shared)  # still a repeat
    assert (await landlord.try_to_create("NORTH")).refusal == (409, "conflict")
    assert (await landlord.try_to_create("north", queue_quota=1)).refusal == (409, "conflict")
    assert "did you mean" in (await landlord.try_to_create("east", "hom_book = {}")).body["detail"]
    answer = await landlord.change("north", config_file=landlord.write("east"))
    assert answer.refusal == (422, "request_invalid")
    home = f"{ALL}/{landlord.desk.environment}"
    answer = await landlord.desk.send("PATCH", home, {"enabled": False}, landlord.system)
    assert answer.refusal == (409, "conflict")
    monkeypatch.setattr(tenancies, "MOST_ENVIRONMENTS", 2)
    assert "at most 2" in (await landlord.try_to_create("east")).body["detail"]

    config, elsewhere = load_config(tmp_path / "north.toml"), DataDirectory(tmp_path / "other")
    with pytest.raises(InputError, match="was made by `exchange8 env create`"):
        async with node.running(config, elsewhere, 0, "tester", database_environ):
            pass


async def test_a_hosted_environment_may_have_authorities_that_the_home_one_lacks(
    marketplace, tmp_path
):
    async with letting(marketplace, tmp_path, more=BARE) as landlord:
        await landlord.create("north")
        await fund(await trading(landlord, "north"))


async def test_a_read_of_other_peoples_accounts_is_audited_once_however_often_it_is_polled(
    landlord,
):
    desk = landlord.desk
    await desk.open_account(traders=["tia"])
    for token in desk.token(Role.TRADER, subject="tia"), desk.token(Role.VIEWER, subject="vera"):
        for _ in range(3):
            assert (await desk.send("GET", "/v1/accounts/A/balances", token=token)).status == 200
    reads = await desk.audit("account:read")
    assert [(e["actor"], e["subject"]) for e in reads] == [("vera", "/v1/accounts/A/balances")]
    token, orders = desk.token(Role.VIEWER, subject="pia"), "/v1/search/orders?account="
    polled = [f"/v1/accounts/A/portfolio?min_version={version}" for version in (0, 1)]
    for path in *polled, f"{orders}A&limit=1", f"{orders}A&limit=2", f"{orders}B":
        assert (await desk.send("GET", path, token=token)).status == 200
    reads = {e["subject"] for e in await desk.audit("account:read") if e["actor"] == "pia"}
    assert reads == {polled[0], f"{orders}A&limit=1", f"{orders}B"}
