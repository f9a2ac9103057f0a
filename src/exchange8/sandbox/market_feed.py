"""Publishes one venue's top of book as STAMP over TCP."""

import asyncio
from typing import cast

from exchange8.domain.quotes import Quote
from exchange8.feeds.stamp import encode_heartbeat, encode_quote, encode_status

_MOST_UNSENT_BYTES = 256 << 10


class StampPublisher:
    def __init__(self) -> None:
        self.subscribers: set[Subscriber] = set()
        self._quotes: dict[str, Quote] = {}
        self._halted: dict[str, bool] = {}  # resumptions too, for a subscriber that missed one

    def quote(self, quote: Quote) -> None:
        self._quotes[quote.symbol] = quote
        for subscriber in self.subscribers:
            subscriber.quote(quote)

    def status(self, symbol: str, halted: bool) -> None:
        self._halted[symbol] = halted
        for subscriber in self.subscribers:
            subscriber.status(symbol, halted)

    def heartbeat(self) -> None:
        for subscriber in self.subscribers:
            subscriber.heartbeat()

    def welcome(self, subscriber: "Subscriber") -> None:
        self.subscribers.add(subscriber)
        for symbol, halted in self._halted.items():
            subscriber.status(symbol, halted)
        for quote in self._quotes.values():
            subscriber.quote(quote)
        subscriber.heartbeat()

    def close(self) -> None:
        for subscriber in self.subscribers:
            subscriber.drop()


class Subscriber(asyncio.Protocol):
    """Each connection is numbered from 1, so that one's snapshot leaves no gap in another's."""

    def __init__(self, publisher: StampPublisher) -> None:
        self._publisher = publisher
        self._sent = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._publisher.welcome(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._publisher.subscribers.discard(self)

    def quote(self, quote: Quote) -> None:
        self._sent += 1
        self._write(encode_quote(self._sent, quote))

    def status(self, symbol: str, halted: bool) -> None:
        self._sent += 1
        self._write(encode_status(self._sent, symbol, halted))

    def heartbeat(self) -> None:
        self._write(encode_heartbeat(self._sent))

    def drop(self) -> None:
        self._transport.abort()

    def _write(self, frame: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(frame)
            if self._transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
                self.drop()
