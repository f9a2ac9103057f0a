"""Making instructions and their requests. A request is stored before anybody may send it."""

from datetime import date

from exchange8.clearing.core.files import PREFIX, BreakKind, Files, InstructionFile, Turn
from exchange8.clearing.core.rows import Instruction, Netting, Request
from exchange8.clearing.core.views import instruction_view
from exchange8.domain import serials
from exchange8.domain.accounts import MINOR_UNITS, symbol_of
from exchange8.domain.calendars import calendar_of, country_of
from exchange8.domain.config import Config
from exchange8.domain.settlement import (
    Dispatch,
    Instruct,
    Moved,
    ProviderRole,
    Review,
    Withdrawal,
)
from exchange8.domain.settlement import InstructionState as State
from exchange8.domain.settlement_days import SettlementDays, countries_for
from exchange8.domain.units import ONE, nearest, plain

OUT = (State.INTENDED, State.SENDING, State.PENDING)  # its latest request has no last word yet
CARRIED = (State.PARTLY_SETTLED, State.FAILED)


def instruction_in(request_id: str) -> str:
    return request_id.rpartition("-")[0]


def is_past(row: Instruction, today: date, ended: bool) -> bool:
    """Is the day over on which it was to settle?"""
    return row.settle_on < today or (ended and row.settle_on == today)


