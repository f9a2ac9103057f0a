"""The back office while a writer changes hands. A is in broker shard 1, and D in shard 0."""

from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest
from msgspec.structs import replace

from exchange8.api import evidence
from exchange8.broker.core.actions import Actions
from exchange8.broker.core.broker import Broker
from exchange8.domain.accounts import Grant
from exchange8.domain.corporate_actions import Entitle, Pay
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.shards import Shards
from exchange8.domain.units import SECOND
from exchange8.recon import flight
from exchange8.sandbox.custodian import Distribution
from tests.api.desk import client_order
from tests.end_of_day.street import behind
from tests.end_of_day.test_steps import DIVIDEND

pytestmark = pytest.mark.slow


@pytest.fixture
async def street(street_at):
    async with street_at("2024-06-04 10:00") as street:
        street.config = replace(street.config, shards=Shards(brokers=2))
        yield street


async def try_to_end_day(office):
    with suppress(Refusal):
        await office.node.backend.clearing.end_day(None, Grant("tester", ""), 120)


async def test_a_dividend_waits_for_a_shard_that_has_yet_to_read_a_fill(street, monkeypatch):
    async with street.node() as office:
        await office.ready()
        await street.fund(office, "A")
        await office.post("/v1/corporate-actions", {**DIVIDEND, "pay_date": "2024-06-06"})
        with behind(office, "broker/1"), monkeypatch.context() as patched:
            patched.setattr(flight, "_PATIENCE_S", 0)
            order = await office.post("/v1/orders", client_order(time_in_force="gtc"))
            await office.route(order["order_id"], "filled")  # 500 at 10.01
            street.at("2024-06-04 17:00")
            await try_to_end_day(office)
        await office.end_day()
        await office.node.backend.drained()
        assert (await office.holdings("A"))["CAD"][0] == "5057.50"
        assert await office.breaks() == []


@pytest.mark.parametrize(("account", "shard"), [("D", 0), ("A", 1)])
async def test_stock_that_comes_while_a_dividend_is_interrupted_is_not_both_paid_and_claimed(
    street, monkeypatch, account, shard
):
    async with street.node() as office:
        await street.fund(office, account, cash=None, stock="200")
        await office.post("/v1/corporate-actions", {**DIVIDEND, "pay_date": "2024-06-06"})
        street.at("2024-06-04 17:00")
        writer = office.node.backend.brokers[shard].writer
        ask = writer.ask

        async def gone_before_entitling(item, *more):
            if isinstance(item, Entitle):
                raise Refusal(Code.UNAVAILABLE, "its node has gone")
            return await ask(item, *more)

        with monkeypatch.context() as patched:
            patched.setattr(writer, "ask", gone_before_entitling)
            await try_to_end_day(office)
        await office.post(f"/v1/accounts/{account}/transfers", {"asset": "ABC", "amount": "80"})
        found = {"account": account, "asset": "ABC", "amount": "40", "reason": "a typo"}
        made = await office.post("/v1/ledger/corrections", found)
        path = f"/v1/ledger/corrections/{made['correction_id']}/approval"
        done = await office.send("POST", path, token=office.token("admin", subject="other"))
        assert done.body["state"] == "posted"
        await office.end_day()
        (kind, corrected), (same, deposited) = await office.breaks()
        assert kind == same == "missed_entitlement"
        assert "changed its ABC by 40 " in corrected
        assert "changed its ABC by 80 " in deposited
        assert (await office.holdings(account))["CAD"][0] == "25.00"


def fail_for_a(patched, step):
    take = Actions.take

    def take_the_rest(self, command, turn):
        assert not (isinstance(command, step) and command.account == "A")
        return take(self, command, turn)

    patched.setattr(Actions, "take", take_the_rest)


async def owe_a_dividend(street, office):
    """Each is due 0.625, so the firm's 1.25 is whole only if both are counted."""
    for account in "AD":
        await street.fund(office, account, cash=None, stock="5")
    await office.post("/v1/corporate-actions", {**DIVIDEND, "pay_date": "2024-06-05"})
    terms = {"amount": Decimal("0.125"), "currency": "CAD"}
    day = date(2024, 6, 5)
    paid = Distribution(symbol="ABC", record_date=day, pay_date=day, **terms)
    street.custody.depository.distributions += (paid,)
    street.at("2024-06-05 17:00")


async def standing(office):
    (action,) = await office.items("/v1/corporate-actions")
    return action["state"], *[(await office.holdings(name))["CAD"] for name in "AD"]


@pytest.mark.parametrize(("step", "meanwhile"), [(Entitle, "0.00"), (Pay, "0.63")])
async def test_a_holder_that_was_set_aside_is_paid_once_and_holds_up_nobody(
    street, monkeypatch, step, meanwhile
):
    paid = "0.63", "0.63"
    async with street.node() as office:
        await owe_a_dividend(street, office)
        with monkeypatch.context() as patched:
            fail_for_a(patched, step)
            await office.end_day()
        assert await standing(office) == ("booked", (meanwhile, "0.00"), paid)
        faults = {each["kind"]: each for each in await office.items("/v1/breaks")}
        assert "CAD: held is 0.625 less in the ledger" in faults["ledger_statements"]["detail"]
        for kind in "set_aside", "ledger_statements":
            about = {"kind": kind, "subject": faults[kind]["subject"], "evidence": "it is mended"}
            await office.post("/v1/breaks/resolutions", about)
        assert (await office.holdings("A"))["CAD"][0] == "0.63"
        street.at("2024-06-06 17:00")
        await office.end_day()
        assert await standing(office) == ("paid", paid, paid)
        assert (await office.custody())["CAD"] == Decimal("1.25")
        assert await office.breaks() == []


async def test_a_holder_that_cannot_even_be_set_aside_stops_the_run(street, monkeypatch):
    async with street.node() as office:
        await owe_a_dividend(street, office)
        with monkeypatch.context() as patched:
            fail_for_a(patched, Entitle)
            patched.setattr(Broker, "set_aside", lambda *_: 1 / 0)
            await try_to_end_day(office)
        await office.end_day()
        assert await standing(office) == ("paid", ("0.63", "0.63"), ("0.63", "0.63"))


async def test_evidence_stops_short_of_a_trade_that_clearing_has_yet_to_read(street, monkeypatch):
    monkeypatch.setattr(flight, "_PATIENCE_S", 0)
    async with street.node() as office:
        await office.ready()
        await street.fund(office, "A")
        backend = office.node.backend
        with behind(office, "clearing/0"):
            order = await office.post("/v1/orders", client_order())
            await office.route(order["order_id"], "filled")
            with pytest.raises(Refusal, match="clearing/0 has yet to read sor/0"):
                await backend.landed()
            monkeypatch.setattr(evidence, "_LONGEST_COMMIT_NS", 3600 * SECOND)
            window = "since=2024-06-04T13:30:00Z&until=2024-06-05T00:00:00Z"
            early = await office.send("GET", f"/v1/exports/evidence?{window}")
            assert early.body["detail"] == "since: the window has not begun yet"
        await backend.drained()
        await backend.landed()


async def test_a_withdrawal_that_clearing_has_yet_to_read_is_waited_for(street, monkeypatch):
    monkeypatch.setattr(flight, "_PATIENCE_S", 0)
    async with street.node() as office:
        await street.fund(office, "A")
        with behind(office, "clearing/0"):
            await office.post("/v1/accounts/A/transfers", {"asset": "CAD", "amount": "-100"})
            with pytest.raises(Refusal, match="clearing/0 has yet to read broker/1"):
                await office.node.backend.landed()
