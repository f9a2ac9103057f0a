"""Cancel, replace, the trading day, halts, and inputs that cannot be applied."""

import pytest

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import ControlKind, Lift, SetHalt
from exchange8.domain.quotes import FeedHealth
from exchange8.domain.units import SECOND
from exchange8.router.core import fills
from exchange8.router.core.rows import Control
from tests.router.market import MONDAY_AT_TEN

HOUR = 3600
CALENDAR = {"market": {"hours": "calendar"}, "each_connection": {"heartbeat_int": 86_400}}


def test_a_cancel_reaches_every_live_leg_and_the_order_ends_when_they_have(market):
    market.quote("XTSE", ask="10.00", size=200)
    market.quote("OMGA", ask="10.00", size=200)
    order = market.route("buy 1000 ABC @ 10.05")
    order.cancel()
    order.cancel()
    assert market["OMGA"].news() + market["XTSE"].news() == ["D A-1", "F A-1C1", "D A-2", "F A-2C1"]
    market["OMGA"].fill("A-1", 200)
    assert order.outcome == "cancelling cancelled 200"
    market["XTSE"].cancelled("A-2C1", "41=A-2")
    assert (order.outcome, len(order.legs)) == ("killed cancelled 200", 2)
    assert market.facts("order:killed")[0].payload.filled == "200"


def test_a_fill_that_beats_the_cancel_fills_the_order(market):
    order = market.resting()
    order.cancel()
    market["XTSE"].fill("A-1", 500)
    market["XTSE"].refuse_cancel("A-1C1", reason=0)
    assert order.outcome == "filled 500"


def test_a_cancel_waits_for_its_session_and_survives_a_restart(market):
    order = market.resting()
    market["XTSE"].disconnect()
    order.cancel()
    market.restart()
    assert market["XTSE"].news() == ["F A-1C1"]


def test_a_lower_quantity_amends_the_resting_leg_in_place(market):
    order = market.resting()
    assert order.replace(quantity=300).state == "replacing"
    assert market["XTSE"].news("35 11 41 38 44") == ["G A-1R1 A-1 300 10.00"]
    market["XTSE"].report("A-1R1", 5, 0, "41=A-1 38=300")
    assert (order.view.quantity, order.outcome, order.legs) == (
        "300",
        "working 0",
        ["XTSE 300 @ 10.00 working"],
    )
    order.cancel()
    assert market["XTSE"].news("35 11 41") == ["F A-1C2 A-1R1"]


def test_a_fill_lands_while_a_replace_is_pending_and_leaves_comes_from_all_fills(market):
    order = market.resting()
    order.replace(quantity=300)
    market["XTSE"].fill("A-1", 200)
    market["XTSE"].report("A-1R1", 5, 1, "38=300")
    market["XTSE"].send("8", "11=A-1R1 17=Z 150=F 39=2 32=100 31=10.00 14=300")
    assert (order.outcome, order.view.quantity, market.breaks) == ("filled 300", "300", [])


def test_fills_that_overtake_a_replace_are_the_clients(market):
    order = market.resting()
    order.replace(quantity=100)
    market["XTSE"].fill("A-1", 300)
    market["XTSE"].refuse_cancel("A-1R1", reason=0, extra="434=2")
    market["XTSE"].cancelled("A-1C2")
    assert (order.outcome, order.view.quantity, market.breaks) == ("filled 300", "300", [])


@pytest.mark.parametrize("venue", ["refuses", "is silent"])
def test_an_amendment_that_fails_becomes_a_cancel_and_a_new_leg(market, venue):
    order = market.resting()
    order.replace(quantity=300)
    if venue == "refuses":
        market["XTSE"].refuse_cancel("A-1R1", reason=2, extra="434=2")
    market.advance(seconds=venue == "is silent")
    market["XTSE"].cancelled("A-1C2")
    assert order.legs == ["XTSE 500 @ 10.00 killed", "XTSE 300 @ 10.00 pending"]


def test_a_lower_quantity_that_is_not_yet_routed_needs_no_venue(market):
    order = market.route("buy 500 ABC @ 10.05")
    assert (order.replace(quantity=200).state, order.view.quantity) == ("working", "200")


@pytest.mark.parametrize(
    ("change", "leg"), [({"price": "10.02"}, "400"), ({"quantity": 600}, "500")]
)
def test_any_other_replace_waits_for_the_legs_to_end_and_starts_again(market, change, leg):
    market.quote("OMGA", ask="10.05")
    order = market.route("buy 500 ABC @ 10.00")
    market["XTSE"].fill("A-1", 100)
    order.replace(**change)
    order.replace(**change)
    market.quote("OMGA", ask="10.00")
    assert order.legs == ["XTSE 500 @ 10.00 cancelling"]
    market["XTSE"].cancelled("A-1C1")
    assert (order.legs[1], order.view.phase) == (f"OMGA {leg} @ 10.00 pending", "spray")


