"""What may be assumed about a leg when its venue is silent, slow or unclear."""

import pytest

from exchange8.fix.events import LogOut
from exchange8.router.core.rows import Order


@pytest.fixture
def sprayed(market):
    """One unanswered IOC leg at XTSE, with as much again on offer at CHIC."""
    market.quote("XTSE", ask="10.00")
    market.quote("CHIC", ask="10.00")
    order = market.route("buy 500 ABC @ 10.05")
    market["XTSE"].news()
    return order


def test_a_silent_venue_keeps_its_shares_until_it_answers(market, sprayed):
    market.advance(seconds=25)
    assert (sprayed.legs, sprayed.outcome) == (["XTSE 500 @ 10.00 unknown"], "working 0")
    market["XTSE"].fill("A-1", 500)
    assert (sprayed.outcome, market.breaks) == ("filled 500", [])


def test_a_status_request_gets_no_answer_so_the_leg_stays_unknown_and_is_a_break(market, sprayed):
    market.advance(seconds=25)
    assert market["XTSE"].news() == ["H A-1"] * 3
    assert (sprayed.legs, market.breaks) == (["XTSE 500 @ 10.00 unknown"], ["unknown_leg"])


def test_the_acknowledgement_arrives_just_before_the_timeout_which_then_does_nothing(market):
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market.advance(ms=999)
    market["XTSE"].ack("A-1")
    market.advance(seconds=10)
    assert (order.legs, market["XTSE"].news()) == (["XTSE 500 @ 10.00 working"], ["D A-1"])


def test_the_rest_of_the_order_goes_on_past_an_unknown_leg(market):
    market.quote("XTSE", ask="10.00", size=200)
    market.quote("CHIC", ask="10.01")
    order = market.route("buy 500 ABC @ 10.05")
    market.advance(seconds=1)
    assert order.legs == ["XTSE 200 @ 10.00 unknown", "CHIC 300 @ 10.01 pending"]


def test_a_venue_without_status_requests_is_asked_by_cancel(open_market):
    market = open_market(each_connection={"status_requests": False})
    market.route("buy 500 ABC @ 10.00", "rest")
    market.advance(seconds=1)
    assert market["XTSE"].news() == ["D A-1", "F A-1C1"]


def test_an_ioc_that_is_still_open_when_asked_is_cancelled(market, sprayed):
    market.advance(seconds=1)
    market["XTSE"].status("A-1", 0)
    assert market["XTSE"].news() == ["H A-1", "F A-1C1"]


def test_a_venue_that_never_honours_a_cancel_is_not_asked_for_ever(market):
    order = market.resting()
    order.cancel()
    for _ in range(10):
        market["XTSE"].refuse_cancel("A-1C1", reason=2)
        market["XTSE"].status("A-1", 0)
        market.advance(seconds=1)
    assert len(market["XTSE"].news()) == 3
    assert (order.outcome, market.breaks) == ("cancelling cancelled 0", ["unknown_leg"])
    order.cancel()
    assert market["XTSE"].news("35") == ["F"]


def test_a_terminal_report_frees_the_remainder_only_with_cum_qty(market, sprayed):
    market["XTSE"].cancelled("A-1", "14=-")
    assert sprayed.legs == ["XTSE 500 @ 10.00 unknown"]
    market["XTSE"].status("A-1", 4)
    assert sprayed.legs == ["XTSE 500 @ 10.00 killed", "CHIC 500 @ 10.00 pending"]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("8", "11=A-1 150=8 39=8"),
        ("3", "45=2 373=5"),
        ("j", "45=2 372=D 380=0"),
        ("j", "379=A-1 372=D 380=0"),
    ],
)
def test_a_reject_of_the_first_transmission_frees_the_leg(market, sprayed, kind, text):
    market["XTSE"].send(kind, text)
    assert sprayed.legs == ["XTSE 500 @ 10.00 killed", "CHIC 500 @ 10.00 pending"]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("8", "11=A-1 150=8 39=8 103=6 14=0"),
        ("8", "11=A-1 150=8 39=0 14=0"),
        ("8", "11=A-1C1 41=A-1 150=8 39=8 14=0"),
        ("9", "11=A-1C1 41=A-1 39=4 102=0"),
        ("j", "379=A-1 372=H 380=3"),
        ("j", "379=A-1C1 372=F 380=0"),
    ],
)
def test_duplicate_too_late_and_rejected_requests_never_free_it(market, sprayed, kind, text):
    sprayed.cancel()
    market["XTSE"].send(kind, text)
    assert sprayed.legs == ["XTSE 500 @ 10.00 unknown"]


