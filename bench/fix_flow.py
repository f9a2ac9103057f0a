"""The work that both FIX engines are given, and the clock that times them."""

import json
import time
from collections import deque

from bench.timing import percentile

PORT = 9000  # in a private network
WARM_UP = 2000


class Flow:
    """Keeps `window` orders in flight: each report lets the next order go."""

    def __init__(self, window, orders):
        self._window, self._total = window, WARM_UP + orders
        self._sent_ns = deque()
        self._samples = []
        self._sent = self._answered = self._started_ns = 0

    def opening(self):
        return [self._next() for _ in range(self._window)]

    def answer(self, order_id, exec_type, shares, price):
        """Take a report, and return the id of the next order if there is one to send."""
        now_ns = time.perf_counter_ns()
        self._samples.append(now_ns - self._sent_ns.popleft())
        self._answered += 1
        if (order_id, exec_type, shares, price) != (str(self._answered), "F", "100", "10.05"):
            raise ValueError(f"report {self._answered} is not the fill of that order")
        if self._answered == WARM_UP:
            self._started_ns = now_ns
        elif self._answered == self._total:
            self._announce(now_ns)
        return self._next() if self._sent < self._total else None

    def _next(self):
        self._sent += 1
        self._sent_ns.append(time.perf_counter_ns())
        return str(self._sent)

    def _announce(self, now_ns):
        samples = self._samples[WARM_UP:]
        rate = len(samples) * 1e9 / (now_ns - self._started_ns)
        figures = {"rate": rate, "p50": percentile(samples, 50), "p99": percentile(samples, 99)}
        print(json.dumps(figures), flush=True)
