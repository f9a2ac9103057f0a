"""What clearing holds in memory: only what this batch names, and the nettings last used."""

from collections import OrderedDict
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from exchange8.clearing.core.rows import (
    Counters,
    Day,
    Instruction,
    Netting,
    Obligation,
    Proof,
    Request,
    Statement,
    Trade,
    page_of,
)
from exchange8.domain import serials
from exchange8.domain.core import Break, Effects, Fact, Resolution, Row
from exchange8.domain.parking import Parked
from exchange8.domain.restoration import Restoration

PREFIX = "S"  # of an instruction's id
_KEPT_NETTINGS = 20_000


class BreakKind(StrEnum):
    UNMATCHED_EVIDENCE = "unmatched_evidence"
    CONFLICTING_EVIDENCE = "conflicting_evidence"
    SETTLEMENT_DIFFERENCE = "settlement_difference"
    OVERDUE_INSTRUCTION = "overdue_instruction"
    AGED_FAIL = "aged_fail"
    CLAIM = "claim"
    ONE_SIDED_NETTING = "one_sided_netting"
    SET_ASIDE = "set_aside"


class InstructionFile(Struct, eq=False):
    row: Instruction
    requests: dict[int, Request] = {}  # by attempt
    proofs: list[Proof] = []


class Turn(Struct, gc=False):
    now_ns: int
    out: Effects

    def save(self, row: Row) -> None:
        self.out.rows.append(row)

    def publish(self, event: str, correlation_id: str, payload: object) -> None:
        self.out.facts.append(Fact("exchange8:clearing:" + event, payload, correlation_id))

    def open_break(self, kind: BreakKind, subject: str, detail: str, evidence: object = "") -> None:
        self.save(Break(kind, subject, detail, self.now_ns, None, str(evidence).encode()))

    def flag(self, row: Instruction, kind: BreakKind, subject: str, detail: str) -> None:
        """A break that the instruction's own evidence will close."""
        if kind not in row.open_breaks:
            row.open_breaks = {**row.open_breaks, kind.value: subject}
            self.open_break(kind, subject, detail)
            self.save(row)

    def clear(self, row: Instruction, kind: BreakKind) -> None:
        if subject := row.open_breaks.get(kind):
            row.open_breaks = {k: s for k, s in row.open_breaks.items() if k != kind}
            self.save(Resolution(kind, subject, "clearing", f"it is {row.state}", self.now_ns))


class Files:
    def __init__(self) -> None:
        self._counters = Counters()
        self.restoration = Restoration()
        self.nettings: OrderedDict[str, Netting] = OrderedDict()  # the longest unused comes first
        self.doubted: set[str] = set()  # nettings found one-sided, and not changed since
        self.trades: dict[str, Trade] = {}
        self.pages: dict[str, dict[int, Obligation]] = {}  # by number, each one's latest version
        self.written: dict[tuple[str, int], Obligation] = {}  # in this batch: instruction, number
        self.instructions: dict[str, InstructionFile] = {}
        self.statements: dict[str, Statement] = {}
        self.days: dict[str, Day] = {}
        self.parked: dict[str, Parked] = {}

    def restore(self, rows: Iterable[Row]) -> None:
        rows = list(rows)
        for row in rows:
            if isinstance(row, Instruction):
                self.instructions[row.instruction] = InstructionFile(row)
        for row in rows:
            if isinstance(row, Obligation):
                page = self.pages.setdefault(row.page, {})
                if row.number not in page or page[row.number].version < row.version:
                    page[row.number] = row
            elif isinstance(row, Trade):
                self.trades[row.trade] = row
            elif isinstance(row, Netting):
                self.nettings[row.netting] = row
            elif isinstance(row, Request):
                self.instructions[row.instruction].requests[row.attempt] = row
            elif isinstance(row, Proof):
                self.instructions[row.instruction].proofs.append(row)
            elif isinstance(row, Statement):
                self.statements[row.statement] = row
            elif isinstance(row, Day):
                self.days[row.day] = row
            elif isinstance(row, Parked):
                self.parked[row.parked] = row
            elif isinstance(row, Restoration):
                self.restoration = row
            elif isinstance(row, Counters):
                self._counters = row

    def record(self, obligation: Obligation, turn: Turn) -> None:
        self.written[obligation.instruction, obligation.number] = obligation
        turn.save(obligation)

    def obligation(self, instruction: str, number: int) -> Obligation:
        return (
            self.written.get((instruction, number))
            or self.pages[page_of(instruction, number)][number]
        )

    def next_id(self, turn: Turn) -> str:
        counters = self._counters
        last = max(counters.last_id, self.restoration.least_serial)
        counters.last_id = serials.next_serial(last, turn.now_ns)
        turn.save(counters)
        return PREFIX + serials.spell(counters.last_id)

    def evict(self) -> None:
        for passing in (
            self.trades,
            self.pages,
            self.written,
            self.instructions,
            self.statements,
            self.days,
            self.parked,
        ):
            passing.clear()
        while len(self.nettings) > _KEPT_NETTINGS:
            self.nettings.popitem(last=False)
