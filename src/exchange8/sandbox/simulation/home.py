"""The matcher's part of a run: its partitions, and those who meddle with them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from exchange8.domain.config import Config
from exchange8.domain.core import Row
from exchange8.domain.home_book import Adopt, ToBook
from exchange8.domain.operations import AmendTrade
from exchange8.domain.units import NO_SHARES, Price
from exchange8.matcher import inbox
from exchange8.matcher.core.matcher import Matcher
from exchange8.matcher.core.rows import Execution, Snapshot
from exchange8.matcher.journal import Journalled
from exchange8.matcher.store import SCHEMA
from exchange8.router.core.rows import Leg, Trade
from exchange8.runtime.store import Position
from exchange8.runtime.tables import OutboxRow
from exchange8.sandbox.simulation.authority import Authority
from exchange8.sandbox.simulation.deployment import Deployment
from exchange8.sandbox.simulation.evidence import CENT, HOME
from exchange8.sandbox.simulation.faults import Fault
from exchange8.sandbox.simulation.process import Process
from exchange8.sandbox.simulation.routing import Routing
from exchange8.sandbox.simulation.watch import Watch
from exchange8.sandbox.simulation.watch_home import HomeWatch


class Side(NamedTuple):
    shard: int
    trade: Trade
    is_live: bool  # its leg


class HomeMarket:
    """In a run with no home book, it has no partitions and does nothing."""

    def __init__(self, config: Config, firm: Deployment, routing: Routing, watch: Watch) -> None:
        self._config, self._firm, self._fate = config, firm, firm.fate
        self._caller, self._watch = routing.caller, watch
        self.watch = HomeWatch(watch.arrived)
        self.partitions: list[Authority] = []
        self._amended: set[bytes] = set()
        if book := config.home_book:
            for number in range(book.partitions):
                self._add_partition(number, book.snapshot_every)
            routing.shards[0].on_commit.append(self._on_router_commit)

    @property
    def is_steady(self) -> bool:
        return self.watch.is_idle

    def make_trouble(self) -> None:
        if self.partitions and self._fate.strikes(Fault.MOVE, 0.02):
            self._move_a_book()
        if self.partitions and self._fate.strikes(Fault.DAMAGED_SNAPSHOT, 0.01):
            self._damage_a_snapshot(self._fate.dice.randrange(len(self.partitions)))

    def review_trades(self) -> None:
        """An operator busts or corrects a few, each on both sides by one command."""
        sides: dict[bytes, list[Side]] = {}
        for router in self._firm.routers:
            live = {(leg.order_id, leg.leg_seq) for leg in router.data.rows(Leg) if leg.live}
            for trade in router.data.rows(Trade):
                if trade.mic == HOME and trade.exec_id not in self._amended:
                    side = Side(router.partition, trade, (trade.order_id, trade.leg_seq) in live)
                    sides.setdefault(trade.exec_id, []).append(side)
        for near, far in (both for both in sides.values() if len(both) == 2):
            fault = self._fate.dice.choice((Fault.BUST, Fault.CORRECT))
            across = near.shard != far.shard
            self._fate.paths["home_trade_across_shards"] += across
            chance = 0.3 if across else 0.05  # few trades are across shards
            # The API looks at the far leg, since the shard that decides cannot.
            if self._fate.strikes(fault, chance) and not (across and far.is_live):
                self._amend(near, far, fault)

    def _add_partition(self, number: int, snapshot_every: int) -> None:
        journal = partial(Journalled, partition=number, snapshot_every=snapshot_every)
        new_process = partial(Process, Matcher, around_store=journal)
        fragile = Execution, Snapshot
        books = Authority(
            "matcher", SCHEMA, number, inbox.reading, self._fate, new_process, fragile
        )
        books.on_commit.append(partial(self._on_commit, number))
        self.partitions.append(self._firm.add(books))

    def _move_a_book(self) -> None:
        dice, book = self._fate.dice, self._config.home_book
        assert book
        symbol = dice.choice(self._config.instruments).symbol
        self._fate.inject(Fault.MOVE, symbol)
        self._firm.reload(replace(book, dedicated={symbol: dice.randrange(book.partitions)}))

    def _damage_a_snapshot(self, number: int) -> None:
        """The latest, and often just before it is needed."""
        fate, books = self._fate, self.partitions[number]
        stored = books.data.tables[SCHEMA.positions[Snapshot]]
        for key, row in list(stored.items())[-1:]:
            assert isinstance(row, Snapshot)
            fate.inject(Fault.DAMAGED_SNAPSHOT, books.name)
            stored[key] = replace(row, state=row.state[:-1])
            self.watch.damaged.add(f"{number}/{int(row.snapshot)}")
            if fate.dice.random() < 0.5:
                books.reach().kill(Fault.CRASH)

    def _amend(self, near: Side, far: Side, fault: Fault) -> None:
        first, last = sides = near.trade, far.trade
        legs, exec_id = [f"{t.order_id}-{t.leg_seq}" for t in sides], first.exec_id.decode()
        quantity, price = (
            (NO_SHARES, None) if fault is Fault.BUST else (None, Price(first.price + CENT))
        )

        def taken(_: object) -> None:
            self._fate.paths["home_trade_amended"] += 1
            for execution in (each for leg in legs for each in self.watch.orders[leg].executions):
                if execution.exec_id == exec_id:
                    execution.quantity *= quantity is None
                    execution.price = price or execution.price

        self._amended.add(first.exec_id)
        for leg in legs:
            self._fate.inject(fault, leg)
        command = AmendTrade(
            *(first.order_id, first.trade_seq, "ann", quantity, price, "a call", last.order_id),
            counterparty_shard=None if far.shard == near.shard else far.shard,
        )
        self._caller.ask(first.order_id, command, f"amend {exec_id}", taken)

    def _on_router_commit(self, node: Process, position: Position, saved: Sequence[Row]) -> None:
        for row in saved:
            if type(row) is OutboxRow and isinstance(row.payload, ToBook):
                self.watch.sent(row.payload)
                self._fate.paths["home_book_moved"] += isinstance(row.payload.command, Adopt)

    def _on_commit(
        self, number: int, node: Process, position: Position, saved: Sequence[Row]
    ) -> None:
        fate, tables = self._fate, self.partitions[number].records(saved)
        fate.witness(json.encode([position, tables["journal_head"]]))
        fate.paths.update(f"matcher_break_{row['kind']}" for row in tables["break"])
        for fact in tables["outbox"]:
            for report in getattr(fact["payload"], "reports", ()):
                news = f"{report.news} {report.why}".strip()
                fate.paths[f"home_{news.replace(' ', '_')}"] += 1
                text = f"matcher {number} commits {report.order_id} {news} {report.exec_id}"
                fate.note(report.order_id.partition("-")[0], text.rstrip())
        self._watch.fail(self.watch.committed(number, position.epoch, tables))
