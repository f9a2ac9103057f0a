"""What the outside world's word does and does not make a break of."""

from exchange8.broker import action_reads
from exchange8.clearing import reads
from exchange8.sandbox.custodian import Fault

DIVIDEND = {"symbol": "ABC", "kind": "dividend", "amount": "0.25"} | dict.fromkeys(
    ("ex_date", "record_date", "pay_date"), "2026-06-03"
)


async def test_each_fail_over_a_record_date_is_a_claim(street_at, monkeypatch):
    monkeypatch.setattr(reads, "PAGE_ROWS", 1)
    async with street_at("2026-06-02 10:00", netting=False) as street, street.node() as office:
        await office.ready()
        await street.fund(office, cash="100000")
        for _ in range(2):
            await office.trade(quantity="100")
            street.custody.depository.faults += (Fault("fail"),)
        await office.post("/v1/corporate-actions", DIVIDEND)
        for day in "02", "03":
            street.at(f"2026-06-{day} 17:00")
            await office.end_day()
        assert [kind for kind, _ in await office.breaks()].count("claim") == 2


async def test_an_action_that_is_replaced_as_the_day_ends_is_paid_on_its_new_date(
    street_at, monkeypatch
):
    async with street_at("2026-06-02 17:00", by_files=True) as street, street.node() as office:
        await office.open_account("A", cash="1000", stock="100")
        name = (await office.post("/v1/corporate-actions", DIVIDEND))["action"]
        street.at("2026-06-03 17:00")
        unfinished = action_reads.unfinished_actions

        async def read_and_then_replaced(database):
            actions = await unfinished(database)
            await office.send("DELETE", f"/v1/corporate-actions/{name}")
            await office.post("/v1/corporate-actions", DIVIDEND | {"pay_date": "2026-06-30"})
            return actions

        monkeypatch.setattr(action_reads, "unfinished_actions", read_and_then_replaced)
        await office.end_day()
        assert (await office.holdings())["CAD"] == ("1025.00", "1000.00")


async def test_a_dividend_paid_today_is_no_break_and_a_filed_fill_on_no_leg_is(street_at):
    async with street_at("2026-06-02 17:00", by_files=True) as street, street.node() as office:
        await office.ready()
        await office.open_account("A", cash="1000", stock="100")
        await office.post("/v1/corporate-actions", DIVIDEND)
        await office.end_day()
        street.at("2026-06-03 17:00")
        statement = {"provider": "bank", "date": "2026-06-03", "balances": {"CAD": "1025"}}
        await office.post("/v1/clearing/statements", statement)
        fill = {"mic": "CHIC", "exec_id": "T1", "quantity": "300", "price": "10.01"}
        fill["time"] = "2026-06-03T14:30:05Z"
        entries = [fill | {"cl_ord_id": name} for name in ("X8_0EJ3K2A1-1", "ANOTHER-SYSTEMS")]
        await office.post("/v1/admin/imports/drop-copies", {"entries": entries})
        await office.node.backend.reconciler.reconcile("tester")
        await office.end_day()
        assert [kind for kind, _ in await office.breaks()] == ["trades_copies"]
