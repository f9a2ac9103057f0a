"""A node stalls or crashes while it pays by file, and another takes over with the same folder."""

import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from queue import SimpleQueue
from threading import local

import pytest

from exchange8.domain.settlement import ProviderRole
from exchange8.providers import by_files
from exchange8.providers.by_files import FileProvider
from exchange8.runtime.virtual import at_once
from tests.providers.test_by_files import CONTENT, REQUEST, Crash, take

PATIENCE_S = 60
this_thread = local()


class Node:
    """Stops before its nth call to the file system, until it is told to go on or to crash."""

    def __init__(self, pool, work, stop_at):
        self._calls, self._stop_at = count(), stop_at
        self._stops, self._crashes = SimpleQueue(), SimpleQueue()
        self._ended = pool.submit(self._run, work)
        self.stopped = self._stops.get(timeout=PATIENCE_S)

    def _run(self, work):
        this_thread.node = self
        try:
            at_once(work)
        except Crash:
            pass
        finally:
            self._stops.put(False)

    def step(self):
        if next(self._calls) == self._stop_at:
            self._stops.put(True)
            if self._crashes.get(timeout=PATIENCE_S):
                raise Crash

    def end(self, crash):
        self._crashes.put(crash)
        self._ended.result(PATIENCE_S)


@pytest.fixture
def pool(monkeypatch):
    def stepped(call):
        def step(*arguments, **more):
            if node := getattr(this_thread, "node", None):
                node.step()
            return call(*arguments, **more)

        return step

    async def in_this_thread(work):
        return work()

    monkeypatch.setattr(by_files, "_on_disk", in_this_thread)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(io, "open", stepped(io.open))
    for name in "open", "stat", "link", "rename", "unlink":
        monkeypatch.setattr(os, name, stepped(getattr(os, name)))
    with ThreadPoolExecutor(2) as threads:
        yield threads


async def take_over(provider, parcels):
    """As the agent does. The last of the parcels is the one that is committed."""
    if not await provider.look_up(parcels[-1], ["S1-1"]):
        parcels.append(f"P{len(parcels)}{provider.mark}")
        await provider.send(parcels[-1], [REQUEST])


@pytest.mark.parametrize("old_crashes", [False, True])
@pytest.mark.parametrize("new_crashes", [False, True])
def test_a_file_leaves_once_wherever_each_node_stops(pool, tmp_path, old_crashes, new_crashes):
    for old_stops_at in range(100):
        for new_stops_at in range(100):
            provider = FileProvider(ProviderRole.BANK, folder := tmp_path / "bank")
            parcels = [f"P0{provider.mark}"]
            old = Node(pool, provider.send(parcels[0], [REQUEST]), old_stops_at)
            new = Node(pool, take_over(provider, parcels), new_stops_at)
            taken = take(folder)
            for node, crash in (old, old_crashes), (new, new_crashes):
                node.end(crash)
                taken += take(folder)
            at_once(take_over(provider, parcels))
            assert taken + take(folder) == [CONTENT], (old_stops_at, new_stops_at)
            assert list((folder / "staged").iterdir()) == [], (old_stops_at, new_stops_at)
            shutil.rmtree(folder)
            if not new.stopped:
                break
        if not old.stopped:
            break
    assert old_stops_at > 5
    assert (old.stopped, new.stopped) == (False, False)
