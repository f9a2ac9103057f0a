"""Who may link to a node, and what becomes of a request when a link fails."""

import asyncio
import errno
import ssl
from contextlib import suppress

import pytest
import typer
from msgspec import Raw, json

from exchange8.cli.nodes import nodes
from exchange8.domain.accounts import Grant
from exchange8.domain.client_orders import CancelOrder
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.roles import Roles
from exchange8.domain.wire import Status
from exchange8.peers import link as links
from exchange8.peers import mesh
from exchange8.peers.grants import Grants, take_out
from exchange8.peers.identity import Identity
from exchange8.peers.link import Peer
from exchange8.peers.member import Member
from exchange8.peers.messages import Drain, Facts, Packed, Request, pack, unpack
from tests.api.desk import until
from tests.api.marketplace import place
from tests.peers.nodes import QUOTE, VENUE, readiness, scraped, settled

WRITERS = ["router/0", "broker/0", "clearing/0", "views"]


async def test_a_certificate_that_is_not_in_the_register_is_told_nothing(marketplace, tmp_path):
    async with marketplace.serving("") as desk:
        own, stranger = desk.node.deployment.mesh.own, Identity(tmp_path)
        stranger.trust([own.certificate])
        heard = b""
        with suppress(ssl.SSLError, ConnectionError):
            reader, writer = await asyncio.open_connection(
                own.address, own.port, ssl=stranger.client
            )
            heard = await reader.read(1)
            writer.close()
        assert (heard, desk.node.deployment.mesh.peers) == (b"", {})


async def test_a_request_on_a_link_that_falls_silent_is_in_doubt_and_its_repeat_is_safe(
    marketplace,
):
    async with marketplace.serving("") as owner, marketplace.serving("", "front", "api") as front:
        await settled(owner, front, one=WRITERS, front=[])
        await front.open_account(cash=None)
        deposit = "/v1/accounts/A/transfers", {"asset": "CAD", "amount": "5"}, "k1"

        (link,) = front.node.deployment.mesh.peers.values()
        link.data_received = lambda data: None
        link._transport.pause_reading()
        asking = asyncio.create_task(front.keyed(*deposit))
        await until(owner.balances, lambda seen: seen["CAD"][0] == "5.00")
        link.silent_s = mesh.SILENCE_S
        assert (await asking).refusal == (503, "outcome_unknown")

        await until(lambda: front.keyed(*deposit), lambda answer: answer.status == 201)
        assert (await front.balances())["CAD"][0] == "5.00"


async def test_a_node_that_lacks_the_database_or_a_link_confirms_nothing(
    marketplace, monkeypatch, tmp_path, capsys
):
    async with (
        marketplace.serving(VENUE) as owner,
        marketplace.serving(VENUE, "standby") as standby,
    ):
        await settled(owner, standby, one=WRITERS, standby=[])
        await standby.open_account(cash=None)
        deposit = "/v1/accounts/A/transfers", {"asset": "CAD", "amount": "5"}
        ours, passed_on = standby.node.deployment.mesh, 'requests_passed_on_total{writer="broker"}'
        assert await scraped(standby, passed_on, 'peers{state="linked"}') == [1, 1]

        with monkeypatch.context() as patch:  # it could not have heard of a revoked token
            patch.setattr(mesh.Mesh, "is_cut_off", property(lambda each: each is ours))
            assert (await standby.keyed(*deposit)).refusal == (503, "unavailable")
            assert await readiness(standby) == 503

        with monkeypatch.context() as patch:  # an overload is told as it would be by the owner
            patch.setattr(owner.node.backend.broker.writer.writer.queue, "most", 0)
            shed = await standby.keyed(*deposit)
            assert (shed.refusal, "Retry-After" in shed.headers) == ((503, "overloaded"), True)

        monkeypatch.setattr(ours, "linked", lambda peer, certificate: None)
        for link in list(ours.peers.values()):
            link.drop("it is a test")
        assert (await standby.send("POST", "/v1/quotes", [QUOTE])).refusal == (503, "unavailable")
        assert (await standby.keyed(*deposit)).refusal == (503, "unavailable")
        assert await scraped(standby, 'peers{state="unreachable"}') == [1]
        assert (await owner.balances())["CAD"][0] == "0.00"
        with pytest.raises(typer.Exit):
            await asyncio.to_thread(nodes, data=str(tmp_path / "standby"))
        assert "No node that this one can reach is running router/0" in capsys.readouterr().out


