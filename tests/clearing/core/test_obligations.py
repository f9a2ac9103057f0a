"""Obligations, instructions and what settling them does to the ledger."""

from exchange8.broker.core.rows import Posting
from exchange8.clearing.core import rows, sharing


def test_a_trade_is_executed_then_cleared_and_is_settled_only_on_evidence(house):
    order = house.trade("buy 100 ABC @ 10.00")
    assert house.obligations == ["v0 100 -1000.00 2027-09-28"]
    house.end_day()
    house.go_to("2027-09-28 17:00")
    house.poll()
    assert (house.states, house.depository.asked) == (["pending"], ["100 ABC -1000.00 2027-09-28"])
    assert house.books() == {"CAD": ("10000.00", "-1000.00"), "ABC": ("0", "100")}
    house.depository.settle()
    house.poll()
    assert (house.states, order.view.settled) == (["settled"], "100")
    assert house.books() == {"CAD": ("9000.00", "0.00"), "ABC": ("100", "0")}
    assert house.books("firm:custody") == {"CAD": ("-9000.00", "0.00"), "ABC": ("-1100", "0")}
    assert house.books("firm:clearing") == {}
    sets = {line.kind: line for line in house.firm.rows(Posting)}
    assert (sets["settlement"].amends, sets["settlement"].business_date.day) == (
        sets["trade"].set_id,
        28,
    )


def test_trades_net_by_counterparty_symbol_and_date_and_the_cash_is_rounded_once(open_house):
    house = open_house(clearing={"counterparties": {"OMGA": "OTHER"}})
    house.trade("buy 301 ABC @ 10.01", "10.005")
    house.trade("sell 100 ABC @ 10.00", account="B")
    elsewhere = house.firm.place("buy 100 ABC @ 10.00", destination="OMGA")
    house.firm.market["OMGA"].fill(elsewhere.leg(), 100)
    house.end_day()
    assert house.depository.asked == ["201 ABC -2011.51 2027-09-28", "100 ABC -1000.00 2027-09-28"]
    house.depository.settle()
    house.go_to("2027-09-28 17:00")
    house.poll()
    assert (house.books("firm:clearing"), house.books("firm:rounding")) == ({}, {})
    assert house.books("B") == {"ABC": ("900", "0"), "CAD": ("1000.00", "0.00")}


def test_without_netting_each_trade_has_its_own_instruction(open_house):
    house = open_house(clearing={"netting": False})
    house.trade("buy 100 ABC @ 10.00")
    house.trade("sell 100 ABC @ 10.00", account="B")
    house.end_day()
    assert house.depository.asked == ["100 ABC -1000.00 2027-09-28", "-100 ABC 1000.00 2027-09-28"]


def test_nothing_is_instructed_before_the_last_end_of_day_that_precedes_its_value_date(open_house):
    house = open_house(clearing={"settlement_days": 2})
    house.trade("buy 100 ABC @ 10.00")
    house.end_day()
    assert house.depository.asked == []
    house.go_to("2027-09-28 17:00")
    house.end_day()
    assert house.depository.asked == ["100 ABC -1000.00 2027-09-29"]


def test_a_home_trade_settles_on_its_value_date_with_nothing_for_a_depository_to_move(open_house):
    house = open_house(home_book={})
    house.firm.place("sell 100 ABC @ 10.00", account="B", destination="HOME")
    house.firm.place("buy 100 ABC @ 10.00", destination="HOME")
    house.end_day()
    assert (house.states, house.books()["ABC"]) == (["pending"], ("0", "100"))
    house.go_to("2027-09-28 17:00")
    house.end_day()
    assert (house.states, house.books()["ABC"], house.depository.sends) == (
        ["settled"],
        ("100", "0"),
        0,
    )


def test_a_home_trade_settles_on_its_value_date_though_the_day_before_was_never_ended(open_house):
    house = open_house(home_book={})
    house.firm.place("sell 100 ABC @ 10.00", account="B", destination="HOME")
    house.firm.place("buy 100 ABC @ 10.00", destination="HOME")
    house.go_to("2027-09-28 17:00")
    house.end_day()
    assert (house.states, house.books()["ABC"]) == (["settled"], ("100", "0"))


def test_a_bust_or_correction_before_it_is_instructed_replaces_the_obligation(house):
    busted, corrected = (house.trade("buy 100 ABC @ 10.00", extra="17=X") for _ in range(2))
    house.firm.xtse.report(busted.leg(), "H", 2, "19=X")
    house.firm.xtse.report(corrected.leg(), "G", 2, "19=X 32=100 31=9.90")
    assert house.obligations[2:] == ["v1 0 0.00 2027-09-28", "v1 100 -990.00 2027-09-28"]
    house.end_day()
    assert house.depository.asked == ["100 ABC -990.00 2027-09-28"]
    house.depository.settle()
    house.go_to("2027-09-28 17:00")
    house.poll()
    assert house.books() == {"CAD": ("9010.00", "0.00"), "ABC": ("100", "0")}


