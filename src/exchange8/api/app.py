"""Each request: pass the gate, read the input, act, and audit."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, cast

from aiohttp import web
from msgspec import json
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from exchange8.access.policy import Action
from exchange8.api import (
    accounts,
    activity,
    admin,
    archive,
    audit,
    back_office,
    books,
    breaks,
    bus,
    cases,
    clearing,
    connections,
    console,
    console_sessions,
    controls,
    documents,
    downloads,
    environments,
    events,
    evidence,
    exports,
    feed,
    imports,
    ledger,
    metrics,
    nodes,
    notices,
    offerings,
    orders,
    people,
    policy_sets,
    quotes,
    reconciliation,
    relations,
    repairs,
    reports,
    revocations,
    routes,
    search,
    statements,
    views,
)
from exchange8.api.answers import answer
from exchange8.api.backend import Deployment
from exchange8.api.decoding import read_body, read_key, read_parameters
from exchange8.api.endpoints import Call, Endpoint, Keyed
from exchange8.api.event_socket import end_streams_with
from exchange8.api.forwarding import with_forwarding
from exchange8.api.gate import Gate
from exchange8.api.openapi import document
from exchange8.domain.errors import Refusal


async def openapi(call: Call) -> object:
    """This document."""
    return _document()


ENDPOINTS = (
    *orders.ENDPOINTS,
    *views.ENDPOINTS,  # an account's paths are tried in turn, and its portfolio is read the most
    *accounts.ENDPOINTS,
    *documents.ENDPOINTS,
    *ledger.ENDPOINTS,
    *routes.ENDPOINTS,
    *search.ENDPOINTS,
    *books.ENDPOINTS,
    *back_office.ENDPOINTS,
    *clearing.ENDPOINTS,
    *statements.ENDPOINTS,
    *quotes.ENDPOINTS,
    *feed.ENDPOINTS,
    *admin.ENDPOINTS,
    *nodes.ENDPOINTS,
    *controls.ENDPOINTS,
    *imports.ENDPOINTS,
    *connections.ENDPOINTS,
    *repairs.ENDPOINTS,
    *breaks.ENDPOINTS,
    *bus.ENDPOINTS,
    *reconciliation.ENDPOINTS,
    *people.ENDPOINTS,
    *notices.ENDPOINTS,
    *audit.ENDPOINTS,
    *cases.ENDPOINTS,
    *exports.ENDPOINTS,
    *reports.ENDPOINTS,
    *evidence.ENDPOINTS,
    *archive.ENDPOINTS,
    *policy_sets.ENDPOINTS,
    *relations.ENDPOINTS,
    *environments.ENDPOINTS,
    *revocations.ENDPOINTS,
    *events.ENDPOINTS,
    *metrics.ENDPOINTS,
    *activity.ENDPOINTS,
    *offerings.ENDPOINTS,
    *console.ENDPOINTS,
    Endpoint("GET", "/openapi.json", Action.READ_OPENAPI, openapi, dict[str, Any]),
)


@cache
def _document() -> object:
    return downloads.with_files(console.with_pages(document(ENDPOINTS)))


def application(deployment: Deployment) -> web.Application:
    home, gate = deployment.home, Gate(deployment)
    most = home.reference.config.limits.http_body_bytes
    app = web.Application(client_max_size=most)
    for endpoint in with_forwarding(deployment, ENDPOINTS):
        path = endpoint.path.replace("}", ":[^/]+}")  # or a value with a brace would not match
        handler = console.for_browsers(endpoint, _handler(gate, endpoint))
        app.router.add_route(endpoint.method, path, handler)
    app[console_sessions.ROUTE_TABLE] = ENDPOINTS
    end_streams_with(app)
    downloads.serve_with(app)
    activity.count_with(app, deployment)
    return app


def _handler(
    gate: Gate, endpoint: Endpoint
) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    decoder = json.Decoder(endpoint.body) if endpoint.body else None
    keyed = endpoint.keyed is not Keyed.NEVER

    async def handle(request: web.Request) -> web.StreamResponse:
        call = await gate.admit(request, endpoint)
        call.parameters = read_parameters(request, endpoint.parameters)
        if decoder:
            limits = call.backend.reference.config.limits
            if request.client_max_size != limits.http_body_bytes:  # it is the home environment's
                # Whichever request reads the body keeps it, and a handler may want it as it came.
                call.request = request = request.clone(client_max_size=limits.http_body_bytes)
            call.body = await read_body(request, decoder, limits)
        if keyed:
            call.key = read_key(request, endpoint.keyed)
        try:
            result = await endpoint.handler(call)
        except Refusal as refusal:
            await gate.refused(call, refusal)
            raise
        if web.StreamResponse in type(result).__mro__:  # `isinstance` asks an ABC, which is slow
            return cast(web.StreamResponse, result)
        await gate.answered(call)
        if endpoint.result is str:
            return web.Response(body=result, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        return answer(request, endpoint.status, json.encode(result))

    return handle
