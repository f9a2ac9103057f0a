"""The broker's core: it holds the books, and hands each input to its rule."""

from collections.abc import Iterable
from hashlib import sha256
from typing import get_args

from exchange8.broker.core import control_totals, ids, last_sales
from exchange8.broker.core.accounts import Accounts
from exchange8.broker.core.actions import Actions
from exchange8.broker.core.allocations import Allocations
from exchange8.broker.core.books import Books
from exchange8.broker.core.budgets import Budgets
from exchange8.broker.core.checks import Checks
from exchange8.broker.core.collar import Collars
from exchange8.broker.core.corrections import Corrections, parties
from exchange8.broker.core.entry import Entry
from exchange8.broker.core.executions import Executions
from exchange8.broker.core.imports import Imports
from exchange8.broker.core.orders import Listener, Orders
from exchange8.broker.core.overdrafts import Overdrafts
from exchange8.broker.core.routing import Heard, Routing
from exchange8.broker.core.settlements import Settlements
from exchange8.broker.core.timekeeper import Due, Timekeeper
from exchange8.broker.core.transfers import Transfers
from exchange8.broker.core.turn import BROKER, BreakKind, Turn
from exchange8.domain.accounts import (
    AccountCommand,
    AccountType,
    DecideCorrection,
    Grant,
    Import,
    ProposeCorrection,
    SaveAccount,
    Transfer,
)
from exchange8.domain.broker_news import Budget, Sale
from exchange8.domain.client_orders import (
    Allocate,
    CancelOrder,
    EndDay,
    OrderCommand,
    PlaceOrder,
    ReplaceOrder,
)
from exchange8.domain.core import (
    Break,
    Effects,
    Key,
    Reconfigured,
    Row,
    TookOver,
)
from exchange8.domain.corporate_actions import ActionCommand, Entitle, Pay
from exchange8.domain.deadlines import sooner
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.instruments import Rules
from exchange8.domain.operations import ResolveBreak
from exchange8.domain.parking import park, parked_for, unpark
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.reference import Reference
from exchange8.domain.settlement import Moved, ObligationSettled
from exchange8.domain.wire import Repaired, StopView

Command = OrderCommand | Allocate | EndDay | AccountCommand | ActionCommand | ResolveBreak
Input = Command | Heard | ObligationSettled | Moved | StopView | Budget | Sale | Due | Reconfigured

_HOLDS_MONEY = (BreakKind.UNANSWERED, BreakKind.ROUTE_MISMATCH)
# The constraints that keep an account's name, and a key's answer, to one shard.
_ACROSS_SHARDS = ("in_one_shard", "receipt_pkey")
# What is owed to somebody, and would not be asked for again.
_Owed = ObligationSettled | Moved | Entitle | Pay
_OWED: tuple[type[_Owed], ...] = get_args(_Owed)


