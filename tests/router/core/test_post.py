import pytest

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.routes import ReportReturned
from exchange8.domain.units import to_price, to_quantity


def gateway_fill(market, exec_id, quantity, price="10.00"):
    return market.ask(
        ReportReturned("A", "gateway", exec_id, to_quantity(quantity), to_price(price))
    )


def test_the_remainder_rests_at_the_first_venue_that_is_up(open_market):
    market = open_market(down=["XTSE"])
    assert market.route("buy 500 ABC @ 10.00", "rest").legs == ["CHIC 500 @ 10.00 pending"]
    assert market["CHIC"].news("59") == ["0"]


@pytest.mark.parametrize(
    ("order", "price"),
    [
        ("buy 500 ABC @ 10.00", "10.00"),
        ("buy 500 ABC @ 10.01", "10.00"),
        ("buy 500 ABC @ 10.05", "10.00"),
        ("sell 500 ABC @ 9.95", "9.99"),
    ],
)
def test_it_is_repriced_a_tick_away_if_it_would_lock_or_cross(market, order, price):
    market.quote("OMGA", bid="9.98", ask="10.01")
    assert market.route(order, "rest").legs == [f"XTSE 500 @ {price} pending"]


def test_the_tick_away_from_fifty_cents_is_half_a_cent(open_market):
    penny = {"symbol": "ABC", "listing": "XTSE", "currency": "CAD", "previous_close": "0.49"}
    market = open_market(instruments=[penny])
    market.quote("OMGA", ask="0.50")
    order = market.route("buy 1200 ABC @ 0.50", "rest")
    assert order.legs == ["XTSE 1000 @ 0.495 pending", "XTSE 200 @ 0.50 pending"]


def test_an_ioc_order_is_not_posted(market):
    market.quote("XTSE", ask="10.10")
    order = market.route("buy 500 ABC @ 10.00 ioc")
    assert (order.outcome, order.legs) == ("killed ioc_remainder 0", [])


@pytest.mark.parametrize(("lasts", "tag"), [("day", "0"), ("ioc", "3")])
def test_an_odd_remainder_is_one_leg_to_the_listing_market(market, lasts, tag):
    market.quote("OMGA", ask="10.00")
    order = market.route(f"buy 250 ABC @ 10.05 {lasts}")
    market["OMGA"].fill("A-1", 200)
    assert market["XTSE"].news("38 44 59") == [f"50 10.00 {tag}"]
    market["XTSE"].cancelled("A-2")
    assert len(order.legs) == 2
    assert order.view.state == "killed"


def test_an_order_for_an_odd_lot_needs_no_quote(market):
    assert market.route("buy 37 ABC @ 10.00").legs == ["XTSE 37 @ 10.00 pending"]


def test_when_a_venue_fails_the_next_is_used_and_then_the_order_is_killed(market):
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market["XTSE"].reject("A-1")
    market["CHIC"].reject("A-2")
    assert order.outcome == "killed rejected 0"


def test_with_no_home_book_the_remainder_is_handed_back(market):
    market.quote("XTSE", ask="10.00", size=200)
    order = market.route("buy 500 ABC @ 10.00", "001000100")
    market.quote("XTSE", ask="10.01")
    market["XTSE"].fill("A-1", 200)
    (fact,) = market.facts("order:returned")
    assert (order.outcome, fact.payload.returned, fact.payload.filled) == (
        "returned 200",
        "300",
        "200",
    )


def test_a_gateway_reports_on_what_was_handed_back_and_each_fill_counts_once(market):
    order = market.route("buy 500 ABC @ 10.00", "000000000")
    for exec_id, quantity in ("G1", 200), ("G1", 200):
        assert gateway_fill(market, exec_id, quantity).returned == "300"
    with pytest.raises(Refusal) as refused:
        gateway_fill(market, "G1", 300)
    assert refused.value.code is Code.CONFLICT
    gateway_fill(market, "G2", 400)
    assert (order.outcome, market.breaks) == ("filled 500", ["excess_fill"])


def test_a_gateway_may_say_that_it_is_done(market):
    order = market.route("buy 500 ABC @ 10.00", "000000000")
    market.ask(ReportReturned("A", "gateway", done=True))
    assert order.outcome == "killed done_away 0"


def test_a_gateway_cannot_report_on_shares_that_we_still_route(market):
    market.resting()
    with pytest.raises(Refusal, match="has not handed back"):
        gateway_fill(market, "G1", 100)


def test_an_order_with_a_destination_skips_the_phases_and_needs_no_quote(market):
    order = market.route("buy 550 ABC @ 10.05", destination="CHIC")
    assert (order.legs, order.view.phase) == (["CHIC 550 @ 10.05 pending"], "direct")


def test_a_directed_order_does_not_trade_through_another_venue(market):
    market.quote("CHIC", ask="10.00")
    market.quote("OMGA", ask="10.02")
    assert market.route("buy 900 ABC @ 10.05", destination="CHIC").legs == [
        "CHIC 900 @ 10.02 pending"
    ]


@pytest.mark.parametrize(
    ("lasts", "mic", "tags"),
    [("on_open", "XTSE", "2 2"), ("on_close", "XTSE", "2 7"), ("on_close", "OMGA", "B 0")],
)
def test_an_auction_order_goes_to_its_auction_at_its_limit(market, lasts, mic, tags):
    market.quote("CHIC", ask="10.00")
    market.route(f"buy 500 ABC @ 10.05 {lasts}", destination=None if mic == "XTSE" else mic)
    assert market[mic].news("44 40 59") == [f"10.05 {tags}"]


def test_lots_that_no_venue_will_take_raise_an_alert_while_the_odd_lot_rests(open_market):
    options = [{"type": "post", "code": "01", "tokens": ["CHIC"]}]
    market = open_market(options=options, strategies={})
    market.route("buy 550 ABC @ 10.00", "000000001")
    market["XTSE"].ack("A-2")
    market["CHIC"].reject("A-1")
    market["XTSE"].fill("A-2", 10)
    assert market.alerts == ["no_venue"]
