"""Kill switches, cancel-all, operators' halts and self-help."""

import json

import pytest

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import CancelAll, ControlKind, Lift, SetControl, SetHalt
from exchange8.domain.quotes import FeedHealth
from exchange8.domain.units import SECOND
from exchange8.runtime.tables import AuditRow

KILL, HALT, SELF_HELP = ControlKind.KILL, ControlKind.HALT, ControlKind.SELF_HELP


def switch(market, kind, scope, seconds=None):
    return market.ask(SetControl(kind, scope, "olga", "trouble", seconds and seconds * SECOND))


def audited(market):
    entries = [json.loads(row.entry) for row in market.router.data.rows(AuditRow)]
    theirs = [e for e in entries if e["actor"] in ("olga", "expiry")]
    return [f"{e['actor']} {e['action']} {e['subject']}" for e in theirs]


@pytest.mark.parametrize("scope", ["environment", "symbol:ABC", "account:7"])
def test_a_kill_switch_cancels_what_is_live_refuses_what_is_new_and_survives_a_restart(
    market, scope
):
    resting = market.route("buy 500 ABC @ 10.00", "rest", account="7")
    waiting = market.route("buy 500 ABC @ 10.00", account="7")
    assert switch(market, KILL, scope) == 2
    assert market["XTSE"].news() == ["D A-1", "F A-1C1"]
    market["XTSE"].cancelled("A-1C1")
    assert resting.outcome == waiting.outcome == "killed kill_switch 0"
    market.restart()
    with pytest.raises(Refusal) as refused:
        market.route("buy 500 ABC @ 10.00", "rest", account="7")
    assert refused.value.code is Code.KILL_SWITCH
    market.ask(Lift(KILL, scope, "olga"))
    assert len(market.route("buy 500 ABC @ 10.00", "rest", account="7").legs) == 1
    assert audited(market) == [f"olga kill:set {scope}", f"olga kill:lift {scope}"]


def test_a_kill_switch_leaves_other_accounts_alone(market):
    order = market.route("buy 500 ABC @ 10.00", "rest", account="8")
    assert switch(market, KILL, "account:7") == 0
    assert order.outcome == "working 0"


def test_a_crash_just_after_the_switch_is_committed_still_cancels_every_leg(market):
    order = market.resting()
    market.router.ask(SetControl(KILL, "environment", "olga", "trouble"))
    market.restart()
    assert (market["XTSE"].news("35"), order.view.reason) == (["F"], "kill_switch")


def test_a_venues_kill_switch_moves_its_legs_elsewhere_and_its_quote_stays_protected(market):
    order = market.resting()
    switch(market, KILL, "venue:XTSE")
    market["XTSE"].cancelled("A-1C1")
    assert order.legs == ["XTSE 500 @ 10.00 killed", "CHIC 500 @ 10.00 pending"]
    market.quote("XTSE", ask="10.01")
    market.quote("OMGA", ask="10.02")
    blocked = market.route("buy 500 ABC @ 10.05")
    assert (blocked.legs, blocked.decisions[0].venues[0].verdict) == ([], "its kill switch is on")


def test_an_order_is_not_resent_past_a_kill_switch(market):
    market["XTSE"].go_deaf()
    market.route("buy 500 ABC @ 10.00", "rest")
    market["XTSE"].disconnect()
    switch(market, KILL, "venue:XTSE")
    market["XTSE"].connect()
    assert market["XTSE"].news("35") == ["F"]


@pytest.mark.parametrize(
    ("kind", "scope"),
    [(KILL, "venue:XTXE"), (KILL, "symbol:abc"), (KILL, "all"), (KILL, "account:"), (HALT, "NOPE")],
)
def test_a_misspelt_scope_is_refused_rather_than_stopping_nothing(market, kind, scope):
    with pytest.raises(Refusal):
        switch(market, kind, scope)
    assert audited(market) == []


def test_cancel_all_cancels_the_orders_in_its_scope_and_new_ones_are_still_taken(market):
    here = market.resting()
    there = market.route("buy 500 ABC @ 10.00", destination="CHIC")
    assert market.ask(CancelAll("venue:XTSE", "olga")) == 1
    market["XTSE"].cancelled("A-1C1")
    assert (here.outcome, there.outcome) == ("killed cancel_all 0", "working 0")
    assert (market.resting().outcome, audited(market)) == (
        "working 0",
        ["olga cancel_all venue:XTSE"],
    )


def test_an_operators_resumption_does_not_lift_a_feeds_halt_unless_forced(market):
    resting = market.resting()
    switch(market, HALT, "ABC")
    market.ask(SetHalt("ABC", True, "feed"))
    market.ask(Lift(HALT, "ABC", "olga"))
    assert market.route("buy 500 ABC @ 10.00 ioc").outcome == "killed halted 0"
    with pytest.raises(Refusal, match="halted by feed"):
        market.ask(Lift(HALT, "ABC", "olga"))
    assert resting.legs == ["XTSE 500 @ 10.00 working"]


def test_self_help_lets_orders_past_a_failing_venue_until_it_expires(open_market):
    market, feed = open_market(down=["OMGA"]), FeedHealth(alive_until_ns=2**62)
    market.quote("OMGA", ask="10.00", feed=feed)
    market.quote("XTSE", ask="10.01", size=5000, feed=feed)
    order = market.route("buy 500 ABC @ 10.05")
    switch(market, SELF_HELP, "OMGA", seconds=20)
    assert order.legs == ["XTSE 500 @ 10.01 pending"]
    assert "self-help" in order.decisions[-1].venues[1].verdict
    market["XTSE"].fill("A-1", 500)
    market.restart(after_ms=5000, reconnect=False)
    market["XTSE"].connect()
    market.advance(seconds=14)
    assert len(market.route("buy 500 ABC @ 10.05").legs) == 1
    market.advance(seconds=1)
    assert market.route("buy 500 ABC @ 10.05").legs == []
    assert audited(market) == ["olga self_help:set OMGA", "expiry self_help:lift OMGA"]


@pytest.mark.parametrize(
    "command", [SetControl(KILL, "venue:XTSE", "olga", "trouble"), CancelAll("environment", "olga")]
)
def test_a_switch_cancels_again_a_leg_whose_cancels_went_unanswered(market, command):
    market.resting().cancel()
    market.advance(seconds=5)
    market["XTSE"].news()
    market.ask(command)
    assert market["XTSE"].news("35") == ["F"]
