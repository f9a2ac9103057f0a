"""What a real server does with our windows."""

import asyncio
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json
from nats import connect

from exchange8.domain.config_bus import JetStream
from exchange8.events.bus.jetstream import Names, jetstream_link
from exchange8.events.bus.letters import Delayed, Letter, Refused
from tests.access.test_tls import certify
from tests.events.bus.destinations import PATIENCE_S
from tests.events.bus.firm import eventually

NAMES = st.from_regex(r"[aA][aA_.-]{0,3}", fullmatch=True)


def linked(server, environment, url=None, **terms):
    url = url or server.url
    terms = JetStream(**{"urls": (url,), "max_megabytes": 8, "timeout_ms": 30_000, **terms})
    return jetstream_link(terms, Names(environment), url)


def letters(*seqs, source="sor/0", size=10):
    return [Letter(source, seq, f"{source}/{seq}", "t", b"x" * size) for seq in seqs]


async def send_all(link, batch):
    while batch:
        batch = batch[await link.send(batch, replayed=False) :]


async def trouble(*where, **terms):
    with pytest.raises(Delayed) as raised:
        async with linked(*where, **terms):
            pass
    return str(raised.value)


async def keys(server, environment, **how):
    stream = Names(environment).stream
    return [m.headers["Nats-Msg-Id"] async for m in server.messages(stream, **how)]


async def create(server, environment, **limits):
    names = Names(environment)
    async with server.jetstream() as js:
        await js.add_stream(name=names.stream, **{"subjects": [names.subjects], **limits})


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.sets(NAMES, min_size=10, max_size=30))
def test_no_two_environments_share_a_stream_or_a_subject_even_if_case_is_ignored(environments):
    names = [Names(each) for each in environments | {"a.a", "a_a", "a-a", "a_-a", "aA", "aa"}]
    assert len({each.stream.lower() for each in names}) == len(names)
    assert len({each.subjects.split(".")[1] for each in names}) == len(names)
    assert {(each.stream.count("."), each.subjects.count(".")) for each in names} == {(0, 2)}


async def test_an_absent_stream_is_made_with_bounds_and_one_that_exists_is_left_alone(
    nats, environment
):
    environment = f"Big.{environment}_"
    for hours in 2, 5:
        async with linked(nats, environment, max_age_hours=hours, max_megabytes=hours):
            pass
    async with nats.jetstream() as js:
        config = (await js.stream_info(Names(environment).stream)).config
    assert (config.max_age, config.max_bytes, config.storage) == (7200, 2 << 20, "file")
    assert config.subjects == [f"exchange8._big_-{environment[4:]}_.>"]


async def test_nothing_is_stored_behind_a_message_that_fails_in_the_middle_of_a_window(
    nats, environment
):
    await create(nats, environment, max_bytes=3000, discard="new")
    async with linked(nats, environment) as link:
        await send_all(link, letters(1))
        with pytest.raises(Delayed):  # there is room for 4 and 5
            await link.send(letters(2) + letters(3, size=3500) + letters(4, 5), replayed=False)
    async with linked(nats, environment) as link:
        with pytest.raises(Delayed, match="the stream is full"):
            await link.send(letters(3, size=3500) + letters(4, 5), replayed=False)
    assert await keys(nats, environment) == ["sor/0/1", "sor/0/2"]


async def test_a_node_that_has_been_replaced_can_add_nothing(nats, environment):
    async with linked(nats, environment) as old:
        await send_all(old, letters(1))
        async with linked(nats, environment) as new:
            await send_all(new, letters(1, source="broker/0"))
        # The stream is now as long as 3 expects it to be.
        with pytest.raises(Delayed, match="somebody else has published"):
            await old.send(letters(2, 3, 4), replayed=False)
    assert await keys(nats, environment) == ["sor/0/1", "broker/0/1"]


async def test_repeats_that_the_server_remembers_are_stepped_over(nats, environment):
    for batch in letters(1, 2, 3), letters(2, 3, 4, 5, 6):
        async with linked(nats, environment) as link:
            await send_all(link, batch)
    assert await keys(nats, environment) == [f"sor/0/{n}" for n in range(1, 7)]


