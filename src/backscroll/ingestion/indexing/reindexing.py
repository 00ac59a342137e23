"""Rebuilds derived data and migrates to another embedding model while the old index keeps serving queries."""

import asyncio
from collections.abc import Awaitable, Callable

from backscroll.core.models.records import OPERATOR, ChatKey
from backscroll.ingestion.documents.library import index_documents
from backscroll.ingestion.indexing.embedding import run_embedding_loop
from backscroll.ingestion.indexing.retry import retry_with_backoff
from backscroll.ingestion.pipeline import rebuild_passages
from backscroll.providers.protocols import Embedder
from backscroll.storage.chats.chats import AdvisoryLock, list_chats, lock_chat, try_advisory_lock
from backscroll.storage.db.database import Database
from backscroll.storage.index import model_migration as storage
from backscroll.storage.index.term_rebuild import rebuild_term_counts, recompute_terms
from backscroll.storage.index.vectors import get_active_model

_TERM_UPDATE_BATCH_SIZE = 2_000
_MAX_ID = 2**63 - 1
_MODEL_MIGRATION_LOCK_KEY = ChatKey(0)
"""Locks the model migration, so that each chat's own embedding lock stays free for the active model."""
_POLL_INTERVAL_SECONDS = 1
_MAX_RETRY_DELAY_SECONDS = 300


async def rebuild_chat(database: Database, chat_key: ChatKey, on_progress: Callable[[float], None]) -> None:
    """Rebuild a chat's passages, document passages and index terms. Unchanged passages keep their vectors."""
    await rebuild_passages(database, chat_key, lambda fraction: on_progress(0.8 * fraction))
    await index_documents(database, chat_key)
    after_id: int | None = -_MAX_ID
    while after_id is not None:
        async with database.transaction() as tx:
            await lock_chat(tx, chat_key)
            if (after_id := await recompute_terms(tx, chat_key, after_id, _TERM_UPDATE_BATCH_SIZE)) is None:
                await rebuild_term_counts(tx, chat_key)


async def migrate_embedding_model(
    database: Database, embedder: Embedder, on_progress: Callable[[float], None] = lambda fraction: None
) -> None:
    """Embed every passage with the target model of `embedder`, then make it the active model.

    Each batch is committed, so the migration can be interrupted and resumed.
    """
    async with database.transaction() as tx:
        total_count, _ = await storage.measure_unembedded(tx, embedder.name)
    done_count, previous_count = 0, -embedder.batch_size
    # Each pass covers the passages written during the previous one. The last few are embedded after the switch.
    while done_count - previous_count >= embedder.batch_size:
        previous_count = done_count
        async with database.transaction() as tx:
            chats = await list_chats(tx, OPERATOR)
        for chat in chats:
            below_id = _MAX_ID
            while passage_ids := await _embed_migration_batch(database, embedder, chat.key, below_id):
                done_count, below_id = done_count + len(passage_ids), passage_ids[-1]
                on_progress(done_count / max(done_count, total_count))
    async with database.transaction() as tx:
        await storage.activate_target_model(tx, embedder.name)
    async with database.transaction() as tx:
        await storage.delete_retired_models(tx)


async def supervise_embedding(
    database: Database,
    embedder: Embedder,
    load_embedder: Callable[[str], Awaitable[Embedder]],
    on_model_change: Callable[[Embedder], None],
) -> None:
    """Run the embedding loop until cancelled, resume any model migration, and switch to the active model.

    `on_model_change` receives the new embedder. Failures are retried with exponential backoff.
    """
    embedding_task = asyncio.create_task(run_embedding_loop(database, embedder))
    retrying = retry_with_backoff("Changing the embedding model", 2 * _POLL_INTERVAL_SECONDS, _MAX_RETRY_DELAY_SECONDS)
    try:
        while True:
            async for attempt in retrying:
                with attempt:
                    async with database.transaction() as tx:
                        active_model, target_model = await get_active_model(tx), await storage.get_target_model(tx)
                    if active_model and active_model != embedder.name:
                        on_model_change(embedder := await load_embedder(active_model))
                        embedding_task.cancel()
                        embedding_task = asyncio.create_task(run_embedding_loop(database, embedder))
                    if target_model:
                        await migrate_embedding_model(database, await load_embedder(target_model))
                    else:
                        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    finally:
        embedding_task.cancel()
        await asyncio.wait([embedding_task])


async def _embed_migration_batch(database: Database, embedder: Embedder, chat_key: ChatKey, below_id: int) -> list[int]:
    """Embed the next passages below `below_id` with the target model and return their ids.

    Return none if the chat is done or the migration has finished or been cancelled. A lock keeps two processes
    from embedding the same passages.
    """
    while True:
        async with database.transaction() as tx:
            has_lock = await try_advisory_lock(tx, AdvisoryLock.EMBEDDER, _MODEL_MIGRATION_LOCK_KEY)
            if await storage.get_target_model(tx) != embedder.name:
                return []
            if has_lock:
                if passages := await storage.list_unembedded_passages(
                    tx, chat_key, embedder.name, below_id, embedder.batch_size
                ):
                    vectors = await embedder.embed_passages([passage.text for passage in passages])
                    await lock_chat(tx, chat_key)
                    await storage.store_target_vectors(tx, chat_key, embedder.name, passages, vectors)
                return [passage.id for passage in passages]
        await asyncio.sleep(_POLL_INTERVAL_SECONDS / 10)
