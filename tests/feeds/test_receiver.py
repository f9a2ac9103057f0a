import asyncio
import socket
import struct
from contextlib import asynccontextmanager, suppress

import pytest
import uvloop

from exchange8.domain.config import Feed, Limits
from exchange8.domain.errors import SetupError
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import SECOND, to_price
from exchange8.feeds.receiver import FeedReceiver, FeedStatus
from exchange8.feeds.stamp import encode_heartbeat, encode_status
from tests.feeds.wire import quote

HERE = "127.0.0.1"
NOW = 1000 * SECOND


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    return lambda story: request.param(asyncio.wait_for(story(), 60))


class Node:
    def __init__(self, port, host=HERE, heartbeat_timeout_ms=60_000, **feed):
        feed = Feed(
            host=host,
            port=port,
            mic="XTSE",
            reconnect_ms=1,
            heartbeat_timeout_ms=heartbeat_timeout_ms,
            **feed,
        )
        self.board, self.halts = QuoteBoard({"ABC"}, SECOND), {}
        self.receiver = FeedReceiver(
            feed,
            Limits(),
            self.board,
            lambda: NOW,
            lambda *s: self.halts.update([s[:2]]),
            interface=HERE,
        )

    @asynccontextmanager
    async def running(self):
        self.task = asyncio.create_task(self.receiver.run())
        try:
            yield self
        finally:
            self.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.task

    async def until(self, **wanted):
        while any(getattr(self.receiver.status(), name) != wanted[name] for name in wanted):
            assert not self.task.done()
            await asyncio.sleep(0.001)

    @property
    def ask(self):
        return self.board.tops("ABC", 1, NOW)["XTSE"]


def bound(kind=socket.SOCK_STREAM):
    sock = socket.socket(socket.AF_INET, kind)
    sock.setblocking(False)
    sock.bind((HERE, 0))
    return sock


def port_of(sock):
    return sock.getsockname()[1]


async def accept(server):
    server.listen()
    return (await asyncio.get_running_loop().sock_accept(server))[0]


def test_quotes_and_halts_arrive_over_tcp_until_the_receiver_is_cancelled(run):
    async def story():
        with bound() as server:
            async with Node(port_of(server)).running() as node:
                link = await accept(server)
                link.sendall(encode_status(1, "ABC", True) + b"junk" + quote(2)[:30])
                await node.until(malformed=1)
                link.sendall(quote(2)[30:] + encode_heartbeat(2))
                await node.until(quotes=1)
                name = f"XTSE@{HERE}:{port_of(server)}"
                assert node.receiver.status() == FeedStatus(name, True, 1, 1, 0)
                assert (node.ask.price, node.halts) == (to_price("10.01"), {"ABC": True})
                assert node.ask.fresh_until(SECOND) == NOW + 60 * SECOND
            with link:
                assert await asyncio.get_running_loop().sock_recv(link, 1) == b""
            assert not node.receiver.status().connected
            assert node.ask.fresh_until(SECOND) == NOW + SECOND

    run(story)


@pytest.mark.parametrize("reset", [False, True])
def test_a_publisher_that_starts_late_and_then_restarts_is_followed(run, caplog, reset):
    async def story():
        with bound() as server:
            async with Node(port_of(server)).running() as node:
                while "cannot connect" not in caplog.text:
                    await asyncio.sleep(0.005)
                with await accept(server) as link:
                    link.sendall(quote(500))
                    await node.until(quotes=1)
                    link.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0)
                    )
                with await accept(server) as link:
                    link.sendall(quote(1, ask="10.05"))
                    await node.until(quotes=2, gaps=1, connected=True)
                    assert node.ask.price == to_price("10.05")
        assert caplog.text.count("cannot connect") == 1

    run(story)


def test_a_stamp_connection_that_falls_silent_is_replaced(run, caplog):
    async def story():
        with bound() as server:
            async with Node(port_of(server), heartbeat_timeout_ms=20).running():
                with await accept(server) as first, await accept(server):
                    assert await asyncio.get_running_loop().sock_recv(first, 1) == b""
        assert "silent for heartbeat_timeout_ms (20)" in caplog.text

    run(story)


def test_text_lines_have_no_heartbeat_so_their_silence_is_no_fault(run):
    async def story():
        with bound() as server:
            node = Node(port_of(server), format="cbbo", heartbeat_timeout_ms=1)
            async with node.running():
                with await accept(server) as link:
                    await asyncio.sleep(0.03)
                    link.sendall(b"CBBO|ABC|100000|500|100100|300\n")
                    await node.until(quotes=1, gaps=0)
                    assert node.ask.price == to_price("10.01")

    run(story)


@pytest.mark.parametrize("host", [HERE, "239.255.8.8"], ids=["unicast", "multicast"])
def test_datagrams_arrive_and_the_port_is_released(run, host):
    async def story():
        with bound(socket.SOCK_DGRAM) as probe:
            port = port_of(probe)
        with bound(socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(HERE))
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
            for _ in range(2):
                async with Node(port, host, transport="udp").running() as node:
                    await node.until(connected=True)
                    for datagram in quote(1), b"", quote(3, ask="10.03"), quote(2), quote(4)[:30]:
                        sender.sendto(datagram, (host, port))
                    await node.until(quotes=2, gaps=1, malformed=1)
                    assert node.ask.price == to_price("10.03")

    run(story)


def test_a_udp_port_in_use_is_a_setup_error(run):
    with bound(socket.SOCK_DGRAM) as taken:
        node = Node(port_of(taken), transport="udp")
        with pytest.raises(SetupError, match=f"{port_of(taken)} cannot listen.*in use"):
            run(node.receiver.run)
