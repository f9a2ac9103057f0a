"""Charges, slices, tokens and markers."""

import tomllib

import pytest

from exchange8.domain.orders import Markers
from tests.router.market import BASE, connection

VENUES = tomllib.loads(BASE)["venues"]


def charge(mic, take, **band):
    return {"mic": mic, "market": "XTSE", "take": take, "make": "0"} | band


def ranking(market, price="10.00", strategy="sweep"):
    for mic in "XTSE", "OMGA", "CHIC":
        market.quote(mic, ask=price, size=100)
    order = market.route(f"buy 300 ABC @ {price}", strategy)
    charges = {venue.mic: venue.charge for venue in order.decisions[0].venues}
    return [f"{leg.mic} {charges[leg.mic]}" for leg in order.route.legs]


@pytest.mark.parametrize(("price", "first"), [("9.99", "XTSE 0.0010"), ("10.00", "OMGA 0.0020")])
def test_a_charge_comes_from_the_half_open_band_that_holds_the_price(open_market, price, first):
    bands = [charge("XTSE", "0.001", price_high="10"), charge("XTSE", "0.003", price_low="10")]
    assert ranking(open_market(charges=[*bands, charge("OMGA", "0.002")]), price)[0] == first


def test_the_band_is_found_by_price_times_the_options_factor(open_market):
    bands = [charge("XTSE", "0.001", price_high="10"), charge("XTSE", "0.003", price_low="10")]
    option = {"type": "lit", "code": "0001", "tokens": ["XTSE"], "price_factor": "0.5"}
    market = open_market(charges=bands, options=[option], strategies={})
    assert ranking(market, strategy="001000100") == ["XTSE 0.0010"]


def test_then_what_the_venue_last_reported_then_its_default_and_unknown_ranks_last(open_market):
    venues = [v | {"default_take": "0.002"} if v["mic"] in ("XTSE", "OMGA") else v for v in VENUES]
    market = open_market(charges=[charge("CHIC", "-1", market="XCNQ")], venues=venues)
    assert ranking(market) == ["OMGA 0.0020 (default)", "XTSE 0.0020 (default)", "CHIC None"]
    market["XTSE"].fill("A-2", 100, extra="12=0.10 13=3")
    market.restart()
    assert ranking(market) == ["XTSE 0.0010 (reported)", "OMGA 0.0020 (default)", "CHIC None"]


@pytest.mark.parametrize(
    ("symbol", "broker", "session"),
    [
        ("ABC", None, "EARLY"),
        ("MNO", None, "EARLY"),
        ("NOP", None, "LATE"),
        ("NOP", "002", "OTHER"),
    ],
)
def test_a_connection_is_found_by_mic_broker_and_slice(open_market, symbol, broker, session):
    market = open_market(
        instruments=[
            {"symbol": symbol, "listing": "XTSE", "currency": "CAD", "previous_close": "10"}
        ],
        slices=[
            {"mic": "XTSE", "slice": "A", "first": "A", "last": "M"},
            {"mic": "XTSE", "slice": "B", "first": "N", "last": "Z"},
        ],
        connections=[
            connection("XTSE", target_comp_id="EARLY", slice="A"),
            connection("XTSE", target_comp_id="LATE", slice="B"),
            connection("XTSE", target_comp_id="OTHER", broker="002"),
        ],
    )
    market.route(f"buy 100 {symbol} @ 10.00", "rest", broker=broker)
    assert [name for name, venue in market.venues.items() if venue.news()] == [session]


def test_a_token_adds_its_destination_and_tags(open_market):
    token = {"token": "T", "mic": "XTSE", "ex_destination": "ALPHA", "fix_block": {"6750": "CL"}}
    options = [{"type": "post", "code": "01", "tokens": ["T"]}]
    market = open_market(tokens=[token], options=options, strategies={})
    market.route("buy 100 ABC @ 10.00", "000000001")
    assert market["XTSE"].news("100 6750") == ["ALPHA CL"]


def test_markers_go_in_the_connections_tags_and_a_required_one_is_required(open_market):
    tags = {"trader_id": 6751, "anonymous": 6761, "short_marking_exempt": 7729}
    strict = connection("XTSE", marker_tags=tags, required_markers=["trader_id"])
    market = open_market(connections=[strict, connection("CHIC")])
    market.route("buy 100 ABC @ 10.00", "rest", markers=Markers(trader_id="T 7", anonymous=True))
    assert market["XTSE"].news("6751 6761 7729") == ["T 7 Y"]
    assert market.route("buy 100 ABC @ 10.00", "rest").legs == ["CHIC 100 @ 10.00 pending"]


def test_an_instrument_may_be_listed_on_a_market_that_we_have_no_connection_to(open_market):
    listed = {"symbol": "ABC", "listing": "XCNQ", "currency": "CAD", "previous_close": "10"}
    market = open_market(instruments=[listed])
    assert market.route("buy 100 ABC @ 10.00", "rest").legs == ["XTSE 100 @ 10.00 pending"]
