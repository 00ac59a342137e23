"""Runs inbox tasks concurrently, at least once: a task is removed only when it finishes, so a crash restarts it."""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime, timedelta

from tenacity import RetryCallState, wait_exponential, wait_fixed

from backscroll.bot.context import BotContext
from backscroll.bot.errors import TRANSIENT_ERRORS, format_error
from backscroll.bot.tasks.router import dispatch_task, notify_task_failure
from backscroll.bot.telegram.client import PERMANENT_ERRORS
from backscroll.bot.telegram.receipts import SendReceipts
from backscroll.bot.telegram.retry import create_retrying
from backscroll.core.metrics import TASK_SECONDS, TASKS, measure_duration
from backscroll.storage.queue import inbox
from backscroll.storage.queue.inbox import TaskLease

log = logging.getLogger(__name__)

_MAX_CONCURRENT_TASKS = 1000
"""High, because most tasks only wait for the send rate limiter."""
_MAX_CONCURRENT_TASKS_PER_CHAT = 10
_MAX_TASK_STARTS = 10
"""A task that was interrupted this often is assumed to crash the process, and is dead-lettered."""
_RETRY_TIMEOUT = timedelta(days=1)
_RETRY_DELAY_SECONDS = 2
_BACKOFF = wait_exponential(multiplier=_RETRY_DELAY_SECONDS, max=300)
_SHUTDOWN_TIMEOUT_SECONDS = 15


class TaskWorker:
    """Claims tasks from the inbox and runs them with retries."""

    def __init__(self, context: BotContext) -> None:
        self._context = context
        self._running: dict[int, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Run tasks until cancelled, then give the running ones _SHUTDOWN_TIMEOUT_SECONDS to finish."""
        tasks_available, cluster = self._context.tasks_available, self._context.cluster
        try:
            while True:
                tasks_available.clear()
                await self._start_pending_tasks()
                await cluster.wait_for_work(tasks_available)
        finally:
            if running := list(self._running.values()):
                await asyncio.wait(running, timeout=0 if cluster.is_lease_expired else _SHUTDOWN_TIMEOUT_SECONDS)
                for task in running:
                    task.cancel()
                await asyncio.wait(running)

    async def _start_pending_tasks(self) -> None:
        """Claim and start as many tasks as the concurrency limits allow."""
        running_ids, process_id = list(self._running), self._context.cluster.process_id
        try:
            async with self._context.database.transaction() as tx:
                leases = await inbox.claim_tasks(
                    tx,
                    process_id,
                    running_ids,
                    _MAX_CONCURRENT_TASKS - len(running_ids),
                    _MAX_CONCURRENT_TASKS_PER_CHAT,
                )
        except Exception as error:
            log.warning("Cannot read the inbox: %s", format_error(error))
            await asyncio.sleep(_RETRY_DELAY_SECONDS)
            return
        for lease in leases:
            self._running[lease.entry.id] = asyncio.create_task(self._run_task(lease))

    async def _run_task(self, lease: TaskLease) -> None:
        """Run the task, then remove it from the inbox or dead-letter it."""
        entry = lease.entry
        try:
            with measure_duration(str(entry.task), TASK_SECONDS):
                succeeded = lease.attempt_count <= _MAX_TASK_STARTS and await self._try_dispatch(lease)
            await self._close_task(lease, succeeded)
            TASKS.record(str(entry.task), "done" if succeeded else "set_aside")
        except Exception as error:
            log.warning("Task %d remains queued: %s", entry.id, format_error(error))
            await asyncio.sleep(_RETRY_DELAY_SECONDS)
        finally:
            del self._running[entry.id]
            self._context.tasks_available.set()

    async def _try_dispatch(self, lease: TaskLease) -> bool:
        """Dispatch the task and log any failure; return False if the task must be dead-lettered."""
        entry = lease.entry
        try:
            await self._dispatch_with_retry(lease)
        except PERMANENT_ERRORS as error:
            log.warning("Cannot write in chat %d: %s", entry.telegram_chat_id, format_error(error))
        except Exception as error:
            log.error("Task %d of chat %d is dead-lettered: %s", entry.id, entry.telegram_chat_id, format_error(error))
            # After _RETRY_TIMEOUT of transient errors, a notice would be stale and would most likely fail too.
            if not isinstance(error, TRANSIENT_ERRORS):
                with contextlib.suppress(Exception):
                    await notify_task_failure(self._context, entry)
            return False
        return True

    async def _dispatch_with_retry(self, lease: TaskLease) -> None:
        """Dispatch the task, retrying transient errors with backoff until it is _RETRY_TIMEOUT old."""
        entry, receipts = lease.entry, SendReceipts(self._context.database, lease)

        def is_expired(state: RetryCallState) -> bool:
            return datetime.now(UTC) + timedelta(seconds=state.upcoming_sleep) - entry.received_at >= _RETRY_TIMEOUT

        def log_retry(error: BaseException, delay_seconds: float) -> None:
            log.warning("Task %d will be retried in %d s: %s", entry.id, delay_seconds, format_error(error))

        async for attempt in create_retrying(TRANSIENT_ERRORS, _BACKOFF, stop=is_expired, on_retry=log_retry):
            with attempt, receipts.begin_attempt():
                await dispatch_task(self._context, entry)

    async def _close_task(self, lease: TaskLease, succeeded: bool) -> None:
        """Mark the task done or dead-lettered, retrying through a database outage so that it does not run twice."""
        async for attempt in create_retrying(TRANSIENT_ERRORS, wait_fixed(_RETRY_DELAY_SECONDS)):
            with attempt:
                async with self._context.database.transaction() as tx:
                    await inbox.complete_task(tx, lease, succeeded=succeeded)
