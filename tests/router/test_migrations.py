"""The router's migrations, on tables that already have rows."""

import json

import asyncpg

from exchange8.domain.home_book import Withdraw
from exchange8.router.reads import placements
from exchange8.router.store import MIGRATIONS
from exchange8.runtime.migrate import FUNCTIONS, MIGRATOR_ROLE, apply, make_room
from exchange8.runtime.urls import Login

BEFORE_SHARDS = """
    INSERT INTO sor.book_placement VALUES
        ('one', 0, 'ABC', 0, 1, 5, 1, '{B-2,A-1}'), ('two', 0, 'XYZ', 0, 1, 5, NULL, '{}');
    INSERT INTO sor.routing_connection VALUES
        ('one', 0, 1, 'US:XTSE', 'XTSE', 'orders', '001', NULL, 'h', 1, 'FIX.4.4', 30, true,
        NULL);
    INSERT INTO sor.routing_control VALUES
        ('one', 0, 'halt', 'ABC', 'feed', 'feed', 'halted by feed', 5, NULL, true)"""


async def test_cancels_that_wait_for_a_book_outlast_the_coming_of_shards(postgres, environment):
    login = Login(environment, f"{environment}_node")
    await make_room(postgres.url(), login, [MIGRATIONS.schema])
    names = [name for name, _ in MIGRATIONS.steps() if name != FUNCTIONS]
    database = await asyncpg.connect(postgres.url(database=login.database))
    try:
        await database.set_type_codec("json", encoder=str, decoder=json.loads, schema="pg_catalog")
        await database.execute(f"SET ROLE {MIGRATOR_ROLE}")
        async with database.transaction():
            await apply(database, MIGRATIONS, only=names[: names.index("0005_shards.sql")])
            await database.execute(BEFORE_SHARDS)
        async with database.transaction():
            assert (await apply(database, MIGRATIONS))[0] == "sor/0005_shards.sql"
        assert {row.symbol: row.parked for row in await placements(database)} == {
            "ABC": (Withdraw("ABC", "B-2"), Withdraw("ABC", "A-1")),
            "XYZ": (),
        }
        assert await database.fetchval("SELECT shard FROM sor.routing_connection") == 0
        assert await database.fetchval("SELECT said_ns FROM sor.routing_control") == 0
    finally:
        await database.close()
