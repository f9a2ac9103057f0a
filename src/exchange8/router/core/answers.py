"""The venue's side of a leg's life: what each answer proves, and what it does not."""

from exchange8.domain.config import Connection
from exchange8.domain.errors import InputError
from exchange8.domain.operations import ControlKind
from exchange8.domain.orders import Liquidity, Side, TimeInForce
from exchange8.domain.routes import LegState, Phase
from exchange8.domain.units import NO_SHARES, SECOND, Quantity, plain
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.message import Message, readable
from exchange8.router.core import early, fills
from exchange8.router.core.legs import Legs
from exchange8.router.core.reports import (
    TRADES,
    Kind,
    Report,
    Standing,
    kind_of,
    quantity_in,
    read_report,
)
from exchange8.router.core.route import Route
from exchange8.router.core.rows import (
    NEVER_REACHED,
    Continuity,
    Control,
    Ending,
    Leg,
    ReportedCharge,
)
from exchange8.router.core.survey import Market
from exchange8.router.core.turn import BreakKind, Turn

_UNKNOWN_ORDER, _DUPLICATE_ORDER = "5", "6"  # OrdRejReason
_TOO_LATE, _CANCEL_OF_UNKNOWN_ORDER = "0", "1"  # CxlRejReason
_CLOSING_NS = 5 * SECOND  # a venue's clock may reach the close this much before ours
_NO_ORDER_ID = ("", "NONE", "UNKNOWN", "N/A")
_TO_A_REPLACE = "2"  # CxlRejResponseTo
_BUYS = ("1", "3")  # Side; venues may report a short sale as any kind of sale


