"""`python doomed.py POINT ARGUMENTS` is `exchange8 ARGUMENTS`, until it kills itself at POINT."""

import asyncio
import os
import signal
import sys

from exchange8.cli.main import main
from exchange8.router.core.rows import Leg, Trade
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.postgres_store import PostgresStore

POINT = sys.argv.pop(1)
_commit, _release = PostgresStore.commit, SocketLinks.release


def reach(point):
    if point == POINT:
        os.kill(os.getpid(), signal.SIGKILL)


async def commit(store, position, rows):
    kinds = {type(row) for row in rows}
    what = "fill" if Trade in kinds else "order" if Leg in kinds else "other"
    reach(f"before the {what} commits")
    await _commit(store, position, rows)
    reach(f"after the {what} commits")


def release(links, sends):
    _release(links, sends)
    if any(b"\x0135=D\x01" in getattr(send, "data", b"") for send in sends):
        # The loop may hold written bytes back until the end of its turn.
        asyncio.get_running_loop().call_later(0.001, reach, "after the send")


PostgresStore.commit, SocketLinks.release = commit, release
main()
