"""The auditor's rules for when the faults have stopped: our books against the venues'.

It imports nothing of the router's, so a mistake there is not repeated here.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from exchange8.sandbox.simulation.evidence import (
    ENDED_ROUTES,
    HOME,
    LOT,
    RECOVERY_NS,
    SHARE,
    Aftermath,
    Finding,
    Record,
    breaks_in,
    fields_of,
    name_of,
    writer_name,
)
from exchange8.sandbox.simulation.faults import LOSES_REPORTS, STOPS_A_WRITER, Fault, Injected
from exchange8.sandbox.simulation.their_books import Execution

_REJECTED = "8"  # OrdStatus
_NEVER_ANSWERED = {Fault.IGNORE, *LOSES_REPORTS}
_KEEPS_US_WAITING = {
    *STOPS_A_WRITER,
    Fault.DISCONNECT,
    Fault.DELAY,
    Fault.SILENCE,
    Fault.RELAY_STALL,
}
# For each kind of break: the faults that can leave it open, and those that can open it for a time.
_EXPLAINED_BY: dict[str, tuple[set[Fault], set[Fault]]] = {
    "unknown_leg": (_NEVER_ANSWERED, _KEEPS_US_WAITING),
    "missing_fill": (LOSES_REPORTS, {Fault.FILL_OVERTAKEN, Fault.FILL_AFTER_CANCEL}),
    "surplus_fill": (LOSES_REPORTS, set()),
    "excess_fill": ({Fault.OVERFILL, Fault.FILL_AFTER_CANCEL, Fault.CORRECT}, set()),
    "price_breach": ({Fault.CORRECT}, set()),
    "conflicting_fill": ({Fault.CONFLICT}, set()),
    "orphan_fill": ({Fault.ORPHAN}, set()),
    "orphan_amendment": (LOSES_REPORTS, set()),
    "revived_leg": (LOSES_REPORTS, {Fault.CORRECT}),
    "messages_lost": ({Fault.MIDNIGHT}, set()),
}


class Reckoning:
    def __init__(self, aftermath: Aftermath) -> None:
        # By leg and ExecID, those that are wrong in our books since a reset destroyed a report.
        self.excused: set[tuple[str, str]] = set()
        self._seen = aftermath
        tables = aftermath.tables
        self._orders = {row["order_id"]: row for row in tables["routed_order"]}
        self._legs = {name_of(row): row for row in tables["routed_leg"]}
        self._breaks = breaks_in(tables)
        self._flagged = {(_leg_in(row), row["kind"]) for row, is_open in self._breaks if is_open}
        latest = {(row["order_id"], row["trade_seq"]): row for row in tables["routing_trade_amend"]}
        # Each trade as it was booked, and as it now stands.
        self._trades = [
            (row, latest.get((row["order_id"], row["trade_seq"]), row))
            for row in tables["routing_trade"]
        ]

    def findings(self) -> list[Finding]:
        checks = (
            self._clients,
            self._fills,
            self._sums,
            self._explanations,
            self._calm,
            self._endings,
            self._outbox,
        )
        return [finding for check in checks for finding in check()]

    def _clients(self) -> Iterator[Finding]:
        for order_id, asked in self._seen.asked.items():
            if asked.answers and order_id not in self._orders:
                yield "what_is_accepted_is_kept", order_id, "the client was told that it was taken"
            if any(answer != asked.answers[0] for answer in asked.answers):
                yield "a_repeat_gets_the_first_answer", order_id, "the answers differ"
        decisions = {
            (row["order_id"], row["seq"]): row for row in self._seen.tables["routing_decision"]
        }
        for name, leg in self._legs.items():
            decision = decisions.get((leg["order_id"], leg["decision"]))
            chosen = (
                {(each.mic, each.price) for each in decision["plan"].legs} if decision else set()
            )
            if not decision or (leg["mic"], self._price_sent(name)) not in chosen:
                yield "every_leg_is_explained", leg["order_id"], f"no stored decision has {name}"
            elif (
                {v.mic for v in decision["situation"].venues}
                - {mic for mic, _ in chosen}
                - {*decision["plan"].passed_over}
            ):
                detail = "a venue was passed over for no reason"
                yield "every_leg_is_explained", leg["order_id"], detail

    def _price_sent(self, name: str) -> int:
        """The home book may rest a leg a tick from it, and the leg then has that price."""
        theirs = self._seen.venue_orders.get(name)
        return theirs.price if theirs else int(self._legs[name]["price"])

    def _fills(self) -> Iterator[Finding]:
        ours = {(name_of(first), first["exec_id"].decode()): now for first, now in self._trades}
        for name, order in self._seen.venue_orders.items():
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
                if self._is_beyond_knowing(name, execution, is_booked=bool(booked)):
                    self.excused.add((name, execution.exec_id))
                else:
                    what = "has other terms here" if booked else "is not in our books"
                    detail = f"{execution.exec_id} of {name} {what}"
                    yield "no_fill_is_lost", name.partition("-")[0], detail
        for name, exec_id in ours:
            yield "no_fill_is_invented", name.partition("-")[0], f"{name} never had {exec_id}"

    def _is_beyond_knowing(self, name: str, execution: Execution, is_booked: bool) -> bool:
        """A reset destroyed a report of it. If CumQty can show that, we must hold a break.

        Nothing shows a lost amendment, or a lost fill after the leg's end, so we must have raised
        an alert that the reset may have hidden some.
        """
        session, tables = self._legs[name]["session"], self._seen.tables
        logged = [
            (row["time_ns"], row["outbound"], fields_of(row["raw"]))
            for row in tables["fix_message"]
            if row["session"] == session
        ]
        # One that waited all night for a paused node is rejected, and is to be asked for again.
        too_old = {
            (ns, each["45"]) for ns, ours, each in logged if ours and each.get("373") == "10"
        }
        heard = {
            each.get("17")
            for ns, ours, each in logged
            if not ours and (ns, each["34"]) not in too_old
        }
        if heard.issuperset(execution.ids) or not self._struck(name, self._resets(name)):
            return False
        if {(name, "missing_fill"), (name, "unknown_leg")} & self._flagged:
            return True
        counted = (
            not is_booked
            and execution.within_order
            and not self._struck(name, {Fault.BUST, Fault.CORRECT})
        )
        alerts = (
            row["payload"] for row in tables["outbox"] if row["event_type"].endswith("alert:raised")
        )
        return not counted and any(
            (a.kind, a.subject) == ("unclean_reset", session) for a in alerts
        )

    def _resets(self, name: str) -> set[Fault]:
        """What can destroy a late report about this leg. On a schedule, each night has a reset."""
        connection = self._seen.connections.get(self._legs[name]["session"])
        return LOSES_REPORTS | ({Fault.NIGHT} if connection and connection.schedule else set())

    def _sums(self) -> Iterator[Finding]:
        credited: Counter[str] = Counter()
        by_leg: Counter[str] = Counter()
        for first, now in self._trades:
            name, order_id = name_of(first), first["order_id"]
            credited[order_id] += now["credited"]
            by_leg[name] += now["credited"]
            if now["quantity"] > now["credited"] and (name, "excess_fill") not in self._flagged:
                yield "an_excess_is_a_break", order_id, f"a trade of {name} has one"
            too_dear = self._seen.asked[order_id].sign * (now["price"] - self._price_sent(name)) > 0
            if too_dear and now["quantity"] and (name, "price_breach") not in self._flagged:
                yield "a_price_beyond_the_limit_is_a_break", order_id, f"a trade of {name} has one"
        for name, shares in by_leg.items():
            if shares > self._legs[name]["quantity"]:
                yield "credited_at_most_the_leg", self._legs[name]["order_id"], f"{name} is not"
        for order_id, order in self._orders.items():
            most = max(change.quantity for change in self._seen.asked[order_id].changes)
            if order["filled"] != credited[order_id]:
                yield "each_fill_counts_once", order_id, "filled is not the sum of its trades"
            if not order["filled"] + order["busted"] <= order["quantity"] <= most:
                yield "never_more_than_ordered", order_id, "it is filled for more than was asked"

    def _calm(self) -> Iterator[Finding]:
        """With no fault for some time, every live order is out at the venues, or has a reason."""
        calm = self._seen.calm
        halted = {
            row["scope"]
            for row in calm["routing_control"]
            if row["kind"] == "halt" and row["active"]
        }
        out: Counter[str] = Counter()
        troubled = set()
        for leg in calm["routed_leg"]:
            if leg["state"] == "working":
                out[leg["order_id"]] += leg["quantity"] - leg["filled"] - leg["busted"]
            elif leg["state"] == "unknown" and not self._is_unknowable(name_of(leg)):
                yield "every_doubt_is_settled", leg["order_id"], f"{name_of(leg)} is still unknown"
            if leg["state"] not in ("working", *ENDED_ROUTES) or leg["open_breaks"]:
                troubled.add(leg["order_id"])
        for order in calm["routed_order"]:
            order_id = order["order_id"]
            idle = order["quantity"] - order["filled"] - order["busted"] - out[order_id]
            waits = order["symbol"] in halted or order["starts_ns"] > self._seen.calm_ns
            # Its venues may be used up while another of its legs rests.
            stranded = order["phase"] == "post" and out[order_id] and min(idle, out[order_id]) < LOT
            if order["state"] in ENDED_ROUTES or order_id in troubled:
                continue
            if order["state"] != "working" or (idle and not waits and not stranded):
                detail = f"it is {order['state']}, with {idle // SHARE} shares idle"
                yield "every_order_is_routed", order_id, detail

    def _endings(self) -> Iterator[Finding]:
        flagged = {
            name.partition("-")[0]
            for name, kind in self._flagged
            if kind in ("unknown_leg", "missing_fill")
        }
        for order_id, order in self._orders.items():
            if order["state"] not in ENDED_ROUTES and order_id not in flagged:
                yield "every_order_ends_or_has_a_break", order_id, f"it is still {order['state']}"
        for name, theirs in self._seen.venue_orders.items():
            if theirs.leaves and not {(name, "unknown_leg"), (name, "revived_leg")} & self._flagged:
                detail = f"{name} is open at {theirs.mic}"
                yield "a_cancel_reaches_every_leg", name.partition("-")[0], detail

    def _explanations(self) -> Iterator[Finding]:
        for row, is_open in self._breaks:
            lasting, passing = _EXPLAINED_BY.get(row["kind"], (set(), set()))
            name, opened_ns = _leg_in(row), row["opened_ns"]
            if lasting == LOSES_REPORTS:
                lasting = self._resets(name)
            since_ns = opened_ns if row["kind"] == "unknown_leg" else 0
            opened = self._struck(name, lasting, opened_ns) or self._struck(
                name, passing, opened_ns, since_ns
            )
            lasts = (
                self._is_unknowable(name)
                if row["kind"] == "unknown_leg"
                else self._struck(name, lasting)
            )
            if not opened or (is_open and not lasts):
                detail = f"{row['kind']} {row['subject']}: {row['detail']}"
                yield "every_break_has_a_cause", row["order_id"] or "", detail

    def _is_unknowable(self, name: str) -> bool:
        """If even our resend was lost, nothing can tell us that it was.

        If it was rejected, only a status report can show that the first transmission was too.
        """
        if self._struck(name, _NEVER_ANSWERED):
            return True
        sent = (fields_of(r["raw"]) for r in self._seen.tables["fix_message"] if r["outbound"])
        if theirs := self._seen.venue_orders.get(name):
            connection = self._seen.connections.get(self._legs[name]["session"])
            if theirs.ending != _REJECTED or not connection or connection.status_requests:
                return False
        return any(
            (each["35"], each.get("11"), each.get("43")) == ("D", name, "Y") for each in sent
        )

    def _outbox(self) -> Iterator[Finding]:
        tables = self._seen.tables
        told: dict[str, Counter[str]] = defaultdict(Counter)
        for row in tables["outbox"]:
            told[row["correlation_id"]][row["event_type"].removeprefix("exchange8:routing:")] += 1
        trades, amendments = (
            Counter(row["order_id"] for row in tables[name])
            for name in ("routing_trade", "routing_trade_amend")
        )
        for order_id, order in self._orders.items():
            expected = {
                "order:accepted": 1,
                "trade:booked": trades[order_id],
                "trade:amended": amendments[order_id],
            }
            expected |= {
                f"order:{state}": int(order["state"] == state) for state in ("filled", "killed")
            }
            if any(told[order_id][event] != count for event, count in expected.items()):
                yield "each_fact_is_published_once", order_id, f"it has {dict(told[order_id])}"

    def _struck(
        self, name: str, faults: set[Fault], by_ns: int | None = None, since_ns: int = 0
    ) -> bool:
        """Did one of these fall on this leg, or on its venue or the node during its life?"""
        leg = self._legs.get(name)

        def touches(each: Injected) -> bool:
            if leg is None or "-" in each.where:
                return each.where in (name, "")
            in_time = max(leg["sent_ns"], since_ns) <= each.end_ns + RECOVERY_NS
            shard = writer_name("router", leg["partition"])
            if leg["mic"] == HOME:  # which has no session to lose anything
                first = writer_name("router", 0)  # it speaks to the matcher for every shard
                by = shard, first, f"{shard}>{first}", f"{first}>{shard}", ""
                on_its_way = "matcher" in each.where or each.where in by
                return on_its_way and each.fault is not Fault.MIDNIGHT and in_time
            return each.where in (leg["session"], shard, "") and in_time

        return any(
            each.fault in faults and each.start_ns <= (by_ns or each.start_ns) and touches(each)
            for each in self._seen.injected
        )


def _leg_in(row: Record) -> str:
    """A break's subject is the leg and a count or an ExecID, or the session and both of those."""
    parts = str(row["subject"]).partition("#")[0].split("/")
    return parts[1] if row["kind"] == "orphan_fill" else parts[0]
