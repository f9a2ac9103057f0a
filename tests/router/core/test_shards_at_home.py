"""One home book, with legs of every shard in it."""

from collections import Counter
from random import Random

import pytest

from exchange8.clearing.inbox import trades
from exchange8.domain.home_book import Ask, FromBook, News, Outcome, Report
from exchange8.domain.operations import AmendTrade, ControlKind, ResolveLeg, SetControl, SetHalt
from exchange8.domain.units import dollars, plain, to_price, to_quantity
from exchange8.matcher.core import frozen
from exchange8.matcher.core.listing import Listing
from exchange8.matcher.core.rows import Execution
from exchange8.router.core.home_answers import HomeAnswers
from exchange8.router.core.rows import Placement
from tests.router.fleet import Fleet

BOOKS = {"partitions": 2, "dedicated": {"ABC": 0}}


@pytest.fixture
def fleet(open_fleet):
    return open_fleet(count=3, home_book=BOOKS)


def post(shard, text, **more):
    return shard.route(text.replace("@", "ABC @"), "000000000", **more)


def cross(buyer, seller):
    sale = post(seller, "sell 300 @ 10.00")
    return post(buyer, "buy 300 @ 10.00"), sale


def bust(shard, order, other):
    terms = 0, None, "a call", other.id, other.market.number
    return shard.ask(AmendTrade(order.id, 1, "ops", *terms))


def begin_move(fleet):
    """It ends when the wire that this returns is released."""
    wire = fleet.partitions[0].outward
    wire.held = True
    fleet.dedicate(1)
    return wire


def offer(shard):
    top = shard.board.tops("ABC", 1, shard.world.now_ns).get("HOME")
    return top and f"{plain(top.size)} @ {dollars(top.price)}"


@pytest.mark.parametrize(("buyer", "seller"), [(0, 1), (1, 0), (1, 2), (2, 2)])
def test_any_two_shards_trade_with_each_other_and_all_see_the_top(fleet, buyer, seller):
    sale = post(fleet.shards[seller], "sell 500 @ 10.00")
    purchase = post(fleet.shards[buyer], "buy 300 @ 10.02")
    assert (purchase.outcome, sale.outcome) == ("filled 300", "working 300")
    assert [offer(shard) for shard in fleet] == ["200 @ 10.00"] * 3
    sale.cancel()
    assert (sale.outcome, fleet.partitions[0].books) == ("killed cancelled 300", {"ABC": []})
    assert [shard.breaks for shard in fleet] == [[], [], []]


def test_a_shard_that_was_down_books_its_fill_once_and_learns_the_top(fleet):
    first, second, _ = fleet
    sale = post(second, "sell 500 @ 10.00")
    second.stop()
    post(first, "buy 300 @ 10.00")
    second.board.forget("ABC")
    second.restart()
    first.restart()
    fleet.release()
    assert (sale.outcome, len(sale.view.trades)) == ("working 300", 1)
    assert offer(second) == "200 @ 10.00"


def test_a_shard_that_lags_puts_no_old_top_back_on_a_board_that_it_shares(open_fleet):
    first, _ = fleet = open_fleet(one_process=True, home_book=BOOKS)
    wire = fleet.wires[0, 1]
    wire.held = True
    post(first, "sell 500 @ 10.02")
    stale = wire.rows()
    post(first, "sell 100 @ 10.01")
    wire.deliver(stale)
    first.advance()
    assert offer(first) == "100 @ 10.01"


def test_commands_that_meet_a_moving_book_wait_for_it_in_order_and_through_a_crash(fleet):
    first, second, third = fleet
    kept, dropped = post(second, "sell 300 @ 10.00"), post(second, "sell 200 @ 10.00")
    fleet.partitions[0].outward.held = True
    fleet.dedicate(1)
    dropped.cancel()
    purchase = post(third, "buy 500 @ 10.00")
    assert (purchase.legs, dropped.legs) == (
        ["HOME 500 @ 10.00 pending"],
        ["HOME 200 @ 10.00 cancelling"],
    )
    first.restart()
    fleet.partitions[0].outward.release()
    assert [order.outcome for order in (kept, dropped, purchase)] == [
        "filled 300",
        "killed cancelled 0",
        "working 300",
    ]
    assert [each.books.get("ABC") for each in fleet.partitions] == [None, [f"{purchase.id}-1"]]
    assert [row.parked for row in first.router.data.rows(Placement)] == [()]


@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "move_back", "failed_release"])
@pytest.mark.parametrize(("count", "seller"), [(1, 0), (3, 0), (3, 1)])
def test_no_later_order_overtakes_a_cancel_that_waits_for_a_move(
    open_fleet, monkeypatch, count, seller, meanwhile
):
    fleet = open_fleet(count=count, home_book=BOOKS)
    first, sale = fleet.shards[0], post(fleet.shards[seller], "sell 300 @ 10.00")
    if meanwhile == "failed_release":
        monkeypatch.setattr(frozen, "freeze_listing", lambda listing: 1 / 0)
    move = begin_move(fleet)
    sale.cancel()
    first.advance(ms=200)
    purchase = post(fleet.shards[-1], "buy 300 @ 10.00")
    if meanwhile == "restart":
        first.restart()
    elif meanwhile == "move_back":
        fleet.dedicate(0)
    move.release()
    first.advance(seconds=1)
    assert (sale.outcome, purchase.outcome) == ("killed cancelled 0", "working 0")


