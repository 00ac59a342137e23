"""Stores a chat's subjects (passage clusters), and loads the passages to cluster."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backscroll.core.models.records import Audience, ChatKey, PassageId
from backscroll.core.text.spoilers import Spoilers, remove_spoilers
from backscroll.core.text.terms import ALL_PASSAGES_TERM
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.vectors import get_active_model
from backscroll.storage.search.threads import PARENT_PASSAGE_SQL

_SAMPLE_RUN_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Subject:
    """A named cluster of passages. The field names are JSON keys."""

    id: int
    name: str
    key_words: tuple[str, ...]
    size: int
    """The number of passages."""


@dataclass(frozen=True, slots=True)
class SubjectClusters:
    """The result of clustering a chat. A subject's id is its index in `centroids` and `key_words`."""

    mean: NDArray[np.float32]
    centroids: NDArray[np.float32]
    key_words: Sequence[Sequence[str]]


@dataclass(frozen=True, slots=True)
class ClusteringState:
    """A chat's current size, and its size at the last clustering."""

    model_key: int
    """The key of the active embedding model."""
    passage_count: int
    pending_count: int
    clustered_model_key: int | None
    clustered_count: int
    """The number of passages that had a vector at the last clustering."""
    assigned_count: int
    """The number of passages assigned to a subject at or since the last clustering."""
    is_named: bool

    @property
    def embedded_count(self) -> int:
        return self.passage_count - self.pending_count


@dataclass(frozen=True, slots=True)
class EmbeddedPassage:
    """A passage with its embedding, its sender and its most likely parent."""

    id: PassageId
    parent: PassageId | None
    parent_subject: int | None
    sender_id: int | None
    sender_name: str
    digest: int
    text: str
    """Without its spoilers, which must not become keywords."""
    vector: NDArray[np.float16]


async def list_subjects(tx: Transaction, audience: Audience, chat_key: ChatKey) -> list[Subject]:
    """Return the chat's non-empty subjects that have keywords, largest first; none if `audience` cannot read it."""
    if not audience.can_read(chat_key):
        return []
    sql = """
        SELECT id, name, key_words, size FROM subjects
        WHERE chat = :chat AND key_words <> '{}' AND size > 0 ORDER BY size DESC, id
    """
    return [
        Subject(row.id, row.name, tuple(row.key_words), row.size) for row in await tx.fetch_rows(sql, chat=chat_key)
    ]


async def get_clustering_state(tx: Transaction, chat_key: ChatKey) -> ClusteringState:
    """Return the chat's passage counts and the state of its last clustering."""
    sql = """
        SELECT coalesce((SELECT key FROM embedding_models WHERE name = :model), 0) AS model_key,
            coalesce((SELECT passages FROM term_counts WHERE chat = :chat AND term = :total_term), 0) AS passage_count,
            (SELECT count(*) FROM waiting WHERE chat = :chat) AS pending_count,
            c.model AS clustered_model_key, coalesce(c.passages, 0) AS clustered_count,
            coalesce(c.placed, 0) AS assigned_count, c.named IS TRUE AS is_named
        FROM (SELECT) one LEFT JOIN clusterings c ON c.chat = :chat
    """
    row = await tx.fetch_row(sql, chat=chat_key, model=await get_active_model(tx), total_term=ALL_PASSAGES_TERM)
    return ClusteringState(**row._asdict())


async def sample_passage_ids(tx: Transaction, chat_key: ChatKey, model_key: int, stride: int) -> list[PassageId]:
    """Return about 1/`stride` of the embedded message passages, in id order.

    They are sampled in consecutive runs across the whole history, so that threads stay intact.
    """
    sql = f"""
        SELECT passage FROM (
            SELECT passage, row_number() OVER (ORDER BY passage) AS row_index FROM vectors
            WHERE chat = :chat AND model = :model AND passage > 0
        ) numbered WHERE row_index / {_SAMPLE_RUN_LENGTH} % :stride = 0 ORDER BY passage
    """
    return await tx.fetch_column(sql, chat=chat_key, model=model_key, stride=stride)


async def list_unassigned_passage_ids(
    tx: Transaction, chat_key: ChatKey, model_key: int, limit: int
) -> list[PassageId]:
    """Return up to `limit` embedded passages that have no subject assignment, in id order."""
    sql = """
        SELECT passage FROM vectors WHERE chat = :chat AND model = :model
        EXCEPT SELECT passage FROM passage_subjects WHERE chat = :chat ORDER BY passage LIMIT :limit
    """
    return await tx.fetch_column(sql, chat=chat_key, model=model_key, limit=limit)


async def list_recent_unassigned_ids(tx: Transaction, chat_key: ChatKey, count: int) -> list[PassageId]:
    """Return those of the `count` newest passages that have no subject assignment, embedded or not."""
    sql = """
        SELECT id FROM (SELECT id FROM passages WHERE chat = :chat ORDER BY sent_at DESC LIMIT :count) newest
        WHERE NOT EXISTS (SELECT FROM passage_subjects WHERE chat = :chat AND passage = id OFFSET 0) ORDER BY id
    """
    return await tx.fetch_column(sql, chat=chat_key, count=count)


