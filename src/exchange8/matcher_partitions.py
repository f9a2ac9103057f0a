"""Builds the matcher's partitions."""

from exchange8.api.backend import Backend
from exchange8.authorities import Authorities
from exchange8.domain.config_brokerage import HomeBook
from exchange8.matcher.store import SCHEMA
from exchange8.peers.outdated import in_use
from exchange8.runtime.database import Reader

# One statement, so that the map is the one that the facts up to this end have left. A book leaves a
# partition only on its answer to the last command for it. So one with no book has applied every
# command up to here, whichever nodes have run, and in whatever order.
_BOOKLESS = """
    SELECT number, outbox_seq, coalesce(heard.seq, 0)
    FROM generate_series(0, $1::integer - 1) number
    JOIN sor.writer first ON first.partition = 0 AND outbox_seq > 0
    LEFT JOIN sor.inbox_cursor heard ON heard.partition = 0 AND source = 'matcher/' || number
    WHERE NOT EXISTS (SELECT FROM sor.book_placement WHERE book_partition = number)"""
_NEW_WRITER = """
    INSERT INTO matcher.writer (env_id, partition, epoch, holder, lease_until)
    VALUES (current_setting('exchange8.env_id'), $1, 0, '', '-infinity') ON CONFLICT DO NOTHING"""
# A writer that holds the lease keeps its own cursor, and one that was only paused is fenced. One
# that has gone back in time may have a book again, and needs the commands that released it.
_SKIP = """
    WITH fenced AS (
        UPDATE matcher.writer SET epoch = epoch + least(epoch, 1)
        WHERE partition = $1 AND lease_until <= clock_timestamp() AND outbox_seq >= $3
            AND NOT EXISTS (SELECT FROM matcher.restoration WHERE partition = $1)
        RETURNING env_id, partition)
    INSERT INTO matcher.inbox_cursor AS was SELECT *, 'sor/0', $2::bigint FROM fenced
    ON CONFLICT (env_id, partition, source) DO UPDATE SET seq = greatest(was.seq, excluded.seq)"""


async def add_partitions(authorities: Authorities, backend: Backend, config: HomeBook) -> None:
    # One that is no longer wanted runs until its books have moved off it.
    count = max(config.partitions, await in_use(SCHEMA.name, backend.reader))
    await skip_history(backend.reader, await authorities.reader(SCHEMA.name, SCHEMA.role), count)
    for number in range(count):
        partition = await authorities.add_partition(number, config.snapshot_every)
        backend.partitions.append(partition)
        backend.authorities.append(partition)


async def skip_history(routes: Reader, books: Reader, partitions: int) -> None:
    """Start each partition that has no book at the present end of the router's outbox.

    Otherwise a book that moved to it would stay frozen while it read every fact since it last ran,
    and for ever if retention had disposed of one.
    """
    async with routes.snapshot() as database:
        bookless = await database.fetch(_BOOKLESS, partitions)
    for number, end, heard in bookless:
        async with books.transaction() as database:
            await database.execute(_NEW_WRITER, number)
            await database.execute(_SKIP, number, end, heard)
