"""What clearing reports for reconciling. It all comes from its own committed rows."""

from exchange8.clearing.core.rows import Statement
from exchange8.clearing.reads import UNFINISHED
from exchange8.domain.accounts import MINOR_UNITS
from exchange8.domain.orders import BROKERS_ID_LENGTH, BROKERS_PREFIX
from exchange8.domain.settlement import ProviderRole
from exchange8.domain.units import ONE
from exchange8.runtime.database import Snapshot, select
from exchange8.runtime.reports import FACTS, NAMES, Query, Report, fetch, rows_of

# A client's order has a route for each day that it lasts, and all go by the order's name.
_LAST_ROUTE = f"CASE WHEN starts_with(name, '{BROKERS_PREFIX}') THEN name || 'ZZ' ELSE name END"
_OF_ORDER = rows_of("clearing.obligation", "route_id", "name", _LAST_ROUTE)
_INSTRUCTIONS = f"{NAMES}, {rows_of('clearing.instruction', 'instruction')} i"
_ASSET = f"symbol || CASE WHEN symbol = ANY(ARRAY{list(MINOR_UNITS)}) THEN ':stock' ELSE '' END"
# A version that came before its obligation was instructed has taken the earlier one's place.
_IN_FORCE = f"""LATERAL (
    SELECT DISTINCT ON (route_id, trade_seq, first_version) * FROM {_OF_ORDER} o
    ORDER BY route_id, trade_seq, first_version, version DESC)"""


def _report(name: str, query: str) -> Report:
    return Report("clearing", name, query)


TRADES = _report(
    "clearing",
    f"""SELECT name, item, symbol, quantity, price, shares, cash FROM {NAMES}, LATERAL (
        SELECT route_id || '/' || trade_seq AS item, max(symbol) AS symbol, sum(shares) AS shares,
            sum(cash) AS cash
        FROM {_IN_FORCE} o GROUP BY route_id, trade_seq) o,
        {rows_of("clearing.trade", "trade", "item")} t""",
)

# Until the last of an order's obligations has settled in full, there is no sum to hold it to.
SETTLED_SHARES = _report(
    "clearing",
    f"""SELECT name, '' AS item, settled_shares FROM {NAMES}, LATERAL (
        SELECT CASE WHEN bool_and(coalesce(state = 'settled' AND NOT owed, false))
            THEN sum(o.shares) END AS settled_shares
        FROM {_IN_FORCE} o
        LEFT JOIN {rows_of("clearing.instruction", "instruction", "o.instruction")} i ON true) s""",
)

INSTRUCTED = _report(
    "the instruction",
    f"""SELECT name, '' AS item, obligations::bigint * {ONE} AS obligations, shares,
        amount + rounding AS cash
    FROM {_INSTRUCTIONS} WHERE withdrawal_id IS NULL""",
)
OBLIGED = _report(
    "its obligations",
    f"""SELECT name, '' AS item, o.* FROM {NAMES}, LATERAL (
        SELECT count(*) * {ONE} AS obligations, sum(shares) AS shares, sum(cash) AS cash FROM (
            SELECT DISTINCT ON (number) shares, cash
            FROM {rows_of("clearing.obligation", "page", "name || '/0'", "name || '/999999999'")} o
            ORDER BY number, version DESC) o
        HAVING count(*) > 0) o""",
)

# To say `settled` is to claim all the shares or, if there are none, all the cash.
CLAIMED = _report(
    "the instruction",
    f"""SELECT name, '' AS item,
        CASE state WHEN 'settled' THEN shares ELSE settled_shares END AS settled_shares,
        CASE WHEN state = 'settled' AND shares = 0 THEN amount ELSE settled_amount END
            AS settled_cash
    FROM {_INSTRUCTIONS}""",
)
PROVEN = _report(
    "the evidence",
    f"""SELECT name, '' AS item, p.* FROM {NAMES}, LATERAL (
        SELECT coalesce(sum(sign(r.shares) * quantity), 0) AS settled_shares,
            coalesce(sum(CASE WHEN r.amount < 0 THEN -e.amount ELSE e.amount END), 0)
                AS settled_cash
        FROM (SELECT DISTINCT ON (attempt) * FROM {rows_of("clearing.evidence", "instruction")} e
            ORDER BY attempt, seq DESC) e, {rows_of("clearing.request", "instruction")} r
        WHERE r.attempt = e.attempt) p""",
)
MOVED = _report(
    "clearing",
    f"""SELECT name, '' AS item, settled_shares, settled_amount AS settled_cash
    FROM {_INSTRUCTIONS} WHERE (settled_shares, settled_amount) <> (0, 0)""",
)

INVOLVED_IN_ORDERS = Query(
    "clearing",
    f"""SELECT name, instruction FROM {NAMES}, {_OF_ORDER} o UNION
    SELECT name, instruction
    FROM {NAMES}, {rows_of("clearing.trade", "trade", "name || '/0'", "name || '/999999999'")} t""",
)
INVOLVED_IN_INSTRUCTIONS = Query(
    "clearing", f"SELECT name, unnest(ARRAY[counterparty, currency, {_ASSET}]) FROM {_INSTRUCTIONS}"
)

_SETTLED_FACTS = f"{FACTS} WHERE event_type = 'exchange8:clearing:obligation:settled'"
SETTLED_IN_FACTS = Query(
    "clearing",
    f"""SELECT DISTINCT CASE WHEN starts_with(correlation_id, '{BROKERS_PREFIX}')
        THEN left(correlation_id, {BROKERS_ID_LENGTH}) ELSE correlation_id END
    FROM {_SETTLED_FACTS}""",
)
INSTRUCTIONS_IN_FACTS = Query(
    "clearing",
    f"""SELECT DISTINCT correlation_id FROM {FACTS}
    WHERE starts_with(event_type, 'exchange8:clearing:instruction:')""",
)
UNFINISHED_AFTER = Query(
    "clearing",
    f"""SELECT instruction FROM clearing.instruction WHERE {UNFINISHED} AND instruction > $1
    ORDER BY instruction LIMIT $2""",
)

TOTALS = Query(
    "clearing",
    f"""SELECT unnest(ARRAY['shares received', 'shares delivered',
            currency || ' received', currency || ' paid']),
        unnest(ARRAY[sum(greatest(shares, 0)), sum(greatest(-shares, 0)),
            sum(greatest(cash, 0)), sum(greatest(-cash, 0))])
    FROM (SELECT payload FROM {FACTS} WHERE event_type = 'exchange8:clearing:instruction:moved') f,
        json_to_record(payload) m (currency text, shares numeric, cash numeric)
    GROUP BY currency
    UNION ALL SELECT 'settlements', count(*) * {ONE} FROM {_SETTLED_FACTS}""",
)


async def latest_statement(database: Snapshot, provider: ProviderRole) -> Statement | None:
    """For the latest day, the one that came last."""
    query = """
        SELECT * FROM clearing.statement WHERE provider = $1
        ORDER BY date DESC, time_ns DESC, statement LIMIT 1"""
    return next(iter(await select(database, Statement, query, provider)), None)


async def stated_balances(database: Snapshot, statement: str) -> dict[str, int]:
    query = "SELECT asset, balance FROM clearing.stated_balance WHERE statement = $1"
    return {asset: int(balance) for asset, balance in await fetch(database, query, statement)}
