"""A simulated venue's own books: the truth that the router's are audited against."""

from msgspec import Struct


class Execution(Struct):
    exec_id: str
    quantity: int  # in whole shares, as it now stands: a bust makes it zero
    price: int
    within_order: int  # the shares of it that the order had open, before any amendment
    ids: list[str]  # its own ExecID, and then each amendment's
    least: int  # the lowest that its quantity has been


class VenueOrder(Struct):
    cl_ord_id: str
    mic: str
    symbol: str
    sign: int
    price: int
    quantity: int
    immediate: bool
    pegged: bool
    side_code: str
    ending: str = ""  # the OrdStatus that it ended with
    executions: list[Execution] = []

    @property
    def used(self) -> int:
        return sum(execution.within_order for execution in self.executions)

    @property
    def leaves(self) -> int:
        return 0 if self.ending else self.quantity - self.used

    @property
    def cum_quantity(self) -> int:
        return sum(execution.quantity for execution in self.executions)
