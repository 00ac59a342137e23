"""Queries over all stored data of one user, for data export and erasure."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from backscroll.core.models.facts import FactOwner
from backscroll.core.models.records import ChatKey, Message, MessageId
from backscroll.core.models.senders import derive_sender_id
from backscroll.storage.chats.chats import AdvisoryLock
from backscroll.storage.db.database import Transaction

_ALL_CHATS_SQL = "chat = ANY(ARRAY(SELECT key FROM chats))"
_FORWARDS_SQL = "messages WHERE chat = :chat AND forwarded_from IS NOT NULL"
_USER_COLUMN_BY_TABLE = {
    "bans": "person",
    "facts": "person",
    "memory_choices": "person",
    "exchanges": "asker",
    "votes": "person",
    "visitors": "person",
    "member_joins": "person",
    "people": "id",
}


async def get_user_names_by_chat(tx: Transaction, user_id: int) -> dict[ChatKey, set[str]]:
    """Return each chat where the user has been seen, with the names stored for them there."""
    sql = f"""
        SELECT chat, sender_name AS name FROM messages WHERE {_ALL_CHATS_SQL} AND sender_id = :person
        UNION SELECT chat, name FROM people WHERE {_ALL_CHATS_SQL} AND id = :person
        UNION SELECT chat, NULL FROM visitors WHERE person = :person
    """
    names: dict[ChatKey, set[str]] = {}
    for row in await tx.fetch_rows(sql, person=user_id):
        names.setdefault(row.chat, set()).update(filter(None, [row.name]))
    return names


async def list_chat_keys(tx: Transaction) -> list[ChatKey]:
    """Return the keys of all chats, including erased ones."""
    return await tx.fetch_column("SELECT key FROM chats ORDER BY key")


async def has_duplicate_name(tx: Transaction, chat_key: ChatKey, user_id: int, name: str) -> bool:
    """Return whether another user in the chat has the same `name`."""
    sql = "SELECT EXISTS (SELECT FROM people WHERE chat = :chat AND name = :name AND id > 0 AND id <> :person)"
    return bool(await tx.fetch_value(sql, chat=chat_key, person=user_id, name=name))


async def list_user_messages(tx: Transaction, chat_key: ChatKey, user_id: int) -> list[dict[str, Any]]:
    """Return the user's messages in the chat as dicts for a data export, oldest first."""
    sql = """
        SELECT id, topic, sent_at, edited_at, text, hidden <> 0 AS hidden, CASE WHEN live THEN sender_name END AS name
        FROM messages WHERE chat = :chat AND sender_id = :person ORDER BY sent_at, id
    """
    return [row._asdict() for row in await tx.fetch_rows(sql, chat=chat_key, person=user_id)]


async def list_user_message_ids(tx: Transaction, chat_key: ChatKey, user_id: int) -> list[MessageId]:
    """Return the ids of the user's messages in the chat, and of other people's forwards of their messages."""
    own_ids = await tx.fetch_column(
        "SELECT id FROM messages WHERE chat = :chat AND sender_id = :id", chat=chat_key, id=user_id
    )
    return list({*own_ids, *await list_forwarded_message_ids(tx, chat_key, user_id)})


async def list_forwarded_message_ids(tx: Transaction, chat_key: ChatKey, user_id: int) -> list[MessageId]:
    """Return the ids of the chat's messages that were forwarded from the user."""
    return await tx.fetch_column(
        f"SELECT id FROM {_FORWARDS_SQL} AND forwarded_from_id = :person", chat=chat_key, person=user_id
    )


async def list_name_only_message_ids(
    tx: Transaction, chat_key: ChatKey, name_only_ids: Collection[int]
) -> list[MessageId]:
    """Return the ids of messages and forwards whose author is known only by a name in `name_only_ids`."""
    if not name_only_ids:
        return []
    sql = "SELECT id FROM messages WHERE chat = :chat AND sender_id = ANY(:names)"
    message_ids = set(await tx.fetch_column(sql, chat=chat_key, names=list(name_only_ids)))
    sql = f"SELECT forwarded_from, array_agg(id) AS ids FROM {_FORWARDS_SQL} AND forwarded_from_id IS NULL GROUP BY 1"
    for row in await tx.fetch_rows(sql, chat=chat_key):
        if derive_sender_id(row.forwarded_from) in name_only_ids:
            message_ids.update(row.ids)
    return list(message_ids)


async def list_user_questions(tx: Transaction, user_id: int) -> list[dict[str, Any]]:
    """Return the user's questions and their answers as dicts for a data export."""
    sql = "SELECT asked_at, kind, question, said AS answer FROM exchanges WHERE asker = :person ORDER BY id"
    return [row._asdict() for row in await tx.fetch_rows(sql, person=user_id)]


