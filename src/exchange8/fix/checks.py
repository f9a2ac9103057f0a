"""What every inbound message must satisfy, whatever its type."""

from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.message import Message
from exchange8.fix.rejects import Fault, Reason
from exchange8.fix.settings import Settings
from exchange8.fix.timestamps import parse_time
from exchange8.fix.validation import dictionary_fault

_REQUIRED_NUMBERS = {
    types.LOGON: (tags.HEART_BT_INT,),
    types.RESEND_REQUEST: (tags.BEGIN_SEQ_NO, tags.END_SEQ_NO),
    types.SEQUENCE_RESET: (tags.NEW_SEQ_NO,),
}
# Tags that we act on and that no repeating group of these types holds, by type. Of two values for
# one of them, either could be the true one.
_HEADER_READ = frozenset({"34", "35", "43", "49", "52", "56", "122"})
_ORDER_READ = frozenset({"11", "37", "39", "41"})
_TRADE_READ = frozenset({"12", "13", "14", "17", "19", "20", "31", "32", "38", "150", "151"})
_TERMS_READ = frozenset({"1", "15", "38", "40", "44", "54", "55", "59", "97", "100", "432", "9001"})
_REQUESTS = (types.NEW_ORDER, types.CANCEL, types.REPLACE, types.STATUS_REQUEST)
_READ_ONCE = {
    **dict.fromkeys(_REQUESTS, _HEADER_READ | _ORDER_READ | _TERMS_READ),
    **dict.fromkeys(types.SESSION_ONLY, _HEADER_READ | {"7", "16", "36", "108", "123", "141"}),
    types.EXECUTION_REPORT: _HEADER_READ | _ORDER_READ | _TRADE_READ,
    types.CANCEL_REJECT: _HEADER_READ | _ORDER_READ | {"102", "434"},
    types.REJECT: _HEADER_READ | {"45", "372"},
    types.BUSINESS_REJECT: _HEADER_READ | {"45", "372", "379"},
    types.SECURITY_STATUS: _HEADER_READ | {"55", "326"},
}


def arrival_fault(message: Message, settings: Settings, now_ns: int) -> Fault | None:
    """Is it for another session, or from another time? Either ends this session."""
    fields = message.fields
    sender, target = fields.get(tags.SENDER_COMP_ID), fields.get(tags.TARGET_COMP_ID)
    if (sender and sender != settings.target_comp_id) or (
        target and target != settings.sender_comp_id
    ):
        return Fault(Reason.COMPID_PROBLEM)
    sent_ns = parse_time(fields.get(tags.SENDING_TIME, ""))
    if sent_ns is None:
        return None
    if abs(now_ns - sent_ns) > settings.clock_tolerance_ns or (
        tags.ORIG_SENDING_TIME in fields
        and message.flag(tags.POSS_DUP_FLAG)
        and (parse_time(fields[tags.ORIG_SENDING_TIME]) or 0) > sent_ns
    ):
        return Fault(Reason.SENDINGTIME_ACCURACY_PROBLEM)
    return None


def content_fault(message: Message, settings: Settings) -> Fault | None:
    """Why the message must be rejected, if it must. The session outlives these."""
    fault, dictionary = _session_fault(message), settings.dictionary
    # A venue's dictionary may leave out the session's own messages.
    if dictionary and (message.type in dictionary.bodies or message.type not in types.SESSION_ONLY):
        fault = fault or dictionary_fault(message, dictionary, settings.strict)
    return fault or (_repeat_fault(message) if message.may_repeat else None)


def cannot_wait(message: Message, settings: Settings) -> bool:
    """Answered whatever their number, or peers that both had gaps would wait for ever."""
    urgent = message.type in (types.RESEND_REQUEST, types.LOGOUT)
    return urgent and not content_fault(message, settings)


def too_low(seq: int, expected: int) -> str:
    return f"MsgSeqNum too low, expecting {expected} but received {seq}"


def _repeat_fault(message: Message) -> Fault | None:
    if read_once := _READ_ONCE.get(message.type):
        seen = set()
        for tag, _ in message.pairs():
            if tag in seen and tag in read_once:
                return Fault(Reason.TAG_APPEARS_MORE_THAN_ONCE, tag)
            seen.add(tag)
    return None


def _session_fault(message: Message) -> Fault | None:
    """Are the fields that the session itself reads all there, and readable?"""
    fields = message.fields
    for tag in tags.MSG_TYPE, tags.SENDER_COMP_ID, tags.TARGET_COMP_ID:
        if not fields.get(tag):
            return _unusable(message, tag)
    if parse_time(fields.get(tags.SENDING_TIME, "")) is None:
        return _unusable(message, tags.SENDING_TIME)
    if message.type in types.SESSION_ONLY and (fault := _body_fault(message)):
        return fault
    return duplicate_fault(message) if tags.POSS_DUP_FLAG in fields else None


def _body_fault(message: Message) -> Fault | None:
    """Of one of the session's own messages."""
    for tag in _REQUIRED_NUMBERS.get(message.type, ()):
        if message.number(tag) is None:
            return _unusable(message, tag)
    if message.type == types.TEST_REQUEST and not message.fields.get(tags.TEST_REQ_ID):
        return _unusable(message, tags.TEST_REQ_ID)
    if message.type == types.RESEND_REQUEST and (last := message.number(tags.END_SEQ_NO)):
        first = message.number(tags.BEGIN_SEQ_NO) or 0
        if last < first:
            return Fault(Reason.VALUE_IS_INCORRECT_FOR_THIS_TAG, tags.END_SEQ_NO)
    return None


def duplicate_fault(message: Message) -> Fault | None:
    """A possible duplicate must say when it was first sent. Gap fills are excused: many omit it."""
    if not message.flag(tags.POSS_DUP_FLAG) or message.type == types.SEQUENCE_RESET:
        return None
    if parse_time(message.fields.get(tags.ORIG_SENDING_TIME, "")) is None:
        return _unusable(message, tags.ORIG_SENDING_TIME)
    return None


def _unusable(message: Message, tag: str) -> Fault:
    if tag not in message.fields:
        return Fault(Reason.REQUIRED_TAG_MISSING, tag)
    if not message.fields[tag]:
        return Fault(Reason.TAG_SPECIFIED_WITHOUT_A_VALUE, tag)
    return Fault(Reason.INCORRECT_DATA_FORMAT_FOR_VALUE, tag)
