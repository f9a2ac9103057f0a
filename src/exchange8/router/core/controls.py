"""Standing stops on trading. They are stored, so that a restart does not lift them."""

from exchange8.domain.core import Audit
from exchange8.domain.routes import ControlKind
from exchange8.router.core.rows import Control
from exchange8.router.core.turn import Turn


class Controls:
    def __init__(self) -> None:
        # By kind, scope and source: a symbol that two sources halted needs both to resume it.
        self._active: dict[ControlKind, dict[str, dict[str, Control]]] = {
            k: {} for k in ControlKind
        }
        self.resumed_ns: dict[str, int] = {}  # by symbol, when its last halt ended
        self.halted = self._active[ControlKind.HALT].keys()
        self.latched = self._active[ControlKind.BREAKER].keys()

    def remember(self, control: Control) -> None:
        if control.active:
            self._active[control.kind].setdefault(control.scope, {})[control.source] = control
        elif control.kind is ControlKind.HALT:
            before_ns = self.resumed_ns.get(control.scope, 0)
            self.resumed_ns[control.scope] = max(before_ns, control.changed_ns)

    def set(self, kind: ControlKind, scope: str, source: str, reason: str, turn: Turn) -> None:
        if source not in self._active[kind].get(scope, ()):
            control = Control(kind, scope, source, True, reason, turn.now_ns)
            self.remember(control)
            self._record(control, source, turn)

    def lift(
        self, kind: ControlKind, scope: str, source: str | None, actor: str, turn: Turn
    ) -> bool:
        """Lift one source's control, or with no source everyone's. Says whether there was any."""
        sources = self._active[kind].get(scope, {})
        lifted = [sources.pop(name) for name in list(sources) if source in (None, name)]
        for control in lifted:
            control.active, control.changed_ns = False, turn.now_ns
            self.remember(control)
            self._record(control, actor, turn)
        if not sources:
            self._active[kind].pop(scope, None)
        return bool(lifted)

    def _record(self, control: Control, actor: str, turn: Turn) -> None:
        action = f"{control.kind}:{'set' if control.active else 'lift'}"
        turn.save(control)
        turn.out.audits.append(Audit(actor, action, control.scope, None, control.reason, "warning"))
        turn.alert(action, control.scope, control.reason)