def test_a_replace_is_refused_if_it_cannot_be_done(market):
    order = market.resting()
    market["XTSE"].fill("A-1", 300)
    for change, why in ({"quantity": 200}, "already traded"), ({"price": "10.001"}, "tick"):
        with pytest.raises(Refusal, match=why):
            order.replace(**change)
    order.replace(price="10.01")
    with pytest.raises(Refusal, match="is replacing"):
        order.replace(price="10.02")
    order.cancel()
    market["XTSE"].cancelled("A-1C1")
    assert (order.outcome, len(order.legs)) == ("killed cancelled 300", 1)


def test_a_day_order_is_withdrawn_at_the_close_with_no_traffic_to_prompt_it(open_market):
    market = open_market(**CALENDAR)
    order = market.resting()
    market.advance(seconds=6 * HOUR - 1)
    assert market["XTSE"].news() == []
    market.advance(seconds=1)
    market["XTSE"].cancelled("A-1C1")
    assert order.outcome == "killed expired 0"


def test_a_day_order_is_refused_while_the_market_is_closed(open_market):
    market = open_market(now_ns=MONDAY_AT_TEN - HOUR * SECOND, **CALENDAR)
    with pytest.raises(Refusal, match="closed until 2027-01-04 14:30 UTC") as refused:
        market.route("buy 500 ABC @ 10.00")
    assert refused.value.code is Code.MARKET_CLOSED
    assert market.route("buy 500 ABC @ 10.00 on_open").legs == ["XTSE 500 @ 10.00 pending"]


@pytest.mark.parametrize("ended_by", ["us", "the venue"])
def test_a_good_till_cancelled_order_rests_as_day_legs_and_starts_again_each_morning(
    open_market, ended_by
):
    market = open_market(**CALENDAR)
    order = market.resting(lasts="gtc")
    market["XTSE"].fill("A-1", 100)
    market.advance(seconds=6 * HOUR - (ended_by == "the venue"))
    market["XTSE"].report("A-1", *((4, 4) if ended_by == "us" else (3, 3)))
    market["XTSE"].news()
    market.restart()
    market.advance(seconds=17 * HOUR + 1799)
    assert (market["XTSE"].news(), order.outcome) == ([], "working 100")
    market.advance(seconds=1 + (ended_by == "the venue"))
    assert market["XTSE"].news("35 38 59") == ["D 400 0"]


def test_a_good_till_cancelled_order_does_not_miss_a_day_after_a_night_down(open_market):
    market = open_market(**CALENDAR)
    order = market.resting(lasts="gtc")
    market.restart(after_ms=24 * HOUR * 1000)
    market["XTSE"].report("A-1", 3, 3)
    assert order.legs == ["XTSE 500 @ 10.00 killed", "XTSE 500 @ 10.00 pending"]


def test_a_halt_stops_new_legs_survives_a_restart_and_needs_fresh_quotes_after_it(market):
    market["XTSE"].send("f", "55=ABC 326=2")
    order = market.route("buy 500 ABC @ 10.05")
    market.restart(after_ms=60_000)
    market.advance(seconds=10)
    market.quote("XTSE", ask="10.00")
    market["XTSE"].send("f", "55=ABC 326=3")
    assert (order.outcome, order.legs) == ("working 0", [])
    market.quote("XTSE", ask="10.02")
    assert order.legs == ["XTSE 500 @ 10.02 pending"]


def test_a_halt_lasts_until_each_source_resumes_or_an_operator_lifts_it(market):
    for source in "one", "two":
        market.ask(SetHalt("ABC", True, source))
    market.ask(SetHalt("ABC", False, "one"))
    assert market.route("buy 500 ABC @ 10.00 ioc").outcome == "killed halted 0"
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market.ask(Lift(ControlKind.HALT, "ABC", "operator", force=True))
    market.quote("XTSE", ask="10.05")
    assert order.legs == ["XTSE 500 @ 10.00 pending"]


def test_an_old_resumption_lifts_no_later_halt_even_after_a_restart(market):
    for said_ns in 10, 30, 15:  # the second changes nothing, and still counts
        market.ask(SetHalt("ABC", True, "feed", said_ns))
    market.router.start()
    for said_ns, in_force in (20, True), (30, True), (40, False):
        market.ask(SetHalt("ABC", False, "feed", said_ns))
        assert [each.active for each in market.router.data.rows(Control)] == [in_force]


def test_a_time_that_was_stored_under_a_wrong_clock_hides_no_halt(market):
    market.ask(SetHalt("ABC", False, "feed", market.world.now_ns * 2))
    market.ask(SetHalt("ABC", True, "feed", market.world.now_ns))
    assert [each.active for each in market.router.data.rows(Control)] == [True]


def test_a_feed_whose_clock_stepped_back_halts_and_resumes_at_once_after_any_restart(market):
    market.ask(SetHalt("ABC", False, "feed", 1000))
    for halted, said_ns in (True, 10), (False, 20), (True, 30), (False, 2000):
        market.restart()
        market.ask(SetHalt("ABC", halted, "feed", said_ns))
        assert [each.active for each in market.router.data.rows(Control)] == [halted]


