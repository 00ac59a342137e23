"""Backup and restore."""

import asyncio
import errno
import json
import os
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.core.errors import BackscrollError
from backscroll.maintenance.backup.file_format import read_backup
from backscroll.maintenance.backup.operations import create_backup, restore_backup
from backscroll.storage.db import schema, table_copy
from backscroll.storage.db.database import Database
from tests.cli.test_commands import assert_one_line_error, run_cli
from tests.database_samples import (
    SCHEMA_0006_BACKUP,
    dump_database,
    execute_sql,
    fetch_columns,
    fetch_definitions,
    fill_empty_tables,
    open_connection,
)

MANIFEST_NAME = "backscroll-backup.json"


async def restore_from_file(path, url, *, replace=True):
    """Restore the backup at `path` into the database at `url`; `replace` answers the confirmation."""
    database = Database(url)
    try:
        with read_backup(path) as backup:
            return await restore_backup(database, backup, lambda: replace)
    finally:
        await database.close()


async def write_backup_file(url, path, **options):
    """Back up the database at `url` to `path` and return `path`."""
    database = Database(url)
    try:
        await create_backup(database, path, **options)
    finally:
        await database.close()
    return path


@pytest.fixture(scope="module")
def populated_url(create_database):
    """Return the URL of a database with a row in every table. It is shared, so tests must not modify it."""
    url = create_database()
    asyncio.run(restore_from_file(SCHEMA_0006_BACKUP, url, replace=False))
    asyncio.run(fill_empty_tables(url))
    return url


