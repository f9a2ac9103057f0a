"""Each fill counts once, and none is lost."""

from itertools import permutations

import pytest


def trades(order):
    return [f"{t.quantity} @ {t.price} excess {t.excess}" for t in order.view.trades]


def test_a_repeated_fill_changes_nothing_even_after_the_order_has_left_memory(market):
    order = market.resting()
    for _ in range(2):
        market["XTSE"].send("8", "11=A-1 17=X 150=F 39=2 32=500 31=10.00 14=500")
        market.restart()
    assert (order.outcome, len(market.facts("trade")), market.breaks) == ("filled 500", 1, [])


def test_a_restart_replays_fills_that_were_already_booked_and_nothing_changes(market):
    order = market.resting()
    market["XTSE"].fill("A-1", 200, extra="17=X")
    market.restart()
    before = order.view
    market["XTSE"].send("8", "97=Y 11=A-1 17=X 150=F 39=1 32=200 31=10.00 14=200")
    assert (order.view, market.breaks) == (before, [])


def test_the_same_exec_id_with_other_terms_is_a_break(market):
    order = market.resting()
    market["XTSE"].fill("A-1", 200, extra="17=X")
    market["XTSE"].fill("A-1", 300, extra="17=X")
    assert (order.view.filled, market.breaks) == ("200", ["conflicting_fill"])


def test_two_legs_may_use_one_exec_id(market):
    market.quote("XTSE", ask="10.00", size=200)
    market.quote("OMGA", ask="10.00", size=300)
    order = market.route("buy 500 ABC @ 10.00")
    market["OMGA"].fill("A-1", 300, extra="17=1")
    market["XTSE"].fill("A-2", 200, extra="17=1")
    assert order.outcome == "filled 500"


def test_a_fill_names_the_legs_sent_for_better_prices_unless_it_rested(market):
    market.quote("OMGA", ask="10.00", size=200)
    market.quote("XTSE", ask="10.01", size=300)
    order = market.route("buy 500 ABC @ 10.01")
    market["OMGA"].fill("A-1", 200)
    for liquidity in 2, 1:  # removed, and then added
        market["XTSE"].fill("A-2", 100, extra=f"851={liquidity}")
    named = [(t.liquidity, [g.venue_cl_ord_id for g in t.better_legs]) for t in order.view.trades]
    assert named[1:] == [("R", ["A-1"]), ("A", [])]


def test_an_order_for_500_is_filled_for_600(market):
    order = market.resting()
    market["XTSE"].fill("A-1", 600)
    assert (order.outcome, trades(order)) == ("filled 500", ["600 @ 10.00 excess 100"])
    assert market.breaks == ["excess_fill"]
    assert market.resting().legs == ["XTSE 500 @ 10.00 working"]


def test_an_overfilled_leg_is_not_credited_with_another_legs_shares(market):
    market.quote("XTSE", ask="10.00", size=200)
    order = market.route("buy 500 ABC @ 10.00")
    market["XTSE"].fill("A-1", 300)
    assert (order.view.filled, trades(order)) == ("200", ["300 @ 10.00 excess 100"])


def test_a_fill_before_the_acknowledgement_is_booked(market):
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market["XTSE"].fill("A-1", 200)
    market["XTSE"].report("A-1", 0, 0, "14=0")
    assert (order.outcome, order.legs) == ("working 200", ["XTSE 500 @ 10.00 working"])


def test_a_fill_arrives_after_the_cancel_was_confirmed_and_the_order_stays_closed(market):
    order = market.resting()
    order.cancel()
    market["XTSE"].cancelled("A-1C1")
    market["XTSE"].fill("A-1", 200)
    assert (order.outcome, order.legs) == ("killed cancelled 0", ["XTSE 500 @ 10.00 killed"])
    assert (trades(order), market.breaks) == (["200 @ 10.00 excess 200"], ["excess_fill"])


def test_a_late_fill_is_credited_from_what_is_unrouted(market):
    market.quote("XTSE", ask="10.00")
    order = market.route("buy 500 ABC @ 10.05")
    market["XTSE"].cancelled("A-1")
    market["XTSE"].fill("A-1", 200)
    assert (order.outcome, order.legs, market.breaks) == (
        "working 200",
        ["XTSE 500 @ 10.00 killed"],
        [],
    )


