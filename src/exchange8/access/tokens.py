"""What a token says, and the built-in issuer: Ed25519 JWTs with a key in the data directory."""

import os
import re
import tempfile
import uuid
from base64 import urlsafe_b64encode
from enum import StrEnum
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Annotated

import jwt
import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.types import Options
from msgspec import Meta, Struct, field

from exchange8.domain.config_sections import NAME, Name
from exchange8.domain.errors import Code, InputError, Refusal, SetupError
from exchange8.domain.orders import Word
from exchange8.domain.units import MILLISECOND, SECOND
from exchange8.runtime.files import sync_folder

ISSUER = AUDIENCE = "exchange8"
KEY_FILE = "issuer/key.pem"  # in the data directory
DEFAULT_LIFETIME_S = 8 * 3600
LONGEST_LIFETIME_S = 366 * 24 * 3600
REMEMBERED_TOKENS = 4096
COMPACT_JWT = re.compile(r"[A-Za-z0-9_.-]{1,8192}")
# A signature is checked once, and the dates at every use, by the node's own clock.
SIGNATURE_ONLY = Options(verify_exp=False, verify_nbf=False, verify_iat=False, verify_jti=False)

Seconds = Annotated[float, Meta(ge=0, le=2**33)]

_ALGORITHM = "EdDSA"


class Role(StrEnum):
    ADMIN = "admin"
    TRADER = "trader"
    GATEWAY = "gateway"
    OPERATIONS = "operations"
    COMPLIANCE = "compliance"
    VIEWER = "viewer"


class Reach(StrEnum):
    """What an administrator administers."""

    ENVIRONMENT = "environment"
    ORGANISATION = "organisation"
    SYSTEM = "system"


_WIDER = {Reach.ORGANISATION: "sentin8:org:admin", Reach.SYSTEM: "sentin8:sys:admin"}
_READS = (
    "exchange8:routing:read",
    "exchange8:quotes:read",
    "exchange8:breaks:read",
    "exchange8:sor:admin:read",
    "exchange8:metrics:read",
    "exchange8:accounts:read",
)
_SCOPES = {
    Role.ADMIN: ("sentin8:env:admin",),
    Role.TRADER: ("exchange8:quotes:read", "exchange8:orders:write"),
    Role.GATEWAY: (
        "exchange8:routing:read",
        "exchange8:routing:write",
        "exchange8:quotes:read",
        "exchange8:quotes:write",
    ),
    Role.OPERATIONS: (*_READS, "exchange8:sor:operate", "exchange8:accounts:write"),
    Role.COMPLIANCE: _READS,
    Role.VIEWER: _READS,
}


class Principal(Struct, frozen=True, cache_hash=True):
    """What a verified token says of its bearer. Only the policy decides what that permits."""

    subject: str
    environment: str
    roles: frozenset[str]
    scopes: frozenset[str]
    token_id: str
    expires_ns: int
    organisation: str = ""
    service: bool = False  # a program, which beyond loopback must hold a certificate
    certificate: str = ""  # the thumbprint of the only one that it works with
    issued_ns: int = 0  # the earliest that it can have been, given the issuer's clock
    starts_ns: int = 0


class Confirmation(Struct, frozen=True, forbid_unknown_fields=True):
    """A token that is bound in a way that we cannot check must not pass as an unbound one."""

    certificate: Annotated[str, Meta(min_length=1)] = field(name="x5t#S256")


class _Claims(Struct, frozen=True):
    sub: Word
    env: Name
    roles: frozenset[str]
    scope: str
    jti: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
    iat: Seconds
    exp: int
    nbf: Seconds = 0
    org: Name | None = None
    service: bool = False
    cnf: Confirmation | None = None


class ForeignToken(Refusal):
    """It was signed with another key than ours, if at all."""


