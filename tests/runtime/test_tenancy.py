"""Row-level security and grants. These walk the catalog, so they cover tables yet to be written."""

from contextlib import AsyncExitStack

import asyncpg
import pytest
from msgspec.structs import replace

from exchange8.control.store import store_config
from exchange8.node import SCHEMAS
from exchange8.runtime.database import RELAY_ROLE, connect, set_tenant
from exchange8.runtime.migrate import MIGRATOR_ROLE
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.servers import PRIVATE_LOGIN, URL_VARIABLE
from exchange8.runtime.store import Position
from exchange8.runtime.tables import service_role
from tests.control.sample_config import connection, sample
from tests.runtime.samples import sample_rows

SERVICES = {each.schema: service_role(each.schema) for each in SCHEMAS}
NOT_SYSTEM = "nspname !~ '^(pg_|information_schema)'"
RELATIONS = f"""
SELECT nspname AS schema, nspname || '.' || relname AS name, relkind::text AS kind,
    relrowsecurity AND relforcerowsecurity AS forced
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND {NOT_SYSTEM}"""
PRIVILEGES = ["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "TRIGGER"]
APPEND_ONLY = {
    "control.config_version",
    "sor.audit_journal",
    "sor.break",
    "sor.break_resolution",
    "sor.fix_message",
    "sor.outbox",
    "sor.route_receipt",
    "sor.routing_decision",
    "sor.routing_trade",
    "sor.routing_trade_amend",
}


@pytest.fixture
async def catalog(superuser):
    return await superuser(PRIVATE_LOGIN.database)


@pytest.fixture
async def acting_as(database_environ):
    """The node's login, connected in each of its roles."""
    async with AsyncExitStack() as stack:
        connections = {}
        for role in (*SERVICES.values(), RELAY_ROLE):
            connections[role] = await connect(database_environ[URL_VARIABLE], role)
            stack.push_async_callback(connections[role].close)
        yield connections


@pytest.fixture
async def tenant_tables(catalog, acting_as):
    """Every table but the lists of migrations, each with its service's connection."""
    return {
        row["name"]: acting_as[SERVICES[row["schema"]]]
        for row in await catalog.fetch(RELATIONS)
        if row["name"] != f"{row['schema']}.migration"
    }


@pytest.fixture
async def tenants(database_environ, acting_as, environment):
    """Two environments, each with a row in every table, written as the product writes them."""
    names = f"{environment}-ours", f"{environment}-theirs"
    for name in names:
        config = sample(connections=[connection("XTSE", sender_comp_id=name)])
        await store_config(acting_as[SERVICES["control"]], replace(config, environment=name), "me")
        for schema in (each.writer for each in SCHEMAS if each.writer):
            store = PostgresStore(database_environ[URL_VARIABLE], schema, name, "one", 0)
            await store.take_over()
            await store.commit(Position(1, 1), sample_rows(schema.tables))
            await store.close()
    return names


async def seen_by(database, table, tenant=None):
    async with database.transaction():
        if tenant is not None:
            await set_tenant(database, tenant)
        return {row[0] for row in await database.fetch(f"SELECT env_id FROM {table}")}


async def privileges(catalog, role, table):
    query = "SELECT p FROM unnest($3::text[]) p WHERE has_table_privilege($1, $2, p)"
    return {row[0] for row in await catalog.fetch(query, role, table, PRIVILEGES)}


async def test_every_table_has_row_security_enabled_and_forced(catalog, tenant_tables):
    relations = [row for row in await catalog.fetch(RELATIONS) if row["name"] in tenant_tables]
    assert [row["name"] for row in relations if not row["forced"]] == []
    # A view or a partition would need a test of its own: each can get round the policy.
    assert {row["kind"] for row in relations} == {"r"}


async def test_every_table_shows_an_environment_its_own_rows_and_no_others(tenant_tables, tenants):
    for table, database in tenant_tables.items():
        for tenant in tenants:
            assert await seen_by(database, table, tenant) == {tenant}, table


async def test_no_table_shows_a_row_without_a_context(database_environ, tenant_tables, tenants):
    for table in tenant_tables:
        role = SERVICES[table.partition(".")[0]]
        database = await connect(database_environ[URL_VARIABLE], role)
        never_had_one = await seen_by(database, table)
        with_one = await seen_by(database, table, tenants[0])
        afterwards = await seen_by(database, table)
        await database.close()
        assert (never_had_one, with_one, afterwards) == (set(), {tenants[0]}, set()), table


async def test_a_writers_call_leaves_no_context_behind(acting_as, tenants):
    for schema in (each.writer for each in SCHEMAS if each.writer):
        database = acting_as[schema.role]
        await database.fetch(f"SELECT * FROM {schema.name}.load_rows($1, 0)", tenants[0])
        assert await seen_by(database, f"{schema.name}.writer") == set()


async def test_no_table_takes_a_row_for_another_environment_or_for_none(
    catalog, tenant_tables, tenants
):
    ours, theirs = tenants
    for table, database in tenant_tables.items():
        row = await catalog.fetchval(f"SELECT t::text FROM {table} t WHERE env_id = $1", theirs)
        for context, owner in (ours, theirs), (None, theirs), ("", '""'):
            with pytest.raises(asyncpg.InsufficientPrivilegeError, match="row-level security"):
                await insert(database, table, row.replace(theirs, owner, 1), context)


async def insert(database, table, row, tenant):
    async with database.transaction():
        if tenant is not None:
            await set_tenant(database, tenant)
        await database.execute(f"INSERT INTO {table} SELECT ($1::text::{table}).*", row)


async def change(database, tenant, statement):
    async with database.transaction():
        await set_tenant(database, tenant)
        return await database.execute(statement)


async def test_an_update_neither_reaches_nor_moves_to_another_environment(tenant_tables, tenants):
    ours, theirs = tenants
    for table, database in tenant_tables.items():
        if await database.fetchval("SELECT has_table_privilege($1, 'UPDATE')", table):
            assert await change(database, ours, f"UPDATE {table} SET env_id = env_id") == "UPDATE 1"
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await change(database, ours, f"UPDATE {table} SET env_id = '{theirs}-2'")


async def test_the_books_cannot_be_rewritten_and_no_row_can_be_deleted(tenant_tables, tenants):
    statements = [(table, f"UPDATE {table} SET env_id = env_id") for table in APPEND_ONLY]
    for table in tenant_tables:
        statements += (table, f"DELETE FROM {table}"), (table, f"TRUNCATE {table}")
    for table, statement in statements:
        with pytest.raises(asyncpg.InsufficientPrivilegeError, match="permission denied"):
            await change(tenant_tables[table], tenants[0], statement)


async def test_the_nodes_roles_have_no_powers_and_own_nothing(catalog):
    for role in (*SERVICES.values(), RELAY_ROLE, PRIVATE_LOGIN.user):
        found = await catalog.fetchrow(
            """
            SELECT rolsuper, rolbypassrls, rolcreaterole, rolcreatedb, rolreplication,
                pg_has_role(oid, $2, 'MEMBER') AS may_migrate,
                has_database_privilege(oid, current_database(), 'CREATE') AS may_create,
                EXISTS (SELECT FROM pg_shdepend WHERE refobjid = r.oid AND deptype = 'o') AS owns
            FROM pg_roles r WHERE rolname = $1""",
            role,
            MIGRATOR_ROLE,
        )
        assert [power for power, held in found.items() if held] == [], role


async def test_a_service_holds_no_grant_outside_its_schema(catalog):
    schemas = f"""
        SELECT nspname FROM pg_namespace WHERE {NOT_SYSTEM} AND has_schema_privilege($1, oid, $2)"""
    for schema, role in SERVICES.items():
        assert {row[0] for row in await catalog.fetch(schemas, role, "USAGE")} == {schema, "public"}
        assert await catalog.fetch(schemas, role, "CREATE") == []
        for table in await catalog.fetch(RELATIONS):
            allowed = {"SELECT", "INSERT", "UPDATE"} if table["schema"] == schema else set()
            assert await privileges(catalog, role, table["name"]) <= allowed, (role, table["name"])


async def test_functions_run_as_their_caller_and_only_for_their_own_service(catalog):
    functions = await catalog.fetch(
        f"""
        SELECT nspname, proname, prosecdef, ARRAY(
            SELECT role FROM unnest($1::text[]) role
            WHERE has_function_privilege(role, p.oid, 'EXECUTE')) AS callers
        FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE {NOT_SYSTEM}""",
        [*SERVICES.values(), RELAY_ROLE, PRIVATE_LOGIN.user],
    )
    assert functions
    for schema, name, as_owner, callers in functions:
        assert (as_owner, callers) == (False, [SERVICES[schema]]), name


async def test_the_login_can_read_nothing_until_it_takes_a_role(catalog):
    for table in await catalog.fetch(RELATIONS):
        assert await privileges(catalog, PRIVATE_LOGIN.user, table["name"]) == set()


async def test_the_relay_reads_one_environments_outboxes_and_nothing_else(
    catalog, acting_as, tenants
):
    for table in (row["name"] for row in await catalog.fetch(RELATIONS)):
        is_outbox = table.endswith(".outbox")
        assert await privileges(catalog, RELAY_ROLE, table) == ({"SELECT"} if is_outbox else set())
        if is_outbox:
            assert await seen_by(acting_as[RELAY_ROLE], table, tenants[0]) == {tenants[0]}
            assert await seen_by(acting_as[RELAY_ROLE], table) == set()
