import pytest
from hypothesis import given
from hypothesis import strategies as st

from exchange8.domain.config import Feed, Limits
from exchange8.domain.quotes import UNNAMED, QuoteBoard
from exchange8.domain.units import SECOND, dollars
from exchange8.feeds.stamp import encode_heartbeat as heartbeat
from exchange8.feeds.stamp import encode_status as status
from exchange8.feeds.stream import FeedStream
from tests.feeds.wire import frame, payload, quote, quote_fields, seeded


class Listener:
    """Quotes are fresh for 2 seconds, and heartbeats are due within 3."""

    def __init__(self, mic="XTSE", **feed):
        self.now = 1000 * SECOND
        self.statuses = []
        self.board = QuoteBoard(("ABC", "XYZ"), 2 * SECOND)
        feed = Feed(host="127.0.0.1", port=1, mic=mic, **feed)
        self.stream = FeedStream(feed, Limits(), self.board, lambda *s: self.statuses.append(s[:2]))

    def hear(self, *chunks, after_s=0):
        self.now += after_s * SECOND
        for chunk in chunks:
            self.stream.receive(chunk, self.now)

    def fresh(self, after_s=0):
        """Each symbol's fresh ask."""
        now = self.now + after_s * SECOND
        return {
            symbol: dollars(top.price)
            for symbol in self.board.symbols
            for top in self.board.tops(symbol, 1, now).values()
            if now <= top.fresh_until(self.board.max_age_ns)
        }


@pytest.fixture
def tcp():
    return Listener()


@pytest.fixture
def udp():
    return Listener(transport="udp")


def line(symbol, sequence=""):
    return f"CBBO|{symbol}|100000|500|100100|300{sequence and f'|{sequence}'}\n".encode()


@pytest.mark.parametrize(("mic", "venues"), [("CHIC", ["CHIC", "CHIC"]), (None, ["XTSE", UNNAMED])])
def test_the_venue_is_the_feeds_own_or_else_the_one_that_the_quote_names(mic, venues):
    feed = Listener(mic, venues={"TSE": "XTSE"})
    feed.hear(frame(1, payload(quote_fields() + " 247=TSE 247.1=OMG")))
    assert [venue for sign in (-1, 1) for venue in feed.board.tops("ABC", sign, feed.now)] == venues


def test_a_zero_price_empties_its_side(tcp):
    tcp.hear(quote(1), quote(2, ask="0"))
    assert tcp.board.tops("ABC", 1, tcp.now)["XTSE"].size == 0


def test_without_heartbeats_a_quote_ages_however_busy_the_feed(tcp):
    tcp.hear(quote(1))
    tcp.hear(quote(2, "XYZ"), after_s=3)
    assert tcp.fresh() == {"XYZ": "10.01"}


@pytest.mark.parametrize("beat", [heartbeat(), heartbeat(1)])
def test_heartbeats_keep_an_old_quote_fresh_until_they_stop(tcp, beat):
    tcp.hear(quote(1))
    for _ in range(10):
        tcp.hear(beat, after_s=1)
    assert tcp.fresh(after_s=3) == {"ABC": "10.01"}
    assert tcp.fresh(after_s=4) == {}


def test_once_a_feed_heartbeats_its_messages_in_order_count_as_heartbeats(tcp):
    tcp.hear(heartbeat(0), quote(1))
    for sequence in range(2, 10):
        tcp.hear(frame(sequence, payload("6=TradeReport")), after_s=1)
    assert (tcp.fresh(), tcp.stream.gaps) == ({"ABC": "10.01"}, 0)


def test_over_udp_a_heartbeat_without_a_number_proves_nothing(udp):
    udp.hear(quote(1))
    udp.hear(heartbeat(), after_s=3)
    assert udp.fresh() == {}


def test_a_gap_makes_each_quote_stale_until_it_is_quoted_again(tcp):
    tcp.hear(quote(1), quote(3, "XYZ"), heartbeat(3))
    assert tcp.fresh() == {"XYZ": "10.01"}
    tcp.hear(quote(4, ask="10.02"))
    assert tcp.fresh() == {"ABC": "10.02", "XYZ": "10.01"}
    assert (tcp.stream.quotes, tcp.stream.malformed, tcp.stream.gaps) == (3, 0, 1)


def test_a_heartbeat_reveals_a_lost_last_datagram_once(udp):
    udp.hear(quote(1), heartbeat(2), heartbeat(2), quote(3, "XYZ"))
    assert (udp.fresh(), udp.stream.gaps) == ({"XYZ": "10.01"}, 1)


def test_the_wrap_is_no_gap(udp):
    udp.hear(quote(999_999_999), quote(1, ask="10.02"), quote(999_999_999))
    assert (udp.fresh(), udp.stream.gaps) == ({"ABC": "10.02"}, 0)


def test_a_malformed_message_in_sequence_is_a_loss(tcp):
    tcp.hear(quote(1), quote(2, ask="-1"), heartbeat(2))
    assert (tcp.fresh(), tcp.stream.malformed, tcp.stream.gaps) == ({}, 1, 1)


def test_after_junk_the_feed_vouches_for_nothing_until_a_number_shows_no_loss(tcp):
    tcp.hear(quote(1), heartbeat(), b"junk", heartbeat())
    assert tcp.fresh(after_s=3) == {}
    tcp.hear(heartbeat(1), after_s=3)
    assert (tcp.fresh(), tcp.stream.malformed, tcp.stream.gaps) == ({"ABC": "10.01"}, 1, 0)


