"""What a cancel costs among a million resting orders, and among a thousand."""

import random
from statistics import median

import uvloop

from bench.matcher_flow import CENT, LOT
from bench.matcher_partition import as_rows, clock, committed, partition
from bench.timing import percentile, show, verdict
from exchange8.domain.home_book import Enter, Withdraw
from exchange8.matcher.core.book import Book
from exchange8.runtime.backlog import MAX_BATCH

FEW, MANY = 1000, 1_000_000
CANCELS = 20_000
SAME = 1.5  # the most times dearer that still counts as the same


class Ids:
    """The least that any book must do for a cancel: find the order by its id, and forget it."""

    def __init__(self):
        self._leaves = {}

    def rest(self, name, sign, price, quantity):
        self._leaves[name] = quantity

    def cancel(self, name):
        return self._leaves.pop(name)


def _sign_and_price(dice):
    sign = dice.choice((1, -1))
    return sign, (50_000 - sign * dice.randint(1, 50)) * CENT


def _in_the_book_ns(books, resting, own_prices=False):
    """The median for an order just entered, and then for any order, taken at random."""
    dice = random.Random(1)
    orders = [(book, f"X{n}") for book in books for n in range(resting)]

    def rest(book, name):
        terms = (1, (1 + int(name[1:])) * CENT) if own_prices else _sign_and_price(dice)
        book.rest(name, *terms, LOT)

    def cancel(book, name):
        start = clock()
        book.cancel(name)
        return clock() - start

    for order in orders:
        rest(*order)
    fresh, any_order = [], []
    for _ in range(CANCELS):
        order = dice.choice(orders)
        any_order.append(cancel(*order))
        rest(*order)
        fresh.append(cancel(*order))
        rest(*order)
    return [1000 * percentile(samples, 50) for samples in (fresh, any_order)]


async def _journalled_ns(url, resting):
    """The median for orders taken at random, and the longest that any batch took.

    The batches are full, so that the commit hides as little as it can.
    """
    dice, batches_ns = random.Random(1), []

    def enter(number):
        sign, price = _sign_and_price(dice)
        return Enter("AAPL", f"X{number}", sign, LOT, price)

    async with partition(url, f"resting{resting}") as it:

        async def commit(commands):
            rows = as_rows(commands, len(it.done_ns))
            start = clock()
            assert it.offer(rows)
            await committed(it, rows[-1].seq)
            batches_ns.append(clock() - start)
            return batches_ns[-1] / len(rows)

        for first in range(0, resting, MAX_BATCH):
            await commit(map(enter, range(first, first + MAX_BATCH)))
        engine, cancels_ns = it.store.replica.engine, []
        for _ in range(CANCELS // MAX_BATCH):
            numbers = dice.sample(range(resting), MAX_BATCH)
            cancels_ns.append(await commit(Withdraw("AAPL", f"X{n}") for n in numbers))
            assert engine.resting() == resting - MAX_BATCH
            await commit(map(enter, numbers))
    return median(cancels_ns), max(batches_ns)


def _show_ratio(label, ratio):
    show(label, f"{ratio:9.2f} times   target {SAME}: {verdict(ratio <= SAME)}")


def run(url):
    print("\nA cancel of any order, journalled, at the median")
    each_ns = {}
    for resting in FEW, MANY:  # not by turns: a large book's scattered heap would slow the small
        each_ns[resting], longest_ns = uvloop.run(_journalled_ns(url, resting))
        longest = f"the longest batch, snapshots included: {longest_ns / 1e6:.0f} ms"
        show(f"{resting:,} resting", f"{each_ns[resting]:9.0f} ns   {longest}")
    _show_ratio("against 1,000 resting", each_ns[MANY] / each_ns[FEW])

    # Any order among a million is out of the processor's cache, whatever holds it. The baseline
    # fills as much memory with small books, and so tells that cost from the cost of a large one.
    small, large = _in_the_book_ns([Book()], FEW), _in_the_book_ns([Book()], MANY)
    spread = _in_the_book_ns([Book() for _ in range(MANY // FEW)], FEW)
    print(f"\n{'The same in the book alone':<46} {'just entered':>14} {'any order':>12}")
    for label, (fresh, any_order) in (
        ("1,000 resting", small),
        ("1,000,000 resting", large),
        ("1,000, each at its own price", _in_the_book_ns([Book()], FEW, own_prices=True)),
        ("1,000,000, each at its own price", _in_the_book_ns([Book()], MANY, own_prices=True)),
        ("  baseline: 1,000 books of 1,000", spread),
        ("  baseline: only a dict of 1,000 ids", _in_the_book_ns([Ids()], FEW)),
        ("  baseline: only a dict of 1,000,000", _in_the_book_ns([Ids()], MANY)),
    ):
        show(label, f"{fresh:9.0f} ns {any_order:9.0f} ns")
    _show_ratio("just entered, against 1,000 resting", large[0] / small[0])
    _show_ratio("any order, against 1,000 resting", large[1] / small[1])
    _show_ratio("any order, against the baseline", large[1] / spread[1])
