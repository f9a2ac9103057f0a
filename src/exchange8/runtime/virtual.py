"""Writers and their FIX links on a virtual clock: the same loop and bytes, and no waiting."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from itertools import count
from typing import Any, Generic, TypeVar

from exchange8.domain.config import Limits
from exchange8.domain.core import Core, Dial, Outgoing, Send
from exchange8.domain.errors import Refusal
from exchange8.fix.events import Connected, Disconnected, LinkEvent, Received
from exchange8.fix.framing import Framer
from exchange8.runtime.memory_store import MemoryPartition, MemoryStore
from exchange8.runtime.tables import Schema
from exchange8.runtime.writer import Waiting, Writer

In = TypeVar("In")
T = TypeVar("T")

_MOST_STEPS_AT_ONE_TIME = 100_000


def at_once(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, such as a writer's step over a store in memory."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("it waited for something, and a virtual clock has nothing to wait for")


class World:
    """The clock, and everything that is going to happen, in order."""

    def __init__(self, now_ns: int) -> None:
        self.now_ns = now_ns
        self.ids = count(1)
        self._agenda: list[tuple[int, int, Callable[[], object]]] = []

    def clock(self) -> int:
        return self.now_ns

    def at(self, time_ns: int, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (max(time_ns, self.now_ns), next(self.ids), action))

    def run_until(self, time_ns: int) -> None:
        steps = 0
        while self._agenda and self._agenda[0][0] <= time_ns:
            due_ns, _, action = heapq.heappop(self._agenda)
            steps = steps + 1 if due_ns == self.now_ns else 0
            if steps > _MOST_STEPS_AT_ONE_TIME:
                raise RuntimeError("the writers keep each other busy and time never passes")
            self.now_ns = due_ns
            action()
        self.now_ns = max(self.now_ns, time_ns)


class Station(ABC):
    """Holds one writer's ends of links."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.ends: dict[int, End] = {}
        self.wanted: dict[str, bool] = {}  # by session: whether its core wants it dialled

    @abstractmethod
    def tell(self, item: LinkEvent) -> None: ...

    def release(self, sends: Sequence[Outgoing]) -> None:
        for send in sends:
            if isinstance(send, Dial):
                self.wanted[send.session] = send.wanted
            elif end := self.ends.get(send.link):
                end.write(send.data) if isinstance(send, Send) else end.close()

    def close_all(self) -> None:
        for end in list(self.ends.values()):
            end.close()


class Host(Station, Generic[In]):
    """One writer in a world, with its store and its ends of links."""

    def __init__(
        self, world: World, schema: Schema, new_core: Callable[[], Core[In | LinkEvent]]
    ) -> None:
        super().__init__(world)
        self.data = MemoryPartition(schema)
        self.writer = Writer(new_core, MemoryStore(self.data, world.clock), self, world.clock)
        self._step_ns: int | None = None

    def start(self) -> None:
        """Also a restart: whatever was not committed is forgotten, and every link drops."""
        self.writer.stand_down()
        at_once(self.writer.recover())
        self.wake()

    def tell(self, item: In | LinkEvent) -> None:
        if self.writer.active:
            self.writer.submit(Waiting(item))
            self.wake()

    def ask(self, item: In) -> object:
        """Apply an input now and return its answer."""
        answers: list[object] = []
        self.writer.submit(Waiting(item, answers.append))
        while not answers:
            self._step()
        if isinstance(answers[0], Refusal):
            raise answers[0]
        return answers[0]

    def wake(self) -> None:
        self._step_at(self.world.now_ns)

    def _step_at(self, time_ns: int) -> None:
        if self._step_ns is None or time_ns < self._step_ns:
            self._step_ns = time_ns
            self.world.at(time_ns, partial(self._step_if_due, time_ns))

    def _step_if_due(self, time_ns: int) -> None:
        if self._step_ns == time_ns:
            self._step_ns = None
            if self.writer.active:
                self._step()

    def _step(self) -> None:
        at_once(self.writer.step())
        if self.writer.backlog:
            self.wake()
        elif self.writer.deadline_ns is not None:
            self._step_at(self.writer.deadline_ns)


class End:
    """One end of a link. Like TCP, it delivers in order, and a close comes after the bytes."""

    peer: "End"

    def __init__(self, host: Station, latency_ns: int) -> None:
        self.id = next(host.world.ids)
        self._host = host
        self._latency_ns = latency_ns
        self._framer = Framer(Limits().fix_message_bytes)
        host.ends[self.id] = self

    def write(self, data: bytes) -> None:
        self._send(partial(self.peer.receive, data))

    def close(self) -> None:
        if self._host.ends.pop(self.id, None):
            self._host.tell(Disconnected(self.id, "the connection closed"))
            self._send(self.peer.close)

    def receive(self, data: bytes) -> None:
        if self.id in self._host.ends:
            for message in self._framer.feed(data):
                self._host.tell(Received(self.id, message))

    def _send(self, arrival: Callable[[], None]) -> None:
        self._host.world.at(self._host.world.now_ns + self._latency_ns, arrival)


def connect(initiator: Host[Any], session: str, acceptor: Host[Any], latency_ns: int = 0) -> End:
    """Open a link, and return the initiator's end."""
    ours, theirs = End(initiator, latency_ns), End(acceptor, latency_ns)
    ours.peer, theirs.peer = theirs, ours
    acceptor.tell(Connected(theirs.id))
    initiator.tell(Connected(ours.id, session))
    return ours