@pytest.mark.parametrize(
    ("newer_fills", "excess", "breaks"), [(0, 0, []), (400, 100, ["excess_fill"])]
)
def test_a_late_fill_cancels_newer_legs_and_takes_back_what_they_free(
    market, newer_fills, excess, breaks
):
    order = market.resting()
    market["XTSE"].cancelled("A-1")
    market["CHIC"].ack("A-2")
    market["XTSE"].fill("A-1", 200)
    assert (trades(order), market["CHIC"].news()) == (
        ["200 @ 10.00 excess 200"],
        ["D A-2", "F A-2C1"],
    )
    market.restart()
    if newer_fills:
        market["CHIC"].fill("A-2", newer_fills)
    market["CHIC"].cancelled("A-2C1")
    assert (trades(order)[0], market.breaks) == (f"200 @ 10.00 excess {excess}", breaks)
    assert [a.kind for a in order.route.amendments] == ["reclaim"]
    assert order.legs[2:] == ([] if newer_fills else ["CHIC 300 @ 10.00 pending"])


def test_a_terminal_report_ahead_of_its_fills_frees_only_what_is_unfilled(market):
    order = market.resting()
    market["XTSE"].cancelled("A-1", "14=200")
    assert (order.legs[1], market.breaks) == ("CHIC 300 @ 10.00 pending", ["missing_fill"])
    market["CHIC"].fill("A-2", 300)
    assert order.outcome == "working 300"
    market["XTSE"].fill("A-1", 200)
    assert (order.outcome, market.breaks) == ("filled 500", [])


def test_a_status_report_is_never_a_fill(market):
    market.route("buy 500 ABC @ 10.00", destination="OMGA")
    market["OMGA"].status("A-1", 2, "32=500 31=10.00 14=500")
    assert (market.facts("trade"), market.breaks) == ([], ["missing_fill"])


def test_killing_a_filled_leg_does_nothing(market):
    order = market.resting()
    market["XTSE"].fill("A-1", 500)
    market["XTSE"].cancelled("A-1", "14=0")
    assert (order.outcome, order.legs) == ("filled 500", ["XTSE 500 @ 10.00 filled"])


@pytest.mark.parametrize(("mic", "bust"), [("XTSE", "150=H"), ("OMGA", "20=1 150=1")])
def test_busted_shares_are_not_routed_again(market, mic, bust):
    order = market.route("buy 500 ABC @ 10.00", destination=mic)
    market[mic].fill("A-1", 200, extra="17=X")
    for _ in range(2):
        market[mic].send("8", f"11=A-1 17=Y 19=X {bust} 39=0 32=200 31=10.00 14=0")
    market[mic].send("8", "11=A-1 17=Z 150=F 39=1 32=300 31=10.00 14=300")
    assert (order.outcome, order.view.busted, len(order.legs)) == ("filled 300", "200", 1)
    assert [(a.kind, a.actor) for a in order.route.amendments] == [("bust", mic)]
    assert market.breaks == []


@pytest.mark.parametrize("arrivals", list(permutations(range(3))))
@pytest.mark.parametrize(
    ("last", "stands"), [("150=G 32=100 31=9.98", "100 @ 9.98"), ("150=H", "0 @ 9.99")]
)
def test_a_trade_and_its_amendments_come_to_the_same_in_any_order(market, arrivals, last, stands):
    order = market.resting()
    reports = "17=X 150=F 32=200 31=10.00", "17=Y 19=X 150=G 32=150 31=9.99", f"17=Z 19=Y {last}"
    for n in arrivals:
        for _ in range(2):
            market["XTSE"].send("8", f"11=A-1 39=1 {reports[n]}")
        market.restart()
    assert (trades(order), len(order.route.amendments)) == ([f"{stands} excess 0"], 2)
    assert market.breaks == []


@pytest.mark.parametrize(("cum", "breaks"), [(200, []), (300, []), (400, ["missing_fill"])])
def test_a_corrections_cum_qty_shows_a_lost_fill_whether_or_not_it_counts_the_change(
    market, cum, breaks
):
    market.resting()
    market["XTSE"].fill("A-1", 200, extra="17=X")
    market["XTSE"].send("8", f"11=A-1 17=Y 19=X 150=G 39=1 32=300 31=10.00 14={cum}")
    assert market.breaks == breaks


