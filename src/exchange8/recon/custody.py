"""The ledger against the depository's statement for stock, and the bank's for cash."""

from collections.abc import Mapping
from datetime import date, timedelta

from exchange8.broker.action_reads import has_set_aside, unfinished_actions
from exchange8.broker.reports import custody
from exchange8.clearing import reports
from exchange8.domain.accounts import MINOR_UNITS, asset_of
from exchange8.domain.calendars import Calendar
from exchange8.domain.corporate_actions import ActionKind, ActionState
from exchange8.domain.manifests import StatementUsed
from exchange8.domain.settlement import ProviderRole
from exchange8.domain.units import plain
from exchange8.recon.comparisons import BROKER, CLEARING, STATEMENTS
from exchange8.recon.findings import Gap
from exchange8.recon.pages import more_or_less
from exchange8.runtime.database import Reader, Snapshot
from exchange8.runtime.reports import reporting


async def latest_statements(clearing: Reader) -> list[StatementUsed]:
    async with clearing.snapshot() as database:
        rows = [await reports.latest_statement(database, role) for role in ProviderRole]
    return [StatementUsed(s.statement, s.provider, s.date, s.time_ns) for s in rows if s]


async def compare(
    readers: Mapping[str, Reader], used: StatementUsed, calendar: Calendar, last_sets: list[int]
) -> list[Gap]:
    async with readers[CLEARING].snapshot() as database:
        stated = await reports.stated_balances(database, used.statement)
    began_ns = calendar.midnight_after(used.date - timedelta(1))
    async with reporting(readers[BROKER]) as database:
        ledger = await custody(database, used.date, began_ns, used.taken_ns, last_sets, stated)
        for asset in await _about_to_be_paid(database, used.date):
            ledger.pop(asset, None)
    gaps = []
    for asset, held in sorted(ledger.items()):
        said = stated.get(asset, 0)
        if (asset in MINOR_UNITS) == (used.provider is ProviderRole.BANK) and held != said:
            what = f"held is {more_or_less(held - said)} in the ledger than at the {used.provider}"
            seen = f"the ledger: {plain(held)}; {used.statement}: {plain(said)}"
            gaps.append(Gap(STATEMENTS, asset, what, seen))
    return gaps


async def _about_to_be_paid(database: Snapshot, day: date) -> list[str]:
    """A provider pays in the morning, and the ledger at the end of the day.

    A holder that is set aside may stay unpaid for any time, so it must not stop the comparison.
    """
    return [
        asset_of(action.terms.symbol) if action.terms.kind is ActionKind.SPLIT else action.currency
        for action in await unfinished_actions(database)
        if action.state is ActionState.BOOKED
        and action.terms.pay_date <= day
        and not await has_set_aside(database, action.action)
    ]
