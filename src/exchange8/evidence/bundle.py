"""What a regulator is sent: a zip of CSV files, with a signed manifest of their hashes.

The orders are chosen once, and each file is then one pass over them, a few at a time. No snapshot
spans the passes. They agree because they all stop at one time, before which nothing more can come.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from hashlib import sha256
from io import BytesIO
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import json

from exchange8.access.tokens import public_key
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.manifests import Signed
from exchange8.domain.units import to_datetime
from exchange8.domain.wire_evidence import MANIFEST, Asked, EvidenceManifest, FileDigest
from exchange8.evidence import selecting
from exchange8.evidence.client_side import ORDER
from exchange8.evidence.kinds import Dossier, Entry, Kind, text
from exchange8.evidence.lineage import KINDS
from exchange8.evidence.missing import ENDED_ROUTES
from exchange8.evidence.routing import ROUTE
from exchange8.evidence.settling import ALLOCATION
from exchange8.evidence.sheets import Sheet, lines_of, readme, sheet_of
from exchange8.exports import csv_cells
from exchange8.exports.encoding import Chunks
from exchange8.exports.scanning import PAGE_ROWS, Selection
from exchange8.exports.tables import Page
from exchange8.runtime.database import Reader

FORMAT = 1
SUMS = "SHA256SUMS"

_BATCH_ORDERS = 50
_BATCH_ROWS = 10_000  # of one kind. With more, its orders are read one at a time
_MOST_ROWS = 250_000  # of one kind, for one order
_IDS_IN_MEMORY_BYTES = 1 << 20

_REFUSALS = Sheet(
    "refusals.csv", "New orders that the broker refused in the window.", selecting.REFUSAL_COLUMNS
)
_PEOPLE = Sheet(
    "people.csv",
    "The holders of those orders' accounts, past and present, as they stood when this was read.",
    [
        text("account", "as in the other files"),
        text("person", "a token, which says nothing of them"),
    ],
)
_HOLDERS = """
    SELECT account, person FROM views.person WHERE account = ANY($1) AND role = 'holder'
    ORDER BY account COLLATE "C", person"""


class _Outlet(BytesIO):
    """It cannot seek, so a zip is written to it as a stream."""

    def tell(self) -> int:
        raise OSError

    def take(self) -> bytes:
        written = self.getvalue()
        self.seek(0)
        self.truncate()
        return written


class Bundle:
    def __init__(
        self,
        readers: Mapping[str, Reader],
        views: Reader,
        selection: Selection,
        before_ns: int,
        key: Ed25519PrivateKey,
    ) -> None:
        self._readers, self._views, self._key = readers, views, key
        self._selection, self._before_ns = selection, before_ns
        self._outlet = _Outlet()
        self._files: list[FileDigest] = []
        self._accounts: set[str] = set()
        self._orders = self._live_routes = 0
        self._latest_ns = selection.since_ns - 1

    async def chunks(self) -> Chunks:
        with SpooledTemporaryFile(_IDS_IN_MEMORY_BYTES) as ids, ZipFile(self._outlet, "w") as out:
            async for page in selecting.orders(self._readers, self._selection, self._before_ns):
                ids.write("".join(f"{name}\n" for name in page).encode())
                self._orders += len(page)
                yield b""
            sheets = [(sheet_of(kind), self._rows(kind, ids)) for kind in KINDS if kind.file]
            sheets += (_REFUSALS, self._refusals()), (_PEOPLE, self._people())
            self._add(out, "README.txt", readme([sheet for sheet, _ in sheets]))
            for sheet, pages in sheets:
                digest, size, rows = sha256(), 0, 0
                with out.open(_entry(sheet.name), "w", force_zip64=True) as file:
                    async for lines, count in _encoded(sheet, pages):
                        digest.update(lines)
                        size, rows = size + file.write(lines), rows + count
                        yield self._outlet.take()
                self._files.append(FileDigest(sheet.name, size, digest.hexdigest(), rows))
            self._add(out, SUMS, "".join(f"{f.sha256}  {f.name}\n" for f in self._files).encode())
            out.writestr(_entry(MANIFEST), json.encode(self._signed()) + b"\n")
        yield self._outlet.take()

    def _add(self, out: ZipFile, name: str, content: bytes) -> None:
        out.writestr(_entry(name), content)
        self._files.append(FileDigest(name, len(content), sha256(content).hexdigest(), None))

    async def _rows(self, kind: Kind, ids: IO[bytes]) -> AsyncGenerator[Page, None]:
        ids.seek(0)
        while batch := [line.decode().rstrip() for line in islice(ids, _BATCH_ORDERS)]:
            async for entries in self._entries(kind, batch):
                lines = self._lines(kind, entries)
                while len(page := list(islice(lines, PAGE_ROWS))) == PAGE_ROWS:
                    yield page
                yield page

    async def _entries(self, kind: Kind, batch: list[str]) -> AsyncIterator[list[Entry]]:
        dossier = Dossier(self._readers, batch, _BATCH_ROWS, self._before_ns)
        entries = await dossier.of(kind)
        if not dossier.overflowed:
            yield entries
            return
        for order_id in batch:
            dossier = Dossier(self._readers, [order_id], _MOST_ROWS, self._before_ns)
            entries = await dossier.of(kind)
            if dossier.overflowed:
                why = f"order {order_id} has over {_MOST_ROWS:,} rows of {min(dossier.overflowed)}"
                raise Refusal(Code.CONFLICT, f"{why}, too many to export; read them with SQL")
            yield entries

    def _lines(self, kind: Kind, entries: list[Entry]) -> Iterator[list[object]]:
        for entry in entries:
            self._latest_ns = max(self._latest_ns, entry.time_ns)
            if kind is ORDER or kind is ROUTE:
                self._accounts.add(entry.cells["account"] or "")
            elif kind is ALLOCATION:
                self._accounts.update(account for account, _ in entry.cells["accounts"])
            self._live_routes += kind is ROUTE and entry.cells["state"] not in ENDED_ROUTES
            yield from lines_of(kind, entry)

    async def _refusals(self) -> AsyncGenerator[Page, None]:
        async for page in selecting.refusals(self._readers, self._selection, self._before_ns):
            self._latest_ns = max([self._latest_ns, *(row[0] for row in page)])
            self._accounts.update(row[1] for row in page)
            yield page

    async def _people(self) -> AsyncGenerator[Page, None]:
        accounts = sorted(self._accounts)
        for at in range(0, len(accounts), PAGE_ROWS):
            async with self._views.snapshot() as database:
                rows = await database.fetch(_HOLDERS, accounts[at : at + PAGE_ROWS])
            yield [tuple(row) for row in rows]

    def _signed(self) -> Signed:
        accounts, symbol, since_ns, until_ns = self._selection
        window = to_datetime(since_ns), to_datetime(until_ns)
        asked = Asked(None if accounts is None else list(accounts), symbol, *window)
        manifest = EvidenceManifest(
            *("evidence", FORMAT, self._views.environment, asked),
            as_of=to_datetime(self._latest_ns + 1000),
            orders=self._orders,
            accounts_with_nothing=sorted(set(accounts or ()) - self._accounts),
            live_routes=self._live_routes,
            files=self._files,
        )
        signed = json.encode(manifest, order="deterministic")
        return Signed(signed.decode(), public_key(self._key), self._key.sign(signed).hex())


async def _encoded(sheet: Sheet, pages: AsyncIterator[Page]) -> AsyncIterator[tuple[bytes, int]]:
    columns = sheet.typed
    yield csv_cells.heading(columns), 0
    async for page in pages:
        yield csv_cells.lines(columns, page), len(page)


def _entry(name: str) -> ZipInfo:
    """Its date is always the first that a zip can have."""
    info = ZipInfo(name)
    info.compress_type, info.external_attr = ZIP_DEFLATED, 0o100600 << 16
    return info
