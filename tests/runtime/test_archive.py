"""Partition 0 of the toy publishes, and its facts move to the archive."""

import asyncio
import time
from hashlib import sha256

import asyncpg
import pytest
from msgspec import json

from exchange8.domain.config_archive import Archive
from exchange8.domain.units import SECOND
from exchange8.events import archiver
from exchange8.events.archiver import Archiver
from exchange8.events.outboxes import Outbox, Outboxes
from exchange8.runtime import archive, relay
from exchange8.runtime.archive import Damaged, History
from exchange8.runtime.database import RELAY_ROLE
from exchange8.runtime.tables import SKIPPED, Cursor, OutboxRow
from tests.runtime.toy import Add, Tally, until

SOURCE, HOUR_NS, NEVER = "toy/0", 3600 * SECOND, 2**63 - 1
HISTORY, ADDED = History("toy", 0), "exchange8:toy:tally:added"


class Shop:
    def __init__(self, site, sender, relays, admin):
        self.site, self.sender, self.relays, self.admin = site, sender, relays, admin
        self.outboxes, self.settings = Outboxes(), Archive()
        self.outboxes.add(Outbox("toy", 0, relays, sender.writer))

    async def publish(self, count):
        start = self.sender.writer.position.outbox_seq + 1
        await self.sender.ask_all([Add(str(n)) for n in range(start, start + count)])

    async def plant(self, *facts):
        """Each is a number, a time, and its payload's text. Its correlation id is awkward."""
        query = "INSERT INTO toy.outbox VALUES ($1, 0, $2, 'toy', $5, 1, $6, '', $3, $4)"
        for seq, time_ns, payload in facts:
            kind = SKIPPED if "after" in payload else ADDED
            row = self.site.environment, seq, time_ns, payload, kind, 'é"\\\n\t'
            await self.admin.execute(query, *row)

    def archiver(self, hours_later=200):
        def clock():
            return time.time_ns() + hours_later * HOUR_NS

        return Archiver(self.outboxes, {"toy": self.site.own_reader}, lambda: self.settings, clock)

    async def block(self, through=NEVER, before_ns=NEVER):
        async with self.site.own_reader.transaction() as database:
            return await HISTORY.archive(database, through, before_ns)

    async def everything(self, after=0, limit=500):
        events = []
        while page := await self.outboxes.read(SOURCE, after, limit):
            events, after = events + page, page[-1].seq
        return events

    async def left(self):
        return [row.seq for row in await self.site.rows(OutboxRow)]

    async def tamper(self, statement):
        done = await self.admin.execute(f"{statement} AND env_id = $1", self.site.environment)
        assert done.endswith(" 1")

    async def follower(self, as_input):
        receiver = self.site.serve(self.site.store(partition=1))
        self.outboxes.add_receiver(SOURCE, receiver.writer)
        link = relay.Relay(self.relays, "toy", receiver, as_input, self.sender.writer)
        self.site.spawn(link.run())
        return receiver, link


@pytest.fixture
async def shop(site, superuser, monkeypatch):
    monkeypatch.setattr(archive, "BLOCK_FACTS", 4)
    monkeypatch.setattr(archiver, "_REST", 0)
    sender = site.serve(site.store())
    await until(sender.running.is_set)
    return Shop(site, sender, await site.reader(RELAY_ROLE), await superuser("toy"))


async def test_a_reader_gets_the_same_bytes_from_any_place_whatever_has_been_archived(shop):
    payloads = '{"a": 1.50, "a": 1e3}', r'"\u0000\n é"', "[\n1]", "null", "9" * 40, "{}"
    await shop.plant(*((n, n, text) for n, text in enumerate(payloads, 1)))
    before = await shop.everything()
    assert [bytes(event.payload).decode() for event in before] == list(payloads)
    for through in 1, 4, 6:
        await shop.block(through)
        assert await shop.left() == list(range(through + 1, 7))
        for after in range(7):
            assert await shop.outboxes.read(SOURCE, after, 3) == before[after : after + 3]


async def test_a_block_is_json_lines_and_its_hash_is_as_documented(shop):
    await shop.publish(6)
    await shop.archiver().trim(SOURCE)
    query = "SELECT * FROM toy.outbox_block WHERE env_id = $1 ORDER BY last_seq"
    previous, numbers = "", []
    for b in await shop.admin.fetch(query, shop.site.environment):
        parts = previous, b["after_seq"], b["last_seq"], b["oldest_ns"], b["newest_ns"]
        facts_hash = sha256(b["facts"].encode()).hexdigest()
        previous = sha256(" ".join(map(str, (*parts, facts_hash))).encode()).hexdigest()
        assert b["hash"].hex() == previous
        numbers.append([json.decode(line, type=OutboxRow).seq for line in b["facts"].splitlines()])
    assert numbers == [[1, 2, 3, 4], [5, 6]]


