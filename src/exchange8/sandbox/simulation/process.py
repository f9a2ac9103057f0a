"""A node's process on the virtual clock. It can be killed or frozen wherever it waits."""

from collections.abc import Callable, Collection, Coroutine, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from exchange8.domain.core import Key, Outgoing, Row
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import SetHalt
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import MILLISECOND, SECOND
from exchange8.feeds.stream import FeedStream
from exchange8.fix.events import LinkEvent
from exchange8.router.core.reference import Reference
from exchange8.router.core.router import Input
from exchange8.router.core.rows import Leg
from exchange8.router.core.sessions import router_core
from exchange8.runtime.memory_store import MemoryPartition, MemoryStore
from exchange8.runtime.service import LEASE_NS
from exchange8.runtime.store import Position, StoreAway, StoreError
from exchange8.runtime.virtual import Station, at_once
from exchange8.runtime.writer import Reply, Waiting, Writer
from exchange8.sandbox.simulation.faults import Fate, Fault

OnCommit = Callable[["Process", Position, Sequence[Row]], None]

_RETRY_NS = 200 * MILLISECOND


class Sleep(NamedTuple):
    until_ns: int
    lightly: bool = False  # any input ends it

    def __await__(self) -> Generator["Sleep", None, None]:
        yield self


class Killed(BaseException):
    """Not an Exception, so that nothing in the writer can catch it, just like SIGKILL."""


class Process(Station):
    """One life of one node: the real writer and core, with its own quotes and sockets."""

    def __init__(
        self,
        name: str,
        fate: Fate,
        reference: Reference,
        data: MemoryPartition,
        on_commit: OnCommit,
        on_death: Callable[["Process"], None],
    ) -> None:
        super().__init__(fate.world)
        self.name, self.alive = name, True
        self._fate, self._on_death = fate, on_death
        config = reference.config
        board = QuoteBoard(reference.instruments, config.routing.quote_max_age_ms * MILLISECOND)
        board.on_change = self._wake
        self.streams = {
            feed.mic: FeedStream(feed, config.limits, board, partial(self._on_status, feed.name))
            for feed in config.feeds
        }
        memory = MemoryStore(data, self.world.clock, name, LEASE_NS)
        store = RoughStore(memory, self, fate, partial(on_commit, self))
        core = partial(router_core, reference, board)
        self.writer: Writer[Input | LinkEvent] = Writer(core, store, self, self.world.clock)
        self._halts: list[SetHalt] = []  # heard while the writer was not running
        self._frozen_work: list[Callable[[], object]] | None = None
        self._sleep: Sleep | None = Sleep(0)
        self._woken = False
        self._life: Coroutine[Sleep, None, None] = self._live()
        fate.after(0, partial(self._end_sleep, self._sleep))

    @property
    def is_working(self) -> bool:
        return self.alive and self.writer.active and self._frozen_work is None

    def when_able(self, work: Callable[[], object]) -> None:
        """What reaches a frozen process waits in its sockets."""
        if self._frozen_work is not None:
            self._frozen_work.append(work)
        elif self.alive:
            work()

    def tell(self, item: Input | LinkEvent) -> None:
        self.ask(item, lambda _: None)

    def ask(self, item: Input | LinkEvent, reply: Reply) -> None:
        def submit() -> None:
            try:
                self.writer.submit(Waiting(item, reply))
            except Refusal as refusal:
                reply(refusal)
            self._wake()

        self.when_able(submit) if self.alive else reply(Refusal(Code.UNAVAILABLE, "it is dead"))

    def kill(self, fault: Fault) -> None:
        if self.alive:
            self._fate.inject(fault)
            self.alive, self._frozen_work, self._sleep = False, None, None
            self.writer.stand_down()
            self._on_death(self)

    def freeze(self) -> None:
        if self.is_working:
            span_ns = self._fate.ms(100, 7000)
            self._fate.inject(Fault.PAUSE, lasts_ns=span_ns)
            self._frozen_work = []
            self._fate.after(span_ns, self._thaw)

    def close(self) -> None:
        self._life.close()

    def release(self, sends: Sequence[Outgoing]) -> None:
        if not self._fate.strikes(Fault.CRASH_AFTER_SEND, 0.002):
            super().release(sends)
            return
        super().release(sends[: self._fate.dice.randint(1, len(sends))])
        self.kill(Fault.CRASH_AFTER_SEND)
        raise Killed

    async def _live(self) -> None:
        """What `WriterService` does on the event loop."""
        while True:
            with suppress(StoreError):
                await self.writer.recover()
                self._fate.note(
                    "", f"{self.name} takes over, in epoch {self.writer.position.epoch}"
                )
                for halt in self._halts:
                    self.tell(halt)
                self._halts.clear()
                await self._serve()
            self.writer.stand_down()
            await Sleep(self.world.now_ns + _RETRY_NS)

    async def _serve(self) -> None:
        writer, renew_ns = self.writer, self.world.now_ns + SECOND
        while True:
            batch, started_ns, self._woken = writer.position.batch, self.world.now_ns, False
            await writer.step(renew_lease=started_ns >= renew_ns)
            if writer.position.batch != batch:
                renew_ns = started_ns + SECOND
            busy = writer.backlog or self._woken
            await Sleep(0 if busy else min(renew_ns, writer.deadline_ns or renew_ns), lightly=True)

    def _wake(self) -> None:
        self._woken = True
        if self._sleep and self._sleep.lightly:
            self._sleep = Sleep(0)
            self._fate.after(0, partial(self._end_sleep, self._sleep))

    def _end_sleep(self, sleep: Sleep) -> None:
        if sleep is self._sleep:
            self.when_able(partial(self._resume, sleep))

    def _resume(self, sleep: Sleep) -> None:
        if sleep is self._sleep:
            self._sleep = None
            with suppress(Killed):
                self._sleep = self._life.send(None)
                self.world.at(self._sleep.until_ns, partial(self._end_sleep, self._sleep))

    def _thaw(self) -> None:
        work, self._frozen_work = self._frozen_work or [], None
        self._fate.thawed_ns.add(self.world.now_ns)
        for each in work:
            self.when_able(each)

    def _on_status(self, feed: str, symbol: str, halted: bool) -> None:
        halt = SetHalt(symbol, halted, feed)
        self.tell(halt) if self.writer.active else self._halts.append(halt)


