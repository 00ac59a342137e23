"""Makes sends idempotent: records what a task has sent, so that a retry does not send it again.

Telegram has no idempotency key, so a message is still duplicated if its receipt was not stored.
"""

import contextlib
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any

from backscroll.bot.telegram.models import TelegramMessage
from backscroll.storage.db.database import Database, DatabaseUnavailableError
from backscroll.storage.queue.inbox import TaskLease, store_receipts

_RECEIPT_FIELDS: Any = {
    "message_id": True,
    "ephemeral_message_id": True,
    "chat": {"id", "type"},
    "receiver_user": {"id"},
}

current_receipts: ContextVar[SendReceipts | None] = ContextVar("receipts", default=None)


class SendReceipts:
    """The ids of the messages that one task has sent, by destination and in order."""

    def __init__(self, database: Database, lease: TaskLease) -> None:
        self.process_id = lease.process_id
        self._database, self._entry_id = database, lease.entry.id
        self._sent: dict[str, list[dict[str, Any]]] = json.loads(lease.receipts or "{}")
        self._send_counts: Counter[str] = Counter()

    @contextlib.contextmanager
    def begin_attempt(self) -> Iterator[None]:
        """Reset the send counters and make these the current receipts, for one attempt of the task."""
        self._send_counts.clear()
        token = current_receipts.set(self)
        try:
            yield
        finally:
            current_receipts.reset(token)

    async def send_once(self, destination: str, send: Callable[[], Awaitable[TelegramMessage]]) -> TelegramMessage:
        """Call `send` and store a receipt, unless an earlier attempt did; return the sent message.

        Messages are matched by sequence number, not text, because a model's answer differs between attempts.
        """
        sent = self._sent.setdefault(destination, [])
        if self._send_counts[destination] < len(sent):
            message = TelegramMessage.model_validate(sent[self._send_counts[destination]])
        else:
            message = await send()
            sent.append(message.model_dump(include=_RECEIPT_FIELDS))
            with contextlib.suppress(DatabaseUnavailableError):
                async with self._database.transaction() as tx:
                    await store_receipts(tx, self._entry_id, json.dumps(self._sent))
        self._send_counts[destination] += 1
        return message
