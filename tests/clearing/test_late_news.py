"""Facts that come after the books have moved on, or that could not be applied when they came."""

from contextlib import suppress
from datetime import date

import pytest
from msgspec.structs import replace

from exchange8.broker.core.actions import Actions
from exchange8.broker.core.rows import Entitlement
from exchange8.broker.core.settlements import Settlements
from exchange8.clearing.core import rows
from exchange8.clearing.core.obligations import Obligations
from exchange8.domain.accounts import (
    AccountState,
    AccountType,
    DecideCorrection,
    ProposeCorrection,
    SaveAccount,
)
from exchange8.domain.core import Break, Reconfigured
from exchange8.domain.corporate_actions import ActionKind, ActionTerms, Entitle, Pay
from exchange8.domain.errors import Refusal
from exchange8.domain.operations import AmendTrade, ResolveBreak
from exchange8.domain.reference import Reference
from exchange8.domain.settlement import Evidence, Heard, Holding, ProviderRole, Status, statement_of
from exchange8.domain.units import ONE, to_price
from tests.broker.firm import ANN, BOB, Firm, refusal, settings
from tests.clearing.house import House, at
from tests.clearing.test_allocations import DAYS, allocate, book, settle
from tests.router.market import configuration

SETTLED = {"CAD": ("9000.00", "0.00"), "ABC": ("100", "0")}


@pytest.fixture
def unaudited():
    """The audit allows nothing to have been set aside."""
    config = configuration({"heartbeat_int": 86_000}, home_book={})
    house = House(Firm(config, now_ns=at("2027-09-27 10:00")))
    house.firm.open("A", cash="10000")
    house.firm.open("B", stock="1000")
    return house


def bust(house, order):
    house.firm.market.ask(AmendTrade(order.view.route_id, 1, "ops", 0, None, "the venue's notice"))
    house.firm.advance()


def reconfigure(house, **changes):
    market = house.firm.market
    config = market.reference.config
    config = replace(config, clearing=replace(config.clearing, **changes))
    market.reference = Reference(config, market.reference.version + 1)
    house.host.ask(Reconfigured())


def resolve_twice(host):
    for each in host.data.rows(Break) * 2:
        host.ask(ResolveBreak(each.kind, each.subject, None, "ops", "the fault is mended"))


def correct(firm, shares, amends=None):
    terms = "B", f"by {shares}", "ABC", shares * ONE, "a typo"
    made = firm.ask(ProposeCorrection(ANN, *terms, amends=amends))
    firm.ask(DecideCorrection(BOB, made.correction_id, True))


def test_a_correction_by_hand_that_an_action_has_missed_is_a_break(house):
    book(house.firm, ActionTerms("ABC", ActionKind.DIVIDEND, *DAYS, to_price("1")), B=1000)
    correct(house.firm, 40)
    assert house.firm.breaks == ["missed_entitlement"]
    house.go_to("2027-09-28 10:00")
    correct(house.firm, 50)
    assert house.firm.breaks == ["missed_entitlement"]


def test_putting_a_split_right_on_the_eve_of_its_ex_date_is_no_new_break(house):
    book(house.firm, ActionTerms("ABC", ActionKind.SPLIT, *DAYS, new_shares=2), B=1000)
    correct(house.firm, 40, amends=1)
    assert house.firm.breaks == ["missed_entitlement"]
    correct(house.firm, 41, amends=house.firm.rows(Entitlement)[0].set_id)
    assert house.firm.breaks == ["missed_entitlement"]


def test_a_split_that_is_booked_after_a_later_dividend_is_a_break(house):
    later = [date(2027, 9, 29)] * 3
    book(house.firm, ActionTerms("ABC", ActionKind.DIVIDEND, *later, to_price("1")), B=1000)
    book(house.firm, ActionTerms("ABC", ActionKind.SPLIT, *DAYS, new_shares=2), B=1000)
    assert house.firm.breaks == ["missed_entitlement"]


