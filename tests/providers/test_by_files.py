import os
import shutil
from datetime import date
from itertools import count

import pytest

from exchange8.clearing.agent import Unclear
from exchange8.domain.settlement import ProviderRole
from exchange8.domain.wire_clearing import RequestView
from exchange8.providers.by_files import FileProvider

REQUEST = RequestView("S1-1", "1E5", "MAR1", "CAD", "-100", "1001.00", date(2024, 6, 5))
CONTENT = (
    b"request_id,counterparty,symbol,currency,quantity,amount,settle_on\r\n"
    b"S1-1,'1E5,'MAR1,CAD,-100,1001.00,2024-06-05\r\n"
)


class Crash(BaseException):
    pass


def take(folder):
    """As a transfer job does."""
    files = list((folder / "out").iterdir())
    contents = [file.read_bytes() for file in files]
    for file in files:
        file.unlink()
    return contents


async def test_a_file_leaves_whole_and_once_wherever_a_crash_falls(tmp_path, monkeypatch):
    for crash_at in range(7):  # there are six syncs, one after each step
        folder, syncs = tmp_path / str(crash_at), count()

        def sync(_, syncs=syncs, crash_at=crash_at):
            if next(syncs) == crash_at:
                raise Crash

        provider = FileProvider(ProviderRole.BANK, folder)
        monkeypatch.setattr(os, "fsync", sync)
        try:
            await provider.send(f"P1{provider.mark}", [REQUEST])
        except Crash:
            assert crash_at < 6
        monkeypatch.undo()
        taken, restarted = take(folder), FileProvider(ProviderRole.BANK, folder)
        if not await restarted.look_up(f"P1{provider.mark}", ["S1-1"]):
            await restarted.send(f"P2{provider.mark}", [REQUEST])
        assert taken + take(folder) == [CONTENT]
        assert list((folder / "staged").iterdir()) == []


async def test_a_parcel_that_was_taken_is_not_written_again(tmp_path):
    provider = FileProvider(ProviderRole.BANK, tmp_path)
    for expected in [CONTENT], []:
        await provider.send("P1", [REQUEST])
        assert take(tmp_path) == expected


async def test_a_folder_that_has_gone_proves_nothing(tmp_path):
    provider = FileProvider(ProviderRole.BANK, tmp_path / "bank")
    await provider.send("P1", [REQUEST])
    shutil.rmtree(tmp_path / "bank")
    with pytest.raises(Unclear, match="No such file"):
        await provider.look_up("P1", ["S1-1"])


async def test_a_request_has_left_only_if_some_parcel_lists_it(tmp_path):
    provider = FileProvider(ProviderRole.BANK, tmp_path)
    await provider.send(sent := f"P1{provider.mark}", [REQUEST])
    for parcel in sent, f"P2{provider.mark}":
        (said,) = await provider.look_up(parcel, ["S0-1", "S1-1"])
        assert (said.request_id, said.reference) == ("S1-1", f"bank-{sent}.csv")


async def test_a_parcel_that_was_called_lost_can_never_leave(tmp_path):
    provider = FileProvider(ProviderRole.BANK, tmp_path)
    assert await provider.look_up("P1", ["S1-1"]) == []
    assert (await provider.send("P1", [REQUEST]), take(tmp_path)) == ([], [])


async def test_a_file_has_not_left_while_there_is_nowhere_to_put_it(tmp_path):
    provider = FileProvider(ProviderRole.BANK, tmp_path)
    (tmp_path / "out").rmdir()
    with pytest.raises(Unclear, match="No such file"):
        await provider.send("P1", [REQUEST])
    (tmp_path / "out").mkdir()
    assert (len(await provider.look_up("P1", ["S1-1"])), take(tmp_path)) == (1, [CONTENT])


@pytest.mark.parametrize(
    ("call", "error"), [("link", FileExistsError), ("rename", FileNotFoundError)]
)
async def test_a_call_that_nfs_carries_out_and_then_calls_a_failure_counts(
    tmp_path, monkeypatch, call, error
):
    provider, real = FileProvider(ProviderRole.BANK, tmp_path), getattr(os, call)

    def retransmitted(*paths):
        real(*paths)
        raise error

    monkeypatch.setattr(os, call, retransmitted)
    assert (len(await provider.send("P1", [REQUEST])), take(tmp_path)) == (1, [CONTENT])
