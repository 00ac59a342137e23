"""Erases a stored message once an import reveals that its author has been erased.

HTML gives only names, so such a message survives `/forgetme` and `/optout` until JSON supplies the author's id.
"""

from collections.abc import Mapping

from backscroll.core.models.records import ChatKey, Message, MessageId
from backscroll.core.models.senders import is_name_only
from backscroll.ingestion.deduplication import merge_versions
from backscroll.ingestion.pipeline import reindex_positions
from backscroll.storage.chats.imports import add_message_tombstones
from backscroll.storage.chats.messages import find_tombstoned_messages, get_messages
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy import removal
from backscroll.storage.privacy.user_data import find_messages_of_erased_users


async def erase_newly_attributed_messages(
    tx: Transaction, chat_key: ChatKey, imported: Mapping[MessageId, Message]
) -> None:
    """Erase the stored copies to which `imported`, keyed by stored id, gives the id of an erased author.

    Forgotten messages get tombstones, because a later HTML import would not give the id that excludes them.
    """
    attributed = [
        merge_versions(stored, imported[stored.id])
        for stored in await get_messages(tx, chat_key, imported)
        if _gains_author_id(stored, imported[stored.id])
    ]
    forgotten_ids = await find_messages_of_erased_users(tx, attributed)
    if erased_ids := forgotten_ids | await find_tombstoned_messages(tx, chat_key, attributed):
        selection = removal.MessageSelection(chat_key, ids=list(erased_ids))
        await reindex_positions(tx, chat_key, await removal.delete_messages(tx, selection, len(erased_ids)))
        await removal.clear_generated_answers(tx, chat_key)
    identified = [message for message in imported.values() if not is_name_only(message.sender_id)]
    await add_message_tombstones(tx, chat_key, forgotten_ids | await find_messages_of_erased_users(tx, identified))


def _gains_author_id(stored: Message, imported: Message) -> bool:
    """Return whether `imported` has the id of the sender, or of the forward's origin, that `stored` lacks."""
    gains_sender_id = is_name_only(stored.sender_id) and not is_name_only(imported.sender_id)
    return gains_sender_id or (stored.forwarded_from_id is None and imported.forwarded_from_id is not None)
