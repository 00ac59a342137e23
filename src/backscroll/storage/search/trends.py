"""Aggregate statistics of a chat, for its admins' insights."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
from numpy.typing import NDArray

from backscroll.core.models.records import Audience, ChatKey, MessageId
from backscroll.core.text.spoilers import remove_spoilers
from backscroll.storage.chats.message_counts import to_epoch_hour
from backscroll.storage.db.database import Transaction
from backscroll.storage.exchanges import ExchangeKind
from backscroll.storage.index.vectors import get_active_model

_SAMPLE_SIZE = 10_000
_MAX_RECENT_PASSAGES = 20_000
_MAX_QUESTIONS = 2_000


@dataclass(frozen=True, slots=True)
class MemberQuestion:
    """A question that a member asked in the chat, with its embedding."""

    message_ids: list[MessageId]
    topic: int
    sender_id: int | None
    sent_at: datetime
    text: str
    vector: NDArray[np.float16]


async def count_messages_by_period(
    tx: Transaction, audience: Audience, chat_key: ChatKey, starts: Sequence[datetime]
) -> dict[int, int]:
    """Return message counts by index into the period `starts`, which are rounded down to the hour."""
    sql = """
        SELECT greatest(width_bucket(hour, CAST(:hours AS integer[])), 1) - 1 AS period, sum(messages) AS message_count
        FROM message_counts WHERE chat = :chat GROUP BY 1
    """
    hours = [to_epoch_hour(start) for start in starts]
    rows = await tx.fetch_rows(sql, chat=chat_key, hours=hours) if audience.can_read(chat_key) else []
    return {row.period: row.message_count for row in rows}


async def count_subjects_by_period(
    tx: Transaction, audience: Audience, chat_key: ChatKey, starts: Sequence[datetime]
) -> dict[tuple[int, int], int]:
    """Return passage counts by (subject id, index into `starts`), in a pseudo-random sample of the passages."""
    sql = f"""
        SELECT subject, greatest(width_bucket(sent_at, CAST(:starts AS timestamptz[])), 1) - 1 AS period,
            count(*) AS passage_count
        FROM (SELECT id, sent_at FROM passages WHERE chat = :chat ORDER BY digest LIMIT {_SAMPLE_SIZE}) p,
            LATERAL (SELECT subject FROM passage_subjects WHERE chat = :chat AND passage = p.id OFFSET 0) placed
        WHERE subject IS NOT NULL GROUP BY 1, 2
    """
    rows = await tx.fetch_rows(sql, chat=chat_key, starts=starts) if audience.can_read(chat_key) else []
    return {(row.subject, row.period): row.passage_count for row in rows}


async def list_recent_questions(tx: Transaction, audience: Audience, chat_key: ChatKey) -> list[MemberQuestion]:
    """Return the short passages that have a question mark and are not explicit replies, newest first."""
    if not audience.can_read(chat_key):
        return []
    sql = f"""
        SELECT message_ids, topic, sender_id, sent_at, text, embedding, spoilers FROM (
            SELECT id, burst, message_ids, topic, sender_id, sent_at, text, spoilers FROM passages
            WHERE chat = :chat AND id > 0 ORDER BY sent_at DESC LIMIT {_MAX_RECENT_PASSAGES}
        ) p, LATERAL (
            SELECT embedding FROM vectors WHERE chat = :chat AND passage = p.id
                AND model = (SELECT key FROM embedding_models WHERE name = :model) OFFSET 0
        ) embedded
        WHERE length(text) <= 240 AND text ~ '[?？؟](\\s|$)'
            AND (SELECT max(certainty) FROM links WHERE chat = :chat AND burst = p.burst) IS DISTINCT FROM 1
        ORDER BY sent_at DESC LIMIT {_MAX_QUESTIONS}
    """
    rows = await tx.fetch_rows(sql, chat=chat_key, model=await get_active_model(tx))
    return [
        MemberQuestion(
            row.message_ids,
            row.topic,
            row.sender_id,
            row.sent_at,
            remove_spoilers(row.text, row.spoilers),
            row.embedding,
        )
        for row in rows
    ]


async def list_downvoted_questions(
    tx: Transaction, audience: Audience, chat_key: ChatKey, limit: int
) -> dict[str, MessageId]:
    """Return up to `limit` public questions whose answer was downvoted, with their message ids, newest first."""
    if not audience.can_read(chat_key):
        return {}
    sql = """
        SELECT question, max(asked_in) AS message_id FROM exchanges e JOIN votes ON exchange = e.id AND NOT up
        WHERE chat = :chat AND kind = :public AND question <> ''
            AND NOT EXISTS (SELECT FROM messages WHERE chat = :chat AND id = e.asked_in AND hidden <> 0)
        GROUP BY question ORDER BY max(id) DESC LIMIT :limit
    """
    rows = await tx.fetch_rows(sql, chat=chat_key, public=ExchangeKind.PUBLIC, limit=limit)
    return {row.question: row.message_id for row in rows}


async def get_daily_usage(tx: Transaction, chat_key: ChatKey, first_day: date) -> dict[date, tuple[int, int]]:
    """Return the chat's request and token counts for each day from `first_day` on."""
    sql = "SELECT day, requests, tokens FROM spending WHERE chat = :chat AND day >= :first"
    rows = await tx.fetch_rows(sql, chat=chat_key, first=first_day)
    return {row.day: (row.requests, row.tokens) for row in rows}
