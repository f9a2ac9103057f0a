"""Accounts and their limits, to import. A blank cell leaves its setting as it is."""

import re
from decimal import Decimal
from functools import partial
from pathlib import Path

from msgspec import ValidationError, convert

from exchange8.domain.accounts import AccountType
from exchange8.domain.config import Limits
from exchange8.domain.config_sections import NAME
from exchange8.domain.errors import InputError
from exchange8.domain.orders import WORD, Markers
from exchange8.domain.wire_broker import AccountEntry
from exchange8.feeds import cells
from exchange8.feeds.import_files import ACCOUNT_NAMES, SYMBOL_NAMES, Entry
from exchange8.feeds.tables import DEFAULT_LIMITS, Column, Scanned, Values, scan_table

_TYPES = {kind.value: kind for kind in AccountType if kind is not AccountType.ERROR}
_FLAGS = [name for name in Markers.__struct_fields__ if getattr(Markers(), name) is False]
_PLACEHOLDERS = ("-", "n/a", "#n/a", "na", "nan", "null", "#ref!")
_NOT_IN_USE = ("closed", "frozen", "suspended", "inactive", "blocked", "disabled", "dormant")
_LIST_SEPARATOR = re.compile(r"\s*[,;|\n]\s*")


def read_accounts(path: Path, limits: Limits = DEFAULT_LIMITS) -> Scanned[Entry]:
    """They are opened if they are new."""
    kind = partial(cells.choice, words=_TYPES)
    return _read(
        path,
        limits,
        Column("currency", cells.currency, aliases=("ccy", "base currency")),
        Column("type", kind, required=False, aliases=("account type",), other_names=("kind",)),
        Column("beside", partial(cells.matching, pattern=NAME), required=False),
        Column("account_status", _in_use, required=False, aliases=("status", "state")),
    )


def read_limits(path: Path, limits: Limits = DEFAULT_LIMITS) -> Scanned[Entry]:
    """The same settings, for accounts that must be open already."""
    scanned = _read(path, limits)
    if scanned.rows and not scanned.faults and all(_is_bare(row.value) for row in scanned.rows):
        names = ", ".join(column.name for column in _SETTINGS)
        raise InputError(f"{path} sets nothing; the columns that can be set are {names}")
    return scanned


def account_column() -> Column:
    return Column("account", partial(cells.matching, pattern=NAME), aliases=ACCOUNT_NAMES)


def _read(path: Path, limits: Limits, *opening: Column) -> Scanned[Entry]:
    """An account has one line, and one more for each further symbol that it may borrow."""
    accounts: dict[str, tuple[int, Values]] = {}
    first_lines: dict[tuple[str, str | None], int] = {}
    borrow_lines: dict[str, dict[str, int]] = {}

    def take(line: int, row: Values) -> None:
        name, symbol = row["account"], row.pop("symbol", None)
        row.pop("account_status", None)
        if (first := first_lines.setdefault((name, symbol), line)) != line:
            raise InputError(
                f"{name} {symbol or ''}".strip() + f" is also on line {first}; keep one"
            )
        allowance = _allowance(symbol, row)
        _, settings = accounts.setdefault(name, (line, {}))
        for key, value in row.items():
            if settings.get(key, value) != value:
                raise InputError(
                    f"{name} has another {key} on an earlier line; it can have only one"
                )
        settings |= row
        if allowance:
            settings.setdefault("borrow", {}).update(allowance)
            borrow_lines.setdefault(name, {})[f"borrow: {symbol} "] = line

    columns = (account_column(), *opening, *_SETTINGS)
    _, faults, ignored = scan_table(path, columns, take, limits)
    entries = []
    for name, (line, settings) in accounts.items():
        try:
            entry = convert(settings, AccountEntry)
            entries.append(Entry(line, entry, borrow_lines.get(name, {})))
        except ValidationError as error:  # a list is too long
            faults.append((line, str(error)))
    return Scanned(entries, faults, ignored)


def _is_bare(entry: AccountEntry) -> bool:
    return entry == AccountEntry(account=entry.account)


def _in_use(text: str) -> None:
    """An export from another system lists its dead accounts too."""
    if text.lower() in _NOT_IN_USE:
        raise InputError("cannot be imported, and the account would be active; delete the line")


