import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import (
    blotter,
    bus,
    day,
    decision,
    failover,
    feed,
    first_leg,
    fix_speed,
    matcher,
    orders,
    overload,
    recovery,
    roles,
    sessions,
    soak,
    startup,
    views,
)
from bench.timing import fdatasync_us
from exchange8.runtime.server_binaries import CHOICE

BENCHMARKS = {
    "blotter": blotter.run,
    "bus": bus.run,
    "day": day.run,
    "decision": decision.run,
    "failover": failover.run,
    "feed": feed.run,
    "first-leg": first_leg.run,
    "fix": fix_speed.run,
    "matcher": matcher.run,
    "orders": orders.run,
    "recovery": recovery.run,
    "roles": roles.run,
    "overload": overload.run,
    "sessions": sessions.run,
    "soak": soak.run,
    "startup": startup.run,
    "views": views.run,
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"no benchmark is called {unknown.pop()}; choose from {', '.join(BENCHMARKS)}")
# The shell's settings could lead a benchmark's node to a real database.
for name in [name for name in os.environ if name.startswith("EXCHANGE8_") and name != CHOICE]:
    del os.environ[name]
# In the checkout rather than in /tmp, which is often memory and syncs for nothing.
with TemporaryDirectory(prefix=".bench-", dir=Path.cwd()) as folder:
    sync_us = fdatasync_us(Path(folder))
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"fdatasync: {sync_us:.0f} µs")
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name](Path(folder), sync_us)
