"""An environment's stream in NATS JetStream.

Each message names the stream's last sequence number and, within a window, the message before it.
The server stores it only if both are so. If one fails, or another node gets in between, then all
that follow it fail too. So the answer to a window's last message speaks for the whole window.
"""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from math import inf

from msgspec import MsgspecError, Struct, json
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from exchange8.domain.config_bus import JetStream
from exchange8.domain.units import SECOND
from exchange8.domain.wire_events import Event
from exchange8.events.bus.credentials import credentials
from exchange8.events.bus.letters import Delayed, Letter, Refused

_SLICE = 128  # messages, after which the writers get a turn
_CLOSE_S = 1
NO_STREAM, NO_MESSAGE = 10059, 10037
_OVERTAKEN = "a message was not stored, or somebody else has published to the stream"
_UNSTORED = "the stream remembers a message that it has not stored; this passes by itself"
_MEANINGS = {
    10039: "JetStream is not enabled for this account",
    10047: "the server has no room for the stream; lower max_megabytes",
    10065: "another stream has this one's subjects",
    10070: _OVERTAKEN,
    10071: _OVERTAKEN,
    10074: "a single server cannot hold replicas; set replicas = 1",
    10077: "the stream is full, or its disk is",
    10158: _UNSTORED,
}


class Names:
    """A dot would split a subject, and a stream's folder may ignore case. So both are escaped."""

    def __init__(self, environment: str) -> None:
        token = re.sub("[A-Z_.]", lambda m: "_" + m[0].lower().replace(".", "-"), environment)
        self.stream = f"exchange8-{token}"
        self.subjects = f"exchange8.{token}.>"
        self.inbox = f"_INBOX.exchange8.{token}"

    def subject(self, source: str, replayed: bool = False) -> str:
        """A replay is out of order, so it is kept off the subjects that never are."""
        kind = "replayed" if replayed else "facts"
        return f"{self.subjects[:-1]}{kind}.{source.replace('/', '.')}"


class _Fields(Struct):
    """Those that we need, from the several objects that the API's answers may hold."""

    err_code: int = 0
    messages: int = 0
    last_seq: int = 0
    max_msg_size: int = -1
    data: bytes = b""


class _Answer(Struct):
    error: _Fields | None = None
    config: _Fields | None = None
    state: _Fields | None = None
    message: _Fields | None = None
    stream: str = ""
    seq: int = 0
    duplicate: bool = False


class _Client(Client):
    async def _close(self, status: int, do_cbs: bool = True) -> None:
        """Drop what is unsent. Flushing it would wait on a hung server, and fail on a dead one."""
        self._pending, self._pending_data_size = [], 0
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()
        await super()._close(status, do_cbs)


