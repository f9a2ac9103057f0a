import asyncio
import pickle
import re
import socket
from contextlib import suppress

import pytest
from aiohttp import web

from exchange8.api.app import ENDPOINTS
from exchange8.api.endpoints import Keyed
from exchange8.client import AsyncClient, Code, OutcomeUnknown, Refused, RequestError, Retries
from exchange8.client.repeats import REPEATS, Repeat
from tests.client.stand_in import BRISK, HANG_UP, SILENCE, refusing, standing_in

ORDER = "A", "buy", 100, "ABC", "10.00"
READ_ONLY = {
    "POST /v1/routes/preview",
    "POST /v1/corporate-actions/preview",
    "POST /v1/admin/relations/check",
}
# test_on_a_node.py sends each of these twice, to show that the second does nothing.
HARMLESS = {
    "POST /v1/accounts",
    "POST /v1/orders/*/allocations",
    "POST /v1/routes",
    "DELETE /v1/routes/*",
    "POST /v1/routes/*/reject",
    "POST /v1/routes/*/executions",
    "PUT /v1/admin/controls/kill/*",
    "PUT /v1/admin/controls/halt/*",
}


def every_route():
    for endpoint in ENDPOINTS:
        kinds = ("kill", "halt", "self_help", "breaker") if "{kind}" in endpoint.path else ("",)
        for kind in kinds:
            path = re.sub(r"\{\w+\}", "*", endpoint.path.replace("{kind}", kind))
            yield f"{endpoint.method} {path}", endpoint.keyed is not Keyed.NEVER


async def test_each_route_whose_answer_is_lost_is_sent_again_only_if_that_is_safe(stand_in, client):
    assert set(REPEATS) <= dict(every_route()).keys()
    assert {route for route, repeat in REPEATS.items() if repeat is Repeat.HARMLESS} == HARMLESS
    for route, keyed in every_route():
        method, path = route.replace("*", "X").split()
        await client.request("GET", "/v1/health", object)  # aiohttp resends on a used connection
        stand_in.will(HANG_UP, HANG_UP, HANG_UP)
        with pytest.raises(RequestError) as failed:
            await client.request(method, path, object)
        reads = method == "GET" or route in READ_ONLY
        keys = stand_in.header("Idempotency-Key")
        assert len(keys) == (3 if reads or keyed or route in HARMLESS else 1), route
        assert failed.type is (Refused if reads else OutcomeUnknown), route
        assert set(keys) == {getattr(failed.value, "key", None)}, route
        assert bool(keys[0]) == keyed, route
        stand_in.will()


@pytest.mark.parametrize(
    "code", [Code.UNAUTHENTICATED, Code.FEATURE_OFF, Code.STALE_VERSION, Code.NOT_FOUND]
)
async def test_a_later_refusal_does_not_hide_that_an_earlier_attempt_may_have_succeeded(
    stand_in, client, code
):
    stand_in.will(HANG_UP, refusing(Code.OVERLOADED), refusing(code))
    with pytest.raises(OutcomeUnknown, match=r"later attempt.*its key is mine") as failed:
        await client.orders.place(*ORDER, key="mine")
    again = pickle.loads(pickle.dumps(failed.value))
    assert (again.key, again.last.code) == ("mine", code)
    assert stand_in.header("Idempotency-Key") == ["mine"] * 3


async def test_a_refusal_ends_a_doubt_only_if_the_node_keeps_it_as_the_answer(stand_in, client):
    stand_in.will(refusing(Code.OUTCOME_UNKNOWN), refusing(Code.KILL_SWITCH))
    with pytest.raises(Refused, match="kill_switch"):
        await client.orders.place(*ORDER)
    stand_in.will(refusing(Code.OUTCOME_UNKNOWN), refusing(Code.KILL_SWITCH))
    with pytest.raises(OutcomeUnknown) as failed:  # the router keeps none
        await client.routes.place(*ORDER[1:])
    assert [(await each.json())["order_id"] for each in stand_in.requests] == [failed.value.key] * 2


async def test_a_busy_node_is_asked_again_but_never_sooner_than_it_says(stand_in, client):
    stand_in.will(refusing(Code.OVERLOADED), web.Response(status=502))
    assert await client.request("GET", "/v1/health", object) == {"status": "ok"}
    stand_in.will(refusing(Code.OVERLOADED, retry_after_s=BRISK.within_s + 1))
    with pytest.raises(Refused, match="overloaded"):
        await client.orders.place(*ORDER)
    assert len(stand_in.requests) == 1


def test_pauses_double_up_to_a_limit_and_are_spread():
    retries = Retries(first_pause_s=1, longest_pause_s=8)
    for failures, most in (1, 1), (2, 2), (4, 8), (10**6, 8):
        pauses = {retries.pause_s(failures, asked_s=100) - 100 for _ in range(20)}
        assert most / 2 <= min(pauses) < max(pauses) <= most


async def test_an_address_that_has_never_answered_fails_at_once_and_leaves_no_doubt():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        async with AsyncClient(url, "t", retries=Retries(2, 10**6, 10**4, 10**4)) as client:
            with pytest.raises(Refused, match="no node answers"):
                await asyncio.wait_for(client.orders.place(*ORDER), 60)


async def test_a_redirect_is_not_followed_and_a_strange_answer_leaves_a_doubt(stand_in, client):
    for answer in web.Response(status=307, headers={"Location": "/b"}), web.Response(text="hello"):
        stand_in.will(answer)
        with pytest.raises(OutcomeUnknown, match="not as an exchange8 node does"):
            await client.orders.place(*ORDER)
        assert len(stand_in.requests) == 1


