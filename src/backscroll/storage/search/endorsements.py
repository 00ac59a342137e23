"""Thanks and reactions that messages received from other people."""

from collections.abc import Collection
from typing import NamedTuple

from backscroll.core.models.records import Audience, ChatKey, MessageId
from backscroll.storage.db.database import Transaction


class MessageFeedback(NamedTuple):
    """The thanks and reactions that a set of messages received."""

    thanks_score: float = 0
    """Thanks from other people, each weighted by the probability of its reply link."""
    reactions: int = 0


async def get_message_feedback(
    tx: Transaction, audience: Audience, chat_key: ChatKey, message_ids: Collection[MessageId], author_id: int | None
) -> MessageFeedback:
    """Return the total thanks, except those from `author_id`, and reactions that `message_ids` received."""
    if not audience.can_read(chat_key):
        return MessageFeedback()
    sql = """
        SELECT (
            SELECT coalesce(sum(certainty), 0) FROM links l JOIN messages m ON (m.chat, m.id) = (l.chat, l.burst)
            WHERE l.chat = :chat AND parent = ANY(:ids) AND thanks AND sender_id IS DISTINCT FROM :author
        ) AS thanks_score,
        (SELECT coalesce(sum(reactions), 0) FROM messages WHERE chat = :chat AND id = ANY(:ids)) AS reactions
    """
    row = await tx.fetch_row(sql, chat=chat_key, ids=list(message_ids), author=author_id)
    return MessageFeedback(**row._asdict())