class Answers:
    def __init__(self, market: Market, legs: Legs) -> None:
        self._market = market
        self._legs = legs

    def take(self, route: Route, leg: Leg, message: Message, turn: Turn) -> None:
        self._legs.patience.note_answer(leg, turn.now_ns)
        if message.type == types.EXECUTION_REPORT:
            self._on_execution_report(route, leg, message, turn)
        elif message.type == types.CANCEL_REJECT:
            self._on_cancel_reject(route, leg, message, turn)
        elif _rejects_the_order_itself(leg, message):
            self._on_reject(route, leg, message, turn)
        else:
            self._legs.doubt(leg, f"a request about it was rejected: {message.text}", turn)

    def _on_execution_report(self, route: Route, leg: Leg, message: Message, turn: Turn) -> None:
        connection = self._market.reference.connections[leg.session]
        try:
            check_it_is_this_order(route, connection, message)
            report = read_report(message, connection)
        except InputError as error:
            turn.open_break(BreakKind.UNREADABLE_REPORT, turn.cause, str(error), route.id)
            self._legs.acknowledge(leg, turn)  # whatever it says, the venue has had the leg
            self._legs.reconcile(route, leg, quantity_in(message, tags.CUM_QTY), turn)
            self._legs.doubt(leg, "a report about it could not be read", turn)
            return
        if report.kind in TRADES:
            self.on_trade(route, leg, report, leg.mic, turn)
        elif report.kind is Kind.REJECT or report.standing is Standing.REJECTED:
            self._on_rejected_report(route, leg, message, report, turn)
        else:
            self._on_update(route, leg, message, report, turn)

    def on_trade(self, route: Route, leg: Leg, report: Report, actor: str, turn: Turn) -> None:
        was_live = leg.live
        self._book(route, leg, report, actor, turn)
        while route.early and (amendment := early.next_due(route, leg, was_live, turn)):
            self._book(route, leg, amendment, leg.mic, turn)

    def _book(self, route: Route, leg: Leg, report: Report, actor: str, turn: Turn) -> None:
        if fills.is_repeat(route, leg, report, turn):
            return
        self._legs.acknowledge(leg, turn)
        reclaimable, was_live = route.reclaimable, leg.live
        if report.kind is Kind.FILL:
            self._settle_charge(route, leg, report, turn)
            fills.book_fill(route, leg, report, turn)
            self._legs.reconcile(route, leg, report.cum_quantity, turn)
            # After an amendment, a fill that was overtaken may have an older CumQty.
            if report.cum_quantity and leg.filled > leg.reported and not route.amendments:
                _flag_surplus(leg, leg.reported, turn)
        else:
            if (leg.leg_seq, report.amends) in route.by_exec_id:
                fills.amend(route, leg, report, actor, turn)
            else:
                early.keep(route, leg, report, turn)
            # Whether or not its CumQty counts the change yet, it is at most what has ever traded.
            self._legs.reconcile(route, leg, report.cum_quantity, turn)
        if leg.traded >= leg.quantity:
            self._legs.end(route, leg, Ending.NONE, "", turn)
        elif report.kind is Kind.FILL and report.standing not in (None, Standing.OPEN):
            self._on_terminal(route, leg, report, "", turn)
        elif leg.state is LegState.PENDING:
            self._legs.alive(route, leg, turn)
        if route.reclaimable > reclaimable:
            self._legs.recall_newer(route, leg, turn)
        if not leg.live and report.standing is Standing.OPEN and report.leaves:
            # A fill that comes late, or was overtaken by a later one, says "open" too.
            counted = report.cum_quantity or 0
            latest = was_live and counted >= max(leg.filled, leg.reported - leg.busted)
            if report.kind is not Kind.FILL or latest:
                self._legs.put_down(route, leg, turn)

    def _settle_charge(self, route: Route, leg: Leg, report: Report, turn: Turn) -> None:
        """Learn what the venue charged or, if it does not say, book what we know of its prices."""
        charges, liquidity = self._market.charges, report.liquidity
        if report.charge is None:
            liquidity = liquidity or (
                Liquidity.ADDED if leg.phase is Phase.POST else Liquidity.REMOVED
            )
            report.charge, _ = charges.find(
                leg.mic, route.mandate.instrument, report.price, liquidity
            )
        elif liquidity:
            charges.learn(
                ReportedCharge(leg.mic, route.order.symbol, liquidity, report.charge), turn
            )

    def _on_update(
        self, route: Route, leg: Leg, message: Message, report: Report, turn: Turn
    ) -> None:
        self._legs.acknowledge(leg, turn)
        _note_venue_id(leg, message)
        # Any other may be a repeat, of a report from before a bust.
        current = report.kind is Kind.STATUS or (leg.live and not message.flag(tags.POSS_RESEND))
        self._legs.reconcile(route, leg, report.cum_quantity, turn, current)
        if report.standing is None:
            self._legs.doubt(leg, "a report about it had no OrdStatus that we know", turn)
        elif report.standing is not Standing.OPEN:
            self._on_terminal(route, leg, report, message.text, turn)
        elif leg.live:
            if report.kind is Kind.REPLACED:
                self._on_amended(route, leg, message, turn)
            if leg.live:
                self._legs.alive(route, leg, turn)
        elif report.kind in (Kind.STATUS, Kind.RESTATED) or leg.ending in NEVER_REACHED:
            self._legs.put_down(route, leg, turn)  # any other is an acknowledgement, come late

    def _on_amended(self, route: Route, leg: Leg, message: Message, turn: Turn) -> None:
        if leg.amend_to is None or quantity_in(message, tags.ORDER_QTY) not in (None, leg.amend_to):
            return
        leg.current_id = next(
            name for name in reversed(leg.cl_ord_ids) if "R" in name[len(leg.id) :]
        )
        leg.quantity, leg.amend_to = Quantity(max(leg.amend_to, leg.traded, leg.reported)), None
        if leg.traded >= leg.quantity:
            self._legs.end(route, leg, Ending.NONE, "", turn)

    def _on_terminal(self, route: Route, leg: Leg, report: Report, text: str, turn: Turn) -> None:
        cum_quantity = report.cum_quantity
        if not leg.live:
            turn.close_leg_break(leg, BreakKind.REVIVED_LEG, "the venue has closed it")
            _check_attested(route, leg, cum_quantity, turn)
        elif cum_quantity is None:
            self._legs.doubt(leg, "the venue ended it without saying how much had traded", turn)
        elif report.standing is Standing.FILLED and leg.reported < (leg.amend_to or leg.quantity):
            self._legs.doubt(leg, "the venue calls it filled, for less than its quantity", turn)
        else:
            if cum_quantity < leg.filled:
                _flag_surplus(leg, cum_quantity, turn)
            connection = self._market.reference.connections[leg.session]
            ending = _ending(route, leg, report, connection, turn.now_ns)
            self._legs.end(route, leg, ending, text, turn)

    def _on_rejected_report(
        self, route: Route, leg: Leg, message: Message, report: Report, turn: Turn
    ) -> None:
        reason = message.fields.get(tags.ORD_REJ_REASON)
        self._legs.reconcile(route, leg, report.cum_quantity, turn)
        if reason == _DUPLICATE_ORDER or report.standing not in (None, Standing.REJECTED):
            self._legs.acknowledge(leg, turn)  # so the venue has had it
        if report.kind is Kind.REJECT and not leg.acknowledged and reason != _UNKNOWN_ORDER:
            leg.rejected = True
            _note_venue_id(leg, message)
            turn.save(leg)
        # Some venues answer a question with a plain reject. After a gap we cannot tell which this
        # is, unless it is a resend, and so older than our question.
        whole = leg.continuity is Continuity.WHOLE or message.flag(tags.POSS_DUP_FLAG)
        may_be_an_answer = leg.state is LegState.UNKNOWN and (leg.acknowledged or not whole)
        if report.kind is Kind.STATUS and _confirms_its_reject(leg, message, report):
            self._legs.end(route, leg, Ending.REJECTED, message.text, turn)
        elif report.kind is Kind.STATUS or reason == _UNKNOWN_ORDER:
            self._on_unknown_order(route, leg, turn)
        elif reason == _DUPLICATE_ORDER or message.fields.get(tags.CL_ORD_ID) != leg.id:
            self._legs.doubt(leg, f"a repeat or a request was rejected: {message.text}", turn)
        elif report.standing not in (None, Standing.REJECTED):
            self._legs.doubt(leg, f"a reject says that the order stands: {message.text}", turn)
        elif may_be_an_answer:
            self._on_unknown_order(route, leg, turn)
        else:
            self._on_reject(route, leg, message, turn)

    def _on_reject(self, route: Route, leg: Leg, message: Message, turn: Turn) -> None:
        if not leg.live:
            _check_attested(route, leg, NO_SHARES, turn)
            return
        if leg.resent or leg.continuity is Continuity.RESET:
            self._legs.doubt(leg, "it was rejected, but perhaps not its first transmission", turn)
            return
        self._legs.end(route, leg, Ending.REJECTED, message.text, turn)
        if self._legs.guard.count_reject(leg.session):
            why = f"repeated rejects, the last of them: {message.text or 'no reason given'}"
            latch = Control(ControlKind.BREAKER, leg.session, "guard", "guard", why, turn.now_ns)
            self._market.controls.set(latch, turn)

    def _on_cancel_reject(self, route: Route, leg: Leg, message: Message, turn: Turn) -> None:
        fields = message.fields
        if fields.get(tags.CXL_REJ_REASON) == _TOO_LATE:
            self._legs.acknowledge(leg, turn)  # so the venue has had it
            turn.close_leg_break(leg, BreakKind.REVIVED_LEG, "the venue has closed it")
        if fields.get(tags.CXL_REJ_REASON) == _CANCEL_OF_UNKNOWN_ORDER:
            self._on_unknown_order(route, leg, turn)
        elif fields.get(tags.CXL_REJ_RESPONSE_TO) == _TO_A_REPLACE and leg.amend_to is not None:
            leg.amend_to = None
            turn.save(leg)
            self._legs.withdraw(route, leg, turn)  # and the lower quantity is routed afresh
        else:
            self._legs.doubt(leg, f"its cancel was refused: {message.text or 'too late'}", turn)

    def _on_unknown_order(self, route: Route, leg: Leg, turn: Turn) -> None:
        """Venues also say this of orders that they have finished with, so it rarely proves much."""
        heard_everything = not self._market.sessions[leg.session].row.gap_to and (
            leg.continuity is Continuity.WHOLE
            or (leg.continuity is Continuity.GAP and leg.withheld and not leg.resent)
        )
        if heard_everything and not leg.acknowledged and not leg.reported:
            self._legs.end(route, leg, Ending.NEVER_ARRIVED, "", turn)
        else:
            self._legs.doubt(leg, "the venue does not know it, but may have had it", turn)


