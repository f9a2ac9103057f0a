"""What is reported of real handshakes. `.ci/post-quantum` runs these on a newer OpenSSL too."""

import os
import ssl
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, mldsa, rsa

from exchange8.access.tls import venue_context
from exchange8.domain.errors import InputError
from exchange8.domain.link_status import LinkStatus
from exchange8.runtime.handshake import named_group, negotiated
from tests.access.test_tls import certify, connection
from tests.runtime import test_links
from tests.runtime.test_links import LOOPBACK, on_each_loop, until

lab = test_links.lab  # fixtures

HAS_POST_QUANTUM = ssl.OPENSSL_VERSION_INFO >= (3, 5) or "REQUIRE_POST_QUANTUM" in os.environ
post_quantum = pytest.mark.skipif(
    not HAS_POST_QUANTUM,
    reason=f"ML-KEM and ML-DSA need OpenSSL 3.5, and this Python has {ssl.OPENSSL_VERSION}; "
    ".ci/post-quantum runs this test",
)


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """Makes our context and a venue's, with keys of one kind, each trusting the other."""
    monkeypatch.chdir(tmp_path)

    def make(new_key=lambda: None, curve=None, newest=ssl.TLSVersion.TLSv1_3):
        for name in "broker", "venue":
            certify(tmp_path, name, key=new_key())
        ours = venue_context(connection(tls_min_version="1.2"))
        theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        theirs.verify_mode, theirs.maximum_version = ssl.CERT_REQUIRED, newest
        theirs.load_verify_locations("broker.pem")
        theirs.load_cert_chain("venue.pem", "venue.key")
        if curve:
            theirs.set_ecdh_curve(curve)
        return ours, theirs

    return make


def shake(ours, theirs, piece=1 << 16):
    """Our side of a finished handshake, which heard the venue in pieces of this size."""
    to_us, to_them, held = ssl.MemoryBIO(), ssl.MemoryBIO(), ssl.MemoryBIO()
    client = ours.wrap_bio(to_us, to_them, server_hostname=LOOPBACK)
    server = theirs.wrap_bio(to_them, held, server_side=True)
    for _ in range(20_000):
        with suppress(ssl.SSLWantReadError):
            client.do_handshake()
            return client
        with suppress(ssl.SSLWantReadError):
            server.do_handshake()
        to_us.write(held.read(piece))
    raise AssertionError("the handshake did not finish")


@post_quantum
@on_each_loop
async def test_a_session_logs_on_with_ml_dsa_on_both_sides_and_a_hybrid_key_exchange(lab, pair):
    ours, theirs = pair(mldsa.MLDSA65PrivateKey.generate)
    venue = await lab.venue(theirs)
    broker = await lab.broker(venue.address, ours)
    await until(lambda: broker.state == "up")
    assert broker.links.status(broker.name).security == "TLSv1.3, X25519MLKEM768, ML-DSA-65"
    ours_as_seen = negotiated(venue.link._transport.get_extra_info("ssl_object"))
    assert (ours_as_seen.peer_key, venue.heard()) == ("ML-DSA-65", ["LoggedOn"])


@post_quantum
def test_the_hybrid_group_is_preferred_with_classical_certificates_too(pair):
    assert negotiated(shake(*pair(), piece=7)).group == "X25519MLKEM768"


@pytest.mark.skipif(HAS_POST_QUANTUM, reason="this Python's OpenSSL has ML-DSA")
def test_an_openssl_without_ml_dsa_is_named_as_the_cause(pair):
    with pytest.raises(InputError, match=f"of a kind that {ssl.OPENSSL_VERSION} knows"):
        pair(mldsa.MLDSA65PrivateKey.generate)


@on_each_loop
async def test_a_session_reports_what_it_agreed_for_as_long_as_it_is_connected(lab, pair, tmp_path):
    ours, theirs = pair(curve="secp384r1")
    venue = await lab.venue(theirs)
    broker = await lab.broker(venue.address, ours)
    await until(lambda: broker.state == "up")
    status = broker.links.status(broker.name)
    certificate = x509.load_pem_x509_certificate((tmp_path / "venue.pem").read_bytes())
    assert status.security == "TLSv1.3, secp384r1, Ed25519"
    assert status.tls.cipher == venue.link._transport.get_extra_info("cipher")[0]
    assert status.tls.peer_expires_at == certificate.not_valid_after_utc
    broker.dialling.cancel()
    await broker.links.log_out(broker.service, "stopping")
    assert broker.links.status(broker.name) == LinkStatus()


@pytest.mark.parametrize("piece", [1, 100, 1 << 16])
@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize(
    ("curve", "name"),
    [("X25519", "X25519"), ("prime256v1", "secp256r1"), ("secp521r1", "secp521r1")],
)
def test_the_group_is_the_venues_choice_even_after_a_retry(pair, curve, name, newest, piece):
    tls = negotiated(shake(*pair(curve=curve, newest=newest), piece))
    assert (tls.version, tls.group) == (newest.name.replace("_", "."), name)


@pytest.mark.parametrize(
    ("new_key", "name"),
    [
        (lambda: ec.generate_private_key(ec.SECP256R1()), "ECDSA"),
        (lambda: rsa.generate_private_key(65537, 2048), "RSA"),
    ],
)
def test_the_peers_key_is_named(pair, new_key, name):
    assert negotiated(shake(*pair(new_key))).peer_key == name


def test_a_group_that_cannot_be_read_is_not_guessed(pair):
    ours, theirs = pair(curve="X25519", newest=ssl.TLSVersion.TLSv1_2)
    heard = shake(ours, theirs).heard
    assert named_group(heard, "DHE-RSA-AES256-GCM-SHA384") is None
    assert {named_group(heard[:end], "ECDHE") for end in range(len(heard))} == {None, "X25519"}

    plain = ssl.create_default_context(cafile="venue.pem")
    plain.load_cert_chain("broker.pem", "broker.key")
    status = LinkStatus("venue:1", tls=negotiated(shake(plain, theirs)))
    assert status.security == "TLSv1.2, group not known, Ed25519"
