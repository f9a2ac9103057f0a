import pytest

from exchange8.router.core.rows import DropCopy
from tests.router.market import connection

FILL = "11=A-1 150=F 39=1 32=200 31=10.00"


@pytest.fixture
def market(open_market):
    copy = connection("XTSE", target_comp_id="COPY", role="drop_copy")
    return open_market(connections=[copy, connection("XTSE"), connection("CHIC")])


def test_a_drop_copy_only_receives_and_its_copies_are_kept_and_not_booked(market):
    order = market.resting()
    for text in f"{FILL} 17=X", f"{FILL} 17=X", f"{FILL} 17=Y 11=SOMEBODY_ELSES":
        market["COPY"].send("8", text)
    market["COPY"].send("R", "131=1")
    copies = [(c.order_id, c.exec_id) for c in market.router.data.rows(DropCopy)]
    assert copies == [("A", b"X"), (None, b"Y")]
    assert (order.view.filled, market["COPY"].news(), market.breaks) == ("0", [], [])


@pytest.mark.parametrize("copy_first", [True, False])
def test_a_fill_that_is_missing_comes_from_the_copy_under_the_same_identity(market, copy_first):
    order = market.resting()
    order.cancel()
    steps = [
        lambda: market["COPY"].send("8", f"{FILL} 17=X"),
        lambda: market["XTSE"].cancelled("A-1C1", "14=200"),
    ]
    for step in steps[:: 1 if copy_first else -1]:
        step()
        market.restart()
    market["XTSE"].send("8", f"{FILL} 17=X")
    assert (order.outcome, len(order.view.trades), market.breaks) == ("killed cancelled 200", 1, [])


def test_copies_under_other_exec_ids_are_never_booked(market):
    order = market.resting()
    market["XTSE"].send("8", f"{FILL} 17=X 14=200")
    market["XTSE"].cancelled("A-1", "14=400")
    market["COPY"].send("8", f"{FILL} 17=COPY_OF_X")
    assert (order.view.filled, market.breaks) == ("200", ["missing_fill"])


def test_a_copy_proves_that_the_venue_had_the_leg(market):
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market["COPY"].send("8", f"{FILL} 17=X")
    market["XTSE"].unknown_order("A-1")
    assert order.legs == ["XTSE 500 @ 10.00 unknown"]