def read_archive_members(path):
    """Return the contents of the ZIP archive at `path`, by member name."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_modified_backup(directory, mutate):
    """Return the path of a copy of the released backup, changed by `mutate` and with valid checksums."""
    members = read_archive_members(SCHEMA_0006_BACKUP)
    manifest = json.loads(members.pop(MANIFEST_NAME))
    mutate(manifest, members)
    with zipfile.ZipFile(directory / "altered", "w") as archive:
        for name, data in ({MANIFEST_NAME: json.dumps(manifest)} | members).items():
            archive.writestr(name, data)
    return directory / "altered"


async def test_backup_round_trips_as_a_non_superuser_beside_a_foreign_table(populated_url, tmp_path):
    await execute_sql(populated_url, "CREATE ROLE tenant LOGIN; ALTER ROLE tenant SET DateStyle = German")
    await execute_sql(populated_url, "CREATE DATABASE rented OWNER tenant")
    admin_url = populated_url.replace(
        populated_url[populated_url.index("/test_") : populated_url.index("?")], "/rented"
    )
    tenant_url = admin_url.replace("backscroll@", "tenant@")
    path = tmp_path / "all"
    backup_result = run_cli("backup", path, DATABASE_URL=populated_url)
    assert "49 messages" in backup_result.stdout, backup_result.stderr
    assert [(file, file.stat().st_mode & 0o777) for file in tmp_path.iterdir()] == [(path, 0o600)]

    with pytest.raises(BackscrollError, match="CREATE EXTENSION vector"):
        await restore_from_file(path, tenant_url)
    await execute_sql(
        admin_url, "CREATE EXTENSION vector; CREATE TABLE theirs (id serial); INSERT INTO theirs VALUES (7)"
    )
    restore_result = run_cli("restore", path, DATABASE_URL=tenant_url)
    assert "49 messages" in restore_result.stdout, restore_result.stderr

    before = await dump_database(populated_url)
    assert all(before[table] for table in await fetch_columns(populated_url))
    assert await dump_database(admin_url) == before | {"theirs": ["(7)"], "theirs_id_seq": None}
    await execute_sql(admin_url, "DROP TABLE theirs")
    assert await fetch_definitions(admin_url) == await fetch_definitions(populated_url)


async def test_restore_needs_confirmation_and_drops_stale_vector_indexes(database_url):
    expected_definitions = await fetch_definitions(database_url)
    await execute_sql(
        database_url,
        "INSERT INTO topics VALUES (5, 5, 'Mine');"
        "CREATE INDEX stale ON vectors USING hnsw ((embedding::halfvec(3)) halfvec_ip_ops) WHERE chat = 1",
    )
    assert_one_line_error(run_cli("restore", SCHEMA_0006_BACKUP, DATABASE_URL=database_url), "pass --yes")
    assert (await dump_database(database_url))["topics"] == ["(5,5,Mine)"]
    await restore_from_file(SCHEMA_0006_BACKUP, database_url)
    assert "(5,5,Mine)" not in (await dump_database(database_url))["topics"]
    assert await fetch_definitions(database_url) == expected_definitions


async def test_restore_is_rejected_while_a_bot_uses_the_database(database, database_url):
    assert await schema.is_schema_current(database)
    with pytest.raises(BackscrollError, match="stop the bot"):
        await restore_from_file(SCHEMA_0006_BACKUP, database_url)


@pytest.mark.parametrize("url_suffix", ["", "&pgbouncer=true"])
async def test_backup_is_a_consistent_snapshot_and_blocks_no_writer(database_url, tmp_path, monkeypatch, url_suffix):
    idle_members = read_archive_members(await write_backup_file(database_url, tmp_path / "quiet"))
    original_dump = table_copy.dump_table

    async def write_and_copy(*arguments):
        await writer.execute("INSERT INTO topics SELECT 1, count(*), 'Later' FROM topics")
        return await original_dump(*arguments)

    monkeypatch.setattr(table_copy, "dump_table", write_and_copy)
    async with open_connection(database_url) as writer:
        concurrent_members = read_archive_members(await write_backup_file(database_url + url_suffix, tmp_path / "busy"))
    assert (await dump_database(database_url))["topics"]
    assert concurrent_members["tables/topics.pgcopy"] == idle_members["tables/topics.pgcopy"]


async def test_layout_covers_every_table_and_sequence_of_every_schema_version(database):
    relations_sql = (
        "SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('public') AND relkind IN ('r', 'S')"
    )
    async with database.transaction() as tx:
        await table_copy.recreate_schema(tx, "0001")
        for version in schema.list_schema_versions():
            await schema.upgrade_schema(tx, version)
            layout = await table_copy.read_layout(tx)
            assert {*layout.tables, *layout.sequences, "alembic_version"} == set(await tx.fetch_column(relations_sql))


async def test_file_is_not_overwritten_by_default_or_by_a_failed_backup(populated_url, tmp_path, monkeypatch):
    (path := tmp_path / "kept").write_text("mine")
    with pytest.raises(BackscrollError, match="exists"):
        await write_backup_file(populated_url, path)

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(BackscrollError, match="No space left"):
        await write_backup_file(populated_url, path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_backing_up_a_home_without_a_database_creates_none(tmp_path):
    assert_one_line_error(run_cli("backup", tmp_path / "file", BACKSCROLL_HOME=str(tmp_path)), "There is no database")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("mutate", "expected_error"),
    [
        (lambda manifest, _: manifest.update(format=2, tables=None), "has format 2.*upgrade"),
        (lambda manifest, _: manifest.update(schema_version="9999"), "has schema 9999.*upgrade"),
        (lambda manifest, _: manifest.update(schema_version="head"), "manifest is invalid"),
        (lambda _, members: members.pop("tables/votes.pgcopy"), "a table is missing"),
        (lambda manifest, _: manifest["tables"].pop("votes"), "not those of schema 0006"),
        (lambda manifest, _: manifest["tables"]["votes"].append("up) FROM STDIN; --"), "not those of schema 0006"),
        (lambda manifest, _: manifest["sequences"].update({"x'); DROP TABLE chats; --": 1}), "not those of schema"),
        (lambda manifest, _: manifest["sequences"].update(passage_ids=5), "damaged.*out of bounds"),
        (lambda _, members: members.update({"tables/votes.pgcopy": b"\\.\nDROP TABLE chats;"}), "damaged.*signature"),
        (lambda _, members: members.update({"tables/chats.pgcopy": members["tables/votes.pgcopy"]}), "damaged.*field"),
    ],
)
async def test_newer_or_edited_backup_is_rejected_and_changes_nothing(populated_url, tmp_path, mutate, expected_error):
    before = await dump_database(populated_url)
    with pytest.raises(BackscrollError, match=expected_error):
        await restore_from_file(write_modified_backup(tmp_path, mutate), populated_url)
    assert await dump_database(populated_url) == before


@pytest.mark.parametrize("content", [b"", b'{"messages": []}', b"PGDMP\x01", b"PK\x05\x06" + bytes(18)])
def test_file_of_another_format_is_reported_as_not_a_backup(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(BackscrollError, match="not a Backscroll backup"), read_backup(tmp_path / "file"):
        pass


@settings(max_examples=30)
@given(st.integers(60, SCHEMA_0006_BACKUP.stat().st_size - 1))
def test_truncated_backup_is_reported_as_damaged(tmp_path, size):
    (tmp_path / "cut").write_bytes(SCHEMA_0006_BACKUP.read_bytes()[:size])
    with pytest.raises(BackscrollError, match=r"damaged \(its end"), read_backup(tmp_path / "cut"):
        pass


@settings(max_examples=200)
@given(st.integers(0, SCHEMA_0006_BACKUP.stat().st_size - 1) | st.integers(-3000, -1), st.integers(1, 255))
def test_corrupt_byte_is_either_detected_or_harmless(tmp_path, index, xor_mask):
    data = bytearray(SCHEMA_0006_BACKUP.read_bytes())
    data[index] ^= xor_mask
    (tmp_path / "flipped").write_bytes(data)
    try:
        with read_backup(tmp_path / "flipped"):
            pass
    except BackscrollError as error:
        assert "damaged" in str(error)
    else:
        assert read_archive_members(tmp_path / "flipped") == read_archive_members(SCHEMA_0006_BACKUP)
