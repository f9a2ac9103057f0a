"""Each request: verify the token, ask the policy, read the input, act."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from aiohttp import web
from msgspec import json
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from exchange8.access.policy import Action
from exchange8.api import admin, connections, controls, metrics, quotes, repairs, routes
from exchange8.api.decoding import read_body, read_parameters
from exchange8.api.endpoints import Backend, Call, Endpoint
from exchange8.api.openapi import document
from exchange8.api.problems import as_problems
from exchange8.api.request_ids import REQUEST_ID, with_request_id
from exchange8.domain.core import Audit
from exchange8.domain.errors import Code, Refusal


async def openapi(call: Call) -> object:
    """This document."""
    return _document()


ENDPOINTS = (
    *routes.ENDPOINTS,
    *quotes.ENDPOINTS,
    *admin.ENDPOINTS,
    *controls.ENDPOINTS,
    *connections.ENDPOINTS,
    *repairs.ENDPOINTS,
    *metrics.ENDPOINTS,
    Endpoint("GET", "/openapi.json", Action.READ_OPENAPI, openapi, dict[str, Any]),
)


@cache
def _document() -> object:
    return document(ENDPOINTS)


def application(backend: Backend) -> web.Application:
    limits = backend.reference.config.limits
    middlewares = with_request_id, metrics.counting(backend.metrics), as_problems
    app = web.Application(middlewares=middlewares, client_max_size=limits.http_body_bytes)
    for endpoint in ENDPOINTS:
        path = endpoint.path.replace("}", ":[^/]+}")  # or a value with a brace would not match
        app.router.add_route(endpoint.method, path, _handler(backend, endpoint))
    return app


def _handler(
    backend: Backend, endpoint: Endpoint
) -> Callable[[web.Request], Awaitable[web.Response]]:
    decoder = json.Decoder(endpoint.body) if endpoint.body else None

    async def handle(request: web.Request) -> web.Response:
        actor = _authorise(backend, request, endpoint)
        parameters = read_parameters(request, endpoint.parameters)
        body = decoder and await read_body(request, decoder, backend.reference.config.limits)
        result = await endpoint.handler(Call(backend, actor, parameters, body))
        if endpoint.result is str:
            return web.Response(body=result, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        return web.Response(
            status=endpoint.status, body=json.encode(result), content_type="application/json"
        )

    return handle


def _authorise(backend: Backend, request: web.Request, endpoint: Endpoint) -> str:
    """Returns who is asking."""
    if (action := endpoint.action) is None:
        return ""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token:
        why = "send `Authorization: Bearer TOKEN`; `exchange8 token --role ROLE` prints one"
        raise Refusal(Code.UNAUTHENTICATED, why)
    principal = backend.issuer.verify(token.strip(), backend.clock())
    environment = backend.reference.config.environment
    if not backend.policy.allows(principal, action, environment):
        attempt = {
            "request": f"{endpoint.method} {endpoint.path}",
            "token_id": principal.token_id,
            "environment": principal.environment,
        }
        denial = Audit(
            principal.subject, "access:deny", action, None, attempt, "warning", request[REQUEST_ID]
        )
        backend.router.tell(denial, new_work=True)
        why = f"role {', '.join(sorted(principal.roles))} may not do {action}; use another role"
        if principal.environment != environment:
            why = f"this token is for environment {principal.environment}, which is not this one"
        raise Refusal(Code.FORBIDDEN, why)
    return principal.subject
