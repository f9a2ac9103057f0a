"""What a shard reads of the other shards' rows, and how a new one begins."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import convert

from exchange8.domain.config import Config
from exchange8.domain.core import Key, Row
from exchange8.domain.errors import Code, Refusal
from exchange8.router.core.rows import Control
from exchange8.router.core.siblings import CONTROLS, OWNER, Elsewhere, Seat, Shared
from exchange8.runtime.database import Reader, Snapshot, select
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.store import Position, Store, StoreAway

_OWNERS = "SELECT order_id, partition AS shard FROM sor.routed_order WHERE order_id = ANY($1)"
_OTHERS_CONTROLS = f"""
    SELECT coalesce(json_agg(theirs), '[]') FROM (
        SELECT DISTINCT {", ".join(Control.__struct_fields__)} FROM sor.routing_control
        WHERE env_id = $1 AND partition <> $2 AND kind = ANY($3)) theirs"""
_NEW_WRITER = """
    INSERT INTO sor.writer (env_id, partition, epoch, holder, lease_until)
    VALUES (current_setting('exchange8.env_id'), $1, 0, '', '-infinity')
    ON CONFLICT DO NOTHING RETURNING true"""
_FIRST_CURSORS = """
    INSERT INTO sor.inbox_cursor
    SELECT current_setting('exchange8.env_id'), $1, * FROM unnest($2::text[], $3::bigint[])"""


class AmongSiblings:
    """A shard's store, which also shows its core the others' controls and whose an order is.

    Controls are read after the takeover, so none that was set before it can be missed. That costs
    the same however long the shard was away, and needs no other shard to be running.

    They are read on the writer's own connection, since a kill switch waits for them. A pool may be
    busy, or need a connection that the server has no room for.
    """

    def __init__(self, reader: Reader, seat: Seat, bare: PostgresStore, store: Store) -> None:
        self._reader = reader
        self._seat = seat
        self._bare = bare
        self._store = store

    async def take_over(self) -> Position:
        return await self._store.take_over()

    async def load(self) -> list[Row]:
        rows = await self._store.load()
        return rows if self._seat.alone else rows + await self._of_others(CONTROLS.values())

    async def fetch(self, keys: Collection[Key]) -> list[Row]:
        if self._seat.alone:
            return await self._store.fetch(keys)
        own = [key for key in keys if key.column != OWNER and key not in CONTROLS.values()]
        rows = await self._store.fetch(own) if own else []
        return rows if len(own) == len(keys) else rows + await self._of_others(keys)

    async def _of_others(self, keys: Collection[Key]) -> list[Row]:
        rows: list[Row] = []
        if names := [key.value for key in keys if key.column == OWNER]:
            rows += (each for each in await self._owners(names) if each.shard != self._seat.shard)
        if kinds := [kind for kind, key in CONTROLS.items() if key in keys]:
            theirs = await self._bare.read(_OTHERS_CONTROLS, kinds)
            rows.append(Shared(convert(theirs, list[Control])))
        return rows

    async def _owners(self, order_ids: Sequence[str]) -> list[Elsewhere]:
        try:
            async with self._reader.snapshot() as database:
                return await owners(database, order_ids)
        except Refusal as refusal:
            raise StoreAway(f"cannot read the other shards' rows: {refusal}") from None

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        await self._store.commit(position, rows)

    async def close(self) -> None:
        await self._store.close()


async def owners(database: Snapshot, order_ids: Sequence[str]) -> list[Elsewhere]:
    return await select(database, Elsewhere, _OWNERS, order_ids)


async def found_shards(readers: Mapping[str, Reader], shards: int) -> None:
    """Start each new shard at the present ends of these schemas' outboxes.

    Every node does this before it runs a writer. So if this one is the first to, nothing that
    those outboxes hold is addressed to the shard.
    """
    ends: dict[str, int] = {}
    for schema, reader in readers.items():
        async with reader.snapshot() as database:
            rows = await database.fetch(f"SELECT partition, outbox_seq FROM {schema}.writer")
        ends |= {f"{schema}/{partition}": seq for partition, seq in rows if seq}
    async with readers["sor"].transaction() as database:
        for shard in range(1, shards):
            if await database.fetchval(_NEW_WRITER, shard):
                await database.execute(_FIRST_CURSORS, shard, list(ends), list(ends.values()))


async def refuse_misplaced_sessions(reader: Reader, config: Config) -> None:
    """A session's numbers and its log are one shard's rows, and cannot follow it to another."""
    async with reader.snapshot() as database:
        known = await database.fetchval("SELECT coalesce(max(partition), 0) + 1 FROM sor.writer")
        used = await database.fetch(
            "SELECT session, partition FROM sor.fix_session WHERE logged > 0"
        )
    homes = {row["session"]: row["partition"] for row in used}
    for connection in config.connections:
        name, shard = connection.name, connection.shard
        if shard >= max(known, config.shards.routers):
            why = f"{name} is on shard {shard}, which has never been on the map"
            raise Refusal(Code.CONFLICT, f"{why}; set shards.routers to {shard + 1}, and restart")
        if connection.role != "market_data" and homes.get(name, shard) != shard:
            raise Refusal(
                Code.CONFLICT,
                f"{name} has its sequence numbers on shard {homes[name]}, and cannot move. "
                f"Leave it there, and give shard {shard} a pair of CompIDs of its own",
            )
