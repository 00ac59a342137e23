"""Records when members joined a group, which decides how much of a hidden history they may search."""

from datetime import datetime

from backscroll.core.models.records import ChatKey
from backscroll.storage.db.database import Transaction


async def record_join(tx: Transaction, chat_key: ChatKey, user_id: int, joined_at: datetime) -> None:
    """Store the latest time at which `user_id` joined. Telegram hides the earlier history again after a rejoin."""
    sql = """
        INSERT INTO member_joins AS old VALUES (:chat, :person, :joined_at)
        ON CONFLICT (chat, person) DO UPDATE SET joined_at = greatest(old.joined_at, excluded.joined_at)
    """
    await tx.execute(sql, chat=chat_key, person=user_id, joined_at=joined_at)


async def find_member_since(
    tx: Transaction, chat_key: ChatKey, user_id: int | None, joins_recorded_since: datetime | None
) -> datetime:
    """Return the earliest time from which `user_id` is known to have been a member, or else the current time.

    Without a recorded join, that is their first message, or `joins_recorded_since` if that is earlier. /forgetme
    deletes the join, so its own time counts instead.
    """
    sql = """
        SELECT coalesce(
            (SELECT joined_at FROM member_joins WHERE chat = :chat AND person = :person),
            (SELECT erased_at FROM forgotten_people WHERE person = :person),
            least(
                (SELECT min(sent_at) FROM (
                    SELECT sent_at FROM messages WHERE chat = :chat AND sender_id = :person OFFSET 0
                ) own),
                :joins_recorded_since,
                now()
            )
        )
    """
    member_since: datetime = await tx.fetch_value(
        sql, chat=chat_key, person=user_id, joins_recorded_since=joins_recorded_since
    )
    return member_since


async def find_latest_join(tx: Transaction, chat_key: ChatKey) -> datetime | None:
    """Return when the newest member joined, or None if no join is recorded."""
    joined_at: datetime | None = await tx.fetch_value(
        "SELECT max(joined_at) FROM member_joins WHERE chat = :chat", chat=chat_key
    )
    return joined_at
