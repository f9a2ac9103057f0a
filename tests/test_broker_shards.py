"""A real node with two broker shards. By their names, D, E and F are in 0, and A, B and C in 1."""

import asyncio
import re
from datetime import date
from decimal import Decimal

import pytest
from msgspec.structs import replace

from exchange8.broker.core.ids import shard_in
from exchange8.domain.accounts import Grant, SaveAccount
from exchange8.domain.config_clients import Client, Listener
from exchange8.domain.errors import Code, InputError, Refusal
from exchange8.domain.shards import Shards, shard_of
from exchange8.fix.timestamps import format_time
from exchange8.listeners import Listeners
from exchange8.sandbox.custodian import Distribution
from tests.api.desk import client_order
from tests.cli.commands import in_process
from tests.end_of_day.street import open_street
from tests.end_of_day.test_steps import DIVIDEND, SPLIT
from tests.test_listeners import ORDER, Peer, free_ports

pytestmark = pytest.mark.slow

RESTING = {"quantity": "100", "limit_price": "9.90", "until": "working"}


@pytest.fixture
async def street(database_environ, environment, tmp_path):
    async with open_street(database_environ, environment, tmp_path, "2024-06-04 10:00") as street:
        yield street


def remap(street, brokers, routers=1, **changes):
    if routers > 1:
        changes["connections"] = street.market.config(routers).connections
    street.config = replace(
        street.config, shards=Shards(routers=routers, brokers=brokers), **changes
    )


async def homes(office):
    return {each["account"]: each["shard"] for each in await office.items("/v1/accounts")}


async def cancel(office, order_id):
    assert (await office.send("DELETE", f"/v1/orders/{order_id}")).status == 200
    await office.when(f"/v1/orders/{order_id}", lambda order: order["state"] == "cancelled")


async def every_page(office, path):
    page = await office.get(path)
    items = page["items"]
    while page["next_cursor"]:
        page = await office.get(f"{path}&cursor={page['next_cursor']}")
        items += page["items"]
    return items


async def test_going_to_two_shards_and_back_keeps_accounts_orders_keys_and_stops(street):
    early = client_order(account="LATE")
    async with street.node() as office:
        await office.ready()
        await street.fund(office, "A")
        for method in "PUT", "DELETE":
            body = {"reason": "a drill"} if method == "PUT" else None
            await office.send(method, "/v1/admin/controls/kill/all", body)
        halt = await office.send("PUT", "/v1/admin/controls/kill/account:C", {"reason": "for good"})
        assert halt.status == 200, halt.body
        resting = client_order(quantity="100", limit_price="9.90", time_in_force="gtc")
        old = (await office.keyed("/v1/orders", resting, "once")).body
        await office.when(f"/v1/orders/{old['order_id']}", lambda o: o["state"] == "working")
        refused = await office.keyed("/v1/orders", early, "early")
        assert refused.refusal[1] == "account_unknown"

    remap(street, 2, routers=2)
    async with street.node() as office:
        await office.ready()
        for name in "B", "C", "D", "LATE":
            await street.fund(office, name)
        await office.open_account("A", cash=None)
        await office.node.backend.drained()
        placed = {"A": 0, "B": 1, "C": 1, "D": 0, "ERROR": 0, "ERROR.1": 1, "LATE": 1}
        assert await homes(office) == placed
        assert (await office.keyed("/v1/orders", resting, "once")).body == old
        assert (await office.keyed("/v1/orders", early, "early")).refusal == refused.refusal
        killed = await office.keyed("/v1/orders", client_order(account="C"))
        assert killed.refusal[1] == "kill_switch"
        new = await office.trade(account="LATE", time_in_force="gtc", **RESTING)
        assert shard_in(new["order_id"]) == 1
        routed_by = set()
        while routed_by != {0, 1}:  # each id is as likely to pick one as the other
            order_id = (await office.trade(account="B", **RESTING))["order_id"]
            await cancel(office, order_id)
            routed_by.add(shard_of(order_id, 2))
        live = await every_page(office, "/v1/orders?live=true&limit=1")
        assert [each["order_id"] for each in live] == [new["order_id"], old["order_id"]]
        assert await office.breaks() == []

    remap(street, 1)
    async with street.node() as office:
        await office.ready()
        await street.fund(office, "H")
        assert await homes(office) == placed | {"H": 0}
        for order in old, new:
            await cancel(office, order["order_id"])
        assert (await office.trade(account="B"))["filled"] == "500"
        assert (await office.send("DELETE", "/v1/orders/X8_00000000Z")).status == 404


