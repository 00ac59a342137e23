"""Dumps and loads whole tables, for backup and restore. Every SQL identifier comes from the catalog."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import IO

import asyncpg

from backscroll.core.errors import BackscrollError
from backscroll.storage.db import schema
from backscroll.storage.db.database import Database, Transaction, get_error_summary
from backscroll.storage.db.url import IN_USE_LOCK
from backscroll.storage.tables.registry import get_declared_schema

_UNDECLARED_RELATIONS = ("passage_ids",)
"""Sequences that belong to no column, and tables that only an earlier schema has."""
_CHUNK_BYTES = 2**19
_MAX_LOCK_ATTEMPTS = 10
# Malformed values, broken constraints, oversized rows, and a stream that ends in mid-value.
_INVALID_ROW_ERRORS = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    asyncpg.ProtocolViolationError,
)

# By name, because an external database may hold another program's tables too.
_OWN_RELATIONS_SQL = "SELECT oid FROM pg_class WHERE relname = ANY(:names) AND pg_table_is_visible(oid)"


class InvalidRowsError(BackscrollError):
    """The rows being loaded are malformed or violate a constraint."""


@dataclass(frozen=True, slots=True)
class DatabaseLayout:
    """Backscroll's tables and sequences, as found in the catalog."""

    tables: dict[str, list[str]]
    """The column names of each table."""
    sequences: dict[str, int | None]
    """The last value issued by each sequence."""


class TransactionScope(Database):
    """Runs code that opens transactions of its own inside `tx`, so that all of it commits or none does."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Yield the enclosing transaction."""
        yield self._tx


@asynccontextmanager
async def open_snapshot(database: Database) -> AsyncIterator[Transaction]:
    """Yield a read-only REPEATABLE READ transaction: a consistent snapshot that blocks no writer."""
    async with database.transaction() as tx:
        # Behind a pooler the transaction has already run a statement, which fixes its isolation level.
        await tx.execute("ROLLBACK AND CHAIN")
        await tx.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        await schema.lock_schema_shared(tx)
        await schema.disable_timeouts(tx)
        yield tx


async def read_layout(tx: Transaction) -> DatabaseLayout:
    """Return Backscroll's tables with their non-generated columns, and its sequences."""
    tables = await tx.fetch_rows(
        f"""
        SELECT relname, array_agg(CAST(attname AS text) ORDER BY attnum)
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE c.oid IN ({_OWN_RELATIONS_SQL}) AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped
            AND attgenerated = ''
        GROUP BY relname ORDER BY relname
        """,
        names=_list_relation_names(),
    )
    sequences = await tx.fetch_rows(
        f"""
        SELECT relname, pg_sequence_last_value(oid) FROM pg_class
        WHERE relkind = 'S' AND (oid IN ({_OWN_RELATIONS_SQL}) OR oid IN (
            SELECT objid FROM pg_depend WHERE classid = CAST('pg_class' AS regclass)
                AND refobjid IN ({_OWN_RELATIONS_SQL})
        ))
        ORDER BY relname
        """,
        names=_list_relation_names(),
    )
    return DatabaseLayout(dict(tables), dict(sequences))


async def dump_table(tx: Transaction, table: str, columns: list[str], file: IO[bytes]) -> int:
    """Write `columns` of `table` to `file` in binary COPY format, and return the row count."""

    async def write_chunk(chunk: bytes) -> None:
        file.write(chunk)

    query = f"SELECT {', '.join(map(_quote_identifier, columns))} FROM {_quote_identifier(table)}"
    return _parse_row_count(
        await (await tx.get_driver_connection()).copy_from_query(query, output=write_chunk, format="binary")
    )


async def has_data(tx: Transaction) -> bool:
    """Return whether any of Backscroll's tables has a row."""
    if not await schema.get_schema_version(tx):
        return False
    tables = (await read_layout(tx)).tables
    return bool(
        await tx.fetch_value(
            f"SELECT {' OR '.join(f'EXISTS (SELECT FROM {_quote_identifier(name)})' for name in tables)}"
        )
    )


