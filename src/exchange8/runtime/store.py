"""What a writer needs from storage."""

from collections.abc import Collection, Sequence
from typing import Protocol

from msgspec import Struct

from exchange8.domain.core import Key, Row


class Position(Struct, frozen=True, gc=False):
    """Where a writer stands after a commit."""

    epoch: int = 0
    batch: int = 0
    outbox_seq: int = 0
    audit_seq: int = 0
    audit_hash: bytes = b""


class StoreError(Exception):
    pass


class Fenced(StoreError):
    """Another writer holds the partition. Nothing was written."""


class RowRefused(StoreError):
    """The store would not take a row. Nothing was written."""


class StoreAway(StoreError):
    """The store did not answer. A commit may or may not have happened."""


class Unreadable(StoreAway):
    """It met a damaged part of the disk, and wrote nothing. Other parts may still serve."""


class Store(Protocol):
    """One partition of one authority in one environment."""

    async def take_over(self) -> Position:
        """Raise the epoch, if we are still the holder or the holder's lease has run out.

        A new store inherits the lease of its holder's name, as after a crash. Once it has had an
        epoch it must still have that one, or two namesakes would fence each other for ever.
        """

    async def load(self) -> list[Row]:
        """The resident rows and the live ones."""

    async def fetch(self, keys: Collection[Key]) -> list[Row]:
        """The rows that these distinct keys name. Like `load`, it promises no order."""

    async def commit(self, position: Position, rows: Sequence[Row]) -> None:
        """Write everything or nothing, for the current epoch and next batch; renew the lease."""

    async def close(self) -> None:
        """Give up the lease, so that a successor need not wait for it."""
