"""Handlers for /start and /help."""

from aiogram.types import InlineKeyboardButton

from backscroll.bot.handlers.membership import build_owner_prompt
from backscroll.bot.ownership import CLAIM_PREFIX, claim_ownership
from backscroll.bot.request import BotRequest
from backscroll.bot.ui.keyboards import build_private_chat_button
from backscroll.bot.ui.rendering import join_paragraphs
from backscroll.core.commands import CommandName

_MAX_OWNER_PROMPTS = 5


async def handle_help(request: BotRequest) -> None:
    """Handle /help: show the introduction and the commands."""
    translate, bot_user = request.translate, request.context.bot_user
    if request.current_group:
        link = build_private_chat_button(translate("ask-in-private"), bot_user, CommandName.HELP, request.current_group)
    else:
        link = InlineKeyboardButton(
            text=translate("add-to-group"), url=f"https://t.me/{bot_user.username}?startgroup=true"
        )
    introduction = translate("help-group" if request.current_group else "help-private")
    await request.edit_or_reply(
        join_paragraphs(introduction, translate("help-commands"), translate("help-memory")), [[link]]
    )


async def handle_start(request: BotRequest) -> None:
    """Handle /start: show the help and, to an owner, the pending approval and erasure prompts.

    The bot could not deliver those before the owner had messaged it.
    """
    context = request.context
    if not request.current_group and request.user and request.arguments.startswith(CLAIM_PREFIX):
        is_claimed = await claim_ownership(context, request.user.id, request.arguments)
        await request.send_notice(request.translate("owner-claimed" if is_claimed else "owner-link-invalid"))
    await handle_help(request)
    async with context.database.transaction() as tx:
        is_owner = not request.current_group and request.user_id in await context.get_owner_ids(tx)
        pending_groups = await context.groups.list_pending_owner_decision(tx) if is_owner else []
    for group in pending_groups[:_MAX_OWNER_PROMPTS]:
        await request.reply_privately(*await build_owner_prompt(context, group, request.translate))
