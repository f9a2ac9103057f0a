import pytest

from exchange8.domain.errors import Refusal
from exchange8.domain.operations import ResolveLeg
from exchange8.domain.units import to_quantity
from exchange8.router.core.rows import DropCopy
from tests.router.market import connection

FILL = "11=A-1 150=F 39=1 32=200 31=10.00"


@pytest.fixture
def market(open_market):
    copy = connection("XTSE", target_comp_id="COPY", role="drop_copy", same_exec_ids=True)
    other = connection("XTSE", target_comp_id="OWN_IDS", role="drop_copy")
    return open_market(connections=[copy, other, connection("XTSE"), connection("CHIC")])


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


def test_copies_under_exec_ids_of_their_own_are_never_booked(market):
    order = market.resting()
    market["OWN_IDS"].send("8", f"{FILL} 17=COPY_OF_X")
    market["XTSE"].status("A-1", 1, "14=200")
    assert (order.view.filled, market.breaks) == ("0", ["missing_fill"])
    market["XTSE"].send("8", f"{FILL} 17=X 14=200")
    assert (order.view.filled, market.breaks) == ("200", [])


def test_a_fill_that_counts_twice_because_a_stream_was_misdescribed_is_a_break(market):
    market.resting()
    market["COPY"].send("8", f"{FILL} 17=COPY_OF_X")
    market["XTSE"].status("A-1", 1, "14=200")
    market["XTSE"].send("8", f"{FILL} 17=X 14=200")
    assert market.breaks == ["surplus_fill"]


def test_shares_that_a_copy_shows_traded_are_not_routed_again_whatever_the_order_session_says(
    market,
):
    order = market.resting()
    market["OWN_IDS"].send("8", f"{FILL} 17=X")
    market["XTSE"].cancelled("A-1", "14=0")
    assert (order.legs[1], market.breaks) == ("CHIC 300 @ 10.00 pending", ["missing_fill"])


def test_an_operator_cannot_resolve_a_leg_to_less_than_its_copies_which_are_then_booked(market):
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market.advance(seconds=5)
    market["COPY"].send("8", f"{FILL} 17=X")
    with pytest.raises(Refusal, match="a drop copy shows that 200"):
        market.ask(ResolveLeg("A-1", "olga", to_quantity(0), "a call"))
    market.ask(ResolveLeg("A-1", "olga", to_quantity(200), "a call"))
    assert (order.view.filled, market.breaks) == ("200", [])


def test_copies_of_rejects_do_not_hold_the_breaker_open(market):
    for order_id in "ABCDEFGHIJ":
        market.route("buy 500 ABC @ 10.00", "rest")
        for name in "COPY", "XTSE":
            market[name].reject(f"{order_id}-1")
    assert market.alerts == ["breaker:set"]


def test_a_trade_capture_report_is_a_break_rather_than_silently_unread(market):
    market["COPY"].send("AE", "571=1 32=200 31=10.00")
    assert market.breaks == ["unreadable_report"]


def test_a_copy_proves_that_the_venue_had_the_leg(market):
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market["COPY"].send("8", f"{FILL} 17=X")
    market["XTSE"].unknown_order("A-1")
    assert order.legs == ["XTSE 500 @ 10.00 unknown"]