def test_no_later_order_overtakes_a_kill_switch_and_the_first_shard_stores_no_cancel(fleet):
    first, _, third = fleet
    sales = [post(first, "sell 100 @ 10.00", account="B") for _ in range(3)]
    move = begin_move(fleet)
    first.ask(SetControl(ControlKind.KILL, "account:B", "ops", "test"))
    assert [row.parked for row in first.router.data.rows(Placement)] == [(Ask("ABC"),)]
    post(third, "buy 300 @ 10.00")
    move.release()
    assert [sale.outcome for sale in sales] == ["killed kill_switch 0"] * 3


def test_a_leg_that_is_resolved_during_a_move_leaves_before_any_new_one_enters(fleet):
    first, _, third = fleet
    sale, move = post(first, "sell 300 @ 10.00"), begin_move(fleet)
    sale.cancel()
    purchase = post(third, "buy 300 @ 10.00")
    first.advance(seconds=1)
    first.ask(ResolveLeg(f"{sale.id}-1", "ops", 0, "its partition is down"))
    move.release()
    assert (sale.outcome, purchase.outcome) == ("killed cancelled 0", "working 0")


def test_what_is_stored_for_a_moving_book_stops_growing(fleet):
    first, second, _ = fleet
    sale, move = post(second, "sell 300 @ 10.00"), begin_move(fleet)
    sizes = []
    for _ in range(3):
        sale.cancel()
        post(second, "buy 100 @ 9.00")
        second.advance(seconds=30)
        sizes += [len(row.parked) for row in first.router.data.rows(Placement)]
    assert sizes == sizes[:1] * 3
    move.release()
    assert (sale.outcome, second.breaks) == ("killed cancelled 0", [])


@pytest.mark.parametrize("seconds", [0, 30])
@pytest.mark.parametrize(("count", "seller"), [(1, 0), (3, 0), (3, 1)])
def test_a_lower_quantity_keeps_its_place_however_long_the_book_moves(
    open_fleet, count, seller, seconds
):
    fleet = open_fleet(count=count, home_book=BOOKS)
    shard = fleet.shards[seller]
    ahead, behind = (post(shard, "sell 300 @ 10.00") for _ in range(2))
    move = begin_move(fleet)
    ahead.replace(200)
    shard.advance(seconds=seconds)
    shard.restart()
    move.release()
    assert (ahead.legs, shard.breaks) == (["HOME 200 @ 10.00 working"], [])
    post(fleet.shards[-1], "buy 300 @ 10.00")
    assert (ahead.outcome, behind.outcome) == ("filled 200", "working 100")


def test_no_later_order_overtakes_a_reduction_that_waits_for_a_move(fleet):
    first, _, third = fleet
    sale, move = post(first, "sell 300 @ 10.00"), begin_move(fleet)
    sale.replace(200)
    purchase = post(third, "buy 300 @ 10.00")
    move.release()
    assert (sale.outcome, purchase.outcome) == ("filled 200", "working 200")


def test_a_reduction_that_the_book_sets_aside_is_made_by_a_new_leg(fleet, monkeypatch):
    first = fleet.shards[0]
    sale = post(first, "sell 300 @ 10.00")
    monkeypatch.setattr(Listing, "amend", lambda *_: 1 / 0)
    sale.replace(200)
    first.advance(seconds=30)
    assert sale.legs == ["HOME 300 @ 10.00 killed", "HOME 200 @ 10.00 working"]
    assert first.breaks == []


@pytest.mark.parametrize("number", [0, 1])
def test_a_leg_whose_end_was_missed_does_not_make_its_partition_seem_down(monkeypatch, number):
    shard = Fleet(home_book=BOOKS).shards[number]
    post(shard, "sell 300 @ 10.00")
    with monkeypatch.context() as patched:
        patched.setattr(HomeAnswers, "_on_report", lambda *_: 1 / 0)
        post(shard, "buy 300 @ 10.00")
    shard.advance(seconds=60)
    assert "unknown_leg" in shard.breaks
    assert post(shard, "sell 100 @ 10.05").legs == ["HOME 100 @ 10.05 working"]


@pytest.mark.parametrize("number", [0, 1])
def test_nor_does_a_cancel_that_the_book_sets_aside(fleet, monkeypatch, number):
    shard = fleet.shards[number]
    sale = post(shard, "sell 300 @ 10.00")
    monkeypatch.setattr(Listing, "withdraw", lambda *_: 1 / 0)
    sale.cancel()
    shard.advance(seconds=60)
    assert shard.breaks == ["unknown_leg"]
    assert post(shard, "sell 100 @ 10.05").legs == ["HOME 100 @ 10.05 working"]


