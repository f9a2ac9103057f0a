"""Talks to a node over HTTP."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Self, TypeVar
from urllib.parse import quote, urlsplit

import aiohttp
from msgspec import MsgspecError, json

from exchange8.domain.errors import Code, InputError, Refusal
from exchange8.domain.wire import (
    Explanation,
    Page,
    PreviewView,
    Problem,
    ReplaceBody,
    RouteBody,
    RouteView,
    RoutingView,
    TopView,
)

T = TypeVar("T")

_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=5)
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)


class Client:
    """Use it within `async with`. A request that fails raises a Refusal."""

    def __init__(self, url: str, token: str) -> None:
        self.url = _checked_url(url)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=_TIMEOUT)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def place(self, order: RouteBody) -> RouteView:
        return await self.request("POST", "/v1/routes", RouteView, order)

    async def preview(self, order: RouteBody) -> PreviewView:
        return await self.request("POST", "/v1/routes/preview", PreviewView, order)

    async def route(self, order_id: str) -> RouteView:
        return await self.request("GET", _route(order_id), RouteView)

    async def routes(self, **query: object) -> Page[RouteView]:
        return await self.request("GET", "/v1/routes", Page[RouteView], query=query)

    async def cancel(self, order_id: str) -> RouteView:
        return await self.request("DELETE", _route(order_id), RouteView)

    async def replace(self, order_id: str, change: ReplaceBody) -> RouteView:
        return await self.request("PATCH", _route(order_id), RouteView, change)

    async def explain(self, order_id: str) -> Explanation:
        return await self.request("GET", f"{_route(order_id)}/explanation", Explanation)

    async def quotes(self, symbol: str) -> list[TopView]:
        return (
            await self.request("GET", "/v1/quotes", Page[TopView], query={"symbol": symbol})
        ).items

    async def routing(self) -> RoutingView:
        return await self.request("GET", "/v1/admin/routing", RoutingView)

    async def request(
        self,
        method: str,
        path: str,
        result: type[T],
        body: object = None,
        query: Mapping[str, object] | None = None,
    ) -> T:
        params = {name: str(value) for name, value in (query or {}).items() if value is not None}
        data = None if body is None else json.encode(body)
        try:
            async with self._session.request(
                method, self.url + path, params=params, data=data, allow_redirects=False
            ) as response:
                content = await response.read()
        except _NEVER_SENT:
            why = f"no node answers at {self.url}; start one with `exchange8 serve`, or check --url"
            raise Refusal(Code.UNAVAILABLE, why) from None
        except (aiohttp.ClientError, TimeoutError):
            raise _unanswered(method, f"{self.url} did not answer") from None
        try:
            if response.status < 300:
                return json.decode(content, type=result)
            problem = json.decode(content, type=Problem)
            refusal = Refusal(Code(problem.code), problem.detail)
        except (MsgspecError, ValueError):
            why = f"{self.url} answered {response.status}, and not as an exchange8 node does"
            raise _unanswered(method, why) from None
        raise refusal


def _checked_url(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isascii() and not (parts.query or parts.fragment or "@" in parts.netloc)
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    raise InputError("a node's URL looks like http://127.0.0.1:8080")


def _unanswered(method: str, why: str) -> Refusal:
    if method == "GET":
        return Refusal(Code.UNAVAILABLE, why)
    return Refusal(Code.OUTCOME_UNKNOWN, f"{why}: outcome unknown, retry with the same order id")


def _route(order_id: str) -> str:
    return f"/v1/routes/{quote(order_id, safe='')}"
