"""Errors raised by a transaction when its connection is lost."""

import asyncio

import pytest

from backscroll.storage.db.database import DatabaseUnavailableError
from tests.chat_builders import fetch_rows


async def terminate_backend(database, backend_pid):
    """Terminate the Postgres backend `backend_pid` and wait for it to exit."""
    async with database.transaction() as tx:
        await tx.execute("SELECT pg_terminate_backend(:backend, 60000)", backend=backend_pid)


async def test_lost_connection_raises_database_unavailable(database):
    with pytest.raises(DatabaseUnavailableError):
        async with database.transaction() as tx:
            await terminate_backend(database, await tx.fetch_value("SELECT pg_backend_pid()"))
            await tx.copy_records("topics", ["chat", "id", "title"], [(1, 1, "Help")])


async def test_a_task_that_is_cancelled_after_losing_its_connection_stays_cancelled(database):
    """Otherwise a loop that retries on outages would also ignore SIGTERM."""
    backend_pid = asyncio.Future()

    async def hold_transaction():
        async with database.transaction() as tx:
            backend_pid.set_result(await tx.fetch_value("SELECT pg_backend_pid()"))
            await asyncio.Future()

    task = asyncio.create_task(hold_transaction())
    await terminate_backend(database, await backend_pid)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def test_large_copy_fails_when_its_connection_is_lost(database):
    """The first row takes 60 s, so the server stops reading and the client blocks while sending."""
    backend_pid = asyncio.Future()

    async def run_slow_copy():
        async with database.transaction() as tx:
            await tx.execute("CREATE TEMP TABLE slow (text text CHECK (pg_sleep(60) IS NOT NULL))")
            backend_pid.set_result(await tx.fetch_value("SELECT pg_backend_pid()"))
            await tx.copy_records("slow", ["text"], [("compost " * 1000,)] * 2000)

    task, sleeping_backend_sql = (
        asyncio.create_task(run_slow_copy()),
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND pid = :pid",
    )
    async with asyncio.timeout(30):
        while not await fetch_rows(database, sleeping_backend_sql, pid=await backend_pid):
            await asyncio.sleep(0.01)
        await terminate_backend(database, await backend_pid)
        with pytest.raises(DatabaseUnavailableError):
            await task
