"""A session's states, and every way from one to another."""

from enum import Enum, StrEnum, auto


class State(StrEnum):
    IDLE = "idle"  # never yet connected
    LOGGING_ON = "logging_on"
    UP = "up"
    PROBING = "probing"  # the peer fell silent, and our TestRequest is out
    LOGGING_OUT = "logging_out"
    DOWN = "down"


class Step(Enum):
    CONNECT = auto()
    LOGON = auto()
    SILENCE = auto()
    HEARD = auto()
    LOGOUT = auto()
    DISCONNECT = auto()


TRANSITIONS = {
    (State.IDLE, Step.CONNECT): State.LOGGING_ON,
    (State.DOWN, Step.CONNECT): State.LOGGING_ON,
    (State.LOGGING_ON, Step.LOGON): State.UP,
    (State.LOGGING_ON, Step.DISCONNECT): State.DOWN,
    (State.UP, Step.SILENCE): State.PROBING,
    (State.UP, Step.LOGOUT): State.LOGGING_OUT,
    (State.UP, Step.DISCONNECT): State.DOWN,
    (State.PROBING, Step.HEARD): State.UP,
    (State.PROBING, Step.LOGOUT): State.LOGGING_OUT,
    (State.PROBING, Step.DISCONNECT): State.DOWN,
    (State.LOGGING_OUT, Step.DISCONNECT): State.DOWN,
}

LOGGED_ON = frozenset({State.UP, State.PROBING})
