"""Embeds the passages that are pending embedding, newest first."""

import asyncio
import random
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from backscroll.core.models.records import ChatKey
from backscroll.ingestion.indexing.ann_index import update_vector_indexes
from backscroll.ingestion.indexing.retry import log_retry, retry_with_backoff
from backscroll.providers.protocols import Embedder, is_hosted
from backscroll.storage.chats.chats import AdvisoryLock, try_advisory_lock
from backscroll.storage.db.database import Database
from backscroll.storage.index import vectors
from backscroll.storage.index.model_migration import get_target_model

# A burst usually stops growing within this time, and embedding it earlier would be wasted.
_DEBOUNCE_DELAY = timedelta(seconds=20)
_POLL_INTERVAL_SECONDS = 2
_MAX_FAILURES_PER_PASS = 3
_MAX_RETRY_DELAY_SECONDS = 60
_MAX_TIMESTAMP = datetime.max.replace(tzinfo=UTC) - timedelta(days=1)


def estimate_token_count(byte_count: int) -> int:
    """Return the approximate number of tokens in a text of `byte_count` bytes."""
    return -(-byte_count // 4)


async def find_hosted_model(database: Database, active_model: str | None = None) -> str | None:
    """Return the target or active embedding model if it is hosted, and so billed; else None.

    `active_model` overrides the stored active model, for one that is not yet adopted.
    """
    async with database.transaction() as tx:
        models = (await get_target_model(tx), active_model or await vectors.get_active_model(tx))
    return next((model for model in models if model and is_hosted(model)), None)


async def embed_batch(database: Database, embedder: Embedder, chat_key: ChatKey, sent_before: datetime) -> int:
    """Embed one batch of the newest pending passages sent before `sent_before`, and return its size.

    Return 0 if another process holds the chat's embedding lock, so that no passage is billed twice.
    """
    async with database.transaction() as tx:
        if not await try_advisory_lock(tx, AdvisoryLock.EMBEDDER, chat_key):
            return 0
        if passages := await vectors.list_pending_passages(tx, chat_key, sent_before, embedder.batch_size):
            embeddings = await embedder.embed_passages([passage.text for passage in passages])
            await vectors.store_vectors(tx, chat_key, embedder.name, passages, embeddings)
        return len(passages)


async def embed_all_pending(
    database: Database,
    embedder: Embedder,
    chat_keys: Sequence[ChatKey],
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Embed until no passage of `chat_keys` is pending, then update the vector indexes.

    Passages that another process embeds count as progress too.
    """
    total_count = 0
    while True:
        async with database.transaction() as tx:
            pending_count = await vectors.count_pending_passages(tx, chat_keys)
        if not pending_count:
            return await update_vector_indexes(database)
        total_count, previous_count = max(total_count, pending_count), pending_count
        on_progress(1 - pending_count / total_count)
        for chat_key in chat_keys:
            while embedded_count := await embed_batch(database, embedder, chat_key, _MAX_TIMESTAMP):
                pending_count -= embedded_count
                on_progress(1 - pending_count / total_count)
        if pending_count == previous_count:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)


async def run_embedding_loop(database: Database, embedder: Embedder) -> None:
    """Embed pending passages until cancelled, retrying failures with exponential backoff."""
    while True:
        async for attempt in retry_with_backoff("Embedding", 2 * _POLL_INTERVAL_SECONDS, _MAX_RETRY_DELAY_SECONDS):
            with attempt:
                await _run_embedding_pass(database, embedder)


async def _run_embedding_pass(database: Database, embedder: Embedder) -> None:
    """Embed one batch per chat, so that a large import does not starve other chats; then sleep if idle or failing.

    Raise the first failure only if nothing was embedded, so that one failing chat does not back off the others.
    """
    sent_before, embedded_count, failures = datetime.now(UTC) - _DEBOUNCE_DELAY, 0, list[Exception]()
    async with database.transaction() as tx:
        chat_keys = await vectors.list_chats_pending_embedding(tx, sent_before)
    # Shuffled, so that a chat whose passages always fail cannot block the others permanently.
    for chat_key in random.sample(chat_keys, len(chat_keys)):
        try:
            embedded_count += await embed_batch(database, embedder, chat_key, sent_before)
        except Exception as error:
            failures.append(error)
            if len(failures) == _MAX_FAILURES_PER_PASS:
                break
    if failures and not embedded_count:
        raise failures[0]
    if failures:
        log_retry("Embedding", _POLL_INTERVAL_SECONDS, failures[0])
    if failures or not embedded_count:
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
