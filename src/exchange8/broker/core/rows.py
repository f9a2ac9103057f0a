"""The broker's rows."""

from datetime import date
from enum import StrEnum

from msgspec import Struct

from exchange8.domain.accounts import AccountSettings, AccountState, AccountType, Book
from exchange8.domain.client_orders import (
    LIVE_ORDERS,
    OrderEvent,
    OrderState,
    OrderTerms,
    OrderType,
)
from exchange8.domain.corporate_actions import ActionState, ActionTerms
from exchange8.domain.errors import Code
from exchange8.domain.orders import Liquidity
from exchange8.domain.settlement import ObligationSettled
from exchange8.domain.units import NO_PRICE, NO_SHARES, Money, Price, Quantity

NO_MONEY = Money(0)


class Counters(Struct):
    """The broker's one row of running numbers."""

    name: str = "broker"
    last_id: int = 0  # of an order or a correction
    last_set: int = 0
    stops_version: int = 0  # raised by each halt, resumption and kill switch


class Account(Struct):
    account: str
    currency: str
    type: AccountType
    opened_ns: int
    settings: AccountSettings = AccountSettings()
    state: AccountState = AccountState.ACTIVE
    reason: str = ""
    version: int = 0  # at its last change. The account's is the highest of this and its balances'


class Balance(Struct, gc=False):
    account: str
    asset: str
    settled: int = 0
    pending: int = 0
    held: int = 0
    version: int = 0
    # For stock that is short: its shares, the cash that backs them, and how much of that is held.
    short: int = 0
    collateral: Money = NO_MONEY
    pledged: Money = NO_MONEY
    # For a credit account's cash: what it has bought and sold on one day.
    traded: Money = NO_MONEY
    traded_on: date | None = None
    owed: int = 0  # what its unsettled trades are to pay or deliver, which `pending` nets away

    @property
    def total(self) -> int:
        return self.settled + self.pending

    @property
    def available(self) -> int:
        return self.settled + self.pending - self.held

    @property
    def withdrawable(self) -> int:
        """What is yet to come in may fail, and what is to go out is due all the same."""
        return min(self.settled - max(0, self.owed), self.total) - self.held


class HouseBalance(Struct, gc=False):
    account: str
    asset: str
    settled: int = 0
    pending: int = 0


class SetKind(StrEnum):
    TRADE = "trade"
    BUST = "bust"
    CORRECTION = "correction"  # of a trade
    TRANSFER = "transfer"
    OPENING = "opening"
    MANUAL = "manual"
    SETTLEMENT = "settlement"  # of a trade or an entitlement, in its clients' books
    DELIVERY = "delivery"  # what a depository or a bank moved
    ALLOCATION = "allocation"
    SPLIT = "split"
    DIVIDEND = "dividend"


class Posting(Struct, frozen=True, gc=False):
    """One line of a posting set. A positive amount is one that its account gains."""

    set_id: int
    line: int
    lines: int  # how many the set has, so that none can be left out or added later
    account: str
    book: Book
    asset: str
    amount: int
    kind: SetKind
    subject: str
    amends: int | None
    cost: Money | None
    business_date: date
    time_ns: int


class Tariff(Struct, frozen=True, omit_defaults=True, gc=False):
    """The rates that an order starts with, and keeps. Percentages are in units of 10⁻⁸ too."""

    currency: str
    per_share: Price = NO_PRICE
    minimum: Money = NO_MONEY
    tax_percent: int = 0
    commission_tax_percent: int = 0
    margin_percent: int = 0


