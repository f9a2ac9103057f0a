"""A home trade whose sides are in two router shards, at the end of a day."""

from contextlib import ExitStack

import pytest

from exchange8.api import amendments
from exchange8.recon import flight
from tests.end_of_day.street import behind
from tests.recon.sharded import open_sharded

pytestmark = pytest.mark.slow


async def test_a_bust_that_comes_as_the_nettings_close_is_no_break(postgres, tmp_path, monkeypatch):
    async with open_sharded(postgres, tmp_path) as firm:
        await firm.start(2)
        await firm.cross(await firm.account(), await firm.account())
        office, clearing, lag = firm.office, firm.backend.clearing.office, ExitStack()
        open_nettings, landed = clearing.open_nettings, flight.landed

        async def bust_one_side_first(after):
            monkeypatch.setattr(clearing, "open_nettings", open_nettings)
            lag.enter_context(behind(office, "sor/1"))
            bust = {"quantity": "0", "evidence": "a letter"}
            await office.post(f"/v1/admin/trades/{firm.sale}/1/amendments", bust)
            await firm.backend.drained()
            return await open_nettings(after)

        async def catch_up_when_waited_for(*arguments):
            lag.close()
            await landed(*arguments)

        monkeypatch.setattr(amendments, "_LOOKS", 1)
        monkeypatch.setattr(clearing, "open_nettings", bust_one_side_first)
        monkeypatch.setattr(flight, "landed", catch_up_when_waited_for)
        firm.street.at("2024-06-05 17:00")
        await office.end_day()
        assert await office.breaks() == []
        assert await office.items("/v1/clearing/nettings") == []
