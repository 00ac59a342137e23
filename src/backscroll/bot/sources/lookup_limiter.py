"""Rate-limits the Bot API lookups that validate sources, separately for each chat."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from aiogram.exceptions import TelegramRetryAfter
from cachetools import TLRUCache

from backscroll.core.models.records import ChatKey

LOOKUP_TIMEOUT_SECONDS = 3
"""For all lookups of one batch of sources."""
_MAX_CONCURRENT_CALLS = 4
_MAX_THROTTLED_CHATS = 10_000


class LookupRateLimiter:
    """Bounds the concurrent calls in each chat, and honours a 429 in the chat that received it."""

    def __init__(self) -> None:
        self._semaphores: WeakValueDictionary[ChatKey, asyncio.Semaphore] = WeakValueDictionary()
        self._retry_at: TLRUCache[ChatKey, float] = TLRUCache(
            _MAX_THROTTLED_CHATS, lambda _chat, retry_at, _now: retry_at
        )

    async def call[Result](self, chat_key: ChatKey, request: Callable[[], Awaitable[Result]]) -> Result:
        """Return the result of `request`. Raise TimeoutError if `retry_after` exceeds LOOKUP_TIMEOUT_SECONDS."""
        async with self._semaphores.setdefault(chat_key, asyncio.Semaphore(_MAX_CONCURRENT_CALLS)):
            while True:
                if (delay := self._retry_at.get(chat_key, 0) - time.monotonic()) >= LOOKUP_TIMEOUT_SECONDS:
                    raise TimeoutError
                await asyncio.sleep(max(delay, 0))
                try:
                    return await request()
                except TelegramRetryAfter as error:
                    self._retry_at[chat_key] = time.monotonic() + error.retry_after
