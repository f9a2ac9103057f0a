"""The firm's limit on open orders, shared between shards so that no order waits for another shard.

The limit is cut into parts, and the first shard starts with them all. A shard may use only the
parts that it holds, and gives away only those that it is not using. A gift leaves the giver in the
commit that publishes it, so whatever is late or down, the shards never hold more than the whole.
"""

from exchange8.broker.core.books import Books
from exchange8.broker.core.turn import Turn
from exchange8.domain.accounts import MINOR_UNITS
from exchange8.domain.broker_news import Budget
from exchange8.domain.units import MILLISECOND, to_units

_WHOLE = 10**12  # parts
_LOOK_NS = 100 * MILLISECOND
_SLACK = 8  # a change of less than an eighth of a shard's spare room is not worth a fact


class Budgets:
    def __init__(self, books: Books) -> None:
        self._books = books
        self.limit = to_units(books.reference.config.brokerage.firm_open_value)
        self._looked_at: dict[str, int] | None = None
        self._next_ns = 0
        self._allowances: dict[str, int] = {}  # by currency, until a budget changes

    def allowance(self, currency: str) -> int:
        """The most that this shard's open orders may be worth."""
        if not self._books.has_siblings:
            return self.limit
        if currency not in self._allowances:
            self._allowances[currency] = self._allowance(currency)
        return self._allowances[currency]

    def hear(self, news: Budget, turn: Turn) -> None:
        """Only a new shard is answered at once, so no two can keep each other busy."""
        is_new = news.shard not in self._books.budgets.get(news.currency, {})
        self._keep(news, turn)
        self._looked_at = None
        if is_new:
            self._share(news.currency, turn)

    def tick(self, turn: Turn) -> int | None:
        books = self._books
        if not books.has_siblings or books.firm_open_value == self._looked_at:
            return None
        if self._next_ns - _LOOK_NS <= turn.now_ns < self._next_ns:
            return self._next_ns
        self._looked_at, self._next_ns = dict(books.firm_open_value), turn.now_ns + _LOOK_NS
        for currency in MINOR_UNITS:
            self._share(currency, turn)
        return None

    def _allowance(self, currency: str) -> int:
        """If the limit has been lowered, some shards' orders may be over their parts.

        The rest divide what those leave, by their parts, so that no two take the same room. That
        may put more of them over.
        """
        others, left, parts = self._others(currency), self.limit, _WHOLE
        rest = [(each.used, self._parts(each.shard, currency)) for each in others]
        while over := next(((used, its) for used, its in rest if used * parts > left * its), None):
            rest.remove(over)
            left, parts = left - over[0], parts - over[1]
        held = left * self._parts(self._books.shard, currency) // max(1, parts)
        return max(0, min(held, self.limit - sum(each.used for each in others)))

    def _keep(self, budget: Budget, turn: Turn) -> None:
        self._books.add_budget(budget)
        self._allowances.pop(budget.currency, None)
        turn.save(budget)

    def _share(self, currency: str, turn: Turn) -> None:
        """Each shard is due what it has said it uses, and an equal part of what nobody does."""
        books, others = self._books, self._others(currency)
        said = books.budgets.get(currency, {}).get(books.shard)
        used, given = books.firm_open_value[currency], dict(said.given if said else {})
        if said and abs(used - said.used) <= self._spare(used, others) // _SLACK:
            used = said.used  # so that every shard works from the same figures
        spare = self._spare(used, others)
        surplus = self._parts(books.shard, currency) - self._parts_for(used + spare)
        # During a reload, two that differ on the limit would hand the same parts to and fro.
        for other in (each for each in others if each.firm_limit == self.limit):
            lacks = self._parts_for(other.used + spare) - self._parts(other.shard, currency)
            # However little we have: what one lacks may be spread over all the rest.
            if surplus > 0 and lacks > self._parts_for(spare // _SLACK):
                gift = min(surplus, lacks)
                given[str(other.shard)] = given.get(str(other.shard), 0) + gift
                surplus -= gift
        if (now := Budget(books.shard, currency, self.limit, used, given)) != said:
            self._keep(now, turn)
            turn.publish("budget:changed", currency, now)

    def _spare(self, used: int, others: list[Budget]) -> int:
        return max(0, self.limit - used - sum(each.used for each in others)) // (len(others) + 1)

    def _others(self, currency: str) -> list[Budget]:
        known = self._books.budgets.get(currency, {})
        return [known[shard] for shard in sorted(known) if shard != self._books.shard]

    def _parts(self, shard: int, currency: str) -> int:
        """Our own are never overstated, since we know of every gift that we have made."""
        known = self._books.budgets.get(currency, {})
        received = sum(each.given.get(str(shard), 0) for each in known.values())
        given = sum(known[shard].given.values()) if shard in known else 0
        return (0 if shard else _WHOLE) + received - given

    def _parts_for(self, value: int) -> int:
        return -(-value * _WHOLE // max(1, self.limit))
