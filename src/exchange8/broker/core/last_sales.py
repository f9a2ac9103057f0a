"""The firm's last price in each symbol, for the collar. Every shard learns of each one's."""

from exchange8.broker.core.books import Books
from exchange8.broker.core.rows import Execution, LastSale
from exchange8.broker.core.turn import Turn
from exchange8.domain.broker_news import Sale
from exchange8.domain.instruments import Instrument


def note(books: Books, symbol: str, was: Execution, now: Execution, turn: Turn) -> None:
    """A price that was busted or corrected must not go on guiding it."""
    if instrument := books.reference.instruments.get(symbol):
        price = now.venue_price if now.venue_quantity else instrument.previous_close
        instead_of = was.venue_price if now.revision else None
        sale = Sale(symbol, price, instead_of, instrument.previous_close)
        if (hear(books, sale, turn) or now.revision) and books.has_siblings:
            turn.publish("sale:noted", symbol, sale)


def hear(books: Books, sale: Sale, turn: Turn) -> bool:
    """Says whether it changed anything."""
    instrument = books.reference.instruments.get(sale.symbol)
    if not instrument or sale.previous_close not in (None, instrument.previous_close):
        return False
    last = since_close(books, instrument)
    if sale.instead_of not in (None, last and last.price):
        return False
    if (row := LastSale(sale.symbol, sale.price, instrument.previous_close)) == last:
        return False
    books.last_sales[sale.symbol] = row
    turn.save(row)
    return True


def since_close(books: Books, instrument: Instrument) -> LastSale | None:
    last = books.last_sales.get(instrument.symbol)
    return last if last and last.previous_close == instrument.previous_close else None
