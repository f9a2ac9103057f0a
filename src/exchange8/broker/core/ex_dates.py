"""An action is booked once, on the positions of that moment. Earlier stock can still turn up."""

from collections import Counter
from collections.abc import Iterable
from datetime import date

from exchange8.broker.core.books import Books
from exchange8.broker.core.rows import Action, ExDate
from exchange8.broker.core.turn import BreakKind, Turn
from exchange8.domain.accounts import MINOR_UNITS, symbol_of
from exchange8.domain.corporate_actions import ActionKind
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import plain


def note(books: Books, action: Action, turn: Turn) -> None:
    """Its booking begins. A set is either counted in it or flagged as missed, and never both."""
    terms, action.through_set = action.terms, books.counters.last_set
    row = books.ex_dates.setdefault(terms.symbol, ExDate(terms.symbol, "", terms.ex_date))
    if terms.ex_date >= row.ex_date:
        row.action, row.ex_date = action.action, terms.ex_date
    if terms.kind is ActionKind.SPLIT:
        row.split_on = max(terms.ex_date, row.split_on or terms.ex_date)
    turn.save(row)


def flag_missed(
    books: Books, gains: Iterable[tuple[str, str, int]], day: date, set_id: int, turn: Turn
) -> None:
    """Each gain is a client's account, an asset, and an amount that is dated `day`."""
    shares = Counter[tuple[str, str]]()
    for account, asset, amount in gains:
        row = None if asset in MINOR_UNITS else books.ex_dates.get(symbol_of(asset))
        if row and day < row.ex_date:
            shares[account, row.symbol] += amount
    for (account, symbol), amount in shares.items():
        if amount:
            detail = (
                f"posting set {set_id} changed its {symbol} by {plain(amount)} as of {day}, and "
                f"{books.ex_dates[symbol].action} was booked without that"
            )
            turn.open_break(BreakKind.MISSED_ENTITLEMENT, f"{account}/{symbol}/{set_id}", detail)


def check_not_split_since(books: Books, symbol: str, day: date) -> None:
    if (row := books.ex_dates.get(symbol)) and row.split_on and day < row.split_on:
        why = f"{symbol} has split since, so its shares must be moved by a ledger correction"
        raise Refusal(Code.TOO_LATE, why)
