"""Whether an order can be taken at all. A refusal here leaves no trace and sends nothing."""

from msgspec.structs import replace

from exchange8.domain.config import Token
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.instruments import Instrument
from exchange8.domain.orders import TimeInForce
from exchange8.domain.routes import Terms
from exchange8.domain.units import ONE, Price, Quantity, dollars, plain, to_datetime
from exchange8.router.core.reference import Reference
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Mandate, Order, Receipt


def admit(terms: Terms, actor: str, reference: Reference, now_ns: int) -> Route:
    instrument = reference.instruments.get(terms.symbol)
    if instrument is None:
        raise invalid(f"symbol: {terms.symbol!r} is not a configured instrument")
    check_amounts(terms.quantity, terms.limit_price, instrument, reference)
    broker = terms.broker or reference.config.broker
    if broker not in reference.brokers:
        raise invalid(f"broker: no connection is configured for {broker!r}")
    destination = reference.token_for(terms.destination) if terms.destination else None
    if terms.destination and not destination:
        raise invalid(f"destination: {terms.destination!r} is neither a venue nor a token")
    name = reference.config.routing.default_strategy if terms.strategy is None else terms.strategy
    strategy = None if name is None else reference.strategy(name)
    if destination or terms.time_in_force.is_auction:
        strategy = None
    elif strategy is None:
        raise Refusal(
            Code.STRATEGY_CODE_INVALID, "give a strategy, or set routing.default_strategy"
        )
    _check_hours(terms, instrument, reference, now_ns)

    listing = reference.token_for(instrument.listing) or Token(
        token=instrument.listing, mic=instrument.listing
    )
    mandate = Mandate(instrument, broker, strategy, listing, destination)
    order = Order(
        terms.order_id,
        terms.symbol,
        terms.side,
        terms.quantity,
        terms.limit_price,
        terms.time_in_force,
        now_ns,
    )
    return Route(order, Receipt(terms.order_id, actor, terms, mandate))


def check_amounts(
    quantity: Quantity, price: Price, instrument: Instrument, reference: Reference
) -> None:
    limits = reference.config.limits
    if quantity <= 0 or quantity % ONE:
        raise invalid(f"quantity: {plain(quantity)} is not a positive whole number of shares")
    if quantity > limits.quantity * ONE:
        raise invalid(f"quantity: {plain(quantity)} is over the limit of {limits.quantity}")
    if not 0 < price <= limits.price * ONE:
        raise invalid(
            f"limit_price: {dollars(price)} is not above 0 and within the limit of {limits.price}"
        )
    if not instrument.ticks.holds(price):
        tick = dollars(instrument.ticks.at(price))
        raise invalid(f"limit_price: {dollars(price)} is not a multiple of the tick, {tick}")


def is_same_request(route: Route, terms: Terms, reference: Reference) -> bool:
    """A strategy's name and its code are the same terms, as are a default and its value."""
    first, mandate, config = route.receipt.terms, route.mandate, reference.config
    name = terms.strategy or config.routing.default_strategy or ""
    same_strategy = terms.strategy == first.strategy or (
        mandate.strategy is not None and config.strategies.get(name, name) == mandate.strategy.code
    )
    same_broker = terms.broker == first.broker or (terms.broker or config.broker) == mandate.broker
    rest = replace(terms, strategy=first.strategy, broker=first.broker)
    return same_strategy and same_broker and rest == first


def _check_hours(terms: Terms, instrument: Instrument, reference: Reference, now_ns: int) -> None:
    day = reference.trading_day(instrument, now_ns)
    if day is None:
        return
    opens = f"{to_datetime(day.open_ns):%Y-%m-%d %H:%M} UTC"
    if now_ns < day.open_ns and terms.time_in_force in (TimeInForce.DAY, TimeInForce.IOC):
        raise Refusal(Code.MARKET_CLOSED, f"{instrument.listing} is closed until {opens}")
    if now_ns >= day.open_ns and terms.time_in_force is TimeInForce.ON_OPEN:
        raise Refusal(Code.MARKET_CLOSED, f"{instrument.listing} has already opened, at {opens}")


def invalid(detail: str) -> Refusal:
    return Refusal(Code.ORDER_INVALID, detail)
