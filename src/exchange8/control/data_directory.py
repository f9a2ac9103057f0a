"""The folder that holds a node's private database and keys, and says where the node is."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import MsgspecError, Struct, json

from exchange8.domain.errors import SetupError


class Whereabouts(Struct):
    """Of the node that last ran here."""

    environment: str
    url: str | None = None


class DataDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()

    @property
    def holder(self) -> str:
        """The same after a crash, so that the restarted node need not wait out its own lease."""
        return f"{socket.gethostname()}:{self.path}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Only one node runs from a data directory. The lock goes with its process."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = (self.path / "node.lock").open("a")
        except OSError as error:
            raise SetupError(
                f"cannot use {self.path}: {error.strerror}; choose another --data"
            ) from None
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(
                    f"a node is already running from {self.path}; stop it, or choose another --data"
                ) from None
            yield

    def announce(self, whereabouts: Whereabouts) -> None:
        draft = self.path / "node.json.new"
        draft.write_bytes(json.encode(whereabouts))
        draft.replace(self.path / "node.json")

    def whereabouts(self) -> Whereabouts | None:
        try:
            return json.decode((self.path / "node.json").read_bytes(), type=Whereabouts)
        except (OSError, MsgspecError):
            return None


class Busy(SetupError):
    """Another process holds the data directory."""
