"""Handlers for /forgetme and /mydata."""

import asyncio
import io
import zipfile
from dataclasses import replace

from backscroll.bot.permissions import Permission, PermissionCheckError, list_permitted_groups
from backscroll.bot.quotas import consume_request_quota
from backscroll.bot.request import BotRequest
from backscroll.bot.telegram.client import PERMANENT_ERRORS, MessageAddress
from backscroll.bot.ui.keyboards import ButtonAction, StaleButtonError, build_button, build_private_chat_button
from backscroll.bot.ui.rendering import join_paragraphs
from backscroll.core.commands import CommandName
from backscroll.core.models.facts import FactOwner
from backscroll.maintenance.privacy.user_erasure import erase_user
from backscroll.maintenance.privacy.user_export import collect_user_data, serialize_user_data
from backscroll.maintenance.privacy.user_names import UserNamesByChat, count_name_only_messages, find_user_names
from backscroll.storage import facts
from backscroll.storage.privacy.removal import MessageSelection, count_messages

_FILE_NAME = "my-data.json"
_MAX_UNCOMPRESSED_BYTES = 5_000_000


async def handle_forget_me(request: BotRequest) -> None:
    """Handle /forgetme: show how much data the user has, and ask them to confirm its erasure."""
    translate = request.translate
    if not request.user:
        await request.send_notice(translate("not-as-a-chat"))
        return
    names_by_chat = await _find_user_chats(request)
    async with request.context.database.transaction() as tx:
        message_counts = [
            await count_messages(tx, MessageSelection(chat_key, sender=names_by_chat.user_id))
            for chat_key in names_by_chat.names
        ]
        fact_count = len(await facts.list_facts(tx, FactOwner.for_user(names_by_chat.user_id)))
        note_count = sum(map(len, (await facts.find_notes_by_author(tx, names_by_chat.user_id)).values()))
    choices = [
        build_button(translate("forget-me-yes"), ButtonAction.FORGET_ME, value=names_by_chat.user_id),
        build_button(translate("cancel"), ButtonAction.CANCEL),
    ]
    question = translate("forget-me-ask", messages=sum(message_counts), facts=fact_count, notes=note_count)
    await replace(request, command=CommandName.FORGETME).edit_or_reply(question, [choices])


async def handle_forget_me_confirmation(request: BotRequest) -> None:
    """Erase the user's data in all chats, and report how many messages remain that match only by name."""
    if request.parse_int_arguments(1) != [request.user_id]:
        raise StaleButtonError
    names_by_chat, translate = await _find_user_chats(request), request.translate
    await erase_user(request.context.database, names_by_chat, preserved_entry_id=request.entry.id)
    async with request.context.database.transaction() as tx:
        name_only_count = await count_name_only_messages(tx, names_by_chat, names_by_chat.names)
    await request.edit_or_reply(
        join_paragraphs(
            translate("forgot-you"), translate("left-by-name", count=name_only_count) if name_only_count else None
        )
    )


async def handle_my_data(request: BotRequest) -> None:
    """Handle /mydata: send the user's data as a file, always to the private chat."""
    if not request.user:
        await request.send_notice(request.translate("not-as-a-chat"))
        return
    if not await consume_request_quota(request):
        return
    context, translate = request.context, request.translate
    names_by_chat = await _find_user_chats(request)
    async with context.database.transaction() as tx:
        user_data = await collect_user_data(tx, names_by_chat)
    file_name, content = await asyncio.to_thread(lambda: _compress_if_large(serialize_user_data(user_data)))
    address = (
        MessageAddress(request.user.id)
        if request.current_group
        else MessageAddress(request.user.id, request.message.topic)
    )
    try:
        await context.telegram.send_file(address, file_name, content, translate("my-data"))
    except PERMANENT_ERRORS:
        if not request.current_group:
            raise
    else:
        if request.current_group:
            await request.send_notice(translate("my-data-sent"))
        return
    private_chat_link = build_private_chat_button(
        translate("open-private"), context.bot_user, CommandName.MYDATA, request.current_group
    )
    await request.reply_privately(translate("continue-in-private"), [[private_chat_link]])


async def _find_user_chats(request: BotRequest) -> UserNamesByChat:
    """Return the chats that know the user, with the user's names in each."""
    assert request.user
    try:
        groups = await list_permitted_groups(request.context, request.user.id, Permission.MEMBER)
    except PermissionCheckError:
        # Data stored under the user's id belongs to them even if membership cannot be checked.
        groups = []
    async with request.context.database.transaction() as tx:
        return await find_user_names(tx, request.user.id, request.user.name, [group.chat.key for group in groups])


def _compress_if_large(content: bytes) -> tuple[str, bytes]:
    """Return (file name, content), zipped if `content` exceeds _MAX_UNCOMPRESSED_BYTES."""
    if len(content) <= _MAX_UNCOMPRESSED_BYTES:
        return _FILE_NAME, content
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_FILE_NAME, content)
    return "my-data.zip", buffer.getvalue()