def _flag_surplus(leg: Leg, cum_quantity: Quantity, turn: Turn) -> None:
    detail = f"the venue says {plain(cum_quantity)} traded, and we hold {plain(leg.filled)}"
    turn.open_leg_break(leg, BreakKind.SURPLUS_FILL, detail)


def _check_attested(route: Route, leg: Leg, cum_quantity: Quantity | None, turn: Turn) -> None:
    """A closed leg's last report may be older than its fills, but people may have been wrong."""
    attested = any(each.leg_seq == leg.leg_seq for each in route.attestations)
    if attested and cum_quantity is not None and cum_quantity < leg.filled:
        _flag_surplus(leg, cum_quantity, turn)


def _note_venue_id(leg: Leg, message: Message) -> None:
    venue_id = message.fields.get(tags.ORDER_ID, "")
    if venue_id.strip("0").upper() not in _NO_ORDER_ID:
        leg.venue_order_id = venue_id.encode("latin-1")


def _confirms_its_reject(leg: Leg, message: Message, report: Report) -> bool:
    """A venue also calls an unknown order rejected. It means it if it still knows the OrderID."""
    venue_id = message.fields.get(tags.ORDER_ID, "").encode("latin-1")
    return (
        bool(venue_id)
        and venue_id == leg.venue_order_id
        and message.fields.get(tags.ORD_REJ_REASON) not in (_UNKNOWN_ORDER, _DUPLICATE_ORDER)
        and report.cum_quantity == 0
        and leg.rejected
        and not leg.reported
    )


