"""What each type of account may do, and what it holds meanwhile."""

import pytest

from exchange8.runtime.writer import Waiting
from tests.broker.firm import refusal

SHORT = {"short_selling": True, "borrow": {"ABC": 500}}


def traded(firm, text, price=None, **more):
    order = firm.resting(text, **more)
    firm.xtse.fill(order.leg(), int(order.view.quantity), price)
    return order


def test_orders_in_one_batch_cannot_spend_one_dollar_or_one_share_twice(firm):
    firm.transfer("300", "ABC")
    for text in ["buy 300 ABC @ 10.00", "sell 200 ABC @ 10.50"] * 10:
        firm.broker.writer.submit(Waiting(firm.command(text)))
    assert refusal(firm.transfer, "-1000.01") == ("insufficient_cash", "1000.00", "1000.01")
    assert (firm.balance(), firm.balance("ABC")) == (("10000.00", "9000.00"), ("300", "200"))


def test_a_buy_holds_the_most_that_commission_and_tax_can_come_to(firm):
    tariff = {"commission_per_share": "0.02", "commission_minimum": 5, "commission_tax_percent": 13}
    firm.open("B", cash="10000", tax_percent="0.5", **tariff)
    order = firm.resting("buy 500 ABC @ 10.00", account="B")
    assert order.view.held_cash == "5036.30"  # 5000 + 10 + 25 + 1.30
    firm.xtse.fill(order.leg(), 100)
    assert firm.balance("CAD", "B") == ("8989.35", "4025.65")  # 1000 + 5 + 5 + 0.65 is paid


def test_a_replace_holds_for_fills_at_the_old_price_and_then_more_at_the_new(firm):
    order = firm.resting("buy 200 ABC @ 10.00")
    assert order.replace(1000, "9.00").held_cash == "9200.00"
    firm.xtse.fill(order.leg(), 100)
    assert firm.balance() == ("9000.00", "8200.00")
    firm.xtse.cancelled(order.leg())
    assert firm.balance() == ("9000.00", "8100.00")


def test_a_replace_needs_only_what_it_adds_and_a_refused_one_changes_nothing(firm):
    order = firm.resting("buy 900 ABC @ 10.00")
    before = order.view
    assert refusal(order.replace, 1001) == ("insufficient_cash", "1000.00", "1010.00")
    assert order.view == before
    assert order.replace(1000).held_cash == "10000.00"
    assert refusal(order.replace, 950)[0] == "already_pending"
    assert order.replace(1000).version == 3


def test_unsettled_proceeds_can_buy_but_cannot_be_withdrawn(firm):
    firm.open("B", stock="100")
    traded(firm, "sell 100 ABC @ 10.00", account="B")
    assert refusal(firm.transfer, "-1", account="B") == ("insufficient_cash", "0.00", "1.00")
    traded(firm, "buy 100 ABC @ 10.00", account="B")
    assert firm.balance("CAD", "B") == ("0.00", "0.00")


def test_a_short_sale_holds_its_allowance_and_margin_and_then_its_proceeds_too(firm):
    firm.open("B", cash="2000", **SHORT)
    order = firm.resting("sell_short 400 ABC @ 10.00", account="B")
    assert (firm.balance("CAD", "B"), firm.balance("ABC", "B")) == (
        ("2000.00", "2000.00"),
        ("0", "400"),
    )
    firm.xtse.fill(order.leg(), 400, "10.50")
    assert (firm.balance("CAD", "B"), firm.balance("ABC", "B")) == (
        ("6200.00", "6200.00"),
        ("-400", "0"),
    )
    firm.transfer("5000", account="B")
    assert refusal(firm.place, "sell_short 101 ABC @ 10.00", account="B") == (
        "borrow_exceeded",
        "500",
        "501",
    )
    assert refusal(firm.place, "sell 1 ABC @ 10.00", account="B")[0] == "insufficient_stock"


def test_a_short_position_can_be_covered_with_its_own_collateral_and_only_once(firm):
    firm.open("B", cash="2000", **SHORT)
    traded(firm, "sell_short 400 ABC @ 10.00", account="B")
    cover = firm.resting("buy 400 ABC @ 10.00", account="B")
    assert firm.balance("CAD", "B") == ("6000.00", "6000.00")
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="B")[0] == "insufficient_cash"
    firm.xtse.fill(cover.leg(), 100, "9.00")
    assert firm.balance("CAD", "B") == ("5100.00", "4500.00")
    firm.restart()
    firm.xtse.fill(cover.leg(), 300, "9.00")
    assert (firm.balance("CAD", "B"), firm.breaks) == (("2400.00", "0.00"), [])


