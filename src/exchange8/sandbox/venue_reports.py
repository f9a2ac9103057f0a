"""What a venue says to its clients, in FIX 4.2 or 4.4."""

from collections.abc import Mapping, Sequence

from exchange8.domain.core import Effects
from exchange8.domain.orders import Liquidity
from exchange8.domain.units import Price, dollars, plain
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.message import Field, Message
from exchange8.fix.session import Session
from exchange8.fix.timestamps import format_time
from exchange8.sandbox.specs import VenueSpec
from exchange8.sandbox.venue_inputs import Halt
from exchange8.sandbox.venue_records import Numbers, Status, VenueFill, VenueOrder
from exchange8.sandbox.venue_requests import SIDES, Refused, Why

# ExecType, and OrdStatus where it has the same value.
_NEW, _PARTLY_FILLED, _FILLED, _CANCELLED, _REPLACED, _REJECTED = "0", "1", "2", "4", "5", "8"
_TRADE, _ORDER_STATUS = "F", "I"

_FINISHED = {Status.FILLED: _FILLED, Status.CANCELLED: _CANCELLED, Status.REJECTED: _REJECTED}
_SIDE_CODES = {side: code for code, side in SIDES.items()}
_NO_ORDER_ID = "NONE"
_ORD_REJ_REASONS = {
    Why.UNKNOWN_SYMBOL: "1",
    Why.HALTED: "2",
    Why.UNKNOWN_ORDER: "5",
    Why.DUPLICATE: "6",
}
_CXL_REJ_REASONS = {Why.TOO_LATE: "0", Why.UNKNOWN_ORDER: "1"}


class Reports:
    """Sends the reports for one moment. Those for a client that is away wait for its return."""

    def __init__(
        self,
        spec: VenueSpec,
        sessions: Mapping[str, Session],
        numbers: Numbers,
        now_ns: int,
        out: Effects,
    ) -> None:
        self.now_ns = now_ns
        self.out = out
        self._mic = spec.mic
        self._old = spec.begin_string == "FIX.4.2"
        self._sessions = sessions
        self._numbers = numbers

    def send(self, session: str, kind: str, fields: Sequence[Field]) -> None:
        self._sessions[session].send(kind, fields, self.now_ns, self.out)

    def exec_id(self) -> str:
        self.out.rows.append(self._numbers)
        return f"{self._mic}-{self._numbers.run}-{self._numbers.next()}"

    def accepted(self, order: VenueOrder) -> None:
        self._report(order, _NEW, {})

    def rejected(self, order: VenueOrder, cl_ord_id: str, refused: Refused) -> None:
        """For a duplicate, `order` is the first one, and the report shows that it still stands."""
        reason = _ORD_REJ_REASONS.get(refused.why, "0" if self._old else "99")
        details = {tags.CL_ORD_ID: cl_ord_id, tags.ORD_REJ_REASON: reason, tags.TEXT: refused.text}
        self._report(order, _REJECTED, details)

    def filled(self, order: VenueOrder, fill: VenueFill) -> None:
        details = {
            tags.EXEC_ID: fill.exec_id,
            tags.LAST_PX: dollars(fill.price),
            tags.LAST_QTY: plain(fill.quantity),
            tags.LAST_MKT: self._mic,
            tags.LAST_LIQUIDITY_IND: "1" if fill.liquidity is Liquidity.ADDED else "2",
        }
        if fill.charge is not None:
            details |= {tags.COMMISSION: plain(fill.charge), tags.COMM_TYPE: "1"}  # per share
        self._report(order, _ord_status(order) if self._old else _TRADE, details)

    def cancelled(self, order: VenueOrder, previous_id: str | None) -> None:
        """With no previous ClOrdID, the venue cancelled it unasked."""
        details = {tags.ORIG_CL_ORD_ID: previous_id} if previous_id else {tags.TEXT: order.reason}
        self._report(order, _CANCELLED, details)

    def replaced(self, order: VenueOrder, previous_id: str) -> None:
        details = {tags.ORIG_CL_ORD_ID: previous_id}
        if self._old and not order.filled:
            details[tags.ORD_STATUS] = _REPLACED
        self._report(order, _REPLACED, details)

    def status(self, order: VenueOrder, cl_ord_id: str) -> None:
        details = {tags.CL_ORD_ID: cl_ord_id, tags.EXEC_ID: "0"}
        if order.reason:
            details[tags.TEXT] = order.reason
        if not order.number:
            details[tags.ORD_REJ_REASON] = _ORD_REJ_REASONS[Why.UNKNOWN_ORDER]
        if self._old:
            details[tags.EXEC_TRANS_TYPE] = "3"
        self._report(order, _ord_status(order) if self._old else _ORDER_STATUS, details)

    def change_refused(
        self, session: str, request: Message, order: VenueOrder | None, refused: Refused
    ) -> None:
        reason = _CXL_REJ_REASONS.get(refused.why, "2")
        if refused.why is Why.DUPLICATE and not self._old:
            reason = "6"
        fields = [
            (tags.ORDER_ID, self._order_id(order)),
            (tags.CL_ORD_ID, request.fields[tags.CL_ORD_ID]),
            (tags.ORIG_CL_ORD_ID, request.fields[tags.ORIG_CL_ORD_ID]),
            (tags.ORD_STATUS, _ord_status(order) if order else _REJECTED),
            (tags.CXL_REJ_RESPONSE_TO, "1" if request.type == types.CANCEL else "2"),
            (tags.CXL_REJ_REASON, reason),
            (tags.TEXT, refused.text),
        ]
        self.send(session, types.CANCEL_REJECT, fields)

    def trading_status(self, session: str, halt: Halt) -> None:
        status = (tags.SECURITY_TRADING_STATUS, "2" if halt.halted else "3")
        self.send(session, types.SECURITY_STATUS, [(tags.SYMBOL, halt.symbol), status])

    def _report(self, order: VenueOrder, exec_type: str, details: dict[str, str]) -> None:
        fields = {
            tags.ORDER_ID: self._order_id(order),
            tags.CL_ORD_ID: order.cl_ord_id,
            tags.EXEC_ID: details.get(tags.EXEC_ID) or self.exec_id(),
            tags.EXEC_TYPE: exec_type,
            tags.ORD_STATUS: _ord_status(order),
            tags.SYMBOL: order.symbol,
            tags.SIDE: _SIDE_CODES[order.side],
            tags.LEAVES_QTY: plain(order.leaves),
            tags.CUM_QTY: plain(order.filled),
            tags.AVG_PX: dollars(Price(order.value // order.filled if order.filled else 0)),
            tags.TRANSACT_TIME: format_time(self.now_ns),
        }
        if order.terms.quantity:
            fields[tags.ORDER_QTY] = plain(order.terms.quantity)
            fields[tags.PRICE] = dollars(order.terms.price)
        if self._old:
            fields[tags.EXEC_TRANS_TYPE] = "0"
        self.send(order.session, types.EXECUTION_REPORT, list((fields | details).items()))

    def _order_id(self, order: VenueOrder | None) -> str:
        return f"{self._numbers.run}-{order.number}" if order and order.number else _NO_ORDER_ID


def _ord_status(order: VenueOrder) -> str:
    return _FINISHED.get(order.status) or (_PARTLY_FILLED if order.filled else _NEW)
