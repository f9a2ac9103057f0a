"""Postings made by hand. One person proposes, and nothing moves until another approves."""

from datetime import date

from exchange8.broker.core import ids, ledger, overdrafts, receipts
from exchange8.broker.core.books import Books
from exchange8.broker.core.ledger import HOUSE, Heading, Line
from exchange8.broker.core.overdrafts import Overdrafts
from exchange8.broker.core.rows import Correction, ReceiptKind, SetKind
from exchange8.broker.core.transfers import check_asset
from exchange8.broker.core.turn import Turn
from exchange8.broker.core.views import correction_state, correction_view
from exchange8.domain.accounts import DecideCorrection, ProposeCorrection, symbol_of
from exchange8.domain.core import Audit, Key
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import SECOND
from exchange8.domain.wire_broker import CorrectionView

_LAPSES_NS = 7 * 24 * 3600 * SECOND
_TERMS = ("counterpart", "book", "asset", "amount", "reason", "amends")


def parties(correction: Correction | ProposeCorrection) -> list[str]:
    return [name for name in (correction.account, correction.counterpart) if name not in HOUSE]


class Corrections:
    def __init__(self, books: Books, overdrafts: Overdrafts) -> None:
        self._books = books
        self._overdrafts = overdrafts

    def missing(self, command: DecideCorrection) -> list[Key]:
        if (row := self._books.corrections.get(command.correction_id)) is None:
            return [Key("correction_id", command.correction_id)]
        accounts = [key for name in parties(row) for key in self._books.lacks_account(name)]
        return accounts + [Key("entitlement", name) for name in self._splits(row)]

    def propose(self, command: ProposeCorrection, turn: Turn) -> object:
        books, grant, kind = self._books, command.grant, ReceiptKind.CORRECTION
        for name in parties(command):
            books.check_reach(grant, name, turn)
        request = {name: getattr(command, name) for name in _TERMS}
        receipt = receipts.draft(books, grant, command.account, command.key, kind, request, turn)
        return receipts.answer_once(books, receipt, lambda: self._propose(command, turn), turn)

    def decide(self, command: DecideCorrection, turn: Turn) -> CorrectionView:
        name, actor = command.correction_id, command.grant.actor
        if (row := self._books.corrections.get(name)) is None:
            raise Refusal(Code.NOT_FOUND, f"there is no correction {name}")
        for party in parties(row):
            self._books.check_reach(command.grant, party, turn)
        state = correction_state(row, turn.now_ns)
        if state == ("posted" if command.approved else "declined"):
            return correction_view(row, turn.now_ns)  # a repeat
        if state != "proposed":
            raise Refusal(Code.TOO_LATE, f"correction {name} is {state}; propose another")
        if command.approved and actor == row.proposed_by:
            why = f"{actor} proposed correction {name}, so somebody else must approve it"
            turn.out.audits.append(Audit(actor, "access:deny", name, None, why, "warning"))
            raise Refusal(Code.FORBIDDEN, why)
        before = correction_view(row, turn.now_ns)
        row.decided_by = actor
        if command.approved:
            self._post(row, turn)
        return _record(row, before, actor, turn)

    def _propose(self, command: ProposeCorrection, turn: Turn) -> CorrectionView:
        books = self._books
        if command.counterpart == command.account:
            raise Refusal(Code.REQUEST_INVALID, "counterpart: it must be another account")
        check_asset(books, books.account(command.account), command.asset, command.amount)
        if command.counterpart not in HOUSE:
            check_asset(books, books.account(command.counterpart), command.asset, -command.amount)
        if command.amends and command.amends > books.counters.last_set:
            raise Refusal(Code.REQUEST_INVALID, f"amends: there is no posting set {command.amends}")
        actor = command.grant.actor
        row = Correction(
            ids.next_id(ids.CORRECTIONS_PREFIX, books.shard, books.counters, turn),
            command.account,
            **{name: getattr(command, name) for name in _TERMS},
            proposed_by=actor,
            proposed_ns=turn.now_ns,
            lapses_ns=turn.now_ns + _LAPSES_NS,
        )
        books.corrections[row.correction_id] = row
        return _record(row, None, actor, turn)

    def _post(self, row: Correction, turn: Turn) -> None:
        books = self._books
        accounts = [books.account(name) for name in parties(row)]
        before = [overdrafts.available(account, [row.asset]) for account in accounts]
        heading = Heading(SetKind.MANUAL, row.correction_id, self._date(row, turn), row.amends)
        lines: list[Line] = [
            (row.account, row.book, row.asset, row.amount),
            (row.counterpart, row.book, row.asset, -row.amount),
        ]
        row.set_id = ledger.post(books, heading, lines, turn)
        assert row.set_id
        for account, available in zip(accounts, before, strict=True):
            self._overdrafts.look(account, available, row.set_id, turn)

    def _date(self, row: Correction, turn: Turn) -> date:
        """What puts a split right does not come before it, or the split would have missed it."""
        books, symbol = self._books, symbol_of(row.asset)
        today = books.reference.date_at(symbol, turn.now_ns)
        given = [books.entitlements.get(name) for name in self._splits(row)]
        if any(each and each.set_id == row.amends for each in given):
            return max(today, books.ex_dates[symbol].ex_date)
        return today

    def _splits(self, row: Correction) -> list[str]:
        """The entitlements that it may amend, if its stock's latest action is a split."""
        last = self._books.ex_dates.get(symbol_of(row.asset))
        if not (row.amends and last and last.split_on == last.ex_date):
            return []
        return [f"{last.action}/{name}" for name in parties(row)]


def _record(
    row: Correction, before: CorrectionView | None, actor: str, turn: Turn
) -> CorrectionView:
    view = correction_view(row, turn.now_ns)
    turn.save(row)
    turn.publish(f"correction:{view.state}", row.correction_id, view)
    audit = Audit(actor, f"correction:{view.state}", row.correction_id, before, view, "warning")
    turn.out.audits.append(audit)
    return view
