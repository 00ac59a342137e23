"""Keeps `people.is_admin` equal to Telegram's list of administrators."""

import contextlib
import time

from backscroll.bot.context import BotContext
from backscroll.bot.telegram.client import PERMANENT_ERRORS
from backscroll.core.models.records import ChatKey
from backscroll.storage.chats.admins import list_joined_chats, replace_admins
from backscroll.storage.chats.chats import lock_chat

ADMIN_POLL_SECONDS = 2
_REFRESH_INTERVAL_SECONDS = 3600
_RETRY_DELAY_SECONDS = 60


class AdminSync:
    """Refreshes each group's admins at startup, after the bot joins, and hourly.

    `chat_member` updates report changes in between, but Telegram sends them only to a bot that is an admin itself.
    """

    def __init__(self, context: BotContext) -> None:
        self._context = context
        self._due_at: dict[ChatKey, float] = {}

    async def refresh_due_chats(self) -> None:
        """Refresh every chat that is new or due. After an error, that chat is retried in `_RETRY_DELAY_SECONDS`."""
        async with self._context.database.transaction() as tx:
            self._due_at = {chat_key: self._due_at.get(chat_key, 0) for chat_key in await list_joined_chats(tx)}
        for chat_key in [chat_key for chat_key, due_at in self._due_at.items() if due_at <= time.monotonic()]:
            self._due_at[chat_key] = time.monotonic() + _RETRY_DELAY_SECONDS
            if await self._refresh_chat(chat_key):
                self._due_at[chat_key] = time.monotonic() + _REFRESH_INTERVAL_SECONDS

    async def _refresh_chat(self, chat_key: ChatKey) -> bool:
        """Store the admins of `chat_key`. Return False if it is not served, in which case nothing is stored."""
        context = self._context
        if not (group := await context.find_group_by_key(chat_key)) or not group.is_served:
            return False
        with contextlib.suppress(*PERMANENT_ERRORS):
            admins = await context.telegram.get_chat_admins(group.chat.telegram_id)
            async with context.database.transaction() as tx:
                await lock_chat(tx, chat_key)
                # The chat may have been erased during the request.
                if (group := await context.groups.get_by_key(tx, chat_key)) and group.is_served:
                    await replace_admins(tx, chat_key, {admin.user.id for admin in admins} - {context.bot_user.id})
        return True
