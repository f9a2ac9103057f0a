"""What the home book says of our legs. Its fills are booked as any venue's are."""

from exchange8.domain.home_book import FromBook, News, Outcome, Report, Why
from exchange8.domain.orders import Liquidity
from exchange8.domain.routes import LegState
from exchange8.domain.units import Quantity
from exchange8.router.core import home, reports
from exchange8.router.core.answers import Answers
from exchange8.router.core.legs import Legs
from exchange8.router.core.live_routes import LiveRoutes, order_id_in
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Ending, Leg
from exchange8.router.core.survey import Market
from exchange8.router.core.turn import BreakKind, Turn

_ENDINGS = {
    Why.REQUESTED: Ending.CANCELLED,
    Why.UNFILLED: Ending.UNFILLED,
    Why.TRADE_THROUGH: Ending.DISPLACED,
}


def orders_reported(news: FromBook) -> list[str]:
    return list(dict.fromkeys(order_id_in(report.order_id) for report in news.outcome.reports))


def orders_filled(news: FromBook) -> list[str]:
    return [order_id_in(each.order_id) for each in news.outcome.reports if each.news is News.FILL]


class HomeAnswers:
    def __init__(self, market: Market, routes: LiveRoutes, legs: Legs, answers: Answers) -> None:
        self._home = market.home
        self._seat = market.seat
        self._routes = routes
        self._legs = legs
        self._answers = answers

    def take(self, news: FromBook, turn: Turn) -> None:
        """Both sides of a trade come in one input, and are committed together.

        For a side that is another shard's, what is committed is the fact that passes it on.
        """
        outcome, turn.cause = news.outcome, f"matcher/{news.partition}/{news.outcome.seq}"
        back = self._home.heard_from(news.partition, outcome.symbol)
        if news.time_ns is not None:
            self._legs.patience.note_news(home.SESSION, news.time_ns, turn.now_ns)
        version = news.map_version or self._home.version_of(outcome.symbol)
        if outcome.top:
            self._home.show(outcome.symbol, outcome.top, (version, outcome.seq), turn.now_ns)
        self.pass_on(news, turn)
        told: dict[str, Route] = {}
        for report in outcome.reports:
            found = self._routes.leg_known_as(report.order_id)
            if found and found[1].session == home.SESSION:
                self._on_report(*found, report, news.time_ns, turn)
                told[found[0].id] = found[0]
            elif self._is_orphan(report):
                detail = "the home book reported a trade on no leg of ours"
                subject = f"{report.order_id}/{report.exec_id}"
                turn.open_break(BreakKind.ORPHAN_FILL, subject, detail, None)
        if outcome.released is not None:
            self._on_released(outcome.symbol, outcome.released, turn)
        for route in told.values():
            self._routes.advance(route, turn)
        if back or outcome.released is not None:
            self._routes.wake_unrouted(turn)

    def pass_on(self, news: FromBook, turn: Turn) -> None:
        """Even if it is set aside here, the other shards must have their part of it."""
        if self._seat.alone or not self._seat.first:
            return
        outcome, here = news.outcome, self._routes.by_id
        others = [each for each in outcome.reports if order_id_in(each.order_id) not in here]
        if others or outcome.top:
            rest = Outcome(outcome.symbol, outcome.seq, others, outcome.top)
            passed = FromBook(
                news.partition, rest, self._home.version_of(outcome.symbol), news.time_ns
            )
            turn.publish("shard:from_book", outcome.symbol, passed)

    def _is_orphan(self, report: Report) -> bool:
        """Of a report on no leg here. It is for the order's shard to say, or else for the first."""
        order_id = order_id_in(report.order_id)
        return report.news is News.FILL and (
            order_id in self._routes.by_id
            or (self._seat.first and order_id not in self._routes.elsewhere)
        )

    def _on_report(
        self, route: Route, leg: Leg, report: Report, time_ns: int | None, turn: Turn
    ) -> None:
        news, filled = report.news, Quantity(report.filled)
        self._legs.patience.note_answer(leg, turn.now_ns)
        if news is News.FILL:
            fill = reports.Report(reports.Kind.FILL, None, filled, report.exec_id.encode())
            fill.quantity, fill.price = Quantity(report.quantity), report.price
            fill.transact_ns = time_ns
            fill.liquidity = Liquidity.ADDED if report.resting else Liquidity.REMOVED
            self._answers.on_trade(route, leg, fill, leg.mic, turn)
        elif not leg.live:
            return
        elif news is News.UNKNOWN:  # then we set aside the report of its end
            self._legs.doubt(leg, "the home book no longer has it", turn)
        elif news is News.REJECTED:
            self._legs.end(route, leg, Ending.REJECTED, report.why, turn)
        else:
            self._legs.acknowledge(leg, turn)
            self._legs.reconcile(route, leg, filled, turn)
            if news is News.CANCELLED:
                ending = _ENDINGS.get(report.why, Ending.VENUE_CANCELLED)
                note = report.why if ending is Ending.VENUE_CANCELLED else ""
                self._legs.end(route, leg, ending, note, turn)
                return
            # It may rest a tick from its limit, or with fewer shares than it was sent with.
            leg.price, leg.quantity = report.price, Quantity(filled + report.quantity)
            if leg.amend_to == leg.quantity:
                leg.amend_to = None
            elif leg.amend_to is not None and leg.state is LegState.UNKNOWN:  # it was not made
                leg.withdrawing, leg.asks = True, 0
            self._legs.alive(route, leg, turn)

    def _on_released(self, symbol: str, book: bytes, turn: Turn) -> None:
        def ask_again() -> None:
            for route, leg in self._legs.live[home.SESSION].values():
                if route.order.symbol == symbol and self._legs.repeat_at_home(route, leg, turn):
                    self._routes.touch(route)

        self._home.finish_move(symbol, book, ask_again, turn)
