import asyncio
import logging
import time

from msgspec.structs import replace

from exchange8.access.policy import Action
from exchange8.access.tokens import Role
from exchange8.api.app import ENDPOINTS
from exchange8.api.problems import STATUSES
from exchange8.domain.errors import Code
from tests.api.desk import order, until

STAFF = {Role.ADMIN, Role.OPERATIONS, Role.COMPLIANCE, Role.VIEWER}
OPERATORS = {Role.ADMIN, Role.OPERATIONS}
GATEWAYS = {Role.ADMIN, Role.GATEWAY}
# Written out here, so that a new endpoint or a wider permission has to be a decision.
ALLOWED = {
    "POST /v1/routes": GATEWAYS,
    "GET /v1/routes": STAFF | GATEWAYS,
    "POST /v1/routes/preview": STAFF | GATEWAYS,
    "GET /v1/routes/{order_id}": STAFF | GATEWAYS,
    "PATCH /v1/routes/{order_id}": GATEWAYS,
    "DELETE /v1/routes/{order_id}": GATEWAYS,
    "GET /v1/routes/{order_id}/explanation": STAFF | GATEWAYS,
    "POST /v1/routes/{order_id}/reject": GATEWAYS,
    "POST /v1/routes/{order_id}/executions": GATEWAYS,
    "POST /v1/quotes": GATEWAYS,
    "GET /v1/quotes": set(Role),
    "GET /v1/breaks": STAFF,
    "GET /v1/admin/legs": STAFF,
    "GET /v1/admin/routing": STAFF,
    "GET /v1/admin/status": STAFF,
    "GET /v1/admin/connections/{name}/messages": STAFF,
    "PUT /v1/admin/controls/{kind}/{scope}": OPERATORS,
    "DELETE /v1/admin/controls/{kind}/{scope}": OPERATORS,
    "POST /v1/admin/cancel-all": OPERATORS,
    "POST /v1/admin/reload": OPERATORS,
    "POST /v1/admin/connections/{name}/enable": OPERATORS,
    "POST /v1/admin/connections/{name}/disable": OPERATORS,
    "POST /v1/admin/connections/{name}/logout": OPERATORS,
    "PUT /v1/admin/connections/{name}/sequence": OPERATORS,
    "POST /v1/admin/legs/{cl_ord_id}/resolution": OPERATORS,
    "POST /v1/admin/legs/{cl_ord_id}/fills": OPERATORS,
    "POST /v1/admin/trades/{order_id}/{trade_seq}/amendments": OPERATORS,
    "POST /v1/breaks/resolutions": OPERATORS,
    "GET /metrics": STAFF,
    "GET /openapi.json": set(Role),
}


async def status_of(desk, method, path, token):
    """Not every answer is JSON."""
    headers = {"Authorization": f"Bearer {token}"}
    async with desk.session.request(method, desk.node.url + path, headers=headers) as response:
        return response.status


async def test_every_endpoint_but_health_and_ready_needs_a_token_of_its_role_and_environment(desk):
    tokens = {role: desk.token(role) for role in Role}
    elsewhere = desk.token(Role.ADMIN, "elsewhere")
    open_to_all, allowed = [], {}
    for endpoint in ENDPOINTS:
        name = f"{endpoint.method} {endpoint.path}"
        request = (
            endpoint.method,
            endpoint.path.format(
                order_id="A1", kind="halt", scope="ABC", name="NOPE", cl_ord_id="A1-1", trade_seq=1
            ),
        )
        anonymous = await desk.send(*request, token=None)
        if anonymous.status == 200:
            open_to_all.append(name)
            continue
        assert anonymous.refusal == (401, "unauthenticated"), name
        assert anonymous.headers["WWW-Authenticate"] == "Bearer"
        assert (await desk.send(*request, token=elsewhere)).refusal == (403, "forbidden"), name
        statuses = {role: await status_of(desk, *request, tokens[role]) for role in Role}
        assert set(statuses.values()) <= {200, 403, 404, 409, 422}, name
        allowed[name] = {role for role, status in statuses.items() if status != 403}
    assert open_to_all == ["GET /v1/health", "GET /v1/ready"]
    assert allowed == ALLOWED


