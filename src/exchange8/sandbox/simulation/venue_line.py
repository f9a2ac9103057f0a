"""A simulated venue's FIX acceptor. The session is the real one; the venue behind it is not."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from msgspec import Struct

from exchange8.domain.config import Connection
from exchange8.domain.core import Effects, Key, Row, TookOver
from exchange8.fix.core import FixCore
from exchange8.fix.events import Delivered, Dropped, SessionEvent
from exchange8.fix.message import Field, Message
from exchange8.fix.session import Session
from exchange8.fix.settings import Settings
from exchange8.runtime.tables import FIX_TABLES, Schema
from exchange8.runtime.virtual import Host, World

_SCHEMA = Schema("venue", FIX_TABLES)

Listener = Callable[[Message | None], None]  # None is a session that has dropped


class Say(Struct, frozen=True):
    kind: str
    fields: list[Field]


class _Relay:
    def __init__(self, listener: Listener, sessions: Mapping[str, Session]) -> None:
        self._listener = listener
        self._sessions = sessions
        self._unsaid: list[Say] = []
        self._overnight = False

    def apply(self, item: Say | SessionEvent | TookOver, now_ns: int, out: Effects) -> None:
        if isinstance(item, Delivered | Dropped):
            self._listener(item.message if isinstance(item, Delivered) else None)
        elif isinstance(item, Say):
            self._unsaid.append(item)
        (session,) = self._sessions.values()
        # What happens between two days is told on the next. Within a day it waits for a resend.
        closed = bool(session.days and session.days.closed(now_ns))
        self._overnight = not session.logged_on and (self._overnight or closed)
        while self._unsaid and not self._overnight:
            said = self._unsaid.pop(0)
            session.send(said.kind, said.fields, now_ns, out)

    def set_aside(self, item: Say | SessionEvent, why: str, now_ns: int, out: Effects) -> None:
        raise RuntimeError(f"the simulated venue failed: {why}")

    def may_resend(self, session: str, message: Message, sent_ns: int, now_ns: int) -> bool:
        return True

    def missing(self, item: Say | SessionEvent) -> Iterable[Key]:
        return ()

    def restore(self, rows: Iterable[Row]) -> None:
        """It keeps nothing."""

    def tick(self, now_ns: int, out: Effects) -> int | None:
        return None

    def evict(self) -> None:
        """It keeps nothing."""


def open_line(world: World, theirs: Connection, listener: Listener) -> Host[Say]:
    """It starts with no sequence numbers, and resets a router that remembers some."""
    settings = Settings(
        begin_string=theirs.begin_string,
        sender_comp_id=theirs.target_comp_id,
        target_comp_id=theirs.sender_comp_id,
        initiator=False,
        reset_if_new=True,
        schedule=theirs.schedule,
    )
    host: Host[Say] = Host(world, _SCHEMA, lambda: FixCore([settings], partial(_Relay, listener)))
    host.start()
    return host
