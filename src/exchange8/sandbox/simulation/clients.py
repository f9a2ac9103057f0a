"""Clients who retry whatever went unanswered, and change their minds at the worst moment."""

from collections.abc import Callable, Mapping
from functools import partial

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import Side, TimeInForce
from exchange8.domain.routes import Cancel, Place, Replace, Request, Terms
from exchange8.domain.units import ONE, SECOND, Price, Quantity, dollars, plain
from exchange8.sandbox.simulation.evidence import Asked, Change
from exchange8.sandbox.simulation.faults import Fate, Fault
from exchange8.sandbox.simulation.process import Process

_ACTOR = "client"
_CENT = ONE // 100
_STRATEGIES = (
    *("001000101", "001000101", "002000101", "003000101", "013000101", "023000101"),
    *("001000201", "003000201", "000000001", "001000100"),
)
_LASTS = (*[TimeInForce.DAY] * 6, *[TimeInForce.IOC] * 3, TimeInForce.GTC)
_TRY_AGAIN = (Code.UNAVAILABLE, Code.OUTCOME_UNKNOWN, Code.OVERLOADED)
_PATIENCE_NS = SECOND
_MOST_TRIES = 200


class Clients:
    def __init__(
        self, fate: Fate, middles: Mapping[str, int], reach: Callable[[], Process]
    ) -> None:
        self.asked: dict[str, Asked] = {}
        self._terms: dict[str, Terms] = {}
        self.unanswered = 0
        self._fate, self._middles, self._reach = fate, middles, reach

    def place(self) -> None:
        fate, dice = self._fate, self._fate.dice
        symbol, side = dice.choice(list(self._middles)), dice.choice(list(Side))
        shares = 100 * dice.choice((1, 2, 3, 5, 10, 20)) + dice.choice((0, 0, 0, 0, 37))
        limit = self._middles[symbol] + side.sign * dice.randint(-2, 5) * _CENT
        terms = Terms(
            f"O{len(self.asked) + 1}",
            symbol,
            side,
            Quantity(shares * ONE),
            Price(limit),
            dice.choice(_STRATEGIES),
            dice.choice(_LASTS),
            destination=dice.choice((*[None] * 19, "OMGA")),
        )
        order_id, asked = (
            terms.order_id,
            Asked(side.sign, terms.strategy or "", [Change(terms.quantity, limit)]),
        )
        self._terms[order_id], self.asked[order_id] = terms, asked
        text = f"{side} {shares} {symbol} at {dollars(terms.limit_price)} {terms.time_in_force}"
        text += f" by {terms.destination or terms.strategy}"
        send = partial(self._request, order_id, Place(terms, _ACTOR), text, asked.answers.append)
        send()
        if fate.strikes(Fault.RETRY, 0.1):
            fate.inject(Fault.RETRY, f"{terms.order_id}-", quietly=True)
            fate.after(dice.choice((0, fate.ms(0, 3000))), send)
        if dice.random() < 0.2:  # as people do, with no malice
            fate.after(
                fate.ms(50, 3000), partial(dice.choice((self.cancel, self._replace)), order_id)
            )

    def meddle(self, order_id: str) -> None:
        """A leg has just been committed, so this crosses it or its answer on the wire."""
        for fault, act in (Fault.CANCEL, self.cancel), (Fault.REPLACE, self._replace):
            if self._fate.strikes(fault, 0.03):
                self._fate.inject(fault, f"{order_id}-", quietly=True)
                self._fate.after(self._fate.ms(0, 3), partial(act, order_id))

    def cancel(self, order_id: str) -> None:
        asked = self.asked[order_id]

        def taken(_: object) -> None:
            asked.cancelled_ns = asked.cancelled_ns or self._fate.world.now_ns

        self._request(order_id, Cancel(order_id, _ACTOR), "cancel", taken)

    def _replace(self, order_id: str) -> None:
        dice, terms = self._fate.dice, self._terms[order_id]
        more = dice.choice((-500, -200, -100, 100)) * ONE
        quantity = Quantity(max(100 * ONE, terms.quantity + more))
        price = Price(terms.limit_price + dice.choice((0, 0, 0, -_CENT, _CENT)))
        self.asked[order_id].changes.append(change := Change(quantity, price))

        def taken(_: object) -> None:
            change.taken_ns = self._fate.world.now_ns

        text = f"replace by {plain(quantity)} at {dollars(price)}"
        self._request(order_id, Replace(order_id, _ACTOR, quantity, price), text, taken)

    def _request(
        self,
        order_id: str,
        command: Request,
        text: str,
        on_taken: Callable[[object], None],
        tries: int = 1,
    ) -> None:
        fate, waiting = self._fate, True
        self.unanswered += 1
        if tries == 1:
            fate.note(order_id, f"client asks: {text}")

        def hear(answer: object) -> None:
            nonlocal waiting
            if not waiting:
                return
            waiting = False
            if isinstance(answer, Refusal) and answer.code in _TRY_AGAIN and tries < _MOST_TRIES:
                fate.paths[f"client_retried_after_{answer.code.name.lower()}"] += 1
                fate.after(fate.ms(20, 400), again)
                return
            self.unanswered -= 1
            refused = f"refused ({answer.detail})" if isinstance(answer, Refusal) else ""
            fate.note(order_id, f"client hears: {text}: {refused or 'taken'}")
            if not refused:
                on_taken(answer)

        def again() -> None:
            self.unanswered -= 1
            self._request(order_id, command, text, on_taken, tries + 1)

        self._reach().ask(command, hear)
        fate.after(_PATIENCE_NS, partial(hear, Refusal(Code.OUTCOME_UNKNOWN, "no answer")))
