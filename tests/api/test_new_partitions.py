"""Where in the router's outbox a partition starts to read."""

import pytest

from exchange8 import matcher_partitions
from tests.api.marketplace import TWO_PARTITIONS as DEDICATED
from tests.api.marketplace import fund, place

NO_CLEARING = "\nclearing = { enabled = false }"  # whose cursor lags until there is a trade
ONE_PARTITION, TWO_PARTITIONS = "home_book = {}" + NO_CLEARING, DEDICATED + NO_CLEARING

pytestmark = pytest.mark.slow


async def until_abc_is_in(desk, partition):
    def places(view):
        return [(b["partition"], b["moving_to"]) for p in view["partitions"] for b in p["books"]]

    await desk.when("/v1/admin/books", lambda view: places(view) == [(partition, None)])


async def lose_a_command(desk):
    """Whoever tries to read it waits there, as for a fact that retention has disposed of."""
    await place(desk, "sell", 100, "10.00")
    await place(desk, "sell", 100, "10.00")
    query = """
        DELETE FROM sor.outbox WHERE env_id = $1 AND seq = (
            SELECT seq FROM sor.outbox WHERE env_id = $1 AND payload::text LIKE '%"enter"%'
            ORDER BY seq DESC OFFSET 1 LIMIT 1)"""
    assert await desk.database.execute(query, desk.environment) == "DELETE 1"


async def test_a_partition_that_is_new_or_has_come_back_needs_none_of_the_history(marketplace):
    async with marketplace.serving(ONE_PARTITION) as desk:
        await fund(desk)
    for _ in range(2):
        async with marketplace.serving(ONE_PARTITION) as desk:
            await lose_a_command(desk)
        async with marketplace.serving(TWO_PARTITIONS) as desk:
            await until_abc_is_in(desk, 1)
            await place(desk, "buy", 100, "10.00", "filled")
        async with marketplace.serving(ONE_PARTITION) as desk:
            await until_abc_is_in(desk, 0)


@pytest.mark.parametrize("founded", [True, False])
async def test_a_partition_that_starts_after_the_router_misses_no_command(
    marketplace, monkeypatch, founded
):
    """Not even if the router's node was of a version that gave it no cursor."""

    async def leave_it(*_):
        pass

    async with marketplace.serving(ONE_PARTITION) as desk:
        await fund(desk)
        sale = await place(desk, "sell", 100, "10.00")
    with monkeypatch.context() as patched:
        if not founded:
            patched.setattr(matcher_partitions, "skip_history", leave_it)
        async with marketplace.serving(TWO_PARTITIONS, roles="router,broker,matcher/0") as desk:
            await until_abc_is_in(desk, 1)
    async with marketplace.serving(TWO_PARTITIONS) as desk:
        await place(desk, "buy", 100, "10.00", "filled")
        await desk.when(f"/v1/orders/{sale['order_id']}", lambda o: o["state"] == "filled")


async def test_a_partition_that_has_lost_what_it_told_the_router_skips_nothing(marketplace):
    """Its books may be from before they left it, and only the commands since can release them."""
    row = "env_id = $1 AND partition = 1"
    async with marketplace.serving(TWO_PARTITIONS) as desk:
        await fund(desk)
        await place(desk, "sell", 100, "10.00")
    async with marketplace.serving(ONE_PARTITION) as desk:
        await until_abc_is_in(desk, 0)
    async with marketplace.serving(ONE_PARTITION) as desk:
        await place(desk, "sell", 100, "10.00")
        query = f"SELECT seq FROM matcher.inbox_cursor WHERE {row}"
        before = await desk.database.fetchval(query, desk.environment)
        rewind = f"UPDATE matcher.writer SET outbox_seq = 1 WHERE {row}"
        await desk.database.execute(rewind, desk.environment)
    async with marketplace.serving(TWO_PARTITIONS, roles="router,broker,matcher/0") as desk:
        assert await desk.database.fetchval(query, desk.environment) == before
