"""Several hosts in one URL, and synchronous replication. tests/hosts has these under order flow."""

import asyncio
import socket
from contextlib import AsyncExitStack

import pytest
import pytest_asyncio

from exchange8.control import store as control
from exchange8.domain.errors import Code, Refusal
from exchange8.runtime import postgres_store
from exchange8.runtime.database import Reader, connect
from exchange8.runtime.migrate import migrate
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.store import Position, StoreAway
from exchange8.runtime.tables import service_role
from exchange8.runtime.urls import Login
from tests.control.sample_config import sample
from tests.hosts.network import Loopback
from tests.hosts.postgres import PASSWORD, Postgres, url_of
from tests.runtime import toy
from tests.runtime.toy import until

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

WAITING = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
ADD_A_TALLY = "INSERT INTO toy.tally VALUES ($1, 0, 'a', 0, 'open')"


def toy_url(*servers):
    return url_of(servers, "toy_node", "toy")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    primary, standby = (Postgres(Loopback().host(name), folder) for name in "ab")
    try:
        await primary.create()
        await migrate(
            url_of([standby, primary]),
            Login("toy", "toy_node", PASSWORD),
            [toy.MIGRATIONS, control.MIGRATIONS],
        )
        await standby.follow(primary)
        yield primary, standby
    finally:
        await primary.kill()
        await standby.kill()


@pytest_asyncio.fixture(loop_scope="module")
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def silent(tmp_path):
    """A host that takes connections, and never says a word."""
    server = Postgres(Loopback().host("silent"), tmp_path)
    with socket.create_server((server.host.address, server.port)):
        yield server


async def port_reached(url):
    connection = await connect(url, toy.SCHEMA.role)
    try:
        return await connection.fetchval("SELECT inet_server_port()")
    finally:
        connection.terminate()


async def reader_of(stack, url, environment):
    await (reader := Reader(url, toy.SCHEMA.role, environment)).open()
    stack.push_async_callback(reader.close)
    return reader


async def tallies(reader):
    async with reader.snapshot() as snapshot:
        return await snapshot.fetchval("SELECT count(*) FROM toy.tally")


async def test_the_primary_is_found_behind_a_silent_host_and_a_standby(pair, silent):
    primary, standby = pair
    assert await port_reached(toy_url(silent, standby, primary)) == primary.port


async def test_with_no_primary_each_hosts_trouble_is_told(pair, tmp_path):
    absent, standby = Postgres(Loopback().host("absent"), tmp_path), pair[1]
    with pytest.raises(ConnectionError, match="no host is the primary") as refused:
        await port_reached(toy_url(absent, standby))
    assert f"{standby.port}: it is read-only" in str(refused.value)
    assert f"{absent.port}: [Errno" in str(refused.value)


@pytest_asyncio.fixture(loop_scope="module")
async def committing(pair, stack, environment, request):
    """Gives a reader, and a function that commits a tally which no standby will confirm."""
    primary = pair[0]
    reader = await reader_of(stack, toy_url(primary), environment)
    store = PostgresStore(toy_url(primary), toy.SCHEMA, environment, "one", 10**10)
    stack.push_async_callback(store.close)
    await store.take_over()
    await store.commit(Position(1, 1), [])

    async def by_a_writer():
        with pytest.raises(StoreAway):
            await store.commit(Position(1, 2), [toy.Tally("a")])

    async def in_a_transaction():
        with pytest.raises(Refusal) as refused:
            async with reader.transaction(60) as connection:
                await connection.execute(ADD_A_TALLY, environment)
        assert refused.value.code is Code.OUTCOME_UNKNOWN

    async def as_a_version():
        database = await connect(toy_url(primary), service_role("control"))
        stack.callback(database.terminate)
        with pytest.raises(Refusal) as refused:
            async with control.changing(database, environment):
                await control.store_config(database, sample(environment=environment), "me")
        assert refused.value.code is Code.OUTCOME_UNKNOWN

    async def none_confirms():
        query = "SELECT bool_and(sync_state = 'async') FROM pg_stat_replication"
        return await primary.ask(query) and await primary.ask("SHOW synchronous_standby_names")

    await primary.wait_for_standbys("nobody")
    stack.push_async_callback(primary.wait_for_standbys, "*")
    await until(none_confirms)
    ways = {"writer": by_a_writer, "transaction": in_a_transaction, "version": as_a_version}
    return reader, ways[request.param]


@pytest.mark.parametrize("committing", ["writer", "transaction"], indirect=True)
async def test_a_commit_that_is_given_up_stays_hidden_until_the_standby_has_it(
    pair, committing, monkeypatch
):
    primary, (reader, commit) = pair[0], committing
    with monkeypatch.context() as patch:
        patch.setattr(postgres_store, "TIMEOUT_S", 1)
        task = asyncio.create_task(commit())
        await until(lambda: primary.ask(WAITING))
        await task
    assert await tallies(reader) == 0
    assert await primary.ask(WAITING)

    await primary.wait_for_standbys("*")
    assert await until(lambda: tallies(reader)) == 1


@pytest.mark.parametrize("committing", ["writer", "transaction", "version"], indirect=True)
async def test_a_commit_whose_wait_is_cancelled_is_not_taken_for_done(pair, committing):
    primary, (_, commit) = pair[0], committing
    task = asyncio.create_task(commit())
    await primary.ask("SELECT pg_cancel_backend($1)", await until(lambda: primary.ask(WAITING)))
    await task


async def test_after_a_promotion_the_old_primary_is_left_and_not_gone_back_to(pair):
    """It is the last here, since it leaves two primaries."""
    old, new = pair
    url = toy_url(old, new)
    stale = await connect(url, toy.SCHEMA.role)
    await new.promote()
    await old.ask("ALTER SYSTEM SET default_transaction_read_only = on")
    await old.ask("SELECT pg_reload_conf()")

    async def moved():
        return await port_reached(url) == new.port

    await until(moved)
    assert stale.is_closed()

    await old.ask("ALTER SYSTEM RESET default_transaction_read_only")
    await old.kill()
    await old.start()
    await new.kill()
    with pytest.raises(ConnectionError, match="an old primary, which another has replaced"):
        await port_reached(url)