@pytest.mark.parametrize(
    "answer", [{"seq": 0, "duplicate": True}, {"seq": 0, "error": {"code": 409, "err_code": 10158}}]
)
async def test_a_key_that_a_cluster_remembers_and_never_stored_is_not_stepped_over(
    nats, environment, answer
):
    """Such are the answers of a cluster, in older and in newer releases."""
    names = Names(environment)
    await create(nats, environment, subjects=[environment])

    async def respond(message):
        await cluster.publish(message.reply, json.encode({"stream": names.stream} | answer))

    async with await connect(nats.url, connect_timeout=PATIENCE_S) as cluster:
        await cluster.subscribe(names.subjects, cb=respond)
        await cluster.flush(PATIENCE_S)
        async with linked(nats, environment) as link:
            with pytest.raises(Delayed, match="remembers a message that it has not stored"):
                await link.send(letters(1), replayed=False)


@pytest.mark.parametrize(("limits", "most"), [({}, 4096), ({"max_msg_size": 1000}, 1000)])
async def test_the_largest_message_counts_its_headers_to_the_byte(nats, environment, limits, most):
    await create(nats, environment, **limits)
    room = most - len("NATS/1.0\r\nNats-Msg-Id: sor/0/1\r\nNats-Expected-Last-Sequence: 0\r\n\r\n")
    async with linked(nats, environment) as link:
        await send_all(link, letters(1, size=room))
        large = letters(3, size=room + 1)
        assert await link.send(letters(2) + large + letters(4), replayed=False) == 1
        with pytest.raises(Refused, match=f"over the {most} bytes"):
            await link.send(large + letters(4), replayed=False)
        await send_all(link, letters(4))
    assert await keys(nats, environment) == ["sor/0/1", "sor/0/2", "sor/0/4"]


async def test_a_stream_is_whole_until_it_has_dropped_a_message(nats, environment):
    for seq in 1, 2:
        async with linked(nats, environment) as link:
            assert link.whole
            await send_all(link, letters(seq))
    for keep in 1, None:
        async with nats.jetstream() as js:
            await js.purge_stream(Names(environment).stream, keep=keep)
        async with linked(nats, environment) as link:
            assert not link.whole


async def test_a_stream_that_takes_other_subjects_only_delays(nats, environment):
    await create(nats, environment, subjects=[environment])
    async with linked(nats, environment) as link:
        with pytest.raises(Delayed, match="does not take"):
            await link.send(letters(1), replayed=False)


async def test_a_server_that_hangs_delays_and_is_left_with_whatever_is_unsent(new_nats):
    with new_nats() as server:
        async with asyncio.timeout(30), linked(server, "a") as link:
            await send_all(link, letters(1))
            server.hang()
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.05):
                    await link.send(letters(*range(2, 40), size=500_000), replayed=False)
        assert "did not answer within timeout_ms" in await trouble(server, "a", timeout_ms=50)


async def test_tls_and_the_permissions_in_the_docs_let_a_tenant_reach_only_its_own(
    new_nats, nats, tmp_path, monkeypatch
):
    for name in "server", "client":
        certify(tmp_path, name)
    monkeypatch.setenv("RIGHT", "acme's-password")
    monkeypatch.setenv("WRONG", "not-the-password")
    more = f"""
        tls {{ cert_file: "{tmp_path}/server.pem", key_file: "{tmp_path}/server.key",
            ca_file: "{tmp_path}/client.pem", verify: true, timeout: 30 }}
        authorization {{ timeout: 30, users: [{{ user: acme, password: "acme's-password",
            permissions: {{
                publish: ["exchange8.acme.>", "$JS.API.STREAM.INFO.exchange8-acme",
                    "$JS.API.STREAM.MSG.GET.exchange8-acme", "$JS.API.STREAM.CREATE.exchange8-acme"]
                subscribe: ["_INBOX.exchange8.acme.>"] }} }}] }}"""
    files = {"tls_ca": "server.pem", "tls_cert": "client.pem", "tls_key": "client.key"}
    terms = {key: str(tmp_path / name) for key, name in files.items()}
    terms |= {"username": "acme", "creds_secret_ref": "env:RIGHT"}
    with new_nats(more) as server:
        terms["url"] = server.url.replace("nats:", "tls:")
        async with linked(server, "acme", **terms) as link:
            assert await link.last("sor/0") is None
            assert await link.send(letters(1), replayed=False) == 1
        for environment, change, why in (
            ("acme.x", {}, "does not permit"),
            ("acme", {"creds_secret_ref": "env:WRONG"}, "refused our credentials"),
            ("acme", {"tls_ca": terms["tls_cert"]}, "not trusted"),
            ("acme", {"url": nats.url.replace("nats:", "tls:")}, "does not offer TLS"),
        ):
            # A server that hangs up may cut off its own reason, so it is asked as a courier asks.
            attempt = partial(trouble, server, environment, **terms | change)
            await eventually(attempt, lambda said, why=why: why in said)
