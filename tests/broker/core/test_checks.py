from datetime import date

import pytest

from exchange8.broker.core.rows import Receipt
from exchange8.domain.accounts import AccountState, Grant, SaveAccount
from exchange8.domain.operations import ControlKind, SetControl
from exchange8.domain.orders import Markers
from exchange8.domain.units import SECOND
from tests.broker.firm import ANN, refusal
from tests.router.market import MONDAY_AT_TEN

CALENDAR = {"rules": "canada", "hours": "calendar"}
LISTINGS = [
    {"symbol": "ABC", "listing": "XTSE", "currency": "CAD", "previous_close": "10.00"},
    {"symbol": "BIG", "listing": "XTSE", "currency": "CAD", "previous_close": "100.00"},
    {"symbol": "LOW", "listing": "XTSE", "currency": "CAD", "previous_close": "0.02"},
    {"symbol": "USD", "listing": "XTSE", "currency": "CAD", "previous_close": "10.00"},
    {"symbol": "YANK", "listing": "XTSE", "currency": "USD", "previous_close": "10.00"},
]
SHORT = {"short_selling": True, "borrow": {"ABC": 200}}


@pytest.mark.parametrize(
    ("own", "text", "refused"),
    [
        ({}, "buy 100 NOPE @ 10.00", ("order_invalid", None, "NOPE")),
        ({}, "buy 100 YANK @ 10.00", ("wrong_currency", "CAD", "USD")),
        ({}, "buy 0.5 ABC @ 10.00", ("order_invalid", "1", "0.5")),
        ({}, "buy 100 ABC @ 10.001", ("off_tick", "0.01", "10.001")),
        ({}, "buy 100 ABC @ 11.01", ("price_collar", "11.00", "11.01")),
        ({}, "sell 100 ABC @ 8.99", ("price_collar", "9.00", "8.99")),
        ({}, "buy 1 BIG @ 103.01", ("price_collar", "103.00", "103.01")),
        ({}, "buy 100 LOW @ 0.035", ("price_collar", "0.03", "0.035")),
        ({}, "buy 100 ABC @ market", ("no_fresh_quote", "2000 ms", "close")),
        ({}, "buy 1001 ABC @ 10.00", ("insufficient_cash", "10000.00", "10010.00")),
        ({}, "sell 101 ABC @ 10.00", ("insufficient_stock", "100", "101")),
        ({}, "sell_short 100 ABC @ 10.00", ("short_not_permitted", "short_selling", "sell_short")),
        ({}, "buy 1000001 LOW @ 0.005", ("order_quantity", "1000000", "1000001")),
        ({}, "buy 100001 ABC @ 10.00", ("order_value", "1000000.00", "1000010.00")),
        (SHORT, "sell_short 301 ABC @ 10.00", ("borrow_exceeded", "200", "201")),
        (
            {**SHORT, "short_margin_percent": 400},
            "sell_short 300 ABC @ 9.50",
            ("insufficient_cash", "10000.00", "12000.00"),
        ),
        ({"symbols": ["BIG"]}, "buy 1 ABC @ 10.00", ("symbol_not_permitted", "symbols", "ABC")),
        ({"symbols": []}, "buy 1 ABC @ 10.00", ("symbol_not_permitted", "symbols", "ABC")),
        ({"restricted": ["ABC"]}, "buy 1 ABC @ 10.00", ("symbol_restricted", "restricted", "ABC")),
        ({"max_order_value": 950}, "sell 100 ABC @ 9.00", ("order_value", "950.00", "1000.00")),
        (
            {"commission_minimum": "0.01"},
            "buy 1000 ABC @ 10.00",
            ("insufficient_cash", "10000.00", "10000.01"),
        ),
    ],
)
def test_a_refusal_gives_a_code_its_limit_and_the_value_and_holds_nothing(
    open_firm, own, text, refused
):
    firm = open_firm(instruments=LISTINGS)
    firm.open(cash="10000", stock="100", **own)
    assert refusal(firm.place, text) == refused
    assert (firm.balance()[1], firm.balance("ABC")[1], firm.files()) == ("0.00", "0", [])
    assert firm.market.facts() == []


def test_a_refusal_is_the_keys_answer_even_when_its_cause_has_gone(firm):
    first = refusal(firm.place, "buy 1100 ABC @ 10.00", key="one")
    firm.transfer("5000")
    assert refusal(firm.place, "buy 1100 ABC @ 10.00", key="one") == first
    assert firm.place("buy 1100 ABC @ 10.00", key="two").outcome == "working 0"


