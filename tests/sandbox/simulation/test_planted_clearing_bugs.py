"""As for the router: each of these plants a real bug in clearing, or in the ledger's side of it."""

import pytest
from msgspec.structs import replace

from exchange8.broker.core.settlements import Settlements
from exchange8.clearing.agent import Agent
from exchange8.clearing.core import evidence
from exchange8.clearing.core.clearing import Clearing
from exchange8.clearing.core.files import Files
from exchange8.clearing.core.instructions import Instructions
from exchange8.clearing.core.obligations import Obligations
from exchange8.domain.settlement import InstructionState
from tests.sandbox.simulation.catching import rule_broken


def send_before_the_dispatch_is_committed(patch):
    async def send(agent, role, requests):
        if views := [view for view, _ in requests]:
            await agent._tell(role, await agent.providers[role].send("", views))

    patch(Agent, "_send", send)


def send_again_without_looking_up(patch):
    look_up = Agent._look_up

    async def assume_it_was_lost(agent, role, rows, today):
        rows = list(rows)
        await look_up(agent, role, (row for row in rows if row.state != "sending"), today)
        return {row.request_id for row in rows if row.state == "sending"}

    patch(Agent, "_look_up", assume_it_was_lost)


def carry_the_whole_of_a_part_settlement_forward(patch):
    request = Instructions._request

    def whole(instructions, file, turn):
        row = file.row
        settled, row.settled_shares = row.settled_shares, 0
        request(instructions, file, turn)
        row.settled_shares = settled

    patch(Instructions, "_request", whole)


def take_any_last_word_for_settled(patch):
    patch(
        evidence,
        "_state_after",
        lambda _, status: InstructionState("pending" if status == "pending" else "settled"),
    )


def believe_old_evidence(patch):
    patch(evidence, "_adds_nothing", lambda *_: False)
    patch(evidence, "_why_impossible", lambda *_: None)


def settle_the_newest_first(patch):
    obligation = Files.obligation

    def from_the_end(files, name, number):
        file = files.instructions.get(name)
        return obligation(files, name, file.row.obligations - 1 - number if file else number)

    patch(Files, "obligation", from_the_end)


def clear_no_amendment(patch):
    take = Obligations.take
    patch(
        Obligations, "take", lambda self, news, turn: news.trade.version or take(self, news, turn)
    )


def start_an_interrupted_day_again(patch):
    advance = Clearing._advance_day

    def afresh(clearing, command, turn):
        if command.step == "expire":
            clearing._files.days.clear()
        return advance(clearing, command, turn)

    patch(Clearing, "_advance_day", afresh)


def forget_a_settlement_that_overtook_its_trade(patch):
    patch(Settlements, "catch_up", lambda *_: None)


def post_a_withdrawal_that_failed_as_paid(patch):
    on_withdrawal = Settlements._on_withdrawal

    def paid(settlements, news, turn):
        row = settlements._books.withdrawals[str(news.withdrawal_id)]
        in_full = replace(news, shares=0, cash=row.moved - row.amount)
        on_withdrawal(settlements, in_full if news.last else news, turn)

    patch(Settlements, "_on_withdrawal", paid)


@pytest.mark.parametrize(
    ("plant", "seed", "rules"),
    [
        (send_before_the_dispatch_is_committed, 1, "commit_before_send"),
        (send_again_without_looking_up, 2, "no_request_is_acted_on_twice"),
        (carry_the_whole_of_a_part_settlement_forward, 2, "no_request_is_acted_on_twice"),
        (take_any_last_word_for_settled, 2, "settled_only_on_evidence"),
        (believe_old_evidence, 3, "part_settlement_goes_oldest_first no_settlement_is_lost"),
        (settle_the_newest_first, 7, "part_settlement_goes_oldest_first"),
        (clear_no_amendment, 2, "cleared_as_executed"),
        (start_an_interrupted_day_again, 1, "days_neither_overlap_nor_leave_gaps"),
        (forget_a_settlement_that_overtook_its_trade, 4, "cash_is_right_to_the_cent"),
        (
            post_a_withdrawal_that_failed_as_paid,
            3,
            "custody_is_what_the_providers_hold cash_is_right_to_the_cent",
        ),
    ],
)
def test_the_auditor_catches_a_planted_bug_within_fifty_seeds(monkeypatch, plant, seed, rules):
    plant(monkeypatch.setattr)
    assert rule_broken(seed) in rules.split()
