"""From a trade to its settlement: obligations, instructions, evidence and postings."""

from exchange8.domain.shards import of_shard
from exchange8.domain.wire_evidence import StepKind
from exchange8.evidence.client_side import EXECUTION, its_routes
from exchange8.evidence.kinds import (
    Cells,
    Column,
    Kind,
    Stored,
    decimal,
    integer,
    money,
    named,
    orders_themselves,
    text,
)
from exchange8.exports.tables import Type

_INSTRUCTION = text("instruction", "which settles it, netted with others")
_SIGN = "Positive comes to the firm"

OBLIGATION = Kind(
    StepKind.OBLIGATION,
    "obligations",
    "What each version of a trade obliges the firm to settle. "
    "A row takes the place of any earlier one with the same instruction and number.",
    [Stored("clearing.obligation", ["route_id", "trade_seq", "version"], its_routes, "route_id")],
    [
        text("route_id", "the route"),
        integer("trade_seq", "the trade, within that route"),
        integer("version", "of the trade: 0, and one more for each amendment"),
        _INSTRUCTION,
        integer("number", "its place in that instruction"),
        decimal("shares", _SIGN),
        money("cash", _SIGN),
        text("currency", "of the cash"),
        Column("value_date", "when it is due", Type.DATE),
    ],
    "Trade {trade_seq} is to settle {shares} shares and {cash} {currency} on {value_date}, "
    "in instruction {instruction}.",
)

its_instructions = named(OBLIGATION, by=lambda c: [c["instruction"]])


def _instruction(c: Cells) -> str:
    how = f"with {c['counterparty']}" if c["attempt"] else "by offset, with nothing to deliver"
    return (
        f"Instruction {c['instruction']} nets {c['obligations']} of the firm's obligations, "
        f"to settle {how}. It is now {c['state']}."
    )


# Its row changes and has no time, so an export has only its requests. One that needs no request is
# shown with the obligation that opened it.
INSTRUCTION = Kind(
    StepKind.INSTRUCTION,
    "",
    "A netting of the firm's obligations, as it now stands.",
    [
        Stored(
            *("clearing.instruction", ["instruction"], its_instructions, "instruction"),
            time="""coalesce(
                (SELECT time_ns FROM clearing.request
                    WHERE instruction = t.instruction AND attempt = 1), 0)""",
        )
    ],
    [
        _INSTRUCTION,
        text("state", "as it stands"),
        text("counterparty", "whom it settles with"),
        integer("obligations", "how many it nets"),
        decimal("shares", _SIGN),
        money("amount", _SIGN),
        decimal("settled_shares", "so far"),
        money("settled_amount", "so far"),
        Column("value_date", "when it is due", Type.DATE),
        Column("settled_on", "when any of it last settled", Type.DATE),
        integer("attempt", "how many requests have been made for it"),
    ],
    _instruction,
    unshown=("disputes",),
)

_ATTEMPT = integer("attempt", "from 1. What fails is asked for again")

REQUEST = Kind(
    StepKind.REQUEST,
    "instructions",
    "Each request to the depository. Its amounts are the firm's net, and not the order's own. "
    "Trades that offset each other, as the home book's do, need none.",
    [
        Stored(
            *("clearing.request", ["instruction", "attempt"], its_instructions, "instruction"),
            joins="""CROSS JOIN LATERAL (
                SELECT * FROM clearing.instruction WHERE instruction = t.instruction OFFSET 0) i""",
        )
    ],
    [
        *(_INSTRUCTION, _ATTEMPT),
        text("counterparty", "whom it settles with", "i.counterparty"),
        decimal("shares", _SIGN),
        money("amount", _SIGN),
        text("currency", "of the amount", "i.currency"),
        Column("settle_on", "the day that it is for", Type.DATE),
    ],
    "Request {instruction}-{attempt} asks the depository to move {shares} shares and "
    "{amount} {currency} on {settle_on}.",
)

