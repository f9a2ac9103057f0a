"""One run: a storm of faults under order flow, calm, some days of settlement, and the reckoning."""

from collections import Counter, defaultdict
from functools import partial

from exchange8.domain.client_orders import Validity
from exchange8.domain.core import Row
from exchange8.domain.routes import LIVE_ROUTES
from exchange8.domain.units import MILLISECOND, SECOND
from exchange8.router.core.rows import Leg, Order, Trade
from exchange8.sandbox.simulation import setting
from exchange8.sandbox.simulation.authority import tables_of
from exchange8.sandbox.simulation.brokerage import Brokerage
from exchange8.sandbox.simulation.clearing_house import ClearingHouse
from exchange8.sandbox.simulation.clients import Clients
from exchange8.sandbox.simulation.deployment import Deployment
from exchange8.sandbox.simulation.evidence import (
    Aftermath,
    Tables,
    Violation,
    business_day_after,
    is_the_brokers,
    trade_date_at,
)
from exchange8.sandbox.simulation.faults import Fate, Fault
from exchange8.sandbox.simulation.home import HomeMarket
from exchange8.sandbox.simulation.market import Frame, Prices
from exchange8.sandbox.simulation.reckoning import Reckoning
from exchange8.sandbox.simulation.reckoning_broker import BrokerReckoning
from exchange8.sandbox.simulation.reckoning_ledger import LedgerReckoning
from exchange8.sandbox.simulation.routing import Routing
from exchange8.sandbox.simulation.summary import (
    Failure,
    Outcome,
    broker_paths_in,
    clearing_paths_in,
    paths_in,
    story_of,
)
from exchange8.sandbox.simulation.watch import Watch

_BETWEEN_ORDERS_NS = 150 * MILLISECOND
_FROM_THE_GATEWAY = 0.35  # of the orders. The rest are from the broker's clients
_CALM_S = 7  # longer than any wait of the router's or the broker's own
_LONGEST_CALM_S = 90
_STORMY_DAYS = 2  # after the trading
_EVENING_NS = 2 * SECOND


class Caught(Exception):
    """A rule is broken, so nothing that follows is worth the time."""


def simulate(seed: int, orders: int) -> Outcome:
    return Run(seed, orders).play()


