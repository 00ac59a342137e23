"""Tracks the bot being added to groups, their supergroup upgrades, and its removal. Each step is idempotent."""

import logging
from datetime import UTC, datetime

from aiogram.exceptions import TelegramBadRequest, TelegramForbiddenError, TelegramMigrateToChat

from backscroll.bot.context import BotContext
from backscroll.bot.telegram.client import PERMANENT_ERRORS
from backscroll.bot.telegram.models import ANONYMOUS_ADMIN_ID, ChatMember, TelegramChat, TelegramUpdate, TelegramUser
from backscroll.bot.updates.classification import TaskType
from backscroll.core.models.records import ChatKey, ChatKind
from backscroll.maintenance.chat_upgrade import upgrade_to_supergroup
from backscroll.storage.chats.activity import has_imported_messages
from backscroll.storage.chats.chats import lock_chat, register_chat
from backscroll.storage.chats.groups import Group, update_group
from backscroll.storage.db.database import Transaction
from backscroll.storage.queue.inbox import enqueue_task

log = logging.getLogger(__name__)


def may_change_group_status(update: TelegramUpdate, bot_id: int) -> bool:
    """Return whether `update` may change the group's status, and so how later updates are processed."""
    message = update.message
    is_migration_or_leave = message and (
        message.migrate_to_chat_id or message.migrate_from_chat_id or message.left_chat_member
    )
    return bool(update.my_chat_member or is_migration_or_leave or _get_adding_user(update, bot_id))


def needs_onboarding(context: BotContext, group: Group | None, update: TelegramUpdate) -> bool:
    """Return whether `update` is a message from a group that is unknown, left, or approved only by an import."""
    if not (update.effective_chat and update.effective_chat.kind and update.effective_message):
        return False
    return not group or not group.present or _is_approved_only_by_import(context, group)


def _is_approved_only_by_import(context: BotContext, group: Group) -> bool:
    """Return whether `group` is served only because its history was imported, with no recorded owner approval."""
    return group.is_served and not (group.owner_agreed or context.settings.open_to_all)


async def onboard_group(context: BotContext, update: TelegramUpdate) -> None:
    """Apply the join, removal, promotion or supergroup upgrade that `update` implies to the stored group."""
    telegram_chat, message, change = update.effective_chat, update.effective_message, update.my_chat_member
    if not telegram_chat or not telegram_chat.kind or not (message or change) or (message and message.left_chat_member):
        return
    group = await _apply_supergroup_upgrades(context, telegram_chat, update)
    if group and group.chat.telegram_id != telegram_chat.id and group.present is not None:
        return
    if change and not change.new_chat_member.is_present:
        if group and group.present is not False:
            async with context.database.transaction() as tx:
                await update_group_status(context, tx, group.chat.key, present=False)
    elif not (group and group.present):
        added_by = _get_adding_user(update, context.bot_user.id)
        bot_membership = change.new_chat_member if change else await _fetch_bot_membership(context, telegram_chat)
        # A message that was in flight when the bot was removed does not mean that it was added again.
        if added_by or not group or group.present is None or (bot_membership and bot_membership.is_present):
            await _register_join(
                context, telegram_chat, added_by, as_admin=bool(bot_membership and bot_membership.is_admin)
            )
    elif change:
        async with context.database.transaction() as tx:
            await update_group(tx, group.chat.key, bot_is_admin=change.new_chat_member.is_admin)
            if change.new_chat_member.is_admin and not group.bot_is_admin and telegram_chat.kind == ChatKind.SUPERGROUP:
                await update_group(tx, group.chat.key, joins_recorded_since=change.date)
    elif _is_approved_only_by_import(context, group):
        # Announce the bot to members, and persist the approval so that it survives deletion of the import.
        async with context.database.transaction() as tx:
            await update_group_status(context, tx, group.chat.key, owner_agreed=True)


async def update_group_status(context: BotContext, tx: Transaction, chat_key: ChatKey, **changes: object) -> None:
    """Lock the chat, apply `changes` to its group row, and enqueue the announcement of the resulting status."""
    await lock_chat(tx, chat_key)
    # Joins are recorded only while a group is served, so the record starts again with each change of status.
    await update_group(tx, chat_key, joins_recorded_since=datetime.now(UTC), **changes)
    if group := await context.groups.get_by_key(tx, chat_key):
        log.info("Chat %d: %s.", group.chat.telegram_id, group.status)
        await enqueue_task(tx, group.chat.telegram_id, TaskType.ANNOUNCE, group.status)


