"""`backscroll run`. It imports lazily, so that settings are checked and SIGTERM is handled before aiogram loads."""

import asyncio
import contextlib
import logging
import signal
import sys

lazy from aiohttp.web import Application

from backscroll.cli.log_setup import configure_logging
from backscroll.cli.memory_tuning import trim_memory_periodically
from backscroll.core.errors import BackscrollError
from backscroll.core.settings import Settings, load_settings
lazy from backscroll.bot.app import build_context, connect_telegram, serve_bot
lazy from backscroll.bot.context import BotContext
lazy from backscroll.bot.mini_app import BotTelegramGateway
lazy from backscroll.bot.monitoring import Monitor
lazy from backscroll.cli.wiring import open_services
lazy from backscroll.core.http_listener import serve_http
lazy from backscroll.core.masking.formats import load_scanner
lazy from backscroll.storage.queue.processes import set_application_name
lazy from backscroll.web.context import WebContext
lazy from backscroll.web.server import add_routes

log = logging.getLogger(__name__)


def run_bot(*, worker_only: bool = False) -> None:
    """Validate the settings and run the bot until it is stopped. With `worker_only` it receives no updates."""
    settings = load_settings()
    if not settings.bot_token:
        raise BackscrollError(
            "BOT_TOKEN is not set. Send /newbot to @BotFather in Telegram, and put the token that it gives you in "
            "the environment or in .env."
        )
    if settings.public_url and not settings.public_url.startswith("https://"):
        raise BackscrollError("PUBLIC_URL must start with https://, or be unset for the bot to poll.")
    configure_logging(settings)
    try:
        with contextlib.suppress(asyncio.CancelledError, KeyboardInterrupt):
            asyncio.run(_run_until_stopped(settings, settings.bot_token.get_secret_value(), worker_only))
    except (BackscrollError, OSError) as error:
        log.error("%s", error)
        sys.exit(1)
    except Exception:
        # Python's own report would print the error's text, which may quote a message.
        log.exception("The bot failed.")
        sys.exit(1)
    log.info("Stopped.")


async def _run_until_stopped(settings: Settings, token: str, worker_only: bool) -> None:
    """Start the metrics listener, connect to Telegram and the database, and serve the bot until cancelled."""
    main_task = asyncio.current_task()
    assert main_task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main_task.cancel)

    set_application_name()
    monitor = Monitor()
    async with contextlib.AsyncExitStack() as stack:
        if settings.metrics_port:
            application, host, port = monitor.create_application(), settings.metrics_host, settings.metrics_port
            await stack.enter_async_context(serve_http(application, host, port, "METRICS_HOST, METRICS_PORT"))
        # Telegram first, so that a wrong token is reported before anything is downloaded.
        telegram, bot_user = await stack.enter_async_context(connect_telegram(token, settings.telegram_api_url))
        services = await stack.enter_async_context(open_services(settings))
        log.info("%s", services.notice)
        # Loading it for the first long token in a message would block the event loop.
        await asyncio.to_thread(load_scanner)
        monitor.context = context = build_context(
            settings, telegram, bot_user, services.database, services.models, receives_updates=not worker_only
        )
        stack.callback(asyncio.create_task(trim_memory_periodically()).cancel)
        await serve_bot(context, services.models, services.load_embedder, _add_mini_app_routes)


def _add_mini_app_routes(application: Application, context: BotContext) -> None:
    """Add the web app's routes to `application`, sharing the bot's answerer and concurrency limit."""
    add_routes(application, WebContext(context.usecases, BotTelegramGateway(context)))
