"""Indexes a group's facts as passages, so that search finds them. The caller holds the chat's lock."""

from collections.abc import Collection

from backscroll.core.models.facts import Fact
from backscroll.core.models.records import NO_TOPIC, PART_BITS, ChatKey, MessageId, Origin, Passage, PassageId
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.passages import update_passages
from backscroll.storage.privacy.bot_quotes import discard_quotes, mark_quotes_erased
from backscroll.storage.privacy.removal import clear_generated_answers

# A note is a burst of its own, so that it can be linked to a question. These lie far below the documents' ids.
_NOTE_BURST_BASE = -(1 << 40)

IS_EXPIRED_NOTE_SQL = f"""(p.origin = {Origin.NOTE:d} AND EXISTS (
    SELECT FROM facts WHERE id = {_NOTE_BURST_BASE} - p.burst AND renewed_at + lifetime <= now()
))"""
"""A condition on the passage `p`, for the interval between a note's expiry and its deletion."""


async def index_note(tx: Transaction, chat_key: ChatKey, note: Fact) -> None:
    """Insert or replace the passage of `note`."""
    passage = Passage(
        id=_to_passage_id(note.id),
        burst=_to_burst_id(note.id),
        message_ids=(),
        sent_at=note.renewed_at,
        sender_id=None,
        topic=NO_TOPIC,
        text=note.text,
        is_evidence=True,
        origin=Origin.NOTE,
    )
    await update_passages(tx, chat_key, remove=[passage.id], add=[passage])


async def unindex_notes(tx: Transaction, chat_key: ChatKey, note_ids: Collection[int]) -> None:
    """Delete the passages and reply links of `note_ids`, and clear the chat's generated answers."""
    await update_passages(tx, chat_key, remove=[_to_passage_id(note_id) for note_id in note_ids])
    sql = "DELETE FROM links WHERE chat = :chat AND burst = ANY(:bursts)"
    await tx.execute(sql, chat=chat_key, bursts=[_to_burst_id(note_id) for note_id in note_ids])
    await clear_generated_answers(tx, chat_key)
    await discard_quotes(tx, chat_key, [_to_burst_id(note_id) for note_id in note_ids])


async def mark_note_quotes_erased(tx: Transaction, chat_key: ChatKey, note_ids: Collection[int]) -> None:
    """Queue the bot's replies that quote the notes `note_ids` for redaction."""
    await mark_quotes_erased(tx, chat_key, [_to_burst_id(note_id) for note_id in note_ids])


async def link_note(tx: Transaction, chat_key: ChatKey, note_id: int, question_id: MessageId) -> None:
    """Link the note as a reply to `question_id`, so that the question's text retrieves it without being copied."""
    sql = "INSERT INTO links VALUES (:chat, :burst, :question, 1, false) ON CONFLICT DO NOTHING"
    await tx.execute(sql, chat=chat_key, burst=_to_burst_id(note_id), question=question_id)


async def copy_note_links(tx: Transaction, chat_key: ChatKey, source_id: int, target_id: int) -> None:
    """Link the note `target_id` to every question that the note `source_id` answers."""
    sql = "SELECT parent FROM links WHERE chat = :chat AND burst = :burst"
    for question_id in await tx.fetch_column(sql, chat=chat_key, burst=_to_burst_id(source_id)):
        await link_note(tx, chat_key, target_id, question_id)


def _to_burst_id(note_id: int) -> MessageId:
    """Return the synthetic burst id of the note."""
    return MessageId(_NOTE_BURST_BASE - note_id)


def _to_passage_id(note_id: int) -> PassageId:
    """Return the passage id of the note."""
    return PassageId(_to_burst_id(note_id) << PART_BITS)
