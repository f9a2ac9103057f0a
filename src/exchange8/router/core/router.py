"""The router's core: it holds the live routes, and hands each input to its rule."""

from collections.abc import Iterable, Mapping

from exchange8.domain.core import Audit, Break, Effects, Key, Reconfigured, Row, TookOver
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.home_book import FromBook
from exchange8.domain.operations import (
    AmendTrade,
    AttestFill,
    CancelAll,
    ControlKind,
    Lift,
    Repair,
    ResolveLeg,
    SetControl,
    Switch,
)
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.reference import Reference
from exchange8.domain.restoration import BREAK, Restoration
from exchange8.domain.routes import (
    Cancel,
    Instructed,
    LegState,
    Place,
    Preview,
    Replace,
    Request,
    Restate,
)
from exchange8.domain.units import SECOND
from exchange8.domain.wire import RefusedView
from exchange8.fix.events import Delivered, SessionEvent
from exchange8.fix.message import Message
from exchange8.fix.session import Session
from exchange8.router.core import home
from exchange8.router.core.answers import Answers
from exchange8.router.core.config_rows import AppliedConfig, config_rows
from exchange8.router.core.guard import Guard
from exchange8.router.core.home_answers import HomeAnswers, orders_filled, orders_reported
from exchange8.router.core.inbound import Inbound, message_of, name_of, orders_in
from exchange8.router.core.legs import Legs
from exchange8.router.core.lifecycle import Lifecycle, condemn
from exchange8.router.core.live_routes import Due, LiveRoutes, order_id_in
from exchange8.router.core.parked import ParkedPage
from exchange8.router.core.repairs import Repairs
from exchange8.router.core.requests import Requests
from exchange8.router.core.route import assemble
from exchange8.router.core.rows import Control, Leg, Placement, ReportedCharge
from exchange8.router.core.siblings import (
    CONTROLS,
    OWNER,
    Confirm,
    Elsewhere,
    ForBook,
    OtherSide,
    PassedCopy,
    Refresh,
    Seat,
    Shared,
)
from exchange8.router.core.survey import Market
from exchange8.router.core.switches import Switches
from exchange8.router.core.turn import BreakKind, Turn
from exchange8.router.core.views import route_view

FromSibling = Shared | Refresh | ForBook | PassedCopy | OtherSide
Input = (
    Request | Instructed | FromBook | Switch | Repair | Due | Reconfigured | Confirm | FromSibling
)
_OPERATORS = {SetControl, Lift, CancelAll}  # the last is kept as a kill switch

# A client retries the moment that we are back, and must not find its venues skipped as down.
_LOGON_GRACE_NS = SECOND


