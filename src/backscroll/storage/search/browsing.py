"""Queries for browsing a chat: the thread around a message, and sender autocompletion."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from operator import attrgetter

from backscroll.core.masking.masks import mask_messages
from backscroll.core.masking.seed_phrases import PHRASE_WORD_COUNT
from backscroll.core.models.records import PART_BITS, Audience, ChatKey, MessageId, MessageRole
from backscroll.core.text.spoilers import NO_SPOILERS, Spoilers
from backscroll.storage.chats.messages import get_messages
from backscroll.storage.chats.people import Person
from backscroll.storage.db.database import Transaction
from backscroll.storage.search.threads import MIN_LINK_PROBABILITY

MAX_THREAD_SIZE = 40
_MAX_DEPTH = 8
_ADJACENT_COUNT = 3
_VISIBLE_SQL = f"chat = :chat AND hidden = 0 AND role <> {MessageRole.UNINDEXED:d} AND text <> ''"
_BURST_MESSAGES_SQL = f"""b.burst || ARRAY(
    SELECT unnest(message_ids) FROM passages
    WHERE chat = :chat AND id >= b.burst << {PART_BITS} AND id < (b.burst + 1) << {PART_BITS}
)"""


@dataclass(frozen=True, slots=True)
class ThreadMessage:
    """A message as displayed in a thread."""

    id: MessageId
    topic: int
    sender_id: int | None
    author: str
    sent_at: datetime
    text: str
    spoilers: Spoilers = NO_SPOILERS


async def load_thread(
    tx: Transaction, audience: Audience, chat_key: ChatKey, message_id: MessageId
) -> list[ThreadMessage]:
    """Return the message with its ancestors and descendants, oldest first; its neighbors if it has neither."""
    if not audience.can_read(chat_key) or not await _load_visible_messages(tx, chat_key, [message_id]):
        return []
    bursts = await tx.fetch_rows(
        f"""
        WITH RECURSIVE ancestors(burst, depth) AS (
            SELECT {_build_burst_id_sql("CAST(:message AS bigint)")}, 0
            UNION SELECT {_build_burst_id_sql("parent")}, depth + 1 FROM ancestors, LATERAL (
                SELECT parent FROM links WHERE chat = :chat AND burst = ancestors.burst
                    AND certainty >= {MIN_LINK_PROBABILITY}
                ORDER BY certainty DESC, parent DESC LIMIT 1
            ) up WHERE depth < {_MAX_DEPTH}
        ), descendants(burst, depth) AS (
            SELECT burst, 0 FROM ancestors
            UNION SELECT down.burst, depth + 1 FROM descendants b, LATERAL (
                SELECT burst FROM links
                WHERE chat = :chat AND parent = ANY({_BURST_MESSAGES_SQL}) AND certainty >= {MIN_LINK_PROBABILITY}
                    AND burst > 0
                ORDER BY burst LIMIT {MAX_THREAD_SIZE // 2}
            ) down WHERE depth < {_MAX_DEPTH}
        )
        SELECT burst, {_BURST_MESSAGES_SQL} AS messages
        FROM (SELECT burst FROM descendants LIMIT {2 * MAX_THREAD_SIZE}) b
        """,
        chat=chat_key,
        message=message_id,
    )
    message_ids = [message_id, *(burst_message_id for row in bursts for burst_message_id in row.messages)]
    if len({row.burst for row in bursts}) == 1:
        message_ids += await _get_adjacent_message_ids(tx, chat_key, [message_id], _ADJACENT_COUNT)
    return await _mask_thread(
        tx, chat_key, await _load_visible_messages(tx, chat_key, list(dict.fromkeys(message_ids))[:MAX_THREAD_SIZE])
    )


async def search_people(tx: Transaction, audience: Audience, chat_key: ChatKey, query: str, limit: int) -> list[Person]:
    """Return up to `limit` people whose name or username contains `query`, prefix matches and short names first."""
    if not audience.can_read(chat_key):
        return []
    sql = """
        SELECT id, name, handle FROM people
        WHERE chat = :chat AND (name_is_own OR NOT :own_names_only) AND name <> ''
            AND (strpos(lower(name), lower(:query)) > 0 OR strpos(lower('@' || handle), lower(:query)) > 0)
        ORDER BY strpos(lower(name), lower(:query)) <> 1, length(name), name LIMIT :limit
    """
    return [
        Person(**row._asdict())
        for row in await tx.fetch_rows(
            sql, chat=chat_key, query=query, own_names_only=not audience.can_see_contact_names, limit=limit
        )
    ]


def _build_burst_id_sql(message_sql: str) -> str:
    """Return SQL for the burst id of the message `message_sql`, or the message's own id if it has no passage."""
    placement_sql = f"SELECT passage >> {PART_BITS} FROM placements WHERE chat = :chat AND message = {message_sql}"
    return f"coalesce(({placement_sql}), {message_sql})"


async def _mask_thread(tx: Transaction, chat_key: ChatKey, thread: list[ThreadMessage]) -> list[ThreadMessage]:
    """Return `thread` masked and with its spoilers. Neighbors are read too, since a seed phrase may span them."""
    message_ids = [message.id for message in thread]
    nearby = await get_messages(
        tx, chat_key, {*message_ids, *await _get_adjacent_message_ids(tx, chat_key, message_ids, PHRASE_WORD_COUNT - 1)}
    )
    runs = groupby(sorted(nearby, key=attrgetter("position")), key=attrgetter("sender_id"))
    masked = {message.id: message for _, run in runs for message in mask_messages(list(run))}
    return [
        replace(message, text=masked[message.id].text, spoilers=masked[message.id].spoilers)
        for message in thread
        if message.id in masked
    ]


async def _get_adjacent_message_ids(
    tx: Transaction, chat_key: ChatKey, message_ids: list[MessageId], count: int
) -> list[MessageId]:
    """Return the `count` messages before and the `count` after each of `message_ids`, within its topic."""
    nearby_sql = f"SELECT id FROM messages WHERE {_VISIBLE_SQL} AND topic = m.topic AND (sent_at, id)"
    sql = f"""
        SELECT near.id FROM messages m, LATERAL (
            ({nearby_sql} < (m.sent_at, m.id) ORDER BY sent_at DESC, id DESC LIMIT {count:d})
            UNION ALL ({nearby_sql} > (m.sent_at, m.id) ORDER BY sent_at, id LIMIT {count:d})
        ) near WHERE m.chat = :chat AND m.id = ANY(:ids)
    """
    return await tx.fetch_column(sql, chat=chat_key, ids=message_ids)


async def _load_visible_messages(
    tx: Transaction, chat_key: ChatKey, message_ids: list[MessageId]
) -> list[ThreadMessage]:
    """Return the visible messages among `message_ids`, oldest first."""
    sql = f"""
        SELECT id, topic, sender_id,
            coalesce((SELECT name FROM people WHERE chat = :chat AND id = sender_id AND name_is_own), sender_name)
                AS author,
            sent_at, text
        FROM messages WHERE {_VISIBLE_SQL} AND id = ANY(:ids) ORDER BY sent_at, id
    """
    return [ThreadMessage(**row._asdict()) for row in await tx.fetch_rows(sql, chat=chat_key, ids=message_ids)]
