"""Connects to Telegram, builds the BotContext, and runs the bot's loops until cancelled."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from aiogram.exceptions import TelegramNotFound, TelegramUnauthorizedError
from aiogram.utils.token import TokenValidationError

from backscroll.answering.pipeline import Answerer
from backscroll.bot.context import BotContext
from backscroll.bot.errors import format_error
from backscroll.bot.ownership import print_claim_link
from backscroll.bot.sources.lookup import TelegramLookup
from backscroll.bot.tasks.cluster import ClusterMembership, LeaseExpiredError
from backscroll.bot.tasks.document_jobs import index_pending_attachments, refresh_due_documents
from backscroll.bot.tasks.scheduler import run_periodically, run_scheduler
from backscroll.bot.tasks.worker import TaskWorker
from backscroll.bot.telegram.client import API_ERRORS, TelegramClient, call_with_retry
from backscroll.bot.telegram.models import BotUser
from backscroll.bot.telegram.rate_limit import SendRateLimiter
from backscroll.bot.ui.menu import set_command_menus, set_menu_button
from backscroll.bot.updates.processor import UpdateProcessor
from backscroll.bot.updates.receiver import AddRoutes, create_webhook_app, subscribe_to_updates
from backscroll.core.errors import BackscrollError
from backscroll.core.http_listener import serve_http
from backscroll.core.settings import Settings
from backscroll.ingestion.indexing.reindexing import supervise_embedding
from backscroll.ingestion.message_roles import load_bot_identity, save_bot_identity
from backscroll.providers.protocols import Embedder
from backscroll.providers.stages import AnsweringModels
from backscroll.storage.chats.groups import GroupRepository
from backscroll.storage.db.database import Database
from backscroll.storage.queue.processes import is_any_process_running

log = logging.getLogger(__name__)

LoadEmbedder = Callable[[str], Awaitable[Embedder]]

_DOCUMENT_POLL_SECONDS = 1
_STARTUP_RETRY_DELAYS = (0.5, 1, 2)


@asynccontextmanager
async def connect_telegram(token: str, api_url: str | None) -> AsyncIterator[tuple[TelegramClient, BotUser]]:
    """Yield a Telegram client and the bot's user; raise BackscrollError for a bad token or an API failure."""
    invalid_token_error = BackscrollError("Telegram does not accept BOT_TOKEN: copy it again from @BotFather.")
    try:
        telegram = TelegramClient(token, api_url)
    except TokenValidationError:
        raise invalid_token_error from None
    try:
        yield telegram, await call_with_retry(telegram.get_me, _STARTUP_RETRY_DELAYS)
    except TelegramUnauthorizedError, TelegramNotFound:
        raise invalid_token_error from None
    except API_ERRORS as error:
        raise BackscrollError(f"Cannot start: {format_error(error)}.") from None
    finally:
        await telegram.close()


def build_context(
    settings: Settings,
    telegram: TelegramClient,
    bot_user: BotUser,
    database: Database,
    models: AnsweringModels,
    *,
    receives_updates: bool,
) -> BotContext:
    """Return the BotContext, and attach a rate limiter to `telegram`."""
    telegram.rate_limiter = SendRateLimiter(database)
    groups, telegram_lookup = GroupRepository(settings.open_to_all), TelegramLookup(telegram, database)
    cluster = ClusterMembership(database, receives_updates=receives_updates)
    answerer = Answerer(database, models)
    return BotContext(
        settings, database, answerer, telegram, bot_user, groups, telegram_lookup, models.planner, cluster
    )


async def serve_bot(
    context: BotContext, models: AnsweringModels, load_embedder: LoadEmbedder, add_routes: AddRoutes
) -> None:
    """Set up the menus and the webhook listener, then run the loops, rejoining the cluster if the lease expires.

    Raise BackscrollError if a different bot is running on the same database.
    """
    settings, cluster = context.settings, context.cluster
    async with context.database.transaction() as tx:
        stored_bot = await load_bot_identity(tx)
        if stored_bot.id != context.bot_user.id and await is_any_process_running(tx):
            raise BackscrollError(
                f"@{stored_bot.username} is running on this database. Stop it, "
                "or give this BOT_TOKEN a database of its own."
            )
        await save_bot_identity(tx, context.identity)
    await print_claim_link(context)
    async with AsyncExitStack() as stack:
        if cluster.receives_updates:
            await set_command_menus(context.telegram)
            await set_menu_button(context.telegram, settings.public_url)
        if cluster.receives_updates and settings.public_url:
            application = create_webhook_app(context, add_routes)
            listener = serve_http(application, settings.listen_host, settings.listen_port, "LISTEN_HOST, LISTEN_PORT")
            await stack.enter_async_context(listener)
        while not cluster.is_stopping:
            async with cluster.join():
                with suppress(LeaseExpiredError):
                    await _run_loops(context, models, load_embedder)
            log.warning("Lease expired and other processes took over this one's work; rejoining the cluster.")


async def _run_loops(context: BotContext, models: AnsweringModels, load_embedder: LoadEmbedder) -> None:
    """Run all the background loops; re-raise the first error of any of them."""
    database, cluster = context.database, context.cluster
    role_suffix = (
        ""
        if cluster.is_receiver_leader()
        else f", and another process receives updates (processes: {cluster.process_count})"
    )
    log.info("@%s has started%s.", context.bot_user.username, role_suffix)
    loops = [
        cluster.watch_lease(),
        cluster.run_while(cluster.is_receiver_leader, partial(subscribe_to_updates, context)),
        cluster.run_while(cluster.is_leader, partial(run_scheduler, context)),
        UpdateProcessor(context).run(),
        TaskWorker(context).run(),
        supervise_embedding(database, models.embedder, load_embedder, partial(_switch_embedder, context, models)),
        run_periodically(
            partial(index_pending_attachments, context), _DOCUMENT_POLL_SECONDS, "Reading links and files"
        ),
        run_periodically(partial(refresh_due_documents, context), _DOCUMENT_POLL_SECONDS, "Refreshing documents"),
    ]
    try:
        async with asyncio.TaskGroup() as task_group:
            for loop in loops:
                task_group.create_task(loop)
    except ExceptionGroup as exception_group:
        cause: Exception = exception_group
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        raise cause from None


def _switch_embedder(context: BotContext, models: AnsweringModels, embedder: Embedder) -> None:
    """Replace the answerer with one that uses `embedder`.

    A question in progress keeps its answerer, so it never mixes two embedding models.
    """
    context.answerer = Answerer(context.database, replace(models, embedder=embedder))
    log.info("Embedding with %s from now on.", embedder.name)