async def test_a_token_that_is_expired_revoked_or_garbled_is_told_so(desk):
    issuer = desk.node.backend.issuer
    revoked = desk.token(Role.ADMIN)
    issuer.revoke(revoked, time.time_ns())
    expired = issuer.issue(Role.ADMIN, "tester", desk.environment, 10**18)
    for token, why in (expired, "expired"), (revoked, "revoked"), ("é.é.é", "not a JWT"):
        answer = await desk.send("POST", "/v1/routes", order(), token)
        assert answer.refusal == (401, "unauthenticated")
        assert why in answer.body["detail"]
    await desk.assert_untouched()


async def test_a_denial_says_why_and_is_audited(desk):
    viewer = desk.token(Role.VIEWER, subject="vera")
    stranger = desk.token(Role.GATEWAY, "elsewhere", subject="sam")
    whys = [(await desk.send("POST", "/v1/routes", order(), t)).body for t in (viewer, stranger)]
    assert "role viewer may not do exchange8:sor:decide" in whys[0]["detail"]
    assert "for environment elsewhere" in whys[1]["detail"]
    entries = await until(lambda: desk.audit("access:deny"), lambda found: len(found) == 2)
    assert [(e["actor"], e["subject"], e["after"]["environment"]) for e in entries] == [
        ("vera", Action.DECIDE, desk.environment),
        ("sam", Action.DECIDE, "elsewhere"),
    ]
    assert entries[0]["after"]["request"] == "POST /v1/routes"
    await desk.assert_untouched()


async def test_an_unknown_path_or_method_is_a_problem_document_too(desk):
    assert (await desk.send("GET", "/v1/nothing")).refusal == (404, "not_found")
    answer = await desk.send("PUT", "/v1/routes")
    assert answer.refusal == (405, "method_not_allowed")
    assert answer.headers["Allow"] == "GET,POST"


async def test_a_broken_header_is_refused_and_its_token_is_not_logged(desk, caplog):
    token = desk.token(Role.ADMIN)  # and a carriage return, from a file that Windows saved
    host, _, port = desk.node.url.removeprefix("http://").partition(":")
    reader, writer = await asyncio.open_connection(host, port)
    writer.write(f"GET /v1/routes HTTP/1.1\r\nAuthorization: Bearer {token}\r\r\n\r\n".encode())
    assert b" 400 " in await reader.readline()
    writer.close()
    assert "not well-formed HTTP" in caplog.text
    assert token[-20:] not in caplog.text


def test_every_code_has_a_status():
    assert set(STATUSES) == set(Code)


async def test_logon_credentials_reach_the_wire_and_no_table_log_or_answer(
    desk_with, tmp_path, monkeypatch, caplog
):
    password = "correct-horse-battery"
    monkeypatch.setenv("VENUE_PASSWORD", password)
    caplog.set_level(logging.DEBUG)

    def with_secrets(config):
        secret = {"username": "desk", "creds_secret_ref": "env:VENUE_PASSWORD"}
        return replace(config, connections=tuple(replace(c, **secret) for c in config.connections))

    sent = []
    async with desk_with(with_secrets) as desk:
        # Watch a second Logon arrive at the venue.
        links = desk.market.venues["XTSE"].links
        service = desk.market.venues["XTSE"].service
        tell = service.tell
        monkeypatch.setattr(service, "tell", lambda item: (sent.append(repr(item)), tell(item)))
        next(iter(links.open.values())).abort("to see it log on again")
        await desk.when(
            "/v1/admin/routing",
            lambda routing: (
                password in "".join(sent)
                and all(c["state"] == "up" for c in routing["connections"])
            ),
        )
        await desk.place()
        await desk.route("A1", "filled")
        assert password not in str(await desk.get("/v1/admin/routing"))
        tables = await desk.database.fetch(
            "SELECT schemaname || '.' || tablename FROM pg_tables"
            " WHERE schemaname IN ('sor', 'control')"
        )
        stored = ""
        for (table,) in tables:
            stored += str(await desk.database.fetch(f"SELECT t::text FROM {table} t"))
    assert b"35=A\x01".hex() in stored  # so the Logons are there, and bytes show as hex
    assert password not in stored
    assert password.encode().hex() not in stored
    assert password not in caplog.text
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if password.encode() in path.read_bytes()]
