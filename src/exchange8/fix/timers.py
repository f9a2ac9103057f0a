"""When a session must speak, and when it must stop waiting for its peer."""

from exchange8.domain.units import SECOND
from exchange8.fix.outbound import Outbound
from exchange8.fix.rows import SessionRow
from exchange8.fix.settings import Settings
from exchange8.fix.states import LOGGED_ON, State

NEVER = 2**63
# For each second of the heartbeat interval: the extra fifth allows for time on the wire.
_SILENCE_NS = SECOND * 6 // 5

UNANSWERED = {
    State.LOGGING_ON: "no answer to our Logon",
    State.PROBING: "no answer to a TestRequest",
    State.LOGGING_OUT: "no answer to our Logout",
}


class Timers:
    """None of this is stored. Each time is NEVER in the states where it does not apply."""

    def __init__(self, settings: Settings, row: SessionRow, outbound: Outbound) -> None:
        self._settings = settings
        self._row = row
        self._outbound = outbound
        self.heard_ns = 0
        self.asked_ns = 0  # when we sent the Logon, TestRequest or Logout that awaits an answer
        self.gap_moved_ns = 0

    def next_due(self) -> int:
        if self._row.state in UNANSWERED:
            return min(self.answer_due(), self.gap_stalls())
        return min(self.probe_due(), self.heartbeat_due(), self.gap_stalls())

    def answer_due(self) -> int:
        state = self._row.state
        if state is State.LOGGING_ON:
            return self.asked_ns + self._settings.logon_timeout_ns
        if state is State.LOGGING_OUT:
            return self.asked_ns + self._settings.logout_timeout_ns
        if state is State.PROBING:
            # Counted from the probe, so that a pause of our own is not blamed on the peer.
            return self.asked_ns + self._row.heartbeat_s * _SILENCE_NS
        return NEVER

    def gap_stalls(self) -> int:
        if self._row.gap_to and self._row.state in LOGGED_ON:
            return self.gap_moved_ns + self._settings.gap_timeout_ns
        return NEVER

    def probe_due(self) -> int:
        if self._row.state is State.UP and self._row.heartbeat_s:
            return self.heard_ns + self._row.heartbeat_s * _SILENCE_NS
        return NEVER

    def heartbeat_due(self) -> int:
        if self._row.state is State.UP and self._row.heartbeat_s:
            return self._outbound.last_sent_ns + self._row.heartbeat_s * SECOND
        return NEVER
