"""Per-hour message counts of each chat, so that counting messages needs no table scan."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from backscroll.core.models.records import ChatKey
from backscroll.storage.db.database import Transaction


def to_epoch_hour(timestamp: datetime) -> int:
    """Return the number of whole hours from the Unix epoch to `timestamp`."""
    return int(timestamp.timestamp()) // 3600


async def update_message_counts(
    tx: Transaction, chat_key: ChatKey, added: Iterable[datetime] = (), removed: Iterable[datetime] = ()
) -> None:
    """Update the hourly counts from the timestamps of `added` and `removed` messages.

    The caller holds the chat's lock.
    """
    counts = Counter(map(to_epoch_hour, added))
    counts.subtract(map(to_epoch_hour, removed))
    if not (changes := {hour: change for hour, change in counts.items() if change}):
        return
    sql = """
        INSERT INTO message_counts AS old
        SELECT :chat, * FROM unnest(CAST(:hours AS integer[]), CAST(:changes AS integer[]))
        ON CONFLICT (chat, hour) DO UPDATE SET messages = old.messages + excluded.messages
    """
    await tx.execute(sql, chat=chat_key, hours=list(changes), changes=list(changes.values()))
    if decreased_hours := [hour for hour, change in changes.items() if change < 0]:
        sql = "DELETE FROM message_counts WHERE chat = :chat AND hour = ANY(:hours) AND messages <= 0"
        await tx.execute(sql, chat=chat_key, hours=decreased_hours)
