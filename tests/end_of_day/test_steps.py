"""Tuesday, 4 June 2024, and the days after it."""

import asyncio
from datetime import date
from decimal import Decimal
from itertools import pairwise

import pytest
from aiohttp import web
from msgspec.structs import replace

from exchange8.access.tokens import Role
from exchange8.client import AsyncClient
from exchange8.domain.accounts import Grant
from exchange8.domain.config_brokerage import HomeBook
from exchange8.domain.config_clearing import Provider
from exchange8.domain.settlement import AdvanceDay, DayStep
from exchange8.sandbox.custodian import Distribution, Fault
from tests.access.provider import answering
from tests.api.desk import until
from tests.views.statements.test_documents import sheet

pytestmark = pytest.mark.slow

DATES = {"ex_date": "2024-06-05", "record_date": "2024-06-05"}
SPLIT = {"symbol": "ABC", "kind": "split", "new_shares": 3, "old_shares": 2, **DATES}
DIVIDEND = {"symbol": "ABC", "kind": "dividend", "amount": "0.125", **DATES}


def stop_before_storing(office, step):
    """The step before this one is done, and then the run hangs until its node stops."""
    writer, reached = office.node.backend.clearing.office.writer, asyncio.Event()
    ask = writer.ask

    async def ask_or_hang(item, *more, **named):
        if isinstance(item, AdvanceDay) and item.step is step:
            reached.set()
            await asyncio.Event().wait()
        return await ask(item, *more, **named)

    writer.ask = ask_or_hang
    return reached


async def test_a_day_that_is_interrupted_at_every_step_books_its_split_and_dividend_once(street_at):
    async with street_at("2024-06-04 10:00") as street:
        async with street.node() as office:
            await office.ready()
            await street.fund(office, "A")
            await street.fund(office, "B", cash=None, stock="101")
            await office.trade()  # 500 at 10.01
            resting = {"quantity": "100", "limit_price": "9.90", "until": "working"}
            orders = [await office.trade(**resting, time_in_force=each) for each in ("day", "gtc")]
            await office.post("/v1/corporate-actions", {**SPLIT, "pay_date": "2024-06-05"})
            await office.post("/v1/corporate-actions", {**DIVIDEND, "pay_date": "2024-06-06"})
            street.at("2024-06-04 17:00")
            await office.when(
                f"/v1/orders/{orders[1]['order_id']}", lambda o: o["state"] == "queued"
            )
            await office.when(
                f"/v1/orders/{orders[0]['order_id']}", lambda o: o["state"] == "expired"
            )
            assert (await office.get("/v1/admin/status"))["live_orders"] == 1
        street.custody.depository.distributions += (
            Distribution(symbol="ABC", record_date=date(2024, 6, 5), pay_date=paid, **terms)
            for paid, terms in (
                (date(2024, 6, 5), {"new_shares": 3, "old_shares": 2}),
                (date(2024, 6, 6), {"amount": Decimal("0.125")}),
            )
        )

        for done, step in pairwise(DayStep):
            async with street.node() as office:
                reached = stop_before_storing(office, step)
                await office.node.backend.clearing.end_day(None, Grant("tester", ""), 0)
                await asyncio.wait_for(reached.wait(), 60)
                assert [day["step"] for day in await office.items("/v1/clearing/days")] == [done]

        async with street.node() as office:
            first, again = await office.end_day(), await office.end_day()
            assert (first.pop("already_closed"), again.pop("already_closed")) == (False, True)
            assert first == again
            async with AsyncClient(office.node.url, office.token(Role.ADMIN)) as client:
                assert [day.step async for day in client.clearing.days()] == [DayStep.CLOSED]
            for order in orders:
                assert (await office.get(f"/v1/orders/{order['order_id']}"))["leaves"] == "0"
            close = office.node.backend.reference.instruments["ABC"].previous_close
            assert close == 666_666_666
            # B's 101 shares get 12.625, and become 151 and a half, which is bought for 3.33.
            assert await office.holdings("A") == {
                "CAD": ("5057.50", "10000.00"),
                "ABC": ("750", "0"),
            }
            assert await office.holdings("B") == {"CAD": ("15.96", "0.00"), "ABC": ("151", "101")}

            for day in "05", "06":
                street.at(f"2024-06-{day} 17:00")
                await office.end_day()
                assert await office.custody() == street.held()
            assert await office.holdings("A") == {"CAD": ("5057.50",) * 2, "ABC": ("750",) * 2}
            assert await office.holdings("B") == {"CAD": ("15.96",) * 2, "ABC": ("151",) * 2}
            assert street.held() == {"CAD": Decimal("5070.13"), "ABC": Decimal("901.5")}
            assert {each["state"] for each in await office.items("/v1/corporate-actions")} == {
                "paid"
            }
            assert await office.breaks() == []

            for day, why in ("2024-06-07", "is not over"), ("2024-06-03", "and covered"):
                answer = await office.send("POST", "/v1/clearing/days", {"date": day})
                assert answer.refusal == (409, "conflict")
                assert why in answer.body["detail"]
        assert (len(street.custody.depository.accepted), street.custody.depository.repeats) == (
            1,
            0,
        )