def _ending(route: Route, leg: Leg, report: Report, connection: Connection, now_ns: int) -> Ending:
    if leg.withdrawing or report.standing is Standing.FILLED:
        return Ending.CANCELLED
    if leg.time_in_force is TimeInForce.IOC or leg.phase is Phase.RADAR:
        return Ending.UNFILLED
    closing = route.order.expires_ns is not None and now_ns >= route.order.expires_ns - _CLOSING_NS
    if closing or report.standing is Standing.EXPIRED:
        return Ending.EXPIRED
    expected = connection.cancel_on_disconnect and leg.state is LegState.UNKNOWN
    return Ending.DISCONNECTED if expected else Ending.VENUE_CANCELLED


def _rejects_the_order_itself(leg: Leg, message: Message) -> bool:
    """For a session-level or business reject, which may be of a cancel or a question instead."""
    if (
        leg.acknowledged
        or message.fields.get(tags.REF_MSG_TYPE, types.NEW_ORDER) != types.NEW_ORDER
    ):
        return False
    if (seq := message.number(tags.REF_SEQ_NUM)) is not None:
        return seq == leg.sent_seq
    return tags.REF_MSG_TYPE in message.fields


def check_it_is_this_order(route: Route, connection: Connection, message: Message) -> None:
    if kind_of(message) not in TRADES:
        return
    order, fields = route.order, message.fields
    symbol, side = fields.get(tags.SYMBOL), fields.get(tags.SIDE)
    if symbol and symbol != connection.symbols.get(order.symbol, order.symbol):
        raise InputError(f"it is for {readable(symbol)}, and the order is for {order.symbol}")
    if side and (side in _BUYS) != (order.side is Side.BUY):
        raise InputError(f"its side is {readable(side)}, and the order is a {order.side}")
