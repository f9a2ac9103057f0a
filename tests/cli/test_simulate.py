import json
import os

import pytest

from exchange8.router.core import planner
from exchange8.sandbox.simulation.faults import Fault
from tests.cli.commands import finish


@pytest.mark.slow
def test_one_seed_gives_one_history_in_any_process():
    def report(seed, hash_seed, jobs):
        words = "simulate", "--seed", seed, "--runs", 3, "--orders", 40, "--jobs", jobs, "--json"
        done = finish(*words, env=os.environ | {"PYTHONHASHSEED": hash_seed, "TZ": f"UTC-{jobs}"})
        assert done.returncode == 0, done.stdout
        return done.stdout

    first = report(5, "1", jobs=1)
    assert report(5, "2", jobs=2) == first
    assert json.loads(report(6, "1", jobs=1))["digest"] != json.loads(first)["digest"]


@pytest.mark.slow
def test_every_rule_holds_in_a_few_seeds_that_between_them_have_every_fault(run):
    """Any change to a fact shifts what each seed meets, so seeds are added until all is met."""
    rare = {
        "router_commit_fenced",
        "broker_commit_fenced",
        "broker_break_overdraft",
        "client_order_renewed",
        "posted_to_the_error_account",
        "refused_insufficient_cash",
        "refused_insufficient_stock",
        "refused_daily_limit",
        "leg_resent",
        "leg_withheld_from_resend",
        "leg_never_arrived",
        "trade_reclaim",
        "map_grew",
        "map_shrank",
        "home_trade_across_shards",
        "refused_firm_open_value",
        "matcher_commit_fenced",
        "matcher_break_damaged_snapshot",
        "home_book_moved",
        "home_cancelled_self_trade",
        "home_cancelled_trade_through",
        "home_trade_amended",
        "clearing_commit_fenced",
        "fail_carried_forward",
        "instruction_returned",
        "instruction_settled_by_offset",
        "obligation_for_a_difference",
        "posted_allocation",
        "settlement_overtook_its_trade",
    }
    unmet = {*Fault, *rare}
    for first, runs in (1, 20), *((seed, 5) for seed in range(21, 200, 5)):
        (report,) = run("simulate", "--seed", first, "--runs", runs, "--json").json
        assert report["failures"] == []
        assert 30 * runs < report["orders"] <= 100 * runs  # the broker refuses many
        if not (unmet := unmet.difference(report["faults"], report["paths"])):
            break
    assert unmet == set()


def test_a_failure_gives_its_seed_its_rule_and_the_story_of_its_order(run, monkeypatch):
    monkeypatch.setattr(planner, "MOST_TRIES", 9)
    for seed in range(1, 51):  # until it is a gateway's order that shows it
        if "takes D 11=O" in (result := run("simulate", "--seed", seed)).out:
            break
    assert result.code == 1
    for words in "broke the rule two_tries_at_a_price", "client asks:", "takes D 11=O", "we commit":
        assert words in result.out
    assert "To see it again: exchange8 simulate --seed " in result.out
