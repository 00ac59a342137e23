"""Rechecks the messages that are hidden as deleted: restores those that exist, and erases the rest days later."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from operator import attrgetter

from backscroll.bot.context import BotContext
from backscroll.core.models.message_state import MessageState
from backscroll.core.models.records import ChatKey
from backscroll.maintenance.privacy.erasure import erase_message
from backscroll.maintenance.privacy.visibility import unhide_existing_messages
from backscroll.storage.chats.groups import Group
from backscroll.storage.chats.messages import get_messages
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy.deletion_marks import DeletionMark, list_due_marks, postpone_recheck

ERASURE_DELAY = timedelta(days=3)
_MAX_MARKS_PER_CHAT = 5
"""In each run, which leaves most of a chat's rate limit to the checks that members wait for."""
_MAX_CONCURRENT_CHATS = 4


async def recheck_deletions(context: BotContext) -> None:
    """Probe the messages whose deletion marks are due, and act on the results."""
    async with context.database.transaction() as tx:
        marks = sorted(await list_due_marks(tx, _MAX_MARKS_PER_CHAT), key=attrgetter("chat"))
    semaphore = asyncio.Semaphore(_MAX_CONCURRENT_CHATS)

    async def recheck(chat_key: ChatKey, chat_marks: Sequence[DeletionMark]) -> None:
        async with semaphore:
            if group := await context.find_group_by_key(chat_key):
                states = await context.telegram_lookup.check_messages(group, [mark.message for mark in chat_marks])
                async with context.database.transaction() as tx:
                    for mark in chat_marks:
                        await _apply_recheck(tx, group, mark, states[mark.message])

    await asyncio.gather(*(recheck(key, list(chat_marks)) for key, chat_marks in groupby(marks, attrgetter("chat"))))


async def _apply_recheck(tx: Transaction, group: Group, mark: DeletionMark, state: MessageState) -> None:
    """Restore the marked message, erase it, or schedule another recheck, according to its `state`."""
    # Before schema 0013, privacy mode made every message that was checked look deleted.
    is_false_positive = mark.age is None and group.is_blocked_by_privacy_mode and state == MessageState.INVISIBLE
    if state == MessageState.EXISTS or is_false_positive:
        await unhide_existing_messages(tx, mark.chat, [mark.message])
    elif state == MessageState.DELETED and mark.age is not None and mark.age >= ERASURE_DELAY:
        for message in await get_messages(tx, mark.chat, [mark.message]):
            await erase_message(tx, mark.chat, message.id, message.sender_id, message.sent_at)
    else:
        await postpone_recheck(tx, mark, is_retry=state == MessageState.UNKNOWN)