def _allowance(symbol: str | None, row: Values) -> dict[str, Decimal]:
    if "borrow" not in row:
        if symbol:
            raise InputError(
                f"{symbol} has no borrow. Only that goes by symbol: the other settings are the "
                "whole account's, and `symbols` lists all that it may trade"
            )
        return {}
    if not symbol:
        raise InputError("borrow is the most shares of one symbol; name it in a symbol column")
    return {symbol: row.pop("borrow") or Decimal(0)}


def _symbols(text: str) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(cells.symbol(each) for item in _items(text) for each in item.split())
    )


def _restricted(text: str) -> tuple[str, ...] | None:
    return None if text.lower() == "none" else _symbols(text)


def _traders(text: str) -> tuple[str, ...] | None:
    if text.lower() in _PLACEHOLDERS:  # taken for a name, it would lock the real traders out
        raise InputError("is not a name; leave it blank to keep the traders, or write none")
    names = _items(cells.unrounded(text))  # before its decimal comma could split it
    if any(" " in name for name in names):  # either guess would let the wrong people in
        raise InputError("has a space in a name; put ; between traders")
    names = [cells.matching(name, WORD) for name in names]
    return None if text.lower() == "none" else tuple(dict.fromkeys(names))


def _markers(text: str) -> Markers | None:
    """Such as `trader_id=T7; anonymous`."""
    if text.lower() == "none":
        return None
    given: Values = {}
    for item in _items(text):
        word, _, value = map(str.strip, item.partition("="))
        name = cells.choice(word, {each: each for each in Markers.__struct_fields__})
        if name in _FLAGS:
            given[name] = cells.yes_or_no(value or "yes")
        elif value:
            given[name] = cells.matching(value, WORD)
        else:
            raise InputError(f"gives {name} no value; write {name}=VALUE")
    return Markers(**given)


def _items(text: str) -> list[str]:
    if items := list(filter(None, _LIST_SEPARATOR.split(text))):
        return items
    raise InputError("lists nothing; leave it blank to keep the setting, or write default")


def _shares(value: Decimal) -> Decimal:
    return Decimal(cells.whole(cells.not_negative(value)))


_setting = partial(Column, required=False, resets=True)
# Money has no third decimal, so as with shares `1,500` is a count and `1.500` is in doubt.
_money = partial(_setting, read=cells.not_negative, holds="integers")
_percent = partial(_setting, read=cells.not_negative, holds="percentages")
_SETTINGS = (
    _setting("traders", _traders, aliases=("trader", "users")),
    _setting("symbols", _symbols, aliases=("permitted symbols", "allowed symbols")),
    _setting("restricted", _restricted, aliases=("restricted symbols", "restricted list")),
    _setting(
        *("short_selling", cells.yes_or_no),
        aliases=("can short", "allow short", "short allowed"),
        other_names=("shorting", "shorts"),
    ),
    _setting("markers", _markers, other_names=("marker", "insider", "anonymous", "traderid")),
    Column("symbol", cells.symbol, required=False, aliases=SYMBOL_NAMES),
    _setting("borrow", _shares, "integers", aliases=("borrow allowance", "borrow limit")),
    _setting(
        *("max_order_quantity", _shares, "integers"),
        aliases=("max order qty", "max order size", "max order shares"),
        other_names=("quantity", "qty"),
    ),
    _money("max_order_value", aliases=("max order notional",), other_names=("notional",)),
    _money("max_open_value", aliases=("max open notional",), other_names=("exposure",)),
    _setting(
        *("max_orders_per_second", partial(cells.count, most=100_000), "integers"),
        aliases=("orders per second",),
    ),
    _setting("max_open_orders", partial(cells.count, most=1_000_000), "integers"),
    _money("daily_limit", other_names=("daily", "credit")),
    _money("overdraft", aliases=("overdraft limit",)),
    _percent("short_margin_percent", other_names=("margin",)),
    _setting("commission_per_share", cells.not_negative, "decimals", other_names=("commission",)),
    _money(
        "commission_minimum", aliases=("minimum commission", "min commission", "commission min")
    ),
    _percent("tax_percent", other_names=("tax",)),
    _percent("commission_tax_percent", other_names=("hst", "gst", "vat")),
)