async def test_a_block_that_is_made_in_the_middle_of_a_read_leaves_no_seam(shop):
    await shop.publish(10)
    await shop.block()
    async with shop.relays.snapshot() as database:
        fetch = database.fetch

        class Overtaken:
            execute, fetchrow = database.execute, database.fetchrow

            async def fetch(self, *query):
                assert await shop.block() == 4
                return await fetch(*query)

        assert [f.seq for f in await HISTORY.read(Overtaken(), 0, 99)] == list(range(1, 11))


async def test_two_nodes_may_archive_at_once_while_facts_are_written_and_read(shop):
    async def write():
        for _ in range(12):
            await shop.publish(5)

    async def trim():
        while not writing.done():
            await shop.archiver().trim(SOURCE)

    async def read():
        seen = []
        while len(seen) < 60:
            seen += [event.seq for event in await shop.outboxes.read(SOURCE, len(seen), 7)]
        return seen

    writing = asyncio.create_task(write())
    async with asyncio.timeout(60):
        seen, *_ = await asyncio.gather(read(), trim(), trim(), writing)
    await shop.archiver().trim(SOURCE)
    assert seen == [event.seq for event in await shop.everything()] == list(range(1, 61))
    assert await shop.left() == []


async def test_a_step_that_is_interrupted_has_done_nothing(shop):
    async def interrupted():
        async with shop.site.own_reader.transaction() as database:
            assert await HISTORY.archive(database, NEVER, NEVER) == 3
            raise EOFError

    await shop.publish(3)
    with pytest.raises(EOFError):
        await interrupted()
    assert (await shop.left(), await shop.block(), await shop.left()) == ([1, 2, 3], 3, [])


async def test_blocks_and_pages_end_with_the_fact_that_passes_a_mebibyte(shop):
    await shop.plant(*((n, n, f'"{"x" * 600_000}"') for n in range(1, 6)))

    async def pages():
        read = [len(await shop.outboxes.read(SOURCE, after)) for after in range(5)]
        sifted = [await shop.outboxes.page(SOURCE, after, [ADDED]) for after in range(5)]
        assert [(len(page.events), page.through) for page in sifted] == [
            (count, after + count) for after, count in enumerate(read)
        ]
        return read

    assert await pages() == [2, 2, 2, 2, 1]
    assert await shop.block() == 2
    assert await pages() == [2, 2, 2, 2, 1]


async def test_a_page_passes_over_the_same_subjects_in_the_outbox_and_in_the_archive(shop):
    plant = "INSERT INTO toy.outbox VALUES ($1, 0, $2, 'toy', $3, 1, $4, '', $2, '{}')"
    for seq, subject in enumerate(["X8_A", "X8A", "AX8_", "X8_B"], 1):
        await shop.admin.execute(plant, shop.site.environment, seq, ADDED, subject)

    async def sifted():
        page = await shop.outboxes.page(SOURCE, 0, [ADDED], but=("X8_",))
        return [event.seq for event in page.events], page.through

    assert await sifted() == ([2, 3], 4)
    assert await shop.block() == 4
    assert await sifted() == ([2, 3], 4)


async def test_a_page_of_a_backlog_that_the_statistics_have_yet_to_see_reads_no_more(shop):
    fill = """
        INSERT INTO toy.outbox SELECT $1, 0, n, '', '', 1, '', '', n, to_json(repeat('x', 400))
        FROM generate_series($2::int, $3) n"""
    rows_read = """
        SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
        WHERE relid = 'toy.outbox'::regclass"""
    ours = shop.site.environment
    for environment in ours, f"z{ours}", f"a{ours}":  # out of the index's order, as in life
        await shop.admin.execute(fill, environment, 1, 3000)
    await shop.admin.execute("ANALYZE toy.outbox")
    await shop.admin.execute(fill, ours, 3001, 5000)
    async with shop.relays.snapshot() as database:
        before = await database.fetchval(rows_read)
        assert len(await HISTORY.read(database, 2950, 500)) == 500
        assert await database.fetchval(rows_read) - before < 600

        before = await database.fetchval(rows_read)
        facts, last, time_ns = await HISTORY.sift(database, 2950, NEVER, [""], 500)
        assert (len(facts), last, time_ns) == (500, 3450, 3450)
        assert await database.fetchval(rows_read) - before < 1200  # once more, to count them
        assert await HISTORY.sift(database, 2950, NEVER, [ADDED], 500) == ([], 5000, 5000)


