"""What waits for a book, through PostgreSQL."""

from msgspec.structs import replace

from exchange8.domain.home_book import Amend, Ask, Away, Enter, Withdraw
from exchange8.domain.units import SECOND
from exchange8.router.core.parked import ParkedPage
from exchange8.router.store import SCHEMA
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.servers import PRIVATE_LOGIN


async def test_a_page_comes_back_as_it_was_stored_and_can_be_emptied(postgres, environment):
    url = postgres.url(PRIVATE_LOGIN.user, PRIVATE_LOGIN.database)
    store = PostgresStore(url, SCHEMA, environment, "one", 3600 * SECOND)
    enter = Enter("ABC", "A-1", 1, 100, 10, owner="B", away=Away(9, 11, 10), not_after_ns=2**62 + 1)
    commands = enter, Amend("ABC", "A-1", 50), Withdraw("ABC", "A-1"), Ask("ABC")
    try:
        position = await store.take_over()
        for batch, page in enumerate((ParkedPage("ABC", 0, commands), ParkedPage("ABC", 0)), 1):
            await store.commit(replace(position, batch=batch), [page])
            assert await store.load() == [page]
    finally:
        await store.close()
