"""Announces changes of a group's status, and handles the approval and erasure buttons."""

import contextlib
from collections.abc import Iterable

from aiogram.methods import DeleteMessage
from aiogram.types import EphemeralMessageParameters
from aiogram.utils.formatting import Text

from backscroll.bot.context import BotContext
from backscroll.bot.handlers.status import build_share_history_button, render_setup_checklist
from backscroll.bot.history_access import refresh_history_visibility
from backscroll.bot.permissions import Permission, PermissionCheckError, has_permission
from backscroll.bot.request import BotRequest, get_group_translator
from backscroll.bot.telegram.client import PERMANENT_ERRORS, Keyboard, MessageAddress
from backscroll.bot.ui.i18n import Translator, select_language
from backscroll.bot.ui.keyboards import ButtonAction, StaleButtonError, build_button, build_private_chat_button
from backscroll.bot.ui.rendering import join_paragraphs
from backscroll.bot.updates.onboarding import update_group_status
from backscroll.core.commands import CommandName
from backscroll.core.models.facts import FactOwner
from backscroll.core.models.records import ChatKey, ChatKind
from backscroll.maintenance.privacy.erasure import erase_chat
from backscroll.storage.chats.activity import has_imported_messages
from backscroll.storage.chats.chats import get_chat_size, lock_chat
from backscroll.storage.chats.groups import Group, GroupStatus, get_user_language
from backscroll.storage.db.database import Transaction
from backscroll.storage.documents import count_chunks
from backscroll.storage.facts import list_facts
from backscroll.storage.privacy.erasure_log import log_chat_erasure


async def announce_group_status(context: BotContext, telegram_chat_id: int, status: GroupStatus) -> None:
    """Send the greeting, approval prompt or erasure prompt for `status`, unless the status has changed since."""
    group = await context.find_group_by_telegram_id(telegram_chat_id)
    if not group or group.status != status:
        return
    translate = get_group_translator(group)
    if status == GroupStatus.SERVED:
        await _send_greeting(context, group, translate)
        await _send_checklist(context, group, translate)
    elif status == GroupStatus.AWAITING_ADMIN:
        await _send_to_group(
            context, group, translate("awaiting-admin"), [[build_button(translate("agree"), ButtonAction.AGREE, group)]]
        )
    elif status == GroupStatus.AWAITING_OWNER:
        content = join_paragraphs(
            translate("awaiting-owner"), None if await list_owner_translators(context) else translate("no-owner")
        )
        await _send_to_group(
            context, group, content, [[build_button(translate("approve"), ButtonAction.APPROVE, group)]]
        )
    if status in (GroupStatus.AWAITING_OWNER, GroupStatus.REMOVED) and not await _erase_if_empty(context, group):
        for owner_id, owner_translate in await list_owner_translators(context):
            await send_to_first_reachable(
                context, [MessageAddress(owner_id)], *await build_owner_prompt(context, group, owner_translate)
            )


async def list_owner_translators(context: BotContext) -> list[tuple[int, Translator]]:
    """Return (user id, translator) for each of the bot's owners."""
    async with context.database.transaction() as tx:
        return [
            (owner_id, Translator(select_language(await get_user_language(tx, owner_id))))
            for owner_id in await context.get_owner_ids(tx)
        ]


async def build_owner_prompt(context: BotContext, group: Group, translate: Translator) -> tuple[str, Keyboard]:
    """Return the text and keyboard that ask an owner to approve `group`, or to erase it if the bot was removed."""
    title = group.chat.title
    if group.status == GroupStatus.AWAITING_OWNER:
        return translate("owner-approve-ask", group=title, id=str(group.chat.telegram_id)), [
            [build_button(translate("approve"), ButtonAction.APPROVE, group)]
        ]
    async with context.database.transaction() as tx:
        message_count = (await get_chat_size(tx, group.chat.key)).message_count
    choices = [
        build_button(translate("erase-yes", count=message_count), ButtonAction.ERASE, group),
        build_button(translate("keep"), ButtonAction.CANCEL),
    ]
    return translate("owner-erase-ask", group=title, count=message_count), [choices]


async def send_to_first_reachable(
    context: BotContext, addresses: Iterable[MessageAddress], content: Text | str, keyboard: Keyboard = ()
) -> bool:
    """Send `content` to the first of `addresses` that accepts it; return whether one did.

    A bot cannot message a user who has never messaged it.
    """
    for address in addresses:
        with contextlib.suppress(*PERMANENT_ERRORS):
            return bool(await context.telegram.send_message(address, content, keyboard))
    return False


async def handle_admin_consent(request: BotRequest) -> None:
    """Record an admin's consent to indexing, and the owner's approval where that is implied."""
    assert request.user
    async with request.context.database.transaction() as tx:
        is_owner = request.user.id in await request.context.get_owner_ids(tx)
        approved = is_owner or request.group.owner_agreed or await has_imported_messages(tx, request.group.chat.key)
    await _apply_approval(
        request,
        GroupStatus.AWAITING_ADMIN,
        admin_agreed=True,
        owner_agreed=approved,
        added_by=request.user.id,
        adder_language=request.user.language_code,
    )


