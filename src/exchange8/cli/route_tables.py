"""Routes and their explanations, for people."""

from collections.abc import Iterable

from exchange8.cli.output import print_table, say
from exchange8.domain.wire import DecisionView, LegView, RouteView


def headline(route: RouteView) -> str:
    order = (
        f"{route.side.replace('_', ' ')} {route.quantity} {route.symbol} limit {route.limit_price}"
    )
    return f"{route.order_id}: {order}, {route.time_in_force}, strategy {route.strategy or 'none'}"


def outcome(route: RouteView) -> str:
    state = f"{route.state} ({route.reason})" if route.reason else str(route.state)
    average = f" at an average of {route.average_price}" if route.average_price else ""
    return f"Traded {route.filled} of {route.quantity}{average}. The order is {state}."


def print_route(route: RouteView) -> None:
    say(headline(route), "bold")
    if route.legs:
        print_table(
            ("Leg", "Phase", "Venue", ">Shares", ">Limit", "State", "Fills"),
            (
                (g.venue_cl_ord_id, g.phase, g.mic, g.quantity, g.price, g.state, _fills(route, g))
                for g in route.legs
            ),
        )
    say(outcome(route))


def print_routes(routes: Iterable[RouteView]) -> None:
    print_table(
        ("Order", "Side", ">Shares", "Symbol", ">Limit", "State", "Phase", ">Filled", "Reason"),
        (
            (
                r.order_id,
                r.side,
                r.quantity,
                r.symbol,
                r.limit_price,
                r.state,
                r.phase,
                r.filled,
                r.reason,
            )
            for r in routes
        ),
    )


def print_decisions(decisions: Iterable[DecisionView]) -> None:
    for decision in decisions:
        when = f"{decision.time:%H:%M:%S.%f}"[:-3]
        say()
        title = f"{decision.seq}. {decision.phase.upper()}"
        say(f"{title}, {when} UTC, configuration {decision.config_version}", "bold")
        say(decision.summary)
        if decision.venues:
            print_table(
                ("Venue", "Session", "Quote", ">Charge", "Decision"),
                ((v.mic, v.session, v.quote, v.charge, v.verdict) for v in decision.venues),
            )


def _fills(route: RouteView, leg: LegView) -> str:
    fills = [
        f"{t.quantity} at {t.price}"
        for t in route.trades
        if t.venue_cl_ord_id == leg.venue_cl_ord_id
    ]
    if leg.outcome.startswith("unfilled"):
        return ", ".join([*fills, "and no more there"]) if fills else "nothing there"
    return ", ".join(filter(None, [*fills, leg.outcome.replace("_", " ", 1)]))
