"""The batch loop: take what is waiting, fetch, apply, commit, and only then release.

It awaits nothing but its store, so the live system, the backtest and the tests all run this code,
on an event loop or on a virtual clock.
"""

import logging
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Generic, Protocol, TypeVar, cast, get_args

from msgspec import Struct, json
from msgspec.structs import replace

from exchange8.domain.core import (
    Audit,
    Break,
    Core,
    Effects,
    Fact,
    Key,
    Outgoing,
    Reassign,
    Reconfigured,
    Row,
    TookOver,
)
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.restoration import Restoration, Resume
from exchange8.runtime.backlog import Backlog
from exchange8.runtime.correlation import correlated
from exchange8.runtime.standing import Standing
from exchange8.runtime.store import Fenced, Position, Store, StoreAway, StoreError
from exchange8.runtime.tables import SKIPPED, AuditRow, Cursor, OutboxRow

log = logging.getLogger(__name__)

In = TypeVar("In")
Edge = Audit | Break | Cursor | Reassign | Resume
Reply = Callable[[object], None]  # takes the core's answer, or a Refusal

SET_ASIDE = "set_aside"  # the kind of break
_MOST_READS = 4  # a key may name a receipt, which names an order, which names an account
_EDGE = frozenset(get_args(Edge))  # a look-up is several times quicker than `isinstance`
_FAILED = Refusal(Code.SET_ASIDE, "the request failed and was set aside as a break")


class Links(Protocol):
    """The sockets that a writer's bytes leave by."""

    def release(self, sends: Sequence[Outgoing]) -> None: ...

    def close_all(self) -> None: ...


class Waiting(Struct, Generic[In], gc=False):
    item: In | Edge  # those from the edge never reach the core
    reply: Reply | None = None
    cursor: Cursor | None = None  # its place in another writer's outbox
    skipped: int = 0  # the facts just before it there that were not for this core
    request: str = ""  # the id of the HTTP request that brought it


class Poisoned(Exception):
    """The core raised, or the store refused one of its rows. Nothing was written."""


