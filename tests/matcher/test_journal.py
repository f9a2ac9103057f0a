"""The journal under the real writer. Each story ends where an engine that never failed does."""

from random import Random

import pytest
from msgspec.structs import replace

from exchange8.domain.core import Break, Reconfigured
from exchange8.domain.errors import Code
from exchange8.domain.home_book import Adopt, Enter, Why
from exchange8.domain.units import SECOND
from exchange8.matcher.core.engine import Engine
from exchange8.matcher.core.matcher import OUTCOME, Matcher
from exchange8.matcher.core.rows import Block, Execution, Head, Snapshot
from exchange8.matcher.journal import JournalDamaged, Journalled
from exchange8.runtime.store import Fenced, RowRefused, StoreAway
from exchange8.runtime.tables import Cursor, OutboxRow
from exchange8.runtime.writer import Waiting, Writer
from tests.matcher.flow import commands
from tests.runtime.toy import Wire

FLOW = list(commands(Random(3), 400))
NOW_NS, BATCH, LONG = 100, 20, 3600 * SECOND


class Unreliable:
    """A store that can lose its next commit, or the answer to it."""

    def __init__(self, store):
        self._store, self.loses = store, None

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def commit(self, position, rows):
        loses, self.loses = self.loses, None
        if loses != "request":
            await self._store.commit(position, rows)
        if loses:
            raise StoreAway("the connection is lost")


class Process:
    def __init__(self, place, holder="one", lease_ns=LONG, partition=0):
        self.store = Unreliable(place.store(holder, lease_ns, partition))
        self.journal = Journalled(self.store, partition, snapshot_every=100)
        self.writer = Writer(Matcher, self.journal, Wire(), lambda: NOW_NS)
        self.published = []
        self.writer.on_facts.append(self.published.extend)

    async def start(self):
        self.writer.stand_down()
        await self.writer.recover()
        return self

    async def run_to(self, end):
        """From its cursor, as the relay would."""
        for first in range(self.writer.cursors.get("routing/0", 0), end, BATCH):
            for n in range(first, min(first + BATCH, end)):
                self.writer.submit(Waiting(FLOW[n], None, Cursor("routing/0", n + 1)))
            await self.writer.step()

    async def send(self, *items):
        answers = []
        for item in items:
            self.writer.submit(Waiting(item, answers.append))
        await self.writer.step()
        return answers


async def started(place, end, **how):
    process = await Process(place, **how).start()
    await process.run_to(end)
    return process


async def finishes_as_if_nothing_happened(process, place):
    await process.run_to(len(FLOW))
    engine, trades = Engine(), []
    for command in FLOW:
        engine.apply(command, NOW_NS, trades)
    assert process.journal.replica.engine.state_hash() == engine.state_hash()
    assert await place.rows(Execution) == sorted(trades, key=lambda t: (t.symbol, t.number))
    assert sum(row.event_type == OUTCOME for row in await place.rows(OutboxRow)) == len(FLOW)


async def breaks(place):
    return [(row.kind, row.subject) for row in await place.rows(Break)]


@pytest.mark.parametrize("end", [0, 60, 100, 250])
async def test_a_restart_goes_on_from_the_journal(place, end):
    await started(place, end)
    await finishes_as_if_nothing_happened(await Process(place).start(), place)
    blocks = await place.rows(Block)
    assert {block.epoch for block in blocks if block.first_seq > end} == {2}
    assert len(await place.rows(Snapshot)) >= 3
    assert await breaks(place) == []


async def refused_snapshots(place):
    process = await Process(place).start()
    commit = process.store.commit

    async def refusing(position, rows):
        if any(isinstance(row, Snapshot) for row in rows):
            raise RowRefused("it is too large")
        await commit(position, rows)

    process.store.commit = refusing
    return process


async def test_it_trades_on_when_the_store_refuses_each_snapshot(place):
    await finishes_as_if_nothing_happened(await refused_snapshots(place), place)
    assert await breaks(place) == [("damaged_snapshot", "0/1/unstored")]


async def test_a_snapshot_that_was_once_refused_still_has_a_break_when_it_is_damaged(place):
    await (await refused_snapshots(place)).run_to(120)
    await started(place, 160)
    (stored,) = await place.rows(Snapshot)
    await place.delete(stored)
    await Process(place).start()
    told = sorted(row.detail.partition(":")[0] for row in await place.rows(Break))
    assert told == ["snapshot 1 cannot be stored", "snapshot 1 is damaged"]


async def test_a_reload_in_the_middle_of_a_batch_loses_nothing(place):
    process = await started(place, 150)
    process.writer.submit(Waiting(Reconfigured()))
    await finishes_as_if_nothing_happened(process, place)


@pytest.mark.parametrize("harm", ["damaged", "missing"])
async def test_a_bad_snapshot_falls_back_to_the_one_before_and_opens_one_break(place, harm):
    await started(place, 250)
    await place.delete((await place.rows(Block))[0])  # so it cannot have started from nothing
    _, last = await place.rows(Snapshot)
    await place.delete(last)
    if harm == "damaged":
        await place.insert(replace(last, state=last.state[:-1] + b"?"))
    await Process(place).start()
    assert [row.seq for row in await place.rows(Snapshot)][-1] == 250
    await finishes_as_if_nothing_happened(await Process(place).start(), place)
    assert await breaks(place) == [("damaged_snapshot", "0/2")]


