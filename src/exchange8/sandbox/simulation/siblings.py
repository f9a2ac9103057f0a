"""What shards read of each other's rows, done in memory. A node does the same in SQL."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from exchange8.broker.core.rows import Counters, ExDate, LastSale, Stop
from exchange8.domain.broker_news import Budget
from exchange8.domain.core import Key, Row
from exchange8.router.core.rows import Control, Order
from exchange8.router.core.siblings import CONTROLS, OWNER, Elsewhere, Shared
from exchange8.runtime.memory_store import MemoryPartition
from exchange8.runtime.store import Position, Store
from exchange8.runtime.tables import Cursor


class AmongSiblings:
    """A router shard's store, which also shows the others' controls and whose an order is."""

    def __init__(self, shards: Sequence[MemoryPartition], own: int, store: Store) -> None:
        self._others = {n: data for n, data in enumerate(shards) if n != own}
        self._store = store

    async def take_over(self) -> Position:
        return await self._store.take_over()

    async def load(self) -> list[Row]:
        return await self._store.load() + self._of_others(CONTROLS.values())

    async def fetch(self, keys: Collection[Key]) -> list[Row]:
        return await self._store.fetch(keys) + self._of_others(keys)

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        await self._store.commit(position, rows)

    async def close(self) -> None:
        await self._store.close()

    def _of_others(self, keys: Collection[Key]) -> list[Row]:
        rows: list[Row] = [
            Elsewhere(key.value, shard)
            for shard, data in self._others.items()
            for key in keys
            if key.column == OWNER and has_order(data, key.value)
        ]
        if self._others and (kinds := [kind for kind, key in CONTROLS.items() if key in keys]):
            controls = (row for data in self._others.values() for row in data.rows(Control))
            rows.append(Shared([row for row in controls if row.kind in kinds]))
        return rows


def has_order(router: MemoryPartition, order_id: str) -> bool:
    return order_id in router.tables[router.schema.positions[Order]]


def a_new_routers_rows(router: MemoryPartition, broker: MemoryPartition) -> list[Row]:
    """It starts at the present ends of the outboxes."""
    ends = {"sor/0": router.position.outbox_seq, "broker/0": broker.position.outbox_seq}
    return [Cursor(source, seq) for source, seq in ends.items() if seq]


def a_new_brokers_rows(first: MemoryPartition) -> list[Row]:
    """It starts from where the first one stands."""
    stops_version = max((row.stops_version for row in first.rows(Counters)), default=0)
    copies = (row for kind in (Cursor, Stop, LastSale, ExDate, Budget) for row in first.rows(kind))
    return [
        Counters(stops_version=stops_version),
        Cursor("broker/0", first.position.outbox_seq),
        *map(replace, copies),
    ]
