"""Keeps a node's writers together, though each has a lease of its own.

Left to race, two nodes could each win some of the leases, and every order would cross between them.
So nodes compete for the lease of the first writer among their roles, and the others go to whoever
has that one. So do a hosted environment's. Where roles overlap only in part, that node may not want
one of them, which is then an orphan for any other to adopt.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from math import inf
from typing import Any

import asyncpg

from exchange8.domain.core import Row
from exchange8.domain.units import SECOND
from exchange8.runtime.map_fence import MapFence
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.store import Fenced, Position, StoreAway

_NOT_LEADING = "another writer holds the lease"
_NOT_HOME = "this node does not hold the home environment's lease"


class Lead:
    """Whether this node has the lease that the others go with."""

    def __init__(
        self,
        catch_up: Callable[[], Awaitable[None]],
        barred: Callable[[], str],
        is_orphan: Callable[[str], bool],
        fence: MapFence,
        home: "Lead | None",
    ) -> None:
        self.home = home  # which a hosted environment's goes with in turn
        self.catch_up = catch_up  # with whatever another node changed. If it cannot, it raises
        self.barred = barred  # why none of its writers may write, if so
        self.is_orphan = is_orphan  # whether another node has this lease, and not a writer's role
        self.fence = fence
        self.tried = asyncio.Event()
        self.until_s = -inf  # by the monotonic clock

    @property
    def held(self) -> bool:
        return time.monotonic() < self.until_s

    async def prepare(self) -> None:
        """Before a lease is sought, so that a standby that could not use it says so early."""
        await self.catch_up()
        await self.fence.count_writers()


class _Store(PostgresStore):
    """It takes over only once no writer can commit under another map of shards."""

    def __init__(self, lead: Lead, *place: Any) -> None:
        super().__init__(*place)
        self._lead = lead
        self._source = f"{self._schema.name}/{self._place[1]}"
        self._adopted = False
        self._unbroken_epoch: int | None = None  # the next, if nobody comes between

    async def take_over(self) -> Position:
        fence = self._lead.fence
        await fence.look()
        position = await super().take_over()
        if position.epoch != self._unbroken_epoch:  # or else its claim still stands
            try:
                await fence.claim(self._schema.name, self._place[1], position.epoch)
            except Fenced:
                await self.close()
                raise
        self._unbroken_epoch = position.epoch + 1
        return position


class LeadingStore(_Store):
    _standing_by = False
    _doubted = False  # a call has failed since the last commit

    async def take_over(self) -> Position:
        """A standby catches up first, so that one which cannot takes no lease."""
        lead, next_epoch = self._lead, self._epoch and self._epoch + 1
        try:
            if self._standing_by:
                await lead.prepare()
            if home := lead.home:
                await home.tried.wait()
                self._adopted = not home.held and home.is_orphan(self._source)
            if why := self._why_not():
                raise Fenced(why)
            position = await super().take_over()
            if self._standing_by or position.epoch != next_epoch:  # it may have missed something
                self._stand_by()
                await lead.catch_up()
            self._standing_by, lead.until_s = False, inf
        except Fenced:
            self._stand_by()
            raise
        finally:
            lead.tried.set()
        return position

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        if why := self._why_not():
            self._stand_by()
            await self.close()
            raise Fenced(why)
        await super().commit(position, rows)
        if self._doubted:  # a damaged page can be ridden out with no takeover
            self._doubted, self._lead.until_s = False, inf

    async def _call(self, *call: Any, timeout_s: int | None = None) -> asyncpg.Record:
        try:
            return await super()._call(*call, timeout_s=timeout_s)
        except Fenced:
            self._stand_by()
            raise
        except StoreAway:  # the others ride out a lost connection, for as long as a lease does
            lead, self._doubted = self._lead, True
            lead.until_s = min(lead.until_s, time.monotonic() + self._lease_ns / SECOND)
            raise

    def _why_not(self) -> str:
        home = self._lead.home
        return _NOT_HOME if home and not (home.held or self._adopted) else self._lead.barred()

    def _stand_by(self) -> None:
        self._standing_by, self._lead.until_s = True, -inf


class FollowingStore(_Store):
    async def take_over(self) -> Position:
        lead = self._lead
        await lead.tried.wait()
        await self._connect()  # a passive copy reads through it
        self._adopted = not lead.held and lead.is_orphan(self._source)
        if self._adopted:
            await lead.prepare()
        if why := self._why_not():
            raise Fenced(why)
        return await super().take_over()

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        if why := self._why_not():
            await self.close()
            raise Fenced(why)
        await super().commit(position, rows)

    def _why_not(self) -> str:
        return self._lead.barred() if self._adopted or self._lead.held else _NOT_LEADING
