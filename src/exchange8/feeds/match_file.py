"""A file of commands for the matcher, all checked before any is applied."""

from collections import defaultdict
from enum import StrEnum
from functools import partial
from pathlib import Path

from msgspec import Struct

from exchange8.domain.config import Limits
from exchange8.domain.errors import InputError
from exchange8.domain.home_book import MOST_TIPS, Away, Lasts
from exchange8.domain.orders import Side
from exchange8.domain.units import NO_PRICE, NO_SHARES, Price, Quantity
from exchange8.feeds import cells
from exchange8.feeds.tables import DEFAULT_LIMITS, Column, Values, refuse_lines, scan_table


class Action(StrEnum):
    NEW = "new"
    REDUCE = "reduce"
    CANCEL = "cancel"
    AMEND = "amend"
    HALT = "halt"
    RESUME = "resume"


_NEEDS = {
    Action.NEW: ("order_id", "side", "quantity", "price"),
    Action.REDUCE: ("order_id", "quantity"),
    Action.CANCEL: ("order_id",),
    Action.AMEND: ("order_id",),
    Action.HALT: (),
    Action.RESUME: (),
}
_ACTIONS = {action.value: action for action in Action}
_SIDES = {side.value: side for side in Side} | {"b": Side.BUY, "s": Side.SELL}
_LASTS = {each.value: each for each in Lasts} | {
    "immediate or cancel": Lasts.IOC,
    "fill or kill": Lasts.FOK,
}
_LONGEST_ID = 64


class MatchLine(Struct, gc=False):
    """A blank number is zero. A row may repeat its order's terms, as exports often do."""

    line: int
    action: Action
    symbol: str = ""  # of the one book, in a file that names none
    order_id: str = ""
    side: Side = Side.BUY
    quantity: Quantity = NO_SHARES
    price: Price = NO_PRICE
    time_in_force: Lasts = Lasts.DAY
    display: Quantity | None = None
    self_trade_key: str | None = None
    away_bid: Price = NO_PRICE
    away_ask: Price = NO_PRICE
    reprice_to: Price = NO_PRICE

    @property
    def away(self) -> Away | None:
        quoted = self.away_bid or self.away_ask
        return Away(self.away_bid, self.away_ask, self.reprice_to) if quoted else None


def read_match_file(
    path: Path, limits: Limits = DEFAULT_LIMITS
) -> tuple[list[MatchLine], list[str]]:
    """Its lines in order, and the names of the columns that were not read."""
    lines, faults, ignored = scan_table(path, _columns(limits), _line, limits)
    refuse_lines(path, faults + _fill_in_symbols(lines))
    return lines, ignored


def _line(number: int, row: Values) -> MatchLine:
    line = MatchLine(number, **row)
    action = line.action
    if blank := [name for name in _NEEDS[action] if name not in row]:
        raise InputError(f"{action} needs {' and '.join(blank)}; fill in each")
    if action is Action.AMEND and "quantity" not in row and "price" not in row:
        raise InputError("amend needs a quantity, a price or both")
    for name in "quantity", "price":
        if row.get(name) == 0 and (name in _NEEDS[action] or action is Action.AMEND):
            raise InputError(f"{name} must be above zero")
    if (
        action is Action.NEW
        and line.display is not None
        and line.display * MOST_TIPS < line.quantity
    ):
        raise InputError(
            f"display must be at least 1/{MOST_TIPS} of quantity; leave it blank to show it all"
        )
    if line.reprice_to and not line.away:
        raise InputError("reprice_to needs an away_bid or an away_ask on the same row")
    return line


def _fill_in_symbols(lines: list[MatchLine]) -> list[tuple[int, str]]:
    """A row about an order need not repeat its symbol. Returns the rows left in doubt."""
    if not any(line.symbol for line in lines):
        return []
    faults = []
    entered: dict[str, set[str]] = defaultdict(set)
    for line in lines:
        if line.symbol:
            if line.action is Action.NEW:
                entered[line.order_id].add(line.symbol)
        elif line.action in (Action.NEW, Action.HALT, Action.RESUME):
            faults.append((line.line, "symbol is blank, and other rows have one; fill it in"))
        elif len(symbols := entered[line.order_id]) > 1:
            why = f"order_id {line.order_id!r} is used in more than one symbol; say which"
            faults.append((line.line, why))
        else:
            line.symbol = next(iter(symbols), "")
    return faults


def _columns(limits: Limits) -> tuple[Column, ...]:
    shares, price = partial(cells.shares, limits=limits), partial(cells.price, limits=limits)
    fixed, optional = partial(Column, may_be_blank=True), partial(Column, required=False)
    return (
        Column("action", partial(cells.choice, words=_ACTIONS), other_names=("event", "type")),
        fixed("order_id", _name, other_names=("id", "clordid")),
        fixed("side", partial(cells.choice, words=_SIDES)),
        fixed("quantity", shares, "integers", other_names=("qty", "shares", "size")),
        fixed("price", price, "decimals", other_names=("limit",), aliases=("limit_price",)),
        optional(
            "time_in_force",
            partial(cells.choice, words=_LASTS),
            other_names=("force", "duration", "validity"),
            telltales=("ioc", "fok", "post_only"),
            aliases=("tif",),
        ),
        optional("symbol", cells.symbol, other_names=("ticker", "instrument", "stock")),
        optional("display", shares, "integers", other_names=("iceberg", "floor", "visible")),
        optional("self_trade_key", _name, other_names=("stp", "owner", "self")),
        optional("away_bid", price, "decimals", other_names=("bid",)),
        optional("away_ask", price, "decimals", other_names=("ask", "offer")),
        optional("reprice_to", price, "decimals", other_names=("reprice",)),
    )


def _name(text: str) -> str:
    # Some spreadsheets start a new cell at a semicolon, and what follows it could be a formula.
    if len(text) > _LONGEST_ID or not text.isprintable() or ";" in text:
        raise InputError(f"must be up to {_LONGEST_ID} printable characters, with no semicolon")
    return cells.unrounded(text)
