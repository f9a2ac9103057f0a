"""Each trade, bust and correction makes an obligation, and joins it to a netting."""

from datetime import date
from functools import lru_cache

from msgspec import Struct

from exchange8.clearing.core.files import Files, Turn
from exchange8.clearing.core.rows import Netting, Obligation, Trade, page_of
from exchange8.domain.calendars import calendar_of, country_of
from exchange8.domain.config import Config
from exchange8.domain.core import Key
from exchange8.domain.settlement_days import SettlementDays, countries_for
from exchange8.domain.units import ONE, to_ns, to_price, to_quantity, value_of
from exchange8.domain.wire import TradeView


class Traded(Struct, frozen=True, gc=False):
    """One version of one of the router's trades."""

    trade: TradeView
    time_ns: int

    @property
    def name(self) -> str:
        return f"{self.trade.order_id}/{self.trade.trade_seq}"


class _Dates(Struct, frozen=True, gc=False):
    countries: tuple[str, ...]
    trade_date: date
    value_date: date


class Obligations:
    def __init__(self, files: Files, config: Config) -> None:
        self._files = files
        self._config = config.clearing
        self._rules = config.market.rules
        self._home_mic = config.home_book.mic if config.home_book else None
        self._dates_of = lru_cache(256)(self._work_out_dates)

    def missing(self, news: Traded) -> list[Key]:
        files, keys = self._files, []
        names = [self._netting_for(news, self._dates(news).value_date)]
        if news.trade.version and (known := files.trades.get(news.name)):
            names = [known.netting, _redated(known, self._later_date(news, known))]
            keys.append(Key("page", page_of(known.instruction, known.number)))
        elif news.trade.version:
            keys.append(Key("trade", news.name))
            names.append(self._netting_for(news, self._dates(news, news.time_ns).value_date))
        return keys + [Key("netting", name) for name in names if name not in files.nettings]

    def take(self, news: Traded, turn: Turn) -> None:
        files, trade, dates = self._files, news.trade, self._dates(news)
        sign, quantity, price = trade.side.sign, to_quantity(trade.quantity), to_price(trade.price)
        shares, cash = sign * quantity, -sign * value_of(price, quantity)
        known, first_version, value_date = files.trades.get(news.name), 0, dates.value_date
        if known:
            if trade.version <= known.version:
                return
            shares -= sign * known.quantity
            cash += sign * (known.price * known.quantity // ONE)
            first_version, value_date = known.version + 1, self._later_date(news, known)
        if known and (netting := files.nettings[known.netting]).instruction == known.instruction:
            was, number = files.obligation(known.instruction, known.number), known.number
            _add(netting, was.shares, was.cash, -1)
            shares, cash, first_version = shares + was.shares, cash + was.cash, was.first_version
        else:
            netting = self._open(news, known, dates, value_date, turn)
            number, netting.obligations = netting.obligations, netting.obligations + 1
        _add(netting, shares, cash, 1)
        files.doubted.discard(netting.netting)

        place = netting.instruction, number
        obligation = Obligation(
            trade.order_id,
            trade.trade_seq,
            trade.version,
            first_version,
            instruction=netting.instruction,
            number=number,
            page=page_of(*place),
            symbol=trade.symbol,
            currency=trade.currency,
            shares=shares,
            cash=cash,
            trade_date=dates.trade_date,
            value_date=netting.value_date,
            time_ns=news.time_ns,
        )
        mirror = files.trades[news.name] = Trade(
            news.name, trade.version, quantity, price, netting.value_date, netting.netting, *place
        )
        files.record(obligation, turn)
        turn.out.rows += (mirror, netting)

    def _open(
        self, news: Traded, known: Trade | None, dates: _Dates, value_date: date, turn: Turn
    ) -> Netting:
        """An amendment goes to its trade's counterparty, whatever the configuration now says."""
        nettings, trade = self._files.nettings, news.trade
        name = _redated(known, value_date) if known else self._netting_for(news, value_date)
        if not (name in nettings and nettings[name].instruction):
            first = nettings[known.netting] if known else None
            nettings[name] = Netting(
                name,
                instruction=self._files.next_id(turn),
                counterparty=first.counterparty if first else self._counterparty(trade.mic),
                symbol=trade.symbol,
                currency=trade.currency,
                countries=dates.countries,
                value_date=value_date,
                internal=first.internal if first else trade.mic == self._home_mic,
            )
        nettings.move_to_end(name)
        return nettings[name]

    def _netting_for(self, news: Traded, value_date: date) -> str:
        trade = news.trade
        alone = "" if self._config.netting or trade.mic == self._home_mic else news.name
        return (
            f"{value_date} {self._counterparty(trade.mic)} {trade.symbol} {trade.currency} {alone}"
        )

    def _counterparty(self, mic: str) -> str:
        if mic == self._home_mic:
            return f"book:{mic}"
        return self._config.counterparties.get(mic, self._config.counterparty)

    def _later_date(self, news: Traded, known: Trade) -> date:
        """A difference settles as a trade made on its own day would."""
        return max(known.value_date, self._dates(news, news.time_ns).value_date)

    def _dates(self, news: Traded, time_ns: int | None = None) -> _Dates:
        trade = news.trade
        day = calendar_of(trade.listing, self._rules).date_at(time_ns or to_ns(trade.traded_at))
        return self._dates_of(trade.listing, trade.currency, day)

    def _work_out_dates(self, listing: str, currency: str, day: date) -> _Dates:
        countries = countries_for(currency, country_of(listing, self._rules))
        days = SettlementDays(countries, self._config.holidays)
        return _Dates(countries, day, days.after(day, self._config.settlement_days))


def _redated(known: Trade, value_date: date) -> str:
    return f"{value_date} {known.netting.partition(' ')[2]}"


def _add(netting: Netting, shares: int, cash: int, times: int) -> None:
    netting.received += times * max(shares, 0)
    netting.delivered += times * max(-shares, 0)
    netting.cash += times * cash
