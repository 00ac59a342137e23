"""Runs the periodic jobs that only one process does, such as digests, retention and deletion rechecks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import partial

from backscroll.bot.context import BotContext
from backscroll.bot.errors import format_error
from backscroll.bot.sources.deletion_recheck import recheck_deletions
from backscroll.bot.sources.quote_redaction import redact_erased_quotes
from backscroll.bot.tasks.admin_sync import ADMIN_POLL_SECONDS, AdminSync
from backscroll.bot.updates.classification import TaskType
from backscroll.ingestion.indexing.ann_index import update_vector_indexes
from backscroll.ingestion.subjects.assignment import run_subject_update_loop
from backscroll.maintenance.retention import prune_expired_data
from backscroll.storage.chats.groups import update_group
from backscroll.storage.queue.inbox import enqueue_task, lock_tasks
from backscroll.storage.queue.sends import prune_sends
from backscroll.usecases.usage import is_within_token_budget

log = logging.getLogger(__name__)

_DIGEST_POLL_SECONDS = 5
_RECHECK_POLL_SECONDS = 3
_REDACTION_POLL_SECONDS = 1
_INDEX_REBUILD_INTERVAL_SECONDS = 60
_CLEANUP_INTERVAL_SECONDS = 600
DIGEST_TIME = time(9)
DAYS_PER_WEEK = 7


async def run_scheduler(context: BotContext) -> None:
    """Run the periodic jobs until cancelled. Run in one process at a time."""
    database = context.database
    jobs = [
        (partial(enqueue_due_digests, context), _DIGEST_POLL_SECONDS, "Queueing digests"),
        (partial(_delete_expired_data, context), _CLEANUP_INTERVAL_SECONDS, "Removing old data"),
        (partial(recheck_deletions, context), _RECHECK_POLL_SECONDS, "Rechecking deletions"),
        (partial(redact_erased_quotes, context), _REDACTION_POLL_SECONDS, "Redacting quotes"),
        (partial(update_vector_indexes, database), _INDEX_REBUILD_INTERVAL_SECONDS, "Rebuilding vector indexes"),
        (partial(AdminSync(context).refresh_due_chats), ADMIN_POLL_SECONDS, "Reading admins"),
    ]
    has_token_budget = partial(is_within_token_budget, context.usecases)
    async with asyncio.TaskGroup() as task_group:
        for job, interval_seconds, job_name in jobs:
            task_group.create_task(run_periodically(job, interval_seconds, job_name))
        task_group.create_task(run_subject_update_loop(database, context.extraction_model, has_token_budget))


async def _delete_expired_data(context: BotContext) -> None:
    """Prune the send log and apply the retention rules."""
    async with context.database.transaction() as tx:
        await prune_sends(tx)
    await prune_expired_data(context.database, context.groups)


def get_next_digest_time(interval_days: int | None, time_zone: tzinfo, now: datetime) -> datetime | None:
    """Return the next DIGEST_TIME after `now`, on a Monday for a weekly digest; None if digests are off."""
    if not interval_days:
        return None
    today = now.astimezone(time_zone).date()
    candidates = (
        datetime.combine(today + timedelta(days=day_offset), DIGEST_TIME, time_zone)
        for day_offset in range(DAYS_PER_WEEK + 1)
    )
    return next(
        candidate
        for candidate in candidates
        if candidate > now and (interval_days < DAYS_PER_WEEK or candidate.weekday() == 0)
    )


async def enqueue_due_digests(context: BotContext) -> None:
    """Enqueue a digest task for each group that is due. After downtime a group gets one, not one per missed day."""
    async with context.database.transaction() as tx:
        # Two processes may overlap while one takes over from the other.
        await lock_tasks(tx)
        for group in await context.groups.list_with_digest_due(tx):
            next_due_at = get_next_digest_time(group.digest_days, group.zone_info, datetime.now(UTC))
            await update_group(tx, group.chat.key, digest_due=next_due_at)
            await enqueue_task(tx, group.chat.telegram_id, TaskType.DIGEST, "")


async def run_periodically(job: Callable[[], Awaitable[None]], interval_seconds: float, job_name: str) -> None:
    """Run `job` until cancelled, sleeping `interval_seconds` between runs and logging its errors."""
    while True:
        try:
            await job()
        except Exception as error:
            log.warning("%s failed and will be retried: %s", job_name, format_error(error))
        await asyncio.sleep(interval_seconds)
