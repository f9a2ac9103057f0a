"""TLS towards venues. There is no way to ask for a connection that is not verified."""

import ssl
from pathlib import Path
from typing import NoReturn

from exchange8.domain.config import Connection
from exchange8.domain.errors import InputError


def venue_context(connection: Connection) -> ssl.SSLContext | None:
    """The context to connect with, or None if the connection asks for plain TCP."""
    if not connection.tls:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # checks the certificate and the host name
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        _trust(context, connection.tls_ca)
        _identify(context, connection.tls_cert or "", connection.tls_key or "")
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


def _identify(context: ssl.SSLContext, certificate: str, key: str) -> None:
    def refuse_to_prompt() -> NoReturn:
        # Without a callback, OpenSSL would stop the node to ask on the terminal.
        raise InputError(
            f"tls_key {key} is protected by a password; write a copy without one "
            "(`openssl pkey -in KEY -out COPY`) that only this user can read"
        )

    _check_readable("tls_cert", certificate)
    _check_readable("tls_key", key)
    try:
        context.load_cert_chain(certificate, key, refuse_to_prompt)
    except ssl.SSLError as error:
        reason = f" ({error.reason.lower().replace('_', ' ')})" if error.reason else ""
        raise InputError(
            f"tls_cert {certificate} and tls_key {key} must be a certificate and its own "
            f"private key, in PEM format{reason}"
        ) from None


def _check_readable(field: str, path: str) -> None:
    """OpenSSL's own errors do not say which file they are about."""
    if "-----BEGIN" in path or not path.isprintable():  # a pasted key must not reach a log
        raise InputError(f"{field} must be the path of a file, not its contents")
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise InputError(f"{field} {path} cannot be read: {error.strerror}") from None
