"""The router's way to the home book: which partition has each book, and the commands for it.

Commands go by the outbox, so each arrives once and in order. The map lives here because one
stream then orders a move against everything else: the old partition gets a last command, and the
new one gets the book before any other. That stream is the first shard's. Any other shard sends its
commands there, and is passed the answers, so it needs no map and sees a book's news in order.
"""

from collections.abc import Callable, Collection, Sequence
from zlib import crc32

from msgspec.structs import replace

from exchange8.domain.core import Audit
from exchange8.domain.home_book import (
    NO_TOP,
    Adopt,
    Ask,
    Away,
    BookTop,
    Command,
    Enter,
    Halt,
    Lasts,
    Release,
    ToBook,
)
from exchange8.domain.orders import TimeInForce
from exchange8.domain.quotes import Quote, QuoteBoard
from exchange8.domain.reference import Reference
from exchange8.domain.units import MILLISECOND
from exchange8.router.core.decisions import READY, Access
from exchange8.router.core.parked import Parked
from exchange8.router.core.route import Route
from exchange8.router.core.rows import Leg, Placement
from exchange8.router.core.siblings import ForBook, Seat
from exchange8.router.core.turn import Turn

SESSION = "home"  # that of its legs. A FIX session's name has a colon


class Home:
    def __init__(
        self, reference: Reference, board: QuoteBoard, halted: Collection[str], seat: Seat
    ) -> None:
        self._first = seat.first
        self._config = config = reference.config.home_book
        self._reference = reference
        self._board = board
        self._halted = halted
        self.mic = config.mic if config else None
        self.alone = list(reference.venues) == [self.mic]  # there is no other market to wait for
        self._placements: dict[str, Placement] = {}
        self.parked = Parked()
        self._version = 1
        self._silent_since_ns: dict[int | str, int] = {}

    def remember(self, placement: Placement) -> None:
        self._placements[placement.symbol] = placement
        self._version = max(self._version, placement.map_version)

    def access(self, symbol: str, now_ns: int) -> Access:
        """A move or a failover is over in moments, so it is worth a pause before giving up."""
        placement = self._placements.get(symbol)
        since_ns = self._silent_since_ns.get(self._way_to(symbol))
        if placement and placement.moving_to is not None:
            since_ns = placement.since_ns
        if since_ns is None:
            return READY
        return (
            Access.PAUSED if now_ns < since_ns + self._reference.pause_timeout_ns else Access.DOWN
        )

    def tell(self, command: Command, turn: Turn) -> None:
        """Nothing is said of a book that is moving. Our legs ask again when it has arrived."""
        symbol = command.symbol
        if not self._first:
            turn.publish("shard:for_book", symbol, ForBook(command))
            return
        if self._config is None:
            return
        if (placement := self._placements.get(symbol)) is None:
            placement = Placement(symbol, self._wanted(symbol), self._version, turn.now_ns)
            self._place(placement, turn)
            if symbol in self._halted:  # another shard's leg may have been on its way
                self.tell(Halt(symbol, True), turn)
        if placement.moving_to is None:
            addressed = ToBook(placement.book_partition, placement.map_version, command)
            turn.publish("book:command", symbol, addressed)

    def deliver(self, command: Command, turn: Turn) -> None:
        """Now, or as soon as the book can be told: whoever said this will not say it again.

        Only a few can wait for each live leg, since a repeat is dropped, and a shard sends no
        more legs to a book that is silent.
        """
        placement = self._placements.get(command.symbol)
        if placement and (self._config is None or placement.moving_to is not None):
            if longer := self.parked.add(placement, command, turn):
                self._place(longer, turn)
        elif placement or not self._first or command != Ask(command.symbol):
            self.tell(command, turn)

    def enter(self, route: Route, leg: Leg, away: Away, turn: Turn) -> None:
        order, terms, asked = route.order, route.receipt.terms, route.receipt.terms.instructions
        if leg.time_in_force is TimeInForce.IOC:
            lasts = Lasts.FOK if asked.fill_or_kill else Lasts.IOC
        else:
            lasts = Lasts.POST_ONLY if asked.post_only else Lasts.DAY
        assert self._config
        command = Enter(
            *(order.symbol, leg.id, order.side.sign, leg.quantity, leg.price, lasts),
            display=asked.display_quantity,
            owner=terms.markers.self_trade_key or terms.account,
            away=away,
            not_after_ns=turn.now_ns + self._config.max_age_ms * MILLISECOND,
            lot=route.mandate.instrument.lot,
        )
        self.tell(command, turn)

    def note_silence(self, symbol: str, turn: Turn) -> None:
        """Only an answer ends a silence, and its legs may never ask or be answered again."""
        if (way := self._way_to(symbol)) not in self._silent_since_ns:
            self._silent_since_ns[way] = turn.now_ns
            self.tell(Ask(symbol), turn)

    def heard_from(self, partition: int, symbol: str) -> bool:
        """Says whether it had been silent."""
        return self._silent_since_ns.pop(partition if self._first else symbol, None) is not None

    def version_of(self, symbol: str) -> int:
        placement = self._placements.get(symbol)
        return placement.map_version if placement else 0

    def show(self, symbol: str, top: BookTop, place: tuple[int, int], now_ns: int) -> None:
        """Shards in one process share a board, so one that lags must not put an old top back.

        `place` is the book's version of the map, and the number of the command that left this top.
        """
        shown = self._board.home_shown
        if self.mic and (self._first or place > shown.get(symbol, (0, -1))):
            shown[symbol] = place
            self._board.update_home(Quote(self.mic, symbol, *top), now_ns, self.alone)

    def catch_up(self, symbol: str, turn: Turn) -> None:
        """Tell a book whether it is halted, and have it say its top again."""
        if placement := self._placements.get(symbol):
            self.tell(Halt(symbol, symbol in self._halted), turn)
            if placement.parked and placement.moving_to is None and self._config:
                self._place(replace(placement, parked=()), turn)
                for command in _resting_first(self.parked.take(placement, turn)):
                    self.tell(command, turn)
            self.tell(Ask(symbol), turn)
            return
        if self.alone:
            self.show(symbol, NO_TOP, (0, 0), turn.now_ns)
        if self._config and not self._first:
            self.tell(Ask(symbol), turn)

    def start(self, turn: Turn) -> None:
        """With a new core: the board may be new too, and the configuration may move books."""
        for symbol in self._reference.instruments if self._config else ():
            self.catch_up(symbol, turn)
            self._move_if_misplaced(symbol, turn)

    def finish_move(
        self, symbol: str, book: bytes, ask_again: Callable[[], None], turn: Turn
    ) -> None:
        """`ask_again` says what our own legs could not, before anything can trade with them."""
        was = self._placements[symbol]
        assert was.moving_to is not None
        if not book:  # its partition could not release it, and has opened a break
            self._place(replace(was, moving_to=None), turn)
            ask_again()
            self.catch_up(symbol, turn)
            return
        self._version += 1
        now = Placement(symbol, was.moving_to, self._version, turn.now_ns, None, was.parked)
        self._place(now, turn)
        turn.out.audits.append(Audit("router", "book:move", symbol, was, now))
        self.tell(Adopt(symbol, book), turn)
        ask_again()
        self.catch_up(symbol, turn)
        self._move_if_misplaced(symbol, turn)

    def _move_if_misplaced(self, symbol: str, turn: Turn) -> None:
        placement, wanted = self._placements.get(symbol), self._wanted(symbol)
        if placement and placement.moving_to is None and placement.book_partition != wanted:
            self.tell(Release(symbol), turn)
            self._place(replace(placement, since_ns=turn.now_ns, moving_to=wanted), turn)

    def _place(self, placement: Placement, turn: Turn) -> None:
        self._placements[placement.symbol] = placement
        turn.save(placement)

    def _way_to(self, symbol: str) -> int | str:
        """What falls silent: the book's partition or, for a shard that has no map, the book."""
        if not self._first:
            return symbol
        placement = self._placements.get(symbol)
        return placement.book_partition if placement else self._wanted(symbol)

    def _wanted(self, symbol: str) -> int:
        if (config := self._config) is None:
            return 0
        if symbol in config.dedicated:
            return config.dedicated[symbol]
        shared = [n for n in range(config.partitions) if n not in config.dedicated.values()]
        return shared[crc32(symbol.encode()) % len(shared)]


def _resting_first(parked: Sequence[Command]) -> list[Command]:
    """Whatever its shard, a resting leg is cancelled or reduced before a new one can meet it."""
    new = {command.order_id for command in parked if isinstance(command, Enter)}
    return sorted(parked, key=lambda command: getattr(command, "order_id", None) in new)
