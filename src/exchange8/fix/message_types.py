"""The values of MsgType that we use."""

HEARTBEAT = "0"
TEST_REQUEST = "1"
RESEND_REQUEST = "2"
REJECT = "3"
SEQUENCE_RESET = "4"
LOGOUT = "5"
LOGON = "A"

EXECUTION_REPORT = "8"
CANCEL_REJECT = "9"
NEW_ORDER = "D"
CANCEL = "F"
REPLACE = "G"
STATUS_REQUEST = "H"
SECURITY_STATUS = "f"
BUSINESS_REJECT = "j"

# These are never delivered or resent. A Reject is both, as it may be about an order.
SESSION_ONLY = frozenset({HEARTBEAT, TEST_REQUEST, RESEND_REQUEST, SEQUENCE_RESET, LOGOUT, LOGON})