def test_a_cover_cannot_grow_onto_collateral_that_a_later_buy_is_spending(firm):
    firm.open("B", cash="1000", **SHORT)
    traded(firm, "sell_short 200 ABC @ 10.00", account="B")
    first = firm.resting("buy 100 ABC @ 10.00", account="B")
    firm.resting("buy 100 ABC @ 10.00", account="B")
    firm.transfer("500", "CAD", "B")
    assert refusal(first.replace, 200) == ("insufficient_cash", "500.00", "1000.00")
    firm.transfer("500", "CAD", "B")
    first.replace(200)
    assert firm.balance("CAD", "B") == ("4000.00", "4000.00")


def test_delivering_the_stock_frees_a_short_positions_collateral(firm):
    firm.open("B", cash="2000", **SHORT)
    traded(firm, "sell_short 400 ABC @ 10.00", account="B")
    firm.transfer("100", "ABC", "B")
    assert firm.balance("CAD", "B") == ("6000.00", "4500.00")


def test_a_credit_account_trades_against_a_daily_limit_with_no_cash_or_stock(firm):
    firm.open("C", kind="credit", daily_limit=5000)
    traded(firm, "sell 200 ABC @ 10.00", account="C")
    order = firm.resting("buy 300 ABC @ 10.00", account="C")
    firm.restart()
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="C") == (
        "daily_limit",
        "5000.00",
        "5010.00",
    )
    firm.xtse.fill(order.leg(), 300)
    assert refusal(firm.place, "sell 1 ABC @ 10.00", account="C")[0] == "daily_limit"
    assert (firm.balance("CAD", "C")[0], firm.breaks) == ("-1000.00", [])
    firm.advance(seconds=14 * 3600)
    assert firm.place("buy 500 ABC @ 10.00", account="C").outcome == "working 0"


def test_a_credit_account_has_no_limit_until_it_is_given_one(firm):
    firm.open("C", kind="credit")
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="C") == ("daily_limit", "0.00", "10.00")


def test_only_an_inventory_account_has_an_overdraft_and_it_pays_no_commission(firm):
    for name, kind in ("I", "inventory"), ("B", "cash"):
        firm.open(name, kind=kind, overdraft=1000, commission_minimum=5)
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="B")[0] == "insufficient_cash"
    traded(firm, "buy 100 ABC @ 10.00", account="I")
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="I") == (
        "insufficient_cash",
        "0.00",
        "10.00",
    )
    assert (firm.balance("CAD", "I")[0], firm.breaks) == ("-1000.00", [])


def test_the_error_account_trades_only_toward_flat(firm):
    firm.xtse.fill(firm.resting("buy 100 ABC @ 10.00").leg(), 300)
    assert refusal(firm.place, "buy 1 ABC @ 10.00", account="ERROR") == ("not_reducing", "0", "1")
    order = firm.resting("sell 200 ABC @ 9.90", account="ERROR")
    assert refusal(firm.place, "sell 1 ABC @ 9.90", account="ERROR") == (
        "not_reducing",
        "200",
        "201",
    )
    firm.xtse.fill(order.leg(), 200)
    assert (firm.balance("CAD", "ERROR")[0], firm.balance("ABC", "ERROR")[0]) == ("-20.00", "0")


@pytest.mark.parametrize("first", [0, 1])
def test_a_short_position_has_its_margin_whichever_sale_fills_first(firm, first):
    firm.open("B", cash="500", stock="100", **SHORT)
    orders = [
        firm.resting(f"{side} 100 ABC @ 10.00", account="B") for side in ("sell", "sell_short")
    ]
    for order in orders[first], orders[1 - first]:
        firm.xtse.fill(order.leg(), 100)
    assert (firm.balance("CAD", "B"), firm.breaks) == (("2500.00", "1500.00"), [])


def test_a_short_position_has_its_margin_while_a_plain_sale_is_being_raised(firm):
    firm.open("B", cash="500", stock="200", **SHORT)
    firm.resting("sell 100 ABC @ 10.00", account="B").replace(200)
    traded(firm, "sell_short 100 ABC @ 10.00", account="B")
    assert firm.balance("CAD", "B") == ("1500.00", "1500.00")


def test_the_bust_of_a_cover_brings_its_collateral_back(firm):
    firm.open("B", cash="500", **SHORT)
    traded(firm, "sell_short 100 ABC @ 10.00", account="B")
    cover = firm.resting("buy 100 ABC @ 10.00", account="B")
    firm.xtse.fill(cover.leg(), 100, extra="17=X")
    firm.xtse.report(cover.leg(), "H", 2, "19=X")
    assert firm.balance("CAD", "B") == ("1500.00", "1500.00")