async def test_a_full_disk_and_a_newer_release_s_role_do_not_keep_two_nodes_apart(
    marketplace, monkeypatch
):
    async with marketplace.serving("", roles="api") as old:
        identity, failures = old.node.deployment.mesh._identity, []

        def fail(certificates):
            failures.append(certificates)
            raise OSError(errno.ENOSPC, "No space left on device")

        async def count():
            return len(failures)

        with monkeypatch.context() as patch:
            patch.setattr(identity, "trust", fail)
            await until(count, lambda seen: seen > 1)
        monkeypatch.setattr(Roles, "__str__", lambda roles: "api,newer")
        async with marketplace.serving("", "new", "api") as new:
            await settled(old, new, one=[], new=[])


async def test_facts_too_large_for_a_link_come_by_the_outbox(marketplace, monkeypatch):
    heard = []
    monkeypatch.setattr(mesh, "LARGEST_BYTES", 0)
    monkeypatch.setattr(Member, "hear", lambda self, peer, message: heard.append(type(message)))
    async with (
        marketplace.serving("home_book = {}", "one", "router,broker,clearing,views") as one,
        marketplace.serving("home_book = {}", "two", "matcher") as two,
    ):
        await settled(one, two, one=WRITERS, two=["matcher/0"])
        await one.open_account()
        await place(one, "buy", 100, "10.00")
        await until(lambda: one.get("/v1/books/ABC/depth"), lambda depth: depth["bids"])
    assert Facts not in heard


def test_a_busy_node_drops_a_silent_link_and_its_own_pause_drops_none(monkeypatch):
    monkeypatch.setattr(mesh, "SILENCE_S", 3)
    ours, link, dropped = mesh.Mesh("one", Roles(), 0), Peer(None), []
    ours.peers["two"], link.drop = link, dropped.append
    ours._count_silence(60)
    link.data_received(b" ")
    for _ in range(12):
        ours._count_silence(0.4)
    assert dropped == []
    ours._count_silence(0.4)
    assert dropped == ["it has been silent for 3 s"]


async def test_a_verdict_that_never_left_is_sent_with_the_next_request():
    link, sent, grant = Peer(None), [], Grant("ann", "1", False, frozenset(map(str, range(50))))
    link._open, link.send = True, sent.append
    with pytest.raises(UnicodeEncodeError):
        await link.ask("paper", CancelOrder(grant, "\udc80"))
    asking = asyncio.create_task(link.ask("paper", CancelOrder(grant, "X8_1")))
    await asyncio.sleep(0)
    asking.cancel()
    assert [json.decode(line, type=Request).grant.actor for line in sent] == ["ann"]


async def test_a_request_that_a_live_link_never_answers_is_in_doubt(monkeypatch):
    monkeypatch.setattr(links, "_PATIENCE_S", 0.01)
    link = Peer(None)
    link._open, link.send = True, [].append
    with pytest.raises(Refusal) as refused:
        await asyncio.wait_for(link.ask("paper", Drain()), 20)
    assert (refused.value.code, link._asked) == (Code.OUTCOME_UNKNOWN, {})


async def test_a_node_that_is_slow_to_drain_is_not_taken_for_one_that_has_gone(monkeypatch):
    monkeypatch.setattr(links, "_PATIENCE_S", 0.01)
    member, link = Member(mesh.Mesh("one", Roles(), 0), "paper", None), Peer(None)
    link._open, link.send = True, [].append
    member.mesh.peers["two"] = member._holders["sor/0"] = link
    with pytest.raises(Refusal) as refused:
        await asyncio.wait_for(member.drain(), 20)
    assert refused.value.code is Code.UNAVAILABLE


def test_answers_keep_their_types():
    refusal = unpack(pack(Refusal(Code.HALTED, "why", "1", "2")))
    assert (refusal.code, refusal.detail, refusal.limit) == (Code.HALTED, "why", "1")
    answers = [Status("ok"), None, 10**30, True, "text", [Status("in")], Raw(b'{"a":1}')]
    assert unpack(pack(answers)) == answers


@pytest.mark.parametrize(
    "kind", ["exchange8.domain.wire:Newer", "exchange8.newer:Status", "subprocess:Popen"]
)
def test_a_type_that_is_not_one_of_ours_is_refused(kind):
    with pytest.raises(Refusal, match="releases disagree"):
        unpack(Packed(kind, Raw(b"{}")))


def test_a_large_verdict_crosses_once_and_no_slot_is_mistaken_for_another():
    ours, theirs = Grants(), Grants()
    grants = [Grant(f"trader{n}", "1", False, frozenset(map(str, range(50)))) for n in range(300)]
    crossed = 0
    for grant in [*grants, *grants[100:], grants[0]]:
        command, taken = take_out(CancelOrder(grant, "X8_1"))
        slot, news = ours.place(taken)
        crossed += news is not None
        assert (command.grant.accounts, theirs.recall(slot, news)) == ((), grant)
    assert crossed == 301
