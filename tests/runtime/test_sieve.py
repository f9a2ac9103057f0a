from exchange8.domain.core import Key
from exchange8.router.store import ORDER_TABLES, SCHEMA
from exchange8.runtime import sieve
from exchange8.runtime.database import Reader
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.servers import URL_VARIABLE
from exchange8.runtime.store import Position
from tests.runtime.samples import sample_rows
from tests.runtime.toy import until

ORDERS = ORDER_TABLES[0]


class Counting(PostgresStore):
    reads = 0

    async def fetch(self, keys):
        self.reads += 1
        return await super().fetch(keys)


async def test_every_stored_id_is_still_found_and_a_new_one_costs_no_read(
    database_environ, environment, monkeypatch
):
    monkeypatch.setattr(sieve, "_PAGE_ROWS", 4)
    url = database_environ[URL_VARIABLE]
    reader = Reader(url, SCHEMA.role, environment)
    await reader.open()
    orders = sample_rows([ORDERS], 11)
    keys = [Key("order_id", order.order_id) for order in orders]
    earlier = PostgresStore(url, SCHEMA, environment, "earlier", 0)
    await earlier.take_over()
    await earlier.commit(Position(1, 1), orders[:10])
    await earlier.close()

    postgres = Counting(url, SCHEMA, environment, "later", 0)
    store = sieve.Sieved(postgres, reader, SCHEMA.name, ORDERS)
    await store.take_over()
    assert not store.whole
    assert len(await store.fetch(keys)) == 10
    await until(lambda: store.whole)
    assert (await store.fetch(keys[10:]), postgres.reads) == ([], 1)
    await store.commit(Position(2, 2), orders[10:])
    assert len(await store.fetch(keys)) == 11
    await store.close()
    await reader.close()
