"""Dispatches each task to its handler, after checking the user's permission."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from aiogram.methods import AnswerCallbackQuery

from backscroll.answering.intents import classify_intent
from backscroll.bot.context import BotContext
from backscroll.bot.handlers import (
    ask,
    documents,
    experts,
    fact_buttons,
    forget,
    learn,
    membership,
    memory,
    remember,
    search,
    settings,
    start,
    status,
    summary,
    uploads,
    user_data,
)
from backscroll.bot.permissions import Permission, PermissionCheckError
from backscroll.bot.request import BotRequest
from backscroll.bot.telegram.models import CallbackQuery, TelegramMessage, parse_update
from backscroll.bot.ui.keyboards import ButtonAction, ButtonPayload, StaleButtonError
from backscroll.bot.ui.rendering import make_excerpt
from backscroll.bot.updates.classification import TaskType, parse_command
from backscroll.core.commands import CommandName
from backscroll.storage.chats.groups import Group, GroupStatus, record_seen_user
from backscroll.storage.queue.inbox import InboxEntry

_MAX_TOAST_LENGTH = 200


@dataclass(frozen=True, slots=True)
class HandlerRoute:
    """A command's or a button's handler, with its preconditions."""

    handler: Callable[[BotRequest], Awaitable[str | None]]
    """A button's handler may return the text of a toast."""
    permission: Permission | None = None
    """Required in the target group. If None, the handler does its own authorization."""
    requires_served_group: bool = True


COMMAND_ROUTES = {
    CommandName.ASK: HandlerRoute(ask.handle_ask),
    CommandName.SEARCH: HandlerRoute(search.handle_search),
    CommandName.SUMMARY: HandlerRoute(summary.handle_summary, Permission.MEMBER),
    CommandName.RESET: HandlerRoute(ask.handle_reset),
    CommandName.WHO: HandlerRoute(experts.handle_who, Permission.MEMBER),
    CommandName.REMEMBER: HandlerRoute(remember.handle_remember),
    CommandName.MEMORY: HandlerRoute(memory.handle_memory),
    CommandName.MYDATA: HandlerRoute(user_data.handle_my_data, requires_served_group=False),
    CommandName.FORGETME: HandlerRoute(user_data.handle_forget_me, requires_served_group=False),
    CommandName.FORGET: HandlerRoute(forget.handle_forget, requires_served_group=False),
    CommandName.OPTOUT: HandlerRoute(forget.handle_opt_out, Permission.AUTHOR, requires_served_group=False),
    CommandName.OPTIN: HandlerRoute(forget.handle_opt_in, Permission.AUTHOR, requires_served_group=False),
    CommandName.STATUS: HandlerRoute(status.handle_status, Permission.ADMIN),
    CommandName.SETTINGS: HandlerRoute(settings.handle_settings, Permission.ADMIN),
    CommandName.IMPORT: HandlerRoute(uploads.handle_import, requires_served_group=False),
    CommandName.LEARN: HandlerRoute(learn.handle_learn),
    CommandName.DOCS: HandlerRoute(documents.handle_docs, Permission.ADMIN),
    CommandName.HELP: HandlerRoute(start.handle_help, requires_served_group=False),
    CommandName.START: HandlerRoute(start.handle_start, requires_served_group=False),
}
# Deep links can be forged, so none may run a command that changes state without confirmation.
_DEEP_LINK_COMMANDS = {*CommandName} - {CommandName.OPTIN, CommandName.RESET, CommandName.FORGET}

