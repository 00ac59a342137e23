"""Backs up the embedded database before migrating it. These backups expire, because erasure cannot reach them."""

import asyncio
import logging
import shutil
import time
from contextlib import suppress
from pathlib import Path

from backscroll.core.errors import BackscrollError
from backscroll.storage.db import schema
from backscroll.storage.db.database import Database
from backscroll.storage.db.diagnostics import has_other_clients
from backscroll.storage.embedded.locks import lock_file
lazy from backscroll.maintenance.backup.file_format import TEMPORARY_PREFIX
lazy from backscroll.maintenance.backup.operations import create_backup

log = logging.getLogger(__name__)

BACKUP_RETENTION_DAYS = 7
_BACKUP_DIRECTORY_NAME = "before-upgrade"
_EXPIRY_CHECK_INTERVAL_SECONDS = 3600
_MAX_EXCLUSIVE_ACCESS_ATTEMPTS = 20


async def migrate_after_backup(database: Database, home: Path) -> None:
    """Migrate the database if necessary, first backing it up under `home` if it has an older schema."""
    if await schema.is_schema_current(database):
        return
    # Disconnect, or a command that is upgrading would mistake this one for a running earlier release.
    await database.close()
    async with lock_file(home / "upgrade.lock"):
        async with database.transaction() as tx:
            version = await schema.get_schema_version(tx)
        if version in schema.list_schema_versions()[:-1]:
            await _wait_for_exclusive_access(database)
            await _create_upgrade_backup(database, home / _BACKUP_DIRECTORY_NAME / f"schema-{version}.backup")
        await schema.migrate_database(database)


async def _wait_for_exclusive_access(database: Database) -> None:
    """Wait briefly for other clients to disconnect; raise BackscrollError if any remain.

    A process of an earlier release would keep writing without maintaining the new tables.
    """
    for _ in range(_MAX_EXCLUSIVE_ACCESS_ATTEMPTS):
        async with database.transaction() as tx:
            if not await has_other_clients(tx):
                return
        await asyncio.sleep(0.1)
    raise BackscrollError("The database needs an upgrade, but is in use: stop the running Backscroll, and try again.")


async def _create_upgrade_backup(database: Database, path: Path) -> None:
    """Back up the database to `path`. Raise BackscrollError, which aborts the upgrade, on failure."""
    log.warning(
        "Upgrading the database. First it is backed up to %s, which is kept for %d days.", path, BACKUP_RETENTION_DAYS
    )
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        # Remove the temporary directories of killed attempts.
        for leftover in path.parent.glob(f"{TEMPORARY_PREFIX}*"):
            shutil.rmtree(leftover)
        await create_backup(database, path, overwrite=True)
    except (BackscrollError, OSError) as error:
        raise BackscrollError(f"The database was not upgraded, because its backup failed. {error}") from None


async def run_backup_expiry_loop(home: Path) -> None:
    """Every hour, delete the pre-upgrade backups older than BACKUP_RETENTION_DAYS. Never returns."""
    while True:
        for path in (home / _BACKUP_DIRECTORY_NAME).glob("schema-*.backup"):
            # Another command may be doing the same.
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > BACKUP_RETENTION_DAYS * 86400:
                    path.unlink()
        await asyncio.sleep(_EXPIRY_CHECK_INTERVAL_SECONDS)
