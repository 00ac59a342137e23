"""Heartbeats and leases of the bot's processes. Uses no session state, so it also works behind a pooler."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Engine, event
from sqlalchemy.ext.asyncio import AsyncConnection

from backscroll.storage.db.database import Database, Transaction

LEASE_SECONDS = 15
"""A process's lease expires after this long without a heartbeat: it is frozen or disconnected."""
_DISCONNECTED_LEASE_SECONDS = 3
"""The shorter lease of a process whose connection has also closed, as when it is killed."""
_RECONNECT_GRACE_SECONDS = 5
_APPLICATION_NAME = f"backscroll-{secrets.token_hex(6)}"


@dataclass(frozen=True, slots=True)
class ProcessInfo:
    """A running process of the bot."""

    id: int
    receives_updates: bool
    """Whether it receives updates from Telegram."""
    is_stopping: bool


def set_application_name() -> None:
    """Give all of this process's connections a unique application_name. Call it before the first one opens.

    Other processes use the name to terminate a frozen process's connections, which releases its locks.
    """

    @event.listens_for(Engine, "do_connect")
    def add_application_name(_dialect: object, _record: object, _arguments: object, options: dict[str, Any]) -> None:
        options["server_settings"] = options.get("server_settings", {}) | {"application_name": _APPLICATION_NAME}


async def is_process_running(tx: Transaction, process_id: int) -> bool:
    """Return whether `process_id` is still registered."""
    return bool(await tx.fetch_value("SELECT EXISTS (SELECT FROM processes WHERE id = :id)", id=process_id))


async def is_any_process_running(tx: Transaction) -> bool:
    """Return whether any process has sent a heartbeat within LEASE_SECONDS."""
    return bool(
        await tx.fetch_value(f"SELECT max(seen_at) > now() - interval '{LEASE_SECONDS} seconds' FROM processes")
    )


class ProcessLease:
    """Maintains this process's row in `processes`.

    It uses a dedicated connection, because all pooled ones may be blocked by a frozen process. Each statement
    autocommits, so that freezing here blocks nobody.
    """

    def __init__(self, database: Database, *, receives_updates: bool) -> None:
        self.id = secrets.randbits(63)
        self._database, self._receives_updates = database, receives_updates
        self._connection: AsyncConnection | None = None
        self._grace_deadline = 0.0

    async def register_process(self) -> None:
        """Insert this process's row, unless it exists."""
        sql = """
            INSERT INTO processes (id, name, receives, backend) VALUES (:id, :name, :receives, pg_backend_pid())
            ON CONFLICT DO NOTHING
        """
        await (await self._get_session()).execute(
            sql, id=self.id, name=_APPLICATION_NAME, receives=self._receives_updates
        )

    async def send_heartbeat(self, *, is_stopping: bool) -> Sequence[ProcessInfo]:
        """Renew this lease, evict expired processes, and return the running ones, oldest first.

        This process is missing from the result if its own lease has expired.
        """
        session = await self._get_session()
        sql = "UPDATE processes SET seen_at = now(), backend = pg_backend_pid(), stopping = :stopping WHERE id = :id"
        if await session.execute(sql, id=self.id, stopping=is_stopping) and time.monotonic() > self._grace_deadline:
            await self._evict_expired_processes(session)
        rows = await session.fetch_rows("SELECT id, receives, stopping FROM processes ORDER BY joined_at, id")
        return [ProcessInfo(row.id, receives_updates=row.receives, is_stopping=row.stopping) for row in rows]

    async def deregister_process(self) -> None:
        """Delete this process's row."""
        await (await self._get_session()).execute("DELETE FROM processes WHERE id = :id", id=self.id)

    async def close_connection(self) -> None:
        """Discard the dedicated connection. The next statement opens a new one."""
        if connection := self._connection:
            self._connection = None
            await connection.invalidate()
            await connection.close()

    async def _get_session(self) -> Transaction:
        """Return the dedicated autocommit connection as a Transaction, connecting if necessary."""
        if not self._connection:
            async with self._database.transaction() as tx:
                engine = tx.connection.engine
            self._connection = await engine.connect()
            await self._connection.execution_options(isolation_level="AUTOCOMMIT")
            # After a database outage every process has missed heartbeats, so eviction waits for a grace period.
            self._grace_deadline = time.monotonic() + (_RECONNECT_GRACE_SECONDS if self._grace_deadline else 0)
        return Transaction(self._connection)

    async def _evict_expired_processes(self, session: Transaction) -> None:
        """Delete the other processes whose lease has expired, and terminate their connections."""
        await session.execute(
            f"""
            WITH evicted AS (
                DELETE FROM processes WHERE id <> :id AND (
                    seen_at < now() - interval '{LEASE_SECONDS} seconds'
                    OR seen_at < now() - interval '{_DISCONNECTED_LEASE_SECONDS} seconds'
                        AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = backend)
                ) RETURNING name
            )
            SELECT pg_terminate_backend(pid) FROM evicted JOIN pg_stat_activity ON application_name = name
            WHERE name <> :name AND datname = current_database() AND usename = current_user
            """,
            id=self.id,
            name=_APPLICATION_NAME,
        )
