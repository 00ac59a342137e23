"""Receives updates by long polling or webhook, and acknowledges each only after it is stored."""

import hmac
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

from aiogram import methods
from aiogram.exceptions import TelegramConflictError, TelegramUnauthorizedError
from aiohttp import web
from tenacity import wait_exponential

from backscroll.bot.context import BotContext
from backscroll.bot.errors import format_error
from backscroll.bot.telegram.client import TRANSIENT_API_ERRORS
from backscroll.bot.telegram.models import TelegramUpdate, extract_chat_id
from backscroll.bot.telegram.retry import create_retrying, get_error
from backscroll.core.errors import BackscrollError
from backscroll.core.metrics import UPDATES
from backscroll.storage.queue.inbox import store_updates

log = logging.getLogger(__name__)

AddRoutes = Callable[[web.Application, BotContext], None]
"""Adds the Mini App's routes to the webhook's application."""

WEBHOOK_PATH = "/telegram"
_ALLOWED_UPDATES = list(TelegramUpdate.model_fields)
_POLL_TIMEOUT_SECONDS = 25
_BACKOFF = wait_exponential(multiplier=0.5, max=30)
_MAX_UPDATE_BYTES = 4 * 2**20


async def subscribe_to_updates(context: BotContext) -> None:
    """Register the webhook if PUBLIC_URL is set; else poll until cancelled. Run in one process at a time."""
    if not (public_url := context.settings.public_url):
        await _poll_updates(context)
        return
    url, secret = public_url.rstrip("/") + WEBHOOK_PATH, context.telegram.webhook_secret
    # max_connections=1 keeps updates in order, so a join arrives before the messages that follow it.
    await _call_until_success(
        context, methods.SetWebhook(url=url, secret_token=secret, allowed_updates=_ALLOWED_UPDATES, max_connections=1)
    )
    log.info("@%s is listening at %s.", context.bot_user.username, url)


async def _call_until_success(context: BotContext, method: methods.TelegramMethod[bool]) -> None:
    """Call `method`, retrying transient errors indefinitely with exponential backoff."""
    async for attempt in create_retrying(TRANSIENT_API_ERRORS, _BACKOFF, on_retry=_log_failure):
        with attempt:
            await context.telegram.call(method)


async def _poll_updates(context: BotContext) -> None:
    """Long-poll and store updates until cancelled; raise BackscrollError if BOT_TOKEN is revoked."""
    await _call_until_success(context, methods.DeleteWebhook())
    log.info("@%s is listening.", context.bot_user.username)
    offset = None
    try:
        while True:
            offset = await _poll_until_success(context, offset)
    except TelegramUnauthorizedError:
        raise BackscrollError("Telegram no longer accepts BOT_TOKEN: get a new one from @BotFather.") from None


async def _poll_until_success(context: BotContext, offset: int | None) -> int | None:
    """Fetch and store the updates from `offset`, retrying every error but a revoked token; return the next offset."""
    get_updates = methods.GetUpdates(offset=offset, timeout=_POLL_TIMEOUT_SECONDS, allowed_updates=_ALLOWED_UPDATES)
    async for attempt in create_retrying(
        (Exception,),
        _BACKOFF,
        stop=lambda state: isinstance(get_error(state), TelegramUnauthorizedError),
        on_retry=_log_failure,
    ):
        with attempt:
            updates = await context.telegram.call(get_updates, timeout_seconds=_POLL_TIMEOUT_SECONDS + 10)
            await _enqueue_updates(context, updates)
            # An offset is used only once: after an idle week the ids restart, perhaps below it.
            next_offset: int | None = updates[-1]["update_id"] + 1 if updates else None
    return next_offset


def _log_failure(error: BaseException, _delay_seconds: float) -> None:
    """Log why updates cannot be received."""
    conflict_hint = "another program is using this BOT_TOKEN; stop one of the two"
    log.warning("No updates: %s.", conflict_hint if isinstance(error, TelegramConflictError) else format_error(error))


def create_webhook_app(context: BotContext, add_routes: AddRoutes) -> web.Application:
    """Return the application that authenticates and stores webhook updates, with the routes of `add_routes`."""
    secret = context.telegram.webhook_secret

    async def handle_update(request: web.Request) -> web.Response:
        provided_secret = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "")
        if not hmac.compare_digest(provided_secret.encode(errors="replace"), secret.encode()):
            raise web.HTTPForbidden
        try:
            update = dict(json.loads(await request.read()))
        except ValueError, TypeError, RecursionError:
            raise web.HTTPBadRequest from None
        try:
            await _enqueue_updates(context, [update])
        except Exception as error:
            log.warning("Failed to store an update; Telegram will redeliver it: %s", format_error(error))
            raise web.HTTPServiceUnavailable from None
        return web.Response()

    application = web.Application(client_max_size=_MAX_UPDATE_BYTES)
    application.router.add_post(WEBHOOK_PATH, handle_update)
    add_routes(application, context)
    return application


async def _enqueue_updates(context: BotContext, updates: Sequence[dict[str, Any]]) -> None:
    """Store `updates` in the inbox and wake the update processor."""
    if updates:
        async with context.database.transaction() as tx:
            await store_updates(tx, [(extract_chat_id(update), json.dumps(update)) for update in updates])
        UPDATES.record("received", amount=len(updates))
        context.updates_available.set()
