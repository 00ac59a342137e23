"""Sample databases with a row in every table, and comparisons that rely only on the Postgres catalog."""

from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg

from backscroll.maintenance.backup.file_format import read_backup
from backscroll.storage.db import table_copy

SCHEMA_0006_BACKUP = Path(__file__).parent / "maintenance" / "format-1-schema-0006.backup"
"""A synthetic chat and a row in every other table, as stored at schema 0006. Never regenerate it."""
SCHEMA_0009_BACKUP = SCHEMA_0006_BACKUP.with_name("format-1-schema-0009.backup")
"""An invented group, backed up at schema 0009 while the bot was serving it. Never regenerate it."""

_COLUMNS_SQL = """
    SELECT tablename, attname, format_type(atttypid, NULL) FROM pg_tables
    JOIN pg_attribute ON attrelid = CAST(quote_ident(tablename) AS regclass) AND attnum > 0 AND NOT attisdropped
    WHERE schemaname = 'public' AND tablename <> 'alembic_version' ORDER BY tablename, attnum
"""
_SAMPLE_VALUES_BY_TYPE = {
    "boolean": "true",
    "date": "now",
    "timestamp with time zone": "now",
    "halfvec": "[1]",
    "uuid": "1" * 32,
}


@asynccontextmanager
async def open_connection(url, **options):
    """Yield an asyncpg connection to `url`, and close it on exit."""
    connection = await asyncpg.connect(url, **options)
    try:
        yield connection
    finally:
        await connection.close()


async def execute_sql(url, sql):
    """Execute `sql` on a new connection to `url`."""
    async with open_connection(url) as connection:
        await connection.execute(sql)


async def fetch_columns(url):
    """Return {table: {column: type}} for the database at `url`."""
    tables = {}
    async with open_connection(url) as connection:
        for table, column, column_type in await connection.fetch(_COLUMNS_SQL):
            tables.setdefault(table, {})[column] = column_type
    return tables


async def dump_database(url, tables=None):
    """Return the value of every sequence and the sorted rows, as text, of `tables` (default: all), by name."""
    async with open_connection(url) as connection:
        dump = dict(await connection.fetch("SELECT sequencename, last_value FROM pg_sequences"))
        for table, column_names in (tables or await fetch_columns(url)).items():
            column_list = ", ".join(f'"{name}"' for name in column_names)
            dump[table] = sorted(
                row for (row,) in await connection.fetch(f"SELECT ROW({column_list})::text FROM {table}")
            )
        return dump


async def fetch_definitions(url):
    """Return the sorted definitions of all indexes and constraints."""
    async with open_connection(url) as connection:
        rows = await connection.fetch(
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' UNION ALL "
            "SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'public'::regnamespace"
        )
    return sorted(definition for (definition,) in rows)


async def fill_empty_tables(url):
    """Insert one sample row into every empty table."""
    dump = await dump_database(url)
    for table, column_types in (await fetch_columns(url)).items():
        if not dump[table]:
            values = (
                "{}" if column_type.endswith("[]") else _SAMPLE_VALUES_BY_TYPE.get(column_type, "1")
                for column_type in column_types.values()
            )
            await execute_sql(url, f"INSERT INTO {table} VALUES ({', '.join(map(repr, values))})")


async def load_without_migrating(database, backup_path):
    """Replace the contents of `database` with the backup at `backup_path`, at its own schema, and close `database`."""
    with read_backup(backup_path) as backup:
        async with database.transaction() as tx:
            layout = await table_copy.recreate_schema(tx, backup.manifest.schema_version)
            async with table_copy.defer_constraints_and_indexes(tx):
                for table, column_names in layout.tables.items():
                    await table_copy.load_table(tx, table, column_names, backup.read_table(table))
            for name, value in backup.manifest.sequences.items():
                await table_copy.set_sequence(tx, name, value)
    await database.close()
