"""QuickFIX's end of the FIX benchmark, written to lose no time in its Python binding.

Fields are set and read by number, with no field objects, and everything is sent from the engine's
own thread. `KIND acceptor`, or `KIND initiator WINDOW ORDERS [STORE_FOLDER]`, where KIND is Socket
or ThreadedSocket. Either runs until it is killed.
"""

import signal
import sys
import time
from tempfile import NamedTemporaryFile

import quickfix as fix

from bench.fix_flow import PORT, Flow
from exchange8.fix.timestamps import format_time
from tests.interop.quickfix_namespace import insist_on_isolation

SETTINGS = """
[DEFAULT]
ConnectionType={role}
SocketAcceptPort={port}
SocketConnectHost=127.0.0.1
SocketConnectPort={port}
SocketNodelay=Y
HeartBtInt=30
NonStopSession=Y
UseDataDictionary=N
FileStorePath={folder}
[SESSION]
BeginString=FIX.4.4
SenderCompID={sender}
TargetCompID={target}
"""


class Quiet(fix.Application):
    def onLogon(self, session):
        self.send = fix.Session.lookupSession(session).send

    def onCreate(self, session):
        pass

    def toApp(self, message, session):
        pass

    onLogout = onCreate
    toAdmin = fromAdmin = toApp


class Filler(Quiet):
    def fromApp(self, message, session):
        get = message.getField
        order_id, shares, price = get(11), get(38), get(44)
        report = fix.Message()
        report.getHeader().setField(35, "8")
        put = report.setField
        put(37, order_id)
        put(11, order_id)
        put(17, order_id)
        put(150, "F")
        put(39, "2")
        put(55, get(55))
        put(54, get(54))
        put(32, shares)
        put(31, price)
        put(151, "0")
        put(14, shares)
        put(6, price)
        put(60, format_time(time.time_ns()))
        self.send(report)


class Buyer(Quiet):
    def __init__(self, flow):
        super().__init__()
        self._flow = flow

    def onLogon(self, session):
        super().onLogon(session)
        for order_id in self._flow.opening():
            self._buy(order_id)

    def fromApp(self, message, session):
        get = message.getField
        if order_id := self._flow.answer(get(11), get(150), get(32), get(31)):
            self._buy(order_id)

    def _buy(self, order_id):
        order = fix.Message()
        order.getHeader().setField(35, "D")
        put = order.setField
        put(11, order_id)
        put(21, "1")
        put(55, "ABC")
        put(54, "1")
        put(60, format_time(time.time_ns()))
        put(38, "100")
        put(40, "2")
        put(44, "10.05")
        put(59, "3")
        self.send(order)


def settings(role, sender, target, folder=""):
    text = SETTINGS.format(role=role, port=PORT, sender=sender, target=target, folder=folder)
    with NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        return fix.SessionSettings(file.name)


def acceptor(kind):
    insist_on_isolation()
    terms = settings("acceptor", "XTSE", "BROKER")
    engine = getattr(fix, f"{kind}Acceptor")(Filler(), fix.MemoryStoreFactory(), terms)
    engine.start()
    print("listening", flush=True)
    signal.pause()


def initiator(kind, window, orders, folder=""):
    terms = settings("initiator", "BROKER", "XTSE", folder)
    store = fix.FileStoreFactory(terms) if folder else fix.MemoryStoreFactory()
    engine = getattr(fix, f"{kind}Initiator")(Buyer(Flow(int(window), int(orders))), store, terms)
    engine.start()
    signal.pause()


if __name__ == "__main__":
    kind, role, *arguments = sys.argv[1:]
    {"acceptor": acceptor, "initiator": initiator}[role](kind, *arguments)
