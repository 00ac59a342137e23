"""Reads and writes messages for ingestion. Queries that check an audience are in the search modules."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from datetime import datetime
from operator import attrgetter
from typing import Any

from backscroll.core.models.records import (
    NUMBER_BITS,
    ChatKey,
    Message,
    MessageId,
    MessagePosition,
    MessageRole,
    get_numbering,
)
from backscroll.storage.db.database import Transaction

_FIELDS = [field.name for field in fields(Message)]
_COLUMNS = ", ".join(_FIELDS)
_get_field_values = attrgetter(*_FIELDS)
_ROLE_INDEX = _FIELDS.index("role")
_ROLES = list(MessageRole)


def _to_messages(rows: Sequence[Any]) -> list[Message]:
    """Convert rows of `_COLUMNS` to Messages."""
    # By position, because a repeated import or a reindex reads every message: 2 µs a row, against 5 µs by name.
    return [Message(*row[:_ROLE_INDEX], _ROLES[row[_ROLE_INDEX]], *row[_ROLE_INDEX + 1 :]) for row in rows]  # type: ignore[call-arg]


async def get_messages(tx: Transaction, chat_key: ChatKey, message_ids: Collection[MessageId]) -> list[Message]:
    """Return the stored messages with `message_ids`, including hidden ones, in no particular order."""
    sql = f"SELECT {_COLUMNS} FROM messages WHERE chat = :chat AND id = ANY(:ids)"
    return _to_messages(await tx.fetch_rows(sql, chat=chat_key, ids=list(message_ids)))


async def get_privately_numbered_messages(
    tx: Transaction, chat_key: ChatKey, timestamps: Collection[datetime]
) -> list[Message]:
    """Return the messages outside topics and the shared numbering that were sent at any of `timestamps`."""
    sql = f"""
        SELECT {_COLUMNS} FROM messages
        WHERE chat = :chat AND topic = 0 AND sent_at = ANY(:timestamps) AND id >> {NUMBER_BITS} > 0 ORDER BY id
    """
    return _to_messages(await tx.fetch_rows(sql, chat=chat_key, timestamps=list(timestamps)))


async def get_visible_messages_before(
    tx: Transaction, chat_key: ChatKey, position: MessagePosition, count: int
) -> list[Message]:
    """Return up to `count` visible messages that directly precede `position` in its topic, oldest first."""
    sql = _build_visible_messages_sql("<", "DESC")
    return _to_messages(await tx.fetch_rows(sql, chat=chat_key, count=count, **position._asdict()))[::-1]


async def get_visible_messages_from(
    tx: Transaction, chat_key: ChatKey, position: MessagePosition, count: int, prefetched: Sequence[Message] = ()
) -> list[Message]:
    """Return up to `count` visible messages from `position` on in its topic, oldest first.

    `prefetched` are visible messages from that position on, in order and as stored, which are not fetched again.
    """
    nearest_sql = _build_visible_messages_sql(">=", "ASC")
    sql = f"SELECT * FROM ({nearest_sql}) nearest WHERE id <> ALL(:known) ORDER BY sent_at, id"
    rows = await tx.fetch_rows(
        sql, chat=chat_key, count=count, known=[message.id for message in prefetched], **position._asdict()
    )
    return sorted([*prefetched, *_to_messages(rows)], key=attrgetter("sent_at", "id"))[:count]


def _build_visible_messages_sql(operator: str, order: str) -> str:
    """Return SQL for the `:count` nearest visible messages on the `operator` side of a position."""
    return f"""
        SELECT {_COLUMNS} FROM messages
        WHERE chat = :chat AND topic = :topic AND (sent_at, id) {operator} (:sent_at, :id) AND hidden = 0
        ORDER BY sent_at {order}, id {order} LIMIT :count
    """


async def list_positions_after(
    tx: Transaction, chat_key: ChatKey, after_id: MessageId, count: int
) -> list[MessagePosition]:
    """Return the positions of up to `count` messages with an id above `after_id`, in id order."""
    sql = "SELECT topic, sent_at, id FROM messages WHERE chat = :chat AND id > :after ORDER BY id LIMIT :count"
    return await tx.fetch_objects(MessagePosition, sql, chat=chat_key, after=after_id, count=count)


async def insert_messages(tx: Transaction, chat_key: ChatKey, messages: Sequence[Message]) -> None:
    """Bulk-insert new `messages` into the chat."""
    await tx.copy_records(
        "messages", ["chat", *_FIELDS], ((chat_key, *_get_field_values(message)) for message in messages)
    )


async def update_messages(tx: Transaction, chat_key: ChatKey, messages: Sequence[Message]) -> None:
    """Overwrite the stored `messages`, except their hidden and pinned flags."""
    if not messages:
        return
    column_types = {
        "id": "bigint",
        "sent_at": "timestamptz",
        "sender_id": "bigint",
        "sender_name": "text",
        "text": "text",
        "reply_to": "bigint",
        "topic": "bigint",
        "edited_at": "timestamptz",
        "sender_handle": "text",
        "forwarded_from": "text",
        "forwarded_from_id": "bigint",
        "role": "smallint",
        "reactions": "integer",
        "live": "boolean",
        "rough": "boolean",
        "spoilers": "text",
    }
    await tx.execute(
        f"""
        UPDATE messages m SET {", ".join(f"{name} = new.{name}" for name in column_types)}
        FROM unnest({", ".join(f"CAST(:{name} AS {sql_type}[])" for name, sql_type in column_types.items())})
            AS new({", ".join(column_types)})
        WHERE m.chat = :chat AND m.id = new.id
        """,
        chat=chat_key,
        **{name: [getattr(message, name) for message in messages] for name in column_types},
    )


async def pin_messages(tx: Transaction, chat_key: ChatKey, message_ids: Collection[MessageId]) -> None:
    """Mark the messages with `message_ids` as pinned."""
    await tx.execute(
        "UPDATE messages SET pinned = true WHERE chat = :chat AND id = ANY(:ids)", chat=chat_key, ids=list(message_ids)
    )


async def find_tombstoned_messages(tx: Transaction, chat_key: ChatKey, messages: Sequence[Message]) -> set[MessageId]:
    """Return the ids of the `messages` that match a message tombstone or a sender tombstone."""
    sql = """
        SELECT
            ARRAY(SELECT sender_id FROM sender_tombstones WHERE chat = :chat AND sender_id = ANY(:senders)) AS senders,
            ARRAY(SELECT message FROM message_tombstones WHERE chat = :chat AND message = ANY(:ids)) AS ids
    """
    sender_ids, message_ids = list({message.sender_id for message in messages}), [message.id for message in messages]
    row = await tx.fetch_row(sql, chat=chat_key, senders=sender_ids, ids=message_ids)
    tombstoned_senders, tombstoned_ids = set(row.senders), set(row.ids)
    tombstoned_ids.update(message.id for message in messages if message.sender_id in tombstoned_senders)
    privately_numbered = [message for message in messages if get_numbering(message.id)]
    return tombstoned_ids | await _find_tombstoned_in_other_numberings(tx, chat_key, privately_numbered)


async def _find_tombstoned_in_other_numberings(
    tx: Transaction, chat_key: ChatKey, messages: Sequence[Message]
) -> set[MessageId]:
    """Return the ids of the `messages` whose sender and timestamp match a tombstone in another numbering."""
    if not messages:
        return set()
    sql = f"""
        SELECT id FROM unnest(CAST(:ids AS bigint[]), CAST(:senders AS bigint[]), CAST(:timestamps AS timestamptz[]))
            AS new(id, sender_id, sent_at)
        JOIN message_tombstones USING (sender_id, sent_at)
        WHERE chat = :chat AND id >> {NUMBER_BITS} <> message >> {NUMBER_BITS}
    """
    return set(
        await tx.fetch_column(
            sql,
            chat=chat_key,
            ids=[message.id for message in messages],
            senders=[message.sender_id for message in messages],
            timestamps=[message.sent_at for message in messages],
        )
    )
