"""Deletes expired data, and enforces each group's retention rules."""

from datetime import UTC, datetime, timedelta

from backscroll.core.models.records import ChatKey
from backscroll.maintenance.privacy.erasure import erase_batch
from backscroll.maintenance.privacy.visibility import set_topics_hidden
from backscroll.memory.store import delete_expired_facts
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.chats.groups import GroupRepository
from backscroll.storage.db.database import Database
from backscroll.storage.exchanges import prune_exchanges
from backscroll.storage.privacy.bot_quotes import prune_ephemeral_quotes
from backscroll.storage.privacy.removal import MessageSelection
from backscroll.storage.queue.inbox import prune_inbox
from backscroll.storage.usage import prune_quotas


def select_older_than(chat_key: ChatKey, days: int) -> MessageSelection:
    """Return a selection of the chat's messages that are more than `days` days old."""
    return MessageSelection(chat_key, before=datetime.now(UTC) - timedelta(days=days))


async def prune_expired_data(database: Database, groups: GroupRepository) -> None:
    """Delete expired inbox entries, exchanges, quotas and facts, and apply every group's retention rules."""
    async with database.transaction() as tx:
        await prune_inbox(tx)
        await prune_exchanges(tx)
        await prune_quotas(tx)
        await prune_ephemeral_quotes(tx)
        groups_with_rules = await groups.list_with_retention_rules(tx)
    await delete_expired_facts(database)
    for group in groups_with_rules:
        await apply_retention_rules(database, groups, group.chat.key)


async def apply_retention_rules(database: Database, groups: GroupRepository, chat_key: ChatKey) -> None:
    """Erase the messages past the group's retention period, and hide imported messages in unindexed topics.

    The rules are reloaded for each batch, so an admin who changes them stops the erasure.
    """
    has_erased = True
    while has_erased:
        async with database.transaction() as tx:
            await lock_chat(tx, chat_key)
            group = await groups.get_by_key(tx, chat_key)
            if group and group.unindexed_topics:
                await set_topics_hidden(tx, chat_key, group.unindexed_topics)
            has_erased = bool(
                group
                and group.retention_days
                and await erase_batch(tx, select_older_than(chat_key, group.retention_days))
            )
