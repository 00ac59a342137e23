"""Processes inbox updates, in order per chat.

One transaction dequeues a batch, indexes it and enqueues its tasks.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from backscroll.bot.context import BotContext
from backscroll.bot.errors import TRANSIENT_ERRORS, format_error
from backscroll.bot.history_access import record_joins
from backscroll.bot.telegram.models import TelegramUpdate, parse_update, salvage_update
from backscroll.bot.updates.classification import get_ordering_key, select_task_type
from backscroll.bot.updates.onboarding import may_change_group_status, needs_onboarding, onboard_group
from backscroll.bot.updates.recorder import record_updates
from backscroll.core.metrics import UPDATES, measure_duration
from backscroll.providers.local.encoder import Encoder
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.chats.groups import Group
from backscroll.storage.db.database import Transaction
from backscroll.storage.facts import get_database_time
from backscroll.storage.privacy.removal import has_tombstone
from backscroll.storage.queue import inbox
from backscroll.storage.queue.inbox import InboxEntry

log = logging.getLogger(__name__)

_BATCH_SIZE = 1000
_MAX_CONCURRENT_WRITERS = 4
_MAX_CHATS_PER_CLAIM = 12
_RETRY_DELAY_SECONDS = 2
_MAX_INDEXING_LAG = timedelta(seconds=0.8)


class _ParsedEntry(NamedTuple):
    """An inbox entry with its update, as JSON and parsed."""

    entry: InboxEntry
    raw: str
    update: TelegramUpdate


class UpdateProcessor:
    """Turns inbox updates into stored messages and tasks."""

    def __init__(self, context: BotContext) -> None:
        self._context = context
        self._active_chat_ids: set[int] = set()
        self._writer_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_WRITERS)

    async def run(self) -> None:
        """Claim and process batches, concurrently across chats, until cancelled."""
        updates_available = self._context.updates_available
        async with asyncio.TaskGroup() as task_group:
            while True:
                updates_available.clear()
                batches = await self._claim_batches()
                for telegram_chat_id, entries in batches.items():
                    self._active_chat_ids.add(telegram_chat_id)
                    task_group.create_task(self._process_chat_batch(telegram_chat_id, entries))
                if batches:
                    await self._wait_for_writer_slot()
                else:
                    await self._context.cluster.wait_for_work(updates_available)

    async def _wait_for_writer_slot(self) -> None:
        """Wait until every claimed batch has started writing.

        This backpressure makes later batches larger, and leaves unclaimed chats to other processes.
        """
        await asyncio.sleep(0)
        async with self._writer_semaphore:
            pass

    async def _claim_batches(self) -> dict[int, list[InboxEntry]]:
        """Claim pending updates and return them by Telegram chat id; return none on a database error."""
        batches, process_id = defaultdict(list), self._context.cluster.process_id
        try:
            async with self._context.database.transaction() as tx:
                for entry in await inbox.claim_updates(
                    tx, process_id, self._active_chat_ids, _MAX_CHATS_PER_CLAIM, _BATCH_SIZE
                ):
                    batches[entry.telegram_chat_id].append(entry)
                if len(batches) == _MAX_CHATS_PER_CLAIM:
                    await _pause_embedding_if_lagging(tx, min(entries[0].received_at for entries in batches.values()))
        except Exception as error:
            log.warning("Cannot read the inbox: %s", format_error(error))
            await asyncio.sleep(_RETRY_DELAY_SECONDS)
            return {}
        return batches

    async def _process_chat_batch(self, telegram_chat_id: int, entries: Sequence[InboxEntry]) -> None:
        """Process one chat's batch and release the chat. After an error, the rest stays in the inbox for a retry."""
        try:
            await self._process_entries(entries)
        except Exception as error:
            log.warning("Updates of chat %d will be retried: %s", telegram_chat_id, format_error(error))
            await asyncio.sleep(_RETRY_DELAY_SECONDS)
        finally:
            self._active_chat_ids.discard(telegram_chat_id)
            self._context.updates_available.set()

    async def _process_entries(self, entries: Sequence[InboxEntry]) -> None:
        """Parse and process `entries`, bisecting any segment that fails with a non-transient error."""
        try:
            parsed = [_ParsedEntry(entry, entry.raw, parse_update(entry.raw)) for entry in entries]
        except Exception as error:
            await self._isolate_failure(entries, error)
            return
        for segment in _split_into_segments(parsed, self._context.bot_user.id):
            try:
                await self._process_segment(segment)
            except TRANSIENT_ERRORS:
                raise
            except Exception as error:
                await self._isolate_failure([item.entry for item in segment], error)

    async def _isolate_failure(self, entries: Sequence[InboxEntry], error: Exception) -> None:
        """Retry `entries` in two halves. Dead-letter a single entry, indexing the fields of it that are valid."""
        if len(entries) > 1:
            await self._process_entries(entries[: len(entries) // 2])
            await self._process_entries(entries[len(entries) // 2 :])
            return
        (entry,) = entries
        log.warning("Update %d of chat %d is dead-lettered: %s", entry.id, entry.telegram_chat_id, format_error(error))
        UPDATES.record("set_aside")
        try:
            if raw_update := salvage_update(entry.raw):
                await self._process_segment(
                    [_ParsedEntry(entry, raw_update, parse_update(raw_update))], is_salvaged=True
                )
                return
        except TRANSIENT_ERRORS:
            raise
        except Exception as error:
            log.warning("Nothing of update %d could be indexed: %s", entry.id, format_error(error))
        async with self._context.database.transaction() as tx:
            await inbox.dequeue_updates(tx, [entry.id], dead_letter=True)

    async def _process_segment(self, segment: Sequence[_ParsedEntry], *, is_salvaged: bool = False) -> None:
        """Store `segment`, onboarding its group first if needed, and wake the task worker."""
        context = self._context
        first_update = next((item.update for item in segment if item.update.effective_message), segment[0].update)
        if not may_change_group_status(first_update, context.bot_user.id):
            async with self._writer_semaphore, context.database.transaction() as tx:
                group = await self._lock_group(tx, first_update)
                is_onboarded = not needs_onboarding(context, group, first_update)
                task_count = await self._store_segment(tx, group, segment, is_salvaged) if is_onboarded else 0
            if task_count:
                context.tasks_available.set()
            if is_onboarded:
                return
        # Outside any transaction, because it calls the Telegram API.
        await onboard_group(context, first_update)
        async with self._writer_semaphore, context.database.transaction() as tx:
            await self._store_segment(tx, await self._lock_group(tx, first_update), segment, is_salvaged)
        context.tasks_available.set()

    async def _store_segment(
        self, tx: Transaction, group: Group | None, segment: Sequence[_ParsedEntry], is_salvaged: bool
    ) -> int:
        """Dequeue and record `segment`, and enqueue its tasks; return the number of tasks.

        Entries that were erased meanwhile, or processed by another process, are skipped.
        """
        bot, task_count = self._context.identity, 0
        keep_dead_letter = is_salvaged and await _can_keep_dead_letter(tx, group, segment[0].update)
        dequeued_ids = await inbox.dequeue_updates(
            tx, [item.entry.id for item in segment], dead_letter=keep_dead_letter
        )
        segment = [item for item in segment if item.entry.id in dequeued_ids]
        if segment and group and group.is_served:
            with measure_duration("index"):
                await record_updates(tx, group, [item.update for item in segment], bot)
                await record_joins(tx, group, [item.update for item in segment])
        for entry, raw_update, update in segment:
            if task := select_task_type(update, group, bot):
                await inbox.enqueue_task(
                    tx, entry.telegram_chat_id, task, raw_update, ordering_key=get_ordering_key(update, task)
                )
                task_count += 1
        UPDATES.record("sorted", amount=len(segment))
        return task_count

    async def _lock_group(self, tx: Transaction, update: TelegramUpdate) -> Group | None:
        """Lock and return the update's group, or None.

        It is re-read under the lock, because it may have been erased or merged meanwhile.
        """
        telegram_chat, locked_key = update.effective_chat, None
        while (
            telegram_chat
            and telegram_chat.kind
            and (group := await self._context.groups.get_by_telegram_id(tx, telegram_chat.id))
        ):
            if group.chat.key == locked_key:
                return group
            await lock_chat(tx, locked_key := group.chat.key)
        return None


async def _pause_embedding_if_lagging(tx: Transaction, oldest_received_at: datetime) -> None:
    """Pause background embedding if the inbox lags, because lexical indexing has priority."""
    if await get_database_time(tx) - oldest_received_at > _MAX_INDEXING_LAG:
        Encoder.pause_background_work(_RETRY_DELAY_SECONDS)


def _split_into_segments(parsed: Sequence[_ParsedEntry], bot_id: int) -> Iterator[list[_ParsedEntry]]:
    """Yield runs of updates within which the group's status cannot change; one that may change it is alone."""
    segment: list[_ParsedEntry] = []
    for item in parsed:
        if may_change_group_status(item.update, bot_id) or not item.update.effective_chat:
            yield from filter(None, [segment, [item]])
            segment = []
        else:
            segment.append(item)
    if segment:
        yield segment


async def _can_keep_dead_letter(tx: Transaction, group: Group | None, update: TelegramUpdate) -> bool:
    """Return whether the group's rules and the sender's opt-out allow keeping `update` as a dead letter."""
    message = update.effective_message
    if not (group and group.is_served and message and group.should_store_message(message.topic, message.date)):
        return False
    return not (message.user and await has_tombstone(tx, group.chat.key, message.user.id))