async def list_user_votes(tx: Transaction, user_id: int) -> list[dict[str, Any]]:
    """Return the user's votes on answers as dicts for a data export."""
    sql = "SELECT asked_at, up FROM votes JOIN exchanges ON id = exchange WHERE person = :person ORDER BY id"
    return [row._asdict() for row in await tx.fetch_rows(sql, person=user_id)]


async def list_user_conversations(tx: Transaction, user_id: int) -> list[FactOwner]:
    """Return the owner of each conversation in which the user has facts."""
    sql = "SELECT DISTINCT chat, topic FROM facts WHERE person = :person AND is_conversation"
    return [
        FactOwner.for_conversation(user_id, row.chat, row.topic) for row in await tx.fetch_rows(sql, person=user_id)
    ]


async def find_updates_mentioning_user(tx: Transaction, user_id: int) -> Sequence[Any]:
    """Return the inbox rows that may contain the user's data.

    These contain `user_id`, or are replies or callback queries, which may embed an answer that quoted the user.
    """
    sql = """
        SELECT id, room, raw, stage, received_at FROM inbox
        WHERE strpos(raw, :person) > 0 OR strpos(raw, '"reply_to_message"') > 0 OR strpos(raw, '"callback_query"') > 0
    """
    return await tx.fetch_rows(sql, person=str(user_id))


async def rewrite_update(tx: Transaction, entry_id: int, raw: str) -> None:
    """Replace the raw JSON of the inbox entry `entry_id`."""
    await tx.execute("UPDATE inbox SET raw = :raw WHERE id = :id", id=entry_id, raw=raw)


async def record_user_erasure(tx: Transaction, user_id: int, names: Collection[str]) -> datetime:
    """Record that the user, known by `names`, was erased now; return the erasure timestamp."""
    sql = """
        INSERT INTO forgotten_people AS old VALUES (:person, clock_timestamp(), :digests)
        ON CONFLICT (person) DO UPDATE SET erased_at = excluded.erased_at,
            name_digests = ARRAY(SELECT DISTINCT unnest(old.name_digests || excluded.name_digests))
        RETURNING erased_at
    """
    erased_at: datetime = await tx.fetch_value(sql, person=user_id, digests=[derive_sender_id(name) for name in names])
    return erased_at


async def list_users_erased_since(tx: Transaction, since: datetime) -> list[int]:
    """Return the ids of the users erased at or after `since`."""
    return await tx.fetch_column("SELECT person FROM forgotten_people WHERE erased_at >= :since", since=since)


async def find_messages_of_erased_users(tx: Transaction, messages: Sequence[Message]) -> set[MessageId]:
    """Return the ids of the `messages` sent by, or forwarded from, a user before that user's erasure."""
    if not messages:
        return set()
    sql = "SELECT person, name_digests, erased_at FROM forgotten_people WHERE erased_at >= :earliest ORDER BY erased_at"
    rows = await tx.fetch_rows(sql, earliest=min(message.sent_at for message in messages))
    erased_at = {sender_id: row.erased_at for row in rows for sender_id in (row.person, *row.name_digests)}

    def is_from_erased_user(message: Message) -> bool:
        author_ids = [message.sender_id]
        if message.sender_id is None and not message.live:
            author_ids.append(derive_sender_id(message.sender_name))
        if message.forwarded_from:
            author_ids.append(message.forwarded_from_id or derive_sender_id(message.forwarded_from))
        # Telegram's times are whole seconds, and a live message of that very second may have come after.
        sent_at = message.sent_at.timestamp() + message.live
        return any(sent_at <= erased_at[sender_id].timestamp() for sender_id in author_ids if sender_id in erased_at)

    return {message.id for message in messages if is_from_erased_user(message)} if rows else set()


async def delete_personal_rows(tx: Transaction, user_id: int) -> None:
    """Delete the user's bans, facts, preferences, exchanges, votes, group presence and names in all chats.

    The hourly quota row remains, or erasure would reset the quota. It holds only an id and a count.
    """
    for table, column in _USER_COLUMN_BY_TABLE.items():
        await tx.execute(f"DELETE FROM {table} WHERE {column} = :person", person=user_id)
    await tx.execute("DELETE FROM bot_quotes WHERE :person IN (room, receiver) AND NOT is_erased", person=user_id)
    await tx.execute("UPDATE groups SET added_by = NULL WHERE added_by = :person", person=user_id)


async def lock_subjects(tx: Transaction, chat_key: ChatKey) -> None:
    """Acquire the chat's clustering lock, which must be taken before its writer lock.

    A clustering in progress has read text that is about to be erased.
    """
    await tx.execute("SELECT pg_advisory_xact_lock(:lock, :chat)", lock=AdvisoryLock.SUBJECTS, chat=chat_key)
