"""Clearing's part of a run: its nodes, its providers and its auditor."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from itertools import product

from msgspec import json

from exchange8.clearing import inbox
from exchange8.clearing.core import rows
from exchange8.clearing.store import SCHEMA
from exchange8.domain.config import Config
from exchange8.domain.core import Row
from exchange8.domain.settlement import Heard, ProviderRole
from exchange8.domain.units import plain
from exchange8.runtime.store import Position
from exchange8.runtime.tables import AuditRow, Cursor, OutboxRow
from exchange8.sandbox.simulation.authority import Authority
from exchange8.sandbox.simulation.clearing_process import ClearingProcess
from exchange8.sandbox.simulation.deployment import Deployment
from exchange8.sandbox.simulation.process import Process
from exchange8.sandbox.simulation.providers import UnrulyProvider
from exchange8.sandbox.simulation.watch import Watch
from exchange8.sandbox.simulation.watch_clearing import ClearingWatch

_FRAGILE = rows.Instruction, rows.Day
_UNWATCHED = AuditRow, Cursor, rows.Trade, rows.Netting


def _has_read(receiver: Authority, sender: Authority, through: int) -> bool:
    """A cursor lags behind the facts that its writer has no use for."""
    as_input = receiver.reading(receiver.partition, sender.schema.name, sender.partition)
    cursors = {row.source: row.seq for row in receiver.data.rows(Cursor)}
    unread = sender.outbox[cursors.get(sender.source, 0) : through]
    return not as_input or all(as_input(row) is None for row in unread)


class ClearingHouse:
    def __init__(self, config: Config, firm: Deployment, watch: Watch) -> None:
        self._fate = fate = firm.fate
        self._firm, self._fail = firm, watch.fail
        self.watch = ClearingWatch(
            config.clearing.settlement_days, config.clearing.netting, fate, watch.fail
        )
        self._providers = {
            role: UnrulyProvider(role, fate, self.watch, self._post) for role in ProviderRole
        }
        self._days_to_end: list[date] = []
        new_process = partial(
            ClearingProcess, config, self._providers, self._days_to_end, self._mark_news
        )
        for other in firm.authorities:
            other.on_commit.append(self._on_anothers_commit)
        self.clearing = firm.add(
            Authority("clearing", SCHEMA, 0, inbox.reading, fate, new_process, _FRAGILE)
        )
        self.clearing.on_commit.append(self._on_commit)

    @property
    def is_steady(self) -> bool:
        return not (self._days_to_end or any(each.busy for each in self._providers.values()))

    def begin_day(self) -> None:
        for provider in self._providers.values():
            provider.open_for_the_day()

    def end_day(self, day: date) -> None:
        self._fate.note("", f"an operator ends {day}")
        self._days_to_end.append(day)
        self.watch.days_asked.append(day)

    def _mark_news(self) -> Callable[[], bool]:
        """Gives a test of whether the routers and clearing have read what is published by now."""
        routers = self._firm.routers
        sent = [
            (receiver, sender, len(sender.outbox))
            for sender, receiver in product(routers, [*routers, self.clearing])
            if sender is not receiver
        ]
        return lambda: all(_has_read(*each) for each in sent)

    def _post(self, heard: Heard) -> None:
        self.clearing.reach().tell(heard)

    def _on_commit(self, node: Process, position: Position, saved: Sequence[Row]) -> None:
        tables = self.clearing.records(row for row in saved if type(row) not in _UNWATCHED)
        self._fate.witness(json.encode([position, tables["obligation"], tables["instruction"]]))
        for row in tables["instruction"]:
            shares = f"{plain(row['settled_shares'])} of {plain(row['shares'])} shares"
            self._fate.note(row["instruction"], f"clearing commits {row['state']}, {shares}")
        self._fail(self.watch.committed(tables))

    def _on_anothers_commit(self, node: Process, position: Position, saved: Sequence[Row]) -> None:
        for row in saved:
            if type(row) is not OutboxRow:
                continue
            if ":routing:trade:" in row.event_type:
                self.watch.executed(getattr(row.payload, "trade", row.payload), row.time_ns)
            elif row.event_type.endswith("withdrawal:requested"):
                self.watch.withdrawn(row.payload)
