"""Retrieval queries: lexical and dense search, reply links and passage loading, restricted to an audience."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backscroll.core.models.records import PART_BITS, Audience, ChatKey, MessageId, Origin, PassageId
from backscroll.core.text.spoilers import Spoilers
from backscroll.storage.chats.admins import P_IS_BY_ADMIN
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.ann_blocks import FULL_RANGE, VectorIndex, load_vector_index
from backscroll.storage.index.binary_codes import FloatArray, find_approximate_neighbors
from backscroll.storage.notes import IS_EXPIRED_NOTE_SQL
from backscroll.storage.search.filters import NO_FILTER, SearchFilter


class StoredPassage(NamedTuple):
    """A passage with its embedding and the metadata that ranking uses."""

    id: PassageId
    message_ids: list[MessageId]
    sent_at: datetime
    sender_id: int | None
    topic: int
    text: str
    is_evidence: bool
    origin: int
    label: str | None
    url: str | None
    digest: int
    weights: bytes
    """An encoded sparsevec, to be read with `extract_term_weights`."""
    vector: NDArray[np.float16] | None
    subject: int | None
    author: str
    handle: str | None
    by_admin: bool
    pinned: bool
    reactions: int
    thanks_score: float
    """The number of thanks that it received, each weighted by the probability of its reply link."""
    duplicate_count: int
    """The number of passages in the chat with identical text, itself included, capped at MAX_DUPLICATE_COUNT."""
    spoilers: Spoilers

    @property
    def is_chat_message(self) -> bool:
        """Whether the text comes from messages, as opposed to a note, a document or an attachment."""
        return self.origin == Origin.CHAT


class PassageEdge(NamedTuple):
    """A reply link between two passages: `child` answers `parent` with `probability`."""

    child: PassageId
    parent: PassageId
    probability: float


@dataclass(frozen=True, slots=True)
class ChatVectors:
    """A chat's ANN index and the centroid of its embeddings."""

    index: VectorIndex
    centroid: FloatArray
    """A chat's embeddings share a common direction. Centering them separates its subjects much better."""


MAX_DUPLICATE_COUNT = 10
_MAX_REPLIES = 12
_CENTROID_SAMPLE_SIZE = 1_000
# Extra rows are fetched because duplicates of a text are dropped afterwards.
_OVERFETCH_FACTOR = 3
# The mean of few vectors mostly reflects their subject, so it is shrunk as if by this many zero vectors.
_CENTROID_SHRINKAGE = 20
_RESCORE_FACTOR = 6
"""Candidates rescored exactly per requested result. One more is added for each block."""
_MODEL_KEY_SQL = "(SELECT key FROM embedding_models WHERE name = :model)"


