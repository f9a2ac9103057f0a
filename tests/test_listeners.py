"""Clients on real sockets, against a real node and its sandbox venues."""

import asyncio
import json
import socket
import ssl
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import to_builtins
from msgspec.structs import replace

from exchange8 import node
from exchange8.access.tokens import Reach, Role
from exchange8.client import TextClient
from exchange8.control.config_file import load_config
from exchange8.control.data_directory import DataDirectory
from exchange8.domain.accounts import AccountType, Grant, SaveAccount, Transfer
from exchange8.domain.config import Config
from exchange8.domain.environments import EnvironmentChangeBody, Feature
from exchange8.domain.errors import Refusal, SetupError
from exchange8.domain.units import to_units
from exchange8.domain.wire_admin import SequenceBody
from exchange8.domain.wire_policy import SetBody, TrialBody, VersionBody
from exchange8.fix.message import frame, join, parse
from exchange8.fix.timestamps import format_time
from exchange8.sandbox import demo_market
from exchange8.sandbox.market import Market
from exchange8.sandbox.specs import DEFAULT_VENUES, on_free_ports
from tests.access.firm import keep_out
from tests.access.test_tls import PEM, PKCS8, certify
from tests.api.desk import until

pytestmark = pytest.mark.slow

ORDER = {"11": "A1", "55": "ABC", "54": "1", "38": "500", "40": "2", "44": "9.90", "100": "XTSE"}


def free_ports(count):
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in held]
    for each in held:
        each.close()
    return ports


async def fund(running, account):
    ask, grant = running.backend.broker.writer.ask, Grant("test", "")
    await ask(SaveAccount(grant, account, currency="CAD", type=AccountType.CASH))
    await ask(Transfer(grant, account, "funds", "CAD", to_units(Decimal(100_000))))


def signed_by_a_stranger(folder, name):
    """A certificate from an authority that the node has never heard of."""
    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    names = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("authority", name))
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(*names, key.public_key(), 2, now - day, now + day)
    certificate = builder.sign(Ed25519PrivateKey.generate(), None)
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(PEM))
    private = key.private_bytes(PEM, PKCS8, serialization.NoEncryption())
    (folder / f"{name}.key").write_bytes(private)


class Peer:
    def __init__(self, reader, writer, ours, theirs):
        self.reader, self.writer, self.seq = reader, writer, 0
        self.header = {"49": ours, "56": theirs}

    def send(self, kind, fields):
        self.seq += 1
        header = {"35": kind, "34": str(self.seq), "52": format_time(time.time_ns())}
        self.writer.write(frame("FIX.4.4", join((header | self.header | fields).items())))

    async def next(self):
        """The next message that is not a TestRequest, or None once the link has closed."""
        with suppress(asyncio.IncompleteReadError, OSError):
            async with asyncio.timeout(60):
                while True:
                    raw = await self.reader.readuntil(b"\x0110=") + await self.reader.readexactly(4)
                    if (message := parse(raw)).type != "1":
                        return message.fields
        assert self.reader.at_eof() or self.reader.exception(), "nothing came"
        return None


class House:
    def __init__(self, folder, environment, market):
        self.folder, self.environment, self.market = folder, environment, market
        self.tls_port, self.plain_port = free_ports(2)
        self.file, self.peers = folder / "exchange8.toml", []
        self.listeners = [
            {"port": self.tls_port, "tls_cert": "node.pem", "tls_key": "node.key"},
            {"port": self.plain_port, "tls": False},
        ]
        self.clients = {
            "ANN": {"certificate": "ann.pem", "cancel_on_disconnect": True},
            "BOB": {"certificate": "bob.pem"},
            "LOCAL": {"tls": False, "creds_secret_ref": "file:password"},
        }

    def write(self) -> Config:
        usual = {"our_comp_id": self.environment, "begin_string": "FIX.4.4", "accounts": ["A"]}
        clients = [usual | {"comp_id": n, "principal": n} | c for n, c in self.clients.items()]
        document = to_builtins(self.market.config(), str_keys=True)
        document |= {"environment": self.environment, "listeners": self.listeners}
        self.file.write_text("\n".join(pairs(document | {"clients": clients})))
        return load_config(self.file)

    async def connect(self, name, certificate=None, plain=False, newest=None, port=None, **logon):
        """The peer, if its Logon is answered."""
        context = None
        if not plain:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(self.folder / "node.pem")
            context.maximum_version = newest or ssl.TLSVersion.TLSv1_3
            if certificate:
                context.load_cert_chain(
                    *(self.folder / f"{certificate}.{e}" for e in ("pem", "key"))
                )
        port = port or (self.plain_port if plain else self.tls_port)
        try:
            streams = await asyncio.open_connection("127.0.0.1", port, ssl=context)
        except OSError:
            return None
        self.peers.append(peer := Peer(*streams, name, self.environment))
        more = {tag.removeprefix("t"): value for tag, value in logon.items()}
        peer.send("A", {"98": "0", "108": "30", "141": "Y"} | more)
        return peer if await peer.next() else None

    async def session(self, name):
        clients = (await self.operations.status()).clients
        return next(each for each in clients if each.name == f"{self.environment}:{name}")

    async def reload(self):
        self.write()
        return (await self.operations.reload()).changes


