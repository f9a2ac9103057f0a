import pytest

from exchange8.fix.dictionary import Dictionary
from exchange8.fix.message import parse
from exchange8.fix.validation import dictionary_fault
from tests.feeds.market import ASK, BID, TOP, Market, incremental, quoted, snapshot, subscribed
from tests.fix.peers import AGAIN
from tests.fix.wire import NOON, addressed, framed

WANTED = "264=1|265=1|266=Y|267=3|269=0|269=1|269=2|146=1"


def test_a_logon_resets_the_numbers_and_asks_for_each_symbol_as_the_venue_spells_it():
    assert Market().opening == [
        "35=A|34=1|98=0|108=30|141=Y",
        f"35=V|34=2|262=1-ABC|263=1|{WANTED}|55=ABC",
        "35=e|34=3|324=S1|55=ABC|263=1",
        f"35=V|34=4|262=2-XYZ|263=1|{WANTED}|55=XYZ.TO",
        "35=e|34=5|324=S2|55=XYZ.TO|263=1",
    ]


@pytest.mark.parametrize("name", ["FIX42", "FIX44"])
def test_every_request_is_strictly_valid_in_the_standard_dictionary(name, shared):
    dictionary = Dictionary.parse((shared / f"data/quickfix/{name}.xml").read_bytes())
    market = quoted()
    sent = market.opening + market.says("35=Y|262=1-ABC|281=6", "35=X|268=1") + market.wait(3)
    assert {text[:4] for text in sent} == {"35=A", "35=V", "35=e", "35=1"}
    for text in sent:
        raw = framed(addressed(text, "BROKER", "VENUE", NOON), dictionary.begin_string)
        assert dictionary_fault(parse(raw), dictionary, strict=True) is None


def test_requests_keep_to_the_connections_rate():
    market = Market(max_messages_per_second=2)
    assert subscribed(market.opening + market.wait(0.9)) == ["1-ABC"]
    assert subscribed(market.wait(0.1)) == ["2-XYZ"]


def test_quotes_stay_fresh_for_as_long_as_a_quiet_venue_answers():
    market = quoted()
    for _ in range(5):
        assert [sent[:4] for sent in market.wait(2)] == ["35=1"]
        market.says("35=0|112=QUIET")
    market.wait(3)
    assert market.top() == TOP
    market.wait(0.1)
    assert market.top() == "stale"


def test_a_gap_makes_quotes_stale_and_only_a_snapshot_asked_for_after_it_is_fresh():
    market = quoted()
    market.seq += 1
    assert market.says(snapshot(BID, head="55=ABC")) == ["35=2|34=6|7=4|16=0"]
    assert (market.top(), market.top("XYZ"), market.wait(1.5)) == ("stale", "stale", [])
    sent = market.receive(f"35=W|34=4|{AGAIN}|55=ABC|268=1|{ASK}")
    assert sent[:4] == [
        f"35=V|34=7|262=1-ABC|263=2|{WANTED}|55=ABC",
        f"35=V|34=8|262=3-ABC|263=1|{WANTED}|55=ABC",
        "35=e|34=9|324=S1|55=ABC|263=2",
        "35=e|34=10|324=S3|55=ABC|263=1",
    ]
    market.says(snapshot(BID, ASK), incremental(f"279=0|{BID}"))  # these were on their way
    assert market.top() == "stale"
    market.says(snapshot(BID, ASK, head="262=3-ABC|55=ABC"))
    assert (market.top(), market.top("XYZ"), market.ledger.gaps) == (TOP, "stale", 1)


@pytest.mark.parametrize(
    "message",
    [
        "35=4|34=4|123=Y|36=9",
        "35=4|34=4|36=9",
        "35=A|34=1|98=0|108=30|141=Y",
        "35=2|34=4|7=2|16=0",
        "35=X|34=4|52=noon|268=0",
        b"8=FIX.4.4\x019=5\x0135=X\x0110=000\x01",
    ],
    ids=["gap fill", "reset", "logon", "resend request", "rejected", "garbled"],
)
def test_whatever_may_have_lost_a_message_asks_for_new_snapshots(message):
    market = quoted()
    market.receive(message)
    assert (market.top(), market.top("XYZ")) == ("stale", "stale")
    assert subscribed(market.wait(1)) == ["3-ABC", "4-XYZ"]


@pytest.mark.parametrize("flag", [AGAIN, "97=Y"])
def test_a_quote_that_is_sent_again_is_never_fresh(flag):
    market = quoted()
    market.says(snapshot(BID, head=f"{flag}|262=1-ABC|55=ABC"))
    assert (market.top(), market.top("XYZ")) == ("stale", TOP)
    assert subscribed(market.wait(1)) == ["3-ABC"]


def test_a_disconnect_makes_quotes_stale_and_the_next_logon_starts_over():
    market = quoted()
    market.drop()
    assert (market.top(), market.ledger.connected) == ("stale", False)
    assert market.open() == market.opening
    assert (market.top(), market.ledger.connected) == ("stale", True)


def test_a_book_that_always_breaks_is_asked_for_once_a_second_and_logged_once(caplog):
    market, asked = quoted(), ["1-ABC"]
    for _ in range(30):
        sent = market.says(incremental("279=2|278=unknown", head=f"262={asked[-1]}"))
        asked += subscribed(sent + market.wait(0.1))
    assert asked == ["1-ABC", "3-ABC", "4-ABC", "5-ABC"]
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [("35=Y|262=1-ABC|281=3", "281=3"), ("35=j|372=V|379=1-ABC|380=0", "380=0")],
)
def test_a_refused_subscription_is_counted_logged_and_tried_a_minute_later(refusal, reason, caplog):
    market = quoted()
    market.says(f"{refusal}|58=not entitled")
    assert (market.top(), market.top("XYZ"), market.ledger.rejects) == ("stale", TOP, 1)
    assert caplog.messages == [f"feed feed: the venue refused ABC: {reason} not entitled"]
    assert subscribed(market.wait(30) + market.says("35=0") + market.wait(29)) == []
    assert subscribed(market.wait(1)) == ["3-ABC"]


def test_a_venue_without_incrementals_is_asked_for_full_refreshes():
    market = Market()
    market.says("35=Y|262=1-ABC|281=6")
    assert "|262=3-ABC|263=1|264=1|265=0|" in market.wait(1)[0]


def test_a_venue_without_trading_status_keeps_its_quotes_and_is_not_asked_again(caplog):
    market = quoted()
    market.says("35=j|372=e|380=3", "35=j|372=e|380=3", "35=3|45=2|373=5")
    assert (market.top(), market.ledger.rejects) == (TOP, 3)
    assert caplog.messages == [
        "feed feed: the venue refused trading status: 380=3",
        "feed feed: the venue refused a request: 373=5",
    ]
    market.says(incremental("279=2|278=unknown"))
    assert [sent[:4] for sent in market.wait(1)] == ["35=V", "35=V"]


def test_halts_and_resumptions_are_passed_on_and_a_resumption_fetches_the_book():
    market = quoted()
    market.says(*(f"35=f|55=XYZ.TO|326={status}" for status in (2, 5, 3)))
    market.says("35=f|55=ABC|326=17", "35=f|55=OTHER|326=2")
    assert market.statuses == [("XYZ", True), ("XYZ", False), ("ABC", False)]
    assert market.said_ns == market.ledger.tap.now_ns
    assert subscribed(market.wait(1)) == ["3-XYZ"]
