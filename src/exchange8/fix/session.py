"""The FIX session state machine, for initiators and acceptors alike."""

from collections.abc import Sequence

from exchange8.domain.core import Close, Effects
from exchange8.domain.units import SECOND
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.checks import arrival_fault, content_fault, duplicate_fault
from exchange8.fix.events import (
    Delivered,
    Dropped,
    LoggedOn,
    Ready,
    Received,
    ResendDue,
    SequenceBroken,
    SessionEvent,
)
from exchange8.fix.message import Field, Message, join, wire_text
from exchange8.fix.outbound import Outbound
from exchange8.fix.rejects import Fault, Reason, reject_fields
from exchange8.fix.rows import SessionRow
from exchange8.fix.settings import Settings
from exchange8.fix.states import LOGGED_ON, TRANSITIONS, State, Step

NEVER = 2**63
_LONGEST_HEARTBEAT_S = 86_400
# In tenths of the heartbeat interval: the extra fifth allows for time on the wire.
_PROBE_AFTER, _GIVE_UP_AFTER = 12, 24


class Session:
    """Rows and bytes go to `out`. What the application must hear goes to `events`."""

    def __init__(self, settings: Settings, row: SessionRow, events: list[SessionEvent]) -> None:
        self.settings = settings
        self.row = row
        self.outbound = Outbound(settings, row)
        self._events = events
        # Early messages by number. None stands for one that could not wait, and is already done.
        self._held: dict[int, Message | None] = {}
        self._released_to = 0
        self._heard_ns = 0
        self._waiting_since_ns = 0  # for a Logon, a Logout, or the next message of a gap

    @property
    def logged_on(self) -> bool:
        return self.row.state in LOGGED_ON

    @property
    def takes_orders(self) -> bool:
        return self.row.state is State.UP and not self.row.gap_to

    def send(self, kind: str, fields: Sequence[Field], now_ns: int, out: Effects) -> int:
        """Send an application message, or keep it for the peer's return. Returns its number."""
        return self.outbound.send(kind, join(fields), now_ns, out, transmit=self.logged_on)

    def connect(self, link: int, now_ns: int, out: Effects) -> None:
        self._step(Step.CONNECT, out)
        self.row.link = link
        self._heard_ns = self._waiting_since_ns = now_ns
        if self.settings.initiator:
            self.row.heartbeat_s = self.settings.heartbeat_s
            if self.settings.reset_on_logon:
                self._reset(out)
                self.row.reset_sent = True
            self._send_logon(self.row.reset_sent, now_ns, out)

    def log_out(self, why: str, now_ns: int, out: Effects) -> None:
        """Say goodbye, and wait briefly for the answer and any last reports before it."""
        if self.logged_on:
            self._say(types.LOGOUT, [(tags.TEXT, wire_text(why))], now_ns, out)
            self._step(Step.LOGOUT, out)
            self.row.reason, self._waiting_since_ns = why, now_ns
        elif self.row.state is State.LOGGING_ON:
            self.disconnect(why, out)

    def disconnect(self, why: str, out: Effects) -> None:
        row = self.row
        if not row.link:
            return
        out.sends.append(Close(row.link, why))
        if row.state is not State.LOGGING_OUT:
            row.reason = why
        if row.state is not State.LOGGING_ON:
            self._events.append(Dropped(row.session))
        self._step(Step.DISCONNECT, out)
        row.link, row.reset_sent = 0, False
        self._forget_gap()

    def receive(self, message: Message, was_held: bool, now_ns: int, out: Effects) -> None:
        row = self.row
        seq = message.number(tags.MSG_SEQ_NUM)
        if was_held:
            if row.gap_to and seq == row.next_in:
                self._take_in_turn(message, now_ns, out)
            return
        self.outbound.log_inbound(message, seq or 0, now_ns, out)
        self._heard_ns = now_ns
        if row.state is State.PROBING:
            self._step(Step.HEARD, out)
            self._events.append(Ready(row.session))

        if message.fields[tags.BEGIN_STRING] != self.settings.begin_string:
            self.log_out("Incorrect BeginString", now_ns, out)
        elif seq is None:
            self._abandon("MsgSeqNum is missing or unreadable", now_ns, out)
        elif row.state is State.LOGGING_ON or message.type == types.LOGON:
            self._on_logon(message, seq, now_ns, out)
        elif fault := arrival_fault(message, self.settings, now_ns):
            # It was not read, so its number is not used up: it is asked for after the next Logon.
            self._reject(message, fault, now_ns, out)
        elif message.type == types.SEQUENCE_RESET and not message.flag(tags.GAP_FILL_FLAG):
            self._on_sequence_reset(message, now_ns, out)
        elif seq == row.next_in:
            self._take_in_turn(message, now_ns, out)
        elif seq > row.next_in:
            self._on_early(message, seq, now_ns, out)
        else:
            self._on_late(message, seq, now_ns, out)

    def step_past(self, message: Message, now_ns: int, out: Effects) -> None:
        """Use up the number of a message that could not be applied."""
        if message.number(tags.MSG_SEQ_NUM) == self.row.next_in:
            self._advance(self.row.next_in + 1, now_ns, out)

    def tick(self, now_ns: int, out: Effects) -> None:
        row = self.row
        if not self._heard_ns:  # reloaded while connected, so the timers start again
            self._heard_ns = self._waiting_since_ns = self.outbound.last_sent_ns = now_ns
        if now_ns >= self._patience_ends():
            self.disconnect(self._overdue(), out)
        elif now_ns >= self._silent_for(_GIVE_UP_AFTER):
            self.disconnect("no answer to a TestRequest", out)
        elif row.state is State.UP and now_ns >= self._silent_for(_PROBE_AFTER):
            self._say(types.TEST_REQUEST, [(tags.TEST_REQ_ID, "TEST")], now_ns, out)
            self._step(Step.SILENCE, out)
        elif now_ns >= self._heartbeat_due():
            self._say(types.HEARTBEAT, [], now_ns, out)

    def deadline(self) -> int:
        silence = _PROBE_AFTER if self.row.state is State.UP else _GIVE_UP_AFTER
        return min(self._patience_ends(), self._silent_for(silence), self._heartbeat_due())

    def _patience_ends(self) -> int:
        if self.row.state is State.LOGGING_ON:
            return self._waiting_since_ns + self.settings.logon_timeout_ns
        if self.row.state is State.LOGGING_OUT:
            return self._waiting_since_ns + self.settings.logout_timeout_ns
        return self._waiting_since_ns + self.settings.gap_timeout_ns if self.row.gap_to else NEVER

    def _overdue(self) -> str:
        if self.row.state is State.LOGGING_ON:
            return "no answer to our Logon"
        return f"message {self.row.next_in} was asked for and never came"

    def _silent_for(self, tenths: int) -> int:
        if not (self.logged_on and self.row.heartbeat_s):
            return NEVER
        return self._heard_ns + self.row.heartbeat_s * tenths * SECOND // 10

    def _heartbeat_due(self) -> int:
        if not (self.row.state is State.UP and self.row.heartbeat_s):
            return NEVER
        return self.outbound.last_sent_ns + self.row.heartbeat_s * SECOND

    def _on_logon(self, message: Message, seq: int, now_ns: int, out: Effects) -> None:
        row, settings = self.row, self.settings
        opening = row.state is State.LOGGING_ON
        asks_reset = message.flag(tags.RESET_SEQ_NUM_FLAG)
        if message.type == types.LOGOUT:
            self.disconnect(f"our Logon was refused: {message.text or 'no reason given'}", out)
        elif message.type != types.LOGON:
            self.disconnect("the first message was not a Logon", out)
        elif fault := arrival_fault(message, settings, now_ns) or content_fault(message):
            self.disconnect(f"a bad Logon: {fault}", out)
        elif not (opening or asks_reset):
            self._abandon("Logon received while logged on", now_ns, out)
        elif row.reset_sent or (settings.initiator and not asks_reset):
            row.reset_sent = False  # this is the answer to ours
            self._finish_logon(seq, None, now_ns, out)
        else:
            if not settings.initiator:
                row.heartbeat_s = min(message.number(tags.HEART_BT_INT) or 0, _LONGEST_HEARTBEAT_S)
            if settings.reset_if_new and row.next_in == 1 and seq > 1 and not asks_reset:
                self._reset(out)
                row.reset_sent = True
                self._send_logon(True, now_ns, out)
                return
            if asks_reset or settings.reset_on_logon:
                self._reset(out)
            self._finish_logon(seq, asks_reset, now_ns, out)

    def _finish_logon(self, seq: int, answer_reset: bool | None, now_ns: int, out: Effects) -> None:
        """`answer_reset` is None if no answer is owed, else whether ours confirms a reset."""
        row = self.row
        if seq < row.next_in:
            self._abandon(self._too_low(seq), now_ns, out)
            return
        if answer_reset is not None:
            self._send_logon(answer_reset, now_ns, out)
        if row.state is State.LOGGING_ON:
            self._step(Step.LOGON, out)
            row.reason = ""
        if seq == row.next_in:
            self._advance(seq + 1, now_ns, out)
        else:
            self._hold(seq, None, now_ns, out)
        self._events.append(LoggedOn(row.session))

    def _send_logon(self, reset: bool, now_ns: int, out: Effects) -> None:
        fields = [(tags.ENCRYPT_METHOD, "0"), (tags.HEART_BT_INT, str(self.row.heartbeat_s))]
        if reset:
            fields.append((tags.RESET_SEQ_NUM_FLAG, "Y"))
        self.outbound.send_logon(fields, now_ns, out)

    def _reset(self, out: Effects) -> None:
        row = self.row
        row.generation, row.next_out, row.next_in = row.generation + 1, 1, 1
        out.rows.append(row)
        self._forget_gap()
        self._events.append(SequenceBroken(row.session, reset=True))

    def _take_in_turn(self, message: Message, now_ns: int, out: Effects) -> None:
        next_in = self.row.next_in + 1
        if fault := content_fault(message):
            self._reject(message, fault, now_ns, out)
        elif message.type not in types.ADMINISTRATIVE or message.type == types.REJECT:
            self._events.append(Delivered(self.row.session, message))
        elif message.type == types.SEQUENCE_RESET:
            if (new_seq := message.number(tags.NEW_SEQ_NO) or 0) >= next_in:
                self._skip_to(new_seq, False, now_ns, out)
                return
            self._reject(message, Fault(Reason.VALUE_IS_INCORRECT_FOR_THIS_TAG), now_ns, out)
        else:
            self._answer(message, now_ns, out)
        self._advance(next_in, now_ns, out)

    def _answer(self, message: Message, now_ns: int, out: Effects) -> None:
        row = self.row
        if message.type == types.TEST_REQUEST:
            echo = (tags.TEST_REQ_ID, message.fields[tags.TEST_REQ_ID])
            self._say(types.HEARTBEAT, [echo], now_ns, out)
        elif message.type == types.RESEND_REQUEST:
            first = max(message.number(tags.BEGIN_SEQ_NO) or 1, 1)
            last = min(message.number(tags.END_SEQ_NO) or NEVER, row.next_out - 1)
            if first <= last:
                out.later.append(ResendDue(row.link, row.generation, first, last))
        elif message.type == types.LOGOUT:
            if row.state is not State.LOGGING_OUT:
                self._say(types.LOGOUT, [], now_ns, out)
            self.disconnect(f"the peer logged out: {message.text or 'no reason given'}", out)

    def _on_early(self, message: Message, seq: int, now_ns: int, out: Effects) -> None:
        # If these two waited their turn, peers that both had gaps would wait for ever.
        urgent = message.type in (types.RESEND_REQUEST, types.LOGOUT) and not content_fault(message)
        if urgent:
            self._answer(message, now_ns, out)
        if self.row.link:
            self._hold(seq, None if urgent else message, now_ns, out)

    def _on_late(self, message: Message, seq: int, now_ns: int, out: Effects) -> None:
        if message.flag(tags.POSS_DUP_FLAG):
            if fault := duplicate_fault(message):
                self._reject(message, fault, now_ns, out)
        elif message.type == types.LOGOUT:
            self._answer(message, now_ns, out)
        else:
            self._abandon(self._too_low(seq), now_ns, out)

    def _on_sequence_reset(self, message: Message, now_ns: int, out: Effects) -> None:
        """In reset mode the message's own number is ignored."""
        new_seq = message.number(tags.NEW_SEQ_NO) or 0
        if fault := content_fault(message):
            self._reject(message, fault, now_ns, out)
        elif new_seq < self.row.next_in:
            self._reject(message, Fault(Reason.VALUE_IS_INCORRECT_FOR_THIS_TAG), now_ns, out)
        elif new_seq > self.row.next_in:
            self._skip_to(new_seq, True, now_ns, out)

    def _skip_to(self, new_seq: int, reset: bool, now_ns: int, out: Effects) -> None:
        self._events.append(SequenceBroken(self.row.session, reset))
        for seq in sorted(seq for seq in self._held if seq < new_seq):
            # The peer withdraws these, but a report tells of something that has happened.
            if (held := self._held.pop(seq)) and held.type == types.EXECUTION_REPORT:
                out.later.append(Delivered(self.row.session, held))
        self._advance(new_seq, now_ns, out)

    def _hold(self, seq: int, message: Message | None, now_ns: int, out: Effects) -> None:
        if len(self._held) >= self.settings.max_held:
            why = f"more than {self.settings.max_held} messages are waiting behind a gap"
            self._abandon(why, now_ns, out)
            return
        self._held.setdefault(seq, message)
        if not self.row.gap_to:
            self._ask_up_to(seq - 1, now_ns, out)

    def _ask_up_to(self, last: int, now_ns: int, out: Effects) -> None:
        self.row.gap_to, self._waiting_since_ns = last, now_ns
        wanted = [(tags.BEGIN_SEQ_NO, str(self.row.next_in)), (tags.END_SEQ_NO, "0")]
        self._say(types.RESEND_REQUEST, wanted, now_ns, out)

    def _advance(self, next_in: int, now_ns: int, out: Effects) -> None:
        row, held = self.row, self._held
        row.next_in = next_in
        out.rows.append(row)
        if not row.gap_to:
            return
        if row.state is not State.LOGGING_OUT:
            self._waiting_since_ns = now_ns
        held.pop(next_in - 1, None)
        while row.next_in in held and held[row.next_in] is None:
            del held[row.next_in]
            row.next_in += 1
        if row.next_in in held:
            self._release(out)
        elif row.next_in > row.gap_to and held:
            self._ask_up_to(min(held) - 1, now_ns, out)
        elif row.next_in > row.gap_to:
            self._forget_gap()
            self._events.append(Ready(row.session))

    def _release(self, out: Effects) -> None:
        """Each held message goes back through the writer, which fetches what it names."""
        seq = max(self.row.next_in, self._released_to + 1)
        while seq in self._held:
            if message := self._held[seq]:
                out.later.append(Received(self.row.link, message, was_held=True))
            self._released_to, seq = seq, seq + 1

    def _forget_gap(self) -> None:
        self._held.clear()
        self.row.gap_to = self._released_to = 0

    def _reject(self, message: Message, fault: Fault, now_ns: int, out: Effects) -> None:
        fields = reject_fields(message, fault, self.settings.begin_string)
        self._say(types.REJECT, fields, now_ns, out)
        if fault.ends_session:
            self.log_out(str(fault), now_ns, out)

    def _abandon(self, why: str, now_ns: int, out: Effects) -> None:
        """Tell the peer why, and close without waiting."""
        self._say(types.LOGOUT, [(tags.TEXT, why)], now_ns, out)
        self.disconnect(why, out)

    def _too_low(self, seq: int) -> str:
        return f"MsgSeqNum too low, expecting {self.row.next_in} but received {seq}"

    def _say(self, kind: str, fields: Sequence[Field], now_ns: int, out: Effects) -> None:
        self.outbound.send(kind, join(fields), now_ns, out)

    def _step(self, step: Step, out: Effects) -> None:
        self.row.state = TRANSITIONS[self.row.state, step]
        out.rows.append(self.row)
