"""Several broker shards in front of one router, on the virtual clock."""

from itertools import count
from random import Random

import pytest
from msgspec.structs import replace

from exchange8.broker import inbox
from exchange8.broker.core import ids, rows
from exchange8.broker.core.sessions import broker_core
from exchange8.broker.store import SCHEMA
from exchange8.domain.core import Reconfigured
from exchange8.domain.errors import Refusal
from exchange8.domain.operations import AmendTrade
from exchange8.domain.reference import Reference
from exchange8.domain.routes import Cancel, Place, Replace
from exchange8.domain.shards import Shards, shard_of
from exchange8.domain.units import ONE, to_price
from exchange8.router.inbox import from_broker
from exchange8.runtime.tables import OutboxRow
from exchange8.runtime.virtual import Host
from tests.broker.firm import Firm, Wire, refusal


class Sibling(Firm):
    """One more shard, joined to those that there are. It has an account A of its own."""

    def __init__(self, others):
        self.market = market = others[0].market
        self.shard, self.partitions, self._keys = len(others), [], (f"k{n}" for n in count(1))
        self.xtse, self.advance = others[0].xtse, market.advance
        self.broker = Host(market.world, SCHEMA, self.new_core)
        self.broker.start()
        source = f"broker/{self.shard}"
        self.to_router = Wire(source, self.broker, market.router, from_broker)
        reading = inbox.reading(self.shard, "sor", 0)
        self.to_broker = Wire("sor/0", market.router, self.broker, reading)
        self.wires = []
        for number, other in enumerate(others):
            self.wires += (
                Wire(source, self.broker, other.broker, inbox.from_sibling),
                Wire(f"broker/{number}", other.broker, self.broker, inbox.from_sibling),
            )
        for wire in self.to_broker, *self.wires:
            wire.release()
        self.open(cash="1000000")

    def new_core(self):
        return broker_core(self.market.reference, self.market.board, shard=self.shard)


@pytest.fixture
def grow(open_firm):
    """Each call adds a shard. The firm may have 10,000.00 open."""
    shards = [open_firm(brokerage={"firm_open_value": "10000"})]
    shards[0].open(cash="1000000")

    def add():
        shards.append(Sibling(shards))
        return shards[-1]

    yield shards[0], add
    for shard in shards[1:]:
        shard.audit(expect_set_aside=False)


def open_value(*shards):
    return sum(order.open_value for shard in shards for order in shard.rows(rows.Order)) // ONE


def end(shard, order):
    order.cancel()
    shard.xtse.cancelled(order.leg())


def test_a_shard_alone_has_the_whole_limit_and_tells_nobody(grow):
    first, _ = grow
    first.xtse.fill(first.resting("buy 1000 ABC @ 10.00").leg(), 100)
    first.advance(seconds=1)
    assert not [r for r in first.rows(OutboxRow) if r.event_type.endswith(("noted", "changed"))]


def test_a_new_shard_gets_only_what_the_old_one_is_not_using(grow):
    first, add = grow
    big = first.resting("buy 800 ABC @ 10.00")
    second = add()
    with pytest.raises(Refusal, match=r"broker shard 1 over its budget from 10000\.00"):
        second.place("buy 200 ABC @ 10.00")
    second.resting("buy 100 ABC @ 10.00")

    end(first, big)
    first.advance(seconds=1)
    second.resting("buy 400 ABC @ 10.00")
    first.advance(seconds=1)
    second.resting("buy 200 ABC @ 10.00")  # which is more than half of the limit
    assert open_value(first, second) == 7000


def test_a_busy_shard_is_given_room_by_many_that_each_have_little_to_spare(grow):
    first, add = grow
    for _ in range(9):
        add()
    for _ in range(7):  # it starts with room for two
        first.advance(seconds=1)
        first.resting("buy 100 ABC @ 4.00")
    assert open_value(first) == 2800


