"""Corporate actions and their holders, from committed rows."""

from collections.abc import AsyncIterator

from exchange8.broker.core import actions, views
from exchange8.broker.core.rows import Action
from exchange8.broker.reads import LIVE
from exchange8.domain.accounts import asset_of
from exchange8.domain.corporate_actions import ActionState, ActionTerms, Entitle, Pay
from exchange8.domain.units import plain
from exchange8.domain.wire import Page
from exchange8.domain.wire_broker import ActionPreview, ActionView, EntitlementView
from exchange8.runtime.database import Reader, Snapshot, select
from exchange8.runtime.paging import Window

_PAGE_ROWS = 500

# A position by trade date: what it is now, less whatever is dated from the ex-date on, and
# whatever has come since its shard began to book the action, which has opened a break instead.
_HOLDERS = f"""
    SELECT account, partition, settled + pending - coalesce((
        SELECT sum(amount) FROM broker.posting p
        WHERE p.account = b.account AND p.account NOT LIKE 'firm:%' AND p.asset = b.asset
            AND (business_date >= $2 OR set_id > through_set)), 0) AS held
    FROM broker.balance b LEFT JOIN (
        SELECT partition, through_set FROM broker.corporate_action WHERE action = $4
    ) a USING (partition)
    WHERE asset = $1 AND account > $3 ORDER BY account LIMIT {_PAGE_ROWS}"""
_ENTITLED = f"""
    SELECT account, partition, entitlement FROM broker.entitlement
    WHERE entitlement > $1 AND entitlement < $2 ORDER BY entitlement LIMIT {_PAGE_ROWS}"""
_KEPT = """
    SELECT EXISTS (
        SELECT FROM broker.parked WHERE waiting AND shape IN ('Entitle', 'Pay')
            AND convert_from(item, 'UTF8')::json ->> 'action' = $1)"""
_UNPAID = """
    SELECT EXISTS (
        SELECT FROM broker.entitlement
        WHERE entitlement > $1 || '/' AND entitlement < $1 || '0' AND NOT paid)"""


async def list_actions(database: Snapshot, window: Window) -> Page[ActionView]:
    query = """
        SELECT * FROM broker.corporate_action WHERE partition = 0 AND action > $1
        ORDER BY action LIMIT $2"""
    rows = await select(database, Action, query, *window.arguments[1:])
    return window.page(rows, lambda row: (0, row.action), views.action_view)


async def get_action(reader: Reader, action: str) -> Action:
    query = "SELECT * FROM broker.corporate_action WHERE partition = 0 AND action = $1"
    async with reader.snapshot() as database:
        return (await select(database, Action, query, action))[0]


async def unfinished_actions(database: Snapshot) -> list[Action]:
    query = "SELECT * FROM broker.corporate_action WHERE partition = 0 AND state <> ALL($1)"
    rows = await select(database, Action, query, [ActionState.PAID, ActionState.WITHDRAWN])
    return sorted(rows, key=lambda row: (row.terms.ex_date, row.action))


async def booked_elsewhere(reader: Reader, action: str) -> dict[int, int]:
    """The dividends of each shard that has joined the first in booking it."""
    query = """
        SELECT partition, cash FROM broker.corporate_action WHERE action = $1 AND partition > 0"""
    async with reader.snapshot() as database:
        return {shard: int(cash) for shard, cash in await database.fetch(query, action)}


async def holders(reader: Reader, terms: ActionTerms) -> AsyncIterator[list[tuple[int, Entitle]]]:
    """In pages: each account that is long or short before the ex-date, after its shard."""
    after = ""
    while True:
        arguments = asset_of(terms.symbol), terms.ex_date, after, terms.name
        async with reader.snapshot() as database:
            page = await database.fetch(_HOLDERS, *arguments)
        if not page:
            return
        yield [(shard, Entitle(terms.name, name, int(held))) for name, shard, held in page if held]
        after = page[-1]["account"]


async def entitled_accounts(reader: Reader, action: str) -> AsyncIterator[list[tuple[int, Pay]]]:
    after = f"{action}/"
    while True:
        async with reader.snapshot() as database:
            page = await database.fetch(_ENTITLED, after, f"{action}0")  # which comes after "/"
        if not page:
            return
        yield [(shard, Pay(action, name)) for name, shard, _ in page]
        after = page[-1]["entitlement"]


async def is_owing(reader: Reader, action: str) -> bool:
    """Is a holder unpaid, or set aside before it was booked?"""
    async with reader.snapshot() as database:
        return await has_set_aside(database, action) or await database.fetchval(_UNPAID, action)


async def has_set_aside(database: Snapshot, action: str) -> bool:
    """Does a holder wait for a break to be resolved?"""
    return bool(await database.fetchval(_KEPT, action))


async def live_orders_in(reader: Reader, symbol: str) -> int:
    query = f"SELECT count(*) FROM broker.client_order WHERE {LIVE} AND terms ->> 'symbol' = $1"
    async with reader.snapshot() as database:
        count: int = await database.fetchval(query, symbol)
    return count


async def preview(reader: Reader, action: Action, most: int) -> ActionPreview:
    shown: list[EntitlementView] = []
    count = shares = cash = 0
    async for page in holders(reader, action.terms):
        for _, holder in page:
            account, held = holder.account, holder.held
            gain = actions.due(action, account, held)
            count, shares, cash = count + 1, shares + gain.shares, cash + gain.cash
            if len(shown) < most:
                paid = views.amount_of(action.currency, gain.cash)
                shown.append(EntitlementView(account, plain(held), plain(gain.shares), paid))
    totals = plain(shares), views.amount_of(action.currency, cash)
    live = await live_orders_in(reader, action.terms.symbol)
    return ActionPreview(views.action_view(action), count, *totals, live, shown)
