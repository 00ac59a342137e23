"""Queue depths across all chats, for monitoring."""

from dataclasses import dataclass

from backscroll.storage.db.database import Transaction
from backscroll.storage.queue.inbox import InboxStage

_QUEUE_NAME_BY_STAGE = {
    InboxStage.UNPROCESSED: "updates",
    InboxStage.DUE: "tasks",
    InboxStage.HELD: "held",
    InboxStage.DEAD_LETTER: "set_aside",
}


@dataclass(frozen=True, slots=True)
class QueueStats:
    """The depth and age of one work queue."""

    name: str
    depth: int
    oldest_age_seconds: float | None = None
    """How long the oldest item has waited, if known."""


async def get_queue_stats(tx: Transaction) -> list[QueueStats]:
    """Return the stats of each inbox stage, and of the embedding and attachment queues."""
    sql = "SELECT stage, count(*) AS depth, now() - min(received_at) AS age FROM inbox GROUP BY stage"
    stats_by_stage = {row.stage: (row.depth, row.age.total_seconds()) for row in await tx.fetch_rows(sql)}
    return [
        *(QueueStats(name, *stats_by_stage.get(stage, (0, 0))) for stage, name in _QUEUE_NAME_BY_STAGE.items()),
        QueueStats("embedding", await tx.fetch_value("SELECT count(*) FROM waiting")),
        QueueStats("attachments", await tx.fetch_value("SELECT count(*) FROM attachments WHERE due_at IS NOT NULL")),
    ]