class Run:
    def __init__(self, seed: int, orders: int) -> None:
        self._seed, self._orders = seed, orders
        self._fate = fate = Fate(seed)
        self._boundary, self._boundary_ns = setting.choose_boundary(fate)
        # Most of a run comes before its boundary.
        self._first_day = orders * 2 // 3 if self._boundary is Fault.NIGHT else orders
        lead_ns = SECOND + self._first_day * _BETWEEN_ORDERS_NS * 3 // 4
        fate.world.now_ns = self._start_ns = self._boundary_ns - lead_ns
        self._maps = setting.choose_maps(fate)
        config = setting.configure(fate, self._boundary, self._maps)
        self._watch = watch = Watch(setting.rules_in(config), fate)
        self.firm = firm = Deployment(config, self._maps[0], fate, watch.fail)
        self._routing = routing = Routing(config, firm, watch)
        self._prices = Prices(config, fate, routing.venues, self._broadcast, watch.halt_ended)
        routing.open_venues(self._prices.offer)
        routing.on_new_leg = self._meddle
        middles, has_home = self._prices.middles, config.home_book is not None
        self._clients = Clients(fate, middles, routing.caller, watch.asked, has_home)
        self._brokerage = Brokerage(config, firm, routing, middles, watch)
        self._house = ClearingHouse(config, firm, watch)
        self._home = HomeMarket(config, firm, routing, watch)
        self._calm: Tables = defaultdict(list)
        self._calm_ns = 0

    def play(self) -> Outcome:
        try:
            self._storm()
            self._calm_down()
            self._see_out_the_week()
            self._reckon()
        except Caught:
            pass
        except Exception as error:  # one that the writer could not contain, or our own
            self._watch.fail([("nothing_raises", "", repr(error))])
        for authority in self.firm.authorities:
            authority.close()
        return self._outcome()

    def _storm(self) -> None:
        fate, world = self._fate, self._fate.world
        self.firm.start()
        self._prices.start()
        fate.every(100 * MILLISECOND, self._routing.dial)
        fate.every(SECOND, self._stop_if_caught)
        fate.after(100 * MILLISECOND, self._brokerage.open_accounts)
        world.run_until(world.now_ns + SECOND)

        fate.stormy = True
        fate.every(100 * MILLISECOND, self._make_trouble)
        world.at(self._boundary_ns, self._cross_the_boundary)
        world.at(self._boundary_ns, partial(self._house.end_day, setting.FIRST_DAY))
        for _ in range(self._orders // 10 if self._boundary is Fault.NIGHT else 0):
            overnight = partial(self._brokerage.customers.place, (Validity.GTC, Validity.GTD))
            world.at(self._boundary_ns - fate.ms(0, 300), overnight)
        if self._maps[0] != self._maps[1]:
            soon_ns = fate.dice.randrange(self._first_day * _BETWEEN_ORDERS_NS // 2 + 1)
            fate.after(soon_ns, partial(self.firm.change_map, self._maps[1]))
        self._trade(self._first_day)
        if self._boundary is Fault.NIGHT:
            self._pass_the_night(setting.NEXT_OPEN_NS - SECOND)
            self._trade(self._orders - self._first_day)

        fate.stormy = False
        fate.note("", "the faults stop")

    def _trade(self, orders: int) -> None:
        fate, dice, span_ns = self._fate, self._fate.dice, orders * _BETWEEN_ORDERS_NS
        for _ in range(orders):
            who = self._clients if dice.random() < _FROM_THE_GATEWAY else self._brokerage.customers
            fate.after(dice.randrange(span_ns), who.place)
        for _ in range(orders // 6):
            fate.after(dice.randrange(span_ns), self._brokerage.do_office_work)
        fate.world.run_until(fate.world.now_ns + span_ns)

    def _calm_down(self) -> None:
        """Clients cancel once, when all is calm. The rest is up to the broker and the router."""
        self._wait_until_steady(_CALM_S)
        self._calm_ns = self._fate.world.now_ns
        self._calm = {
            **tables_of(self.firm.routers, "routed_order", "routed_leg", "routing_control"),
            **tables_of(self.firm.brokers, "client_order"),
        }
        self._watch.fail(self._watch.switches.once_calm(self._calm, len(self.firm.routers)))
        live = [
            order["order_id"]
            for order in self._calm["routed_order"]
            if order["state"] in LIVE_ROUTES and not is_the_brokers(order["order_id"])
        ]
        for order_id in live:
            self._clients.cancel(order_id)
        if self._brokerage.cancel_everything() or live:
            self._wait_until_steady(_CALM_S)

    def _see_out_the_week(self) -> None:
        """Nobody trades. Each evening has its amendments, its office work and its end of day."""
        fate, world, house = self._fate, self._fate.world, self._house
        self._prices.trading, fate.stormy = False, True
        day = trade_date_at(world.now_ns)
        if day == setting.FIRST_DAY:
            day = business_day_after(day)
        last_day = business_day_after(day, _STORMY_DAYS)
        if fate.strikes(Fault.RELAY_STALL, 0.3):
            self.firm.keep_trades_waiting(setting.evening_of(last_day) - world.now_ns)
        while day < last_day:
            self._pass_the_night(setting.evening_of(day))
            self._home.review_trades()
            for _ in range(self._orders // 20):
                fate.after(fate.dice.randrange(_EVENING_NS), self._brokerage.do_office_work)
            fate.after(fate.dice.randrange(_EVENING_NS), partial(house.end_day, day))
            world.run_until(world.now_ns + 2 * _EVENING_NS)
            day = business_day_after(day)
        fate.stormy = False
        self._pass_the_night(setting.evening_of(day))
        self._wait_until_steady(2)
        house.end_day(day)
        self._wait_until_steady(2)

    def _pass_the_night(self, until_ns: int) -> None:
        fate = self._fate
        fate.inject(Fault.NIGHT, lasts_ns=until_ns - fate.world.now_ns)
        fate.world.skip_to(until_ns)
        self._house.begin_day()
        for venue in self._routing.venues if fate.stormy else ():
            venue.review_yesterday()

    def _stop_if_caught(self) -> None:
        if self._watch.violations:
            raise Caught

    def _count(self, kind: type[Row]) -> int:
        return sum(len(router.data.rows(kind)) for router in self.firm.routers)

    def _wait_until_steady(self, seconds: int) -> None:
        world, steady_s = self._fate.world, 0
        for _ in range(_LONGEST_CALM_S):
            if steady_s >= seconds:
                return
            legs = self._count(Leg)
            world.run_until(world.now_ns + SECOND)
            idle = self._count(Leg) == legs  # a rate limit can leave a long queue
            over = all(each.end_ns < world.now_ns for each in self._fate.injected)
            parts = self._routing, self._brokerage, self._home, self._house, self.firm
            steady = idle and over and all(part.is_steady for part in parts)
            steady_s = steady_s + 1 if steady else 0

    def _reckon(self) -> None:
        self._stop_if_caught()
        fail, dealings, clearing = self._watch.fail, self._brokerage.dealings, self._house.watch
        theirs = dict(self._home.watch.orders)
        for venue in self._routing.venues:
            theirs |= venue.orders
        tables, books = tables_of(self.firm.routers), tables_of(self.firm.brokers)
        connections = {venue.connection.name: venue.connection for venue in self._routing.venues}
        happened = theirs, self._watch.asked, self._fate.injected
        seen = Aftermath(self._calm, self._calm_ns, tables, *happened, connections)
        reckoning = Reckoning(seen)
        fail(self._home.watch.at_the_end(books))
        fail(reckoning.findings())
        fail(
            BrokerReckoning(seen, books, dealings, self._watch.rules, reckoning.excused).findings()
        )
        fail(clearing.at_the_end())
        fail(LedgerReckoning(books, dealings, clearing).findings())
        paths = self._fate.paths
        paths["report_destroyed_by_a_reset"] += len(reckoning.excused)
        paths += paths_in(tables) + broker_paths_in(books)
        paths += clearing_paths_in(
            self._house.clearing.tables("break", "instruction", "request", "obligation")
        )

    def _outcome(self) -> Outcome:
        fate, violations = self._fate, self._watch.violations
        return Outcome(
            self._seed,
            fate.digest,
            self._count(Order),
            self._count(Leg),
            self._count(Trade),
            dict(sorted(Counter(each.fault.value for each in fate.injected).items())),
            dict(sorted(fate.paths.items())),
            self._failure(violations[0]) if violations else None,
        )

    def _failure(self, violation: Violation) -> Failure:
        story = story_of(violation, self._fate.history, self._start_ns)
        return Failure(violation.rule, violation.order_id, violation.detail, story)

    def _make_trouble(self) -> None:
        self.firm.make_trouble()
        if not self._prices.trading:
            return
        self._home.make_trouble()
        self._routing.make_trouble()
        for fault, cause in (Fault.STALE, self._prices.go_stale), (Fault.HALT, self._prices.halt):
            if self._fate.strikes(fault, 0.004):
                cause()

    def _meddle(self, route: str) -> None:
        (self._brokerage if is_the_brokers(route) else self._clients).meddle(route)

    def _cross_the_boundary(self) -> None:
        boundary = Fault.CLOSE if self._boundary is Fault.NIGHT else self._boundary
        if boundary:
            self._fate.inject(boundary, lasts_ns=10 * SECOND)  # no Logon is taken so soon
        for venue in self._routing.venues:
            if boundary is Fault.CLOSE:
                self._fate.after(self._fate.ms(0, 3), venue.end_the_day)
            elif boundary is Fault.MIDNIGHT:
                self._fate.after(SECOND, venue.forget_finished_orders)

    def _broadcast(self, frame: Frame) -> None:
        if frame.data and frame.quote:
            self._brokerage.board.update(frame.quote, self._fate.world.now_ns)
        self._routing.broadcast(frame)
