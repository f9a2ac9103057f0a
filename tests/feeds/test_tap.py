"""What the journal is told of STAMP and text lines."""

import asyncio
import socket
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exchange8.domain.config import Feed, Limits
from exchange8.domain.config_market_data import Recovery
from exchange8.domain.errors import InputError
from exchange8.domain.market_events import QuoteEvent, TradeAction
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import ONE, SECOND, to_ns
from exchange8.feeds import stamp_recovery
from exchange8.feeds.packets import Trade
from exchange8.feeds.receiver import FeedReceiver
from exchange8.feeds.stamp import StampReader, encode_heartbeat, encode_status, encode_trade
from exchange8.feeds.stream import FeedStream
from exchange8.feeds.tap import Tap
from tests.events.bus.destinations import free_port
from tests.feeds.tapped import Heard
from tests.feeds.wire import cuts, frame, messages, payload, quote, quote_fields, seeded, split

OPEN_NS = to_ns(datetime(2026, 3, 2, 14, 30, tzinfo=UTC))  # 09:30 in Toronto
TOP = "500@10.00 300@10.01"


class Listener(Heard):
    def __init__(self, mic="XTSE", **terms):
        super().__init__()
        self.board, self.statuses, self.now = QuoteBoard(("ABC", "XYZ"), 2 * SECOND), [], OPEN_NS
        feed = Feed(host="127.0.0.1", port=1, mic=mic, **terms)
        tap = Tap("feed", self.board, self.append)
        self.stream = FeedStream(feed, Limits(), self.board, self._on_status, tap)

    def _on_status(self, *status):
        self.statuses.append(status[:2])

    def hear(self, *chunks):
        for chunk in chunks:
            self.now += 1000
            self.stream.receive(chunk, self.now)
        return self.news()


def trade(sequence, fields="5=Trade 220=T1", **header):
    return frame(sequence, payload(f"6=TradeReport 55=ABC 41=10.01 64=100 {fields}"), **header)


@seeded
@given(cuts, st.binary(max_size=30))
def test_the_bytes_are_kept_as_they_came_however_they_are_split_or_spoilt(at, junk):
    feed, data = Listener(), quote(1) + junk + quote(2, "OTHER") + encode_heartbeat(2)
    feed.hear(*split(data, at))
    assert b"".join(each.received.data for each in feed) == data


def test_a_quote_has_its_source_and_its_three_times_apart():
    feed = Listener()
    feed.hear(quote(1, "XYZ") + frame(2, payload(quote_fields() + " 57=20260302092959250")))
    ((_, event),), session = (each.events for each in feed), f"{feed.now // 1000:x}"
    times = OPEN_NS - 750_000_000, feed.now
    sides = "10.00", "500", "10.01", "300"
    assert event == QuoteEvent("feed", session, 2, *times, (), "ABC", "XTSE", *sides)
    received = feed[0].received
    assert (received.session, received.first, received.last) == (session, 1, 2)
    feed.stream.disconnected()
    feed.hear(quote(3))
    assert feed[-1].received.session != session


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        (quote_fields(ask="10.00"), ("locked",)),
        (quote_fields(ask="9.99"), ("crossed",)),
        (quote_fields(ask="0"), ()),
        (quote_fields() + " 57=20260302092957000", ("stale",)),
        (quote_fields() + " 57=20261332092957000", ()),
    ],
)
def test_a_doubtful_quote_is_flagged_and_still_reaches_the_router(fields, flags):
    feed = Listener()
    feed.hear(frame(1, payload(fields)))
    assert (feed[0].events[0].flags, feed.stream.quotes) == (flags, 1)


def test_a_consolidated_quote_names_a_venue_on_each_side_and_a_line_has_no_time():
    feed, lines = Listener(None, venues={"TSE": "XTSE"}), Listener(None, format="cbbo")
    feed.hear(frame(1, payload(quote_fields() + " 247=TSE 247.1=OMG")), trade(2, "5=Trade 247=TSE"))
    top, traded = (each.events[0] for each in feed)
    assert (top.venue, top.bid_venue, top.ask_venue, traded.venue) == ("", "XTSE", "", "XTSE")
    assert lines.hear(b"CBBO|ABC|100000|500|100100|300|1\n") == [f"1 ABC {TOP}"]
    assert lines[0].events[0].event_ns is None


def test_a_correction_and_a_cancellation_name_their_trade():
    assert Listener().hear(
        trade(1),
        trade(2, "5=Trade 220=T2 183=Y 506=T1"),
        trade(3, "5=Cancelled 220=T2"),
        trade(4, "5=Unheard"),
    ) == [
        "1 ABC new T1 100@10.01",
        "2 ABC correct T2 100@10.01 of T1",
        "3 ABC cancel T2 100@10.01 of T2",
    ]


