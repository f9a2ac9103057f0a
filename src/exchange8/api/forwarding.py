"""Requests that need what only one node has in memory. It gets them whole, once they are admitted.

Any other is answered where it arrives: it reads committed rows, or asks a writer wherever that is.
"""

from collections.abc import Iterable
from functools import partial
from typing import cast

from aiohttp import web
from msgspec import Raw, Struct, json
from msgspec.structs import replace

from exchange8.access.tokens import Principal
from exchange8.api.backend import CLEARING, Backend, Deployment
from exchange8.api.endpoints import Call, Endpoint
from exchange8.domain.accounts import Grant
from exchange8.peers.member import FIRST, Stopping
from exchange8.peers.messages import NotHere
from exchange8.runtime.correlation import request_id

OWNERS = {
    # The feeds, and their journal.
    "POST /v1/quotes": FIRST,
    "GET /v1/feed": FIRST,
    "GET /v1/admin/routing": FIRST,
    "GET /v1/admin/status": FIRST,
    # The configuration's file.
    "POST /v1/admin/reload": FIRST,
    # The couriers.
    "GET /v1/admin/bus": FIRST,
    "POST /v1/admin/bus/replays": FIRST,
    "POST /v1/admin/bus/discards": FIRST,
    "POST /v1/admin/notices/retries": FIRST,
    # Runs that outlast a request.
    "POST /v1/reconciliations": FIRST,
    "GET /v1/reconciliations/{run}": FIRST,
    "POST /v1/clearing/days": CLEARING,
    "POST /v1/clearing/statements": CLEARING,
}


class Forwarded(Struct):
    route: str
    principal: Principal | None
    grant: Grant
    parameters: Raw
    body: bytes


class _Arrived(Call):
    """It has no HTTP request, so its handler must need none."""

    raw: bytes = b""

    @property
    def request_id(self) -> str:
        return request_id()

    async def raw_body(self) -> bytes:
        return self.raw


def with_forwarding(deployment: Deployment, endpoints: Iterable[Endpoint]) -> list[Endpoint]:
    table = {f"{each.method} {each.path}": each for each in endpoints}
    deployment.mesh.handlers[Forwarded] = partial(_serve, deployment, table)
    return [
        replace(each, handler=partial(_forward, route, each)) if route in OWNERS else each
        for route, each in table.items()
    ]


async def _forward(route: str, endpoint: Endpoint, call: Call) -> object:
    member, owner = call.backend.member, OWNERS[route]
    if owner not in member.seats:
        return await endpoint.handler(call)

    async def here() -> object:
        """A change that is made in the wrong node's memory would be confirmed, and do nothing."""
        if endpoint.method != "GET":
            member.refuse_unless_ours(owner)
        return await endpoint.handler(call)

    body = await call.raw_body() if endpoint.body else b""
    forwarded = Forwarded(
        route, call.principal, call.grant, Raw(json.encode(call.parameters)), body
    )
    return await member.at_holder(owner, forwarded, here)


async def _serve(
    deployment: Deployment, table: dict[str, Endpoint], environment: str, asked: Forwarded
) -> object:
    backend: Backend | None = deployment.hosting.backends.get(environment)
    if not (backend and backend.member.seats[OWNERS[asked.route]].service.takes(new_work=False)):
        return NotHere()
    endpoint, nothing = table[asked.route], cast(web.Request, None)
    call = _Arrived(
        *(deployment, backend, nothing, asked.principal, asked.grant, endpoint, _not_again),
        parameters=json.decode(asked.parameters, type=endpoint.parameters),
        body=json.decode(asked.body, type=endpoint.body) if endpoint.body else None,
        raw=asked.body,
    )
    try:
        return Raw(json.encode(await endpoint.handler(call)))
    except Stopping:
        return NotHere()


async def _not_again(request: web.Request, endpoint: Endpoint) -> Call:
    raise AssertionError("a request that lasts is never forwarded")