class Broker:
    def __init__(
        self,
        reference: Reference,
        board: QuoteBoard,
        listener: Listener = lambda *_: None,
        shard: int = 0,
    ) -> None:
        self.books = books = Books(reference, shard)
        self.orders = orders = Orders(books, listener)
        self._budgets = Budgets(books)
        checks, collars = Checks(books, self._budgets), Collars(books, board)
        self._overdrafts = overdrafts = Overdrafts(books, orders)
        self.entry = Entry(books, orders, checks, collars)
        self._timekeeper = Timekeeper(books, orders, checks, collars)
        self._settlements = settlements = Settlements(books, overdrafts)
        self._routing = Routing(books, orders, Executions(books, orders, overdrafts, settlements))
        self._allocations, self._actions = Allocations(books, checks), Actions(books, overdrafts)
        self._accounts, self._transfers = Accounts(books, overdrafts), Transfers(books)
        self._imports = Imports(books, self._accounts, self._transfers)
        self._corrections = Corrections(books, overdrafts)

    def restore(self, rows: Iterable[Row]) -> None:
        self.books.restore(rows)

    def missing(self, item: Input) -> list[Key]:
        books = self.books
        if isinstance(item, Heard):
            return books.lacks_to_book(ids.order_in(item.route_id))
        if isinstance(item, PlaceOrder):
            account = item.terms.account
            return books.lacks_account(account) + books.lacks_receipt(account, item.key)
        if isinstance(item, ReplaceOrder | CancelOrder):
            keys = books.lacks_order(item.order_id)
            if item.key and (file := books.orders.get(item.order_id)):
                keys += books.lacks_receipt(file.order.account, item.key)
            return keys
        if isinstance(item, ObligationSettled | Moved):
            return self._settlements.missing(item)
        if isinstance(item, Allocate):
            others = (key for name in item.shares for key in books.lacks_account(name))
            return [*books.lacks_order(item.order_id), *others]
        if isinstance(item, ActionCommand):
            return self._actions.missing(item)
        if isinstance(item, ResolveBreak):
            if fact := parked_for(item, books.parked, _OWED):
                return self.missing(fact)
            return (
                books.lacks_order(item.order_id) if item.order_id else [Key("parked", item.subject)]
            )
        return self._missing_accounts(item) if isinstance(item, AccountCommand) else []

    def apply(self, item: Input | TookOver, now_ns: int, out: Effects) -> None:
        turn = Turn(now_ns, out)
        if isinstance(item, Heard):
            turn.cause = item.source
            self._routing.hear(item, turn)
        elif isinstance(item, ObligationSettled):
            self._settlements.on_obligation(item, turn)
        elif isinstance(item, Moved):
            self._settlements.on_moved(item, turn)
        elif isinstance(item, Due):
            if file := self.books.orders.get(item.order_id):
                self._timekeeper.attend(file, turn)
        elif isinstance(item, StopView):
            self._routing.hear_stop(item, turn)
        elif isinstance(item, Budget):
            self._budgets.hear(item, turn)
        elif isinstance(item, Sale):
            last_sales.hear(self.books, item, turn)
        elif isinstance(item, TookOver):
            self._timekeeper.keep_hours(turn)
            control_totals.prove(self.books, self._overdrafts, turn)
            currency = "USD" if self.books.reference.config.market.rules is Rules.US else "CAD"
            grant = Grant(BROKER, "")
            out.later.append(
                SaveAccount(
                    grant, self.books.error_account, currency=currency, type=AccountType.ERROR
                )
            )
        elif isinstance(item, Reconfigured):
            self._timekeeper.keep_hours(turn)
        else:
            try:
                out.reply = self._on_command(item, turn)
            except Refusal as refusal:
                out.reply = refusal

    def set_aside(self, item: Input, why: str, now_ns: int, out: Effects) -> None:
        """A request that failed changed nothing. A fact or a timer is owed another try."""
        if refusal := self.forestalled(why):
            out.reply = refusal
            return
        order_id = ids.order_in(item.route_id) if isinstance(item, Heard) else None
        file = self.books.orders.get(item.order_id if isinstance(item, Due) else order_id or "")
        if file and isinstance(item, Due):
            Turn(now_ns, out).open_order_break(file.order, BreakKind.SET_ASIDE, why)
            self.books.touch(file)
            return
        subject = item.source if isinstance(item, Heard) else f"{type(item).__name__}@{now_ns}"
        evidence = repr(item).encode()[:10_000]
        if isinstance(item, _OWED):
            subject += f"-{sha256(evidence).hexdigest()[:8]}"
            out.rows.append(park(subject, item))
            out.reply = subject  # and no refusal, since it is kept
        out.rows.append(Break(BreakKind.SET_ASIDE, subject, why, now_ns, order_id, evidence))

    def forestalled(self, why: str) -> Refusal | None:
        """If that is why a commit failed, nothing is broken and nobody need look."""
        if self.books.has_siblings and any(name in why for name in _ACROSS_SHARDS):
            detail = "another broker shard has already opened that account, or answered that key"
            return Refusal(Code.CONFLICT, detail)
        return None

    def tick(self, now_ns: int, out: Effects) -> int | None:
        deadlines = self.books.deadlines
        out.later += map(Due, deadlines.take_due(now_ns))
        return sooner(deadlines.next_ns(), self._budgets.tick(Turn(now_ns, out)))

    def evict(self) -> None:
        self.books.evict()

    def _on_command(self, command: Command, turn: Turn) -> object:
        match command:
            case PlaceOrder():
                return self.entry.place(command, turn)
            case ReplaceOrder():
                return self.entry.replace(command, turn)
            case CancelOrder():
                return self.entry.cancel(command, turn)
            case SaveAccount():
                return self._accounts.save(command, turn)
            case Transfer():
                return self._transfers.take(command, turn)
            case Import():
                return self._imports.take(command, turn)
            case ProposeCorrection():
                return self._corrections.propose(command, turn)
            case DecideCorrection():
                return self._corrections.decide(command, turn)
            case ResolveBreak():
                return self._resolve(command, turn)
            case Allocate():
                return self._allocations.take(command, turn)
            case EndDay():
                return self._timekeeper.end_day(command.before_ns, turn)
        return self._actions.take(command, turn)

    def _missing_accounts(self, command: AccountCommand) -> list[Key]:
        books = self.books
        if isinstance(command, Import):
            return [key for entry in command.entries for key in self._missing_accounts(entry)]
        if isinstance(command, DecideCorrection):
            return self._corrections.missing(command)
        names = parties(command) if isinstance(command, ProposeCorrection) else [command.account]
        keys = [key for name in names for key in books.lacks_account(name)]
        if not isinstance(command, SaveAccount):
            keys += books.lacks_receipt(command.account, command.key)
        return keys

    def _resolve(self, command: ResolveBreak, turn: Turn) -> Repaired:
        """Whatever was wrong about an order, the router is asked to say it all again."""
        kind, file = command.kind, self.books.orders.get(command.order_id or "")
        if file and kind in (*_HOLDS_MONEY, BreakKind.SET_ASIDE):
            self.orders.ask_to_restate(file.order, range(1, file.order.attempt + 1), turn)
            if kind in _HOLDS_MONEY and file.order.live:
                why = "the router has been asked again, and its answer will close this break"
                raise Refusal(Code.CONFLICT, f"this break holds the client's money: {why}")
        if file and file.order.open_breaks.get(kind) == command.subject:
            turn.close_order_break(file.order, kind, command.evidence, command.actor)
            self.books.touch(file)
        if fact := unpark(command, self.books.parked, _OWED, turn.out):
            self.apply(fact, turn.now_ns, turn.out)
        return Repaired(command.record(turn.now_ns, turn.out))
