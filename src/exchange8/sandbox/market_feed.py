"""Publishes one venue's top of book and its trades as STAMP over TCP."""

import asyncio
from collections.abc import Callable, Sequence
from typing import cast

from exchange8.domain.core import Row
from exchange8.domain.orders import Liquidity
from exchange8.domain.quotes import Quote
from exchange8.feeds.packets import Trade
from exchange8.feeds.stamp import encode_heartbeat, encode_quote, encode_status, encode_trade
from exchange8.runtime.memory_store import MemoryPartition, MemoryStore
from exchange8.runtime.store import Position
from exchange8.sandbox.venue_records import VenueFill

_MOST_UNSENT_BYTES = 256 << 10


class StampPublisher:
    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self.subscribers: set[Subscriber] = set()
        self._quotes: dict[str, Quote] = {}
        # With their times. Resumptions too, for a subscriber that missed one.
        self._statuses: dict[str, tuple[bool, int]] = {}

    def quote(self, quote: Quote) -> None:
        self._quotes[quote.symbol] = quote
        for subscriber in self.subscribers:
            subscriber.quote(quote)

    def status(self, symbol: str, halted: bool) -> None:
        status = self._statuses[symbol] = halted, self._clock()
        for subscriber in self.subscribers:
            subscriber.status(symbol, *status)

    def trade(self, trade: Trade, time_ns: int) -> None:
        for subscriber in self.subscribers:
            subscriber.trade(trade, time_ns)

    def heartbeat(self) -> None:
        for subscriber in self.subscribers:
            subscriber.heartbeat()

    def welcome(self, subscriber: "Subscriber") -> None:
        self.subscribers.add(subscriber)
        for symbol, status in self._statuses.items():
            subscriber.status(symbol, *status)
        for quote in self._quotes.values():
            subscriber.quote(quote)
        subscriber.heartbeat()

    def close(self) -> None:
        for subscriber in self.subscribers:
            subscriber.drop()


class PrintingStore(MemoryStore):
    """A venue's store, which publishes each trade once it is committed."""

    def __init__(
        self, data: MemoryPartition, clock: Callable[[], int], publisher: StampPublisher
    ) -> None:
        super().__init__(data, clock)
        self._publisher = publisher

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        await super().commit(position, rows)
        taken = None
        for fill in (row for row in rows if isinstance(row, VenueFill)):
            # When two clients meet, the maker's fill comes straight after the taker's.
            terms = fill.symbol, fill.price, fill.quantity
            if fill.liquidity is Liquidity.REMOVED or taken != (terms, -fill.side.sign):
                self._publisher.trade(Trade(*terms, fill.exec_id), fill.time_ns)
            taken = (terms, fill.side.sign) if fill.liquidity is Liquidity.REMOVED else None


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

    def status(self, symbol: str, halted: bool, time_ns: int) -> None:
        self._sent += 1
        self._write(encode_status(self._sent, symbol, halted, time_ns))

    def trade(self, trade: Trade, time_ns: int) -> None:
        self._sent += 1
        self._write(encode_trade(self._sent, trade, time_ns))

    def heartbeat(self) -> None:
        self._write(encode_heartbeat(self._sent))

    def drop(self) -> None:
        self._transport.abort()

    def _write(self, frame: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(frame)
            if self._transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
                self.drop()
