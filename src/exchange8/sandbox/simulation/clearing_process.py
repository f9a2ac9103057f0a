"""Clearing's process: its writer, and beside it the real agent, which stops whenever that does."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import pairwise

from exchange8.clearing.agent import PAGE_ROWS, Agent, Unfinished
from exchange8.clearing.core.clearing import Clearing, Command
from exchange8.clearing.core.rows import Instruction, Netting, Request
from exchange8.domain.config import Config
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.settlement import AdvanceDay, DayStep, ProviderRole
from exchange8.domain.units import MILLISECOND, SECOND
from exchange8.domain.wire_clearing import DayView
from exchange8.sandbox.simulation.evidence import trade_date_at
from exchange8.sandbox.simulation.process import Home, Process, Sleep
from exchange8.sandbox.simulation.providers import ProviderLine, UnrulyProvider

_PATIENCE_NS, _LOOK_NS = 5 * SECOND, 50 * MILLISECOND


class ClearingProcess(Process):
    def __init__(
        self,
        config: Config,
        providers: Mapping[ProviderRole, UnrulyProvider],
        days_to_end: list[date],
        mark_news: Callable[[], Callable[[], bool]],
        name: str,
        home: Home,
    ) -> None:
        super().__init__(partial(Clearing, config), name, home)
        lines = {role: ProviderLine(each, self, home.fate) for role, each in providers.items()}
        self._agent, self._days_to_end = Agent(self, lines), days_to_end
        self._mark_news = mark_news
        self._office = self._work(config.clearing.poll_ms * MILLISECOND)
        self._go_on()

    def close(self) -> None:
        super().close()
        self._office.close()

    async def ask_all(self, commands: Sequence[Command]) -> list[object]:
        answers: dict[int, object] = {}
        for number, command in enumerate(commands):
            self.ask(command, partial(answers.__setitem__, number))
        while len(answers) < len(commands):  # a writer answers all that it holds, or stands down
            await Sleep(self.world.now_ns + MILLISECOND)
        for answer in answers.values():
            if isinstance(answer, Refusal):
                raise answer
        return [answers[number] for number in range(len(commands))]

    async def unfinished(self, after: str) -> list[Unfinished]:
        data = self._home.data
        rows = {
            row.instruction: row
            for row in data.rows(Instruction)
            if row.instruction > after and (row.owed or row.state not in ("settled", "returned"))
        }
        latest = {each.instruction: each for each in data.rows(Request)} if rows else {}
        return [Unfinished(rows[name], latest.get(name)) for name in sorted(rows)[:PAGE_ROWS]]

    async def open_nettings(self, after: str) -> list[str]:
        names = (row.netting for row in self._home.data.rows(Netting) if row.instruction)
        return sorted(name for name in names if name > after)[:PAGE_ROWS]

    def _go_on(self) -> None:
        sleep: Sleep = self._office.send(None)
        self.world.at(sleep.until_ns, partial(self.when_able, self._go_on))

    async def _work(self, poll_ns: int) -> None:
        """What `Office` does on the event loop, with an operator who retries each end of day."""
        while True:
            await Sleep(self.world.now_ns + poll_ns)
            with suppress(Refusal):
                if self.writer.active and self._days_to_end:
                    await self._end(self._days_to_end[0])
                elif self.writer.active:
                    await self._agent.round(trade_date_at(self.world.now_ns))

    async def _end(self, day: date) -> None:
        """Clearing's steps of `EndOfDay`. It does not wait between them, so news can overtake."""
        reached = await self._advance(day, DayStep.EXPIRE)
        for step, then in pairwise(DayStep):
            if reached is not step:
                continue
            if step is DayStep.COLLECT:
                await self._agent.round(day, ended=True)
            elif step is DayStep.INSTRUCT:
                await self._agent.instruct(day, self._landed)
                await self._agent.round(day, ended=True)
            reached = await self._advance(day, then)
        with suppress(ValueError):  # the other node has finished it too
            self._days_to_end.remove(day)

    async def _landed(self) -> None:
        """As `flight.landed`, but not for the brokers, whose relays may stall for days."""
        is_read, ends_ns = self._mark_news(), self.world.now_ns + _PATIENCE_NS
        while not is_read():
            if self.world.now_ns >= ends_ns:
                raise Refusal(Code.UNAVAILABLE, "a writer has yet to read a router")
            await Sleep(self.world.now_ns + _LOOK_NS)

    async def _advance(self, day: date, step: DayStep) -> DayStep:
        (view,) = await self.ask_all([AdvanceDay(day, step, "ann")])
        assert isinstance(view, DayView)
        return view.step
