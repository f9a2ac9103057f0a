"""The book with no rules, journal or database around it."""

import time
from heapq import heappop, heappush

from bench.timing import verdict
from exchange8.domain.home_book import Amend, Enter, Lasts
from exchange8.matcher.core.book import Book
from exchange8.matcher.core.engine import Engine


def report_rate(label, rate, target=None):
    line = f"  {label:<46} {rate:11,.0f} a second"
    print(line + (f"   target {target:,}: {verdict(rate >= target)}" if target else ""))


class HeapBook:
    """The textbook one: two heaps, and a cancel only marks its order. It knows no depth."""

    def __init__(self):
        self._heaps, self._leaves, self._arrivals = {1: [], -1: []}, {}, 0

    def submit(self, name, sign, price, quantity):
        fills = self.take(sign, price, quantity)
        for _, traded in fills:
            quantity -= traded
        if quantity:
            self._leaves[name] = quantity
            self._arrivals += 1
            heappush(self._heaps[sign], (-sign * price, self._arrivals, name))

    def take(self, sign, price, quantity):
        heap, fills = self._heaps[-sign], []
        while quantity and heap and heap[0][0] <= sign * price:
            name = heap[0][2]
            if traded := min(quantity, self._leaves.get(name, 0)):
                fills.append((name, traded))
                quantity -= traded
                self.reduce(name, traded)
            if name not in self._leaves:
                heappop(heap)
        return fills

    def cancel(self, name):
        self._leaves.pop(name, None)

    def reduce(self, name, by):
        if (leaves := self._leaves.pop(name, 0) - by) > 0:
            self._leaves[name] = leaves


def _calls(book, commands):
    totals = {}
    for c in commands:
        if type(c) is Enter and c.lasts is Lasts.IOC:
            yield book.take, (c.sign, c.price, c.quantity)
        elif type(c) is Enter:
            totals[c.order_id] = c.quantity
            yield book.submit, (c.order_id, c.sign, c.price, c.quantity)
        elif type(c) is Amend:
            yield book.reduce, (c.order_id, totals.get(c.order_id, c.quantity) - c.quantity)
            totals[c.order_id] = c.quantity
        else:
            yield book.cancel, (c.order_id,)


def _rate(calls):
    calls = list(calls)
    start = time.process_time()
    for method, arguments in calls:
        method(*arguments)
    return len(calls) / (time.process_time() - start)


def run(commands):
    print(f"\nThe book alone ({len(commands):,} operations, by CPU time)")
    report_rate("exchange8's book", _rate(_calls(Book(), commands)), 700_000)
    apply, trades = Engine().apply, []
    report_rate("  with the rules and reports", _rate((apply, (c, 0, trades)) for c in commands))
    report_rate("  baseline: two heaps, with no depth", _rate(_calls(HeapBook(), commands)))
