"""Asks Telegram what source validation needs: whether messages still exist, and their authors' names."""

import asyncio
import contextlib
from collections.abc import Iterable
from functools import partial

from cachetools import TTLCache

from backscroll.bot.sources.deletion_check import DeletionChecker
from backscroll.bot.sources.lookup_limiter import LOOKUP_TIMEOUT_SECONDS, LookupRateLimiter
from backscroll.bot.telegram.client import API_ERRORS, PERMANENT_ERRORS, TelegramClient
from backscroll.core.models.message_state import MessageState
from backscroll.core.models.records import Chat, ChatKey, MessageId
from backscroll.storage.chats.activity import get_profile_names, update_profile_names
from backscroll.storage.chats.groups import Group
from backscroll.storage.chats.people import Person
from backscroll.storage.db.database import Database

_UNKNOWN_USER_TTL_SECONDS = 3600
_MAX_UNKNOWN_USERS = 100_000


class TelegramLookup:
    """Queries Telegram for whether messages still exist, and for their authors' names."""

    def __init__(self, telegram: TelegramClient, database: Database) -> None:
        self._telegram, self._database = telegram, database
        self._limiter = LookupRateLimiter()
        self._unknown_users: TTLCache[tuple[ChatKey, int], bool] = TTLCache(
            _MAX_UNKNOWN_USERS, _UNKNOWN_USER_TTL_SECONDS
        )
        self._deletion_checker = DeletionChecker(telegram, database, self._limiter)

    async def check_messages(self, group: Group, ids: Iterable[MessageId]) -> dict[MessageId, MessageState]:
        """Return the state of each of `ids`, and hide the deleted ones."""
        return await self._deletion_checker.check_messages(group, ids)

    async def get_user_names(self, chat: Chat, user_ids: set[int]) -> dict[int, str]:
        """Return the users' Telegram names by id, fetching and storing missing ones. Unknown users are omitted."""
        async with self._database.transaction() as tx:
            names = await get_profile_names(tx, chat.key, user_ids)
        fetched = []

        async def fetch_name(user_id: int) -> None:
            try:
                member = await self._limiter.call(
                    chat.key, partial(self._telegram.get_chat_member, chat.telegram_id, user_id)
                )
                fetched.append(Person(user_id, member.user.name, member.user.username))
            except PERMANENT_ERRORS:
                self._unknown_users[chat.key, user_id] = True
            except (*API_ERRORS, TimeoutError):
                pass

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LOOKUP_TIMEOUT_SECONDS):
                await asyncio.gather(
                    *(fetch_name(id) for id in user_ids - set(names) if (chat.key, id) not in self._unknown_users)
                )
        if fetched:
            async with self._database.transaction() as tx:
                await update_profile_names(tx, chat.key, fetched)
        return names | {person.id: person.name for person in fetched}
