"""What sockets tell the sessions, and what the sessions tell the core inside them."""

from msgspec import Struct

from exchange8.fix import message_types as types
from exchange8.fix.framing import Unreadable
from exchange8.fix.message import Message


class Connected(Struct, frozen=True):
    """A socket is open. We dialled it for this session or, if there is none, accepted it."""

    link: int
    session: str | None = None
    certificate: str = ""  # the fingerprint of the one that an accepted peer has proved its own


class Received(Struct, frozen=True, gc=False):
    link: int
    message: Message | Unreadable
    # Set on one that came early, and is back now that its turn has come: the generation of
    # sequence numbers that it was held in.
    held_in: int = 0


class Disconnected(Struct, frozen=True):
    link: int
    why: str


class ResendDue(Struct, frozen=True):
    """The rest of the answer to a ResendRequest."""

    link: int
    generation: int
    first: int
    last: int


class LogOut(Struct, frozen=True):
    """End whatever is on this link, politely if it is logged on."""

    link: int
    why: str


LinkEvent = Received | Connected | Disconnected | ResendDue | LogOut


class Enable(Struct, frozen=True):
    """An operator lets a session connect, or logs it out and keeps it down."""

    session: str
    actor: str
    enabled: bool


class EndSession(Struct, frozen=True):
    """An operator logs a session out. It connects again by itself."""

    session: str
    actor: str


class SetSequence(Struct, frozen=True):
    """An operator sets the next number to send, or to expect, or both."""

    session: str
    actor: str
    next_out: int | None = None
    next_in: int | None = None


SessionCommand = Enable | EndSession | SetSequence


class Delivered(Struct, frozen=True, gc=False):
    """An application message, a Reject or, if wanted, an answer to a TestRequest; in sequence."""

    session: str
    message: Message


class LoggedOn(Struct, frozen=True):
    session: str


class Ready(Struct, frozen=True):
    """It takes orders again: its gap has closed, or its probe was answered."""

    session: str


class Dropped(Struct, frozen=True):
    """The session is no longer logged on."""

    session: str


class SequenceBroken(Struct, frozen=True):
    """Messages from the peer were skipped for good: gap-filled, set aside, or lost to a reset."""

    session: str
    reset: bool
    unclean: bool = False  # no Logout had shown that we heard it all, so it may hide reports


class AskedFor(Struct, frozen=True):
    """The peer asked for this message of ours again, and it was either resent or withheld."""

    session: str
    message: Message
    resent: bool


SessionEvent = Delivered | LoggedOn | Ready | Dropped | SequenceBroken | AskedFor


class Undelivered(Struct, frozen=True):
    """Its number is used up, but the application is to set it aside, not apply it."""

    delivery: Delivered
    why: str


def after_rejecting(session: str, message: Message, why: str) -> list[SessionEvent | Undelivered]:
    if message.type in types.REPORTS:  # it may be a fill, so a person must look
        return [Undelivered(Delivered(session, message), f"it was rejected: {why}")]
    return [SequenceBroken(session, reset=False)] if message.type in types.MARKET_DATA else []
