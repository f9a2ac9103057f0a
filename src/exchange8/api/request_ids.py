"""An id for each request, by which its caller can find it in the log and the audit journal."""

import re
from secrets import token_hex

from aiohttp import web
from aiohttp.typedefs import Handler

REQUEST_ID = web.RequestKey("request_id", str)

_HEADER = "X-Request-Id"
_SANE = re.compile(r"[A-Za-z0-9_.:-]{1,64}")


@web.middleware
async def with_request_id(request: web.Request, handler: Handler) -> web.StreamResponse:
    theirs = request.headers.get(_HEADER, "")
    request[REQUEST_ID] = theirs if _SANE.fullmatch(theirs) else token_hex(8)
    response = await handler(request)
    response.headers[_HEADER] = request[REQUEST_ID]
    return response
