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
        self._due_ns: dict[tuple[str, str], int] = {}  # of the resumptions that are in doubt
        self._stood_in: set[tuple[str, str]] = set()  # the halts that we said for want of a leader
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
        last, heard_ns = self._heard.get(key), said_ns and now_ns
        if halted or (said_ns and not (last and said_ns < (last.said_ns or 0))):
            self._due_ns.pop(key, None)
        else:
            # With no time, or an earlier one as in a replay, nothing shows that it ends the halt
            # in force, except that no halt follows it.
            self._due_ns.setdefault(key, monotonic_ns() + _STANDS_NS)
        if said_ns is None:  # after a pause, a resumption may have lain there for all that time
            said_ns = now_ns - (0 if halted else backend.member.mesh.cut_off_ns)
        if last:  # it is the later, even if the times are level
            said_ns = max(said_ns, (last.said_ns or 0) + (halted != last.halted))
        word = SetHalt(symbol, halted, feed, said_ns, heard_ns)
        self._heard[key] = self._waiting[halted][key] = word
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
            elif self._heard[key := (halt.source, halt.symbol)] is halt:
                del self._waiting[halt.halted][key]
                if not halt.halted:
                    self._stood_in.discard(key)

    def _next(self) -> SetHalt | None:
        for halted, waiting in self._waiting.items():
            if waiting and self._speaks_for_the_feeds(halted):
                now_ns = monotonic_ns()
                due = (key for key in waiting if self._due_ns.get(key, now_ns) <= now_ns)
                return next((waiting[key] for key in due), None)
        ours = filter(None, map(self._waiting[False].get, self._stood_in))
        return next(filter(self._ends_our_own, ours), None)

    def _ends_our_own(self, word: SetHalt) -> bool:
        """The leader may have said this resumption before we said its halt, and will not again.

        The feed's time must be in no doubt, so that it can lift no later halt.
        """
        key = word.source, word.symbol
        return bool(word.heard_ns) and key in self._stood_in and key not in self._due_ns

    async def _commit(self, halt: SetHalt) -> bool:
        """A leader lifts by its own shard, which refuses one that was paused and replaced."""
        key = halt.source, halt.symbol
        if halt.halted and not self._backend.router.running.is_set():
            self._stood_in.add(key)
        try:
            if not (halt.halted or self._ends_our_own(halt)):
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
