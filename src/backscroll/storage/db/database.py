"""Connections and transactions. Code outside `storage` treats a Transaction as an opaque handle."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

import asyncpg
from sqlalchemy import event, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from backscroll.core.errors import BackscrollError
from backscroll.storage.db.codecs import register_codecs
from backscroll.storage.db.driver_logs import suppress_lost_connection_logs
from backscroll.storage.db.url import create_database_engine

_cached_statement = lru_cache(maxsize=None)(text)
# Lost connections, exhausted resources (a full disk), shutdowns and I/O errors.
_OPERATIONAL_STATES = ("08", "53", "57", "58")
_DRIVER_ERRORS = (DBAPIError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


class DatabaseUnavailableError(BackscrollError):
    """The database cannot be reached, or failed for an operational reason. A retry may succeed."""


class Transaction:
    """An open transaction that runs raw SQL with named parameters."""

    def __init__(self, connection: AsyncConnection) -> None:
        self.connection = connection

    async def execute(self, sql: str, **parameters: object) -> int:
        """Run `sql` and return the number of affected rows."""
        return (await self.connection.execute(_cached_statement(sql), parameters)).rowcount

    async def fetch_rows(self, sql: str, **parameters: object) -> Sequence[Any]:
        """Run `sql` and return all rows."""
        return (await self.connection.execute(_cached_statement(sql), parameters)).all()

    async def fetch_row(self, sql: str, **parameters: object) -> Any:
        """Run `sql` and return the first row, or None."""
        return (await self.connection.execute(_cached_statement(sql), parameters)).first()

    async def fetch_objects[T](self, factory: Callable[..., T], sql: str, /, **parameters: object) -> list[T]:
        """Run `sql` and return one object per row, built by passing its columns to `factory` by name."""
        result = await self.connection.execute(_cached_statement(sql), parameters)
        names = list(result.keys())
        return [factory(**dict(zip(names, row, strict=True))) for row in result.all()]

    async def fetch_object[T](self, factory: Callable[..., T], sql: str, /, **parameters: object) -> T | None:
        """Like `fetch_objects`, but return only the first object, or None."""
        return next(iter(await self.fetch_objects(factory, sql, **parameters)), None)

    async def fetch_value(self, sql: str, **parameters: object) -> Any:
        """Run `sql` and return the first column of the first row, or None."""
        return await self.connection.scalar(_cached_statement(sql), parameters)

    async def fetch_column(self, sql: str, **parameters: object) -> list[Any]:
        """Run `sql` and return the first column of every row."""
        return list(await self.connection.scalars(_cached_statement(sql), parameters))

    async def copy_records(self, table: str, columns: Sequence[str], records: Iterable[Sequence[object]]) -> None:
        """Bulk-insert `records` into `columns` of `table` with COPY."""
        if rows := list(records):
            await (await self.get_driver_connection()).copy_records_to_table(table, records=rows, columns=columns)

    async def get_driver_connection(self) -> Any:
        """Return the underlying asyncpg connection.

        Do not use it for the first statement: SQLAlchemy sends BEGIN only before a statement of its own.
        """
        return (await self.connection.get_raw_connection()).driver_connection


class Database:
    """A pool of connections to one Postgres database."""

    def __init__(self, url: str) -> None:
        suppress_lost_connection_logs()
        self.url = url
        self._engine = create_database_engine(url)
        event.listen(self._engine.sync_engine, "connect", lambda connection, _: connection.run_async(_init_connection))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Yield a transaction that commits on success and rolls back on an exception.

        Raise DatabaseUnavailableError for a connection failure or another operational error.
        """
        try:
            connection = await self._engine.connect()
        except (OSError, *_DRIVER_ERRORS) as error:
            raise DatabaseUnavailableError(f"Cannot connect to the database: {get_error_summary(error)}") from None
        try:
            async with connection.begin():
                try:
                    yield Transaction(connection)
                except asyncio.CancelledError:
                    # A failed rollback would mask the CancelledError, and the task would keep running.
                    await connection.invalidate()
                    raise
        except _DRIVER_ERRORS as error:
            if _is_operational_error(error):
                raise DatabaseUnavailableError(f"The database failed: {get_error_summary(error)}") from None
            raise
        finally:
            await connection.close()

    async def close(self) -> None:
        """Close the pooled connections. The next transaction opens a new one."""
        await self._engine.dispose()


async def _init_connection(driver: Any) -> None:
    """Register the termination listener and the pgvector codecs on a new asyncpg connection."""
    # On connection loss asyncpg does not wake a COPY that is blocked on a full send buffer, so it would hang.
    # The protocol is read now, because an aborted connection has dropped it by the time the listener runs.
    protocol = driver._protocol
    driver.add_termination_listener(lambda _: protocol.resume_writing())
    await register_codecs(driver)


def _is_operational_error(error: BaseException) -> bool:
    """Return whether `error` is a connection or server failure, as opposed to an error in the statement."""
    sqlstate = getattr(getattr(error, "orig", error), "sqlstate", None) or ""
    # asyncpg reports this between the server's termination message and the closing of the socket.
    is_terminating = not sqlstate and "another operation" in get_error_summary(error)
    return sqlstate.startswith(_OPERATIONAL_STATES) or is_terminating or getattr(error, "connection_invalidated", False)


def get_error_summary(error: BaseException) -> str:
    """Return the first line of the driver's error message. Later lines may contain the failing row's values."""
    while isinstance(error, DBAPIError) and error.orig:
        error = error.orig.__cause__ or error.orig
    return str(error).partition("\n")[0] or type(error).__name__