def test_a_payment_that_was_set_aside_is_made_once_its_break_is_resolved(unaudited, monkeypatch):
    house, firm = unaudited, unaudited.firm
    name = book(firm, ActionTerms("ABC", ActionKind.DIVIDEND, *DAYS, to_price("1")), B=1000)
    with monkeypatch.context() as patch:
        patch.setattr(Actions, "_pay", lambda *_: 1 / 0)
        with suppress(Refusal):
            firm.ask(Pay(name, "B"))
        (fault,) = firm.rows(Break)
        too_soon = ResolveBreak(fault.kind, fault.subject, None, "ops", "it is not mended")
        assert refusal(firm.ask, too_soon)[0] == "set_aside"
    assert firm.breaks == ["set_aside", "set_aside"]
    firm.restart()
    resolve_twice(firm.broker)
    assert (house.books("B")["CAD"], firm.breaks) == (("1000.00", "0.00"), [])


@pytest.mark.parametrize(("sold", "left", "breaks"), [(100, "0", []), (500, "-400", ["overdraft"])])
def test_a_late_consolidation_that_finds_the_shares_sold_is_an_overdraft(house, sold, left, breaks):
    firm = house.firm
    name = book(firm, ActionTerms("ABC", ActionKind.SPLIT, *DAYS, old_shares=10))
    house.go_to("2027-09-28 10:00")
    house.trade(f"sell {sold} ABC @ 10.00", account="B")
    for _ in range(2):
        firm.ask(Entitle(name, "B", 1000 * ONE))
    assert (firm.balance("ABC", "B")[0], firm.breaks) == (left, breaks)


def test_a_bust_after_a_dividend_is_booked_is_a_break(house):
    order = house.trade("buy 300 ABC @ 10.00")
    book(house.firm, ActionTerms("ABC", ActionKind.DIVIDEND, *DAYS, to_price("1")), A=300)
    assert house.firm.breaks == []
    bust(house, order)
    assert house.firm.breaks == ["missed_entitlement"]


def test_trading_from_the_ex_date_on_and_settling_earlier_trades_are_no_break(house):
    house.trade("buy 300 ABC @ 10.00")
    book(house.firm, ActionTerms("ABC", ActionKind.DIVIDEND, *DAYS, to_price("1")), A=300)
    settle(house, 28)
    house.trade("buy 100 ABC @ 10.00")
    assert house.firm.breaks == []


def test_stock_that_is_returned_across_a_split_is_a_break(house):
    house.firm.transfer("-1000", "ABC", "B")
    house.poll()
    book(house.firm, ActionTerms("ABC", ActionKind.SPLIT, *DAYS, old_shares=10))
    house.go_to("2027-09-28 10:00")
    house.depository.fail()
    house.poll()
    assert house.firm.breaks == ["missed_entitlement"]


def test_a_block_is_not_allocated_in_shares_that_have_since_split(house):
    order = house.trade("buy 300 ABC @ 10.00")
    book(house.firm, ActionTerms("ABC", ActionKind.SPLIT, *DAYS, new_shares=2), A=300)
    assert refusal(allocate, order, B=300)[0] == "too_late"


def test_a_withdrawal_that_is_returned_to_a_closed_account_is_a_break(house):
    house.firm.transfer("-10000")
    house.poll()
    house.firm.ask(SaveAccount(ANN, "A", state=AccountState.CLOSED))
    house.bank.fail()
    house.poll()
    assert (house.firm.account().state, house.firm.breaks) == ("frozen", ["overdraft"])


