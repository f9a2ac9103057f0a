import csv
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exchange8.domain.orders import Side
from exchange8.domain.units import to_price, to_quantity
from exchange8.matcher.core.book import Book, Fill

DATA = Path(__file__).parents[4] / "shared/data"
BUY, SELL = 1, -1


def test_the_best_price_trades_first_and_then_the_oldest_order_at_its_own_price():
    book = Book()
    for name, price in ("dear", 11), ("old", 10), ("new", 10), ("too dear", 13):
        book.submit(name, SELL, price, 100)
    fills = book.submit("buyer", BUY, 12, 350)
    assert fills == [Fill(*each, 100, 100) for each in (("old", 10), ("new", 10), ("dear", 11))]
    assert (book.top(BUY), book.top(SELL), len(book)) == ((12, 50), (13, 100), 2)


def test_hidden_size_waits_for_displayed_size_at_its_price_but_not_at_a_worse_one():
    book = Book()
    book.submit("hidden", BUY, 10, 100, display=0)
    book.submit("shown", BUY, 10, 100)
    book.submit("better", BUY, 11, 100, display=0)
    assert book.top(BUY) == (10, 100)
    assert [fill.resting for fill in book.take(SELL, 10, 900)] == ["better", "shown", "hidden"]
    assert len(book) == 0


def test_an_icebergs_new_tip_goes_to_the_back():
    book = Book()
    book.submit("iceberg", SELL, 10, 250, display=100)
    book.submit("plain", SELL, 10, 100)
    fills = [(fill.resting, fill.quantity) for fill in book.take(BUY, 10, 320)]
    assert fills == [("iceberg", 100), ("plain", 100), ("iceberg", 100), ("iceberg", 20)]
    assert book.top(SELL) == (10, 30)


def test_a_reduced_order_keeps_its_place():
    book = Book()
    book.submit("first", BUY, 10, 300)
    book.submit("second", BUY, 10, 300)
    assert book.reduce("first", by=200) == 200
    assert book.take(SELL, 10, 150) == [Fill("first", 10, 100, 100), Fill("second", 10, 50, 50)]


def test_prices_that_cancels_empty_are_not_shown_not_traded_at_and_not_kept_for_long():
    book = Book()
    for price in range(1, 101):
        book.rest(price, 1, price, 10)
    for price in 99, 98, 50:
        book.cancel(price)
    book.rest("again", 1, 98, 5)
    assert list(book.depth(1))[:3] == [(100, 10), (98, 5), (97, 10)]
    assert [(fill.price, fill.quantity) for fill in book.take(-1, 98, 99)] == [(100, 10), (98, 5)]
    assert book.top(1) == (97, 10)

    for price in range(2, 97):
        book.cancel(price)
    assert list(book.depth(1)) == [(97, 10), (1, 10)]
    assert book._sides[1].ranks == [1, 97]


def test_what_is_refused_changes_nothing():
    book = Book()
    book.submit("A", BUY, 10, 100)
    with pytest.raises(ValueError, match="already resting"):
        book.submit("A", SELL, 10, 100)
    with pytest.raises(ValueError, match="no shares"):
        book.submit("B", SELL, 10, 0)
    with pytest.raises(ValueError, match="cannot grow"):
        book.reduce("A", by=-1)
    assert (book.top(BUY), len(book)) == ((10, 100), 1)


@dataclass
class NaiveOrder:
    name: int
    sign: int
    price: int
    leaves: int
    display: int
    tip: int
    filled: int = 0


class NaiveBook:
    """One list in time order, searched afresh for every fill."""

    def __init__(self):
        self.orders = []

    def take(self, sign, limit, quantity):
        fills = []
        while quantity:
            within = [o for o in self.orders if o.sign != sign and sign * (limit - o.price) >= 0]
            if not within:
                break
            best = min(within, key=lambda o: (sign * o.price, o.display == 0))
            traded = min(quantity, best.tip if best.display else best.leaves)
            best.filled += traded
            fills.append(Fill(best.name, best.price, traded, best.filled))
            quantity, best.leaves = quantity - traded, best.leaves - traded
            if best.display:
                best.tip -= traded
            if not best.leaves or (best.display and not best.tip):
                self.orders.remove(best)
                self.rest(best.name, best.sign, best.price, best.leaves, best.display, best.filled)
        return fills

    def rest(self, name, sign, price, quantity, display, filled=0):
        display = 10**9 if display is None else display
        if quantity:
            order = NaiveOrder(name, sign, price, quantity, display, min(display, quantity), filled)
            self.orders.append(order)

    def submit(self, name, sign, price, quantity, display):
        fills = self.take(sign, price, quantity)
        filled = sum(fill.quantity for fill in fills)
        self.rest(name, sign, price, quantity - filled, display, filled)
        return fills

    def leaves(self, name):
        return sum(order.leaves for order in self.orders if order.name == name)

    def reduce(self, name, by):
        by = min(by, self.leaves(name))
        for order in self.orders:
            if order.name == name:
                order.leaves -= by
                order.tip = min(order.tip, order.leaves)
        self.orders = [order for order in self.orders if order.leaves]
        return by

    def cancel(self, name):
        return self.reduce(name, 10**9)

    def top(self, sign):
        shown = [order for order in self.orders if order.sign == sign and order.tip]
        price = max((order.price for order in shown), key=lambda p: sign * p, default=0)
        return price, sum(order.tip for order in shown if order.price == price)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.randoms(use_true_random=True))
def test_it_does_whatever_a_naive_book_does(random):
    book, naive, reach = Book(), NaiveBook(), random.choice((2, 30))
    for name in range(200):
        sign = random.choice((BUY, SELL))
        terms = sign, 50 - sign * random.randint(-2, reach), random.randint(1, 12)
        display, earlier = random.choice((None, None, 0, 2, 5)), name - random.randint(1, 12)
        action, *arguments = random.choice(
            [
                *[("submit", name, *terms, display)] * 4,
                ("rest", name, *terms, display),
                ("take", *terms),
                ("cancel", earlier),
                ("reduce", earlier, random.randint(0, 6)),
                ("leaves", earlier),
            ]
        )
        assert getattr(book, action)(*arguments) == getattr(naive, action)(*arguments)
        assert (book.top(BUY), book.top(SELL)) == (naive.top(BUY), naive.top(SELL))
        assert len(book) == len(naive.orders)


def rows_of(name):
    return list(csv.DictReader((DATA / name).read_text().splitlines()))


@pytest.mark.skipif(not DATA.exists() and "CI" not in os.environ, reason="../shared/data is absent")
def test_nasdaqs_orders_give_exactly_nasdaqs_trades():
    book, trades = Book(), []
    for row in rows_of("nasdaq-aapl-orders.csv"):
        name = row["order_id"]
        if row["action"] == "cancel":
            book.cancel(name)
        elif row["action"] == "reduce":
            book.reduce(name, to_quantity(row["quantity"]))
        else:
            terms = Side(row["side"]).sign, to_price(row["price"]), to_quantity(row["quantity"])
            fills = (
                book.take(*terms) if row["time_in_force"] == "ioc" else book.submit(name, *terms)
            )
            trades += [(name, fill.resting, fill.quantity, fill.price) for fill in fills]
    assert len(trades) == 1144
    assert trades == [
        (row["taker_id"], row["maker_id"], to_quantity(row["quantity"]), to_price(row["price"]))
        for row in rows_of("nasdaq-aapl-trades.csv")
    ]
