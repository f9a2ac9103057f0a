"""Routes as callers see them."""

from msgspec.structs import astuple

from exchange8.domain.units import Price, dollars, plain, to_datetime
from exchange8.domain.wire import LegView, OrderView, RouteView, TradeView
from exchange8.fix.message import readable
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Leg, Trade


def order_view(route: Route) -> OrderView:
    order, strategy = route.order, route.mandate.strategy
    cost = sum([terms.credited * terms.price for terms in route.standing.values()])
    return OrderView(
        order.order_id,
        order.symbol,
        order.side,
        plain(order.quantity),
        dollars(order.limit_price),
        order.time_in_force,
        strategy.code if strategy else None,
        route.receipt.terms.account,
        order.state,
        order.phase,
        order.reason,
        plain(order.filled),
        plain(order.busted),
        plain(order.returned),
        dollars(Price((cost + order.filled // 2) // order.filled)) if order.filled else None,
        to_datetime(order.created_ns),
    )


def route_view(route: Route) -> RouteView:
    legs = [leg_view(leg) for leg in route.legs]
    trades = [trade_view(route, trade) for trade in route.trades]
    return RouteView(*astuple(order_view(route)), legs, trades)  # type: ignore[call-arg]


def leg_view(leg: Leg) -> LegView:
    return LegView(
        leg.id,
        leg.order_id,
        leg.mic,
        leg.phase,
        leg.state,
        dollars(leg.price),
        plain(leg.quantity),
        plain(leg.filled),
        leg.time_in_force,
        to_datetime(leg.sent_ns),
        ": ".join(filter(None, (leg.ending, leg.note))),
    )


def trade_view(route: Route, trade: Trade) -> TradeView:
    terms = route.standing[trade.trade_seq]
    return TradeView(
        route.id,
        trade.trade_seq,
        route.legs[trade.leg_seq - 1].id if trade.leg_seq else None,
        readable(trade.exec_id.decode("latin-1")),
        trade.mic,
        route.order.symbol,
        route.order.side,
        plain(terms.quantity),
        dollars(terms.price),
        plain(terms.quantity - terms.credited),
        trade.liquidity,
        None if trade.charge is None else plain(trade.charge, 4),
        to_datetime(trade.booked_ns),
    )