class ChatIndexReader:
    """Reads one chat's search index for an audience. Every query is empty if the audience may not read the chat.

    Passage and edge rows are mapped by position: a question loads about a thousand, and by name each takes ten times
    as long.
    """

    def __init__(self, tx: Transaction, audience: Audience, chat_key: ChatKey) -> None:
        self._tx, self._audience, self.chat_key = tx, audience, chat_key
        self._is_readable = audience.can_read(chat_key)

    async def get_document_frequencies(self, terms: Collection[int]) -> dict[int, int]:
        """Return the number of passages that contain each of `terms`, omitting terms that do not occur."""
        sql = "SELECT term, passages FROM term_counts WHERE chat = :chat AND term = ANY(:terms)"
        return {row.term: row.passages for row in await self._fetch_rows(sql, terms=list(terms))}

    async def search_lexical(
        self,
        idf_by_term: Mapping[int, float],
        rare_terms: Collection[int],
        search_filter: SearchFilter,
        count: int,
    ) -> list[PassageId]:
        """Return the top `count` distinct passages by BM25 among those that contain one of `rare_terms`."""
        filter_sql, filter_parameters = search_filter.to_sql()
        # Term ids are chat-specific. `chat + 0` stops Postgres from also scanning an index over the whole chat.
        chat_sql = "chat = :chat" if search_filter.since or search_filter.until else "chat + 0 = :chat"
        sql = f"""
            SELECT id, digest FROM passages p
            WHERE {chat_sql} AND terms && CAST(:rare_terms AS integer[]) AND {filter_sql}
            ORDER BY weights <#> CAST(:weights AS sparsevec), id DESC LIMIT :count * {_OVERFETCH_FACTOR}
        """
        rows = await self._fetch_rows(
            sql, weights=idf_by_term, rare_terms=list(rare_terms), count=count, **filter_parameters
        )
        return _deduplicate_by_digest(rows, count)

    async def search_dense(
        self,
        index: VectorIndex,
        vector: FloatArray,
        search_filter: SearchFilter,
        count: int,
    ) -> list[PassageId]:
        """Return the top `count` passages by inner product with `vector`, without duplicates.

        Scores exactly the ANN candidates and all passages that no block covers.
        """
        blocks, ranges = (
            (index.blocks, index.uncovered_ranges) if search_filter.subjects is None else ((), [FULL_RANGE])
        )
        candidate_ids = find_approximate_neighbors(blocks, vector, search_filter, count * _RESCORE_FACTOR + len(blocks))
        filter_sql, filter_parameters = search_filter.to_sql()
        filter_join_sql = (
            f"JOIN passages p ON (p.chat, p.id) = (v.chat, passage) AND p.id BETWEEN first AND last AND {filter_sql}"
        )
        distances_sql = "SELECT passage, embedding <#> CAST(:vector AS halfvec) AS distance FROM vectors v"
        sql = f"""
            SELECT passage, (SELECT digest FROM passages WHERE chat = :chat AND id = passage)
            FROM (
                {distances_sql} WHERE chat = :chat AND model = :model AND passage = ANY(:candidate_ids)
                UNION ALL
                SELECT exact.* FROM unnest(CAST(:firsts AS bigint[]), CAST(:lasts AS bigint[])) AS r(first, last),
                LATERAL (
                    {distances_sql} {"" if search_filter == NO_FILTER else filter_join_sql}
                    WHERE v.chat = :chat AND model = :model AND passage BETWEEN first AND last OFFSET 0
                ) exact
                ORDER BY distance, passage DESC LIMIT :count * {_OVERFETCH_FACTOR}
            ) nearest
            ORDER BY distance, passage DESC
        """
        candidate_parameters = {
            "candidate_ids": candidate_ids,
            "firsts": [id_range.first for id_range in ranges],
            "lasts": [id_range.last for id_range in ranges],
        }
        rows = await self._fetch_rows(
            sql,
            model=index.model_key,
            vector=vector,
            count=count,
            **candidate_parameters,
            **filter_parameters,
        )
        return _deduplicate_by_digest(rows, count)

    async def get_reply_edges(self, passage_ids: Collection[PassageId]) -> list[PassageEdge]:
        """Return the edges to the most probable replies to each of `passage_ids`."""
        sql = f"""
            SELECT l.burst << {PART_BITS}, p.id, l.certainty
            FROM passages p, LATERAL (
                SELECT burst, certainty FROM links WHERE chat = :chat AND parent = ANY(p.message_ids || p.burst)
                ORDER BY certainty DESC, burst LIMIT {_MAX_REPLIES}
            ) l
            WHERE p.chat = :chat AND p.id = ANY(:ids)
        """
        return [PassageEdge._make(row) for row in await self._fetch_rows(sql, ids=list(passage_ids))]

    async def get_parent_edges(self, passage_ids: Collection[PassageId]) -> list[PassageEdge]:
        """Return the edges to the passages that `passage_ids` reply to."""
        sql = f"""
            SELECT child, passage, certainty
            FROM unnest(CAST(:ids AS bigint[])) AS child, LATERAL (
                SELECT certainty, (SELECT passage FROM placements WHERE chat = :chat AND message = parent)
                FROM links WHERE chat = :chat AND burst = child >> {PART_BITS} OFFSET 0
            ) l
            WHERE passage IS NOT NULL
        """
        return [PassageEdge._make(row) for row in await self._fetch_rows(sql, ids=list(passage_ids))]

    async def get_adjacent_passage_ids(
        self, passage_ids: Collection[PassageId], count_per_side: int
    ) -> list[PassageId]:
        """Return `count_per_side` passages on each side of each of `passage_ids`, within its topic and an hour."""
        sql = """
            SELECT near.id FROM passages p, LATERAL (
                (SELECT id FROM passages WHERE chat = :chat AND topic = p.topic AND id > p.id
                    AND sent_at BETWEEN p.sent_at AND p.sent_at + interval '1 hour'
                    ORDER BY sent_at, id LIMIT :count_per_side)
                UNION ALL
                (SELECT id FROM passages WHERE chat = :chat AND topic = p.topic AND id BETWEEN 0 AND p.id - 1
                    AND sent_at BETWEEN p.sent_at - interval '1 hour' AND p.sent_at
                    ORDER BY sent_at DESC, id DESC LIMIT :count_per_side)
            ) near
            WHERE p.chat = :chat AND p.id = ANY(:ids) AND p.id > 0
        """
        return [row.id for row in await self._fetch_rows(sql, ids=list(passage_ids), count_per_side=count_per_side)]

    async def load_passages(self, model_name: str, passage_ids: Collection[PassageId]) -> list[StoredPassage]:
        """Return the passages with `passage_ids` and their `model_name` vectors, except expired notes."""
        sql = f"""
            SELECT p.id, p.message_ids, p.sent_at, p.sender_id, p.topic, p.text, p.is_evidence, p.origin,
                p.label, p.url, p.digest, p.weights,
                (SELECT embedding FROM vectors WHERE chat = :chat AND model = {_MODEL_KEY_SQL} AND passage = p.id),
                (SELECT subject FROM passage_subjects WHERE chat = :chat AND passage = p.id),
                CASE WHEN m.name IS NULL THEN '' WHEN sender.name_is_own THEN sender.name ELSE m.name END,
                sender.handle, {P_IS_BY_ADMIN}, m.pinned IS TRUE, coalesce(m.reactions, 0),
                (SELECT coalesce(sum(certainty), 0) FROM links
                    WHERE chat = :chat AND parent = ANY(p.message_ids) AND thanks),
                (SELECT count(*) FROM (
                    SELECT FROM passages WHERE chat = :chat AND digest = p.digest LIMIT {MAX_DUPLICATE_COUNT}
                ) c),
                p.spoilers
            FROM passages p
            CROSS JOIN LATERAL (
                SELECT min(sender_name) AS name, bool_or(pinned) AS pinned, sum(reactions) AS reactions
                FROM messages WHERE chat = :chat AND id = ANY(p.message_ids)
            ) m
            LEFT JOIN LATERAL (SELECT * FROM people WHERE chat = :chat AND id = p.sender_id OFFSET 0) sender ON true
            WHERE p.chat = :chat AND p.id = ANY(:ids) AND NOT {IS_EXPIRED_NOTE_SQL}
        """
        passages = map(
            StoredPassage._make,
            await self._fetch_rows(sql, model=model_name, ids=list(passage_ids)),
        )
        return [
            passage
            for passage in passages
            if not passage.message_ids or self._audience.can_read_message(self.chat_key, passage.sent_at)
        ]

    async def find_newest_duplicates(self, digests: Collection[int], search_filter: SearchFilter) -> list[PassageId]:
        """Return, for each of `digests`, the newest evidence passage with it that matches `search_filter`."""
        filter_sql, filter_parameters = search_filter.to_sql()
        sql = f"""
            SELECT newest.id FROM unnest(CAST(:digests AS bigint[])) AS requested, LATERAL (
                SELECT id FROM passages p WHERE chat = :chat AND digest = requested AND id > 0 AND is_evidence
                    AND {filter_sql}
                ORDER BY sent_at DESC, id DESC LIMIT 1
            ) newest
        """
        return [row.id for row in await self._fetch_rows(sql, digests=list(digests), **filter_parameters)]

    async def count_messages_by_sender(self, sender_ids: Collection[int], max_count: int) -> dict[int, int]:
        """Return the message count of each of `sender_ids`, capped at `max_count`."""
        sql = """
            SELECT sender, (
                SELECT count(*) FROM (SELECT FROM messages WHERE chat = :chat AND sender_id = sender LIMIT :max_count) m
            ) AS message_count
            FROM unnest(CAST(:senders AS bigint[])) AS sender
        """
        rows = await self._fetch_rows(sql, senders=list(sender_ids), max_count=max_count)
        return {row.sender: row.message_count for row in rows}

    async def get_last_passage_time(self) -> datetime | None:
        """Return the timestamp of the chat's newest passage, or None."""
        rows = await self._fetch_rows("SELECT max(sent_at) AS sent_at FROM passages WHERE chat = :chat")
        return rows[0].sent_at if rows else None

    async def get_recent_texts(self, count: int) -> list[tuple[int | None, str]]:
        """Return the sender id and text of the `count` newest message passages, newest first."""
        sql = "SELECT sender_id, text FROM passages WHERE chat = :chat AND id > 0 ORDER BY sent_at DESC LIMIT :count"
        return [(row.sender_id, row.text) for row in await self._fetch_rows(sql, count=count)]

    async def _fetch_rows(self, sql: str, **parameters: object) -> Sequence[Any]:
        """Run `sql` with `:chat` bound and return its rows; return none if the audience may not read the chat."""
        return await self._tx.fetch_rows(sql, chat=self.chat_key, **parameters) if self._is_readable else []