async def load_embedded_passages(
    tx: Transaction, chat_key: ChatKey, model_key: int, passage_ids: Sequence[PassageId]
) -> list[EmbeddedPassage]:
    """Return those of `passage_ids` that have a vector of `model_key`, with their vectors."""
    sql = f"""
        SELECT id, parent,
            (SELECT subject FROM passage_subjects WHERE chat = :chat AND passage = parent) AS parent_subject,
            sender_id, coalesce((SELECT name FROM people WHERE chat = :chat AND id = sender_id), '') AS sender_name,
            digest, text, embedding AS vector, spoilers
        FROM unnest(CAST(:ids AS bigint[])) AS requested_id, LATERAL (
            SELECT p.id, {PARENT_PASSAGE_SQL} AS parent, sender_id, digest, text, spoilers,
                (SELECT embedding FROM vectors WHERE chat = :chat AND model = :model AND passage = requested_id)
            FROM passages p WHERE chat = :chat AND id = requested_id OFFSET 0
        ) loaded WHERE embedding IS NOT NULL
    """
    return await tx.fetch_objects(_build_embedded_passage, sql, chat=chat_key, model=model_key, ids=list(passage_ids))


def _build_embedded_passage(text: str, spoilers: Spoilers, **other_columns: Any) -> EmbeddedPassage:
    """Return the EmbeddedPassage for a row's columns, with `spoilers` removed from `text`."""
    return EmbeddedPassage(text=remove_spoilers(text, spoilers), **other_columns)


async def load_clusters(tx: Transaction, chat_key: ChatKey) -> SubjectClusters | None:
    """Return the chat's stored clusters, or None if it has not been clustered."""
    sql = "SELECT mean, centre, key_words FROM clusterings JOIN subjects USING (chat) WHERE chat = :chat ORDER BY id"
    if not (rows := await tx.fetch_rows(sql, chat=chat_key)):
        return None
    centroids = np.array([row.centre for row in rows], dtype=np.float32)
    return SubjectClusters(rows[0].mean.astype(np.float32), centroids, [row.key_words for row in rows])


async def delete_subjects(tx: Transaction, chat_key: ChatKey) -> None:
    """Delete the chat's clustering, subjects and subject assignments."""
    for table in ("clusterings", "subjects", "passage_subjects"):
        await tx.execute(f"DELETE FROM {table} WHERE chat = :chat", chat=chat_key)


async def delete_subjects_with_keywords(tx: Transaction, chat_key: ChatKey, words: Collection[str]) -> None:
    """Delete all of the chat's subjects, which forces reclustering, if any of `words` is a subject's keyword."""
    sql = "SELECT EXISTS (SELECT FROM subjects WHERE chat = :chat AND key_words && CAST(:words AS text[]))"
    if await tx.fetch_value(sql, chat=chat_key, words=list(words)):
        await delete_subjects(tx, chat_key)


async def store_clusters(
    tx: Transaction,
    chat_key: ChatKey,
    model_key: int,
    passage_count: int,
    clusters: SubjectClusters,
    names: Sequence[str],
) -> None:
    """Store `clusters`, computed when the chat had `passage_count` embedded passages, as subjects with `names`."""
    sql = "INSERT INTO clusterings VALUES (:chat, :model, CAST(:mean AS halfvec), :passages)"
    await tx.execute(sql, chat=chat_key, model=model_key, mean=clusters.mean, passages=passage_count)
    subjects = enumerate(zip(names, clusters.key_words, clusters.centroids, strict=True))
    columns = ["chat", "id", "name", "key_words", "centre"]
    await tx.copy_records("subjects", columns, ((chat_key, subject_id, *subject) for subject_id, subject in subjects))


async def assign_subjects(
    tx: Transaction, chat_key: ChatKey, subjects: Mapping[PassageId, int | None], model_key: int
) -> None:
    """Store the subject of each passage, and update the subjects' sizes. The caller holds the chat's lock.

    Skips passages that were erased or rewritten in the meantime.
    """
    await tx.execute(
        """
        WITH inserted AS (
            INSERT INTO passage_subjects
            SELECT :chat, id, subject
            FROM unnest(CAST(:ids AS bigint[]), CAST(:subjects AS smallint[])) AS new(id, subject),
                LATERAL (SELECT FROM vectors WHERE chat = :chat AND model = :model AND passage = id OFFSET 0) embedded
            ON CONFLICT DO NOTHING RETURNING subject
        ), resized AS (
            UPDATE subjects SET size = size + count FROM (SELECT subject, count(*) FROM inserted GROUP BY subject) added
            WHERE chat = :chat AND id = subject
        )
        UPDATE clusterings SET placed = placed + (SELECT count(*) FROM inserted) WHERE chat = :chat
        """,
        chat=chat_key,
        model=model_key,
        ids=list(subjects),
        subjects=list(subjects.values()),
    )


async def unassign_subjects(tx: Transaction, chat_key: ChatKey, passage_ids: Sequence[PassageId]) -> None:
    """Delete the subject assignments of `passage_ids`, and update the subjects' sizes."""
    sql = """
        WITH deleted AS (DELETE FROM passage_subjects WHERE chat = :chat AND passage = ANY(:ids) RETURNING subject)
        UPDATE subjects SET size = size - count FROM (SELECT subject, count(*) FROM deleted GROUP BY subject) removed
        WHERE chat = :chat AND id = subject
    """
    await tx.execute(sql, chat=chat_key, ids=passage_ids)


async def rename_subjects(tx: Transaction, chat_key: ChatKey, names: Mapping[int, str]) -> None:
    """Store `names` by subject id, and mark the chat's clustering as named."""
    await tx.execute("UPDATE clusterings SET named = true WHERE chat = :chat", chat=chat_key)
    await tx.execute(
        """
        UPDATE subjects s SET name = new.name
        FROM unnest(CAST(:ids AS smallint[]), CAST(:names AS text[])) AS new(id, name)
        WHERE chat = :chat AND s.id = new.id
        """,
        chat=chat_key,
        ids=list(names),
        names=list(names.values()),
    )
