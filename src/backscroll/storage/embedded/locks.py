"""File locks for the embedded Postgres. The OS releases them when their last holder dies, so none goes stale."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

POLL_INTERVAL_SECONDS = 0.01


def try_lock_file(file: IO[bytes], *, shared: bool = False) -> bool:
    """Try to lock `file` without blocking, and return whether the lock was acquired."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    """Return whether any process holds a lock on `path`."""
    with path.open("ab") as file:
        return not try_lock_file(file)


@asynccontextmanager
async def lock_file(path: Path, *, shared: bool = False) -> AsyncIterator[IO[bytes]]:
    """Wait for a lock on `path`, and yield the open file.

    A child process that inherits the file keeps holding the lock after the block ends.
    """
    with path.open("ab") as file:
        while not try_lock_file(file, shared=shared):
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        yield file
