from exchange8.views.search import totals

COPY = """
    INSERT INTO views.{0}
    SELECT (json_populate_record(t, '{{"order_id": "STRAY"}}')).* FROM views.{0} t LIMIT 1"""


async def test_any_damage_to_a_build_is_a_difference_that_names_the_order(
    desk, postgres, monkeypatch
):
    monkeypatch.setattr(totals, "_PAGE_ORDERS", 2)
    for _ in range(2):
        desk.resting("buy 100 ABC @ 9.90")
    block, route = desk.resting("buy 300 ABC @ 10.05", key="mine"), desk.market.resting()
    desk.fill(block, 300, "10.00", "F1")
    desk.allocate(block, B=300)
    desk.xtse.fill(f"{route.id}-1", 100, "10.00", "17=F2")
    route.cancel()  # of which no fact tells, until the venue answers
    damages = (
        "DELETE FROM views.search_order",
        "DELETE FROM views.search_execution",
        *(
            f"UPDATE views.search_order SET {change}"
            for change in (
                *("state = 'expired'", "account = 'C'", "filled = 1", "average_price = 1"),
                *("created_at = now()", """allocations = '{"C": "300"}'"""),
            )
        ),
        "UPDATE views.search_execution SET price = 10.01",
    )
    async with desk.comparing(postgres) as differences:

        async def subjects(damage):
            return [each.subject for each in await differences(damage)]

        for order in block.id, route.id:
            for damage in damages:
                assert await subjects(f"{damage} WHERE order_id = '{order}'") == [f"order {order}"]
        for word, order in ("mine", block), ("f2", route):
            unindexed = f"DELETE FROM views.search_word WHERE word = '{word}'"
            assert await subjects(unindexed) == [f"order {order.id}"]
        assert await subjects(COPY.format("search_order")) == ["orders"]
        assert await subjects(COPY.format("search_execution")) == ["executions of no order"]
        (found,) = await differences("UPDATE views.search_order SET filled = 1 WHERE key = 'mine'")
        assert found.source.startswith("A buy ABC 300 at 10.05 filled filled 300 10 busted 0")


async def test_the_orders_of_a_broker_that_is_off_are_no_difference(desk, postgres):
    desk.resting("buy 100 ABC @ 9.90")
    desk.market.resting()
    async with desk.comparing(postgres) as differences:
        assert await differences(off="broker") == []
        stray = COPY.format("search_order").replace("LIMIT", "WHERE origin = 'gateway' LIMIT")
        assert [each.subject for each in await differences(stray, off="broker")] == ["orders"]
