"""The operators' requests."""

from typing import Literal
from urllib.parse import quote

from exchange8.client.http import Client
from exchange8.domain.operations import ControlKind
from exchange8.domain.wire import BreakView, Page, Repaired, Status
from exchange8.domain.wire_admin import (
    AmendBody,
    AttestBody,
    CancelAllBody,
    ControlBody,
    MessageLog,
    Reached,
    Reloaded,
    ResolveBreakBody,
    ResolveLegBody,
    SequenceBody,
    StatusView,
)


class Operations:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._request = client.request

    async def status(self) -> StatusView:
        return await self._request("GET", _admin("status"), StatusView)

    async def reload(self) -> Reloaded:
        return await self._request("POST", _admin("reload"), Reloaded)

    async def set_control(self, kind: ControlKind, scope: str, body: ControlBody) -> Reached:
        return await self._request("PUT", _admin("controls", kind, scope), Reached, body)

    async def lift(self, kind: ControlKind, scope: str, force: bool = False) -> Status:
        return await self._request(
            "DELETE", _admin("controls", kind, scope), Status, query={"force": force}
        )

    async def cancel_all(self, scope: str) -> Reached:
        return await self._request(
            "POST", _admin("cancel-all"), Reached, CancelAllBody(scope=scope)
        )

    async def session(self, name: str, action: Literal["enable", "disable", "logout"]) -> Status:
        return await self._request("POST", _admin("connections", name, action), Status)

    async def set_sequence(self, name: str, body: SequenceBody) -> Status:
        return await self._request("PUT", _admin("connections", name, "sequence"), Status, body)

    async def messages(self, name: str, **query: object) -> MessageLog:
        return await self._request(
            "GET", _admin("connections", name, "messages"), MessageLog, query=query
        )

    async def breaks(self, **query: object) -> Page[BreakView]:
        return await self._request("GET", "/v1/breaks", Page[BreakView], query=query)

    async def resolve_break(self, body: ResolveBreakBody) -> Repaired:
        return await self._request("POST", "/v1/breaks/resolutions", Repaired, body)

    async def resolve_leg(self, cl_ord_id: str, body: ResolveLegBody) -> Repaired:
        return await self._request("POST", _admin("legs", cl_ord_id, "resolution"), Repaired, body)

    async def attest_fill(self, cl_ord_id: str, body: AttestBody) -> Repaired:
        return await self._request("POST", _admin("legs", cl_ord_id, "fills"), Repaired, body)

    async def amend_trade(self, order_id: str, trade_seq: int, body: AmendBody) -> Repaired:
        return await self._request(
            "POST", _admin("trades", order_id, str(trade_seq), "amendments"), Repaired, body
        )


def _admin(*parts: str) -> str:
    return "/v1/admin/" + "/".join(quote(part, safe="", errors="replace") for part in parts)
