"""One environment among the nodes: who runs each writer, and the way there."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.reference import Reference
from exchange8.domain.roles import VIEWS, role_of
from exchange8.domain.wire_nodes import NodeState
from exchange8.peers.link import Peer
from exchange8.peers.mesh import Mesh
from exchange8.peers.messages import Drain, Facts, Holding, NotHere, Quotes, ToWriter
from exchange8.peers.quotes import Mirror
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.relay import Relay
from exchange8.runtime.service import WriterService
from exchange8.runtime.standing import Standing
from exchange8.runtime.tables import OutboxRow

FIRST = "sor/0"  # its node leads: it does whatever only one node may

_HELD_S = 5  # the longest that a request waits for a successor
_LOOK_S = 0.02
_CUT_OFF = "this node cannot reach the database; retry on another"


class Seat(NamedTuple):
    service: WriterService[Any]
    links: SocketLinks
    inbound: list[tuple[str, Relay[Any]]]  # with each one's source


class Stopping(Refusal):
    """Nothing was done. The node still has its writers, but this is now for its successor."""


class Member:
    def __init__(self, mesh: Mesh, environment: str, reference: Callable[[], Reference]) -> None:
        self.mesh = mesh
        self.seats: dict[str, Seat] = {}  # by the name of each one's outbox
        self.mirror: Mirror | None = None
        self.handlers: dict[type, Callable[[Any], Awaitable[object]]] = {
            Drain: self._drain_here,
        }
        self.passed_on_s = 0.0  # when a request last went to another node, or waited to
        self.passed_on = Counter[str]()  # requests, by the writer whose node they went to
        self._environment = environment
        self._reference = reference
        self._holders: dict[str, Peer] = {}
        self._readers: dict[str, list[Peer]] = {}

    def seat(self, source: str, service: WriterService[Any], links: SocketLinks) -> None:
        self.seats[source] = Seat(service, links, [])
        service.pass_on = partial(self._ask, source)
        service.on_change = self.mesh.announce
        service.writer.on_facts.append(partial(self._push, source))

    def holder(self, source: str) -> Peer | None:
        """Another node that runs it, under our map of shards."""
        return self._holders.get(source)

    def runs(self, source: str) -> bool:
        return self.seats[source].service.running.is_set()

    @property
    def is_writing(self) -> bool:
        return any(map(self.runs, self.seats))

    @property
    def barred(self) -> str:
        """Why none of our writers may write, if so."""
        has_drained = self.mesh.state is NodeState.DRAINING and not self.is_writing
        return "this node is draining" if has_drained else ""

    @property
    def versions(self) -> dict[Peer, int]:
        return {peer: holding.version for peer, holding in self._holdings()}

    @property
    def unseated(self) -> list[str]:
        """The writers that another node runs, and that this one has not built."""
        theirs = (source for _, holding in self._holdings() for source in holding.writers)
        return [source for source in theirs if source not in self.seats]

    def is_orphan(self, source: str, lead: str) -> bool:
        """The writer that it goes with here is run by a node that would never take it."""
        return bool((peer := self.holder(lead)) and not peer.roles.covers(source))

    def refuse_unless_ours(self, source: str) -> None:
        """It must be this node's to run, with no node out of reach that could have it."""
        mesh = self.mesh
        unseen = (entry for entry in mesh.others if entry.name not in mesh.peers)
        rivals = self.holder(source) or any(entry.duties.covers(source) for entry in unseen)
        if not self.runs(source) and (rivals or not mesh.roles.covers(source)):
            why = f"this node cannot reach one that runs {role_of(source)}; retry"
            raise Refusal(Code.UNAVAILABLE, why)

    def keeper_of_views(self) -> str | None:
        """The oldest node that has no writer's role, or else the oldest that is writing."""
        mesh, candidates = self.mesh, []
        for age, entry in enumerate(mesh.entries):
            if entry.name == mesh.own.name:
                roles, state, writing = mesh.roles, mesh.state, self.is_writing
            elif (peer := mesh.peers.get(entry.name)) and (holding := self._holding_of(peer)):
                roles, state, writing = peer.roles, peer.news.state, bool(holding.writers)
            else:
                continue
            if VIEWS in roles.names and (writing or not roles.writes):
                candidates.append((state is not NodeState.SERVING, roles.writes, age, entry.name))
        return min(candidates)[-1] if candidates else None

    def keeps_views(self) -> bool:
        return self.keeper_of_views() == self.mesh.own.name

    async def at_holder(
        self,
        source: str,
        what: object,
        here: Callable[[], Awaitable[object]],
        seat: ToWriter | None = None,
        patience_s: float | None = None,
    ) -> object:
        """Have its node do it. With no such node it is done `here`, where it may be refused."""
        service, ends_s = self.seats[source].service, monotonic() + _HELD_S
        new_work = bool(seat and seat.new_work)
        while True:
            if not service.takes(new_work) and (peer := self.holder(source)):
                if self.mesh.is_cut_off:  # it admitted the request by rules that may have changed
                    raise Refusal(Code.UNAVAILABLE, _CUT_OFF)
                self.passed_on_s = monotonic()
                self.passed_on[source] += 1
                answer = await peer.ask(self._environment, what, seat, patience_s)
                if type(answer) is not NotHere:
                    return answer
            if service.takes(new_work) or not self._awaits_successor(ends_s):
                try:
                    return await here()
                except Stopping:
                    if not self._awaits_successor(ends_s):
                        raise
            self.passed_on_s = monotonic()  # which keeps the port open
            await asyncio.sleep(_LOOK_S)

    def _awaits_successor(self, ends_s: float) -> bool:
        return self.mesh.handing_over and not self._is_superseded() and monotonic() < ends_s

    async def drain(self) -> None:
        """Until each writer on any node has what the others have published by now."""
        await self._drain_here(Drain())
        await asyncio.gather(*map(self._drain_there, set(self._holders.values())))

    def holding(self) -> Holding:
        reference, writers, reads, troubles = self._reference(), {}, set[str](), []
        for source, (service, links, inbound) in self.seats.items():
            if self.runs(source):
                at = service.writer
                writers[source] = Standing(at.position, at.restoration, at.cursors, links.statuses)
                reads.update(name for name, _ in inbound)
            elif self.mesh.roles.covers(source) and source not in self._holders:
                troubles.append(service.trouble)
        trouble = "; ".join(filter(None, dict.fromkeys([self.mesh.odd_keys, *troubles])))
        return Holding(reference.version, reference.config.shards, writers, sorted(reads), trouble)

    def on_news(self, changed: bool) -> None:
        shards, standings = self._reference().config.shards, dict[str, Standing]()
        self._holders, self._readers = {}, {}
        for peer, holding in self._holdings():
            for source in holding.reads:
                self._readers.setdefault(source, []).append(peer)
            for source, standing in holding.writers.items() if holding.shards == shards else ():
                rival = standings.get(source)  # one that was paused may not know yet
                if rival is None or rival.position.epoch < standing.position.epoch:
                    standings[source], self._holders[source] = standing, peer
        for source, seat in self.seats.items():
            elsewhere = None if self.runs(source) else standings.get(source)
            seat.service.writer.elsewhere = elsewhere
            seat.links.elsewhere = elsewhere.links if elsewhere else {}
            if changed and not elsewhere:
                seat.service.retry_now.ring()
        if self.mirror:
            self.mirror.show_to([peer for peer, _ in self._holdings()] if self.runs(FIRST) else [])

    def hear(self, peer: Peer, message: Facts | Quotes) -> None:
        if isinstance(message, Facts):
            for seat in self.seats.values():
                for source, relay in seat.inbound:
                    if source == message.source and seat.service.running.is_set():
                        relay.hand_over(message.rows)
        elif self.mirror and not self.runs(FIRST):
            routing = any(self.runs(name) for name in self.seats if name.startswith("sor/"))
            self.mirror.take(peer, message, routing)

    async def serve(self, what: object, seat: ToWriter | None) -> object:
        if seat is None:
            return await self.handlers[type(what)](what)
        ours = self.seats.get(seat.source)
        if not (ours and ours.service.takes(seat.new_work)):
            return NotHere()
        return await ours.service.ask_here(what, seat.new_work, seat.first)

    def _is_superseded(self) -> bool:
        """A newer map is in force. A request that ours addressed cannot be passed on."""
        ours = self._reference()
        return any(
            theirs.writers and theirs.shards != ours.config.shards and theirs.version > ours.version
            for _, theirs in self._holdings()
        )

    def _holding_of(self, peer: Peer) -> Holding | None:
        return peer.news.environments.get(self._environment)

    def _holdings(self) -> Sequence[tuple[Peer, Holding]]:
        return [(p, holding) for p in self.mesh.peers.values() if (holding := self._holding_of(p))]

    async def _ask(self, source: str, item: object, new_work: bool, first: bool) -> object:
        async def here() -> object:
            self.refuse_unless_ours(source)
            return await self.seats[source].service.ask_here(item, new_work, first)

        return await self.at_holder(source, item, here, ToWriter(source, new_work, first))

    async def _drain_here(self, asked: Drain) -> None:
        for seat in self.seats.values():
            for _, relay in seat.inbound:
                await relay.drained()

    async def _drain_there(self, peer: Peer) -> None:
        try:
            await peer.ask(self._environment, Drain())
        except Refusal as refusal:
            if refusal.code is not Code.OUTCOME_UNKNOWN:
                raise
            if peer in self.mesh.peers.values():  # one that has gone is like a stopped writer
                why = "another node's writers are not keeping up; retry"
                raise Refusal(Code.UNAVAILABLE, why) from None

    def _push(self, source: str, rows: list[OutboxRow]) -> None:
        if peers := self._readers.get(source):
            self.mesh.tell(Facts(self._environment, source, rows), peers)
