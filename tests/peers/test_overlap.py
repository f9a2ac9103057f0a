"""A hosted environment on nodes whose roles overlap only in part."""

from contextlib import AsyncExitStack

import pytest

from exchange8 import hosting
from tests.api.deployment import BARE, ONE_PARTITION, Landlord
from tests.api.desk import until
from tests.peers.nodes import settled

pytestmark = pytest.mark.slow


async def test_a_writer_that_the_home_lead_s_node_does_not_want_is_taken_by_one_that_does(
    marketplace, tmp_path, monkeypatch
):
    """At home the second node's first writer is the broker. In the north it is the matcher."""
    monkeypatch.setattr(hosting, "_POLL_S", 0.1)
    async with marketplace.serving("", "one", "router,broker") as one, AsyncExitStack() as stack:
        await settled(one, one=["router/0", "broker/0"])
        two = await stack.enter_async_context(marketplace.serving("", "two", "broker,matcher"))
        north = await Landlord(one, tmp_path).create("north", f"{BARE}\n{ONE_PARTITION}")

        async def has_committed_since_it_took_over():
            backend = two.node.deployment.hosting.backends.get(north.environment)
            return backend and backend.partitions[0].writer.writer.position.batch > 1

        await until(has_committed_since_it_took_over)
        await north.when("/v1/admin/books", lambda view: not view["partitions"][0]["trouble"])
