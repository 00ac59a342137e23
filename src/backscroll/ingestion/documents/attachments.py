"""Synchronizes a chat's attachments with its messages."""

from collections.abc import Collection, Iterable, Sequence
from itertools import batched

from backscroll.core.models.records import ChatKey, MessageId, Passage, PassageId
from backscroll.ingestion.documents.urls import extract_links
from backscroll.storage import attachments as storage
from backscroll.storage.attachments import Attachment, AttachmentState
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.passages import update_passages
from backscroll.storage.privacy.erasure_log import ErasureKind, log_erasure
from backscroll.storage.privacy.removal import clear_generated_answers

MAX_LINKS_PER_MESSAGE = 3
MAX_BACKFILL_MESSAGES = 5_000
PASSAGE_BATCH_SIZE = 200
"""Computing the terms of more passages in one call would block the event loop for too long."""


async def sync_attachments(tx: Transaction, chat_key: ChatKey, message_ids: Collection[MessageId]) -> None:
    """Remove the stale attachments of `message_ids` and enqueue their links, if the chat reads links.

    Call it after the messages were added, edited, hidden, shown or deleted.
    """
    if not message_ids or not await storage.is_link_reading_enabled(tx, chat_key):
        return
    for state in await storage.get_attachment_states(tx, chat_key, message_ids):
        if not _is_still_posted(state):
            await _reset_attachment(tx, state)
            await storage.delete_attachment(tx, state.attachment)
        elif state.is_outdated:
            await _reset_attachment(tx, state)
    await _enqueue_links(
        tx, chat_key, await storage.find_messages_with_links(tx, chat_key, message_ids, len(message_ids))
    )


async def enqueue_posted_file(
    tx: Transaction, chat_key: ChatKey, message_id: MessageId, name: str, file_id: str
) -> None:
    """Enqueue a file of the already stored message `message_id` for reading, if the chat reads links."""
    if await storage.is_link_reading_enabled(tx, chat_key):
        await storage.enqueue_attachments(tx, chat_key, [Attachment(chat_key, message_id, name, file_id)])


async def enable_link_reading(tx: Transaction, chat_key: ChatKey) -> None:
    """Turn on link reading for the chat and enqueue the links of up to `MAX_BACKFILL_MESSAGES` messages."""
    await lock_chat(tx, chat_key)
    await storage.set_link_reading(tx, chat_key, True)
    await _enqueue_links(
        tx, chat_key, await storage.find_messages_with_links(tx, chat_key, None, MAX_BACKFILL_MESSAGES)
    )


async def disable_link_reading(tx: Transaction, chat_key: ChatKey) -> None:
    """Turn off link reading for the chat and delete its attachments and their passages."""
    await lock_chat(tx, chat_key)
    await log_erasure(tx, ErasureKind.LINK_READING, chat=chat_key)
    await storage.set_link_reading(tx, chat_key, False)
    await remove_passages(tx, chat_key, await storage.delete_chat_attachments(tx, chat_key))


async def add_passages(tx: Transaction, chat_key: ChatKey, passages: Sequence[Passage]) -> None:
    """Add `passages` to the chat's index in batches."""
    for batch in batched(passages, PASSAGE_BATCH_SIZE, strict=False):
        await update_passages(tx, chat_key, add=batch)


async def remove_passages(tx: Transaction, chat_key: ChatKey, passage_ids: Sequence[PassageId]) -> None:
    """Remove `passage_ids` from the index in batches, and drop the chat's generated answers, which may quote them."""
    for batch in batched(passage_ids, 10 * PASSAGE_BATCH_SIZE, strict=False):
        await update_passages(tx, chat_key, remove=batch)
    if passage_ids:
        await clear_generated_answers(tx, chat_key)


def _is_still_posted(state: AttachmentState) -> bool:
    """Return whether the attachment's link or file name is still in its message's text."""
    attachment, text = state.attachment, state.message_text or ""
    return attachment.target in (text if attachment.file_id else extract_links(text)[:MAX_LINKS_PER_MESSAGE])


async def _reset_attachment(tx: Transaction, state: AttachmentState) -> None:
    """Remove the passages of `state`, if any, and enqueue its attachment again."""
    if state.passage_ids:
        await remove_passages(tx, state.attachment.chat_key, state.passage_ids)
        await storage.requeue_attachment(tx, state.attachment)


async def _enqueue_links(tx: Transaction, chat_key: ChatKey, texts: Iterable[tuple[MessageId, str]]) -> None:
    """Enqueue the first `MAX_LINKS_PER_MESSAGE` links of each of `texts` for reading."""
    if links := [
        Attachment(chat_key, message_id, link, None)
        for message_id, text in texts
        for link in extract_links(text)[:MAX_LINKS_PER_MESSAGE]
    ]:
        await storage.enqueue_attachments(tx, chat_key, links)