async def load_chat_vectors(
    tx: Transaction, audience: Audience, chat_key: ChatKey, model_name: str
) -> ChatVectors | None:
    """Return the chat's ANN index and centroid; None if it is unreadable or has no vector of `model_name`."""
    if (
        not audience.can_read(chat_key)
        or (model_key := await tx.fetch_value(f"SELECT {_MODEL_KEY_SQL}", model=model_name)) is None
    ):
        return None
    index = await load_vector_index(tx, chat_key, model_key)
    if sizes := [block.passage_count for block in index.blocks]:
        mean, count = np.average([block.centroid for block in index.blocks], axis=0, weights=sizes), sum(sizes)
    else:
        mean, count = await _sample_mean_vector(tx, chat_key, model_key)
    return ChatVectors(index, mean.astype(np.float32) * (count / (count + _CENTROID_SHRINKAGE))) if count else None


async def _sample_mean_vector(tx: Transaction, chat_key: ChatKey, model_key: int) -> tuple[NDArray[np.float16], int]:
    """Return the mean of a sample of the chat's vectors, and the sample size.

    Ordering by digest is effectively random. The newest vectors are added because an import embeds those first.
    """
    sql = f"""
        SELECT avg(embedding) AS mean, count(*) AS sample_size FROM vectors
        WHERE chat = :chat AND model = :model AND passage = ANY(ARRAY(
            (SELECT id FROM passages WHERE chat = :chat ORDER BY digest LIMIT {_CENTROID_SAMPLE_SIZE})
            UNION (SELECT passage FROM vectors WHERE chat = :chat AND model = :model ORDER BY passage DESC LIMIT 20)
        ))
    """
    row = await tx.fetch_row(sql, chat=chat_key, model=model_key)
    return row.mean, row.sample_size


def _deduplicate_by_digest(rows: Sequence[tuple[PassageId, int]], count: int) -> list[PassageId]:
    """Return up to `count` passage ids from `rows`, keeping only the first for each text digest."""
    first_by_digest: dict[int, PassageId] = {}
    for passage_id, digest in rows:
        first_by_digest.setdefault(digest, passage_id)
    return list(first_by_digest.values())[:count]
