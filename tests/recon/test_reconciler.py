"""Manifests and breaks from one run to the next."""

import json
from datetime import timedelta

import pytest
from msgspec.structs import replace

from exchange8.domain.errors import Refusal
from exchange8.domain.units import SECOND
from exchange8.recon import findings, pages
from tests.end_of_day.street import behind
from tests.recon.firm import TODAY, open_firm

MORE = "UPDATE broker.balance SET settled = settled + $2 WHERE account = $1 AND asset = 'CAD'"


async def signed(firm, name):
    return await firm.office.get(f"/v1/manifests/{name}")


async def resolve_all(firm):
    names = [{"kind": kind, "subject": subject} for kind, subject in await firm.breaks()]
    await firm.office.post("/v1/breaks/bulk-resolutions", {"breaks": names, "evidence": "seen"})


async def test_a_rerun_reproduces_a_manifest_after_more_trading_and_a_repair_supersedes_it(firm):
    account, idle = await firm.account(), await firm.account()
    await firm.buy(account)
    await firm.plant(MORE, idle, 500_000_000)
    first, kept = await firm.reconcile(), await signed(firm, "M1")
    (difference,) = first["manifest"]["differences"]
    assert difference["what"] == "CAD settled is 5 more in the balance than in its postings"
    totals = {each["name"]: each["totals"] for each in first["manifest"]["streams"]}
    assert totals["sor/0"] == {"trades": "1", "shares bought": "100", "CAD bought": "1001"}

    await firm.buy(account)
    await firm.settle()
    assert (await firm.reconcile("M1"))["outcome"] == "reproduced"
    assert await signed(firm, "M1") == kept
    second = (await firm.reconcile())["manifest"]
    assert second["since"] == first["manifest"]["cutoff"]
    assert [s["after"] for s in second["streams"]] == [
        s["through"] for s in first["manifest"]["streams"]
    ]

    await firm.plant(MORE, idle, -500_000_000)
    repaired = await firm.reconcile("M1")
    assert (repaired["outcome"], repaired["manifest"]["differences"]) == ("superseded", [])
    assert await signed(firm, "M1.1") == kept
    listed = [json.loads(each["manifest"]) for each in await firm.office.items("/v1/manifests")]
    assert [(each["number"], each["revision"]) for each in listed] == [(2, 1), (1, 2), (1, 1)]


async def test_a_resolved_difference_stays_resolved_until_it_changes_or_goes_and_comes_back(firm):
    account = await firm.account()
    for more, open_breaks in (1, 1), (0, 0), (1, 1), (-2, 0), (1, 1):
        await firm.plant(MORE, account, more)
        await firm.reconcile()
        assert len(await firm.breaks()) == open_breaks, more
        if open_breaks:
            await resolve_all(firm)


async def test_a_run_opens_only_so_many_breaks_and_a_rerun_goes_on(firm, monkeypatch):
    monkeypatch.setattr(findings, "MOST_BREAKS", 2)
    for _ in range(3):
        await firm.plant(MORE, await firm.account(), 1)
    run = await firm.reconcile()
    assert run["open_breaks"] == {"balances_postings": 2, "too_many_differences": 1}
    assert not run["manifest"]["complete"]
    run = await firm.reconcile("M1")
    assert (run["open_breaks"]["balances_postings"], run["manifest"]["complete"]) == (3, True)


async def test_a_subject_that_stays_in_flight_is_left_to_the_next_window(firm, monkeypatch):
    order = await firm.buy(await firm.account())
    await firm.plant("DELETE FROM broker.receipt WHERE order_id = $1", order)

    async def always(readers, at, subjects):
        return subjects

    with monkeypatch.context() as patched:
        patched.setattr(pages.flight, "in_flight", always)
        run = await firm.reconcile()
    assert (run["deferred"], run["open_breaks"]) == (1, {})
    assert (await firm.reconcile())["open_breaks"] == {"receipts_orders": 1}


async def test_statements_are_compared_by_business_date_and_a_line_that_matches_nothing_breaks(
    firm,
):
    await firm.account()
    await firm.state("depository", {"ABC": 1_000_000})
    await firm.state("bank", {"CAD": 20_000_000})
    await firm.account()  # which the bank had seen by then, and the depository had not
    assert (await firm.reconcile())["open_breaks"] == {}

    tomorrow = TODAY + timedelta(1)
    firm.street.at(f"{tomorrow + timedelta(1)} 10:00")
    await firm.account()
    await firm.state("depository", {"ABC": 2_000_000, "ZZZ": 7}, tomorrow)
    await firm.state("bank", {"CAD": 20_000_001}, tomorrow)
    differences = (await firm.reconcile())["manifest"]["differences"]
    assert [(each["subject"], each["what"]) for each in differences] == [
        ("CAD", "held is 1 less in the ledger than at the bank"),
        ("ZZZ", "held is 7 less in the ledger than at the depository"),
    ]


async def test_a_window_has_all_that_is_committed_though_the_leaders_clock_is_behind(
    firm, monkeypatch
):
    monkeypatch.setattr(
        firm.backend.reconciler, "_clock", lambda: firm.street.clock() - 60 * SECOND
    )
    await firm.buy(await firm.account())
    await firm.state("bank", {"CAD": 10_000_000})
    manifest = (await firm.reconcile())["manifest"]
    assert manifest["differences"] == []
    totals = {each["name"]: each["totals"] for each in manifest["streams"]}
    assert totals["sor/0"]["trades"] == "1"


async def test_no_window_is_cut_while_the_broker_has_yet_to_read_a_settlement(firm, monkeypatch):
    await firm.buy(await firm.account())
    await firm.backend.drained()
    with behind(firm.office, "broker/0"), monkeypatch.context() as patched:
        patched.setattr(pages.flight, "_PATIENCE_S", 0)
        await firm.settle()
        await firm.state("depository", {"ABC": 1_000_100})
        with pytest.raises(Refusal, match="broker/0 has yet to read clearing/0"):
            await firm.backend.reconciler.reconcile("tester")
    assert (await firm.reconcile())["open_breaks"] == {}


@pytest.mark.parametrize(
    ("broker", "clearing", "planted"),
    [(False, False, None), (False, True, "trades_obligations"), (True, False, None)],
)
async def test_it_compares_whatever_is_switched_on(postgres, tmp_path, broker, clearing, planted):
    def configure(config):
        return replace(
            config,
            home_book=None,
            brokerage=replace(config.brokerage, enabled=broker),
            clearing=replace(config.clearing, enabled=clearing),
        )

    async with open_firm(postgres, tmp_path, configure) as firm:
        await firm.office.place("A1")
        await firm.office.route("A1", "filled")
        if broker:
            await firm.buy(await firm.account())
        run = await firm.reconcile()
        assert run["open_breaks"] == {}
        assert ("holds_orders" in run["manifest"]["comparisons"]) == broker
        if planted:
            await firm.plant("UPDATE sor.routing_trade SET price = 1 WHERE order_id = 'A1'")
            assert (await firm.reconcile("M1"))["open_breaks"] == {planted: 1}
