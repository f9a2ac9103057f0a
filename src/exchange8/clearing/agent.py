"""Drives clearing: it finds unfinished work in committed rows, and deals with the providers.

It keeps nothing that matters, so it can stop anywhere. It awaits only what it is given, so the
simulator runs this very code.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import date
from hashlib import sha256
from typing import NamedTuple, Protocol

from exchange8.clearing.core.clearing import Command
from exchange8.clearing.core.instructions import CARRIED, is_past
from exchange8.clearing.core.rows import PAGE_OBLIGATIONS, Instruction, Request
from exchange8.clearing.core.views import request_view
from exchange8.domain.settlement import (
    Dispatch,
    Evidence,
    Heard,
    Holding,
    Instruct,
    ProviderRole,
    Review,
    ShareOut,
    Status,
)
from exchange8.domain.settlement import InstructionState as State
from exchange8.domain.wire_clearing import RequestView

PAGE_ROWS = 500
_MOST_SHARED = 1000  # obligations in one commit
_HOPS = 2  # a home trade's other side goes to its own shard, and from there to clearing
_MOST_WAITS = 3  # a netting that is still changing is left to the next day


class Unclear(Exception):
    """A provider did not answer, or not in a way that proves anything. It may have acted."""


class Provider(Protocol):
    source: str  # for the evidence that it gives
    mark: str  # which ends the names of its parcels, to tell them from another provider's

    async def send(self, parcel: str, requests: Sequence[RequestView]) -> list[Evidence]:
        """Its word on each. One that it leaves out is looked up later."""

    async def look_up(self, parcel: str, request_ids: Sequence[str]) -> list[Evidence]:
        """Its word on those that it has. Leaving one out says that it has never had it.

        That one goes again in a new parcel, so it must act on one of the two at most.
        """

    async def holdings(self, day: date) -> list[Holding] | None:
        """Its statement for that day, if it gives one this way."""


class Unfinished(NamedTuple):
    row: Instruction
    request: Request | None  # its latest


class Desk(Protocol):
    """Clearing's writer, and its committed rows."""

    async def ask_all(self, commands: Sequence[Command]) -> list[object]:
        """Their answers, once all are committed. One that was set aside has None."""

    async def unfinished(self, after: str) -> list[Unfinished]:
        """A page, by id, of the instructions that have yet to end or to be shared out."""

    async def open_nettings(self, after: str) -> list[str]:
        """A page, by name."""


class Agent:
    def __init__(self, desk: Desk, providers: Mapping[ProviderRole, Provider]) -> None:
        self._desk = desk
        self.providers = providers
        self.troubles: dict[ProviderRole, str] = {}  # in the last round

    async def instruct(self, today: date, landed: Callable[[], Awaitable[None]]) -> None:
        """Close every netting that is due by the next settlement day.

        `landed` waits until what the routers have published by then has been read, or refuses.
        """
        for waits in range(_MOST_WAITS + 1):
            for _ in range(_HOPS if waits else 0):
                await landed()
            after, in_doubt = "", False
            while names := await self._desk.open_nettings(after):
                answers = await self._desk.ask_all([Instruct(n, today, waits > 0) for n in names])
                after, in_doubt = names[-1], in_doubt or any(answers)
            if not in_doubt:
                return

    async def round(self, today: date, ended: bool = False) -> None:
        """Ask what has become of requests, act on that, and send what is then waiting."""
        self.troubles = {}
        async for page in self._pages():
            await self._deal(page, today)
        async for page in self._pages():
            past = [row for row, _ in page if is_past(row, today, ended)]
            due = [row for row in past if ended or row.state in CARRIED or not row.attempt]
            await self._desk.ask_all([Review(row.instruction, today, ended) for row in due])
        async for page in self._pages():
            await self._deal([each for each in page if each.row.state is State.INTENDED], today)
        async for page in self._pages():
            await self.share_out([row for row, _ in page if row.owed])

    async def _pages(self) -> AsyncIterator[list[Unfinished]]:
        after = ""
        while page := await self._desk.unfinished(after):
            yield page
            after = page[-1].row.instruction

    async def _deal(self, page: Sequence[Unfinished], today: date) -> None:
        """A provider that is unclear once is left alone until the next round."""
        for role in [each for each in self.providers if each not in self.troubles]:
            theirs = [each for each in page if each.request and each.row.provider is role]
            try:
                lost = await self._look_up(role, (each.row for each in theirs), today)
                going = [
                    (request_view(row, request), row.parcel)
                    for row, request in theirs
                    if request and (row.state is State.INTENDED or row.request_id in lost)
                ]
                await self._send(role, going)
            except Unclear as unclear:
                self.troubles[role] = str(unclear)

    async def _look_up(
        self, role: ProviderRole, rows: Iterable[Instruction], today: date
    ) -> set[str]:
        """Returns the requests that may have been sent, and that the provider has never had."""
        parcels: dict[str, dict[str, State]] = {}
        for row in rows:
            if row.state is State.SENDING or (
                row.state is State.PENDING and row.settle_on <= today
            ):
                parcels.setdefault(row.parcel, {})[row.request_id] = row.state
        lost: set[str] = set()
        for parcel, states in parcels.items():
            said = await self.providers[role].look_up(parcel, list(states))
            if not _is_marked(parcel, self.providers[role].mark):  # then its silence proves nothing
                known, why = {each.request_id for each in said}, f"parcel {parcel} went another way"
                unknown = (name for name in states if name not in known)
                said += [Evidence(name, Status.PENDING, reference=why) for name in unknown]
            news = [
                each
                for each in said
                if states.get(each.request_id) is not State.PENDING
                or (each.status, each.quantity, each.amount) != (Status.PENDING, 0, 0)
            ]
            await self._tell(role, news)
            # One that it has acknowledged and then forgotten is not sent again. It falls overdue.
            unsure = {name for name, state in states.items() if state is State.SENDING}
            lost |= unsure - {each.request_id for each in said}
        return lost

    async def _send(self, role: ProviderRole, requests: Sequence[tuple[RequestView, str]]) -> None:
        """Each comes with the parcel that it was lost in, if any, so no name is used twice."""
        if not requests:
            return
        names = tuple(request.request_id for request, _ in requests)
        lost_in = tuple(parcel for _, parcel in requests)
        digest = sha256(" ".join(names + lost_in).encode()).hexdigest()
        parcel = f"{names[0]}-{digest[:8]}{self.providers[role].mark}"
        (allowed,) = await self._desk.ask_all([Dispatch(names, parcel, lost_in)])
        if isinstance(allowed, list) and allowed:
            going = [request for request, _ in requests if request.request_id in allowed]
            await self._tell(role, await self.providers[role].send(parcel, going))

    async def _tell(self, role: ProviderRole, said: Iterable[Evidence]) -> None:
        source = self.providers[role].source
        await self._desk.ask_all([Heard(role, each, source) for each in said])

    async def share_out(self, rows: list[Instruction]) -> None:
        while rows:
            size = count = 0
            while count < len(rows) and size < _MOST_SHARED:
                size, count = size + min(rows[count].obligations, PAGE_OBLIGATIONS), count + 1
            more = await self._desk.ask_all([ShareOut(row.instruction) for row in rows[:count]])
            rows[:count] = [row for row, again in zip(rows, more, strict=False) if again]


def _is_marked(parcel: str, mark: str) -> bool:
    return bool(re.fullmatch(f".+-[0-9a-f]{{8}}{re.escape(mark)}", parcel))