def test_a_gift_that_has_yet_to_arrive_is_nobodys_and_survives_a_restart_of_both(grow):
    first, add = grow
    big = first.resting("buy 1000 ABC @ 10.00")
    second = add()
    second.wires[1].held = True
    end(first, big)
    first.advance(seconds=1)
    first.restart()
    second.restart()
    assert refusal(first.place, "buy 600 ABC @ 10.00")[0] == "firm_open_value"
    assert refusal(second.place, "buy 100 ABC @ 10.00")[0] == "firm_open_value"
    second.wires[1].release()
    assert second.resting("buy 500 ABC @ 10.00").outcome == "working 0"


def test_a_lowered_limit_stops_every_shard_while_one_is_over_it(grow):
    first, add = grow
    second = add()
    first.resting("buy 500 ABC @ 10.00")
    first.advance(seconds=1)
    config = first.market.reference.config
    lower = replace(config, brokerage=replace(config.brokerage, firm_open_value=4000))
    first.market.reference = Reference(lower, 2)
    second.broker.ask(Reconfigured())
    assert refusal(second.place, "buy 100 ABC @ 9.50") == ("firm_open_value", "4000.00", "950.00")
    first.advance(seconds=1)
    said = len(second.rows(OutboxRow))
    first.advance(seconds=5)
    assert len(second.rows(OutboxRow)) == said  # though the first still has the old limit


def lower_the_limit(market, value):
    """A shard hears of it only when it is reconfigured."""
    config = market.reference.config
    lower = replace(config, brokerage=replace(config.brokerage, firm_open_value=value))
    market.reference = Reference(lower, 2)


def test_two_shards_cannot_both_take_what_a_third_leaves_of_a_lowered_limit(grow):
    first, add = grow
    second, third = add(), add()
    first.resting("buy 300 ABC @ 10.00")
    first.advance(seconds=1)
    for wire in *second.wires, *third.wires:
        wire.held = True
    lower_the_limit(first.market, 4000)
    for shard in second, third:
        shard.broker.ask(Reconfigured())
        shard.resting("buy 100 ABC @ 4.00")
        assert refusal(shard.place, "buy 100 ABC @ 4.00")[0] == "firm_open_value"
    assert open_value(first, second, third) == 3800


def test_nor_can_they_take_room_that_a_fourth_is_using_within_its_own_part(grow):
    first, add = grow
    second, third, fourth = add(), add(), add()
    first.advance(seconds=1)
    for shard in second, first, first, first:
        shard.resting("buy 100 ABC @ 10.00")
        first.advance(seconds=1)
    for wire in *second.wires, *third.wires, *fourth.wires:
        wire.held = True
    lower_the_limit(first.market, 4400)
    for shard in third, fourth:
        shard.broker.ask(Reconfigured())
        shard.resting("buy 100 ABC @ 1.50")
        assert refusal(shard.place, "buy 100 ABC @ 1.50")[0] == "firm_open_value"
    assert open_value(first, second, third, fourth) == 4300


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_late_or_restarts_the_shards_stay_within_the_limit_and_fall_silent(grow, seed):
    (first, add), dice, live, most = grow, Random(seed), [], 0
    shards = [first, add()]
    for step in range(120):
        if step == 40:
            shards.append(add())
        shard, wire = dice.choice(shards), dice.choice(dice.choice(shards[1:]).wires)
        if (throw := dice.random()) < 0.6:
            try:
                live.append((shard, shard.resting(f"buy {dice.choice((100, 200))} ABC @ 10.00")))
            except Refusal as refused:
                assert refused.code.reason == "firm_open_value"  # noqa: PT017
        elif throw < 0.75 and live:
            end(*live.pop(dice.randrange(len(live))))
        elif throw < 0.8:
            shard.restart()
        wire.release()
        wire.held = dice.random() < 0.4
        first.advance(ms=dice.choice((1, 150)))
        most = max(most, open_value(*shards))
    assert 7000 <= most <= 10000

    for each in live:
        end(*each)
    for wire in (wire for shard in shards[1:] for wire in shard.wires):
        wire.release()
    first.advance(seconds=1)
    said = [len(shard.rows(OutboxRow)) for shard in shards]
    first.advance(seconds=5)
    assert [len(shard.rows(OutboxRow)) for shard in shards] == said
    for shard in shards:
        assert shard.resting("buy 200 ABC @ 10.00").outcome == "working 0"


