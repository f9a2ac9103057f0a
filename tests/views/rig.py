"""Runs projections on made-up facts and a real database, with no node.

    async with open_rig(database_environ, environment, tmp_path, Search) as rig:
        rig.publish("broker/0", "exchange8:broker:order:accepted", payload)
        await rig.catch_up()
        async with rig.views.live("search") as (database, build, as_of): ...

With a real node, `await caught_up(backend)` waits until its views have all that is published.
"""

import asyncio
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from msgspec import Raw, json

from exchange8.domain.reference import Reference
from exchange8.domain.wire_events import Event
from exchange8.events.outboxes import Page
from exchange8.runtime.database import Reader
from exchange8.runtime.servers import URL_VARIABLE
from exchange8.views import store
from exchange8.views.projection import Build, Surroundings
from exchange8.views.service import Views
from tests.control.sample_config import sample

NOON = datetime(2026, 3, 2, 17, tzinfo=UTC)


class MadeUpFacts:
    def __init__(self, environment, sources):
        self.environment = environment
        self.sources = {source: [] for source in sources}
        self.page_facts = 500

    def publish(self, source, event_type, payload, time=NOON, correlation_id="", causation_id=""):
        facts = self.sources[source]
        seq = len(facts) + 1
        key, body = f"{self.environment}/{source}/{seq}", Raw(json.encode(payload))
        about = seq, key, 1, correlation_id, causation_id, time, body
        facts.append(Event(event_type, self.environment, source, *about))
        return facts[-1]

    async def page(self, source, after, wanted, through=None, but=()):
        facts = self.sources[source][after:through][: self.page_facts]
        time_ns = int(facts[-1].time.timestamp()) * 10**9 if facts else 0
        events = [
            f for f in facts if f.event_type in wanted and not f.correlation_id.startswith(but)
        ]
        return Page(events, after + len(facts), time_ns)

    async def end(self, source):
        return len(self.sources[source])

    async def wait(self, source, after):
        while len(self.sources[source]) <= after:
            await asyncio.sleep(0.005)


class Rig:
    def __init__(self, reader, folder, projections, config):
        self.reader, self.reference = reader, Reference(config, 1)
        self.now_ns = None  # set it to stop the clock
        schemas = {schema for each in projections for schema in each.wants}
        self.facts = MadeUpFacts(reader.environment, [f"{each}/0" for each in sorted(schemas)])
        self.publish = self.facts.publish
        self.surroundings = Surroundings(
            reader.environment, lambda: self.reference, self.clock, folder
        )
        self.views = Views(reader, self.facts, self.surroundings, projections)

    def clock(self):
        return self.now_ns or time.time_ns()

    async def catch_up(self):
        """Apply all that is published to each live build, which must not break."""
        for worker in self.views.workers:
            row = await worker.catch_up()
            assert not row.trouble, row.trouble

    async def fill(self, view, build):
        """Apply every fact to another build, with effects off, as a rebuild does."""
        projection = self.views.projections[view]
        async with self.reader.transaction(60) as database:
            for source in self.facts.sources:
                if source[:-2] in projection.wants:
                    await self._fill(database, projection, Build(build, effects=False), source, 0)

    async def _fill(self, database, projection, build, source, after):
        while after < await self.facts.end(source):
            wanted, but = projection.wants[source[:-2]], projection.ignores.get(source[:-2], ())
            events, after, _ = await self.facts.page(source, after, wanted, but=but)
            if events:
                await projection.apply(database, build, events)
        return after


@asynccontextmanager
async def open_rig(database_environ, environment, folder, *projections, config=None):
    reader = Reader(database_environ[URL_VARIABLE], store.ROLE, environment)
    await reader.open()
    try:
        yield Rig(reader, folder, projections, config or sample())
    finally:
        await reader.close()


async def caught_up(backend):
    await backend.drained()
    await backend.views.catch_up()
