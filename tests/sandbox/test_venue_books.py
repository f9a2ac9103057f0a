import pytest

from exchange8.domain.errors import Refusal
from exchange8.domain.units import ONE
from exchange8.sandbox.venue_inputs import Depth, Halt, Pegs
from tests.sandbox.venue_client import PEG, Client, Venues, levels, quote, show, spelled


@pytest.fixture
def venues():
    return Venues()


def fills(reports):
    return [f"{m.fields['32']}@{m.fields['31']}" for m in reports if "32" in m.fields]


def test_hidden_size_is_not_quoted_but_can_be_reached(venues):
    client = Client(venues.open(asks="0+100@10.00 200+300@10.01"))
    assert venues.top() == "- / 200@10.01"
    assert fills(client.order("A", "buy 900 @ 10.01", "59=3")) == [
        "100@10.00",
        "200@10.01",
        "300@10.01",
    ]


def test_a_clients_iceberg_shows_only_its_tip(venues):
    client = Client(venues.open())
    client.order("A", "buy 900 @ 10.00", "111=200")
    client.order("B", "buy 900 @ 10.01", "111=0")
    assert venues.top() == "200@10.00 / -"


def test_the_top_is_published_only_when_it_changes(venues):
    venue = venues.open(bids="100@9.99", asks="300@10.01")
    client = Client(venue)
    client.order("A", "buy 100 @ 9.98")
    venue.ask(Depth("ABC", levels("100@9.99"), levels("300@10.01 100@10.02")))
    client.order("B", "buy 100 @ 10.01")
    assert [spelled(top) for top in venues.published] == [
        "100@9.99 / 300@10.01",
        "100@9.99 / 200@10.01",
    ]


def test_a_replayed_quote_is_published_as_it_is_even_if_it_repeats(venues):
    venue, recorded = venues.open(), quote("XTSE", "100@9.99", "300@10.01")
    venue.ask(recorded)
    venue.ask(recorded)
    assert venues.published == [recorded, recorded]


def test_a_replayed_quote_fills_no_more_than_it_showed(venues):
    venue = venues.open(asks="900+900@10.00")
    client = Client(venue)
    venue.ask(quote("XTSE", "100@9.99", "300@10.01"))
    assert fills(client.order("A", "buy 200 @ 10.05", "59=3")) == ["200@10.01"]
    assert fills(client.order("B", "buy 200 @ 10.05", "59=3")) == ["100@10.01"]
    assert venues.top() == "100@9.99 / -"


def test_a_replayed_quote_that_crosses_itself_stays_crossed(venues):
    venue = venues.open()
    client = Client(venue)
    client.order("A", "buy 100 @ 9.00")
    venue.ask(quote("XTSE", "100@10.02", "300@10.01"))
    assert venues.top() == "100@10.02 / 300@10.01"
    assert fills(client.order("B", "buy 100 @ 10.01")) == ["100@10.01"]


def test_a_quote_that_reaches_a_resting_order_trades_with_it_and_shows_the_rest(venues):
    venue = venues.open()
    client = Client(venue)
    client.order("A", "buy 100 @ 10.00")
    venue.ask(quote("XTSE", "100@9.98", "300@9.99"))
    assert show(client.news(), "32 31 851") == ["32=100 31=10.00 851=1"]
    assert venues.top() == "100@9.98 / 200@9.99"


def test_background_meant_for_another_symbol_or_kind_of_venue_is_refused(venues):
    venue = venues.open()
    with pytest.raises(Refusal, match="XTSE does not trade NOPE"):
        venue.ask(Depth("NOPE"))
    with pytest.raises(Refusal, match="XTSE takes only Depth or Quote"):
        venue.ask(Pegs("ABC"))


@pytest.mark.parametrize(
    ("away", "enforces", "filled"),
    [
        ("100@10.02", True, ["100@10.01", "100@10.02"]),
        ("99@10.02", True, ["100@10.01", "100@10.02", "100@10.03"]),
        ("100@10.02", False, ["100@10.01", "100@10.02", "100@10.03"]),
    ],
)
def test_protection_stops_an_order_at_another_venues_board_lot(venues, away, enforces, filled):
    venues.open("OMGA", asks=away)
    venue = venues.open(asks="100@10.01 100@10.02 100@10.03", enforces_protection=enforces)
    assert fills(Client(venue).order("A", "buy 300 @ 10.05", "59=3")) == filled


