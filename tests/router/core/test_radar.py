import pytest


def test_the_order_is_split_in_lots_across_the_dark_venues_as_capped_midpoint_pegs(market):
    market.quote("XTSE", bid="9.99", ask="10.01")
    order = market.route("buy 550 ABC @ 10.05", "all")
    assert order.legs == ["MATN 300 @ 10.05 pending", "XCXD 200 @ 10.05 pending"]
    assert market["MATN"].news("40 18 111 44 59") == ["P M 0 10.05 3"]


def test_what_the_dark_does_not_fill_goes_on_to_the_lit_venues(market):
    market.quote("XTSE", bid="9.99", ask="10.01")
    order = market.route("buy 400 ABC @ 10.05", "all")
    market["MATN"].fill("A-1", 200, "10.005")
    assert len(order.legs) == 2
    market["XCXD"].cancelled("A-2")
    assert order.legs[2:] == ["XTSE 200 @ 10.01 pending"]
    assert order.view.trades[0].price == "10.005"


def test_a_single_lot_visits_each_dark_venue_once(market):
    market.quote("XTSE", bid="9.99", ask="10.01")
    order = market.route("buy 100 ABC @ 10.05", "all")
    market["MATN"].cancelled("A-1")
    market["XCXD"].cancelled("A-2")
    assert [leg.split()[0] for leg in order.legs] == ["MATN", "XCXD", "XTSE"]


def test_a_resting_peg_is_cancelled_after_rest_ms(market):
    market.quote("XTSE", bid="9.99", ask="10.01")
    order = market.route("buy 500 ABC @ 10.05", "021000101")
    market["MATN"].ack("A-1")
    market.advance(ms=199)
    assert market["MATN"].news("35 59") == ["D 0"]
    market.advance(ms=1)
    assert market["MATN"].news("35 11 41") == ["F A-1C1 A-1"]
    market["MATN"].cancelled("A-1C1")
    assert order.legs == ["MATN 500 @ 10.05 killed", "XTSE 500 @ 10.01 pending"]


@pytest.mark.parametrize("bid", ["10.01", "10.02", None])
def test_a_locked_crossed_or_one_sided_market_skips_the_phase(market, bid):
    market.quote("OMGA", bid=bid)
    market.quote("XTSE", ask="10.01")
    assert market.route("buy 500 ABC @ 10.05", "all").legs == ["XTSE 500 @ 10.01 pending"]


def test_it_pauses_for_a_quote_and_is_killed_without_one(market):
    order = market.route("buy 500 ABC @ 10.05", "all")
    assert order.view.phase == "radar"
    market.advance(seconds=3)
    assert order.outcome == "killed stale_quote 0"
