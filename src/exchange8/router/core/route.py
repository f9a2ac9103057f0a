"""One order with all that belongs to it, and the sums that every rule rests on."""

from msgspec import Struct

from exchange8.domain.core import Row
from exchange8.domain.units import Quantity
from exchange8.router.core.decisions import Verdict
from exchange8.router.core.rows import (
    Amendment,
    Attestation,
    DropCopy,
    EarlyAmendment,
    Leg,
    Mandate,
    Order,
    Receipt,
    Trade,
)
from exchange8.router.core.throttle import Ticket


class Route(Struct, eq=False):
    order: Order
    receipt: Receipt
    legs: list[Leg] = []
    trades: list[Trade] = []
    amendments: list[Amendment] = []
    standing: dict[int, Trade | Amendment] = {}  # each trade's present terms, by trade_seq
    by_exec_id: dict[tuple[int, bytes], Trade | Amendment] = {}  # with its leg_seq: its identity
    reclaimable: int = 0
    early: list[EarlyAmendment] = []  # with those that have been booked since
    attestations: list[Attestation] = []
    copies: dict[tuple[int | None, bytes], DropCopy] = {}
    # In memory only.
    shard: int = 0
    retry_ns: int | None = None  # when to decide again, if nothing happens first
    awaits_quote: bool = False
    last_wait: Verdict | None = None  # so that a wait is stored once, not at each look
    tickets: dict[str, Ticket] = {}  # its turns at throttled connections
    held_until_ns: int = 0  # after a restart, so that its sessions can log on
    patient_until_ns: int = 0  # no leg times out before then

    @property
    def id(self) -> str:
        return self.order.order_id

    @property
    def mandate(self) -> Mandate:
        return self.receipt.mandate

    @property
    def outstanding(self) -> int:
        return sum([leg.outstanding for leg in self.legs])

    @property
    def unrouted(self) -> Quantity:
        """What is neither filled, nor busted, nor out on a leg. A closed order has none."""
        order = self.order
        free = order.quantity - order.filled - order.busted - self.outstanding
        return Quantity(free if order.live else 0)

    def live_legs(self) -> list[Leg]:
        return [leg for leg in self.legs if leg.live]

    def leg_known_as(self, cl_ord_id: str) -> Leg | None:
        for leg in self.legs:
            if cl_ord_id in leg.cl_ord_ids:
                return leg
        return None

    def copied(self, leg: Leg) -> int:
        """The shares that drop copies have shown this leg to trade, before any amendment."""
        copies = self.copies.values()
        return sum(c.quantity for c in copies if c.leg_seq == leg.leg_seq and c.kind == "fill")

    def record(self, entry: Trade | Amendment) -> None:
        if isinstance(entry, Trade):
            self.trades.append(entry)
        else:
            self.amendments.append(entry)
            self.reclaimable -= self.standing[entry.trade_seq].reclaimable
        self.reclaimable += entry.reclaimable
        self.standing[entry.trade_seq] = entry
        if entry.exec_id is not None:
            self.by_exec_id[self.trade_of(entry).leg_seq, entry.exec_id] = entry

    def trade_of(self, entry: Trade | Amendment) -> Trade:
        return self.trades[entry.trade_seq - 1]


def assemble(rows: list[Row], shard: int = 0) -> tuple[list[Route], list[Leg]]:
    """Stored rows as routes, and any legs among them that have no parent."""
    receipts = {row.order_id: row for row in rows if isinstance(row, Receipt)}
    orders = (row for row in rows if isinstance(row, Order) and row.order_id in receipts)
    routes = {
        order.order_id: Route(order, receipts[order.order_id], shard=shard)
        for order in sorted(orders, key=lambda order: (order.created_ns, order.order_id))
    }
    orphans: list[Leg] = []
    for leg in sorted((row for row in rows if isinstance(row, Leg)), key=lambda leg: leg.leg_seq):
        (routes[leg.order_id].legs if leg.order_id in routes else orphans).append(leg)
    trades = sorted((r for r in rows if isinstance(r, Trade)), key=lambda r: r.trade_seq)
    amendments = sorted((r for r in rows if isinstance(r, Amendment)), key=lambda r: r.amend_seq)
    entries: list[Trade | Amendment] = [*trades, *amendments]
    for entry in entries:
        if route := routes.get(entry.order_id):
            route.record(entry)
    for early in sorted((r for r in rows if type(r) is EarlyAmendment), key=lambda r: r.seq):
        if route := routes.get(early.order_id):
            route.early.append(early)
    for row in rows:
        if isinstance(row, Attestation | DropCopy) and (route := routes.get(row.order_id or "")):
            if isinstance(row, Attestation):
                route.attestations.append(row)
            else:
                route.copies.setdefault((row.leg_seq, row.exec_id), row)
    return list(routes.values()), orphans
