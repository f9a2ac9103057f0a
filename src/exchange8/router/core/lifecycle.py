"""A parent order's life: its attempts, replacement, expiry and end."""

from exchange8.domain.orders import BROKERS_PREFIX, TimeInForce
from exchange8.domain.routes import AUCTION_GRACE_NS, LegState, Phase, RouteState
from exchange8.domain.units import NO_SHARES, Quantity
from exchange8.router.core import fills
from exchange8.router.core.legs import Legs
from exchange8.router.core.phases import HAND_BACK, Phases
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Ending, Order, RouteEnd
from exchange8.router.core.survey import Market, token_of, venues_for
from exchange8.router.core.turn import Turn
from exchange8.router.core.views import killed_view, order_view, replaced_view


class Lifecycle:
    def __init__(self, market: Market, legs: Legs) -> None:
        self._market = market
        self._legs = legs
        self.phases = Phases(market, legs)

    def advance(self, route: Route, turn: Turn) -> None:
        """Do all that the order can do now. Calling it again, at any time, is harmless."""
        order = route.order
        route.retry_ns, route.awaits_quote, route.patient_until_ns = None, False, 0
        controls = self._market.controls
        if order.live and controls.killing(route.receipt.terms):
            condemn(order, "kill_switch", turn)
        for leg in route.live_legs():
            if order.state is RouteState.CANCELLING or controls.venue_is_killed(leg.mic):
                self._legs.withdraw(route, leg, turn)
            self._legs.attend(route, leg, turn)
        if not order.live:
            return
        for leg in route.legs:
            if leg.shortfall:
                leg.kept = Quantity(
                    leg.traded + leg.outstanding + min(leg.shortfall, route.unrouted)
                )
                turn.save(leg)
        if route.reclaimable:
            fills.reclaim(route, turn)
        if order.state is RouteState.REPLACING:
            self._replace(route, turn)
        if order.state is not RouteState.CANCELLING and _day_is_over(route, turn.now_ns):
            self._expire(route, turn)
        elif order.state is RouteState.WORKING and route.unrouted:
            self._route(route, turn)
        if order.live and not route.outstanding:
            if not route.unrouted:
                self.finish(route, RouteState.FILLED, turn)
            elif order.state is RouteState.CANCELLING:
                self.finish(route, RouteState.KILLED, turn)

    def begin_attempt(self, route: Route, starts_ns: int, turn: Turn) -> None:
        order = route.order
        day = self._market.reference.trading_day(route.mandate.instrument, starts_ns)
        auction = order.time_in_force.is_auction
        order.attempt += 1
        order.phase = Phase.RADAR if route.mandate.strategy else Phase.DIRECT
        order.paused_since_ns, order.walk = None, ()
        order.starts_ns = starts_ns if day is None or auction else max(starts_ns, day.open_ns)
        order.expires_ns = day and day.close_ns + auction * AUCTION_GRACE_NS
        turn.save(order)

    def kill(self, route: Route, reason: str, turn: Turn) -> None:
        """Withdraw every live leg. The order ends when they have."""
        condemn(route.order, reason, turn)
        self._withdraw_all(route, turn)
        self.insist(route, turn)

    def insist(self, route: Route, turn: Turn) -> None:
        """Cancel again the legs that we had given up asking about."""
        for leg in route.live_legs():
            if leg.withdrawing and leg.deadline_ns is None:
                self._legs.ask_afresh(route, leg, turn)

    def finish(self, route: Route, state: RouteState, turn: Turn) -> None:
        order = route.order
        order.returned = route.unrouted if state is RouteState.RETURNED else NO_SHARES
        order.state, order.handed_back = state, order.handed_back or state is RouteState.RETURNED
        order.phase = Phase.KILLED if state is RouteState.KILLED else Phase.COMPLETE
        order.reason = order.reason if state is RouteState.KILLED else ""
        order.new_quantity = order.new_limit_price = order.paused_since_ns = None
        turn.save(order)
        if not order.order_id.startswith(BROKERS_PREFIX) and _end_is_untold(route, turn.now_ns):
            turn.save(RouteEnd(route.id, state, order.reason, turn.now_ns))
        view = killed_view if state is RouteState.KILLED else order_view
        turn.publish(f"order:{state}", route.id, view(route))

    def _route(self, route: Route, turn: Turn) -> None:
        order, now_ns = route.order, turn.now_ns
        if order.faults:
            if not route.outstanding:
                self.kill(route, "set_aside", turn)
        elif now_ns < order.starts_ns:
            route.retry_ns = order.starts_ns
        elif self._market.controls.holding(order.symbol):
            if order.time_in_force is TimeInForce.IOC:
                self.kill(route, "halted", turn)
            elif order.paused_since_ns is not None:  # a halt is no fault of the quotes
                order.paused_since_ns = None
                turn.save(order)
        elif now_ns < route.held_until_ns and not self._all_sessions_up(route):
            route.retry_ns = route.held_until_ns
        elif (stop := self.phases.work(route, turn)) == HAND_BACK:
            self.finish(route, RouteState.RETURNED, turn)
        elif stop:
            self.kill(route, stop, turn)

    def _expire(self, route: Route, turn: Turn) -> None:
        if route.order.time_in_force is not TimeInForce.GTC:
            self.kill(route, "expired", turn)
            return
        self._withdraw_all(route, turn)
        reference, instrument = self._market.reference, route.mandate.instrument
        slept_through = reference.trading_day(instrument, turn.now_ns)  # if we were down overnight
        already_open = slept_through and (route.order.expires_ns or 0) < slept_through.open_ns
        opens_ns = reference.calendar(instrument).next_open_ns(turn.now_ns)
        self.begin_attempt(route, turn.now_ns if already_open else opens_ns, turn)
        route.retry_ns = route.order.starts_ns

    def _replace(self, route: Route, turn: Turn) -> None:
        order = route.order
        quantity = max(order.new_quantity or order.quantity, order.filled + order.busted)
        price = order.new_limit_price or order.limit_price
        only_lower = price == order.limit_price and quantity <= order.quantity
        too_many = order.quantity - route.unrouted - quantity  # out on legs, that is
        if too_many > 0 or not only_lower:
            if only_lower and self._amend_in_place(route, too_many, turn):
                return
            self._withdraw_all(route, turn)
            if too_many > 0 or route.live_legs():
                return
        order.quantity, order.limit_price = Quantity(quantity), price
        order.state, order.new_quantity, order.new_limit_price = RouteState.WORKING, None, None
        turn.save(order)
        if not only_lower and not _day_is_over(route, turn.now_ns):
            self.begin_attempt(route, max(turn.now_ns, order.starts_ns), turn)
        kept = only_lower and any(not leg.withdrawing for leg in route.live_legs())
        turn.publish("order:replaced", route.id, replaced_view(route, kept))

    def _amend_in_place(self, route: Route, too_many: int, turn: Turn) -> bool:
        """Take the shares off one resting leg, which keeps its place in the venue's queue."""
        live, lot = route.live_legs(), route.mandate.instrument.lot
        if any(leg.amend_to is not None for leg in live):
            return True
        for leg in live:
            rests = leg.phase in (Phase.POST, Phase.DIRECT) and leg.phase is route.order.phase
            stays_in_lots = too_many % lot == 0 or leg.quantity % lot != 0
            if (
                rests
                and stays_in_lots
                and leg.time_in_force is not TimeInForce.IOC
                and not leg.withdrawing
                and too_many < leg.outstanding
                and (option := venues_for(route))
            ):
                if leg.state is LegState.PENDING:
                    return True  # its acknowledgement, or its timeout, brings us back here
                if leg.state is LegState.WORKING and self._legs.can_amend(leg):
                    token = token_of(route, option, leg.mic)
                    self._legs.amend(route, leg, Quantity(leg.quantity - too_many), token, turn)
                    return True
        return False

    def _withdraw_all(self, route: Route, turn: Turn) -> None:
        for leg in route.live_legs():
            self._legs.withdraw(route, leg, turn)

    def _all_sessions_up(self, route: Route) -> bool:
        market, mandate = self._market, route.mandate
        connections = market.reference.connections_for(mandate.broker, route.order.symbol)
        return all(
            market.sessions[connections[token.mic].name].takes_orders
            for token in mandate.tokens
            if token.mic in connections
        )


def condemn(order: Order, reason: str, turn: Turn) -> None:
    """From here on the order only withdraws its legs."""
    if order.state is not RouteState.CANCELLING:
        order.state, order.reason = RouteState.CANCELLING, reason
        order.new_quantity = order.new_limit_price = order.expires_ns = None
        turn.save(order)


def _end_is_untold(route: Route, now_ns: int) -> bool:
    """Most end as they begin, or are filled by a trade, and those rows have the time already."""
    order = route.order
    if order.state is RouteState.RETURNED or order.created_ns == now_ns:
        return False
    traded_now = bool(route.trades) and route.trades[-1].booked_ns == now_ns
    return order.state is RouteState.KILLED or not traded_now


def _day_is_over(route: Route, now_ns: int) -> bool:
    """By our calendar, or because a venue has expired one of this attempt's legs."""
    order = route.order
    if order.expires_ns is not None and order.expires_ns <= now_ns:
        return True
    return any(leg.ending is Ending.EXPIRED and leg.attempt == order.attempt for leg in route.legs)
