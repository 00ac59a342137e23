"""The queue of links and files that members posted, in chats that have link reading enabled.

Callers that write passages hold the chat's lock.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from backscroll.core.models.records import ChatKey, MessageId, MessageRole, PassageId
from backscroll.storage.db.database import Transaction

_PRIMARY_KEY_SQL = "chat = :chat AND message = :message AND target = :target"


@dataclass(frozen=True, slots=True)
class Attachment:
    """A link or file in a message."""

    chat_key: ChatKey
    message_id: MessageId
    target: str
    """A URL as written in the message, or a file name."""
    file_id: str | None

    @property
    def key_parameters(self) -> dict[str, object]:
        return {"chat": self.chat_key, "message": self.message_id, "target": self.target}


@dataclass(frozen=True, slots=True)
class AttachmentState:
    """A stored attachment with its passages and the current state of its message."""

    attachment: Attachment
    passage_ids: list[PassageId]
    message_text: str | None
    """None if the message was deleted, or its role is not MEMBER."""
    is_outdated: bool
    """The message has been hidden, or changed topic, timestamp or sender, since the passages were built."""


async def is_link_reading_enabled(tx: Transaction, chat_key: ChatKey) -> bool:
    """Return whether the chat indexes the links and files that members post."""
    return bool(await tx.fetch_value("SELECT EXISTS (SELECT FROM link_reading WHERE chat = :chat)", chat=chat_key))


async def set_link_reading(tx: Transaction, chat_key: ChatKey, enabled: bool) -> None:
    """Enable or disable the indexing of posted links and files in the chat."""
    insert_sql = "INSERT INTO link_reading VALUES (:chat) ON CONFLICT DO NOTHING"
    await tx.execute(insert_sql if enabled else "DELETE FROM link_reading WHERE chat = :chat", chat=chat_key)


async def find_messages_with_links(
    tx: Transaction, chat_key: ChatKey, message_ids: Collection[MessageId] | None, limit: int
) -> list[tuple[MessageId, str]]:
    """Return the id and text of up to `limit` member messages that contain a URL, newest first.

    Searches `message_ids`, or the whole chat if that is None.
    """
    sql = f"""
        SELECT id, text FROM messages WHERE chat = :chat AND (CAST(:ids AS bigint[]) IS NULL OR id = ANY(:ids))
            AND role = {MessageRole.MEMBER:d} AND (text LIKE '%://%' OR text LIKE '%www.%')
        ORDER BY sent_at DESC LIMIT :limit
    """
    return [(row.id, row.text) for row in await tx.fetch_rows(sql, chat=chat_key, ids=message_ids, limit=limit)]


async def enqueue_attachments(tx: Transaction, chat_key: ChatKey, attachments: Sequence[Attachment]) -> None:
    """Queue `attachments` for reading. A file that was replaced by another of the same name is read again."""
    await tx.execute(
        f"""
        INSERT INTO attachments AS old (chat, message, target, file_id, sent_at, due_at)
        SELECT :chat, id, target, file_id, sent_at, now()
        FROM unnest(CAST(:ids AS bigint[]), CAST(:targets AS text[]), CAST(:files AS text[]))
            AS new(id, target, file_id)
        JOIN messages USING (id) WHERE chat = :chat AND role = {MessageRole.MEMBER:d} AND strpos(text, target) > 0
        ON CONFLICT (chat, message, target) DO UPDATE SET file_id = excluded.file_id, due_at = now(), attempts = 0
        WHERE old.file_id <> excluded.file_id
        """,
        chat=chat_key,
        ids=[attachment.message_id for attachment in attachments],
        targets=[attachment.target for attachment in attachments],
        files=[attachment.file_id for attachment in attachments],
    )


async def get_attachment_states(
    tx: Transaction, chat_key: ChatKey, message_ids: Collection[MessageId]
) -> list[AttachmentState]:
    """Return the state of each stored attachment of `message_ids`."""
    sql = f"""
        SELECT a.message, a.target, a.file_id, a.passages, m.text, p.id IS NOT NULL AND (
            m.hidden <> 0 OR (m.topic, m.sent_at, m.sender_id) IS DISTINCT FROM (p.topic, p.sent_at, p.sender_id)
        ) AS is_outdated
        FROM attachments a
        LEFT JOIN messages m ON m.chat = :chat AND m.id = a.message AND m.role = {MessageRole.MEMBER:d}
        LEFT JOIN passages p ON p.chat = :chat AND p.id = a.passages[1]
        WHERE a.chat = :chat AND a.message = ANY(:ids)
    """
    return [
        AttachmentState(
            Attachment(chat_key, row.message, row.target, row.file_id), row.passages, row.text, row.is_outdated
        )
        for row in await tx.fetch_rows(sql, chat=chat_key, ids=message_ids)
    ]


async def delete_attachment(tx: Transaction, attachment: Attachment) -> None:
    """Delete the attachment's row, but not its passages."""
    await tx.execute(f"DELETE FROM attachments WHERE {_PRIMARY_KEY_SQL}", **attachment.key_parameters)


