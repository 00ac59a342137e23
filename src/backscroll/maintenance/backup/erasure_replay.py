"""Applies the erasures and revocations of a replaced database to the backup that replaces it.

Chats are matched by their Telegram ids, because keys differ between databases. What the backup has already applied is
skipped: a chat that was erased and imported again before the backup was made stays.
"""

from collections import Counter
from collections.abc import Collection
from functools import partial

from backscroll.core.models.facts import FactOwner
from backscroll.core.models.records import EXPORT_NUMBERING, ChatKey, get_numbering
from backscroll.core.models.senders import is_name_only
from backscroll.ingestion.documents.attachments import disable_link_reading
from backscroll.ingestion.documents.library import remove_document
from backscroll.ingestion.pipeline import reindex_positions
from backscroll.maintenance.privacy.erasure import erase_chat, erase_messages, erase_messages_by_name, opt_in_user
from backscroll.maintenance.privacy.user_erasure import erase_user
from backscroll.maintenance.privacy.user_names import UserNamesByChat
from backscroll.maintenance.privacy.visibility import hide_deleted_messages
from backscroll.maintenance.retention import apply_retention_rules
from backscroll.storage import facts
from backscroll.storage.chats import chats
from backscroll.storage.chats.groups import GroupRepository, update_group
from backscroll.storage.chats.imports import add_alias, add_message_tombstones
from backscroll.storage.chats.member_joins import record_join
from backscroll.storage.db.database import Transaction
from backscroll.storage.db.state import write_state
from backscroll.storage.db.table_copy import TransactionScope
from backscroll.storage.privacy import bans, removal, user_data
from backscroll.storage.privacy.erasure_log import (
    ErasureKind,
    ErasureLogEntry,
    append_log_entries,
    find_erasure_targets,
    read_erasure_log,
)
from backscroll.storage.privacy.removal import MessageSelection
from backscroll.storage.privacy.restrictions import (
    Ban,
    ChatRestrictions,
    ErasedUser,
    MessageTombstone,
    Restrictions,
    SenderTombstone,
    find_tokens_except,
    read_restrictions,
    replace_quotes,
    update_user_erasure,
)
from backscroll.storage.tokens import delete_token


async def replay_erasures(tx: Transaction, replaced: Restrictions, *, predates_log: bool) -> Counter[str]:
    """Apply `replaced` to the restored tables. Return how many of each kind of erasure the backup lacked.

    `predates_log` says that the backup is from a release that kept no erasure log.
    """
    restored = await read_restrictions(tx)
    # First, so that each erasure below reaches the replies that were posted after the backup.
    for source in replaced.chats:
        for target in _match_chats(source, restored) if source.quotes else ():
            await replace_quotes(tx, target.chat.key, source.quotes)
    counts = await _replay_log(tx, replaced.log - restored.log)
    if predates_log:
        counts += await _replay_unlogged(tx, replaced, restored)
    for erased_user in replaced.erased_users.values():
        restored_erasure = restored.erased_users.get(erased_user.person)
        if restored_erasure is None or restored_erasure.erased_at < erased_user.erased_at:
            await _replay_user_erasure(tx, erased_user, replaced, restored)
            counts["forgotten people"] += 1
    for source in replaced.chats:
        for target in _match_chats(source, restored) or await _register_tombstone_holder(tx, source):
            counts += await _replay_chat(tx, source, target)
    await _apply_memory_restrictions(tx, replaced)
    if replaced.owners and not restored.owners:
        await write_state(tx, "owners", replaced.owners)
    await append_log_entries(tx, replaced.log - await read_erasure_log(tx))
    return +counts


def _match_chats(source: ChatRestrictions, restored: Restrictions) -> list[ChatRestrictions]:
    """Return the restored chats that share an alias with `source`: two if it was merged after the backup."""
    return [target for target in restored.chats if not set(target.aliases).isdisjoint(source.aliases)]


