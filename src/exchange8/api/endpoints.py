"""What an endpoint is. One table of them drives the handlers, the policy and OpenAPI."""

import re
from collections.abc import Awaitable, Callable
from decimal import Decimal
from enum import Enum, auto
from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta, Struct

from exchange8.access.policy import Action
from exchange8.access.tokens import Principal
from exchange8.api.backend import Authority, Backend, ClearingParts, Deployment
from exchange8.api.request_ids import REQUEST_ID
from exchange8.broker.core.broker import Input as BrokerInput
from exchange8.domain.accounts import Grant
from exchange8.domain.core import Audit
from exchange8.domain.environments import Feature
from exchange8.domain.errors import Code, InputError, Refusal
from exchange8.domain.orders import WORD
from exchange8.domain.units import to_units
from exchange8.runtime.paging import Window

KEY_HEADER = "Idempotency-Key"
ENVIRONMENT_HEADER = "Exchange8-Environment"  # for an administrator of more than one
_USUAL_PAGE_ROWS = 100


class Parameters(Struct, kw_only=True, forbid_unknown_fields=True):
    """A request's path and query parameters. Requests share them, so never change one."""


class Paged(Parameters):
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None


class Call(Struct):
    """A request that has been authorised, and whose parameters and body are valid."""

    deployment: Deployment
    backend: Backend
    request: web.Request
    principal: Principal | None  # None where the endpoint is open to all
    grant: Grant
    endpoint: "Endpoint"
    admit: Callable[[web.Request, "Endpoint"], Awaitable["Call"]]  # to be judged again
    parameters: Any = None
    body: Any = None
    key: str = ""  # its Idempotency-Key

    @property
    def actor(self) -> str:
        return self.grant.actor

    @property
    def request_id(self) -> str:
        return self.request[REQUEST_ID]

    async def raw_body(self) -> bytes:
        """As it was sent."""
        return await self.request.read()

    def grant_for(self, action: Action) -> Grant | None:
        """For an answer that has more in it for those who may see more."""
        assert self.principal
        tenancy = self.backend.tenancy
        place = tenancy.environment, tenancy.organisation
        return self.backend.policy.grant(self.principal, action, *place)

    def audit(
        self,
        action: str,
        subject: str,
        before: object = None,
        after: object = None,
        severity: str = "info",
    ) -> Audit:
        return Audit(self.actor, action, subject, before, after, severity, self.request_id)

    @property
    def broker(self) -> Authority[BrokerInput]:
        if self.backend.broker is None:
            raise Refusal(Code.NOT_FOUND, "this node has no broker (brokerage.enabled)")
        return self.backend.broker

    @property
    def clearing(self) -> ClearingParts:
        if self.backend.clearing is None:
            raise Refusal(Code.NOT_FOUND, "this node does no clearing (clearing.enabled)")
        return self.backend.clearing

    @property
    def window(self) -> Window:
        return Window.after(self.parameters.cursor, self.limit)

    @property
    def limit(self) -> int:
        most = self.backend.reference.config.limits.page_rows
        limit: int = self.parameters.limit or min(_USUAL_PAGE_ROWS, most)
        if limit > most:
            raise Refusal(
                Code.REQUEST_INVALID, f"limit: a page has at most {most} rows (page_rows)"
            )
        return limit


class Keyed(Enum):
    """Whether a request has an Idempotency-Key."""

    NEVER = auto()
    MAYBE = auto()
    ALWAYS = auto()


class Endpoint(Struct, frozen=True):
    method: str
    path: str
    action: Action | None  # None is open to all
    handler: Callable[[Call], Awaitable[object]]  # its docstring is the endpoint's summary
    result: Any
    body: Any = None
    parameters: type[Parameters] = Parameters
    status: int = 200
    keyed: Keyed = Keyed.NEVER
    feature: Feature | None = None  # that must be on
    stops_trading: bool = False  # so even an outdated node takes it


def exact(field: str, value: Decimal) -> int:
    try:
        return to_units(value)
    except InputError as error:
        raise Refusal(Code.REQUEST_INVALID, f"{field}: {error}") from None


def accounts_in(text: str | None) -> frozenset[str]:
    names = frozenset(text.split(",") if text else ())
    if not all(re.match(WORD, name) for name in names):
        why = "account: expected names with commas between, like A,B"
        raise Refusal(Code.REQUEST_INVALID, why)
    return names
