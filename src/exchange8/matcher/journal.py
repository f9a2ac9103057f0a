"""A store that keeps a partition as a journal and its snapshots, and follows them while passive.

It awaits nothing but the store beneath it, so the simulator runs this very code.
"""

import logging
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from typing import Protocol

from exchange8.domain.core import Key, Row
from exchange8.matcher.core.frozen import Damaged
from exchange8.matcher.core.matcher import SLOW, Recovered
from exchange8.matcher.core.replica import Applied, Replica
from exchange8.matcher.core.rows import Block, Execution, Head, Snapshot, serial
from exchange8.runtime.store import Position, RowRefused, Store, StoreAway, StoreError, Unreadable

log = logging.getLogger(__name__)

SNAPSHOT_EVERY = 100_000  # commands
_PAGE_BLOCKS = 200


class JournalDamaged(StoreError):
    """The partition cannot know its books, so it stays stopped."""


class Keeper(Protocol):
    """What renews the lease while the event loop is held."""

    def brace(self) -> None: ...

    def let_go(self) -> None: ...


class Journalled:
    def __init__(
        self,
        store: Store,
        partition: int,
        snapshot_every: int = SNAPSHOT_EVERY,
        keeper: Keeper | None = None,
    ) -> None:
        self._store = store
        self._keeper = keeper
        self._partition = partition
        self._snapshot_every = snapshot_every
        self.replica: Replica | None = None
        self.head = Head()
        # A core has had the replica, and may have applied what was not committed.
        self._lent = False
        self._damaged: dict[str, str] = {}  # every snapshot that it has had to pass over
        self._untold: dict[str, str] = {}  # the core takes them from here, to open their breaks
        self._snapshot_due = 0  # the seq at which it is

    async def take_over(self) -> Position:
        """A standby keeps asking, and so keeps up. One that cannot catch up takes no lease."""
        with suppress(StoreAway):  # a store connects as it takes over, and `load` catches up then
            await self._catch_up()
        return await self._store.take_over()

    async def load(self) -> list[Row]:
        rows, replica = await self._catch_up()
        self._lent = True
        self._untold = dict(self._damaged)  # the core may have opened breaks that were not stored
        return [*rows, Recovered(self._partition, replica.engine, self._untold)]

    async def fetch(self, keys: Collection[Key]) -> list[Row]:
        """The core has all of its books, and so asks for no row."""
        if self._keeper and SLOW in keys:
            self._keeper.brace()
        return []

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        """The commands, and all that they caused, are stored together or not at all."""
        replica = self.replica
        assert replica
        stored = [
            replica.seal(row, position.epoch) if type(row) is Applied else row for row in rows
        ]
        if replica.engine.seq < self._snapshot_due:
            await self._commit(position, stored, replica, self.head.snapshots)
            return
        if self._keeper:
            self._keeper.brace()
        number = self.head.snapshots + 1
        self._plan_snapshot(replica)
        try:
            await self._commit(position, [*stored, replica.snapshot(number)], replica, number)
        except (Unreadable, RowRefused) as error:  # the journal is the record, so trade on
            await self._commit(position, stored, replica, number - 1)
            # Named apart, since the next that is stored has this number, and may yet be damaged.
            why = f"cannot be stored: {error}. Each start replays more until it can"
            self._report(f"{number}/unstored", f"snapshot {number} {why}")

    async def _commit(
        self, position: Position, rows: list[Row], replica: Replica, snapshots: int
    ) -> None:
        head = self.head
        if (replica.blocks, snapshots) != (head.blocks, head.snapshots):
            head = Head(head.name, replica.blocks, replica.hash, snapshots)
            rows = [*rows, head]
        await self._store.commit(position, rows)
        self.head = head

    async def close(self) -> None:
        await self._store.close()

    async def _catch_up(self) -> tuple[list[Row], Replica]:
        rows = await self._store.load()
        was, self.head = self.head, _head_of(rows)
        snapped = self.head.snapshots > was.snapshots  # by the writer that it follows
        if self._lent or self.replica is None or self.replica.blocks > self.head.blocks:
            self.replica, self._lent, snapped = None, False, False
            self.replica = await self._from_snapshot()
        replica = self.replica
        try:
            async for _ in replay(self._store, replica, self.head):
                pass
            await self._check_end()
        except Damaged as error:
            if self._keeper:  # a passive copy that is past the damage can go on
                self._keeper.let_go()
            # The replica is kept, so that asking again is cheap, unless a restore has replaced
            # the history that it followed.
            with suppress(Unreadable):
                if (last := await self._block(replica.blocks)) and last.hash != replica.hash:
                    self.replica = None
            raise JournalDamaged(
                f"partition {self._partition} is stopped: {error}. Restore matcher.journal and "
                "journal_head from a backup or a replica; the partition then starts by itself"
            ) from None
        except StoreError:
            raise
        except Exception:  # it may have applied part of a block
            self.replica = None
            if self._keeper:
                self._keeper.let_go()
            raise
        if snapped:  # or its promotion would begin with another
            self._plan_snapshot(replica)
        return rows, replica

    async def _check_end(self) -> None:
        """A head that is lost or old must not pass for a shorter journal. A live one moves on."""
        head = self.head
        if await self._block(head.blocks + 1) and _head_of(await self._store.load()) == head:
            raise Damaged(
                f"its journal goes on past block {head.blocks}, where its head says it ends"
            )

    async def _block(self, number: int) -> Block | None:
        rows = await self._store.fetch([Key("block", serial(number))])
        return next((row for row in rows if isinstance(row, Block)), None)

    async def _from_snapshot(self) -> Replica:
        """The latest that is whole, or else the start of the journal."""
        replica, fell_back = Replica(), False
        for number in range(self.head.snapshots, 0, -1):
            try:
                replica = await read_snapshot(self._store, number)
                break
            except Damaged as error:
                instead = "The books were recovered from the snapshot before, and the journal"
                self._report(str(number), f"snapshot {number} is damaged: {error}. {instead}")
                fell_back = True
        self._plan_snapshot(replica)
        if fell_back:
            self._snapshot_due = 0
        return replica

    def _report(self, name: str, detail: str) -> None:
        self._damaged[name] = self._untold[name] = detail
        log.error("partition %d: %s", self._partition, detail)

    def _plan_snapshot(self, replica: Replica) -> None:
        """A large book waits longer, so that snapshots never cost more than the journal does."""
        engine = replica.engine
        self._snapshot_due = engine.seq + max(self._snapshot_every, engine.resting())


