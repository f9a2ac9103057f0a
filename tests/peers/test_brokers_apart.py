"""Two broker shards on two nodes. By their names, D and E are in shard 0, and A in shard 1."""

import json

import pytest

from tests.api.desk import until
from tests.api.marketplace import place
from tests.peers.nodes import settled
from tests.test_listeners import free_ports

pytestmark = pytest.mark.slow

SHARDED = """
home_book = {{}}
shards = {{ brokers = 2 }}
listeners = [{{ port = {}, tls = false }}, {{ port = {}, tls = false, shard = 1 }}]
"""
MOST = ["router/0", "broker/0", "clearing/0", "matcher/0", "views"]


async def test_their_accounts_trade_with_each_other_and_the_day_ends_reconciled(marketplace):
    config = SHARDED.format(*free_ports(2))  # which both could not bind
    async with (
        marketplace.serving(config, "one", "router,broker/0,matcher,clearing,views") as one,
        marketplace.serving(config, "two", "broker/1") as two,
    ):
        await settled(one, two, one=MOST, two=["broker/1"])
        twins = {"currency": "CAD", "markers": {"self_trade_key": "TWINS"}}
        accounts = {"account": "D", "currency": "CAD"}, *({"account": n, **twins} for n in "AE")
        stock = {"asset": "ABC", "amount": "100", "cost": "1000"}
        held = (
            {"account": "A", "asset": "CAD", "amount": "5000"},
            *({"account": n, **stock} for n in "DE"),
        )
        for kind, entries in ("accounts", accounts), ("positions", held):
            done = await two.send("POST", f"/v1/admin/imports/{kind}", {"entries": entries})
            assert (done.body["added"], done.body["applied"]) == (3, True)
        budget = """
            SELECT given::text <> '{}' FROM broker.budget
            WHERE env_id = $1 AND (partition, shard, currency) = (1, 0, 'CAD')"""
        await until(lambda: one.database.fetchval(budget, one.environment))

        await place(two, "sell", 100, "10.00", account="D")
        await place(one, "buy", 100, "10.00", "filled")
        await place(two, "sell", 100, "10.00", account="E")
        assert (await place(one, "buy", 100, "10.00", "cancelled"))["reason"] == "self_trade"

        async def end_day():
            return (await two.send("POST", "/v1/clearing/days", {})).body

        day = await until(end_day, lambda day: day["step"] == "closed")
        signed = await one.get(f"/v1/manifests/{day['manifest']}")
        assert json.loads(signed["manifest"])["differences"] == []
        assert (await two.get("/v1/orders?live=true"))["items"] == []
        assert [(await two.balances(name))["ABC"][0] for name in "ADE"] == ["100", "0", "100"]
        assert (await one.get("/v1/breaks"))["items"] == []
