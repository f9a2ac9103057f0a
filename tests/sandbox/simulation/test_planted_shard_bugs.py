"""As for the router: each of these plants a real bug in how shards work together."""

import pytest
from msgspec.structs import replace

from exchange8.broker import inbox as broker_inbox
from exchange8.broker.core.budgets import Budgets
from exchange8.domain.routes import Cancel
from exchange8.router import inbox as router_inbox
from exchange8.router.core.home_answers import HomeAnswers
from exchange8.router.core.repairs import Repairs
from exchange8.router.core.switches import Switches
from exchange8.sandbox.simulation import routing
from tests.sandbox.simulation.catching import rule_broken


def route_in_every_shard(patch):
    patch(router_inbox, "_addressed_to", lambda _, row: router_inbox.from_broker(row))


def look_for_an_order_only_where_the_map_has_it(patch):
    patch(routing, "has_order", lambda *_: False)


def send_every_cancel_to_the_first_shard(patch):
    from_broker = router_inbox.from_broker

    def misaddressed(row):
        item = from_broker(row)
        if item and isinstance(item.request, Cancel):
            return replace(item, request=replace(item.request, shard=0))
        return item

    patch(router_inbox, "from_broker", misaddressed)


def hear_only_the_first_router(patch):
    from_router = broker_inbox.from_router
    patch(
        broker_inbox,
        "from_router",
        lambda row, router, shard: None if router else from_router(row, router, shard),
    )


def keep_a_kill_switch_to_one_shard(patch):
    share = Switches.share
    patch(
        Switches,
        "share",
        lambda self, controls, turn: share(self, [c for c in controls if c.kind != "kill"], turn),
    )


def give_each_shard_the_firms_whole_limit(patch):
    patch(Budgets, "allowance", lambda self, _: self.limit)


def pass_on_no_home_fill(patch):
    pass_on = HomeAnswers.pass_on

    def all_but_fills(answers, news, turn):
        reports = [each for each in news.outcome.reports if not each.exec_id]
        pass_on(answers, replace(news, outcome=replace(news.outcome, reports=reports)), turn)

    patch(HomeAnswers, "pass_on", all_but_fills)


def amend_one_shards_side_of_a_home_trade(patch):
    patch(Repairs, "follow", lambda *_: None)


@pytest.mark.parametrize(
    ("plant", "seed", "rules"),
    [
        (route_in_every_shard, 2, "an_order_has_one_shard"),
        (look_for_an_order_only_where_the_map_has_it, 35, "an_order_has_one_shard"),
        (send_every_cancel_to_the_first_shard, 2, "a_hold_outlasts_its_route"),
        (hear_only_the_first_router, 5, "every_trade_is_in_the_ledger_once"),
        (keep_a_kill_switch_to_one_shard, 8, "a_kill_switch_stops_every_shard"),
        (give_each_shard_the_firms_whole_limit, 17, "the_firms_limit_holds_over_all_shards"),
        (pass_on_no_home_fill, 2, "no_fill_is_lost every_break_has_a_cause"),
        (amend_one_shards_side_of_a_home_trade, 2, "no_fill_is_lost every_break_has_a_cause"),
    ],
)
def test_the_auditor_catches_a_planted_bug_within_fifty_seeds(monkeypatch, plant, seed, rules):
    plant(monkeypatch.setattr)
    assert rule_broken(seed) in rules.split()
