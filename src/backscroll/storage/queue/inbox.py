"""The durable queue of raw Telegram updates, and of the tasks created from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from hashlib import blake2b
from typing import Any

from backscroll.storage.db.database import Transaction

_COLUMNS = "id, room AS telegram_chat_id, raw, task, received_at"
_TASKS_LOCK = 0x7461736B


class InboxStage(IntEnum):
    """The processing state of an inbox entry."""

    UNPROCESSED = 0
    DUE = 1
    HELD = 2
    """Suspended until a user confirms it."""
    DEAD_LETTER = 3


@dataclass(frozen=True, slots=True)
class InboxEntry:
    """An update or a task in the inbox."""

    id: int
    telegram_chat_id: int
    """The Bot API id of the chat, which may be a private one."""
    raw: str
    task: str | None
    received_at: datetime


@dataclass(frozen=True, slots=True)
class TaskLease:
    """A task that one process has claimed."""

    entry: InboxEntry
    process_id: int
    attempt_count: int
    receipts: str | None
    """Records of the messages that an earlier attempt has already sent."""


async def store_updates(tx: Transaction, updates: Sequence[tuple[int, str]]) -> None:
    """Enqueue (Telegram chat id, raw JSON) pairs, skipping updates that Telegram redelivers.

    Duplicates are detected by content hash, because update ids restart at random after an idle week.
    """
    await tx.execute(
        """
        WITH new AS (
            SELECT * FROM unnest(CAST(:rooms AS bigint[]), CAST(:raws AS text[]), CAST(:digests AS bytea[]))
                WITH ORDINALITY AS new(room, raw, digest, position)
        ), unseen AS (INSERT INTO seen_updates SELECT digest FROM new ON CONFLICT DO NOTHING RETURNING digest)
        INSERT INTO inbox (room, raw, stage) SELECT room, raw, :stage FROM new JOIN unseen USING (digest)
        ORDER BY position
        """,
        rooms=[telegram_chat_id for telegram_chat_id, _ in updates],
        raws=[raw for _, raw in updates],
        digests=[blake2b(raw.encode(), digest_size=16).digest() for _, raw in updates],
        stage=InboxStage.UNPROCESSED,
    )


async def enqueue_task(
    tx: Transaction,
    telegram_chat_id: int,
    task: str,
    raw: str,
    stage: InboxStage = InboxStage.DUE,
    *,
    ordering_key: int | None = None,
) -> int:
    """Enqueue a task and return its id. A chat's tasks that share an `ordering_key` run sequentially."""
    sql = "INSERT INTO inbox (room, raw, stage, task, lane) VALUES (:room, :raw, :stage, :task, :lane) RETURNING id"
    return int(await tx.fetch_value(sql, room=telegram_chat_id, raw=raw, stage=stage, task=task, lane=ordering_key))


async def claim_updates(
    tx: Transaction, process_id: int, busy_chat_ids: Collection[int], max_chats: int, limit: int
) -> list[InboxEntry]:
    """Claim up to `max_chats` chats that no running process owns, and return up to `limit` unprocessed updates.

    Chats that have waited longest come first. Also releases this process's chats that are not in `busy_chat_ids`.
    """
    await tx.execute(
        "DELETE FROM sorting WHERE owner = :process_id AND room <> ALL(:busy)",
        process_id=process_id,
        busy=list(busy_chat_ids),
    )
    claimed_chat_ids = await tx.fetch_column(
        """
        WITH active AS (SELECT id FROM processes WHERE NOT stopping), oldest AS (
            SELECT id, room FROM inbox
            WHERE stage = :stage AND room NOT IN (SELECT room FROM sorting WHERE owner IN (SELECT id FROM active))
            ORDER BY id LIMIT :limit
        ), selected AS (SELECT room FROM oldest GROUP BY room ORDER BY min(id) LIMIT :rooms)
        INSERT INTO sorting AS old SELECT room, id FROM selected, active WHERE id = :process_id ORDER BY room
        ON CONFLICT (room) DO UPDATE SET owner = :process_id WHERE old.owner NOT IN (SELECT id FROM active)
        RETURNING room
        """,
        stage=InboxStage.UNPROCESSED,
        process_id=process_id,
        rooms=max_chats,
        limit=limit,
    )
    if not claimed_chat_ids:
        return []
    # A separate statement, whose new snapshot excludes the updates that the chat's previous owner has processed.
    sql = f"SELECT {_COLUMNS} FROM inbox WHERE stage = :stage AND room = ANY(:rooms) ORDER BY id LIMIT :limit"
    return await tx.fetch_objects(InboxEntry, sql, stage=InboxStage.UNPROCESSED, rooms=claimed_chat_ids, limit=limit)


async def dequeue_updates(tx: Transaction, entry_ids: Collection[int], *, dead_letter: bool = False) -> set[int]:
    """Delete the unprocessed updates `entry_ids`, or dead-letter them if `dead_letter` is true.

    Return the ids that were still unprocessed, which no other process can now take.
    """
    statement = f"UPDATE inbox SET stage = {InboxStage.DEAD_LETTER:d}" if dead_letter else "DELETE FROM inbox"
    sql = f"{statement} WHERE id = ANY(:ids) AND stage = :stage RETURNING id"
    return set(await tx.fetch_column(sql, ids=list(entry_ids), stage=InboxStage.UNPROCESSED))


