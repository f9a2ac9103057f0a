"""Who answers for each kind of break, and how soon."""

# ruff: noqa: RUF012 (msgspec copies an empty default, and ruff cannot see that these are its)

from difflib import get_close_matches
from typing import Annotated, NamedTuple

from msgspec import Meta

from exchange8.domain.config_sections import Natural, Section
from exchange8.domain.errors import InputError
from exchange8.domain.orders import Word

Minutes = Annotated[int, Meta(ge=1, le=366 * 24 * 60)]


class Duty(NamedTuple):
    owner: str
    minutes: int


OTHER_KINDS = Duty("operations", 24 * 60)
_USUAL = {
    # Shares or money are held, or exposed to the market, until somebody acts.
    Duty("trading", 15): """
        unknown_leg missing_fill revived_leg excess_fill orphan_fill unanswered route_mismatch""",
    Duty("trading", 4 * 60): """
        surplus_fill conflicting_fill price_breach orphan_amendment unreadable_report limit_breach
        conflicting_trade client_reject trades_copies messages_lost""",
    # Our own records disagree, or the software failed.
    Duty("engineering", 60): """
        set_aside orphan_leg orphan_route control_totals damaged_snapshot streams_positions
        receipts_orders orders_versions orders_executions orders_routes trades_executions
        trades_matcher trades_obligations executions_postings settlements_postings holds_orders
        balances_postings instructions_obligations instructions_evidence instructions_postings
        too_many_differences one_sided_netting views_sources""",
    Duty("operations", 4 * 60): "overdraft restored",
    Duty("settlements", 24 * 60): """
        unmatched_evidence conflicting_evidence settlement_difference overdue_instruction aged_fail
        ledger_statements missed_entitlement claim""",
}
KINDS = {kind: duty for duty, kinds in _USUAL.items() for kind in kinds.split()}


def check_kind(field: str, kind: str) -> None:
    if kind not in KINDS:
        close = "".join(f"; did you mean {each}?" for each in get_close_matches(kind, KINDS, 1))
        raise InputError(f"{field}: {kind[:40]!r} is not a kind of break{close}")


class Breaks(Section, frozen=True, kw_only=True):
    """In each table, the key `default` stands for every kind that it does not name."""

    owners: dict[str, Word] = {}
    due_minutes: dict[str, Minutes] = {}
    copy_grace_ms: Natural = 30_000  # how far a drop-copy session and its venue's fills may drift

    def __post_init__(self) -> None:
        for field in "owners", "due_minutes":
            for kind in sorted(getattr(self, field).keys() - {"default"}):
                check_kind(field, kind)

    def duty(self, kind: str) -> Duty:
        usual, owners, minutes = KINDS.get(kind, OTHER_KINDS), self.owners, self.due_minutes
        return Duty(
            owners.get(kind) or owners.get("default", usual.owner),
            minutes.get(kind) or minutes.get("default", usual.minutes),
        )
