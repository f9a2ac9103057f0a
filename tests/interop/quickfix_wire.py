"""The line between the router and the venue, which a test can tap, starve and cut."""

import asyncio
from contextlib import suppress

from tests.interop.quickfix_venue import fields_of


class Wire:
    """Within `async with`, `port` leads to the venue's."""

    def __init__(self, venue_port):
        self.to_venue, self.to_router = [], []  # every message, even those that were lost
        self.losing = False
        self._venue_port = venue_port
        self._down = False
        self._ends = []

    def cut(self):
        self._down = True
        for end in self._ends:
            end.close()

    def mend(self):
        self._down = self.losing = False

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut()

    async def _join(self, from_router, to_router):
        if self._down:
            to_router.close()
            return
        from_venue, to_venue = await asyncio.open_connection("127.0.0.1", self._venue_port)
        self._ends = [to_router, to_venue]
        await asyncio.gather(
            self._carry(from_router, to_venue, self.to_venue),
            self._carry(from_venue, to_router, self.to_router),
        )

    async def _carry(self, source, sink, tap):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                message = await source.readuntil(b"\x0110=") + await source.readexactly(4)
                tap.append(fields_of(message.decode()))
                if not self.losing:
                    sink.write(message)
        sink.close()
