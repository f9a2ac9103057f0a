"""Instruments, and the rule sets that give them their ticks and board lots."""

from enum import StrEnum

from msgspec import Struct

from exchange8.domain.units import ONE, Price, Quantity, to_price


class Rules(StrEnum):
    CANADA = "canada"
    US = "us"


class Ticks(Struct, frozen=True):
    """The price grid: `small` steps below `threshold`, `large` steps from it."""

    small: Price
    threshold: Price
    large: Price

    def at(self, price: int) -> Price:
        return self.small if price < self.threshold else self.large

    def holds(self, price: Price) -> bool:
        return price % self.at(price) == 0

    def next(self, price: int, direction: int) -> Price:
        """The nearest price on the grid strictly above (+1) or below (-1) this one."""
        return self.snap(price + direction, direction)

    def snap(self, price: int, direction: int) -> Price:
        """This price if it is on the grid, else the nearest above (+1) or below (-1)."""
        return Price(price + direction * (-direction * price % self.at(price)))


TICKS = {
    Rules.CANADA: Ticks(to_price("0.005"), to_price("0.50"), to_price("0.01")),
    Rules.US: Ticks(to_price("0.0001"), to_price("1.00"), to_price("0.01")),
}


def board_lot(rules: Rules, previous_close: Price) -> Quantity:
    if rules is Rules.US or previous_close >= ONE:
        return Quantity(100 * ONE)
    return Quantity((500 if previous_close >= ONE // 10 else 1000) * ONE)


class Instrument(Struct, frozen=True):
    symbol: str
    listing: str
    currency: str
    previous_close: Price
    ticks: Ticks
    lot: Quantity

    def whole_lots(self, quantity: int) -> Quantity:
        return Quantity(quantity - quantity % self.lot)
