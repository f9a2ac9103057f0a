"""What waits for a writer: which of it goes into the next batch, and what is refused.

Work is shed only before it is accepted, so new work has a lane of its own. It enters a batch a
little at a time, and not at all while another writer is behind with what this one has accepted.
Everything else passes it, so a cancel or a fill waits for a few small batches, whatever the load.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import count
from math import inf
from typing import Generic, NamedTuple, TypeVar

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import MILLISECOND

T = TypeVar("T")

MAX_BATCH = 500
NEW_IN_A_BATCH = 64  # enough to share a commit's cost. Each brings several more inputs in its wake
ALWAYS_WELCOME = 500  # so many may wait however slow we are, so that one stall refuses nobody
_NO_CROWD = min(MAX_BATCH, ALWAYS_WELCOME)


class _New(NamedTuple, Generic[T]):
    entry: T
    order_id: str | None
    after: int  # how many of the other inputs had come before it


class Backlog(Generic[T]):
    def __init__(self, clock: Callable[[], int], most: int, patience_ms: int) -> None:
        self.most = most
        self.brakes: list[Callable[[], bool]] = []  # each says whether new work must wait
        self._clock = clock
        self._patience_ms = patience_ms
        self._queue: deque[T] = deque()
        self._came = self._went = 0  # to the queue, and from it
        self._lane = OrderedDict[int, _New[T]]()  # by ticket, so that any one can leave at once
        self._tickets = count()
        self._orders: dict[str | None, deque[int]] = {}  # their tickets, of those in the lane
        self._pace: deque[tuple[int, int]] = deque()  # when new work was lately taken, and how much
        self._paced = 0  # the sum of that
        self._messages: deque[int] = deque()  # the places in the queue of all but writers' facts
        self._lane_stands = _Spell(patience_ms)
        self._queue_stands = _Spell(patience_ms)
        self._braked = _Spell(patience_ms)
        self._pressed = self._flooded = False  # the first is so while any of those spells lasts
        self._crowded_ns = self._stood_ns = -inf

    def __len__(self) -> int:
        return len(self._queue) + len(self._lane)

    @property
    def ready(self) -> int:
        """New work counts only as far as the next batch would take it."""
        if not self._lane or self._must_wait():
            return len(self._queue)
        return len(self._queue) + min(len(self._lane), NEW_IN_A_BATCH)

    @property
    def overloaded(self) -> bool:
        """For new work that cannot wait in the lane, since it has a place in a FIX session."""
        return self._flooded or len(self) >= self.most

    def add(self, entry: T, order_id: str | None, is_fact: bool, first: bool) -> None:
        """It is never refused, and it never passes new work for its own order."""
        if order_id and order_id in self._orders:
            self._promote(order_id)
            first = False
        if first:
            self._queue.appendleft(entry)
            self._went -= 1
        else:
            self._queue.append(entry)
            self._came += 1
            if not is_fact:
                self._messages.append(self._came)

    def add_new(self, entry: T, order_id: str | None) -> None:
        if len(self) >= self.most:
            why = f"{self.most} requests are waiting, which is the limit waiting_work"
            raise Refusal(Code.OVERLOADED, why)
        if self._is_too_slow():
            raise self.too_slow()
        self._lane[ticket := next(self._tickets)] = _New(entry, order_id, self._came)
        self._orders.setdefault(order_id, deque()).append(ticket)

    def too_slow(self) -> Refusal:
        why = f"new work would wait for more than {self._patience_ms} ms, the limit waiting_ms"
        return Refusal(Code.OVERLOADED, why, str(self._patience_ms))

    def take(self) -> tuple[list[T], list[T]]:
        """The next batch, in the order of arrival, and the new work that is to wait no longer."""
        lane, braked = self._lane, self._must_wait()
        if not (lane or braked or self._pressed) and len(self._queue) <= _NO_CROWD:
            # The usual case, with nothing to time. The rest would be a tenth of a FIX round trip.
            batch, self._went = list(self._queue), self._came
            self._queue.clear()
            self._messages.clear()
            return batch, []
        batch, now_ns, new = [], self._clock(), 0
        while lane and not braked and new < NEW_IN_A_BATCH:
            self._move(next(iter(lane.values())).after - self._went, batch)
            if len(batch) == MAX_BATCH:
                break
            batch.append(self._leave_lane())
            new += 1
        self._move(MAX_BATCH, batch)
        self._note(now_ns, new, braked)
        shed = len(lane) if self._braked.is_long(now_ns) else 0
        return batch, [self._leave_lane() for _ in range(shed)]

    def clear(self) -> list[T]:
        entries = [*self._queue, *(self._leave_lane() for _ in range(len(self._lane)))]
        self._queue.clear()
        self._went = self._came
        self._note(self._clock(), 0, False)
        return entries

    def _must_wait(self) -> bool:
        return bool(self.brakes) and any(brake() for brake in self.brakes)

    def _is_too_slow(self) -> bool:
        """A burst may wait. A lane that stands may hold only what we get through in the time."""
        now_ns = self._clock()
        if self._braked.is_long(now_ns) and self._must_wait():
            return True
        if len(self._lane) < ALWAYS_WELCOME or not self._lane_stands.is_long(now_ns):
            return False
        self._forget_pace(now_ns)
        return len(self._lane) >= self._paced

    def _note(self, now_ns: int, new: int, braked: bool) -> None:
        if new:
            self._pace.append((now_ns, new))
            self._paced += new
            self._forget_pace(now_ns)
        self._lane_stands.note(bool(self._lane), now_ns)
        self._queue_stands.note(bool(self._queue), now_ns)
        self._braked.note(braked, now_ns)
        self._pressed = bool(self._lane or self._queue or braked)
        self._flooded = self._crowd_stands(now_ns) or self._braked.is_long(now_ns)

    def _crowd_stands(self, now_ns: int) -> bool:
        """Sockets are read by turns, so a flood of messages is not in the queue at every batch."""
        messages, lately_ns = self._messages, 2 * self._patience_ms * MILLISECOND
        if len(messages) > ALWAYS_WELCOME:
            self._crowded_ns = now_ns
        while messages and messages[0] <= self._went:
            messages.popleft()
        if not (self._queue and 0 <= now_ns - self._crowded_ns <= lately_ns):
            return False
        # A flood that has only just been drained is not taken for a new burst.
        stands = 0 <= now_ns - self._stood_ns <= lately_ns or self._queue_stands.is_long(now_ns)
        if stands:
            self._stood_ns = now_ns
        return stands

    def _forget_pace(self, now_ns: int) -> None:
        pace, within_ns = self._pace, self._patience_ms * MILLISECOND
        while pace and not 0 <= now_ns - pace[0][0] <= within_ns:  # the clock can step back
            self._paced -= pace.popleft()[1]

    def _move(self, most: int, batch: list[T]) -> None:
        if (moved := min(most, len(self._queue), MAX_BATCH - len(batch))) > 0:
            next_one = self._queue.popleft
            batch += [next_one() for _ in range(moved)]
            self._went += moved

    def _leave_lane(self) -> T:
        _, (entry, order_id, _) = self._lane.popitem(last=False)
        self._orders[order_id].popleft()
        if not self._orders[order_id]:
            del self._orders[order_id]
        return entry

    def _promote(self, order_id: str) -> None:
        tickets = self._orders.pop(order_id)
        self._queue += (self._lane.pop(ticket).entry for ticket in tickets)
        self._came += len(tickets)


class _Spell:
    """How long something has been so, at every batch."""

    def __init__(self, long_ms: int) -> None:
        self._long_ns = long_ms * MILLISECOND
        self._since_ns: int | None = None

    def note(self, is_so: bool, now_ns: int) -> None:
        if not is_so:
            self._since_ns = None
        elif self._since_ns is None or now_ns < self._since_ns:
            self._since_ns = now_ns

    def is_long(self, now_ns: int) -> bool:
        return self._since_ns is not None and now_ns - self._since_ns > self._long_ns
