"""Environments that start, fail and stop at awkward moments, on one node and on two."""

import asyncio
import json
import logging
from functools import partial

import pytest
from msgspec.structs import replace

from exchange8.access.tokens import Reach, Role
from exchange8.connections import Connections
from exchange8.domain.errors import Refusal
from exchange8.environment import Environment
from exchange8.runtime.logs import JsonLines
from tests.api.deployment import ALL, BARE, letting
from tests.api.desk import until
from tests.api.marketplace import Marketplace

pytestmark = pytest.mark.slow

STANDING_BY = "passive: this node does not hold the home environment's lease"


@pytest.fixture
def new_node(postgres, database_environ, environment, tmp_path):
    marketplace = Marketplace(postgres, database_environ, environment, tmp_path)
    return lambda name="one": letting(marketplace, tmp_path, name, BARE)


@pytest.fixture
async def landlord(new_node):
    async with new_node() as it:
        await it.create("north", BARE)
        yield it


def hosted(landlord):
    return landlord.desk.node.deployment.hosting


async def north_is(landlord, trouble):
    await until(landlord.troubles, lambda seen: seen.get(landlord.name("north")) == trouble)


async def test_the_node_that_is_ready_is_the_one_that_trades_for_every_environment(new_node):
    async with new_node("two") as second:
        home = second.desk.node.home
        async with new_node() as first:
            await first.create("north", BARE)
            await north_is(second, "")
            home.lead.until_s = 0  # as if it had lost that lease, and no other
            await north_is(second, STANDING_BY)
            await north_is(first, STANDING_BY)  # though the lease is now free


async def test_a_stop_and_a_start_that_were_over_between_two_looks_still_restart_it(landlord):
    north, name = landlord.desk_of("north"), landlord.name("north")
    landlord.write("north", BARE + "\nlimits = { page_rows = 7 }")
    async with hosted(landlord)._refreshing:  # as another node would do it
        for enabled in False, True:
            change = partial(replace, enabled=enabled)
            await hosted(landlord).tenancies.change(name, change, "elsewhere")
    await until(lambda: north.send("GET", "/v1/limits"), lambda a: a.body.get("page_rows") == 7)


async def test_a_stop_lets_a_failed_one_log_out_and_holds_even_if_that_fails(landlord, monkeypatch):
    close, closing, going_on = Connections.close_to_venues, asyncio.Event(), asyncio.Event()
    closed = []

    async def slowly_and_badly(connections):
        closing.set()
        await going_on.wait()
        await close(connections)
        closed.append(connections)
        raise OSError

    name = landlord.name("north")
    with monkeypatch.context() as patch:
        patch.setattr(Connections, "close_to_venues", slowly_and_badly)
        hosted(landlord)._running[name].fail(RuntimeError("a bug"))
        await closing.wait()
        stopping = asyncio.create_task(landlord.change("north", enabled=False))
        await north_is(landlord, "stopping")
        going_on.set()
        assert ((await stopping).body["trouble"], len(closed)) == ("stopped", 1)


async def test_a_failure_with_no_message_does_not_pass_for_trading(landlord, monkeypatch):
    async def fail(*_):
        raise TimeoutError

    monkeypatch.setattr(Environment, "build", fail)
    answer = await landlord.try_to_create("east", BARE)
    assert answer.body["trouble"] == "TimeoutError; the node's log says more"


async def test_a_reload_that_outlasts_its_environment_opens_nothing(landlord):
    stopped = hosted(landlord).backends[landlord.name("north")]
    await landlord.change("north", enabled=False)
    with pytest.raises(Refusal, match="is stopping"):
        await stopped.reload("late")


async def test_whoever_stopped_it_can_revoke_its_tokens_and_start_it_from_within(landlord):
    north, name = landlord.desk_of("north"), landlord.name("north")
    root, path = landlord.admin(Reach.SYSTEM, environment=name), "/v1/admin/revocations"
    await landlord.change("north", root, enabled=False)
    assert (await north.send("GET", path)).refusal == (503, "unavailable")
    assert (await north.send("GET", "/v1/routes", token=root)).refusal == (503, "unavailable")
    assert (await north.send("POST", path, {"subject": "tester"}, root)).body["environment"] == name
    assert len((await north.send("GET", path, token=root)).body["items"]) == 1
    assert (await landlord.desk.get(path))["items"] == []
    await landlord.change("north", root, enabled=True)
    await north_is(landlord, "")
    assert (await north.send("GET", ALL)).refusal == (401, "unauthenticated")


async def test_what_a_request_logs_names_its_environment_and_no_later_ones(
    landlord, caplog, monkeypatch
):
    north = landlord.desk_of("north")
    monkeypatch.setattr(caplog.handler, "formatter", JsonLines())  # which later tests share
    caplog.set_level(logging.INFO)
    for desk in north, landlord.desk:  # on one connection
        await desk.send("GET", "/metrics", token=desk.token(Role.TRADER))
    lines = map(json.loads, caplog.text.splitlines())
    denials = [line for line in lines if line.get("action") == "access:deny"]
    assert [line.get("environment") for line in denials] == [north.environment, None]
