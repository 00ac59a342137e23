"""Finds the chats where a user is known, and their names in each.

Only an id proves authorship. HTML exports and some forwards have just a name, which anybody can take: a
user's names block such messages in later imports, but only an admin or the operator can erase by name.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from backscroll.core.models.records import ChatKey
from backscroll.core.models.senders import ANONYMOUS_NAMES, derive_sender_id
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy import user_data


@dataclass(frozen=True, slots=True)
class UserNamesByChat:
    """A user's id, and the names that they are known by in each chat."""

    user_id: int
    names: Mapping[ChatKey, Collection[str]]
    """Has an entry for each chat where the user is a member or has been seen."""


async def find_user_names(tx: Transaction, user_id: int, name: str, member_of: Collection[ChatKey]) -> UserNamesByChat:
    """Return the user's current `name` and stored names, for `member_of` and each chat where they were seen."""
    stored_names = await user_data.get_user_names_by_chat(tx, user_id)
    chat_keys = {*stored_names, *member_of}
    return UserNamesByChat(
        user_id, {chat_key: {name, *stored_names.get(chat_key, ())} - ANONYMOUS_NAMES for chat_key in chat_keys}
    )


async def count_name_only_messages(tx: Transaction, user_names: UserNamesByChat, chat_keys: Collection[ChatKey]) -> int:
    """Return the number of messages in `chat_keys` that have one of the user's names but no sender id."""
    ids_per_chat = [
        await user_data.list_name_only_message_ids(tx, chat_key, {*map(derive_sender_id, user_names.names[chat_key])})
        for chat_key in chat_keys
    ]
    return sum(map(len, ids_per_chat))
