"""Where the node is, and who is calling."""

import asyncio
import os
import ssl
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias
from urllib.parse import urlsplit

from exchange8.domain.addresses import is_confidential, plain_url
from exchange8.domain.errors import InputError

TokenSource: TypeAlias = str | Callable[[], str | Awaitable[str]]

LOCAL_URL = "http://127.0.0.1:8080"  # where `serve` and `demo` listen, unless told otherwise


class Token:
    """One that is given, or else a function's, which is kept until the node turns it down."""

    def __init__(self, source: TokenSource) -> None:
        self._supply = None if isinstance(source, str) else source
        self._current = _checked_token(source) if isinstance(source, str) else None
        self._asking = asyncio.Lock()  # a hundred calls that need a new one ask once

    async def current(self) -> str:
        async with self._asking:
            if self._current is None:
                assert self._supply
                fresh = await asyncio.to_thread(self._supply)  # it may well block
                self._current = _checked_token(
                    await fresh if isinstance(fresh, Awaitable) else fresh
                )
            return self._current

    def discard(self, refused: str) -> bool:
        """Says whether there can be another."""
        if self._supply and self._current == refused:
            self._current = None
        return self._supply is not None


def _checked_token(token: object) -> str:
    if isinstance(token, str) and (text := token.strip()) and text.isascii() and text.isprintable():
        return text
    raise InputError("token: that is not a token; `exchange8 token` prints one")


def checked_urls(given: str | Sequence[str]) -> list[str]:
    """A string may list several, with commas."""
    urls = [_checked_url(url) for url in (given.split(",") if isinstance(given, str) else given)]
    if len({urlsplit(url).scheme for url in urls}) != 1:
        raise InputError("give one node's URL or more, and either all https or all http")
    return urls


def _checked_url(url: str) -> str:
    parts = plain_url(url := url.strip())
    if not (parts and parts.scheme in ("http", "https")):
        raise InputError(f"a node's URL looks like {LOCAL_URL}")
    if not is_confidential(url := url.rstrip("/")):
        raise InputError(f"a token is not sent in clear to {url}; use https")
    return url


def from_environ() -> tuple[str, str, str | None, ssl.SSLContext | None]:
    """The URL, the token, the environment to act in, and the settings for TLS."""
    url, token, environment = (os.environ.get(f"EXCHANGE8_{n}") for n in ("URL", "TOKEN", "ENV"))
    if not token:
        raise InputError("set EXCHANGE8_TOKEN to a token, as `exchange8 token` prints")
    # As an unset variable in a script gives. Taking the default could trade in the wrong place.
    if "" in (url, environment):
        raise InputError("EXCHANGE8_URL or EXCHANGE8_ENV is empty; give it a value, or unset it")
    url = url or LOCAL_URL
    return url, token, environment, _tls() if url.lower().lstrip().startswith("https:") else None


def _tls() -> ssl.SSLContext:
    authority, certificate, key = (
        os.environ.get(f"EXCHANGE8_TLS_{name}") or None for name in ("CA", "CERT", "KEY")
    )
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key, password="")  # or OpenSSL would prompt
    except OSError as error:
        raise InputError(
            f"EXCHANGE8_TLS_CA, _CERT or _KEY cannot be used ({error.strerror}); "
            "for a key that has a password, give the client an SSLContext as tls"
        ) from None
    return context
