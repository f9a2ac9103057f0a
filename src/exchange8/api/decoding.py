"""A request's body and parameters, as typed values or as a refusal that names the field."""

import asyncio
import re
from itertools import accumulate
from typing import Any

from aiohttp import web
from msgspec import DecodeError, ValidationError, convert, json

from exchange8.api.endpoints import Parameters
from exchange8.domain.config import Limits
from exchange8.domain.errors import Code, Refusal
from exchange8.feeds.cells import in_words

_BODY_TIMEOUT_S = 10
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_DEPTH = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


async def read_body(request: web.Request, decoder: json.Decoder[Any], limits: Limits) -> Any:
    try:
        if (request.content_length or 0) > limits.http_body_bytes:
            raise web.HTTPRequestEntityTooLarge(limits.http_body_bytes)
        if request.content.is_eof():  # as it nearly always is, and then no timer is needed
            data = await request.read()
        else:
            data = await asyncio.wait_for(request.read(), _BODY_TIMEOUT_S)
    except web.HTTPRequestEntityTooLarge:
        why = f"the body is over the limit of {limits.http_body_bytes} bytes (http_body_bytes)"
        raise Refusal(Code.REQUEST_TOO_LARGE, why) from None
    except (OSError, web.RequestPayloadError):
        raise Refusal(Code.REQUEST_MALFORMED, "the body did not arrive whole") from None
    try:
        return decoder.decode(data or b"{}")
    except (DecodeError, UnicodeError) as error:
        # No body of ours is deep, so decoding has already stopped; this only names the cause.
        if _depth(data) > limits.json_depth:
            why = f"the JSON is nested deeper than the limit of {limits.json_depth} (json_depth)"
            raise Refusal(Code.REQUEST_MALFORMED, why) from None
        code = (
            Code.REQUEST_INVALID if isinstance(error, ValidationError) else Code.REQUEST_MALFORMED
        )
        raise Refusal(code, in_words(error)) from None


def read_parameters(request: web.Request, shape: type[Parameters]) -> Parameters:
    try:
        return convert({**request.query, **request.match_info}, shape, strict=False)
    except (ValidationError, UnicodeError) as error:
        raise Refusal(Code.REQUEST_INVALID, in_words(error)) from None


def _depth(data: bytes) -> int:
    brackets = re.sub(rb"[^][{}]", b"", _STRING.sub(b"", data))
    return max(accumulate(map(_DEPTH.__getitem__, brackets)), default=0)
