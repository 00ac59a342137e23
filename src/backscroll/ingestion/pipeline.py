"""The single entry point for storing and indexing messages, live or imported."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, replace

from backscroll.core.models.records import (
    Chat,
    ChatKey,
    Message,
    MessageId,
    MessagePosition,
    MessageRole,
    get_numbering,
)
from backscroll.core.text.spoilers import NO_SPOILERS
from backscroll.ingestion.deduplication import MessageIdMapper, merge_versions
from backscroll.ingestion.indexing.indexer import reindex_around
from backscroll.storage.chats import messages as storage
from backscroll.storage.chats.chats import get_chat_size, lock_chat
from backscroll.storage.chats.message_counts import update_message_counts
from backscroll.storage.chats.people import record_senders
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.privacy.user_data import find_messages_of_erased_users

_REBUILD_BATCH_SIZE = 4_000


@dataclass(frozen=True, slots=True)
class IngestCounts:
    """The number of ingested messages by outcome."""

    new: int = 0
    updated: int = 0
    unchanged: int = 0
    erased: int = 0
    """Rejected because of a tombstone."""

    def __add__(self, other: IngestCounts) -> IngestCounts:
        return IngestCounts(*map(sum, zip(astuple(self), astuple(other), strict=True)))


async def ingest_messages(
    tx: Transaction,
    chat: Chat,
    messages: Sequence[Message],
    renumbering: MessageIdMapper | None = None,
    on_idle: Callable[[], None] = lambda: None,
) -> IngestCounts:
    """Store new and edited `messages`, add them to the lexical index and return the counts.

    Idempotent. `on_idle` may be called once only Postgres has work left.
    """
    await lock_chat(tx, chat.key)
    messages = [_redact_text(message) if message.role == MessageRole.UNINDEXED else message for message in messages]
    if timestamps := {message.sent_at for message in messages if get_numbering(message.id)}:
        simultaneous = await storage.get_privately_numbered_messages(tx, chat.key, timestamps)
        messages = (renumbering or MessageIdMapper()).remap_messages(messages, simultaneous)
    tombstoned_ids = await storage.find_tombstoned_messages(tx, chat.key, messages)
    erased_ids = tombstoned_ids | await find_messages_of_erased_users(tx, messages)
    allowed = [message for message in messages if message.id not in erased_ids]

    allowed_ids = [message.id for message in allowed]
    stored = {message.id: message for message in await storage.get_messages(tx, chat.key, allowed_ids)}
    latest = _merge_with_stored(stored, allowed)
    new_messages = [message for message in latest if message.id not in stored]
    changed_messages = [message for message in latest if message.id in stored and stored[message.id] != message]
    await storage.update_messages(tx, chat.key, changed_messages)
    # Reindex a moved message's old position first; doing so later would remove its new passages.
    moved_messages = [message for message in changed_messages if stored[message.id].position != message.position]
    await reindex_around(tx, chat.key, [stored[message.id].position for message in moved_messages])
    await storage.insert_messages(tx, chat.key, new_messages)
    written_messages = new_messages + changed_messages
    previous_timestamps = [stored[message.id].sent_at for message in changed_messages]
    await update_message_counts(tx, chat.key, [message.sent_at for message in written_messages], previous_timestamps)
    await record_senders(tx, chat.key, written_messages)
    await reindex_around(tx, chat.key, [message.position for message in written_messages], new_messages, on_idle)
    edited_count = sum(message.text != stored[message.id].text for message in changed_messages)
    return IngestCounts(
        len(new_messages), edited_count, len(allowed) - len(new_messages) - edited_count, len(messages) - len(allowed)
    )


async def reindex_positions(tx: Transaction, chat_key: ChatKey, positions: Iterable[MessagePosition]) -> None:
    """Lock the chat and reindex around `positions`, where messages were added, changed, hidden, shown or deleted."""
    if positions := list(positions):
        await lock_chat(tx, chat_key)
        await reindex_around(tx, chat_key, positions)


async def rebuild_passages(database: Database, chat_key: ChatKey, on_progress: Callable[[float], None]) -> None:
    """Derive all of a chat's passages again, one batch per transaction, so that it stays searchable."""
    async with database.transaction() as tx:
        total_count = (await get_chat_size(tx, chat_key)).message_count
    done_count, last_id = 0, MessageId(-1)
    while True:
        async with database.transaction() as tx:
            if not (positions := await storage.list_positions_after(tx, chat_key, last_id, _REBUILD_BATCH_SIZE)):
                return
            await reindex_positions(tx, chat_key, positions)
        done_count, last_id = done_count + len(positions), positions[-1].id
        on_progress(done_count / max(total_count, done_count))


def _redact_text(message: Message) -> Message:
    """Return the unindexed `message` with only its command name as text.

    The bot's answers quote members and /remember contains a fact; a stored copy would outlive their erasure.
    """
    return replace(message, text=message.text.split()[0] if message.text.startswith("/") else "", spoilers=NO_SPOILERS)


def _merge_with_stored(stored: dict[MessageId, Message], incoming: Sequence[Message]) -> list[Message]:
    """Return one message per id in `incoming`, merged with its other versions and the one in `stored`."""
    latest: dict[MessageId, Message] = {}
    for message in incoming:
        earlier = latest.get(message.id) or stored.get(message.id)
        latest[message.id] = merge_versions(earlier, message) if earlier and earlier != message else message
    return list(latest.values())
