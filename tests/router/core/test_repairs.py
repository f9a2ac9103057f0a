"""What operators may put right."""

import pytest

from exchange8.domain.core import Break, Resolution
from exchange8.domain.errors import Refusal
from exchange8.domain.operations import AmendTrade, AttestFill, ResolveBreak, ResolveLeg
from exchange8.domain.units import to_price, to_quantity


@pytest.fixture
def lost(market):
    """An order whose one leg the venue has never answered for."""
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market.advance(seconds=5)
    assert market.breaks == ["unknown_leg"]
    return order


def resolve(market, traded):
    return market.ask(ResolveLeg("A-1", "olga", to_quantity(traded), "ticket 1")).outcome


def attest(market, actor, quantity=200, price="10.00"):
    return market.ask(
        AttestFill("A-1", actor, "X", to_quantity(quantity), to_price(price), "file")
    ).outcome


def amend(market, quantity=None, price=None):
    quantity = None if quantity is None else to_quantity(quantity)
    return market.ask(
        AmendTrade("A", 1, "olga", quantity, price and to_price(price), "ruling")
    ).outcome


def test_resolving_an_unknown_leg_frees_what_did_not_trade_for_another_venue(market, lost):
    resolve(market, 0)
    assert "already closed" in resolve(market, 0)
    assert (lost.legs, market.breaks) == (
        ["XTSE 500 @ 10.00 killed", "CHIC 500 @ 10.00 pending"],
        [],
    )
    (resolution,) = market.router.data.rows(Resolution)
    assert (resolution.actor, resolution.note) == ("olga", "ticket 1")


def test_a_leg_that_is_not_in_doubt_cannot_be_resolved(market):
    market.resting()
    with pytest.raises(Refusal, match="is working, and not in doubt"):
        resolve(market, 0)


def test_a_leg_cannot_be_resolved_to_less_than_its_fills_or_more_than_its_size(market, lost):
    market["XTSE"].fill("A-1", 200)
    for traded in 100, 600:
        with pytest.raises(Refusal, match="from 200, which we hold fills for, to 500"):
            resolve(market, traded)


def test_a_missing_fill_needs_two_people_who_agree_and_keeps_its_identity(market, lost):
    resolve(market, 200)
    assert (lost.legs[1], market.breaks) == ("CHIC 300 @ 10.00 pending", ["missing_fill"])
    for actor, price in ("olga", "10.00"), ("olga", "10.00"), ("omar", "9.99"):
        assert "second person" in attest(market, actor, price=price)
    market.restart()
    assert attest(market, "omar") == "X is booked, on the word of olga and omar."
    market["XTSE"].fill("A-1", 200, extra="17=X")
    assert (lost.view.filled, len(lost.view.trades), market.breaks) == ("200", 1, [])


@pytest.mark.parametrize(
    ("last_word", "breaks"),
    [
        ("150=4 39=4 14=0", ["surplus_fill"]),
        ("150=8 39=8 14=0", ["surplus_fill"]),
        ("150=4 39=4 14=200", []),
        ("150=I 39=8 14=0 103=5", []),  # it has only forgotten the order
    ],
)
def test_an_attested_fill_that_the_venue_then_denies_is_a_break(market, lost, last_word, breaks):
    resolve(market, 200)
    for actor in "olga", "omar":
        attest(market, actor)
    market.restart()
    market["XTSE"].send("8", f"11=A-1 17=Y {last_word}")
    assert market.breaks == breaks


def test_nobody_can_attest_a_fill_that_is_not_missing(market, lost):
    with pytest.raises(Refusal, match="0 shares missing"):
        attest(market, "olga")


def test_a_cum_qty_that_the_venue_takes_back_is_resolved_and_frees_the_order(market):
    order = market.resting()
    order.cancel()
    market["XTSE"].cancelled("A-1C1", "14=200")
    resolve(market, 0)
    assert (order.outcome, market.breaks) == ("killed cancelled 0", [])


def test_an_operator_corrects_and_busts_a_trade_and_a_repeat_changes_nothing(market):
    order = market.resting()
    market["XTSE"].fill("A-1", 500)
    for _ in range(2):
        amend(market, price="9.99")
    amend(market, quantity=300)
    assert (order.view.filled, order.view.average_price) == ("300", "9.99")
    amend(market, quantity=0)
    assert (order.view.filled, order.view.busted, len(order.legs)) == ("0", "500", 1)
    kinds = [(a.kind, a.actor) for a in order.route.amendments]
    assert kinds == [("correction", "olga"), ("correction", "olga"), ("bust", "olga")]


def test_one_operator_cannot_add_shares_or_take_them_off_a_live_leg(market):
    market.resting()
    market["XTSE"].fill("A-1", 200)
    for quantity, why in (300, "cannot add shares"), (100, "is live"):
        with pytest.raises(Refusal, match=why):
            amend(market, quantity)


def test_a_break_is_resolved_with_evidence_unless_it_holds_shares(market, lost):
    market["XTSE"].send("8", "11=Z-1 17=X 150=F 39=2 32=5 31=1")
    unknown, orphan = market.router.data.rows(Break)
    market.ask(ResolveBreak(orphan.kind, orphan.subject, None, "olga", "another desk's"))
    with pytest.raises(Refusal, match="holds shares"):
        market.ask(ResolveBreak(unknown.kind, unknown.subject, "A", "olga", "it is fine"))
    assert market.breaks == ["unknown_leg"]


def test_one_operator_cannot_bring_back_a_trade_that_the_venue_busted(market):
    market.resting()
    market["XTSE"].fill("A-1", 500, extra="17=X")
    market["XTSE"].send("8", "11=A-1 17=Y 19=X 150=H 39=2")
    with pytest.raises(Refusal, match="cannot add shares"):
        amend(market, 500)
