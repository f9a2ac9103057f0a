"""Every way that a leg's state can change. An event that is not listed leaves it as it is."""

from enum import Enum, auto

from exchange8.domain.routes import LegState


class Event(Enum):
    ALIVE = auto()  # the venue says that it has the leg, and that it is open
    CANCEL_SENT = auto()
    DOUBT = auto()  # a timeout, a disconnect, a reset, or an answer that proves nothing
    FILLED = auto()
    ENDED = auto()  # on evidence: a terminal report with CumQty, or proof that it never traded


TRANSITIONS = {
    (LegState.PENDING, Event.ALIVE): LegState.WORKING,
    (LegState.PENDING, Event.CANCEL_SENT): LegState.CANCELLING,
    (LegState.PENDING, Event.DOUBT): LegState.UNKNOWN,
    (LegState.PENDING, Event.FILLED): LegState.FILLED,  # the fill beat the acknowledgement
    (LegState.PENDING, Event.ENDED): LegState.KILLED,
    (LegState.WORKING, Event.CANCEL_SENT): LegState.CANCELLING,
    (LegState.WORKING, Event.DOUBT): LegState.UNKNOWN,
    (LegState.WORKING, Event.FILLED): LegState.FILLED,
    (LegState.WORKING, Event.ENDED): LegState.KILLED,
    (LegState.CANCELLING, Event.DOUBT): LegState.UNKNOWN,
    (LegState.CANCELLING, Event.FILLED): LegState.FILLED,  # the fill beat the cancel
    (LegState.CANCELLING, Event.ENDED): LegState.KILLED,
    (LegState.UNKNOWN, Event.ALIVE): LegState.WORKING,
    (LegState.UNKNOWN, Event.FILLED): LegState.FILLED,
    (LegState.UNKNOWN, Event.ENDED): LegState.KILLED,
}


def after(state: LegState, event: Event) -> LegState:
    return TRANSITIONS.get((state, event), state)
