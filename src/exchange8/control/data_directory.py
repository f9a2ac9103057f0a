"""The folder that holds a node's private database and keys, and says where the node is."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import MsgspecError, Struct, json

from exchange8.domain.errors import InputError, SetupError


class Whereabouts(Struct):
    """Of the node that last ran here."""

    environment: str
    url: str | None = None  # while it is serving


class DataDirectory:
    def __init__(self, path: Path) -> None:
        try:
            self.path = path.expanduser().resolve()
        except RuntimeError as error:  # a `~` with no home behind it, or a loop of links
            raise InputError(f"cannot use {path} as the data directory: {error}") from None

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
            raise self._unusable(error) from None
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(
                    f"a node is already running from {self.path}; stop it, or choose another --data"
                ) from None
            yield

    @contextmanager
    def announcing(self, whereabouts: Whereabouts) -> Iterator[None]:
        """The URL counts only while this holds the file's lock.

        A crashed node's port may pass to another program, which must not be sent our tokens.
        """
        draft = self.path / "node.json.new"
        with draft.open("wb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.encode(whereabouts))
            draft.replace(self.path / "node.json")
            yield

    def whereabouts(self) -> Whereabouts | None:
        try:
            with (self.path / "node.json").open("rb") as file:
                found = json.decode(file.read(), type=Whereabouts)
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return found
                return Whereabouts(found.environment)
        except (FileNotFoundError, MsgspecError):
            return None
        except OSError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> SetupError:
        return SetupError(f"cannot use {self.path}: {error.strerror}; choose another --data")


class Busy(SetupError):
    """Another process holds the data directory."""
