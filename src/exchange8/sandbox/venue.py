"""A sandbox venue: a pure core behind FIX acceptor sessions, for a real or a virtual clock."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

from exchange8.domain.core import Break, Effects, Key, Row, TookOver
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.instruments import Instrument
from exchange8.domain.quotes import Quote
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.core import FixCore
from exchange8.fix.events import Delivered, Dropped, LoggedOn, SessionEvent
from exchange8.fix.message import Message, parse
from exchange8.fix.rejects import reject_fields, unsupported_fields
from exchange8.fix.session import Session
from exchange8.fix.settings import Settings
from exchange8.sandbox.specs import VenueSpec
from exchange8.sandbox.tape import Tape
from exchange8.sandbox.venue_books import DarkBook, LitBook, VenueBook
from exchange8.sandbox.venue_inputs import Halt, VenueInput
from exchange8.sandbox.venue_orders import Orders
from exchange8.sandbox.venue_records import Numbers, Request, VenueOrder
from exchange8.sandbox.venue_reports import Reports
from exchange8.sandbox.venue_requests import REQUIRED, fault_in

Publish = Callable[[Quote], None]


def venue_core(
    spec: VenueSpec,
    instruments: Iterable[Instrument],
    tape: Tape,
    publish: Publish,
    wake: Callable[[], None],
) -> FixCore[VenueInput]:
    """`publish` hears of each new top once it is committed. `wake` must make the writer step."""
    settings = (
        Settings(
            begin_string=spec.begin_string,
            sender_comp_id=spec.mic,
            target_comp_id=client,
            initiator=False,
            reset_if_new=True,
        )
        for client in spec.clients
    )
    return FixCore(
        settings, lambda sessions: Venue(spec, instruments, tape, publish, wake, sessions)
    )


class Venue:
    """Clients' requests wait out the latency, in order. Every other input acts at once."""

    def __init__(
        self,
        spec: VenueSpec,
        instruments: Iterable[Instrument],
        tape: Tape,
        publish: Publish,
        wake: Callable[[], None],
        sessions: Mapping[str, Session],
    ) -> None:
        self._spec = spec
        self._tape = tape
        self._publish = publish
        self._wake = wake
        self._sessions = sessions
        kind = DarkBook if spec.dark else LitBook
        self._books: dict[str, VenueBook] = {i.symbol: kind(spec, i, tape) for i in instruments}
        self._numbers = Numbers(spec.mic)
        self._orders = Orders(spec, self._books, self._numbers)
        self._waiting: deque[tuple[Request, Message | None]] = deque()
        # Symbols whose top may have changed, and whether to publish it even if it has not. A
        # reloaded core has lost its background orders, so what it last showed is out of date.
        self._touched = {s: False for s in self._books if spec.mic in tape.quotes[s]}

    def restore(self, rows: Iterable[Row]) -> None:
        orders = []
        for row in rows:
            if isinstance(row, VenueOrder):
                orders.append(row)
            elif isinstance(row, Request) and not row.done:
                self._waiting.append((row, parse(row.raw)))
            elif isinstance(row, Halt):
                self._books[row.symbol].halted = row.halted
            elif isinstance(row, Numbers):
                self._numbers.run, self._numbers.last = row.run, row.last
        self._orders.restore(orders)

    def missing(self, item: VenueInput | SessionEvent) -> Iterable[Key]:
        return ()

    def apply(self, item: VenueInput | SessionEvent | TookOver, now_ns: int, out: Effects) -> None:
        if self._waiting:
            self._catch_up(now_ns, out)
        if isinstance(item, VenueInput):
            self._on_input(item, now_ns, out)
        elif isinstance(item, Delivered):
            self._queue(item.session, item.message, now_ns, out)
        elif isinstance(item, Dropped) and self._spec.cancel_on_disconnect:
            # It queues like a request, so that it also catches orders that are still on their way.
            self._queue(item.session, None, now_ns, out)
        elif isinstance(item, LoggedOn):
            for symbol in [symbol for symbol, book in self._books.items() if book.halted]:
                self._reports(now_ns, out).trading_status(item.session, Halt(symbol))
        elif isinstance(item, TookOver) and not self._numbers.run:
            self._numbers.run = f"{now_ns // 1000:X}"
            out.rows.append(self._numbers)

    def set_aside(
        self, item: VenueInput | SessionEvent, why: str, now_ns: int, out: Effects
    ) -> None:
        out.rows += (Break("set_aside", str(self._numbers.next()), why, now_ns), self._numbers)

    def tick(self, now_ns: int, out: Effects) -> int | None:
        if self._spec.dark:
            for book in self._books.values():
                if book.resting:
                    self._settle(book, now_ns, out)
        return self._catch_up(now_ns, out)

    def evict(self) -> None:
        """The batch is committed, so the rest of the market may now see what it did."""
        mic, tape = self._spec.mic, self._tape
        touched, self._touched = self._touched, {}
        for symbol, anyway in touched.items():
            quote = self._books[symbol].quote()
            if quote and (anyway or _is_news(quote, tape.quotes[symbol].get(mic))):
                tape.post(quote)
                self._publish(quote)
        if self._spec.dark:
            tape.watchers.pop(mic, None)
            if any(book.resting for book in self._books.values()):
                tape.watchers[mic] = self._wake

    def may_resend(self, session: str, message: Message, sent_ns: int, now_ns: int) -> bool:
        return True

    def _on_input(self, item: VenueInput, now_ns: int, out: Effects) -> None:
        book = self._books.get(item.symbol)
        if book is None:
            out.reply = Refusal(Code.NOT_FOUND, f"{self._spec.mic} does not trade {item.symbol}")
            return
        if isinstance(item, Halt):
            self._halt(book, item, now_ns, out)
        elif isinstance(item, book.takes):
            book.coming = item
        else:
            kinds = " or ".join(kind.__name__ for kind in book.takes)
            out.reply = Refusal(Code.REQUEST_INVALID, f"{self._spec.mic} takes only {kinds}")
            return
        # A recorded quote that repeats the one before still shows that the venue was alive.
        self._touched[item.symbol] = isinstance(item, Quote)
        self._settle(book, now_ns, out)

    def _halt(self, book: VenueBook, halt: Halt, now_ns: int, out: Effects) -> None:
        if book.halted != halt.halted:
            book.halted = halt.halted
            out.rows.append(halt)
            for session in self._sessions:
                self._reports(now_ns, out).trading_status(session, halt)

    def _settle(self, book: VenueBook, now_ns: int, out: Effects) -> None:
        if executions := book.settle():
            self._orders.book_fills(executions, self._reports(now_ns, out))

    def _queue(self, session: str, message: Message | None, now_ns: int, out: Effects) -> None:
        request = Request(self._numbers.next(), session, now_ns, message.raw if message else b"")
        out.rows += (request, self._numbers)
        self._waiting.append((request, message))

    def _catch_up(self, now_ns: int, out: Effects) -> int | None:
        """Carry out the requests that are due, and return when the next one is."""
        while self._waiting:
            due_ns = self._waiting[0][0].arrived_ns + self._spec.latency_ns
            if now_ns < due_ns:
                return due_ns
            request, message = self._waiting.popleft()
            request.done = True
            out.rows += (request, self._numbers)
            self._carry_out(request.session, message, self._reports(now_ns, out))
        return None

    def _carry_out(self, session: str, message: Message | None, reports: Reports) -> None:
        version = self._spec.begin_string
        if message is None:
            self._orders.cancel_all(session, "cancel on disconnect", reports)
            self._touched = dict.fromkeys(self._books, False) | self._touched
        elif message.type in (types.REJECT, types.BUSINESS_REJECT):
            return  # to answer a reject could start an endless exchange of them
        elif message.type not in REQUIRED:
            reports.send(session, types.BUSINESS_REJECT, unsupported_fields(message))
        elif fault := fault_in(message, version):
            reports.send(session, types.REJECT, reject_fields(message, fault, version))
        else:
            self._orders.handle(session, message, reports)
            if (symbol := message.fields[tags.SYMBOL]) in self._books:
                self._touched.setdefault(symbol, False)

    def _reports(self, now_ns: int, out: Effects) -> Reports:
        return Reports(self._spec, self._sessions, self._numbers, now_ns, out)


def _is_news(quote: Quote, last: Quote | None) -> bool:
    return quote != last if last else bool(quote.bid_size or quote.ask_size)
