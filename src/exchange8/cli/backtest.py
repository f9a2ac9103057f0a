"""`backtest`."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from exchange8.cli.options import AsJson, Data
from exchange8.cli.output import complain, counted, print_json, print_table, progress, rounded, say
from exchange8.control.config_file import load_config
from exchange8.domain.config import Limits
from exchange8.domain.routes import Phase
from exchange8.domain.units import MILLISECOND, ONE
from exchange8.feeds.order_file import read_orders
from exchange8.feeds.quote_file import read_quotes
from exchange8.router.core.views import route_view
from exchange8.sandbox.backtest import Backtest
from exchange8.sandbox.backtest_report import LEFT_OUT, Score, Scorer

_COLUMNS = 4  # the strategies that fit side by side in a terminal


def backtest(
    quotes: Annotated[Path, typer.Option(metavar="FILE", help="Recorded quotes, as CSV.")],
    orders: Annotated[Path, typer.Option(metavar="FILE", help="Orders, as CSV.")],
    strategy: Annotated[
        list[str] | None,
        typer.Option(metavar="CODE...", help="One or more. [default: each order's own]"),
    ] = None,
    more_strategies: Annotated[
        list[str] | None, typer.Argument(hidden=True, metavar="CODE")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Venues and charges.")] = None,
    latency_ms: Annotated[
        int, typer.Option(min=0, max=500, metavar="N", help="How long a venue takes to act.")
    ] = 1,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Route recorded orders over recorded quotes, and compare strategies.

    \b
    Example: exchange8 backtest --quotes quotes.csv.gz --orders orders.csv \\
                 --strategy 001000101 002000101
    """
    loaded = load_config(config) if config else None
    limits = loaded.limits if loaded else Limits()
    named = dict.fromkeys([*(strategy or ()), *(more_strategies or ())])
    strategies: list[str | None] = [*named] or [None]
    with progress() as bar:
        bar.add_task("Reading", total=None)
        lines, recorded = read_orders(orders, limits), read_quotes(quotes, limits)
        test = Backtest(recorded, lines, orders, loaded, latency_ms * MILLISECOND)
        for each in strategies:
            test.check(each)
    if warning := test.warning():
        complain(warning)

    scorer, scores = Scorer(test.quotes, test.reference), {}
    for each in strategies:
        with progress() as bar:
            task = bar.add_task(f"Routing {each or ''}", total=len(test.quotes))
            routes = test.run(each, partial(bar.advance, task))
        scores[each or "as given"] = scorer.score(routes)
        for route in routes if as_json else ():
            print_json(route_view(route))
    if not as_json:
        venues = len({timed.quote.venue for timed in test.quotes})
        sizes = (
            counted(len(lines), "order"),
            counted(len(recorded), "quote"),
            counted(venues, "venue"),
        )
        say("{} over {} from {}.\n".format(*sizes))
        for first in range(0, len(scores), _COLUMNS):
            some = dict(list(scores.items())[first : first + _COLUMNS])
            print_table(("Strategy", *(f">{name}" for name in some)), _rows(some))
            say()
        say(LEFT_OUT)
    if found := [text for score in scores.values() for text in score.trade_throughs]:
        complain("\n".join(f"trade-through: {text}" for text in found[:20]))
        raise typer.Exit(1)


def _rows(by_strategy: Mapping[str, Score]) -> Iterator[list[str]]:
    scores = list(by_strategy.values())
    yield ["Orders routed", *(f"{s.orders:,}" for s in scores)]
    for ending in sorted(
        {ending for s in scores for ending in s.endings}, key=lambda e: (e != "filled", e)
    ):
        label = (
            ending if ending in ("filled", "returned") else f"killed: {ending.replace('_', ' ')}"
        )
        yield [f"  {label}", *(f"{s.endings.get(ending, 0):,}" for s in scores)]
    yield ["Shares ordered", *(f"{s.ordered // ONE:,}" for s in scores)]
    yield ["Shares filled", *(f"{s.filled // ONE:,}" for s in scores)]
    for phase in (phase for phase in Phase if any(phase in s.filled_by_phase for s in scores)):
        yield [f"  in {phase}", *(f"{s.filled_by_phase.get(phase, 0) // ONE:,}" for s in scores)]
    # Rounded down, so that only a complete fill shows as 100%.
    yield ["Fill rate", *(f"{1000 * s.filled // s.ordered / 10}%" for s in scores)]
    yield ["Legs sent", *(f"{s.legs:,}" for s in scores)]
    yield ["Paid a share over arrival", *(_rounded(s.shortfall, 4) for s in scores)]
    yield ["Venue charges, less rebates", *(_rounded(s.charges, 2) for s in scores)]
    yield ["Trade-throughs", *(f"{len(s.trade_throughs):,}" for s in scores)]


def _rounded(units: int | None, places: int) -> str:
    return "not known" if units is None else rounded(units, places)