@pytest.mark.parametrize("action", TradeAction)
def test_a_trade_that_we_publish_is_read_back(action):
    corrects = "" if action is TradeAction.NEW else "T1"
    sent, reader = Trade("ABC", 10 * ONE, 100 * ONE, "T2", action, corrects), StampReader(Limits())
    assert (messages(reader, encode_trade(1, sent, OPEN_NS)), reader.event_ns) == ([sent], OPEN_NS)


def test_an_unreadable_trade_is_counted_and_casts_no_doubt_on_quotes():
    feed = Listener()
    assert feed.hear(quote(1), trade(2, "5=Trade 41=MKT")) == [f"1 ABC {TOP}"]
    assert (feed.stream.malformed, feed.stream.gaps) == (1, 0)


def test_a_skipped_datagram_that_comes_late_is_journalled_once_and_never_routed_on():
    feed = Listener(transport="udp")
    assert feed.hear(quote(1), quote(4, ask="10.04"), quote(5, ask="10.05"))[1:] == [
        "gap skipped 2-3",
        "4 ABC 500@10.00 300@10.04 after_gap",
        "5 ABC 500@10.00 300@10.05",
    ]
    assert feed.hear(trade(3), trade(3), quote(2, resent=1), quote(2), quote(1)) == [
        "3 ABC new T1 100@10.01 late",
        f"2 ABC {TOP} resent late",
        "recovered by retransmission",
    ]
    assert feed.board.tops("ABC", 1, feed.now)["XTSE"].price == 1_005_000_000


def test_a_lost_halt_takes_effect_when_it_comes_unless_a_later_status_has():
    feed = Listener(transport="udp")
    feed.hear(quote(1), quote(4), encode_status(5, "XYZ", False))
    assert feed.hear(encode_status(2, "ABC", True), encode_status(3, "XYZ", True)) == [
        "2 ABC halted late",
        "3 XYZ halted late stale",
        "recovered by late_arrival",
    ]
    assert feed.statuses == [("XYZ", False), ("ABC", True)]


def test_a_heartbeat_shows_a_gap_and_a_restart_forgets_it():
    feed = Listener()
    assert feed.hear(quote(1), encode_heartbeat(3))[1:] == ["gap skipped 2-3"]
    feed.stream.disconnected()
    assert feed.hear(quote(1, "XYZ")) == ["gap restarted", f"1 XYZ {TOP}"]
    assert not feed.stream.holes.open


def test_endless_junk_is_one_gap():
    feed = Listener(None, format="cbbo")
    heard = feed.hear(b"CBBO|ABC|100000|500|100100|300\n", *[b"junk\n"] * 50)
    assert heard[1:] == ["gap unreadable"]


async def test_a_gap_is_asked_for_again_after_a_refusal_and_filled_from_the_service(monkeypatch):
    monkeypatch.setattr(stamp_recovery, "_DELIVERY_LOOKS", 1)
    heard, asked, port, listen_port = Heard(), [], free_port(), free_port()
    udp = socket.socket(type=socket.SOCK_DGRAM)

    async def serve(reader, writer):
        asked.append(await reader.readexactly(22))
        answer = b"ACK 000000002000000003ACCEPTED" if asked[1:] else b"NACK" + b"0" * 18 + b"DENIED"
        writer.write(answer.ljust(151))
        writer.close()
        for datagram in (frame(None, b"HDR  "), trade(2), quote(3), quote(4)) if asked[1:] else ():
            udp.sendto(datagram, ("127.0.0.1", listen_port))

    board = QuoteBoard(["ABC"], SECOND)
    with udp:
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as service:
            asks_at = {"host": "127.0.0.1", "port": service.sockets[0].getsockname()[1]}
            recovery = Recovery(**asks_at, listen_host="127.0.0.1", listen_port=listen_port)
            feed = Feed(transport="udp", host="127.0.0.1", port=port, mic="XTSE", recovery=recovery)
            tap = Tap("feed", board, heard.append)
            receiver = FeedReceiver(feed, Limits(), board, time.time_ns, print, tap=tap)
            running, news = asyncio.create_task(receiver.run()), []
            async with asyncio.timeout(30):
                while "recovered by retransmission" not in news:
                    if not heard:
                        udp.sendto(quote(1) + quote(4), ("127.0.0.1", port))
                    await asyncio.sleep(0.01)
                    news += heard.news()
            running.cancel()
            await asyncio.wait([running])
    assert asked[:2] == [b"SEQN000000002000000003"] * 2
    assert news[3:5] == ["2 ABC new T1 100@10.01 recovered late", f"3 ABC {TOP} recovered late"]
    assert receiver.status().quotes == 2


def test_recovery_is_for_stamp_and_a_zone_must_exist():
    service = Recovery(host="a", port=1, listen_host="b", listen_port=2)
    for terms in {"format": "cbbo", "recovery": service}, {"zone": "Toronto"}:
        with pytest.raises(InputError, match=r"^(recovery|zone)"):
            Feed(host="a", port=1, **terms)
