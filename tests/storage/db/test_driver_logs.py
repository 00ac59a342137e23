"""What the database libraries may log when a connection is lost."""

import asyncio
import gc

import asyncpg
import pytest


@pytest.mark.parametrize(("error", "is_logged"), [(asyncpg.ConnectionDoesNotExistError(), False), (ValueError(), True)])
async def test_only_the_unawaited_future_of_a_lost_connection_is_not_logged(database, caplog, error, is_logged):
    asyncio.get_running_loop().create_future().set_exception(error)
    gc.collect()
    assert ("never retrieved" in caplog.text) == is_logged


async def test_a_failure_to_close_a_connection_is_not_logged(database, caplog, monkeypatch):
    async def fail_to_close(connection, **_):
        closed.append(connection)
        connection.terminate()
        raise BrokenPipeError

    closed = []
    async with database.transaction() as tx:
        await tx.execute("SELECT 1")
    with monkeypatch.context() as patch:
        patch.setattr(asyncpg.Connection, "close", fail_to_close)
        await database.close()
    assert closed and "BrokenPipeError" not in caplog.text
