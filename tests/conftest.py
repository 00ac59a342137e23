"""Shared fixtures: environment isolation and migrated Postgres databases."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import pytest
from hypothesis import HealthCheck, settings

from backscroll.core.settings import Settings
from backscroll.storage.db.database import Database
from backscroll.storage.db.schema import migrate_database
from backscroll.storage.embedded.lifecycle import run_embedded_postgres
from backscroll.storage.tables.registry import get_declared_schema

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

TEMPLATE_DATABASE = "migrated"
# Any change to a definition, a setting, the planner's statistics or the schema's version gives its row a new xmin.
CATALOG_CHECKSUM_SQL = " UNION ALL ".join(
    f"SELECT sum(CAST(CAST(xmin AS text) AS bigint)) FROM {rows}"
    for rows in (
        *("pg_class", "pg_attribute", "pg_constraint", "pg_trigger", "pg_proc", "pg_db_role_setting"),
        "pg_statistic WHERE starelid >= 16384",
        "pg_database WHERE datname = current_database()",
        "alembic_version",
    )
)
DISCONNECT_OTHERS_SQL = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'
"""
RESTART_SEQUENCES_SQL = "PERFORM setval(CAST(sequencename AS text), start_value, false) FROM pg_sequences;"


@pytest.fixture(scope="session", autouse=True)
def isolated_environment():
    """Keep the developer's token, keys and database from reaching a test or its subprocesses."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as directory:
        for name in Settings.model_fields:
            patch.delenv(name.upper(), raising=False)
        patch.chdir(directory)
        yield


@pytest.fixture(scope="session")
def create_database():
    """Yield a function that creates a migrated database and returns its URL."""
    database_numbers = count()

    async def start_server(stack, home):
        url = await stack.enter_async_context(run_embedded_postgres(Path(home), TEMPLATE_DATABASE))
        database = Database(url)
        await migrate_database(database)
        await database.close()
        # Test data needs no durability.
        await run_sql(url, "ALTER SYSTEM SET fsync = off")
        await run_sql(url, "SELECT pg_reload_conf()")
        return url

    async def clone_template(url, name):
        await run_sql(url, f"CREATE DATABASE {name} TEMPLATE {TEMPLATE_DATABASE}", database="postgres")
        return url.replace(f"/{TEMPLATE_DATABASE}?", f"/{name}?")

    # The event loop runs in a separate thread, so that async tests can call the factory too.
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(1) as executor:
        loop, stack = asyncio.new_event_loop(), AsyncExitStack()

        def run_in_thread(coroutine):
            return executor.submit(loop.run_until_complete, coroutine).result()

        template_url = run_in_thread(start_server(stack, home))
        yield lambda: run_in_thread(clone_template(template_url, f"test_{next(database_numbers)}"))
        run_in_thread(stack.aclose())
        loop.close()


@pytest.fixture(scope="session")
def reusable_database_urls():
    """Return the pool of URLs of emptied databases."""
    return []


@pytest.fixture
async def database_url(create_database, reusable_database_urls):
    """Yield the URL of an empty, migrated database.

    Emptying is faster than creating, so the database is reused unless the test changed its catalog.
    """
    url = reusable_database_urls.pop() if reusable_database_urls else create_database()
    initial_checksum = await run_sql(url, CATALOG_CHECKSUM_SQL)
    yield url
    await run_sql(url, DISCONNECT_OTHERS_SQL)
    try:
        is_unchanged = await run_sql(url, CATALOG_CHECKSUM_SQL) == initial_checksum
    except asyncpg.UndefinedTableError:
        is_unchanged = False
    if is_unchanged:
        delete_statements = "".join(
            f"DELETE FROM {table.name};" for table in reversed(get_declared_schema().sorted_tables)
        )
        await run_sql(url, f"DO $$ BEGIN {delete_statements} {RESTART_SEQUENCES_SQL} END $$")
        reusable_database_urls.append(url)
    else:
        # Drop it before its files are flushed to disk; deleting them all at session end is slow.
        await run_sql(url, f"DROP DATABASE {urlsplit(url).path[1:]} WITH (FORCE)", database="postgres")


@pytest.fixture
async def database(database_url):
    """Yield a Database connected to `database_url`."""
    database = Database(database_url)
    yield database
    await database.close()


async def run_sql(url, sql, **options):
    """Run `sql` on a new connection to `url` and return the rows."""
    connection = await asyncpg.connect(url, **options)
    try:
        return await connection.fetch(sql)
    finally:
        await connection.close()
