"""A request's body and parameters, as typed values or as a refusal that names the field."""

import asyncio
import re
from decimal import DecimalException
from itertools import accumulate
from typing import Any

from aiohttp import web
from msgspec import DecodeError, ValidationError, convert, json

from exchange8.api.endpoints import Parameters
from exchange8.api.faults import describe
from exchange8.domain.config import Limits
from exchange8.domain.errors import Code, Refusal

_BODY_TIMEOUT_S = 10
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_DEPTH = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


async def read_body(request: web.Request, decoder: json.Decoder[Any], limits: Limits) -> Any:
    data = await _receive(request, limits)
    try:
        return decoder.decode(data or b"{}")
    except ValidationError as error:
        refusal = Refusal(Code.REQUEST_INVALID, describe(error, decoder.type))
    except DecimalException:
        refusal = Refusal(Code.REQUEST_INVALID, "a number's exponent is far too large")
    except (DecodeError, UnicodeError) as error:
        refusal = Refusal(Code.REQUEST_MALFORMED, f"the body must be JSON in UTF-8: {error}")
    # No body of ours is deep, so decoding has already stopped; this only names the cause.
    if _depth(data) > limits.json_depth:
        why = f"the JSON is nested deeper than the limit of {limits.json_depth} (json_depth)"
        refusal = Refusal(Code.REQUEST_MALFORMED, why)
    raise refusal


def read_parameters(request: web.Request, shape: type[Parameters]) -> Parameters:
    given = {**request.query, **request.match_info}
    if len(given) < len(request.query) + len(request.match_info):
        raise Refusal(Code.REQUEST_INVALID, "a parameter is given twice; give each once")
    try:
        return convert(given, shape, strict=False)
    except ValidationError as error:
        raise Refusal(Code.REQUEST_INVALID, describe(error, shape)) from None
    except UnicodeError:
        raise Refusal(Code.REQUEST_MALFORMED, "the URL is not UTF-8") from None


async def _receive(request: web.Request, limits: Limits) -> bytes:
    try:
        if (request.content_length or 0) > limits.http_body_bytes:
            raise web.HTTPRequestEntityTooLarge(limits.http_body_bytes)
        if request.content.is_eof():  # as it nearly always is, and then no timer is needed
            return await request.read()
        return await asyncio.wait_for(request.read(), _BODY_TIMEOUT_S)
    except web.HTTPRequestEntityTooLarge:
        why = f"the body is over the limit of {limits.http_body_bytes} bytes (http_body_bytes)"
        raise Refusal(Code.REQUEST_TOO_LARGE, why) from None
    except (OSError, web.RequestPayloadError):
        raise Refusal(Code.REQUEST_MALFORMED, "the body did not arrive whole") from None


def _depth(data: bytes) -> int:
    brackets = re.sub(rb"[^][{}]", b"", _STRING.sub(b"", data))
    return max(accumulate(map(_DEPTH.__getitem__, brackets)), default=0)