def _head_of(rows: list[Row]) -> Head:
    return next((row for row in rows if isinstance(row, Head)), Head())


async def read_snapshot(store: Store, number: int) -> Replica:
    try:
        rows = await store.fetch([Key("snapshot", serial(number))])
    except Unreadable as error:
        raise Damaged(str(error)) from None
    for row in rows:
        if isinstance(row, Snapshot):
            return Replica(row)
    raise Damaged("it is missing")


async def replay(store: Store, replica: Replica, head: Head) -> AsyncIterator[list[Execution]]:
    """Bring it to the head, giving each block's executions."""

    def damaged(how: object) -> Damaged:
        number, seq = replica.blocks + 1, replica.engine.seq + 1
        return Damaged(f"block {number} of its journal, from command {seq}, {how}")

    page = _PAGE_BLOCKS
    while replica.blocks < head.blocks:
        numbers = range(replica.blocks + 1, min(replica.blocks + page, head.blocks) + 1)
        try:
            rows = await store.fetch([Key("block", serial(number)) for number in numbers])
        except Unreadable as error:
            if page == 1:
                raise damaged(f"cannot be read ({error})") from None
            page = 1  # to find which it is
            continue
        blocks = {row.block: row for row in rows if isinstance(row, Block)}
        for number in numbers:
            if (block := blocks.get(serial(number))) is None:
                raise damaged("is missing")
            try:
                executions = replica.replay(block)
            except Damaged as error:
                raise damaged(error) from None
            yield executions
    if (replica.blocks, replica.hash) != (head.blocks, head.hash):
        raise Damaged(f"its journal does not end, at block {head.blocks}, as its head says")
