"""The writer whose lease the rest of a node's writers go with."""

from math import inf

import pytest

from exchange8.domain.core import Audit
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.store import Unreadable


async def test_a_writer_that_rides_out_a_damaged_page_goes_on_leading(marketplace, monkeypatch):
    call = PostgresStore._call

    async def damaged(store, function, *more, **named):
        if function == "fetch_rows":
            raise Unreadable("a page is damaged")
        return await call(store, function, *more, **named)

    async with marketplace.serving(roles="matcher") as desk:
        service, store = desk.node.home._authorities._writers[0]
        await service.running.wait()
        with monkeypatch.context() as patch:
            patch.setattr(PostgresStore, "_call", damaged)
            with pytest.raises(Unreadable):
                await store._store.fetch([])  # as the journal reads a snapshot
        assert desk.node.home.lead.until_s < inf
        await service.ask_here(Audit("tester", "test:write", "after"))
        assert desk.node.home.lead.until_s == inf