@pytest.mark.parametrize(
    ("order", "rests"),
    [
        ("buy 100 @ 10.01", True),
        ("buy 100 @ 10.02", False),
        ("buy 100 @ 10.03", False),
        ("sell 100 @ 9.99", True),
        ("sell 100 @ 9.98", False),
    ],
)
def test_an_order_that_would_lock_or_cross_another_venue_is_cancelled(venues, order, rests):
    venues.open("OMGA", bids="100@9.98", asks="100@10.02")
    reports = Client(venues.open()).order("A", order)
    assert show(reports, "150") == (["150=0"] if rests else ["150=0", "150=4"])


def test_background_can_be_asked_not_to_lock_another_venue(venues):
    venues.open("OMGA", asks="1@10.00")
    venues.open().ask(Depth("ABC", levels("100@10.00 200@9.99"), avoid_locking=True))
    assert venues.top() == "200@9.99 / -"


def dark_venue(venues, buy=0, sell=0, **terms):
    venue = venues.open("MATN", dark=True, **terms)
    venue.ask(Pegs("ABC", buy * ONE, sell * ONE))
    return venue


def test_the_dark_venue_trades_at_the_midpoint_of_the_whole_market_and_shows_nothing(venues):
    venues.open("XTSE", bids="100@10.00", asks="100@10.05")
    venues.open("OMGA", bids="100@9.90", asks="100@10.01")
    client = Client(dark_venue(venues, buy=900, sell=300))
    assert show(client.order("A", "buy 500 @ 10.05", f"{PEG} 59=3"), "150 32 31 851 14") == [
        "150=0 14=0",
        "150=F 32=300 31=10.005 851=2 14=300",
        "150=4 14=300",
    ]
    assert {top.venue for top in venues.published} == {"XTSE", "OMGA"}


@pytest.mark.parametrize(
    ("bid", "ask"),
    [
        ("100@10.00", "100@10.00"),
        ("100@10.01", "100@10.00"),
        ("100@10.00", ""),
        ("100@10.00", "99@10.02"),
        ("100@10.05", "100@10.06"),
    ],
    ids=["locked", "crossed", "one-sided", "odd lot", "past the cap"],
)
def test_nothing_trades_in_the_dark_without_a_midpoint_within_the_cap(venues, bid, ask):
    venues.open("XTSE", bids=bid)
    venues.open("OMGA", asks=ask)
    client = Client(dark_venue(venues, sell=300))
    assert show(client.order("A", "buy 100 @ 10.05", f"{PEG} 59=3"), "150") == ["150=0", "150=4"]


def test_resting_pegs_trade_when_the_midpoint_comes_within_both_caps(venues):
    lit = venues.open(bids="100@10.02", asks="100@10.04")
    client = Client(dark_venue(venues))
    client.order("A", "buy 300 @ 10.01", PEG)
    client.order("B", "sell 100 @ 10.00")  # a plain limit order, which rests as a peg
    lit.ask(quote("XTSE", "100@9.98", "100@10.00"))
    assert client.news() == []
    lit.ask(quote("XTSE", "100@10.00", "100@10.01"))
    assert show(client.news(), "11 32 31 151") == [
        "11=A 32=100 31=10.005 151=200",
        "11=B 32=100 31=10.005 151=0",
    ]


def test_new_background_pegs_fill_resting_ones_unless_the_symbol_is_halted(venues):
    venues.open(bids="100@10.00", asks="100@10.02")
    dark = dark_venue(venues)
    client = Client(dark)
    client.order("A", "buy 300 @ 10.05", PEG)
    dark.ask(Pegs("ABC", buy=900 * ONE, sell=100 * ONE))
    assert show(client.news(), "32 31 851") == ["32=100 31=10.01 851=1"]
    dark.ask(Halt("ABC"))
    dark.ask(Pegs("ABC", sell=900 * ONE))
    assert fills(client.news()) == []
    dark.ask(Halt("ABC", halted=False))
    assert fills(client.news()) == ["200@10.01"]
