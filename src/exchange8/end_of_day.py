"""The end of a business day: one run, whose every step can be interrupted and done again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import date, timedelta

from msgspec.structs import astuple

from exchange8.action_booking import ActionBooking, until_none
from exchange8.api.backend import Backend
from exchange8.clearing import reads
from exchange8.clearing.agent import Unclear
from exchange8.clearing.office import Office
from exchange8.domain.accounts import Grant
from exchange8.domain.calendars import Calendar
from exchange8.domain.client_orders import EndDay
from exchange8.domain.core import Audit
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.settlement import AdvanceDay, DayStep, statement_of
from exchange8.domain.units import to_ns
from exchange8.domain.wire_clearing import DayRun, DayView
from exchange8.domain.wire_documents import Issued
from exchange8.runtime.paging import Window
from exchange8.runtime.tasks import stop
from exchange8.views.statements.issuing import Issuer

log = logging.getLogger(__name__)

Reconcile = Callable[[str], Awaitable[str]]  # given who asks; returns its manifest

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
            DayStep.ACTIONS: ActionBooking(self._backend, self._office).run,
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
                await self._backend.landed()
                day = await self._advance(day.date, then, grant, manifest)
        return day

    async def _expire(self, day: DayView, _: Grant) -> None:
        """An order whose venue stays silent has its own break, and does not hold up the day."""
        command = EndDay(min(to_ns(day.cutoff), self._calendar.midnight_after(day.date)))

        async def any_left() -> bool:
            return any([await broker.writer.ask(command) for broker in self._backend.brokers])

        await until_none(any_left)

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
        await self._office.agent.instruct(day.date, self._backend.landed)
        await self._office.round(ending=day.date)  # what is due today must be in its statements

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
        return Issuer(*readers, backend.clock, backend.landed)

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

    @property
    def _calendar(self) -> Calendar:
        return self._backend.reference.calendar_for("")


def _log_failure(task: asyncio.Task[DayView]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error(
            "the end of day stopped: %s",
            error,
            exc_info=None if isinstance(error, Refusal) else error,
        )