PROOF = Kind(
    StepKind.PROOF,
    "settlements",
    "What the depository said of each request.",
    [Stored("clearing.evidence", ["instruction", "seq"], its_instructions, "instruction")],
    [
        *(_INSTRUCTION, _ATTEMPT),
        text("status", "its word"),
        decimal("quantity", "shares that it has settled"),
        money("amount", "cash that it has settled"),
        Column("date", "on which it did", Type.DATE),
        text("reference", "the depository's own"),
        text("source", "how we heard"),
    ],
    "The depository says of {instruction}-{attempt}: {status}, {quantity} shares for {amount} "
    "on {date} ({source}).",
)

_SET, _KEY = "broker.posting", ["partition", "set_id"]
_BY_SUBJECT = "line = 1 AND kind IN ('allocation', 'delivery', 'settlement')"
_ITS_SETS = named(EXECUTION, by=lambda c: [f"{c['partition']}/{c['set_id']}"])
_ITS_SHARD, _ITS_SET = (
    "(SELECT split_part(name, '/', 1)::integer)",
    "split_part(name, '/', 2)::bigint",
)
_LINES = """ARRAY(
    SELECT ROW(line, account, book, asset, amount) FROM broker.posting
    WHERE partition = t.partition AND set_id = t.set_id ORDER BY line)"""

POSTING_SET = Kind(
    StepKind.POSTING_SET,
    "postings",
    "The ledger's lines. Each set sums to zero in each asset. "
    "A delivery is the firm's net for an instruction, and is repeated for each order in that.",
    [
        Stored(
            *(_SET, _KEY, _ITS_SETS, "set_id"),
            among=f"partition = {_ITS_SHARD} AND line = 1",
            first=_ITS_SET,
        ),
        Stored(
            *(_SET, _KEY, _ITS_SETS, "amends"),
            among=f"partition + 0 = {_ITS_SHARD} AND line = 1 AND kind = 'manual'",
            first=_ITS_SET,
        ),
        Stored(
            *(_SET, _KEY, orders_themselves, "subject"),
            among=f"{_BY_SUBJECT} AND kind <> 'delivery'",
        ),
        Stored(
            *(_SET, _KEY, its_instructions, "subject"),
            among=f"{_BY_SUBJECT} AND kind NOT IN ('allocation', 'settlement')",
        ),
    ],
    [
        integer("shard", "of the broker, which numbers its own sets", "t.partition"),
        integer("set_id", "the set"),
        text("kind", "what it records"),
        integer("amends", "the earlier set that it follows from"),
        Column("business_date", "that it belongs to", Type.DATE),
    ],
    lambda c: f"Posting set {of_shard(c['set_id'], c['shard'])} records the {c['kind']}.",
    parts=(
        Column("lines", "", sql=_LINES),
        [
            integer("line", "from 1, within its set"),
            text("account", "a client's, or one of the firm's"),
            text("book", "pending or settled"),
            text("asset", "a currency or a symbol"),
            decimal("amount", "what the account gains"),
        ],
    ),
)

_SHARES = """ARRAY(
    SELECT ROW(given.key, given.value::numeric)
    FROM broker.client_order, json_each_text(allocations) given WHERE order_id = t.subject
    ORDER BY given.key COLLATE "C")"""

ALLOCATION = Kind(
    StepKind.ALLOCATION,
    "allocations",
    "The accounts that a filled block was given to.",
    [
        Stored(
            *(_SET, _KEY, orders_themselves, "subject"),
            among=f"{_BY_SUBJECT} AND kind NOT IN ('delivery', 'settlement')",
        )
    ],
    [integer("set_id", "the posting set that moved it")],
    "The order is allocated, at its average price.",
    parts=(
        Column("accounts", "", sql=_SHARES),
        [text("account", "that it went to"), decimal("quantity", "shares")],
    ),
)
