"""Which host is dialled and when, over real loopback sockets on both event loops."""

import asyncio
import socket
from itertools import count

from exchange8.domain.core import Dial
from exchange8.domain.link_status import LinkStatus
from exchange8.runtime import links as links_module
from exchange8.runtime.links import Link
from tests.runtime import test_links
from tests.runtime.test_links import LOOPBACK, on_each_loop, until

contexts, lab, tls = test_links.contexts, test_links.lab, test_links.tls  # fixtures

NEVER_MS = 600_000


def deaf(lab):
    """A port of ours on which nothing listens yet."""
    reserved = lab.stack.enter_context(socket.socket())
    reserved.bind((LOOPBACK, 0))
    return reserved


async def door(lab, venue, reserved):
    """Another way in to the same venue."""
    server = await asyncio.get_running_loop().create_server(
        lambda: Link(venue.links, venue.service, None), sock=reserved.dup()
    )
    return lab.address_of(server)


def named(address):
    return f"{address[0]}:{address[1]}"


def status(broker):
    return broker.links.status(broker.name)


@on_each_loop
async def test_hosts_that_refuse_or_hang_up_give_way_to_the_next_without_a_pause(lab):
    venue = await lab.venue()
    rude = lab.address_of(await asyncio.start_server(lambda _, it: it.close(), LOOPBACK, 0))
    primary = deaf(lab).getsockname()
    broker = await lab.broker(primary, None, NEVER_MS, [rude, venue.address])
    await until(lambda: broker.state == "up")
    assert status(broker) == LinkStatus(named(venue.address), backup=True)
    assert status(broker).security == "plain TCP"


@on_each_loop
async def test_a_host_that_drops_us_just_after_its_logon_gives_way_too(lab, monkeypatch):
    monkeypatch.setattr(links_module, "_SETTLED_S", 600)
    venue = await lab.venue()
    backup = await door(lab, venue, deaf(lab))
    broker = await lab.broker(venue.address, None, NEVER_MS, [backup])
    await until(lambda: broker.state == "up")
    venue.link.abort("a crash")
    await until(lambda: broker.all_heard().count("LoggedOn") == 2)
    assert status(broker).address == named(backup)


@on_each_loop
async def test_when_a_healthy_link_drops_the_primary_is_tried_first(lab, monkeypatch):
    monkeypatch.setattr(links_module, "_SETTLED_S", 0)
    venue, primary = await lab.venue(), deaf(lab)
    last = await door(lab, venue, deaf(lab))
    broker = await lab.broker(primary.getsockname(), backups=[venue.address, last])
    await until(lambda: broker.state == "up")
    await door(lab, venue, primary)
    venue.link.abort("a cut cable")
    await until(lambda: broker.all_heard().count("LoggedOn") == 2)
    assert status(broker) == LinkStatus(named(primary.getsockname()))


@on_each_loop
async def test_a_session_is_dialled_only_while_it_is_wanted_and_then_at_once(lab):
    venue, primary = await lab.venue(), deaf(lab)
    broker = await lab.broker(primary.getsockname(), None, NEVER_MS)
    await until(lambda: status(broker).dial_error)
    await door(lab, venue, primary)
    broker.links.release([Dial(broker.name, False)])
    dialled = next(broker.links.ids)
    await asyncio.sleep(0.02)
    assert (status(broker), next(broker.links.ids)) == (LinkStatus(), dialled + 1)

    broker.links.release([Dial(broker.name, True)])
    await until(lambda: broker.state == "up")


@on_each_loop
async def test_a_session_that_is_disabled_in_mid_handshake_sends_no_logon(lab, contexts):
    ours, theirs = contexts()
    venue, broker = await lab.venue(theirs), await lab.node(True)
    theirs.sni_callback = lambda *_: broker.links.release([Dial(broker.name, False)])
    lab.spawn(broker.dial(venue.address, ours))
    await until(lambda: not broker.links.wants(broker.name))
    await asyncio.sleep(0.05)
    assert (broker.links.open, broker.state, venue.received()) == ({}, "idle", [])


@on_each_loop
async def test_dialling_can_be_cancelled_at_any_turn_of_the_loop(lab, tls):
    venue, broker = await lab.venue(tls[1]), await lab.node(True)
    for turns in count():
        dialling = asyncio.create_task(broker.dial(venue.address, tls[0]))
        for _ in range(turns):
            await asyncio.sleep(0)
        dialling.cancel()
        await asyncio.wait([dialling])
        assert dialling.cancelled()
        finished = broker.state == "up"
        await broker.links.log_out(broker.service, "stopping")
        await until(lambda: not venue.links.open and broker.state in ("idle", "down"))
        assert (broker.links.open, status(broker)) == ({}, LinkStatus())
        if finished:
            break


@on_each_loop
async def test_a_new_dial_takes_over_the_link_that_a_cancelled_one_left(lab):
    venue = await lab.venue()
    broker = await lab.broker(venue.address)
    await until(lambda: broker.state == "up")
    first = broker.link
    broker.dialling.cancel()
    lab.spawn(broker.dial(venue.address))
    await asyncio.sleep(0.02)
    assert (broker.link, broker.heard()) == (first, ["LoggedOn"])
    first.abort("a cut cable")
    await until(lambda: broker.all_heard().count("LoggedOn") == 2)


@on_each_loop
async def test_logging_out_can_be_limited_to_some_sessions(lab):
    broker = await lab.broker((await lab.venue()).address)
    await until(lambda: broker.state == "up")
    broker.dialling.cancel()
    await broker.links.log_out(broker.service, "reloading", ["BROKER:OTHER"])
    assert broker.state == "up"
    await broker.links.log_out(broker.service, "reloading", [broker.name])
    assert broker.status == ("down", "reloading")


@on_each_loop
async def test_a_peer_that_ignores_our_logout_is_cut_off(lab, monkeypatch):
    monkeypatch.setattr(links_module, "_CLOSE_TIMEOUT_S", 0.01)
    broker, _ = await lab.broker_and_peer()
    broker.dialling.cancel()
    await broker.links.log_out(broker.service, "reloading", [broker.name])
    assert broker.links.open == {}
    await until(lambda: broker.state == "down")
