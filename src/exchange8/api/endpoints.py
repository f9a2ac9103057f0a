"""What an endpoint is. One table of them drives the handlers, the policy and OpenAPI."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any, Protocol

from msgspec import Meta, Struct

from exchange8.access.policy import Action, Policy
from exchange8.access.tokens import Issuer
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.wire_admin import Reloaded
from exchange8.feeds.receiver import FeedStatus
from exchange8.fix.events import LinkEvent, SessionCommand
from exchange8.fix.settings import Settings
from exchange8.router.core.reference import Reference
from exchange8.router.core.router import Input
from exchange8.runtime.database import Reader
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.metrics import Metrics
from exchange8.runtime.paging import Window
from exchange8.runtime.service import WriterService

_USUAL_PAGE_ROWS = 100


class QuoteSource(Protocol):
    async def run(self) -> None: ...

    def status(self) -> FeedStatus: ...


class Backend(Struct, kw_only=True):
    """The parts of a node that requests reach. A reload replaces the first three."""

    reference: Reference
    settings: Mapping[str, Settings]  # by session
    feeds: Sequence[QuoteSource] = ()
    router: WriterService[Input | LinkEvent | SessionCommand]
    reader: Reader
    board: QuoteBoard
    links: SocketLinks
    metrics: Metrics
    issuer: Issuer
    policy: Policy
    clock: Callable[[], int]
    reload: Callable[[str], Awaitable[Reloaded]]  # given who asks


class Parameters(Struct, kw_only=True, forbid_unknown_fields=True):
    """A request's path and query parameters."""


class Paged(Parameters):
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None


class Call(Struct):
    """A request that has been authorised, and whose parameters and body are valid."""

    backend: Backend
    actor: str
    parameters: Any
    body: Any

    @property
    def window(self) -> Window:
        return Window.after(self.parameters.cursor, self.limit)

    @property
    def limit(self) -> int:
        most = self.backend.reference.config.limits.page_rows
        limit: int = self.parameters.limit or min(_USUAL_PAGE_ROWS, most)
        if limit > most:
            raise Refusal(
                Code.REQUEST_INVALID, f"limit: a page has at most {most} rows (page_rows)"
            )
        return limit


class Endpoint(Struct, frozen=True):
    method: str
    path: str
    action: Action | None  # None is open to all
    handler: Callable[[Call], Awaitable[object]]  # its docstring is the endpoint's summary
    result: Any
    body: Any = None
    parameters: type[Parameters] = Parameters
    status: int = 200
