"""What a session stores."""

from msgspec import Struct

from exchange8.domain.core import Key
from exchange8.fix.states import State

PAGE_MESSAGES = 256  # a resend reads and answers this many sequence numbers at a time


class SessionRow(Struct):
    session: str
    state: State = State.IDLE
    reason: str = ""  # why it last went down
    link: int = 0  # the socket that it is on
    heartbeat_s: int = 0
    generation: int = 1  # raised at each reset, after which sequence numbers mean other messages
    next_out: int = 1
    next_in: int = 1
    gap_to: int = 0  # the highest number that has come before its turn; 0 with no gap
    reset_sent: bool = False  # our Logon asked for a reset, and the peer has yet to agree
    logged: int = 0  # the position of the last message in the log
    enabled: bool = True
    kept_from: int = 1  # this generation has no message of ours below this number
    seen_to: int = 0  # like `gap_to`, but it outlasts the connection
    logon_attempts: int = 0  # since the last that succeeded
    retry_ns: int = 0  # it is not dialled before this
    session_date: str = ""  # with a schedule: the day that the numbers belong to, as YYYY-MM-DD
    day_ends_ns: int = 0
    unfinished: bool = False  # from a Logon until the peer's Logout shows that we have heard it all


class LoggedMessage(Struct, frozen=True, gc=False):
    session: str
    position: int
    outbound: bool
    seq: int
    page: str | None  # set on those that could be resent, which are found by it
    time_ns: int
    raw: bytes


def page_of(row: SessionRow, seq: int) -> str:
    return f"{row.session}/{row.generation}/{seq // PAGE_MESSAGES}"


def page_key(row: SessionRow, seq: int) -> Key:
    return Key("page", page_of(row, seq))
