"""Finds out, before any of a node's writers acts, whether a database has gone back in time."""

from collections.abc import Mapping

from exchange8.domain.restoration import Restoration
from exchange8.runtime.database import Reader, select

_RESUMED_SINCE = """
    SELECT EXISTS (SELECT FROM {}.audit_journal WHERE partition = 0 AND time_ns >= $1
        AND position('"action":"restore:resume"' IN entry) > 0)"""


async def latest_restoration(readers: Mapping[str, Reader], now_ns: int) -> Restoration:
    """The one that every writer must act on, given each authority's reader by its schema."""
    # Cursors first: an outbox only grows, so one that is being written cannot seem to be behind.
    cursors = []
    for schema, reader in readers.items():
        async with reader.snapshot() as database:
            rows = await database.fetch(f"SELECT source, seq FROM {schema}.inbox_cursor")
        cursors += [(schema, row["source"], row["seq"]) for row in rows]
    ends: dict[str, int] = {}
    known: list[Restoration] = []
    met_ns: dict[str, int] = {}  # by each schema that has a past: its last restore
    for schema, reader in readers.items():
        async with reader.snapshot() as database:
            rows = await database.fetch(f"SELECT partition, outbox_seq FROM {schema}.writer")
            its = await select(database, Restoration, f"SELECT * FROM {schema}.restoration")
        known += its
        if any(row["outbox_seq"] for row in rows):
            met_ns[schema] = max((each.since_ns for each in its), default=0)
        ends |= {f"{schema}/{row['partition']}": row["outbox_seq"] for row in rows}

    latest = max(known, key=lambda each: (each.since_ns, not each.halted), default=Restoration())
    causes = [each.why for each in known if not each.since_ns] + [
        f"{schema} has read {source} to fact {seq}, and that outbox ends at {ends.get(source, 0)}"
        for schema, source, seq in cursors
        if source.partition("/")[0] in readers and seq > ends.get(source, 0)
    ]
    if not latest.halted:  # `resume` checked only the authorities that were on
        causes += [
            f"the {schema} was off while the last restore was checked"
            for schema, since_ns in met_ns.items()
            if since_ns < latest.since_ns and not await _resumed(schema, readers[schema], latest)
        ]
    if not causes:
        return latest
    return Restoration(since_ns=max(now_ns, latest.since_ns + 1), why=causes[0], halted=True)


async def _resumed(schema: str, reader: Reader, latest: Restoration) -> bool:
    """Writers on different nodes may each give the same restore a time of their own."""
    async with reader.snapshot() as database:
        return bool(await database.fetchval(_RESUMED_SINCE.format(schema), latest.since_ns))
