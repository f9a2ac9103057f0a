"""Requests that may have gone to the depository after the backup was taken."""

import csv
import shutil
from contextlib import asynccontextmanager

import pytest

from tests.end_of_day.street import open_street

pytestmark = pytest.mark.slow

MNO = {"symbol": "MNO", "quantity": "100", "limit_price": "42.60"}


@pytest.fixture
def depository(tmp_path):
    return tmp_path / "providers" / "one" / "depository"


@pytest.fixture
def restored_after(new_database, tmp_path):
    """500 ABC are bought and backed up. Then `lost` happens, and the backup is restored."""

    @asynccontextmanager
    async def restored(lost, by_files):
        old, new = await new_database().migrate(), new_database()
        async with open_street(
            old.environ, "one", tmp_path, "2026-06-02 10:00", by_files
        ) as street:
            async with street.node() as office:
                await office.ready()
                await street.fund(office, cash="100000")
                await office.trade()
                await office.node.backend.drained()
                await old.back_up(tmp_path / "backup")
                await office.trade(**lost)
                street.at("2026-06-02 17:00")
                await office.end_day()
            await new.restore(tmp_path / "backup")
            street.environ = new.environ
            street.at("2026-06-03 17:00")
            async with street.node() as office:
                yield office

    return restored


def take(folder):
    files = sorted((folder / "out").iterdir())
    rows = [row for file in files for row in csv.DictReader(file.read_text().splitlines())]
    for file in files:
        file.unlink()
    return rows


async def resume_and_end_the_day(office):
    await office.node.backend.reconciler.reconcile("tester")
    await office.post("/v1/admin/resume", {"evidence": "checked", "keep_orders": True})
    await office.end_day()


async def states(office, *wanted):
    path = "/v1/clearing/instructions"
    await office.when(path, lambda page: [each["state"] for each in page["items"]] == [*wanted])


async def test_a_request_that_left_in_another_file_does_not_leave_again(restored_after, depository):
    async with restored_after(MNO, by_files=True) as office:
        assert [row["symbol"] for row in take(depository)] == ["ABC", "MNO"]
        await resume_and_end_the_day(office)
        await states(office, "pending")
        assert take(depository) == []


async def test_a_statement_alone_shows_that_a_request_must_not_leave_again(
    restored_after, depository
):
    async with restored_after(MNO, by_files=True) as office:
        name = take(depository)[0]["request_id"]
        shutil.rmtree(depository / "sent")
        (depository / "sent").mkdir()
        outcome = {"request_id": name, "status": "settled", "quantity": "500", "amount": "5005.00"}
        body = {"provider": "depository", "outcomes": [outcome]}
        await office.post("/v1/clearing/statements", body)
        await resume_and_end_the_day(office)
        await states(office, "settled")
        assert (take(depository), await office.breaks()) == ([], [])


async def test_the_backups_part_of_a_netting_that_grew_settles_and_the_rest_is_a_break(
    restored_after,
):
    async with restored_after(
        {"quantity": "100", "limit_price": "10.02"}, by_files=False
    ) as office:
        await resume_and_end_the_day(office)
        await states(office, "settled")
        assert "settlement_difference" in dict(await office.breaks())
