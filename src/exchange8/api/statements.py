"""A provider's statement: what became of requests, and what it held at the end of a day."""

import asyncio
from collections import Counter
from contextlib import suppress

from exchange8.access.policy import Action
from exchange8.api.endpoints import Call, Endpoint
from exchange8.clearing import reads
from exchange8.clearing.core.evidence import APPLIED, KNOWN
from exchange8.domain.accounts import MINOR_UNITS
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.settlement import Heard, ProviderRole, TakeStatement, statement_of
from exchange8.domain.wire_clearing import StatementBody, StatementTaken, holdings_in

_FOLLOW_S = 2  # what has not reached the ledger by then does so with the next round


async def take_statement(call: Call) -> StatementTaken:
    """Take outcomes of requests, and one day's balances. A repeat changes nothing."""
    body: StatementBody = call.body
    today = call.backend.reference.date_at("", call.backend.clock())
    for day in filter(None, (body.date, *(each.date for each in body.outcomes))):
        if day > today:
            why = f"date: {day} is in the future; today is {today}"
            raise Refusal(Code.REQUEST_INVALID, why, str(today), str(day))
    statement = None
    if body.date and body.balances is not None:
        if body.provider is ProviderRole.BANK and body.balances.keys() - MINOR_UNITS:
            raise Refusal(Code.REQUEST_INVALID, "balances: a bank holds only cash")
        statement = statement_of(body.provider, body.date, holdings_in(body.balances), call.actor)
    taken = StatementTaken(today)
    await (_check if body.dry_run else _take)(call, statement, taken)
    return taken


async def _check(call: Call, statement: TakeStatement | None, taken: StatementTaken) -> None:
    """Whether an outcome is news, or contradicts an earlier one, shows only when it is taken."""
    body: StatementBody = call.body
    names = [each.request_id for each in body.outcomes]
    async with call.clearing.office.reader.snapshot() as database:
        ours = await reads.requests_among(database, body.provider, names)
        if statement:
            standing = await reads.standing_statement(database, statement.series)
            taken.new_balances = standing != statement.statement
    taken.breaks = [number for number, name in enumerate(names) if name not in ours]


async def _take(call: Call, statement: TakeStatement | None, taken: StatementTaken) -> None:
    body: StatementBody = call.body
    office, source = call.clearing.office, f"{body.source}, imported by {call.actor}"
    if body.outcomes:  # first, so that no crash can leave them taken and unaudited
        given = {"source": body.source, "outcomes": len(body.outcomes)}
        await office.writer.ask(call.audit("statement:outcomes", body.provider, after=given))
    answers = await office.ask_all(
        [Heard(body.provider, each.evidence(), source) for each in body.outcomes]
    )
    counts = Counter(answers)
    taken.applied, taken.known = counts[APPLIED], counts[KNOWN]
    taken.breaks = [number for number, each in enumerate(answers) if each not in (APPLIED, KNOWN)]
    if statement:
        taken.new_balances = bool(await office.writer.ask(statement))
    if taken.applied:
        with suppress(TimeoutError, Refusal):
            async with asyncio.timeout(_FOLLOW_S):
                await office.share_out([each.request_id for each in body.outcomes])
                await call.backend.landed()


ENDPOINTS = (
    Endpoint(
        "POST",
        "/v1/clearing/statements",
        Action.SETTLE,
        take_statement,
        StatementTaken,
        StatementBody,
    ),
)
