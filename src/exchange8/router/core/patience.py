"""Whether a deadline that has passed shows a venue to be silent, or only us to be behind.

Timeouts go ahead of whatever waits in our queue, a socket or an outbox, which may be the answers.
"""

from exchange8.router.core.route import Route
from exchange8.router.core.rows import Leg

_FULL_BATCH = 400  # inputs. A writer takes 500 if it has them, and some never reach us
_MOST_TIMEOUTS = 30  # for which one deadline is put off, however far behind we stay


class Patience:
    def __init__(self, timeout_ns: int) -> None:
        self.inputs = 0  # in this batch
        self._timeout_ns = timeout_ns
        self._moment_ns = timeout_ns // 4
        self._began_ns = 0  # when this core first ran, or last woke from a long pause
        self._more_waits = False
        self._expected_ns: int | None = 0  # when we should next run. A new core has been away
        self._back_ns = 0  # when we last came back from being away, or held up
        self._late_ns: dict[str, int] = {}  # by session: when it last had a late answer for us

    def note_answer(self, leg: Leg, now_ns: int) -> None:
        """One that is only just in time may have others behind it that will not be."""
        if leg.deadline_ns is not None and leg.deadline_ns <= now_ns + self._moment_ns:
            self._late_ns[leg.session] = now_ns

    def note_news(self, session: str, said_ns: int, now_ns: int) -> None:
        """Whatever it is about, the answers that were given after it are still to come."""
        if said_ns + self._timeout_ns <= now_ns:
            self._late_ns[session] = now_ns

    def end_batch(self, now_ns: int, next_ns: int | None) -> None:
        self._note_return(now_ns)
        self._more_waits, self.inputs = self.inputs >= _FULL_BATCH, 0
        self._expected_ns = next_ns and max(next_ns, now_ns)

    def puts_off(self, route: Route, leg: Leg, now_ns: int) -> bool:
        """Of an overdue leg. If so, its route is looked at again when that may have changed."""
        assert leg.deadline_ns is not None
        self._note_return(now_ns)
        late_ns = self._late_ns.get(leg.session, 0)
        until_ns = max(  # the clock can step back
            self._back_ns + self._timeout_ns if self._back_ns <= now_ns else 0,
            late_ns + self._moment_ns if late_ns <= now_ns else 0,
            now_ns + self._moment_ns if self._more_waits else 0,
        )
        since_ns = max(leg.deadline_ns, self._began_ns)
        until_ns = min(until_ns, since_ns + _MOST_TIMEOUTS * self._timeout_ns)
        if until_ns > now_ns:
            route.patient_until_ns = until_ns
        return until_ns > now_ns

    def _note_return(self, now_ns: int) -> None:
        """Nothing was read meanwhile, and what the last batch sent may only just have left."""
        self._began_ns = min(self._began_ns or now_ns, now_ns)
        if self._expected_ns is not None and now_ns > self._expected_ns + self._moment_ns:
            self._back_ns = now_ns
            if now_ns > self._expected_ns + _MOST_TIMEOUTS // 2 * self._timeout_ns:
                self._began_ns = now_ns
