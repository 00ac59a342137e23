"""Permission checks. Membership is queried from Telegram on every check, and a failed check denies access."""

import asyncio
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from aiogram.exceptions import TelegramBadRequest, TelegramMigrateToChat

from backscroll.bot.context import BotContext
from backscroll.bot.telegram.client import API_ERRORS, PERMANENT_ERRORS, call_with_retry
from backscroll.bot.telegram.models import ChatMember
from backscroll.bot.ui.i18n import Translator
from backscroll.core.models.records import ChatKey, ChatKind
from backscroll.maintenance.chat_upgrade import upgrade_to_supergroup
from backscroll.storage.chats.activity import has_messages_from_user
from backscroll.storage.chats.groups import Group, is_known_in_group
from backscroll.storage.privacy.removal import has_tombstone

_CHECK_TIMEOUT_SECONDS = 5
_RETRY_DELAYS = (0.1, 0.5)
_MAX_SPECULATIVE_GROUP_CHECKS = 25
_MAX_FAILURES_LISTED = 3


class Permission(StrEnum):
    """The relation to a group that an action requires of a user."""

    AUTHOR = "author"
    """A member, or a user with stored messages or a tombstone: former members still control their data."""
    MEMBER = "member"
    ADMIN = "admin"
    OWNER = "owner"
    """An owner of the bot, not of the group."""


class PermissionCheckError(Exception):
    """Telegram did not say whether a user belongs to a group."""

    def __init__(self, group_title: str | None, *, needs_admin: bool) -> None:
        """`group_title` is None if the user was never seen in the group, and so must not learn it."""
        super().__init__()
        self.group_title, self.needs_admin = group_title, needs_admin

    def describe(self, translate: Translator) -> str:
        """Return a sentence for the user that names the group and the cause."""
        key = "check-needs-admin" if self.needs_admin else "check-failed"
        return translate(f"{key}-in", group=self.group_title) if self.group_title else translate(key)


@dataclass(frozen=True, slots=True)
class GroupChecks:
    """The groups in which a user has a permission, and the checks that failed for others."""

    granted: list[Group]
    failures: list[PermissionCheckError]

    def describe_failures(self, translate: Translator, *, is_answered: bool = False) -> str:
        """Return a line for each failed check. An answer omits those of groups where the user was never seen."""
        relevant = [error for error in self.failures if error.group_title or not is_answered]
        return "\n".join(list(dict.fromkeys(error.describe(translate) for error in relevant))[:_MAX_FAILURES_LISTED])


async def has_permission(context: BotContext, user_id: int, permission: Permission, group: Group) -> bool:
    """Return whether the user has `permission` in `group`; raise PermissionCheckError if that is unknown."""
    chat = group.chat
    if permission in (Permission.OWNER, Permission.AUTHOR):
        async with context.database.transaction() as tx:
            if permission == Permission.OWNER:
                return user_id in await context.get_owner_ids(tx)
            if await has_messages_from_user(tx, chat.key, user_id) or await has_tombstone(tx, chat.key, user_id):
                return True
    try:
        member = await _fetch_member(context, chat.telegram_id, user_id)
    except TelegramBadRequest as error:
        # Telegram may refuse a bot that is no admin even for a real member. It always reports the admins.
        if permission == Permission.ADMIN or group.bot_is_admin or "chat not found" in error.message:
            return False
        raise await _build_check_error(context, user_id, group, needs_admin=True) from None
    except PERMANENT_ERRORS:
        return False
    except (*API_ERRORS, TimeoutError):
        raise await _build_check_error(context, user_id, group, needs_admin=False) from None
    return member.is_admin if permission == Permission.ADMIN else member.is_present


async def check_groups(context: BotContext, user_id: int, permission: Permission) -> GroupChecks:
    """Check `permission` in each group that `user_id` may belong to. Only AUTHOR is checked in unserved groups."""
    async with context.database.transaction() as tx:
        candidates = await context.groups.list_candidates_for_user(tx, user_id, _MAX_SPECULATIVE_GROUP_CHECKS)
    granted: dict[ChatKey, Group] = {}
    failures: list[PermissionCheckError] = []

    async def check_group(group: Group) -> None:
        try:
            if await has_permission(context, user_id, permission, group):
                # The check may have followed an upgrade, which changes a basic group's id and may merge it.
                is_basic = group.chat.kind == ChatKind.BASIC_GROUP
                current = (is_basic and await context.find_group_by_telegram_id(group.chat.telegram_id)) or group
                granted[current.chat.key] = current
        except PermissionCheckError as error:
            failures.append(error)

    await asyncio.gather(
        *(check_group(group) for group in candidates if group.is_served or permission == Permission.AUTHOR)
    )
    positions = {group.chat.key: position for position, group in enumerate(candidates)}
    failures.sort(key=lambda error: (error.group_title is None, error.group_title))
    return GroupChecks(sorted(granted.values(), key=lambda group: positions.get(group.chat.key, 0)), failures)


async def list_permitted_groups(context: BotContext, user_id: int, permission: Permission) -> list[Group]:
    """Return the groups in which the user has `permission`; if there are none and a check failed, raise its error."""
    checks = await check_groups(context, user_id, permission)
    if checks.failures and not checks.granted:
        raise checks.failures[0]
    return checks.granted


async def _fetch_member(context: BotContext, telegram_chat_id: int, user_id: int) -> ChatMember:
    """Return the user's membership, following an upgrade to a supergroup whose update the bot missed."""
    try:
        async with asyncio.timeout(_CHECK_TIMEOUT_SECONDS):
            return await call_with_retry(
                partial(context.telegram.get_chat_member, telegram_chat_id, user_id), _RETRY_DELAYS
            )
    except TelegramMigrateToChat as upgrade:
        async with context.database.transaction() as tx:
            await upgrade_to_supergroup(tx, telegram_chat_id, upgrade.migrate_to_chat_id)
        return await _fetch_member(context, upgrade.migrate_to_chat_id, user_id)


async def _build_check_error(
    context: BotContext, user_id: int, group: Group, *, needs_admin: bool
) -> PermissionCheckError:
    """Return the error for a failed check, which names `group` only to a user who has been seen there."""
    async with context.database.transaction() as tx:
        is_known = await is_known_in_group(tx, group.chat.key, user_id)
    return PermissionCheckError(group.chat.title if is_known else None, needs_admin=needs_admin)
