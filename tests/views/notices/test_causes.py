"""The facts that test_service.py does not bring about."""

from datetime import UTC, datetime

from msgspec import Raw, json

from exchange8.domain.wire_broker import LineView, PostingSetView, WithdrawalView
from exchange8.domain.wire_events import Event
from exchange8.events.catalogue import EVENT_TYPES
from exchange8.views.notices.causes import TOPICS, notices_of
from exchange8.views.notices.templates import render

NOON = datetime(2026, 3, 2, 17, tzinfo=UTC)


def said(operation, payload):
    about = f"exchange8:broker:{operation}", "e", "broker/0", 1, "e/broker/0/1", 1, "", "", NOON
    notices = notices_of([Event(*about, Raw(json.encode(payload)))])
    return [(each.account, render(each.template, 1, each.data).text) for each in notices]


def posted(kind, shard=0, **amounts):
    lines = [LineView(name, "settled", "CAD", amount) for name, amount in amounts.items()]
    view = PostingSetView(7, kind, "", None, NOON.date(), NOON, None, lines, shard)
    return said("ledger:posted", view)


def test_every_fact_that_is_listened_for_exists():
    assert {name for types in TOPICS.values() for name in types} <= EVENT_TYPES.keys()


def test_a_withdrawal_is_followed_to_its_end():
    for state, words in {
        "pending": "has moved 5.00 so far.",
        "settled": "has been made in full.",
        "returned": "moved only 5.00. The rest is back in the account.",
    }.items():
        view = WithdrawalView(7, "A", "CAD", "20.00", "5.00", state, NOON)
        text = f"Withdrawal 7, of 20.00 CAD from account A, {words}"
        assert said(f"withdrawal:{state}", view) == [("A", text)]


def test_a_correction_between_two_clients_tells_each_only_its_own_side():
    assert posted("manual", A="3.00", B="-3.00") == [
        ("A", "Account A was corrected by 3.00 CAD, in posting set 7."),
        ("B", "Account B was corrected by -3.00 CAD, in posting set 7."),
    ]


def test_sets_and_withdrawals_are_named_with_their_shard_as_the_ledger_names_them():
    withdrawal = WithdrawalView(7, "A", "CAD", "3.00", "3.00", "settled", NOON, shard=2)
    told = (
        *posted("transfer", shard=2, A="3.00"),
        *posted("manual", shard=2, A="3.00"),
        *posted("transfer", shard=2, A="-3.00"),
        *said("withdrawal:settled", withdrawal),
    )
    assert [text.split(", of")[0].split(", in ")[-1] for _, text in told] == [
        *["posting set 7.2."] * 2,
        *["Withdrawal 7.2"] * 2,
    ]


def test_other_postings_are_no_news():
    for kind in "trade", "bust", "correction", "opening", "settlement", "delivery":
        assert posted(kind, A="3.00") == []
