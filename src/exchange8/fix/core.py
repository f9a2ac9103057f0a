"""The pure wrapper that puts FIX sessions around another core."""

from collections.abc import Callable, Iterable, Mapping
from typing import Generic, Protocol, TypeVar, cast, get_args

from exchange8.domain.core import (
    Audit,
    Break,
    Close,
    Core,
    Effects,
    Key,
    Reconfigured,
    Row,
    TookOver,
)
from exchange8.domain.errors import Code, Refusal
from exchange8.fix import message_types as types
from exchange8.fix.admission import objection
from exchange8.fix.controls import carry_out
from exchange8.fix.events import (
    Connected,
    Delivered,
    Disconnected,
    LinkEvent,
    LogOut,
    Received,
    ResendDue,
    SequenceBroken,
    SessionCommand,
    SessionEvent,
    Undelivered,
)
from exchange8.fix.framing import Unreadable
from exchange8.fix.inbound import receive
from exchange8.fix.message import Message
from exchange8.fix.outbound import AtHand
from exchange8.fix.rows import LoggedMessage, SessionRow, page_key
from exchange8.fix.session import Session
from exchange8.fix.settings import Settings
from exchange8.fix.states import State
from exchange8.fix.timers import NEVER

In = TypeVar("In")
In_contra = TypeVar("In_contra", contravariant=True)

SessionInput = LinkEvent | SessionCommand

# Each struct that `isinstance` passes over costs as much as three look-ups in this.
_NOT_ONLY_THE_APPLICATIONS = frozenset({*get_args(SessionInput), TookOver, Reconfigured})


class Application(Core[In_contra | SessionEvent], Protocol[In_contra]):
    def may_resend(self, session: str, message: Message, sent_ns: int, now_ns: int) -> bool:
        """Should this message of ours go out again, or be gap-filled?"""


