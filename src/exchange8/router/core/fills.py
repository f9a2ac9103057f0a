"""Booking trades: each counts once, and the order is never credited more than it asked for."""

from exchange8.domain.routes import RouteState
from exchange8.domain.units import NO_SHARES, Price, Quantity, dollars, plain, to_datetime
from exchange8.domain.wire import AmendmentView
from exchange8.fix.message import readable
from exchange8.router.core.reports import Kind, Report
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Amendment, Change, Leg, Trade
from exchange8.router.core.turn import BreakKind, Turn
from exchange8.router.core.views import trade_view

GATEWAY = "GATEWAY"


def is_repeat(route: Route, leg: Leg | None, report: Report, turn: Turn) -> bool:
    """Has this leg had this ExecID before? If it had other terms then, that is a break."""
    known = route.by_exec_id.get((leg.leg_seq if leg else 0, report.exec_id))
    if known is None:
        return False
    if not same_terms(known, report):
        detail = (
            f"it was booked as {plain(known.quantity)} at {dollars(known.price)}, and now says "
            f"{report.kind.name.lower()} {plain(report.quantity)} at {dollars(report.price)}"
        )
        subject = subject_of(route, leg, report.exec_id)
        turn.open_break(BreakKind.CONFLICTING_FILL, subject, detail, route.id)
    return True


def same_terms(known: Trade | Amendment, report: Report) -> bool:
    if isinstance(known, Trade) != (report.kind is Kind.FILL) or known.quantity != report.quantity:
        return False
    return report.kind is Kind.BUST or known.price == report.price


def book_fill(route: Route, leg: Leg | None, report: Report, turn: Turn) -> None:
    """With no leg, it is a gateway's fill of a remainder that we handed back."""
    credited, reclaimable = _credit(route, leg, report.quantity, turn)
    trade = Trade(
        route.id,
        leg.leg_seq if leg else 0,
        report.exec_id,
        len(route.trades) + 1,
        leg.mic if leg else GATEWAY,
        report.quantity,
        report.price,
        credited,
        reclaimable,
        report.liquidity,
        report.charge,
        report.transact_ns,
        turn.now_ns,
    )
    route.record(trade)
    turn.save(trade)
    turn.publish("trade:booked", route.id, trade_view(route, trade))
    _flag(route, leg, trade, None, turn)


def amend(
    route: Route, leg: Leg, report: Report, actor: str, turn: Turn, decided_ns: int | None = None
) -> None:
    """Bust or correct a trade. Shares that the order loses this way are not routed again."""
    named = route.by_exec_id[leg.leg_seq, report.amends]
    was, order = route.standing[named.trade_seq], route.order
    change = report.quantity - was.quantity
    if change <= 0:
        credited = min(was.credited, report.quantity)  # so any excess goes first
        reclaimable = min(was.reclaimable, report.quantity - credited)
        _move(route, leg, was.credited - credited, -change, turn)
    else:
        unbusted = min(change, leg.busted)  # a correction can undo an earlier one
        # What this leg lost may have been excess, and the order's busted shares another leg's.
        on_leg = (t for t in route.standing.values() if route.trade_of(t).leg_seq == leg.leg_seq)
        room = max(0, leg.quantity - sum(trade.credited for trade in on_leg))
        restored = min(unbusted, order.busted, room)
        _move(route, leg, -restored, -unbusted, turn)
        more, more_reclaimable = _credit(route, leg, change - unbusted, turn)
        credited = Quantity(was.credited + restored + more)
        reclaimable = was.reclaimable + more_reclaimable
    kind = Change.BUST if report.kind is Kind.BUST else Change.CORRECTION
    terms = (report.quantity, report.price or was.price, credited, Quantity(reclaimable))
    _record(route, was, kind, report.exec_id or None, terms, actor, turn, decided_ns)


def reclaim(route: Route, turn: Turn) -> None:
    """Move late fills back from the error account, as far as cancelled legs have made room."""
    for was in list(route.standing.values()):
        if moved := min(was.reclaimable, route.unrouted):
            route.order.filled = Quantity(route.order.filled + moved)
            turn.save(route.order)
            credited, left = Quantity(was.credited + moved), Quantity(was.reclaimable - moved)
            terms = (was.quantity, was.price, credited, left)
            _record(route, was, Change.RECLAIM, None, terms, "router", turn)


