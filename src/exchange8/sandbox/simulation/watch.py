"""The auditor's first half: the rules that must hold at every moment.

It sees each commit, each order as it reaches a venue, and each quote as it reaches a node. It
imports nothing of the router's, so a mistake there is not repeated here.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from exchange8.sandbox.simulation.evidence import Record, Violation
from exchange8.sandbox.simulation.ledger import VenueOrder

SHARE = 10**8
LOT = 100 * SHARE
MILLISECOND = 10**6

_PHASES = ("direct", "radar", "spray", "sequential", "post")
_CLOSED = ("filled", "killed")


class Heard(NamedTuple):
    time_ns: int
    sides: Mapping[int, tuple[int, int]]  # the price and size that an order of each sign meets


class Watch:
    def __init__(
        self,
        clock: Callable[[], int],
        most_asked: Callable[[str], int],
        quote_max_age_ms: int,
        resend_max_age_ms: int,
    ) -> None:
        self.violations: list[Violation] = []
        self._clock, self._most_asked = clock, most_asked
        self._quote_life_ns = quote_max_age_ms * MILLISECOND
        self._resend_max_age_ms = resend_max_age_ms
        self._position = (0, 0)
        self._orders: dict[str, Record] = {}
        self._legs: dict[str, Record] = {}
        self._legs_of: dict[str, list[Record]] = defaultdict(list)  # as they were first committed
        self._legs_at: dict[tuple[str, str, int], list[Record]] = defaultdict(list)
        self._at_venues: dict[str, dict[str, VenueOrder]] = defaultdict(dict)
        self._quotes: dict[tuple[object, str], dict[str, list[Heard]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._losses: dict[str, list[int]] = defaultdict(list)  # when each feed lost a frame
        self._halts: dict[tuple[str, str], Record] = {}
        self._halts_changed_ns: dict[str, int] = defaultdict(int)

    def quote_heard(
        self, node: object, mic: str, symbol: str, sides: Mapping[int, tuple[int, int]]
    ) -> None:
        self._quotes[node, symbol][mic].append(Heard(self._clock(), sides))

    def frame_lost(self, mic: str) -> None:
        self._losses[mic].append(self._clock())

    def would_change(self, leg: Record) -> bool:
        before = self._legs.get(leg["cl_ord_ids"][0], {})
        return any(before.get(key) != leg[key] for key in ("state", "filled", "quantity"))

    def committed(
        self, node: object, epoch: int, batch: int, rows: Iterable[tuple[str, Record]]
    ) -> None:
        if epoch < self._position[0] or batch != self._position[1] + 1:
            self._fail(
                "one_epoch_writes", "", f"epoch {epoch}, batch {batch} came after {self._position}"
            )
        self._position = (epoch, batch)
        legs = []
        for table, row in rows:
            if table == "routed_order":
                self._orders[row["order_id"]] = row
            elif table == "routed_leg":
                legs.append(row)
            elif table == "routing_control" and row["kind"] == "halt":
                self._halts[row["scope"], row["source"]] = row
                self._halts_changed_ns[row["scope"]] = row["changed_ns"]
        new = [leg for leg in legs if leg["cl_ord_ids"][0] not in self._legs]
        for leg in new:
            self._legs_at[self._book_of(leg, leg["mic"])].append(leg)
        for leg in legs:
            self._check_its_state(leg)
        for leg in new:
            self._check_new_leg(node, leg)
            self._legs_of[leg["order_id"]].append(leg)

    def arrived(self, fields: Mapping[str, str], order: VenueOrder | None) -> None:
        """A new order is at its venue. There is no `order` if the venue has had this id before."""
        name = fields["11"]
        order_id, leg = name.partition("-")[0], self._legs.get(name)
        if fields.get("43") == "Y":
            age_ms = _milliseconds(fields["52"]) - _milliseconds(fields["122"])
            if age_ms > self._resend_max_age_ms + 1:  # the stamps are rounded down
                self._fail("no_stale_resend", order_id, f"{name} was resent after {age_ms} ms")
        elif order is None:
            self._fail("sent_at_most_once", order_id, f"{name} came twice, as new")
        if order is None:
            return
        if leg is None or (leg["quantity"], leg["price"]) != (order.quantity * SHARE, order.price):
            self._fail(
                "commit_before_send", order_id, f"{name} is at {order.mic}, and not in our books"
            )
        elif leg["state"] in _CLOSED:
            self._fail("freed_only_on_evidence", order_id, f"{name} arrived after we had closed it")
        self._at_venues[order_id][name] = order
        exposed = sum(each.used + each.leaves for each in self._at_venues[order_id].values())
        if exposed * SHARE > self._most_asked(order_id):
            self._fail(
                "never_more_than_ordered",
                order_id,
                f"{exposed} shares are traded or open at venues",
            )

    def _check_its_state(self, leg: Record) -> None:
        name, order_id = leg["cl_ord_ids"][0], leg["order_id"]
        before, self._legs[name] = self._legs.get(name), leg
        if before and before["state"] in _CLOSED:
            if leg["state"] != before["state"]:
                self._fail("a_closed_leg_stays_closed", order_id, f"{name} became {leg['state']}")
        elif (
            leg["state"] == "killed"
            and (theirs := self._at_venues[order_id].get(name))
            and theirs.leaves
        ):
            self._fail(
                "freed_only_on_evidence",
                order_id,
                f"{name} is closed here, and open at {leg['mic']}",
            )

    def _check_new_leg(self, node: object, leg: Record) -> None:
        order, name, phase = self._orders[leg["order_id"]], leg["cl_ord_ids"][0], leg["phase"]
        earlier = [
            each for each in self._legs_of[leg["order_id"]] if each["attempt"] == leg["attempt"]
        ]
        lit = [each for each in earlier if each["phase"] in ("spray", "sequential")]
        walked = {each["price"] for each in (*earlier, leg) if each["phase"] == "sequential"}
        odd_lot_at_home = leg["quantity"] < LOT and leg["mic"] == "XTSE" and phase == "post"
        broken = {
            "phases_only_advance": any(
                _PHASES.index(each["phase"]) > _PHASES.index(phase) for each in earlier
            ),
            "whole_board_lots": leg["quantity"] % LOT and not odd_lot_at_home and phase != "direct",
            "two_tries_at_a_price": phase in ("spray", "sequential")
            and sum((each["mic"], each["price"]) == (leg["mic"], leg["price"]) for each in lit)
            >= 2,
            "ten_prices_in_a_walk": len(walked) > 10,
            "ioc_never_rests": order["time_in_force"] == "ioc"
            and phase != "radar"
            and leg["time_in_force"] != "ioc",
            "no_legs_in_a_halt": any(
                symbol == order["symbol"] and halt["active"] and halt["changed_ns"] < leg["sent_ns"]
                for (symbol, _), halt in self._halts.items()
            ),
        }
        for rule in (rule for rule, is_broken in broken.items() if is_broken):
            self._fail(
                rule,
                leg["order_id"],
                f"{name}: {leg['quantity'] // SHARE} to {leg['mic']} in {phase}",
            )
        if phase != "radar":
            self._check_its_price(node, leg)

    def _check_its_price(self, node: object, leg: Record) -> None:
        """Only against quotes that were fresh beyond any doubt."""
        symbol, _, sign = self._book_of(leg, "")
        name, sent_ns = leg["cl_ord_ids"][0], leg["sent_ns"]
        for mic, quotes in self._quotes[node, symbol].items():
            if not (count := bisect_right(quotes, sent_ns, key=lambda quote: quote.time_ns)):
                continue
            heard_ns, (price, size) = quotes[count - 1].time_ns, quotes[count - 1].sides[sign]
            # A frozen node hears a quote late, so a loss before it was heard may be after it.
            lost = self._losses[mic] and self._losses[mic][-1] >= heard_ns
            forgotten = self._halts_changed_ns[symbol] >= heard_ns
            if size < LOT or lost or forgotten or not 0 < sent_ns - heard_ns <= self._quote_life_ns:
                continue
            sent_for = sum(
                each["quantity"]
                for each in self._legs_at[symbol, mic, sign]
                if heard_ns <= each["sent_ns"] <= sent_ns and sign * each["price"] >= sign * price
            )
            shown = f"{name} is priced {_dollars(leg['price'])} while {mic} shows {_dollars(price)}"
            if sign * price < sign * leg["price"] and size - sent_for >= LOT:
                if not (leg["phase"] == "direct" and mic == leg["mic"]):
                    self._fail("no_trade_through", leg["order_id"], shown)
            elif (
                leg["phase"] == "post"
                and leg["quantity"] >= LOT
                and sign * price <= sign * leg["price"]
            ):
                self._fail("a_post_neither_locks_nor_crosses", leg["order_id"], shown)

    def _book_of(self, leg: Record, mic: str) -> tuple[str, str, int]:
        order = self._orders[leg["order_id"]]
        return order["symbol"], mic, 1 if order["side"] == "buy" else -1

    def _fail(self, rule: str, order_id: str, detail: str) -> None:
        self.violations.append(Violation(rule, order_id, detail, self._clock()))


def _milliseconds(stamp: str) -> int:
    seconds = datetime.strptime(stamp[:17], "%Y%m%d-%H:%M:%S").replace(tzinfo=UTC).timestamp()
    return int(seconds) * 1000 + int(stamp[18:21])


def _dollars(price: int) -> Decimal:
    return Decimal(price) / SHARE
