"""A node's sockets to venues, feeds and clients, kept in step with its configuration."""

import asyncio
import ssl
from collections.abc import Callable, Collection, Iterable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from exchange8.access.secrets import read_secret
from exchange8.access.tls import venue_context
from exchange8.api.backend import Backend, QuoteSource
from exchange8.domain.config import Config, Connection
from exchange8.domain.errors import InputError, SetupError
from exchange8.feed_halts import FeedHalts
from exchange8.feeds.market_data import MarketDataFeed
from exchange8.feeds.receiver import FeedReceiver
from exchange8.feeds.tap import Tap
from exchange8.fix.dictionary import MAX_BYTES, Dictionary
from exchange8.fix.settings import Credentials, Settings, initiator_settings
from exchange8.listeners import Doors, Listeners, prepare_doors
from exchange8.runtime.logs import conceal
from exchange8.runtime.tasks import Work, spawn, stop

LEGS_DEPEND_ON = ("mic", "role", "shard", "begin_string", "symbols")
# A session that is up stays up through a change to any other key.
_NEED_A_NEW_LOGON = (
    *LEGS_DEPEND_ON,
    *("host", "port", "tls", "tls_ca", "tls_cert", "tls_min_version"),
    *("sender_sub_id", "target_sub_id", "heartbeat_int", "username", "logon_tags"),
)


class Prepared(NamedTuple):
    """By session, all that a configuration's connections need from files and secrets."""

    settings: dict[str, Settings]
    tls: dict[str, ssl.SSLContext | None]
    digests: dict[str, bytes]  # of those files and secrets, to tell when any has changed
    doors: Doors


def prepare(config: Config) -> Prepared:
    """Whatever can be wrong with a secret, a certificate or a dictionary is found here."""
    paths = dict.fromkeys(c.dictionary for c in config.connections if c.dictionary)
    dictionaries = {path: _dictionary(path) for path in paths}
    settings = {
        c.name: initiator_settings(
            c, config.limits, _credentials(c), dictionaries.get(c.dictionary or "")
        )
        for c in config.connections
    }
    contexts = {c.name: venue_context(c) for c in config.connections}
    digests = {c.name: _digest(c, settings[c.name]) for c in config.connections}
    doors = prepare_doors(config)
    return Prepared(settings | doors.settings, contexts, digests, doors)


class Connections:
    def __init__(self, backend: Backend, on_failure: Callable[[BaseException], None]) -> None:
        self._backend = backend
        self._on_failure = on_failure
        roles, brokers = backend.member.mesh.roles, backend.brokers
        self._listeners = (
            Listeners(backend, lambda shard: roles.covers(brokers[shard].source))
            if brokers
            else None
        )
        self._dialling: list[asyncio.Task[None]] = []
        self._feeds: list[tuple[object, QuoteSource, asyncio.Task[None]]] = []  # with their terms
        self.halts = FeedHalts(backend)
        self._passing_halts = self._spawn(self.halts.pass_on())

    async def open(self, prepared: Prepared) -> None:
        """Dial what the configuration now names. Feeds that it leaves alone are not disturbed."""
        backend, config = self._backend, self._backend.reference.config
        if self._listeners:  # first, so that a busy port stops a node before it reaches a venue
            await self._listeners.open(prepared.doors)
        await stop(self._dialling)
        self._dialling = [
            self._spawn(router.links.dial(router.writer, connection, prepared.tls[name]))
            for router in backend.routers
            for name, connection in backend.reference.connections.items()
            if connection.shard == router.partition
        ]
        wanted = self._wanted_feeds(config, prepared)
        terms = [each for each, _ in wanted]
        kept = [feed for feed in self._feeds if feed[0] in terms and feed[1].status().connected]
        await stop(feed[2] for feed in self._feeds if feed not in kept)
        self._feeds = kept
        for each, build in wanted:
            if not any(each == feed[0] for feed in kept):
                source = build()
                self._feeds.append((each, source, self._spawn(source.run())))
        backend.feeds = [source for _, source, _ in self._feeds]

    async def make_way_for(self, config: Config) -> None:
        """Stop dialling, and log out the sessions that this configuration ends or changes."""
        if self._listeners:
            try:
                self._listeners.bind(config)
            except SetupError as error:  # to a running node, it is the file that is wrong
                raise InputError(str(error)) from None
            await self._listeners.make_way_for(config)
        await stop(self._dialling)
        after = {connection.name: connection for connection in config.connections}
        ending = [
            name
            for name, before in self._backend.reference.connections.items()
            if differs(before, after.get(name), _NEED_A_NEW_LOGON)
        ]
        await self._log_out("the configuration changed", ending)

    async def close_to_clients(self) -> None:
        """It comes first, while the venues can still be told to cancel."""
        if self._listeners:
            await self._listeners.close()

    async def close_to_venues(self) -> None:
        await stop([*self._dialling, *(task for _, _, task in self._feeds), self._passing_halts])
        await self._log_out("the node is stopping")

    async def _log_out(self, why: str, sessions: Collection[str] | None = None) -> None:
        routers = self._backend.routers
        await asyncio.gather(*(each.links.log_out(each.writer, why, sessions) for each in routers))

    def _wanted_feeds(
        self, config: Config, prepared: Prepared
    ) -> list[tuple[object, Callable[[], QuoteSource]]]:
        shared = config.limits, self._backend.board, self._backend.clock
        wanted: list[tuple[object, Callable[[], QuoteSource]]] = []
        symbols = sorted(listing.symbol for listing in config.instruments)
        for feed in config.feeds:
            # A new symbol needs the snapshot that a feed sends on connecting.
            on_status = partial(self.halts.hear, feed.name)
            receiver = partial(FeedReceiver, feed, *shared, on_status, tap=self._tap(feed.name))
            wanted.append(((feed, symbols), receiver))
        for c in config.connections:
            if c.role == "market_data":
                session = c, prepared.settings[c.name], prepared.tls[c.name]
                on_status = partial(self.halts.hear, c.name)
                more = on_status, self._tap(c.name), self._backend.router.running.is_set
                terms = c, symbols, prepared.digests[c.name]
                wanted.append((terms, partial(MarketDataFeed, *session, *shared, *more)))
        return wanted

    def _tap(self, source: str) -> Tap:
        return Tap(source, self._backend.board, self._backend.pipeline.add)

    def _spawn(self, work: Work) -> asyncio.Task[None]:
        return spawn(work, self._on_failure)


def differs(before: Connection, after: Connection | None, keys: Iterable[str]) -> bool:
    return after is None or any(getattr(before, key) != getattr(after, key) for key in keys)


def _credentials(connection: Connection) -> Credentials | None:
    """The secret is the password; the user name, if the venue wants one, is configuration."""
    if not connection.creds_secret_ref:
        return None
    password = read_secret(connection.creds_secret_ref)
    conceal(password)  # a venue may quote it back in a Logout
    if not password.isprintable():
        raise InputError(f"secret {connection.creds_secret_ref} holds a control character")
    return Credentials(connection.username or "", password)


def _digest(connection: Connection, settings: Settings) -> bytes:
    digest = sha256(settings.credentials.password.encode() if settings.credentials else b"")
    tls_files = (
        (connection.tls_ca, connection.tls_cert, connection.tls_key) if connection.tls else ()
    )
    for path in filter(None, (*tls_files, connection.dictionary)):
        digest.update(Path(path).read_bytes())
    return digest.digest()


def _dictionary(path: str) -> Dictionary:
    try:
        with Path(path).open("rb") as file:
            return Dictionary.parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"dictionary {path} cannot be read: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"dictionary {path}: {error}") from None
