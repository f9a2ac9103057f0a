"""What live orders and short positions keep an account from spending."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from exchange8.broker.core.billing import WHOLE, bill
from exchange8.broker.core.books import Books
from exchange8.broker.core.files import BLANK, AccountFile, OrderFile
from exchange8.broker.core.rows import Balance, Order
from exchange8.broker.core.turn import Turn
from exchange8.domain.accounts import asset_of, symbol_of
from exchange8.domain.client_orders import OrderState
from exchange8.domain.orders import Side
from exchange8.domain.units import ONE, Money, Quantity


class Hold(NamedTuple):
    cash: int
    stock: int
    value: int  # what counts toward the limits on open orders


NO_HOLD = Hold(0, 0, 0)


def needed(file: OrderFile) -> Hold:
    """The most that the order can still cost, whichever way a pending replace goes."""
    order = file.order
    if not (order.live and (order.leaves or order.new_quantity)):
        return NO_HOLD
    leaves, price = order.leaves, worth(order, order.limit_price)
    hold = _for_terms(file, leaves, leaves * price // ONE)
    if order.new_quantity and order.new_limit_price:
        new_leaves = max(0, order.new_quantity - order.filled - order.busted)
        new_price = worth(order, order.new_limit_price)
        # Shares may trade at the old price first, and the rest at the new one.
        dearer = max(0, price - new_price) * min(leaves, new_leaves)
        new = _for_terms(file, new_leaves, (new_leaves * new_price + dearer) // ONE)
        hold = Hold(*map(max, hold, new))
    return hold


def worth(order: Order, limit_price: int) -> int:
    """A sale's limit is its least price, so the market's may be the better measure."""
    return limit_price if order.terms.side is Side.BUY else max(limit_price, order.mark)


def margin_a_share(order: Order) -> int:
    return worth(order, order.limit_price) * order.tariff.margin_percent // WHOLE


def _for_terms(file: OrderFile, leaves: int, value: int) -> Hold:
    order = file.order
    if (side := order.terms.side) is Side.BUY:
        today = BLANK if order.state is OrderState.QUEUED else file.ticket(order.attempt)
        at_worst = bill(order.tariff, side, today.shares + leaves, today.value + value)
        return Hold(at_worst.total - file.bill(today).total, 0, value)
    margin = value * order.tariff.margin_percent // WHOLE if side is Side.SELL_SHORT else 0
    return Hold(margin, leaves, value)


def place(books: Books, account: AccountFile, order: Order, hold: Hold, turn: Turn) -> None:
    """Make this the order's hold, in place of the one that it had."""
    currency, asset = order.tariff.currency, asset_of(order.terms.symbol)
    _hold_more(account, currency, hold.cash - order.held_cash, turn)
    _hold_more(account, asset, hold.stock - order.held_stock, turn)
    account.open_value += hold.value - order.open_value
    books.firm_open_value[currency] += hold.value - order.open_value
    order.held_cash, order.held_stock = Money(hold.cash), Quantity(hold.stock)
    order.open_value = Money(hold.value)
    if (stock := account.balances.get(asset)) and stock.short:
        back_short(account, stock, 0, turn)


def more_cash(account: AccountFile, order: Order, hold: Hold) -> int:
    """How much this hold would take from the account's available cash."""
    more = hold.cash - order.held_cash
    stock = account.balances.get(asset_of(order.terms.symbol))
    if stock and stock.collateral and order.terms.side is Side.BUY:
        buys = _buys(account, stock, (order.order_id, _most_leaves(order), hold.cash))
        more += _pledge(stock, buys) - stock.pledged
    return more


def back_short(account: AccountFile, stock: Balance, a_share: int, turn: Turn) -> None:
    """A short position's collateral follows its size. `a_share` backs each newly short share.

    Shares that a plain sale is still to deliver are spoken for, whichever order fills first.
    """
    sales = (order for order in _live(account, stock) if order.terms.side is Side.SELL)
    before = stock.short, stock.collateral, stock.pledged
    short = max(0, sum(map(_most_leaves, sales)) - stock.total)
    if short >= stock.short:
        stock.collateral = Money(stock.collateral + a_share * (short - stock.short) // ONE)
    else:
        stock.collateral = Money(stock.collateral * short // stock.short)
    stock.short = short
    pledged = _pledge(stock, _buys(account, stock))
    _hold_more(account, account.row.currency, pledged - stock.pledged, turn)
    stock.pledged = Money(pledged)
    if before != (stock.short, stock.collateral, stock.pledged):
        account.save(stock, turn)


def _pledge(stock: Balance, buys: Iterable[tuple[int, int]]) -> int:
    """A buy may spend the collateral of the shares that it covers, or nobody could ever cover."""
    pledged: int = stock.collateral
    uncovered = stock.short
    for leaves, held in buys:
        if not uncovered:
            break
        covered = min(leaves, uncovered)
        pledged -= min(held, stock.collateral * covered // stock.short)
        uncovered -= covered
    return pledged


def _buys(
    account: AccountFile, stock: Balance, trial: tuple[str, int, int] = ("", 0, 0)
) -> Iterator[tuple[int, int]]:
    """The leaves and hold of each, oldest first. `trial` is one that is new, or is to change."""
    for order in _live(account, stock):
        if order.order_id == trial[0]:
            yield trial[1:]
            trial = "", 0, 0
        elif order.terms.side is Side.BUY:
            yield _most_leaves(order), order.held_cash
    yield trial[1:]


def _most_leaves(order: Order) -> int:
    """A pending replace counts at once, so that its acceptance needs no unchecked cash."""
    return order.leaves + max(0, (order.new_quantity or 0) - order.quantity)


def _live(account: AccountFile, stock: Balance) -> Iterable[Order]:
    return account.live.get(symbol_of(stock.asset), {}).values()


def _hold_more(account: AccountFile, asset: str, amount: int, turn: Turn) -> None:
    if amount:
        balance = account.balance(asset)
        balance.held += amount
        account.save(balance, turn)