def test_orders_of_one_millisecond_differ_and_each_shard_books_its_own_with_its_own_errors(grow):
    first, add = grow
    second = add()
    ours, theirs = first.resting("buy 100 ABC @ 10.00"), second.resting("buy 100 ABC @ 10.00")
    assert (ours.id[:-1], ids.shard_in(ours.id), ids.shard_in(theirs.id)) == (theirs.id[:-1], 0, 1)
    first.xtse.fill(theirs.leg(), 300)
    assert (ours.outcome, theirs.outcome) == ("working 0", "filled 100")
    assert second.balance("ABC", "ERROR.1") == ("200", "0")
    assert (first.balance("ABC", "ERROR"), first.breaks) == (("0", "0"), [])


def test_one_shards_sale_guides_anothers_collar_until_it_is_busted(grow):
    first, add = grow
    second = add()
    order = first.resting("buy 100 ABC @ 10.90")
    first.xtse.fill(order.leg(), 100, "10.90", "17=T1")
    assert refusal(second.place, "buy 100 ABC @ 12.00")[:2] == ("price_collar", "11.99")
    first.xtse.report(order.leg(), "H", "0", "19=T1")
    assert [sale.price for sale in second.rows(rows.LastSale)] == [to_price("10.00")]
    assert refusal(second.place, "buy 100 ABC @ 12.00")[:2] == ("price_collar", "11.00")


def halve_the_close(*shards):
    market = shards[0].market
    config = market.reference.config
    halved = tuple(
        replace(each, previous_close=each.previous_close / 2) for each in config.instruments
    )
    market.reference = Reference(replace(config, instruments=halved), 2)
    for shard in shards:
        shard.ask(Reconfigured())


def test_a_sale_that_is_heard_of_after_a_split_does_not_guide_the_collar(grow):
    first, add = grow
    second = add()
    order = first.resting("buy 100 ABC @ 10.90")
    second.wires[1].held = True
    first.xtse.fill(order.leg(), 100, "10.90")
    halve_the_close(first, second)
    second.wires[1].release()
    assert refusal(second.place, "buy 100 ABC @ 12.00")[:2] == ("price_collar", "5.50")


def test_a_sale_that_is_corrected_after_a_split_does_not_guide_the_collar(grow):
    first, add = grow
    second = add()
    order = first.resting("buy 100 ABC @ 10.90")
    first.xtse.fill(order.leg(), 100, "10.90")
    halve_the_close(first, second)
    first.market.ask(AmendTrade(order.view.route_id, 1, "ops", None, to_price("10.80"), "a notice"))
    first.advance()
    for shard in first, second:
        assert refusal(shard.place, "buy 100 ABC @ 12.00")[:2] == ("price_collar", "5.50")


def test_an_order_keeps_its_router_shard_when_the_map_changes(firm):
    def remap(routers):
        config = replace(firm.market.reference.config, shards=Shards(routers=routers))
        firm.market.reference = Reference(config, routers)
        firm.restart()

    firm.to_router.held = True
    remap(4)
    orders = [firm.place("buy 200 ABC @ 5.00") for _ in range(8)]
    remap(3)
    for order in orders:
        order.replace("100")
        order.cancel()
    for order in orders:
        facts = (row.payload for row in firm.rows(OutboxRow) if row.correlation_id == order.id)
        asked = [each.shard for each in facts if isinstance(each, Place | Replace | Cancel)]
        assert asked == [shard_of(order.id, 4)] * 3
    assert len({shard_of(order.id, 4) for order in orders}) > 1
