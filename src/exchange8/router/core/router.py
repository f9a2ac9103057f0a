"""The router's core: it holds the live routes, and hands each input to its rule."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256

from msgspec import Struct

from exchange8.domain.core import Audit, Effects, Key, Row, TookOver
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import ORDER_ID
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.routes import (
    Cancel,
    Command,
    ControlKind,
    LegState,
    Lift,
    Place,
    Preview,
    Replace,
    ReportReturned,
    SetHalt,
)
from exchange8.domain.units import SECOND
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.events import (
    AskedFor,
    Delivered,
    Dropped,
    LoggedOn,
    Ready,
    SequenceBroken,
    SessionEvent,
)
from exchange8.fix.message import Message
from exchange8.fix.rejects import unsupported_fields
from exchange8.fix.session import Session
from exchange8.router.core.agenda import Agenda
from exchange8.router.core.answers import Answers
from exchange8.router.core.config_rows import AppliedConfig, config_rows
from exchange8.router.core.guard import Guard
from exchange8.router.core.legs import Legs
from exchange8.router.core.lifecycle import Lifecycle
from exchange8.router.core.reference import Reference
from exchange8.router.core.reports import TRADES, kind_of
from exchange8.router.core.requests import Requests
from exchange8.router.core.route import Route, assemble
from exchange8.router.core.rows import Continuity, Control, Leg, ReportedCharge
from exchange8.router.core.survey import Market
from exchange8.router.core.turn import BreakKind, Turn
from exchange8.router.core.views import route_view


class Due(Struct, frozen=True):
    """An order needs another look. As an input of its own, a failure in it harms no other order."""

    order_id: str


Input = Command | Due

_ORDER_ID = re.compile(ORDER_ID)
_ID_TAGS = (tags.CL_ORD_ID, tags.ORIG_CL_ORD_ID, tags.BUSINESS_REJECT_REF_ID)
_ABOUT_LEGS = (types.EXECUTION_REPORT, types.CANCEL_REJECT, types.REJECT, types.BUSINESS_REJECT)
_HALTED = {"2": True, "3": False, "17": False}  # by SecurityTradingStatus
_NEWS = "B"
# A client retries the moment that we are back, and must not find its venues skipped as down.
_LOGON_GRACE_NS = SECOND


class Router:
    def __init__(
        self, reference: Reference, board: QuoteBoard, sessions: Mapping[str, Session]
    ) -> None:
        self._market = market = Market(reference, board, sessions)
        self._legs = Legs(market, Guard(reference.config.guard, market.controls))
        self._lifecycle = Lifecycle(market, self._legs)
        self._answers = Answers(market, self._legs)
        self._requests = Requests(market, self._lifecycle)
        self._agenda = Agenda(board)
        self._routes: dict[str, Route] = {}
        self._touched: dict[str, Route] = {}  # since the last commit, and so perhaps finished
        self._orphans: list[Leg] = []
        self._applied_version = 0
        self._took_over_ns = 0

    def restore(self, rows: Iterable[Row]) -> None:
        rows = list(rows)
        for row in rows:
            if isinstance(row, Control):
                self._market.controls.remember(row)
            elif isinstance(row, ReportedCharge):
                self._market.charges.remember(row)
            elif isinstance(row, AppliedConfig):
                self._applied_version = row.version
        routes, self._orphans = assemble(rows)
        for route in routes:
            self._routes[route.id] = route
            for leg in route.live_legs():
                self._legs.track(route, leg)
            route.retry_ns = 1  # whatever it was waiting for, it looks again at once
            self._touch(route)

    def missing(self, item: Input | SessionEvent) -> Iterable[Key]:
        return [Key("order_id", name) for name in _orders_named(item) if name not in self._routes]

    def apply(self, item: Input | SessionEvent | TookOver, now_ns: int, out: Effects) -> None:
        turn = Turn(now_ns, out)
        if isinstance(item, Delivered):
            self._on_message(item.session, item.message, turn)
        elif isinstance(item, Due):
            if route := self._routes.get(item.order_id):
                self._advance(route, turn)
        elif isinstance(item, TookOver):
            self._on_takeover(turn)
        elif isinstance(item, SessionEvent):
            self._on_session(item, turn)
        else:
            try:
                out.reply = self._on_command(item, turn)
            except Refusal as refusal:
                out.reply = refusal

    def set_aside(self, item: Input | SessionEvent, why: str, now_ns: int, out: Effects) -> None:
        turn = Turn(now_ns, out, repr(item).encode())
        subject = f"{type(item).__name__}@{now_ns}"
        if isinstance(item, Delivered):
            turn.evidence, subject = item.message.raw, _name_of(item.session, item.message)
        names = _orders_named(item)
        turn.open_break(BreakKind.SET_ASIDE, subject, why, names[0] if names else None)
        for route in filter(None, map(self._routes.get, names)):
            route.order.faults += 1
            turn.save(route.order)
            if isinstance(item, Delivered):  # we missed what it said, so the venue must say again
                for leg in route.live_legs():
                    self._legs.doubt(leg, "a message about its order was set aside", turn)
            self._touch(route)

    def tick(self, now_ns: int, out: Effects) -> int | None:
        out.later += map(Due, self._agenda.take_due(now_ns))
        return self._agenda.next_ns()

    def evict(self) -> None:
        for route in self._touched.values():
            if not route.order.live and not route.live_legs():
                del self._routes[route.id]
        self._touched.clear()

    def may_resend(self, session: str, message: Message, sent_ns: int, now_ns: int) -> bool:
        """An old order would trade on an old decision. Cancels and questions never go stale."""
        if message.type not in (types.NEW_ORDER, types.REPLACE):
            return True
        route, leg = self._leg_in(session, message)
        return bool(
            route
            and leg
            and leg.live
            and not leg.withdrawing
            and not route.order.faults
            and route.order.symbol not in self._market.controls.halted
            and now_ns - sent_ns <= self._market.reference.resend_max_age_ns
        )

    def _advance(self, route: Route, turn: Turn) -> None:
        self._lifecycle.advance(route, turn)
        self._touch(route)

    def _touch(self, route: Route) -> None:
        self._touched[route.id] = route
        self._agenda.update(route)

    def _wake(self, routes: Iterable[Route], turn: Turn) -> None:
        turn.out.later += [Due(route.id) for route in routes]

    def _on_command(self, command: Command, turn: Turn) -> object:
        if isinstance(command, Place):
            if route := self._routes.get(command.terms.order_id):
                return self._requests.repeat(route, command.terms)
            route = self._requests.place(command, self._took_over_ns + _LOGON_GRACE_NS, turn)
            self._routes[route.id] = route
            self._touch(route)
            return route.receipt.answer
        if isinstance(command, Preview):
            known = self._routes.get(command.terms.order_id)
            return self._requests.preview(command.terms, known, turn.now_ns)
        if isinstance(command, SetHalt):
            return self._set_halt(command, turn)
        if isinstance(command, Lift):
            return self._lift(command.kind, command.scope, None, command.actor, turn)
        if (route := self._routes.get(command.order_id)) is None:
            raise Refusal(Code.NOT_FOUND, f"there is no order {command.order_id}")
        if isinstance(command, Cancel):
            self._requests.cancel(route, command, turn)
        elif isinstance(command, Replace):
            self._requests.replace(route, command, turn)
        else:
            self._requests.report_returned(route, command, turn)
        self._advance(route, turn)
        return route_view(route)

    def _set_halt(self, halt: SetHalt, turn: Turn) -> bool:
        if halt.symbol not in self._market.reference.instruments:
            return False
        if not halt.halted:
            return self._lift(ControlKind.HALT, halt.symbol, halt.source, halt.source, turn)
        if halt.symbol not in self._market.controls.halted:
            self._market.board.forget(halt.symbol)
        why = f"halted by {halt.source}"
        self._market.controls.set(ControlKind.HALT, halt.symbol, halt.source, why, turn)
        return True

    def _lift(
        self, kind: ControlKind, scope: str, source: str | None, actor: str, turn: Turn
    ) -> bool:
        lifted = self._market.controls.lift(kind, scope, source, actor, turn)
        if lifted and kind is ControlKind.HALT:
            # A feed says only what changes, so what it has said since the halt is still current.
            self._market.board.forget(scope, keep_feeds=True)
        if lifted:
            self._wake_unrouted(turn)
        return lifted

    def _wake_unrouted(self, turn: Turn) -> None:
        self._wake((route for route in self._routes.values() if route.unrouted), turn)

    def _on_takeover(self, turn: Turn) -> None:
        reference, self._took_over_ns = self._market.reference, turn.now_ns
        if self._applied_version != reference.version:
            turn.out.rows += config_rows(reference.config, reference.version)
            change = Audit(
                "router", "config:apply", "routing", self._applied_version, reference.version
            )
            turn.out.audits.append(change)
        for leg in self._orphans:
            turn.open_break(BreakKind.ORPHAN_LEG, leg.id, "this leg has no parent order", None)
        for route in self._routes.values():
            route.held_until_ns = turn.now_ns + reference.pause_timeout_ns
            if route.order.paused_since_ns is not None:
                route.order.paused_since_ns = None
                turn.save(route.order)
            for leg in route.live_legs():
                # Unacknowledged legs are swept by cancel. Resting ones are only confirmed.
                leg.withdrawing |= not leg.acknowledged
                self._legs.doubt(leg, "the router restarted", turn)
            self._touch(route)

    def _on_session(self, event: SessionEvent, turn: Turn) -> None:
        if isinstance(event, AskedFor):
            self._on_asked_for(event, turn)
            return
        for route, leg in list(self._legs.live[event.session].values()):
            if isinstance(event, Dropped):
                self._legs.doubt(leg, "its session went down", turn)
            elif isinstance(event, LoggedOn) and leg.state is LegState.UNKNOWN:
                self._legs.ask_afresh(route, leg, turn)
            elif isinstance(event, SequenceBroken) and event.reset:
                leg.continuity = Continuity.RESET
                self._legs.doubt(leg, "its session's sequence numbers were reset", turn)
            elif isinstance(event, SequenceBroken) and leg.continuity is Continuity.WHOLE:
                leg.continuity = Continuity.GAP
                turn.save(leg)
            self._touch(route)
        if isinstance(event, LoggedOn | Ready | Dropped):
            self._wake_unrouted(turn)

    def _on_asked_for(self, event: AskedFor, turn: Turn) -> None:
        kind = event.message.type
        route, leg = self._leg_in(event.session, event.message)
        if not (route and leg and leg.live and kind in (types.NEW_ORDER, types.REPLACE)):
            return
        if kind == types.NEW_ORDER:
            leg.resent |= event.resent
            leg.withheld |= not event.resent
            turn.save(leg)
        if not event.resent:
            self._legs.doubt(leg, "it was too old to send again", turn)
            self._touch(route)

    def _on_message(self, session: str, message: Message, turn: Turn) -> None:
        if message.type in _ABOUT_LEGS:
            turn.evidence, turn.cause = message.raw, _name_of(session, message)
            route, leg = self._leg_in(session, message)
            if route and leg:
                self._answers.take(route, leg, message, turn)
                self._advance(route, turn)
            elif message.type == types.EXECUTION_REPORT and kind_of(message) in TRADES:
                detail = f"{session} reported a trade on no leg of ours"
                turn.open_break(BreakKind.ORPHAN_FILL, turn.cause, detail, None)
        elif message.type == types.SECURITY_STATUS:
            halted = _HALTED.get(message.fields.get(tags.SECURITY_TRADING_STATUS, ""))
            if halted is not None:
                self._set_halt(SetHalt(message.fields.get(tags.SYMBOL, ""), halted, session), turn)
        elif message.type != _NEWS:
            fields = unsupported_fields(message)
            self._market.sessions[session].send(
                types.BUSINESS_REJECT, fields, turn.now_ns, turn.out
            )

    def _leg_in(self, session: str, message: Message) -> tuple[Route | None, Leg | None]:
        """The leg that a message is about. Only the session that carried a leg speaks for it."""
        for tag in _ID_TAGS:
            cl_ord_id = message.fields.get(tag, "")
            route = self._routes.get(cl_ord_id.partition("-")[0])
            if route and (leg := route.leg_known_as(cl_ord_id)) and leg.session == session:
                return route, leg
        if seq := message.number(tags.REF_SEQ_NUM):
            for route, leg in self._legs.live[session].values():
                if leg.sent_seq == seq and leg.continuity is not Continuity.RESET:
                    return route, leg
        return None, None


def _orders_named(item: Input | SessionEvent) -> list[str]:
    if isinstance(item, Delivered):
        names = (item.message.fields.get(tag, "").partition("-")[0] for tag in _ID_TAGS)
        return [name for name in dict.fromkeys(names) if _ORDER_ID.match(name)]
    if isinstance(item, Place | Preview):
        return [item.terms.order_id] if item.terms.order_id else []
    return [item.order_id] if isinstance(item, Cancel | Replace | ReportReturned | Due) else []


def _name_of(session: str, message: Message) -> str:
    """The same for every transmission of one report, so that its break opens once."""
    fields = message.fields
    if tags.EXEC_ID not in fields:
        return f"{session}/{sha256(message.raw).hexdigest()[:16]}"
    identity = f"{fields.get(tags.CL_ORD_ID, '')[:80]}/{fields[tags.EXEC_ID][:80]}"
    return f"{session}/{identity.encode('unicode_escape').decode()}"