async def test_only_what_is_old_enough_is_archived_even_if_the_clock_once_stepped_back(shop):
    await shop.plant((1, 10, "1"), (2, 30, "2"), (3, 10, "3"))
    assert (await shop.block(before_ns=20), await shop.left()) == (1, [2, 3])


async def test_it_runs_by_itself_after_a_week_unless_it_is_off_or_the_node_is_passive(
    shop, monkeypatch
):
    await shop.publish(9)
    assert await shop.archiver(hours_later=7 * 24 - 1).trim(SOURCE) == 0
    shop.settings = Archive(enabled=False)
    assert await shop.archiver().trim(SOURCE) == 0
    shop.settings = Archive()
    monkeypatch.setattr(archiver, "_LOOK_S", 0.01)
    running = shop.site.spawn(shop.archiver(hours_later=7 * 24 + 1).run())

    async def emptied():
        return await shop.left() == []

    await until(emptied)
    running.cancel()
    await shop.publish(1)
    shop.sender.stop()
    await shop.sender.task
    assert await shop.archiver().trim(SOURCE) == 0


async def test_a_receiver_holds_back_what_is_after_its_stored_cursor(shop):
    receiver, link = await shop.follower(lambda row: Add("it") if row.seq == 2 else None)
    await shop.publish(5)
    await until(lambda: link.lag() == 0 and receiver.writer.cursors)
    assert await shop.site.rows(Cursor, partition=1) == [Cursor(SOURCE, 2)]
    await shop.archiver().trim(SOURCE)
    assert await shop.left() == [3, 4, 5]


async def test_a_receiver_that_is_added_later_starts_from_the_first_fact(shop):
    await shop.publish(10)
    await shop.archiver().trim(SOURCE)
    await shop.publish(2)
    receiver, _ = await shop.follower(lambda row: Add(str(row.seq), amount=row.payload["amount"]))
    await until(lambda: receiver.writer.cursors.get(SOURCE) == 12)
    assert await shop.site.rows(Tally, partition=1) == [Tally("a", 12)]


async def test_the_gap_after_a_restore_is_read_over_in_the_archive_too(shop):
    far = 10**13
    await shop.plant((1, 1, "1"), (far, 2, '{"after":1}'), (far + 1, 3, "3"))
    assert await shop.block() == 3
    for after, numbers in (0, [1, far, far + 1]), (7, [far, far + 1]):
        assert [event.seq for event in await shop.everything(after)] == numbers


@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("UPDATE toy.outbox_block SET facts = facts || ' ' WHERE last_seq = 8", "facts 5 to 8"),
        ("UPDATE toy.outbox_block SET oldest_ns = 0 WHERE last_seq = 8", "its hash"),
        ("DELETE FROM toy.outbox_block WHERE last_seq = 4", "fact 1 is missing"),
        ("DELETE FROM toy.outbox_block WHERE last_seq = 8", "fact 5 is missing"),
        ("DELETE FROM toy.outbox WHERE seq = 10", "fact 10 is missing"),
    ],
)
async def test_damage_is_an_error_and_is_never_skipped(shop, statement, why):
    await shop.publish(11)
    assert (await shop.block(), await shop.block()) == (4, 4)
    await shop.tamper(statement)
    with pytest.raises(Damaged, match=why):
        await shop.everything()


async def test_the_one_way_to_delete_a_fact_reaches_no_other_environment_or_table(shop, site):
    await shop.publish(2)
    call = f"SELECT toy.archive_block(0, {NEVER}, {NEVER}, 9)"
    async with site.own_reader.transaction() as database:
        for tenant in "another", "":
            await database.execute("SELECT set_config('exchange8.env_id', $1, true)", tenant)
            assert await database.fetchval(call) == 0
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        async with shop.relays.transaction() as database:
            await database.fetchval(call)
    assert await shop.left() == [1, 2]
    async with site.own_reader.transaction() as database:
        await database.execute("CREATE TEMP TABLE outbox_block (LIKE toy.outbox_block)")
        assert await database.fetchval(call) == 2
        await database.execute("DROP TABLE pg_temp.outbox_block")
    assert [event.seq for event in await shop.everything()] == [1, 2]
