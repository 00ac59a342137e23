"""Tracks the bot's replies that quote messages, and edits a reply once text that it quotes is erased."""

import asyncio
from collections.abc import Sequence

from backscroll.bot.context import BotContext
from backscroll.bot.request import get_group_translator
from backscroll.bot.telegram.models import TelegramMessage
from backscroll.bot.ui.i18n import Translator
from backscroll.core.models.answers import Source
from backscroll.core.models.records import ChatKey
from backscroll.storage.privacy.bot_quotes import PostedReply, delete_quotes, list_replies_to_redact, record_quotes

_MAX_CONCURRENT_CHATS = 20


async def track_quotes(context: BotContext, sent: Sequence[TelegramMessage], sources: Sequence[Source]) -> None:
    """Record that the bot's messages `sent` show `sources`."""
    async with context.database.transaction() as tx:
        for message in sent:
            receiver_id = message.receiver_user.id if message.receiver_user else 0
            reply = PostedReply(message.chat.id, receiver_id, message.ephemeral_message_id or message.message_id)
            await record_quotes(tx, reply, sources)


async def redact_erased_quotes(context: BotContext) -> None:
    """Edit every reply that quotes erased text. Chats take turns, so that a long queue in one delays no other."""
    while True:
        async with context.database.transaction() as tx:
            replies = await list_replies_to_redact(tx, _MAX_CONCURRENT_CHATS)
        if not replies:
            return
        await asyncio.gather(*(_redact_reply(context, reply, chat_key) for reply, chat_key in replies.items()))


async def _redact_reply(context: BotContext, reply: PostedReply, chat_key: ChatKey) -> None:
    """Replace the whole text of `reply` with a notice: a written answer may paraphrase its sources anywhere."""
    group = await context.find_group_by_key(chat_key)
    translate = get_group_translator(group) if group else Translator()
    address = {"chat": {"id": reply.room, "type": ""}, "message_id": reply.reply}
    if reply.receiver:
        address |= {"message_id": 0, "ephemeral_message_id": reply.reply, "receiver_user": {"id": reply.receiver}}
    await context.telegram.edit_message(TelegramMessage.model_validate(address), translate("quote-erased"))
    async with context.database.transaction() as tx:
        await delete_quotes(tx, reply)
