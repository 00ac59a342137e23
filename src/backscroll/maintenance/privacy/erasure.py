"""Permanently erases messages, together with all data derived from them."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from itertools import batched

from backscroll.core.models.records import ChatKey, MessageId
from backscroll.core.models.senders import derive_sender_id
from backscroll.ingestion.pipeline import reindex_positions
from backscroll.maintenance.privacy.visibility import BATCH_SIZE
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.chats.imports import add_message_tombstones
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy import removal
from backscroll.storage.privacy.erasure_log import ErasureKind, log_erasure
from backscroll.storage.privacy.removal import MessageSelection
from backscroll.storage.privacy.user_data import has_duplicate_name, list_name_only_message_ids


async def erase_message(
    tx: Transaction, chat_key: ChatKey, message_id: MessageId, sender_id: int | None, sent_at: datetime | None
) -> None:
    """Erase one message and add a tombstone, so that neither an edit nor an import restores it."""
    await lock_chat(tx, chat_key)
    message_ids = await removal.add_message_tombstone(tx, chat_key, message_id, sender_id, sent_at)
    await erase_messages(tx, MessageSelection(chat_key, ids=message_ids))


async def opt_out_user(tx: Transaction, chat_key: ChatKey, user_id: int, names: Collection[str] = ()) -> int:
    """Erase the user's messages in the chat and block new and imported ones; return the number erased."""
    await add_user_tombstones(tx, chat_key, user_id, names)
    await log_erasure(tx, ErasureKind.SENDER, chat=chat_key, id=user_id)
    return await erase_messages(tx, MessageSelection(chat_key, sender=user_id))


async def add_user_tombstones(tx: Transaction, chat_key: ChatKey, user_id: int, names: Collection[str]) -> None:
    """Add tombstones for the user's id, and for each of `names` that no other member has.

    The name tombstones block the user's messages in HTML imports, which have no sender ids.
    """
    await lock_chat(tx, chat_key)
    await removal.add_sender_tombstone(tx, chat_key, user_id)
    for name in names:
        if not await has_duplicate_name(tx, chat_key, user_id, name):
            await removal.add_sender_tombstone(tx, chat_key, derive_sender_id(name), user_id)


async def erase_messages_by_name(tx: Transaction, chat_key: ChatKey, name_only_id: int) -> int:
    """Erase and tombstone the messages attributed only to the name `name_only_id`; return the number erased.

    Requires an admin's decision, because a name does not prove authorship.
    """
    await lock_chat(tx, chat_key)
    await removal.add_sender_tombstone(tx, chat_key, name_only_id)
    message_ids = await list_name_only_message_ids(tx, chat_key, [name_only_id])
    await add_message_tombstones(tx, chat_key, message_ids)
    return await erase_messages(tx, MessageSelection(chat_key, ids=message_ids))


async def opt_in_user(tx: Transaction, chat_key: ChatKey, user_id: int) -> bool:
    """Remove the user's tombstones from the chat, and return whether they had opted out."""
    await lock_chat(tx, chat_key)
    return await removal.remove_sender_tombstone(tx, chat_key, user_id)


async def erase_chat(tx: Transaction, chat_key: ChatKey) -> None:
    """Lock the chat and delete all of its data except its tombstones."""
    await lock_chat(tx, chat_key)
    await removal.delete_chat(tx, chat_key)


async def erase_messages(tx: Transaction, selection: MessageSelection) -> int:
    """Erase all messages in `selection` in batches, and the chat's dead letters; return the number erased."""
    # Split the ids, or each batch's query would look up all of them again.
    id_batches = batched(selection.ids or (), BATCH_SIZE, strict=False)
    batch_selections = [replace(selection, ids=list(id_batch)) for id_batch in id_batches] or [selection]
    count = 0
    for batch_selection in batch_selections:
        while erased_count := await erase_batch(tx, batch_selection):
            count += erased_count
    await removal.delete_dead_letters(tx, selection.chat)
    return count


async def erase_batch(tx: Transaction, selection: MessageSelection) -> int:
    """Erase up to BATCH_SIZE messages of `selection` and reindex around them; return the number erased."""
    await lock_chat(tx, selection.chat)
    positions = await removal.delete_messages(tx, selection, BATCH_SIZE)
    if positions:
        await reindex_positions(tx, selection.chat, positions)
        await removal.clear_generated_answers(tx, selection.chat)
    return len(positions)