async def lock_tasks(tx: Transaction) -> None:
    """Acquire the global lock on claiming tasks until the transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock(:lock)", lock=_TASKS_LOCK)


async def claim_tasks(
    tx: Transaction, process_id: int, running_ids: Collection[int], limit: int, limit_per_chat: int
) -> list[TaskLease]:
    """Lease up to `limit` runnable tasks to the process, and return them in id order.

    Scheduling is round-robin over chats and task types, so a flood of questions delays no other chat or button. A
    process takes its fair share of the runnable tasks, plus any that have been unclaimed for a second.
    """
    await lock_tasks(tx)
    sql = f"""
        WITH queued AS (
            SELECT id, room, task, owner, received_at,
                lane IS NULL OR id = min(id) OVER (PARTITION BY room, lane) AS is_next
            FROM inbox WHERE stage = :stage
        ), ready AS (
            SELECT * FROM (
                SELECT *, row_number() OVER (PARTITION BY room, task ORDER BY id) AS round FROM queued WHERE is_next
            ) numbered WHERE round <= :limit_per_chat
        ), free AS (
            SELECT id, received_at, row_number() OVER (ORDER BY round, id) AS priority FROM ready
            WHERE id <> ALL(:running) AND NOT EXISTS (SELECT FROM processes WHERE id = owner AND id <> :process_id)
        ), share AS (
            SELECT ceil((SELECT count(*) FROM ready) / CAST(count(*) AS real)) AS tasks FROM processes
            WHERE NOT stopping HAVING bool_or(id = :process_id)
        )
        UPDATE inbox SET owner = :process_id, attempts = attempts + 1 WHERE stage = :stage AND id = ANY(ARRAY(
            SELECT id FROM free, share
            WHERE priority + :load <= tasks OR received_at < now() - interval '1 second' ORDER BY priority LIMIT :limit
        )) RETURNING {_COLUMNS}, owner, attempts, receipts
    """
    parameters = {"load": len(running_ids), "limit": limit, "limit_per_chat": limit_per_chat}
    leases = await tx.fetch_objects(
        _build_lease, sql, stage=InboxStage.DUE, process_id=process_id, running=list(running_ids), **parameters
    )
    return sorted(leases, key=lambda lease: lease.entry.id)


def _build_lease(owner: int, attempts: int, receipts: str | None, **entry_columns: Any) -> TaskLease:
    """Return the lease for the columns of a claimed inbox row."""
    return TaskLease(InboxEntry(**entry_columns), owner, attempts, receipts)


async def store_receipts(tx: Transaction, entry_id: int, receipts: str) -> None:
    """Store the serialized `receipts` of the messages that the task has sent so far."""
    await tx.execute("UPDATE inbox SET receipts = :receipts WHERE id = :id", id=entry_id, receipts=receipts)


async def complete_task(tx: Transaction, lease: TaskLease, *, succeeded: bool) -> None:
    """Delete the task if it `succeeded`, else dead-letter it. Do nothing if another process has taken it over."""
    statement = (
        "DELETE FROM inbox" if succeeded else f"UPDATE inbox SET stage = {InboxStage.DEAD_LETTER:d}, receipts = NULL"
    )
    await tx.execute(f"{statement} WHERE id = :id AND owner = :owner", id=lease.entry.id, owner=lease.process_id)


async def pop_held_task(tx: Transaction, entry_id: int) -> InboxEntry | None:
    """Delete and return the held task `entry_id`, or return None if there is none."""
    sql = f"DELETE FROM inbox WHERE id = :id AND stage = :stage RETURNING {_COLUMNS}"
    return await tx.fetch_object(InboxEntry, sql, id=entry_id, stage=InboxStage.HELD)


async def delete_entries(tx: Transaction, entry_ids: Collection[int]) -> None:
    """Delete the inbox entries `entry_ids`, whatever their stage."""
    await tx.execute("DELETE FROM inbox WHERE id = ANY(:ids)", ids=list(entry_ids))


async def count_entries(tx: Transaction, telegram_chat_id: int, stage: InboxStage) -> int:
    """Return the number of the chat's inbox entries in `stage`."""
    sql = "SELECT count(*) FROM inbox WHERE room = :room AND stage = :stage"
    return int(await tx.fetch_value(sql, room=telegram_chat_id, stage=stage))


async def prune_inbox(tx: Transaction) -> None:
    """Delete dead processes' chat claims, old deduplication hashes, and week-old held or dead-lettered entries.

    Hashes are kept for two days: Telegram stops redelivering an update after one.
    """
    await tx.execute("DELETE FROM sorting WHERE owner NOT IN (SELECT id FROM processes)")
    await tx.execute("DELETE FROM seen_updates WHERE received_at < now() - interval '2 days'")
    await tx.execute(
        "DELETE FROM inbox WHERE stage = ANY(:stages) AND received_at < now() - interval '7 days'",
        stages=[InboxStage.HELD, InboxStage.DEAD_LETTER],
    )
