"""What a writer takes next, and what it refuses, on a clock that the test moves."""

from contextlib import suppress
from itertools import count

import pytest

from exchange8.domain.errors import Refusal
from exchange8.domain.units import MILLISECOND
from exchange8.runtime.backlog import ALWAYS_WELCOME, MAX_BATCH, NEW_IN_A_BATCH, Backlog

PATIENCE_MS = 500


class Door:
    def __init__(self):
        self.now_ms, self.braked, self.shed = 0, False, []
        self.backlog = Backlog(lambda: self.now_ms * MILLISECOND, 10_000, PATIENCE_MS)
        self.backlog.brakes.append(lambda: self.braked)
        self._numbers = count()

    def offer(self, orders):
        """Returns those that may wait."""
        waiting = []
        for _ in range(orders):
            with suppress(Refusal):
                self.backlog.add_new(number := next(self._numbers), f"O{number}")
                waiting.append(number)
        return waiting

    def tell(self, *entries, order_id=None, is_fact=False, first=False):
        for entry in entries:
            self.backlog.add(entry, order_id, is_fact, first)

    def batch(self, after_ms=0):
        self.now_ms += after_ms
        batch, shed = self.backlog.take()
        self.shed += shed
        return batch


@pytest.fixture
def door():
    return Door()


def test_without_a_crowd_everything_keeps_its_order(door):
    door.tell("halt")
    door.offer(2)
    door.tell("fill")
    door.offer(1)
    door.tell("timer", first=True)
    assert door.batch() == ["timer", "halt", 0, 1, "fill", 2]
    assert (len(door.backlog), door.backlog.ready) == (0, 0)


def test_a_cancel_and_a_fill_pass_a_crowd_of_new_work(door):
    door.offer(5000)
    door.tell("cancel", "fill")
    assert door.backlog.ready == NEW_IN_A_BATCH + 2  # so no venue's socket stops being read
    assert door.batch() == [*range(NEW_IN_A_BATCH), "cancel", "fill"]


def test_new_work_passes_nothing(door):
    door.tell(*["fill"] * MAX_BATCH, "kill switch")
    door.offer(1)
    door.tell("cancel")
    assert door.batch() == ["fill"] * MAX_BATCH
    assert door.batch() == ["kill switch", 0, "cancel"]


@pytest.mark.parametrize("first", [False, True])
def test_a_cancel_never_passes_its_own_order_or_that_ones_replace(door, first):
    door.offer(1000)
    door.backlog.add_new("replace", "O900")
    door.tell("cancel", order_id="O900", first=first)
    assert door.batch()[NEW_IN_A_BATCH:] == [900, "replace", "cancel"]
    rest = [entry for _ in range(20) for entry in door.batch()]
    assert rest == [n for n in range(NEW_IN_A_BATCH, 1000) if n != 900]


def test_cancelling_a_full_lane_looks_at_each_order_only_a_few_times(door):
    class Id(str):
        compared = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Id.compared += 1
            return str.__eq__(self, other)

    orders = range(1000)
    for n in orders:
        door.backlog.add_new(n, Id(f"O{n}"))
    for n in reversed(orders):
        door.tell(f"cancel {n}", order_id=Id(f"O{n}"))
    taken = [entry for _ in range(4) for entry in door.batch()]
    assert taken == [entry for n in reversed(orders) for entry in (n, f"cancel {n}")]
    assert Id.compared <= 2 * len(orders)


def test_three_times_the_work_waits_no_longer_for_lasting_and_is_all_taken_once_it_eases(door):
    came_ms, waits_ms = {}, []
    for _ in range(400):
        came_ms |= dict.fromkeys(door.offer(3 * NEW_IN_A_BATCH), door.now_ms)
        batch = door.batch(after_ms=25)
        assert len(batch) == NEW_IN_A_BATCH
        waits_ms.append(door.now_ms - came_ms[batch[0]])
    assert max(waits_ms) <= 3 * PATIENCE_MS  # the first burst is given the benefit of the doubt
    assert max(waits_ms[200:]) <= PATIENCE_MS + 25

    for _ in range(50):
        assert len(door.offer(NEW_IN_A_BATCH // 2)) == NEW_IN_A_BATCH // 2
        door.batch(after_ms=25)
    assert (len(door.backlog), door.shed) == (0, [])


def test_a_stall_refuses_none_of_a_few(door):
    door.offer(2 * NEW_IN_A_BATCH)
    door.batch()
    door.now_ms += 60_000
    assert len(door.offer(1000)) == ALWAYS_WELCOME - NEW_IN_A_BATCH


def test_new_work_waits_for_a_brake_and_is_refused_if_that_stays_on(door):
    door.braked = True
    door.offer(2)
    door.tell("cancel")
    assert (door.batch(), door.backlog.ready) == (["cancel"], 0)
    door.braked = False
    assert door.batch(after_ms=PATIENCE_MS) == [0, 1]

    door.braked = True
    door.offer(2)
    assert (door.batch(), door.backlog.overloaded) == ([], False)
    assert (door.batch(after_ms=PATIENCE_MS + 1), door.shed) == ([], [2, 3])
    assert (door.offer(1), door.backlog.overloaded) == ([], True)
    door.braked = False
    assert (door.offer(1), door.batch(), door.backlog.overloaded) == ([5], [5], False)


@pytest.mark.parametrize("is_fact", [False, True])
def test_a_queue_that_stands_sheds_fix_orders_unless_it_is_of_other_writers_facts(door, is_fact):
    door.tell(*range(3 * MAX_BATCH), is_fact=is_fact)
    door.batch()
    assert not door.backlog.overloaded
    door.batch(after_ms=PATIENCE_MS + 1)
    assert door.backlog.overloaded != is_fact
    door.batch()
    assert not door.backlog.overloaded


def test_a_client_that_waits_for_its_answers_is_never_shed_however_busy_it_keeps_us(door):
    door.tell(*range(MAX_BATCH), is_fact=True)
    for _ in range(100):
        door.tell(*range(MAX_BATCH // 4))
        door.tell(*range(3 * MAX_BATCH // 4), is_fact=True)
        door.batch(after_ms=100)
        assert not door.backlog.overloaded


def test_a_flood_that_comes_straight_back_is_shed_at_once_and_a_later_burst_is_not(door):
    def burst(after_ms):
        door.tell(*range(3 * MAX_BATCH))
        door.batch(after_ms)
        at_once = door.backlog.overloaded
        door.batch(after_ms=PATIENCE_MS + 1)
        door.batch()
        return at_once

    assert [burst(0), burst(PATIENCE_MS), burst(3 * PATIENCE_MS)] == [False, True, False]


def test_clearing_gives_back_everything_and_forgets_the_crowd(door):
    door.tell("fill")
    door.offer(1)
    assert door.backlog.clear() == ["fill", 0]
    door.offer(1)
    door.tell("cancel", order_id="O0")
    assert door.batch() == [1, "cancel"]
