"""Samples messages with their explicit replies, to generate evaluation questions from."""

from dataclasses import dataclass, field

from backscroll.core.models.records import PART_BITS, Audience, ChatKey, MessageId
from backscroll.storage.db.database import Transaction

_MAX_REPLIES = 5


@dataclass(frozen=True, slots=True)
class SampledReply:
    """An explicit reply to a sampled message."""

    message_ids: list[MessageId]
    text: str
    has_positive_feedback: bool
    """Somebody thanked for it, or reacted to it."""


@dataclass(frozen=True, slots=True)
class MessageWithReplies:
    """A message that starts a thread, with other people's replies."""

    message_id: MessageId
    text: str
    replies: list[SampledReply] = field(default_factory=list)


async def sample_messages_with_replies(
    tx: Transaction, audience: Audience, chat_key: ChatKey, count: int
) -> list[MessageWithReplies]:
    """Return a deterministic sample of up to `count` short, unique thread starters that have replies from others."""
    if not audience.can_read(chat_key):
        return []
    sql = f"""
        WITH questions AS (
            SELECT * FROM passages p
            WHERE chat = :chat AND length(text) <= 400 AND id = burst << {PART_BITS}
                AND EXISTS (SELECT FROM links WHERE chat = :chat AND parent = p.message_ids[1] AND certainty = 1)
                AND NOT EXISTS (SELECT FROM links WHERE chat = :chat AND burst = p.burst AND certainty > 0.5)
            ORDER BY digest LIMIT :count
        )
        SELECT q.message_ids[1] AS message_id, q.text, r.message_ids AS reply_ids, r.text AS reply_text,
            r.has_positive_feedback
        FROM questions q, LATERAL (
            SELECT a.id, a.message_ids, a.text, m.reactions > 0 OR EXISTS (
                SELECT FROM links WHERE chat = :chat AND parent = ANY(a.message_ids) AND thanks AND certainty > 0.5
            ) AS has_positive_feedback
            FROM links l
            JOIN messages m ON m.chat = :chat AND m.id = l.burst AND m.reply_to = l.parent
            JOIN passages a ON a.chat = :chat AND a.id = l.burst << {PART_BITS}
            WHERE l.chat = :chat AND l.parent = ANY(q.message_ids)
                AND a.is_evidence AND a.sender_id IS DISTINCT FROM q.sender_id
            ORDER BY a.id LIMIT {_MAX_REPLIES}
        ) r
        WHERE NOT EXISTS (SELECT FROM passages WHERE chat = :chat AND digest = q.digest AND id <> q.id)
        ORDER BY q.digest, r.id
    """
    sample: dict[MessageId, MessageWithReplies] = {}
    for row in await tx.fetch_rows(sql, chat=chat_key, count=count):
        message = sample.setdefault(row.message_id, MessageWithReplies(row.message_id, row.text))
        message.replies.append(SampledReply(row.reply_ids, row.reply_text, row.has_positive_feedback))
    return list(sample.values())