BUTTON_ROUTES = {
    ButtonAction.CANCEL: HandlerRoute(forget.handle_cancel, requires_served_group=False),
    ButtonAction.VOTE: HandlerRoute(ask.handle_vote),
    ButtonAction.SEARCH_PAGE: HandlerRoute(search.handle_search_page),
    ButtonAction.OPT_OUT: HandlerRoute(
        forget.handle_opt_out_confirmation, Permission.AUTHOR, requires_served_group=False
    ),
    ButtonAction.FORGET_NAME: HandlerRoute(
        forget.handle_forget_name_confirmation, Permission.ADMIN, requires_served_group=False
    ),
    ButtonAction.DELETE_FACT: HandlerRoute(memory.handle_delete_fact, requires_served_group=False),
    ButtonAction.DELETE_ALL_FACTS: HandlerRoute(memory.handle_delete_all_facts, requires_served_group=False),
    ButtonAction.DELETE_NOTE: HandlerRoute(memory.handle_delete_note, Permission.ADMIN),
    ButtonAction.REPLACE_FACT: HandlerRoute(fact_buttons.handle_replace_fact, requires_served_group=False),
    ButtonAction.REPLACE_NOTE: HandlerRoute(fact_buttons.handle_replace_note, Permission.ADMIN),
    ButtonAction.REMOVE_FACT_EXPIRY: HandlerRoute(fact_buttons.handle_remove_fact_expiry, requires_served_group=False),
    ButtonAction.REMOVE_NOTE_EXPIRY: HandlerRoute(fact_buttons.handle_remove_note_expiry, Permission.ADMIN),
    ButtonAction.RESTORE_SUPERSEDED: HandlerRoute(fact_buttons.handle_restore_superseded, requires_served_group=False),
    ButtonAction.FACTS_PAGE: HandlerRoute(memory.handle_facts_page),
    ButtonAction.NOTES_PAGE: HandlerRoute(memory.handle_notes_page, Permission.MEMBER),
    ButtonAction.MEMORY_CHOICE: HandlerRoute(memory.handle_memory_preference),
    ButtonAction.FORGET_ME: HandlerRoute(user_data.handle_forget_me_confirmation, requires_served_group=False),
    ButtonAction.AGREE: HandlerRoute(membership.handle_admin_consent, Permission.ADMIN, requires_served_group=False),
    ButtonAction.RESTORE: HandlerRoute(status.handle_restore_banned, Permission.ADMIN),
    ButtonAction.MENU: HandlerRoute(settings.handle_menu_button, Permission.ADMIN),
    ButtonAction.SET: HandlerRoute(settings.handle_setting_button, Permission.ADMIN),
    ButtonAction.CONFIRM_RETENTION: HandlerRoute(settings.handle_retention_confirmation, Permission.ADMIN),
    ButtonAction.LEARN: HandlerRoute(learn.handle_learn_selection, Permission.ADMIN),
    ButtonAction.DELETE_DOCUMENT: HandlerRoute(documents.handle_delete_document, Permission.ADMIN),
    ButtonAction.DOCUMENTS_PAGE: HandlerRoute(documents.handle_documents_page, Permission.ADMIN),
    ButtonAction.LINKS: HandlerRoute(documents.handle_link_indexing, Permission.ADMIN),
    ButtonAction.APPROVE: HandlerRoute(membership.handle_owner_approval, Permission.OWNER, requires_served_group=False),
    ButtonAction.ERASE: HandlerRoute(membership.handle_erase_group, Permission.OWNER, requires_served_group=False),
    ButtonAction.IMPORT: HandlerRoute(uploads.handle_import_approval, Permission.OWNER),
}


async def dispatch_task(context: BotContext, entry: InboxEntry) -> None:
    """Run the handler for the task in `entry`: an announcement, a digest, a button press or a message."""
    if entry.task == TaskType.ANNOUNCE:
        await membership.announce_group_status(context, entry.telegram_chat_id, GroupStatus(entry.raw))
    elif entry.task == TaskType.DIGEST:
        await summary.post_digest(context, entry.telegram_chat_id)
    elif request := await _build_request(context, entry):
        if request.callback_query:
            await _handle_callback_query(request, request.callback_query)
            return
        try:
            await _dispatch_message(request, entry)
        except PermissionCheckError as error:
            await request.send_notice(error.describe(request.translate))


async def notify_task_failure(context: BotContext, entry: InboxEntry) -> None:
    """Tell the user that their request failed. Do nothing for tasks that no user requested."""
    if entry.task not in (TaskType.ANNOUNCE, TaskType.DIGEST, TaskType.AUTO_ANSWER) and (
        request := await _build_request(context, entry)
    ):
        await request.send_notice(request.translate("failed"))


async def _build_request(context: BotContext, entry: InboxEntry) -> BotRequest | None:
    """Return the request for the update in `entry`, or None if it is from an unknown group or one the bot has left."""
    update = parse_update(entry.raw)
    callback_query = update.callback_query
    message = callback_query.message if callback_query else update.message
    assert message
    current_group = await context.find_group_by_telegram_id(message.chat.id) if message.chat.kind else None
    if not message.chat.is_private and (not current_group or current_group.status == GroupStatus.REMOVED):
        return None
    return BotRequest(
        context,
        entry,
        message,
        callback_query.user if callback_query else message.sender_user,
        current_group,
        callback_query=callback_query,
    )