def test_a_bust_goes_to_the_counterparty_that_its_trade_had(house):
    order = house.trade("buy 100 ABC @ 10.00")
    house.end_day()
    reconfigure(house, counterparty="NEW")
    bust(house, order)
    house.end_day()
    instructed = [(row.counterparty, row.shares // ONE) for row in house.rows(rows.Instruction)]
    assert instructed == [("CCP", 100), ("CCP", -100)]


def test_no_request_is_for_a_holiday_that_was_added_after_the_trade(house):
    house.trade("buy 100 ABC @ 10.00")
    reconfigure(house, holidays=(date(2027, 9, 28),))
    house.end_day()
    assert house.depository.asked == ["100 ABC -1000.00 2027-09-29"]


def test_no_request_is_for_the_day_that_is_ending(house):
    house.trade("buy 100 ABC @ 10.00")
    house.go_to("2027-09-28 17:00")
    house.end_day()
    assert house.depository.asked == ["100 ABC -1000.00 2027-09-29"]


def test_us_dollars_are_not_paid_on_thanksgiving(open_house):
    house = open_house(now="2027-11-25 10:00")
    house.firm.ask(SaveAccount(ANN, "U", settings(), "USD", AccountType.CASH))
    for amount in "100", "-100":
        house.firm.transfer(amount, "USD", "U")
    house.poll()
    assert house.bank.asked == ["0 None -100.00 2027-11-26"]


def test_a_trade_that_clearing_set_aside_settles_once_its_break_is_resolved(unaudited, monkeypatch):
    house, take = unaudited, Obligations.take

    def take_only_sales(self, news, turn):
        assert news.trade.side.sign < 0
        take(self, news, turn)

    with monkeypatch.context() as patch:
        patch.setattr(Obligations, "take", take_only_sales)
        house.firm.place("sell 100 ABC @ 10.00", account="B", destination="HOME")
        house.firm.place("buy 100 ABC @ 10.00", destination="HOME")
    house.go_to("2027-09-29 17:00")
    house.end_day()
    assert house.breaks == ["set_aside", "one_sided_netting"]
    resolve_twice(house.host)
    house.end_day()
    house.go_to("2027-10-01 17:00")
    house.end_day()
    assert (house.books(), house.breaks) == (SETTLED, [])


def test_a_trade_that_was_set_aside_does_not_undo_its_own_bust(unaudited, monkeypatch):
    house = unaudited
    with monkeypatch.context() as patch:
        patch.setattr(Obligations, "take", lambda *_: 1 / 0)
        order = house.trade("buy 100 ABC @ 10.00")
    bust(house, order)
    resolve_twice(house.host)
    assert house.obligations == ["v1 0 0.00 2027-09-28"]


def test_a_settlement_that_the_broker_set_aside_is_posted_once_its_break_is_resolved(
    unaudited, monkeypatch
):
    house = unaudited
    house.trade("buy 100 ABC @ 10.00")
    with monkeypatch.context() as patch:
        for method in "on_obligation", "on_moved":
            patch.setattr(Settlements, method, lambda *_: 1 / 0)
        settle(house, 28)
    assert house.firm.breaks == ["set_aside", "set_aside"]
    resolve_twice(house.firm.broker)
    assert (house.books(), house.books("firm:clearing"), house.firm.breaks) == (SETTLED, {}, [])


def test_a_fail_that_its_provider_has_contradicted_waits_for_a_person(house):
    house.trade("buy 100 ABC @ 10.00")
    house.end_day()
    house.depository.fail()
    (name,) = house.depository.requests
    contradiction = Evidence(name, Status.SETTLED, 100 * ONE, 1000 * ONE)
    for said in house.depository.said[name], contradiction:
        house.ask(Heard(ProviderRole.DEPOSITORY, said, "test"))
    house.go_to("2027-09-28 17:00")
    house.end_day()
    assert (house.breaks, house.depository.asked) == (["conflicting_evidence"], [])
    resolve_twice(house.host)
    house.ask(Heard(ProviderRole.DEPOSITORY, contradiction, "test"))
    house.end_day()
    assert house.depository.asked == ["100 ABC -1000.00 2027-09-29"]


def test_a_statement_that_was_replaced_by_mistake_can_be_put_back(house):
    right, wrong = (
        statement_of(ProviderRole.BANK, house.today, [Holding("CAD", n)], "ops") for n in (9, 5)
    )
    assert [house.ask(each) for each in (right, wrong, right, right)] == [True, True, True, False]
    assert max(house.rows(rows.Statement), key=lambda row: row.time_ns).statement == right.statement