def test_a_bust_or_correction_after_settlement_is_an_obligation_for_the_difference(house):
    order = house.trade("buy 100 ABC @ 10.00", extra="17=X")
    for day, amendment, asked, books in (
        ("28", ("G", "17=Y 19=X 32=100 31=9.90"), "0 ABC 10.00 2027-09-29", ("9000.00", "10.00")),
        ("29", ("H", "19=Y"), "-100 ABC 990.00 2027-10-01", ("9010.00", "990.00")),
    ):
        house.end_day()
        house.depository.settle()
        house.go_to(f"2027-09-{day} 12:00")
        house.poll()
        house.firm.xtse.report(order.leg(), amendment[0], 2, amendment[1])
        house.end_day()
        assert (house.depository.asked, house.books()["CAD"]) == ([asked], books)
    house.depository.settle()
    house.go_to("2027-10-01 17:00")
    house.poll()
    assert (house.books(), house.books("firm:clearing")) == ({"CAD": ("10000.00", "0.00")}, {})


def test_a_part_settlement_goes_to_the_oldest_trades_first_across_pages(house, monkeypatch):
    for module in rows, sharing:
        monkeypatch.setattr(module, "PAGE_OBLIGATIONS", 2)
    first, second = (house.trade("buy 200 ABC @ 10.00") for _ in range(2))
    sale, third = (
        house.trade("sell 100 ABC @ 10.00", account="B"),
        house.trade("buy 200 ABC @ 10.00"),
    )
    house.end_day()
    house.depository.settle("partly_settled", 150, 1500)
    house.go_to("2027-09-28 17:00")
    house.end_day()
    assert [order.view.settled for order in (first, second, sale, third)] == [
        "200",
        "50",
        "100",
        "0",
    ]
    assert house.books()["CAD"] == ("7500.00", "-3500.00")
    assert house.depository.asked == ["350 ABC -3500.00 2027-09-29"]
    house.depository.settle()
    house.go_to("2027-09-29 17:00")
    house.poll()
    assert (house.books(), house.books("firm:clearing")) == (
        {"CAD": ("4000.00", "0.00"), "ABC": ("600", "0")},
        {},
    )


def test_the_error_accounts_part_of_a_trade_settles_with_it(house):
    order = house.firm.resting("buy 100 ABC @ 10.00")
    house.firm.xtse.fill(order.leg(), 150, "10.02")
    house.end_day()
    house.depository.settle()
    house.go_to("2027-09-28 17:00")
    house.poll()
    assert house.books("ERROR") == {"ABC": ("50", "0"), "CAD": ("-503.00", "0.00")}


def test_a_settlement_that_reaches_the_broker_before_its_trade_waits_for_it(house):
    order = house.firm.resting("buy 100 ABC @ 10.00")
    house.firm.to_broker.held = True
    house.firm.xtse.fill(order.leg(), 100)
    house.end_day()
    house.depository.settle()
    house.go_to("2027-09-28 17:00")
    house.poll()
    house.firm.restart()
    assert house.books() == {"CAD": ("10000.00", "0.00")}
    house.firm.to_broker.release()
    assert house.books() == {"CAD": ("9000.00", "0.00"), "ABC": ("100", "0")}


def test_a_gateways_trade_is_settled_too_and_the_custody_is_shown_as_the_gateways(house):
    route = house.firm.market.route("buy 100 ABC @ 10.00", "rest")
    house.firm.xtse.fill(f"{route.id}-1", 100)
    house.end_day()
    house.depository.settle()
    house.go_to("2027-09-28 17:00")
    house.poll()
    assert house.books("firm:gateways") == {"ABC": ("100", "0"), "CAD": ("-1000.00", "0.00")}
    assert house.books("firm:clearing") == {}


def test_settled_proceeds_can_be_withdrawn_and_a_short_keeps_its_collateral(house):
    house.firm.open("S", cash="500", short_selling=True, borrow={"ABC": 100})
    house.trade("sell_short 100 ABC @ 10.00", account="S")
    house.trade("sell 100 ABC @ 10.00", account="B")
    house.end_day()
    house.depository.settle()
    house.go_to("2027-09-28 17:00")
    house.poll()
    assert house.firm.transfer("-1000", account="B").state == "pending"
    assert house.firm.balance("CAD", "S") == ("1500.00", "1500.00")
