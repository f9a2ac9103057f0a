"""Carries one writer's outbox to another: read after the cursor, and commit the cursor with it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from exchange8.domain.core import Break
from exchange8.domain.errors import Refusal
from exchange8.runtime.database import Reader, select
from exchange8.runtime.service import WriterService
from exchange8.runtime.tables import Cursor, OutboxRow
from exchange8.runtime.writer import SET_ASIDE, describe

In = TypeVar("In")

_PAGE_ROWS = 500
_POLL_S = 0.02


async def follow(
    outbox: Reader,
    schema: str,
    partition: int,
    receiver: WriterService[In],
    as_input: Callable[[OutboxRow], In],
) -> None:
    """Runs until cancelled. `outbox` reads as the relay role, which can see nothing else."""
    source = f"{schema}/{partition}"
    query = f"SELECT * FROM {schema}.outbox WHERE partition = $1 AND seq > $2 ORDER BY seq LIMIT $3"

    def decode(row: OutboxRow) -> In | Break:
        try:
            return as_input(row)
        except Exception as error:  # it must not hold up the facts behind it
            return Break(SET_ASIDE, f"{source}/{row.seq}", describe(error), row.time_ns)

    while True:
        await receiver.running.wait()
        rows = []
        with suppress(Refusal):  # either side is away; the cursor says where to go on from
            async with outbox.snapshot() as database:
                after = receiver.writer.cursors.get(source, 0)
                rows = await select(database, OutboxRow, query, partition, after, _PAGE_ROWS)
            for row in rows[:-1]:
                receiver.tell(decode(row), Cursor(source, row.seq))
            if rows:
                await receiver.ask(decode(rows[-1]), cursor=Cursor(source, rows[-1].seq))
        if len(rows) < _PAGE_ROWS:
            await asyncio.sleep(_POLL_S)
