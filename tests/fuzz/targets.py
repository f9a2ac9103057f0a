"""What the fuzzer calls. Each takes any bytes, and raises if the product breaks a promise.

Chance seldom gets a length or a checksum right, so each line of an input is framed as one
message, with `|` for the separator. A line that starts with `!` goes on the wire as it is.
Cores are driven without a writer, which would catch what they raise.
"""

from functools import cache, partial
from pathlib import Path

from exchange8.domain.config import Feed, Limits
from exchange8.domain.core import Effects, Send, TookOver
from exchange8.domain.quotes import FeedHealth, QuoteBoard
from exchange8.domain.units import ONE, SECOND
from exchange8.feeds.market_data import MarketDataCore
from exchange8.feeds.market_data_subscriber import Ledger, Subscriber
from exchange8.feeds.stream import FeedStream
from exchange8.fix.core import FixCore
from exchange8.fix.dictionary import Dictionary
from exchange8.fix.events import Connected, Received
from exchange8.fix.framing import Framer
from exchange8.fix.message import Message, frame
from tests.feeds.market import connection
from tests.fix.peers import Application, settings_for
from tests.fix.wire import NOON, stamp

LIMITS, CONNECTION = Limits(), connection()
HEADER = f"49=VENUE|56=BROKER|52={stamp(NOON)}"
DICTIONARIES = Path(__file__).parents[3] / "shared/data/quickfix"


def fix(data):
    """The first byte picks the version, how strict the dictionary is, and how bytes are split."""
    mode = data[0] if data else 0
    version = ("FIX.4.2", "FIX.4.4")[mode & 1]
    dictionary = _dictionary(version) if mode & 2 else None
    settings = settings_for(True, version, dictionary=dictionary, strict=mode & 6 == 6, max_held=4)
    wire = _fix_wire(data[1:], version)
    framer = Framer(2000)
    messages = [message for piece in _pieces(wire, mode >> 3) for message in framer.feed(piece)]
    assert messages == Framer(2000).feed(wire)
    for message in messages:
        if isinstance(message, Message):
            assert dict(message.pairs()) == message.fields
    _play(FixCore([settings], Application), messages)


def market_data(data):
    board, ledger = QuoteBoard(["ABC", "XYZ"], SECOND), Ledger("fuzz", FeedHealth())
    subscriber = partial(Subscriber, CONNECTION, LIMITS, board, lambda *_: None, ledger)
    core = MarketDataCore(settings_for(True), subscriber)
    _play(core, Framer(LIMITS.fix_message_bytes).feed(_fix_wire(data, "FIX.4.4")))
    for top in _tops(board):
        assert 0 <= top.price <= LIMITS.price * ONE
        assert 0 <= top.size <= LIMITS.quantity * ONE
        if not core.sessions["BROKER:VENUE"].takes_orders:
            assert not top.fresh_until(SECOND)


def stamp_feed(data):
    """The first byte picks TCP or UDP, and how bytes are split. Lines start at the sequence."""
    mode, wire = data[0] if data else 0, b""
    for line in data[1:].replace(b"|", b"\x1e").split(b"\n"):
        wire += line[1:] if line[:1] == b"!" else b"\x02%04d%b\x03" % (len(line) + 4, line)
    transport = ("tcp", "udp")[mode & 1]
    in_pieces = _stream(transport, _pieces(wire, mode >> 1))
    assert transport == "udp" or in_pieces == _stream(transport, [wire])


def _stream(transport, pieces):
    board, halts = QuoteBoard(["ABC", "XYZ"], SECOND), []
    feed = Feed(host="127.0.0.1", port=1, transport=transport, mic="XTSE")
    stream = FeedStream(feed, LIMITS, board, lambda *status: halts.append(status))
    for piece in pieces:
        stream.receive(piece, NOON)
    tops = [(top.price, top.size, top.fresh_until(SECOND)) for top in _tops(board)]
    assert all(0 <= price <= LIMITS.price * ONE and size >= 0 for price, size, _ in tops)
    return tops, halts, stream.quotes, stream.malformed, stream.gaps


