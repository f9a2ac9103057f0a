"""Holds a build to the broker's orders and the router's routes, one by one.

Each side spells an order and its executions as one line. Only a digest of a page of lines leaves
PostgreSQL, unless the two differ.
"""

from collections.abc import Mapping

from exchange8.domain.orders import BROKERS_PREFIX
from exchange8.domain.units import ONE
from exchange8.domain.wire_search import Origin
from exchange8.domain.wire_views import Difference
from exchange8.runtime.database import Snapshot
from exchange8.runtime.reports import BY_INDEX, fetch
from exchange8.views.projection import MOST_DIFFERENCES
from exchange8.views.search.words import Kind

_PAGE_ORDERS = 2000


def _shown(units: str) -> str:
    return f"trim_scale(({units}) * 0.00000001)"


def _trades(standing: str) -> str:
    """Of rows with a `trade_id`, and a `quantity` and a `price` in units."""
    each = "concat_ws(' ', trade_id, trim_scale(quantity), trim_scale(quantity * price), mic)"
    return f"""LATERAL (
        SELECT count(*) AS trades, sum(quantity * price) AS cost,
            sum(div(quantity * price, {ONE})) * {ONE} AS billed,
            left(encode(sha256(textsend(
                string_agg({each}, ' ' ORDER BY trade_id COLLATE "C"))), 'hex'), 8) AS digest
        FROM ({standing}) standing) t"""


def _line(
    *, account: str, terms: str, state: str, time: str, average: str, more: str, amounts: str = ""
) -> str:
    """`amounts` turns the row's into units."""
    quantity, price, filled, busted = (
        _shown(f"o.{name}{amounts}") for name in ("quantity", "limit_price", "filled", "busted")
    )
    return f"""concat_ws(' ', {account}, {terms}, {quantity}, 'at', {price},
        {state}, 'filled', {filled}, {_shown(average)}, 'busted', {busted},
        'executions', t.trades, t.digest, 'created', {time}, {more})"""


def _average(cost: str) -> str:
    return f"div({cost} + o.filled / 2, nullif(o.filled, 0))"


def _allocations(document: str, units: str) -> str:
    return f"""(SELECT string_agg(key || '=' || {_shown(units)}, ' ' ORDER BY key COLLATE "C")
        FROM json_each_text({document}))"""


def _lacks(name: str, kind: Kind, order_id: str) -> str:
    return f"""NOT EXISTS (SELECT FROM views.search_word WHERE build = $1 AND word = lower({name})
        AND kind = '{kind}' AND place = {order_id} OFFSET 0)"""


_CLIENTS_TRADES = """
    SELECT DISTINCT ON (attempt, trade_seq) quantity::numeric, price, mic, order_id || CASE
        WHEN attempt > 1 THEN substr(digits, attempt / 36 + 1, 1)
            || substr(digits, attempt % 36 + 1, 1) ELSE '' END || '/' || trade_seq AS trade_id
    FROM broker.execution, concat('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ') digits
    WHERE order_id = o.order_id AND exec_id <> ''
    ORDER BY attempt, trade_seq, revision DESC"""
_CLIENTS_LINE = _line(
    account="o.account",
    terms="o.terms ->> 'side', o.terms ->> 'symbol'",
    state="o.state, nullif(o.reason, '')",
    time="o.created_ns / 1000",
    average=_average("t.billed"),
    more=f"o.key, o.version, {_allocations('o.allocations', 'value::numeric')}",
)
_CLIENTS = f"""
    SELECT o.order_id, {_CLIENTS_LINE} AS line FROM (
        SELECT * FROM broker.client_order WHERE order_id > $1 ORDER BY order_id LIMIT $2) o,
    {_trades(_CLIENTS_TRADES)}"""

_ROUTES_TRADES = """
    SELECT order_id || '/' || trade_seq AS trade_id, mic,
        coalesce(a.credited, b.credited)::numeric AS quantity, coalesce(a.price, b.price) AS price
    FROM sor.routing_trade b LEFT JOIN LATERAL (
        SELECT credited, price FROM sor.routing_trade_amend
        WHERE order_id = b.order_id AND trade_seq = b.trade_seq
        ORDER BY amend_seq DESC LIMIT 1) a ON true
    WHERE order_id = o.order_id"""
