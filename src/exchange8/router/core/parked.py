"""The commands that wait for a book. Its placement has the latest few, and full pages the rest."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from exchange8.domain.home_book import Command
from exchange8.router.core.rows import Placement
from exchange8.router.core.turn import Turn

_PAGE = 32  # commands, which is all that one more can cause to be written again


class ParkedPage(Struct, frozen=True):
    """It is emptied when its book is told, and used again in the next move."""

    symbol: str
    page: int
    commands: tuple[Command, ...] = ()


class Parked:
    def __init__(self) -> None:
        self._pages: dict[str, list[ParkedPage]] = defaultdict(list)
        self._in_pages: dict[str, set[Command]] = defaultdict(set)

    def remember(self, page: ParkedPage) -> None:
        if page.commands:
            self._pages[page.symbol].append(page)
            self._in_pages[page.symbol].update(page.commands)

    def add(self, placement: Placement, command: Command, turn: Turn) -> Placement | None:
        """The placement as it is to be stored, or None if the command is waiting already."""
        symbol, latest = placement.symbol, placement.parked
        if command in self._in_pages[symbol] or command in latest:
            return None
        if len(latest) >= _PAGE:
            self.remember(page := ParkedPage(symbol, len(self._pages[symbol]), latest))
            turn.save(page)
            latest = ()
        return replace(placement, parked=(*latest, command))

    def take(self, placement: Placement, turn: Turn) -> list[Command]:
        """All of them, in the order of their coming. The caller empties the placement."""
        pages = sorted(self._pages.pop(placement.symbol, ()), key=lambda each: each.page)
        self._in_pages.pop(placement.symbol, None)
        for page in pages:
            turn.save(replace(page, commands=()))
        return [*(command for page in pages for command in page.commands), *placement.parked]
