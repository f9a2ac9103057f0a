"""TLS towards venues. There is no way to ask for a connection that is not verified."""

import ssl
from pathlib import Path

from exchange8.access.secrets import read_secret
from exchange8.domain.config import Connection
from exchange8.domain.errors import InputError
from exchange8.runtime.handshake import RecordingContext

_VERSIONS = {"1.2": ssl.TLSVersion.TLSv1_2, "1.3": ssl.TLSVersion.TLSv1_3}
_NOT_A_PAIR = ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")  # the key itself was read


def venue_context(connection: Connection) -> ssl.SSLContext | None:
    """The context to connect with, or None if the connection asks for plain TCP."""
    if not connection.tls:
        return None
    # From 3.5, OpenSSL's own list of groups begins with X25519MLKEM768, and it knows ML-DSA. The
    # one setter that Python has, `set_ecdh_curve`, would replace that list with a single curve.
    context = RecordingContext(ssl.PROTOCOL_TLS_CLIENT)  # checks the certificate and the host name
    context.minimum_version = _VERSIONS[connection.tls_min_version]
    try:
        _trust(context, connection.tls_ca)
        _identify(context, connection)
    except InputError as error:
        raise InputError(f"connection {connection.name}: {error}") from None
    return context


def _trust(context: ssl.SSLContext, authority: str | None) -> None:
    if authority is None:
        context.load_default_certs()
        return
    _check_readable("tls_ca", authority)
    try:
        context.load_verify_locations(authority)
    except ssl.SSLError:
        raise InputError(f"tls_ca {authority} must hold certificates in PEM format") from None


def _identify(context: ssl.SSLContext, connection: Connection) -> None:
    certificate, key = connection.tls_cert or "", connection.tls_key or ""
    reference = connection.tls_key_secret_ref
    secret = read_secret(reference) if reference else None
    locked = False

    def password() -> str:
        # Without a callback, OpenSSL would stop the node to ask on the terminal.
        nonlocal locked
        locked = True
        if secret is None:
            raise InputError(
                f"tls_key {key} is protected by a password; "
                "say where it is with tls_key_secret_ref, as env:NAME or file:PATH"
            )
        return secret

    _check_readable("tls_cert", certificate)
    _check_readable("tls_key", key)
    try:
        context.load_cert_chain(certificate, key, password)
    except InputError:
        raise
    except (ssl.SSLError, ValueError) as error:  # the latter for a password too long to be right
        reason = getattr(error, "reason", None)
        if locked and reason not in _NOT_A_PAIR:
            raise InputError(f"secret {reference} is not the password of tls_key {key}") from None
        why = f" ({reason.lower().replace('_', ' ')})" if reason else ""
        raise InputError(
            f"tls_cert {certificate} and tls_key {key} must be a certificate and its own "
            f"private key, in PEM format, of a kind that {ssl.OPENSSL_VERSION} knows{why}"
        ) from None


def _check_readable(field: str, path: str) -> None:
    """OpenSSL's own errors do not say which file they are about."""
    if "-----BEGIN" in path or not path.isprintable():  # a pasted key must not reach a log
        raise InputError(f"{field} must be the path of a file, not its contents")
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise InputError(f"{field} {path} cannot be read: {error.strerror}") from None
