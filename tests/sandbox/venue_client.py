"""A FIX client for testing venues, and a small market on a virtual clock to point it at."""

from decimal import Decimal

from exchange8.domain.instruments import Rules
from exchange8.domain.quotes import Quote
from exchange8.domain.units import MILLISECOND, SECOND, dollars, plain, to_price, to_quantity
from exchange8.fix.core import FixCore
from exchange8.fix.events import Delivered, LoggedOn
from exchange8.fix.settings import Settings
from exchange8.runtime.tables import FIX_TABLES, Schema
from exchange8.runtime.virtual import Host, World, connect
from exchange8.sandbox.specs import DEFAULT_LISTINGS, VenueSpec
from exchange8.sandbox.tape import Tape
from exchange8.sandbox.venue_inputs import Depth, Level
from exchange8.sandbox.virtual_venue import VirtualVenue

INSTRUMENTS = [listing.instrument(Rules.CANADA) for listing in DEFAULT_LISTINGS]
CLIENT_SCHEMA = Schema("client", FIX_TABLES)
PEG = "40=P 18=M 111=0"


def fields_of(text):
    """Later fields replace earlier ones, and `tag=-` takes one away."""
    fields = dict(pair.split("=") for pair in text.split())
    return [(tag, value) for tag, value in fields.items() if value != "-"]


def order_fields(cl_ord_id, order, extra=""):
    """`order` reads like `buy 100 @ 10.00`."""
    side, quantity, _, price = order.split()
    code = {"buy": 1, "sell": 2, "short": 5}[side]
    terms = f"54={code} 38={quantity} 40=2 44={price}"
    return f"11={cl_ord_id} 21=1 55=ABC {terms} 60=20270104-15:00:00 {extra}"


def show(messages, tags):
    """Each message as `tag=value ...`, for those of these tags that it has."""
    return [
        " ".join(f"{tag}={m.fields[tag]}" for tag in tags.split() if tag in m.fields)
        for m in messages
    ]


def levels(text):
    """From `300@9.99 100+200@9.98`, where the 200 are hidden."""
    pairs = (level.split("@") for level in text.split())
    return tuple(Level(to_price(price), *map(to_quantity, n.split("+"))) for n, price in pairs)


def quote(mic, bid, ask):
    (bid,), (ask,) = levels(bid), levels(ask)
    return Quote(mic, "ABC", bid.price, bid.size, ask.price, ask.size)


def spelled(top):
    bid, ask = (top.bid_size, top.bid), (top.ask_size, top.ask)
    return " / ".join(f"{plain(n)}@{dollars(price)}" if n else "-" for n, price in (bid, ask))


class Recorder:
    """An application that sends what it is told to, and hands on what it receives."""

    def __init__(self, sessions, deliver, on_logon):
        self.sessions, self.deliver, self.on_logon = sessions, deliver, on_logon

    def apply(self, item, now_ns, out):
        if isinstance(item, Delivered):
            self.deliver(item.message)
        elif isinstance(item, LoggedOn):
            self.on_logon()
        elif isinstance(item, tuple):
            (session,) = self.sessions.values()
            session.send(item[0], fields_of(item[1]), now_ns, out)

    def missing(self, item):
        return ()

    def may_resend(self, session, message, sent_ns, now_ns):
        return True

    def restore(self, rows): ...

    def tick(self, now_ns, out): ...

    def evict(self): ...


def client_core(spec, comp_id, deliver, on_logon=lambda: None):
    settings = Settings(
        begin_string=spec.begin_string,
        sender_comp_id=comp_id,
        target_comp_id=spec.mic,
        initiator=True,
    )
    return FixCore([settings], lambda sessions: Recorder(sessions, deliver, on_logon))


class Client:
    """Each request returns the messages that have come since the last one."""

    def __init__(self, venue, comp_id="BROKER"):
        self.world, self.name = venue.world, f"{comp_id}:{venue.spec.mic}"
        self.received, self._read = [], 0
        self.host = Host(
            self.world,
            CLIENT_SCHEMA,
            lambda: client_core(venue.spec, comp_id, self.received.append),
        )
        self.host.start()
        self.connect(venue)

    def connect(self, venue):
        self.link = connect(self.host, self.name, venue)
        self.world.run_until(self.world.now_ns)

    def news(self, after_ms=0):
        self.world.run_until(self.world.now_ns + after_ms * MILLISECOND)
        news, self._read = self.received[self._read :], len(self.received)
        return news

    def send(self, kind, text):
        self.host.tell((kind, text))
        return self.news()

    def order(self, cl_ord_id, order, extra=""):
        return self.send("D", order_fields(cl_ord_id, order, extra))

    def replace(self, cl_ord_id, original, order, extra=""):
        return self.send("G", order_fields(cl_ord_id, order, f"41={original} {extra}"))

    def cancel(self, cl_ord_id, original, extra=""):
        return self.send(
            "F", f"11={cl_ord_id} 41={original} 55=ABC 54=1 60=20270104-15:00:00 {extra}"
        )

    def status(self, cl_ord_id):
        return self.send("H", f"11={cl_ord_id} 55=ABC 54=1")


class Venues:
    def __init__(self):
        self.world, self.tape, self.published = World(1_800_000_000 * SECOND), Tape(), []

    def open(self, mic="XTSE", bids="", asks="", **terms):
        spec = VenueSpec(mic=mic, take=Decimal("0.0015"), make=Decimal("-0.0011"), **terms)
        venue = VirtualVenue(self.world, spec, INSTRUMENTS, self.tape, self.published.append)
        if bids or asks:
            venue.ask(Depth("ABC", levels(bids), levels(asks)))
        return venue

    def top(self, mic="XTSE"):
        return spelled(self.tape.quotes["ABC"][mic])