def test_corrections_chain_by_tag_19_on_a_later_day(market):
    order, venue = market.resting(), market["XTSE"]
    venue.fill("A-1", 500, extra="17=X")
    market.restart(after_ms=3 * 86_400_000)
    venue.send("8", "11=A-1 17=Y 19=X 150=G 39=2 32=300 31=9.99")
    assert (order.view.filled, order.view.average_price) == ("300", "9.99")
    venue.send("8", "11=A-1 17=Z 19=Y 150=G 39=2 32=600 31=9.98")
    assert (order.view.filled, order.view.busted, trades(order)) == (
        "500",
        "0",
        ["600 @ 9.98 excess 100"],
    )
    assert market.breaks == ["excess_fill"]
    venue.send("8", "11=A-1 17=W 19=Z 150=G 39=2 32=500 31=9.98")
    assert (order.view.filled, market.breaks) == ("500", [])


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("11=NOBODY-1 17=X 150=F 39=2 32=500 31=10.00", "orphan_fill"),
        ("11=A-9 17=X 150=F 39=2 32=500 31=10.00", "orphan_fill"),
        ("11=A-1 17=X 19=NEVER 150=H 39=0", "orphan_amendment"),
        ("11=A-1 17=X 150=F 39=2 32=500", "unreadable_report"),
        ("11=A-1 17=X 150=F 39=2 32=5e2 31=10.00", "unreadable_report"),
        ("11=A-1 150=F 39=2 32=500 31=10.00", "unreadable_report"),
        ("11=A-1 17=X 150=F 39=2 32=500 31=10.00 54=2", "unreadable_report"),
        ("11=A-1 17=X 150=F 39=2 32=500 31=10.00 55=XYZ", "unreadable_report"),
    ],
)
def test_a_trade_that_cannot_be_booked_is_one_break_and_no_fill_is_invented(market, text, kind):
    order = market.resting()
    market["XTSE"].send("8", text)
    assert (order.outcome, len(order.legs), market.breaks) == ("working 0", 1, [kind])


def test_another_venue_cannot_speak_for_a_leg(market):
    order = market.resting()
    market["CHIC"].send("8", "11=A-1 17=X 150=F 39=2 32=500 31=10.00 14=500")
    assert (order.outcome, market.breaks) == ("working 0", ["orphan_fill"])


def test_a_fill_beyond_the_limit_is_booked_and_is_a_break(market):
    order = market.resting()
    market["XTSE"].fill("A-1", 500, "10.01")
    assert (order.outcome, market.breaks) == ("filled 500", ["price_breach"])


def test_a_price_is_1_233_exactly_and_a_nul_in_the_venues_text_does_no_harm(market):
    order = market.resting()
    market["XTSE"].fill("A-1", 100, "1.233", "17=a\x00b")
    market["XTSE"].cancelled("A-1", "58=\x00\xe4\xb8\xad")
    assert trades(order) == ["100 @ 1.233 excess 0"]
    assert order.view.legs[0].outcome == "venue_cancelled: \ufffd\u4e2d"


@pytest.mark.parametrize("busted", [200, 500])
def test_shares_that_a_bust_puts_back_in_the_venues_book_are_cancelled(market, busted):
    order, venue = market.resting(), market["XTSE"]
    venue.fill("A-1", busted, extra="17=X")
    venue.send("8", "11=A-1 17=Y 19=X 150=H 39=0 14=0 151=500")
    if busted < 500:
        venue.send("8", "11=A-1 17=Z 150=F 39=1 32=300 31=10.00 14=300 151=200")
    assert (order.view.filled, venue.news()) == (str(500 - busted), ["F A-1C1"])
    assert market.breaks == ["revived_leg"]


@pytest.mark.parametrize("bust_is_early", [False, True])
@pytest.mark.parametrize(
    ("stands", "cancels", "breaks"),
    [("39=0 151=500", ["F A-1C1"], ["revived_leg"]), ("39=4 151=0", [], [])],
)
def test_a_bust_puts_shares_back_in_the_book_even_if_it_comes_before_its_trade(
    market, bust_is_early, stands, cancels, breaks
):
    order, venue = market.resting(), market["XTSE"]
    reports = ["17=X 150=F 39=2 32=500 31=10.00 14=500", f"17=Y 19=X 150=H 14=0 {stands}"]
    for report in reversed(reports) if bust_is_early else reports:
        venue.send("8", f"11=A-1 {report}")
    assert (order.view.busted, venue.news(), market.breaks) == ("500", cancels, breaks)


