"""Preserves a basic group's history when it is upgraded to a supergroup, which has another id."""

from dataclasses import replace

from backscroll.core.models.records import ChatKind
from backscroll.ingestion.documents.library import transfer_documents
from backscroll.ingestion.pipeline import reindex_positions
from backscroll.maintenance.privacy.erasure import erase_chat, erase_messages
from backscroll.storage.chats.chats import find_chat, lock_chat
from backscroll.storage.chats.groups import update_chat
from backscroll.storage.chats.merge import find_tombstoned_message_ids, move_chat
from backscroll.storage.db.database import Transaction
from backscroll.storage.facts import copy_notes
from backscroll.storage.privacy.removal import MessageSelection


async def upgrade_to_supergroup(tx: Transaction, old_id: int, new_id: int) -> None:
    """Give the basic group `old_id` the id `new_id`, or merge it into that supergroup if one is stored.

    Idempotent, because Telegram reports an upgrade in both chats.
    """
    if not (old_chat := await find_chat(tx, old_id)):
        return
    await lock_chat(tx, old_chat.key)
    if await find_chat(tx, old_id) != old_chat or old_chat.kind != ChatKind.BASIC_GROUP:
        return
    new_chat = await find_chat(tx, new_id)
    if not new_chat:
        await update_chat(tx, replace(old_chat, telegram_id=new_id, kind=ChatKind.SUPERGROUP))
        return
    # The supergroup was imported, or sent an update, before the upgrade was reported.
    await lock_chat(tx, new_chat.key)
    await transfer_documents(tx, old_chat.key, new_chat.key)
    await reindex_positions(tx, new_chat.key, await move_chat(tx, old_chat.key, new_chat.key))
    await erase_messages(tx, MessageSelection(new_chat.key, ids=await find_tombstoned_message_ids(tx, new_chat.key)))
    await copy_notes(tx, old_chat.key, new_chat.key)
    await erase_chat(tx, old_chat.key)
