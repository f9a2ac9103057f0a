"""A connection's message rate and its cap on unacknowledged orders. They only ever delay."""

from typing import NamedTuple

from exchange8.domain.config import Connection
from exchange8.domain.units import SECOND

_BURST_NS = SECOND // 10  # this much of a second's messages may go at once
_UNACKNOWLEDGED_RETRY_NS = SECOND // 100


class Ticket(NamedTuple):
    turn_ns: int  # less what its connection had been pushed back by, when it was bought
    orders: int


class Throttle:
    """Each message costs 1 / rate seconds. An order that must wait buys a ticket for its turn.

    Cancels and questions are never delayed. They push every ticket back instead.
    """

    def __init__(self) -> None:
        self._paid_until_ns: dict[str, int] = {}
        self._pushed_ns: dict[str, int] = {}

    def delay(
        self,
        connection: Connection,
        orders: int,
        unacknowledged: int,
        tickets: dict[str, Ticket],
        now_ns: int,
    ) -> int | None:
        """Pay for these new orders, or say when to come back. `tickets` are the parent order's."""
        name, pushed_ns = connection.name, self._pushed_ns.get(connection.name, 0)
        full = unacknowledged >= connection.max_unacknowledged
        if name in tickets:
            turn_ns = tickets[name].turn_ns + pushed_ns
            if now_ns < turn_ns:
                return turn_ns
            paid_for = tickets.pop(name).orders
            if not full and now_ns <= turn_ns + _BURST_NS:
                for _ in range(orders - paid_for):  # planned again, it may have more legs
                    self.go_first(connection, now_ns)
                return None
        cost_ns = SECOND // connection.max_messages_per_second
        turn_ns = self._pay(name, orders * cost_ns, now_ns) - max(_BURST_NS - cost_ns, 0)
        if full:
            turn_ns = max(turn_ns, now_ns + _UNACKNOWLEDGED_RETRY_NS)
        if turn_ns <= now_ns:
            return None
        tickets[name] = Ticket(turn_ns - pushed_ns, orders)
        return turn_ns

    def go_first(self, connection: Connection, now_ns: int) -> None:
        name, cost_ns = connection.name, SECOND // connection.max_messages_per_second
        self._pay(name, cost_ns, now_ns)
        self._pushed_ns[name] = self._pushed_ns.get(name, 0) + cost_ns

    def _pay(self, name: str, cost_ns: int, now_ns: int) -> int:
        """Returns when all earlier messages are paid for."""
        start_ns = max(self._paid_until_ns.get(name, 0), now_ns)
        self._paid_until_ns[name] = start_ns + cost_ns
        return start_ns
