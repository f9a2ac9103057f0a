"""Takes the feeds' halts and resumptions to the router.

A feed says it once, so each is kept until a shard has committed it.
"""

import asyncio
from time import monotonic_ns

from exchange8.api.backend import Backend
from exchange8.api.routers import Unconfirmed, switch
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import SetHalt
from exchange8.domain.units import SECOND

_RETRY_S = 0.05
_AHEAD_NS = 60 * SECOND  # a feed's time that is further ahead of our clock is a mistake
_STANDS_NS = 10 * SECOND  # for a node that is behind its feed to read any later halt

_ByFeedAndSymbol = dict[tuple[str, str], SetHalt]


class FeedHalts:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._heard: _ByFeedAndSymbol = {}  # the latest
        # Of those, the uncommitted. Halts go first: at the open, a feed resumes every symbol.
        self._waiting: dict[bool, _ByFeedAndSymbol] = {True: {}, False: {}}
        self._due_ns: dict[tuple[str, str], int] = {}  # of the resumptions that had no time
        self._news = asyncio.Event()

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting.values()))

    def hear(self, feed: str, symbol: str, halted: bool, said_ns: int | None) -> None:
        """Its time puts it in order with what other nodes have heard, however far behind we are.

        Sequence numbers cannot, since they start again each day or with each connection.
        """
        backend = self._backend
        if symbol not in backend.reference.instruments:
            return
        key, now_ns = (feed, symbol), backend.clock()
        if said_ns is not None and said_ns > now_ns + _AHEAD_NS:
            said_ns = None
        if said_ns is None and not halted:
            # Nothing shows that it ends the halt in force, except that no halt follows it.
            self._due_ns.setdefault(key, monotonic_ns() + _STANDS_NS)
            said_ns = now_ns - backend.member.mesh.cut_off_ns  # it may have lain there in a pause
        else:
            self._due_ns.pop(key, None)
            said_ns = said_ns or now_ns
        if last := self._heard.get(key):  # it is the later, even if the times are level
            said_ns = max(said_ns, (last.said_ns or 0) + (halted != last.halted))
        self._heard[key] = self._waiting[halted][key] = SetHalt(symbol, halted, feed, said_ns)
        self._waiting[not halted].pop(key, None)
        self._news.set()

    async def pass_on(self) -> None:
        """Until cancelled."""
        while True:
            await self._news.wait()
            if not self.waiting:
                self._news.clear()
            elif not ((halt := self._next()) and await self._commit(halt)):
                await asyncio.sleep(_RETRY_S)
            elif self._heard[halt.source, halt.symbol] is halt:
                del self._waiting[halt.halted][halt.source, halt.symbol]

    def _next(self) -> SetHalt | None:
        for halted, waiting in self._waiting.items():
            if waiting and self._speaks_for_the_feeds(halted):
                now_ns = monotonic_ns()
                due = (key for key in waiting if self._due_ns.get(key, now_ns) <= now_ns)
                return next((waiting[key] for key in due), None)
        return None

    async def _commit(self, halt: SetHalt) -> bool:
        """Only our own shard may lift one, for it refuses a leader that was paused and replaced."""
        try:
            if not halt.halted:
                await self._backend.router.ask_here(halt, first=True)
            await switch(self._backend, halt)  # a repeat only tells the others
        except Unconfirmed:
            pass  # the others have it from that shard
        except Refusal as refusal:
            return refusal.code is Code.SET_ASIDE  # which is a break, and would be again
        return True

    def _speaks_for_the_feeds(self, halted: bool) -> bool:
        """Every node hears them, and one is enough to act on them. So the leader does.

        The others keep the latest, in case they come to lead. With no leader, any may halt.
        """
        first = self._backend.routers[0]
        return first.writer.running.is_set() or (halted and bool(first.trouble))
