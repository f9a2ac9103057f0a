"""How clients reach the private server, wherever its folder is."""

import hashlib
import os
import re
import socket
import stat
import struct
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from exchange8.domain.errors import SetupError

PORT = 5432  # only a part of the socket's name
SOCKET_NAME = f".s.PGSQL.{PORT}"

# macOS allows 103 bytes, Linux 107. Clients give a meaning to commas and colons in a host, and
# asyncpg takes one that holds ".s.PGSQL." for the socket itself.
_USABLE_ADDRESS = re.compile(r"[\w./-]{1,103}", re.ASCII)
_PROTOCOL_3 = 3 << 16
_CANNOT_CONNECT_NOW = b"\0C57P03\0"


class ServerSocket:
    """The socket in `folder`, reached through a short link if that path is long or unusual.

    The socket itself stays beside the data, so a cleaner of /tmp can only take the link, which
    is made again on the next use.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._link: Path | None = None
        address = str(folder / SOCKET_NAME)
        if not _USABLE_ADDRESS.fullmatch(address) or ".s.PGSQL." in str(folder):
            # Not TMPDIR: it may be long too, and differs between processes.
            digest = hashlib.sha256(bytes(folder)).hexdigest()[:32]
            self._link = Path(f"/tmp/exchange8-{os.geteuid()}", digest)

    def url(self, user: str, database: str) -> str:
        """A DSN that spells out what a client would otherwise take from PG* variables."""
        options = {
            "host": self._host(),
            "port": PORT,
            "sslmode": "disable",
            "target_session_attrs": "any",
        }
        path = quote(database, safe="")
        return f"postgresql://{quote(user, safe='')}@/{path}?{urlencode(options, safe='/')}"

    def accepts(self) -> bool:
        """Log in and out. A server listens, and refuses, while it recovers or shuts down."""
        login = b"user\0postgres\0database\0postgres\0\0"
        startup = struct.pack("!II", 8 + len(login), _PROTOCOL_3) + login
        terminate = struct.pack("!cI", b"X", 4)
        try:
            with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as replies:
                client.settimeout(5)
                client.connect(str(self._host() / SOCKET_NAME))
                client.sendall(startup + terminate)
                reply = replies.read(4096)
        except OSError:
            return False
        # Any other refusal, such as too many clients, comes from a server that is up.
        return bool(reply) and _CANNOT_CONNECT_NOW not in reply

    def remove_link(self) -> None:
        if self._link is not None:
            self._host().unlink(missing_ok=True)

    def _host(self) -> Path:
        if self._link is None:
            return self._folder
        links = self._link.parent
        links.mkdir(mode=0o700, exist_ok=True)
        found = links.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
            raise SetupError(
                f"{links} is not a private folder of this user, so the database cannot be reached "
                "safely through it. Remove it, or use a data directory with a short, plain path."
            )
        with suppress(FileExistsError):
            self._link.symlink_to(self._folder)
        return self._link
