"""Adds a document for an admin, within what the operator pays a hosted embedding model."""

from backscroll.core.models.records import ChatKey
from backscroll.ingestion.documents.budget import DocumentBudget
from backscroll.ingestion.documents.library import DocumentDiff, ParsedDocument, preview_changes, save_document
from backscroll.ingestion.indexing.embedding import find_hosted_model
from backscroll.usecases.context import UseCaseContext

MAX_PAID_TOKENS = 200_000
"""The most that an admin may send to a hosted embedding model per document. Owners have no limit."""


class DocumentTooCostlyError(Exception):
    """Embedding a document would exceed MAX_PAID_TOKENS, or else what remains of today's budget."""

    def __init__(self, token_count: int) -> None:
        super().__init__()
        self.token_count = token_count


async def add_document(
    context: UseCaseContext, chat_key: ChatKey, document: ParsedDocument, *, is_owner: bool
) -> DocumentDiff:
    """Save `document` and return what changed. Unless `is_owner`, charge it, or raise DocumentTooCostlyError."""
    database, budget = context.database, DocumentBudget(context.database, context.settings.daily_token_budget)
    if not is_owner and await find_hosted_model(database):
        token_count = (await preview_changes(database, chat_key, document)).token_count
        if token_count > min(MAX_PAID_TOKENS, await budget.get_remaining_tokens()):
            raise DocumentTooCostlyError(token_count)
    changes = await save_document(database, chat_key, document)
    if not is_owner:
        await budget.record_usage(chat_key, changes.token_count)
    return changes