async def _register_tombstone_holder(tx: Transaction, source: ChatRestrictions) -> list[ChatRestrictions]:
    """Register and return an untitled chat to hold the tombstones of `source`; nothing if it has none."""
    if not (source.message_tombstones or source.sender_tombstones):
        return []
    chat = await chats.register_chat(tx, source.chat.telegram_id, "", source.chat.kind)
    for alias in source.aliases:
        await add_alias(tx, chat.key, alias)
    return [ChatRestrictions(chat, source.aliases)]


async def _replay_log(tx: Transaction, entries: Collection[ErasureLogEntry]) -> Counter[str]:
    """Erase the rows that `entries` identify. Return the counts by kind."""
    find_rows, counts = partial(find_erasure_targets, tx, entries=entries), Counter[str]()
    for name in {row.name for row in await find_rows(ErasureKind.TOKEN)}:
        counts["revoked API tokens"] += await delete_token(tx, name)
    for chat_key in {row.chat for row in await find_rows(ErasureKind.CHAT)}:
        await erase_chat(tx, chat_key)
        counts["erased chats"] += 1
    for row in await find_rows(ErasureKind.SENDER):
        await erase_messages(tx, MessageSelection(row.chat, sender=row.id))
    for row in await find_rows(ErasureKind.DOCUMENT):
        counts["removed documents"] += await remove_document(tx, row.chat, row.id)
    for row in await find_rows(ErasureKind.LINK_READING):
        await disable_link_reading(tx, row.chat)
    for row in await find_rows(ErasureKind.FACT):
        counts["forgotten facts and notes"] += await facts.delete_facts(tx, FactOwner(row.person, row.chat), [row.id])
    return counts


async def _replay_unlogged(tx: Transaction, replaced: Restrictions, restored: Restrictions) -> Counter[str]:
    """Delete the tokens and facts that a release without the erasure log deleted. Return the counts by kind."""
    counts = Counter[str]()
    shared_chats = [target.chat.key for source in replaced.chats for target in _match_chats(source, restored)]
    for name in await find_tokens_except(tx, shared_chats, replaced.token_digests):
        counts["revoked API tokens"] += await delete_token(tx, name)
    for preferences in replaced.memory_preferences:
        if preferences.forgot_at:
            stored = await facts.list_facts(tx, owner := FactOwner(preferences.person))
            ids = {fact.id for fact in stored if fact.created_at < preferences.forgot_at} - replaced.fact_ids
            counts["forgotten facts and notes"] += await facts.delete_facts(tx, owner, ids)
    return counts


async def _replay_user_erasure(
    tx: Transaction, erased_user: ErasedUser, replaced: Restrictions, restored: Restrictions
) -> None:
    """Erase the user again, and preserve the original time of the erasure and any `/optin` that followed it."""
    user_id = erased_user.person
    await erase_user(TransactionScope(tx), UserNamesByChat(user_id, {}))
    await update_user_erasure(tx, erased_user)
    for chat_key in await user_data.list_chat_keys(tx):
        if ids := await user_data.list_name_only_message_ids(tx, chat_key, erased_user.name_digests):
            await erase_messages(tx, MessageSelection(chat_key, ids=ids))
    own_tombstone = SenderTombstone(user_id, None)
    for source in replaced.chats:
        for target in _match_chats(source, restored) if own_tombstone not in source.sender_tombstones else ():
            if own_tombstone not in target.sender_tombstones:
                await opt_in_user(tx, target.chat.key, user_id)


async def _replay_chat(tx: Transaction, source: ChatRestrictions, target: ChatRestrictions) -> Counter[str]:
    """Apply to `target` the tombstones, bans and rules of `source`. Return the counts by kind."""
    chat_key = target.chat.key
    messages = source.message_tombstones - target.message_tombstones
    senders = source.sender_tombstones - target.sender_tombstones
    if (messages or senders) and not await chats.find_chat(tx, target.chat.telegram_id):
        # The chat was erased just now, and had no tombstone that would have kept its row.
        return await _replay_chat(tx, source, *await _register_tombstone_holder(tx, source))
    await _apply_message_tombstones(tx, chat_key, messages)
    await _apply_sender_tombstones(tx, chat_key, senders)
    counts = Counter({"erased messages": len(messages), "opt-outs": sum(not sender.name_of for sender in senders)})
    group = await GroupRepository(open_to_all=False).get_by_key(tx, chat_key)
    if group and group.chat.title:
        counts["bans"] = await _apply_bans(tx, chat_key, source.bans - target.bans)
        await _apply_stricter_retention(tx, source, target)
        await _apply_history_restrictions(tx, source, target)
    return counts