def test_a_reject_of_a_retransmission_frees_it_only_when_a_status_report_agrees(market):
    market["XTSE"].go_deaf()
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market["XTSE"].disconnect()
    market["XTSE"].connect()
    assert market["XTSE"].news("35 43")[0] == "D Y"
    market["XTSE"].reject("A-1")
    market["XTSE"].refuse_cancel("A-1", reason=0)
    market["XTSE"].status("A-1", 8, "37=OTHER")
    assert order.legs == ["XTSE 500 @ 10.00 unknown"]
    market["XTSE"].status("A-1", 8)
    assert order.legs[0] == "XTSE 500 @ 10.00 killed"


def test_unknown_order_frees_a_leg_that_was_never_acknowledged(market, sprayed):
    market.advance(seconds=1)
    market["XTSE"].unknown_order("A-1")
    assert sprayed.legs[0] == "XTSE 500 @ 10.00 killed"


def test_unknown_order_does_not_free_a_leg_that_was_acknowledged(market, sprayed):
    market["XTSE"].ack("A-1")
    market.advance(seconds=1)
    market["XTSE"].unknown_order("A-1")
    market["XTSE"].reject("A-1")
    assert sprayed.legs == ["XTSE 500 @ 10.00 unknown"]


def test_unknown_order_does_not_free_a_leg_after_a_reset(market, sprayed):
    market["XTSE"].disconnect()
    market["XTSE"].forget_everything()
    market["XTSE"].connect()
    assert market["XTSE"].news() == ["H A-1"]
    market["XTSE"].unknown_order("A-1")
    market.advance(seconds=5)
    assert (sprayed.legs, market.breaks) == (["XTSE 500 @ 10.00 unknown"], ["unknown_leg"])


@pytest.mark.parametrize(("logs_out", "alerts"), [(False, ["unclean_reset"]), (True, [])])
def test_a_reset_raises_an_alert_unless_a_logout_showed_that_nothing_was_missed(
    market, logs_out, alerts
):
    if logs_out:
        market["XTSE"].host.tell(LogOut(market["XTSE"].link.peer.id, "going home"))
        market.advance()
    market["XTSE"].disconnect()
    market["XTSE"].forget_everything()
    market["XTSE"].connect()
    assert market.alerts == alerts


def test_unknown_order_does_not_free_a_leg_whose_reports_may_have_been_gap_filled(market, sprayed):
    market["XTSE"].disconnect()
    market["XTSE"].resends = False
    market["XTSE"].fill("A-1", 500)
    market["XTSE"].connect()
    market["XTSE"].unknown_order("A-1")
    market["XTSE"].reject("A-1", "14=0 103=99")
    assert sprayed.legs == ["XTSE 500 @ 10.00 unknown"]


@pytest.mark.parametrize(("ended", "revived"), [((8, 8), (0, 0)), ((4, 4), ("D", 0))])
def test_a_closed_leg_that_the_venue_reopens_is_cancelled_there(market, sprayed, ended, revived):
    market["XTSE"].report("A-1", *ended)
    market["XTSE"].report("A-1", *revived)
    assert (sprayed.legs[0], market.breaks) == ("XTSE 500 @ 10.00 killed", ["revived_leg"])
    assert market["XTSE"].news() == ["F A-1C1"]
    market["XTSE"].cancelled("A-1C1")
    assert market.breaks == []


def test_an_acknowledgement_that_trails_the_legs_end_reopens_nothing(market, sprayed):
    market["XTSE"].cancelled("A-1")
    market["XTSE"].ack("A-1")
    assert (market["XTSE"].news(), market.breaks) == ([], [])


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("8", "11=A-1 17=X 150=F 39=2 32=500 31=9.9999999999"),
        ("8", "11=A-1 150=8 39=8 103=6"),
        ("9", "11=A-1 39=2 102=0"),
        ("8", "11=A-1 150=I 39=2 14=0"),
    ],
)
def test_unknown_order_does_not_free_a_leg_that_the_venue_has_shown_it_had(
    market, sprayed, kind, text
):
    market["XTSE"].send(kind, text)
    market["XTSE"].unknown_order("A-1")
    assert sprayed.legs == ["XTSE 500 @ 10.00 unknown"]


def test_a_reject_that_was_lost_with_the_link_frees_the_leg_when_it_is_resent(market, sprayed):
    market["XTSE"].disconnect()
    market["XTSE"].reject("A-1")
    market["XTSE"].connect()
    assert sprayed.legs[0] == "XTSE 500 @ 10.00 killed"


