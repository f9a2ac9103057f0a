"""What it costs, and what it gains, to run a node's roles in separate processes.

Each layout takes the same orders, at a fixed rate and then flat out, through the node that has the
API. The baseline is one process with every role. All of them share this machine's cores.
"""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from bench.orders import WHOLE, show_waits, times_posted
from bench.postgres import postgres_cpu_s, share_keys, shared_by_nodes
from bench.stage import Stage, show_cpu
from bench.timing import show, verdict
from bench.views import READ_S, open_portfolios, read

RATE = int(os.environ.get("BENCH_RATE", "300"))
SECONDS = int(os.environ.get("BENCH_SECONDS", "20"))
FLOOD = 1000 * SECONDS
WRITERS = "router,matcher,broker,clearing"
LAYOUTS = (
    (f"{WRITERS},views",),
    ("views", WRITERS),
    ("router,matcher,views", "broker,clearing"),
    ("router,matcher", "broker,clearing", "api,views"),
)
READERS = (f"{WRITERS},views", "api")


class Spread(Stage):
    """A node for each set of roles."""

    def __init__(self, folder, stack, layout):
        self.nodes, self.ports, self._layout = {}, [], layout
        (folder / "data").mkdir(parents=True)
        stack.enter_context(shared_by_nodes(folder / "data"))
        super().__init__(folder, stack)

    def _start(self):
        for n, roles in enumerate(self._layout):
            if n:
                share_keys(self.data, self.data.with_name(f"node{n}"))
            data = self.data.with_name(f"node{n}") if n else self.data
            self._start_node("--data", data, "--roles", roles)
            self.nodes[roles] = self.node
            self.ports.append(self._port)

    def spent_s(self):
        nodes = {roles: sum(node.cpu_times()[:2]) for roles, node in self.nodes.items()}
        return nodes | {"PostgreSQL": postgres_cpu_s(self.data)}


def trade(stage):
    due_ns, waits_ns = stage.load.offer(RATE * SECONDS, RATE)
    stage.settle()
    posted_ns = times_posted(stage)
    show_waits(f"at {RATE} a second: acknowledged", waits_ns)
    show_waits("  fill posted", [end - due for due, end in zip(due_ns, posted_ns, strict=True)])
    began_s, before = time.monotonic(), stage.spent_s()
    stage.load.flood(FLOOD)
    stage.settle()
    show("flat out", f"{FLOOD / (time.monotonic() - began_s):,.0f} a second")
    each_us = {name: (s - before[name]) * 1e6 / FLOOD for name, s in stage.spent_s().items()}
    show_cpu("  CPU for an order", each_us)
    whole, sent = stage.ask(WHOLE), stage.load.sent
    show("with one leg, one fill and one posting set", f"{whole:,}: {verdict(whole == sent)}")


def read_together(stage):
    requests = open_portfolios(stage, stage.ports[0])
    for port in stage.ports:
        read(port, requests)
    for ports in stage.ports[:1], stage.ports:
        with ProcessPoolExecutor(len(ports)) as clients:
            reading = [clients.submit(read, port, requests, READ_S) for port in ports]
            answered = sum(each.result()[0] for each in reading)
        label = f"from {len(ports)} nodes" if ports[1:] else "baseline: from one node"
        show(label, f"{answered / READ_S:7,.0f} a second")


def run(folder, sync_us):
    for n, layout in enumerate(LAYOUTS):
        print(f"\nClients' orders, with a process for each of: {' | '.join(layout)}")
        with ExitStack() as stack:
            trade(Spread(folder / f"roles{n}", stack, layout))
    print(f"\nPortfolio reads for {READ_S} s, with a client process for each node")
    with ExitStack() as stack:
        read_together(Spread(folder / "roles-reads", stack, READERS))
