"""A second node on the same database."""

from contextlib import AsyncExitStack

import pytest

from tests.api.desk import until
from tests.api.marketplace import TWO_PARTITIONS, fund, place

pytestmark = pytest.mark.slow

EXPIRE = "UPDATE sor.writer SET lease_until = now() WHERE env_id = $1"


async def troubles(desk):
    return [authority.writer.trouble for authority in desk.node.backend.authorities]


async def runs_everything(desk):
    await until(lambda: troubles(desk), lambda seen: not any(seen))


async def test_a_node_that_loses_only_the_routers_lease_gives_up_the_others(marketplace):
    async with marketplace.serving() as first, marketplace.serving(name="two") as second:
        await fund(first)
        await place(first, "sell", 100, "10.00")

        async def only_that_lease_runs_out():
            await first.database.execute(EXPIRE, first.environment)
            return second.node.backend.router.writer.position.epoch

        await until(only_that_lease_runs_out)
        await runs_everything(second)
        await place(second, "buy", 100, "10.00", "filled")
        await until(lambda: troubles(first), lambda seen: all("passive" in each for each in seen))


async def test_a_standby_takes_over_with_the_reloads_and_imports_made_on_the_other(marketplace):
    entry = {"symbol": "NEW", "listing": "HOME", "currency": "CAD", "previous_close": "10"}
    async with AsyncExitStack() as stack:
        async with marketplace.serving() as first:
            second = await stack.enter_async_context(marketplace.serving(name="two"))
            await fund(first)
            marketplace.write(TWO_PARTITIONS + '\nbrokerage = { restricted = ["XYZ"] }')
            assert (await first.send("POST", "/v1/admin/reload")).status == 200
            imported = await first.send(
                "POST", "/v1/admin/imports/instruments", {"entries": [entry]}
            )
            assert imported.status == 200, imported.body
        await runs_everything(second)
        assert [each["after"] for each in await second.audit("config:apply")] == [1, 2, 3]
        await place(second, "buy", 100, "10.00", symbol="NEW")
        terms = {"symbol": "XYZ", "side": "buy", "quantity": 100, "limit_price": "10.00"}
        answer = await second.keyed("/v1/orders", {"account": "A", "destination": "HOME", **terms})
        assert "restricted" in answer.body["code"]


async def test_a_standby_that_cannot_run_the_latest_configuration_takes_no_lease(marketplace):
    three = TWO_PARTITIONS.replace("partitions = 2", "partitions = 3")
    async with AsyncExitStack() as stack:
        async with marketplace.serving():
            second = await stack.enter_async_context(marketplace.serving(name="two"))
            async with marketplace.serving(three, name="three"):
                await until(lambda: troubles(second), lambda seen: "needs a restart" in seen[0])
        async with marketplace.serving(three) as restarted:
            await runs_everything(restarted)
        assert all(await troubles(second))
        assert second.node.backend.router.writer.position.epoch == 0
