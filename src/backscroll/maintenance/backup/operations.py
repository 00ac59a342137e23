"""Backs up the whole database to a file, and restores it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from backscroll.core.errors import BackscrollError
from backscroll.maintenance.backup.file_format import (
    FORMAT_VERSION,
    BackupArchive,
    BackupManifest,
    build_corruption_error,
    write_backup,
)
from backscroll.storage.db import schema, table_copy
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.privacy.restrictions import read_replaced_restrictions
lazy from backscroll.maintenance.backup.erasure_replay import replay_erasures

RowCounts = dict[str, int]


@dataclass(frozen=True, slots=True)
class RestoreReport:
    """The result of a restore."""

    row_counts: RowCounts
    """The number of rows loaded into each table."""
    erasure_counts: Mapping[str, int] | None
    """The number of replayed erasures, by kind. None if the replaced database was empty."""


async def create_backup(database: Database, path: Path, *, overwrite: bool = False) -> RowCounts:
    """Write a snapshot of the database, at its current schema version, to `path`; return row counts by table."""
    row_counts = {}
    async with table_copy.open_snapshot(database) as tx:
        if not (version := await schema.get_schema_version(tx)):
            raise BackscrollError("The database has no tables, so there is nothing to back up.")
        layout = await table_copy.read_layout(tx)
        manifest = BackupManifest(
            format=FORMAT_VERSION,
            schema_version=version,
            made_at=datetime.now(UTC),
            tables=layout.tables,
            sequences=layout.sequences,
        )
        with write_backup(path, manifest, overwrite=overwrite) as backup:
            for table, columns in layout.tables.items():
                with backup.write_table(table) as file:
                    row_counts[table] = await table_copy.dump_table(tx, table, columns, file)
    return row_counts


async def restore_backup(
    database: Database, backup: BackupArchive, confirm_replace: Callable[[], bool]
) -> RestoreReport:
    """Load `backup`, migrate it and replay later erasures, in one transaction.

    Raise BackscrollError if the database has data and `confirm_replace` returns False.
    """
    async with database.transaction() as tx:
        await table_copy.lock_database(tx)
        replaced = None
        if await table_copy.has_data(tx):
            if not confirm_replace():
                raise BackscrollError("The database holds data, and was left alone. To replace it, pass --yes.")
            replaced = await read_replaced_restrictions(tx)
        row_counts = await _load_tables(tx, backup)
        await schema.upgrade_schema(tx)
        await table_copy.analyze_tables(tx)
        predates_log = "erasure_log" not in backup.manifest.tables
        erasure_counts = await replay_erasures(tx, replaced, predates_log=predates_log) if replaced else None
    # Pooled connections hold statements prepared for the dropped tables, and may predate the vector extension.
    await database.close()
    return RestoreReport(row_counts, erasure_counts)


async def _load_tables(tx: Transaction, backup: BackupArchive) -> RowCounts:
    """Replace the tables with those of `backup`, at its schema version. Return each table's row count."""
    manifest, row_counts = backup.manifest, {}
    layout = await table_copy.recreate_schema(tx, manifest.schema_version)
    if layout.tables != manifest.tables or layout.sequences.keys() != manifest.sequences.keys():
        raise build_corruption_error(backup.path, f"its tables are not those of schema {manifest.schema_version}")
    try:
        async with table_copy.defer_constraints_and_indexes(tx):
            for table, columns in layout.tables.items():
                with backup.read_table(table) as file:
                    row_counts[table] = await table_copy.load_table(tx, table, columns, file)
            for sequence in layout.sequences:
                if (last_value := manifest.sequences[sequence]) is not None:
                    await table_copy.set_sequence(tx, sequence, last_value)
    except table_copy.InvalidRowsError as error:
        raise build_corruption_error(backup.path, str(error)) from None
    return row_counts
