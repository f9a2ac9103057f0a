from decimal import Decimal

import pytest

from exchange8.domain.config import Listing
from exchange8.domain.instruments import TICKS, Rules, board_lot
from exchange8.domain.units import ONE, to_price, to_quantity

CANADA, US = Rules.CANADA, Rules.US


@pytest.mark.parametrize(
    ("rules", "price", "holds"),
    [
        (CANADA, "0.495", True),
        (CANADA, "0.497", False),
        (CANADA, "0.50", True),
        (CANADA, "0.505", False),
        (US, "0.9999", True),
        (US, "0.99995", False),
        (US, "1.00", True),
        (US, "1.0001", False),
    ],
)
def test_the_tick_depends_on_the_price(rules, price, holds):
    assert TICKS[rules].holds(to_price(price)) is holds


@pytest.mark.parametrize(
    ("rules", "grid"),
    [(CANADA, "0.49 0.495 0.50 0.51 0.52"), (US, "0.9998 0.9999 1.00 1.01 1.02")],
)
def test_stepping_and_snapping_find_the_nearest_price_on_both_sides_of_the_threshold(rules, grid):
    ticks, grid = TICKS[rules], [to_price(price) for price in grid.split()]
    for price in (on_grid + off for on_grid in grid[1:-1] for off in (-1, 0, 1, 5000)):
        assert ticks.snap(price, +1) == min(p for p in grid if p >= price)
        assert ticks.snap(price, -1) == max(p for p in grid if p <= price)
        assert ticks.next(price, +1) == min(p for p in grid if p > price)
        assert ticks.next(price, -1) == max(p for p in grid if p < price)


@pytest.mark.parametrize(
    ("rules", "close", "shares"),
    [
        (CANADA, "1.00", 100),
        (CANADA, "0.995", 500),
        (CANADA, "0.10", 500),
        (CANADA, "0.095", 1000),
        (US, "0.05", 100),
    ],
)
def test_the_board_lot_depends_on_the_previous_close(rules, close, shares):
    assert board_lot(rules, to_price(close)) == shares * ONE


def instrument(**terms):
    close = Decimal("0.25")
    listing = Listing(symbol="ABC", listing="XTSE", currency="CAD", previous_close=close, **terms)
    return listing.instrument(CANADA)


@pytest.mark.parametrize(("shares", "whole"), [("499.5", 0), ("500", 500), ("1499", 1000)])
def test_whole_lots_leave_the_odd_remainder(shares, whole):
    assert instrument().whole_lots(to_quantity(shares)) == whole * ONE


def test_an_instrument_may_have_its_own_tick_and_lot():
    own = instrument(tick=Decimal("0.05"), board_lot=10)
    assert own.lot == 10 * ONE
    assert own.ticks.next(to_price("0.25"), -1) == to_price("0.20")
    assert own.ticks.next(to_price("25"), +1) == to_price("25.05")
