"""Reads and updates what was indexed under earlier masking rules."""

from backscroll.core.models.records import ChatKey, Passage
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.passages import PASSAGE_COLUMNS, to_passage


async def list_unmasked_chats(tx: Transaction) -> list[ChatKey]:
    """Return the chats whose index may still hold credentials."""
    return await tx.fetch_column("SELECT key FROM chats WHERE needs_masking ORDER BY key")


async def mark_chat_masked(tx: Transaction, chat_key: ChatKey) -> None:
    """Record that the index of the chat follows the current masking rules."""
    await tx.execute("UPDATE chats SET needs_masking = false WHERE key = :chat", chat=chat_key)


async def list_message_topics(tx: Transaction, chat_key: ChatKey) -> list[int]:
    """Return the topics in which the chat has messages."""
    return await tx.fetch_column("SELECT DISTINCT topic FROM messages WHERE chat = :chat", chat=chat_key)


async def load_non_message_passages(tx: Transaction, chat_key: ChatKey) -> list[Passage]:
    """Return the passages of notes, documents and attachments, each source's in reading order."""
    sql = f"SELECT {PASSAGE_COLUMNS} FROM passages WHERE chat = :chat AND id < 0 ORDER BY id DESC"
    return [to_passage(row) for row in await tx.fetch_rows(sql, chat=chat_key)]
