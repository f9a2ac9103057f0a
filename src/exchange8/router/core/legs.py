"""Our side of a leg's life: sending it, withdrawing it, and asking until the venue answers.

Nothing here frees a share on silence. Only `end` does, and it takes evidence.
"""

from collections import defaultdict

from exchange8.domain.config import Connection, Token
from exchange8.domain.home_book import Amend, Ask, Away, Withdraw
from exchange8.domain.orders import TimeInForce
from exchange8.domain.routes import LegState
from exchange8.domain.units import Quantity, plain
from exchange8.fix import message_types as types
from exchange8.fix.message import Field
from exchange8.router.core import home, messages
from exchange8.router.core.decisions import PlannedLeg
from exchange8.router.core.guard import Guard
from exchange8.router.core.leg_states import Event, after
from exchange8.router.core.patience import Patience
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Ending, Leg
from exchange8.router.core.survey import Market
from exchange8.router.core.turn import BreakKind, Turn

MOST_ASKS = 3  # unanswered, before it is a break


class Legs:
    def __init__(self, market: Market, guard: Guard) -> None:
        self._market = market
        self.guard = guard
        self.patience = Patience(market.reference.ack_timeout_ns)
        # By session, then by ClOrdID.
        self.live: dict[str, dict[str, tuple[Route, Leg]]] = defaultdict(dict)
        self.unacknowledged: dict[str, set[str]] = defaultdict(set)

    def track(self, route: Route, leg: Leg) -> None:
        self.live[leg.session][leg.id] = route, leg
        if not leg.acknowledged:
            self.unacknowledged[leg.session].add(leg.id)

    def send(
        self, route: Route, planned: PlannedLeg, token: Token, connection: Connection, turn: Turn
    ) -> Leg:
        leg = self._new_leg(route, planned, connection.name, turn)
        fields = messages.new_order(route, leg, token, connection)
        leg.sent_seq = self._say(leg, types.NEW_ORDER, fields, turn)
        return leg

    def send_home(self, route: Route, planned: PlannedLeg, away: Away, turn: Turn) -> Leg:
        leg = self._new_leg(route, planned, home.SESSION, turn)
        self._market.home.enter(route, leg, away, turn)
        return leg

    def can_amend(self, leg: Leg) -> bool:
        """At home an amendment may have to wait, but no longer than a cancel would."""
        return leg.session == home.SESSION or self._market.sessions[leg.session].takes_orders

    def _new_leg(self, route: Route, planned: PlannedLeg, session: str, turn: Turn) -> Leg:
        order = route.order
        leg_seq = len(route.legs) + 1
        cl_ord_id = self._market.next_leg_id(route)
        leg = Leg(
            order.order_id,
            leg_seq,
            order.attempt,
            order.decisions,
            order.phase,
            planned.mic,
            session,
            planned.price,
            planned.quantity,
            planned.time_in_force,
            turn.now_ns,
            (cl_ord_id,),
            cl_ord_id,
        )
        route.legs.append(leg)
        self.track(route, leg)
        self._await_answer(leg, turn)
        return leg

    def withdraw(self, route: Route, leg: Leg, turn: Turn) -> None:
        """Cancel it, now or as soon as its session is back."""
        if leg.live and not leg.withdrawing:
            leg.withdrawing, leg.asks = True, 0
            self._ask(route, leg, turn)

    def recall_newer(self, route: Route, leg: Leg, turn: Turn) -> None:
        """This closed leg traded more than we knew, and those shares have been routed again."""
        for newer in route.legs[leg.leg_seq :]:
            self.withdraw(route, newer, turn)

    def put_down(self, route: Route, leg: Leg, turn: Turn) -> None:
        """The venue has a leg open that we have closed. It stays closed, and is cancelled there."""
        if BreakKind.REVIVED_LEG not in leg.open_breaks:
            detail = f"{leg.mic} says that it is still open, and has been asked to cancel it"
            turn.open_leg_break(leg, BreakKind.REVIVED_LEG, detail)
            if leg.session in self._market.sessions:
                self._cancel(route, leg, turn)

    def amend(self, route: Route, leg: Leg, quantity: Quantity, token: Token, turn: Turn) -> None:
        leg.amend_to = quantity
        if leg.session == home.SESSION:
            self._market.home.tell(Amend(route.order.symbol, leg.id, quantity), turn)
        else:
            self._new_request_id(leg, "R")
            connection = self._market.reference.connections[leg.session]
            fields = messages.amendment(route, leg, quantity, token, connection, turn.now_ns)
            self._say(leg, types.REPLACE, fields, turn)
        self._await_answer(leg, turn)

    def attend(self, route: Route, leg: Leg, turn: Turn) -> None:
        """Do whatever is due for a live leg."""
        overdue = leg.deadline_ns is not None and leg.deadline_ns <= turn.now_ns
        if overdue and not self.patience.puts_off(route, leg, turn.now_ns):
            if leg.session == home.SESSION:
                self._market.home.note_silence(route.order.symbol, turn)
            self.doubt(leg, "the venue has not answered", turn)
            self._ask(route, leg, turn)
        if leg.rest_until_ns is not None and leg.rest_until_ns <= turn.now_ns:
            leg.rest_until_ns = None
            turn.save(leg)
            self.withdraw(route, leg, turn)

    def doubt(self, leg: Leg, why: str, turn: Turn) -> None:
        """We no longer know what this leg is doing. It keeps its shares until we do."""
        if not leg.live:
            return
        if leg.state is not LegState.UNKNOWN:
            leg.state, leg.note = after(leg.state, Event.DOUBT), why
        # We cannot tell which quantity stands, so neither shall. The home book's answer says which.
        if leg.amend_to is not None and leg.session != home.SESSION:
            leg.withdrawing = True
        if leg.deadline_ns is None and BreakKind.UNKNOWN_LEG not in leg.open_breaks:
            self._await_answer(leg, turn)
        turn.save(leg)

    def ask_afresh(self, route: Route, leg: Leg, turn: Turn) -> None:
        leg.asks = 0
        self._ask(route, leg, turn)

    def repeat_at_home(self, route: Route, leg: Leg, turn: Turn) -> bool:
        """Its book has moved, and was told nothing meanwhile. Says whether it had a request."""
        if leg.amend_to is not None and not leg.withdrawing:
            self._market.home.tell(Amend(route.order.symbol, leg.id, leg.amend_to), turn)
            leg.asks = 0
            self._await_answer(leg, turn)
        elif leg.withdrawing or leg.state is LegState.UNKNOWN:
            self.ask_afresh(route, leg, turn)
        else:
            return False
        return True

    def acknowledge(self, leg: Leg, turn: Turn, by_copy: bool = False) -> None:
        if not leg.acknowledged:
            leg.acknowledged = True
            self.unacknowledged[leg.session].discard(leg.id)
            if not by_copy:
                self.guard.count_accepted(leg.session)
            turn.save(leg)

    def alive(self, route: Route, leg: Leg, turn: Turn) -> None:
        """The venue says that the leg is open."""
        was_unknown = leg.state is LegState.UNKNOWN
        immediate = leg.time_in_force is TimeInForce.IOC
        if was_unknown and (leg.withdrawing or immediate):
            leg.withdrawing = True  # an IOC that is still open has outstayed its welcome
            if leg.asks < MOST_ASKS:
                leg.state = after(leg.state, Event.ALIVE)
                self._ask(route, leg, turn, by_cancel=True)
        else:
            leg.state = after(leg.state, Event.ALIVE)
            if not (leg.withdrawing or immediate or leg.amend_to is not None):
                leg.deadline_ns, leg.asks, leg.note = None, 0, ""
                turn.close_leg_break(leg, BreakKind.UNKNOWN_LEG, "the venue says that it is open")
        turn.save(leg)

    def end(self, route: Route, leg: Leg, ending: Ending, note: str, turn: Turn) -> None:
        """Close a live leg, freeing only what the venue has not said was traded."""
        if not leg.live:
            return
        if route.copies:
            self.reconcile(route, leg, Quantity(route.copied(leg)), turn)
        leg.kept = min(leg.reported, leg.quantity)
        filled = max(leg.traded, leg.kept) >= leg.quantity
        leg.state = after(leg.state, Event.FILLED if filled else Event.ENDED)
        leg.ending, leg.note = (Ending.NONE, "") if filled else (ending, note)
        leg.deadline_ns = leg.rest_until_ns = leg.amend_to = None
        del self.live[leg.session][leg.id]
        self.unacknowledged[leg.session].discard(leg.id)
        self._market.claims.leg_ended(leg, turn.now_ns + self._market.reference.claim_ns)
        turn.close_leg_break(leg, BreakKind.UNKNOWN_LEG, f"the leg is {leg.state}")
        turn.save(leg)

    def reconcile(
        self,
        route: Route,
        leg: Leg,
        cum_quantity: Quantity | None,
        turn: Turn,
        current: bool = False,
    ) -> None:
        """Compare the venue's CumQty with the fills that we hold.

        CumQty is net of busts, but only a `current` one is sure to be net of all that we have had.
        """
        ever_traded = (cum_quantity or 0) + (leg.busted if current else 0)
        if cum_quantity is not None and ever_traded > leg.reported:
            leg.reported = Quantity(ever_traded)
            if leg.shortfall > route.unrouted:
                self.recall_newer(route, leg, turn)
            turn.save(leg)
        if leg.reported > leg.traded:
            detail = f"the venue says {plain(leg.reported)} traded, and we hold {plain(leg.traded)}"
            turn.open_leg_break(leg, BreakKind.MISSING_FILL, detail)
        else:
            turn.close_leg_break(leg, BreakKind.MISSING_FILL, "the missing fills came")

    def _ask(self, route: Route, leg: Leg, turn: Turn, by_cancel: bool = False) -> None:
        """A refused cancel carries no CumQty, so cancels and status requests take turns."""
        if leg.asks >= MOST_ASKS:
            leg.deadline_ns = None
            detail = f"{leg.mic} has not said what became of {plain(leg.outstanding)} shares"
            turn.open_leg_break(leg, BreakKind.UNKNOWN_LEG, f"{detail}: {leg.note}")
            turn.save(leg)
            return
        connection = self._market.reference.connections.get(leg.session)
        if leg.session == home.SESSION:
            if leg.withdrawing:
                leg.state = after(leg.state, Event.CANCEL_SENT)
            question = Withdraw if leg.withdrawing else Ask
            self._market.home.tell(question(route.order.symbol, leg.id), turn)
        elif connection is None or not self._market.sessions[leg.session].logged_on:
            self.doubt(leg, "its session is down", turn)
        elif by_cancel or not connection.status_requests or (leg.withdrawing and leg.asks % 2 == 0):
            leg.state, leg.withdrawing = after(leg.state, Event.CANCEL_SENT), True
            self._cancel(route, leg, turn)
        else:
            self._say(
                leg, types.STATUS_REQUEST, messages.status_request(route, leg, connection), turn
            )
        leg.asks += 1
        self._await_answer(leg, turn)

    def _cancel(self, route: Route, leg: Leg, turn: Turn) -> None:
        self._new_request_id(leg, "C")
        connection = self._market.reference.connections[leg.session]
        self._say(leg, types.CANCEL, messages.cancel(route, leg, connection, turn.now_ns), turn)

    def _new_request_id(self, leg: Leg, letter: str) -> None:
        restoration = self._market.controls.restoration
        mark = restoration.mark if leg.sent_ns < restoration.since_ns else ""
        leg.cl_ord_ids += (f"{leg.id}{letter}{mark}{len(leg.cl_ord_ids)}",)

    def _say(self, leg: Leg, kind: str, fields: list[Field], turn: Turn) -> int:
        if kind != types.NEW_ORDER:  # which has already waited its turn
            connection = self._market.reference.connections[leg.session]
            self.guard.throttle.go_first(connection, turn.now_ns)
        return self._market.sessions[leg.session].send(kind, fields, turn.now_ns, turn.out)

    def _await_answer(self, leg: Leg, turn: Turn) -> None:
        leg.deadline_ns = turn.now_ns + self._market.reference.ack_timeout_ns
        turn.save(leg)
