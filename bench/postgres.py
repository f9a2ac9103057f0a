"""The private PostgreSQL in a node's data directory: a way in, and what it uses."""

import asyncio
import os
import shutil
from contextlib import ExitStack, contextmanager, suppress

import asyncpg
import psutil

from exchange8.node import SCHEMAS
from exchange8.runtime.migrate import migrate
from exchange8.runtime.private_server import PrivateServer
from exchange8.runtime.servers import PRIVATE_LOGIN, URL_VARIABLE


@contextmanager
def shared_by_nodes(data):
    """Runs it with no node of its own. Those that start meanwhile take it for an external one."""
    server = PrivateServer(data)
    with ExitStack() as stack:
        stack.callback(server.stop)
        server.start()
        asyncio.run(migrate(server.url(), PRIVATE_LOGIN, SCHEMAS))
        os.environ[URL_VARIABLE] = server.url(PRIVATE_LOGIN.user, PRIVATE_LOGIN.database)
        stack.callback(os.environ.pop, URL_VARIABLE)
        yield


def share_keys(first, data):
    """Before a node joins the one whose data directory is `first`."""
    for keys in "issuer", "manifests":
        shutil.copytree(first / keys, data / keys)


async def as_superuser(data, **options):
    return await asyncpg.connect(PrivateServer(data).url(database="exchange8"), **options)


def postgres_mb(data):
    """Proportional set size: adding up RSS would count the shared buffers once for each process."""
    return _total(data, lambda each: each.memory_full_info().pss) / 1e6


def postgres_cpu_s(data):
    """The time of a process that has ended is added to the postmaster's."""
    return _total(data, lambda each: sum(each.cpu_times()[:4]))


def _total(data, measure):
    pid = int((data / "postgres/cluster/postmaster.pid").read_bytes().split()[0])
    postmaster, total = psutil.Process(pid), 0
    for each in postmaster, *postmaster.children():
        with suppress(psutil.NoSuchProcess):
            total += measure(each)
    return total
