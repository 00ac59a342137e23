"""Limits the tokens that documents and attachments send to a hosted embedding model per day."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from backscroll.core.models.documents import Chunk
from backscroll.core.models.records import ChatKey
from backscroll.ingestion.indexing.embedding import estimate_token_count, find_hosted_model
from backscroll.storage.db.database import Database
from backscroll.storage.usage import get_tokens_used_today, record_usage

_DOCUMENT_BUDGET_FRACTION = 0.5
"""The remainder is reserved for answers, which any member could otherwise starve by posting long files."""


@dataclass(frozen=True, slots=True)
class DocumentBudget:
    """The part of the daily token budget that is available for embedding documents and attachments."""

    database: Database
    daily_tokens: int

    async def get_remaining_tokens(self) -> float:
        """Return the tokens still available today; infinity with a local embedding model."""
        if not await find_hosted_model(self.database):
            return math.inf
        async with self.database.transaction() as tx:
            return max(0, _DOCUMENT_BUDGET_FRACTION * self.daily_tokens - await get_tokens_used_today(tx))

    async def record_usage(self, chat_key: ChatKey, token_count: int) -> None:
        """Record `token_count` as the chat's usage if the embedding model is hosted."""
        if token_count and await find_hosted_model(self.database):
            async with self.database.transaction() as tx:
                await record_usage(tx, chat_key, token_count, requests=0)


def estimate_chunk_tokens(chunks: Iterable[Chunk]) -> int:
    """Return the approximate number of tokens needed to embed `chunks`."""
    return estimate_token_count(sum(len(chunk.text.encode()) for chunk in chunks))