async def test_what_spans_accounts_is_whole_or_refused_with_its_cure(street):
    remap(street, 2)
    async with street.node() as office:
        await office.ready()

        async def send(kind, *entries):
            done = await office.post(f"/v1/admin/imports/{kind}", {"entries": list(entries)})
            return done["added"], done["unchanged"], [fault["entry"] for fault in done["faults"]]

        accounts = [{"account": name, "currency": "CAD"} for name in "ADE"]
        accounts[2]["beside"] = "A"
        wrong = {"account": "F", "currency": "XXX"}, {"account": "G", "beside": "NOBODY"}
        assert await send("accounts", *accounts, *wrong) == (3, 0, [3, 4])
        assert await homes(office) == {"ERROR": 0, "ERROR.1": 1}
        assert await send("accounts", *accounts) == (3, 0, [])
        assert await send("accounts", *accounts) == (0, 3, [])
        assert await homes(office) == {"A": 1, "D": 0, "E": 1, "ERROR": 0, "ERROR.1": 1}
        cash = [{"account": name, "asset": "CAD", "amount": "10000"} for name in "ADEB"]
        assert await send("positions", *cash) == (3, 0, [3])
        assert await send("positions", *cash[:3]) == (3, 0, [])
        for body, why in (
            ({"account": "D", "beside": "A"}, "never moves"),
            ({"account": "ERROR.2"}, "is kept for"),
        ):
            answer = await office.send("POST", "/v1/accounts", {**body, "currency": "CAD"})
            assert why in answer.body["detail"]

        await office.node.backend.drained()
        path = f"/v1/orders/{(await office.trade())['order_id']}/allocations"
        answer = await office.send("POST", path, {"allocations": {"D": "200", "E": "300"}})
        assert answer.refusal == (409, "conflict")
        assert "opened beside A" in answer.body["detail"]
        await office.post(path, {"allocations": {"A": "200", "E": "300"}})
        assert (await office.holdings("E"))["ABC"] == ("300", "0")

        correction = {"account": "A", "asset": "CAD", "amount": "5", "reason": "a typo"}
        answer = await office.keyed("/v1/ledger/corrections", {**correction, "counterpart": "D"})
        assert "for each of them against firm:corrections" in answer.body["detail"]
        for change in {}, {"account": "D", "amount": "-5"}:
            made = await office.post("/v1/ledger/corrections", correction | change)
            path = f"/v1/ledger/corrections/{made['correction_id']}/approval"
            done = await office.send("POST", path, token=office.token("admin", subject="other"))
            assert done.body["state"] == "posted"
        firm = await every_page(office, "/v1/ledger/balances?limit=1")
        totals = {row["account"]: row["total"] for row in firm if row["asset"] == "CAD"}
        assert (totals["firm:corrections"], totals["firm:custody"]) == ("0.00", "-30000.00")

        sets = await office.items("/v1/ledger/postings")
        assert await every_page(office, "/v1/ledger/postings?limit=2") == sets
        for shard, last in (0, 2), (1, 6):
            assert [s["set_id"] for s in sets if s["shard"] == shard] == list(range(last, 0, -1))
        own = await every_page(office, "/v1/accounts/E/postings?limit=1")
        assert [each["kind"] for each in own] == ["allocation", "opening"]


async def test_commands_name_a_shards_sets_alike_and_take_those_names(
    street, monkeypatch, capfd, tmp_path
):
    remap(street, 2)
    run = in_process(monkeypatch, capfd, tmp_path)
    async with street.node() as office:
        await office.ready()

        async def cli(line, subject="ann"):
            monkeypatch.setenv("EXCHANGE8_TOKEN", office.token("admin", subject=subject))
            done = await asyncio.to_thread(run, *line.split(), "--url", office.node.url)
            return " ".join((done.out + done.err).split())

        await cli("account open A CAD")
        assert "as posting set 1.1." in await cli("account deposit A 50 CAD")
        assert "as posting set 2.1." in await cli("account withdraw A 20 CAD")
        assert " 2.1 2024-06-04 " in await cli("account withdrawals A")
        await office.node.backend.drained()
        (payment,) = await office.items("/v1/clearing/instructions")
        assert "withdrawal 2.1 of" in await cli(f"settlement show {payment['instruction']}")

        propose = "ledger propose 5 CAD --to A --reason typo --amends"
        assert "set 1 is in broker shard 0, and A in 1" in await cli(f"{propose} 1")
        assert "like 17, or 17.2" in await cli(f"{propose} 1.x")
        name, _, proposed = (await cli(f"{propose} 1.1")).partition(":")
        assert "to amend set 1.1:" in proposed
        assert re.search(r"posted as set \d\.1\.", await cli(f"ledger approve {name}", "bob"))
        assert "manual of 1.1 " in await cli("account postings A")


