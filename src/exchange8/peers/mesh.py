"""A node's links to all the others of its deployment.

Links make things quick, and decide nothing: leases say who writes, and outboxes carry the facts.
"""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib import metadata
from ipaddress import IPv4Address, IPv6Address, ip_address
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any, Protocol
from urllib.parse import urlsplit

from msgspec import json

from exchange8.domain.errors import InputError, Refusal
from exchange8.domain.roles import Roles
from exchange8.domain.units import SECOND, to_datetime
from exchange8.domain.wire_nodes import NodeState
from exchange8.peers.identity import Identity
from exchange8.peers.keys import Keys, complaint
from exchange8.peers.link import LARGEST_BYTES, SILENCE_S, Peer
from exchange8.peers.messages import Facts, Holding, News, NotHere, Quotes, ToWriter
from exchange8.peers.register import Entry, Register
from exchange8.runtime.accepting import accepting, bound, spelt
from exchange8.runtime.logs import ENVIRONMENT
from exchange8.runtime.tasks import Bell, spawn, stop

log = logging.getLogger(__name__)

_SIGN_S = 0.5
_NEWS_S = 0.1
_LONGEST_TURN_S = 0.25
_DIAL_S = 2
_HANDOVER_S = 5  # after a draining node was last heard, for its successor to take over


class Part(Protocol):
    """One environment's."""

    def holding(self) -> Holding: ...

    def on_news(self, changed: bool) -> None: ...

    def hear(self, peer: Peer, message: Facts | Quotes) -> None: ...

    async def serve(self, what: object, seat: ToWriter | None) -> object: ...


