import json
import os

from exchange8.router.core import planner
from exchange8.sandbox.simulation.faults import Fault
from tests.cli.commands import finish


def test_one_seed_gives_one_history_in_any_process():
    def report(seed, hash_seed, jobs):
        words = "simulate", "--seed", seed, "--runs", 3, "--orders", 40, "--jobs", jobs, "--json"
        done = finish(*words, env=os.environ | {"PYTHONHASHSEED": hash_seed, "TZ": f"UTC-{jobs}"})
        assert done.returncode == 0, done.stdout
        return done.stdout

    first = report(5, "1", jobs=1)
    assert report(5, "2", jobs=2) == first
    assert json.loads(report(6, "1", jobs=1))["digest"] != json.loads(first)["digest"]


def test_every_rule_holds_in_a_few_seeds_that_between_them_have_every_fault(run):
    (report,) = run("simulate", "--seed", 1, "--runs", 20, "--json").json
    assert report["failures"] == []
    assert 1900 < report["orders"] <= 2000  # those placed after the close are refused
    assert report["faults"].keys() == set(Fault)
    rare = {
        "commit_fenced",
        "leg_resent",
        "leg_withheld_from_resend",
        "leg_never_arrived",
        "trade_reclaim",
    }
    assert rare <= report["paths"].keys()


def test_a_failure_gives_its_seed_its_rule_and_the_story_of_its_order(run, monkeypatch):
    monkeypatch.setattr(planner, "MOST_TRIES", 9)
    result = run("simulate", "--seed", 1, "--runs", 3)
    assert result.code == 1
    for words in "broke the rule two_tries_at_a_price", "client asks:", "takes D 11=O", "we commit":
        assert words in result.out
    assert "To see it again: exchange8 simulate --seed " in result.out