def test_while_the_first_shard_is_down_the_book_is_silent_and_a_resolved_leg_leaves_it(fleet):
    first, second, _ = fleet
    first.stop()
    early = post(second, "sell 300 @ 10.00")
    second.advance(seconds=1)
    late = post(second, "sell 200 @ 10.00")
    assert (early.legs, late.legs) == (["HOME 300 @ 10.00 unknown"], [])
    second.ask(ResolveLeg(f"{early.id}-1", "ops", 0, "it never arrived"))
    first.restart()
    fleet.release()
    assert (early.legs, late.legs) == (["HOME 300 @ 10.00 killed"], ["HOME 200 @ 10.00 working"])
    assert fleet.partitions[0].books == {"ABC": [f"{late.id}-1"]}


def test_a_leg_that_crosses_a_halt_on_its_way_to_a_new_book_is_rejected(fleet):
    first, second, _ = fleet
    fleet.hold(1, 0)
    sale = post(second, "sell 300 @ 10.00")
    first.ask(SetHalt("ABC", True, "feed"))
    fleet.release()
    assert (sale.view.legs[0].outcome, fleet.partitions[0].books) == (
        "rejected: halted",
        {"ABC": []},
    )


def test_a_bust_reaches_the_other_side_though_its_shard_was_down(fleet):
    first, second, third = fleet
    purchase, sale = cross(first, second)
    second.stop()
    assert bust(first, purchase, sale).outcome.endswith(f"for this order and for {sale.id}.")
    second.restart()
    fleet.release()
    assert [(o.view.filled, o.view.busted) for o in (purchase, sale)] == [("0", "300")] * 2
    assert [len(shard.facts("trade:amended")) for shard in (first, second, third)] == [1, 1, 0]


def test_a_side_that_is_booked_late_is_cleared_as_of_the_other_sides_time(fleet):
    """On different days they would be in two nettings, and neither would ever cancel out."""
    first, second, _ = fleet
    sale = post(second, "sell 300 @ 10.00")

    def while_the_second_is_down(act):
        second.stop()
        done = act()
        first.advance(seconds=1)
        second.restart()
        fleet.release()
        return done

    purchase = while_the_second_is_down(lambda: post(first, "buy 300 @ 10.00"))
    while_the_second_is_down(lambda: bust(first, purchase, sale))
    ours, our_bust, theirs, their_bust = filter(None, map(trades, fleet.outbox))
    assert theirs.trade.booked_at > ours.trade.booked_at
    assert theirs.trade.traded_at == ours.trade.traded_at
    assert their_bust.time_ns == our_bust.time_ns


@pytest.mark.parametrize(("leg", "breaks"), [("Z-1", [1, 0, 0]), ("A-9", [0, 1, 0])])
def test_a_fill_on_no_shards_leg_opens_one_break(fleet, leg, breaks):
    post(fleet.shards[1], "sell 300 @ 10.00")
    fill = Report(leg, News.FILL, 1, to_quantity(100), to_price("10"), exec_id="ABC-1")
    fleet.shards[0].ask(FromBook(0, Outcome("ABC", 9, [fill])))
    assert [shard.breaks.count("orphan_fill") for shard in fleet] == breaks


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_held_up_moved_or_restarted_each_trade_is_booked_once_a_side(fleet, seed):
    dice, orders = Random(seed), []
    wires = [*fleet.wires.values(), *(w for p in fleet.partitions for w in (p.inward, p.outward))]
    for n in range(120):
        shard, wire, luck = dice.choice(fleet.shards), dice.choice(wires), dice.random()
        if luck < 0.4:
            terms = dice.choice(("buy", "sell")), dice.randint(1, 4), dice.randint(0, 2)
            orders.append(post(shard, "{} {}00 @ 10.0{}".format(*terms), order_id=f"R{n}"))
        elif luck < 0.5 and orders:
            dice.choice(orders).cancel()
        elif luck < 0.6:
            wire.held = True
        elif luck < 0.65:
            fleet.dedicate(dice.randrange(2))
        elif luck < 0.7:
            shard.restart()
        elif luck < 0.75:
            shard.ask(SetHalt("ABC", dice.random() < 0.3, "feed"))
        else:
            wire.release()
        shard.advance(ms=dice.choice((0, 10, 300)))
    for wire in wires:
        wire.release()
    for order in orders:
        order.cancel()
    traded = Counter()
    for row in (row for each in fleet.partitions for row in each.data.rows(Execution)):
        traded.update({row.taker_id: row.quantity, row.maker_id: row.quantity})
    routes = [route for shard in fleet for route in shard.routes()]
    assert {g.id: g.filled for route in routes for g in route.legs if g.filled} == traded
    assert not any(route.order.live for route in routes)
    assert not any(each.books.get("ABC") for each in fleet.partitions)
    assert [(s.breaks, s.controls) for s in fleet] == [([], fleet.shards[0].controls)] * 3