async def _apply_message_tombstones(
    tx: Transaction, chat_key: ChatKey, tombstones: Collection[MessageTombstone]
) -> None:
    """Store `tombstones` and erase their messages."""
    # An import's numbering is not valid in another database. The sender's tombstone covers those messages.
    ids = [
        tombstone.message
        for tombstone in tombstones
        if not tombstone.sent_at and get_numbering(tombstone.message) < EXPORT_NUMBERING
    ]
    await add_message_tombstones(tx, chat_key, ids)
    for tombstone in tombstones:
        if tombstone.sent_at:
            ids += await removal.add_message_tombstone(tx, chat_key, *tombstone)
    if ids:
        await erase_messages(tx, MessageSelection(chat_key, ids=ids))


async def _apply_sender_tombstones(tx: Transaction, chat_key: ChatKey, tombstones: Collection[SenderTombstone]) -> None:
    """Store `tombstones` and erase their senders' messages. A name that was only claimed erases none."""
    for sender, name_of in tombstones:
        await removal.add_sender_tombstone(tx, chat_key, sender, name_of)
        if name_of is None and is_name_only(sender):
            await erase_messages_by_name(tx, chat_key, sender)
        elif name_of is None:
            await erase_messages(tx, MessageSelection(chat_key, sender=sender))


async def _apply_bans(tx: Transaction, chat_key: ChatKey, new_bans: Collection[Ban]) -> int:
    """Store `new_bans` and hide the messages that they cover. Return the number of banned users."""
    for ban in new_bans:
        await bans.record_ban(tx, chat_key, ban.person, [ban.sender_id], ban.banned_at)
    if new_bans:
        await reindex_positions(tx, chat_key, await bans.hide_banned_messages(tx, chat_key))
        await removal.clear_generated_answers(tx, chat_key)
    return len({ban.person for ban in new_bans})


async def _apply_stricter_retention(tx: Transaction, source: ChatRestrictions, target: ChatRestrictions) -> None:
    """Give `target` the shorter retention period and the unindexed topics of both chats, and apply them."""
    days = min(filter(None, [source.retention_days, target.retention_days]), default=None)
    topics = sorted({*source.unindexed_topics, *target.unindexed_topics})
    if (days, topics) != (target.retention_days, sorted(target.unindexed_topics)):
        await update_group(tx, target.chat.key, retention_days=days, unindexed_topics=topics)
        await apply_retention_rules(TransactionScope(tx), GroupRepository(open_to_all=False), target.chat.key)


async def _apply_history_restrictions(tx: Transaction, source: ChatRestrictions, target: ChatRestrictions) -> None:
    """Hide in `target` what `source` hides: deleted messages, and the history from before a member joined."""
    chat_key = target.chat.key
    for user_id, joined_at in set(source.joins) - set(target.joins):
        await record_join(tx, chat_key, user_id, joined_at)
    if target.shares_history and source.shares_history is False:
        await update_group(tx, chat_key, shares_history=False)
    await hide_deleted_messages(tx, chat_key, list(set(source.deleted_ids) - set(target.deleted_ids)))


async def _apply_memory_restrictions(tx: Transaction, replaced: Restrictions) -> None:
    """Disable fact extraction and sharing for the users who have them disabled in `replaced`."""
    for preferences in replaced.memory_preferences:
        restored = await facts.get_memory_preferences(tx, preferences.person)
        for name in ("extracts", "shares"):
            if getattr(restored, name) and not getattr(preferences, name):
                await facts.update_memory_preferences(tx, preferences.person, **{name: False})
