"""Schema version checks and migrations."""

from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
lazy from alembic import command
lazy from alembic.config import Config

from backscroll.core.errors import BackscrollError
from backscroll.storage.db.database import Database, Transaction, get_error_summary

MIGRATIONS_DIRECTORY = Path(__file__).parents[2] / "migrations"
_MIGRATION_LOCK = 0x6261636B
_MIN_PGVECTOR_VERSION = (0, 7)


def list_schema_versions() -> list[str]:
    """Return the known schema versions, oldest first.

    They are read from the migrations' file names, because importing Alembic would slow down every command.
    """
    return sorted(file.name[:4] for file in (MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))


def validate_schema_version(version: str, source_name: str) -> None:
    """Raise BackscrollError, naming `source_name`, if this release does not know schema `version`."""
    if version not in (schema_versions := list_schema_versions()):
        raise BackscrollError(
            f"{source_name} has schema {version}, which this Backscroll (schema {schema_versions[-1]}) does not know: "
            "upgrade Backscroll."
        )


async def get_schema_version(tx: Transaction) -> str | None:
    """Return the database's schema version, or None if it has no tables. Raise for an unknown version."""
    if not await tx.fetch_value("SELECT to_regclass('alembic_version')"):
        return None
    version: str | None = await tx.fetch_value("SELECT version_num FROM alembic_version")
    if version:
        validate_schema_version(version, "The database")
    return version


async def is_schema_current(database: Database) -> bool:
    """Return whether the database has the latest schema version."""
    async with database.transaction() as tx:
        return await get_schema_version(tx) == list_schema_versions()[-1]


async def migrate_database(database: Database) -> None:
    """Upgrade the database to the latest schema in one transaction, unless it is already current."""
    if await is_schema_current(database):
        return
    async with database.transaction() as tx:
        await disable_timeouts(tx)
        await lock_schema(tx)
        await upgrade_schema(tx)
    # Connections made before the vector extension existed have no codecs for it.
    await database.close()


async def disable_timeouts(tx: Transaction) -> None:
    """Disable statement and transaction timeouts in `tx`. Hosting providers set ones meant for web requests."""
    await tx.execute(
        "SELECT set_config(name, '0', true) FROM pg_settings "
        "WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')"
    )


async def lock_schema(tx: Transaction) -> None:
    """Acquire the migration lock exclusively until the transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock(:lock)", lock=_MIGRATION_LOCK)


async def lock_schema_shared(tx: Transaction) -> None:
    """Acquire the migration lock in shared mode; raise BackscrollError if a migration is running.

    Does not wait, because the transaction's snapshot would predate the migration.
    """
    if not await tx.fetch_value("SELECT pg_try_advisory_xact_lock_shared(:lock)", lock=_MIGRATION_LOCK):
        raise BackscrollError("The database is being migrated: try again when that has finished.")


async def upgrade_schema(tx: Transaction, version: str = "head") -> None:
    """Run the migrations up to `version` in `tx`. Raise BackscrollError if one fails."""
    await check_pgvector(tx)
    try:
        await tx.connection.run_sync(_run_migrations, version)
    except DBAPIError as error:
        cause = get_error_summary(error)
        advice = " Have a superuser run `CREATE EXTENSION vector` in this database." if '"vector"' in cause else ""
        raise BackscrollError(f"Cannot set up the tables, so nothing was changed: {cause}.{advice}") from None


async def check_pgvector(tx: Transaction) -> str:
    """Return the installed, or else the available, pgvector version. Raise if it is missing or too old."""
    version: str | None = await tx.fetch_value(
        "SELECT coalesce(installed_version, default_version) FROM pg_available_extensions WHERE name = 'vector'"
    )
    if not version:
        raise BackscrollError("The Postgres server lacks pgvector: install it there, or unset DATABASE_URL.")
    if tuple(map(int, version.split(".")[:2])) < _MIN_PGVECTOR_VERSION:
        raise BackscrollError(f"pgvector {version} is too old: upgrade it, and run `ALTER EXTENSION vector UPDATE`.")
    return version


def _run_migrations(connection: Connection, version: str) -> None:
    """Run Alembic's upgrade to `version` on `connection`."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    command.upgrade(config, version)
