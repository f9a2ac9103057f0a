import pytest
from hypothesis import given
from hypothesis import strategies as st

from exchange8.feeds.market_data_book import MAX_LEVELS
from tests.feeds.market import ASK, BID, TOP, Market, incremental, quoted, snapshot
from tests.feeds.wire import seeded

DEEP = "269=1|270=10.03|271=900", BID, ASK, "269=1|270=10.02|271=700"


def top_after(*messages, symbol="ABC"):
    market = Market()
    market.says(*messages)
    return market.top(symbol)


@pytest.mark.parametrize(
    ("entries", "top"),
    [
        ((), "- -"),
        ((ASK,), "- 300@10.01"),
        (DEEP, TOP),
        ((BID, ASK, ASK), "500@10.00 600@10.01"),
        ((BID, "269=2|270=9.50|271=1", "269=A|271=-5", ASK), TOP),
        ((f"{BID}|276=B", f"{ASK}|276=A I", "269=1|270=10.02|271=7|276=A C"), "- 7@10.02"),
        (("269=0|270=0|271=500", "269=1|271=300", "269=1|270=10.01|271=0"), "- -"),
        (("269=0|270=.00000001|271=5.", "269=1|270=0010.10|271=1"), "5@0.00000001 1@10.10"),
        ((f"{BID}|354=12|355=|269=1|270=1", ASK), TOP),
    ],
)
def test_a_snapshot_replaces_the_book_with_its_best_firm_quotes(entries, top):
    assert top_after(snapshot("269=0|270=10.005|271=1"), snapshot(*entries)) == top


@pytest.mark.parametrize(
    ("book", "entries", "ask"),
    [
        # The top alone, with no keys.
        ((BID, ASK), ["279=0|269=1|270=10.05|271=1"], "1@10.05"),
        ((BID, ASK), ["279=1|269=1|270=10.05"], "300@10.05"),
        ((BID, ASK), ["279=1|269=1|271=1"], "1@10.01"),
        ((BID, ASK), ["279=2|269=1"], "-"),
        ((BID, ASK), ["279=0|269=1|270=10.05|271=1", "279=2|269=1|270=10.01"], "1@10.05"),
        ((BID, ASK), ["279=1|269=1|276=I"], "-"),
        ((BID, ASK), ["279=0|269=2|270=10.01|271=1"], "300@10.01"),
        # By price.
        (DEEP, ["279=0|269=1|270=10.05|271=1"], "300@10.01"),
        (DEEP, ["279=0|269=1|270=10.01|271=1"], "1@10.01"),
        (DEEP, ["279=1|269=1|270=10.02|271=1", "279=2|269=1|270=10.01"], "1@10.02"),
        # By position.
        (DEEP, ["279=2|269=1|290=1", "279=2|269=1|290=1"], "900@10.03"),
        (DEEP, ["279=0|269=1|270=10.015|271=1|290=2", "279=2|269=1|290=1"], "1@10.015"),
        (DEEP, ["279=1|269=1|270=10.005|290=1"], "300@10.005"),
        # By id, which a snapshot need not have given.
        ((BID, f"{ASK}|278=a"), ["279=1|278=a|271=1"], "1@10.01"),
        ((BID, f"{ASK}|278=a"), ["279=1|278=b|280=a|270=10.02", "279=1|278=b|271=1"], "1@10.02"),
        ((BID, f"{ASK}|278=a"), ["279=0|269=1|278=b|270=10.02|271=1", "279=2|278=a"], "1@10.02"),
        ((BID, ASK), ["279=1|269=1|278=a|270=10.02", "279=1|278=a|271=1"], "1@10.02"),
    ],
)
def test_an_incremental_changes_the_entry_that_it_means(book, entries, ask):
    assert top_after(snapshot(*book), incremental(*entries)) == f"500@10.00 {ask}"


def test_a_venue_may_answer_a_request_with_new_entries_alone():
    assert top_after(incremental(f"279=0|{BID}|278=b", f"279=0|{ASK}|278=a")) == TOP


def test_an_incremental_with_no_request_id_waits_for_a_snapshot():
    assert top_after(incremental(f"279=0|{BID}|55=ABC", head="")) == "stale"


