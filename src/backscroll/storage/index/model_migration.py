"""Switches the embedding model. The target model's vectors are stored beside the active ones until complete."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from backscroll.core.models.records import ChatKey
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.vectors import PendingPassage, ensure_active_model, validate_dimensions

_MODEL_KEY_SQL = "(SELECT key FROM embedding_models WHERE name = :model)"
_SELECT_VECTOR_SQL = f"SELECT FROM vectors WHERE chat = p.chat AND model = {_MODEL_KEY_SQL} AND passage = p.id"
_VECTOR_MISSING_SQL = f"NOT EXISTS ({_SELECT_VECTOR_SQL})"


async def get_target_model(tx: Transaction) -> str | None:
    """Return the name of the model being switched to, or None."""
    name: str | None = await tx.fetch_value("SELECT name FROM embedding_models WHERE stage = 'coming'")
    return name


async def set_target_model(tx: Transaction, name: str) -> bool:
    """Make `name` the target model, abandoning any other target. Return False if it is already the active model."""
    active_model = await ensure_active_model(tx, name)
    await tx.execute("UPDATE embedding_models SET stage = 'retired' WHERE stage = 'coming'")
    if active_model != name:
        sql = """
            INSERT INTO embedding_models (name, stage) VALUES (:name, 'coming')
            ON CONFLICT (name) DO UPDATE SET stage = 'coming'
        """
        await tx.execute(sql, name=name)
    return active_model != name


async def measure_unembedded(tx: Transaction, model_name: str) -> tuple[int, int]:
    """Return the count and the total text size in bytes of the passages that have no vector of `model_name`."""
    sql = f"""
        SELECT count(*) AS passage_count, coalesce(sum(octet_length(text)), 0) AS byte_count FROM passages p
        WHERE {_VECTOR_MISSING_SQL}
    """
    row = await tx.fetch_row(sql, model=model_name)
    return row.passage_count, row.byte_count


async def list_unembedded_passages(
    tx: Transaction, chat_key: ChatKey, model_name: str, below_id: int, count: int
) -> list[PendingPassage]:
    """Return up to `count` passages below `below_id` that have no vector of `model_name`, highest id first."""
    sql = f"""
        SELECT id, digest, text FROM passages p
        WHERE chat = :chat AND id < :below AND NOT EXISTS ({_SELECT_VECTOR_SQL} OFFSET 0)
        ORDER BY id DESC LIMIT :count
    """
    return await tx.fetch_objects(PendingPassage, sql, chat=chat_key, model=model_name, below=below_id, count=count)


async def store_target_vectors(
    tx: Transaction,
    chat_key: ChatKey,
    model_name: str,
    passages: Sequence[PendingPassage],
    vectors: NDArray[np.float32],
) -> None:
    """Store `vectors` if `model_name` is still the target model. The caller holds the chat's lock.

    Skips passages that were erased or rewritten in the meantime.
    """
    sql = "SELECT key FROM embedding_models WHERE name = :model AND stage = 'coming' FOR SHARE"
    if (model_key := await tx.fetch_value(sql, model=model_name)) is None:
        return
    await validate_dimensions(tx, model_key, vectors)
    sql = "SELECT id, digest FROM passages WHERE chat = :chat AND id = ANY(:ids)"
    rows = await tx.fetch_rows(sql, chat=chat_key, ids=[passage.id for passage in passages])
    current_digests = {row.id: row.digest for row in rows}
    await tx.copy_records(
        "vectors",
        ["chat", "model", "passage", "embedding"],
        (
            (chat_key, model_key, passage.id, vector)
            for passage, vector in zip(passages, vectors, strict=True)
            if current_digests.get(passage.id) == passage.digest
        ),
    )


async def activate_target_model(tx: Transaction, model_name: str) -> None:
    """Make `model_name` active and retire all other models, if it is still the target model."""
    await tx.execute("LOCK TABLE embedding_models IN SHARE ROW EXCLUSIVE MODE")
    if await get_target_model(tx) == model_name:
        sql = "UPDATE embedding_models SET stage = CASE WHEN name = :model THEN 'in-use' ELSE 'retired' END"
        await tx.execute(sql, model=model_name)
        await queue_unembedded(tx, model_name)


async def queue_unembedded(tx: Transaction, model_name: str) -> None:
    """Reset the embedding queue to exactly the passages that have no vector of `model_name`."""
    await tx.execute("LOCK TABLE waiting IN EXCLUSIVE MODE")
    await tx.execute("DELETE FROM waiting")
    sql = f"INSERT INTO waiting SELECT chat, id, sent_at, digest FROM passages p WHERE {_VECTOR_MISSING_SQL}"
    await tx.execute(sql, model=model_name)


async def delete_retired_models(tx: Transaction) -> None:
    """Delete the retired models together with their vectors.

    A model must stay listed for as long as it has vectors, so that erasing a passage finds them all.
    """
    for key in await tx.fetch_column("DELETE FROM embedding_models WHERE stage = 'retired' RETURNING key"):
        await tx.execute("DELETE FROM vectors WHERE model = :key", key=key)
