"""Imports an exported chat in batches through the ingestion pipeline."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, field

from backscroll.core.errors import BackscrollError, ExportError, ExportErrorCode
from backscroll.core.models.records import EXPORT_NUMBERING, OPERATOR, Audience, Chat, ChatKind, Message, get_numbering
from backscroll.ingestion.attribution import erase_newly_attributed_messages
from backscroll.ingestion.deduplication import (
    MAX_TIME_ZONE_OFFSET,
    MessageIdMapper,
    can_be_same_instant,
    can_be_same_sender,
)
from backscroll.ingestion.exports.chats import ExportedChat, stream_records
from backscroll.ingestion.exports.prefetch import BatchPrefetcher
from backscroll.ingestion.exports.records import RecordBatch, RecordParser
from backscroll.ingestion.indexing.embedding import estimate_token_count
from backscroll.ingestion.message_roles import BotIdentity, load_bot_identity
from backscroll.ingestion.pipeline import IngestCounts, ingest_messages, reindex_positions
from backscroll.storage.chats import chats, imports
from backscroll.storage.chats.messages import get_messages, pin_messages
from backscroll.storage.db.database import Database, DatabaseUnavailableError, Transaction
from backscroll.storage.index.passages import analyze_after_bulk_load, analyze_chat_columns
from backscroll.storage.privacy.bans import hide_banned_messages

_BATCH_SIZE = 8_000
"""Live messages of the chat wait while a batch is stored. Smaller batches update frequent terms more often."""
_MIN_MESSAGES_TO_ANALYZE = 2_000


@dataclass(slots=True)
class ImportReport:
    """The progress or result of an import."""

    chat: Chat
    counts: IngestCounts = field(default_factory=IngestCounts)
    skipped: Counter[str] = field(default_factory=Counter)
    fraction_read: float = 0.0

    def __str__(self) -> str:
        """Return a one-line summary that accounts for every record."""
        counts = self.counts
        skipped = {f"{reason} record{'s' * (count != 1)}": count for reason, count in self.skipped.items()}
        skipped["erased earlier or opted out"] = counts.erased
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.items() if count)
        stored = f"{counts.new:,} new, {counts.updated:,} updated, {counts.unchanged:,} already there"
        return f"{stored}, {sum(skipped.values()):,} skipped" + (f" ({reasons})" if reasons else "")


class _ChatRemovedError(ExportError):
    """The target chat was erased or merged during the import."""


async def estimate_export_tokens(exported: ExportedChat) -> int:
    """Return the approximate number of tokens needed to embed `exported`, without storing or sending anything."""
    byte_count = 0
    async for batch in preview_batches(exported):
        byte_count += sum(len(message.text.encode()) for message in batch.messages)
    return estimate_token_count(byte_count)


async def preview_batches(exported: ExportedChat) -> AsyncGenerator[RecordBatch]:
    """Yield the parsed batches of `exported` without storing them."""
    parser = RecordParser(exported, EXPORT_NUMBERING, BotIdentity())
    with closing(BatchPrefetcher(exported, parser, _BATCH_SIZE)) as batches:
        async for batch, _ in batches:
            yield batch


async def import_chat(
    database: Database,
    exported: ExportedChat,
    *,
    target_chat: Chat | None = None,
    on_progress: Callable[[ImportReport], Awaitable[None]] | None = None,
) -> ImportReport:
    """Import `exported` into `target_chat`, or into the chat that it identifies, and return the report.

    Each batch is one transaction, so live messages are not blocked and an interrupted import can be repeated.
    """
    exported = exported.bind_to_chat(target_chat)
    if target_chat and exported.is_html:
        await _check_export_matches_chat(database, exported, target_chat)
    # A file that fails before its first record must leave no empty chat behind.
    await asyncio.to_thread(next, stream_records(exported), None)
    async with database.transaction() as tx:
        chat = target_chat or await chats.register_chat(tx, exported.telegram_id, exported.title, exported.kind)
        parser = await _create_record_parser(tx, exported, chat)
    report, renumbering, analyze_threshold = ImportReport(chat), MessageIdMapper(), _MIN_MESSAGES_TO_ANALYZE
    try:
        with closing(BatchPrefetcher(exported, parser, _BATCH_SIZE)) as batches:
            async for batch, report.fraction_read in batches:
                async with database.transaction() as tx:
                    report.counts += await _store_batch(tx, chat, batch, renumbering, batches.prefetch)
                if report.counts.new >= analyze_threshold:
                    analyze_threshold *= 8
                    async with database.transaction() as tx:
                        await analyze_chat_columns(tx)
                report.skipped += batch.skipped
                if on_progress:
                    await on_progress(report)
    except DatabaseUnavailableError, _ChatRemovedError:
        raise
    except BackscrollError as error:
        await _finalize_import(database, report)
        if report.counts == IngestCounts():
            raise
        error_code = error.code if isinstance(error, ExportError) else ExportErrorCode.DAMAGED
        raise ExportError(f"{error} What was read is kept: {report}.", error_code) from None
    await _finalize_import(database, report)
    return report


async def _check_export_matches_chat(database: Database, exported: ExportedChat, chat: Chat) -> None:
    """Raise ExportError if the messages of an HTML export conflict with those stored for `chat`.

    HTML has no chat id, and another chat's export would overwrite the messages with the same numbers.
    """
    async with aclosing(preview_batches(exported)) as batches:
        try:
            async for batch in batches:
                if conflicting := await _find_conflicting_message(database, chat, batch.messages):
                    break
            else:
                return
        except DatabaseUnavailableError:
            raise
        except BackscrollError:
            # The import reaches the same error and reports it.
            return
    raise ExportError(
        f"This export of {exported.title!r} does not fit {chat.title!r}: its message {conflicting.id} is from "
        f"{conflicting.sent_at:%Y-%m-%d %H:%M}, and there that number is not. Nothing was imported.",
        ExportErrorCode.OTHER_CHAT,
    )


async def _find_conflicting_message(database: Database, chat: Chat, messages: Sequence[Message]) -> Message | None:
    """Return one of `messages` whose number and timestamp contradict those stored for `chat`, or None."""
    if not (shared := {message.id: message for message in messages if not get_numbering(message.id)}):
        return None
    last = shared[max(shared)]
    async with database.transaction() as tx:
        stored = await get_messages(tx, chat.key, shared)
        preceding_sent_at = await imports.get_previous_message_time(tx, chat.key, last.id)
    if preceding_sent_at and preceding_sent_at > last.sent_at + MAX_TIME_ZONE_OFFSET:
        return last
    conflicting = (
        message for message in stored if not can_be_same_instant(message.sent_at, shared[message.id].sent_at)
    )
    return next((shared[message.id] for message in conflicting), None)


async def _create_record_parser(tx: Transaction, exported: ExportedChat, chat: Chat) -> RecordParser:
    """Return a record parser with a new numbering, the stored topics, and the known sender ids for HTML."""
    bot, sender_ids_by_name = await load_bot_identity(tx), {}
    # Names are never resolved to members: anyone adopting a name would own, and could erase, its messages.
    if exported.is_html:
        sender_ids_by_name = {bot.name: bot.id} if bot.name and bot.id else {}
        sender_ids_by_name |= {} if chat.kind == ChatKind.PERSONAL else {chat.title: chat.telegram_id}
    numbering = await chats.allocate_numbering(tx, chat.key)
    return RecordParser(
        exported, numbering, bot, await imports.get_topics_by_message_id(tx, chat.key), sender_ids_by_name
    )


async def _store_batch(
    tx: Transaction, chat: Chat, batch: RecordBatch, renumbering: MessageIdMapper, on_idle: Callable[[], None]
) -> IngestCounts:
    """Ingest the messages, pins and topic titles of `batch`, and return the counts.

    Raise _ChatRemovedError if `chat` no longer exists.
    """
    await chats.lock_chat(tx, chat.key)
    if not await chats.list_chats(tx, Audience.from_chats(chat.key)):
        raise _ChatRemovedError(
            f"{chat.title!r} was erased, or joined to its supergroup, while it was being imported.",
            ExportErrorCode.CHAT_GONE,
        )
    privately_numbered = [message for message in batch.messages if get_numbering(message.id)]
    erased = await _match_approximate_timestamps(tx, chat, privately_numbered, renumbering)
    messages = [message for message in batch.messages if message not in erased] if erased else batch.messages
    counts = await ingest_messages(tx, chat, messages, renumbering, on_idle)
    if counts.erased:
        messages_by_stored_id = {renumbering.get_stored_id(message.id): message for message in messages}
        await erase_newly_attributed_messages(tx, chat.key, messages_by_stored_id)
    await reindex_positions(tx, chat.key, await hide_banned_messages(tx, chat.key))
    await pin_messages(tx, chat.key, [renumbering.get_stored_id(pinned_id) for pinned_id in batch.pinned])
    stored_titles = await chats.list_topics(tx, OPERATOR, chat.key) if batch.topics else {}
    for topic, titles in batch.topics.items():
        # A stored title that is not in the export's history is newer than the export.
        await chats.upsert_topic(tx, chat.key, topic, titles[-1], rename=stored_titles.get(topic) in titles)
    await chats.set_importing(tx, chat.key, True)
    await imports.disable_synchronous_commit(tx)
    return counts + IngestCounts(erased=len(batch.messages) - len(messages))


async def _match_approximate_timestamps(
    tx: Transaction, chat: Chat, messages: Sequence[Message], renumbering: MessageIdMapper
) -> set[Message]:
    """Match privately numbered `messages` to stored ones by approximate timestamp, updating `renumbering`.

    Return those of `messages` that match a tombstone.
    """
    if not messages:
        return set()
    timestamps = [message.sent_at for message in messages]
    approximate = [message for message in messages if message.rough]
    span = (min(timestamps) - MAX_TIME_ZONE_OFFSET, max(timestamps) + MAX_TIME_ZONE_OFFSET)
    topics = {message.topic for message in messages}
    nearby_ids = await imports.list_privately_numbered_ids(
        tx, chat.key, topics, *span, only_approximate=not approximate
    )
    if nearby_ids:
        renumbering.match_approximately(messages, await get_messages(tx, chat.key, nearby_ids))
    return {
        message
        for sender_id, sent_at in (await imports.list_tombstones_between(tx, chat.key, *span) if approximate else ())
        for message in approximate
        if can_be_same_sender(sender_id, message.sender_id) and can_be_same_instant(sent_at, message.sent_at)
    }


async def _finalize_import(database: Database, report: ImportReport) -> None:
    """Mark the import as finished, drop unused sender names and, after a large import, analyze the tables.

    Its synchronous commit waits until all batches are on disk.
    """
    async with database.transaction() as tx:
        await chats.set_importing(tx, report.chat.key, False)
        await imports.delete_unused_name_only_people(tx, report.chat.key)
    if report.counts.new >= _MIN_MESSAGES_TO_ANALYZE:
        await analyze_after_bulk_load(database)
