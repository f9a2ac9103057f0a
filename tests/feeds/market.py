"""A market-data session under the real writer on a virtual clock, and a scripted venue."""

from functools import partial

from exchange8.domain.config import Connection, Limits
from exchange8.domain.quotes import FeedHealth, QuoteBoard
from exchange8.domain.units import SECOND, dollars, plain
from exchange8.feeds.market_data import MarketDataCore
from exchange8.feeds.market_data_subscriber import Ledger, Subscriber
from tests.fix.peers import LOGON, Scripted


def connection(port=1, begin_string="FIX.4.4", **terms):
    return Connection(
        mic="XTSE",
        role="market_data",
        host="127.0.0.1",
        port=port,
        tls=False,
        begin_string=begin_string,
        sender_comp_id="BROKER",
        target_comp_id="VENUE",
        symbols={"XYZ": "XYZ.TO"},
        **terms,
    )


def shown(board, symbol, now_ns):
    """`500@10.00 300@10.01`, with `-` for an empty side; or `stale`."""
    tops = [board.tops(symbol, sign, now_ns).get("XTSE") for sign in (-1, 1)]
    if not all(top and now_ns <= top.fresh_until(board.max_age_ns) for top in tops):
        return "stale"
    return " ".join(f"{plain(top.size)}@{dollars(top.price)}" if top.size else "-" for top in tops)


def snapshot(*entries, head="262=1-ABC|55=ABC"):
    return "|".join(["35=W", head, f"268={len(entries)}", *entries])


def incremental(*entries, head="262=1-ABC"):
    return "|".join(filter(None, ["35=X", head, f"268={len(entries)}", *entries]))


BID, ASK = "269=0|270=10.00|271=500", "269=1|270=10.01|271=300"
TOP = "500@10.00 300@10.01"


class Market(Scripted):
    """Logged on, and subscribed to ABC as `1-ABC` and to XYZ as `2-XYZ`."""

    def __init__(self, **terms):
        self.board, self.statuses = QuoteBoard(["ABC", "XYZ"], SECOND), []
        self.ledger, self._connection = Ledger("feed", FeedHealth()), connection(**terms)
        super().__init__()
        self.opening = self.open()

    def _new_core(self):
        def on_status(symbol, halted, said_ns):
            self.statuses.append((symbol, halted))
            self.said_ns = said_ns

        parts = self._connection, Limits(), self.board, on_status, self.ledger
        return MarketDataCore(self.settings, partial(Subscriber, *parts))

    def open(self):
        self.seq = 1
        return self.log_on(terms=f"{LOGON}|141=Y")

    def says(self, *texts):
        numbered = []
        for text in texts:
            self.seq += 1
            numbered.append(f"{text[:4]}|34={self.seq}{text[4:]}")
        return self.receive(*numbered)

    def top(self, symbol="ABC"):
        return shown(self.board, symbol, self.world.now_ns)


def quoted():
    market = Market()
    market.says(snapshot(BID, ASK), snapshot(BID, ASK, head="262=2-XYZ|55=XYZ.TO"))
    assert (market.top(), market.top("XYZ")) == (TOP, TOP)
    return market


def subscribed(sent):
    """The MDReqIDs of the subscriptions among these messages."""
    requests = (dict(field.split("=") for field in m.split("|")) for m in sent if "35=V" in m)
    return [request["262"] for request in requests if request["263"] == "1"]
