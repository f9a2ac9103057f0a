"""Double entry. A balance changes only here, by a set of lines that sums to zero in each asset."""

from collections.abc import Sequence
from datetime import date

from msgspec import Struct

from exchange8.broker.core import ex_dates, holds
from exchange8.broker.core.books import Books
from exchange8.broker.core.files import AccountFile
from exchange8.broker.core.rows import Balance, HouseBalance, Posting, SetKind
from exchange8.broker.core.turn import Turn
from exchange8.broker.core.views import posting_set_view
from exchange8.domain.accounts import MINOR_UNITS, AccountType, Book, House
from exchange8.domain.units import Money

Line = tuple[str, Book, str, int]  # an account, which of its books, an asset, and what it gains

HOUSE = frozenset(House)


class Heading(Struct, frozen=True, gc=False):
    kind: SetKind
    subject: str
    business_date: date
    amends: int | None = None
    cost: Money | None = None
    backing: int = 0  # the cash that stands behind each share that this leaves newly short
    outgoing: str = ""  # for a set about an order: the asset that the order gives up


def post(books: Books, heading: Heading, lines: Sequence[Line], turn: Turn) -> int | None:
    """Returns the set's id, unless every line was zero."""
    lines = [line for line in lines if line[3]]
    if not lines:
        return None
    sums: dict[str, int] = {}
    for _, _, asset, amount in lines:
        sums[asset] = sums.get(asset, 0) + amount
    if any(sums.values()):
        raise ValueError(f"a posting set for {heading.subject} does not balance: {sums}")

    set_id = books.counters.last_set = books.counters.last_set + 1
    about = heading.kind, heading.subject, heading.amends, heading.cost, heading.business_date
    postings = [
        Posting(set_id, number, len(lines), name, book, asset, amount, *about, turn.now_ns)
        for number, (name, book, asset, amount) in enumerate(lines, 1)
    ]
    turn.out.rows += (books.counters, *postings)
    shorts: dict[tuple[str, str], tuple[AccountFile, Balance]] = {}
    for name, book, asset, amount in lines:
        if name in HOUSE:
            if (house := books.house.get((name, asset))) is None:
                house = books.house[name, asset] = HouseBalance(name, asset)
            _add(house, book, amount)
            turn.save(house)
            continue
        account = books.account(name)
        balance = account.balance(asset)
        _add(balance, book, amount)
        if asset == heading.outgoing and book is Book.PENDING:
            balance.owed -= amount
        account.save(balance, turn)
        may_be_short = asset not in MINOR_UNITS and (balance.short or balance.available < 0)
        if may_be_short and account.row.type is AccountType.CASH:
            shorts[name, asset] = account, balance
    for account, balance in shorts.values():  # only now, since one line may undo another
        if heading.kind is SetKind.SPLIT and balance.total < 0:
            balance.short = -balance.total  # the same cash backs more shares, or fewer
        holds.back_short(account, balance, heading.backing, turn)
    if books.ex_dates:
        gains = ((name, asset, amount) for name, _, asset, amount in lines if name not in HOUSE)
        ex_dates.flag_missed(books, gains, heading.business_date, set_id, turn)
    turn.publish("ledger:posted", heading.subject, posting_set_view(postings, books.shard))
    return set_id


def _add(balance: Balance | HouseBalance, book: Book, amount: int) -> None:
    if book is Book.PENDING:
        balance.pending += amount
    else:
        balance.settled += amount
