"""The built-in issuer: Ed25519 JWTs whose key and revocations live in the data directory."""

import os
import re
import tempfile
import uuid
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import jwt
import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Meta, Struct

from exchange8.domain.config import NAME, Name
from exchange8.domain.errors import Code, InputError, Refusal, SetupError
from exchange8.domain.orders import Word
from exchange8.domain.units import SECOND

ISSUER = AUDIENCE = "exchange8"
DEFAULT_LIFETIME_S = 8 * 3600

_DAY_S = 24 * 3600
_LONGEST_LIFETIME_S = 366 * _DAY_S
_ALGORITHM = "EdDSA"
_REMEMBERED_TOKENS = 4096
_COMPACT_JWT = re.compile(r"[A-Za-z0-9_.-]{1,8192}")
_CURE = "get a new one with `exchange8 token`"


class Role(StrEnum):
    ADMIN = "admin"
    TRADER = "trader"
    GATEWAY = "gateway"
    OPERATIONS = "operations"
    COMPLIANCE = "compliance"
    VIEWER = "viewer"


_READS = (
    "exchange8:routing:read",
    "exchange8:quotes:read",
    "exchange8:breaks:read",
    "exchange8:sor:admin:read",
    "exchange8:metrics:read",
)
_SCOPES = {
    Role.ADMIN: ("sentin8:env:admin",),
    Role.TRADER: ("exchange8:quotes:read",),
    Role.GATEWAY: (
        "exchange8:routing:read",
        "exchange8:routing:write",
        "exchange8:quotes:read",
        "exchange8:quotes:write",
    ),
    Role.OPERATIONS: (*_READS, "exchange8:sor:operate"),
    Role.COMPLIANCE: _READS,
    Role.VIEWER: _READS,
}


class Principal(Struct, frozen=True):
    """What a verified token says of its bearer. Only the policy decides what that permits."""

    subject: str
    environment: str
    roles: frozenset[str]
    scopes: frozenset[str]
    token_id: str
    expires_ns: int


class _Claims(Struct, frozen=True):
    sub: Word
    env: Name
    roles: frozenset[str]
    scope: str
    jti: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]  # it becomes part of a file's name
    exp: int


class Issuer:
    """Issues, verifies and revokes tokens. Any number of processes may share one directory."""

    def __init__(self, data: Path) -> None:
        folder = data.absolute() / "issuer"
        self._revoked = folder / "revoked"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._revoked.mkdir(mode=0o700, exist_ok=True)
            self._key = _signing_key(folder / "key.pem")
        except OSError as error:
            raise _unusable(folder, error) from None
        # A signature is checked once. Expiry and revocation are checked at every use.
        self._read = lru_cache(_REMEMBERED_TOKENS)(self._decode)

    def issue(
        self,
        role: Role,
        subject: str,
        environment: str,
        now_ns: int,
        lifetime_s: int = DEFAULT_LIFETIME_S,
    ) -> str:
        if not (0 < len(subject) <= 64 and subject.isascii() and subject.isprintable()):
            raise InputError(f"subject {subject[:70]!r} must be 1 to 64 printable ASCII characters")
        if not re.match(NAME, environment):
            raise InputError(
                f"environment {environment[:70]!r} must be a letter or digit followed by up to 63 "
                "letters, digits, dots, dashes and underscores"
            )
        if not 0 < lifetime_s <= _LONGEST_LIFETIME_S:
            raise InputError(f"a token lasts from 1 second to 366 days, not {lifetime_s} seconds")
        claims = {
            "iss": ISSUER,
            "aud": AUDIENCE,
            "sub": subject,
            "env": environment,
            "roles": [role],
            "scope": " ".join(_SCOPES[role]),
            "jti": uuid.uuid4().hex,
            "iat": now_ns // SECOND,
            "exp": now_ns // SECOND + lifetime_s,
        }
        return jwt.encode(claims, self._key, _ALGORITHM)

    def verify(self, token: str, now_ns: int) -> Principal:
        principal, revocation = self._read(token)
        if now_ns >= principal.expires_ns:
            raise _refused("has expired")
        # One system call a request is what lets another process revoke with no delay.
        try:
            os.lstat(revocation)
        except FileNotFoundError:
            return principal
        except OSError as error:
            raise Refusal(
                Code.UNAVAILABLE,
                f"the list of revoked tokens cannot be read ({error.strerror}); "
                "check the node's data directory",
            ) from None
        raise _refused("has been revoked")

    def revoke(self, token: str, now_ns: int) -> None:
        """Refuse this token from now on, in every process. Revoking it again changes nothing."""
        _, revocation = self._read(token)
        try:
            Path(revocation).touch(mode=0o600)
            _sync(self._revoked)
            self._forget_expired(now_ns)
        except OSError as error:
            raise _unusable(self._revoked, error) from None

    def _forget_expired(self, now_ns: int) -> None:
        # The day's grace keeps a clock that is set back from reviving a revoked token.
        for path in self._revoked.iterdir():
            expires_s = path.name.partition("-")[0]
            if expires_s.isdecimal() and int(expires_s) + _DAY_S < now_ns // SECOND:
                path.unlink(missing_ok=True)

    def _decode(self, token: str) -> tuple[Principal, str]:
        """The bearer of a token that we signed, and the file that exists if it is revoked."""
        if not _COMPACT_JWT.fullmatch(token):
            raise _refused("is not a JWT")
        try:
            payload = jwt.decode(
                token,
                self._key.public_key(),
                [_ALGORITHM],
                {"verify_exp": False, "verify_iat": False},  # the caller's clock decides
                audience=AUDIENCE,
                issuer=ISSUER,
            )
            claims = msgspec.convert(payload, _Claims)
        except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
            raise _refused("was not signed with the key in this node's data directory") from None
        except jwt.DecodeError:
            raise _refused("is not a JWT") from None
        except jwt.PyJWTError:
            raise _refused("is not meant for this service") from None
        except msgspec.ValidationError as error:
            raise _refused(f"has a missing or malformed claim ({error})") from None
        scopes = frozenset(claims.scope.split())
        principal = Principal(
            claims.sub, claims.env, claims.roles, scopes, claims.jti, claims.exp * SECOND
        )
        return principal, str(self._revoked / f"{claims.exp}-{claims.jti}")


def _signing_key(path: Path) -> Ed25519PrivateKey:
    if not path.exists():
        _create_key(path)
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise SetupError(
            f"{path} is not an Ed25519 private key. Restore it, or delete it to have a new one "
            "made, which ends every token issued so far"
        )
    return key


def _create_key(path: Path) -> None:
    """Link a finished file into place: nobody reads half a key, and the first of a race wins."""
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # made with mode 0600
        draft.write(pem)
        draft.flush()
        os.fsync(draft.fileno())
        try:
            path.hardlink_to(draft.name)
        except FileExistsError:
            return
    _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _refused(why: str) -> Refusal:
    return Refusal(Code.UNAUTHENTICATED, f"the token {why}; {_CURE}")


def _unusable(folder: Path, error: OSError) -> SetupError:
    return SetupError(
        f"cannot use {folder}: {error.strerror}. Run as the data directory's owner, "
        "or name another with --data"
    )
