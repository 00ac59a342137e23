"""Loads passages with their most probable parents, from which threads are assembled."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from backscroll.core.models.records import PART_BITS, Audience, ChatKey, MessageId, PassageId
from backscroll.core.text.spoilers import Spoilers
from backscroll.storage.chats.admins import P_IS_BY_ADMIN
from backscroll.storage.chats.chats import ALL_TOPICS_SQL
from backscroll.storage.db.database import Transaction

MIN_LINK_PROBABILITY = 0.5
PARENT_PASSAGE_SQL = f"""
    CASE WHEN p.id <> p.burst << {PART_BITS} THEN p.burst << {PART_BITS} ELSE (
        SELECT (SELECT passage FROM placements WHERE chat = :chat AND message = parent) FROM links
        WHERE chat = :chat AND burst = p.burst AND certainty >= {MIN_LINK_PROBABILITY}
        ORDER BY certainty DESC, parent DESC LIMIT 1
    ) END
"""
"""The most probable parent of the passage `p`. The later chunks of a long burst have its first as their parent."""

_MAX_SEEDS = 150
_MAX_PASSAGES = 5000
_MAX_REPLIES = 20
_MAX_ANCESTOR_DEPTH = 6
_MAX_DESCENDANT_DEPTH = 8
_MAX_DUPLICATE_COUNT = 5
_IN_PERIOD_SQL = """
    chat = :chat AND sent_at >= :since AND sent_at < :until AND (CAST(:topic AS bigint) IS NULL OR topic = :topic)
    AND id > 0
"""


@dataclass(frozen=True, slots=True)
class ThreadPassage:
    """A passage with its parent and its engagement: pins, reactions and thanks."""

    id: PassageId
    parent: PassageId | None
    message_ids: list[MessageId]
    sent_at: datetime
    sender_id: int | None
    topic: int
    text: str
    is_evidence: bool
    author: str
    by_admin: bool
    pinned: bool
    reactions: int
    thanked: bool
    duplicate_count: int
    """The number of passages in the chat with identical text, capped at _MAX_DUPLICATE_COUNT."""
    subject: str | None
    spoilers: Spoilers


async def load_active_threads(
    tx: Transaction, audience: Audience, chat_key: ChatKey, since: datetime, until: datetime, topic: int | None
) -> list[ThreadPassage]:
    """Return the period's passages with the most engagement, with their ancestors and descendants.

    They are in chronological order, and at most _MAX_PASSAGES.
    """
    if not audience.can_read(chat_key):
        return []
    period = {"chat": chat_key, "since": since, "until": until, "topic": topic}
    # With stale statistics the planner expects one row, and would recompute an inlined `replied` for each message.
    seeds = await tx.fetch_column(
        f"""
        WITH replied AS MATERIALIZED (
            SELECT parent AS id, count(DISTINCT sender_id) AS sender_count FROM passages JOIN links USING (chat, burst)
            WHERE {_IN_PERIOD_SQL} AND certainty >= {MIN_LINK_PROBABILITY} GROUP BY parent
        ), top_messages AS (
            SELECT id FROM messages LEFT JOIN replied USING (id)
            WHERE {_IN_PERIOD_SQL} AND topic = ANY({ALL_TOPICS_SQL}) AND hidden = 0 AND text <> ''
            ORDER BY pinned DESC,
                coalesce(sender_count, 0) + sqrt(reactions) + least(octet_length(text), 200) / 201.0 DESC, id DESC
            LIMIT {2 * _MAX_SEEDS}
        )
        SELECT passage FROM top_messages, LATERAL (
            SELECT passage FROM placements WHERE chat = :chat AND message = top_messages.id OFFSET 0
        ) placement LIMIT {_MAX_SEEDS}
        """,
        **period,
    )
    passage_ids = await tx.fetch_column(
        f"""
        WITH RECURSIVE ancestors(id, depth) AS (
            SELECT unnest(CAST(:seeds AS bigint[])), 0
            UNION SELECT parent, depth + 1 FROM ancestors, LATERAL (
                SELECT {PARENT_PASSAGE_SQL} AS parent FROM passages p WHERE {_IN_PERIOD_SQL}
                    AND p.id = ancestors.id OFFSET 0
            ) up WHERE depth < {_MAX_ANCESTOR_DEPTH} AND parent IS NOT NULL
        ), descendants(id, depth) AS (
            SELECT DISTINCT id, 0 FROM ancestors
            UNION SELECT child, depth + 1 FROM descendants, LATERAL (
                SELECT message_ids || burst AS messages FROM passages
                WHERE {_IN_PERIOD_SQL} AND id = descendants.id OFFSET 0
            ) p, LATERAL (
                SELECT burst << {PART_BITS} AS child FROM links
                WHERE chat = :chat AND parent = ANY(p.messages) AND certainty >= {MIN_LINK_PROBABILITY}
                ORDER BY burst LIMIT {_MAX_REPLIES}
            ) down WHERE depth < {_MAX_DESCENDANT_DEPTH}
        )
        SELECT DISTINCT id FROM (SELECT id FROM descendants LIMIT {_MAX_PASSAGES}) nearest
        """,
        seeds=seeds,
        **period,
    )
    return await _load_thread_passages(tx, passage_ids, period)


async def _load_thread_passages(
    tx: Transaction, passage_ids: Collection[PassageId], period: dict[str, object]
) -> list[ThreadPassage]:
    """Return those of `passage_ids` that lie in `period`, in chronological order."""
    sql = f"""
        SELECT p.id, {PARENT_PASSAGE_SQL} AS parent,
            p.message_ids, p.sent_at, p.sender_id, p.topic, p.text, p.is_evidence,
            CASE WHEN sender.name_is_own THEN sender.name ELSE m.sender_name END AS author,
            {P_IS_BY_ADMIN} AS by_admin, m.pinned, m.reactions,
            EXISTS (
                SELECT FROM links
                WHERE chat = :chat AND parent = ANY(p.message_ids) AND thanks AND certainty >= {MIN_LINK_PROBABILITY}
            ) AS thanked,
            (SELECT count(*) FROM (
                SELECT FROM passages WHERE chat = :chat AND digest = p.digest LIMIT {_MAX_DUPLICATE_COUNT}
            ) c) AS duplicate_count,
            (SELECT name FROM passage_subjects ps JOIN subjects s ON (s.chat, s.id) = (ps.chat, ps.subject)
                WHERE ps.chat = :chat AND passage = p.id) AS subject,
            p.spoilers
        FROM (SELECT * FROM passages WHERE {_IN_PERIOD_SQL} AND id = ANY(:ids)) p
        CROSS JOIN LATERAL (
            SELECT min(sender_name) AS sender_name, bool_or(pinned) AS pinned, sum(reactions) AS reactions
            FROM messages WHERE chat = :chat AND id = ANY(p.message_ids)
        ) m
        LEFT JOIN LATERAL (SELECT * FROM people WHERE chat = :chat AND id = p.sender_id OFFSET 0) sender ON true
        ORDER BY p.sent_at, p.id
    """
    return [ThreadPassage(**row._asdict()) for row in await tx.fetch_rows(sql, ids=list(passage_ids), **period)]