def test_a_symbol_is_named_inherited_or_implied_by_an_id():
    market = quoted()
    market.says(
        incremental(
            "279=0|269=0|278=a|270=9.01|271=1",
            "279=0|269=0|278=x|55=XYZ.TO|270=9.02|271=2",
            "279=0|269=1|278=y|270=9.03|271=3",
            "279=0|269=0|55=OTHER|270=1|271=1",
            "279=0|269=1|270=2|271=1",
        ),
        incremental("279=1|278=y|271=4", "279=0|269=1|278=b|280=a|270=9.05|271=5", head=""),
    )
    assert (market.top(), market.top("XYZ")) == ("1@9.01 5@9.05", "2@9.02 4@9.03")


def test_ids_that_each_book_numbers_for_itself_go_by_the_request():
    market = Market()
    market.says(
        snapshot(f"{BID}|278=1"),
        snapshot(f"{BID}|278=1", head="262=2-XYZ|55=XYZ.TO"),
        incremental("279=1|278=1|271=7", head="262=2-XYZ"),
    )
    assert (market.top(), market.top("XYZ")) == ("500@10.00 -", "7@10.00 -")


@pytest.mark.parametrize(
    "entries",
    [
        ["279=2|278=unknown"],
        ["279=2|269=1|270=10.04"],
        ["279=2|269=1|290=4"],
        ["279=2|269=1|290=0"],
        ["279=2|269=1|270=10.02|290=1"],
        ["279=1|269=1|271=1"],
        ["279=0|270=10.04|271=1"],
        ["279=0|269=1|270=10.04|271=1|290=5"],
        ["279=0|269=1|270=10.04|271=1|290=1"],
        [f"279=0|{BID}|278=a", f"279=0|{ASK}|278=a"],
        [f"279=0|269=0|278={n}|270=10|271=1000000000" for n in range(2)],
        [f"279=0|269=1|270={11 + n}|271=1" for n in range(MAX_LEVELS)],
    ],
)
def test_an_incremental_that_does_not_fit_makes_only_its_symbol_stale(entries):
    market = quoted()
    market.says(snapshot(*DEEP), incremental(*entries))
    assert (market.top(), market.top("XYZ"), market.ledger.malformed) == ("stale", TOP, 1)


@pytest.mark.parametrize(
    "message",
    [
        *(
            snapshot(f"269=0|270={price}|271=1")
            for price in ("-1", "1e1", " 1", "NaN", ".", "1.000000001", "1000001")
        ),
        snapshot(f"{BID}|270=9"),
        snapshot(f"{BID}|278={'x' * 129}"),
        snapshot(BID, head="262=1-ABC|55=XYZ.TO"),
        f"35=W|55=ABC|268=2|{BID}",
        incremental(f"279=7|{BID}"),
        incremental(f"279=0|{BID}|290=first"),
        incremental(f"279=0|{BID}", head=""),
        incremental(f"279=0|{BID}|55=ABC", "279=2|278=unknown", head=""),
    ],
)
def test_a_message_that_cannot_be_read_makes_every_symbol_stale(message):
    market = quoted()
    market.says(message)
    assert (market.top(), market.top("XYZ"), market.ledger.malformed) == ("stale", "stale", 1)


def test_a_change_below_the_top_is_not_a_new_quote():
    market = Market()
    market.says(snapshot(*DEEP), incremental("279=2|269=1|290=3"))
    assert (market.top(), market.ledger.quotes) == (TOP, 1)


@seeded
@given(
    st.sampled_from(["id", "position", "price"]),
    st.lists(st.tuples(st.integers(1, 8), st.integers(0, 3)), max_size=20),
)
def test_however_a_venue_keys_its_entries_we_show_its_best_offer(key, changes):
    market, book = Market(), {4: 1, 5: 1}
    market.says(snapshot(*(f"269=1|270={p}|271=1" + f"|278={p}" * (key == "id") for p in book)))
    for price, size in changes:
        if not (size or price in book):
            continue
        action = 2 if not size else 1 if price in book else 0
        position = sum(other < price for other in book) + 1
        known_by = {
            "id": f"278={price}",
            "position": f"269=1|290={position}",
            "price": f"269=1|270={price}",
        }
        fields = [f"279={action}", *known_by[key].split("|"), f"271={size}"]
        if action == 0:
            fields += "269=1", f"270={price}"
        market.says(incremental("|".join(dict.fromkeys(fields))))
        book = {p: s for p, s in {**book, price: size}.items() if s}
        assert market.top() == (f"- {book[min(book)]}@{min(book)}.00" if book else "- -")
