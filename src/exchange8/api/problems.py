"""Refusals as RFC 9457 problem documents."""

import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec import json

from exchange8.api.request_ids import REQUEST_ID
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.wire import Problem
from exchange8.runtime.logs import fields

log = logging.getLogger(__name__)

STATUSES = {
    Code.UNAUTHENTICATED: 401,
    Code.FORBIDDEN: 403,
    Code.NOT_FOUND: 404,
    Code.METHOD_NOT_ALLOWED: 405,
    Code.CONFLICT: 409,
    Code.REQUEST_TOO_LARGE: 413,
    Code.REQUEST_MALFORMED: 400,
    Code.REQUEST_INVALID: 422,
    Code.STRATEGY_CODE_INVALID: 422,
    Code.ORDER_INVALID: 422,
    Code.MARKET_CLOSED: 422,
    Code.KILL_SWITCH: 422,
    Code.SET_ASIDE: 500,
    Code.INTERNAL: 500,
    Code.OVERLOADED: 503,
    Code.UNAVAILABLE: 503,
    Code.OUTCOME_UNKNOWN: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_WORTH_A_LINE = (Code.INTERNAL, Code.SET_ASIDE, Code.OUTCOME_UNKNOWN)  # other refusals did nothing


def _without_request(record: logging.LogRecord) -> bool:
    """aiohttp's account of bad HTTP is a traceback that quotes the line, even if it is a token."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, HttpProcessingError | web.RequestPayloadError):
        record.msg, record.args, record.exc_info = "a request was not well-formed HTTP", (), None
    return True


server_log = logging.getLogger(f"{__name__}.server")
server_log.addFilter(_without_request)


def problem(refusal: Refusal) -> web.Response:
    status = STATUSES[refusal.code]
    detail = refusal.detail[:1000].encode(errors="replace").decode()
    body = Problem("about:blank", HTTPStatus(status).phrase, status, detail, refusal.code)
    return web.Response(
        status=status,
        body=json.encode(body),
        content_type="application/problem+json",
        headers=_HEADERS.get(status),
    )


@web.middleware
async def as_problems(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        if refusal.code in _WORTH_A_LINE:
            about = fields(request_id=request[REQUEST_ID], code=refusal.code, path=request.path)
            log.error("request failed: %s", refusal.detail, extra=about)
        return problem(refusal)
    except web.HTTPNotFound:
        return problem(Refusal(Code.NOT_FOUND, "there is no such path; see /openapi.json"))
    except web.HTTPMethodNotAllowed as error:
        response = problem(Refusal(Code.METHOD_NOT_ALLOWED, f"this path has no {request.method}"))
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except Exception:
        about = fields(request_id=request[REQUEST_ID], method=request.method, path=request.path)
        log.exception("request failed", extra=about)
        why = f"the request failed; the node's log says why, under request_id {request[REQUEST_ID]}"
        return problem(Refusal(Code.INTERNAL, why))
