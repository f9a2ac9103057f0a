"""An auditor is only worth having if it catches things. Each of these plants a real bug."""

import pytest

from exchange8.domain.quotes import Top
from exchange8.domain.routes import LegState
from exchange8.router.core import fills, planner
from exchange8.router.core.decisions import Access
from exchange8.router.core.inbound import Inbound
from exchange8.router.core.legs import Legs
from exchange8.router.core.phases import Phases
from exchange8.router.core.requests import Requests
from exchange8.router.core.rows import Ending
from exchange8.router.core.switches import Switches
from exchange8.router.core.throttle import Throttle
from exchange8.router.core.views import route_view
from exchange8.runtime.memory_store import MemoryStore
from exchange8.runtime.writer import Writer
from exchange8.sandbox.simulation.router_process import RouterProcess
from tests.sandbox.simulation.catching import rule_broken


def no_exec_id_check(patch):
    """The store's key would refuse the repeat, so this bug makes each ExecID unique too."""
    book_fill = fills.book_fill

    def book_again(route, leg, report, turn):
        while (leg.leg_seq, report.exec_id) in route.by_exec_id:
            report.exec_id += b"'"
        book_fill(route, leg, report, turn)

    patch(fills, "is_repeat", lambda *_: False)
    patch(fills, "book_fill", book_again)


def send_before_commit(patch):
    commit = Writer._commit

    async def send_first(writer, out, now_ns):
        writer._links.release(out.sends)
        out.sends = []
        await commit(writer, out, now_ns)

    patch(Writer, "_commit", send_first)


def free_a_leg_on_timeout(patch):
    attend = Legs.attend

    def give_up(legs, route, leg, turn):
        if leg.state is LegState.PENDING and leg.deadline_ns <= turn.now_ns:
            legs.end(route, leg, Ending.UNFILLED, "", turn)
        else:
            attend(legs, route, leg, turn)

    patch(Legs, "attend", give_up)


def resend_a_stale_order(patch):
    may_resend = Inbound.may_resend
    patch(
        Inbound,
        "may_resend",
        lambda self, session, message, _, now: may_resend(self, session, message, now, now),
    )


def ignore_the_epoch(patch):
    commit = MemoryStore.commit

    async def unfenced(store, position, rows):
        stored = store._data.position
        if position.batch == stored.batch + 1 or position.epoch != stored.epoch:
            store._data.position = type(position)(position.epoch, position.batch - 1)
        try:
            await commit(store, position, rows)
        except Exception:
            store._data.position = stored
            raise

    patch(MemoryStore, "commit", unfenced)


def trade_through(patch):
    def best_within_reach(seen):
        ready = [v.price for v in seen.venues if v.available and v.access is Access.READY]
        return planner.best_of(seen, ready) if ready else None

    patch(planner, "best_available", best_within_reach)


def drop_a_fill_on_a_closed_leg(patch):
    book_fill = fills.book_fill
    patch(fills, "book_fill", lambda route, leg, *rest: leg.live and book_fill(route, leg, *rest))


def ignore_acknowledgements(patch):
    patch(Legs, "alive", lambda legs, route, leg, turn: None)


def answer_a_repeat_afresh(patch):
    patch(Requests, "repeat", lambda _, route, terms: route_view(route))


def raise_on_a_bust(patch):
    patch(fills, "amend", lambda *_: 1 / 0)


def never_route(patch):
    patch(Phases, "work", lambda *_: None)


def ignore_a_replace(patch):
    patch(Requests, "replace", lambda *_: None)


def trust_a_quote_for_ever(patch):
    patch(Top, "fresh_until", lambda *_: 2**62)


def dearest_venue_first(patch):
    patch(planner, "by_charge_then_mic", lambda venue: (-(venue.charge or 0), venue.mic))


def ignore_the_message_rate(patch):
    patch(Throttle, "delay", lambda *_: None)


def ignore_a_halt(patch):
    patch(Switches, "hear_halt", lambda *_: None)
    patch(RouterProcess, "_on_status", lambda *_: None)


@pytest.mark.parametrize(
    ("plant", "seed", "rules"),
    [
        (no_exec_id_check, 2, "no_fill_is_invented freed_only_on_evidence"),
        (send_before_commit, 3, "commit_before_send"),
        (free_a_leg_on_timeout, 2, "freed_only_on_evidence never_more_than_ordered"),
        (resend_a_stale_order, 16, "no_stale_resend"),
        (ignore_the_epoch, 1, "one_epoch_writes"),
        (trade_through, 1, "no_trade_through"),
        (drop_a_fill_on_a_closed_leg, 1, "no_fill_is_lost"),
        (ignore_acknowledgements, 1, "every_break_has_a_cause every_doubt_is_settled"),
        (answer_a_repeat_afresh, 1, "a_repeat_gets_the_first_answer"),
        (raise_on_a_bust, 2, "no_fill_is_lost"),
        (never_route, 1, "every_order_is_routed"),
        (ignore_a_replace, 1, "within_the_limit never_more_than_ordered"),
        (trust_a_quote_for_ever, 8, "only_on_fresh_quotes"),
        (dearest_venue_first, 1, "cheapest_venue_first"),
        (ignore_the_message_rate, 5, "within_the_message_rate"),
        (ignore_a_halt, 9, "no_legs_in_a_halt"),
    ],
)
def test_the_auditor_catches_a_planted_bug_within_fifty_seeds(monkeypatch, plant, seed, rules):
    plant(monkeypatch.setattr)
    assert rule_broken(seed) in rules.split()
