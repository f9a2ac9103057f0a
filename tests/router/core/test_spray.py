import pytest

from exchange8.domain.quotes import Cbbo, FeedHealth
from exchange8.domain.units import SECOND, to_price, to_quantity


def cbbo(market, ask, size, venue=""):
    sides = to_price("9.90"), to_quantity(100), to_price(ask), to_quantity(size)
    market.board.update(Cbbo("ABC", *sides, ask_venue=venue), market.world.now_ns)
    market.advance()


def test_the_cheapest_venues_at_the_best_price_cover_the_order(market):
    for mic in "XTSE", "OMGA", "CHIC":
        market.quote(mic, ask="10.00", size=300)
    order = market.route("buy 500 ABC @ 10.05")
    assert order.legs == ["OMGA 300 @ 10.00 pending", "XTSE 200 @ 10.00 pending"]
    assert market["OMGA"].news("35 11 55 54 38 40 44 59") == ["D A-1 ABC 1 300 2 10.00 3"]


@pytest.mark.parametrize(("side", "code"), [("sell", "2"), ("sell_short", "5 N")])
def test_a_sale_goes_to_the_highest_bid(market, side, code):
    market.quote("OMGA", bid="9.98")
    market.quote("CHIC", bid="9.99")
    assert market.route(f"{side} 500 ABC @ 9.90").legs == ["CHIC 500 @ 9.99 pending"]
    assert market["CHIC"].news("54 114") == [code]


def test_a_fixed_sequence_ignores_charges(market):
    for mic in "XTSE", "OMGA", "CHIC":
        market.quote(mic, ask="10.00", size=300)
    order = market.route("buy 500 ABC @ 10.05", "001000201")
    assert order.legs == ["CHIC 300 @ 10.00 pending", "XTSE 200 @ 10.00 pending"]


def test_it_repeats_at_the_next_price_once_the_wave_has_ended_and_stops_at_the_limit(market):
    market.quote("XTSE", ask="10.00", size=200)
    market.quote("OMGA", ask="10.01", size=200)
    market.quote("CHIC", ask="10.03", size=200)
    order = market.route("buy 600 ABC @ 10.02")
    assert order.legs == ["XTSE 200 @ 10.00 pending"]
    market["XTSE"].fill("A-1", 200)
    market["OMGA"].fill("A-2", 200)
    market.quote("XTSE", ask="10.04")
    market.quote("OMGA", ask="10.04")
    assert order.legs == [
        "XTSE 200 @ 10.00 filled",
        "OMGA 200 @ 10.01 filled",
        "XTSE 200 @ 10.02 pending",
    ]
    assert order.view.phase == "post"


def test_after_taking_the_top_it_waits_to_see_what_was_behind_it(market):
    market.quote("XTSE", ask="10.00", size=200)
    order = market.route("buy 500 ABC @ 10.05")
    market["XTSE"].fill("A-1", 200)
    market.advance(ms=20)
    market.quote("XTSE", ask="10.01", size=900)
    market["XTSE"].fill("A-2", 300)
    assert order.legs == ["XTSE 200 @ 10.00 filled", "XTSE 300 @ 10.01 filled"]
    assert (order.outcome, order.view.average_price) == ("filled 500", "10.006")


def test_an_order_never_returns_to_the_very_quote_that_it_has_taken(market):
    market.quote("XTSE", ask="10.00", size=200)
    order = market.route("buy 500 ABC @ 10.05")
    market["XTSE"].fill("A-1", 200)
    market.advance(ms=100)
    assert order.legs == ["XTSE 200 @ 10.00 filled", "XTSE 300 @ 9.99 pending"]


def test_two_orders_do_not_chase_the_same_shares(market):
    market.quote("OMGA", ask="10.00", size=500)
    market.quote("XTSE", ask="10.00", size=500)
    market.route("buy 300 ABC @ 10.05")
    assert market.route("buy 400 ABC @ 10.05").legs == [
        "OMGA 200 @ 10.00 pending",
        "XTSE 200 @ 10.00 pending",
    ]


@pytest.mark.parametrize("freed_by", ["a new quote", "the leg's end"])
def test_size_that_was_sent_for_comes_back(market, freed_by):
    market.quote("OMGA", ask="10.00", size=500)
    market.route("buy 500 ABC @ 10.05")
    if freed_by == "a new quote":
        market.quote("OMGA", ask="10.00", size=500)
    else:
        market["OMGA"].fill("A-1", 500)
        market.advance(ms=100)
    assert market.route("buy 500 ABC @ 10.05").legs == ["OMGA 500 @ 10.00 pending"]


def test_a_venue_is_tried_at_one_price_at_most_twice_and_is_then_not_traded_through(market):
    market.quote("XTSE", ask="10.00")
    market.quote("OMGA", ask="10.01")
    order = market.route("buy 500 ABC @ 10.05")
    for leg in "A-1", "A-2":
        market.quote("XTSE", ask="10.00")
        market["XTSE"].cancelled(leg)
    for _ in range(3):
        market.advance(seconds=1)
        market.quote("XTSE", ask="10.00")
        market.quote("OMGA", ask="10.01")
    assert order.legs == ["XTSE 500 @ 10.00 killed"] * 2 + ["XTSE 500 @ 9.99 pending"]