class JetStreamLink:
    def __init__(self, terms: JetStream, names: Names, url: str) -> None:
        self._terms = terms
        self._names = names
        self._url = url
        self._client = _Client()
        self._inbox = ""
        self._answers: asyncio.Queue[bytes | None] = asyncio.Queue(1)  # one question at a time
        self._broken = ""
        self._last_seq = 0
        self._largest = inf
        self.whole = False
        # Until one has been stored they go singly, so that a repeat or a fault shows as itself.
        self._pipelining = False

    async def open(self, secret: str | None, context: ssl.SSLContext | None) -> None:
        client, user, timeout_ms = self._client, self._terms.username, self._terms.timeout_ms
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                await client.connect(
                    self._url,
                    name="exchange8",
                    user=user,
                    password=secret if user else None,
                    token=None if user else secret,
                    tls=context,
                    inbox_prefix=self._names.inbox,
                    error_cb=self._on_error,
                    closed_cb=self._on_closed,
                    connect_timeout=timeout_ms // 1000 + 2,
                    # It would send what it had buffered, and dial whatever the server named.
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    pending_size=0,  # a window is bounded already
                    skip_subject_validation=True,
                )
                self._inbox = client.new_inbox()
                await client.subscribe(self._inbox, cb=self._on_answer)
        except TimeoutError:
            raise self._silent() from None
        except (errors.Error, OSError, ValueError) as error:
            raise Delayed(self._broken or self._explain(error)) from None
        await self._find_stream()

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_S):
                await self._client.close()

    def check(self) -> None:
        if self._broken:
            raise Delayed(self._broken)

    async def last(self, source: str) -> Event | None:
        subject = self._names.subject(source)
        answer = await self._ask("MSG.GET", {"last_by_subj": subject}, NO_MESSAGE)
        try:
            return json.decode(answer.message.data, type=Event) if answer.message else None
        except (MsgspecError, ValueError):
            raise Delayed(f"the last message on {subject} is not ours; delete it") from None

    async def send(self, letters: Sequence[Letter], replayed: bool) -> int:
        window = self._window(letters if self._pipelining else letters[:1])
        subject = self._names.subject(letters[0].source, replayed)
        for count, (body, headers) in enumerate(window, 1):
            await self._publish(subject, body, headers, answered=count == len(window))
            if count % _SLICE == 0:
                await asyncio.sleep(0)
        answer = await self._answer()
        # A cluster notes a key before it has agreed to store the message, which may never happen.
        if answer.duplicate and not answer.seq:
            raise Delayed(f"{self._url}: {_UNSTORED}")
        expected = answer.duplicate or answer.seq == self._last_seq + len(window)
        if answer.stream != self._names.stream or not expected:
            raise Delayed(f"{subject} was not stored in {self._names.stream}; check its subjects")
        self._pipelining = not answer.duplicate
        if not answer.duplicate:
            self._last_seq = answer.seq
        return len(window)

    def _window(self, letters: Sequence[Letter]) -> list[tuple[bytes, dict[str, str]]]:
        """It ends before one that is too large, for which the server would hang up."""
        window, previous = [], ""
        for last_seq, letter in enumerate(letters, self._last_seq):
            headers = {"Nats-Msg-Id": letter.key, "Nats-Expected-Last-Sequence": str(last_seq)}
            if previous:
                headers["Nats-Expected-Last-Msg-Id"] = previous
            if _size(letter.body, headers) > self._largest:
                break
            window.append((letter.body, headers))
            previous = letter.key
        if not window:
            raise Refused(f"over the {self._largest} bytes of max_payload or max_msg_size")
        return window

    async def _find_stream(self) -> None:
        terms, names = self._terms, self._names
        answer = await self._ask("INFO", {}, NO_STREAM)
        if answer.error:
            wanted = {"name": names.stream, "subjects": [names.subjects], "storage": "file"}
            limits = {
                "max_age": terms.max_age_hours * 3600 * SECOND,
                "max_bytes": terms.max_megabytes << 20,
                "num_replicas": terms.replicas,
            }
            answer = await self._ask("CREATE", wanted | limits)
        if not (answer.config and answer.state):
            raise self._garbled()
        sizes = self._client.max_payload, answer.config.max_msg_size
        self._largest = min((size for size in sizes if size > 0), default=inf)
        self._last_seq = answer.state.last_seq
        self.whole = answer.state.messages == answer.state.last_seq

    async def _ask(self, verb: str, body: object, tolerated: int | None = None) -> _Answer:
        await self._publish(f"$JS.API.STREAM.{verb}.{self._names.stream}", json.encode(body))
        return await self._answer(tolerated)

    async def _publish(
        self,
        subject: str,
        body: bytes,
        headers: dict[str, str] | None = None,
        answered: bool = True,
    ) -> None:
        try:
            await self._client.publish(subject, body, self._inbox if answered else "", headers)
        except (errors.Error, OSError) as error:
            raise Delayed(self._broken or self._explain(error)) from None

    async def _answer(self, tolerated: int | None = None) -> _Answer:
        self.check()
        try:
            async with asyncio.timeout(self._terms.timeout_ms / 1000):
                data = await self._answers.get()
        except TimeoutError:
            raise self._silent() from None
        if not data:  # which is how the server says that nobody listens
            self.check()
            why = f"JetStream is off, or {self._names.stream} does not take {self._names.subjects}"
            raise Delayed(f"{self._url}: {why}")
        try:
            answer = json.decode(data, type=_Answer)
        except (MsgspecError, ValueError):
            raise self._garbled() from None
        if answer.error and (code := answer.error.err_code) != tolerated:
            meaning = _MEANINGS.get(code, "JetStream refused a request")
            raise Delayed(f"{self._url}: {meaning} (error {code})")
        return answer

    async def _on_answer(self, message: Msg) -> None:
        with suppress(asyncio.QueueFull):
            self._answers.put_nowait(message.data)

    async def _on_error(self, error: Exception) -> None:
        self._broken = self._broken or self._explain(error)
        with suppress(asyncio.QueueFull):
            self._answers.put_nowait(None)

    async def _on_closed(self) -> None:
        await self._on_error(self._client.last_error or errors.ConnectionClosedError())

    def _explain(self, error: Exception) -> str:
        url, said = self._url, str(error).lower()
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"{url} has a certificate that is not trusted; check tls_ca"
        if isinstance(error, errors.SecureConnWantedError):
            return f"{url} does not offer TLS"
        if "permissions violation" in said:
            return f"{url} does not permit this user all that {self._names.stream} needs"
        if "authorization" in said or "authentication" in said:
            return f"{url} refused our credentials; check username and creds_secret_ref"
        return f"lost the connection to {url}" if self._inbox else f"cannot connect to {url}"

    def _silent(self) -> Delayed:
        return Delayed(f"{self._url} did not answer within timeout_ms")

    def _garbled(self) -> Delayed:
        return Delayed(f"{self._url} did not answer as JetStream does")


@asynccontextmanager
async def jetstream_link(terms: JetStream, names: Names, url: str) -> AsyncIterator[JetStreamLink]:
    secret, context = await asyncio.to_thread(credentials, terms)
    link = JetStreamLink(terms, names, url)
    try:
        await link.open(secret, context)
        yield link
    finally:
        await link.close()


def _size(body: bytes, headers: dict[str, str]) -> int:
    """As the server counts it: `NATS/1.0`, a line for each header, an empty line, and the body."""
    return 12 + len("".join((*headers, *headers.values()))) + 4 * len(headers) + len(body)
