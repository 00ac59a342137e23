"""Rate-limits outgoing messages across all processes, to stay under Telegram's flood limits."""

import asyncio
import contextlib
import time

from backscroll.storage.db.database import Database, DatabaseUnavailableError
from backscroll.storage.queue.processes import is_process_running
from backscroll.storage.queue.sends import RateLimit, SendDelays, record_flood_wait, try_acquire_send_slot

PER_CHAT_RATE = RateLimit(5, 5.2)
PER_GROUP_RATE = RateLimit(20, 61)
GLOBAL_RATE = RateLimit(28, 1.1)
_RETRY_DELAY_SECONDS = 1


class SendRateLimiter:
    """A sliding-window rate limiter for sends, whose state is shared through the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = asyncio.Lock()
        self._blocked_until: dict[int, float] = {}

    async def acquire(self, telegram_chat_id: int, receiver_id: int | None, process_id: int | None) -> None:
        """Wait until one more message may be sent. Waiting on a per-chat limit uses no global capacity.

        Never returns if the lease of `process_id` has expired, since other processes have taken over its tasks.
        """
        while True:
            await asyncio.sleep(self.get_retry_after(telegram_chat_id))
            # Serialized, so that a thousand waiting sends do not all query the database for each free slot.
            async with self._lock:
                while (delays := await self._try_acquire(telegram_chat_id, receiver_id, process_id)).global_delay:
                    await asyncio.sleep(delays.global_delay)
            if not any(delays):
                return
            self._cache_retry_after(telegram_chat_id, delays.flood_delay)
            await asyncio.sleep(delays.chat_delay)

    async def record_retry_after(self, telegram_chat_id: int, seconds: float) -> None:
        """Block all processes' sends to the chat for `seconds`. Telegram extends a retry_after that is ignored."""
        self._cache_retry_after(telegram_chat_id, seconds)
        with contextlib.suppress(DatabaseUnavailableError):
            async with self._database.transaction() as tx:
                await record_flood_wait(tx, telegram_chat_id, seconds)

    def get_retry_after(self, telegram_chat_id: int) -> float:
        """Return the seconds left of the chat's retry_after, as far as this process knows; 0 if none."""
        return max(0, self._blocked_until.get(telegram_chat_id, 0) - time.monotonic())

    async def _try_acquire(self, telegram_chat_id: int, receiver_id: int | None, process_id: int | None) -> SendDelays:
        """Try to reserve a send; return the required delays, which are all zero on success."""
        with contextlib.suppress(DatabaseUnavailableError):
            async with self._database.transaction() as tx:
                if process_id is None or await is_process_running(tx, process_id):
                    return await try_acquire_send_slot(
                        tx,
                        telegram_chat_id,
                        receiver_id,
                        global_limit=GLOBAL_RATE,
                        chat_limit=PER_CHAT_RATE,
                        group_limit=PER_GROUP_RATE,
                    )
        return SendDelays(_RETRY_DELAY_SECONDS, 0, 0)

    def _cache_retry_after(self, telegram_chat_id: int, seconds: float) -> None:
        """Record in memory that the chat is blocked for `seconds`, and evict expired entries."""
        now = time.monotonic()
        self._blocked_until[telegram_chat_id] = now + max(seconds, self.get_retry_after(telegram_chat_id))
        self._blocked_until = {chat_id: until for chat_id, until in self._blocked_until.items() if until > now}
