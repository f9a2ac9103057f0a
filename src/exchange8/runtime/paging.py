"""Lists page by cursor: the sort key of the last row, which new rows cannot shift."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

from msgspec import Meta, MsgspecError, Struct, json

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.wire import Page

R = TypeVar("R")
V = TypeVar("V")

_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Name = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]


class Window(Struct, frozen=True):
    """Newest first: up to `limit` rows whose (time, name) is below this."""

    limit: int
    before_ns: int = 2**63 - 1
    before_name: str = ""

    @classmethod
    def after(cls, cursor: str | None, limit: int) -> "Window":
        if cursor is None:
            return cls(limit)
        try:
            return cls(limit, *json.decode(urlsafe_b64decode(cursor), type=tuple[_Time, _Name]))
        except (ValueError, MsgspecError):
            raise Refusal(Code.REQUEST_INVALID, "cursor: use next_cursor as it was given") from None

    @property
    def arguments(self) -> tuple[int, str, int]:
        """For the query. It asks for one row more than a page, to learn if there is another."""
        return self.before_ns, self.before_name, self.limit + 1

    def page(
        self, rows: Sequence[R], key: Callable[[R], tuple[int, str]], view: Callable[[R], V]
    ) -> Page[V]:
        more = len(rows) > self.limit
        cursor = (
            urlsafe_b64encode(json.encode(key(rows[self.limit - 1]))).decode() if more else None
        )
        return Page([view(row) for row in rows[: self.limit]], cursor)