def pairs(table):
    return [f"{key} = {inline(value)}" for key, value in table.items() if value is not None]


def inline(value):
    """As TOML."""
    if isinstance(value, dict):
        return f"{{{', '.join(pairs(value))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline, value))}]"
    return json.dumps(value)


@pytest.fixture
async def unopened(tmp_path, environment, database_environ):
    for name in "node", "ann", "eve":
        certify(tmp_path, name)
    signed_by_a_stranger(tmp_path, "bob")
    (tmp_path / "password").write_text("hunter2")
    specs = [replace(spec, clients=(environment,)) for spec in on_free_ports(DEFAULT_VENUES)]
    async with Market(specs) as market:
        await demo_market.set_the_stage(market)
        house = House(tmp_path, environment, market)

        @asynccontextmanager
        async def serving():
            data = DataDirectory(tmp_path / "data")
            async with node.running(house.write(), data, 0, "t", database_environ, house.file) as n:
                token = n.deployment.issuer.issue(
                    Role.ADMIN, "test", environment, time.time_ns(), reach=Reach.SYSTEM
                )
                async with TextClient(n.url, token) as client:
                    house.operations, house.policy = client.operations, client.policy
                    house.environments = client.environments
                    await until(
                        client.operations.routing,
                        lambda r: all(c.state == "up" for c in r.connections),
                    )
                    await fund(n, "A")
                    yield

        house.serving = serving
        yield house
        for peer in house.peers:
            peer.writer.close()


@pytest.fixture
async def house(unopened):
    async with unopened.serving():
        yield unopened


async def test_only_a_clients_own_certificate_logs_on_as_that_client(house):
    assert not await house.connect("ANN")
    assert not await house.connect("ANN", "eve")
    assert not await house.connect("ANN", "ann", newest=ssl.TLSVersion.TLSv1_2)
    assert not await house.connect("ANN", plain=True)
    assert not await house.connect("ANN", "bob")
    session = await house.session("ANN")
    assert (session.next_in, session.next_out, session.state) == (1, 1, "idle")
    assert session.reason == "a Logon was refused: it came with another certificate"

    assert await house.connect("BOB", "bob")
    ann = await house.connect("ANN", "ann")
    assert not await house.connect("ANN", "ann")
    ann.send("D", ORDER)
    assert (await ann.next())["150"] == "0"
    assert (await house.session("ANN")).link.tls.version == "TLSv1.3"


async def test_a_password_is_checked_and_never_stored(house):
    assert not await house.connect("LOCAL", plain=True)
    assert not await house.connect("LOCAL", plain=True, t554="hunter3")
    assert not await house.connect("LOCAL", "ann", t554="hunter2")
    assert not await house.connect("LOCAL", plain=True, t554="hunter2", t108="0")
    assert await house.connect("LOCAL", plain=True, t95="7", t96="hunter2")
    log = await house.operations.messages("LOCAL")
    assert [message.outbound for message in log.items] == [False, True]
    assert "hunter2" not in repr(log)


async def test_an_operator_controls_a_clients_session_as_a_venues(house):
    bob = await house.connect("BOB", "bob")
    disabling = asyncio.create_task(house.operations.session("BOB", "disable"))
    assert (await bob.next())["58"] == "disabled by an operator"
    bob.send("D", ORDER)
    bob.send("5", {})
    assert await bob.next() is None
    assert (await disabling).status == "disabled"
    assert not await house.connect("BOB", "bob")
    await house.operations.set_sequence("BOB", SequenceBody(next_out=7))
    session = await house.session("BOB")
    assert (session.enabled, session.next_out, session.unconfirmed) == (False, 7, 1)

    await house.operations.session("BOB", "enable")
    bob = await house.connect("BOB", "bob")
    assert (await bob.next())["58"] == "exchange8_unavailable the session is logging out"


async def test_a_change_of_policy_holds_at_once_on_a_session_that_stays_up(house):
    bob = await house.connect("BOB", "bob")
    bob.send("D", ORDER)
    assert (await bob.next())["150"] == "0"
    await house.policy.save("ours", SetBody(text=keep_out("BOB", "A")))
    trial = await house.policy.test("ours", TrialBody())
    assert [(each.subject, each.accounts) for each in trial.differences] == [("BOB", ("A",))]

    await house.policy.enforce("ours", VersionBody())
    for kind, fields in ("D", {"11": "A2"}), ("H", {}), ("F", {"11": "A3", "41": "A1"}):
        bob.send(kind, ORDER | fields)
        assert (await bob.next())["58"].startswith("exchange8_forbidden"), kind
    await house.policy.disable("ours")
    bob.send("D", ORDER | {"11": "A4"})
    assert (await bob.next())["150"] == "0"