def test_after_a_feeds_clock_stepped_back_an_old_resumption_still_lifts_no_later_halt(market):
    market.ask(SetHalt("ABC", False, "feed", 1000))
    market.advance(seconds=11)
    for halted, said_ns in (True, 30), (False, 20):
        market.ask(SetHalt("ABC", halted, "feed", said_ns))
    assert [each.active for each in market.router.data.rows(Control)] == [True]


@pytest.mark.parametrize(("kept_s", "halted"), [(0, True), (59, True), (61, False)])
def test_a_halt_with_an_early_time_is_old_if_it_was_heard_long_before_the_last_ended(
    market, kept_s, halted
):
    market.ask(SetHalt("ABC", True, "feed", 10))
    market.ask(SetHalt("ABC", False, "feed", 20))
    (ended,) = market.router.data.rows(Control)
    market.ask(SetHalt("ABC", True, "feed", 10, ended.changed_ns - kept_s * SECOND))
    assert [each.active for each in market.router.data.rows(Control)] == [halted]


def test_a_repeat_of_a_halt_undoes_no_force(market):
    market.ask(SetHalt("ABC", True, "feed", 50))
    market.ask(Lift(ControlKind.HALT, "ABC", "operator", force=True))
    market.restart()
    market.ask(SetHalt("ABC", True, "feed", 50))
    assert [each.active for each in market.router.data.rows(Control)] == [False]


def test_an_order_is_not_resent_into_a_halt(market):
    market["XTSE"].go_deaf()
    market.route("buy 500 ABC @ 10.00", "rest")
    market["XTSE"].disconnect()
    market.ask(SetHalt("ABC", True, "feed"))
    market["XTSE"].connect()
    assert market["XTSE"].news() == ["H A-1"]


def test_after_poison_its_order_sends_no_new_legs_but_still_cancels_and_books_fills(
    open_market, monkeypatch
):
    market, book_fill = open_market(poisoned=True), fills.book_fill
    order, other = market.resting(), market.resting()

    def fail_on_13(route, leg, report, turn):
        book_fill(route, leg, report, turn)
        assert report.exec_id != b"13"

    monkeypatch.setattr(fills, "book_fill", fail_on_13)
    market["XTSE"].fill("A-1", 100, extra="17=13")
    market["XTSE"].fill("A-1", 200)
    market["XTSE"].fill("B-1", 500)
    market["XTSE"].cancelled("A-1")
    assert (order.outcome, len(order.legs), other.outcome) == ("working 200", 1, "filled 500")
    assert market.breaks == ["set_aside", "missing_fill"]
    market["XTSE"].send("8", "11=A-1 17=14 150=F 39=4 32=100 31=10.00 14=300")
    assert order.outcome == "killed set_aside 300"


def test_an_order_whose_own_timers_fail_does_not_spin(open_market, monkeypatch):
    market = open_market(poisoned=True)
    order = market.route("buy 500 ABC @ 10.00", "rest")
    monkeypatch.setattr("exchange8.router.core.legs.Legs.attend", lambda *_: 1 / 0)
    market.advance(seconds=20)
    assert order.route.order.faults == 3


@pytest.mark.parametrize("strategy", ["walk", "rest"])
def test_after_a_halt_even_the_phases_that_need_no_quote_wait_for_one(market, strategy):
    market.quote("XTSE", ask="10.00")
    market.ask(SetHalt("ABC", True, "feed"))
    first = market.route("buy 500 ABC @ 10.50", strategy)
    market.ask(SetHalt("ABC", False, "feed"))
    market.advance(seconds=3)
    assert (first.outcome, first.legs) == ("killed stale_quote 0", [])
    assert len(market.route("buy 500 ABC @ 10.50", strategy).legs) == 1


def test_a_good_till_cancelled_order_outlasts_a_quiet_open_and_an_early_close(open_market):
    market = open_market(**CALENDAR)
    order = market.route("buy 500 ABC @ 10.00 gtc")
    market.advance(seconds=HOUR)
    market.quote("OMGA", ask="10.05")
    market["XTSE"].ack("A-1")
    market.advance(seconds=5 * HOUR - 1)
    market["XTSE"].cancelled("A-1")
    assert (order.outcome, order.legs) == ("working 0", ["XTSE 500 @ 10.00 killed"])


def test_what_a_feed_quotes_once_it_has_resumed_outlives_the_slower_sources_resumptions(market):
    feed = FeedHealth()
    market.quote("OMGA", ask="9.00", feed=feed)
    for source in "feed", "venue":
        market.ask(SetHalt("ABC", True, source))
    market.ask(SetHalt("ABC", False, "feed"))
    market.quote("XTSE", ask="10.00", feed=feed)
    market.ask(SetHalt("ABC", False, "venue"))
    assert market.route("buy 500 ABC @ 10.05").legs == ["XTSE 500 @ 10.00 pending"]
