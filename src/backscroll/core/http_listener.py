"""Runs an aiohttp application on a TCP port."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from backscroll.core.errors import BackscrollError

_SHUTDOWN_TIMEOUT_SECONDS = 3


@asynccontextmanager
async def serve_http(application: web.Application, host: str, port: int, setting_names: str) -> AsyncIterator[int]:
    """Serve `application` at `host`:`port` within the context, and yield the bound port.

    Raise BackscrollError, citing `setting_names`, if the address cannot be bound.
    """
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, OverflowError) as error:
            raise BackscrollError(f"Cannot listen at {host}:{port} ({setting_names}): {error}") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
