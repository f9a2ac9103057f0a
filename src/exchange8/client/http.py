"""Talks to a node over HTTP."""

from collections.abc import Mapping
from typing import Self, TypeVar
from urllib.parse import quote

import aiohttp
from msgspec import MsgspecError, json

from exchange8.domain.errors import Code, Refusal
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


class Client:
    """Use it within `async with`. Whatever goes wrong is a Refusal."""

    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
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
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            why = f"no node answers at {self.url}; start one with `exchange8 serve`, or check --url"
            raise Refusal(Code.UNAVAILABLE, why) from None
        except (aiohttp.ClientError, TimeoutError):
            why = f"{self.url} did not answer: outcome unknown, retry with the same order id"
            raise Refusal(Code.OUTCOME_UNKNOWN, why) from None
        try:
            if response.status < 300:
                return json.decode(content, type=result)
            problem = json.decode(content, type=Problem)
            refusal = Refusal(Code(problem.code), problem.detail)
        except (MsgspecError, ValueError):
            why = f"{self.url} answered {response.status}, and not as an exchange8 node does"
            raise Refusal(Code.OUTCOME_UNKNOWN, why) from None
        raise refusal


def _route(order_id: str) -> str:
    return f"/v1/routes/{quote(order_id, safe='')}"
