"""/v1/quotes: for deployments with no feed, and to see what the router sees."""

from exchange8.access.policy import Action
from exchange8.api.endpoints import Call, Endpoint, Parameters
from exchange8.api.routes import exact
from exchange8.domain.config import Symbol
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.quotes import Quote
from exchange8.domain.units import MILLISECOND, ONE, Price, Quantity, dollars, plain
from exchange8.domain.wire import Accepted, Page, QuoteBody, TopView
from exchange8.router.core.reference import Reference


class OneSymbol(Parameters):
    symbol: Symbol


async def publish(call: Call) -> Accepted:
    """Replace venues' tops of book. One bad quote refuses the whole list."""
    backend = call.backend
    quotes = [_quote(f"[{n}]", body, backend.reference) for n, body in enumerate(call.body)]
    now_ns = backend.clock()
    for quote in quotes:
        backend.board.update(quote, now_ns)
    return Accepted(len(quotes))


async def read(call: Call) -> Page[TopView]:
    """Each venue's bid and offer in a symbol, best first."""
    board, symbol, now_ns = call.backend.board, call.parameters.symbol, call.backend.clock()
    if symbol not in board.symbols:
        raise Refusal(Code.NOT_FOUND, f"{symbol} is not a configured instrument")
    items = []
    for side, sign in ("bid", -1), ("ask", 1):
        tops = sorted(
            (sign * t.price, t.venue, t)
            for t in board.tops(symbol, sign, now_ns).values()
            if t.size
        )
        for _, venue, top in tops:
            age_ms = (now_ns - top.received_ns) // MILLISECOND
            fresh = now_ns <= top.fresh_until(board.max_age_ns)
            items.append(TopView(venue, side, dollars(top.price), plain(top.size), age_ms, fresh))
    return Page(items)


def _quote(place: str, body: QuoteBody, reference: Reference) -> Quote:
    if body.venue not in reference.venues:
        raise Refusal(
            Code.REQUEST_INVALID, f"{place}.venue: {body.venue!r} is not a configured venue"
        )
    if body.symbol not in reference.instruments:
        why = f"{place}.symbol: {body.symbol!r} is not a configured instrument"
        raise Refusal(Code.REQUEST_INVALID, why)

    def amount(field: str, most: int) -> int:
        units = exact(f"{place}.{field}", getattr(body, field))
        if not 0 <= units <= most * ONE:
            raise Refusal(Code.REQUEST_INVALID, f"{place}.{field}: it must be from 0 to {most}")
        return units

    limits = reference.config.limits
    return Quote(
        body.venue,
        body.symbol,
        Price(amount("bid", limits.price)),
        Quantity(amount("bid_size", limits.quantity)),
        Price(amount("ask", limits.price)),
        Quantity(amount("ask_size", limits.quantity)),
    )


ENDPOINTS = (
    Endpoint("POST", "/v1/quotes", Action.PUBLISH_QUOTES, publish, Accepted, list[QuoteBody]),
    Endpoint("GET", "/v1/quotes", Action.READ_QUOTES, read, Page[TopView], None, OneSymbol),
)
