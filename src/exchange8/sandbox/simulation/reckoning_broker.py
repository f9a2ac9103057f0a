"""The auditor's rules for the broker at the end: its books against the venues' and the clients'."""

from collections.abc import Container, Iterator

from exchange8.sandbox.simulation import sums
from exchange8.sandbox.simulation.evidence import (
    ENDED_ORDERS,
    RECOVERY_NS,
    SHARE,
    Aftermath,
    Dealings,
    Finding,
    Record,
    Rules,
    Tables,
    breaks_in,
    name_of,
    order_of,
    route_of,
)
from exchange8.sandbox.simulation.faults import LOSES_REPORTS, STOPS_A_WRITER, Fault

_AMENDS = {Fault.BUST, Fault.CORRECT}
_IN_DOUBT = {"unknown_leg", "missing_fill"}
_COMES_LATE = {Fault.FILL_AFTER_CANCEL, Fault.FILL_OVERTAKEN}
_DELAYS = {
    *STOPS_A_WRITER,
    *LOSES_REPORTS,
    *(Fault.RELAY_STALL, Fault.DISCONNECT, Fault.DELAY, Fault.SILENCE, Fault.IGNORE),
}


class BrokerReckoning:
    def __init__(
        self,
        seen: Aftermath,
        tables: Tables,
        dealings: Dealings,
        rules: Rules,
        excused: Container[tuple[str, str]],
    ) -> None:
        """`excused` are the executions, by leg and ExecID, that the router could not know of."""
        self._seen, self._tables, self._dealings = seen, tables, dealings
        self._charges, self._excused = rules.charges, excused
        self._orders = {row["order_id"]: row for row in tables["client_order"]}
        self._fills = {
            (row["mic"], row["venue_exec_id"], sums.sign_of(self._orders[row["order_id"]])): row
            for row in tables["execution"]
        }
        self._open_breaks = _open_breaks(tables)
        self._held_up = {  # by a leg whose outcome the router does not know
            order_of(row["order_id"])
            for row in _open_breaks(seen.tables)
            if row["kind"] in _IN_DOUBT
        }

    def findings(self) -> Iterator[Finding]:
        for check in self._keys, self._street, self._corrections, self._endings, self._breaks:
            yield from check()

    def _keys(self) -> Iterator[Finding]:
        receipts = {row["receipt"]: row for row in self._tables["receipt"]}
        for (account, key), answers in self._dealings.told.items():
            # A request that comes before its account is open leaves the key unused.
            if not (answers := [told for told in answers if told.refusal != "not_found"]):
                continue
            kept = [told for told in answers if told.refusal != "conflict"]
            if not kept or any(told != kept[0] for told in kept):
                yield "one_key_one_answer", account, f"the answers to {key} differ"
            elif any(t.refusal == "conflict" and t.request == kept[0].request for t in answers):
                yield "one_key_one_answer", account, f"a repeat of {key} was called a conflict"
            elif (receipt := receipts.get(f"{account}/{key}")) is None:
                yield "one_key_one_answer", account, f"{key} was answered, and has no receipt"
            elif kept[0].answer != (receipt["answer"] or receipt["refusal"].detail):
                yield "one_key_one_answer", account, f"{key} has another answer in its receipt"
        for order_id, order in self._orders.items():
            answers = self._dealings.told[order["account"], order["key"]]
            taken = [(t.answer.order_id, t.request.terms) for t in answers if not t.refusal]
            if taken[:1] != [(order_id, order["terms"])]:
                yield "one_key_one_answer", order_id, "it is not what its client was told of"

    def _street(self) -> Iterator[Finding]:
        """Each commit has tied the postings to the executions. This ties those to the venues."""
        rule, ours, router = (
            "every_trade_is_in_the_ledger_once",
            dict(self._fills),
            self._seen.tables,
        )
        latest = {(r["order_id"], r["trade_seq"]): r for r in router["routing_trade_amend"]}
        routed = {
            (name_of(row), row["exec_id"].decode()): latest.get(
                (row["order_id"], row["trade_seq"]), row
            )
            for row in router["routing_trade"]
        }
        for name, theirs in self._seen.venue_orders.items():
            order_id = order_of(name)
            for trade in theirs.executions if order_id in self._orders else ():
                fill = ours.pop((theirs.mic, trade.exec_id, theirs.sign), None)
                quantity, price = trade.quantity * SHARE, trade.price
                known = routed.get((name, trade.exec_id))
                if (name, trade.exec_id) in self._excused:
                    if not known:
                        continue
                    quantity, price = known["quantity"], known["price"]
                what = f"{trade.exec_id} of {name}"
                if not (fill and known) or fill["order_id"] != order_id:
                    yield rule, order_id, f"{what} is not in it"
                elif fill["venue_quantity"] != quantity or (
                    quantity and fill["venue_price"] != price
                ):
                    yield rule, order_id, f"{what} has other terms in it"
                elif fill["venue_charge"] != self._charges[theirs.mic, trade.rested]:
                    yield rule, order_id, f"{what} has another fee in it"
                elif fill["quantity"] != known["credited"]:
                    yield rule, order_id, f"the error account has the wrong share of {what}"
        for (mic, exec_id, _), fill in ours.items():
            yield rule, fill["order_id"], f"{mic} never had {exec_id}"

    def _corrections(self) -> Iterator[Finding]:
        for row in self._tables["correction"]:
            if row["set_id"] and row["decided_by"] == row["proposed_by"]:
                yield "a_correction_takes_two_people", row["account"], "its proposer approved it"

    def _endings(self) -> Iterator[Finding]:
        rule = "everything_accepted_ends_or_has_a_break"
        routes = {row["order_id"]: row for row in self._seen.calm["routed_order"]}
        held_up = {  # then, though the venue may have spoken since
            order_of(leg["order_id"])
            for leg in self._seen.calm["routed_leg"]
            if not _IN_DOUBT.isdisjoint(leg["open_breaks"])
        }
        for order in self._seen.calm["client_order"]:
            order_id, state = order["order_id"], order["state"]
            route = routes.pop(route_of(order_id, order["attempt"]), None)
            is_routed = route is not None and route["state"] not in ("filled", "killed")
            is_resting = state == "queued" or state in ENDED_ORDERS
            if order_id not in held_up and (
                is_routed != (state == "working") or not (is_routed or is_resting)
            ):
                detail = f"once all is calm it is {state}, and its route {route and route['state']}"
                yield rule, order_id, detail
        flagged = {row["order_id"] for row in self._open_breaks if row["kind"] == "unanswered"}
        for order_id, order in self._orders.items():
            if order["state"] not in ENDED_ORDERS and order_id not in flagged:
                yield rule, order_id, f"it is still {order['state']}"
        breaches = {
            row["subject"] for row in self._tables["break"] if row["kind"] == "limit_breach"
        }
        for fill in self._fills.values():
            subject = f"{route_of(fill['order_id'], fill['attempt'])}/{fill['trade_seq']}"
            if (
                fill["quantity"]
                and fill["price"] != fill["venue_price"]
                and subject not in breaches
            ):
                yield "a_price_beyond_the_limit_is_a_break", fill["order_id"], f"{subject} has one"

    def _breaks(self) -> Iterator[Finding]:
        for row in self._tables["break"]:
            if not self._has_a_cause(row):
                detail = f"the broker's {row['kind']} {row['subject']}: {row['detail']}"
                about = row["order_id"] or row["subject"].partition("/")[0]
                yield "every_break_has_a_cause", about, detail

    def _has_a_cause(self, row: Record) -> bool:
        kind, order_id, opened_ns = row["kind"], row["order_id"], row["opened_ns"]
        if kind == "overdraft":
            set_id = int(row["subject"].partition("/")[2])
            lines = (line for line in self._tables["posting"] if line["set_id"] == set_id)
            line = next(line for line in lines if line["partition"] == row["partition"])
            faults = _COMES_LATE if line["kind"] == "trade" else _AMENDS | _COMES_LATE
            return line["kind"] == "manual" or self._struck(line["subject"], faults, opened_ns)
        if kind == "limit_breach":
            return self._struck(order_id, {Fault.CORRECT, *_COMES_LATE}, opened_ns)
        if kind == "unanswered":
            since_ns = self._orders[order_id]["created_ns"] - RECOVERY_NS
            return (row not in self._open_breaks or order_id in self._held_up) and any(
                each.fault in _DELAYS and since_ns <= each.end_ns and each.start_ns <= opened_ns
                for each in self._seen.injected
            )
        return False

    def _struck(self, order_id: str, faults: Container[Fault], by_ns: int) -> bool:
        return any(
            each.fault in faults and order_of(each.where) == order_id and each.start_ns <= by_ns
            for each in self._seen.injected
        )


def _open_breaks(tables: Tables) -> list[Record]:
    return [row for row, is_open in breaks_in(tables) if is_open]