async def test_an_attempt_that_times_out_leaves_a_doubt(stand_in):
    stand_in.will(SILENCE)
    async with AsyncClient(stand_in.url, "t", retries=Retries(1), timeout_s=0.01) as client:
        with pytest.raises(OutcomeUnknown, match="did not answer"):
            await client.orders.place(*ORDER)


async def test_a_cancelled_call_says_its_key(stand_in, client):
    notes = []

    async def place():
        try:
            await client.orders.place(*ORDER)
        except asyncio.CancelledError as error:
            notes.extend(error.__notes__)
            raise

    stand_in.will(SILENCE)
    task = asyncio.create_task(place())
    await stand_in.asked.wait()
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    (key,) = stand_in.header("Idempotency-Key")
    assert notes == [f"POST /v1/orders may have been carried out; its key is {key}"]


async def test_a_token_is_fetched_once_and_again_when_it_is_turned_down(stand_in):
    tokens = ["first", "second"]

    async def supply():
        return tokens.pop(0)

    async with AsyncClient(stand_in.url, supply, retries=BRISK) as client:
        await asyncio.gather(*(client.request("GET", "/v1/health", object) for _ in range(5)))
        stand_in.will(refusing(Code.UNAUTHENTICATED))
        await client.operations.session("XTSE", "logout")
        assert stand_in.header("Authorization") == ["Bearer first", "Bearer second"]
        stand_in.will(HANG_UP, refusing(Code.UNAUTHENTICATED))
        with pytest.raises(OutcomeUnknown) as failed:  # and not the supplier's own error
            await client.orders.place(*ORDER)
        assert isinstance(failed.value.__cause__, IndexError)


async def test_a_request_goes_with_its_key_to_the_next_node_where_the_client_then_stays(stand_in):
    async with standing_in() as last:
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            urls = f"http://127.0.0.1:{unused.getsockname()[1]}", stand_in.url, last.url
            async with AsyncClient(urls, "t", retries=BRISK) as client:
                stand_in.will(HANG_UP)
                await client.request("POST", "/v1/orders", object, key="mine")
                last.answers.append(refusing(Code.KILL_SWITCH))  # which any node would say
                with pytest.raises(Refused, match="kill_switch"):
                    await client.request("POST", "/v1/orders", object, key="next")
                assert client.url == last.url
    assert stand_in.header("Idempotency-Key") == ["mine"]
    assert last.header("Idempotency-Key") == ["mine", "next"]


async def test_the_client_does_not_stay_with_a_node_that_turns_its_token_down(stand_in):
    async with standing_in() as other, AsyncClient([stand_in.url, other.url], "t") as client:
        stand_in.will(refusing(Code.UNAUTHENTICATED))
        with pytest.raises(Refused, match="unauthenticated"):
            await client.request("GET", "/v1/health", object)
        assert client.url == other.url


async def test_requests_that_fail_together_move_on_by_one_node_and_none_is_repeated_unsafely(
    stand_in,
):
    stand_in.will(HANG_UP, HANG_UP)
    async with (
        standing_in() as other,
        AsyncClient(f"{stand_in.url}, {other.url}", "t", retries=BRISK) as client,
    ):
        calls = (client.request("POST", "/v1/admin/reload", object) for _ in range(2))
        for failure in await asyncio.gather(*calls, return_exceptions=True):
            assert type(failure) is OutcomeUnknown
            assert f"{stand_in.url} did not answer" in failure.detail
        assert (client.url, other.requests) == (other.url, [])


async def test_a_stream_tries_each_node_before_it_gives_up(stand_in):
    stand_in.will(refusing(Code.UNAVAILABLE))
    async with (
        standing_in() as other,
        AsyncClient([stand_in.url, other.url], "t", retries=BRISK) as client,
    ):
        other.will(refusing(Code.OVERLOADED))
        with pytest.raises(Refused, match="overloaded"):
            await anext(client.events.deliveries())
    assert (len(stand_in.requests), len(other.requests)) == (1, 1)


@pytest.fixture
def nobody():
    """The address of a node that is down."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


async def failure_of(method, *urls, attempts):
    retries = Retries(attempts, within_s=600, first_pause_s=0)
    async with AsyncClient(urls, "t", retries=retries) as client:
        with pytest.raises(RequestError) as failed:
            await client.request(method, "/v1/orders", object)
    return failed.value


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_one_nodes_refusal_says_more_than_that_another_is_down(stand_in, nobody, method):
    stand_in.will(refusing(Code.UNAVAILABLE))
    failure = await failure_of(method, stand_in.url, nobody, attempts=2)
    assert (type(failure), failure.detail) == (Refused, Code.UNAVAILABLE.reason)


async def test_a_refusal_is_not_reported_once_its_own_node_has_gone_silent(stand_in):
    stand_in.will(refusing(Code.OVERLOADED), HANG_UP)
    assert "did not answer" in (await failure_of("GET", stand_in.url, attempts=2)).detail


async def test_a_telling_refusal_neither_ends_a_doubt_nor_passes_for_a_later_one(stand_in, nobody):
    async with standing_in() as other:
        urls = stand_in.url, other.url, nobody
        stand_in.will(HANG_UP)
        other.will(refusing(Code.OVERLOADED))
        failure = await failure_of("POST", *urls, attempts=3)
        assert (type(failure), failure.last.code) == (OutcomeUnknown, Code.OVERLOADED)
        stand_in.will(refusing(Code.OVERLOADED))
        other.will(HANG_UP)
        failure = await failure_of("POST", *urls, attempts=3)
        assert type(failure) is OutcomeUnknown
        assert "no node answers" in failure.last.detail
