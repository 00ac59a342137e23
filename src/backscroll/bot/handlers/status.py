"""Handlers for /status, with the setup checklist and the restoring of banned users' messages."""

from aiogram.types import InlineKeyboardButton
from aiogram.utils.formatting import Bold, Text

from backscroll.bot.context import BotContext
from backscroll.bot.history_access import refresh_history_visibility
from backscroll.bot.request import BotRequest, build_read_scope
from backscroll.bot.ui.i18n import Translator
from backscroll.bot.ui.keyboards import ButtonAction, build_button
from backscroll.bot.ui.rendering import join_lines, join_paragraphs, make_excerpt
from backscroll.core.models.records import Audience
from backscroll.maintenance.privacy.visibility import unban_user
from backscroll.storage.chats.activity import get_indexed_date_range, has_imported_messages
from backscroll.storage.chats.chats import get_chat_size, is_importing
from backscroll.storage.chats.groups import Group
from backscroll.storage.privacy.bans import count_banned_messages_by_user
from backscroll.storage.queue.inbox import InboxStage, count_entries
from backscroll.storage.usage import get_chat_usage
from backscroll.usecases.insights import list_unanswered_questions
from backscroll.usecases.usage import is_within_token_budget

_DAYS_PER_MONTH = 30
_MAX_UNANSWERED_QUESTIONS = 5
_MAX_BANNED_USERS = 10


async def handle_status(request: BotRequest) -> None:
    """Handle /status: show indexing progress, usage, unanswered questions, the checklist and banned users."""
    context, group, translate = request.context, request.group, request.translate
    scope = build_read_scope(Audience.from_chats(group.chat.key), [group], translate)
    unanswered = await list_unanswered_questions(context.usecases, scope, _MAX_UNANSWERED_QUESTIONS)
    unanswered_lines = [f"• {make_excerpt(question.text, 100)}" for question in unanswered]
    restore_buttons = await _build_restore_buttons(request)
    restricts_history = (await refresh_history_visibility(context, group)).restricts_history
    content = join_paragraphs(
        join_lines(Bold(group.chat.title), await _render_index_status(request)),
        await _render_usage(request),
        join_lines(translate("status-unanswered"), *unanswered_lines) if unanswered else None,
        await render_setup_checklist(context, group, translate),
        translate("history-hidden") if restricts_history else None,
        translate("status-banned") if restore_buttons else None,
    )
    share_buttons = [build_share_history_button(group, translate)] if restricts_history else []
    buttons = [*share_buttons, *restore_buttons, build_button(translate("settings"), ButtonAction.MENU, group)]
    await request.edit_or_reply(content, [[button] for button in buttons])


def build_share_history_button(group: Group, translate: Translator) -> InlineKeyboardButton:
    """Return the button with which an admin lets members search the history that Telegram hides from them."""
    return build_button(translate("share-history"), ButtonAction.SET, group, "shares_history 1")


async def handle_restore_banned(request: BotRequest) -> str:
    """Restore the hidden messages of a banned user and refresh the status; return the toast text."""
    (user_id,) = request.parse_int_arguments(1)
    async with request.context.database.transaction() as tx:
        restored_count = await unban_user(tx, request.group.chat.key, user_id)
    await handle_status(request)
    return request.translate("restored", count=restored_count)


async def render_setup_checklist(context: BotContext, group: Group, translate: Translator) -> Text | None:
    """Render the setup checklist; return None if every step is complete."""
    async with context.database.transaction() as tx:
        steps = {
            "promote": group.bot_is_admin,
            "import": await has_imported_messages(tx, group.chat.key),
            "ask": (await get_chat_usage(tx, group.chat.key, 100 * 365)).requests > 0,
        }
    if all(steps.values()):
        return None
    step_lines = (f"{'✓' if done else '○'} {translate(f'step-{step}')}" for step, done in steps.items())
    return join_lines(translate("checklist", group=group.chat.title), *step_lines)


async def _render_index_status(request: BotRequest) -> Text:
    """Render the indexed message count and dates, the backlogs and the dead-letter count."""
    chat, translate = request.group.chat, request.translate
    async with request.context.database.transaction() as tx:
        size, dates = await get_chat_size(tx, chat.key), await get_indexed_date_range(tx, chat.key)
        has_running_import = await is_importing(tx, chat.key)
        queued_count = await count_entries(tx, chat.telegram_id, InboxStage.UNPROCESSED)
        dead_letter_count = await count_entries(tx, chat.telegram_id, InboxStage.DEAD_LETTER)
    return join_lines(
        translate("status-indexed", count=size.message_count, dates=translate.format_date_range(*dates))
        if dates
        else translate("covers-nothing"),
        translate("import-under-way") if has_running_import else None,
        translate("status-waiting", count=size.pending_embedding_count) if size.pending_embedding_count else None,
        translate("status-queued", count=queued_count) if queued_count else None,
        translate("status-nothing-waits")
        if not (has_running_import or size.pending_embedding_count or queued_count)
        else None,
        translate("status-set-aside", count=dead_letter_count) if dead_letter_count else None,
        translate("deaf") if request.group.is_blocked_by_privacy_mode else None,
    )


async def _render_usage(request: BotRequest) -> Text:
    """Render the group's requests and tokens for today and the last 30 days, and any budget warning."""
    translate = request.translate
    async with request.context.database.transaction() as tx:
        today, month = [await get_chat_usage(tx, request.group.chat.key, days) for days in (1, _DAYS_PER_MONTH)]
    return join_lines(
        translate("status-today", requests=today.requests, tokens=today.tokens),
        translate("status-month", requests=month.requests, tokens=month.tokens),
        None if await is_within_token_budget(request.context.usecases) else translate("status-over-budget"),
    )


async def _build_restore_buttons(request: BotRequest) -> list[InlineKeyboardButton]:
    """Return a restore button for each banned user whose messages are hidden."""
    group, translate = request.group, request.translate
    async with request.context.database.transaction() as tx:
        banned = await count_banned_messages_by_user(tx, group.chat.key, _MAX_BANNED_USERS)
    names = await request.context.telegram_lookup.get_user_names(group.chat, {user_id for user_id, _ in banned})
    return [
        build_button(
            translate("restore", name=make_excerpt(names.get(user_id) or translate("unnamed-member"), 30), count=count),
            ButtonAction.RESTORE,
            group,
            user_id,
        )
        for user_id, count in banned
    ]
