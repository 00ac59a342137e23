"""Recrawls the URL documents that are due for a refresh."""

from collections.abc import Awaitable, Callable

from backscroll.core.models.records import ChatKey
from backscroll.ingestion.documents.budget import DocumentBudget
from backscroll.ingestion.documents.crawler import crawl_site
from backscroll.ingestion.documents.fetcher import UrlFetcher
from backscroll.ingestion.documents.library import REFRESH_INTERVAL, preview_changes, save_document
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.sections import UnreadableDocumentError
from backscroll.ingestion.documents.urls import Networks, parse_web_url
from backscroll.storage.db.database import Database
from backscroll.storage.documents import claim_due_document, record_refresh_failure


async def refresh_documents(
    database: Database,
    allowed_networks: Networks,
    should_refresh: Callable[[ChatKey], Awaitable[bool]],
    budget: DocumentBudget,
) -> None:
    """Recrawl and save each due document of the chats that pass `should_refresh`, while `budget` has tokens.

    If a site fails, the failure is recorded and its stored chunks are kept.
    """
    while await budget.get_remaining_tokens():
        async with database.transaction() as tx:
            if not (due := await claim_due_document(tx, REFRESH_INTERVAL)):
                return
        chat_key, document = due
        if not await should_refresh(chat_key):
            continue
        start_url, max_pages = parse_web_url(document.name), document.max_pages or 1
        try:
            async with UrlFetcher(allowed_networks) as fetcher, SandboxedParser() as parser:
                crawl_result = await crawl_site(fetcher, parser, start_url, max_pages)
            parsed = crawl_result.to_document(start_url, max_pages)
            if (await preview_changes(database, chat_key, parsed)).token_count > await budget.get_remaining_tokens():
                raise UnreadableDocumentError("has changed by more than the day's token budget had room for")
            diff = await save_document(database, chat_key, parsed, expected_document_id=document.id)
            await budget.record_usage(chat_key, diff.token_count)
        except UnreadableDocumentError as error:
            async with database.transaction() as tx:
                await record_refresh_failure(tx, chat_key, document.id, str(error))