def _play(core, messages):
    """Log on and take the messages, 0.3 seconds apart. Whatever we send must be readable."""
    (session,) = core.sessions.values()
    version, now_ns = session.settings.begin_string, NOON
    logon = Framer(2000).feed(_fix_wire(b"A|34=1|98=0|108=1", version))
    inputs = [TookOver(), Connected(1, session.settings.name)]
    inputs += [Received(1, message) for message in logon + messages]
    for _ in range(20 * len(inputs)):
        if not inputs:
            return
        out, now_ns = Effects(), now_ns + 3 * SECOND // 10
        core.apply(inputs.pop(0), now_ns, out)
        core.tick(now_ns, out)
        inputs[:0] = out.later
        for send in out.sends:
            if isinstance(send, Send):
                (sent,) = Framer(1 << 20).feed(send.data)
                assert isinstance(sent, Message)
                assert all(value for _, value in sent.pairs())
    raise AssertionError("the session keeps making work for itself")


def _fix_wire(data, version):
    """A line starts at MsgType's value. The header fields that it does not give are added."""
    wire = b""
    for seq, line in enumerate(data.decode("latin-1").split("\n"), 2):
        if line[:1] == "!":
            wire += line[1:].replace("|", "\x01").encode("latin-1")
            continue
        kind, *rest = line.split("|")
        header = [f for f in f"34={seq}|{HEADER}".split("|") if f"|{f[:3]}" not in line]
        wire += frame(version, "\x01".join([f"35={kind}", *header, *rest, ""]))
    return wire


def _pieces(wire, size):
    size = size * 8 + 7
    return [wire[at : at + size] for at in range(0, len(wire), size)]


def _tops(board):
    books = (board.tops(symbol, sign, NOON) for symbol in board.symbols for sign in (-1, 1))
    return [top for book in books for top in book.values()]


@cache
def _dictionary(version):
    return Dictionary.parse((DICTIONARIES / f"{version.replace('.', '')}.xml").read_bytes())


_AGAIN = f"43=Y|122={stamp(NOON)}"
_REPORT = "37=o|11=c|17=e|150=0|39=0|55=ABC|54=1|151=5|14=0|6=0"
_QUOTE = "\x01|50=1\x1c|6=Quote|5=Quote|55=ABC|196=10.00|64=500|196.1=10.01|64.1=300\x1d"
_BOOK = "W|262=1-ABC|55=ABC|268=3|269=0|270=10|271=5|278=a|269=1|270=11|271=3|269=1|270=12|271=1"
SEEDS = {
    fix: [
        f"{mode}{lines}"
        for mode in "\x00\x03\x06\x07"
        for lines in (
            f"8|{_REPORT}|453=1|448=p|447=D|452=1|802=1|523=s|803=1|354=3|355=a|b\n1|112=t\n5|58=x",
            f"8|34=4|{_REPORT}\n4|34=2|{_AGAIN}|123=Y|36=4\n2|34=5|7=1|16=0\n4|36=9",
            f"A|34=1|98=0|108=1|141=Y|95=1|96=p\n3|34=2|45=1\n0|34=1|{_AGAIN}",
            f"{_BOOK}\n!8=FIX.4.4|9=5|35=0|10=163|\n!8=FIX.4.4|9=9999|",
        )
    ],
    market_data: [
        f"{_BOOK}\nX|262=1-ABC|268=2|279=1|278=b|280=a|271=2|276=I|279=2|269=1|290=1",
        f"{_BOOK}\nX|268=2|279=0|269=0|55=ABC|270=9|271=1|290=2|279=1|269=1|270=11|271=9",
        f"X|262=2-XYZ|268=1|279=0|269=1|278=x|55=XYZ.TO|270=9.5|271=1\nX|{_AGAIN}|268=1|279=2|278=x",
        f"{_BOOK}\nf|55=ABC|326=2\nf|55=ABC|326=3\nY|262=2-XYZ|281=6\nj|372=e|380=3|379=S1",
        f"{_BOOK}\n0|34=5\n4|34=3|123=Y|36=5\nW|34=6|262=3-ABC|55=ABC|268=0",
    ],
    stamp_feed: [
        f"\x00000000001CB100  Q {_QUOTE}\n         CB100V Q [HEARTBEAT][LAST SENT 000000001]",
        f"\x02000000001CB101  Q {_QUOTE[:20]}\n000000002CB102  Q {_QUOTE[20:]}",
        "\x7f000000007CB110  Q \x01\x1c|6=StockStatus|55=ABC|161=AuthorizedHalted\n!\x02junk",
    ],
}
