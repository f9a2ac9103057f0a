"""Clients who retry whatever went unanswered, and change their minds at the worst moment."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct

from exchange8.domain.errors import Code, Refusal
from exchange8.domain.orders import Side, TimeInForce
from exchange8.domain.routes import Cancel, Place, Replace, Request, Terms
from exchange8.domain.units import ONE, SECOND, Price, Quantity, dollars, plain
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


class Ticket(Struct):
    """What a client knows of its order."""

    terms: Terms
    most: int  # the largest quantity that it has ever asked for
    limits: list[int]  # every limit that it has asked for
    answers: list[object] = []  # to placing it, which must all be the same
    cancelled_ns: int | None = None  # when it was first told that its cancel was taken


class Clients:
    def __init__(
        self, fate: Fate, middles: Mapping[str, int], reach: Callable[[], Process]
    ) -> None:
        self.tickets: dict[str, Ticket] = {}
        self.unanswered = 0
        self._fate, self._middles, self._reach = fate, middles, reach

    def place(self) -> None:
        fate, dice = self._fate, self._fate.dice
        symbol, side = dice.choice(list(self._middles)), dice.choice(list(Side))
        shares = 100 * dice.choice((1, 2, 3, 5, 10, 20)) + dice.choice((0, 0, 0, 0, 37))
        limit = self._middles[symbol] + side.sign * dice.randint(-2, 5) * _CENT
        terms = Terms(
            f"O{len(self.tickets) + 1}",
            symbol,
            side,
            Quantity(shares * ONE),
            Price(limit),
            dice.choice(_STRATEGIES),
            dice.choice(_LASTS),
            destination=dice.choice((*[None] * 19, "OMGA")),
        )
        ticket = self.tickets[terms.order_id] = Ticket(terms, terms.quantity, [limit])
        text = f"{side} {shares} {symbol} at {dollars(terms.limit_price)} {terms.time_in_force}"
        text += f" by {terms.destination or terms.strategy}"
        send = partial(self._request, ticket, Place(terms, _ACTOR), text, ticket.answers.append)
        send()
        if fate.strikes(Fault.RETRY, 0.1):
            fate.inject(Fault.RETRY, f"{terms.order_id}-", quietly=True)
            fate.after(dice.choice((0, fate.ms(0, 3000))), send)
        if dice.random() < 0.2:  # as people do, with no malice
            fate.after(
                fate.ms(50, 3000), partial(dice.choice((self.cancel, self._replace)), ticket)
            )

    def meddle(self, order_id: str) -> None:
        """A leg has just reached its venue, so this crosses its answer on the wire."""
        for fault, act in (Fault.CANCEL, self.cancel), (Fault.REPLACE, self._replace):
            if self._fate.strikes(fault, 0.03):
                self._fate.inject(fault, f"{order_id}-", quietly=True)
                self._fate.after(self._fate.ms(0, 1), partial(act, self.tickets[order_id]))

    def cancel(self, ticket: Ticket) -> None:
        def taken(_: object) -> None:
            ticket.cancelled_ns = ticket.cancelled_ns or self._fate.world.now_ns

        self._request(ticket, Cancel(ticket.terms.order_id, _ACTOR), "cancel", taken)

    def _replace(self, ticket: Ticket) -> None:
        dice, terms = self._fate.dice, ticket.terms
        quantity = Quantity(
            max(100 * ONE, terms.quantity + dice.choice((-500, -200, -100, 100)) * ONE)
        )
        price = Price(terms.limit_price + dice.choice((0, 0, 0, -_CENT, _CENT)))
        ticket.most = max(ticket.most, quantity)
        ticket.limits.append(price)
        command = Replace(terms.order_id, _ACTOR, quantity, price)
        self._request(
            ticket, command, f"replace by {plain(quantity)} at {dollars(price)}", lambda _: None
        )

    def _request(
        self,
        ticket: Ticket,
        command: Request,
        text: str,
        on_taken: Callable[[object], None],
        tries: int = 1,
    ) -> None:
        fate, order_id, waiting = self._fate, ticket.terms.order_id, True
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
            self._request(ticket, command, text, on_taken, tries + 1)

        self._reach().ask(command, hear)
        fate.after(_PATIENCE_NS, partial(hear, Refusal(Code.OUTCOME_UNKNOWN, "no answer")))
