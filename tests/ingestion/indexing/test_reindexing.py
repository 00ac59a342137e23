"""Changing the embedding model and rebuilding the index."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from backscroll.core.errors import BackscrollError, ProviderError
from backscroll.core.models.documents import Chunk
from backscroll.ingestion.documents.library import ParsedDocument, save_document
from backscroll.ingestion.indexing.embedding import embed_all_pending
from backscroll.ingestion.indexing.reindexing import migrate_embedding_model, rebuild_chat
from backscroll.ingestion.pipeline import ingest_messages
from backscroll.maintenance.privacy.erasure import erase_message
from backscroll.storage.index.model_migration import delete_retired_models, set_target_model
from tests.chat_builders import create_chat, fetch_rows, make_message

MESSAGES = [make_message(id, ["Ana", "Ben"][id % 2], f"Bed {id} gets compost in spring") for id in range(1, 8)]
VECTOR_COUNTS_SQL = """
    SELECT name, stage, vector_dims(embedding), count(*) FROM vectors JOIN embedding_models ON key = model
    GROUP BY 1, 2, 3 ORDER BY 3
"""


class RecordingEmbedder:
    """A fake embedder that records its inputs and awaits `before_batch` before each batch."""

    batch_size = 2

    def __init__(self, dimensions, before_batch=None):
        self.name, self.dimensions = f"local:{dimensions}", dimensions
        self.embedded_texts, self.before_batch = [], before_batch

    async def embed_passages(self, texts):
        """Record `texts` and return the same unit vector for each."""
        if self.before_batch:
            await self.before_batch(len(self.embedded_texts))
        self.embedded_texts += texts
        return np.full((len(texts), self.dimensions), self.dimensions**-0.5, np.float32)


async def select_target_embedder(database, embedder):
    """Make `embedder` the target model, delete retired models, and return `embedder`."""
    async with database.transaction() as tx:
        await set_target_model(tx, embedder.name)
        await delete_retired_models(tx)
    return embedder


@pytest.fixture
async def chat(database):
    """Return a chat of MESSAGES, embedded with 8 dimensions."""
    chat = await create_chat(database, MESSAGES)
    await embed_all_pending(database, await select_target_embedder(database, RecordingEmbedder(8)), [chat.key])
    return chat


async def test_interrupted_model_change_keeps_old_vectors_and_embeds_nothing_twice(database, chat):
    async def fail_after_two_batches(embedded_count):
        if embedded_count == 4:
            raise ProviderError("down")

    new_embedder = await select_target_embedder(database, RecordingEmbedder(3072, fail_after_two_batches))
    with pytest.raises(ProviderError):
        await migrate_embedding_model(database, new_embedder)
    assert await fetch_rows(database, VECTOR_COUNTS_SQL) == [
        ("local:8", "in-use", 8, 7),
        ("local:3072", "coming", 3072, 4),
    ]
    new_embedder.before_batch = None
    await asyncio.gather(
        migrate_embedding_model(database, await select_target_embedder(database, new_embedder)),
        migrate_embedding_model(database, new_embedder),
    )
    assert await fetch_rows(database, VECTOR_COUNTS_SQL) == [("local:3072", "in-use", 3072, 7)]
    assert sorted(new_embedder.embedded_texts) == [message.text for message in MESSAGES]


async def test_writes_and_erasures_during_a_model_change_are_applied(database, chat):
    async def write_concurrently(embedded_count):
        if embedded_count == 0:
            async with database.transaction() as tx:
                await erase_message(tx, chat.key, 7, None, None)
                await ingest_messages(
                    tx,
                    chat,
                    [replace(MESSAGES[5], text="Bed 6 gets straw", live=True), make_message(99, "Eva", "Mulch")],
                )

    new_embedder = await select_target_embedder(database, RecordingEmbedder(16, write_concurrently))
    await migrate_embedding_model(database, new_embedder)
    await embed_all_pending(database, new_embedder, [chat.key])
    assert {"Bed 6 gets straw", "Mulch"} <= set(new_embedder.embedded_texts)
    assert await fetch_rows(database, "SELECT passage FROM vectors ORDER BY 1") == await fetch_rows(
        database, "SELECT id FROM passages ORDER BY 1"
    )


async def test_a_process_that_still_has_the_old_model_stores_nothing(database, chat):
    await migrate_embedding_model(database, await select_target_embedder(database, RecordingEmbedder(16)))
    await create_chat(database, [make_message(99, "Eva", "Mulch")])
    with pytest.raises(BackscrollError, match="has just been changed"):
        await embed_all_pending(database, RecordingEmbedder(8), [chat.key])
    assert await fetch_rows(database, "SELECT count(*) FROM waiting") == [(1,)]


async def test_selecting_the_active_model_cancels_the_change(database, chat):
    async def cancel_change(embedded_count):
        if embedded_count == 2:
            await select_target_embedder(database, RecordingEmbedder(8))

    await migrate_embedding_model(
        database, await select_target_embedder(database, RecordingEmbedder(16, cancel_change))
    )
    assert await fetch_rows(database, "SELECT vector_dims(embedding) FROM vectors") == [(8,)] * 7
    assert await fetch_rows(database, "SELECT name, stage FROM embedding_models") == [("local:8", "in-use")]


async def test_rebuilding_restores_everything_derived(database, chat):
    await save_document(database, chat.key, ParsedDocument("faq.md", [Chunk("faq.md", "Gates close at dusk")]))

    async def snapshot_derived_tables():
        tables = ("passages", "placements", "links", "term_counts")
        return [await fetch_rows(database, f"SELECT CAST(t AS text) FROM {table} t ORDER BY 1") for table in tables]

    before = await snapshot_derived_tables()
    async with database.transaction() as tx:
        await tx.execute("TRUNCATE waiting, vectors, links, placements")
        await tx.execute("DELETE FROM passages WHERE id < 0 OR burst = 3")
        await tx.execute("UPDATE passages SET terms = '{1}', weights = '{2:1}/1000000000' WHERE burst = 4")
    await rebuild_chat(database, chat.key, lambda fraction: None)
    assert await snapshot_derived_tables() == before
