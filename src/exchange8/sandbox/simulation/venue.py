"""A venue that keeps honest books, and reports on them in every way that real ones get wrong."""

from collections.abc import Callable, Iterator
from functools import partial

from exchange8.domain.config import Connection
from exchange8.domain.units import Price, dollars, to_units
from exchange8.fix.message import Message
from exchange8.sandbox.simulation.evidence import CENT
from exchange8.sandbox.simulation.faults import Fate, Fault
from exchange8.sandbox.simulation.their_books import Execution, VenueOrder
from exchange8.sandbox.simulation.venue_line import Say, open_line
from exchange8.sandbox.simulation.watch import Watch

_NEW, _PART_FILLED, _FILLED, _CANCELLED, _REJECTED, _EXPIRED = "0", "1", "2", "4", "8", "C"

Offer = Callable[[str, VenueOrder], tuple[int, int]]  # the price and shares that an order meets


class UnrulyVenue:
    def __init__(
        self,
        connection: Connection,
        exec_ids: Iterator[int],
        fate: Fate,
        offer: Offer,
        watch: Watch,
    ) -> None:
        """It is one session's view of the venue. The others share only its `exec_ids`."""
        self.connection, self.mic = connection, connection.mic
        self.orders: dict[str, VenueOrder] = {}
        self.halted: set[str] = set()
        self.line = open_line(fate.world, connection, self._hear)
        self._fate, self._offer, self._watch = fate, offer, watch
        self._old = connection.begin_string == "FIX.4.2"
        self._known_as: dict[str, VenueOrder] = {}
        self._open: dict[str, VenueOrder] = {}
        self._ignored: set[str] = set()
        self._ids = exec_ids
        self._busy_until_ns = 0

    def go_silent(self) -> None:
        """Its session heartbeats, while what it is sent piles up."""
        span_ns = self._fate.ms(300, 6000)
        self._fate.inject(Fault.SILENCE, self.connection.name, span_ns)
        self._busy_until_ns = max(self._busy_until_ns, self._fate.world.now_ns + span_ns)

    def lose_sequence_numbers(self) -> None:
        """With them goes every report that was waiting to be resent. Open orders remain."""
        self._fate.inject(Fault.RESET, self.connection.name)
        self.line.writer.stand_down()
        self.line = open_line(self._fate.world, self.connection, self._hear)
        self._hear(None)
        self.forget_finished_orders()

    def forget_finished_orders(self) -> None:
        """From now on it calls them unknown, although they may have traded."""
        self._known_as = {name: order for name, order in self._known_as.items() if not order.ending}

    def set_halt(self, symbol: str, halted: bool) -> None:
        (self.halted.add if halted else self.halted.discard)(symbol)

    def say(self, kind: str, fields: dict[str, str]) -> None:
        names = "11", "150", "39", "32", "31", "14", "17", "19", "102", "103", "55", "326"
        shown = names if kind == "f" else names[:-2]
        text = " ".join(f"{tag}={fields[tag]}" for tag in shown if tag in fields)
        self._fate.note(fields.get("11", "").partition("-")[0], f"{self.mic} sends {kind} {text}")
        self.line.tell(Say(kind, list(fields.items())))

    def trade_with_resting(self, symbol: str) -> None:
        for order in [order for order in self._open.values() if order.symbol == symbol]:
            if symbol not in self.halted and self._fate.dice.random() < 0.3:
                self._trade(order, resting=True)

    def end_the_day(self) -> None:
        for order in list(self._open.values()):
            self._end(order, _EXPIRED, order.cl_ord_id)

    def review_yesterday(self) -> None:
        """A trade may be amended the next morning, when its order has a new route."""
        for order in self.orders.values():
            for execution in order.executions:
                amend = partial(
                    self._maybe_amend, order, execution, 10 if order.ending != _FILLED else 1
                )
                self._fate.after(self._fate.ms(1, 3000), amend)

    def _hear(self, message: Message | None) -> None:
        fate = self._fate
        self._busy_until_ns = max(self._busy_until_ns, fate.world.now_ns + fate.ms(0.1, 2))
        fate.world.at(self._busy_until_ns, partial(self._act, message))

    def _act(self, message: Message | None) -> None:
        if message is None:
            for order in list(self._open.values()) if self.connection.cancel_on_disconnect else ():
                self._end(order, _CANCELLED, order.cl_ord_id)
            return
        fields = message.fields
        name = fields.get("11", "")
        terms = " ".join(
            f"{t}={fields[t]}" for t in ("11", "41", "38", "44", "59", "43") if t in fields
        )
        self._fate.note(name.partition("-")[0], f"{self.mic} takes {message.type} {terms}")
        if message.type == "D":
            self._enter(message)
        elif (
            message.type in ("F", "G", "H")
            and (original := fields.get("41", name)) not in self._ignored
        ):
            self._answer(message.type, name, original, fields)

    def _enter(self, message: Message) -> None:
        fate, fields = self._fate, message.fields
        if (name := fields["11"]) in self.orders or name in self._ignored:
            self._watch.arrived(name, "43" in fields, None)
            return
        order = VenueOrder(
            name,
            self.mic,
            fields["55"],
            1 if fields["54"] == "1" else -1,
            to_units(fields["44"]),
            int(fields["38"]),
            fields["59"] == "3",
            fields["40"] == "P",
            fields["54"],
        )
        self._watch.arrived(name, "43" in fields, order)
        if fate.strikes(Fault.IGNORE, 0.002):
            fate.inject(Fault.IGNORE, name)
            self._ignored.add(name)
            return
        self.orders[name] = self._known_as[name] = self._open[name] = order
        if refuses := fate.strikes(Fault.REJECT, 0.03):
            fate.inject(Fault.REJECT, name)
        if refuses or order.symbol in self.halted:
            self._end(order, _REJECTED, name)
            return
        acknowledgement = self._report(order, _NEW, name)
        if not (late := fate.strikes(Fault.FILL_BEFORE_ACK, 0.1)):
            self._send(acknowledgement)
        self._trade(order, resting=False)
        if late:
            fate.inject(Fault.FILL_BEFORE_ACK, name)
            self._send(acknowledgement)
        if order.immediate and order.leaves:
            self._end(order, _CANCELLED, name)

    def _answer(self, kind: str, name: str, original: str, fields: dict[str, str]) -> None:
        order = self._known_as.get(original)
        refusal = {"11": name, "41": original, "37": "NONE", "434": "1" if kind == "F" else "2"}
        if order is None:
            self._watch.denied_ns.setdefault(original, self._fate.world.now_ns)
        if order is None and kind == "H":
            status = {"20": "3", "150": "8"} if self._old else {"150": "I"}
            self.say(
                "8",
                {"11": name, "37": "NONE", "17": "0", "39": "8", "103": "5", "14": "0"} | status,
            )
        elif order is None:
            self.say("9", refusal | {"39": _REJECTED, "102": "1"})
        elif kind == "H":
            report = self._report(order, self._status(order) if self._old else "I", name)
            self.say("8", report | {"17": "0"} | ({"20": "3"} if self._old else {}))
        elif order.ending or (kind == "G" and int(fields["38"]) <= order.used):
            self.say(
                "9", refusal | {"37": f"V{order.cl_ord_id}", "39": self._status(order), "102": "0"}
            )
        else:
            self._known_as[name] = order
            if kind == "F":
                self._end(order, _CANCELLED, name)
            else:
                order.quantity = int(fields["38"])
                self._send(self._report(order, "5", name))

    def _trade(self, order: VenueOrder, resting: bool) -> None:
        price, shares = self._offer(self.mic, order)
        if resting and not order.pegged:
            price = order.price
        if order.sign * (price - order.price) > 0 or not (shares := min(shares, order.leaves)):
            return
        first = self._fate.dice.choice((shares, shares, self._fate.dice.randint(1, shares)))
        for part in filter(None, (first, shares - first)):
            self._fill(order, part, part, price, resting)

    def _fill(
        self, order: VenueOrder, shares: int, within_order: int, price: int, rested: bool
    ) -> None:
        fate, name = self._fate, order.cl_ord_id
        if within_order == order.leaves and within_order and fate.strikes(Fault.OVERFILL, 0.02):
            fate.inject(Fault.OVERFILL, name)
            shares += 100
        exec_id = f"E{next(self._ids)}"
        execution = Execution(exec_id, shares, price, within_order, [exec_id], shares, rested)
        order.executions.append(execution)
        if not order.ending and not order.leaves:
            order.ending = _FILLED
            del self._open[name]
        exec_type = (_FILLED if order.ending == _FILLED else _PART_FILLED) if self._old else "F"
        report = self._report(order, exec_type, name) | _terms(execution, exec_id)

        def tell() -> None:
            self._send(report)
            if fate.strikes(Fault.CONFLICT, 0.005):
                fate.inject(Fault.CONFLICT, name)
                self.say("8", report | {"32": str(shares + 1)})
            if fate.strikes(Fault.ORPHAN, 0.005):
                fate.inject(Fault.ORPHAN, f"{name}99")
                self.say("8", report | {"11": f"{name}99", "17": f"E{next(self._ids)}"})
            fate.after(fate.ms(1, 3000), partial(self._maybe_amend, order, execution))

        if fate.strikes(Fault.FILL_OVERTAKEN, 0.02):
            span_ns = fate.ms(1, 500)
            fate.inject(Fault.FILL_OVERTAKEN, name, span_ns)
            fate.after(span_ns, tell)
        else:
            tell()

    def _maybe_amend(self, order: VenueOrder, execution: Execution, odds: int = 1) -> None:
        fate = self._fate
        if not execution.quantity:
            return
        if busts := fate.strikes(Fault.BUST, 0.02):
            fate.inject(Fault.BUST, order.cl_ord_id)
            execution.quantity = 0
        elif fate.strikes(Fault.CORRECT, 0.03 * odds):
            fate.inject(Fault.CORRECT, order.cl_ord_id)
            execution.quantity = max(1, execution.quantity + fate.dice.choice((0, -50, 50)))
            execution.price += fate.dice.choice((-CENT, 0, CENT))
            fate.after(fate.ms(1, 1000), partial(self._maybe_amend, order, execution))
        else:
            return
        execution.least = min(execution.least, execution.quantity)
        amends, exec_id = execution.ids[-1], f"E{next(self._ids)}"
        execution.ids.append(exec_id)
        kind = {"20": "1" if busts else "2"} if self._old else {"150": "H" if busts else "G"}
        report = self._report(order, _FILLED, order.cl_ord_id)
        self._send(report | _terms(execution, exec_id) | kind | {"19": amends})

    def _end(self, order: VenueOrder, status: str, name: str) -> None:
        fate, unfilled = self._fate, order.leaves
        order.ending = status
        del self._open[order.cl_ord_id]
        self._send(self._report(order, status, name))
        if status == _CANCELLED and fate.strikes(Fault.FILL_AFTER_CANCEL, 0.02):
            span_ns = fate.ms(0.1, 300)
            fate.inject(Fault.FILL_AFTER_CANCEL, order.cl_ord_id, span_ns)
            fate.after(
                span_ns, partial(self._fill, order, min(unfilled, 100), 0, order.price, True)
            )

    def _send(self, report: dict[str, str]) -> None:
        fate = self._fate
        self.say("8", report)
        if fate.strikes(Fault.REPEAT, 0.02):
            fate.inject(Fault.REPEAT, report["11"], quietly=True)
            fate.after(fate.ms(0, 3000), partial(self.say, "8", {"97": "Y"} | report))

    def _report(self, order: VenueOrder, exec_type: str, name: str) -> dict[str, str]:
        return {
            "11": name,
            "37": f"V{order.cl_ord_id}",
            "17": f"E{next(self._ids)}",
            **({"20": "0"} if self._old else {}),
            "150": exec_type,
            "39": self._status(order),
            "55": order.symbol,
            "54": order.side_code,
            "38": str(order.quantity),
            "14": str(order.cum_quantity),
            "151": str(order.leaves),
        }

    def _status(self, order: VenueOrder) -> str:
        return order.ending or (_PART_FILLED if order.executions else _NEW)


def _terms(execution: Execution, exec_id: str) -> dict[str, str]:
    shares, price = str(execution.quantity), dollars(Price(execution.price))
    return {"17": exec_id, "32": shares, "31": price, "851": "1" if execution.rested else "2"}
