"""The sides of a home trade's amendment come apart, as they do from two shards."""

import pytest

from exchange8.clearing import inbox
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import AmendTrade
from exchange8.domain.units import to_price
from exchange8.runtime.tables import OutboxRow


@pytest.fixture
def house(open_house):
    return open_house(home_book={})


def corrected_sides(house, trades):
    """Monday's trades are corrected alike on Wednesday, before any end of day. Clearing is told
    of no side until the test says so."""
    firm, pairs = house.firm, []
    for _ in range(trades):
        sale = firm.place("sell 100 ABC @ 10.00", account="B", destination="HOME")
        pairs.append((firm.place("buy 100 ABC @ 10.00", destination="HOME"), sale))
    house.go_to("2027-09-29 17:00")
    house.from_router.held = True
    for near, far in pairs:
        terms = None, to_price("9.99"), "a call", far.view.route_id
        firm.market.ask(AmendTrade(near.view.route_id, 1, "ops", *terms))
    news = map(inbox.trades, firm.market.router.data.rows(OutboxRow))
    return [each for each in news if each and each.trade.version]


def end_day(house, *waits):
    """Each of these is what comes in one wait for the relays."""
    coming = iter(waits)
    house.end_day(lambda: [house.ask(side) for side in next(coming, ())])
    return house.states, house.breaks


def test_a_side_that_is_two_relays_away_is_waited_for(house):
    near, far = corrected_sides(house, 1)
    house.ask(near)
    assert end_day(house, [], [far]) == (["settled"], [])


def test_a_second_amendment_that_leaves_the_same_gap_gets_its_own_wait(house):
    near, far, next_near, next_far = corrected_sides(house, 2)
    house.ask(near)
    assert end_day(house, [], [far, next_near], [], [next_far]) == (["settled"], [])


def test_a_netting_that_keeps_changing_is_left_to_the_next_day(house):
    first, *rest, last = corrected_sides(house, 4)
    house.ask(first)
    assert end_day(house, rest[:2], [], rest[2:4], [], rest[4:]) == ([], [])
    assert end_day(house, [last]) == (["settled"], [])


def test_a_run_that_gives_up_waiting_opens_no_break_and_the_next_waits_again(house):
    def give_up():
        raise Refusal(Code.UNAVAILABLE, "sor/1 has yet to read sor/0")

    near, far = corrected_sides(house, 1)
    house.ask(near)
    with pytest.raises(Refusal):
        house.end_day(give_up)
    assert end_day(house, [far]) == (["settled"], [])


def test_a_side_that_no_wait_brings_is_a_break(house):
    near, _ = corrected_sides(house, 1)
    house.ask(near)
    assert end_day(house) == ([], ["one_sided_netting"])
