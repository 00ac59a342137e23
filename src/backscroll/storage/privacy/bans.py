"""Bans, which hide a member's last week of messages, even if imported later. Writers hold the chat's lock."""

from collections.abc import Collection
from datetime import datetime

from backscroll.core.models.records import ChatKey, MessagePosition
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy.removal import HiddenReason


async def record_ban(
    tx: Transaction, chat_key: ChatKey, user_id: int, sender_ids: Collection[int], banned_at: datetime
) -> None:
    """Record the user's ban under each of `sender_ids`: their own id and their name-only ids."""
    sql = "INSERT INTO bans SELECT :chat, unnest(CAST(:senders AS bigint[])), :at, :person ON CONFLICT DO NOTHING"
    await tx.execute(sql, chat=chat_key, person=user_id, senders=list(sender_ids), at=banned_at)


async def hide_banned_messages(tx: Transaction, chat_key: ChatKey, user_id: int | None = None) -> list[MessagePosition]:
    """Hide the messages covered by the bans of `user_id`, or by all bans; return the newly flagged positions."""
    sql = f"""
        UPDATE messages SET hidden = hidden | {HiddenReason.BANNED:d} WHERE chat = :chat AND id = ANY(ARRAY(
            SELECT id FROM bans b, LATERAL (
                SELECT id FROM messages WHERE chat = :chat AND sender_id = b.sender_id
                    AND sent_at BETWEEN banned_at - interval '7 days' AND banned_at
                        AND hidden & {HiddenReason.BANNED:d} = 0
                OFFSET 0
            ) week WHERE chat = :chat AND person = coalesce(:person, person)
        )) RETURNING topic, sent_at, id
    """
    return await tx.fetch_objects(MessagePosition, sql, chat=chat_key, person=user_id)


async def delete_bans(tx: Transaction, chat_key: ChatKey, user_id: int) -> set[int]:
    """Delete the user's bans in the chat, and return the sender ids that they covered, including `user_id`."""
    sql = "DELETE FROM bans WHERE chat = :chat AND person = :person RETURNING sender_id"
    return {user_id, *await tx.fetch_column(sql, chat=chat_key, person=user_id)}


async def count_banned_messages_by_user(tx: Transaction, chat_key: ChatKey, limit: int) -> list[tuple[int, int]]:
    """Return up to `limit` pairs of user id and count of messages hidden by a ban, most recent sender first."""
    sql = f"""
        SELECT coalesce((SELECT min(person) FROM bans WHERE chat = :chat AND sender_id = m.sender_id), sender_id)
            AS user_id, count(*) AS message_count
        FROM messages m WHERE chat = :chat AND hidden & {HiddenReason.BANNED:d} <> 0
        GROUP BY 1 ORDER BY max(sent_at) DESC LIMIT :limit
    """
    return [(row.user_id, row.message_count) for row in await tx.fetch_rows(sql, chat=chat_key, limit=limit)]