def once(monkeypatch, thing, name, stand_in):
    """In place of the next call alone."""
    real, answers = getattr(thing, name), [stand_in]

    async def call(*arguments):
        return answers.pop() if answers else await real(*arguments)

    monkeypatch.setattr(thing, name, call)


async def test_a_request_that_another_shard_forestalls_gets_that_ones_answer(street, monkeypatch):
    remap(street, 2)
    async with street.node() as office:
        await office.ready()
        directory = office.node.backend.directory
        await street.fund(office, "A")
        await office.open_account("B", cash=None, beside="ERROR")
        await office.node.backend.drained()

        # Each looks for its shard before the account is open, and arrives afterwards.
        for currency, status in ("CAD", 201), ("USD", 409):
            once(monkeypatch, directory, "of_open", {})
            twin = await office.send("POST", "/v1/accounts", {"account": "B", "currency": currency})
            assert twin.status == status
        assert "is a cash account in CAD" in twin.body["detail"]
        once(monkeypatch, directory, "of_open", {"A": 1})
        body = {"account": "B", "currency": "CAD", "beside": "A"}
        assert "never moves" in (await office.send("POST", "/v1/accounts", body)).body["detail"]
        assert await homes(office) == {"A": 1, "B": 0, "ERROR": 0, "ERROR.1": 1}

        order = client_order(quantity="100", limit_price="9.90")
        first = await office.keyed("/v1/orders", order, "taken")
        once(monkeypatch, directory, "of_account", 0)
        assert (await office.keyed("/v1/orders", order, "taken"))[:2] == (201, first.body)
        once(monkeypatch, directory, "of_account", 0)
        for _ in range(2):
            refused = await office.keyed("/v1/orders", order, "refused")
            assert refused.refusal[1] == "account_unknown"
        path = f"/v1/orders/{first.body['order_id']}"
        assert (await office.keyed(path, None, "refused", method="DELETE")).status == 409
        assert len(await office.items("/v1/orders")) == 1
        assert await office.breaks() == []


async def test_an_import_that_fails_after_its_check_says_so_and_can_be_sent_again(
    street, monkeypatch
):
    remap(street, 2)
    async with street.node() as office:
        writer = office.node.backend.brokers[1].writer
        ask = writer.ask

        async def send(names, meanwhile=None):
            async def ask_late(command, *more):
                if meanwhile and not command.dry_run:
                    await meanwhile()
                return await ask(command, *more)

            monkeypatch.setattr(writer, "ask", ask_late)
            entries = [{"account": name, "currency": "CAD"} for name in names]
            return await office.send("POST", "/v1/admin/imports/accounts", {"entries": entries})

        async def go_down():
            raise Refusal(Code.UNAVAILABLE, "it is down")

        answer = await send("DA", go_down)
        assert answer.refusal == (503, "outcome_unknown")
        assert "shard 1 (it is down). Other shards' entries may stand" in answer.body["detail"]
        assert await homes(office) == {"D": 0, "ERROR": 0, "ERROR.1": 1}
        again = (await send("DA")).body
        assert (again["added"], again["unchanged"], again["applied"]) == (1, 1, True)

        in_dollars = SaveAccount(Grant("tester", ""), "B", currency="USD")
        answer = await send("ECB", lambda: ask(in_dollars))
        assert answer.refusal == (409, "conflict")
        assert "shard 1 (entry 2: account B is a cash account in USD" in answer.body["detail"]
        assert (await homes(office)).keys() == {*"ABDE", "ERROR", "ERROR.1"}


