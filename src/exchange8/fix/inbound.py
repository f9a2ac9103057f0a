"""A session's receiving half: the Logon, and each message by whether it is due, early or late."""

from exchange8.domain.core import Effects
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.checks import arrival_fault, cannot_wait, content_fault, duplicate_fault, too_low
from exchange8.fix.events import (
    Delivered,
    LoggedOn,
    Ready,
    Received,
    ResendDue,
    SequenceBroken,
    after_rejecting,
)
from exchange8.fix.message import Message
from exchange8.fix.rejects import Fault, Reason, reject_fields
from exchange8.fix.session import Session
from exchange8.fix.states import State, Step
from exchange8.fix.timers import NEVER

_LONGEST_HEARTBEAT_S = 86_400
_MOST_HELD_BYTES = 32 << 20  # the most messages, each of the largest size, would be over a gigabyte


def receive(session: Session, message: Message, held_in: int, now_ns: int, out: Effects) -> None:
    row = session.row
    seq = message.number(tags.MSG_SEQ_NUM)
    if held_in:
        if (held_in, seq) == (row.generation, row.next_in):  # else a copy has overtaken it
            _take_in_turn(session, message, now_ns, out)
        return
    message = session.outbound.log_inbound(message, seq or 0, now_ns, out)
    session.timers.heard_ns = now_ns
    if row.state is State.PROBING:
        session.step(Step.HEARD, out)
        _tell_if_ready(session)

    if message.fields[tags.BEGIN_STRING] != session.settings.begin_string:
        session.log_out("Incorrect BeginString", now_ns, out)
    elif seq is None:
        _abandon(session, "MsgSeqNum is missing or unreadable", now_ns, out)
    elif row.state is State.LOGGING_ON or (
        # Some engines resend an old Logon where they should gap-fill it. It resets nothing.
        message.type == types.LOGON and not message.flag(tags.POSS_DUP_FLAG)
    ):
        _on_logon(session, message, seq, now_ns, out)
    elif fault := arrival_fault(message, session.settings, now_ns):
        # It was not read, so its number is not used up: it is asked for after the next Logon.
        _reject(session, message, fault, now_ns, out)
    elif message.type == types.SEQUENCE_RESET and not message.flag(tags.GAP_FILL_FLAG):
        _on_sequence_reset(session, message, now_ns, out)
    elif seq == row.next_in:
        _take_in_turn(session, message, now_ns, out)
    elif seq > row.next_in:
        _on_early(session, message, seq, now_ns, out)
    else:
        _on_late(session, message, seq, now_ns, out)


def _on_logon(session: Session, message: Message, seq: int, now_ns: int, out: Effects) -> None:
    row, settings = session.row, session.settings
    opening = row.state is State.LOGGING_ON
    asks_reset = message.flag(tags.RESET_SEQ_NUM_FLAG)
    if message.type == types.LOGOUT:
        session.disconnect(f"our Logon was refused: {message.text or 'no reason given'}", out)
        if settings.initiator:
            session.dialling.pause(now_ns, out)
    elif message.type != types.LOGON:
        session.disconnect("the first message was not a Logon", out)
    elif fault := arrival_fault(message, settings, now_ns) or content_fault(message, settings):
        session.disconnect(f"a bad Logon: {fault}", out)
    elif row.state is State.LOGGING_OUT:
        session.disconnect("Logon received while logging out", out)
    elif not (opening or asks_reset):
        _abandon(session, "Logon received while logged on", now_ns, out)
    elif seq != 1 and (asks_reset or row.reset_sent):
        # The peer has kept its numbers, and asking for the rest would replay its whole day.
        _abandon(session, f"MsgSeqNum must be 1 after a reset, not {seq}", now_ns, out)
    elif row.reset_sent or (settings.initiator and not asks_reset):
        row.reset_sent = False  # this is the answer to ours
        _finish_logon(session, seq, None, now_ns, out)
    else:
        if not settings.initiator:
            row.heartbeat_s = min(message.number(tags.HEART_BT_INT) or 0, _LONGEST_HEARTBEAT_S)
        if settings.reset_if_new and row.next_in == 1 and seq > 1 and not asks_reset:
            session.reset(now_ns, out)
            row.reset_sent = True
            session.outbound.send_logon(True, now_ns, out)
            return
        if asks_reset or settings.reset_on_logon:
            session.reset(now_ns, out)
        _finish_logon(session, seq, asks_reset, now_ns, out)


def _finish_logon(
    session: Session, seq: int, answer_reset: bool | None, now_ns: int, out: Effects
) -> None:
    """`answer_reset` is None if no answer is owed, else whether ours confirms a reset."""
    row = session.row
    if seq < row.next_in:
        _abandon(session, too_low(seq, row.next_in), now_ns, out)
        return
    if answer_reset is not None:
        session.outbound.send_logon(answer_reset, now_ns, out)
    if row.state is State.LOGGING_ON:
        session.step(Step.LOGON, out)
        row.reason, row.unfinished = "", True
        session.dialling.start_afresh()
    if seq == row.next_in:
        _advance(session, seq + 1, now_ns, out)
    else:
        row.seen_to = max(row.seen_to, seq)
        _hold(session, seq, None, now_ns, out)
    if session.outbound.kept_back:  # a later number shows the peer that it has some to ask for
        session.outbound.say(types.HEARTBEAT, [], now_ns, out)
    session.events.append(LoggedOn(row.session))


