"""The life of a client's order at a venue: entry, fills, amendment and its end."""

from collections.abc import Iterable, Mapping
from operator import attrgetter

from exchange8.domain.orders import Liquidity
from exchange8.domain.units import NO_PRICE, NO_SHARES, to_units
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.message import Message
from exchange8.sandbox.specs import VenueSpec
from exchange8.sandbox.venue_books import Execution, VenueBook
from exchange8.sandbox.venue_records import Numbers, Status, Terms, VenueFill, VenueOrder
from exchange8.sandbox.venue_reports import Reports
from exchange8.sandbox.venue_requests import SIDES, Refused, Why, is_repeat, read_terms

_UNREAD = Terms(NO_PRICE, NO_SHARES)


class Orders:
    """Every order that the venue has had. A change is recorded and reported in one step."""

    def __init__(self, spec: VenueSpec, books: Mapping[str, VenueBook], numbers: Numbers) -> None:
        self._dark = spec.dark
        charges = {Liquidity.ADDED: spec.make, Liquidity.REMOVED: spec.take}
        self._charges = {kind: to_units(c) for kind, c in charges.items() if c is not None}
        self._books = books
        self._numbers = numbers
        self._by_id: dict[tuple[str, str], VenueOrder] = {}  # by session and ClOrdID

    def restore(self, orders: Iterable[VenueOrder]) -> None:
        for order in sorted(orders, key=attrgetter("queued")):
            self._by_id |= {(order.session, name): order for name in order.cl_ord_ids}
            if order.leaves:
                self._books[order.symbol].rest(order)

    def handle(self, session: str, message: Message, reports: Reports) -> None:
        """Act on a request that has all of its required fields."""
        cl_ord_id = message.fields[tags.CL_ORD_ID]
        known = self._by_id.get((session, cl_ord_id))
        if message.type == types.STATUS_REQUEST:
            reports.status(known or _unknown(session, message), cl_ord_id)
        elif known and is_repeat(message):
            return
        elif message.type != types.NEW_ORDER:
            self._change(session, message, known is not None, reports)
        elif known:
            reports.rejected(known, cl_ord_id, Refused(Why.DUPLICATE))
        else:
            self._open(session, message, reports)

    def cancel_all(self, session: str, why: str, reports: Reports) -> None:
        for book in self._books.values():
            for order in [order for order in book.resting.values() if order.session == session]:
                self._cancel(order, reports, why=why)

    def book_fills(self, executions: Iterable[Execution], reports: Reports) -> None:
        for order, price, quantity, liquidity in executions:
            order.filled += quantity
            order.value += price * quantity
            if not order.leaves:
                order.status = Status.FILLED
                self._books[order.symbol].remove(order)
            fill = VenueFill(
                reports.exec_id(),
                order.number,
                order.cl_ord_id,
                order.symbol,
                order.side,
                price,
                quantity,
                liquidity,
                self._charges.get(liquidity),
                reports.now_ns,
            )
            reports.out.rows += (order, fill)
            reports.filled(order, fill)

    def _open(self, session: str, message: Message, reports: Reports) -> None:
        order = _order_in(message, session, self._numbers.next())
        self._by_id[session, order.cl_ord_id] = order
        reports.out.rows.append(order)
        try:
            if (book := self._books.get(order.symbol)) is None:
                raise Refused(Why.UNKNOWN_SYMBOL)
            order.terms = read_terms(message, book.instrument, self._dark)
            if book.halted:
                raise Refused(Why.HALTED)
        except Refused as refused:
            order.status, order.reason = Status.REJECTED, refused.text
            reports.rejected(order, order.cl_ord_id, refused)
        else:
            reports.accepted(order)
            self._enter(order, reports)

    def _enter(self, order: VenueOrder, reports: Reports) -> None:
        book = self._books[order.symbol]
        self.book_fills(book.take(order), reports)
        if not order.leaves:
            return
        if order.terms.ioc:
            self._cancel(order, reports, why="immediate or cancel")
        elif book.would_lock(order):
            self._cancel(order, reports, why="it would lock or cross another venue's quote")
        else:
            order.queued = self._numbers.next()
            book.rest(order)

    def _change(self, session: str, message: Message, duplicate: bool, reports: Reports) -> None:
        fields = message.fields
        order = self._by_id.get((session, fields[tags.ORIG_CL_ORD_ID]))
        try:
            if duplicate:
                raise Refused(Why.DUPLICATE)
            if order is None:
                raise Refused(Why.UNKNOWN_ORDER)
            # Even if the change is refused: to call the order unknown under this id would mislead.
            order.cl_ord_ids += (fields[tags.CL_ORD_ID],)
            self._by_id[session, fields[tags.CL_ORD_ID]] = order
            reports.out.rows.append(order)
            if (fields[tags.SYMBOL], SIDES[fields[tags.SIDE]]) != (order.symbol, order.side):
                raise Refused(Why.BAD_TERMS, "Symbol (55) and Side (54) must be the order's own")
            if not order.leaves:
                raise Refused(Why.TOO_LATE, f"too late: the order is {order.status}")
            if message.type == types.CANCEL:
                self._cancel(order, reports, previous_id=_rename(order))
            else:
                self._replace(order, message, reports)
        except Refused as refused:
            reports.change_refused(session, message, order, refused)

    def _replace(self, order: VenueOrder, message: Message, reports: Reports) -> None:
        book, old = self._books[order.symbol], order.terms
        new = read_terms(message, book.instrument, self._dark)
        if new.quantity <= order.filled:
            raise Refused(Why.TOO_LATE, "too late: that many shares are already filled")
        same_place = (new.price, new.display, new.ioc) == (old.price, old.display, old.ioc)
        keeps_priority = same_place and new.quantity <= old.quantity
        if book.halted and not keeps_priority:
            raise Refused(Why.HALTED)
        order.terms = new
        reports.replaced(order, _rename(order))
        if keeps_priority:
            book.reduce(order, old.quantity - new.quantity)
        else:
            book.remove(order)
            self._enter(order, reports)

    def _cancel(
        self, order: VenueOrder, reports: Reports, why: str = "", previous_id: str | None = None
    ) -> None:
        self._books[order.symbol].remove(order)
        order.status, order.reason = Status.CANCELLED, why
        reports.out.rows.append(order)
        reports.cancelled(order, previous_id)


def _order_in(message: Message, session: str, number: int) -> VenueOrder:
    fields = message.fields
    name, side = fields[tags.CL_ORD_ID], SIDES[fields[tags.SIDE]]
    return VenueOrder(number, session, name, (name,), fields[tags.SYMBOL], side, _UNREAD)


def _unknown(session: str, message: Message) -> VenueOrder:
    """What a status report describes when there is no such order. It has no number."""
    order = _order_in(message, session, 0)
    order.status, order.reason = Status.REJECTED, Why.UNKNOWN_ORDER.value
    return order


def _rename(order: VenueOrder) -> str:
    """The order takes the ClOrdID of the request in hand. Returns the one that it had."""
    previous_id, order.cl_ord_id = order.cl_ord_id, order.cl_ord_ids[-1]
    return previous_id