class FixCore(Generic[In]):
    """Takes link events and operators' commands, and passes every other input to the application.

    Both write to one `Effects`, so sequence numbers commit with whatever their messages caused.
    """

    def __init__(
        self,
        settings: Iterable[Settings],
        application: Callable[[Mapping[str, Session]], Application[In]],
    ) -> None:
        self._events: list[SessionEvent | Undelivered] = []
        self._at_hand: AtHand = {}
        self.sessions = {s.name: self._session(s, SessionRow(s.name)) for s in settings}
        self._links: dict[int, Session] = {}
        # Accepted links that have yet to say who they are, with their certificates.
        self._strangers: dict[int, str] = {}
        self._removed: list[SessionRow] = []  # stored as connected, and no longer configured
        self._due_ns = 0
        self._stirred: set[Session] = set()  # since the last tick, so they may be due sooner
        self.application = application(self.sessions)

    def restore(self, rows: Iterable[Row]) -> None:
        others = []
        for row in rows:
            if not isinstance(row, SessionRow | LoggedMessage):
                others.append(row)
            elif (session := self.sessions.get(row.session)) is None:
                if isinstance(row, SessionRow) and row.link:
                    self._removed.append(row)
            elif isinstance(row, LoggedMessage):
                self._at_hand[row.page or "", row.seq] = row
            else:
                session = self.sessions[row.session] = self._session(session.settings, row)
                if row.link:
                    self._links[row.link] = session
        self.application.restore(others)

    def missing(self, item: In | SessionInput | Delivered) -> Iterable[Key]:
        if isinstance(item, Received) and isinstance(item.message, Message):
            # With no session yet, its Logon may be earlier in this very batch.
            session = self._session_on(item.link)
            name = session.row.session if session else ""
            return self.application.missing(Delivered(name, item.message))
        if type(item) not in _NOT_ONLY_THE_APPLICATIONS:
            return self.application.missing(cast(In, item))
        if isinstance(item, ResendDue) and (session := self._session_on(item.link)):
            return (page_key(session.row, session.outbound.first_kept(item)),)
        return () if isinstance(item, SessionInput) else self.application.missing(item)

    def apply(
        self, item: In | SessionInput | Delivered | TookOver, now_ns: int, out: Effects
    ) -> None:
        if type(item) is Received:
            self._on_received(item, now_ns, out)
        elif type(item) not in _NOT_ONLY_THE_APPLICATIONS:
            self.application.apply(cast(In, item), now_ns, out)
        elif isinstance(item, LinkEvent):
            self._on_link(item, now_ns, out)
        elif isinstance(item, SessionCommand):
            self._on_command(item, now_ns, out)
        else:
            self._start(isinstance(item, TookOver), now_ns, out)
            self.application.apply(item, now_ns, out)
        self._tell_application(now_ns, out)

    def set_aside(
        self, item: In | SessionInput | Delivered, why: str, now_ns: int, out: Effects
    ) -> None:
        if isinstance(item, SessionCommand):
            out.rows.append(Break("set_aside", f"{type(item).__name__}@{now_ns}", why, now_ns))
        elif not isinstance(item, LinkEvent):
            self.application.set_aside(item, why, now_ns, out)
        elif (session := self._session_on(item.link)) is None:
            self._turn_away(item.link, why, out)
        elif isinstance(item, Received) and _is_for_application(item.message):
            # The session treats it like any other: it may be early, or a repeat.
            self._receive(session, item, now_ns, out)
            self._events[:] = [
                Undelivered(event, why) if isinstance(event, Delivered) else event
                for event in self._events
            ]
        else:
            row = session.row
            subject = f"{row.session}/{row.generation}/{row.next_in}"
            out.rows.append(Break("set_aside", subject, why, now_ns))
            session.disconnect(why, out)
        self._due_ns = 0
        self._tell_application(now_ns, out)

    def tick(self, now_ns: int, out: Effects) -> int | None:
        while self._stirred:
            self._due_ns = min(self._due_ns, self._stirred.pop().deadline())
        if now_ns >= self._due_ns:
            for session in self.sessions.values():
                session.tick(now_ns, out)
            self._tell_application(now_ns, out)
            self._due_ns = min((s.deadline() for s in self.sessions.values()), default=NEVER)
        theirs = self.application.tick(now_ns, out)
        due_ns = self._due_ns if theirs is None else min(self._due_ns, theirs)
        return None if due_ns == NEVER else due_ns

    def evict(self) -> None:
        self._at_hand.clear()
        self.application.evict()

    def _session(self, settings: Settings, row: SessionRow) -> Session:
        return Session(settings, row, self._events, self._at_hand)

    def _start(self, links_closed: bool, now_ns: int, out: Effects) -> None:
        """This core is new, so each initiator's review says afresh whether to dial it."""
        while self._removed:
            row = self._removed.pop()
            row.state, row.reason = State.DOWN, "it is no longer configured"
            self._turn_away(row.link, row.reason, out)
            row.link, row.gap_to, row.reset_sent = 0, 0, False
            out.rows.append(row)
        for session in self.sessions.values():
            if links_closed:
                self._links.pop(session.row.link, None)
                session.disconnect("the writer restarted", out)
            session.review(now_ns, out)
        self._due_ns = 0
        self._tell_application(now_ns, out)

    def _on_command(self, command: SessionCommand, now_ns: int, out: Effects) -> None:
        answer: bool | Refusal = True
        try:
            if (session := self.sessions.get(command.session)) is None:
                known = ", ".join(list(self.sessions)[:20]) or "none"
                raise Refusal(Code.NOT_FOUND, f"no session is {command.session}; there are {known}")
            carry_out(command, session, now_ns, out)
        except Refusal as refusal:
            answer = refusal
        self._due_ns = 0
        self._tell_application(now_ns, out)
        out.reply = answer

    def _session_on(self, link: int) -> Session | None:
        session = self._links.get(link)
        return session if session and session.row.link == link else None

    def _on_received(self, item: Received, now_ns: int, out: Effects) -> None:
        if session := self._session_on(item.link) or self._identify(item, now_ns, out):
            row = session.row
            before = row.state, row.heartbeat_s, row.gap_to, row.generation
            self._receive(session, item, now_ns, out)
            # Any other message only puts its session's deadlines off.
            if before != (row.state, row.heartbeat_s, row.gap_to, row.generation):
                self._stirred.add(session)

    def _on_link(self, item: LinkEvent, now_ns: int, out: Effects) -> None:
        session = self._session_on(item.link)
        if isinstance(item, Connected):
            session = self._on_connected(item, now_ns, out)
        elif isinstance(item, Disconnected):
            self._links.pop(item.link, None)
            self._strangers.pop(item.link, None)
            if session:
                session.disconnect(item.why, out)
        elif isinstance(item, LogOut):
            if session:
                session.log_out(item.why, now_ns, out)
            else:
                self._turn_away(item.link, item.why, out)
        elif isinstance(item, ResendDue) and session and session.row.generation == item.generation:
            name = session.row.session
            self._events += session.outbound.resend(
                item,
                lambda message, sent_ns: self.application.may_resend(
                    name, message, sent_ns, now_ns
                ),
                now_ns,
                out,
            )
        if session:
            self._stirred.add(session)

    def _receive(self, session: Session, item: Received, now_ns: int, out: Effects) -> None:
        if isinstance(item.message, Message):
            receive(session, item.message, item.held_in, now_ns, out)
        elif item.message is Unreadable.TOO_LARGE:
            session.log_out("a message is over the limit fix_message_bytes", now_ns, out)
        elif session.row.state is State.LOGGING_ON:
            session.disconnect("the first message was garbled", out)

    def _on_connected(self, item: Connected, now_ns: int, out: Effects) -> Session | None:
        if item.session is None:
            self._strangers[item.link] = item.certificate
            return None
        if (session := self.sessions.get(item.session)) is None:
            self._turn_away(item.link, f"{item.session} is not configured", out)
            return None
        session.disconnect("a new connection replaced this one", out)
        return self._bind(session, item.link, now_ns, out)

    def _identify(self, item: Received, now_ns: int, out: Effects) -> Session | None:
        """Find the session that an accepted link's first message asks for."""
        message = item.message
        if item.link in self._strangers and isinstance(message, Message):
            session = self.sessions.get(message.session)
            if session and not session.settings.initiator and not session.row.link:
                certificate, proof = self._strangers.pop(item.link), session.settings.proof
                if proof and (why := objection(proof, certificate, message)):
                    self._deny(session, item.link, f"a Logon was refused: {why}", out)
                    return None
                return self._bind(session, item.link, now_ns, out)
        self._turn_away(item.link, "no free session has those CompIDs", out)
        return None

    def _deny(self, session: Session, link: int, why: str, out: Effects) -> None:
        """The peer is told nothing, and uses up none of the session's numbers."""
        row = session.row
        if row.reason != why:  # an engine that keeps trying is one entry
            row.reason = why
            out.rows.append(row)
            out.audits.append(Audit("fix", "access:deny", row.session, None, why, "warning"))
        self._turn_away(link, why, out)

    def _bind(self, session: Session, link: int, now_ns: int, out: Effects) -> Session | None:
        session.review(now_ns, out)  # its day may have turned since the last tick
        self._due_ns = 0
        if why := session.barred(now_ns):
            self._turn_away(link, why, out)
            return None
        self._links[link] = session
        session.connect(link, now_ns, out)
        return session

    def _turn_away(self, link: int, why: str, out: Effects) -> None:
        self._strangers.pop(link, None)
        out.sends.append(Close(link, why))

    def _tell_application(self, now_ns: int, out: Effects) -> None:
        while self._events:
            event = self._events.pop(0)
            if isinstance(event, Undelivered):
                self.application.apply(SequenceBroken(event.delivery.session, False), now_ns, out)
                self.application.set_aside(event.delivery, event.why, now_ns, out)
            else:
                self.application.apply(event, now_ns, out)


def _is_for_application(message: Message | Unreadable) -> bool:
    return isinstance(message, Message) and message.type not in types.SESSION_ONLY