def _take_in_turn(session: Session, message: Message, now_ns: int, out: Effects) -> None:
    next_in = session.row.next_in + 1
    if fault := content_fault(message, session.settings):
        _reject(session, message, fault, now_ns, out)
        session.events += after_rejecting(session.row.session, message, str(fault))
    elif message.type not in types.SESSION_ONLY:
        session.events.append(Delivered(session.row.session, message))
    elif message.type == types.SEQUENCE_RESET:
        if (new_seq := message.number(tags.NEW_SEQ_NO) or 0) >= next_in:
            _skip_to(session, new_seq, False, now_ns, out)
            return
        _reject(session, message, Fault(Reason.VALUE_IS_INCORRECT_FOR_THIS_TAG), now_ns, out)
    else:
        _answer(session, message, now_ns, out)
    _advance(session, next_in, now_ns, out)


def _answer(session: Session, message: Message, now_ns: int, out: Effects) -> None:
    row = session.row
    if message.type == types.TEST_REQUEST:
        echo = (tags.TEST_REQ_ID, message.fields[tags.TEST_REQ_ID])
        session.outbound.say(types.HEARTBEAT, [echo], now_ns, out)
    elif message.type == types.HEARTBEAT:
        if session.settings.delivers_answers and tags.TEST_REQ_ID in message.fields:
            session.events.append(Delivered(row.session, message))
    elif message.type == types.RESEND_REQUEST:
        first = max(message.number(tags.BEGIN_SEQ_NO) or 1, 1)
        last = min(message.number(tags.END_SEQ_NO) or NEVER, row.next_out - 1)
        if first <= last:
            out.later.append(ResendDue(row.link, row.generation, first, last))
    elif message.type == types.LOGOUT:
        # If we leave before the day's end, the peer may have more to say in it.
        days = session.days if row.state is State.LOGGING_OUT else None
        early = bool(days and not (days.closed(now_ns) or days.have_turned(now_ns)))
        row.unfinished = early or message.number(tags.MSG_SEQ_NUM) != row.next_in
        if row.state is not State.LOGGING_OUT:
            session.outbound.say(types.LOGOUT, [], now_ns, out)
        session.disconnect(f"the peer logged out: {message.text or 'no reason given'}", out)


def _on_early(session: Session, message: Message, seq: int, now_ns: int, out: Effects) -> None:
    session.row.seen_to = max(session.row.seen_to, seq)
    urgent = cannot_wait(message, session.settings)
    if urgent:
        _answer(session, message, now_ns, out)
    if session.row.link:
        _hold(session, seq, None if urgent else message, now_ns, out)


def _on_late(session: Session, message: Message, seq: int, now_ns: int, out: Effects) -> None:
    if message.flag(tags.POSS_DUP_FLAG):
        if fault := duplicate_fault(message):
            _reject(session, message, fault, now_ns, out)
    elif cannot_wait(message, session.settings):
        _answer(session, message, now_ns, out)
    else:
        _abandon(session, too_low(seq, session.row.next_in), now_ns, out)


def _on_sequence_reset(session: Session, message: Message, now_ns: int, out: Effects) -> None:
    """In reset mode the message's own number is ignored."""
    new_seq = message.number(tags.NEW_SEQ_NO) or 0
    if fault := content_fault(message, session.settings):
        _reject(session, message, fault, now_ns, out)
    elif new_seq < session.row.next_in:
        _reject(session, message, Fault(Reason.VALUE_IS_INCORRECT_FOR_THIS_TAG), now_ns, out)
    elif new_seq > session.row.next_in:
        _skip_to(session, new_seq, True, now_ns, out)


def _skip_to(session: Session, new_seq: int, reset: bool, now_ns: int, out: Effects) -> None:
    session.events.append(SequenceBroken(session.row.session, reset, unclean=reset))
    had_gap = bool(session.row.gap_to)
    released = session.gap.skip_to(new_seq)
    out.rows.append(session.row)
    if had_gap:
        _gap_moved(session, released, now_ns, out)


def _advance(session: Session, next_in: int, now_ns: int, out: Effects) -> None:
    out.rows.append(session.row)
    if session.row.gap_to:
        _gap_moved(session, session.gap.move_to(next_in), now_ns, out)
    else:
        session.row.next_in = next_in


def _gap_moved(session: Session, released: list[Message], now_ns: int, out: Effects) -> None:
    row = session.row
    session.timers.gap_moved_ns = now_ns
    # Each goes back through the writer, which fetches what it names.
    out.later += [Received(row.link, message, row.generation) for message in released]
    if session.gap.take_request():
        session.ask_for_resend(now_ns, out)
    _tell_if_ready(session)


def _hold(session: Session, seq: int, message: Message | None, now_ns: int, out: Effects) -> None:
    if len(session.gap) >= session.settings.max_held:
        why = f"{len(session.gap)} messages wait behind a gap, the limit fix_held_messages"
        _abandon(session, why, now_ns, out)
        return
    if session.gap.bytes >= _MOST_HELD_BYTES:
        why = f"{_MOST_HELD_BYTES >> 20} MiB of messages wait behind a gap, which is the limit"
        _abandon(session, why, now_ns, out)
        return
    session.gap.hold(seq, message)
    if session.gap.take_request():
        session.ask_for_resend(now_ns, out)


def _tell_if_ready(session: Session) -> None:
    if session.takes_orders:
        session.events.append(Ready(session.row.session))


def _reject(session: Session, message: Message, fault: Fault, now_ns: int, out: Effects) -> None:
    fields = reject_fields(message, fault, session.settings.begin_string)
    session.outbound.say(types.REJECT, fields, now_ns, out)
    if fault.ends_session:
        session.log_out(str(fault), now_ns, out)


def _abandon(session: Session, why: str, now_ns: int, out: Effects) -> None:
    """Tell the peer why, and close without waiting."""
    session.outbound.say(types.LOGOUT, [(tags.TEXT, why)], now_ns, out)
    session.disconnect(why, out)