async def test_a_day_of_two_shards_settles_to_the_cent_with_its_actions_and_withdrawals(street):
    remap(street, 2, routers=2)
    street.custody.depository.distributions += (
        Distribution(symbol="ABC", record_date=date(2024, 6, 5), pay_date=paid, **terms)
        for paid, terms in (
            (date(2024, 6, 5), {"new_shares": 3, "old_shares": 2}),
            (date(2024, 6, 6), {"amount": Decimal("0.125")}),
        )
    )
    async with street.node() as office:
        await office.ready()
        await street.fund(office, "A", stock="1")
        await street.fund(office, "D", stock="401")
        for name, amount in ("A", "-100"), ("D", "-200"):
            path = f"/v1/accounts/{name}/transfers"
            assert (await office.post(path, {"asset": "CAD", "amount": amount}))["set_id"] == 3
        await office.node.backend.drained()
        await office.trade(account="A")  # 500 at 10.01
        await office.trade(account="D", side="sell", quantity="300", limit_price="9.99")
        resting = [await office.trade(account=n, time_in_force="gtc", **RESTING) for n in "AD"]
        await office.post("/v1/corporate-actions", {**SPLIT, "pay_date": "2024-06-05"})
        await office.post("/v1/corporate-actions", {**DIVIDEND, "pay_date": "2024-06-06"})
        for day in "04", "05", "06":
            street.at(f"2024-06-{day} 17:00")
            await office.end_day()

        for order in resting:
            assert (await office.get(f"/v1/orders/{order['order_id']}"))["leaves"] == "0"
        # Their dividends are 62.625 and 12.625, and each has half a share bought for 3.33.
        assert await office.holdings("A") == {"CAD": ("4960.96",) * 2, "ABC": ("751",) * 2}
        assert await office.holdings("D") == {"CAD": ("12812.96",) * 2, "ABC": ("151",) * 2}
        for name in "ERROR", "ERROR.1":
            assert await office.holdings(name) == {"CAD": ("-3.33",) * 2, "ABC": ("0.5",) * 2}
        for name in "AD":
            (paid,) = await office.items(f"/v1/accounts/{name}/withdrawals")
            assert paid["state"] == "settled"
        assert await office.custody() == street.held() == {"CAD": Decimal("17767.25"), "ABC": 903}
        firm = await office.items("/v1/ledger/balances")
        assert {Decimal(row["total"]) for row in firm if row["account"] == "firm:clearing"} == {0}
        assert [each["state"] for each in await office.items("/v1/corporate-actions")] == [
            "paid"
        ] * 2
        assert await office.breaks() == []


async def test_a_fix_client_reaches_its_own_shard_by_that_shards_listener(street, monkeypatch):
    monkeypatch.setattr("tests.test_listeners.format_time", lambda _: format_time(street.clock()))
    listeners = tuple(Listener(port=p, tls=False, shard=n) for n, p in enumerate(free_ports(2)))
    client = Client(
        comp_id="FUND", begin_string="FIX.4.4", tls=False, principal="f", accounts=("D",), shard=1
    )
    remap(street, 2, listeners=listeners, clients=(replace(client, cancel_on_disconnect=True),))

    async def log_on(listener):
        streams = await asyncio.open_connection(listener.host, listener.port)
        (peer := Peer(*streams, "FUND", "EXCHANGE8")).send("A", {"98": "0", "108": "30"})
        return peer, await peer.next()

    async with street.node() as office:
        await office.ready()
        await street.fund(office, "D")
        await street.fund(office, "E")
        await office.node.backend.drained()
        once(monkeypatch, office.node.backend.directory, "of_account", 0)
        early = await office.keyed("/v1/orders", client_order(account="D"), "early")
        assert early.refusal[1] == "account_unknown"
        (stranger, nothing), (peer, logon) = [await log_on(each) for each in listeners]
        assert (nothing, logon["35"]) == (None, "A")
        peer.send("D", ORDER | {"11": "early", "60": format_time(street.clock())})
        assert (await peer.next())["58"].startswith("exchange8_conflict")
        assert await office.breaks() == []
        peer.send("D", ORDER | {"60": format_time(street.clock())})
        order_id = (await peer.next())["37"]
        assert shard_in(order_id) == 1
        await office.when(f"/v1/orders/{order_id}", lambda order: order["state"] == "working")
        (session,) = (await office.get("/v1/admin/status"))["clients"]
        assert (session["state"], session["next_in"], session["shard"]) == ("up", 4, 1)
        ending = await office.send("POST", "/v1/admin/connections/FUND/logout")
        assert ending.status == 200
        for each in stranger, peer:
            each.writer.close()
        await office.when(f"/v1/orders/{order_id}", lambda order: order["state"] == "cancelled")

        elsewhere = Listeners(office.node.backend, lambda shard: False)
        elsewhere.bind(street.config)  # which would find the ports taken
        for changes, why in (
            ({"clients": (replace(client, accounts=("D", "E")),)}, "E is in broker shard 0"),
            ({"clients": (replace(client, accounts=("E",), shard=0),)}, "a new comp_id"),
            ({"listeners": (replace(listeners[0], shard=2),)}, "no broker shard 2"),
        ):
            with pytest.raises(InputError, match=why):
                await elsewhere.make_way_for(replace(street.config, **changes))
