"""What a node counts as it happens. What can be read off at any time is left to the scrape.

Every label's values come from the code or the configuration, and never from a request or a venue.
"""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

PREFIX = "exchange8"

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_ROWS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)

disable_created_metrics()  # type: ignore[no-untyped-call]  # they would double the series


class Metrics:
    """Each has a registry of its own, so that several nodes can share a process."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        count, spread = self._counter, self._histogram
        self.commit_seconds = spread("commit_seconds", "Time to commit a batch")
        self.fetch_seconds = spread("fetch_seconds", "Time to read rows that a batch needs")
        self.batch_rows = spread("batch_rows", "Rows that a batch changed", buckets=_ROWS)
        self.commit_failures = count("commit_failures", "Commits that were refused or unanswered")
        self.orders_accepted = count("orders_accepted", "Orders accepted")
        self.orders_ended = count("orders_ended", "Orders ended", "state", "reason")
        self.legs_sent = count("legs_sent", "Legs sent", "venue", "phase")
        self.legs_ended = count("legs_ended", "Legs ended", "venue", "phase", "state", "ending")
        self.shares_filled = count("shares_filled", "Shares booked, before any bust", "venue")
        self.answer_seconds = spread(
            "venue_answer_seconds", "From sending a leg to the venue's first answer", "venue"
        )
        self.breaks_opened = count("breaks_opened", "Breaks opened", "kind")
        self.alerts = count("alerts", "Alerts raised", "kind")
        self.fix_messages = count("fix_messages", "FIX messages stored", "session", "direction")
        self.http_requests = count("http_requests", "HTTP requests answered", "route", "status")
        self.http_seconds = spread("http_request_seconds", "Time to answer a request", "route")
        # As last committed. The scrape reports these.
        self.session_states: dict[str, str] = {}
        self.live_legs: dict[str, tuple[str, str]] = {}  # the venue and the state, by leg

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, PREFIX, registry=self.registry)

    def _histogram(
        self, name: str, meaning: str, *labels: str, buckets: Sequence[float] = _SECONDS
    ) -> Histogram:
        return Histogram(name, meaning, labels, PREFIX, registry=self.registry, buckets=buckets)
