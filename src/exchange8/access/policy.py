"""The one gate: Cedar decides whether a principal may take an action in an environment."""

from enum import StrEnum
from functools import lru_cache
from importlib.resources import files

import cedarpy

from exchange8.access.tokens import Principal

SCHEMA = (files("exchange8.access") / "seeded.cedarschema").read_text("utf-8")
SEEDED = (files("exchange8.access") / "seeded.cedar").read_text("utf-8")

_REMEMBERED_VERDICTS = 16_384


class Action(StrEnum):
    DECIDE = "exchange8:sor:decide"  # place, replace and cancel routes; report executions
    READ_ROUTES = "exchange8:sor:routes:read"  # previews and explanations too
    PUBLISH_QUOTES = "exchange8:sor:quotes:publish"
    READ_QUOTES = "exchange8:sor:quotes:read"
    READ_BREAKS = "exchange8:sor:breaks:read"
    READ_ADMIN = "exchange8:sor:admin:read"  # the routing tables and the blotter
    OPERATE = "exchange8:sor:operate"  # controls, such as lifting a halt or a breaker
    READ_METRICS = "exchange8:sor:metrics:read"
    READ_OPENAPI = "exchange8:sor:openapi:read"


class Policy:
    """One policy set. It never changes, so its verdicts can be kept: a new set is a new Policy."""

    def __init__(self, policies: str = SEEDED) -> None:
        self._schema = cedarpy.Schema.from_str(SCHEMA)
        self._policies = cedarpy.PolicySet.from_str(policies)
        self._verdict = lru_cache(_REMEMBERED_VERDICTS)(self._evaluate)

    def allows(self, principal: Principal, action: Action, environment: str) -> bool:
        return self._verdict(principal, action, environment)

    def _evaluate(self, principal: Principal, action: Action, environment: str) -> bool:
        user = {"type": "User", "id": principal.subject}
        request = {
            "principal": user,
            "action": {"type": "Action", "id": action.value},
            "resource": {"type": "Environment", "id": environment},
        }
        attributes = {
            "environment": {"type": "Environment", "id": principal.environment},
            "roles": list(principal.roles),
            "scopes": list(principal.scopes),
        }
        entities = [{"uid": user, "attrs": attributes, "parents": []}]
        result = cedarpy.is_authorized(request, self._policies, entities, self._schema)
        # Cedar skips a policy that fails to evaluate, even a forbid, so any error must deny.
        return result.allowed and not result.diagnostics.errors
