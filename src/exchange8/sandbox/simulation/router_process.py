"""The router's process, which has its own quotes and reads them from the real feeds."""

from functools import partial

from exchange8.domain.operations import SetHalt
from exchange8.domain.quotes import QuoteBoard
from exchange8.domain.units import MILLISECOND
from exchange8.feeds.stream import FeedStream
from exchange8.router.core.sessions import router_core
from exchange8.router.core.siblings import Seat
from exchange8.sandbox.simulation.deployment import Deployment
from exchange8.sandbox.simulation.process import Home, Process
from exchange8.sandbox.simulation.siblings import AmongSiblings


class RouterProcess(Process):
    def __init__(self, firm: Deployment, shard: int, name: str, home: Home) -> None:
        reference, seat = firm.reference, Seat(shard, len(firm.routers))
        config = reference.config
        board = QuoteBoard(reference.instruments, config.routing.quote_max_age_ms * MILLISECOND)
        among = partial(AmongSiblings, [each.data for each in firm.routers], shard)
        super().__init__(lambda: router_core(firm.reference, board, seat=seat), name, home, among)
        board.watches[shard].wake = self.wake
        self.streams = {
            feed.mic: FeedStream(feed, config.limits, board, partial(self._on_status, feed.name))
            for feed in config.feeds
        }
        self._halts: list[SetHalt] = []  # heard while the writer was not running

    def took_over(self) -> None:
        super().took_over()
        for halt in self._halts:
            self.tell(halt)
        self._halts.clear()

    def _on_status(self, feed: str, symbol: str, halted: bool, said_ns: int | None) -> None:
        halt = SetHalt(symbol, halted, feed, said_ns)
        self.tell(halt) if self.writer.active else self._halts.append(halt)