@pytest.mark.parametrize(("down", "strategy"), [(["OMGA"], "sweep"), ([], "001000301")])
def test_a_protected_quote_out_of_reach_means_a_wait_an_alert_and_then_post(
    open_market, down, strategy
):
    market, feed = open_market(down), FeedHealth(alive_until_ns=2**62)
    market.quote("OMGA", ask="10.00", feed=feed)
    market.quote("XTSE", ask="10.01", feed=feed)
    order = market.route("buy 500 ABC @ 10.05", strategy)
    market.advance(ms=2999)
    assert order.legs == []
    market.advance(ms=1)
    assert order.legs == ["XTSE 500 @ 9.99 pending"]
    assert market.alerts == ["unreachable_quote"]


def test_the_wait_ends_when_the_session_comes_up(open_market):
    market = open_market(down=["OMGA"])
    market.quote("OMGA", ask="10.00")
    order = market.route("buy 500 ABC @ 10.05")
    market["OMGA"].connect()
    assert order.legs == ["OMGA 500 @ 10.00 pending"]


def test_the_wait_ends_when_the_quote_in_the_way_goes_stale(open_market):
    market = open_market(down=["OMGA"])
    market.quote("OMGA", ask="10.00")
    market.advance(ms=1500)
    market.quote("XTSE", ask="10.01")
    order = market.route("buy 500 ABC @ 10.05")
    market.advance(ms=501)
    assert order.legs == ["XTSE 500 @ 10.01 pending"]


def test_a_venue_that_rejects_is_skipped_but_its_quote_is_still_protected(market):
    market.quote("OMGA", ask="10.00")
    market.quote("XTSE", ask="10.00", size=200)
    market.quote("CHIC", ask="10.01")
    order = market.route("buy 500 ABC @ 10.05")
    market["OMGA"].reject("A-1")
    market["XTSE"].fill("A-2", 200)
    assert order.legs == ["OMGA 500 @ 10.00 killed", "XTSE 200 @ 10.00 filled"]


def test_odd_lot_and_unprotected_quotes_do_not_stand_in_the_way(market):
    market.quote("OMGA", ask="9.98", size=99)
    market.quote("MATN", ask="9.99")
    market.quote("XTSE", ask="10.00", size=250)
    assert market.route("buy 500 ABC @ 10.05").legs == ["XTSE 200 @ 10.00 pending"]


def test_with_no_fresh_quote_the_order_pauses_and_is_killed(market):
    market.quote("XTSE", ask="10.00")
    market.advance(ms=2001)
    order = market.route("buy 500 ABC @ 10.05")
    market.advance(ms=2999)
    assert order.outcome == "working 0"
    market.advance(ms=1)
    assert (order.outcome, order.view.phase, order.legs) == ("killed stale_quote 0", "killed", [])


def test_a_quote_wakes_a_paused_order(market):
    order = market.route("buy 500 ABC @ 10.05")
    market.advance(seconds=1)
    market.quote("XTSE", ask="10.00")
    assert order.legs == ["XTSE 500 @ 10.00 pending"]


def test_an_old_quote_is_fresh_while_its_feed_heartbeats_and_stale_after_a_gap(market):
    feed = FeedHealth(alive_until_ns=market.world.now_ns + 60 * SECOND)
    market.quote("XTSE", ask="10.00", size=5000, feed=feed)
    market.advance(seconds=20)
    assert market.route("buy 500 ABC @ 10.05").legs == ["XTSE 500 @ 10.00 pending"]
    feed.run += 1
    assert market.route("buy 500 ABC @ 10.05").legs == []


def test_a_cbbo_makes_the_venue_that_it_names_the_one_candidate(market):
    cbbo(market, "10.00", 300, "CHIC")
    assert market.route("buy 500 ABC @ 10.05").legs == ["CHIC 300 @ 10.00 pending"]


def test_a_cbbo_that_names_no_venue_is_looked_for_at_each_in_turn(market):
    cbbo(market, "10.00", 300)
    order = market.route("buy 300 ABC @ 10.05")
    market["OMGA"].fill("A-1", 100)
    market["OMGA"].cancelled("A-1")
    market["XTSE"].fill("A-2", 200)
    assert order.legs == ["OMGA 300 @ 10.00 killed", "XTSE 200 @ 10.00 filled"]


def test_a_phase_with_no_session_up_is_skipped(open_market):
    market = open_market(down=["XTSE"])
    assert market.route("buy 500 ABC @ 10.00", "001000301").legs == ["CHIC 500 @ 10.00 pending"]


def test_a_cbbo_that_is_newer_than_a_venues_own_quote_is_not_traded_through(market):
    market.quote("XTSE", ask="10.05")
    market.quote("OMGA", ask="10.03")
    market.advance(seconds=1)
    cbbo(market, "10.00", 500, "XTSE")
    assert market.route("buy 500 ABC @ 10.05").legs == ["XTSE 500 @ 10.00 pending"]