async def _dispatch_message(request: BotRequest, entry: InboxEntry) -> None:
    """Dispatch a message to the upload, auto-answer or command handler. Plain text is treated as /ask."""
    if entry.task in (TaskType.UPLOAD, TaskType.APPROVED_UPLOAD):
        await uploads.handle_upload(request, entry)
        return
    command, arguments = parse_command(request.message, request.context.identity)
    if entry.task == TaskType.AUTO_ANSWER:
        await ask.handle_auto_answer(replace(request, arguments=arguments))
        return
    if not command and not request.current_group and re.fullmatch(r"/\w+", arguments):
        command = CommandName.HELP
    request, group = replace(request, command=command or CommandName.ASK, arguments=arguments), request.current_group
    if command == CommandName.START and not request.current_group:
        request, group = await _resolve_deep_link(request)
    if group and request.user and await _is_member(request, group):
        async with request.context.database.transaction() as tx:
            await record_seen_user(tx, group.chat.key, request.user.id)
    route = COMMAND_ROUTES[request.command]
    if route.permission and not group and not (group := await request.resolve_target_group(route.permission)):
        return
    if denial := await _get_denial_message(request, route, group if route.permission else request.current_group):
        await request.send_notice(denial)
    else:
        await route.handler(request.with_target_group(group) if route.permission and group else request)


async def _resolve_deep_link(request: BotRequest) -> tuple[BotRequest, Group | None]:
    """Return the request and group that a /start payload names, or `request` and None if it is invalid."""
    match = re.fullmatch(r"([a-z]+)_(\d{1,9})", request.arguments)
    if not match or match[1] not in _DEEP_LINK_COMMANDS:
        return request, None
    return replace(request, command=CommandName(match[1]), arguments=""), await request.context.find_group_by_key(
        int(match[2])
    )


async def _is_member(request: BotRequest, group: Group) -> bool:
    """Return whether the user is verifiably a member of `group`.

    A deep link can be forged, and /mydata and /forgetme treat a user's recorded groups as their own.
    """
    try:
        return await request.has_permission(Permission.MEMBER, group)
    except PermissionCheckError:
        return False


async def _get_denial_message(request: BotRequest, route: HandlerRoute, group: Group | None) -> str | None:
    """Return the message that explains why `route` is denied, or None if it is allowed."""
    if route.permission and not (group and await request.has_permission(route.permission, group)):
        return request.translate(f"only-{route.permission}")
    if route.requires_served_group and group and not group.is_served:
        return request.translate(f"not-served-{group.status}")
    return None


async def _handle_callback_query(request: BotRequest, callback_query: CallbackQuery) -> None:
    """Dispatch a button press, and answer the callback query with the resulting toast."""
    try:
        toast = await _dispatch_callback_query(request, callback_query)
    except PermissionCheckError as error:
        toast = make_excerpt(error.describe(request.translate), _MAX_TOAST_LENGTH - 1)
    except StaleButtonError:
        toast = request.translate("expired")
    await request.context.telegram.call_ignoring_errors(
        AnswerCallbackQuery(callback_query_id=callback_query.id, text=toast)
    )


async def _dispatch_callback_query(request: BotRequest, callback_query: CallbackQuery) -> str | None:
    """Validate the callback data, check the permission and run the handler; return the toast text, if any."""
    try:
        payload = ButtonPayload.unpack(callback_query.data)
        if payload.action == ButtonAction.SELECT_GROUP:
            request = replace(
                request,
                command=CommandName(payload.value),
                arguments=_extract_arguments(request, request.message.parent),
            )
            route = COMMAND_ROUTES[request.command]
        else:
            request, route = replace(request, arguments=payload.value), BUTTON_ROUTES[payload.action]
    except ValueError, TypeError:
        raise StaleButtonError from None
    group = request.current_group
    if route.permission:
        group = await request.context.find_group_by_key(payload.chat) if 0 < payload.chat < 2**31 else None
        # In a group, a button may target only that group.
        if not group or (request.current_group and request.current_group.chat.key != group.chat.key):
            raise StaleButtonError
    elif payload.action == ButtonAction.SELECT_GROUP:
        raise StaleButtonError
    elif group and not await request.has_permission(Permission.MEMBER, group):
        return request.translate("only-member")
    return await _get_denial_message(request, route, group) or await route.handler(
        request.with_target_group(group) if group else request
    )


def _extract_arguments(request: BotRequest, command_message: TelegramMessage | None) -> str:
    """Return the arguments of the message that the group selection prompt replied to."""
    command, arguments = parse_command(command_message, request.context.identity) if command_message else (None, "")
    # "What did I miss today?" stands for /summary today.
    return classify_intent(arguments).argument if command in (None, CommandName.ASK) else arguments
