"""How many commands one partition journals, and how long each waits."""

import asyncio
import json
import time
from functools import partial
from pathlib import Path

import asyncpg
import uvloop

from bench import matcher_book, matcher_cancel
from bench.matcher_book import report_rate
from bench.matcher_flow import flow
from bench.matcher_partition import as_rows, clock, committed, floor, partition
from bench.timing import report, verdict
from exchange8.domain.units import SECOND
from exchange8.matcher.journal import SNAPSHOT_EVERY
from exchange8.matcher.store import MIGRATIONS
from exchange8.runtime.backlog import MAX_BATCH
from exchange8.runtime.collector import collecting_seldom
from exchange8.runtime.migrate import migrate
from exchange8.runtime.private_server import PrivateServer
from exchange8.runtime.servers import PRIVATE_LOGIN

FLAT_OUT = 2 * SNAPSHOT_EVERY - 1000  # so that a restart has nearly the most to replay
STEADY_PER_S, STEADY_S = 4800, 10
BURST_PER_S, BURST_S = 6200, 2
DRAINED_MS = 100
RESULT = Path(".bench-results/matcher.json")  # for `exchange8 capacity --benchmark`


async def flat_out(target, rows):
    """Commands a second, and this process's CPU microseconds for each."""
    start, cpu = clock(), time.process_time()
    for first in range(0, len(rows), MAX_BATCH):
        await committed(target, first - 2 * MAX_BATCH)
        assert target.offer(rows[first : first + MAX_BATCH])
    await committed(target, len(rows))
    cpu_us = (time.process_time() - cpu) * 1e6 / len(rows)
    return len(rows) * SECOND / (target.done_ns[-1] - start), cpu_us


async def paced(target, rows, offsets_ns):
    """How long after it was due each was committed. A stall never slows the offering down."""
    start, sent = clock(), 0
    while sent < len(offsets_ns):
        due, elapsed = sent, clock() - start
        while due < len(offsets_ns) and offsets_ns[due] <= elapsed:
            due += 1
        if due > sent and target.offer(rows[sent:due]):
            sent = due
        # The loop's timers are good to a millisecond, so this polls. With work in hand, the next
        # batch cannot start before a commit ends, and the core is left to PostgreSQL until then.
        if len(target.done_ns) < sent:
            await committed(target, len(target.done_ns) + 1)
        else:
            await asyncio.sleep(0)
    await committed(target, sent)
    return [done - start - due for done, due in zip(target.done_ns, offsets_ns, strict=True)]


def schedule(*phases):
    offsets, start = [], 0
    for per_s, seconds in phases:
        offsets += [start + n * SECOND // per_s for n in range(per_s * seconds)]
        start += seconds * SECOND
    return offsets


async def checkpoint(server):
    """As the server does by itself every few minutes."""
    database = await asyncpg.connect(server.url())
    await database.execute("CHECKPOINT")
    await database.close()


async def measure(server, rows, sync_us):
    """Returns the commands a second."""
    await migrate(server.url(), PRIVATE_LOGIN, [MIGRATIONS])
    url = server.url(PRIVATE_LOGIN.user, PRIVATE_LOGIN.database)

    async def both(environment, action):
        async with partition(url, environment) as ours:
            result = await action(ours)
            assert ours.store.replica.engine.seq == len(ours.done_ns)  # none was set aside
        async with floor(server.url()) as bare:
            return result, await action(bare)

    warm_up, baseline = (STEADY_PER_S, 1), "  baseline: commit each batch as one row"

    async def steady(environment, title):
        offsets = schedule(warm_up, (STEADY_PER_S, STEADY_S))
        ours, bare = await both(environment, partial(paced, rows=rows, offsets_ns=offsets))
        print(f"  {title}")
        report("exchange8", ours[STEADY_PER_S:], target=(99, 1000 + sync_us))
        report(baseline, bare[STEADY_PER_S:])

    await steady("new", f"From due to committed, at {STEADY_PER_S:,} a second for {STEADY_S} s")

    offsets = schedule(warm_up, (BURST_PER_S, BURST_S))
    ours, bare = await both("burst", partial(paced, rows=rows, offsets_ns=offsets))
    print(f"  A burst of {BURST_PER_S:,} a second for {BURST_S} s")
    for label, waits in ("exchange8", ours), (baseline, bare):
        longest_ms, left_ms = max(waits[STEADY_PER_S:]) / 1e6, waits[-1] / 1e6
        line = f"  {label:<46} longest wait {longest_ms:.1f} ms, drained {left_ms:.1f} ms after it"
        target = f"   target {DRAINED_MS} ms: {verdict(left_ms <= DRAINED_MS)}"
        print(line + (target if waits is ours else ""))

    (rate, cpu_us), (bare_rate, _) = await both("flat", partial(flat_out, rows=rows))
    print(f"  As fast as it takes them ({len(rows):,} commands)")
    report_rate(f"exchange8, at {cpu_us:.1f} µs of Python each", rate, 24_000)
    report_rate(baseline, bare_rate)

    start = clock()
    async with partition(url, "flat") as again:
        took_s = (clock() - start) / SECOND
        assert again.store.replica.engine.seq == len(rows)
    after = len(rows) - SNAPSHOT_EVERY
    print(f"  A restart, from a snapshot and about {after:,} commands after it: {took_s:.2f} s")

    await checkpoint(server)
    await steady("used", f"At {STEADY_PER_S:,} again, on a server that has old log segments to use")
    return rate


def run(folder, sync_us):
    name, commands = flow(FLAT_OUT)
    print(f"\nOne partition of the matcher, journalled ({name})")
    (folder / "matcher").mkdir()
    server = PrivateServer(folder / "matcher")
    with collecting_seldom():
        try:
            server.start()
            rate = uvloop.run(measure(server, as_rows(commands), sync_us))
            matcher_book.run(commands)
            matcher_cancel.run(server.url(PRIVATE_LOGIN.user, PRIVATE_LOGIN.database))
        finally:
            server.stop()

    result = {"service_time_us": f"{1e6 / rate:.2f}", "commands_per_s": round(rate), "flow": name}
    RESULT.parent.mkdir(exist_ok=True)
    RESULT.write_text(json.dumps(result | {"fdatasync_us": round(sync_us)}) + "\n")
    print(f"\nFor a capacity plan: exchange8 capacity FILE --benchmark {RESULT}")
