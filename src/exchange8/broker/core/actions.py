"""Splits and dividends. Each account is booked once at the ex-date, and settled at the pay date."""

from exchange8.broker.core import ex_dates, ledger, overdrafts
from exchange8.broker.core.books import Books
from exchange8.broker.core.ledger import Heading, Line
from exchange8.broker.core.overdrafts import Overdrafts
from exchange8.broker.core.rows import Action, Entitlement, SetKind
from exchange8.broker.core.settlements import out_of_pending
from exchange8.broker.core.turn import Turn
from exchange8.broker.core.views import action_view
from exchange8.domain import admission
from exchange8.domain.accounts import ERROR_ACCOUNTS, MINOR_UNITS, Book, House, asset_of
from exchange8.domain.core import Audit, Key
from exchange8.domain.corporate_actions import (
    ActionCommand,
    ActionKind,
    ActionState,
    ActionTerms,
    AdvanceAction,
    Announce,
    Entitle,
    Entitled,
    JoinAction,
    entitled,
)
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.reference import Reference
from exchange8.domain.units import Price, nearest
from exchange8.domain.wire_broker import ActionView

_NEXT = {
    ActionState.ANNOUNCED: (ActionState.BOOKING, ActionState.WITHDRAWN),
    ActionState.BOOKING: (ActionState.BOOKED,),
    ActionState.BOOKED: (ActionState.PAID,),
}
_ENTITLING = ActionState.BOOKING, ActionState.BOOKED  # one that was set aside comes late


def draft(terms: ActionTerms, reference: Reference) -> Action:
    """The action, if it were booked on today's close. A preview uses this too."""
    instrument = admission.instrument_of(terms.symbol, reference)
    splits = terms.kind is ActionKind.SPLIT
    if (
        splits == (terms.new_shares == terms.old_shares)
        or splits == (terms.amount > 0)
        or terms.amount < 0
    ):
        why = "a split needs new_shares and old_shares that differ, and a dividend needs an amount"
        raise Refusal(Code.REQUEST_INVALID, why)
    if terms.pay_date < terms.record_date or not (splits or terms.ex_date <= terms.pay_date):
        why = "pay_date: it cannot come before the record date, or a dividend's ex-date"
        raise Refusal(Code.REQUEST_INVALID, why)
    if instrument.currency not in MINOR_UNITS:
        raise Refusal(Code.WRONG_CURRENCY, f"no account deals in {instrument.currency}")
    close = instrument.previous_close * terms.old_shares // terms.new_shares
    return Action(terms.name, terms, instrument.currency, Price(max(1, close)))


def due(action: Action, account: str, held: int) -> Entitled:
    """The error account buys the others' parts of a share, so it keeps its own."""
    gain = entitled(action.terms, held, action.currency, action.new_close)
    keeps_parts = account in ERROR_ACCOUNTS and action.terms.kind is ActionKind.SPLIT
    return gain._replace(shares=gain.exact_shares, cash=0) if keeps_parts else gain


