"""Connects to the configured database."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from backscroll.core.directories import get_home_directory
from backscroll.core.settings import Settings
from backscroll.storage.db.database import Database
from backscroll.storage.embedded.lifecycle import run_embedded_postgres

SCHEMA_OUTDATED_MESSAGE = "The tables at DATABASE_URL are missing or out of date: run `backscroll migrate`."


@asynccontextmanager
async def connect_database(
    settings: Settings, name: str = "backscroll", *, create: bool = True
) -> AsyncIterator[Database]:
    """Yield the database at DATABASE_URL, or else the embedded one called `name`, without migrating it."""
    async with AsyncExitStack() as stack:
        if settings.database_url:
            url = settings.database_url.get_secret_value()
        else:
            url = await stack.enter_async_context(
                run_embedded_postgres(get_home_directory(settings), name, create=create)
            )
        database = Database(url)
        stack.push_async_callback(database.close)
        yield database
