import pytest

from exchange8.domain.operations import ControlKind, Lift
from exchange8.domain.routes import Phase
from exchange8.domain.units import to_price, to_quantity
from exchange8.router.core import planner
from exchange8.router.core.decisions import Plan, PlannedLeg, Verdict
from tests.router.market import Market, configuration


@pytest.mark.parametrize(
    ("legs", "code"),
    [
        ([("10.00", 300), ("10.00", 300)], "quantity"),
        ([("10.01", 500)], "limit"),
        ([("10.00", 0)], "quantity"),
    ],
)
def test_it_stops_a_planner_that_has_gone_wrong(monkeypatch, legs, code):
    market = Market(configuration())
    planned = [PlannedLeg("XTSE", to_price(price), to_quantity(n)) for price, n in legs]
    monkeypatch.setitem(planner._RULES, Phase.POST, lambda *_: Plan(Verdict.SEND, legs=planned))
    order = market.route("buy 500 ABC @ 10.00", "rest")
    assert (order.outcome, market["XTSE"].news()) == (f"killed guard_{code} 0", [])


@pytest.mark.parametrize(
    ("order", "outcome"),
    [
        ("buy 500 ABC @ 11.00", "working 0"),
        ("buy 500 ABC @ 11.01", "killed guard_collar 0"),
        ("sell 500 ABC @ 8.99", "killed guard_collar 0"),
        ("buy 500 ABC @ 5.00", "working 0"),
        ("buy 1000000 ABC @ 10.00", "working 0"),
        ("buy 1000100 ABC @ 10.00", "killed guard_value 0"),
        ("sell 1000100 ABC @ 9.50", "killed guard_value 0"),
    ],
)
def test_the_collar_and_the_order_value(market, order, outcome):
    assert market.route(order, "rest").outcome == outcome


def test_the_collar_follows_the_market_and_not_the_close(market):
    market.quote("XTSE", ask="15.00")
    assert market.route("buy 500 ABC @ 20.00").legs == ["XTSE 500 @ 15.00 pending"]


def test_an_attempt_has_only_so_many_legs(open_market):
    market = open_market(guard={"max_legs": 2})
    order = market.route("buy 500 ABC @ 10.05", "002000301")
    market["XTSE"].cancelled("A-1")
    market["XTSE"].cancelled("A-2")
    assert (order.outcome, market.alerts) == ("killed guard_legs 0", ["guard_refusal"])
    assert "guard.max_legs" in order.decisions[-1].summary


def test_a_rate_limit_delays_new_orders_in_turn_and_cancels_go_first(open_market):
    market = open_market(each_connection={"max_messages_per_second": 10})
    first = market.resting()
    for _ in range(2):
        market.route("buy 500 ABC @ 10.00", "rest")
    first.cancel()
    sent = []
    for _ in range(4):
        sent.append(market["XTSE"].news())
        market.advance(ms=100)
    assert sent == [["F A-1C1"], [], ["D B-1"], ["D C-1"]]


def test_an_order_that_has_more_legs_when_its_turn_comes_pays_for_them(open_market):
    market = open_market(each_connection={"max_messages_per_second": 10})
    market.resting()
    second, _ = (market.route("buy 500 ABC @ 10.00", "rest") for _ in range(2))
    second.replace(quantity=537)
    sent = []
    for _ in range(3):
        market.advance(ms=100)
        sent.append(market["XTSE"].news())
    assert sent == [["D B-1", "D B-2"], [], ["D C-1"]]


def test_too_many_unacknowledged_orders_delay_the_next_but_not_for_ever(open_market):
    market = open_market(each_connection={"max_unacknowledged": 1, "heartbeat_int": 300})
    _, second, third = (market.route("buy 500 ABC @ 10.00", "rest") for _ in range(3))
    market["XTSE"].ack("A-1")
    market.advance(ms=20)
    assert (second.legs, third.legs) == (["XTSE 500 @ 10.00 pending"], [])
    market.advance(seconds=31)
    assert third.outcome == "killed rate_limited 0"


def test_the_breaker_latches_after_rejects_in_a_row_and_holds_until_it_is_reset(open_market):
    market = open_market(guard={"breaker_rejects": 2})

    def post(answer=None):
        order = market.route("buy 500 ABC @ 10.00", "rest")
        if answer:
            answer(f"{order.id}-1")
        return order.legs[0].split()[0]

    venue = market["XTSE"]
    assert [post(a) for a in (venue.reject, venue.ack, venue.reject, venue.reject)] == ["XTSE"] * 4
    market.restart()
    assert post() == "CHIC"
    market.ask(Lift(ControlKind.BREAKER, "US:XTSE", "operator"))
    assert post() == "XTSE"
    assert market.alerts == ["breaker:set", "breaker:lift"]


def test_the_collar_does_not_take_a_pegs_cap_for_its_price(market):
    market.quote("XTSE", bid="9.99", ask="10.00")
    assert market.route("buy 100 ABC @ 11.50", "all").legs == ["MATN 100 @ 11.50 pending"]