async def test_with_no_snapshot_left_a_running_writer_reloads_from_the_journal_alone(place):
    process = await started(place, 250)
    for snapshot in await place.rows(Snapshot):
        await place.delete(snapshot)
    await process.send(Reconfigured())
    await finishes_as_if_nothing_happened(process, place)
    assert await breaks(place) == [("damaged_snapshot", "0/1"), ("damaged_snapshot", "0/2")]


@pytest.mark.parametrize(
    ("kind", "which", "change", "told"),
    [
        (Block, -2, {"commands": b"\x90"}, "block 12 .* from command 221, does not match"),
        (Block, -2, {"time_ns": 1}, "block 12 .* does not match"),
        (Block, -2, None, "block 12 .* is missing"),
        (Block, -1, None, "block 13 .* is missing"),
        (Head, 0, {"hash": b"?"}, "does not end, at block 13"),
        (Head, 0, None, "goes on past block 0"),
    ],
    ids=["commands", "time", "gap", "truncated", "head", "no head"],
)
async def test_a_damaged_journal_stops_its_partition_alone_until_it_is_repaired(
    place, kind, which, change, told
):
    await started(place, 250)
    whole = (await place.rows(kind))[which]
    await place.delete(whole)
    if change:
        await place.insert(replace(whole, **change))
    process = Process(place)
    for _ in range(3):
        with pytest.raises(JournalDamaged, match=f"partition 0 is stopped: .*{told}.*Restore"):
            await process.start()
    assert not process.writer.active
    assert process.writer.position.epoch <= 2  # it does not keep taking the lease

    neighbour = await Process(place, partition=1).start()
    await neighbour.send(Enter("C", "a", 1, 1, 1), Enter("C", "b", -1, 1, 1))
    assert neighbour.journal.replica.engine.listings["C"].trades == 1

    if change:
        await place.delete(whole)
    await place.insert(whole)
    await finishes_as_if_nothing_happened(await process.start(), place)


async def follows(passive):
    for _ in range(2):  # its first try only connects
        with pytest.raises(Fenced):
            await passive.start()
    return passive.journal.replica.engine


async def test_a_passive_copy_follows_and_takes_over_and_the_old_writer_is_refused(place):
    active, passive = await Process(place).start(), Process(place, "two")
    for end in 60, 250:
        await active.run_to(end)
        engine = await follows(passive)
        assert engine.state_hash() == active.journal.replica.engine.state_hash()
    await Process(place, lease_ns=0).start()  # which leaves the lease run out
    await passive.start()
    assert passive.journal.replica.engine is engine
    assert passive.writer.position.epoch == 3

    said = len(active.published)
    with pytest.raises(Fenced):
        await active.run_to(300)
    assert len(active.published) == said
    await finishes_as_if_nothing_happened(passive, place)
    assert (await follows(active)).state_hash() == engine.state_hash()


async def test_a_promoted_copy_takes_no_snapshot_that_its_leader_has_just_taken(place):
    active, passive = await started(place, 20), Process(place, "two")
    await follows(passive)
    await active.run_to(220)
    await follows(passive)
    await active.store.close()
    await passive.start()
    assert [row.seq for row in await place.rows(Snapshot)] == [100, 200]


async def test_a_paused_writer_whose_lease_ran_out_cannot_trade(place):
    paused = await started(place, 150, lease_ns=0)
    successor = await Process(place, "two").start()
    with pytest.raises(Fenced):
        await paused.run_to(200)
    await finishes_as_if_nothing_happened(successor, place)


async def test_a_passive_copy_drops_a_history_that_a_restore_has_replaced(place):
    active, passive = await started(place, 40), Process(place, "two")
    (head,) = await place.rows(Head)
    await active.send(Enter("C", "lost", 1, 1, 1))
    await follows(passive)
    await place.delete((await place.rows(Block))[-1])
    await place.delete(head)
    await place.insert(head)
    restored = await started(place, 80)
    with pytest.raises(JournalDamaged):
        await passive.start()
    assert (await follows(passive)).state_hash() == restored.journal.replica.engine.state_hash()


@pytest.mark.parametrize("loses", ["request", "answer"])
@pytest.mark.parametrize("end", [40, 80], ids=["a block", "a block and a snapshot"])
async def test_a_commit_of_unknown_outcome_happens_once(place, loses, end):
    process = await started(place, end)
    process.store.loses, said = loses, len(process.published)
    with pytest.raises(StoreAway):
        await process.run_to(end + BATCH)
    assert len(process.published) == said
    await process.start()
    assert process.journal.replica.engine.seq == end + (BATCH if loses == "answer" else 0)
    await finishes_as_if_nothing_happened(process, place)


async def test_poison_is_set_aside_and_the_rest_of_its_batch_trades_once(place):
    process = await Process(place).start()
    answers = await process.send(
        Enter("C", "s", -1, 5, 10),
        Adopt("D", b"not a book"),  # the core raises
        Enter("C", "bad", 1, 3, 10, not_after_ns=1 << 64),  # it trades, and cannot be journalled
        Enter("C", "b", 1, 4, 10),
    )
    assert [answer.code for answer in answers[1:3]] == [Code.SET_ASIDE] * 2
    assert [(t.number, t.taker_id, t.quantity) for t in await place.rows(Execution)] == [
        (1, "b", 4)
    ]
    told = [
        r for row in process.published if row.event_type == OUTCOME for r in row.payload.reports
    ]
    assert [(r.news, r.why) for r in told if r.order_id == "bad"] == [("rejected", Why.SET_ASIDE)]
    assert [kind for kind, _ in await breaks(place)] == ["set_aside"] * 2
    again = await Process(place).start()
    assert again.journal.replica.engine.state_hash() == process.journal.replica.engine.state_hash()
