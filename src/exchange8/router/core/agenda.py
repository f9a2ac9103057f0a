"""Which orders need another look, and when. It derives from state, so recovery rebuilds it."""

from collections.abc import Iterable

from exchange8.domain.deadlines import Deadlines
from exchange8.domain.quotes import Watch
from exchange8.router.core.route import Route

_MOST_FAULTS = 3  # after which an order's own timers are what is failing, and they stop


class Agenda:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._deadlines = Deadlines()
        self._watching: dict[str, dict[str, None]] = {}
        watch.symbols = self._watching

    def update(self, route: Route) -> None:
        order = route.order
        times = []
        for leg in route.legs:
            if leg.deadline_ns:
                times.append(max(leg.deadline_ns, route.patient_until_ns))
            if leg.rest_until_ns:
                times.append(leg.rest_until_ns)
        if order.live:
            times += [ns for ns in (route.retry_ns, order.expires_ns) if ns]
        due = times and order.faults < _MOST_FAULTS
        self._deadlines.set(route.id, min(times) if due else None)

        if route.awaits_quote and order.live:
            self._watching.setdefault(order.symbol, {})[route.id] = None
        elif (watchers := self._watching.get(order.symbol)) is not None:
            watchers.pop(route.id, None)
            if not watchers:
                del self._watching[order.symbol]

    def take_due(self, now_ns: int) -> Iterable[str]:
        due: dict[str, None] = {}
        for symbol in self._watch.take_changed():
            due |= self._watching.pop(symbol, {})
        for order_id in self._deadlines.take_due(now_ns):
            due[order_id] = None
        return due

    def next_ns(self) -> int | None:
        return self._deadlines.next_ns()
