"""Schema migration at startup, and the automatic backup that precedes it."""

import json
import os
import time

import pytest

from backscroll.cli.database import connect_database
from backscroll.cli.wiring import open_database
from backscroll.core.errors import BackscrollError
from backscroll.core.settings import Settings
from backscroll.storage.db import schema
from backscroll.storage.embedded.lifecycle import run_embedded_postgres
from tests.cli.test_commands import run_cli
from tests.database_samples import (
    SCHEMA_0006_BACKUP,
    dump_database,
    fetch_columns,
    load_without_migrating,
    open_connection,
)
from tests.maintenance.backup.test_backup import MANIFEST_NAME, read_archive_members


async def test_released_database_is_backed_up_then_migrated_and_its_backup_expires(tmp_path):
    settings, backup_directory = Settings(backscroll_home=tmp_path), tmp_path / "before-upgrade"
    async with run_embedded_postgres(tmp_path) as url:
        async with connect_database(settings) as database:
            await load_without_migrating(database, SCHEMA_0006_BACKUP)
        old_columns, before = await fetch_columns(url), await dump_database(url)
        assert all(before[table] for table in old_columns)

        async with open_connection(url):
            with pytest.raises(BackscrollError, match="stop the running Backscroll"):
                async with open_database(settings):
                    pass
        backup_directory.write_text("in the way")
        with pytest.raises(BackscrollError, match="not upgraded"):
            async with open_database(settings):
                pass
        assert await fetch_columns(url) == old_columns
        backup_directory.unlink()

        (backup_directory / "backscroll-unfinished-killed").mkdir(parents=True)
        result = run_cli("search", "3D print lifting", "--json", BACKSCROLL_HOME=str(tmp_path))
        assert 20 in json.loads(result.stdout)[0]["message_ids"]
        assert str(backup_directory / "schema-0006.backup") in result.stderr
        assert (await dump_database(url, old_columns)).items() >= before.items()

        async with open_database(settings) as database:
            assert await schema.is_schema_current(database)
        (backup,) = backup_directory.iterdir()
        assert read_archive_members(backup) | {MANIFEST_NAME: None} == read_archive_members(SCHEMA_0006_BACKUP) | {
            MANIFEST_NAME: None
        }
        os.utime(backup, (time.time() - 8 * 86400,) * 2)
        async with open_database(settings):
            assert not backup.exists()


async def test_external_database_is_migrated_only_on_request(database, database_url):
    await load_without_migrating(database, SCHEMA_0006_BACKUP)
    settings = Settings(database_url=database_url)
    with pytest.raises(BackscrollError, match="run `backscroll migrate`"):
        async with open_database(settings):
            pass
    async with open_database(settings, migrate=True) as migrated:
        assert await schema.is_schema_current(migrated)