async def lock_database(tx: Transaction) -> None:
    """Lock the database exclusively for a restore; raise BackscrollError if another process is using it.

    A process that kept running would confuse the restored chats with those that it knew by the same keys.
    """
    await schema.disable_timeouts(tx)
    # The connections of a command that has just ended close asynchronously.
    for _ in range(_MAX_LOCK_ATTEMPTS):
        if await tx.fetch_value("SELECT pg_try_advisory_xact_lock(:lock)", lock=IN_USE_LOCK):
            await schema.lock_schema(tx)
            return
        await asyncio.sleep(0.1)
    raise BackscrollError("Backscroll is running on this database: stop the bot and its workers, then restore.")


async def recreate_schema(tx: Transaction, version: str) -> DatabaseLayout:
    """Drop Backscroll's tables, indexes and sequences, create empty ones at `version`, and return the layout."""
    if await schema.get_schema_version(tx):
        try:
            await _execute_raw(tx, f"DROP TABLE alembic_version, {_join_table_names((await read_layout(tx)).tables)}")
        except asyncpg.DependentObjectsStillExistError:
            raise BackscrollError("Another program's view or table depends on Backscroll's: drop it first.") from None
        for sequence in (await read_layout(tx)).sequences:
            await _execute_raw(tx, f"DROP SEQUENCE {_quote_identifier(sequence)}")
    await schema.upgrade_schema(tx, version)
    layout = await read_layout(tx)
    # A migration may have inserted rows, which the backup also contains.
    await _execute_raw(tx, f"TRUNCATE {_join_table_names(layout.tables)}")
    return layout


@asynccontextmanager
async def defer_constraints_and_indexes(tx: Transaction) -> AsyncIterator[None]:
    """Drop foreign keys and non-unique indexes during the block, so that tables load quickly and in any order.

    Raise InvalidRowsError if the loaded rows are malformed or violate a constraint.
    """
    deferred = await tx.fetch_rows(
        f"""
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', CAST(conrelid AS regclass), conname) AS removal,
            format('ALTER TABLE %s ADD CONSTRAINT %I %s', CAST(conrelid AS regclass), conname,
                pg_get_constraintdef(oid)) AS creation
        FROM pg_constraint WHERE contype = 'f' AND conrelid IN ({_OWN_RELATIONS_SQL})
        UNION ALL
        SELECT format('DROP INDEX %s', CAST(indexrelid AS regclass)), pg_get_indexdef(indexrelid)
        FROM pg_index WHERE NOT indisunique AND indrelid IN ({_OWN_RELATIONS_SQL})
        """,
        names=_list_relation_names(),
    )
    for statements in deferred:
        await _execute_raw(tx, statements.removal)
    try:
        yield
        for statements in deferred:
            await _execute_raw(tx, statements.creation)
    except _INVALID_ROW_ERRORS as error:
        raise InvalidRowsError(get_error_summary(error)) from None


async def load_table(tx: Transaction, table: str, columns: list[str], file: IO[bytes]) -> int:
    """Load binary COPY data from `file` into `columns` of `table`, and return the row count."""

    async def read_chunks() -> AsyncIterator[bytes]:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk

    return _parse_row_count(
        await (await tx.get_driver_connection()).copy_to_table(
            table, source=read_chunks(), columns=columns, format="binary"
        )
    )


async def set_sequence(tx: Transaction, name: str, last_value: int) -> None:
    """Set the last issued value of the sequence `name`."""
    await (await tx.get_driver_connection()).execute("SELECT setval(quote_ident($1), $2)", name, last_value)


async def analyze_tables(tx: Transaction) -> None:
    """Update the planner statistics of all of Backscroll's tables."""
    await _execute_raw(tx, f"ANALYZE {_join_table_names((await read_layout(tx)).tables)}")


def _list_relation_names() -> list[str]:
    """Return the names of all tables and standalone sequences that Backscroll owns."""
    return [*get_declared_schema().tables, *_UNDECLARED_RELATIONS]


def _quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier."""
    return '"{}"'.format(name.replace('"', '""'))


def _join_table_names(tables: Mapping[str, object]) -> str:
    """Return the quoted names of `tables`, separated by commas."""
    return ", ".join(map(_quote_identifier, tables))


def _parse_row_count(status: str) -> int:
    """Return the row count in a COPY command's `status` tag."""
    return int(status.removeprefix("COPY "))


async def _execute_raw(tx: Transaction, statement: str) -> None:
    """Run `statement` on the driver connection, without parameter parsing."""
    await (await tx.get_driver_connection()).execute(statement)
