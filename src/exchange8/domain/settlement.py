"""What clearing is asked to do, and what it tells the broker."""

from collections.abc import Iterable
from datetime import date
from enum import StrEnum
from hashlib import sha256

from msgspec import Struct, json


class ProviderRole(StrEnum):
    DEPOSITORY = "depository"
    BANK = "bank"


class InstructionState(StrEnum):
    INTENDED = "intended"  # stored, and not yet given to its provider
    SENDING = "sending"  # the provider may or may not have it, so it is looked up
    PENDING = "pending"
    PARTLY_SETTLED = "partly_settled"  # what is left of these two is carried forward
    FAILED = "failed"
    SETTLED = "settled"
    RETURNED = "returned"  # a withdrawal that did not go through in full


class Status(StrEnum):
    """A provider's word on one request. All but the first are its last."""

    PENDING = "pending"
    PARTLY_SETTLED = "partly_settled"
    FAILED = "failed"
    SETTLED = "settled"


class Evidence(Struct, frozen=True):
    """The amounts are all that this request has settled so far, without their signs."""

    request_id: str
    status: Status
    quantity: int = 0
    amount: int = 0
    day: date | None = None  # the day that it is heard, unless the provider says
    reference: str = ""  # the provider's own


class Instruct(Struct, frozen=True):
    """Close a netting, and store the intent to settle it."""

    netting: str
    today: date
    waited: bool = False  # for all that was on its way when this was last asked


class Review(Struct, frozen=True):
    """Carry a fail forward, or open a break if it is overdue."""

    instruction: str
    today: date
    ended: bool  # today is over


class Dispatch(Struct, frozen=True):
    """These requests are about to go, together, under this name. It answers with those that may."""

    request_ids: tuple[str, ...]
    parcel: str
    lost_in: tuple[str, ...]  # for each, the parcel that it was last seen in, or ""


class Heard(Struct, frozen=True):
    provider: ProviderRole
    evidence: Evidence
    source: str  # "http", or the statement that it came in


class ShareOut(Struct, frozen=True):
    """Pass what has settled on to the next page of an instruction's obligations."""

    instruction: str


class Holding(Struct, frozen=True):
    """A line of a statement: what the provider holds for the firm at the end of its day."""

    asset: str
    balance: int


class TakeStatement(Struct, frozen=True):
    """A statement's balances. Its other lines come before it, each as `Heard`."""

    statement: str
    provider: ProviderRole
    date: date
    holdings: tuple[Holding, ...]
    actor: str

    @property
    def series(self) -> str:
        return f"{self.provider}-{self.date}"


def statement_of(
    provider: ProviderRole, day: date, holdings: Iterable[Holding], actor: str
) -> TakeStatement:
    """Named for what it says, so that it is stored once however it was laid out."""
    lines = tuple(sorted(holdings, key=lambda holding: holding.asset))
    name = f"{provider}-{day}-{sha256(json.encode(lines)).hexdigest()[:12]}"
    return TakeStatement(name, provider, day, lines, actor)


class DayStep(StrEnum):
    """What the end of a day does next."""

    EXPIRE = "expire"
    COLLECT = "collect"
    ACTIONS = "actions"
    RECONCILE = "reconcile"
    INSTRUCT = "instruct"
    ISSUE = "issue"  # clients' statements and confirmations
    CLOSED = "closed"


class AdvanceDay(Struct, frozen=True):
    """It only ever moves forward, and answers with the day as it stands."""

    date: date
    step: DayStep
    actor: str
    manifest: str | None = None


class Withdrawal(Struct, frozen=True):
    """From the broker: the firm is to pay or deliver this."""

    withdrawal_id: int  # its posting set
    account: str
    asset: str
    currency: str
    amount: int  # above zero
    asked_ns: int = 0
    shard: int = 0  # the broker's


class ObligationSettled(Struct, frozen=True, gc=False):
    """Of these versions of a trade, `before` parts in `of` had settled, and now `after` have."""

    route_id: str
    trade_seq: int
    first_version: int
    version: int
    before: int
    after: int
    of: int
    symbol: str
    currency: str
    shares: int  # the whole obligation's. Positive is toward the firm
    cash: int
    instruction: str
    date: date


class Moved(Struct, frozen=True):
    """What a provider has newly moved. Positive is toward the firm."""

    instruction: str
    symbol: str | None
    currency: str
    shares: int
    cash: int
    date: date
    rounding: int = 0  # with the last of it: the obligations' cash, less what was instructed
    withdrawal_id: int | None = None
    last: bool = False
    shard: int = 0  # the broker's that posts it: a withdrawal's own, and otherwise the first