def test_a_key_belongs_to_its_account_and_to_one_kind_of_request(firm):
    firm.open("B", cash="1000")
    orders = [firm.place("buy 100 ABC @ 10.00", key="one", account=name) for name in "AB"]
    assert orders[0].id != orders[1].id
    assert refusal(firm.transfer, "1", key="one")[0] == "conflict"
    assert refusal(orders[0].cancel, key="one")[0] == "conflict"


def test_open_orders_count_toward_the_accounts_limit_and_the_firms(open_firm):
    firm = open_firm(brokerage={"firm_open_value": 5000, "accounts": {"max_open_value": 3000}})
    for name in "AB":
        firm.open(name, cash="10000")
    order = firm.resting("buy 300 ABC @ 10.00")
    firm.restart()
    assert refusal(firm.place, "buy 1 ABC @ 10.00") == ("account_open_value", "3000.00", "3010.00")
    assert refusal(firm.place, "buy 201 ABC @ 10.00", account="B") == (
        "firm_open_value",
        "5000.00",
        "2010.00",
    )
    firm.xtse.fill(order.leg(), 100)
    assert firm.place("buy 300 ABC @ 10.00", account="B").outcome == "working 0"


def test_the_order_rate_is_over_any_one_second_and_never_stops_a_cancel(firm):
    firm.open("B", cash="1000", max_orders_per_second=2)
    order = firm.place("buy 1 ABC @ 10.00", account="B")
    firm.advance(ms=999)
    firm.place("buy 1 ABC @ 10.00", account="B")
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="B") == ("order_rate", "2", "3")
    assert order.cancel().state == "cancel_pending"
    firm.advance(ms=1)
    assert firm.place("buy 1 ABC @ 9.00", account="B").outcome == "working 0"


def test_the_collar_is_from_the_fresh_far_quote_else_the_last_sale_else_the_close(firm):
    def collar():
        limit = refusal(firm.place, "buy 1 ABC @ 99.00")[1]
        return limit, firm.rows(Receipt)[-1].reference_source

    assert collar() == ("11.00", "close")
    order = firm.resting("buy 100 ABC @ 10.50")
    firm.xtse.fill(order.leg(), 100, extra="17=X")
    assert collar() == ("11.55", "last_sale")
    firm.market.quote("OMGA", ask="12.05", bid="5.00")
    firm.market.quote("CHIC", ask="12.50")
    assert collar() == ("13.25", "quote")
    firm.advance(seconds=3)
    firm.restart()
    assert collar() == ("11.55", "last_sale")
    firm.xtse.report(order.leg(), "H", 2, "19=X")
    assert collar()[0] == "11.00"


def test_a_market_order_becomes_a_limit_once(firm):
    firm.market.quote("XTSE", ask="10.00")
    order = firm.resting("buy 200 ABC @ market", destination="XTSE", key="one")
    firm.market.quote("XTSE", ask="20.00")
    assert firm.place("buy 200 ABC @ market", destination="XTSE", key="one").answer == order.answer
    order.replace(300)
    firm.xtse.cancelled(order.leg())
    assert (order.view.quantity, order.view.limit_price) == ("300", "11.00")


def test_outside_market_hours_only_good_till_and_auction_orders_are_taken(open_firm):
    firm = open_firm(market=CALENDAR, now_ns=MONDAY_AT_TEN - 3600 * SECOND)
    firm.open(cash="10000")
    closed = "market_closed", "2027-01-04 14:30 UTC", "2027-01-04 14:00 UTC"
    assert [refusal(firm.place, f"buy 100 ABC @ 10.00 {t}") for t in ("day", "ioc")] == [closed] * 2
    taken = [firm.place(f"buy 100 ABC @ 10.00 {t}") for t in ("gtc", "on_open", "on_close")]
    assert [order.view.state for order in taken] == ["queued", "working", "working"]
    assert firm.xtse.news("59") == ["2", "7"]
    firm.advance(seconds=1800)
    assert refusal(firm.place, "buy 100 ABC @ 10.00 on_open")[0] == "market_closed"


def test_a_date_is_for_a_good_till_date_order_and_within_the_longest_life(firm):
    place, text = firm.place, "buy 100 ABC @ 10.00 gtd"
    assert refusal(place, text)[0] == "order_invalid"
    assert refusal(place, "buy 100 ABC @ 10.00", expire_date=date(2027, 1, 5))[0] == "order_invalid"
    assert refusal(place, text, expire_date=date(2027, 1, 3))[1:] == ("2027-01-04", "2027-01-03")
    assert refusal(place, text, expire_date=date.max)[1:] == ("2027-04-04", "9999-12-31")


def test_a_bad_strategy_or_destination_is_refused_before_anything_is_held(firm):
    assert (
        refusal(firm.place, "buy 1 ABC @ 10.00", strategy="991000101")[0] == "strategy_code_invalid"
    )
    assert refusal(firm.place, "buy 1 ABC @ 10.00", destination="MOON") == (
        "order_invalid",
        None,
        "MOON",
    )
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="Z") == ("account_unknown", None, "Z")


