"""FIX sockets. They turn bytes into inputs for a writer, and carry out what it has committed."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Protocol, cast

from exchange8.domain.config import Limits
from exchange8.domain.core import Dial, Outgoing, Send
from exchange8.domain.errors import Refusal
from exchange8.fix.events import Connected, Disconnected, LinkEvent, LogOut, Received
from exchange8.fix.framing import Framer

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT_S = 5
_GREETING_TIMEOUT_S = 10  # for an accepted socket's first message
_CLOSE_TIMEOUT_S = 2


class Inbox(Protocol):
    running: asyncio.Event

    @property
    def lagging(self) -> bool: ...

    def tell(self, item: LinkEvent) -> None: ...

    async def ask(self, item: LinkEvent) -> object: ...

    def when_caught_up(self, callback: Callable[[], None]) -> None: ...


class Link(asyncio.Protocol):
    def __init__(self, links: "SocketLinks", inbox: Inbox, session: str | None) -> None:
        self.id = next(links.ids)
        self.closed = asyncio.Event()
        self._links = links
        self._inbox = inbox
        self._session = session
        self._framer = Framer(links.limits.fix_message_bytes)
        self._why = ""  # if it is we who close it
        self._abort_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if not self._inbox.running.is_set():
            self.abort("the writer is not running")
            return
        self._links.open[self.id] = self
        self._inbox.tell(Connected(self.id, self._session))
        if self._session is None:
            self._abort_in(_GREETING_TIMEOUT_S, "no Logon came")

    def data_received(self, data: bytes) -> None:
        if self._why:  # TLS may still deliver what it had buffered
            return
        for message in self._framer.feed(data):
            self._cancel_abort()
            self._inbox.tell(Received(self.id, message))
        if self._inbox.lagging:
            self._transport.pause_reading()
            self._inbox.when_caught_up(self._resume)

    def connection_lost(self, error: Exception | None) -> None:
        self._cancel_abort()
        self.closed.set()
        why = self._why or str(error or "") or "the peer closed the connection"
        log.info("%s closed: %s", self._session or f"link {self.id}", why)
        if self._links.open.pop(self.id, None):
            self._inbox.tell(Disconnected(self.id, why))

    def write(self, data: bytes) -> None:
        if self._transport.is_closing():
            return
        self._transport.write(data)
        if self._transport.get_write_buffer_size() > self._links.limits.unsent_bytes:
            self.abort("the peer is not reading, and passed the limit unsent_bytes")

    def close(self, why: str) -> None:
        """Flush first, but do not wait long for a peer that is not reading."""
        if not self._why:  # asyncio cannot abort a TLS transport that was closed twice
            self._why = why
            self._transport.close()
            self._abort_in(_CLOSE_TIMEOUT_S, why)

    def abort(self, why: str) -> None:
        if not self.closed.is_set():
            self._why = self._why or why
            self._transport.abort()

    def _abort_in(self, seconds: float, why: str) -> None:
        self._cancel_abort()
        self._abort_timer = asyncio.get_running_loop().call_later(seconds, self.abort, why)

    def _cancel_abort(self) -> None:
        if self._abort_timer:
            self._abort_timer.cancel()
            self._abort_timer = None

    def _resume(self) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()


class SocketLinks:
    """All of one writer's FIX sockets."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.ids = count(1)
        self.open: dict[int, Link] = {}
        self.wanted: dict[str, bool] = {}
        self.dial_errors: dict[str, str] = {}  # by session, while it cannot be reached

    def release(self, sends: Sequence[Outgoing]) -> None:
        """One write for each socket, however many messages the batch made."""
        chunks: dict[int, list[bytes]] = {}
        closes = []
        for send in sends:
            if isinstance(send, Send):
                chunks.setdefault(send.link, []).append(send.data)
            elif isinstance(send, Dial):
                self.wanted[send.session] = send.wanted
            else:
                closes.append(send)
        for link_id, data in chunks.items():
            if link := self.open.get(link_id):
                link.write(b"".join(data))
        for close in closes:
            if link := self.open.get(close.link):
                link.close(close.why)

    def close_all(self) -> None:
        links, self.open = self.open, {}
        for link in links.values():
            link.abort("the writer stood down")

    async def log_out(self, inbox: Inbox, why: str) -> None:
        """End every session politely, waiting briefly for the peers' last reports."""
        links = list(self.open.values())
        for link in links:
            inbox.tell(LogOut(link.id, why))
        with suppress(TimeoutError, Refusal):
            async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                for link in links:
                    await link.closed.wait()
                    # The peer may close before we have committed what it sent. This queues last.
                    await inbox.ask(Disconnected(link.id, why))

    async def listen(self, inbox: Inbox, host: str, port: int) -> asyncio.Server:
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: Link(self, inbox, None), host, port)

    async def dial(
        self,
        inbox: Inbox,
        session: str,
        address: tuple[str, int],
        tls: ssl.SSLContext | None,
        reconnect_ms: int,
    ) -> None:
        """Keep a session connected whenever the writer runs, until cancelled."""
        loop = asyncio.get_running_loop()
        while True:
            await inbox.running.wait()
            try:
                async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                    _, link = await loop.create_connection(
                        lambda: Link(self, inbox, session), *address, ssl=tls
                    )
            except (OSError, ValueError) as error:  # the latter for a host that is not a name
                why = f"cannot reach {address[0]}:{address[1]}: {str(error) or 'timed out'}"
                if self.dial_errors.get(session) != why:
                    log.warning("%s %s", session, why)
                self.dial_errors[session] = why
            else:
                self.dial_errors.pop(session, None)
                await link.closed.wait()
            await asyncio.sleep(reconnect_ms / 1000)