def test_junk_or_a_disconnect_on_an_unsequenced_feed_is_a_loss():
    feed = Listener(format="cbbo")
    feed.hear(line("ABC"), b"junk\n", line("XYZ"), line("ABC")[:-2])
    assert feed.fresh() == {"XYZ": "10.01"}
    feed.stream.disconnected()
    assert feed.fresh() == {}
    feed.hear(line("ABC"))
    assert (feed.fresh(), feed.stream.malformed) == ({"ABC": "10.01"}, 1)


def test_numbered_lines_show_their_gaps():
    feed = Listener(format="cbbo")
    feed.hear(line("ABC", 2**40), b"junk\n", line("XYZ", 2**40 + 1))
    assert feed.fresh().keys() == {"ABC", "XYZ"}
    feed.hear(line("XYZ", 2**40 + 3))
    assert feed.fresh().keys() == {"XYZ"}


@pytest.mark.parametrize("old", [quote(1), quote(2), quote(2, resent=1), heartbeat(1)])
def test_nothing_old_overwrites_a_newer_quote(udp, old):
    udp.hear(quote(1), quote(3, ask="10.03"), old)
    assert (udp.fresh(), udp.stream.gaps) == ({"ABC": "10.03"}, 1)


def test_a_repeat_neither_renews_a_quote_nor_passes_for_a_restart(udp):
    udp.hear(quote(1), quote(2, ask="10.02"))
    udp.hear(quote(1), quote(2, ask="10.02"), after_s=60)
    assert (udp.fresh(), udp.stream.quotes, udp.stream.gaps) == ({}, 2, 0)


def test_a_quote_resent_under_a_new_number_is_trusted_no_more_than_the_one_we_have(tcp):
    tcp.hear(quote(1, ask="10.02"), quote(2, resent=1))
    assert (tcp.fresh(), tcp.stream.quotes) == ({}, 1)


def test_repeats_do_not_disturb_a_message_in_parts(udp):
    body = payload(quote_fields(ask="10.02"))
    first, middle = frame(2, body[:9], part=1), frame(3, body[9:20], part=3)
    udp.hear(quote(1), first, middle, first, quote(1), middle, frame(4, body[20:], part=2))
    assert (udp.fresh(), udp.stream.malformed) == ({"ABC": "10.02"}, 0)


def test_a_number_used_again_for_something_else_is_a_restart(udp):
    udp.hear(quote(1), quote(2, "XYZ"), quote(1, ask="10.05"))
    assert udp.fresh() == {"ABC": "10.05"}
    udp.hear(quote(2, "XYZ"))
    assert (udp.fresh(), udp.stream.gaps) == ({"ABC": "10.05", "XYZ": "10.01"}, 1)


@pytest.mark.parametrize("last_sent", [None, 1])
def test_a_restart_that_looks_like_lateness_is_followed_after_the_timeout(tcp, last_sent):
    tcp.hear(quote(70_000), heartbeat(70_000), quote(1, "XYZ"))
    tcp.hear(heartbeat(last_sent), after_s=3)
    assert tcp.fresh() == {}
    tcp.hear(heartbeat(last_sent), quote(2, "XYZ"), after_s=1)
    assert (tcp.fresh(), tcp.stream.gaps) == ({"XYZ": "10.01"}, 1)


@pytest.mark.parametrize(
    ("opening", "fresh"),
    [
        (heartbeat(2), {"ABC"}),
        (quote(3, "XYZ"), {"ABC", "XYZ"}),
        (quote(1, resent=1) + quote(3, "XYZ"), {"ABC", "XYZ"}),
        (quote(4, "XYZ"), {"XYZ"}),
        (quote(1, "XYZ"), {"XYZ"}),
        (quote(1), {"ABC"}),
        (heartbeat(0) + quote(1, "XYZ"), {"XYZ"}),
        (heartbeat() + quote(1, "XYZ"), {"XYZ"}),
        (heartbeat(), set()),
    ],
    ids=lambda value: "",
)
def test_old_quotes_outlive_a_reconnect_only_if_the_numbers_carry_on(tcp, opening, fresh):
    tcp.hear(quote(1), quote(2), heartbeat(2), quote(3)[:30])
    tcp.stream.disconnected()
    assert tcp.stream.health.alive_until_ns == 0
    tcp.hear(opening, heartbeat(), after_s=10)
    assert (tcp.fresh().keys(), tcp.stream.malformed) == (fresh, 0)


def test_halts_of_our_symbols_are_reported_once_and_in_order(udp):
    halt = status(1, "ABC", True)
    udp.hear(halt, status(2, "OTHER", True), status(3, "ABC", False), halt)
    assert udp.statuses == [("ABC", True), ("ABC", False)]


@seeded
@given(st.lists(st.tuples(st.integers(1, 12), st.sampled_from(["sent", "cut", "beat"]))))
def test_whatever_is_lost_repeated_or_reordered_a_fresh_quote_is_its_symbols_latest(arrivals):
    def symbol(number):
        return "XYZ" if number % 3 else "ABC"

    feed, newest = Listener(transport="udp"), 0
    for number, fate in arrivals:
        data = quote(number, symbol(number), f"{number}.00")
        feed.hear({"sent": data, "cut": data[:-9], "beat": heartbeat(number)}[fate])
        newest = newest if fate == "cut" else max(newest, number)
        latest = {symbol(number): f"{number}.00" for number in range(1, newest + 1)}
        assert feed.fresh().items() <= latest.items()
