"""Hides and deletes messages, and stores tombstones.

The caller holds the chat's lock, and reindexes around the returned positions.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import IntFlag

from backscroll.core.models.records import NUMBER_BITS, ChatKey, MessageId, MessagePosition
from backscroll.storage.chats.chats import ALL_TOPICS_SQL
from backscroll.storage.chats.message_counts import update_message_counts
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy.bot_quotes import discard_quotes, mark_quotes_erased
from backscroll.storage.privacy.deletion_marks import remove_deletion_marks
from backscroll.storage.queue.inbox import InboxStage
from backscroll.storage.tables.registry import get_declared_schema

_TOMBSTONE_TABLES = ("message_tombstones", "sender_tombstones")
_TELEGRAM_CHAT_IDS_SQL = "(SELECT telegram_id FROM chat_aliases WHERE chat = :chat)"
_CONDITIONS = {
    "ids": "id = ANY(:ids)",
    "sender": "sender_id = :sender",
    "topics": "topic = ANY(:topics)",
    "before": f"topic = ANY({ALL_TOPICS_SQL}) AND sent_at < :before",
}


class HiddenReason(IntFlag):
    """Why a message is hidden. It becomes visible again only when no flag is set."""

    DELETED = 1
    BANNED = 2
    TOPIC = 4


@dataclass(frozen=True, slots=True)
class MessageSelection:
    """The messages of a chat that match every given condition. The field names are SQL parameter names."""

    chat: ChatKey
    ids: Collection[MessageId] | None = None
    sender: int | None = None
    topics: Collection[int] | None = None
    before: datetime | None = None

    @property
    def parameters(self) -> dict[str, object]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name)) is not None}

    @property
    def condition(self) -> str:
        return " AND ".join(["chat = :chat", *(sql for name, sql in _CONDITIONS.items() if name in self.parameters)])


async def count_messages(tx: Transaction, selection: MessageSelection) -> int:
    """Return the number of messages in `selection`."""
    return int(
        await tx.fetch_value(f"SELECT count(*) FROM messages WHERE {selection.condition}", **selection.parameters)
    )


async def set_hidden_flag(
    tx: Transaction, selection: MessageSelection, flag: int, *, enabled: bool, limit: int
) -> list[MessagePosition]:
    """Set or clear `flag` on up to `limit` messages of `selection`; return the positions of those changed."""
    sql = f"""
        UPDATE messages SET hidden = hidden # CAST(:flag AS smallint) WHERE chat = :chat AND id = ANY(ARRAY(
            SELECT id FROM messages WHERE {selection.condition} AND (hidden & CAST(:flag AS smallint) = 0) = :on
            LIMIT :limit
        )) RETURNING topic, sent_at, id
    """
    return await tx.fetch_objects(MessagePosition, sql, flag=flag, on=enabled, limit=limit, **selection.parameters)


async def delete_messages(tx: Transaction, selection: MessageSelection, limit: int) -> list[MessagePosition]:
    """Delete up to `limit` messages of `selection`, and return their positions.

    Also deletes the exchanges asked in them, and the people who have no message left.
    """
    sql = f"""
        DELETE FROM messages
        WHERE chat = :chat AND id = ANY(ARRAY(SELECT id FROM messages WHERE {selection.condition} LIMIT :limit))
        RETURNING topic, sent_at, id, sender_id
    """
    rows = await tx.fetch_rows(sql, limit=limit, **selection.parameters)
    await update_message_counts(tx, selection.chat, removed=[row.sent_at for row in rows])
    deleted_ids = [row.id for row in rows]
    await remove_deletion_marks(tx, selection.chat, deleted_ids)
    # Retention only limits what is stored, so it does not redact the replies that the bot has posted.
    await (discard_quotes if selection.before else mark_quotes_erased)(tx, selection.chat, deleted_ids)
    await tx.execute(
        """
        DELETE FROM exchanges WHERE chat = :chat AND (asked_in = ANY(:ids) OR asker = :sender OR asked_at < :before)
        """,
        chat=selection.chat,
        ids=[*deleted_ids, *(selection.ids or ())],
        sender=selection.sender,
        before=selection.before,
    )
    await tx.execute(
        """
        DELETE FROM people p WHERE chat = :chat AND id = ANY(:senders)
            AND NOT EXISTS (SELECT FROM messages WHERE chat = :chat AND sender_id = p.id)
        """,
        chat=selection.chat,
        senders=list({row.sender_id for row in rows}),
    )
    return [MessagePosition(row.topic, row.sent_at, row.id) for row in rows]


async def clear_generated_answers(tx: Transaction, chat_key: ChatKey) -> None:
    """Clear the text of every answer that searched the chat: the model may have used any message, cited or not."""
    await tx.execute("UPDATE exchanges SET said = NULL WHERE said IS NOT NULL AND :chat = ANY(searched)", chat=chat_key)


async def delete_dead_letters(tx: Transaction, chat_key: ChatKey) -> None:
    """Delete the chat's dead-lettered updates, because whose text they contain cannot be determined."""
    await tx.execute(
        f"DELETE FROM inbox WHERE stage = :stage AND room IN {_TELEGRAM_CHAT_IDS_SQL}",
        chat=chat_key,
        stage=InboxStage.DEAD_LETTER,
    )


