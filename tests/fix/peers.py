"""A session under the real writer on a virtual clock, and a peer that says what a test tells it."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from exchange8.domain.core import Break, Dial, Reconfigured, TookOver
from exchange8.domain.units import SECOND, to_ns
from exchange8.fix.core import FixCore
from exchange8.fix.events import AskedFor, Connected, Delivered, LogOut, SequenceBroken
from exchange8.fix.rows import SessionRow
from exchange8.fix.settings import Settings
from exchange8.runtime.tables import FIX_TABLES, Schema, Table, Write
from exchange8.runtime.virtual import End, Host, World, connect
from tests.fix.wire import NOON, addressed, framed, spelled, stamp

AGAIN = f"43=Y|122={stamp(NOON)}"  # on a message that was first sent when the test began
LOGON = "98=0|108=30"


class Heard(Struct, frozen=True):
    """What the application was told. As a row, it counts only if it was committed."""

    number: int
    text: str


class Count(Struct):
    name: str = "heard"
    last: int = 0


SCHEMA = Schema(
    "test",
    (
        *FIX_TABLES,
        Table("heard", Heard, ("number",)),
        Table("count", Count, ("name",), Write.UPSERT, resident=True),
    ),
)


class Application:
    """Sends each text that it is given, and notes each event. Like the router, it withholds an
    order that is over a second old. It fails on Text `POISON`, and cannot look up Text `LOST`.
    """

    def __init__(self, sessions):
        self.sessions, self.count = sessions, Count()

    def apply(self, item, now_ns, out):
        if isinstance(item, str):
            (session,) = self.sessions.values()
            (_, kind), *fields = (tuple(field.split("=", 1)) for field in item.split("|"))
            session.send(kind, fields, now_ns, out)
        elif isinstance(item, Delivered):
            if item.message.text == "POISON":
                raise ValueError("poison")
            self._note(_name(item.message), out)
        elif isinstance(item, AskedFor):
            self._note(f"{'resent' if item.resent else 'withheld'} {_name(item.message)}", out)
        elif isinstance(item, SequenceBroken):
            self._note("reset" if item.reset else "skipped", out)
        elif not isinstance(item, TookOver):
            self._note(type(item).__name__, out)

    def set_aside(self, item, why, now_ns, out):
        self._note(f"set aside {_name(item.message)}" if isinstance(item, Delivered) else why, out)

    def may_resend(self, session, message, sent_ns, now_ns):
        return message.type != "D" or now_ns - sent_ns <= SECOND

    def missing(self, item):
        if isinstance(item, Delivered) and item.message.text == "LOST":
            raise ValueError("no such key")
        return ()

    def restore(self, rows):
        for row in rows:
            self.count = row

    def tick(self, now_ns, out): ...

    def evict(self): ...

    def _note(self, text, out):
        self.count.last += 1
        out.rows += (Heard(self.count.last, text), self.count)


def _name(message):
    return f"{message.type}:{message.fields.get('11', '')}"


def settings_for(initiator, begin_string="FIX.4.4", **terms):
    sender, target = ("BROKER", "VENUE") if initiator else ("VENUE", "BROKER")
    return Settings(
        begin_string=begin_string,
        sender_comp_id=sender,
        target_comp_id=target,
        initiator=initiator,
        **terms,
    )


class Records:
    """What one side has committed to `data`."""

    _read = 0

    @property
    def row(self):
        (row,) = self.data.rows(SessionRow)
        return row

    @property
    def status(self):
        return self.row.state, self.row.reason

    @property
    def numbers(self):
        return {"out": self.row.next_out, "in": self.row.next_in}

    @property
    def breaks(self):
        return [(row.kind, row.subject, row.detail) for row in self.data.rows(Break)]

    def all_heard(self):
        return [row.text for row in self.data.rows(Heard)]

    def heard(self):
        """Since the last call."""
        heard = self.all_heard()
        news, self._read = heard[self._read :], len(heard)
        return news


class Side(Host, Records):
    configured = True

    def __init__(self, world, settings, application=Application):
        self.settings, self._application, self._sent = settings, application, []
        self._dials = []
        super().__init__(world, SCHEMA, self._new_core)
        self.start()

    def _new_core(self):
        core = FixCore([self.settings] if self.configured else [], self._application)
        self._sessions = core.sessions
        return core

    @property
    def takes_orders(self):
        return self._sessions[self.settings.name].takes_orders

    def release(self, sends):
        terms = self.settings
        who = terms.sender_comp_id, terms.target_comp_id, terms.begin_string
        for send in sends:
            if isinstance(send, Dial):
                self._dials.append(send.wanted)
            elif send.link in self.ends:
                self._sent.append(spelled(send.data, *who) if hasattr(send, "data") else "close")
            super().release([send])

    def wait(self, seconds=0):
        """Let time pass, and return what this side has sent since the last call."""
        self.world.run_until(self.world.now_ns + int(seconds * SECOND))
        return self.sent()

    def until(self, moment):
        """Wait for a time in 2027, such as `01-15 12:00`, in UTC."""
        self.world.run_until(to_ns(datetime.fromisoformat(f"2027-{moment}Z")))
        return self.sent()

    def sent(self):
        sent, self._sent = self._sent, []
        return sent

    def dials(self):
        """What it has said of being dialled since the last call."""
        dials, self._dials = self._dials, []
        return dials

    def reconfigure(self, **terms):
        self.settings = replace(self.settings, **terms)
        self.tell(Reconfigured())
        return self.wait()

    def send(self, *texts):
        for text in texts:
            self.tell(text)
        return self.wait()

    def log_out(self, why):
        for link in self.ends:
            self.tell(LogOut(link, why))
        return self.wait()


class Scripted(Side):
    """Each call plays the peer's part, and returns our answer."""

    def __init__(self, initiator=True, application=Application, **terms):
        super().__init__(World(NOON), settings_for(initiator, **terms), application)

    def connect(self):
        self.end = End(self, 0)
        self.end.peer = _Nowhere()
        self.tell(Connected(self.end.id, self.settings.name if self.settings.initiator else None))
        return self.wait()

    def log_on(self, seq=1, terms=LOGON):
        return self.connect() + self.receive(f"35=A|34={seq}|{terms}")

    def encode(self, text, version=None):
        terms = self.settings
        text = addressed(text, terms.target_comp_id, terms.sender_comp_id, self.world.now_ns)
        return framed(text, version or terms.begin_string)

    def receive(self, *messages):
        """These arrive together, and so in one batch."""
        self.end.receive(b"".join(m if isinstance(m, bytes) else self.encode(m) for m in messages))
        return self.wait()

    def drop(self):
        self.end.close()
        return self.wait()


class _Nowhere:
    def receive(self, data): ...

    def close(self): ...


def logged_on(**terms):
    """Both sides have used number 1, and nothing else has happened."""
    us = Scripted(**terms)
    us.log_on()
    assert us.heard()[-1] == "LoggedOn"
    return us


class Pair:
    """Two instances, joined."""

    def __init__(self, broker=None, venue=None):
        self.world = World(NOON)
        self.broker = Side(self.world, settings_for(True, **broker or {}))
        self.venue = Side(self.world, settings_for(False, **venue or {}))

    def connect(self, latency_ns=0):
        self.link = connect(self.broker, self.broker.settings.name, self.venue, latency_ns)
        return self.wait()

    def drop(self):
        self.link.close()
        self.link.peer.close()
        return self.wait()

    def wait(self, seconds=0):
        """What the broker has sent, and what the venue has."""
        return self.broker.wait(seconds), self.venue.wait()
