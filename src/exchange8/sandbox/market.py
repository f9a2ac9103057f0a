"""The live sandbox: each venue a FIX acceptor on loopback, and each lit one a STAMP feed."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from exchange8.domain.config import Config, Limits, Listing
from exchange8.domain.errors import InputError, Refusal, SetupError
from exchange8.domain.instruments import Instrument, Rules
from exchange8.fix.core import FixCore
from exchange8.fix.events import LinkEvent
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.memory_store import MemoryPartition
from exchange8.runtime.service import WriterService
from exchange8.runtime.writer import Writer
from exchange8.sandbox.makers import Makers
from exchange8.sandbox.market_feed import PrintingStore, StampPublisher, Subscriber
from exchange8.sandbox.specs import (
    DEFAULT_LISTINGS,
    DEFAULT_VENUES,
    LOOPBACK,
    VenueSpec,
    router_config,
)
from exchange8.sandbox.tape import Tape
from exchange8.sandbox.venue import venue_core
from exchange8.sandbox.venue_inputs import Halt, VenueInput
from exchange8.sandbox.venue_records import VENUE_SCHEMA, Records

_HEARTBEAT_S = 0.5
_MAKERS_ROUND_S = 0.5
_START_TIMEOUT_S = 10


class LiveVenue:
    def __init__(
        self,
        spec: VenueSpec,
        instruments: Sequence[Instrument],
        tape: Tape,
        clock: Callable[[], int],
    ) -> None:
        def new_core() -> FixCore[VenueInput]:
            return venue_core(spec, instruments, tape, self.feed.quote, lambda: self.service.wake())

        data = MemoryPartition(VENUE_SCHEMA)
        self.spec = spec
        self.records = Records(data)
        self.feed = StampPublisher(clock)
        self.links = SocketLinks(Limits())
        self.service: WriterService[VenueInput | LinkEvent] = WriterService(
            Writer(new_core, PrintingStore(data, clock, self.feed), self.links, clock), clock
        )


class Market:
    """Runs within `async with`. With no `makers_seed`, the books hold only what they are sent."""

    def __init__(
        self,
        specs: Sequence[VenueSpec] = DEFAULT_VENUES,
        listings: Sequence[Listing] = DEFAULT_LISTINGS,
        rules: Rules = Rules.CANADA,
        makers_seed: int | None = None,
        clock: Callable[[], int] = time.time_ns,
        host: str = LOOPBACK,
    ) -> None:
        instruments = [listing.instrument(rules) for listing in listings]
        self.tape = Tape()
        self.venues = {spec.mic: LiveVenue(spec, instruments, self.tape, clock) for spec in specs}
        if len(self.venues) < len(specs):
            raise InputError("two sandbox venues have the same MIC; give each its own")
        self._listings = listings
        self._rules = rules
        self._host = host
        self._instruments = instruments
        self._makers_seed = makers_seed
        self.symbols = {listing.symbol for listing in listings}
        self._stack = AsyncExitStack()

    @property
    def specs(self) -> list[VenueSpec]:
        """Once the market is running, these hold the ports that it really has."""
        return [venue.spec for venue in self.venues.values()]

    def config(self, routers: int = 1) -> Config:
        """For a router that is to trade here."""
        return router_config(self.specs, self._listings, self._rules, self._host, routers)

    def records(self, mic: str) -> Records:
        return self.venues[mic].records

    async def send(self, mic: str, item: VenueInput) -> None:
        """Returns once the venue has acted on it, and published its new top."""
        venue = self.venues[mic]
        if isinstance(item, Halt) and item.symbol in self.symbols:
            venue.feed.status(item.symbol, item.halted)  # ahead of the quote that a resume brings
        await venue.service.ask(item)

    async def halt(self, symbol: str, halted: bool = True) -> None:
        """Halt or resume a symbol at every venue."""
        for mic in self.venues:
            await self.send(mic, Halt(symbol, halted))

    async def start_makers(self, seed: int) -> None:
        makers = Makers(self.specs, self._instruments, seed)
        await self._make(makers)
        self.start(_every(_MAKERS_ROUND_S, partial(self._make, makers)))

    async def __aenter__(self) -> Self:
        try:
            for venue in self.venues.values():
                self.start(venue.service.run())
                await asyncio.wait_for(venue.service.running.wait(), _START_TIMEOUT_S)
            if self._makers_seed is not None:  # before the ports open, so no client finds it empty
                await self.start_makers(self._makers_seed)
            for venue in self.venues.values():
                await self._open_ports(venue)
            self.start(_every(_HEARTBEAT_S, self._heartbeat))
        except BaseException:
            await self._stack.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _open_ports(self, venue: LiveVenue) -> None:
        spec, feed_port = venue.spec, 0
        accept = partial(venue.links.listen, venue.service)
        port = await self._listen(accept, spec.port, f"{spec.mic}'s FIX sessions")
        if not spec.dark:
            self._stack.callback(venue.feed.close)
            loop = asyncio.get_running_loop()
            publish = partial(loop.create_server, partial(Subscriber, venue.feed))
            feed_port = await self._listen(publish, spec.feed_port, f"{spec.mic}'s quotes")
        venue.spec = replace(spec, port=port, feed_port=feed_port)

    async def _listen(
        self, serve: Callable[[str, int], Awaitable[asyncio.Server]], port: int, purpose: str
    ) -> int:
        try:
            server = await serve(self._host, port)
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno else str(error)
            raise SetupError(
                f"the sandbox cannot listen on {self._host}:{port} for {purpose}: {cause}. "
                "If another sandbox is running, use that one or stop it"
            ) from None
        self._stack.callback(server.close)
        return int(server.sockets[0].getsockname()[1])

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run this for as long as the market runs."""
        self._stack.push_async_callback(_stop, asyncio.create_task(work))

    async def _make(self, makers: Makers) -> None:
        for mic, orders in makers.next_round():
            with suppress(Refusal):  # a venue that is recovering gets the next round
                await self.send(mic, orders)

    async def _heartbeat(self) -> None:
        for venue in self.venues.values():
            venue.feed.heartbeat()


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        await work()


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()  # it had failed, and that must not pass unseen
