"""/v1/admin/activity: the few metrics that the console draws, summed over the nodes."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress

from aiohttp import web
from msgspec import Struct

from exchange8.access.policy import Action
from exchange8.api.backend import Backend, Deployment
from exchange8.api.endpoints import Call, Endpoint
from exchange8.domain.errors import Refusal
from exchange8.domain.units import to_datetime
from exchange8.domain.wire_desk import Activity, Timing
from exchange8.peers.link import Peer
from exchange8.peers.messages import NotHere
from exchange8.runtime.metrics import PREFIX

_COUNTED = {f"{PREFIX}_orders_accepted_total": "orders", f"{PREFIX}_legs_sent_total": "legs"}
_TIMED = {
    f"{PREFIX}_http_request_seconds_bucket": ("order", "route"),
    f"{PREFIX}_commit_seconds_bucket": ("commit", "writer"),
    f"{PREFIX}_venue_answer_seconds_bucket": ("venue", "venue"),
}
_PLACING = ("POST /v1/orders", "POST /v1/routes")
_PATIENCE_S = 1

# By environment and node. A silent node's last counts stand, or their return would be a burst.
_HEARD = web.AppKey("heard", dict[str, dict[str, Activity]])


class _Counts(Struct):
    """What one node asks of another."""


def count_with(app: web.Application, deployment: Deployment) -> None:
    async def answer(environment: str, _: _Counts) -> object:
        backend = deployment.hosting.backends.get(environment)
        return _own(backend) if backend else NotHere()

    app[_HEARD], deployment.mesh.handlers[_Counts] = {}, answer


async def activity(call: Call) -> Activity:
    """Orders and legs so far, and how long orders' requests, commits and venues' answers took."""
    mesh, environment = call.deployment.mesh, call.backend.reference.config.environment
    heard = call.request.app[_HEARD].setdefault(environment, {})

    async def ask(peer: Peer) -> None:
        with suppress(Refusal):
            answer = await peer.ask(environment, _Counts(), patience_s=_PATIENCE_S)
            if isinstance(answer, Activity):
                heard[peer.entry.name] = answer

    await asyncio.gather(*map(ask, mesh.peers.values()))
    for gone in heard.keys() - {entry.name for entry in mesh.others}:
        del heard[gone]
    return _sum(_own(call.backend), *heard.values())


def _sum(*nodes: Activity) -> Activity:
    bounds_ms = next((each.bounds_ms for each in nodes if each.bounds_ms), [])
    timings = defaultdict[tuple[str, str], list[list[int]]](list)
    for each in nodes:
        for timing in each.timings if each.bounds_ms == bounds_ms else ():  # releases may differ
            timings[timing.kind, timing.of].append(timing.counts)
    return Activity(
        nodes[0].time,
        sum(each.orders for each in nodes),
        sum(each.legs for each in nodes),
        bounds_ms,
        [
            Timing(*name, [sum(bucket) for bucket in zip(*counts, strict=True)])
            for name, counts in sorted(timings.items())
        ],
    )


def _own(backend: Backend) -> Activity:
    totals, bounds = Counter[str](), dict[str, None]()
    timings = defaultdict[tuple[str, str], list[int]](list)
    for sample in (s for family in backend.metrics.registry.collect() for s in family.samples):
        if sample.name in _COUNTED:
            totals[_COUNTED[sample.name]] += int(sample.value)
        elif sample.name in _TIMED:
            kind, label = _TIMED[sample.name]
            if kind != "order" or sample.labels[label] in _PLACING:
                timings[kind, sample.labels[label]].append(int(sample.value))
                bounds[sample.labels["le"]] = None
    return Activity(
        *(to_datetime(backend.clock()), totals["orders"], totals["legs"]),
        [1000 * float(bound) for bound in bounds][:-1],
        [Timing(*name, counts) for name, counts in sorted(timings.items())],
    )


ENDPOINTS = (Endpoint("GET", "/v1/admin/activity", Action.READ_METRICS, activity, Activity),)
