"""Whether a request may go on: its token, its environment, the feature, and then the policy."""

from collections import OrderedDict
from contextlib import suppress

from aiohttp import web

from exchange8.access.policy import OF_THE_DEPLOYMENT, Action
from exchange8.access.tokens import Principal
from exchange8.api.authentication import authenticate
from exchange8.api.backend import Backend, Deployment
from exchange8.api.endpoints import ENVIRONMENT_HEADER, Call, Endpoint
from exchange8.api.metrics import METERS
from exchange8.api.request_ids import REQUEST_ID
from exchange8.domain.accounts import Grant
from exchange8.domain.core import Audit
from exchange8.domain.environments import Tenancy, feature_off
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import SECOND
from exchange8.peers import outdated
from exchange8.runtime.logs import ENVIRONMENT

_NOBODY = Grant("", "", anywhere=False)
_OF_CLIENTS = (Action.READ_ACCOUNTS, Action.READ_LEDGER)
_MOVING = ("cursor", "limit", "min_version")  # any other parameter may say whose records are read
_SAME_READ_NS = 60 * SECOND
_REMEMBERED_READS = 10_000


class Gate:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._reads: OrderedDict[tuple[str, str, int], int] = OrderedDict()

    async def admit(self, request: web.Request, endpoint: Endpoint) -> Call:
        """A request that lasts, as a stream does, asks again from time to time."""
        deployment, action = self._deployment, endpoint.action
        if action is None:
            return Call(deployment, deployment.home, request, None, _NOBODY, endpoint, self.admit)
        principal = await authenticate(deployment, request)
        backend = await self._resolve(request, endpoint, principal)
        tenancy = self._attribute(request, backend)
        if endpoint.feature and endpoint.feature in tenancy.features_off:
            refusal = feature_off(endpoint.feature, tenancy.environment)
            await _deny(backend, request, endpoint, principal, refusal.detail)
            raise refusal
        policy = deployment.policy if action in OF_THE_DEPLOYMENT else backend.policy
        grant = policy.grant(principal, action, tenancy.environment, tenancy.organisation)
        if grant is None:
            who = f"role {', '.join(sorted(principal.roles))}" if principal.roles else "this token"
            why = f"{who} may not do {action}"
            await _deny(backend, request, endpoint, principal, why)
            raise Refusal(Code.FORBIDDEN, f"{why}; use another role, or ask an administrator")
        exempt = endpoint.method == "GET" or action in OF_THE_DEPLOYMENT or endpoint.stops_trading
        if not exempt and (why := outdated.by_the_others(backend.member)):
            raise Refusal(Code.UNAVAILABLE, why)
        return Call(deployment, backend, request, principal, grant, endpoint, self.admit)

    async def refused(self, call: Call, refusal: Refusal) -> None:
        """A writer audits what it denies. This is for what a handler does."""
        by_a_writer = (
            call.endpoint.method != "GET" and call.endpoint.action not in OF_THE_DEPLOYMENT
        )
        if refusal.code is Code.FORBIDDEN and call.principal and not by_a_writer:
            await _deny(call.backend, call.request, call.endpoint, call.principal, refusal.detail)

    async def answered(self, call: Call) -> None:
        """A read of other people's accounts is audited before it leaves. Polling counts once."""
        if not (call.grant.beyond_own and call.endpoint.action in _OF_CLIENTS):
            return
        backend, url = call.backend, call.request.rel_url
        what = str(url.without_query_params(*_MOVING) if url.raw_query_string else url)
        read, now_ns = (backend.tenancy.environment, call.actor, hash(what)), backend.clock()
        if read in self._reads and 0 <= now_ns - self._reads[read] < _SAME_READ_NS:
            return
        await backend.journal.record(call.audit("account:read", _path(call.request)))
        self._reads[read] = now_ns
        self._reads.move_to_end(read)
        if len(self._reads) > _REMEMBERED_READS:
            self._reads.popitem(last=False)

    def _attribute(self, request: web.Request, backend: Backend) -> Tenancy:
        """In metrics and the log. Each request has a task, and those that it starts inherit it."""
        request[METERS] = backend.metrics
        if backend is not self._deployment.home:
            ENVIRONMENT.set(backend.tenancy.environment)
        return backend.tenancy

    async def _resolve(
        self, request: web.Request, endpoint: Endpoint, principal: Principal
    ) -> Backend:
        """The token's own environment, or another that it administers."""
        deployment, own = self._deployment, principal.environment
        name = request.headers.get(ENVIRONMENT_HEADER, own)
        if name != own and not deployment.reaches(principal, Action.READ_ENVIRONMENTS, name):
            # The same answer whether or not it exists, and only their own journal hears of it.
            why = f"this token is for environment {own}, and no other"
            if theirs := deployment.hosting.backends.get(own):
                self._attribute(request, theirs)
                await _deny(theirs, request, endpoint, principal, why)
            raise Refusal(Code.FORBIDDEN, why)
        if backend := deployment.hosting.backends.get(name):
            return backend
        if name in deployment.hosting.known:
            of_the_system = deployment.reaches(principal, Action.MANAGE_ENVIRONMENTS, name)
            if of_the_system and endpoint.action in OF_THE_DEPLOYMENT:
                return deployment.home  # or whoever stopped it could not start it again
            raise Refusal(Code.UNAVAILABLE, f"environment {name} is not running here just now")
        why = f"this token is for environment {own}, which" if name == own else "that environment"
        raise Refusal(Code.FORBIDDEN, f"{why} is not served here")


async def _deny(
    backend: Backend, request: web.Request, endpoint: Endpoint, principal: Principal, why: str
) -> None:
    attempt = {
        "request": f"{endpoint.method} {_path(request)}",
        "token_id": principal.token_id,
        "why": why,
    }
    subject, request_id = str(endpoint.action), request[REQUEST_ID]
    denial = Audit(principal.subject, "access:deny", subject, None, attempt, "warning", request_id)
    with suppress(Refusal):  # it is denied all the same
        await backend.journal.record(denial)


def _path(request: web.Request) -> str:
    return ascii(request.raw_path[:500])[1:-1]