def test_the_busts_and_corrections_of_the_fix_matrices_show_no_missing_fill(market):
    """D34 of FIX 4.2, on a leg that stays open."""
    order = market.resting()
    for report in (
        "17=C 150=F 32=100 31=9.90 14=100",
        "17=D 150=F 32=200 31=9.95 14=300",
        "17=E 19=C 150=H 14=200",
        "17=F 19=D 150=G 32=200 31=9.90 14=200",
        "17=G 150=F 32=100 31=9.99 14=300",
        "17=H 19=F 150=G 32=200 31=9.99 14=300",
        "17=K 19=H 150=G 32=250 31=9.99 14=350",
    ):
        market["XTSE"].send("8", f"11=A-1 39=1 {report}")
        assert market.breaks == []
    assert order.view.filled == "350"


def test_fills_out_of_order_are_no_break_once_all_have_come(market):
    order = market.resting()
    market["XTSE"].send("8", "11=A-1 17=Y 150=F 39=2 32=300 31=10.00 14=500 151=0")
    market["XTSE"].send("8", "11=A-1 17=X 150=F 39=1 32=200 31=10.00 14=200 151=300")
    assert (order.outcome, market["XTSE"].news(), market.breaks) == ("filled 500", [], [])


def test_holding_more_fills_than_the_venue_says_it_made_is_a_break(market):
    order = market.resting()
    for exec_id in "XY":
        market["XTSE"].send("8", f"11=A-1 17={exec_id} 150=F 39=1 32=200 31=10.00 14=200")
    order.cancel()
    market["XTSE"].cancelled("A-1C1", "14=200")
    assert market.breaks == ["surplus_fill"]


def test_a_higher_cum_qty_on_a_closed_leg_calls_back_the_shares_routed_again(market):
    order = market.resting()
    market["XTSE"].cancelled("A-1")
    market["XTSE"].status("A-1", 4, "14=200")
    market["CHIC"].cancelled("A-2C1")
    market["XTSE"].fill("A-1", 200)
    assert (order.legs[2], order.view.filled) == ("CHIC 300 @ 10.00 pending", "200")
    assert market.breaks == []


def test_an_overtaken_fill_that_trails_a_bust_reopens_nothing(market):
    order, venue = market.resting(), market["XTSE"]
    venue.send("8", "11=A-1 17=Y 150=F 39=2 32=100 31=10.00 14=500 151=0")
    venue.send("8", "11=A-1 17=Z 19=Y 150=H 39=2 14=400 151=0")
    venue.send("8", "11=A-1 17=X 150=F 39=1 32=400 31=10.00 14=400 151=100")
    assert (order.outcome, venue.news(), market.breaks) == ("filled 400", [], [])


def test_an_overtaken_fill_that_completes_a_leg_after_a_bust_reopens_nothing(market):
    order, venue = market.resting(), market["XTSE"]
    venue.send("8", "11=A-1 17=W 150=F 39=1 32=400 31=10.00 14=400 151=100")
    venue.send("8", "11=A-1 17=X 19=W 150=H 39=1 14=0 151=100")
    venue.send("8", "11=A-1 17=Z 150=F 39=2 32=88 31=10.00 14=100 151=0")
    venue.news()
    venue.send("8", "11=A-1 17=Y 150=F 39=1 32=12 31=10.00 14=12 151=88")
    assert (order.outcome, venue.news(), market.breaks) == ("filled 100", [], [])


def test_a_report_from_before_a_bust_that_comes_again_after_it_finds_no_fill_missing(market):
    order, venue = market.resting(), market["XTSE"]
    venue.fill("A-1", 200, extra="17=X")
    order.cancel()
    venue.cancelled("A-1C1")
    venue.send("8", "11=A-1 17=Y 19=X 150=H 39=4 14=0")
    venue.cancelled("A-1C1", "14=200")
    assert (order.outcome, market.breaks) == ("killed cancelled 0", [])
    venue.status("A-1", 4, "14=200")
    assert market.breaks == ["missing_fill"]
