"""The parts of a node that requests reach."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct, field

from exchange8.access.oidc import OidcIssuer
from exchange8.access.policy import Action, Policy
from exchange8.access.revocations import Revocations
from exchange8.access.tokens import Issuer, Principal
from exchange8.broker.core.broker import Input as BrokerInput
from exchange8.broker.directory import Directory
from exchange8.clearing.office import Office
from exchange8.console.sessions import Passes
from exchange8.control.audit_chains import CONTROL
from exchange8.control.journal import Journal
from exchange8.control.policies import Policies
from exchange8.control.tenancies import Tenancies
from exchange8.domain.accounts import Grant
from exchange8.domain.environments import Tenancy
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.reference import Reference
from exchange8.domain.restoration import Restoration
from exchange8.domain.settlement import ProviderRole
from exchange8.domain.wire_admin import Reloaded
from exchange8.domain.wire_clearing import DayRun
from exchange8.domain.wire_imports import ReferenceImport, ReferenceImported
from exchange8.events.bus.service import Bus
from exchange8.events.outboxes import Outboxes
from exchange8.events.streams import Streams
from exchange8.evidence.retention import Retention
from exchange8.feeds.receiver import FeedStatus
from exchange8.fix.events import LinkEvent, SessionCommand
from exchange8.fix.settings import Settings
from exchange8.marketdata.pipeline import Pipeline
from exchange8.matcher.core.matcher import Input as MatcherInput
from exchange8.peers.member import Member
from exchange8.peers.mesh import Mesh
from exchange8.recon import flight
from exchange8.recon.reconciler import Reconciler
from exchange8.router.core.router import Input
from exchange8.runtime.database import Reader
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.metrics import Metrics
from exchange8.runtime.service import WriterService
from exchange8.views.notices.service import Notices
from exchange8.views.portfolio.reading import Portfolios
from exchange8.views.service import Views

CLEARING = "clearing/0"  # its one writer

In = TypeVar("In")
RouterInput = Input | LinkEvent | SessionCommand


class QuoteSource(Protocol):
    async def run(self) -> None: ...

    def status(self) -> FeedStatus: ...


class Authority(Struct, Generic[In]):
    """One writer: an authority, or one shard or partition of it."""

    schema: str
    writer: WriterService[In]
    reader: Reader
    links: SocketLinks
    partition: int = 0

    @property
    def name(self) -> str:
        return writer_name(self.schema, self.partition)

    @property
    def source(self) -> str:
        """The name of its outbox, such as `sor/0`."""
        return f"{self.schema}/{self.partition}"

    @property
    def trouble(self) -> str:
        """Empty while it runs, here or on a node that we can reach."""
        return "" if self.writer.writer.standing else self.writer.trouble or "stopped"

    @property
    def restoration(self) -> Restoration:
        writer = self.writer.writer
        return (writer.standing or writer).restoration


def writer_name(schema: str, partition: int) -> str:
    return f"{schema}/{partition}" if partition else schema


class ClearingParts(NamedTuple):
    office: Office
    end_day: Callable[[date | None, Grant, float], Awaitable[DayRun]]
    addresses: Mapping[ProviderRole, str]


class Backend(Struct, kw_only=True):
    """One environment's. A reload replaces the first three."""

    reference: Reference
    settings: Mapping[str, Settings]  # by session
    feeds: Sequence[QuoteSource] = ()
    # By shard, with those that are no longer on the map and still have their orders or accounts.
    routers: list[Authority[RouterInput]]
    brokers: list[Authority[BrokerInput]] = []
    directory: Directory | None = None  # of the broker's shards
    authorities: list[Authority[Any]]  # the routers come first, and the matcher's last
    clearing: ClearingParts | None = None
    partitions: list[Authority[MatcherInput]] = []  # the matcher's
    reconciling: Reconciler | None = None  # once the authorities are all there
    bus: Bus | None = None  # likewise
    notices: Notices | None = None  # likewise
    retention: Retention | None = None  # likewise
    member: Member
    board: QuoteBoard
    metrics: Metrics
    tenancy: Tenancy
    control: Reader
    feed_reader: Reader
    pipeline: Pipeline
    journal: Journal
    outboxes: Outboxes
    streams: Streams
    views: Views
    portfolios: Portfolios | None = None  # if there is a broker
    policy: Policies
    clock: Callable[[], int]
    drained: Callable[[], Awaitable[None]]  # as `landed`, but of running writers only
    reload: Callable[[str], Awaitable[Reloaded]]  # given who asks
    import_reference: Callable[[ReferenceImport, str], Awaitable[ReferenceImported]]

    async def landed(self) -> None:
        """Until no order, trade, withdrawal or settlement is on its way, or else a refusal."""
        await flight.landed(self.readers, self.drained)

    @property
    def router(self) -> WriterService[RouterInput]:
        """The first shard. Its node does whatever only one node may."""
        return self.routers[0].writer

    @property
    def reader(self) -> Reader:
        """Of the router's schema, which has every shard's rows."""
        return self.routers[0].reader

    @property
    def broker(self) -> Authority[BrokerInput] | None:
        return self.brokers[0] if self.brokers else None

    @property
    def readers(self) -> dict[str, Reader]:
        """By schema."""
        return {each.schema: each.reader for each in self.authorities}

    @property
    def journal_readers(self) -> dict[str, Reader]:
        """Of each schema that has an audit journal."""
        return {CONTROL: self.control, **self.readers}

    @property
    def trouble(self) -> str:
        """Why orders sent to this node would not trade."""
        return "; ".join(dict.fromkeys(filter(None, (a.trouble for a in self.essential))))

    @property
    def usual_batch(self) -> float:
        """The largest of those that an order waits for."""
        shards = self.authorities[: len(self.routers) + len(self.brokers)]
        writers = [each.writer.writer for each in shards]
        return max(writer.usual_batch if writer.active else 0 for writer in writers)

    @property
    def waiting_work(self) -> int:
        return self.tenancy.waiting_work(self.reference.config.limits.waiting_work)

    @property
    def halt(self) -> Restoration | None:
        """The restore, if any writer is still halted by one."""
        each = (authority.restoration for authority in self.authorities)
        return next((restoration for restoration in each if restoration.halted), None)

    @property
    def reconciler(self) -> Reconciler:
        assert self.reconciling
        return self.reconciling

    @property
    def essential(self) -> list[Authority[Any]]:
        """A node trades on without a partition of the home book, as it does without a venue."""
        return self.authorities[: len(self.authorities) - len(self.partitions)]


class Hosting(Protocol):
    tenancies: Tenancies
    known: dict[str, Tenancy]  # as last read
    backends: dict[str, Backend]  # of those that are running

    async def refresh(self) -> dict[str, tuple[Tenancy, datetime]]: ...

    async def settled(self, *names: str) -> None: ...

    async def named_in(self, config_file: str) -> str: ...

    def trouble(self, name: str) -> str: ...


class Deployment(Struct, kw_only=True):
    """What a node's environments share."""

    home: Backend
    hosting: Hosting
    mesh: Mesh
    issuer: Issuer | OidcIssuer
    revocations: Revocations
    exposed: bool  # whether the API listens beyond loopback
    policy: Policy  # the seeded set alone, which judges who may manage environments
    links: Passes = field(default_factory=Passes)  # that sign in to the console
    sessions: Passes = field(default_factory=Passes)

    def reaches(self, principal: Principal, action: Action, environment: str) -> bool:
        tenancy = self.hosting.known.get(environment)
        # Verdicts are kept, so a name that a caller made up must not become a key.
        place = (environment, tenancy.organisation) if tenancy else ("", "")
        return self.policy.grant(principal, action, *place) is not None
