"""Hides messages from every interface without erasing them."""

from collections.abc import Collection
from datetime import datetime

from backscroll.core.models.records import ChatKey, MessageId
from backscroll.core.models.senders import ANONYMOUS_NAMES, derive_sender_id
from backscroll.ingestion.pipeline import reindex_positions
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy import bans, removal
from backscroll.storage.privacy.deletion_marks import add_deletion_marks, remove_deletion_marks
from backscroll.storage.privacy.removal import HiddenReason, MessageSelection
from backscroll.storage.privacy.user_data import has_duplicate_name

BATCH_SIZE = 2000


async def hide_deleted_messages(tx: Transaction, chat_key: ChatKey, message_ids: Collection[MessageId]) -> None:
    """Hide messages that Telegram reports as deleted, and schedule the rechecks that precede their erasure."""
    await _set_hidden(tx, MessageSelection(chat_key, ids=message_ids), HiddenReason.DELETED, hidden=True)
    await add_deletion_marks(tx, chat_key, message_ids)


async def unhide_existing_messages(tx: Transaction, chat_key: ChatKey, message_ids: Collection[MessageId]) -> None:
    """Unhide messages that were wrongly marked as deleted."""
    await _set_hidden(tx, MessageSelection(chat_key, ids=message_ids), HiddenReason.DELETED, hidden=False)
    await remove_deletion_marks(tx, chat_key, message_ids)


async def ban_user(tx: Transaction, chat_key: ChatKey, user_id: int, banned_at: datetime, name: str = "") -> None:
    """Record the user's ban, and hide their messages from the week before `banned_at`.

    Also hides HTML-imported messages under `name`, unless another member has it: spammers impersonate admins.
    """
    await lock_chat(tx, chat_key)
    is_name_unique = name not in ANONYMOUS_NAMES and not await has_duplicate_name(tx, chat_key, user_id, name)
    name_only_ids = [derive_sender_id(name)] if is_name_unique else []
    await bans.record_ban(tx, chat_key, user_id, [user_id, *name_only_ids], banned_at)
    if positions := await bans.hide_banned_messages(tx, chat_key, user_id):
        await reindex_positions(tx, chat_key, positions)
        await removal.clear_generated_answers(tx, chat_key)


async def unban_user(tx: Transaction, chat_key: ChatKey, user_id: int) -> int:
    """Delete the user's bans and clear the ban flag of their messages; return the number of messages changed."""
    await lock_chat(tx, chat_key)
    sender_ids = await bans.delete_bans(tx, chat_key, user_id)
    return sum(
        [
            await _set_hidden(tx, MessageSelection(chat_key, sender=sender_id), HiddenReason.BANNED, hidden=False)
            for sender_id in sender_ids
        ]
    )


async def set_topics_hidden(
    tx: Transaction, chat_key: ChatKey, topics: Collection[int], *, hidden: bool = True
) -> None:
    """Hide the messages of `topics`, or unhide them if `hidden` is false."""
    await _set_hidden(tx, MessageSelection(chat_key, topics=topics), HiddenReason.TOPIC, hidden=hidden)


async def _set_hidden(tx: Transaction, selection: MessageSelection, reason: HiddenReason, *, hidden: bool) -> int:
    """Set or clear the `reason` flag on `selection` and reindex; return the number of messages changed."""
    await lock_chat(tx, selection.chat)
    count = 0
    while positions := await removal.set_hidden_flag(tx, selection, reason, enabled=hidden, limit=BATCH_SIZE):
        await reindex_positions(tx, selection.chat, positions)
        count += len(positions)
    if count and hidden:
        await removal.clear_generated_answers(tx, selection.chat)
    return count