def _get_adding_user(update: TelegramUpdate, bot_id: int) -> TelegramUser | None:
    """Return the user who added the bot in `update`, or None.

    Telegram reports a join twice, in either order: as `my_chat_member` and as a service message.
    """
    change, message = update.my_chat_member, update.message
    if change and change.new_chat_member.is_present and not change.old_chat_member.is_present:
        return change.user
    if message and (message.group_chat_created or any(member.id == bot_id for member in message.new_chat_members)):
        return message.user
    return None


async def _apply_supergroup_upgrades(
    context: BotContext, telegram_chat: TelegramChat, update: TelegramUpdate
) -> Group | None:
    """Apply any basic-group-to-supergroup upgrade of `telegram_chat`; return its stored group, or None."""
    message = update.message
    if message and (message.migrate_to_chat_id or message.migrate_from_chat_id):
        async with context.database.transaction() as tx:
            await upgrade_to_supergroup(
                tx, message.migrate_from_chat_id or telegram_chat.id, message.migrate_to_chat_id or telegram_chat.id
            )
    group = await context.find_group_by_telegram_id(telegram_chat.id)
    if telegram_chat.kind != ChatKind.SUPERGROUP or (group and group.present is not None):
        return group
    # The migration message may arrive after the supergroup's first update, or may have expired.
    async with context.database.transaction() as tx:
        same_title_groups = await context.groups.list_basic_groups_by_title(tx, telegram_chat.title)
    for basic_group in same_title_groups:
        try:
            await context.telegram.get_chat_admins(basic_group.chat.telegram_id)
        except TelegramMigrateToChat as migration:
            async with context.database.transaction() as tx:
                await upgrade_to_supergroup(tx, basic_group.chat.telegram_id, migration.migrate_to_chat_id)
        except PERMANENT_ERRORS:
            continue
    return await context.find_group_by_telegram_id(telegram_chat.id)


async def _fetch_bot_membership(context: BotContext, telegram_chat: TelegramChat) -> ChatMember | None:
    """Return the bot's membership in `telegram_chat`, or None if Telegram rejects the request."""
    try:
        return await context.telegram.get_chat_member(telegram_chat.id, context.bot_user.id)
    except PERMANENT_ERRORS:
        return None


async def _register_join(
    context: BotContext, telegram_chat: TelegramChat, added_by: TelegramUser | None, *, as_admin: bool
) -> None:
    """Store the group as joined, with its admin and owner approvals.

    `added_by` is None if the join event was missed; the creator or another admin is then recorded.
    """
    assert telegram_chat.kind
    try:
        admins = await _fetch_admins(context, telegram_chat.id)
    except TelegramForbiddenError:
        return
    if added_by is None or added_by.id == ANONYMOUS_ADMIN_ID:
        human_admins = sorted(
            (admin for admin in admins if not admin.user.is_bot), key=lambda admin: admin.status != "creator"
        )
        added_by, by_admin = human_admins[0].user if human_admins else None, True
    else:
        by_admin = telegram_chat.kind == ChatKind.CHANNEL or any(admin.user.id == added_by.id for admin in admins)
    bot_user = await context.telegram.get_me()
    async with context.database.transaction() as tx:
        chat = await register_chat(
            tx, telegram_chat.id, telegram_chat.title, telegram_chat.kind, telegram_chat.username
        )
        stored_group = await context.groups.get_by_key(tx, chat.key)
        by_owner = added_by is not None and added_by.id in await context.get_owner_ids(tx)
        await update_group_status(
            context,
            tx,
            chat.key,
            present=True,
            admin_agreed=by_admin or telegram_chat.username is not None,
            owner_agreed=by_owner
            or bool(stored_group and stored_group.owner_agreed)
            or await has_imported_messages(tx, chat.key),
            added_by=added_by and added_by.id,
            adder_language=added_by and added_by.language_code,
            bot_is_admin=as_admin,
            reads_all=bot_user.can_read_all_group_messages,
        )


async def _fetch_admins(context: BotContext, telegram_chat_id: int) -> list[ChatMember]:
    """Return the chat's administrators, following a supergroup upgrade; an empty list on a Bad Request."""
    try:
        return await context.telegram.get_chat_admins(telegram_chat_id)
    except TelegramMigrateToChat as migration:
        return await _fetch_admins(context, migration.migrate_to_chat_id)
    except TelegramBadRequest:
        return []
