"""`GET /metrics`: the node's counts, with whatever can be read off its parts at that moment."""

from collections import Counter
from collections.abc import Iterator
from time import perf_counter

import psutil  # type: ignore[import-untyped]
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from exchange8.access.policy import Action
from exchange8.api.endpoints import Backend, Call, Endpoint
from exchange8.domain.routes import LIVE_LEGS
from exchange8.fix.states import State
from exchange8.runtime.logs import lines_dropped
from exchange8.runtime.metrics import PREFIX, Metrics

Samples = dict[tuple[str, ...], float]  # by the values of their labels


class _Scrape:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        backend = self._backend
        yield from backend.metrics.registry.collect()
        for readings in _writer, _legs, _sessions, _feeds:
            yield from readings(backend)
        yield from _process()


async def metrics(call: Call) -> bytes:
    """Metrics, in Prometheus's text format."""
    return generate_latest(_Scrape(call.backend))


ENDPOINTS = (Endpoint("GET", "/metrics", Action.READ_METRICS, metrics, str),)


def counting(meters: Metrics) -> Middleware:
    """A request counts under its route's template, so that a caller cannot make new series."""

    @web.middleware
    async def count(request: web.Request, handler: Handler) -> web.StreamResponse:
        began_s = perf_counter()
        response = await handler(request)
        resource = request.match_info.route.resource
        route = f"{request.method} {resource.canonical}" if resource else "unmatched"
        meters.http_seconds.labels(route).observe(perf_counter() - began_s)
        meters.http_requests.labels(route, response.status).inc()
        return response

    return count


def _writer(backend: Backend) -> Iterator[Metric]:
    service = backend.router
    yield _gauge("writer_running", "1 while this node writes", {(): service.running.is_set()})
    yield _gauge("writer_epoch", "The epoch it last held", {(): service.writer.position.epoch})
    yield _gauge("writer_backlog", "Inputs waiting for a batch", {(): service.writer.backlog})


def _legs(backend: Backend) -> Iterator[Metric]:
    venues = backend.reference.config.venues
    counts: Samples = {(venue.mic, state): 0 for venue in venues for state in sorted(LIVE_LEGS)}
    counts |= Counter[tuple[str, ...]](backend.metrics.live_legs.values())
    yield _gauge("legs_live", "Legs that may still trade", counts, "venue", "state")


def _sessions(backend: Backend) -> Iterator[Metric]:
    states: Samples = {}
    expiries: Samples = {}
    for connection in backend.reference.config.connections:
        name = connection.name
        now = backend.metrics.session_states.get(name, State.IDLE)
        if not backend.router.running.is_set():  # it closed its sockets, and could not say so
            now = State.DOWN
        states |= {(name, state): state == now for state in State}
        if (tls := backend.links.status(name).tls) and tls.peer_expires_at:
            expiries[name,] = tls.peer_expires_at.timestamp()
    yield _gauge("fix_session_state", "1 for the state it is in", states, "session", "state")
    yield _gauge(
        "fix_peer_certificate_expiry_timestamp_seconds",
        "When the venue's certificate expires",
        expiries,
        "session",
    )


def _feeds(backend: Backend) -> Iterator[Metric]:
    feeds = [feed.status() for feed in backend.feeds]
    connected: Samples = {(feed.name,): feed.connected for feed in feeds}
    yield _gauge("feed_connected", "1 while connected or listening", connected, "feed")
    meanings = {
        "quotes": "Quotes taken",
        "gaps": "Losses, each of which made the feed's quotes stale",
        "malformed": "Frames that could not be read",
    }
    for name, meaning in meanings.items():
        family = CounterMetricFamily(f"{PREFIX}_feed_{name}", meaning, labels=["feed"])
        for feed in feeds:
            family.add_metric([feed.name], getattr(feed, name))
        yield family


def _process() -> Iterator[Metric]:
    """The library's own collector reads /proc, and so has nothing to say on macOS."""
    process = psutil.Process()
    memory, times = process.memory_info(), process.cpu_times()
    yield GaugeMetricFamily("process_resident_memory_bytes", "Resident memory", memory.rss)
    yield GaugeMetricFamily("process_start_time_seconds", "When it began", process.create_time())
    yield CounterMetricFamily("process_cpu_seconds", "Processor time", times.user + times.system)
    yield CounterMetricFamily(f"{PREFIX}_log_lines_dropped", "Log lines lost", lines_dropped())


def _gauge(name: str, meaning: str, samples: Samples, *labels: str) -> Metric:
    family = GaugeMetricFamily(f"{PREFIX}_{name}", meaning, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, value)
    return family
