"""The breaks that an order has met, and the audit journals' entries about it."""

from typing import Any, NamedTuple

from msgspec import MsgspecError, Struct, json

from exchange8.domain.units import plain
from exchange8.domain.wire_evidence import StepKind
from exchange8.evidence.client_side import its_routes
from exchange8.evidence.kinds import (
    Cells,
    Column,
    Dossier,
    Entry,
    Kind,
    Names,
    NamesOf,
    Stored,
    gently,
    named,
    orders_themselves,
    text,
)
from exchange8.evidence.routing import ROUTE
from exchange8.evidence.settling import INSTRUCTION, POSTING_SET, REQUEST, its_instructions
from exchange8.runtime.reports import NAMES

_BREAK_KEY = ["partition", "kind", "subject"]
_OF_ORDERS = ("route:", "order:", "leg:", "fill:", "trade:", "break:")


def _by_order(schema: str, names: NamesOf) -> Stored:
    among = "order_id IS NOT NULL"
    return Stored(f"{schema}.break", _BREAK_KEY, names, time="t.opened_ns", among=among)


def _by_subject(
    schema: str, names: NamesOf, first: str = "name", last: str | None = None
) -> Stored:
    where = f"{schema}.break", _BREAK_KEY, names, 'subject COLLATE "C"', "t.opened_ns"
    return Stored(*where, first=first, last=last)


async def _reconciled(dossier: Dossier) -> Names:
    """Reconciling names its breaks after these, with an @ and a digest."""
    every = orders_themselves, its_routes, its_instructions
    return {name: orders for names in every for name, orders in (await names(dossier)).items()}


_OVERDRAWN = named(POSTING_SET, by=lambda c: [f"{line[1]}/{c['set_id']}" for line in c["lines"]])

# Its evidence is left out: that may be any message, as it came.
BREAK = Kind(
    StepKind.BREAK,
    "breaks",
    "Differences that a person had to look at.",
    [
        _by_order("sor", its_routes),
        _by_order("broker", orders_themselves),
        _by_subject("broker", _OVERDRAWN),
        _by_subject("clearing", its_instructions),
        _by_subject(
            "clearing", named(REQUEST, by=lambda c: [f"{c['instruction']}-{c['attempt']}"])
        ),
        _by_subject("clearing", named(INSTRUCTION, by=lambda c: c["disputes"])),
        *(
            _by_subject(schema, _reconciled, "name || '@'", "name || '@g'")
            for schema in ("sor", "broker", "clearing")
        ),
    ],
    [text("kind", "of break"), text("subject", "its name"), text("detail", "what is wrong")],
    "Break {kind} {subject} opens: {detail}",
)


class _Resolutions(NamedTuple):
    schema: str

    async def __call__(self, dossier: Dossier, kind: Kind) -> list[Entry]:
        breaks = [each for each in await dossier.of(BREAK) if each.table == f"{self.schema}.break"]
        if not breaks:
            return []
        table = f"{self.schema}.break_resolution"
        query = f"""
            SELECT number, t.* FROM unnest($1::integer[], $2::text[], $3::text[])
                WITH ORDINALITY asked (its_partition, its_kind, its_subject, number), LATERAL (
                SELECT * FROM {table}
                WHERE (partition, kind, subject) = (its_partition, its_kind, its_subject)
                OFFSET 0) t"""
        keys = ([each.key[name] for each in breaks] for name in _BREAK_KEY)
        entries = []
        for row in await dossier.fetch(kind, self.schema, query, *keys):
            its, cells = breaks[row["number"] - 1], {c.name: row[c.name] for c in kind.columns}
            entries.append(Entry(its.order_id, row["resolved_ns"], table, its.key, cells))
        return entries


RESOLUTION = Kind(
    StepKind.RESOLUTION,
    "resolutions",
    "How those breaks ended.",
    [_Resolutions(schema) for schema in ("sor", "broker", "clearing")],
    [
        text("kind", "of break"),
        text("subject", "its name"),
        text("actor", "who or what resolved it"),
        text("note", "what they went by"),
    ],
    "Break {kind} {subject} is resolved by {actor}: {note}",
)


class _Audited(Struct):
    actor: str
    action: str
    subject: str
    before: Any
    after: Any


_NAMING = f"""
    SELECT name, partition, seq, time_ns, entry, hash FROM {NAMES}, {{0}}.audit_naming(name),
        LATERAL (
            SELECT * FROM {{0}}.audit_journal
            WHERE partition = its_partition AND seq = its_seq OFFSET 0) t"""
# A gateway's route is audited in the commit that takes it on.
_PLACING = """
    SELECT name, partition, seq, time_ns, entry, hash
    FROM unnest($1::text[], $2::integer[], $3::bigint[]) asked (name, shard, at), LATERAL (
        SELECT * FROM {0}.audit_journal WHERE partition = shard AND time_ns BETWEEN at AND at
        ORDER BY time_ns, seq) t
    WHERE position(textsend('"action":"route:place","subject":"' || name || '"') IN entry) > 0"""


async def _audited(dossier: Dossier, kind: Kind) -> list[Entry]:
    """A caller chooses its request's id, so an entry about something else could have an order's."""
    routes, taken_on = await its_routes(dossier), await dossier.of(ROUTE)
    placed = [[each.cells[name] for each in taken_on] for name in ("route_id", "partition")]
    placed.append([each.time_ns for each in taken_on])
    asked = (
        ("sor", routes, _PLACING, placed),
        ("sor", routes, _NAMING, [list(routes)]),
        ("broker", await orders_themselves(dossier), _NAMING, [dossier.order_ids]),
    )
    entries = []
    for schema, names, query, arguments in asked:
        records = await dossier.fetch(kind, schema, query.format(schema), *arguments)
        async for name, partition, seq, time_ns, stored, hashed in gently(records):
            try:
                entry = json.decode(stored, type=_Audited)
            except (MsgspecError, UnicodeError):  # `audit verify` says what became of it
                entry = _Audited("", "order:unreadable", name, None, None)
            if entry.action.startswith(_OF_ORDERS):
                cells = {field: getattr(entry, field) for field in _Audited.__struct_fields__}
                key = {"partition": partition, "seq": seq}
                row = f"{schema}.audit_journal", key, cells | {"hash": hashed.hex()}
                entries += [Entry(order, time_ns, *row) for order in names[name]]
    return entries


def _audit_in_words(cells: Cells) -> str:
    """What follows an operator's repair is the command itself."""
    words = [f"Audited: {cells['action']} of {cells['subject']} by {cells['actor']}."]
    for when in "before", "after":
        if type(cells[when]) is str:
            words.append(f"{when.capitalize()}: {cells[when]}.")
    command = cells["after"] if isinstance(cells["after"], dict) else {}
    if type(traded := command.get("cum_quantity")) is int:
        words.append(f"After: closed, {plain(traded)} traded.")
    if evidence := command.get("evidence"):
        words.append(f"Evidence: {evidence}")
    return " ".join(words)


AUDIT = Kind(
    StepKind.AUDIT,
    "audit",
    "The audit journals' entries about each order. A gateway's replaces and cancels are here.",
    [_audited],
    [
        text("actor", "who did it"),
        text("action", "what they did"),
        text("subject", "to what"),
        Column("before", "as stored, where a bare price or quantity is in units of 10^-8", None),
        Column("after", "likewise", None),
        text("hash", "of its journal's chain, at this entry"),
    ],
    _audit_in_words,
)
