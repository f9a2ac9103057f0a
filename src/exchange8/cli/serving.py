"""`serve` and `sandbox`: the commands that run until they are stopped."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Annotated, Any

import typer
import uvloop

from exchange8 import node
from exchange8.cli.options import (
    DEFAULT_CONFIG,
    DEFAULT_PORT,
    ConfigFile,
    Data,
    Port,
    data_directory,
    user,
)
from exchange8.cli.output import print_table, say, start_logging
from exchange8.control.config_file import load_config
from exchange8.sandbox.market import Market
from exchange8.sandbox.specs import DEFAULT_LISTINGS


def serve(
    config: ConfigFile = DEFAULT_CONFIG, port: Port = DEFAULT_PORT, data: Data = None
) -> None:
    """Run a node.

    Example: exchange8 serve --config exchange8.toml --port 8080
    """
    loaded = load_config(config)
    start_logging(logging.INFO)

    async def work() -> None:
        async with node.running(loaded, data_directory(data), port, user()) as running:
            say(f"Serving {loaded.environment} at {running.url}. Ctrl-C stops it.")
            await running.wait()

    until_stopped(work())


def sandbox(seed: Annotated[int, typer.Option(help="For the background traders.")] = 1) -> None:
    """Run simulated venues on loopback, with background traders.

    Example: exchange8 sandbox
    """

    async def work() -> None:
        async with Market(makers_seed=seed) as market:
            print_table(
                ("Venue", "Kind", "Speaks", ">FIX port", ">STAMP port", ">Take", ">Make"),
                (
                    (
                        s.mic,
                        "dark" if s.dark else "lit",
                        s.begin_string,
                        s.port,
                        s.feed_port or "",
                        s.take,
                        s.make,
                    )
                    for s in market.specs
                ),
            )
            symbols = ", ".join(
                f"{each.symbol} near {each.previous_close}" for each in DEFAULT_LISTINGS
            )
            say(f"Trading {symbols}. Log on as BROKER. Ctrl-C stops it.")
            await asyncio.Event().wait()

    start_logging(logging.WARNING)
    until_stopped(work())


def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Run it. The first SIGINT or SIGTERM cancels it, and it is left to tidy up."""

    async def run() -> None:
        task = asyncio.create_task(work)

        def stop() -> None:
            if not task.cancelling():
                task.cancel()

        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await task

    uvloop.run(run())
