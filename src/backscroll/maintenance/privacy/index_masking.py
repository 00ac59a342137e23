"""Removes credentials from the index of chats that were stored before the current masking rules."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter

from backscroll.core.masking.masks import MASK, find_credentials, mask_passage
from backscroll.core.masking.seed_phrases import PHRASE_WORD_COUNT
from backscroll.core.models.records import ChatKey, Message, MessageId, MessagePosition, Passage
from backscroll.core.text.spans import clip_spans, replace_spans
from backscroll.core.text.tokenization import tokenize_text
from backscroll.ingestion.indexing.bursts import group_bursts
from backscroll.ingestion.indexing.masking import mask_bursts
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.chats.messages import get_visible_messages_from
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.index import masking as storage
from backscroll.storage.index.passages import update_passages
from backscroll.storage.index.subjects import delete_subjects_with_keywords
lazy from backscroll.ingestion.pipeline import reindex_positions

log = logging.getLogger(__name__)

_BATCH_SIZE = 5_000
_EARLIEST_TIME = datetime(1900, 1, 1, tzinfo=UTC)


async def mask_stored_chats(database: Database) -> None:
    """Reindex the passages with credentials in chats flagged `needs_masking`. An interrupted chat stays flagged."""
    async with database.transaction() as tx:
        chat_keys = await storage.list_unmasked_chats(tx)
    if chat_keys:
        log.warning("Masking credentials in the stored chats. This is done once, and leaves the messages as they are.")
    for chat_key in chat_keys:
        async with database.transaction() as tx:
            topics = await storage.list_message_topics(tx, chat_key)
        for topic in topics:
            await _mask_topic(database, chat_key, topic)
        async with database.transaction() as tx:
            await lock_chat(tx, chat_key)
            await _mask_non_message_passages(tx, chat_key)
            await storage.mark_chat_masked(tx, chat_key)


async def _mask_topic(database: Database, chat_key: ChatKey, topic: int) -> None:
    """Mask the passages of `topic`, in batches that overlap by the length of a seed phrase."""
    position = MessagePosition(topic, _EARLIEST_TIME, MessageId(0))
    while True:
        async with database.transaction() as tx:
            messages = await get_visible_messages_from(tx, chat_key, position, _BATCH_SIZE)
            await _mask_batch(tx, chat_key, messages)
        if len(messages) < _BATCH_SIZE:
            return
        position = messages[-PHRASE_WORD_COUNT].position


async def _mask_batch(tx: Transaction, chat_key: ChatKey, messages: Sequence[Message]) -> None:
    """Reindex around those of the consecutive `messages` that contain a credential."""
    masked = (message for burst in mask_bursts(group_bursts(messages)) for message in burst.messages)
    if changed := [(old, new) for old, new in zip(messages, masked, strict=True) if old.text != new.text]:
        await reindex_positions(tx, chat_key, [old.position for old, _ in changed])
        masked_words = {
            word for old, new in changed for word in set(tokenize_text(old.text)) - set(tokenize_text(new.text))
        }
        await delete_subjects_with_keywords(tx, chat_key, masked_words)


async def _mask_non_message_passages(tx: Transaction, chat_key: ChatKey) -> None:
    """Replace the passages of notes, documents and attachments that contain a credential."""
    stored = await storage.load_non_message_passages(tx, chat_key)
    sections = (list(section) for _, section in groupby(stored, key=attrgetter("burst", "label")))
    masked = (passage for section in sections for passage in _mask_section(section))
    changed = [new for old, new in zip(stored, masked, strict=True) if new != old]
    await update_passages(tx, chat_key, remove=[passage.id for passage in changed], add=changed)


def _mask_section(passages: Sequence[Passage]) -> Iterator[Passage]:
    """Yield the `passages` of one section masked as a single text, since a key may have been split between them."""
    heading = passages[0].text.partition("\n")[0] + "\n"
    if len(passages) == 1 or not all(passage.text.startswith(heading) for passage in passages):
        heading = ""
    bodies = [passage.text.removeprefix(heading) for passage in passages]
    spans, start = find_credentials("\n".join(bodies)), 0
    for passage, body in zip(passages, bodies, strict=True):
        masked_body = replace_spans(body, clip_spans(spans, start, start + len(body)), MASK)
        yield mask_passage(replace(passage, text=heading + masked_body))
        start += len(body) + 1