class Router:
    def __init__(
        self, reference: Reference, board: QuoteBoard, sessions: Mapping[str, Session], seat: Seat
    ) -> None:
        self._seat = seat
        self._market = market = Market(reference, board, sessions, seat)
        self._legs = legs = Legs(market, Guard(reference.config.guard, market.controls))
        lifecycle, answers = Lifecycle(market, legs), Answers(market, legs)
        self._routes = routes = LiveRoutes(lifecycle, board.watches[seat.shard])
        self._requests = Requests(market, lifecycle)
        self._switches = Switches(market, routes, legs)
        self._repairs = Repairs(market, routes, legs, answers)
        self._inbound = Inbound(market, routes, legs, answers, self._switches)
        self._home_answers = HomeAnswers(market, routes, legs, answers)
        self._orphans: list[Leg] = []
        self._shared: list[Control] = []  # the other shards', read and not yet followed
        self._applied_version = 0
        self._grace_ends_ns = 0

    def restore(self, rows: Iterable[Row]) -> None:
        rows = list(rows)
        if not rows:
            return
        for row in rows:
            if isinstance(row, Control):
                self._market.controls.remember(row)
            elif isinstance(row, ReportedCharge):
                self._market.charges.remember(row)
            elif isinstance(row, Placement):
                self._market.home.remember(row)
            elif isinstance(row, ParkedPage):
                self._market.home.parked.remember(row)
            elif isinstance(row, Restoration):
                self._market.controls.restoration = row
            elif isinstance(row, AppliedConfig):
                self._applied_version = row.version
            elif isinstance(row, Elsewhere):
                self._routes.elsewhere[row.order_id] = row.shard
            elif isinstance(row, Shared):
                self._shared += row.controls
        routes, self._orphans = assemble(rows, self._seat.shard)
        for route in routes:
            for leg in route.live_legs():
                self._legs.track(route, leg)
            route.retry_ns = 1  # whatever it was waiting for, it looks again at once
            self._routes.touch(route)

    def missing(self, item: Input | SessionEvent) -> Iterable[Key]:
        if type(item) is Refresh:
            return CONTROLS.values()
        if type(item) in _OPERATORS and not self._seat.alone:
            # To come after every change that was committed before it, whatever the clocks say.
            key = CONTROLS.get(getattr(item, "kind", ControlKind.KILL))
            return [key] if key else []
        here = self._routes.by_id
        keys = [Key("order_id", name) for name in _orders_named(item) if name not in here]
        if keys and not self._seat.alone:
            keys += [Key(OWNER, name) for name in self._perhaps_others(item) if name not in here]
        return keys

    def _perhaps_others(self, item: Input | SessionEvent) -> list[str]:
        """The orders for which it matters whether another shard has them, or nobody does."""
        if isinstance(item, FromBook) and self._seat.first:
            return orders_filled(item)
        if isinstance(item, Delivered):
            connection = self._market.reference.connections.get(item.session)
            if connection is None or connection.role == "drop_copy":
                return orders_in(item.message)
        return []

    def apply(self, item: Input | SessionEvent | TookOver, now_ns: int, out: Effects) -> None:
        turn = Turn(now_ns, out)
        self._legs.patience.inputs += 1
        if isinstance(item, Instructed):
            self._on_instruction(item, turn)
        elif isinstance(item, SessionEvent):
            self._inbound.take(item, turn)
        elif isinstance(item, FromBook):
            self._home_answers.take(item, turn)
        elif isinstance(item, Due):
            if route := self._routes.by_id.get(item.order_id):
                self._routes.advance(route, turn, item.insist)
        elif isinstance(item, TookOver):
            self._on_takeover(turn)
        elif isinstance(item, Reconfigured):
            self._apply_config(turn)
        elif isinstance(item, FromSibling):
            self._on_sibling(item, turn)
        elif isinstance(item, Confirm):
            out.reply = self._switches.confirm(item.controls, turn)
        else:
            try:
                out.reply = self._on_command(item, turn)
            except Refusal as refusal:
                out.reply = refusal

    def set_aside(self, item: Input | SessionEvent, why: str, now_ns: int, out: Effects) -> None:
        turn = Turn(now_ns, out, repr(item).encode())
        subject = f"{type(item).__name__}@{now_ns}"
        if isinstance(item, Delivered):
            turn.evidence, subject = item.message.raw, name_of(item.session, item.message)
        names = _orders_named(item)
        turn.open_break(BreakKind.SET_ASIDE, subject, why, names[0] if names else None)
        if isinstance(item, Instructed) and isinstance(item.request, Place | Replace):
            self._refuse(item, Refusal(Code.SET_ASIDE, why), turn)
        if isinstance(item, FromBook):
            self._home_answers.pass_on(item, turn)
        for route in filter(None, map(self._routes.by_id.get, names)):
            route.order.faults += 1
            if (
                isinstance(item, Instructed)
                and isinstance(item.request, Cancel)
                and route.order.live
            ):
                condemn(route.order, item.request.reason, turn)  # nobody is there to ask again
                self._routes.wake([route], turn)
            turn.save(route.order)
            if isinstance(item, Delivered | FromBook):  # we missed it, so it must be said again
                for leg in route.live_legs():
                    self._legs.doubt(leg, "a message about its order was set aside", turn)
            self._routes.touch(route)

    def tick(self, now_ns: int, out: Effects) -> int | None:
        expiry_ns = self._switches.expire(Turn(now_ns, out))
        out.later += map(Due, self._routes.agenda.take_due(now_ns))
        next_ns = min(filter(None, (expiry_ns, self._routes.agenda.next_ns())), default=None)
        self._legs.patience.end_batch(now_ns, now_ns if out.later else next_ns)
        return next_ns

    def evict(self) -> None:
        self._routes.evict()

    def may_resend(self, session: str, message: Message, sent_ns: int, now_ns: int) -> bool:
        return self._inbound.may_resend(session, message, sent_ns, now_ns)

    def _on_command(self, command: Request | Switch | Repair, turn: Turn) -> object:
        if isinstance(command, Place):
            if route := self._routes.by_id.get(command.terms.order_id):
                return self._requests.repeat(route, command.terms)
            route = self._requests.place(command, self._grace_ends_ns, turn)
            self._routes.touch(route)
            return route.receipt.answer
        if isinstance(command, Preview):
            known = self._routes.by_id.get(command.terms.order_id)
            return self._requests.preview(command.terms, known, turn.now_ns)
        if isinstance(command, Switch):
            self._catch_up(turn)
            return self._switches.take(command, turn)
        if isinstance(command, Repair):
            return self._repairs.take(command, turn)
        route = self._routes.named(command.order_id)
        if isinstance(command, Cancel):
            self._requests.cancel(route, command, turn)
        elif isinstance(command, Replace):
            self._requests.replace(route, command, turn)
        else:
            self._requests.report_returned(route, command, turn)
        self._routes.advance(route, turn)
        return route_view(route)

    def _on_sibling(self, item: FromSibling, turn: Turn) -> None:
        if isinstance(item, ForBook):
            self._market.home.deliver(item.command, turn)
        elif isinstance(item, Shared):
            self._switches.share(item.controls, turn)
        elif isinstance(item, Refresh):
            self._catch_up(turn)
        elif isinstance(item, PassedCopy):
            self._inbound.take_copy(item, turn)
        else:
            self._repairs.follow(item, turn)

    def _catch_up(self, turn: Turn) -> None:
        shared, self._shared = self._shared, []
        self._switches.share(shared, turn)

    def _on_instruction(self, item: Instructed, turn: Turn) -> None:
        try:
            if isinstance(request := item.request, Restate):
                route = self._routes.named(request.order_id)
                turn.publish("order:restated", route.id, route_view(route))
            else:
                self._on_command(request, turn)
        except Refusal as refusal:
            self._refuse(item, refusal, turn)

    def _refuse(self, item: Instructed, refusal: Refusal, turn: Turn) -> None:
        """Requests come in order and once, so a route that is not here by now never will be."""
        (name,) = _orders_named(item)
        unplaced = isinstance(item.request, Place) and name not in self._routes.by_id
        has_route = not (unplaced or refusal.code is Code.NOT_FOUND)
        if isinstance(item.request, Replace) or not has_route:
            view = RefusedView(name, has_route, refusal.code, refusal.detail)
            turn.publish("order:refused", name, view)

    def _on_takeover(self, turn: Turn) -> None:
        if not self._seat.alone:
            turn.out.later.append(Refresh())
        self._apply_config(turn)
        if (restoration := self._market.controls.restoration).halted and self._seat.first:
            detail = f"{restoration.why}. Trading is halted: reconcile, and then resume"
            turn.save(Break(BREAK, restoration.mark, detail, turn.now_ns))
        for leg in self._orphans:
            turn.open_break(BreakKind.ORPHAN_LEG, leg.id, "this leg has no parent order", None)
        for route in list(self._routes.by_id.values()):
            route.held_until_ns = turn.now_ns + self._market.reference.pause_timeout_ns
            if route.order.paused_since_ns is not None:
                route.order.paused_since_ns = None
                turn.save(route.order)
            for leg in route.live_legs():
                if leg.session == home.SESSION:  # an outbox loses nothing in a crash
                    continue
                # Unacknowledged legs are swept by cancel. Resting ones are only confirmed.
                leg.withdrawing |= not leg.acknowledged
                self._legs.doubt(leg, "the router restarted", turn)
            self._routes.touch(route)

    def _apply_config(self, turn: Turn) -> None:
        reference, self._grace_ends_ns = self._market.reference, turn.now_ns + _LOGON_GRACE_NS
        if self._applied_version != reference.version:
            turn.save(AppliedConfig("routing", reference.version))
            if self._seat.first:
                turn.out.rows += config_rows(reference.config, reference.version)
            versions = self._applied_version, reference.version
            turn.out.audits.append(Audit("router", "config:apply", "routing", *versions))
            self._applied_version = reference.version
        self._catch_up(turn)
        self._market.home.start(turn)
        for route, leg in self._legs.live[home.SESSION].values():
            if leg.state is LegState.UNKNOWN:  # until its partition answers
                self._market.home.note_silence(route.order.symbol, turn)
        reachable = {*reference.connections, *([home.SESSION] if reference.home_mic else ())}
        for session in sorted(self._legs.live.keys() - reachable):
            for route, leg in self._legs.live[session].values():
                self._legs.doubt(leg, "its connection is no longer configured", turn)
                self._routes.touch(route)


def _orders_named(item: Input | SessionEvent) -> list[str]:
    if isinstance(item, Delivered):
        return orders_in(item.message)
    if isinstance(item, FromBook):
        return orders_reported(item)
    if isinstance(item, PassedCopy):
        return orders_in(message_of(item))
    if isinstance(item, AmendTrade) and item.counterparty:
        return [item.order_id, item.counterparty]
    about = item.request if isinstance(item, Instructed) else item
    if isinstance(about, Place | Preview):
        name = about.terms.order_id
    elif isinstance(about, ResolveLeg | AttestFill):
        name = order_id_in(about.cl_ord_id)
    else:
        name = getattr(about, "order_id", "")
    return [name] if name else []
