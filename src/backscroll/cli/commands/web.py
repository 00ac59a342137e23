"""`backscroll web` and `backscroll mcp`."""

import asyncio
import contextlib
import secrets
import signal
from collections.abc import Coroutine, Sequence

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_notice
from backscroll.cli.wiring import create_use_case_context, open_database, open_services
from backscroll.core.models.records import Audience
from backscroll.core.settings import load_settings
from backscroll.web.context import WebContext
lazy from backscroll.web.mcp import create_mcp_server
lazy from backscroll.web.server import serve_on_loopback


def run_web_server(port: int) -> None:
    """Serve the web app on loopback `port` until SIGTERM or Ctrl-C."""
    _run_until_signal(_serve_web_app(port))


def run_mcp_server(chat_names: Sequence[str]) -> None:
    """Serve MCP over stdio for the named chats."""
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_serve_mcp(chat_names))


async def _serve_web_app(port: int) -> None:
    """Serve the web app until cancelled, after printing its URL with a new operator secret."""
    settings, secret = load_settings(), secrets.token_urlsafe(24)
    async with open_services(settings) as services:
        print_notice(services.notice)
        context = WebContext(create_use_case_context(settings, services), operator_secret=secret)
        async with serve_on_loopback(context, port) as base_url:
            # A URL fragment is not sent in request lines or Referer headers.
            print(f"{base_url}/#key={secret}", flush=True)
            print_notice("Open that link. It shows every chat to whoever has it, until you stop this with Ctrl+C.")
            await asyncio.Future()


async def _serve_mcp(chat_names: Sequence[str]) -> None:
    """Resolve `chat_names`, and serve MCP for them until the client disconnects."""
    settings = load_settings()
    async with open_database(settings) as database:
        names: Sequence[str | None] = chat_names or [None]
        chats = [await resolve_chat(database, name) for name in names]
        async with open_services(settings, database) as services:
            print_notice(services.notice)
            context = WebContext(create_use_case_context(settings, services))
            await create_mcp_server(context, Audience.from_chats(*(chat.key for chat in chats))).run_stdio_async()


def _run_until_signal(coroutine: Coroutine[None, None, None]) -> None:
    """Run `coroutine` until it ends, or until SIGTERM or Ctrl-C."""

    async def run() -> None:
        task = asyncio.create_task(coroutine)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await task

    with contextlib.suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(run())