async def handle_owner_approval(request: BotRequest) -> None:
    """Record an owner's approval of the group."""
    await _apply_approval(request, GroupStatus.AWAITING_OWNER, owner_agreed=True)


async def handle_erase_group(request: BotRequest) -> None:
    """Erase the group's data; raise StaleButtonError if the bot has been added to it again."""
    context, chat = request.context, request.group.chat
    async with context.database.transaction() as tx:
        await lock_chat(tx, chat.key)
        group = await context.groups.get_by_key(tx, chat.key)
        if not group or group.status != GroupStatus.REMOVED:
            raise StaleButtonError
        await log_chat_erasure(tx, chat.key)
        await erase_chat(tx, chat.key)
    await request.edit_or_reply(request.translate("erased", group=chat.title))


async def _apply_approval(request: BotRequest, expected_status: GroupStatus, **changes: object) -> None:
    """Apply `changes` and dismiss the prompt; raise StaleButtonError unless the group has `expected_status`."""
    context, message = request.context, request.message
    async with context.database.transaction() as tx:
        await lock_chat(tx, request.group.chat.key)
        group = await context.groups.get_by_key(tx, request.group.chat.key)
        if not group or group.status != expected_status:
            raise StaleButtonError
        await update_group_status(context, tx, group.chat.key, **changes)
    if request.current_group:
        await context.telegram.call_ignoring_errors(
            DeleteMessage(chat_id=message.chat.id, message_id=message.message_id)
        )
    else:
        await request.edit_or_reply(request.translate("approved", group=group.chat.title))


async def _erase_if_empty(context: BotContext, group: Group) -> bool:
    """Erase a removed group that has no data, so that no owner is prompted; return whether it was erased."""
    async with context.database.transaction() as tx:
        await lock_chat(tx, group.chat.key)
        current = await context.groups.get_by_key(tx, group.chat.key)
        if not current or current.status != GroupStatus.REMOVED or await _has_stored_data(tx, group.chat.key):
            return False
        await erase_chat(tx, group.chat.key)
    return True


async def _has_stored_data(tx: Transaction, chat_key: ChatKey) -> bool:
    """Return whether the chat has any messages, document chunks or notes."""
    return bool(
        (await get_chat_size(tx, chat_key)).message_count
        or await count_chunks(tx, chat_key)
        or await list_facts(tx, FactOwner.for_group(chat_key))
    )


async def _send_greeting(context: BotContext, group: Group, translate: Translator) -> None:
    """Send the greeting, with a warning if privacy mode blocks the group's messages."""
    if group.chat.kind == ChatKind.CHANNEL:
        greeting = translate("greeting-channel", group=group.chat.title)
    else:
        greeting = translate("greeting")
    buttons = [
        build_private_chat_button(translate("ask-in-private"), context.bot_user, CommandName.HELP, group),
        build_private_chat_button(translate("set-up"), context.bot_user, CommandName.STATUS, group),
    ]
    restricts_history = (await refresh_history_visibility(context, group)).restricts_history
    content = join_paragraphs(
        greeting,
        translate("deaf") if group.is_blocked_by_privacy_mode else None,
        translate("history-hidden") if restricts_history else None,
    )
    sharing = [build_share_history_button(group, translate)] if restricts_history else []
    await _send_to_group(context, group, content, [buttons, sharing])


async def _send_to_group(context: BotContext, group: Group, content: Text | str, keyboard: Keyboard = ()) -> None:
    """Send `content` to the group. For a channel, send it to the user who added the bot, not to all subscribers."""
    telegram_chat_id = group.added_by if group.chat.kind == ChatKind.CHANNEL else group.chat.telegram_id
    await send_to_first_reachable(
        context, [MessageAddress(telegram_chat_id)] if telegram_chat_id else [], content, keyboard
    )


async def _send_checklist(context: BotContext, group: Group, translate: Translator) -> None:
    """Send the setup checklist privately to the admin who added the bot, if any step is incomplete."""
    admin_id = group.added_by
    with contextlib.suppress(PermissionCheckError):
        if (
            admin_id
            and await has_permission(context, admin_id, Permission.ADMIN, group)
            and (steps := await render_setup_checklist(context, group, translate))
        ):
            addresses = [MessageAddress(admin_id)]
            if group.bot_is_admin and group.chat.kind != ChatKind.CHANNEL:
                ephemeral = EphemeralMessageParameters(receiver_user_id=admin_id)
                addresses.append(MessageAddress(group.chat.telegram_id, ephemeral=ephemeral))
            await send_to_first_reachable(context, addresses, steps)
