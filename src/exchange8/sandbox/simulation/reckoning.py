"""The auditor's second half: once the faults have stopped, our books against the venues'.

It imports nothing of the router's, so a mistake there is not repeated here.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from exchange8.sandbox.simulation.evidence import Aftermath, Record, Violation
from exchange8.sandbox.simulation.faults import Fault, Injected
from exchange8.sandbox.simulation.watch import SHARE

Finding = tuple[str, str, str]  # the rule, the order, and what is wrong

_ENDED = ("filled", "killed", "returned")
_LOSES_REPORTS = {Fault.RESET, Fault.MIDNIGHT}
_KEEPS_US_WAITING = {
    *(fault for fault in Fault if fault.name.startswith("CRASH")),
    *(Fault.COMMIT_UNKNOWN, Fault.PAUSE, Fault.DISCONNECT, Fault.DELAY, Fault.SILENCE),
}
# For each kind of break: the faults that can leave it open, and those that can open it for a time.
_EXPLAINED_BY: dict[str, tuple[set[Fault], set[Fault]]] = {
    "unknown_leg": ({Fault.IGNORE, *_LOSES_REPORTS}, _KEEPS_US_WAITING),
    "missing_fill": (_LOSES_REPORTS, {Fault.FILL_OVERTAKEN, Fault.FILL_AFTER_CANCEL}),
    "surplus_fill": (_LOSES_REPORTS, set()),
    "excess_fill": ({Fault.OVERFILL, Fault.FILL_AFTER_CANCEL, Fault.CORRECT}, set()),
    "price_breach": ({Fault.CORRECT}, set()),
    "orphan_amendment": (_LOSES_REPORTS, set()),
    "revived_leg": (_LOSES_REPORTS, {Fault.CORRECT}),
    "messages_lost": ({Fault.MIDNIGHT}, set()),
}
_RECOVERY_NS = 20 * 10**9  # the longest that a session may be down once its fault is over


class Reckoning:
    def __init__(self, aftermath: Aftermath) -> None:
        self._seen = aftermath
        tables = aftermath.tables
        self._orders = {row["order_id"]: row for row in tables["routed_order"]}
        self._legs = {row["cl_ord_ids"][0]: row for row in tables["routed_leg"]}
        resolved = {(row["kind"], row["subject"]) for row in tables["break_resolution"]}
        self._breaks = [
            (row, (row["kind"], row["subject"]) not in resolved) for row in tables["break"]
        ]
        self._flagged = {(_leg_in(row), row["kind"]) for row, is_open in self._breaks if is_open}
        latest = {(row["order_id"], row["trade_seq"]): row for row in tables["routing_trade_amend"]}
        # Each trade as it was booked, and as it now stands.
        self._trades = [
            (row, latest.get((row["order_id"], row["trade_seq"]), row))
            for row in tables["routing_trade"]
        ]

    def violations(self) -> list[Violation]:
        checks = (
            self._clients,
            self._fills,
            self._sums,
            self._endings,
            self._explanations,
            self._outbox,
        )
        return [Violation(*found, self._seen.now_ns) for check in checks for found in check()]

    def _clients(self) -> Iterator[Finding]:
        for order_id, asked in self._seen.asked.items():
            if asked.answers and order_id not in self._orders:
                yield "what_is_accepted_is_kept", order_id, "the client was told that it was taken"
            if any(answer != asked.answers[0] for answer in asked.answers):
                yield "a_repeat_gets_the_first_answer", order_id, "the answers differ"
        decisions = {(row["order_id"], row["seq"]) for row in self._seen.tables["routing_decision"]}
        for name, leg in self._legs.items():
            order_id = leg["order_id"]
            asked = self._seen.asked[order_id]
            if all(asked.sign * (leg["price"] - limit) > 0 for limit in asked.limits):
                yield "within_the_limit", order_id, f"{name} is priced beyond it"
            if asked.cancelled_ns and leg["sent_ns"] > asked.cancelled_ns:
                yield "no_legs_after_a_cancel", order_id, f"{name} was sent after it"
            if (order_id, leg["decision"]) not in decisions:
                yield "every_leg_is_explained", order_id, f"{name} has no stored decision"

    def _fills(self) -> Iterator[Finding]:
        ours = {
            (f"{first['order_id']}-{first['leg_seq']}", first["exec_id"].decode()): now
            for first, now in self._trades
        }
        for name, order in self._seen.venue_orders.items():
            order_id = name.partition("-")[0]
            for execution in order.executions:
                booked = ours.pop((name, execution.exec_id), None)
                terms = booked and (
                    booked["quantity"],
                    booked["price"] if booked["quantity"] else 0,
                )
                if terms == (
                    execution.quantity * SHARE,
                    execution.price if execution.quantity else 0,
                ):
                    continue
                # A reset destroys reports. If the order's final CumQty still counts the fill, we
                # must have noticed. Nothing tells us of a later fill or an amendment.
                knowable = (
                    not booked
                    and execution.within_order
                    and not self._struck(name, {Fault.BUST, Fault.CORRECT})
                )
                noticed = (name, "missing_fill") in self._flagged or (
                    name,
                    "unknown_leg",
                ) in self._flagged
                if not self._struck(name, _LOSES_REPORTS) or (knowable and not noticed):
                    what = "has other terms here" if booked else "is not in our books"
                    yield "no_fill_is_lost", order_id, f"{execution.exec_id} of {name} {what}"
        for name, exec_id in ours:
            yield "no_fill_is_invented", name.partition("-")[0], f"{name} never had {exec_id}"

    def _sums(self) -> Iterator[Finding]:
        credited: Counter[str] = Counter()
        by_leg: Counter[str] = Counter()
        for first, now in self._trades:
            name = f"{first['order_id']}-{first['leg_seq']}"
            credited[first["order_id"]] += now["credited"]
            by_leg[name] += now["credited"]
            if now["quantity"] > now["credited"] and (name, "excess_fill") not in self._flagged:
                yield "an_excess_is_a_break", first["order_id"], f"a trade of {name} has one"
        for name, shares in by_leg.items():
            if shares > self._legs[name]["quantity"]:
                yield "credited_at_most_the_leg", self._legs[name]["order_id"], f"{name} is not"
        for order_id, order in self._orders.items():
            if order["filled"] != credited[order_id]:
                yield "each_fill_counts_once", order_id, "filled is not the sum of its trades"
            if (
                not order["filled"] + order["busted"]
                <= order["quantity"]
                <= self._seen.asked[order_id].most
            ):
                yield "never_more_than_ordered", order_id, "it is filled for more than was asked"

    def _endings(self) -> Iterator[Finding]:
        flagged = {
            name.partition("-")[0]
            for name, kind in self._flagged
            if kind in ("unknown_leg", "missing_fill")
        }
        for order_id, order in self._orders.items():
            if order["state"] not in _ENDED and order_id not in flagged:
                yield "every_order_ends_or_has_a_break", order_id, f"it is still {order['state']}"
        for name, theirs in self._seen.venue_orders.items():
            if theirs.leaves and not {(name, "unknown_leg"), (name, "revived_leg")} & self._flagged:
                yield (
                    "a_cancel_reaches_every_leg",
                    name.partition("-")[0],
                    f"{name} is open at {theirs.mic}",
                )

    def _explanations(self) -> Iterator[Finding]:
        for row, is_open in self._breaks:
            lasting, passing = _EXPLAINED_BY.get(row["kind"], (set(), set()))
            opened = self._struck(_leg_in(row), lasting | passing, row["opened_ns"])
            if not opened or (is_open and not self._struck(_leg_in(row), lasting)):
                detail = f"{row['kind']} {row['subject']}: {row['detail']}"
                yield "every_break_has_a_cause", row["order_id"] or "", detail

    def _outbox(self) -> Iterator[Finding]:
        facts = self._seen.tables["outbox"]
        if [row["seq"] for row in facts] != list(range(1, len(facts) + 1)):
            yield "the_outbox_is_gapless", "", "its numbers skip or repeat"
        told: dict[str, Counter[str]] = defaultdict(Counter)
        for row in facts:
            told[row["correlation_id"]][row["event_type"].removeprefix("exchange8:routing:")] += 1
        trades = Counter(first["order_id"] for first, _ in self._trades)
        for order_id, order in self._orders.items():
            expected = {"order:accepted": 1, "trade:booked": trades[order_id]}
            expected |= {
                f"order:{state}": int(order["state"] == state) for state in ("filled", "killed")
            }
            if any(told[order_id][event] != count for event, count in expected.items()):
                yield "each_fact_is_published_once", order_id, f"it has {dict(told[order_id])}"

    def _struck(self, name: str, faults: set[Fault], by_ns: int | None = None) -> bool:
        """Did one of these fall on this leg, or on its venue or the node during its life?"""
        leg = self._legs.get(name)

        def touches(each: Injected) -> bool:
            if leg is None or "-" in each.where:
                return each.where in (name, "")
            in_time = leg["sent_ns"] <= each.end_ns + _RECOVERY_NS
            return each.where in (leg["mic"], "") and in_time

        return any(
            each.fault in faults and each.start_ns <= (by_ns or each.start_ns) and touches(each)
            for each in self._seen.injected
        )


def _leg_in(row: Record) -> str:
    return str(row["subject"]).partition("#")[0].partition("/")[0]