class Mesh:
    """Until it has joined, a node is alone. One with a private database always is."""

    def __init__(self, name: str, roles: Roles, now_ns: int) -> None:
        self.roles = roles
        self.state = NodeState.STARTING
        self.own = Entry(
            name=name,
            address=None,
            port=0,
            certificate=b"",
            roles=str(roles),
            release=metadata.version("exchange8"),
            started_at=to_datetime(now_ns),
        )
        self.entries = [self.own]  # the living, oldest first, as last read
        self.odd_files: list[str] = []  # of its signing keys, those that are not the others'
        self.peers: dict[str, Peer] = {}  # by name
        self.parts: dict[str, Part] = {}  # by environment
        # By a request's type, for those that are not an environment's own business.
        self.handlers: dict[type, Callable[[str, Any], Awaitable[object]]] = {}
        self._logged_as: dict[str, str] = {}  # by environment
        self._keys = Keys({})
        self._sign_now = Bell()
        self._signed_s = inf
        self._draining_heard_s = -inf
        self._dialling: dict[str, asyncio.Task[None]] = {}
        self._unreachable: set[bytes] = set()  # by certificate, those that have been logged

    @asynccontextmanager
    async def joined(
        self,
        register: Register,
        listener: socket.socket,
        folder: Path,
        keys: dict[str, str],
        on_failure: Callable[[BaseException], None],
    ) -> AsyncIterator[None]:
        """`keys` are the public halves of those that all nodes must share, by file."""
        own, self._keys = self.own, Keys(keys)
        self._identity = await asyncio.to_thread(Identity, folder)
        address, own.port = listener.getsockname()[:2]
        own.address = None if ip_address(address).is_unspecified else address
        own.certificate = self._identity.certificate
        await self._sign(register)
        tasks = [
            spawn(work, on_failure) for work in (self._keep_signing(register), self._keep_up())
        ]
        try:
            async with accepting(listener, lambda: self._identity.server, lambda: Peer(self)):
                yield
        finally:
            await stop([*tasks, *self._dialling.values()])
            with suppress(Refusal):  # the row then lapses
                await register.leave(own)
            for peer in list(self.peers.values()):
                await peer.close()

    @property
    def others(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.name != self.own.name]

    @property
    def is_cut_off(self) -> bool:
        """From the database, for as long as a lease. So it may have missed a revocation."""
        return monotonic() > self._signed_s + SILENCE_S

    @property
    def cut_off_ns(self) -> int:
        """For how long it has been so, or paused."""
        return int((monotonic() - self._signed_s) * SECOND) if self.is_cut_off else 0

    @property
    def odd_keys(self) -> str:
        """What is wrong with its signing keys, if anything."""
        return complaint(self.odd_files) if self.odd_files else ""

    @property
    def why_not_ready(self) -> str:
        """One that is starting would refuse the requests of environments that it has yet to run."""
        if self.state is NodeState.DRAINING:
            return "this node is draining"
        if self.state is NodeState.STARTING and self.others:
            return "this node is starting"
        return "this node cannot reach the database" if self.is_cut_off else self.odd_keys

    @property
    def has_successor(self) -> bool:
        return bool(self.successors(NodeState.SERVING))

    @property
    def handing_over(self) -> bool:
        """Whether a writer that nobody runs is likely to have a node in a moment."""
        if self.state is NodeState.DRAINING and self.has_successor:
            return True
        return monotonic() < self._draining_heard_s + _HANDOVER_S

    def successors(self, state: NodeState) -> list[Entry]:
        """Those in this state that could run a writer of ours. One with no link is starting."""
        return [
            entry
            for entry in self.others
            if (peer.news.state if (peer := self.peers.get(entry.name)) else NodeState.STARTING)
            is state
            and entry.duties.overlap(self.roles)
        ]

    @contextmanager
    def including(self, environment: str, part: Part) -> Iterator[None]:
        self.parts[environment], self._logged_as[environment] = part, ENVIRONMENT.get()
        self.announce()
        try:
            yield
        finally:
            del self.parts[environment], self._logged_as[environment]
            self.announce()

    def become(self, state: NodeState) -> None:
        self.state = state
        self.announce()

    def announce(self) -> None:
        """Something has changed here."""
        self._tell_news()
        self._on_news(changed=True)

    def tell(self, message: News | Facts | Quotes, peers: list[Peer]) -> None:
        line = json.encode(message) if peers else b""
        if isinstance(message, Facts) and len(line) > LARGEST_BYTES:
            return  # their relays read the outbox instead
        for peer in peers:
            peer.send(line)

    def linked(self, peer: Peer, certificate: bytes) -> Entry | None:
        entry = next((each for each in self.others if each.certificate == certificate), None)
        if entry:
            if earlier := self.peers.get(entry.name):
                earlier.drop("it has made a new link")
            log.info("linked to %s", entry.name)
            self.peers[entry.name] = peer
            self._unreachable.discard(certificate)
            self._tell_news()
        return entry

    def unlinked(self, peer: Peer) -> None:
        del self.peers[peer.entry.name]
        self._on_news(changed=True)

    def hear(self, peer: Peer, message: News | Facts | Quotes) -> None:
        if isinstance(message, News):
            was, peer.news = peer.news, message
            if message.state is NodeState.DRAINING:
                self._draining_heard_s = monotonic()
                self._keys.hear_of_drain(peer.entry)
            if changed := _outline(was) != _outline(message):
                self._tell_news()  # a writer that it has begun to run needs to know where we are
            self._on_news(changed)
        elif part := self.parts.get(message.environment):
            part.hear(peer, message)

    async def serve(self, environment: str, what: object, seat: ToWriter | None) -> object:
        ENVIRONMENT.set(self._logged_as.get(environment, ""))  # each request has a task
        if handler := self.handlers.get(type(what)):
            return await handler(environment, what)
        part = self.parts.get(environment)
        return await part.serve(what, seat) if part else NotHere()

    def _on_news(self, changed: bool) -> None:
        for part in self.parts.values():
            part.on_news(changed)
        if changed:
            self._sign_now.ring()

    def _tell_news(self) -> None:
        if self.peers:
            holdings = {name: part.holding() for name, part in self.parts.items()}
            self.tell(News(self.state, holdings), list(self.peers.values()))

    async def _keep_signing(self, register: Register) -> None:
        logged = ""
        while True:
            await self._sign_now.wait(_SIGN_S)
            try:
                with suppress(Refusal):  # links outlast the database's absence
                    await self._sign(register)
            except OSError as error:  # a full disk, say
                if logged != (logged := error.strerror or str(error)):
                    log.error("cannot link to new nodes for now: %s", error)

    async def _sign(self, register: Register) -> None:
        self.entries = await register.sign(self.own)
        self._signed_s = monotonic()
        self._compare_keys()
        self._on_news(changed=False)
        self._unreachable &= (certificates := {entry.certificate for entry in self.entries})
        self._identity.trust(certificates)

    def _compare_keys(self) -> None:
        """One that is draining has no say, so that a successor with new keys can be ready."""
        draining, was = self.state is NodeState.DRAINING, self.odd_keys
        self.odd_files = [] if draining else self._keys.compare(self.own, self.entries, monotonic())
        if self.odd_keys and not was:
            log.error("%s", self.odd_keys)
        if self.own.keys != (shown := {} if draining or self.odd_keys else self._keys.ours):
            self.own.keys = shown
            self._sign_now.ring()

    async def _keep_up(self) -> None:
        await asyncio.sleep(_SIGN_S + _NEWS_S if self.others else 0)  # for them to come to trust us
        while True:
            self._tell_news()
            for entry in self.entries:  # of two nodes, the younger dials
                if entry.name == self.own.name:
                    break
                if entry.name not in self.peers and entry.name not in self._dialling:
                    self._dialling[entry.name] = asyncio.create_task(self._dial(entry))
            began_s = monotonic()
            await asyncio.sleep(_NEWS_S)
            self._count_silence(monotonic() - began_s)

    def _count_silence(self, slept_s: float) -> None:
        """A long sleep counts as a short one, or our own pause would pass for their silence."""
        for peer in list(self.peers.values()):
            peer.silent_s += min(slept_s, _LONGEST_TURN_S)
            if peer.silent_s > SILENCE_S:
                peer.drop(f"it has been silent for {SILENCE_S} s")

    async def _dial(self, entry: Entry) -> None:
        loop, tls = asyncio.get_running_loop(), self._identity.client
        try:
            async with asyncio.timeout(_DIAL_S):
                await loop.create_connection(
                    lambda: Peer(self), entry.address or "", entry.port, ssl=tls
                )
        except OSError as error:
            if entry.certificate not in self._unreachable:
                self._unreachable.add(entry.certificate)
                where, why = f"{entry.address}:{entry.port}", str(error) or "timed out"
                log.warning("cannot reach %s at %s: %s", entry.name, where, why)
        finally:
            del self._dialling[entry.name]


def peer_socket(given: str | None, host: IPv4Address | IPv6Address) -> socket.socket:
    try:
        parts = urlsplit(f"//{given or spelt(host)}")
        return bound(ip_address(parts.hostname or ""), parts.port or 0, "--peer", "--peer")
    except ValueError:
        raise InputError(
            "--peer must be an IP address, with any port as in 10.0.0.5:7800"
        ) from None


def _outline(news: News) -> object:
    return news.state, [
        (name, holding.version, [(s, w.position.epoch) for s, w in holding.writers.items()])
        for name, holding in news.environments.items()
    ]