class Order(Struct):
    order_id: str
    account: str
    key: str
    session: str
    actor: str
    terms: OrderTerms  # as first asked for
    tariff: Tariff
    type: OrderType
    quantity: Quantity
    limit_price: Price
    mark: Price  # the market's price when it was last checked
    created_ns: int
    expires_ns: int | None
    current_key: str  # that of its last accepted replace, or else its own
    version: int = 0
    state: OrderState = OrderState.QUEUED
    reason: str = ""
    filled: Quantity = NO_SHARES
    busted: Quantity = NO_SHARES  # once filled, and never routed again
    held_cash: Money = NO_MONEY
    held_stock: Quantity = NO_SHARES
    open_value: Money = NO_MONEY
    attempt: int = 0  # a good-till order has one route a day
    due_ns: int | None = None  # the open, if it is queued; else when the router's answer is due
    # While a replace or a cancel is pending.
    new_quantity: Quantity | None = None
    new_limit_price: Price | None = None
    replace_key: str | None = None
    cancel_key: str | None = None
    open_breaks: dict[str, str] = {}  # kind, subject
    # How much has settled of what it gave its holders, which is negative for what it took.
    settled_shares: int = 0
    settled_cash: int = 0
    allocations: dict[str, int] = {}  # shares, by account
    router: int = 0  # the shard that has all of its routes, whatever the map becomes

    @property
    def live(self) -> bool:
        return self.state in LIVE_ORDERS

    @property
    def leaves(self) -> Quantity:
        return Quantity(self.quantity - self.filled - self.busted if self.live else 0)


class Version(Struct, frozen=True, gc=False):
    order_id: str
    version: int
    event: OrderEvent
    state: OrderState
    quantity: Quantity
    limit_price: Price
    filled: Quantity
    busted: Quantity
    priority_kept: bool | None
    actor: str
    note: str
    time_ns: int


class Execution(Struct, frozen=True, gc=False):
    """One trade's terms from now on. What is not the client's is the error account's."""

    order_id: str
    attempt: int  # with trade_seq, the router's name for the trade
    trade_seq: int
    revision: int  # 0 for the fill itself
    seq: int  # among all of its order's rows
    kind: SetKind
    exec_id: str  # as the client knows these terms. Empty until it has had a share of the trade
    mic: str
    venue_exec_id: str
    venue_quantity: Quantity
    venue_price: Price
    venue_charge: Price
    liquidity: Liquidity | None
    quantity: Quantity
    price: Price
    limit_price: Price  # the order's, when it traded
    busted: Quantity  # what this row added to the order's busted shares
    set_id: int | None  # the last posting set about this trade
    trade_date: date
    time_ns: int
    trade_version: int  # the router's count of its amendments
    cash: int = 0  # what this row gave the client


class Early(Struct):
    """A settlement that came before its trade."""

    order_id: str
    seq: int
    news: ObligationSettled
    posted: bool = False


class Withdrawn(Struct):
    withdrawal: str  # its posting set
    account: str
    asset: str
    amount: int  # above zero
    time_ns: int
    moved: int = 0  # by the bank or the depository
    open: bool = True


class Action(Struct):
    action: str
    terms: ActionTerms
    currency: str
    new_close: Price  # after a split, and so the price of a part of a share
    state: ActionState = ActionState.ANNOUNCED
    cash: int = 0  # the dividends booked so far, exactly
    through_set: int | None = None  # this shard's last, when it began to book it


class ExDate(Struct):
    """A symbol's latest action to have been booked, and the ex-date of its latest split."""

    symbol: str
    action: str
    ex_date: date
    split_on: date | None = None


class Entitlement(Struct):
    entitlement: str  # action/account
    account: str
    held: int
    set_id: int | None
    paid: bool = False


class ReceiptKind(StrEnum):
    ORDER = "order"
    REPLACE = "replace"
    CANCEL = "cancel"
    TRANSFER = "transfer"
    CORRECTION = "correction"


class Refused(Struct, frozen=True):
    code: Code
    detail: str
    limit: str | None
    value: str | None


class Receipt(Struct):
    """The one answer to a key, with the permission that it was given under."""

    receipt: str  # account/key
    kind: ReceiptKind
    fingerprint: bytes
    request: object
    time_ns: int
    actor: str
    policy_version: str
    config_version: int
    stops_version: int
    account_version: int
    reference_price: Price | None = None
    reference_source: str | None = None
    order_id: str | None = None
    answer: object = None
    refusal: Refused | None = None


class Correction(Struct):
    correction_id: str
    account: str
    counterpart: str
    book: Book
    asset: str
    amount: int
    reason: str
    amends: int | None
    proposed_by: str
    proposed_ns: int
    lapses_ns: int
    decided_by: str | None = None
    set_id: int | None = None


class Stop(Struct, frozen=True):
    """The broker's copy of one of the router's kill switches or halts."""

    kind: str
    scope: str
    active: bool


class LastSale(Struct, frozen=True, gc=False):
    symbol: str
    price: Price
    previous_close: Price  # as it then was. A new close makes this sale history
