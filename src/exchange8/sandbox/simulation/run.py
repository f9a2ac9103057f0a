"""One run: a storm of faults under order flow, then calm, then the reckoning."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct, json
from msgspec.structs import asdict

from exchange8.domain.core import Row
from exchange8.domain.routes import LIVE_ROUTES
from exchange8.domain.units import MILLISECOND, SECOND, plain
from exchange8.fix.rows import LoggedMessage, SessionRow
from exchange8.fix.states import State
from exchange8.router.core.reference import Reference
from exchange8.router.core.rows import Amendment, Control, Leg, Order
from exchange8.router.store import SCHEMA
from exchange8.runtime.memory_store import MemoryPartition
from exchange8.runtime.store import Position
from exchange8.sandbox.simulation import network, setting
from exchange8.sandbox.simulation.clients import Clients
from exchange8.sandbox.simulation.evidence import Aftermath, Record, Tables, Violation, name_of
from exchange8.sandbox.simulation.faults import Fate, Fault
from exchange8.sandbox.simulation.market import Frame, Prices
from exchange8.sandbox.simulation.process import Process
from exchange8.sandbox.simulation.reckoning import Reckoning
from exchange8.sandbox.simulation.summary import paths_in, story_of
from exchange8.sandbox.simulation.venue import UnrulyVenue
from exchange8.sandbox.simulation.watch import Watch

_BETWEEN_ORDERS_NS = 150 * MILLISECOND
_CALM_S = 7  # longer than any wait of the router's own
_LONGEST_CALM_S = 90
_TABLE_OF = {table.row: table.name for table in SCHEMA.tables}
_WATCHED = (Order, Leg, Amendment, Control)


class Failure(Struct, frozen=True):
    rule: str
    order_id: str
    detail: str
    history: list[str]


class Outcome(Struct, frozen=True):
    seed: int
    digest: str
    orders: int
    legs: int
    trades: int
    faults: dict[str, int]
    paths: dict[str, int]
    failure: Failure | None


def simulate(seed: int, orders: int) -> Outcome:
    return Run(seed, orders).play()


class Run:
    def __init__(self, seed: int, orders: int) -> None:
        self._seed, self._orders = seed, orders
        self._fate = fate = Fate(seed)
        self._storm_ns = orders * _BETWEEN_ORDERS_NS
        self._boundary, self._boundary_ns = setting.choose_boundary(fate)
        fate.world.now_ns = self._start_ns = self._boundary_ns - SECOND - self._storm_ns * 3 // 4
        config = setting.configure(fate, self._boundary)
        self._reference, self._data = Reference(config, 1), MemoryPartition(SCHEMA)
        self._venues: dict[str, UnrulyVenue] = {}
        self._prices = Prices(config, fate, self._venues, self._broadcast, self._on_resume)
        self._clients = Clients(fate, self._prices.middles, self._reach)
        self._watch = Watch(setting.rules_in(config), fate, self._clients.asked)
        for each in config.connections:
            self._venues[each.mic] = UnrulyVenue(each, fate, self._prices.offer, self._watch)
        self._calm: tuple[Tables, int] = (defaultdict(list), 0)
        self._nodes: dict[str, Process] = {}
        self._links: dict[tuple[Process, str], network.RoughEnd] = {}

    def play(self) -> Outcome:
        try:
            self._storm()
            self._settle()
        except Exception as error:  # one that the writer could not contain, or our own
            self._watch.violations.append(
                Violation("nothing_raises", "", repr(error), self._fate.world.now_ns)
            )
        for node in self._nodes.values():
            node.close()
        return self._outcome()

    def _storm(self) -> None:
        fate, world = self._fate, self._fate.world
        for name in "node 1", "node 2":
            self._start_node(name)
        self._prices.start()
        self._every(100 * MILLISECOND, self._dial)
        world.run_until(world.now_ns + SECOND)

        fate.stormy = True
        for _ in range(self._orders):
            fate.after(fate.dice.randrange(self._storm_ns), self._clients.place)
        self._every(100 * MILLISECOND, self._make_trouble)
        world.at(self._boundary_ns, self._cross_the_boundary)
        world.run_until(world.now_ns + self._storm_ns)

        fate.stormy = False
        fate.note("", "the faults stop")

    def _settle(self) -> None:
        """Clients cancel once, when all is calm. The rest is up to the router."""
        self._wait_until_steady(_CALM_S)
        self._calm = (
            self._tables("routed_order", "routed_leg", "routing_control"),
            self._fate.world.now_ns,
        )
        live = [order.order_id for order in self._data.rows(Order) if order.state in LIVE_ROUTES]
        for order_id in live:
            self._clients.cancel(order_id)
        self._wait_until_steady(_CALM_S if live else 0)

    def _wait_until_steady(self, seconds: int) -> None:
        world, steady_s = self._fate.world, 0
        for _ in range(_LONGEST_CALM_S):
            if steady_s >= seconds:
                return
            legs = len(self._data.rows(Leg))
            world.run_until(world.now_ns + SECOND)
            idle = len(self._data.rows(Leg)) == legs  # a rate limit can leave a long queue
            sessions = all(
                s.state is State.UP and not s.gap_to for s in self._data.rows(SessionRow)
            )
            over = all(each.end_ns < world.now_ns for each in self._fate.injected)
            steady = idle and sessions and over and not self._clients.unanswered
            steady_s = steady_s + 1 if steady else 0

    def _tables(self, *names: str) -> Tables:
        wanted = (table for table in SCHEMA.tables if table.name in names or not names)
        return {table.name: [asdict(row) for row in self._data.rows(table.row)] for table in wanted}

    def _outcome(self) -> Outcome:
        fate, tables = self._fate, self._tables()
        theirs = {
            name: order for venue in self._venues.values() for name, order in venue.orders.items()
        }
        reckoning = Reckoning(
            Aftermath(*self._calm, tables, theirs, self._clients.asked, fate.injected)
        )
        violations = self._watch.violations or [
            Violation(*finding, fate.world.now_ns) for finding in reckoning.findings()
        ]
        fate.paths["report_destroyed_by_a_reset"] += reckoning.excused
        return Outcome(
            self._seed,
            fate.digest,
            len(tables["routed_order"]),
            len(tables["routed_leg"]),
            len(tables["routing_trade"]),
            dict(sorted(Counter(each.fault.value for each in fate.injected).items())),
            dict(sorted((fate.paths + paths_in(tables)).items())),
            self._failure(violations[0]) if violations else None,
        )

    def _failure(self, violation: Violation) -> Failure:
        story = story_of(violation, self._fate.history, self._start_ns)
        return Failure(violation.rule, violation.order_id, violation.detail, story)

    def _start_node(self, name: str) -> None:
        if name in self._nodes:
            self._nodes[name].close()
        self._nodes[name] = Process(
            name, self._fate, self._reference, self._data, self._on_commit, self._on_death
        )

    def _on_death(self, node: Process) -> None:
        """Mostly it is restarted at once. Sometimes the other node's turn comes first."""
        fate = self._fate
        down_ns = fate.dice.choice((fate.ms(5, 300), fate.ms(5, 1500), fate.ms(2000, 5000)))
        fate.after(down_ns, partial(self._start_node, node.name))

    def _reach(self) -> Process:
        nodes = list(self._nodes.values())
        return self._fate.dice.choice([node for node in nodes if node.writer.active] or nodes)

    def _dial(self) -> None:
        for node in self._nodes.values():
            for mic, venue in self._venues.items() if node.is_working else ():
                session, link = venue.connection.name, self._links.get((node, mic))
                if node.wanted.get(session, True) and not (link and link.id in node.ends):
                    self._links[node, mic] = network.dial(
                        node, session, venue.line, self._fate, mic
                    )

    def _make_trouble(self) -> None:
        fate, node = self._fate, self._reach()
        venue = fate.dice.choice(list(self._venues.values()))
        troubles: tuple[tuple[Fault, float, Callable[[], None]], ...] = (
            (Fault.CRASH, 0.003, partial(node.kill, Fault.CRASH)),
            (Fault.PAUSE, 0.002, node.freeze),
            (Fault.DISCONNECT, 0.02, partial(self._sever, node, venue.mic)),
            (Fault.RESET, 0.004, venue.lose_sequence_numbers),
            (Fault.SILENCE, 0.006, venue.go_silent),
            (Fault.STALE, 0.004, self._prices.go_stale),
            (Fault.HALT, 0.004, self._prices.halt),
        )
        for fault, chance, cause in troubles:
            if fate.strikes(fault, chance):
                cause()

    def _sever(self, node: Process, mic: str) -> None:
        if link := self._links.get((node, mic)):
            self._fate.inject(Fault.DISCONNECT, mic)
            link.sever()

    def _cross_the_boundary(self) -> None:
        if self._boundary:
            self._fate.inject(self._boundary, lasts_ns=10 * SECOND)  # no Logon is taken so soon
        for venue in self._venues.values():
            if self._boundary is Fault.CLOSE:
                self._fate.after(self._fate.ms(0, 3), venue.end_the_day)
            elif self._boundary is Fault.MIDNIGHT:
                self._fate.after(SECOND, venue.forget_finished_orders)

    def _broadcast(self, frame: Frame) -> None:
        for node in self._nodes.values():
            node.when_able(partial(self._hear, node, frame))

    def _hear(self, node: Process, frame: Frame) -> None:
        now_ns, prices = self._fate.world.now_ns, self._watch.prices
        if not frame.data:
            prices.lost(node, frame.mic)
            return
        self._fate.witness(frame.data)
        if quote := frame.quote:
            sides = {1: (quote.ask, quote.ask_size), -1: (quote.bid, quote.bid_size)}
            prices.heard(node, frame.mic, now_ns, quote.symbol, sides)
        else:
            prices.heard(node, frame.mic, now_ns)
        is_the_writer = (
            node.writer.active and node.writer.position.epoch == self._data.position.epoch
        )
        if frame.halts in self._venues[frame.mic].halted and is_the_writer:
            self._watch.halt_heard(frame.halts)
        node.streams[frame.mic].receive(frame.data, now_ns)

    def _on_resume(self, symbol: str) -> None:
        self._watch.halt_ended(symbol)

    def _on_commit(self, node: Process, position: Position, rows: Sequence[Row]) -> None:
        tables: dict[str, list[Record]] = defaultdict(list)
        for row in {id(row): row for row in rows}.values():
            if isinstance(row, _WATCHED) or (isinstance(row, LoggedMessage) and row.outbound):
                tables[_TABLE_OF[type(row)]].append(asdict(row))
        self._fate.witness(
            json.encode([position, len(rows), tables["routed_order"], tables["routed_leg"]])
        )
        for leg in filter(self._watch.would_change, tables["routed_leg"]):
            shares = f"{plain(leg['filled'])} of {plain(leg['quantity'])} filled"
            self._fate.note(leg["order_id"], f"we commit {name_of(leg)} {leg['state']}, {shares}")
            if leg["state"] == "pending":
                self._clients.meddle(leg["order_id"])
        self._watch.committed(node, position.epoch, position.batch, tables)

    def _every(self, span_ns: int, action: Callable[[], None]) -> None:
        action()
        self._fate.after(span_ns, partial(self._every, span_ns, action))