async def add_message_tombstone(
    tx: Transaction, chat_key: ChatKey, message_id: MessageId, sender_id: int | None, sent_at: datetime | None
) -> list[MessageId]:
    """Add a tombstone that prevents the message from being stored again.

    Return all its ids: in a basic group, an import may have stored it under another numbering.
    """
    parameters = {"chat": chat_key, "message": message_id, "sender": sender_id, "sent_at": sent_at}
    await tx.execute(
        "INSERT INTO message_tombstones VALUES (:chat, :message, :sender, :sent_at) ON CONFLICT DO NOTHING",
        **parameters,
    )
    duplicate_ids = await tx.fetch_column(
        f"""
        SELECT id FROM messages WHERE chat = :chat AND sender_id = :sender AND sent_at = :sent_at
            AND id >> {NUMBER_BITS} NOT IN (0, CAST(:message AS bigint) >> {NUMBER_BITS})
        """,
        **parameters,
    )
    return [message_id, *duplicate_ids]


async def add_sender_tombstone(
    tx: Transaction, chat_key: ChatKey, sender_id: int, claimed_by: int | None = None
) -> None:
    """Add a tombstone that prevents the sender's messages from being stored.

    `claimed_by` is the user who opted out under the name that a name-only `sender_id` represents. Such a claim
    never downgrades an unconditional tombstone that an admin added.
    """
    sql = """
        INSERT INTO sender_tombstones VALUES (:chat, :sender, :name_of)
        ON CONFLICT (chat, sender_id) DO UPDATE SET name_of = NULL WHERE excluded.name_of IS NULL
    """
    await tx.execute(sql, chat=chat_key, sender=sender_id, name_of=claimed_by)


async def remove_sender_tombstone(tx: Transaction, chat_key: ChatKey, sender_id: int) -> bool:
    """Delete the sender's tombstone and their name claims; return whether there were any."""
    sql = "DELETE FROM sender_tombstones WHERE chat = :chat AND :sender IN (sender_id, name_of)"
    return bool(await tx.execute(sql, chat=chat_key, sender=sender_id))


async def has_tombstone(tx: Transaction, chat_key: ChatKey, sender_id: int) -> bool:
    """Return whether the sender has a tombstone in the chat."""
    sql = "SELECT EXISTS (SELECT FROM sender_tombstones WHERE chat = :chat AND sender_id = :sender)"
    return bool(await tx.fetch_value(sql, chat=chat_key, sender=sender_id))


async def delete_chat(tx: Transaction, chat_key: ChatKey) -> None:
    """Delete all of the chat's data except its tombstones.

    Tombstones remain under a chat row without a title, so that a later import cannot restore erased data.
    """
    await clear_generated_answers(tx, chat_key)
    await delete_dead_letters(tx, chat_key)
    await tx.execute("DELETE FROM exchanges WHERE :chat = ANY(cited_chats)", chat=chat_key)
    # Delete from `waiting` first: this blocks until an in-flight embedding commits, so its vectors are deleted too.
    chat_tables = (name for name, table in get_declared_schema().tables.items() if "chat" in table.columns)
    for table in sorted(chat_tables, key=lambda name: name != "waiting"):
        if table not in (*_TOMBSTONE_TABLES, "chat_aliases"):
            await tx.execute(f"DELETE FROM {table} WHERE chat = :chat", chat=chat_key)
    await tx.execute("UPDATE chats SET title = '', username = NULL WHERE key = :chat", chat=chat_key)
    no_tombstones_sql = " AND ".join(
        f"NOT EXISTS (SELECT FROM {table} WHERE chat = :chat)" for table in _TOMBSTONE_TABLES
    )
    await tx.execute(f"DELETE FROM chats WHERE key = :chat AND {no_tombstones_sql}", chat=chat_key)
