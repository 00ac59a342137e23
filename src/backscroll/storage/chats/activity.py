"""Message and sender metadata: live status, profile names, activity times and reactions."""

from collections.abc import Collection
from datetime import datetime

from backscroll.core.models.records import EXPORT_NUMBERING, ChatKey, MessageId, MessageRole
from backscroll.storage.chats.chats import ALL_TOPICS_SQL
from backscroll.storage.chats.people import Person, upsert_people
from backscroll.storage.db.database import Transaction


async def get_profile_names(tx: Transaction, chat_key: ChatKey, user_ids: Collection[int]) -> dict[int, str]:
    """Return the stored profile names of `user_ids` by id. Exporters' contact names are omitted."""
    sql = "SELECT id, name FROM people WHERE chat = :chat AND id = ANY(:ids) AND name_is_own"
    return {row.id: row.name for row in await tx.fetch_rows(sql, chat=chat_key, ids=list(user_ids))}


async def has_messages_from_user(tx: Transaction, chat_key: ChatKey, user_id: int) -> bool:
    """Return whether the chat has a stored message from the user."""
    sql = "SELECT EXISTS (SELECT FROM messages WHERE chat = :chat AND sender_id = :person)"
    return bool(await tx.fetch_value(sql, chat=chat_key, person=user_id))


async def get_last_message_time(
    tx: Transaction, chat_key: ChatKey, user_id: int, topic: int | None, since: datetime
) -> datetime | None:
    """Return when the user last wrote to the group (not to the bot) since `since`, or None.

    A `topic` of None matches every topic.
    """
    sent_at: datetime | None = await tx.fetch_value(
        f"""
        SELECT max(sent_at) FROM messages WHERE chat = :chat AND sender_id = :person AND role = :role
            AND topic = ANY({ALL_TOPICS_SQL}) AND topic = coalesce(:topic, topic) AND sent_at >= :since
        """,
        chat=chat_key,
        person=user_id,
        role=MessageRole.MEMBER,
        topic=topic,
        since=since,
    )
    return sent_at


async def get_indexed_date_range(tx: Transaction, chat_key: ChatKey) -> tuple[datetime, datetime] | None:
    """Return the timestamps of the chat's first and last evidence passages from messages, or None."""
    sql = "SELECT min(sent_at), max(sent_at) FROM passages WHERE chat = :chat AND is_evidence AND id > 0"
    row = await tx.fetch_row(sql, chat=chat_key)
    return (row.min, row.max) if row.min else None


async def has_imported_messages(tx: Transaction, chat_key: ChatKey) -> bool:
    """Return whether the chat has imported messages.

    Every import allocates a numbering, so the scan is skipped for chats that have none.
    """
    sql = f"""
        SELECT last_numbering >= {EXPORT_NUMBERING} AND EXISTS (SELECT FROM messages WHERE chat = :chat AND NOT live)
        FROM chats WHERE key = :chat
    """
    return bool(await tx.fetch_value(sql, chat=chat_key))


async def add_reactions(tx: Transaction, chat_key: ChatKey, message_id: MessageId, delta: int) -> None:
    """Add `delta` to the message's reaction count, clamping it at zero."""
    sql = "UPDATE messages SET reactions = greatest(0, reactions + :change) WHERE chat = :chat AND id = :id"
    await tx.execute(sql, chat=chat_key, id=message_id, change=delta)


async def update_profile_names(tx: Transaction, chat_key: ChatKey, people: Collection[Person]) -> None:
    """Store the profile names of `people`, skipping anyone who was erased during the Telegram lookup."""
    sql = "SELECT id FROM people WHERE chat = :chat AND id = ANY(:ids) FOR UPDATE SKIP LOCKED"
    existing_ids = await tx.fetch_column(sql, chat=chat_key, ids=[person.id for person in people])
    await upsert_people(tx, chat_key, [person for person in people if person.id in existing_ids], name_is_own=True)
