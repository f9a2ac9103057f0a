"""A provider that is sent CSV files. Its word comes back in statements, which are imported.

A transfer job may take a file from `out` at any moment, so that folder proves nothing. A parcel
is staged, then recorded in `sent`, and only then renamed into `out`:

    not recorded              its sender may only have stalled, so a look-up records it as void
    recorded, empty           it is void and can never leave, so its requests may go in another
    recorded, still staged    whoever finds it so does the rename, which can succeed only once
    recorded, not staged      it has left

A record is made by `link` or with O_EXCL, and neither replaces one. So when two nodes race, the
folder decides. NFS can report a failure for a call that succeeded, so both then read the record.

Only the folder that a parcel was meant for can say all that, so the parcel is named after it.
"""

import asyncio
import csv
import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from secrets import token_hex
from typing import TypeVar

from exchange8.clearing.agent import Unclear
from exchange8.domain.errors import SetupError
from exchange8.domain.settlement import Evidence, Holding, ProviderRole, Status
from exchange8.domain.wire_clearing import RequestView
from exchange8.feeds.cells import as_text
from exchange8.runtime.files import appearing_whole, sync_folder

T = TypeVar("T")


class FileProvider:
    source = "files"

    def __init__(self, role: ProviderRole, folder: Path) -> None:
        self._role = role
        self._staged, self._sent, self._out = (folder / name for name in ("staged", "sent", "out"))
        self.address = str(self._out)
        try:
            for each in self._staged, self._sent, self._out:
                each.mkdir(parents=True, exist_ok=True)
            self.mark = f"_{_name_of(folder)}"
        except OSError as error:
            raise SetupError(f"cannot use {folder} for the {role}: {error.strerror}") from None

    async def send(self, parcel: str, requests: Sequence[RequestView]) -> list[Evidence]:
        await _on_disk(lambda: self._post(self._name(parcel), _as_csv(requests)))
        return await self.look_up(parcel, [each.request_id for each in requests])

    async def look_up(self, parcel: str, request_ids: Sequence[str]) -> list[Evidence]:
        files = await _on_disk(lambda: self._find(self._name(parcel), set(request_ids)))
        return [
            Evidence(each, Status.PENDING, reference=files[each])
            for each in request_ids
            if each in files
        ]

    async def holdings(self, day: date) -> list[Holding] | None:
        return None

    def _name(self, parcel: str) -> str:
        return f"{self._role}-{parcel}.csv"

    def _find(self, name: str, wanted: set[str]) -> dict[str, str]:
        """The file that each left in. After a restore, that may be another parcel's."""
        with suppress(FileExistsError):
            (self._sent / name).touch(exist_ok=False)
        self._finish(name)
        found = dict.fromkeys(wanted & self._listed(name), name)
        for other in self._sent.iterdir() if len(found) < len(wanted) else ():
            if other.match(self._name("*")) and (its := wanted & self._listed(other.name)):
                self._finish(other.name)
                found |= dict.fromkeys(its, other.name)
        return found

    def _listed(self, name: str) -> set[str]:
        lines = (self._sent / name).read_text("utf-8", "replace").splitlines()
        return {line.partition(",")[0] for line in lines}

    def _post(self, name: str, content: bytes) -> None:
        """The agent gives a name to one sender, so nobody else writes these files."""
        if (self._sent / name).exists():
            return
        record = self._staged / f"{name}.record"
        _write(self._staged / name, content)
        _write(record, content)
        sync_folder(self._staged)
        with suppress(FileExistsError, FileNotFoundError):  # it was made void, and cleared away
            os.link(record, self._sent / name)

    def _finish(self, name: str) -> None:
        """Do as its record says. Another node may be doing the same."""
        staged, void = self._staged / name, not self._listed(name)
        sync_folder(self._sent)  # whoever made the record may not have got so far
        (self._staged / f"{name}.record").unlink(missing_ok=True)
        if void:
            staged.unlink(missing_ok=True)
            return
        try:
            staged.rename(self._out / name)
        except FileNotFoundError:
            self._staged.stat()  # a folder that has gone does not show that the file has left
            if staged.exists():
                raise
        else:
            sync_folder(self._out)
            sync_folder(self._staged)


def _name_of(folder: Path) -> str:
    if not (file := folder / "name").exists():
        with suppress(FileExistsError), appearing_whole(file, overwrite=False) as draft:
            draft.write(token_hex(4).encode())
    return file.read_text().strip()


async def _on_disk(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        raise Unclear(f"cannot use {error.filename or 'its folder'}: {error.strerror}") from None


def _as_csv(requests: Sequence[RequestView]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(RequestView.__struct_fields__)
    for each in requests:
        names = each.request_id, each.counterparty, each.symbol or "", each.currency
        writer.writerow([*map(as_text, names), each.quantity, each.amount, each.settle_on])
    return text.getvalue().encode()


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