_ROUTES_LINE = _line(
    account="(SELECT terms ->> 'account' FROM sor.route_receipt WHERE order_id = o.order_id)",
    terms="o.side, o.symbol",
    state="""CASE WHEN o.state IN ('replacing', 'cancelling') THEN 'working'
        ELSE concat_ws(' ', o.state, nullif(o.reason, '')) END""",
    time="o.created_ns / 1000",
    average=_average("t.cost"),
    more="NULL",
)
_ROUTES = f"""
    SELECT o.order_id, {_ROUTES_LINE} AS line FROM (
        SELECT * FROM sor.routed_order
        WHERE order_id > $1 AND NOT starts_with(order_id, '{BROKERS_PREFIX}')
        ORDER BY order_id LIMIT $2) o,
    {_trades(_ROUTES_TRADES)}"""

# A trade that its venue's ExecID would not find is left out, and so is missed. Only ASCII has the
# same small letters here as in Python.
_OUR_TRADES = f"""
    SELECT trade_id, quantity * {ONE} AS quantity, price * {ONE} AS price, mic
    FROM views.search_execution e WHERE build = $1 AND order_id = o.order_id
        AND NOT (octet_length(venue_exec_id) = length(venue_exec_id)
            AND {_lacks("e.venue_exec_id", Kind.PART, "e.order_id")})"""
_OUR_LINE = _line(
    amounts=f" * {ONE}",
    account="o.account",
    terms="o.side, o.symbol",
    state="o.state, nullif(o.reason, '')",
    time="(extract(epoch FROM o.created_at) * 1000000)::bigint",
    average=f"o.average_price * {ONE}",
    more=f"""o.key, o.version, {_allocations("o.allocations::json", f"value::numeric * {ONE}")},
        CASE WHEN {_lacks("coalesce(o.key, o.order_id)", Kind.NAME, "o.order_id")}
            THEN 'and not in the index' END""",
)
_OURS = f"""
    SELECT o.order_id, {_OUR_LINE} AS line FROM string_to_table($2, ' ') wanted,
    LATERAL (SELECT * FROM views.search_order WHERE build = $1 AND order_id = wanted OFFSET 0) o,
    {_trades(_OUR_TRADES)}"""

_DIGEST = """
    SELECT sha256(textsend(string_agg(order_id || line, '' ORDER BY order_id COLLATE "C"))),
        string_agg(order_id, ' '), max(order_id), count(*) FROM ({}) lines"""
_COUNT = "SELECT count(*) FROM views.search_order WHERE build = $1 AND origin = ANY($2)"
_STRAYS = """
    SELECT count(*) FROM views.search_execution e WHERE build = $1 AND NOT EXISTS (
        SELECT FROM views.search_order WHERE build = $1 AND order_id = e.order_id OFFSET 0)"""
_LINES = {"broker": _CLIENTS, "sor": _ROUTES}
_ORIGINS = {"broker": Origin.CLIENT, "sor": Origin.GATEWAY}


async def compare(
    database: Snapshot, build: int, sources: Mapping[str, Snapshot]
) -> list[Difference]:
    differences: list[Difference] = []
    orders = 0
    await database.execute(BY_INDEX)
    for schema, source in sources.items():
        await source.execute(BY_INDEX)
        lines, after = _LINES[schema], ""
        while len(differences) < MOST_DIFFERENCES:
            [(digest, ids, last, count)] = await fetch(
                source, _DIGEST.format(lines), after, _PAGE_ORDERS
            )
            if not count:
                break
            if (await fetch(database, _DIGEST.format(_OURS), build, ids))[0][0] != digest:
                ours = dict(map(tuple, await fetch(database, _OURS, build, ids)))
                differences += (
                    Difference(f"order {order_id}", ours.get(order_id, "nothing"), line)
                    for order_id, line in await fetch(source, lines, after, _PAGE_ORDERS)
                    if ours.get(order_id) != line
                )
            after, orders = last, orders + count
    origins = [_ORIGINS[schema] for schema in sources]
    return differences or await _surplus(database, build, origins, orders)


async def _surplus(
    database: Snapshot, build: int, origins: list[Origin], orders: int
) -> list[Difference]:
    """Rows that no line was asked for. The orders of a broker that is off are not among them."""
    [(ours,)] = await fetch(database, _COUNT, build, origins)
    [(strays,)] = await fetch(database, _STRAYS, build)
    counts = ("orders", ours, orders), ("executions of no order", strays, 0)
    return [Difference(what, str(found), str(due)) for what, found, due in counts if found != due]
