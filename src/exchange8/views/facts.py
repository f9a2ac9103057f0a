"""Where a worker gets its facts."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Protocol

from exchange8.domain.errors import Refusal
from exchange8.events.outboxes import Page
from exchange8.runtime.tasks import stop


def schema_of(source: str) -> str:
    return source.partition("/")[0]


def partition_of(source: str) -> int:
    return int(source.partition("/")[2])


class Facts(Protocol):
    """`Outboxes` is one. Whatever cannot be done just now raises a Refusal."""

    @property
    def sources(self) -> Collection[str]:
        """Such as `broker/0`."""

    async def page(
        self,
        source: str,
        after: int,
        wanted: Collection[str],
        through: int | None = None,
        but: tuple[str, ...] = (),
    ) -> Page:
        """The next facts of these types, with none left out, and none beyond `through`.

        Those whose correlation id starts with any of `but` are not wanted.
        It does not wait: if there are no more, the page's `through` is `after`.
        """

    async def end(self, source: str) -> int:
        """The last fact's number. A cursor beyond it means that the source has been restored."""

    async def wait(self, source: str, after: int) -> None:
        """Until there may be more."""


async def wait_for_any(
    facts: Facts, places: Mapping[str, int], seconds: float, woken: asyncio.Event | None = None
) -> None:
    """Until any source may have facts beyond its place, or the event is set, or the time is up."""

    async def more(source: str, after: int) -> None:
        with suppress(Refusal):  # the next read will say so
            await facts.wait(source, after)

    works = (woken or asyncio.Event()).wait(), *(more(*place) for place in places.items())
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(tasks)
