"""Routes and their explanations, for people."""

from collections.abc import Iterable

from exchange8.cli.output import print_table, rounded, say
from exchange8.domain.routes import RouteState
from exchange8.domain.units import to_units
from exchange8.domain.wire import DecisionView, LegView, RouteView


def headline(route: RouteView) -> str:
    order = (
        f"{route.side.replace('_', ' ')} {route.quantity} {route.symbol} limit {route.limit_price}"
    )
    return f"{route.order_id}: {order}, {route.time_in_force}, strategy {route.strategy or 'none'}"


def outcome(route: RouteView) -> str:
    traded = f"Traded {route.filled} of {route.quantity}"
    if route.average_price:
        exact = to_units(route.average_price)
        average = f"about {rounded(exact, 4)}" if exact % 10**4 else route.average_price
        traded += f" at an average of {average}"
    if route.state is RouteState.RETURNED:
        return f"{traded}. With no venue to post at, {route.returned} are handed back."
    state = f"{route.state} ({route.reason})" if route.reason else route.state
    return f"{traded}. The order is {state}."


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
        ("Order", "Side", ">Shares", "Symbol", ">Limit", ">Filled", "State"),
        (
            (r.order_id, r.side, r.quantity, r.symbol, r.limit_price, r.filled, _standing(r))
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


def _standing(route: RouteView) -> str:
    detail = route.phase if route.state is RouteState.WORKING else route.reason
    return f"{route.state} ({detail})" if detail else route.state


def _fills(route: RouteView, leg: LegView) -> str:
    fills = [
        f"{t.quantity} at {t.price}"
        for t in route.trades
        if t.venue_cl_ord_id == leg.venue_cl_ord_id
    ]
    ending, colon, note = leg.outcome.partition(": ")
    if ending == "unfilled":
        return ", ".join([*fills, "then none"]) if fills else "none there"
    return ", ".join(filter(None, [*fills, ending.replace("_", " ") + colon + note]))
