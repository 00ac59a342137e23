"""Handlers for /forget, /optout and /optin."""

import re
from dataclasses import dataclass
from datetime import datetime

from backscroll.bot.handlers.remember import forget_fact
from backscroll.bot.permissions import Permission, list_permitted_groups
from backscroll.bot.request import BotRequest
from backscroll.bot.ui.keyboards import MAX_CHOICES, ButtonAction, StaleButtonError, build_button
from backscroll.bot.ui.rendering import join_paragraphs
from backscroll.bot.updates.classification import is_reply_to_bot
from backscroll.bot.updates.parsing import get_sender, to_message_id
from backscroll.core.models.records import MessageId, make_message_id, to_bot_api_channel_id
from backscroll.core.models.senders import MAX_NAME_ONLY_ID, derive_sender_id
from backscroll.maintenance.privacy.erasure import erase_message, erase_messages_by_name, opt_in_user, opt_out_user
from backscroll.maintenance.privacy.user_names import count_name_only_messages, find_user_names
from backscroll.storage.chats.groups import Group
from backscroll.storage.chats.messages import get_messages
from backscroll.storage.privacy.removal import MessageSelection, count_messages, has_tombstone
from backscroll.storage.privacy.user_data import list_name_only_message_ids

_MESSAGE_LINK = re.compile(
    r"(?:https?://)?(?:www\.)?(?:t|telegram)\.me/(?:c/(?P<id>\d{1,13})|(?P<username>\w+))"
    r"(?:/\d+)?/(?P<number>\d{1,9})/?(?:\?(?P<query>\S*))?",
    re.IGNORECASE | re.ASCII,
)
_NAME_ARGUMENT = re.compile(r"(?:name|nombre|имя):\s*(\S.{0,300})", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _TargetMessage:
    """The message to erase. `sender_id` and `sent_at` are None if unknown."""

    group: Group
    message_id: MessageId
    sender_id: int | None
    sent_at: datetime | None


async def handle_forget(request: BotRequest) -> None:
    """Handle /forget: erase a linked or replied-to message, the messages under a name, or a fact.

    Only its author or an admin may erase a message.
    """
    if name_match := _NAME_ARGUMENT.fullmatch(request.arguments):
        await _prompt_forget_name(request, name_match[1])
        return
    link_match = _MESSAGE_LINK.fullmatch(request.arguments)
    targets_message = ".me/" in request.arguments.lower() or (
        request.current_group
        and request.message.parent
        and not is_reply_to_bot(request.message, request.context.identity)
    )
    if request.arguments and not targets_message:
        await forget_fact(request)
        return
    # A link to a comment carries the number of the channel's post, which is not the message meant.
    if (link_match and "comment=" in (link_match["query"] or "")) or not (
        link_match or (request.current_group and request.message.parent)
    ):
        await request.send_notice(request.translate("forget-usage"))
        return
    target = await _resolve_link_target(request, link_match) if link_match else _get_reply_target(request)
    is_author = target and target.sender_id is not None and target.sender_id == get_sender(request.message)[0]
    # An unknown group gets the same denial, so that the reply does not reveal which groups are stored.
    if not target or not (is_author or await request.has_permission(Permission.ADMIN, target.group)):
        await request.send_notice(request.translate("forget-refused"))
        return
    async with request.context.database.transaction() as tx:
        await erase_message(tx, target.group.chat.key, target.message_id, target.sender_id, target.sent_at)
    await request.send_notice(request.translate("forgotten"))


async def handle_forget_name_confirmation(request: BotRequest) -> None:
    """Erase the group's messages whose sender is known only by the name that the button identifies."""
    (digest,) = request.parse_int_arguments(1)
    if digest >= -MAX_NAME_ONLY_ID:
        raise StaleButtonError
    async with request.context.database.transaction() as tx:
        count = await erase_messages_by_name(tx, request.group.chat.key, MAX_NAME_ONLY_ID - digest)
    await request.edit_or_reply(request.translate("forgot-name", count=count))


async def handle_opt_out(request: BotRequest) -> None:
    """Handle /optout: ask the user to confirm the erasure of their messages in the group."""
    group, translate = request.group, request.translate
    if not request.user:
        await request.send_notice(translate("not-as-a-chat"))
        return
    async with request.context.database.transaction() as tx:
        is_opted_out = await has_tombstone(tx, group.chat.key, request.user.id)
        message_count = await count_messages(tx, MessageSelection(group.chat.key, sender=request.user.id))
    if is_opted_out:
        await request.send_notice(translate("opted-out-already"))
    else:
        choices = [
            build_button(translate("opt-out-yes"), ButtonAction.OPT_OUT, group, request.user.id),
            build_button(translate("cancel"), ButtonAction.CANCEL),
        ]
        await request.edit_or_reply(translate("opt-out-ask", count=message_count, group=group.chat.title), [choices])


async def handle_opt_out_confirmation(request: BotRequest) -> None:
    """Opt the user out of the group, and report how many messages were erased."""
    (user_id,) = request.parse_int_arguments(1)
    if not request.user or user_id != request.user.id:
        raise StaleButtonError
    chat_key, translate = request.group.chat.key, request.translate
    async with request.context.database.transaction() as tx:
        names_by_chat = await find_user_names(tx, user_id, request.user.name, [chat_key])
        erased_count = await opt_out_user(tx, chat_key, user_id, names_by_chat.names[chat_key])
        name_only_count = await count_name_only_messages(tx, names_by_chat, [chat_key])
    await request.edit_or_reply(
        join_paragraphs(
            translate("opted-out", count=erased_count),
            translate("left-by-name", count=name_only_count) if name_only_count else None,
        )
    )


async def handle_opt_in(request: BotRequest) -> None:
    """Handle /optin: end the user's opt-out in the group."""
    if not request.user:
        await request.send_notice(request.translate("not-as-a-chat"))
        return
    async with request.context.database.transaction() as tx:
        was_opted_out = await opt_in_user(tx, request.group.chat.key, request.user.id)
    await request.send_notice(request.translate("opted-in" if was_opted_out else "opted-in-already"))


async def handle_cancel(request: BotRequest) -> None:
    """Replace a confirmation prompt with the cancellation notice."""
    await request.edit_or_reply(request.translate("cancelled"))


async def _prompt_forget_name(request: BotRequest, name: str) -> None:
    """Offer to erase the messages under `name`, in each group that the user administers.

    Admins can already erase any message of their group, and are best placed to know whose name it is.
    """
    translate, name_sender_id = request.translate, derive_sender_id(name)
    if request.current_group:
        groups = (
            [request.current_group] if await request.has_permission(Permission.ADMIN, request.current_group) else []
        )
    else:
        groups = await list_permitted_groups(request.context, request.user.id, Permission.ADMIN) if request.user else []
    async with request.context.database.transaction() as tx:
        counts = [
            (group, len(await list_name_only_message_ids(tx, group.chat.key, [name_sender_id])))
            for group in groups[:MAX_CHOICES]
        ]
    choices = [
        [
            build_button(
                f"{translate('erase-yes', count=count)}: {group.chat.title}",
                ButtonAction.FORGET_NAME,
                group,
                MAX_NAME_ONLY_ID - name_sender_id,
            )
        ]
        for group, count in counts
        if count
    ]
    if choices:
        await request.edit_or_reply(
            translate("forget-name-ask", name=name),
            [*choices, [build_button(translate("cancel"), ButtonAction.CANCEL)]],
        )
    else:
        await request.send_notice(translate("forget-name-none" if groups else "only-admin"))


def _get_reply_target(request: BotRequest) -> _TargetMessage | None:
    """Return the group message that the command replies to, or None."""
    parent = request.message.parent
    if not (request.current_group and parent and parent.message_id):
        return None
    return _TargetMessage(
        request.current_group, to_message_id(parent.chat, parent.message_id), get_sender(parent)[0], parent.date
    )


async def _resolve_link_target(request: BotRequest, link_match: re.Match[str]) -> _TargetMessage | None:
    """Return the message that a t.me link points to, or None if its group is unknown."""
    groups, target_id = request.context.groups, make_message_id(int(link_match["number"]))
    async with request.context.database.transaction() as tx:
        group = await (
            groups.get_by_telegram_id(tx, to_bot_api_channel_id(int(link_match["id"])))
            if link_match["id"]
            else groups.get_by_username(tx, link_match["username"])
        )
        if not group:
            return None
        for stored in await get_messages(tx, group.chat.key, [target_id]):
            return _TargetMessage(group, target_id, stored.sender_id, stored.sent_at)
    return _TargetMessage(group, target_id, None, None)
