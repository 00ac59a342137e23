"""The background embedding loop."""

import asyncio

import numpy as np

from backscroll.core.errors import ProviderError
from backscroll.ingestion.indexing import embedding
from backscroll.ingestion.indexing.embedding import run_embedding_loop
from backscroll.storage.index.vectors import ensure_active_model
from tests.chat_builders import create_chat, fetch_rows, make_message


class RejectingEmbedder:
    """A fake embedder that fails on one specific text."""

    name, batch_size = "local:rejecting", 10

    async def embed_passages(self, texts):
        """Return constant vectors, or raise ProviderError if `texts` contains the rejected text."""
        if "Refused every time" in texts:
            raise ProviderError("refused")
        return np.full((len(texts), 4), 0.5, np.float32)


async def test_embedding_failure_in_one_chat_does_not_block_the_others(database):
    async with database.transaction() as tx:
        await ensure_active_model(tx, RejectingEmbedder.name)
    failing_chat = await create_chat(database, [make_message(1, "Ana", "Refused every time")], 1)
    await create_chat(database, [make_message(1, "Ben", "The gate code has changed")], 2)
    embedding_task = asyncio.create_task(run_embedding_loop(database, RejectingEmbedder()))
    async with asyncio.timeout(30):
        while not await fetch_rows(database, "SELECT chat FROM vectors"):
            await asyncio.sleep(0.02)
    embedding_task.cancel()
    await asyncio.wait([embedding_task])
    assert await fetch_rows(database, "SELECT chat FROM waiting") == [(failing_chat.key,)]


async def test_embedding_is_retried_until_it_succeeds_and_logs_no_chat_text(database, monkeypatch, caplog):
    monkeypatch.setattr(embedding, "_POLL_INTERVAL_SECONDS", 0.01)
    errors = [ProviderError("overloaded"), ValueError("The gate code has changed")]

    class FlakyEmbedder(RejectingEmbedder):
        async def embed_passages(self, texts):
            if errors:
                raise errors.pop(0)
            return await super().embed_passages(texts)

    async with database.transaction() as tx:
        await ensure_active_model(tx, FlakyEmbedder.name)
    await create_chat(database, [make_message(1, "Ben", "The gate code has changed")])
    embedding_task = asyncio.create_task(run_embedding_loop(database, FlakyEmbedder()))
    async with asyncio.timeout(30):
        while not await fetch_rows(database, "SELECT chat FROM vectors"):
            await asyncio.sleep(0.02)
        embedding_task.cancel()
        await asyncio.wait([embedding_task])
    assert embedding_task.cancelled()
    causes = [message.rpartition(": ")[2] for message in caplog.messages if message.startswith("Embedding failed")]
    assert causes == ["overloaded", "ValueError"]
