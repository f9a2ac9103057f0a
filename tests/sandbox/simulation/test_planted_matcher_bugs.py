"""As for the router: each of these plants a real bug in the matcher, or on the way from it."""

from collections import OrderedDict

import pytest
from msgspec.structs import replace

from exchange8.domain.home_book import News
from exchange8.matcher.core import book, frozen
from exchange8.matcher.core.book import Book
from exchange8.matcher.core.listing import Listing
from exchange8.matcher.core.replica import Replica
from exchange8.router.core.home_answers import HomeAnswers
from tests.sandbox.simulation.catching import rule_broken


def keep_an_icebergs_place(patch):
    class Unmoving(OrderedDict):
        def move_to_end(self, key):
            pass

    patch(book, "OrderedDict", Unmoving)


def thaw_a_queue_backwards(patch):
    thawed = frozen._thawed
    patch(frozen, "_thawed", lambda stored: thawed(replace(stored, orders=stored.orders[::-1])))


def count_trades_afresh_after_a_move(patch):
    thaw_listing = frozen.thaw_listing

    def forgetful(data):
        listing = thaw_listing(data)
        listing.trades = 0
        return listing

    patch(frozen, "thaw_listing", forgetful)


def let_an_owner_trade_with_itself(patch):
    take = Book.take
    patch(Book, "take", lambda self, sign, limit, shares, _: take(self, sign, limit, shares))


def respect_only_the_far_side_of_the_quote(patch):
    meet = Listing._meet

    def one_sided(listing, order, lasts, away, step):
        if not 0 < away.ask < away.bid:
            away = replace(away, **{"bid" if order.sign > 0 else "ask": 0})
        meet(listing, order, lasts, away, step)

    patch(Listing, "_meet", one_sided)


def show_a_quote_in_a_halt(patch):
    patch(Listing, "top", lambda self: (*self.book.top(1), *self.book.top(-1)))


def fill_part_of_a_fill_or_kill(patch):
    patch(Book, "can_fill", lambda *_: True)


def snapshot_the_wrong_sequence_number(patch):
    freeze = frozen.freeze
    patch(frozen, "freeze", lambda listings, seq, *rest: freeze(listings, seq - 1, *rest))


def replay_a_block_at_the_wrong_time(patch):
    seal = Replica.seal
    patch(
        Replica, "seal", lambda self, applied, epoch: seal(self, replace(applied, time_ns=0), epoch)
    )


def book_only_the_takers_side(patch):
    on_report = HomeAnswers._on_report

    def one_sided(answers, route, leg, report, *rest):
        if not (report.news is News.FILL and report.resting):
            on_report(answers, route, leg, report, *rest)

    patch(HomeAnswers, "_on_report", one_sided)


@pytest.mark.parametrize(
    ("plant", "seed", "rules"),
    [
        (keep_an_icebergs_place, 11, "price_time_priority"),
        (thaw_a_queue_backwards, 24, "price_time_priority"),
        (fill_part_of_a_fill_or_kill, 22, "price_time_priority"),
        (show_a_quote_in_a_halt, 8, "price_time_priority"),
        (count_trades_afresh_after_a_move, 3, "exec_ids_are_gapless"),
        (let_an_owner_trade_with_itself, 2, "no_self_trade"),
        (respect_only_the_far_side_of_the_quote, 2, "no_trade_through_the_carried_quote"),
        (snapshot_the_wrong_sequence_number, 2, "the_journal_is_gapless"),
        (replay_a_block_at_the_wrong_time, 10, "price_time_priority nothing_raises"),
        (book_only_the_takers_side, 2, "no_fill_is_lost every_break_has_a_cause"),
    ],
)
def test_the_auditor_catches_a_planted_bug_within_fifty_seeds(monkeypatch, plant, seed, rules):
    plant(monkeypatch.setattr)
    assert rule_broken(seed) in rules.split()
