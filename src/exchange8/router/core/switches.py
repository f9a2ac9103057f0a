"""Kill switches, halts, self-help and cancel-all.

A switch only records itself and wakes the orders. Each then obeys as an input of its own, so no
order that fails can stop the switch, and a crash in between loses nothing.
"""

from collections.abc import Container, Iterable

from exchange8.domain.core import Audit
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import (
    ENVIRONMENT,
    OPERATOR,
    CancelAll,
    ControlKind,
    Lift,
    SetControl,
    SetHalt,
    Switch,
    scopes_of,
)
from exchange8.router.core.controls import CANCEL_ALL, latest, venue_scope
from exchange8.router.core.legs import Legs
from exchange8.router.core.lifecycle import condemn
from exchange8.router.core.live_routes import LiveRoutes
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Control
from exchange8.router.core.survey import Market
from exchange8.router.core.turn import Turn

_PREFIXES = {ControlKind.HALT: "symbol:", ControlKind.SELF_HELP: "venue:"}


class Switches:
    def __init__(self, market: Market, routes: LiveRoutes, legs: Legs) -> None:
        self._market = market
        self._controls = market.controls
        self._routes = routes
        self._legs = legs
        self._reached: dict[tuple[str, str, str], int] = {}  # until a caller comes to confirm it

    def take(self, command: Switch, turn: Turn) -> int:
        """Returns how many live orders it reaches."""
        if isinstance(command, SetHalt):
            self.hear_halt(command, turn)
        elif isinstance(command, Lift):
            self._lift_for_operator(command, turn)
        elif isinstance(command, CancelAll):
            return self._cancel_all(command, turn)
        else:
            return self._set_for_operator(command, turn)
        return 0

    def hear_halt(self, halt: SetHalt, turn: Turn) -> None:
        kind, symbol, source = ControlKind.HALT, halt.symbol, halt.source
        if (word := self._controls.word(halt, turn.now_ns)) is None:
            return
        if halt.halted == (source in self._controls.sources(kind, symbol)):
            self._controls.note_word(word, turn)
        elif not halt.halted:
            self._lift(kind, symbol, [source], source, turn, word)
        elif symbol in self._market.reference.instruments:
            self._set(word, turn)

    def share(self, controls: Iterable[Control], turn: Turn) -> None:
        """Follow the other shards, wherever they are ahead."""
        if news := latest(filter(self._controls.is_news, controls)):
            for control in news:
                reached = self._adopt(control, turn)
                if control.source in (OPERATOR, CANCEL_ALL):
                    self._reached[control.kind, control.scope, control.source] = reached
            self._routes.wake_unrouted(turn)

    def confirm(self, controls: list[Control], turn: Turn) -> int:
        """The outbox may have been quicker than the caller, and the orders gone already."""
        self.share(controls, turn)
        total = 0
        for control in controls:
            reached = self._reached.pop((control.kind, control.scope, control.source), None)
            if reached is None and control.active and control.source == OPERATOR:  # a repeat
                again = self._covered(_PREFIXES.get(control.kind, "") + control.scope)
                self._routes.wake(again, turn, insist=True)
                reached = len(again)
            total += reached or 0
        return total

    def _adopt(self, control: Control, turn: Turn) -> int:
        kind, scope = control.kind, control.scope
        was_halted, was_on = scope in self._controls.halted, self._controls.adopt(control, turn)
        if kind is ControlKind.HALT and (control.active or was_on):
            if not (control.active and was_halted):
                self._market.board.forget(scope, keep_feeds=not control.active)
            self._market.home.catch_up(scope, turn)
        if kind is ControlKind.KILL and not control.active:
            reached = self._make_up_for(scope, control.source, turn)
            return 0 if was_on else len(reached)
        if not (control.active and control.source == OPERATOR):
            return 0
        reached = self._covered(_PREFIXES.get(kind, "") + scope)
        self._routes.wake(reached, turn, insist=True)
        return len(reached)

    def _make_up_for(self, scope: str, source: str, turn: Turn) -> list[Route]:
        """A kill switch is over, perhaps before this shard knew of it or its orders had a turn."""
        reached = self._covered(scope)
        for route in reached:
            self._obey(scope, source, route, turn)
        self._routes.wake(reached, turn, insist=True)
        return reached

    def _obey(self, scope: str, source: str, route: Route, turn: Turn) -> None:
        if source == CANCEL_ALL:
            condemn(route.order, "cancel_all", turn)
        elif scope in scopes_of(route.order.symbol, route.receipt.terms.account):
            condemn(route.order, "kill_switch", turn)
        else:
            for leg in route.live_legs():
                if scope == venue_scope(leg.mic):
                    self._legs.withdraw(route, leg, turn)

    def expire(self, turn: Turn) -> int | None:
        """End self-help that has run out, and say when the next does."""
        if not (expiring := self._controls.expiring()):
            return None
        for control in expiring:
            if (control.expires_ns or 0) <= turn.now_ns:
                self._controls.expire(control, turn)
                self._routes.wake_unrouted(turn)
        return min((c.expires_ns for c in self._controls.expiring() if c.expires_ns), default=None)

    def _set_for_operator(self, command: SetControl, turn: Turn) -> int:
        kind, scope = command.kind, command.scope
        if kind is ControlKind.BREAKER:
            raise Refusal(
                Code.REQUEST_INVALID, "only rejects latch a breaker; disable the connection"
            )
        if (kind is ControlKind.SELF_HELP) != (command.lasts_ns is not None):
            raise Refusal(
                Code.REQUEST_INVALID, "minutes: self-help needs them, and only it expires"
            )
        reached = self._within(_PREFIXES.get(kind, "") + scope)
        expires_ns = command.lasts_ns and turn.now_ns + command.lasts_ns
        self._set(
            Control(kind, scope, OPERATOR, command.actor, command.reason, turn.now_ns, expires_ns),
            turn,
        )
        self._routes.wake(reached, turn, insist=True)
        self._routes.wake_unrouted(turn)
        return len(reached)

    def _lift_for_operator(self, command: Lift, turn: Turn) -> None:
        kind, scope = command.kind, command.scope
        sources = self._controls.sources(kind, scope)
        if not sources:
            raise Refusal(Code.NOT_FOUND, f"no {kind} is in force on {scope}")
        if kind is ControlKind.HALT and not command.force:
            if OPERATOR not in sources:
                why = f"{scope} was halted by {', '.join(sources)}; force it only if it has resumed"
                raise Refusal(Code.CONFLICT, why)
            sources = [OPERATOR]
        self._lift(kind, scope, sources, command.actor, turn)

    def _cancel_all(self, command: CancelAll, turn: Turn) -> int:
        reached = self._within(command.scope)
        for route in reached:
            condemn(route.order, "cancel_all", turn)
        turn.out.audits.append(
            Audit(command.actor, "cancel_all", command.scope, None, len(reached), "warning")
        )
        self._controls.cancel_all(command.scope, command.actor, turn)
        self._routes.wake(reached, turn, insist=True)
        return len(reached)

    def _set(self, control: Control, turn: Turn) -> None:
        if control.kind is ControlKind.HALT and control.scope not in self._controls.halted:
            self._market.board.forget(control.scope)
        self._controls.set(control, turn)
        if control.kind is ControlKind.HALT:
            self._market.home.catch_up(control.scope, turn)

    def _lift(
        self,
        kind: ControlKind,
        scope: str,
        sources: list[str],
        actor: str,
        turn: Turn,
        word: Control | None = None,
    ) -> None:
        if self._controls.lift(kind, scope, sources, actor, turn, word):
            if kind is ControlKind.HALT:
                # A feed says only what changes, so what it has said since the halt is current.
                self._market.board.forget(scope, keep_feeds=True)
                self._market.home.catch_up(scope, turn)
            elif kind is ControlKind.KILL:
                self._make_up_for(scope, OPERATOR, turn)
            self._routes.wake_unrouted(turn)

    def _covered(self, scope: str) -> list[Route]:
        return [
            route
            for route in self._routes.by_id.values()
            if route.order.live
            and (
                scope in scopes_of(route.order.symbol, route.receipt.terms.account)
                or any(scope == venue_scope(leg.mic) for leg in route.live_legs())
            )
        ]

    def _within(self, scope: str) -> list[Route]:
        """A misspelt scope is refused: a kill switch that silently covers nothing is the worst."""
        reference, reached = self._market.reference, self._covered(scope)
        level, _, name = scope.partition(":")
        known: dict[str, Container[str]] = {
            "venue": reference.venues,
            "symbol": reference.instruments,
            "account": [name],
        }
        if level not in known and scope != ENVIRONMENT:
            why = f"scope: give {ENVIRONMENT}, venue:MIC, symbol:SYMBOL or account:NAME"
            raise Refusal(Code.REQUEST_INVALID, why)
        if not (scope == ENVIRONMENT or reached or (name and name in known[level])):
            raise Refusal(Code.NOT_FOUND, f"{name!r} is not a configured {level}")
        return reached
