"""Standing stops on trading. They are stored, so that a restart does not lift them.

Every shard keeps all of them but the breakers. Any shard may change one, and the later change wins.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from exchange8.domain.core import Audit
from exchange8.domain.operations import ControlKind, SetHalt, scopes_of
from exchange8.domain.restoration import Restoration
from exchange8.domain.routes import Terms
from exchange8.domain.units import SECOND
from exchange8.domain.wire import StopKind
from exchange8.router.core.rows import Control
from exchange8.router.core.siblings import Seat, Shared
from exchange8.router.core.turn import Turn

# The source of a cancel-all, which the other shards hear of as a kill switch that is over already.
CANCEL_ALL = "cancel_all"
_STOPS: dict[ControlKind, StopKind] = {ControlKind.KILL: "kill", ControlKind.HALT: "halt"}
_LONG_BEFORE_NS = 60 * SECOND  # more than nodes' clocks differ by, or a leader lags its feed


def venue_scope(mic: str) -> str:
    return f"venue:{mic}"


class _Version(NamedTuple):
    """The greater is the later. Of two changes at one instant, the one that stops trading wins.

    Both times are sequence numbers that a clock only advances: each is above the last one seen.
    """

    said_ns: int = 0
    changed_ns: int = 0
    active: bool = False


def latest(controls: Iterable[Control]) -> list[Control]:
    """Of the shards' versions of each control, the one that they will all come to."""
    return list({_name(each): each for each in sorted(controls, key=_version)}.values())


