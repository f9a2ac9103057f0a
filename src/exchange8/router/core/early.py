"""Busts and corrections that come before what they amend, as they can once a report is lost."""

from exchange8.fix.message import readable
from exchange8.router.core.fills import subject_of
from exchange8.router.core.reports import Kind, Report, Standing
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Change, EarlyAmendment, Leg
from exchange8.router.core.turn import BreakKind, Turn

_MOST_KEPT = 100  # for one order. Any more have only their breaks


def keep(route: Route, leg: Leg, report: Report, turn: Turn) -> None:
    detail = f"it amends {readable(report.amends.decode('latin-1'))}, which this leg has not had"
    subject = subject_of(route, leg, report.exec_id)
    turn.open_break(BreakKind.ORPHAN_AMENDMENT, subject, detail, route.id)
    known = any((e.leg_seq, e.exec_id) == (leg.leg_seq, report.exec_id) for e in route.early)
    if not known and len(route.early) < _MOST_KEPT:
        kind = Change.BUST if report.kind is Kind.BUST else Change.CORRECTION
        leaves = report.leaves if report.standing is Standing.OPEN else None
        terms = report.exec_id, report.amends, kind, report.quantity, report.price, leaves
        route.early.append(EarlyAmendment(route.id, len(route.early) + 1, leg.leg_seq, *terms))
        turn.save(route.early[-1])


def next_due(route: Route, leg: Leg, was_live: bool, turn: Turn) -> Report | None:
    """The first that can now be booked, which the caller must do. Its break is closed.

    What it says is open is old news, unless the leg was live until the trade that it waited for.
    """
    booked = route.by_exec_id
    for row in route.early:
        is_due = (row.leg_seq, row.amends) in booked and (row.leg_seq, row.exec_id) not in booked
        if is_due and row.leg_seq == leg.leg_seq:
            subject = subject_of(route, leg, row.exec_id)
            turn.close_break(BreakKind.ORPHAN_AMENDMENT, subject, "what it amends has come")
            kind = Kind.BUST if row.kind is Change.BUST else Kind.CORRECTION
            standing = Standing.OPEN if was_live and row.leaves else None
            terms = row.exec_id, row.amends, row.quantity, row.price
            return Report(kind, standing, None, *terms, leaves=row.leaves)
    return None
