from exchange8.domain.core import Effects
from exchange8.domain.home_book import Amend, Enter, News, Release, Report, Why
from exchange8.matcher.core import matcher
from exchange8.matcher.core.frozen import thaw_listing
from exchange8.matcher.core.market_data import DEPTH_EVERY_NS
from exchange8.matcher.core.matcher import Matcher
from exchange8.matcher.core.rows import Depth


def batch(core, now_ns, *commands):
    """The versions of the depth that it publishes, and its next deadline."""
    out = Effects()
    for command in commands:
        core.apply(command, now_ns, out)
    deadline_ns = core.tick(now_ns, out)
    core.evict()
    return {row.symbol: row.version for row in out.rows if type(row) is Depth}, deadline_ns


def bid(symbol, name):
    return Enter(symbol, name, 1, 100, 1000)


def test_a_books_depth_goes_out_at_once_then_at_intervals_and_its_last_change_is_never_lost():
    core, later = Matcher(), 1 + DEPTH_EVERY_NS
    assert batch(core, 1, bid("A", "a")) == ({"A": 1}, None)
    assert batch(core, 2, bid("A", "b"), bid("B", "c")) == ({"B": 1}, later)
    assert batch(core, later - 1, bid("A", "d")) == ({}, later)
    assert batch(core, later) == ({"A": 3}, None)
    assert batch(core, 5 * later) == ({}, None)


def test_a_clock_that_steps_back_does_not_hold_depth_up():
    core = Matcher()
    batch(core, 100 * DEPTH_EVERY_NS, bid("A", "a"))
    assert batch(core, 1, bid("A", "b")) == ({"A": 2}, None)


def test_the_sender_of_an_amendment_that_is_set_aside_is_told_how_the_order_stands():
    core, out = Matcher(), Effects()
    batch(core, 1, bid("A", "a"))
    core.set_aside(Amend("A", "a", 50), "why", 2, out)
    core.set_aside(Amend("B", "b", 50), "why", 2, out)
    assert [fact.payload.reports for fact in out.facts] == [
        [Report("a", News.NOT_AMENDED, 0, 100, 1000, Why.SET_ASIDE)],
        [Report("b", News.UNKNOWN)],
    ]
    assert len({row.subject for row in out.rows}) == 2


def test_a_book_too_large_to_move_stays_and_trades_until_it_is_small_enough(monkeypatch):
    monkeypatch.setattr(matcher, "MOST_MOVED", 1)
    core, refused, moved = Matcher(), Effects(), Effects()
    batch(core, 1, bid("A", "a"), bid("A", "b"))
    core.apply(Release("A"), 2, refused)
    assert [row.detail for row in refused.rows] == ["A has 2 orders, and a book can move with 1"]
    assert [fact.payload.released for fact in refused.facts] == [b""]

    batch(core, 3, Enter("A", "c", -1, 100, 1000))
    core.apply(Release("A"), 4, moved)
    assert [order.id for order in thaw_listing(moved.facts[0].payload.released).book.orders()] == [
        "b"
    ]
