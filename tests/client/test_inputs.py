from decimal import Decimal

import pytest

from exchange8.client import AccountSettings, AsyncClient, InputError, bodies, topics


class Wider(float):
    """As NumPy's is."""


@pytest.mark.parametrize(
    ("ask", "why"),
    [
        (lambda c: c.orders.place("A", "buy", 100, "ABC", 10.05), r"limit_price: 10.05 is a float"),
        (lambda c: c.orders.place("A", "buy", Wider(1), "ABC", "1"), "quantity: 1.0 is a float"),
        (lambda c: c.orders.place("A", "buy", 100, "ABC", None), 'a price, or "market"'),
        (lambda c: c.orders.place("A", "hold", 100, "ABC", "1"), "side: Invalid enum value"),
        (lambda c: c.orders.place("A", "buy", "lots", "ABC", "1"), "quantity: Invalid decimal"),
        (lambda c: c.orders.place("A", "buy", True, "ABC", "1"), "quantity: Expected"),
        (lambda c: c.orders.place("A", "buy", 1, "ABC", "1", key=""), "key: expected"),
        (lambda c: c.orders.allocate("X", {"B": 1.5}), "B: 1.5 is a float"),
        (lambda c: c.orders.cancel(".."), "not a name"),
        (lambda c: c.routes.place("buy", 1, "ABC", "1", order_id=""), "order_id"),
        (lambda c: c.routes.place("buy", 1, "ABC", "1", time_in_forse="ioc"), "unknown field"),
        (lambda c: c.accounts.withdraw("A", -5, "CAD"), "above zero"),
        (lambda c: c.accounts.deposit("A", Decimal("NaN"), "CAD"), "above zero"),
        (lambda c: c.accounts.transfer("A", bodies.TransferBody("CAD", 0.1)), "amount: 0.1 is a"),
        (lambda c: c.accounts.open("A", "CAD", settings=AccountSettings(overdraft=0.5)), "float"),
        (lambda c: c.events.follow(topics.ORDERS, accounts="ALICE"), "a list of names"),
    ],
)
async def test_a_mistake_is_refused_with_its_reason_before_anything_is_sent(
    stand_in, client, ask, why
):
    with pytest.raises(InputError, match=why):
        await ask(client)
    assert stand_in.requests == []


async def test_a_client_is_made_from_the_environment(stand_in, monkeypatch):
    with pytest.raises(InputError, match="set EXCHANGE8_TOKEN"):
        AsyncClient.from_environ()
    monkeypatch.setenv("EXCHANGE8_TOKEN", "secret\n")
    monkeypatch.setenv("EXCHANGE8_URL", stand_in.url)
    monkeypatch.setenv("EXCHANGE8_ENV", "paper")
    async with AsyncClient.from_environ() as client:
        await client.request("GET", "/v1/health", object)
    assert stand_in.header("Authorization") == ["Bearer secret"]
    assert stand_in.header("Exchange8-Environment") == ["paper"]
    monkeypatch.setenv("EXCHANGE8_ENV", "")
    with pytest.raises(InputError, match="is empty"):
        AsyncClient.from_environ()


@pytest.mark.parametrize(
    ("urls", "why"),
    [
        ([], "one node's URL or more"),
        ("https://one.invalid,", "URL looks like"),
        ("https://one..invalid", "URL looks like"),
        ("https://one.invalid/?", "URL looks like"),
        ("http://127.0.0.1,https://two.invalid", "all https or all http"),
        (["http://127.0.0.1", "http://two.invalid"], "not sent in clear"),
    ],
)
def test_each_of_several_urls_is_checked(urls, why):
    with pytest.raises(InputError, match=why):
        AsyncClient(urls, "token")
