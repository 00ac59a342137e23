"""Queries for deletion checks: the messages to probe, their controls, and the marks that await a recheck."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from backscroll.core.models.records import NUMBER_BITS, ChatKey, MessageId, MessageRole
from backscroll.storage.db.database import Transaction

_EARLIER_CONTROL_OFFSETS = (1, 2, 4, 16, 64)
"""Growing distances, so that a wave of deleted spam does not hide the messages that still exist before it."""
_MAX_LATER_CONTROLS = 3
_MIN_RECHECK_DELAY = timedelta(minutes=1)
_MAX_RECHECK_DELAY = timedelta(days=1)
_RECHECK_BACKOFF_FACTOR = 7


@dataclass(frozen=True, slots=True)
class ProbeTarget:
    """A stored message whose existence is to be checked."""

    id: MessageId
    sent_at: datetime
    live: bool


@dataclass(frozen=True, slots=True)
class ControlMessages:
    """Other messages from a target's period, nearest first, whose existence shows that the bot can see that period."""

    earlier: list[MessageId]
    later: list[MessageId]


@dataclass(frozen=True, slots=True)
class DeletionMark:
    """A message that is hidden as deleted."""

    chat: ChatKey
    message: MessageId
    age: timedelta | None
    """The time since the deletion was first confirmed, or None if it never was."""


async def load_probe_targets(tx: Transaction, chat_key: ChatKey, ids: Collection[MessageId]) -> list[ProbeTarget]:
    """Return the stored messages among `ids`, newest first."""
    sql = "SELECT id, sent_at, live FROM messages WHERE chat = :chat AND id = ANY(:ids) ORDER BY id DESC"
    return await tx.fetch_objects(ProbeTarget, sql, chat=chat_key, ids=list(ids))


async def find_control_messages(tx: Transaction, chat_key: ChatKey, target: ProbeTarget) -> ControlMessages:
    """Return the controls for `target`.

    They are members' ordinary messages, because privacy mode leaves commands and replies to the bot visible. A later
    control must have arrived the same way as `target`, or it could lie past the point where the bot's view begins.
    """
    candidates_sql = f"""
        SELECT id, sent_at, live FROM messages m
        WHERE chat = :chat AND id BETWEEN :first AND :last AND hidden = 0 AND role = {MessageRole.MEMBER:d}
            AND text <> ''
            AND (reply_to IS NULL OR EXISTS (
                SELECT FROM messages WHERE chat = :chat AND id = m.reply_to AND role = {MessageRole.MEMBER:d}
            ))
    """
    first_id = target.id >> NUMBER_BITS << NUMBER_BITS
    last_id = first_id + (1 << NUMBER_BITS) - 1
    earlier = await tx.fetch_column(
        f"{candidates_sql} ORDER BY id DESC LIMIT {_EARLIER_CONTROL_OFFSETS[-1]}",
        chat=chat_key,
        first=first_id,
        last=target.id - 1,
    )
    later = await tx.fetch_rows(
        f"{candidates_sql} ORDER BY id LIMIT {_MAX_LATER_CONTROLS}", chat=chat_key, first=target.id + 1, last=last_id
    )
    offsets = sorted({min(offset, len(earlier)) for offset in _EARLIER_CONTROL_OFFSETS if earlier})
    return ControlMessages(
        [earlier[offset - 1] for offset in offsets], [row.id for row in later if row.live == target.live]
    )


async def add_deletion_marks(tx: Transaction, chat_key: ChatKey, ids: Collection[MessageId]) -> None:
    """Record that the deletion of the stored messages among `ids` is confirmed, keeping any earlier confirmation."""
    sql = """
        INSERT INTO deletion_marks AS old
        SELECT chat, id, now(), now() + CAST(:delay AS interval) FROM messages WHERE chat = :chat AND id = ANY(:ids)
        ON CONFLICT (chat, message) DO UPDATE SET confirmed_at = coalesce(old.confirmed_at, now())
    """
    await tx.execute(sql, chat=chat_key, ids=list(ids), delay=_MIN_RECHECK_DELAY)


async def remove_deletion_marks(tx: Transaction, chat_key: ChatKey, ids: Collection[MessageId]) -> None:
    """Delete the marks of the messages `ids`."""
    sql = "DELETE FROM deletion_marks WHERE chat = :chat AND message = ANY(:ids)"
    await tx.execute(sql, chat=chat_key, ids=list(ids))


async def list_due_marks(tx: Transaction, limit_per_chat: int) -> list[DeletionMark]:
    """Return the marks that are due for a recheck, in groups that the bot has not been removed from."""
    sql = """
        SELECT chat, message, now() - confirmed_at AS age FROM (
            SELECT *, row_number() OVER (PARTITION BY chat ORDER BY due_at, message) AS position
            FROM deletion_marks d
            WHERE due_at <= now() AND NOT EXISTS (SELECT FROM groups WHERE chat = d.chat AND NOT present)
        ) due WHERE position <= :limit
    """
    return await tx.fetch_objects(DeletionMark, sql, limit=limit_per_chat)


async def postpone_recheck(tx: Transaction, mark: DeletionMark, *, is_retry: bool) -> None:
    """Schedule the next recheck of `mark`: soon if `is_retry`, else after a delay that grows with the mark's age."""
    backoff = _MAX_RECHECK_DELAY if mark.age is None else mark.age * _RECHECK_BACKOFF_FACTOR
    delay = _MIN_RECHECK_DELAY if is_retry else min(max(backoff, _MIN_RECHECK_DELAY), _MAX_RECHECK_DELAY)
    sql = "UPDATE deletion_marks SET due_at = now() + CAST(:delay AS interval) WHERE chat = :chat AND message = :id"
    await tx.execute(sql, chat=mark.chat, id=mark.message, delay=delay)