async def test_the_status_says_why_a_depository_that_stays_down_is_in_trouble(street_at):
    async def down(request):
        return web.Response(status=503)

    async with (
        answering(down) as url,
        street_at("2024-06-04 10:00", depository=Provider(url=url, timeout_ms=60_000)) as street,
        street.node() as office,
    ):
        await office.ready()
        await street.fund(office)
        await office.trade()
        await office.node.backend.drained()
        backend = office.node.backend
        await backend.clearing.office.agent.instruct(date(2024, 6, 4), backend.landed)
        # The first round fails to send it, and each one after that to ask what became of it.
        trouble = f"{url}/lookups answered 503"
        status = await office.when("/v1/admin/status", lambda seen: trouble in str(seen))
    troubles = {each["provider"]: each["trouble"] for each in status["providers"]}
    assert (troubles["depository"], status["trouble"]) == (trouble, "")


async def test_a_lost_answer_a_fail_and_a_part_all_settle_once_in_the_end(street_at, caplog):
    async with street_at("2024-06-04 10:00") as street, street.node() as office:
        depository, bank = street.custody.depository, street.custody.bank

        async def troubles():
            providers = (await office.get("/v1/admin/status"))["providers"]
            return [each["trouble"] for each in providers if each["trouble"]]

        await office.ready()
        await street.fund(office)
        await office.trade()  # 500 at 10.01
        depository.faults += Fault("timeout"), Fault("fail"), Fault("part", percent=40)
        bank.faults.append(Fault("fail"))
        await office.post("/v1/accounts/A/transfers", {"asset": "CAD", "amount": "-100"})
        await until(
            lambda: office.items("/v1/accounts/A/withdrawals"),
            lambda w: w[0]["state"] == "returned",
        )
        await end_of(street, office, "04")
        # The very next round clears the trouble, so only the log is sure to have seen it.
        assert "did not answer in 1000 ms" in caplog.text
        await until(troubles, lambda seen: not seen)

        street.at("2024-06-05 10:00")
        await until(office.holdings, lambda held: held["ABC"] == ("500", "500"))
        await office.ready()
        await office.trade(side="sell", quantity="300", limit_price="9.99")
        await end_of(street, office, "05")
        for day, cash, stock in (
            ("06", "4995.00", "500"),
            ("07", "6193.80", "380"),
            ("10", "7992.00", "200"),
        ):
            await end_of(street, office, day)
            assert await office.holdings() == {"CAD": ("7992.00", cash), "ABC": ("200", stock)}
            assert await office.custody() == street.held()
        assert [each.request.quantity for each in depository.accepted.values()] == [
            "500",
            "-300",
            "-300",
            "-180",
        ]
        assert depository.repeats == 0
        assert await office.breaks() == []


async def test_with_no_settlement_days_the_days_statement_has_all_its_trades_settled(street_at):
    async with street_at("2024-06-04 10:00", settlement_days=0) as street:
        street.config = replace(street.config, home_book=HomeBook())
        async with street.node() as office:
            await office.ready()
            await street.fund(office, "A")
            await street.fund(office, "B", cash=None, stock="100")
            home = {"quantity": "100", "limit_price": "10.00", "destination": "HOME"}
            await office.trade("working", account="B", side="sell", strategy=None, **home)
            await office.trade(strategy=None, **home)
            await end_of(street, office, "04")
            instructions = await office.items("/v1/clearing/instructions")
            assert [each["state"] for each in instructions] == ["settled"]
            assert await office.holdings("A") == {"CAD": ("9000.00",) * 2, "ABC": ("100",) * 2}
            assert "settlement" in {row["record"] for row in await sheet(office, "S-A-20240604")}
            assert await office.breaks() == []


async def end_of(street, office, day):
    street.at(f"2024-06-{day} 17:00")
    await office.end_day()
