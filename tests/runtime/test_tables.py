"""Each authority's declared tables against those that its migrations made."""

import re

import pytest

from exchange8.domain.core import Key
from exchange8.node import SCHEMAS
from exchange8.runtime.postgres_store import PostgresStore
from exchange8.runtime.servers import URL_VARIABLE
from exchange8.runtime.store import Position
from exchange8.runtime.tables import Schema, Table, Write
from tests.runtime.samples import sample_rows
from tests.runtime.toy import Tally

AUTHORITIES = [each.writer for each in SCHEMAS if each.writer]
each_authority = pytest.mark.parametrize("schema", AUTHORITIES, ids=lambda schema: schema.name)

COLUMNS = """
SELECT array_agg(attname ORDER BY attnum) FROM pg_attribute
WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped"""
INDEXES = """
SELECT indexrelid::regclass::text AS name, pg_get_expr(indpred, indrelid) AS condition,
    ARRAY(SELECT pg_get_indexdef(indexrelid, n, true) FROM generate_series(1, indnatts) n)
        AS columns
FROM pg_index WHERE indrelid = $1::text::regclass"""


@pytest.fixture
async def catalog(superuser):
    return await superuser("exchange8")


async def indexes(catalog, schema, table):
    """By name: the condition, and the columns that follow the tenant and the partition."""
    return {
        row["name"]: (
            row["condition"] or "",
            [c.strip('"') for c in row["columns"] if c.strip('"') not in ("env_id", "partition")],
        )
        for row in await catalog.fetch(INDEXES, f"{schema.name}.{table.name}")
    }


@each_authority
async def test_every_tables_columns_are_its_rows_fields_in_order(catalog, schema):
    for table in schema.tables:
        columns = await catalog.fetchval(COLUMNS, f"{schema.name}.{table.name}")
        assert columns == ["env_id", "partition", *table.row.__struct_fields__], table.name


@each_authority
async def test_every_tables_primary_key_is_its_declared_key(catalog, schema):
    for table in schema.tables:
        _, columns = (await indexes(catalog, schema, table))[f"{schema.name}.{table.name}_pkey"]
        assert columns == list(table.key), table.name


@each_authority
async def test_whatever_is_fetched_or_live_has_an_index(catalog, schema):
    for table in schema.fetched:
        found = (await indexes(catalog, schema, table)).values()
        assert [table.found_by] in [columns[:1] for _, columns in found], table.name
        if table.live_states:
            covered = [set(re.findall(r"'(\w+)'", condition)) for condition, _ in found]
            assert set(table.live_states) in covered, table.name


@each_authority
async def test_only_tables_that_are_upserted_may_be_updated(catalog, schema):
    for table in schema.tables:
        may = "SELECT has_table_privilege($1, $2, 'UPDATE')"
        updated = await catalog.fetchval(may, schema.role, f"{schema.name}.{table.name}")
        assert updated == (table.write is Write.UPSERT), table.name


@each_authority
async def test_every_row_that_is_loaded_comes_back_equal(database_environ, environment, schema):
    store = PostgresStore(database_environ[URL_VARIABLE], schema, environment, "one", 0)
    await store.take_over()
    await store.commit(Position(1, 1), sample_rows(schema.tables))
    keys = [Key(column, "k0") for column in schema.key_columns]
    fetched, loaded = await store.fetch(keys), await store.load()
    await store.close()
    assert fetched == sample_rows(schema.fetched)
    assert all(row in loaded for row in sample_rows(t for t in schema.tables if t.resident))


def test_two_tables_cannot_share_a_row_type():
    with pytest.raises(ValueError, match="share one"):
        Schema("twins", [Table("one", Tally, ("name",)), Table("two", Tally, ("name",))])
