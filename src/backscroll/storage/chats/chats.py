"""Chats, their aliases and their topics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from backscroll.core.models.records import Audience, Chat, ChatKey, ChatKind
from backscroll.storage.db.database import Transaction

ALL_TOPICS_SQL = """ARRAY(
    WITH RECURSIVE found(topic) AS (
        SELECT min(topic) FROM messages WHERE chat = :chat
        UNION ALL SELECT (SELECT min(topic) FROM messages WHERE chat = :chat AND topic > found.topic)
        FROM found WHERE topic IS NOT NULL
    ) SELECT topic FROM found WHERE topic IS NOT NULL
)"""
"""A chat's topic ids. Messages are indexed by (topic, time), so time range queries add `topic = ANY(...)`."""


class AdvisoryLock(IntEnum):
    """The first key of each kind of per-chat advisory lock."""

    WRITER = 1
    EMBEDDER = 2
    REGISTRATION = 3
    SUBJECTS = 4


@dataclass(frozen=True, slots=True)
class ChatSize:
    """A chat's message count and embedding backlog."""

    message_count: int
    pending_embedding_count: int
    """Passages without a vector."""


def to_chat(row: Any) -> Chat:
    """Convert a row of `chats` to a Chat."""
    return Chat(row.key, row.telegram_id, row.title, ChatKind(row.kind), row.username)


async def find_chat(tx: Transaction, telegram_id: int) -> Chat | None:
    """Return the chat that has or once had `telegram_id`, or None."""
    row = await tx.fetch_row(
        "SELECT c.* FROM chat_aliases a JOIN chats c ON c.key = a.chat WHERE a.telegram_id = :id", id=telegram_id
    )
    return to_chat(row) if row else None


async def register_chat(
    tx: Transaction, telegram_id: int, title: str, kind: ChatKind, username: str | None = None
) -> Chat:
    """Return the chat with `telegram_id`, creating it if necessary.

    An existing chat keeps its title, because an old export must not rename it.
    """
    if (chat := await find_chat(tx, telegram_id)) and chat.title:
        return chat
    await tx.execute(
        "SELECT pg_advisory_xact_lock(:lock, hashint8(CAST(:id AS bigint)))",
        lock=AdvisoryLock.REGISTRATION,
        id=telegram_id,
    )
    if chat := await find_chat(tx, telegram_id):
        # An erased chat keeps its row, without a title, to preserve its tombstones.
        await tx.execute("UPDATE chats SET title = :title WHERE key = :key AND title = ''", key=chat.key, title=title)
        return replace(chat, title=chat.title or title)
    key = await tx.fetch_value(
        "INSERT INTO chats (telegram_id, title, kind, username) VALUES (:id, :title, :kind, :username) RETURNING key",
        id=telegram_id,
        title=title,
        kind=kind,
        username=username,
    )
    await tx.execute("INSERT INTO chat_aliases VALUES (:id, :key)", id=telegram_id, key=key)
    return Chat(key, telegram_id, title, kind, username)


async def list_chats(tx: Transaction, audience: Audience) -> list[Chat]:
    """Return the chats that `audience` can read, except erased ones, in key order."""
    rows = await tx.fetch_rows(
        "SELECT * FROM chats WHERE title <> '' AND (:everything OR key = ANY(:keys)) ORDER BY key",
        everything=audience.chats is None,
        keys=list(audience.chats or ()),
    )
    return [to_chat(row) for row in rows]


async def get_chat_size(tx: Transaction, chat_key: ChatKey) -> ChatSize:
    """Return the chat's message count and its number of passages pending embedding."""
    message_count = await tx.fetch_value(
        "SELECT coalesce(sum(messages), 0) FROM message_counts WHERE chat = :chat", chat=chat_key
    )
    return ChatSize(
        message_count, await tx.fetch_value("SELECT count(*) FROM waiting WHERE chat = :chat", chat=chat_key)
    )


async def lock_chat(tx: Transaction, chat_key: ChatKey) -> None:
    """Acquire the chat's writer lock until the transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock(:lock, :chat)", lock=AdvisoryLock.WRITER, chat=chat_key)


async def try_advisory_lock(tx: Transaction, lock: AdvisoryLock, chat_key: ChatKey) -> bool:
    """Try to take `lock` on the chat until the transaction ends, without blocking; return whether it succeeded."""
    return bool(await tx.fetch_value("SELECT pg_try_advisory_xact_lock(:lock, :chat)", lock=lock, chat=chat_key))


async def allocate_numbering(tx: Transaction, chat_key: ChatKey) -> int:
    """Allocate and return the chat's next message numbering, for an import."""
    sql = "UPDATE chats SET last_numbering = last_numbering + 1 WHERE key = :chat RETURNING last_numbering"
    return int(await tx.fetch_value(sql, chat=chat_key))


async def set_importing(tx: Transaction, chat_key: ChatKey, is_importing: bool) -> None:
    """Set or clear the chat's import flag. It expires after a minute, in case the importer dies."""
    sql = "UPDATE chats SET importing_until = CASE WHEN :importing THEN now() + '1 minute' END WHERE key = :chat"
    await tx.execute(sql, chat=chat_key, importing=is_importing)


async def is_importing(tx: Transaction, chat_key: ChatKey) -> bool:
    """Return whether an import into the chat is in progress."""
    return bool(await tx.fetch_value("SELECT importing_until > now() FROM chats WHERE key = :chat", chat=chat_key))


async def upsert_topic(tx: Transaction, chat_key: ChatKey, topic: int, title: str, *, rename: bool = True) -> None:
    """Store the title of `topic`. An existing title is replaced only if `rename` is true."""
    await tx.execute(
        """
        INSERT INTO topics VALUES (:chat, :topic, :title)
        ON CONFLICT (chat, id) DO UPDATE SET title = excluded.title WHERE :rename
        """,
        chat=chat_key,
        topic=topic,
        title=title,
        rename=rename,
    )


async def list_topics(tx: Transaction, audience: Audience, chat_key: ChatKey) -> Mapping[int, str]:
    """Return the chat's topic titles by id; empty if `audience` cannot read the chat."""
    if not audience.can_read(chat_key):
        return {}
    return {
        row.id: row.title
        for row in await tx.fetch_rows("SELECT id, title FROM topics WHERE chat = :chat", chat=chat_key)
    }