class RoughStore:
    """Calls take time, so batches form; and a fault may fall on either side of a commit."""

    def __init__(
        self,
        store: MemoryStore,
        process: Process,
        fate: Fate,
        on_commit: Callable[[Position, Sequence[Row]], None],
    ) -> None:
        self._store = store
        self._process = process
        self._fate = fate
        self._on_commit = on_commit

    async def take_over(self) -> Position:
        await self._travel()
        return await self._store.take_over()

    async def load(self) -> list[Row]:
        await self._travel()
        return await self._store.load()

    async def fetch(self, keys: Collection[Key]) -> list[Row]:
        await self._travel()
        return await self._store.fetch(keys)

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        fate = self._fate
        # The commits that carry a leg are the ones worth breaking.
        chance = 0.002 if any(type(row) is Leg for row in rows) else 0.0002
        self._maybe_die(Fault.CRASH_BEFORE_COMMIT, chance)
        if fate.strikes(Fault.CRASH_DURING_COMMIT, chance):
            self._land_late(position, rows)
            self._die(Fault.CRASH_DURING_COMMIT)
        if fate.strikes(Fault.COMMIT_UNKNOWN, chance):
            fate.inject(Fault.COMMIT_UNKNOWN)
            if fate.dice.random() < 0.7:
                self._land_late(position, rows)
            raise StoreAway("the connection was lost")
        if fate.strikes(Fault.PAUSE, chance / 2):
            self._process.freeze()
        await self._travel()
        self._land(position, rows)
        self._maybe_die(Fault.CRASH_AFTER_COMMIT, chance)
        if fate.strikes(Fault.PAUSE, chance / 2):
            self._process.freeze()
        await self._travel()

    async def close(self) -> None:
        await self._store.close()

    def _land(self, position: Position, rows: Sequence[Row]) -> None:
        try:
            at_once(self._store.commit(position, rows))
        except StoreError as error:
            self._fate.paths[f"commit_{type(error).__name__.lower()}"] += 1
            raise
        self._on_commit(position, rows)

    def _land_late(self, position: Position, rows: Sequence[Row]) -> None:
        """It was on its way, and arrives before the next takeover or after it."""

        def land() -> None:
            with suppress(StoreError):
                self._land(position, rows)

        self._fate.after(self._fate.dice.choice((0, self._fate.ms(1, 600))), land)

    def _maybe_die(self, fault: Fault, chance: float) -> None:
        if self._fate.strikes(fault, chance):
            self._die(fault)

    def _die(self, fault: Fault) -> None:
        self._process.kill(fault)
        raise Killed

    def _travel(self) -> Sleep:
        return Sleep(self._fate.world.now_ns + self._fate.ms(0.05, 0.5))
