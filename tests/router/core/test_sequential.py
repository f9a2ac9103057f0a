from exchange8.domain.quotes import FeedHealth


def refuse_all(market, order, most=50):
    """Every venue answers each IOC with nothing."""
    for _ in range(most):
        last = order.route.legs[-1]
        if not last.live or last.time_in_force != "ioc":
            break
        market[last.mic].cancelled(last.id)
    return [" ".join(leg.split()[::3][:2]) for leg in order.legs]


def test_the_whole_remainder_goes_to_one_venue_at_a_time_cheapest_first(market):
    market.quote("XTSE", ask="10.00", size=100)
    order = market.route("buy 1000 ABC @ 10.00", "walk")
    market["OMGA"].cancelled("A-1")
    market["XTSE"].fill("A-2", 600)
    market["XTSE"].cancelled("A-2")
    market["CHIC"].fill("A-3", 400)
    assert order.legs == [
        "OMGA 1000 @ 10.00 killed",
        "XTSE 1000 @ 10.00 killed",
        "CHIC 400 @ 10.00 filled",
    ]


def test_it_steps_a_tick_or_straight_to_the_best_quote_if_that_is_further(market):
    market.quote("XTSE", ask="10.00", size=100)
    order = market.route("buy 500 ABC @ 10.05 ioc", "002000301")
    market.quote("XTSE", ask="10.04", size=100)
    assert refuse_all(market, order) == ["XTSE 10.00", "XTSE 10.04", "XTSE 10.05"]
    assert order.outcome == "killed ioc_remainder 0"


def test_a_sale_walks_down(market):
    market.quote("XTSE", bid="10.00", bid_size=100)
    order = market.route("sell 500 ABC @ 9.98 ioc", "002000301")
    assert refuse_all(market, order) == ["XTSE 10.00", "XTSE 9.99", "XTSE 9.98"]


def test_it_tries_at_most_ten_prices(market):
    order = market.route("buy 500 ABC @ 10.50 ioc", "002000301")
    assert refuse_all(market, order) == [f"XTSE 10.0{n}" for n in range(10)]


def test_with_no_quote_it_walks_from_the_last_known_price_at_venues_that_enforce_protection(market):
    market.quote("CHIC", ask="10.04")
    market.advance(seconds=5)
    order = market.route("buy 500 ABC @ 10.05 ioc", "walk")
    assert refuse_all(market, order) == ["OMGA 10.04", "XTSE 10.04", "OMGA 10.05", "XTSE 10.05"]


def test_it_steps_back_rather_than_trade_through_a_new_better_quote(market):
    market.quote("XTSE", ask="10.02", size=100)
    order = market.route("buy 500 ABC @ 10.05", "walk")
    market.quote("CHIC", ask="10.00")
    market["OMGA"].cancelled("A-1")
    assert order.legs == ["OMGA 500 @ 10.02 killed", "OMGA 500 @ 10.00 pending"]


def test_it_does_not_step_past_a_protected_quote_that_it_cannot_reach(market):
    market.quote("OMGA", ask="10.00", feed=FeedHealth(alive_until_ns=2**62))
    order = market.route("buy 500 ABC @ 10.05", "002000301")
    market["XTSE"].cancelled("A-1")
    market.advance(seconds=3)
    assert order.legs == ["XTSE 500 @ 10.00 killed", "XTSE 500 @ 9.99 pending"]
    assert market.alerts == ["unreachable_quote"]


def test_after_spray_it_reaches_the_rest_of_an_iceberg(market):
    market.quote("XTSE", ask="10.00", size=100)
    order = market.route("buy 1000 ABC @ 10.00", "003000301")
    market.quote("XTSE", ask="10.00", size=100)
    market["XTSE"].fill("A-1", 100)
    market["XTSE"].fill("A-2", 900)
    assert [(leg.phase, leg.filled) for leg in order.view.legs] == [
        ("spray", "100"),
        ("sequential", "900"),
    ]


def test_an_unprotected_quote_does_not_make_a_blind_walk_safe(market):
    market.quote("MATN", ask="10.00")
    order = market.route("buy 500 ABC @ 10.00 ioc", "walk")
    assert refuse_all(market, order) == ["OMGA 10.00", "XTSE 10.00"]
