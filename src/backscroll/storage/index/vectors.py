"""The active embedding model, the queue of passages pending embedding, and storage of their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from backscroll.core.errors import BackscrollError, ProviderError
from backscroll.core.models.records import ChatKey, PassageId
from backscroll.storage.db.database import Transaction


@dataclass(frozen=True, slots=True)
class PendingPassage:
    """A passage pending embedding. `digest` detects a change of its text in the meantime."""

    id: PassageId
    digest: int
    text: str


async def get_active_model(tx: Transaction) -> str | None:
    """Return the name of the active embedding model, or None if there is none yet."""
    name: str | None = await tx.fetch_value("SELECT name FROM embedding_models WHERE stage = 'in-use'")
    return name


async def ensure_active_model(tx: Transaction, name: str) -> str:
    """Make `name` the active embedding model unless there is one already; return the active model's name."""
    await tx.execute("LOCK TABLE embedding_models IN SHARE ROW EXCLUSIVE MODE")
    if current := await get_active_model(tx):
        return current
    await tx.execute("INSERT INTO embedding_models (name) VALUES (:name)", name=name)
    return name


async def list_chats_pending_embedding(tx: Transaction, sent_before: datetime) -> list[ChatKey]:
    """Return the chats that have a passage pending embedding that was sent before `sent_before`."""
    sql = "SELECT key FROM chats WHERE EXISTS (SELECT FROM waiting WHERE chat = key AND sent_at < :before)"
    return await tx.fetch_column(sql, before=sent_before)


async def count_pending_passages(tx: Transaction, chat_keys: Sequence[ChatKey]) -> int:
    """Return the number of passages pending embedding in `chat_keys`."""
    return int(await tx.fetch_value("SELECT count(*) FROM waiting WHERE chat = ANY(:chats)", chats=chat_keys))


async def list_pending_passages(
    tx: Transaction, chat_key: ChatKey, sent_before: datetime, count: int
) -> list[PendingPassage]:
    """Return up to `count` passages pending embedding that were sent before `sent_before`, newest first."""
    sql = """
        SELECT passage AS id, digest, (SELECT text FROM passages WHERE chat = :chat AND id = passage) AS text
        FROM waiting WHERE chat = :chat AND sent_at < :before ORDER BY sent_at DESC LIMIT :count
    """
    return await tx.fetch_objects(PendingPassage, sql, chat=chat_key, before=sent_before, count=count)


async def validate_dimensions(tx: Transaction, model_key: int, vectors: NDArray[np.float32]) -> None:
    """Raise ProviderError if `vectors` differ in dimensions from the model's stored vectors.

    A single mismatched vector would break every later search of its chat.
    """
    sql = """
        SELECT vector_dims(embedding) FROM chats,
            LATERAL (SELECT embedding FROM vectors WHERE chat = key AND model = :model ORDER BY passage LIMIT 1) stored
        LIMIT 1
    """
    if (stored_dimensions := await tx.fetch_value(sql, model=model_key)) not in (None, vectors.shape[1]):
        raise ProviderError(
            f"The embedding model now returns vectors of {vectors.shape[1]} dimensions, "
            f"and the stored ones have {stored_dimensions}. "
            "If its server runs another model, name that one in EMBEDDING_MODEL and run `backscroll reindex`."
        )


async def store_vectors(
    tx: Transaction,
    chat_key: ChatKey,
    model_name: str,
    passages: Sequence[PendingPassage],
    vectors: NDArray[np.float32],
) -> None:
    """Store the `vectors` of `passages` and dequeue them. Raise if `model_name` is no longer active.

    Skips passages that were erased or rewritten in the meantime, or that a writer has locked.
    """
    # First, so that the model cannot be changed between reading its key and dequeuing the passages.
    await tx.execute("LOCK TABLE waiting IN ROW EXCLUSIVE MODE")
    model_key = await tx.fetch_value(
        "SELECT key FROM embedding_models WHERE name = :name AND stage = 'in-use'", name=model_name
    )
    if model_key is None:
        raise BackscrollError("The embedding model has just been changed by `backscroll reindex`.")
    await validate_dimensions(tx, model_key, vectors)
    unchanged_ids = await tx.fetch_column(
        """
        DELETE FROM waiting WHERE chat = :chat AND passage = ANY(ARRAY(
            SELECT passage FROM waiting
            JOIN unnest(CAST(:ids AS bigint[]), CAST(:digests AS bigint[])) AS done(passage, digest)
                USING (passage, digest)
            WHERE chat = :chat AND passage = ANY(:ids) FOR UPDATE OF waiting SKIP LOCKED
        ))
        RETURNING passage
        """,
        chat=chat_key,
        ids=[passage.id for passage in passages],
        digests=[passage.digest for passage in passages],
    )
    vector_by_id = {passage.id: vector for passage, vector in zip(passages, vectors, strict=True)}
    await tx.copy_records(
        "vectors",
        ["chat", "model", "passage", "embedding"],
        ((chat_key, model_key, passage_id, vector_by_id[passage_id]) for passage_id in unchanged_ids),
    )