class Actions:
    def __init__(self, books: Books, overdrafts: Overdrafts) -> None:
        self._books = books
        self._overdrafts = overdrafts

    def missing(self, command: ActionCommand) -> list[Key]:
        if isinstance(command, Announce | JoinAction):
            return [Key("action", command.terms.name)]
        keys = [Key("action", command.action)]
        if not isinstance(command, AdvanceAction):
            keys.append(Key("entitlement", f"{command.action}/{command.account}"))
            for name in command.account, self._books.error_account:
                keys += self._books.lacks_account(name)
        return keys

    def take(self, command: ActionCommand, turn: Turn) -> ActionView | None:
        if isinstance(command, Announce):
            return self._announce(command, turn)
        if isinstance(command, JoinAction):
            self._join(command, turn)
            return None
        if (action := self._books.actions.get(command.action)) is None:
            raise Refusal(Code.NOT_FOUND, f"there is no corporate action {command.action}")
        if isinstance(command, AdvanceAction):
            return self._advance(action, command, turn)
        known = self._books.entitlements.get(f"{command.action}/{command.account}")
        if isinstance(command, Entitle):
            if action.state in _ENTITLING and not known:
                self._entitle(action, command, turn)
        elif action.state is ActionState.BOOKED and known and not known.paid:
            self._pay(action, known, turn)
        return None

    def _announce(self, command: Announce, turn: Turn) -> ActionView:
        action = draft(command.terms, self._books.reference)
        known = self._books.actions.get(action.action)
        if known and known.state is not ActionState.WITHDRAWN:
            if known.terms != action.terms:
                raise Refusal(Code.CONFLICT, f"{action.action} has other terms; withdraw it first")
            return action_view(known)
        self._books.actions[action.action] = action
        return _record(action, action_view(known) if known else None, command.grant.actor, turn)

    def _join(self, command: JoinAction, turn: Turn) -> None:
        if (name := command.terms.name) not in self._books.actions:
            terms = command.terms, command.currency, command.new_close
            action = self._books.actions[name] = Action(name, *terms, ActionState.BOOKING)
            ex_dates.note(self._books, action, turn)
            turn.save(action)

    def _advance(self, action: Action, command: AdvanceAction, turn: Turn) -> ActionView:
        state = command.state
        if state not in _NEXT.get(action.state, ()):
            if state is ActionState.WITHDRAWN and action.state is not state:
                raise Refusal(Code.TOO_LATE, f"{action.action} is {action.state}; make corrections")
            return action_view(action)
        if self._books.shard:  # the first shard does the rest, once for the firm
            action.state = state
            turn.save(action)
            return action_view(action)
        before = action_view(action)
        if state is ActionState.BOOKING:
            action.new_close = draft(action.terms, self._books.reference).new_close
            ex_dates.note(self._books, action, turn)
        elif state is ActionState.PAID:  # the firm is paid its whole holding's dividend, in cents
            cash = action.cash + command.cash_elsewhere
            odd = cash - nearest(cash, MINOR_UNITS[action.currency])
            lines: list[Line] = [
                (House.CUSTODY, Book.SETTLED, action.currency, odd),
                (House.ROUNDING, Book.PENDING, action.currency, -odd),
            ]
            heading = Heading(SetKind.SETTLEMENT, action.action, action.terms.pay_date)
            ledger.post(self._books, heading, lines, turn)
        action.state = state
        return _record(action, before, command.grant.actor, turn)

    def _entitle(self, action: Action, command: Entitle, turn: Turn) -> None:
        books, account = self._books, self._books.account(command.account)
        terms, gain = action.terms, due(action, command.account, command.held)
        # One that comes late may find its shares sold. A split of a short position is no overdraft.
        stock = account.balances.get(asset_of(terms.symbol))
        watched = [stock.asset] if stock and stock.total >= 0 else []
        before = overdrafts.available(account, [action.currency, *watched])
        heading = Heading(SetKind(terms.kind), action.action, terms.ex_date)
        set_id = ledger.post(books, heading, _lines(books, action, command.account, gain), turn)
        name = f"{action.action}/{command.account}"
        row = books.entitlements[name] = Entitlement(name, command.account, command.held, set_id)
        action.cash += gain.exact_cash
        turn.out.rows += (row, action)
        if set_id:
            self._overdrafts.look(account, before, set_id, turn)

    def _pay(self, action: Action, row: Entitlement, turn: Turn) -> None:
        lines = _lines(self._books, action, row.account, due(action, row.account, row.held))
        moving = [line for line in lines if line[0] != House.ROUNDING]
        day = max(action.terms.pay_date, action.terms.ex_date)
        heading = Heading(SetKind.SETTLEMENT, action.action, day, row.set_id)
        ledger.post(self._books, heading, out_of_pending(moving), turn)
        row.paid = True
        turn.save(row)


def _lines(books: Books, action: Action, account: str, gain: Entitled) -> list[Line]:
    stock, cash, pending = asset_of(action.terms.symbol), action.currency, Book.PENDING
    rest = books.error_account if action.terms.kind is ActionKind.SPLIT else House.ROUNDING
    return [
        (account, pending, stock, gain.shares),
        (rest, pending, stock, gain.exact_shares - gain.shares),
        (House.CUSTODY, pending, stock, -gain.exact_shares),
        (account, pending, cash, gain.cash),
        (rest, pending, cash, gain.exact_cash - gain.cash),
        (House.CUSTODY, pending, cash, -gain.exact_cash),
    ]


def _record(action: Action, before: ActionView | None, actor: str, turn: Turn) -> ActionView:
    view = action_view(action)
    turn.save(action)
    turn.publish(f"action:{action.state}", action.action, view)
    turn.out.audits.append(Audit(actor, f"action:{action.state}", action.action, before, view))
    return view
