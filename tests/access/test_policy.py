import re

import cedarpy
import pytest

from exchange8.access.policy import SCHEMA, SEEDED, Action, Policy
from exchange8.access.tokens import Issuer, Principal, Role

READS = {
    Action.READ_ROUTES,
    Action.READ_QUOTES,
    Action.READ_BREAKS,
    Action.READ_ADMIN,
    Action.READ_METRICS,
    Action.READ_OPENAPI,
}
TABLE = {
    Role.ADMIN: set(Action),
    Role.TRADER: {Action.READ_QUOTES, Action.READ_OPENAPI},
    Role.GATEWAY: {
        Action.DECIDE,
        Action.READ_ROUTES,
        Action.PUBLISH_QUOTES,
        Action.READ_QUOTES,
        Action.READ_OPENAPI,
    },
    Role.OPERATIONS: READS | {Action.OPERATE},
    Role.COMPLIANCE: READS,
    Role.VIEWER: READS,
}


def holder(*scopes, roles=(), subject="ann"):
    return Principal(subject, "paper", frozenset(roles), frozenset(scopes), "1", 1)


def allowed(policy, principal, environment="paper"):
    return {action for action in Action if policy.allows(principal, action, environment)}


def test_the_seeded_set_is_valid_under_the_schema():
    result = cedarpy.validate_policies(SEEDED, SCHEMA)
    assert (result.validation_passed, result.errors) == (True, [])


def test_the_schema_and_the_code_name_the_same_actions():
    assert set(re.findall(r'"(exchange8:.*?)"', SCHEMA)) == set(Action)


@pytest.mark.parametrize("role", Role)
def test_each_role_may_do_exactly_its_work_in_its_own_environment(tmp_path, role):
    issuer, policy = Issuer(tmp_path), Policy()
    principal = issuer.verify(issuer.issue(role, "ann", "paper", 0), 0)
    assert allowed(policy, principal) == TABLE[role]
    assert allowed(policy, principal, "live") == set()
    assert allowed(policy, principal) == TABLE[role]


def test_reading_never_permits_routing():
    policy = Policy()
    assert allowed(policy, holder("exchange8:routing:read")) == {Action.READ_ROUTES}
    assert allowed(policy, holder("exchange8:routing:write")) == {Action.DECIDE}


def test_the_system_admin_covers_every_environment():
    assert allowed(Policy(), holder("sentin8:sys:admin"), "live") == set(Action)


def test_a_role_without_its_scopes_opens_only_the_openapi_document():
    assert allowed(Policy(), holder(roles=["admin"])) == {Action.READ_OPENAPI}


def test_no_match_and_no_set_deny():
    assert allowed(Policy(), holder()) == set()
    assert allowed(Policy(""), holder("sentin8:sys:admin")) == set()


def test_a_forbid_that_fails_to_evaluate_denies():
    overflow = "forbid (principal, action, resource) when { 9223372036854775807 + 1 > 0 };"
    assert allowed(Policy(SEEDED + overflow), holder("sentin8:sys:admin")) == set()


def test_a_subject_is_never_read_as_cedar_syntax():
    principal = holder("exchange8:quotes:read", subject='a"\\ ::{} ')
    assert allowed(Policy(), principal) == {Action.READ_QUOTES}