class Writer(Generic[In]):
    """Runs one core. If `recover` or `step` raises, call `stand_down`, and then `recover`."""

    _core: Core[In]  # from the first recovery on

    def __init__(
        self,
        new_core: Callable[[], Core[In]],
        store: Store,
        links: Links,
        clock: Callable[[], int],
        max_waiting: int = 10_000,
        latest_restoration: Callable[[], Restoration] = Restoration,
        waiting_ms: int = 500,
    ) -> None:
        self._new_core = new_core
        self._store = store
        self._links = links
        self._clock = clock
        self._latest_restoration = latest_restoration
        self.queue: Backlog[Waiting[In]] = Backlog(clock, max_waiting, waiting_ms)
        self._batch: list[Waiting[In]] = []
        self._later: list[object] = []
        self.active = False
        self.position = Position()
        self.cursors: dict[str, int] = {}
        self.restoration = Restoration()  # as the core has it
        self.elsewhere: Standing | None = None  # while another node is known to run it
        self.usual_batch = 0.0  # inputs, over the last few steps
        self.deadline_ns: int | None = None
        self.on_facts: list[Callable[[list[OutboxRow]], None]] = []  # once they are committed
        self._facts: list[OutboxRow] = []

    @property
    def standing(self) -> Standing | None:
        """Wherever it runs. None if it is not known to."""
        if self.active:
            return Standing(self.position, self.restoration, self.cursors)
        return self.elsewhere

    @property
    def backlog(self) -> int:
        """The inputs that are ready for a batch."""
        return self.queue.ready

    def submit(self, waiting: Waiting[In], new_work: bool = False, first: bool = False) -> None:
        """Only new work is ever shed. Whoever submits the rest must stop reading when we lag."""
        if not self.active:
            raise Refusal(Code.UNAVAILABLE, "the writer is not running here just now; retry")
        order_id = getattr(waiting.item, "order_id", None) if waiting.reply else None
        if new_work:
            self.queue.add_new(waiting, order_id)
        else:
            self.queue.add(waiting, order_id, waiting.cursor is not None, first)

    async def recover(self) -> None:
        """The one path for start-up, failover and a commit of unknown outcome."""
        position = await self._store.take_over()
        if position.batch < self.position.batch:
            raise StoreError(
                f"the database has lost commits: it is at batch {position.batch}, and we committed "
                f"{self.position.batch}. Stop this node, and run `exchange8 restore --mark`"
            )
        self.position = position
        await self._reload()
        if (latest := self._latest_restoration()).since_ns > self.restoration.since_ns:
            await self._adopt(latest)
        out, now_ns = Effects(), self._clock()
        out.audits.append(Audit("writer", "take_over", "epoch", after=self.position.epoch))
        self._core.apply(TookOver(), now_ns, out)
        self.deadline_ns = self._core.tick(now_ns, out)
        await self._commit(out, now_ns)
        self._release(out)
        self._queue_later()
        self.active = True

    async def _adopt(self, restoration: Restoration) -> None:
        """Before the core does anything. Readers may hold places that the outbox has lost."""
        out, after = Effects(), self.position.outbox_seq
        out.rows.append(restoration)
        out.facts.append(Fact(SKIPPED, {"after": after}, "outbox"))
        out.audits.append(Audit("writer", "restore:skip", "outbox", after, restoration, "warning"))
        self.position = replace(self.position, outbox_seq=max(after, restoration.least_count))
        await self._commit(out, self._clock())
        self._release(out)
        await self._reload()

    def stand_down(self) -> None:
        """Stop acting on what memory holds: close the sockets, and send every caller away."""
        self.active, self.deadline_ns = False, None
        self._links.close_all()
        unknown = Refusal(Code.OUTCOME_UNKNOWN, "outcome unknown, retry with the same key")
        for waiting in (*self._batch, *self.queue.clear()):
            _answer(waiting, unknown)
        self._batch.clear()
        self._later.clear()

    async def step(self, renew_lease: bool = False) -> None:
        """Run one batch: whatever arrived during the last commit, and whatever is due."""
        batch, shed = self.queue.take()
        self._batch = batch
        for waiting in shed:
            _answer(waiting, self.queue.too_slow())
        self.usual_batch += (len(batch) - self.usual_batch) / 16
        for waiting in batch:
            if type(waiting.item) is Reconfigured:
                await self._reload()
                break
        try:
            await self._run(batch, tick=True, always_commit=renew_lease)
        except Poisoned:
            await self._reload()
            for waiting in batch:
                await self._run_alone(waiting)
            await self._run([], tick=True, always_commit=renew_lease)
        self._batch = []
        self._queue_later()

    async def _run_alone(self, waiting: Waiting[In]) -> None:
        """Apply it, or have the core set it aside, or as a last resort open the break ourselves."""
        if (why := await self._attempt(waiting)) is None:
            return
        if type(waiting.item) not in _EDGE and not await self._attempt(waiting, why):
            return
        subject = f"{type(waiting.item).__name__}@{self.position.batch + 1}"
        fault = Break(SET_ASIDE, subject, why, self._clock())
        await self._run([Waiting(fault, None, waiting.cursor, waiting.skipped)], tick=False)
        _answer(waiting, _FAILED)

    async def _attempt(self, waiting: Waiting[In], set_aside: str | None = None) -> str | None:
        """Returns why it failed, if it did, with the core as it was before."""
        try:
            await self._run([waiting], tick=False, set_aside=set_aside)
        except Poisoned as poisoned:
            what = "set aside" if set_aside else "apply"
            log.error(
                "cannot %s a %s", what, type(waiting.item).__name__, exc_info=poisoned.__cause__
            )
            await self._reload()
            return str(poisoned)
        return None

    async def _run(
        self,
        batch: Sequence[Waiting[In]],
        tick: bool,
        always_commit: bool = False,
        set_aside: str | None = None,
    ) -> None:
        out, cursors = Effects(), self.cursors.copy()
        answers: list[tuple[Waiting[In], object]] = []
        try:
            await self._fetch_for(batch, set_aside)
            now_ns = self._clock()
            for waiting in batch:
                out.reply = None
                if cursor := waiting.cursor:
                    if cursor.seq - waiting.skipped != cursors.get(cursor.source, 0) + 1:
                        # Seen before, or out of turn and to be read again.
                        answers.append((waiting, None))
                        continue
                    cursors[cursor.source] = cursor.seq
                    out.rows.append(cursor)
                audited = len(out.audits)
                self._apply(waiting.item, set_aside, now_ns, out)
                if waiting.request and len(out.audits) > audited:
                    out.audits[audited:] = correlated(out.audits[audited:], waiting.request)
                if waiting.reply:
                    answers.append((waiting, out.reply))
            if tick:
                self.deadline_ns = self._core.tick(now_ns, out)
            # Bytes alone need a commit too: it is what proves that we are not fenced.
            if out.rows or out.facts or out.audits or out.sends or always_commit:
                await self._commit(out, now_ns)
        except (Fenced, StoreAway):
            raise
        except Exception as error:
            raise Poisoned(describe(error)) from error
        self.cursors = cursors
        self._release(out)
        for waiting, answer in answers:
            _answer(waiting, answer)

    async def _fetch_for(self, batch: Sequence[Waiting[In]], set_aside: str | None) -> None:
        asked: set[Key] = set()
        try:
            for _ in range(_MOST_READS):  # nearly always one at most
                keys: dict[Key, None] = {}
                for waiting in batch:
                    if type(waiting.item) not in _EDGE:
                        for key in self._core.missing(cast(In, waiting.item)):
                            if key not in asked:
                                keys[key] = None
                if not (keys and (rows := await self._store.fetch(keys))):
                    return
                self._core.restore(rows)
                asked.update(keys)
        except (Fenced, StoreAway):
            raise
        except Exception:
            # Fetching may be the very thing that fails, and the input must still be stepped past.
            if set_aside is None:
                raise
            await self._reload()

    def _apply(self, item: In | Edge, set_aside: str | None, now_ns: int, out: Effects) -> None:
        if type(item) in _EDGE:
            if isinstance(item, Audit):
                out.audits.append(item)
            elif isinstance(item, Reassign):
                out.rows.append(row := item.assignment)
                before = {"owner": item.owner_before, "due_ns": item.due_before_ns}
                out.audits.append(Audit(row.actor, "break:assign", row.subject, before, row))
            elif isinstance(item, Resume):
                out.rows.append(replace(self.restoration, halted=False))
                why = self.restoration.why
                out.audits.append(Audit(item.actor, "restore:resume", why, None, item, "warning"))
                out.later.append(Reconfigured())
            else:
                out.rows.append(cast(Row, item))
        elif set_aside is None:
            self._core.apply(cast(In, item), now_ns, out)
        else:
            self._core.set_aside(cast(In, item), set_aside, now_ns, out)
            out.reply = out.reply or _FAILED

    async def _commit(self, out: Effects, now_ns: int) -> None:
        at, rows = self.position, out.rows
        outbox_seq, audit_seq, audit_hash = at.outbox_seq, at.audit_seq, at.audit_hash
        facts = []
        for fact in out.facts:
            outbox_seq += 1
            facts.append(
                OutboxRow(
                    outbox_seq,
                    fact.event_type.split(":")[1],
                    fact.event_type,
                    fact.schema_version,
                    fact.correlation_id,
                    fact.causation_id,
                    now_ns,
                    fact.payload,
                )
            )
        rows += facts
        for audit in out.audits:
            entry = json.encode(audit)
            audit_seq, audit_hash = audit_seq + 1, chain(audit_hash, now_ns, entry)
            rows.append(AuditRow(audit_seq, now_ns, entry, audit_hash))
        position = Position(at.epoch, at.batch + 1, outbox_seq, audit_seq, audit_hash)
        await self._store.commit(position, rows)
        self.position, self._facts = position, facts

    def _release(self, out: Effects) -> None:
        if out.sends:
            self._links.release(out.sends)
        facts, self._facts = self._facts, []
        for listener in self.on_facts if facts else ():
            listener(facts)
        self._later += out.later
        self._core.evict()

    def _queue_later(self) -> None:
        """Once a step, so that inputs retried singly leave theirs in the order of one batch."""
        while self._later:
            self.queue.add(Waiting(cast(In, self._later.pop())), None, False, first=True)

    async def _reload(self) -> None:
        rows: list[Row] = await self._store.load()
        self.cursors = {row.source: row.seq for row in rows if isinstance(row, Cursor)}
        self.restoration = next((r for r in rows if isinstance(r, Restoration)), Restoration())
        self._core = self._new_core()
        self._core.restore(row for row in rows if not isinstance(row, Cursor))


def describe(error: Exception) -> str:
    """Short and plain ASCII, so that the break which quotes it cannot be refused in its turn."""
    return f"{type(error).__name__}: {error}".encode("unicode_escape").decode()[:500]


def chain(previous_hash: bytes, time_ns: int, entry: bytes) -> bytes:
    """Neither hex nor a number has a space, so no byte can pass from one part to the next."""
    return sha256(b"%b %d %b" % (previous_hash.hex().encode(), time_ns, entry)).digest()


def _answer(waiting: Waiting[In], answer: object) -> None:
    reply, waiting.reply = waiting.reply, None
    if reply:
        reply(answer)