def test_a_cancel_that_is_too_late_does_not_confirm_the_reject_of_a_resent_order(market):
    """The reject may be of the repeat. Our cancel then names its OrderID, and gets it back."""
    market["XTSE"].go_deaf()
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market["XTSE"].disconnect()
    market["XTSE"].connect()
    market["XTSE"].reject("A-1")
    market.advance(seconds=1)
    market["XTSE"].send("9", "11=A-1C1 41=A-1 434=1 37=V1 39=8 102=0")
    assert order.legs == ["XTSE 500 @ 10.00 unknown"]


def test_an_order_placed_just_after_a_restart_waits_for_its_venues_to_log_on(market):
    market.restart(reconnect=False)
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market["CHIC"].connect()
    market["XTSE"].connect()
    assert order.legs == ["XTSE 500 @ 10.00 pending"]


def test_a_disconnect_makes_a_resting_leg_unknown_until_it_is_confirmed(market):
    order = market.resting()
    market["XTSE"].disconnect()
    assert order.legs == ["XTSE 500 @ 10.00 unknown"]
    market.advance(seconds=5)
    assert market.breaks == ["unknown_leg"]
    market["XTSE"].connect()
    assert market["XTSE"].news() == ["H A-1"]
    market["XTSE"].status("A-1", 0)
    assert (order.legs, market.breaks) == (["XTSE 500 @ 10.00 working"], [])


def test_orders_from_before_a_disconnect_are_gap_filled_when_stale_and_then_asked_about(market):
    market["XTSE"].go_deaf()
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market["XTSE"].disconnect()
    market.advance(ms=1001)
    market["XTSE"].connect()
    assert market["XTSE"].news() == ["H A-1"]
    market["XTSE"].unknown_order("A-1")
    assert order.legs == ["XTSE 500 @ 10.00 killed", "XTSE 500 @ 10.00 pending"]


def test_a_cancelled_order_is_not_resent_but_its_cancel_is(market):
    market["XTSE"].go_deaf()
    order = market.route("buy 500 ABC @ 10.00", "rest")
    order.cancel()
    market["XTSE"].disconnect()
    market["XTSE"].connect()
    assert market["XTSE"].news() == ["F A-1C1", "F A-1C2"]
    market["XTSE"].refuse_cancel("A-1C1", reason=1)
    assert order.outcome == "killed cancelled 0"


def test_at_start_up_unacknowledged_legs_are_swept_and_resting_ones_confirmed(market):
    market.resting()
    market.route("buy 300 ABC @ 9.99", "rest")
    market["XTSE"].news()
    market.restart()
    assert market["XTSE"].news() == ["H A-1", "F B-1C1"]


def test_a_leg_committed_and_never_sent_is_not_sent_after_a_restart(market):
    market["XTSE"].go_deaf()
    order = market.route("buy 500 ABC @ 10.00", "rest")
    market.restart()
    assert market["XTSE"].news() == ["F A-1C1"]
    market["XTSE"].refuse_cancel("A-1C1", reason=1)
    assert (market["XTSE"].news(), order.legs[0]) == (["D A-2"], "XTSE 500 @ 10.00 killed")


def test_a_restart_gives_the_sessions_time_before_skipping_phases(market):
    order = market.route("buy 500 ABC @ 10.05")
    market.restart(reconnect=False)
    market.quote("OMGA", ask="10.00")
    for venue in market.venues.values():
        market.advance(ms=100)
        venue.connect()
    assert order.legs == ["OMGA 500 @ 10.00 pending"]


def test_recovery_runs_twice_and_a_leg_without_a_parent_is_one_break(market):
    market.resting()
    data = market.router.data
    position = [table.row for table in data.schema.tables].index(Order)
    data.tables[position].clear()
    del data.index["order_id", "A"][position, "A"]
    market.restart()
    market.restart()
    assert (market.breaks, market.facts("trade")) == (["orphan_leg"], [])


def test_a_session_with_an_open_gap_sends_cancels_but_no_new_orders(market):
    resting = market.resting()
    venue = market["XTSE"]
    venue.link.write, lost = (lambda data: lost.append(data)), []
    venue.host.tell(lambda session, *_: setattr(session.row, "next_out", 9))
    venue.send("B", "148=news")
    assert market.route("buy 300 ABC @ 9.99", "rest").legs == ["CHIC 300 @ 9.99 pending"]
    resting.cancel()
    assert [data.split(b"\x01")[2] for data in lost] == [b"35=2", b"35=F"]