class Instructions:
    def __init__(self, files: Files, config: Config) -> None:
        self._files = files
        self._config = config.clearing
        self._rules = config.market.rules

    def instruct(self, command: Instruct, turn: Turn) -> bool:
        """It waits for the last end of day before the value date.

        Says whether to ask again, once what is on its way has come.
        """
        netting = self._files.nettings.get(command.netting)
        if not (netting and netting.instruction) or self._files.restoration.halted:
            return False
        days, shares = self._days(netting.countries), netting.received - netting.delivered
        tomorrow = days.after(command.today)
        if netting.value_date > tomorrow:
            return False
        if netting.internal and (shares or netting.cash):  # the other side may be the next fact
            return netting.value_date < command.today and self._doubt(netting, command.waited, turn)
        amount = nearest(netting.cash, MINOR_UNITS.get(netting.currency, ONE // 100))
        needs_notice = self._config.settlement_days and (shares or amount)  # an offset needs none
        soonest = tomorrow if needs_notice else command.today
        row = Instruction(
            netting.instruction,
            State.INTENDED,
            ProviderRole.DEPOSITORY,
            netting.counterparty,
            netting.symbol,
            netting.currency,
            netting.countries,
            netting.value_date,
            settle_on=days.after(max(netting.value_date, soonest), 0),  # a holiday may be new
            shares=shares,
            amount=amount,
            rounding=netting.cash - amount,
            obligations=netting.obligations,
            netted=min(netting.received, netting.delivered),
        )
        netting.instruction = ""
        turn.save(netting)
        self._begin(row, turn)
        return False

    def withdraw(self, asked: Withdrawal, turn: Turn) -> None:
        is_cash, today = asked.asset in MINOR_UNITS, self.today(turn)
        countries = countries_for(
            asked.currency, *([] if is_cash else [country_of("", self._rules)])
        )
        day = self._days(countries).after(today, 0)
        # Its id is the same if a restore makes us read it again, so the provider can be asked.
        serial = serials.spell(serials.next_serial(0, asked.asked_ns))
        shard = f"S{asked.shard}" if asked.shard else ""
        row = Instruction(
            f"{PREFIX}{serial}W{asked.withdrawal_id}{shard}",
            State.INTENDED,
            ProviderRole.BANK if is_cash else ProviderRole.DEPOSITORY,
            asked.account,
            None if is_cash else symbol_of(asked.asset),
            asked.currency,
            countries,
            value_date=day,
            settle_on=day,
            shares=0 if is_cash else -asked.amount,
            amount=-asked.amount if is_cash else 0,
            withdrawal_id=asked.withdrawal_id,
            shard=asked.shard,
        )
        self._begin(row, turn)

    def dispatch(self, command: Dispatch, turn: Turn) -> list[str]:
        """One that is held back is left as if it had been sent, so the agent looks it up.

        One that has gone in another parcel since the agent saw it is left alone: it may have left.
        """
        going, restoration = [], self._files.restoration
        for request_id, lost_in in zip(command.request_ids, command.lost_in, strict=True):
            file = self._files.instructions.get(instruction_in(request_id))
            row = file.row if file and file.row.request_id == request_id else None
            if row and row.state in (State.INTENDED, State.SENDING) and row.parcel == lost_in:
                unasked = row.state is State.INTENDED
                in_doubt = unasked and restoration.predates(row.instruction, PREFIX)
                if unasked or not restoration.halted:
                    row.state, row.parcel = State.SENDING, command.parcel
                    turn.save(row)
                if not (in_doubt or restoration.halted):
                    going.append(request_id)
        return going

    def review(self, command: Review, turn: Turn) -> None:
        if (file := self._files.instructions.get(command.instruction)) is None:
            return
        row, today = file.row, command.today
        days = self._days(row.countries)
        if not is_past(row, today, command.ended):
            return
        if row.state in OUT and not row.attempt:
            self._settle_by_offset(row, turn)
        elif row.state in OUT and row.settle_on < today and command.ended:
            self._flag_overdue(row, turn)  # a day's statement may come the next morning
        elif row.state in CARRIED:
            if days.after(row.value_date, self._config.fail_days) <= today:
                detail = f"it was due on {row.value_date}, and is still {row.state}"
                turn.flag(row, BreakKind.AGED_FAIL, row.instruction, detail)
            if not any(row.disputes.values()):  # it may have settled after all
                row.settle_on = days.after(today, int(command.ended))
                self._request(file, turn)

    def today(self, turn: Turn) -> date:
        return calendar_of("", self._rules).date_at(turn.now_ns)

    def _doubt(self, netting: Netting, waited: bool, turn: Turn) -> bool:
        """However old a netting is, one side of an amendment may have only just joined it.

        So a side is missing only if a whole wait has changed nothing. A new writer waits anew.
        """
        if not (waited and netting.netting in self._files.doubted):
            self._files.doubted.add(netting.netting)
            return True
        shares = netting.received - netting.delivered
        detail = f"its trades are off by {plain(shares)} for {plain(netting.cash, 2)}"
        turn.open_break(BreakKind.ONE_SIDED_NETTING, netting.instruction, detail)
        return False

    def _begin(self, row: Instruction, turn: Turn) -> None:
        file = self._files.instructions[row.instruction] = InstructionFile(row)
        if row.shares or row.amount:
            self._request(file, turn)
        else:  # there is nothing for a provider to move, and it only waits for its value date
            row.state = State.PENDING
            announce(row, turn)

    def _request(self, file: InstructionFile, turn: Turn) -> None:
        row = file.row
        row.state, row.attempt, row.parcel = State.INTENDED, row.attempt + 1, ""
        left = row.shares - row.settled_shares, row.amount - row.settled_amount
        request = Request(row.instruction, row.attempt, *left, row.settle_on, turn.now_ns)
        file.requests[row.attempt] = request
        turn.save(request)
        announce(row, turn)

    def _settle_by_offset(self, row: Instruction, turn: Turn) -> None:
        row.state, row.settled_on, row.owed = State.SETTLED, row.settle_on, True
        moved = Moved(
            row.instruction, row.symbol, row.currency, 0, 0, row.settle_on, row.rounding, last=True
        )
        turn.publish("instruction:moved", row.instruction, moved)
        announce(row, turn)

    def _flag_overdue(self, row: Instruction, turn: Turn) -> None:
        detail = f"the {row.provider} has given no last word on it, and it was for {row.settle_on}"
        turn.flag(row, BreakKind.OVERDUE_INSTRUCTION, row.request_id, detail)

    def _days(self, countries: tuple[str, ...]) -> SettlementDays:
        return SettlementDays(countries, self._config.holidays)


def announce(row: Instruction, turn: Turn) -> None:
    turn.save(row)
    turn.publish(f"instruction:{row.state}", row.instruction, instruction_view(row))
