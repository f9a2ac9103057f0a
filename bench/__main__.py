import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import decision, first_leg
from bench.timing import fdatasync_us

BENCHMARKS = {"decision": decision.run, "first-leg": first_leg.run}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"no benchmark is called {unknown.pop()}; choose from {', '.join(BENCHMARKS)}")
# In the checkout rather than in /tmp, which is often memory and syncs for nothing.
with TemporaryDirectory(prefix=".bench-", dir=Path.cwd()) as folder:
    sync_us = fdatasync_us(Path(folder))
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"fdatasync: {sync_us:.0f} µs")
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name](Path(folder), sync_us)
