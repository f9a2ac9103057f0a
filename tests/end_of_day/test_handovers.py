"""The back office while a writer changes hands. A is in broker shard 1, and D in shard 0."""

from contextlib import suppress

import pytest
from msgspec.structs import replace

from exchange8.api import evidence
from exchange8.domain.accounts import Grant
from exchange8.domain.corporate_actions import Entitle
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.shards import Shards
from exchange8.domain.units import SECOND
from exchange8.recon import flight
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
        ((kind, detail),) = await office.breaks()
        assert kind == "missed_entitlement"
        assert "changed its ABC by 80 " in detail
        assert (await office.holdings(account))["CAD"][0] == "25.00"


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
