"""Which orders need another look, and when. It derives from state, so recovery rebuilds it."""

import heapq
from collections.abc import Iterable

from exchange8.domain.quotes import QuoteBoard
from exchange8.router.core.route import Route

_MOST_FAULTS = 3  # after which an order's own timers are what is failing, and they stop


class Agenda:
    def __init__(self, board: QuoteBoard) -> None:
        self._board = board
        self._due_ns: dict[str, int] = {}
        self._heap: list[tuple[int, str]] = []  # entries that differ from `_due_ns` are spent
        self._watching: dict[str, dict[str, None]] = {}
        board.watched = self._watching

    def update(self, route: Route) -> None:
        order = route.order
        times = [ns for leg in route.legs for ns in (leg.deadline_ns, leg.rest_until_ns) if ns]
        if order.live:
            times += [ns for ns in (route.retry_ns, order.expires_ns) if ns]
        if not times or order.faults >= _MOST_FAULTS:
            self._due_ns.pop(route.id, None)
        elif self._due_ns.get(route.id) != (due_ns := min(times)):
            self._due_ns[route.id] = due_ns
            heapq.heappush(self._heap, (due_ns, route.id))
            if len(self._heap) > 2 * len(self._due_ns) + 1000:
                self._heap = sorted((ns, order_id) for order_id, ns in self._due_ns.items())

        if route.awaits_quote and order.live:
            self._watching.setdefault(order.symbol, {})[route.id] = None
        elif (watchers := self._watching.get(order.symbol)) is not None:
            watchers.pop(route.id, None)
            if not watchers:
                del self._watching[order.symbol]

    def take_due(self, now_ns: int) -> Iterable[str]:
        due: dict[str, None] = {}
        for symbol in self._board.take_changed():
            due |= self._watching.pop(symbol, {})
        while (next_ns := self.next_ns()) is not None and next_ns <= now_ns:
            _, order_id = heapq.heappop(self._heap)
            del self._due_ns[order_id]
            due[order_id] = None
        return due

    def next_ns(self) -> int | None:
        heap = self._heap
        while heap and self._due_ns.get(heap[0][1]) != heap[0][0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None
