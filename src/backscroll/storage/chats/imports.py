"""Queries that reconcile an import with the chat's stored data."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from backscroll.core.models.records import NO_TOPIC, NUMBER_BITS, ChatKey, MessageId
from backscroll.core.models.senders import MAX_NAME_ONLY_ID
from backscroll.storage.db.database import Transaction

_FIRST_PRIVATE_ID = 1 << NUMBER_BITS


class ThreadPosition(NamedTuple):
    """A message's topic and reply target, and whether the bot received it live."""

    id: MessageId
    topic: int
    reply_to: MessageId | None
    live: bool


async def disable_synchronous_commit(tx: Transaction) -> None:
    """Let `tx` commit without waiting for the disk.

    A power failure may lose the whole transaction, until a later one commits synchronously.
    """
    await tx.execute("SET LOCAL synchronous_commit = off")


async def add_alias(tx: Transaction, chat_key: ChatKey, telegram_id: int) -> None:
    """Add `telegram_id` as an alias of the chat, unless it is already in use."""
    await tx.execute(
        "INSERT INTO chat_aliases VALUES (:id, :chat) ON CONFLICT DO NOTHING", id=telegram_id, chat=chat_key
    )


async def get_topics_by_message_id(tx: Transaction, chat_key: ChatKey) -> dict[MessageId, int]:
    """Return the topic of each message outside General, and of each topic's creation message."""
    sql = """
        SELECT id, topic FROM messages WHERE chat = :chat AND topic > 0
        UNION ALL SELECT id, id FROM topics WHERE chat = :chat
    """
    return {row.id: row.topic for row in await tx.fetch_rows(sql, chat=chat_key)}


async def list_tombstones_between(
    tx: Transaction, chat_key: ChatKey, since: datetime, until: datetime
) -> list[tuple[int | None, datetime]]:
    """Return the sender and timestamp of each tombstone of a privately numbered message in [since, until]."""
    sql = f"""
        SELECT sender_id, sent_at FROM message_tombstones
        WHERE chat = :chat AND message >= {_FIRST_PRIVATE_ID} AND sent_at BETWEEN :since AND :until
    """
    return [(row.sender_id, row.sent_at) for row in await tx.fetch_rows(sql, chat=chat_key, since=since, until=until)]


async def list_privately_numbered_ids(
    tx: Transaction,
    chat_key: ChatKey,
    topics: Collection[int],
    since: datetime,
    until: datetime,
    *,
    only_approximate: bool,
) -> list[MessageId]:
    """Return the ids of privately numbered messages sent in [since, until], in General or `topics`.

    With `only_approximate`, return only those whose timestamp is approximate.
    """
    sql = f"""
        SELECT id FROM messages WHERE chat = :chat AND topic = ANY(:topics) AND sent_at BETWEEN :since AND :until
            AND id >> {NUMBER_BITS} > 0 AND (rough OR NOT :only_approximate)
    """
    return await tx.fetch_column(
        sql, chat=chat_key, topics=[NO_TOPIC, *topics], since=since, until=until, only_approximate=only_approximate
    )


async def get_previous_message_time(tx: Transaction, chat_key: ChatKey, message_id: MessageId) -> datetime | None:
    """Return the timestamp of the stored message with the next lower id than `message_id`, or None."""
    sql = "SELECT sent_at FROM messages WHERE chat = :chat AND id < :message ORDER BY id DESC LIMIT 1"
    sent_at: datetime | None = await tx.fetch_value(sql, chat=chat_key, message=message_id)
    return sent_at


async def delete_unused_name_only_people(tx: Transaction, chat_key: ChatKey) -> None:
    """Delete the name-only people whose messages have all been reassigned to a real sender id."""
    sql = f"""
        DELETE FROM people p WHERE chat = :chat AND id <= {MAX_NAME_ONLY_ID}
            AND NOT EXISTS (SELECT FROM messages WHERE chat = :chat AND sender_id = p.id)
    """
    await tx.execute(sql, chat=chat_key)


async def list_thread_positions(tx: Transaction, chat_key: ChatKey, max_id: int) -> list[ThreadPosition]:
    """Return the thread positions of the messages with ids up to `max_id`, in id order."""
    sql = "SELECT id, topic, reply_to, live FROM messages WHERE chat = :chat AND id <= :max_id ORDER BY id"
    return await tx.fetch_objects(ThreadPosition, sql, chat=chat_key, max_id=max_id)


async def add_message_tombstones(tx: Transaction, chat_key: ChatKey, message_ids: Collection[MessageId]) -> None:
    """Add a tombstone for each of `message_ids`."""
    sql = "INSERT INTO message_tombstones SELECT :chat, unnest(CAST(:ids AS bigint[])) ON CONFLICT DO NOTHING"
    await tx.execute(sql, chat=chat_key, ids=list(message_ids))
