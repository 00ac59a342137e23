"""Consistency of the migrations with the declared schema."""

import pkgutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from backscroll.core.errors import BackscrollError
from backscroll.storage import tables
from backscroll.storage.db.schema import migrate_database
from backscroll.storage.tables.registry import get_declared_schema, load_table_modules


async def test_the_migrations_create_the_declared_tables(database):
    async with database.transaction() as tx:
        differences = await tx.connection.run_sync(
            lambda connection: compare_metadata(MigrationContext.configure(connection), get_declared_schema())
        )
    assert differences == []


async def test_schema_from_a_later_release_is_rejected(database):
    async with database.transaction() as tx:
        await tx.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(BackscrollError, match="does not know"):
        await migrate_database(database)


def test_the_registry_lists_every_table_module():
    on_disk = {module.name for module in pkgutil.iter_modules(tables.__path__, f"{tables.__name__}.")}
    assert {module.__name__ for module in load_table_modules()} == on_disk - {f"{tables.__name__}.registry"}
