"""Signing manifests, and checking them with nothing but a public key."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import MsgspecError, json

from exchange8.access.tokens import public_key, signing_key
from exchange8.domain.errors import InputError
from exchange8.domain.manifests import Manifest, Signed, name_of


class Folder:
    """In a data directory: the key, and a copy of each of an environment's manifests."""

    def __init__(self, data: Path, environment: str = "") -> None:
        self.path = data / "manifests"
        self._copies = self.path / environment
        self.key_file = self.path / "key.pem"

    def key(self) -> Ed25519PrivateKey:
        """Made when it is first needed."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        return signing_key(self.key_file, "leaves earlier manifests to the old public key")

    def keep(self, signed: Signed) -> None:
        """After a restore a name can come again, and the lost history's manifest is set aside."""
        self._copies.mkdir(exist_ok=True)
        draft, file = self._copies / "draft", self._copies / f"{content(signed).name}.json"
        with suppress(InputError):
            if (there := read(file)).manifest == signed.manifest:
                return
            file.replace(file.with_suffix(f".{hash_of(there)[:8]}.lost"))
        draft.write_bytes(json.encode(signed) + b"\n")
        draft.replace(file)

    def manifests(self) -> list[Signed]:
        return [read(path) for path in self._copies.glob("M*.json")]


def read(path: Path) -> Signed:
    try:
        content(signed := json.decode(path.read_bytes(), type=Signed))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (MsgspecError, UnicodeError) as error:
        raise InputError(f"{path} is not a signed manifest: {error}") from None
    return signed


def text_of(manifest: Manifest) -> str:
    return json.encode(manifest, order="deterministic").decode()


def content(signed: Signed) -> Manifest:
    return json.decode(signed.manifest, type=Manifest)


def hash_of(signed: Signed) -> str:
    return sha256(signed.manifest.encode()).hexdigest()


def sign(manifest: Manifest, key: Ed25519PrivateKey) -> Signed:
    text = text_of(manifest)
    return Signed(text, public_key(key), key.sign(text.encode()).hex())


def faults(all_signed: Sequence[Signed], trusted: Sequence[str], whole: bool) -> Iterator[str]:
    """Neighbours among them must join up, and if they are the `whole` history, be there."""
    by_name = {content(signed).name: signed for signed in all_signed}
    for signed in all_signed:
        manifest = content(signed)
        name, number, revision = manifest.name, manifest.number, manifest.revision
        if signed.public_key not in trusted:
            yield f"{name} was signed with another key, {signed.public_key[:64]!a}"
        elif not is_genuine(signed):
            yield f"{name} has been changed since it was signed"
        before, link = name_of(number, revision - 1), manifest.supersedes
        if revision == 1:
            before, link = name_of(number - 1, 1), manifest.previous
        if earlier := by_name.get(before):
            if link != hash_of(earlier):
                yield f"{name} does not follow from {before}"
            elif revision == 1 and not _adjoin(content(earlier), manifest):
                yield f"{name} overlaps {before}, or leaves a gap after it (invariant 9)"
        elif whole and link:
            yield f"{before} is missing, and {name} follows from it"


def is_genuine(signed: Signed) -> bool:
    """Whether the key that it names signed it. Whose key that is, the caller must judge."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signed.public_key))
        key.verify(bytes.fromhex(signed.signature), signed.manifest.encode())
    except (InvalidSignature, ValueError):
        return False
    return True


def _adjoin(earlier: Manifest, later: Manifest) -> bool:
    ends = {stream.name: stream.through for stream in earlier.streams}
    return earlier.cutoff == later.since and all(
        stream.after == ends.get(stream.name, 0) for stream in later.streams
    )
