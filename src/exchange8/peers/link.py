"""One connection between two nodes: JSON lines over TLS, with requests in both directions."""

import asyncio
import logging
from itertools import count
from typing import Protocol, cast

from msgspec import MsgspecError, Struct, json
from msgspec.structs import replace

from exchange8.domain.accounts import Grant
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.roles import Roles
from exchange8.domain.wire_nodes import NodeState
from exchange8.peers.grants import Grants, take_out
from exchange8.peers.messages import (
    Facts,
    Message,
    News,
    Quotes,
    Reply,
    Request,
    ToWriter,
    encode,
    pack,
    unpack,
)
from exchange8.peers.register import Entry
from exchange8.runtime.correlation import answering, request_id
from exchange8.runtime.tasks import stop

log = logging.getLogger(__name__)

SILENCE_S = 3  # as long as a lease, by when its writers may be another's
_PATIENCE_S = 60  # longer than a client waits, so the other node's own refusal comes first
_MOST_BYTES = 64 << 20  # of one message, and of all that wait to be sent
LARGEST_BYTES = _MOST_BYTES // 2  # that it is given at once
_UNKNOWN = "the link to the node that had the request was lost; retry with the same key"
_LATE = "the node that has the request did not answer in time; retry with the same key"

_decode = json.Decoder(Message).decode


class Owner(Protocol):
    def linked(self, peer: "Peer", certificate: bytes) -> Entry | None: ...

    def unlinked(self, peer: "Peer") -> None: ...

    def hear(self, peer: "Peer", message: News | Facts | Quotes) -> None: ...

    async def serve(self, environment: str, what: object, seat: ToWriter | None) -> object: ...


class Peer(asyncio.Protocol):
    entry: Entry
    roles: Roles
    _transport: asyncio.Transport

    def __init__(self, owner: Owner) -> None:
        self.news = News(NodeState.STARTING, {})
        self.silent_s = 0.0  # its owner counts
        self._owner = owner
        self._open = False
        self._unread = bytearray()
        self._unsent: list[bytes] = []
        self._numbers = count()
        self._grants = Grants()
        self._asked: dict[int, asyncio.Future[Reply | None]] = {}
        self._serving: set[asyncio.Task[None]] = set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        certificate = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        if (entry := self._owner.linked(self, certificate)) is None:
            self._transport.abort()
            return
        self.entry, self.roles, self._open = entry, entry.duties, True

    def connection_lost(self, error: Exception | None) -> None:
        self.drop(str(error or "it closed the link"))

    def data_received(self, data: bytes) -> None:
        self.silent_s = 0.0
        self._unread += data
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            try:
                for line in lines:
                    self._take(_decode(line))
            except MsgspecError as error:
                self.drop(f"this release cannot read what it says ({error})")
        if len(self._unread) > _MOST_BYTES:
            self.drop("it sent a message that is too long")

    def drop(self, why: str, expected: bool = False) -> None:
        if not self._open:
            return
        self._open = False
        self._transport.abort()
        expected = expected or self.news.state is NodeState.DRAINING
        level = logging.INFO if expected else logging.WARNING
        log.log(level, "the link to %s is down: %s", self.entry.name, why)
        self._owner.unlinked(self)
        for asked in self._asked.values():
            if not asked.done():
                asked.set_result(None)

    async def close(self) -> None:
        self._flush()
        self.drop("this node is stopping", expected=True)
        await stop(self._serving)

    def send(self, line: bytes) -> None:
        """All that is sent in one turn of the loop leaves in one write."""
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent += line, b"\n"

    async def ask(
        self,
        environment: str,
        what: object,
        seat: ToWriter | None = None,
        patience_s: float | None = None,
    ) -> object:
        """The outcome is unknown if the link is lost, or our patience ends, before the answer."""
        number, asked = next(self._numbers), asyncio.get_running_loop().create_future()
        if not self._open:
            raise Refusal(Code.UNAVAILABLE, "the link to another node is down; retry")
        what, grant = take_out(what)
        if len((packed := pack(what)).value) > LARGEST_BYTES:
            why = "it is too large to pass to another node; send it in parts, or to that node"
            raise Refusal(Code.REQUEST_TOO_LARGE, why)
        # Last, since a slot that was filled and never sent would stand for somebody else's verdict.
        slot, grant = self._grants.place(grant) if grant else (None, None)
        self.send(encode(Request(number, environment, request_id(), packed, seat, slot, grant)))
        self._asked[number] = asked
        try:
            async with asyncio.timeout(patience_s or _PATIENCE_S):
                reply = await asked
        except TimeoutError:
            raise Refusal(Code.OUTCOME_UNKNOWN, _LATE) from None
        finally:
            del self._asked[number]
        if reply is None:
            raise Refusal(Code.OUTCOME_UNKNOWN, _UNKNOWN)
        try:
            answer = unpack(reply.answer)
        except Refusal as unread:
            raise Refusal(Code.OUTCOME_UNKNOWN, unread.detail) from None
        if isinstance(answer, Refusal):
            raise answer
        return answer

    def _take(self, message: Message) -> None:
        if not self._open:
            return
        if isinstance(message, Request):
            grant = self._grants.recall(message.slot, message.grant)
            self._serving.add(task := asyncio.create_task(self._serve(message, grant)))
            task.add_done_callback(self._serving.discard)
        elif isinstance(message, Reply):
            if (asked := self._asked.get(message.number)) and not asked.done():
                asked.set_result(message)
        else:
            self._owner.hear(self, message)

    async def _serve(self, request: Request, grant: Grant | None) -> None:
        held = answering(request.request_id)
        try:
            what = unpack(request.what)
            what = replace(cast(Struct, what), grant=grant) if grant else what
            answer = pack(await self._owner.serve(request.environment, what, request.seat))
        except Refusal as refusal:
            answer = pack(refusal)
        except Exception:
            log.exception("a request from %s failed", self.entry.name)
            why = "the request failed on the node that it was passed to, whose log says why"
            answer = pack(Refusal(Code.INTERNAL, why))
        finally:
            held.clear()
        self.send(encode(Reply(request.number, answer)))

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        if unsent and self._open:
            self._transport.write(b"".join(unsent))
            if self._transport.get_write_buffer_size() > _MOST_BYTES:
                self.drop("it is not reading")
