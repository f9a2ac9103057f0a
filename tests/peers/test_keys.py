"""A node whose signing keys are not the others'."""

from contextlib import AsyncExitStack

import pytest

from exchange8.access.tokens import Role
from exchange8.client import AsyncClient
from exchange8.peers.keys import RETURN_S, Keys
from exchange8.peers.register import Entry, Register
from tests.api.desk import until
from tests.peers.nodes import readiness

BARE = "brokerage = { enabled = false }"
ISSUER, MANIFESTS = "issuer/key.pem", "manifests/key.pem"
SHOWN = "SELECT true FROM control.node WHERE env_id = $1 AND keys::text <> '{}'"


async def becomes_ready(desk):
    await until(lambda: readiness(desk), lambda status: status == 200)


async def test_it_says_so_and_is_not_ready_until_the_nodes_with_the_old_keys_have_gone(
    marketplace, monkeypatch, caplog
):
    monkeypatch.setattr("exchange8.peers.keys.RETURN_S", 3600)  # a drain needs no such wait
    wanted = f"Copy their {ISSUER} and {MANIFESTS} and restart it"
    async with AsyncExitStack() as stack:
        async with marketplace.serving(BARE) as old:
            monkeypatch.setattr("tests.api.marketplace.share_keys", lambda *_: None)
            new = await stack.enter_async_context(marketplace.serving(BARE, "new"))
            answer = await until(
                lambda: new.send("GET", "/v1/ready"), lambda a: wanted in a.body.get("detail", "")
            )
            assert (answer.status, wanted in caplog.text) == (503, True)
            await old.when("/v1/admin/nodes", lambda view: wanted in view["nodes"][-1]["trouble"])
            await becomes_ready(old)
        await becomes_ready(new)


@pytest.mark.slow
async def test_a_token_that_it_cannot_check_sends_the_client_on_to_a_node_that_can(
    marketplace, monkeypatch
):
    async with marketplace.serving(BARE) as old:
        await until(lambda: old.database.fetchval(SHOWN, old.environment))
        monkeypatch.setattr("tests.api.marketplace.share_keys", lambda *_: None)
        async with marketplace.serving(BARE, "new") as new:
            theirs = old.token(Role.ADMIN)
            answer = await new.send("GET", "/v1/admin/nodes", token=theirs)
            assert (answer.status, ISSUER in answer.body["detail"]) == (503, True)
            assert (await new.send("GET", "/v1/admin/nodes", token="nonsense")).status == 401
            assert (await new.send("GET", "/v1/admin/nodes")).status == 200
            async with AsyncClient([new.node.url, old.node.url], theirs) as client:
                await client.request("GET", "/v1/admin/nodes", object)
                assert client.url == old.node.url


@pytest.mark.slow
async def test_other_keys_do_not_become_the_deployment_s_because_their_node_is_the_first_to_sign(
    marketplace, monkeypatch
):
    monkeypatch.setattr("exchange8.peers.keys.RETURN_S", 3600)
    async with marketplace.serving(BARE) as old:
        await until(lambda: old.database.fetchval(SHOWN, old.environment))
        monkeypatch.setattr("tests.api.marketplace.share_keys", lambda *_: None)
        async with marketplace.serving(BARE, "new") as new:
            mesh, sign = new.node.backend.member.mesh, Register.sign

            async def with_the_others_lapsed(register, own):
                return [own] if own is mesh.own else await sign(register, own)

            async def others():
                return mesh.others

            monkeypatch.setattr(Register, "sign", with_the_others_lapsed)
            await until(others, lambda seen: not seen)
            assert (mesh.own.keys, await readiness(new)) == ({}, 503)


def entry(name, keys):
    terms = {"address": None, "port": 0, "roles": "api", "release": "1"}
    return Entry(name=name, certificate=name.encode(), keys=keys, **terms)


OURS = {ISSUER: "1", MANIFESTS: "2"}


@pytest.mark.parametrize(
    ("elder", "shown", "younger", "odd"),
    [
        (OURS, {}, OURS, []),
        ({ISSUER: "1", MANIFESTS: "x"}, {}, {}, [MANIFESTS]),
        ({ISSUER: "x", MANIFESTS: "2"}, OURS, {}, [ISSUER]),  # it had not seen the elder's
        ({}, OURS, {ISSUER: "x", MANIFESTS: "2"}, []),  # which is the other side of that
        ({}, {}, {ISSUER: "x", MANIFESTS: "2"}, [ISSUER]),  # growing old does not make it right
    ],
)
def test_the_keys_that_were_shown_first_are_the_deployment_s(elder, shown, younger, odd):
    own = entry("us", shown)
    entries = [entry("elder", elder), own, entry("younger", younger)]
    assert Keys(OURS).compare(own, entries, 0) == odd


def test_a_node_with_an_oidc_issuer_has_no_key_for_tokens_to_compare():
    own = entry("us", {})
    assert Keys({MANIFESTS: "2"}).compare(own, [entry("elder", OURS), own], 0) == []


def given_way():
    keys, own = Keys({ISSUER: "x"}), entry("us", {})
    assert keys.compare(own, [own, entry("right", OURS)], 0) == [ISSUER]
    return keys, own


@pytest.mark.parametrize("outage_s", [0, 4, 600])
def test_a_node_that_vanishes_has_time_to_return_counted_from_the_end_of_any_outage(outage_s):
    keys, own = given_way()
    seen = [keys.compare(own, [own], outage_s + second) for second in range(RETURN_S + 1)]
    assert seen == [[ISSUER]] * RETURN_S + [[]]


def test_a_node_that_restarts_is_waited_for_until_it_has_shown_its_keys():
    keys, own = given_way()
    again = entry("right", {})
    again.certificate = b"of its next run"
    assert keys.compare(own, [own, again], 1) == [ISSUER]
    again.keys = keys.ours
    assert keys.compare(own, [own, again], 2) == []


def test_a_node_that_drains_is_not_waited_for_whether_its_row_or_its_link_says_so():
    keys, own = given_way()
    assert keys.compare(own, [own, entry("right", {})], 1) == []
    keys, own = given_way()
    keys.hear_of_drain(right := entry("right", OURS))
    assert [keys.compare(own, entries, 1) for entries in ([own, right], [own])] == [[], []]