def test_the_firms_restricted_list_and_the_kill_switch_refuse_too(open_firm):
    firm = open_firm(instruments=LISTINGS, brokerage={"restricted": ["BIG"]})
    firm.open(cash="10000")
    assert refusal(firm.place, "buy 1 BIG @ 100") == (
        "symbol_restricted",
        "brokerage.restricted",
        "BIG",
    )
    firm.market.ask(SetControl(ControlKind.KILL, "account:A", "ops", "runaway"))
    assert refusal(firm.place, "buy 1 ABC @ 10.00") == ("kill_switch", "kill", "account:A")


def test_a_frozen_account_loses_its_orders_and_takes_only_deposits(firm):
    order = firm.resting("buy 100 ABC @ 10.00")
    firm.ask(SaveAccount(ANN, "A", state=AccountState.FROZEN))
    firm.xtse.cancelled(order.leg())
    assert order.outcome == "cancelled account_frozen 0"
    inactive = "account_inactive", "active", "frozen"
    assert [refusal(firm.place, "buy 1 ABC @ 10.00"), refusal(firm.transfer, "-1")] == [
        inactive
    ] * 2
    assert firm.transfer("1").amount == "1.00"


def test_a_trader_reaches_only_related_accounts_and_cannot_use_up_their_keys(firm):
    cat = Grant("cat", "v7", anywhere=False)
    firm.open("C", cash="1000", traders=["cat"])
    theirs = firm.resting("buy 100 ABC @ 10.00")
    for account in "A", "NOBODY":
        assert (
            refusal(firm.place, "buy 1 ABC @ 10.00", account=account, key="x", grant=cat)[0]
            == "forbidden"
        )
    assert [refusal(theirs.cancel, cat)[0], refusal(theirs.replace, 1, grant=cat)[0]] == [
        "forbidden"
    ] * 2
    assert firm.place("buy 2 ABC @ 10.00", key="x").outcome == "working 0"
    firm.place("buy 1 ABC @ 10.00", account="C", grant=cat)
    decision = firm.rows(Receipt)[-1]
    assert (decision.actor, decision.policy_version, decision.config_version) == ("cat", "v7", 1)


def test_a_client_cannot_unsay_its_accounts_markers(open_firm):
    tags = {"insider": 6763, "trader_id": 6751, "short": 6000}
    firm = open_firm(each_connection={"marker_tags": tags})
    firm.open(cash="10000", markers={"insider": "IA"}, **SHORT)
    firm.place("sell_short 100 ABC @ 10.00", markers=Markers(insider="NA", trader_id="T1"))
    assert firm.xtse.news("54 6763 6751 6000") == ["5 IA T1 Y"]


def test_a_stock_named_like_a_currency_is_never_taken_for_cash(open_firm):
    firm = open_firm(instruments=LISTINGS)
    firm.open(cash="10000")
    firm.xtse.fill(firm.resting("buy 100 USD @ 10.00").leg(), 100)
    assert (firm.balance("USD:stock"), firm.balance("USD")) == (("100", "0"), ("0.00", "0.00"))
    assert refusal(firm.transfer, "100", "USD")[0] == "wrong_currency"


def test_refused_orders_count_toward_the_rate_and_live_ones_toward_their_own_limit(firm):
    firm.open("B", cash="1000", max_orders_per_second=3, max_open_orders=1)
    assert refusal(firm.place, "buy 1 NOPE @ 10.00", account="B")[0] == "order_invalid"
    order = firm.resting("buy 100 ABC @ 9.00", account="B")
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="B") == ("open_orders", "1", "2")
    assert refusal(order.replace, 100, key="same")[0] == "order_rate"
    firm.xtse.fill(order.leg(), 100)
    firm.advance(seconds=1)
    assert firm.place("buy 1 ABC @ 9.00", account="B").outcome == "working 0"


def test_terms_that_are_equal_have_one_fingerprint_whichever_door_they_came_by(firm):
    first = firm.place("buy 1 ABC @ 10.00", key="k")
    assert firm.place("buy 1 ABC @ 10.00", key="k", markers=Markers()).answer == first.answer


def test_a_collar_is_two_ticks_even_where_the_tick_grows(open_firm):
    firm = open_firm(brokerage={"collars": [{"price_low": 0, "percent": 1}]})
    firm.open(cash="100")
    firm.market.quote("OMGA", ask="0.495")
    assert refusal(firm.place, "buy 1 ABC @ 0.52")[:2] == ("price_collar", "0.51")
