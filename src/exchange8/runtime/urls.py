"""Database URLs, checked before the driver sees them.

An unescaped @ or / in a password makes the driver take a piece of it for the host or the port,
look that up, and quote it in its error. No message here quotes the URL.
"""

import re
from urllib.parse import parse_qsl, unquote

from exchange8.domain.errors import InputError
from exchange8.runtime.migrate import Login

_HOST = r"(?:[\w.%-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?"
_PAIR = r"\w+=[^@#&]*"
_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<user>[^][@/?#:]*)(?::(?P<password>[^][@/?#]*))?@)?"
    rf"(?P<host>{_HOST}(?:,{_HOST})*)?(?:/(?P<dbname>[^@/?#]*))?(?:\?({_PAIR}(?:&{_PAIR})*))?"
)


class DatabaseUrl:
    def __init__(self, text: str, source: str) -> None:
        """`source` says where it was given, such as the name of a variable."""
        found = _URL.fullmatch(text) if text.isascii() and text.isprintable() else None
        if not found or any(int(n) > 65535 for n in re.findall(r":(\d+)", found["host"] or "")):
            raise InputError(
                f"{source} must look like postgresql://USER:PASSWORD@HOST:PORT/NAME. Within a "
                "part, percent-encode @ / ? # [ ] and all that is not ASCII: @ is %40"
            )
        self.text = text
        self.source = source
        self._parts = dict(parse_qsl(found.groups()[-1] or ""))
        self._parts |= {name: unquote(part) for name, part in found.groupdict().items() if part}

    @property
    def server(self) -> str:
        """The host and port as they are written. Two names for one machine count as two."""
        host = self._parts.get("host", "").lower()
        return host if re.search(r":\d+\Z", host) else f"{host}:{self._parts.get('port', 5432)}"

    @property
    def login(self) -> Login:
        parts = self._parts
        if not ("user" in parts and "dbname" in parts):
            raise InputError(f"{self.source} must name a user and a database")
        return Login(parts["dbname"], parts["user"], parts.get("password"))
