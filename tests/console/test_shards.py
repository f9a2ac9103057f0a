"""The console of a firm that has two broker shards. By their names, D is in 0, and A in 1."""

import pytest_asyncio
from msgspec.structs import replace
from playwright.async_api import expect

from exchange8.domain.shards import Shards
from tests.console.browsing import IN_A_BROWSER
from tests.console.office import a_desk, rows, unhurried

pytestmark = IN_A_BROWSER


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def desk(postgres, tmp_path_factory):
    def configure(config):
        return replace(unhurried(config), shards=Shards(brokers=2))

    async with a_desk(postgres, tmp_path_factory.mktemp("shards"), configure) as opened:
        yield opened


async def test_sets_and_withdrawals_are_named_as_the_command_line_takes_them(desk, visit):
    for account in "DA":
        await desk.open_account(account)
        await desk.keyed(f"/v1/accounts/{account}/transfers", {"asset": "CAD", "amount": "-10"})
    page = await visit("accounts")
    for account, names in ("D", ["2", "1"]), ("A", ["2.1", "1.1"]):
        await page.get_by_role("textbox", name="Open").fill(account)
        await page.keyboard.press("Enter")
        sets = rows(page, "Postings").locator("td:first-child:not(:empty)")
        await expect(sets).to_have_text(names)
    await expect(page.locator("dl.facts div", has_text="Broker shard")).to_contain_text("1")

    listed = await desk.when("/v1/clearing/instructions", lambda seen: len(seen["items"]) == 2)
    name = next(each["instruction"] for each in listed["items"] if each["counterparty"] == "A")
    page = await visit(f"settlement#instruction={name}")
    await expect(page.locator("dl.facts div", has_text="Withdrawal")).to_have_text("Withdrawal2.1")
