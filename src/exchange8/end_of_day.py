"""The end of a business day: one run, whose every step can be interrupted and done again."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal

from msgspec.structs import astuple, replace

from exchange8.api.backend import Authority, Backend
from exchange8.api.routers import switch
from exchange8.broker import action_reads
from exchange8.broker.core.broker import Input as BrokerInput
from exchange8.broker.core.rows import Action
from exchange8.clearing import reads
from exchange8.clearing.agent import Unclear
from exchange8.clearing.core.files import BreakKind
from exchange8.clearing.office import Office
from exchange8.domain.accounts import Grant
from exchange8.domain.calendars import Calendar
from exchange8.domain.client_orders import EndDay
from exchange8.domain.core import Audit, Break
from exchange8.domain.corporate_actions import ActionKind, ActionState, AdvanceAction, JoinAction
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import CancelAll
from exchange8.domain.settlement import AdvanceDay, DayStep, statement_of
from exchange8.domain.units import to_ns
from exchange8.domain.wire_broker import ActionView
from exchange8.domain.wire_clearing import DayRun, DayView
from exchange8.domain.wire_documents import Issued
from exchange8.domain.wire_imports import CloseEntry, ClosesImport
from exchange8.recon import flight
from exchange8.runtime.paging import Window
from exchange8.runtime.tasks import stop
from exchange8.views.statements.issuing import Issuer

log = logging.getLogger(__name__)

Reconcile = Callable[[str], Awaitable[str]]  # given who asks; returns its manifest

_PATIENCE_S = 30  # for venues to confirm cancels
_LOOK_S = 0.05
_OLDEST_DAYS = 366


class EndOfDay:
    def __init__(self, backend: Backend, office: Office, reconcile: Reconcile) -> None:
        self._backend = backend
        self._office = office
        self._reconcile = reconcile
        self._run: tuple[date, asyncio.Task[DayView]] | None = None

    async def run(self, day: date | None, grant: Grant, wait_s: float) -> DayRun:
        """Start it, resume it or join it, and say how it stands after at most `wait_s`.

        It goes on whether or not anybody is waiting. For a closed day, it only finishes the
        documents, if they were left unfinished.
        """
        if halt := self._backend.halt:
            halt.refuse_if_halted()
        day = day or self._last_closed()
        known = await self._known(day)
        was_closed = bool(known and known.step is DayStep.CLOSED)
        if known and was_closed:
            documents = await self._documents(day)
            if documents.state != "unfinished":
                return DayRun(*astuple(known), True, documents)  # type: ignore[call-arg]
        if self._run is None or self._run[1].done():
            self._run = day, asyncio.create_task(self._steps(day, grant))
            self._run[1].add_done_callback(_log_failure)
        running, task = self._run
        if running != day:
            raise Refusal(Code.CONFLICT, f"the end of {running} is still running")
        await asyncio.wait([task], timeout=wait_s)
        if task.cancelled():
            raise Refusal(Code.UNAVAILABLE, "the node is stopping; run it again to go on")
        view = task.result() if task.done() else await self._advance(day, DayStep.EXPIRE, grant)
        issued = await self._documents(day) if view.step is DayStep.CLOSED else None
        return DayRun(*astuple(view), was_closed, issued)  # type: ignore[call-arg]

    async def until_stopped(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await stop([self._run[1]] if self._run else [])

    async def _steps(self, ending: date, grant: Grant) -> DayView:
        steps: dict[DayStep, Callable[[DayView, Grant], Awaitable[str | None]]] = {
            DayStep.EXPIRE: self._expire,
            DayStep.COLLECT: self._collect,
            DayStep.ACTIONS: self._book_actions,
            DayStep.RECONCILE: lambda _, grant: self._reconcile(grant.actor),
            DayStep.INSTRUCT: self._instruct,
            DayStep.ISSUE: self._issue,
        }
        day = await self._advance(ending, DayStep.EXPIRE, grant)
        if day.step is DayStep.CLOSED:
            await self._issue(day, grant)
        for step, then in zip(steps, list(DayStep)[1:], strict=True):
            if day.step is step:
                manifest = await steps[step](day, grant)
                await self._landed()
                day = await self._advance(day.date, then, grant, manifest)
        return day

    async def _landed(self) -> None:
        await flight.landed(self._backend.readers, self._backend.drained)

    async def _expire(self, day: DayView, _: Grant) -> None:
        """An order whose venue stays silent has its own break, and does not hold up the day."""
        command = EndDay(min(to_ns(day.cutoff), self._calendar.midnight_after(day.date)))

        async def any_left() -> bool:
            return any([await broker.writer.ask(command) for broker in self._backend.brokers])

        await _until_none(any_left)

    async def _collect(self, day: DayView, grant: Grant) -> None:
        await self._office.round(ending=day.date)
        for role, provider in self._office.agent.providers.items():
            try:
                if (holdings := await provider.holdings(day.date)) is not None:
                    await self._office.writer.ask(
                        statement_of(role, day.date, holdings, grant.actor)
                    )
            except Unclear as unclear:  # the manifest shows how old the last statement is
                log.warning("the %s gave no statement for %s: %s", role, day.date, unclear)

    async def _instruct(self, day: DayView, _: Grant) -> None:
        await self._office.agent.instruct(day.date)
        await self._office.round()

    async def _issue(self, day: DayView, grant: Grant) -> None:
        """Statements are derived, so whatever is wrong with them, the day closes."""
        if (issuer := self._issuer) is None:
            return
        try:
            if issued := await issuer.issue(day.date, self._backend.reference.config):
                entry = Audit(grant.actor, "documents:issue", str(day.date), after=issued)
                await self._backend.journal.record(entry)
        except Exception as error:
            cause = error.__cause__ or error
            trace = not isinstance(error, Refusal)
            log.error("the documents of %s are unfinished: %r", day.date, cause, exc_info=trace)

    async def _documents(self, day: date) -> Issued:
        if (issuer := self._issuer) is None:
            return Issued("off")
        with suppress(Exception):  # `_issue` meets the same fault, and logs it
            return await issuer.standing(day)
        return Issued("unfinished")

    @property
    def _issuer(self) -> Issuer | None:
        backend = self._backend
        if not (backend.broker and backend.reference.config.views.enabled):
            return None
        readers = backend.views.reader, backend.broker.reader, self._office.reader
        return Issuer(*readers, backend.clock, self._landed)

    async def _book_actions(self, day: DayView, grant: Grant) -> None:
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
                await self._ask_each(action_reads.entitled_accounts(broker.reader, action.action))
                await self._advance_action(AdvanceAction(grant, action.action, ActionState.PAID))

    async def _ask_each(self, pages: AsyncIterator[Sequence[tuple[int, BrokerInput]]]) -> None:
        """Each command goes to the shard that it comes with."""
        async for page in pages:
            for broker in self._backend.brokers:
                await broker.writer.ask_all([c for shard, c in page if shard == broker.partition])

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
            if await _until_none(lambda: action_reads.live_orders_in(broker.reader, terms.symbol)):
                why = f"{terms.symbol} has live orders, so its split must wait; see the breaks"
                raise Refusal(Code.CONFLICT, why)
        await self._landed()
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

    async def _advance(
        self, day: date, step: DayStep, grant: Grant, manifest: str | None = None
    ) -> DayView:
        view = await self._office.writer.ask(AdvanceDay(day, step, grant.actor, manifest))
        assert isinstance(view, DayView)
        return view

    async def _known(self, day: date) -> DayView | None:
        """How it stands, if its end has begun. A day that cannot be ended is refused."""
        if day > (last := self._last_closed()):
            why = f"{day} is not over; the last day that is over is {last}"
            raise Refusal(Code.CONFLICT, why, str(last), str(day))
        async with self._office.reader.snapshot() as database:
            latest = (await reads.list_days(database, Window(1))).items
            known = await reads.get_day(database, day)
        if latest and not known and latest[0].date > day:
            raise Refusal(
                Code.CONFLICT, f"the end of {latest[0].date} has been run, and covered {day}"
            )
        if not known and (last - day).days > _OLDEST_DAYS:
            why = f"{day} is more than {_OLDEST_DAYS} days ago; end a later day, which covers it"
            raise Refusal(Code.REQUEST_INVALID, why)
        return known

    def _last_closed(self) -> date:
        """A market that never closes ends its day when it is told to."""
        calendar, now_ns = self._calendar, self._backend.clock()
        today = calendar.date_at(now_ns)
        if self._backend.reference.config.market.hours == "always":
            return today
        close_ns = calendar.last_close(today)
        return calendar.date_at(
            close_ns if close_ns <= now_ns else calendar.last_close(today - timedelta(1))
        )

    def _next_day(self, day: date, symbol: str) -> date:
        reference = self._backend.reference
        if reference.config.market.hours == "always":
            return day + timedelta(1)
        calendar = reference.calendar_for(symbol)
        return calendar.date_at(calendar.day(calendar.midnight_after(day)).open_ns)

    @property
    def _calendar(self) -> Calendar:
        return self._backend.reference.calendar_for("")


async def _until_none(count: Callable[[], Awaitable[object]]) -> bool:
    """Says whether it gave up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while await count():
                await asyncio.sleep(_LOOK_S)
            return False
    return True


def _log_failure(task: asyncio.Task[DayView]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error(
            "the end of day stopped: %s",
            error,
            exc_info=None if isinstance(error, Refusal) else error,
        )