class Controls:
    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._versions: dict[tuple[ControlKind, str, str], _Version] = {}
        self._dated_ns: dict[tuple[str, str], int] = {}  # by symbol and feed, of its last word
        # By kind, scope and source: a symbol that two sources halted needs both to resume it.
        self._active: dict[ControlKind, dict[str, dict[str, Control]]] = {
            k: {} for k in ControlKind
        }
        self.resumed_ns: dict[str, int] = {}  # by symbol, when its last halt ended
        self.restoration = Restoration()
        self.halted = self._active[ControlKind.HALT].keys()
        self.latched = self._active[ControlKind.BREAKER].keys()
        self._killed = self._active[ControlKind.KILL]
        self._self_help = self._active[ControlKind.SELF_HELP]

    def killing(self, terms: Terms) -> str | None:
        """The scope of a kill switch that covers this order."""
        if not self._killed:
            return None
        scopes = scopes_of(terms.symbol, terms.account)
        return next((scope for scope in scopes if scope in self._killed), None)

    def holding(self, symbol: str) -> bool:
        """Whether its orders must wait, with their resting legs left as they are."""
        return symbol in self.halted or self.restoration.halted

    def venue_is_killed(self, mic: str) -> bool:
        return bool(self._killed) and venue_scope(mic) in self._killed

    def bypassed(self, now_ns: int) -> list[str]:
        """The venues whose quotes self-help lets us trade through."""
        if not self._self_help:
            return []
        return [control.scope for control in self.expiring() if now_ns < (control.expires_ns or 0)]

    def expiring(self) -> list[Control]:
        return [control for sources in self._self_help.values() for control in sources.values()]

    def sources(self, kind: ControlKind, scope: str) -> list[str]:
        return list(self._active[kind].get(scope, ()))

    def word(self, halt: SetHalt, now_ns: int) -> Control | None:
        """What a source has said, as the next version of its halt. None if that is old news.

        An early time may be an old word's or a wrong clock's. So it is enough to begin a halt,
        and never to end one. It begins none if it is the very word that an operator overruled,
        or if its node heard it long before the last halt ended: then two clocks call it old.
        """
        name = ControlKind.HALT, halt.symbol, halt.source
        known, dated_ns = self._known(name), halt.said_ns
        if dated_ns is None:
            if not (halt.halted or known.active):
                return None
        else:
            last_ns = self._dated_ns.get((halt.symbol, halt.source), 0)
            kept = halt.heard_ns and halt.heard_ns + _LONG_BEFORE_NS < known.changed_ns <= now_ns
            begins = halt.halted and not (known.active or kept)
            if dated_ns == last_ns or (dated_ns < last_ns and not begins):
                return None
        said_ns, why = max(dated_ns or 0, known.said_ns + 1), f"halted by {halt.source}"
        return Control(*name, halt.source, why, now_ns, said_ns=said_ns, dated_ns=dated_ns)

    def note_word(self, halt: Control, turn: Turn) -> None:
        """Keep a source's word though it changes nothing, so that no older one can."""
        known = self._known(_name(halt))
        halt = replace(halt, changed_ns=known.changed_ns, active=known.active)
        self._store(halt, turn)

    def remember(self, control: Control) -> None:
        self._versions[_name(control)] = _version(control)
        if control.said_ns:
            self._dated_ns[control.scope, control.source] = control.dated_ns or control.said_ns
        if control.active:
            self._active[control.kind].setdefault(control.scope, {})[control.source] = control
        elif control.kind is ControlKind.HALT:
            before_ns = self.resumed_ns.get(control.scope, 0)
            self.resumed_ns[control.scope] = max(before_ns, control.changed_ns)

    def set(self, control: Control, turn: Turn) -> None:
        """Setting one again changes nothing, unless it expires: then it is renewed."""
        if control.expires_ns or control.source not in self.sources(control.kind, control.scope):
            self._change(control, turn)
            self._audit(control, control.actor, turn)
            self._announce(control, turn)

    def lift(
        self,
        kind: ControlKind,
        scope: str,
        sources: list[str],
        actor: str,
        turn: Turn,
        word: Control | None = None,
    ) -> bool:
        """Says whether any of these sources had set it. An operator's lift has no `word`."""
        lifted = list(filter(None, (self._drop(kind, scope, source) for source in sources)))
        for control in lifted:
            control.active, control.changed_ns = False, turn.now_ns
            if word:
                control.said_ns, control.dated_ns = word.said_ns, word.dated_ns
            self._change(control, turn)
            self._audit(control, actor, turn)
            self._announce(control, turn)
        return bool(lifted)

    def expire(self, control: Control, turn: Turn) -> None:
        """Each shard does this for itself. A renewal that it has yet to hear of is still later."""
        self._drop(*_name(control))
        control.active, control.changed_ns = False, control.changed_ns + 1
        self.remember(control)
        turn.save(control)
        if self._seat.first:
            self._audit(control, "expiry", turn)
        self._announce(control, turn)

    def cancel_all(self, scope: str, actor: str, turn: Turn) -> None:
        over = Control(ControlKind.KILL, scope, CANCEL_ALL, actor, f"by {actor}", turn.now_ns)
        over.active = False
        if not self._seat.alone:
            self._change(over, turn)
        self._announce(over, turn)

    def is_news(self, control: Control) -> bool:
        return _version(control) > self._known(_name(control))

    def adopt(self, theirs: Control, turn: Turn) -> bool:
        """Take another shard's later word. Says whether it had been in force here."""
        control, was_on = replace(theirs), bool(self._drop(*_name(theirs)))
        is_halt = control.kind is ControlKind.HALT
        ends_unawares = was_on and control.changed_ns < self._known(_name(control)).changed_ns
        if ends_unawares and not control.active:  # that shard never had this halt
            control.changed_ns = turn.now_ns
        self.remember(control)
        turn.save(control)
        if is_halt and control.active == was_on:
            return was_on
        if control.active or was_on or control.source == CANCEL_ALL:
            self._announce(control, turn)
        elif control.kind is ControlKind.KILL and self._seat.first:  # it came and went
            turn.stop("cancel_all", control.scope, True, control.reason, control.changed_ns)
        return was_on

    def _drop(self, kind: ControlKind, scope: str, source: str) -> Control | None:
        sources = self._active[kind].get(scope, {})
        dropped = sources.pop(source, None)
        if not sources:
            self._active[kind].pop(scope, None)
        return dropped

    def _change(self, control: Control, turn: Turn) -> None:
        if self._is_shared(control):
            before_ns = self._known(_name(control)).changed_ns
            control.changed_ns = max(control.changed_ns, before_ns + 1)  # whatever the clocks say
        self._store(control, turn)

    def _known(self, name: tuple[ControlKind, str, str]) -> _Version:
        return self._versions.get(name, _Version())

    def _is_shared(self, control: Control) -> bool:
        return not self._seat.alone and control.kind is not ControlKind.BREAKER

    def _store(self, control: Control, turn: Turn) -> None:
        if self._is_shared(control):
            turn.publish("shard:controls", control.scope, Shared([replace(control)]))
        self.remember(control)
        turn.save(control)

    def _audit(self, control: Control, actor: str, turn: Turn) -> None:
        terms = {
            "source": control.source,
            "reason": control.reason,
            "expires_ns": control.expires_ns,
        }
        before, after = (None, terms) if control.active else (terms, None)
        audit = Audit(actor, _action(control), control.scope, before, after, "warning")
        turn.out.audits.append(audit)

    def _announce(self, control: Control, turn: Turn) -> None:
        if not (self._seat.first or control.kind is ControlKind.BREAKER):
            return
        if control.source == CANCEL_ALL:
            turn.stop("cancel_all", control.scope, True, control.reason, control.changed_ns)
            return
        turn.alert(_action(control), control.scope, control.reason)
        if control.kind in _STOPS:  # a halt lasts until every source has lifted it
            in_force = bool(self.sources(control.kind, control.scope))
            turn.stop(
                _STOPS[control.kind], control.scope, in_force, control.reason, control.changed_ns
            )


def _name(control: Control) -> tuple[ControlKind, str, str]:
    return control.kind, control.scope, control.source


def _version(control: Control) -> _Version:
    return _Version(control.said_ns, control.changed_ns, control.active)


def _action(control: Control) -> str:
    return f"{control.kind}:{'set' if control.active else 'lift'}"
