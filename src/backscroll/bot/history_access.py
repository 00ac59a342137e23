"""Keeps from a member the history that Telegram hides from them, until an admin agrees to share it."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from aiogram.methods import GetChat

from backscroll.bot.context import BotContext
from backscroll.bot.permissions import Permission, PermissionCheckError, has_permission
from backscroll.bot.sources.lookup_limiter import LOOKUP_TIMEOUT_SECONDS
from backscroll.bot.telegram.client import API_ERRORS
from backscroll.bot.telegram.models import TelegramUpdate
from backscroll.core.models.records import Audience, ChatKind
from backscroll.storage.chats.groups import Group, update_group
from backscroll.storage.chats.member_joins import find_latest_join, find_member_since, record_join
from backscroll.storage.db.database import Transaction


async def build_audience(context: BotContext, user_id: int | None, groups: Sequence[Group]) -> Audience:
    """Return the audience of a member of `groups`. `user_id` is None for somebody who posts as a channel."""
    start_times = await asyncio.gather(*(_find_visible_since(context, user_id, group) for group in groups))
    visible_since = {group.chat.key: since for group, since in zip(groups, start_times, strict=True) if since}
    return Audience(frozenset(group.chat.key for group in groups), visible_since=visible_since)


async def build_group_audience(context: BotContext, group: Group) -> Audience:
    """Return the audience of a post that no member asked for: what even the newest member may read."""
    joined_at = None
    if (await refresh_history_visibility(context, group)).restricts_history:
        async with context.database.transaction() as tx:
            joined_at = await find_latest_join(tx, group.chat.key) or group.joins_recorded_since
    return Audience(frozenset([group.chat.key]), visible_since={group.chat.key: joined_at} if joined_at else {})


async def refresh_history_visibility(context: BotContext, group: Group) -> Group:
    """Return `group` with Telegram's current setting, which no update reports. On failure the stored one holds."""
    if not replace(group, has_visible_history=False).restricts_history:
        return group
    try:
        async with asyncio.timeout(LOOKUP_TIMEOUT_SECONDS):
            details = await context.telegram.call(GetChat(chat_id=group.chat.telegram_id))
    except (*API_ERRORS, TimeoutError):
        return group
    is_visible = isinstance(details, dict) and details.get("has_visible_history") is True
    # A group that only an import has brought has no row yet, and creating one would withdraw its approval.
    if is_visible != group.has_visible_history and group.present is not None:
        async with context.database.transaction() as tx:
            await update_group(tx, group.chat.key, has_visible_history=is_visible)
    return replace(group, has_visible_history=is_visible)


async def record_joins(tx: Transaction, group: Group, updates: Sequence[TelegramUpdate]) -> None:
    """Store the joins that `updates` report, by service message or by a change of status."""
    messages = [update.message for update in updates if update.message]
    joins = [(user, message.date) for message in messages for user in message.new_chat_members]
    for change in (update.chat_member for update in updates if update.chat_member):
        if change.new_chat_member.is_present and not change.old_chat_member.is_present:
            joins.append((change.new_chat_member.user, change.date))
    for user, joined_at in joins:
        if not user.is_bot and group.chat.kind != ChatKind.CHANNEL:
            await record_join(tx, group.chat.key, user.id, joined_at)
    # Updates that Telegram queued while the bot was down cover the time before it noticed the group.
    earliest = min((message.date for message in messages), default=None)
    if earliest and group.joins_recorded_since and earliest < group.joins_recorded_since:
        await update_group(tx, group.chat.key, joins_recorded_since=earliest)


async def _find_visible_since(context: BotContext, user_id: int | None, group: Group) -> datetime | None:
    """Return the time from which `user_id` may read `group`, or None if they may read all of it."""
    if not (await refresh_history_visibility(context, group)).restricts_history:
        return None
    with contextlib.suppress(PermissionCheckError):
        if user_id and await has_permission(context, user_id, Permission.ADMIN, group):
            return None
    # A large supergroup reports a join only to its admins.
    sees_every_join = group.bot_is_admin or group.chat.kind == ChatKind.BASIC_GROUP
    joins_recorded_since = group.joins_recorded_since if user_id and sees_every_join else None
    async with context.database.transaction() as tx:
        return await find_member_since(tx, group.chat.key, user_id, joins_recorded_since)
