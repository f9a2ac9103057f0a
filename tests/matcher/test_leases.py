"""A partition's lease is kept through slow work, and not through a journal that it cannot read."""

import time

import pytest
from msgspec.structs import replace

from exchange8.domain.core import Key
from exchange8.domain.home_book import Adopt, Enter, Release
from exchange8.domain.units import SECOND
from exchange8.matcher.core import frozen
from exchange8.matcher.core.matcher import Matcher
from exchange8.matcher.core.replica import Replica
from exchange8.matcher.core.rows import Block, Snapshot
from exchange8.matcher.journal import JournalDamaged, Journalled
from exchange8.matcher.store import SCHEMA
from exchange8.runtime.database import TIMEOUT_S
from exchange8.runtime.vigil import Kept, Vigil
from exchange8.runtime.writer import Waiting, Writer
from tests.runtime.toy import Wire

LONG_NS = 3600 * SECOND

pytestmark = pytest.mark.parametrize("place", ["postgres"], indirect=True)


class Watched(Vigil):
    """It says when it would renew, and has no thread."""

    def __init__(self):
        super().__init__()
        self.times = 0

    def begin(self, store):
        self.times += 1
        self._loading[store] = 0


class Process:
    def __init__(self, place):
        self.vigil = Watched()
        kept = Kept(place.store("one", LONG_NS, 0), "", SCHEMA, "", LONG_NS, vigil=self.vigil)
        journal = Journalled(kept, 0, snapshot_every=5, keeper=kept)
        self.writer = Writer(Matcher, journal, Wire(), time.time_ns)

    async def is_kept_through(self, command):
        before, self.answers = self.vigil.times, []
        self.writer.submit(Waiting(command, self.answers.append))
        await self.writer.step()
        assert not self.vigil._loading
        return self.vigil.times > before


async def test_it_is_kept_through_a_move_and_a_snapshot_and_through_nothing_else(place):
    process = Process(place)
    await process.writer.recover()
    assert not await process.is_kept_through(Enter("A", "a", 1, 1, 1))
    assert await process.is_kept_through(Release("A"))
    assert await process.is_kept_through(Adopt("A", process.answers[0].released))
    assert not await process.is_kept_through(Enter("A", "b", 1, 1, 1))
    assert await process.is_kept_through(Enter("A", "c", 1, 1, 1))
    assert len(await place.rows(Snapshot)) == 1


async def test_a_partition_that_finds_its_journal_damaged_leaves_the_lease_to_run_out(place):
    first, second = Process(place), Process(place)
    await first.writer.recover()
    await first.is_kept_through(Enter("A", "a", 1, 1, 1))
    (block,) = await place.rows(Block)
    await place.delete(block)
    await place.insert(replace(block, time_ns=1))
    for _ in range(3):
        with pytest.raises(JournalDamaged):
            await second.writer.recover()
        assert not second.vigil._loading
        assert not second.vigil.holding
    assert second.writer.position.epoch == 2


async def test_so_does_one_that_cannot_replay_its_journal(place, monkeypatch):
    process = Process(place)
    await process.writer.recover()
    await process.is_kept_through(Enter("A", "a", 1, 1, 1))
    monkeypatch.setattr(Replica, "replay", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await process.writer.recover()
    assert not process.vigil._loading
    assert not process.vigil.holding


async def test_a_move_that_is_tried_again_alone_is_kept_too(place, monkeypatch):
    process, kept, freeze = Process(place), [], frozen.freeze_listing
    await process.writer.recover()

    def noting(listing):
        kept.append(bool(process.vigil._loading))
        return freeze(listing)

    monkeypatch.setattr(frozen, "freeze_listing", noting)
    for command in Enter("A", "a", 1, 1, 1), Release("A"), Adopt("B", b"no book"):
        process.writer.submit(Waiting(command))
    await process.writer.step()
    assert kept == [True] * 3  # in its batch, alone, and replayed


async def test_a_large_snapshot_has_more_lease_and_patience(place, monkeypatch):
    store, terms = place.store("one", LONG_NS, 0), []
    position, call = await store.take_over(), store._call

    def noting(function, first, *arguments, timeout_s):
        terms.append((first, timeout_s))
        return call(function, first, *arguments, timeout_s=timeout_s)

    with monkeypatch.context() as patch:
        patch.setattr(store, "_call", noting)
        await store.commit(replace(position, batch=1), [Snapshot("1", 1, bytes(21 << 20))])
        await store.commit(replace(position, batch=2), [Snapshot("2", 2, b"small")])
        await store.fetch([Key("snapshot", "1")])
    assert terms == [(LONG_NS + 2 * SECOND, TIMEOUT_S + 2), (LONG_NS, TIMEOUT_S), (None, 120)]