async def test_a_client_is_told_that_orders_are_switched_off_and_can_still_cancel(house):
    async def switch(on):
        body = EnvironmentChangeBody(features={Feature.ORDERS: on})
        await house.environments.change(house.environment, body)

    async def answer(kind, fields):
        bob.send(kind, ORDER | fields)
        return await bob.next()

    bob, off = await house.connect("BOB", "bob"), "exchange8_feature_off the feature orders is"
    assert (await answer("D", {}))["150"] == "0"
    await switch(False)
    new = await answer("D", {"11": "A2"})
    assert (new["150"], new["58"][: len(off)]) == ("8", off)
    change = await answer("G", {"11": "A3", "41": "A1", "38": "600"})
    assert (change["35"], change["39"], change["58"][: len(off)]) == ("9", "0", off)
    repeat = await answer("D", {})  # to call a live order rejected would invite a second
    assert (repeat["150"], repeat["39"]) == ("I", "0")
    assert (await answer("F", {"11": "A4", "41": "A1"}))["150"] == "6"
    assert (await bob.next())["150"] == "4"

    await switch(True)
    assert (await answer("D", {"11": "A2"}))["58"].startswith(off)  # a late copy must not trade
    assert (await answer("D", {"11": "A5"}))["150"] == "0"


async def test_a_reload_adds_changes_and_removes_clients_and_disturbs_no_other(house):
    ann, bob = await house.connect("ANN", "ann"), await house.connect("BOB", "bob")
    del house.clients["BOB"]
    house.clients["EVE"] = {"certificate": "eve.pem"}
    house.clients["ANN"]["accounts"] = ["B"]
    reloading = asyncio.create_task(house.reload())
    assert (await bob.next())["58"] == "the configuration changed"
    bob.send("5", {})
    assert len(await reloading) == 3
    assert not await house.connect("BOB", "bob")
    assert await house.connect("EVE", "eve")
    ann.send("D", ORDER | {"1": "A"})
    assert (await ann.next())["58"].startswith("exchange8_forbidden")

    old = (house.folder / "ann.pem").read_text()
    certify(house.folder, "ann")
    new = (house.folder / "ann.pem").read_text()
    (house.folder / "both.pem").write_text(old + new)
    house.clients["ANN"]["certificate"] = "both.pem"
    house.clients["TWIN"] = {"certificate": "ann.pem"}
    await house.reload()
    assert (await house.session("ANN")).state == "up"
    assert await house.connect("TWIN", "ann")

    (house.folder / "both.pem").write_text(new)
    reloading = asyncio.create_task(house.reload())
    assert (await ann.next())["58"] == "the session's credentials changed"
    ann.send("5", {})
    await reloading
    assert await house.connect("ANN", "ann")


async def test_a_reload_onto_a_busy_port_changes_nothing(house):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        house.listeners[0]["port"] = taken.getsockname()[1]
        with pytest.raises(Refusal, match="cannot listen for clients on"):
            await house.reload()
    assert await house.connect("ANN", "ann")
    await house.reload()
    assert not await house.connect("BOB", "bob")
    assert await house.connect("BOB", "bob", port=house.listeners[0]["port"])


async def test_a_busy_port_stops_a_node_from_starting(unopened):
    taken = socket.create_server(("127.0.0.1", unopened.plain_port))
    with taken, pytest.raises(SetupError, match="Address already in use; change it in"):
        async with unopened.serving():
            pass


async def test_a_stopping_node_logs_clients_out_and_cancels_before_it_leaves_the_venues(unopened):
    def live():
        orders = unopened.market.venues["XTSE"].records.orders()
        return [o.leaves for o in orders if o.cl_ord_ids[0].startswith("X8_")]

    async def answer_the_logout():
        said = await ann.next()
        ann.send("5", {})
        return said["58"]

    async with unopened.serving():
        ann = await unopened.connect("ANN", "ann")
        ann.send("D", ORDER)
        await ann.next()
        await until(lambda: asyncio.sleep(0, live()))
        goodbye = asyncio.create_task(answer_the_logout())
    assert await goodbye == "the node is stopping"
    async with unopened.serving():
        assert (await unopened.operations.messages("XTSE", type="F")).items
        ann = await unopened.connect("ANN", "ann")
        while (report := await ann.next())["150"] == "0":  # the acknowledgement was in doubt
            assert report["97"] == "Y"
        assert (report["150"], report["58"]) == ("4", "disconnected")
