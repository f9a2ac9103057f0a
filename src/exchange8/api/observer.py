"""Turns the rows that the router commits into metrics and log lines."""

import logging
import re
from collections import OrderedDict
from collections.abc import Sequence

from msgspec import json
from msgspec.structs import asdict

from exchange8.domain.core import Audit, Break, Resolution, Row
from exchange8.domain.units import dollars, plain
from exchange8.domain.wire import Alert, AmendmentView, OrderView, TradeView
from exchange8.fix.rows import LoggedMessage, SessionRow
from exchange8.fix.states import State
from exchange8.router.core.rows import Ending, Leg
from exchange8.runtime.logs import fields
from exchange8.runtime.metrics import Metrics
from exchange8.runtime.tables import AuditRow, OutboxRow

log = logging.getLogger("exchange8.router")

# An order's reason may be anybody's words, so only these become labels. The rest are "other".
_REASONS = re.compile(
    r"(|cancelled|cancel_all|kill_switch|halted|expired|done_away|set_aside|rejected"
    r"|venue_cancelled|ioc_remainder|no_venue|stale_quote|rate_limited|guard)(?:[_:]|\Z)"
)
_REMEMBERED_BREAKS = 10_000


class RouterObserver:
    """A leg or a session is saved whenever any of it changes, so this keeps what it last saw."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._unanswered: dict[str, float] = {}  # by leg, when it left
        self._breaks: OrderedDict[tuple[str, str], None] = OrderedDict()

    def loaded(self, rows: Sequence[Row]) -> None:
        live = {row.id: (row.mic, row.state) for row in rows if isinstance(row, Leg) and row.live}
        self._metrics.live_legs = dict(live)
        self._unanswered = {leg: at_s for leg, at_s in self._unanswered.items() if leg in live}

    def committed(self, rows: Sequence[Row], began_s: float, ended_s: float) -> None:
        # Facts come last in a batch, and an order should be accepted before its legs are sent.
        for row in rows:
            if type(row) is OutboxRow and row.event_type.endswith(":order:accepted"):
                self._fact(row)
        for row in rows:
            if type(row) is LoggedMessage:
                self._metrics.fix_messages.labels(
                    row.session, "out" if row.outbound else "in"
                ).inc()
            elif type(row) is SessionRow:
                self._session(row)
            elif type(row) is Leg:
                self._leg(row, began_s, ended_s)
            elif type(row) is OutboxRow and not row.event_type.endswith(":order:accepted"):
                self._fact(row)
            elif type(row) is Break:
                self._break(row)
            elif type(row) is Resolution:
                about = fields(kind=row.kind, subject=row.subject, actor=row.actor, note=row.note)
                log.info("break resolved", extra=about)
            elif type(row) is AuditRow:
                _audit(json.decode(row.entry, type=Audit))

    def _session(self, row: SessionRow) -> None:
        states = self._metrics.session_states
        if (was := states.get(row.session)) != row.state:
            states[row.session] = row.state
            down = row.state is State.DOWN
            trouble = row.state is State.PROBING or (down and was not in (None, State.LOGGING_OUT))
            about = fields(session=row.session, reason=row.reason if down else None)
            log.log(_level(trouble), "session %s", row.state, extra=about)

    def _leg(self, leg: Leg, began_s: float, ended_s: float) -> None:
        metrics = self._metrics
        if leg.id not in metrics.live_legs:
            if not leg.live:  # late news of one that has been counted
                return
            self._unanswered[leg.id] = ended_s
            metrics.legs_sent.labels(leg.mic, leg.phase).inc()
            _log_leg("leg sent", leg)
        answered = leg.acknowledged or leg.ending is Ending.REJECTED
        if answered and (left_s := self._unanswered.pop(leg.id, None)):
            metrics.answer_seconds.labels(leg.mic).observe(began_s - left_s)
        if leg.live:
            metrics.live_legs[leg.id] = leg.mic, leg.state
        else:
            del metrics.live_legs[leg.id]
            self._unanswered.pop(leg.id, None)
            metrics.legs_ended.labels(leg.mic, leg.phase, leg.state, leg.ending).inc()
            _log_leg(f"leg {leg.state}", leg)

    def _fact(self, row: OutboxRow) -> None:
        _, _, resource, operation = row.event_type.split(":", 3)
        metrics, view = self._metrics, row.payload
        if isinstance(view, OrderView):
            if operation == "accepted":
                metrics.orders_accepted.inc()
            elif operation == view.state:
                known = _REASONS.match(view.reason)
                metrics.orders_ended.labels(operation, known[1] if known else "other").inc()
        elif isinstance(view, TradeView):
            metrics.shares_filled.labels(view.mic).inc(float(view.quantity))
        elif isinstance(view, Alert):
            metrics.alerts.labels(view.kind).inc()
        level = _level(isinstance(view, Alert | AmendmentView))
        if log.isEnabledFor(level):
            about = fields(correlation_id=row.correlation_id, **_particulars(view))
            log.log(level, "%s %s", resource, operation, extra=about)

    def _break(self, row: Break) -> None:
        """The store keeps the first row for a break, and a core may save it again and again."""
        if (row.kind, row.subject) in self._breaks:
            return
        self._breaks[row.kind, row.subject] = None
        if len(self._breaks) > _REMEMBERED_BREAKS:
            self._breaks.popitem(last=False)
        self._metrics.breaks_opened.labels(row.kind).inc()
        about = {"kind": row.kind, "subject": row.subject, "detail": row.detail}
        log.error("break opened", extra=fields(correlation_id=row.order_id, **about))


def _particulars(view: object) -> dict[str, object]:
    if isinstance(view, AmendmentView):
        return {"kind": view.kind, "actor": view.actor, **_particulars(view.trade)}
    if isinstance(view, OrderView):
        names = "symbol", "side", "quantity", "limit_price", "strategy", "filled", "reason"
    elif isinstance(view, TradeView):
        names = "symbol", "side", "quantity", "price", "mic", "venue_cl_ord_id", "exec_id"
    else:
        return asdict(view) if isinstance(view, Alert) else {}
    return {name: getattr(view, name) for name in names}


def _log_leg(message: str, leg: Leg) -> None:
    if log.isEnabledFor(logging.DEBUG):
        about = fields(
            correlation_id=leg.order_id,
            venue_cl_ord_id=leg.id,
            mic=leg.mic,
            phase=leg.phase,
            quantity=plain(leg.quantity),
            price=dollars(leg.price),
            ending=leg.ending,
        )
        log.debug(message, extra=about)


def _audit(audit: Audit) -> None:
    """What changed stays in the journal: it may be large, and is not for every log's readers."""
    about = {"actor": audit.actor, "action": audit.action, "subject": audit.subject}
    extra = fields(correlation_id=audit.correlation_id, **about)
    log.log(_level(audit.severity != "info"), "action audited", extra=extra)


def _level(trouble: bool) -> int:
    return logging.WARNING if trouble else logging.INFO
