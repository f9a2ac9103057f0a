import asyncio
from collections import Counter
from random import Random

import pytest

pytestmark = pytest.mark.slow


async def reconcile_under_flow(firm, buyer, seller, runs, turns):
    """At least so many runs, while each kind of work has at least so many turns."""
    office, done, stop = firm.office, Counter(), asyncio.Event()

    async def trade_and_amend(random):
        order = await firm.buy(buyer)
        if change := random.choice([{"quantity": "0"}, {"price": "10.00"}, None]):
            await office.post(f"/v1/admin/trades/{order}/1/amendments", change | {"evidence": "x"})

    async def replace_and_cancel(random):
        path = f"/v1/orders/{await firm.buy(buyer, until='working', limit_price='9.90')}"
        change = random.choice([{"quantity": "300"}, {"limit_price": "9.91"}])
        assert (await office.send("PATCH", path, change)).status < 300
        await asyncio.sleep(random.random() / 50)
        assert (await office.send("DELETE", path)).status < 300

    async def withdraw(random):
        asset = random.choice(["CAD", "ABC"])
        await office.post(f"/v1/accounts/{seller}/transfers", {"asset": asset, "amount": "-1"})
        await asyncio.sleep(0.02)

    async def cross(_):
        await firm.cross(buyer, seller)

    async def settle(_):
        clearing = firm.backend.clearing.office
        await clearing.agent.instruct(firm.street.custody.today, firm.backend.landed)
        await clearing.round(ending=firm.street.custody.today)

    async def keep(work):
        random = Random(work.__name__)
        while not stop.is_set():
            await work(random)
            done[work] += 1

    works = trade_and_amend, replace_and_cancel, withdraw, cross, settle
    async with asyncio.TaskGroup() as group:
        for work in works:
            group.create_task(keep(work))
        made = []
        while len(made) < runs or min(done[work] for work in works) < turns:
            made.append(await firm.reconcile())
        stop.set()
    made.append(await firm.reconcile())

    assert [each for run in made for each in run["manifest"]["differences"]] == []
    assert (made[-1]["open_breaks"], made[-1]["deferred"]) == ({}, 0)
    return made


async def test_nothing_in_flight_is_ever_a_break(firm):
    buyer, seller = await firm.account(), await firm.account()
    await firm.state("depository", {"ABC": 2_000_000})
    await firm.state("bank", {"CAD": 20_000_000})
    runs = await reconcile_under_flow(firm, buyer, seller, runs=6, turns=5)
    totals = {
        name for run in runs for each in run["manifest"]["streams"] for name in each["totals"]
    }
    assert {"trades", "amendments", "settlements", "CAD paid"} <= totals
    assert (await firm.reconcile("M2"))["outcome"] == "reproduced"
