"""The embedded Postgres server. Commands share it: the first starts it and the last stops it."""

import asyncio
import logging
import re
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import asyncpg

from backscroll.core.errors import BackscrollError
from backscroll.storage.embedded.locks import POLL_INTERVAL_SECONDS, is_locked, lock_file
from backscroll.storage.embedded.server import PORT, USER, PostgresServer

log = logging.getLogger(__name__)

# A socket's whole path has about 100 bytes, and clients read commas and colons in it as separators.
_VALID_SOCKET_DIRECTORY = re.compile(r"[\w/.-]{1,85}", re.ASCII)
_MAX_START_ATTEMPTS = 5
_HEALTH_CHECK_INTERVAL_SECONDS = 1
_RETRY_DELAY_SECONDS = 10


class NoDatabaseError(BackscrollError):
    """The home directory has no database, and creating one was not requested."""

    def __init__(self, home: Path) -> None:
        super().__init__(f"There is no database in {home} yet. If you have one, set BACKSCROLL_HOME or DATABASE_URL.")


@asynccontextmanager
async def run_embedded_postgres(home: Path, database: str = "backscroll", *, create: bool = True) -> AsyncIterator[str]:
    """Start or share the server in `home`, and yield the URL of `database`, valid only inside the block.

    Raise NoDatabaseError if the database does not exist and `create` is false.
    """
    directory = home.absolute() / "postgres"
    control_lock, clients_lock = directory / "turn.lock", directory / "users.lock"
    server = PostgresServer(directory)
    if not create and not server.data_directory.exists():
        raise NoDatabaseError(home)

    async def stop_if_unused() -> None:
        # The home directory may have been deleted meanwhile, and then Postgres stops by itself.
        if directory.exists():
            async with lock_file(control_lock):
                if not is_locked(clients_lock):
                    await server.stop()

    async with AsyncExitStack() as stack:
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory.mkdir(mode=0o700, exist_ok=True)
            socket_directory = stack.enter_context(_shorten_socket_path(server.data_directory))
            async with lock_file(control_lock):
                stack.push_async_callback(stop_if_unused)
                await stack.enter_async_context(lock_file(clients_lock, shared=True))
                if not await _start_server(server, socket_directory, database, create=create):
                    raise NoDatabaseError(home)
        except (OSError, asyncpg.PostgresError) as error:
            raise BackscrollError(
                f"The embedded Postgres cannot run in {home} ({error}). "
                "Set BACKSCROLL_HOME to a writable directory with free space, or set DATABASE_URL."
            ) from None
        stack.callback(asyncio.create_task(_supervise_server(server, socket_directory, control_lock)).cancel)
        try:
            yield f"postgresql://{USER}@/{quote(database, safe='')}?host={socket_directory}&port={PORT}"
        except BackscrollError as error:
            # A server that cannot write its log just closes the connection.
            if directory.exists() and server.is_disk_full():
                raise BackscrollError(f"The disk of {home} is full: free some space and try again. {error}") from None
            raise


async def _start_server(server: PostgresServer, socket_directory: Path, database: str, *, create: bool) -> bool:
    """Start the server, retrying dropped connections, and return whether `database` exists or was created."""
    for _ in range(_MAX_START_ATTEMPTS):
        await server.start(socket_directory)
        # A server that was recently killed still accepts a connection, and then closes it.
        with suppress(ConnectionError, asyncpg.PostgresConnectionError, asyncpg.OperatorInterventionError):
            return await _ensure_database(socket_directory, database, create=create)
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
    raise server.build_error("keeps closing connections")


async def _supervise_server(server: PostgresServer, socket_directory: Path, control_lock: Path) -> None:
    """Restart the server whenever it stops.

    Return if the data directory is deleted, so that an empty database does not silently replace it.
    """
    while True:
        await asyncio.sleep(_HEALTH_CHECK_INTERVAL_SECONDS)
        if not server.data_directory.exists():
            return
        try:
            async with lock_file(control_lock):
                if not server.is_alive():
                    log.warning("The embedded Postgres has stopped. Starting it again.")
                    await server.start(socket_directory)
        except (BackscrollError, OSError) as error:
            log.warning("%s", error)
            await asyncio.sleep(_RETRY_DELAY_SECONDS)


@contextmanager
def _shorten_socket_path(directory: Path) -> Iterator[Path]:
    """Yield `directory`, or a temporary symlink to it if its path is unusable for a Unix socket."""
    if _VALID_SOCKET_DIRECTORY.fullmatch(str(directory)):
        yield directory
        return
    # Not TMPDIR, which may be just as long.
    with tempfile.TemporaryDirectory(
        prefix="backscroll-", dir="/tmp", ignore_cleanup_errors=True
    ) as temporary_directory:
        link = Path(temporary_directory, "postgres")
        link.symlink_to(directory)
        yield link


async def _ensure_database(socket_directory: Path, database: str, *, create: bool) -> bool:
    """Create `database` if it is missing and `create` is true; return whether it now exists."""
    connection = await asyncpg.connect(host=str(socket_directory), port=PORT, user=USER, database="postgres", ssl=False)
    try:
        statement = await connection.fetchval(
            "SELECT format('CREATE DATABASE %I', $1::text) "
            "WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = $1)",
            database,
        )
        if statement and create:
            await connection.execute(statement)
        return create or not statement
    finally:
        await connection.close()