async def delete_chat_attachments(tx: Transaction, chat_key: ChatKey) -> list[PassageId]:
    """Delete all of the chat's attachment rows, and return the ids of their passages."""
    sql = "WITH old AS (DELETE FROM attachments WHERE chat = :chat RETURNING *) SELECT unnest(passages) FROM old"
    return await tx.fetch_column(sql, chat=chat_key)


async def requeue_attachment(tx: Transaction, attachment: Attachment) -> None:
    """Queue `attachment` again, with the other posts of its URL that were skipped as duplicates of it."""
    sql = """
        UPDATE attachments SET passages = '{}', due_at = now(), attempts = 0
        WHERE chat = :chat AND target = :target AND (message = :message OR (file_id IS NULL AND read_at IS NULL))
    """
    await tx.execute(sql, **attachment.key_parameters)


async def list_chats_with_due_attachments(tx: Transaction) -> list[ChatKey]:
    """Return the chats that have link reading enabled and an attachment due."""
    sql = (
        "SELECT chat FROM link_reading r WHERE EXISTS (SELECT FROM attachments WHERE chat = r.chat AND due_at <= now())"
    )
    return await tx.fetch_column(sql)


async def count_recent_reads(tx: Transaction, chat_key: ChatKey, *, fresh: bool) -> tuple[int, int]:
    """Return the number of attachments read in the last 24 hours, and the number of passages that they yielded.

    Counts those read within a day of being posted if `fresh` is true, and the others otherwise.
    """
    sql = """
        SELECT count(*) AS read_count, coalesce(sum(cardinality(passages)), 0) AS passage_count FROM attachments
        WHERE chat = :chat AND read_at > now() - interval '1 day' AND (read_at < sent_at + interval '1 day') = :fresh
    """
    row = await tx.fetch_row(sql, chat=chat_key, fresh=fresh)
    return row.read_count, row.passage_count


async def claim_attachment(
    tx: Transaction, chat_key: ChatKey, *, fresh: bool, retry_delay: timedelta
) -> tuple[Attachment, int] | None:
    """Claim the newest due attachment, and return it with its attempt number; or None.

    `fresh` selects those posted in the last day, or else the older ones. A retry is scheduled at once, after a
    growing multiple of `retry_delay`, in case this attempt fails.
    """
    row = await tx.fetch_row(
        """
        UPDATE attachments SET due_at = now() + CAST(:retry_delay AS interval) * (1 + 5 * attempts),
            attempts = attempts + 1
        WHERE (chat, message, target) = (
            SELECT chat, message, target FROM attachments a
            WHERE chat = :chat AND due_at <= now() AND (sent_at > now() - interval '1 day') = :fresh
                AND EXISTS (SELECT FROM messages WHERE chat = :chat AND id = a.message AND hidden = 0)
            ORDER BY sent_at DESC LIMIT 1 FOR UPDATE SKIP LOCKED
        ) RETURNING message, target, file_id, attempts
        """,
        chat=chat_key,
        fresh=fresh,
        retry_delay=retry_delay,
    )
    return row and (Attachment(chat_key, row.message, row.target, row.file_id), row.attempts)


async def skip_if_duplicate(tx: Transaction, attachment: Attachment, max_age: timedelta) -> bool:
    """Dequeue the link if a post at most `max_age` older has indexed the same URL; return whether it did."""
    sql = f"""
        UPDATE attachments a SET due_at = NULL, read_at = NULL WHERE {_PRIMARY_KEY_SQL} AND file_id IS NULL AND EXISTS (
            SELECT FROM attachments WHERE chat = :chat AND target = :target AND passages <> '{{}}'
                AND sent_at > a.sent_at - CAST(:within AS interval)
        )
    """
    return bool(await tx.execute(sql, within=max_age, **attachment.key_parameters))


async def record_read_attempt(tx: Transaction, attachment: Attachment) -> None:
    """Set the attachment's `read_at` to now, which counts it in `count_recent_reads`."""
    await tx.execute(f"UPDATE attachments SET read_at = now() WHERE {_PRIMARY_KEY_SQL}", **attachment.key_parameters)


async def complete_attachment(
    tx: Transaction, attachment: Attachment, passage_ids: Sequence[PassageId]
) -> tuple[list[PassageId], datetime, int | None, int] | None:
    """Store the attachment's `passage_ids` and dequeue it.

    Return the replaced passage ids and the message's timestamp, sender id and topic; or None if the message was
    erased, hidden or edited in the meantime.
    """
    row = await tx.fetch_row(
        f"""
        WITH old AS (SELECT passages FROM attachments WHERE {_PRIMARY_KEY_SQL})
        UPDATE attachments a SET passages = :passages, due_at = NULL FROM messages m, old
        WHERE (a.chat, a.message, a.target) = (:chat, :message, :target) AND file_id IS NOT DISTINCT FROM :file_id
            AND m.chat = :chat AND m.id = :message AND m.hidden = 0
        RETURNING old.passages, m.sent_at, m.sender_id, m.topic
        """,
        passages=passage_ids,
        file_id=attachment.file_id,
        **attachment.key_parameters,
    )
    return (row.passages, row.sent_at, row.sender_id, row.topic) if row else None
