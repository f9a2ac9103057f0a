"""A venue on the official QuickFIX engine, which shares no code with ours.

QuickFIX parses, validates, numbers, stores and resends. Orders trade when a test says so.
"""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count

import quickfix as fix

from tests.interop.quickfix_namespace import insist_on_isolation

PORT = 9000  # the namespace is ours alone
SETTINGS = """
[DEFAULT]
ConnectionType=acceptor
SocketAcceptPort={port}
SocketNodelay=Y
NonStopSession=Y
UseDataDictionary=Y
DataDictionary={dictionary}
ValidateFieldsOutOfOrder=Y
ValidateFieldsHaveValues=Y
ValidateUserDefinedFields=Y
AllowUnknownMsgFields=N
[SESSION]
BeginString={version}
SenderCompID=XTSE
TargetCompID={client}
"""
NEW, PARTIAL, FILLED, CANCELLED, REPLACED, REJECTED = "012458"


@dataclass
class Order:
    id: str
    terms: dict[int, str]  # of the last request that changed it
    cancelled: bool = False
    trades: dict[str, tuple[int, Decimal]] = field(default_factory=dict)  # by first ExecID

    @property
    def traded(self):
        return sum(shares for shares, _ in self.trades.values())

    @property
    def leaves(self):
        return 0 if self.cancelled else int(self.terms[38]) - self.traded

    @property
    def status(self):
        if self.leaves:
            return PARTIAL if self.traded else NEW
        return CANCELLED if self.cancelled else FILLED

    @property
    def average_price(self):
        value = sum(shares * price for shares, price in self.trades.values())
        return round(value / self.traded, 6) if self.traded else 0


class Venue(fix.Application):
    def __init__(self, version):
        super().__init__()
        self.requests = []  # that passed QuickFIX's checks
        self.orders = {}  # by first ClOrdID
        self.on_arrival = lambda order: None
        self._by_any_id = {}
        self._old = version == "FIX.4.2"
        self._exec_ids = count(1)

    def fill(self, order, shares, price):
        exec_id, price = f"E{next(self._exec_ids)}", Decimal(price)
        order.trades[exec_id] = shares, price
        self.report(order, order.status if self._old else "F", {17: exec_id, 32: shares, 31: price})
        return exec_id

    def bust(self, order, exec_id):
        shares, price = order.trades.pop(exec_id)
        self._report_on(order, "1", "H", {19: exec_id, 32: shares, 31: price})

    def correct(self, order, exec_id, shares, price):
        order.trades[exec_id] = shares, Decimal(price)
        self._report_on(order, "2", "G", {19: exec_id, 32: shares, 31: price})

    def report(self, order, exec_type, more=None):
        fields = {tag: order.terms[tag] for tag in (11, 55, 54, 38)}
        fields |= {37: order.id, 17: f"E{next(self._exec_ids)}", 150: exec_type, 39: order.status}
        fields |= {14: order.traded, 151: order.leaves, 6: order.average_price}
        if self._old:
            fields[20] = "0"
        message = fix.Message()
        message.getHeader().setField(35, "8")
        message.setField(fix.TransactTime())
        for tag, value in (fields | (more or {})).items():
            message.setField(tag, str(value))
        fix.Session.sendToTarget(message, self._session)

    def onCreate(self, session):
        self._session = fix.SessionID()
        self._session.fromString(session.toString())  # the argument dies with this call

    def fromApp(self, message, session):
        request = fields_of(message.toString())
        self.requests.append(request)
        handlers = {"D": self._enter, "F": self._cancel, "G": self._amend, "H": self._tell_status}
        handlers[request[35]](request)

    def _ignore(self, *_):
        pass

    onLogon = onLogout = toAdmin = fromAdmin = toApp = _ignore

    def _enter(self, request):
        order = Order(f"V{len(self.orders) + 1}", request)
        self.orders[request[11]] = self._by_any_id[request[11]] = order
        self.report(order, NEW)
        self.on_arrival(order)
        if request[59] == "3" and order.leaves:
            order.cancelled = True
            self.report(order, CANCELLED)

    def _cancel(self, request):
        order = self._by_any_id[request[41]]
        order.cancelled = True
        self.report(order, CANCELLED, {11: request[11], 41: request[41]})

    def _amend(self, request):
        order = self._by_any_id[request[11]] = self._by_any_id[request[41]]
        order.terms = request
        self.report(order, REPLACED, {41: request[41]})

    def _tell_status(self, request):
        if order := self._by_any_id.get(request[11]):
            self._report_on(order, "3", "I", {17: 0})
        else:
            unknown = Order("NONE", request | {38: "0"})
            self._report_on(unknown, "3", "I", {17: 0, 39: REJECTED, 103: 5})

    def _report_on(self, order, trans_type, exec_type, more):
        """FIX 4.2 says with ExecTransType what 4.4 says with ExecType."""
        if self._old:
            self.report(order, more.get(39, order.status), more | {20: trans_type})
        else:
            self.report(order, exec_type, more)


def fields_of(text):
    pairs = (pair.split("=", 1) for pair in text.split("\x01")[:-1])
    return {int(tag): value for tag, value in pairs}


@asynccontextmanager
async def open_venue(version, client, dictionary, folder):
    insist_on_isolation()
    path = folder / "quickfix.cfg"
    path.write_text(
        SETTINGS.format(port=PORT, dictionary=dictionary, version=version, client=client)
    )
    venue, settings = Venue(version), fix.SessionSettings(str(path))
    log = fix.ScreenLogFactory(True, True, True)  # pytest shows it if a test fails
    acceptor = fix.SocketAcceptor(venue, fix.MemoryStoreFactory(), settings, log)

    # On our thread, since the binding keeps the GIL while it waits for QuickFIX's own locks.
    async def poll():
        while True:
            acceptor.poll()
            await asyncio.sleep(0.002)

    polling = asyncio.create_task(poll())
    try:
        yield venue
    finally:
        polling.cancel()
        acceptor.stop(True)
