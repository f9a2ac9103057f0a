"""Talks to a node over HTTP, and turns to the next if that one fails."""

import asyncio
import ssl
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import aiohttp
from msgspec import MsgspecError, json

from exchange8.client.credentials import Token, TokenSource, checked_urls
from exchange8.client.errors import Refused
from exchange8.client.inputs import encoded, new_key, parameters_of, usable_key
from exchange8.client.modes import BEGUN
from exchange8.client.repeats import Repeat, repeat_of
from exchange8.client.retries import Retries, Setback, persist
from exchange8.domain.errors import Code, InputError
from exchange8.domain.wire import Problem

T = TypeVar("T")

PASSING = (Code.UNAVAILABLE, Code.OVERLOADED, Code.OUTCOME_UNKNOWN, Code.INTERNAL)
TIMEOUT_S = 30  # for one attempt

_OF_ONE_NODE = (*PASSING, Code.UNAUTHENTICATED)  # nodes' keys differ while they are being changed
_IN_DOUBT = (Code.OUTCOME_UNKNOWN, Code.INTERNAL)
_PASSING_AT_A_PROXY = (408, 429, 502, 503, 504)
_CONNECT_S = 5
_PROBLEM_BYTES = 64 << 10
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)


class Transport:
    """The connections to the nodes. A request that fails raises Refused or OutcomeUnknown."""

    def __init__(
        self,
        urls: str | Sequence[str],
        token: TokenSource,
        environment: str | None,
        tls: ssl.SSLContext | None,
        retries: Retries,
        timeout_s: float,
    ) -> None:
        self._urls = deque(checked_urls(urls))
        self.retries = retries
        self._token, self._tls = Token(token), tls
        self._headers = {"Content-Type": "application/json"}
        if environment:
            self._headers["Exchange8-Environment"] = environment
        self._timeout = aiohttp.ClientTimeout(total=timeout_s, sock_connect=_CONNECT_S)
        self._opened: aiohttp.ClientSession | None = None
        self._closed = self._has_connected = False

    @property
    def url(self) -> str:
        return self._urls[0]

    @property
    def _session(self) -> aiohttp.ClientSession:
        """It is made at first use, since it belongs to the running loop."""
        if self._closed:
            raise InputError("this client is closed; make another")
        self._opened = self._opened or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls or True),
            headers=self._headers,
            timeout=self._timeout,
            middlewares=[self._exchange],
        )
        return self._opened

    async def aclose(self) -> None:
        self._closed = True
        if self._opened:
            await self._opened.close()

    async def request(
        self,
        method: str,
        path: str,
        result: type[T],
        body: object = None,
        query: Mapping[str, object] | None = None,
        key: str | None = None,
    ) -> T:
        method = method.upper()
        repeat, params, headers = repeat_of(method, path), parameters_of(query), {}
        data = None if body is None else encoded(body)
        if repeat is Repeat.KEYED:
            key = headers["Idempotency-Key"] = usable_key(key) or new_key()

        async def attempt(url: str, bearer: dict[str, str]) -> T:
            async with self._session.request(
                method, url + path, params=params, data=data, headers=headers | bearer
            ) as response:
                content = await response.read()
            with suppress(MsgspecError, ValueError):
                return json.decode(content, type=result)
            raise _stranger(url, response.status)

        with _noting(method, path, repeat, key):
            return await self._persist(attempt, self.retries, repeat, key)

    @asynccontextmanager
    async def file(
        self, path: str, query: Mapping[str, object], silence_s: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """An answer to be read in pieces. It is retried only until it begins."""
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_S, sock_read=silence_s)

        async def attempt(url: str, bearer: dict[str, str]) -> aiohttp.ClientResponse:
            response = await self._session.get(
                url + path, params=parameters_of(query), headers=bearer, timeout=timeout
            )
            if response.status != 200 or "Content-Disposition" not in response.headers:
                response.close()
                raise _stranger(url, response.status)
            return response

        async with await self._persist(attempt, self.retries, Repeat.READ) as response:
            yield response

    @asynccontextmanager
    async def websocket(
        self, path: str, query: Mapping[str, object], silence_s: float
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """Each node is tried once. Silence times it out, and the caller answers pings."""

        async def attempt(url: str, bearer: dict[str, str]) -> aiohttp.ClientWebSocketResponse:
            return await self._session.ws_connect(
                url + path,
                params=parameters_of(query),
                headers=bearer,
                autoping=False,
                max_msg_size=0,  # a message that could not be taken could never be passed
                timeout=aiohttp.ClientWSTimeout(ws_receive=silence_s, ws_close=1),
            )

        once = replace(self.retries, attempts=len(self._urls))
        async with await self._persist(attempt, once, Repeat.READ) as socket:
            yield socket

    async def _persist(
        self,
        attempt: Callable[[str, dict[str, str]], Awaitable[T]],
        retries: Retries,
        repeat: Repeat,
        key: str | None = None,
    ) -> T:
        async def bearing(token: str) -> T:
            url = self.url
            try:
                with self._reaching(url):
                    return await attempt(url, {"Authorization": f"Bearer {token}"})
            except Setback as setback:
                setback.url = url
                if setback.refusal.code in _OF_ONE_NODE and url == self.url:
                    self._urls.rotate(-1)  # once, of many that fail
                raise

        async def authenticated() -> T:
            """A request whose token is turned down has done nothing, so any may go again."""
            token = await self._token.current()
            try:
                return await bearing(token)
            except Setback as setback:
                if setback.refusal.code is not Code.UNAUTHENTICATED or not self._token.discard(
                    token
                ):
                    raise
            return await bearing(await self._token.current())

        return await persist(authenticated, retries, repeat, key)

    async def _exchange(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """aiohttp must see no failure: it would follow a redirect, throw away the problem document
        of a refused upgrade, and send a PUT or a DELETE again if its connection was lost."""
        with self._reaching(url := str(request.url.origin())):
            response = await handler(request)
            self._has_connected = True
            if response.status < 300:
                return response
            async with response:
                content = bytearray()
                while piece := await response.content.read(_PROBLEM_BYTES - len(content)):
                    content += piece
        setback = _problem(url, response.status, content)
        if (asked := response.headers.get("Retry-After", "")).isdecimal():
            setback.retry_after_s = float(asked)
        raise setback

    @contextmanager
    def _reaching(self, url: str) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientSSLError as error:
            raise Setback(_unavailable(_no_handshake(url, error)), left=False) from None
        except _NEVER_SENT:
            # Where a node has been, one may be again. Anywhere else, the address is likely wrong.
            why = f"no node answers at {url}; start one with `exchange8 serve`, or check --url"
            passing = self._has_connected or len(self._urls) > 1
            raise Setback(_unavailable(why), passing, left=False) from None
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            # In TLS 1.3, a client learns that its certificate is refused only after it has sent.
            maybe = "refused our certificate" if url.startswith("https:") else "serves https"
            raise self._lost(url, f", but hung up (it has stopped, or {maybe})") from None
        except (aiohttp.ClientError, TimeoutError):
            raise self._lost(url, "") from None

    def _lost(self, url: str, how: str) -> Setback:
        self._has_connected = True
        return Setback(_unavailable(f"{url} did not answer{how}"), True, in_doubt=True)


@contextmanager
def _noting(method: str, path: str, repeat: Repeat, key: str | None) -> Iterator[None]:
    """Whoever interrupts a change is left in doubt too, and is told its key."""
    if repeat is Repeat.READ:
        yield
        return
    note = f"{method} {path} may have been carried out" + (f"; its key is {key}" if key else "")
    if (begun := BEGUN.get()) is not None:
        begun.append(note)
    try:
        yield
    except asyncio.CancelledError as error:
        error.add_note(note)
        raise


def _problem(url: str, status: int, content: bytearray) -> Setback:
    try:
        problem = json.decode(content, type=Problem)
        code = Code(problem.code)
    except (MsgspecError, ValueError):
        return _stranger(url, status)
    refusal = Refused(code, problem.detail, problem.limit, problem.value)
    return Setback(refusal, code in PASSING, code in _IN_DOUBT, answered=True)


def _stranger(url: str, status: int) -> Setback:
    why = f"{url} answered {status}, and not as an exchange8 node does"
    return Setback(_unavailable(why), status in _PASSING_AT_A_PROXY, in_doubt=True)


def _unavailable(why: str) -> Refused:
    return Refused(Code.UNAVAILABLE, why)


def _no_handshake(url: str, error: aiohttp.ClientSSLError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = str(getattr(error.certificate_error, "verify_message", "")).rstrip(".")
        cure = "if its authority is a private one, name that in EXCHANGE8_TLS_CA"
        return f"the certificate of {url} is not trusted ({why}); {cure}"
    return f"{url} does not speak TLS 1.3; a node does only if its configuration has [api]"
