"""What a backup holds, and what a restore makes of it."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg
import pytest
from msgspec.structs import replace

from exchange8.backup.place import Place
from exchange8.backup.restoring import check_not_newer
from exchange8.domain.errors import InputError, SetupError
from exchange8.node import SCHEMAS
from exchange8.runtime.migrate import MIGRATOR_ROLE, Migrations, apply
from exchange8.runtime.servers import ADMIN_VARIABLE
from tests.api.desk import until

FIRST = """
CREATE TABLE z_parent (env_id text, id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
CREATE TABLE a_child (
    env_id text, parent bigint REFERENCES z_parent, note text, raw bytea,
    size integer GENERATED ALWAYS AS (length(note)) STORED);
CALL pg_temp.tenant_table('a_child', 'SELECT')"""
SECOND = "ALTER TABLE a_child ADD loud text; UPDATE a_child SET loud = upper(note)"
RULES = """
    SELECT c.oid::regclass::text, relowner, relacl::text, relrowsecurity, relforcerowsecurity,
        ARRAY(SELECT pg_get_expr(polqual, c.oid) FROM pg_policy WHERE polrelid = c.oid),
        ARRAY(SELECT tgname || tgenabled::text FROM pg_trigger
            WHERE tgrelid = c.oid AND NOT tgisinternal ORDER BY 1)
    FROM pg_class c WHERE relowner = 'exchange8_migrator'::regrole
        AND relnamespace <> 'pg_toast'::regnamespace ORDER BY 1"""
TABLES = "SELECT tablename FROM pg_tables WHERE tableowner = 'exchange8_migrator'"


@pytest.fixture
def release(tmp_path):
    """An exchange8 that has one more schema, made by these steps."""

    def with_steps(*steps):
        (folder := tmp_path / f"steps{hash(steps)}").mkdir(exist_ok=True)
        for number, sql in enumerate(steps):
            (folder / f"{number}.sql").write_text(sql)
        return (*SCHEMAS, Migrations("later", [folder]))

    return with_steps


@pytest.fixture
async def source(new_database, release):
    database = await new_database().migrate(release(FIRST))
    for statement in (
        "INSERT INTO control.environment VALUES ('one'), ('two')",
        "INSERT INTO later.z_parent VALUES ('one'), ('two')",
        r"INSERT INTO later.a_child VALUES ('one', 1, E'é\n\\.\n\t', '\x00'), ('two', 2, '', NULL)",
    ):
        await database.sql(statement)
    return database


async def test_an_older_backup_comes_up_through_the_migrations_with_every_rule(
    source, new_database, release, tmp_path
):
    manifest = await source.back_up(file := tmp_path / "b", release(FIRST))
    assert manifest.totals["later.a_child"].rows == 2
    target = await new_database().migrate(newer := release(FIRST, SECOND))
    assert await target.restore(file, newer) == ["later/1.sql"]

    await source.migrate(newer)
    next_id = "INSERT INTO later.z_parent VALUES ('one') RETURNING id"
    for query in "TABLE later.a_child", "TABLE control.environment", RULES, next_id:
        assert await target.sql(query) == await source.sql(query) != []
    with pytest.raises(asyncpg.RestrictViolationError, match="never changed"):
        await target.sql("DELETE FROM broker.posting")
    halted = "SELECT env_id FROM sor.restoration WHERE halted ORDER BY 1"
    assert await target.sql(halted) == [("one",), ("two",)]
    with pytest.raises(SetupError, match="not empty"):
        await target.restore(file, newer)

    for schemas, why in (SCHEMAS, "newer"), (release(FIRST + ";"), "not the migration"):
        with pytest.raises(InputError, match=why):
            check_not_newer(manifest.contents, schemas)
    with pytest.raises(InputError, match=r"is from exchange8 99\.0"):
        check_not_newer(replace(manifest.contents, exchange8="99.0"), newer)


async def test_a_restore_that_fails_at_its_last_step_or_meets_a_node_leaves_nothing(
    source, new_database, release, tmp_path
):
    await source.back_up(file := tmp_path / "b", release(FIRST))
    target = new_database()
    with pytest.raises(SetupError, match="cannot restore: division by zero"):
        await target.restore(file, release(FIRST, "SELECT 1 / 0"))
    assert await target.sql(TABLES) == []

    async def at_once():
        """The node stays connected."""

    target.until_left_alone = at_once
    standby = await asyncpg.connect(target.environ["EXCHANGE8_DATABASE_URL"])
    with pytest.raises(SetupError, match="stop every node"):
        await target.restore(file, release(FIRST))
    await standby.close()
    assert await target.sql(TABLES) == []


def test_a_place_is_one_database_with_its_administrator(new_database):
    one, other = new_database(), new_database()
    split = {"EXCHANGE8_SOR_DATABASE_URL": other.environ["EXCHANGE8_DATABASE_URL"]}
    with pytest.raises(SetupError, match="more than one database"):
        Place(one.data, SCHEMAS, one.environ | split)
    with pytest.raises(SetupError, match="more than one database"):
        Place(one.data, SCHEMAS, split, needed=["control", "sor"])
    with pytest.raises(InputError, match=f"set {ADMIN_VARIABLE}"):
        Place(one.data, SCHEMAS, one.environ | {ADMIN_VARIABLE: ""})


async def test_a_backup_that_begins_during_a_migration_has_the_rows_of_a_rewritten_table(
    source, release, tmp_path
):
    later = release(FIRST, "ALTER TABLE a_child ALTER parent TYPE integer")
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database()"
    async with AsyncExitStack() as stack:
        migrating = await asyncpg.connect(source.url())
        stack.push_async_callback(migrating.close)
        await migrating.execute(f"BEGIN; SET ROLE {MIGRATOR_ROLE}")
        await apply(migrating, later[-1])
        taking = asyncio.create_task(source.back_up(tmp_path / "b", later))
        await until(lambda: source.sql(f"{waiting} AND wait_event_type = 'Lock'"))
        await migrating.execute("COMMIT")
    assert (await taking).totals["later.a_child"].rows == 2