def _credit(route: Route, leg: Leg | None, quantity: int, turn: Turn) -> tuple[Quantity, Quantity]:
    """Add to what is filled. Returns the order's share, and how much more it may yet be given."""
    order, reclaimable = route.order, 0
    if leg is None:
        credited = min(quantity, order.returned if order.state is RouteState.RETURNED else 0)
        order.returned = Quantity(order.returned - credited)
    else:
        within_leg = min(quantity, max(0, leg.quantity - leg.traded))
        # A live leg's remainder is all outstanding. A closed one's may have been routed elsewhere.
        credited = min(within_leg, leg.outstanding + route.unrouted)
        reclaimable = within_leg - credited if order.live else 0
        leg.filled = Quantity(leg.filled + quantity)
        turn.save(leg)
    order.filled = Quantity(order.filled + credited)
    turn.save(order)
    return Quantity(credited), Quantity(reclaimable)


def _move(route: Route, leg: Leg, of_order: int, of_leg: int, turn: Turn) -> None:
    """From filled to busted, or with negative amounts back again."""
    for row, shares in (route.order, of_order), (leg, of_leg):
        row.filled, row.busted = Quantity(row.filled - shares), Quantity(row.busted + shares)
        turn.save(row)


def _record(
    route: Route,
    was: Trade | Amendment,
    kind: Change,
    exec_id: bytes | None,
    terms: tuple[Quantity, Price, Quantity, Quantity],
    actor: str,
    turn: Turn,
    decided_ns: int | None = None,
) -> None:
    seq, trade = len(route.amendments) + 1, route.trade_of(was)
    amendment = Amendment(route.id, seq, was.trade_seq, kind, exec_id, *terms, actor, turn.now_ns)
    route.record(amendment)
    turn.save(amendment)
    view = AmendmentView(kind, actor, trade_view(route, trade), plain(route.order.busted))
    view.decided_at = to_datetime(decided_ns) if decided_ns else None
    turn.publish("trade:amended", route.id, view)
    _flag(route, route.legs[trade.leg_seq - 1], amendment, was, turn)


def _flag(
    route: Route, leg: Leg | None, now: Trade | Amendment, was: Trade | Amendment | None, turn: Turn
) -> None:
    """Open a break for a trade that is too big or too dear; close it when the excess is gone."""
    excess = now.quantity - now.credited
    excess_before = was.quantity - was.credited if was else NO_SHARES
    limit = leg.price if leg else route.order.limit_price
    if excess and not excess_before:
        detail = f"{plain(excess)} of its {plain(now.quantity)} shares are for the error account"
        turn.open_break(BreakKind.EXCESS_FILL, _excess_subject(route, leg, now), detail, route.id)
    elif excess_before and not excess:
        note = "an amendment left no excess"
        turn.close_break(BreakKind.EXCESS_FILL, _excess_subject(route, leg, now), note)
    if now.quantity and route.order.side.sign * (now.price - limit) > 0:
        detail = f"it traded at {dollars(now.price)}, beyond the limit of {dollars(limit)}"
        subject = subject_of(route, leg, route.trade_of(now).exec_id)
        turn.open_break(BreakKind.PRICE_BREACH, subject, detail, route.id)


def _excess_subject(route: Route, leg: Leg | None, now: Trade | Amendment) -> str:
    """Named for the report that gave the trade its present excess."""
    trade = route.trade_of(now)
    history: list[Trade | Amendment] = [trade]
    history += [entry for entry in route.amendments if entry.trade_seq == trade.trade_seq]
    began, had_excess = trade.exec_id, False
    for entry in history:
        has_excess = entry.quantity > entry.credited
        if has_excess and not had_excess:
            began = entry.exec_id or began
        had_excess = has_excess
    return subject_of(route, leg, began)


def subject_of(route: Route, leg: Leg | None, exec_id: bytes) -> str:
    return f"{leg.id if leg else route.id}/{readable(exec_id.decode('latin-1'))}"
