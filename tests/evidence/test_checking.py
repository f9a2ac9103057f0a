import os
from hashlib import sha256
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import json

from exchange8.access.tokens import public_key
from exchange8.domain.errors import InputError
from exchange8.domain.manifests import Signed
from exchange8.domain.units import EPOCH
from exchange8.domain.wire_evidence import Asked, EvidenceManifest, FileDigest
from exchange8.evidence.checking import check

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
ROWS = b"order_id\r\nA1\r\n"


def manifest(content=ROWS, key=KEY):
    files = [FileDigest("orders.csv", len(content), sha256(content).hexdigest(), 1)]
    asked = Asked(None, None, EPOCH, EPOCH)
    text = json.encode(EvidenceManifest("evidence", 1, "paper", asked, EPOCH, 1, [], 0, files))
    return json.encode(Signed(text.decode(), public_key(key), key.sign(text).hex()))


def zipped(folder, *files):
    with ZipFile(path := folder / "evidence.zip", "w", ZIP_DEFLATED) as out:
        for name, content in files:
            out.writestr(name, content)
    return path


def faults(path):
    return check(path, [public_key(KEY)])[2]


SIGNED, ORDERS = ("manifest.json", manifest()), ("orders.csv", ROWS)
FORGED = manifest(b"", Ed25519PrivateKey.from_private_bytes(bytes(range(32))))


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("files", "why"),
    [
        ([SIGNED], "is missing"),
        ([SIGNED, ("orders.csv", ROWS + b"A2")], "has been changed"),
        ([SIGNED, ORDERS, ("more.csv", b"")], "not in the manifest"),
        ([SIGNED, ("orders.csv", b""), ORDERS], "there twice"),
        (
            [("manifest.json", manifest().replace(b"paper", b"other")), ORDERS],
            "since it was signed",
        ),
        ([("manifest.json", FORGED), ("orders.csv", b"")], "another key"),
    ],
)
def test_each_way_of_changing_an_export_is_named(tmp_path, files, why):
    (fault,) = faults(zipped(tmp_path, *files))
    assert why in fault


def test_a_zip_with_any_byte_changed_or_cut_is_refused_or_holds_the_same_files(tmp_path):
    whole = (path := zipped(tmp_path, SIGNED, ORDERS)).read_bytes()
    assert faults(path) == []
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 0x0F]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            try:
                if not faults(path):
                    with ZipFile(path) as files:
                        assert files.read("orders.csv") == ROWS
            except InputError:
                continue


def test_what_is_no_export_is_told_so(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, why in (
        (tmp_path, "has no manifest.json"),
        (tmp_path / "absent", "cannot read"),
        (tmp_path / "pipe", "not a regular file"),
        (zipped(tmp_path, ("manifest.json", b"[")), "cannot be read"),
    ):
        with pytest.raises(InputError, match=why):
            faults(path)
