"""Books and pays the dividends and splits that are due at the end of a day, on every shard."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal

from msgspec.structs import replace

from exchange8.api.backend import Authority, Backend
from exchange8.api.routers import switch
from exchange8.broker import action_reads
from exchange8.broker.core.broker import Input as BrokerInput
from exchange8.broker.core.rows import Action
from exchange8.clearing import reads
from exchange8.clearing.core.files import BreakKind
from exchange8.clearing.office import Office
from exchange8.domain.accounts import Grant
from exchange8.domain.core import Break
from exchange8.domain.corporate_actions import ActionKind, ActionState, AdvanceAction, JoinAction
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import CancelAll
from exchange8.domain.wire_broker import ActionView
from exchange8.domain.wire_clearing import DayView
from exchange8.domain.wire_imports import CloseEntry, ClosesImport

log = logging.getLogger(__name__)

_PATIENCE_S = 30  # for venues to confirm cancels
_LOOK_S = 0.05


class ActionBooking:
    def __init__(self, backend: Backend, office: Office) -> None:
        self._backend = backend
        self._office = office

    async def run(self, day: DayView, grant: Grant) -> None:
        if (broker := self._backend.broker) is None:
            return
        async with broker.reader.snapshot() as database:
            actions = await action_reads.unfinished_actions(database)
        for action in actions:
            next_day = self._next_day(day.date, action.terms.symbol)
            if action.state is not ActionState.BOOKED and action.terms.ex_date <= next_day:
                await self._book(broker, action, grant)
                # It may have been withdrawn since it was listed, and announced with other dates.
                action = await action_reads.get_action(broker.reader, action.action)
            if action.state is not ActionState.BOOKED:
                continue
            terms = action.terms
            if terms.record_date <= day.date:
                await self._flag_claims(action)
            if max(terms.pay_date, terms.ex_date) <= day.date:
                await self._pay(broker, action.action, grant)

    async def _pay(self, broker: Authority[BrokerInput], action: str, grant: Grant) -> None:
        """While a holder is set aside it stays booked, so the end of each day comes back to it."""
        await self._ask_each(action_reads.entitled_accounts(broker.reader, action))
        if not await action_reads.is_owing(broker.reader, action):
            await self._advance_action(AdvanceAction(grant, action, ActionState.PAID))

    async def _ask_each(self, pages: AsyncIterator[Sequence[tuple[int, BrokerInput]]]) -> None:
        """Each goes to its shard. One that is neither done nor kept for a break stops the run."""
        brokers = self._backend.brokers
        async for page in pages:
            await asyncio.gather(*(brokers[shard].writer.ask(command) for shard, command in page))

    async def _advance_action(self, command: AdvanceAction) -> None:
        """The first shard goes last, so a run that is interrupted does the step again."""
        brokers = self._backend.brokers
        others = await action_reads.booked_elsewhere(brokers[0].reader, command.action)
        for shard in others:
            await brokers[shard].writer.ask(command)
        await brokers[0].writer.ask(replace(command, cash_elsewhere=sum(others.values())))

    async def _flag_claims(self, action: Action) -> None:
        """The issuer pays whoever held the shares, and a fail leaves them with the wrong party."""
        terms, now_ns = action.terms, self._backend.clock()
        detail = f"it was failing on {terms.record_date}, and is carried on without {action.action}"
        fails = [""]
        while fails:
            async with self._office.reader.snapshot() as database:
                fails = await reads.carried_over(
                    database, terms.symbol, terms.record_date, fails[-1]
                )
            for name in fails:
                subject = f"{name}/{action.action}"
                await self._office.writer.ask(Break(BreakKind.CLAIM, subject, detail, now_ns))

    async def _book(self, broker: Authority[BrokerInput], action: Action, grant: Grant) -> None:
        backend, terms = self._backend, action.terms
        if splits := terms.kind is ActionKind.SPLIT:
            await switch(backend, CancelAll(f"symbol:{terms.symbol}", grant.actor))
            if await until_none(lambda: action_reads.live_orders_in(broker.reader, terms.symbol)):
                why = f"{terms.symbol} has live orders, so its split must wait; see the breaks"
                raise Refusal(Code.CONFLICT, why)
        await self._backend.landed()
        view = await broker.writer.ask(AdvanceAction(grant, action.action, ActionState.BOOKING))
        assert isinstance(view, ActionView)
        if view.state is not ActionState.BOOKING:  # it was withdrawn a moment ago
            return
        fixed = await action_reads.get_action(broker.reader, action.action)
        for other in backend.brokers[1:]:
            await other.writer.ask(JoinAction(fixed.terms, fixed.currency, fixed.new_close))
        await self._ask_each(action_reads.holders(broker.reader, terms))
        if splits and view.new_close:
            closes = ClosesImport(entries=[CloseEntry(terms.symbol, Decimal(view.new_close))])
            for fault in (await backend.import_reference(closes, grant.actor)).faults:
                log.error("%s has left its close as it was: %s", action.action, fault.detail)
        await self._advance_action(AdvanceAction(grant, action.action, ActionState.BOOKED))

    def _next_day(self, day: date, symbol: str) -> date:
        reference = self._backend.reference
        if reference.config.market.hours == "always":
            return day + timedelta(1)
        calendar = reference.calendar_for(symbol)
        return calendar.date_at(calendar.day(calendar.midnight_after(day)).open_ns)


async def until_none(count: Callable[[], Awaitable[object]]) -> bool:
    """Says whether it gave up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while await count():
                await asyncio.sleep(_LOOK_S)
            return False
    return True
