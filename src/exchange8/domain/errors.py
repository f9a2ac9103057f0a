"""The ways that a request can fail. Each message names the cause and, if there is one, the cure."""

from enum import StrEnum


class InputError(ValueError):
    """A file, field or argument is wrong. Commands exit with 2."""


class SetupError(Exception):
    """The machine or the database is not fit to run on. Commands exit with 1."""


class Code(StrEnum):
    """The stable reasons for refusing a request."""

    REQUEST_MALFORMED = "exchange8_request_malformed"
    REQUEST_INVALID = "exchange8_request_invalid"
    REQUEST_TOO_LARGE = "exchange8_request_too_large"
    UNAUTHENTICATED = "exchange8_unauthenticated"
    FORBIDDEN = "exchange8_forbidden"
    NOT_FOUND = "exchange8_not_found"
    METHOD_NOT_ALLOWED = "exchange8_method_not_allowed"
    STRATEGY_CODE_INVALID = "exchange8_strategy_code_invalid"
    ORDER_INVALID = "exchange8_order_invalid"
    MARKET_CLOSED = "exchange8_market_closed"
    KILL_SWITCH = "exchange8_kill_switch"
    CONFLICT = "exchange8_conflict"
    OVERLOADED = "exchange8_overloaded"
    UNAVAILABLE = "exchange8_unavailable"
    OUTCOME_UNKNOWN = "exchange8_outcome_unknown"
    SET_ASIDE = "exchange8_set_aside"
    INTERNAL = "exchange8_internal"


class Refusal(Exception):
    """A request was understood and not carried out."""

    def __init__(self, code: Code, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
