"""Renews a process's leases while any of its writers loads, or does something as slow.

Loading many live orders holds the event loop for longer than a lease lasts. No writer commits
meanwhile, so a standby would take over, load for as long, and lose its leases in turn. A thread
renews them instead. It stops with the process, and renews none that has run out or been given up.
"""

import asyncio
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from exchange8.domain.core import Key, Row
from exchange8.domain.errors import SetupError
from exchange8.domain.units import SECOND
from exchange8.runtime.database import AWAY, connect
from exchange8.runtime.store import Position, Store
from exchange8.runtime.tables import Schema

_LONGEST_S = 300  # a load that takes longer has hung, and a standby may do better
_RENEWALS_IN_A_LEASE = 6


class Vigil:
    """One serves all the stores that share an event loop."""

    def __init__(self) -> None:
        self.holding: set[Kept] = set()
        self._loading: dict[Kept, float] = {}  # until when, by the monotonic clock
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def begin(self, store: "Kept") -> None:
        with self._lock:
            self._loading[store] = time.monotonic() + _LONGEST_S
            if self._thread is None:
                every_s = store.lease_ns / SECOND / _RENEWALS_IN_A_LEASE
                self._thread = threading.Thread(target=self._keep, args=[every_s], daemon=True)
                self._thread.start()

    def end(self, store: "Kept") -> None:
        if store in self._loading:
            with self._lock:
                del self._loading[store]

    def _keep(self, every_s: float) -> None:
        while True:
            time.sleep(every_s)
            with self._lock:
                if max(self._loading.values(), default=0) < time.monotonic():
                    self._thread = None
                    return
            asyncio.run(self._renew_all(every_s))

    async def _renew_all(self, every_s: float) -> None:
        """Each keeps a connection meanwhile: making one is slow while the loop has the CPU."""
        keeping: dict[Kept, asyncio.Task[None]] = {}
        while max(self._loading.copy().values(), default=0) > time.monotonic():
            for store in self.holding.copy():
                if store not in keeping or keeping[store].done():
                    keeping[store] = asyncio.create_task(store.keep_lease(every_s))
            await asyncio.sleep(every_s)


OF_THE_PROCESS = Vigil()


class Kept:
    """A store whose lease the vigil keeps, from any one's load until that one's next commit."""

    def __init__(
        self,
        store: Store,
        url: str,
        schema: Schema,
        environment: str,
        lease_ns: int,
        partition: int = 0,
        vigil: Vigil = OF_THE_PROCESS,
    ) -> None:
        self.lease_ns = lease_ns
        self._store = store
        self._login = url, schema.role, {"exchange8.env_id": environment}
        self._vigil = vigil
        self._epoch = 0
        self._renewal = f"""
            UPDATE {schema.name}.writer
            SET lease_until = clock_timestamp() + {lease_ns // 1000} * interval '1 microsecond'
            WHERE partition = {partition} AND epoch = $1 AND lease_until > clock_timestamp()"""

    async def take_over(self) -> Position:
        self.let_go()
        position = await self._store.take_over()
        self._epoch = position.epoch
        self._vigil.holding.add(self)
        return position

    async def load(self) -> list[Row]:
        self.brace()
        return await self._store.load()

    async def fetch(self, keys: Collection[Key]) -> list[Row]:
        return await self._store.fetch(keys)

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        try:
            await self._store.commit(position, rows)
        finally:
            self._vigil.end(self)

    async def close(self) -> None:
        self.let_go()
        await self._store.close()

    async def keep_lease(self, every_s: float) -> None:
        """In the vigil's thread, on a connection of its own."""
        with suppress(SetupError, *AWAY):
            database = await connect(*self._login)
            try:
                while self in self._vigil.holding:
                    await database.execute(self._renewal, self._epoch)
                    await asyncio.sleep(every_s)
            finally:
                database.terminate()

    def brace(self) -> None:
        """The event loop may be held for long before the next commit."""
        if self in self._vigil.holding:  # a passive copy reads too
            self._vigil.begin(self)

    def let_go(self) -> None:
        """Leave the lease to run out."""
        self._vigil.holding.discard(self)
        self._vigil.end(self)
