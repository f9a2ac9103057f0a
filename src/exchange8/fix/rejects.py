"""Session-level rejects: why a well-framed message is refused, and how the peer is told."""

from enum import IntEnum

from msgspec import Struct

from exchange8.fix import tags
from exchange8.fix.message import SOH, Field, Message


class Reason(IntEnum):
    """SessionRejectReason. FIX 4.2 has those up to 11."""

    INVALID_TAG_NUMBER = 0
    REQUIRED_TAG_MISSING = 1
    TAG_NOT_DEFINED_FOR_THIS_MESSAGE_TYPE = 2
    TAG_SPECIFIED_WITHOUT_A_VALUE = 4
    VALUE_IS_INCORRECT_FOR_THIS_TAG = 5
    INCORRECT_DATA_FORMAT_FOR_VALUE = 6
    COMPID_PROBLEM = 9
    SENDINGTIME_ACCURACY_PROBLEM = 10
    INVALID_MSGTYPE = 11
    TAG_APPEARS_MORE_THAN_ONCE = 13
    TAG_SPECIFIED_OUT_OF_REQUIRED_ORDER = 14
    REPEATING_GROUP_FIELDS_OUT_OF_ORDER = 15
    INCORRECT_NUMINGROUP_COUNT = 16


_SPELLED = {
    Reason.COMPID_PROBLEM: "CompID problem",
    Reason.SENDINGTIME_ACCURACY_PROBLEM: "SendingTime accuracy problem; check both clocks",
}


class Fault(Struct, frozen=True):
    reason: Reason
    tag: str | None = None

    @property
    def ends_session(self) -> bool:
        return self.reason in (Reason.COMPID_PROBLEM, Reason.SENDINGTIME_ACCURACY_PROBLEM)

    def __str__(self) -> str:
        words = _SPELLED.get(self.reason) or self.reason.name.replace("_", " ").capitalize()
        return f"{words}: {self.tag}" if self.tag else words


# OnBehalfOf and DeliverTo swap places in an answer, so that it finds its way back through a hub.
_ROUTED_BACK = {"115": "128", "116": "129", "144": "145", "128": "115", "129": "116", "145": "144"}


def _echo(message: Message, pairs: dict[str, str]) -> list[Field]:
    values = ((ours, message.fields.get(theirs)) for theirs, ours in pairs.items())
    return [(tag, value) for tag, value in values if value and SOH not in value]


def _about(message: Message) -> list[Field]:
    return [
        *_echo(message, _ROUTED_BACK),
        *_echo(message, {tags.MSG_SEQ_NUM: tags.REF_SEQ_NUM, tags.MSG_TYPE: tags.REF_MSG_TYPE}),
    ]


def reject_fields(message: Message, fault: Fault, begin_string: str) -> list[Field]:
    fields = _about(message)
    if fault.tag:
        fields.append((tags.REF_TAG_ID, fault.tag))
    if begin_string != "FIX.4.2" or fault.reason <= Reason.INVALID_MSGTYPE:
        fields.append((tags.SESSION_REJECT_REASON, str(fault.reason.value)))
    return [*fields, (tags.TEXT, str(fault))]


def unsupported_fields(message: Message) -> list[Field]:
    """The body of the BusinessMessageReject for a type that we do not take."""
    return [
        *_about(message),
        (tags.BUSINESS_REJECT_REASON, "3"),
        (tags.TEXT, "Unsupported message type"),
    ]
