"""Background jobs for documents: indexing posted links and files, and refreshing URLs."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path

from aiohttp import ClientError

from backscroll.bot.context import BotContext
from backscroll.bot.telegram.client import API_ERRORS, TelegramClient
from backscroll.core.models.records import ChatKey
from backscroll.ingestion.documents.attachment_reader import AttachmentProcessor
from backscroll.ingestion.documents.budget import DocumentBudget
from backscroll.ingestion.documents.fetcher import TransientFetchError, UrlFetcher
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.refresh import refresh_documents
from backscroll.storage.attachments import list_chats_with_due_attachments

_MAX_CONCURRENT_CHATS = 4


async def download_file(telegram: TelegramClient, file_id: str) -> bytes:
    """Return the content of a Telegram file; raise TransientFetchError if the download fails."""
    with tempfile.TemporaryDirectory() as directory:
        try:
            await telegram.download_file(file_id, path := Path(directory, "file"))
        except (*API_ERRORS, ClientError, TimeoutError):
            raise TransientFetchError("was not handed over by Telegram") from None
        return await asyncio.to_thread(path.read_bytes)


async def index_pending_attachments(context: BotContext) -> None:
    """Index posted links and files, round-robin across chats, until none is pending."""
    async with UrlFetcher(context.settings.fetchable_networks) as fetcher, SandboxedParser() as parser:
        processor = AttachmentProcessor(
            context.database, fetcher, parser, partial(download_file, context.telegram), _create_token_budget(context)
        )
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_CHATS)

        async def index_next_attachment(chat_key: ChatKey) -> bool:
            async with semaphore:
                return await _is_served(context, chat_key) and await processor.process_next(chat_key)

        while True:
            async with context.database.transaction() as tx:
                chat_keys = await list_chats_with_due_attachments(tx)
            results = await asyncio.gather(*map(index_next_attachment, chat_keys), return_exceptions=True)
            for error in (result for result in results if isinstance(result, BaseException)):
                raise error
            if not any(results):
                return


async def refresh_due_documents(context: BotContext) -> None:
    """Re-fetch the URL documents that are due, except those of groups that the bot does not serve."""

    async def is_refreshable(chat_key: ChatKey) -> bool:
        group = await context.find_group_by_key(chat_key)
        return group is None or group.is_served

    await refresh_documents(
        context.database, context.settings.fetchable_networks, is_refreshable, _create_token_budget(context)
    )


def _create_token_budget(context: BotContext) -> DocumentBudget:
    """Return the daily token budget from the settings."""
    return DocumentBudget(context.database, context.settings.daily_token_budget)


async def _is_served(context: BotContext, chat_key: ChatKey) -> bool:
    """Return whether `chat_key` is a group that the bot serves."""
    group = await context.find_group_by_key(chat_key)
    return group is not None and group.is_served