class Issuer:
    """Issues and verifies tokens. Any number of processes may share one directory."""

    url = None  # only an OIDC issuer has one

    def __init__(self, data: Path) -> None:
        file = data.absolute() / KEY_FILE
        folder = file.parent
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._key = signing_key(file, "ends every token issued so far")
        except OSError as error:
            raise SetupError(
                f"cannot use {folder}: {error.strerror}. Run as the data directory's owner, "
                "or name another with --data"
            ) from None
        self.public_key = public_key(self._key)
        self._read = lru_cache(REMEMBERED_TOKENS)(self._decode)

    def issue(
        self,
        role: Role,
        subject: str,
        environment: str,
        now_ns: int,
        lifetime_s: int = DEFAULT_LIFETIME_S,
        reach: Reach = Reach.ENVIRONMENT,
        organisation: str | None = None,
        certificate: bytes | None = None,
        service: bool = False,
    ) -> str:
        """With a certificate, in DER, it works only over a connection that presents that one."""
        if reach is not Reach.ENVIRONMENT and role is not Role.ADMIN:
            raise InputError("only the role admin can reach beyond its environment")
        if (reach is Reach.ORGANISATION) != bool(organisation and re.match(NAME, organisation)):
            raise InputError("an organisation's administrator, and nobody else, needs its name")
        if not (0 < len(subject) <= 64 and subject.isascii() and subject.isprintable()):
            raise InputError(f"subject {subject[:70]!r} must be 1 to 64 printable ASCII characters")
        if not re.match(NAME, environment):
            raise InputError(
                f"environment {environment[:70]!r} must be a letter or digit followed by up to 63 "
                "letters, digits, dots, dashes and underscores"
            )
        if not 0 < lifetime_s <= LONGEST_LIFETIME_S:
            raise InputError(f"a token lasts from 1 second to 366 days, not {lifetime_s} seconds")
        claims: dict[str, object] = {
            "iss": ISSUER,
            "aud": AUDIENCE,
            "sub": subject,
            "env": environment,
            "roles": [role],
            "scope": " ".join(scopes_of(role, reach)),
            "jti": uuid.uuid4().hex,
            # Fine enough that a subject's new token is not caught by the revocation before it.
            "iat": now_ns // MILLISECOND / 1000,
            "exp": now_ns // SECOND + lifetime_s,
        }
        if organisation:
            claims["org"] = organisation
        if service:
            claims["service"] = True
        if certificate:
            claims["cnf"] = {"x5t#S256": thumbprint(certificate)}
        return jwt.encode(claims, self._key, _ALGORITHM)

    async def bearer(self, token: str) -> Principal:
        """Of a token that we signed. Its dates are for the caller to check."""
        return self._read(token)

    def verify(self, token: str, now_ns: int) -> Principal:
        return in_date(self._read(token), now_ns, None)

    def _decode(self, token: str) -> Principal:
        if not COMPACT_JWT.fullmatch(token):
            raise unauthenticated("is not a JWT")
        try:
            key, algorithms = self._key.public_key(), [_ALGORITHM]
            payload = jwt.decode(
                token, key, algorithms, SIGNATURE_ONLY, audience=AUDIENCE, issuer=ISSUER
            )
            claims = msgspec.convert(payload, _Claims)
        except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
            why = "was not signed with the key in this node's data directory"
            raise ForeignToken(Code.UNAUTHENTICATED, unauthenticated(why).detail) from None
        except jwt.DecodeError:
            raise unauthenticated("is not a JWT") from None
        except jwt.PyJWTError:
            raise unauthenticated("is not meant for this service") from None
        except msgspec.ValidationError as error:
            raise unauthenticated(f"has a missing or malformed claim ({error})") from None
        return Principal(
            claims.sub,
            claims.env,
            claims.roles,
            frozenset(claims.scope.split()),
            claims.jti,
            claims.exp * SECOND,
            claims.org or "",
            service=claims.service or Role.GATEWAY in claims.roles,
            certificate=claims.cnf.certificate if claims.cnf else "",
            issued_ns=in_ns(claims.iat),
            starts_ns=in_ns(claims.nbf),
        )


def scopes_of(role: Role, reach: Reach) -> tuple[str, ...]:
    return (_WIDER[reach],) if reach in _WIDER else _SCOPES[role]


def in_date(principal: Principal, now_ns: int, issuer_url: str | None) -> Principal:
    if now_ns >= principal.expires_ns:
        raise unauthenticated("has expired", issuer_url)
    if now_ns < principal.starts_ns:
        raise unauthenticated("is not valid yet by this node's clock", issuer_url)
    return principal


def in_ns(seconds: float) -> int:
    return round(seconds * 1000) * MILLISECOND


def thumbprint(certificate: bytes) -> str:
    """Of one in DER, as RFC 8705 spells it."""
    return urlsafe_b64encode(sha256(certificate).digest()).rstrip(b"=").decode()


def unauthenticated(why: str, issuer_url: str | None = None) -> Refusal:
    return Refusal(Code.UNAUTHENTICATED, f"the token {why}; {how_to_get_one(issuer_url)}")


def how_to_get_one(issuer_url: str | None) -> str:
    return f"get one from {issuer_url}" if issuer_url else "get a new one with `exchange8 token`"


def signing_key(path: Path, loss: str) -> Ed25519PrivateKey:
    if not path.exists():
        _create_key(path)
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise SetupError(
            f"{path} is not an Ed25519 private key. Restore it, or delete it to have a new one "
            f"made, which {loss}"
        )
    return key


def public_key(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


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
    sync_folder(path.parent)
