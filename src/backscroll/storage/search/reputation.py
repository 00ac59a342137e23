"""Queries for scam detection: a sender's history, and sender has used a link or handle before."""

from collections.abc import Collection
from typing import NamedTuple

from backscroll.core.models.records import Audience, ChatKey, PassageId
from backscroll.core.models.senders import MAX_NAME_ONLY_ID
from backscroll.storage.chats.admins import P_IS_BY_ADMIN
from backscroll.storage.db.database import Transaction
from backscroll.storage.search.threads import MIN_LINK_PROBABILITY

_MAX_COUNTED_MESSAGES = 100
_MAX_MENTIONS = 30
_DISTINCT_MESSAGE_COUNT_SQL = f"""(
    SELECT count(DISTINCT text COLLATE "C") FROM (
        SELECT text FROM messages WHERE chat = :chat AND sender_id = p.sender_id LIMIT {_MAX_COUNTED_MESSAGES}
    ) sent
)"""
"""The number of distinct texts from the sender of the passage `p`."""


class SenderContext(NamedTuple):
    """The sender of a passage, and what they replied to."""

    passage: PassageId
    name: str
    handle: str | None
    distinct_message_count: int
    """Up to `_MAX_COUNTED_MESSAGES`. Posting one text many times counts once."""
    admin_names: list[str]
    """The admins' names that share a word with `name`."""
    parent_text: str | None
    """None unless the passage replies to somebody else."""


class Mention(NamedTuple):
    """An earlier use of an address."""

    sender_id: int | None
    by_admin: bool
    distinct_message_count: int
    text: str | None
    """None where the address is the sender's own handle."""


async def load_sender_contexts(
    tx: Transaction, audience: Audience, chat_key: ChatKey, passage_ids: Collection[PassageId]
) -> list[SenderContext]:
    """Return the context of each passage in `passage_ids`."""
    if not passage_ids or not audience.can_read(chat_key):
        return []
    # In an HTML export a sender has only a name, so an admin's own messages would count as impersonation.
    sql = f"""
        SELECT p.id AS passage, coalesce(sender.name, '') AS name, sender.handle,
            {_DISTINCT_MESSAGE_COUNT_SQL} AS distinct_message_count,
            ARRAY(
                SELECT name FROM people
                WHERE name_keys && sender.name_keys AND chat + 0 = :chat AND is_admin AND sender.id > {MAX_NAME_ONLY_ID}
            ) AS admin_names,
            (SELECT CASE WHEN m.sender_id IS DISTINCT FROM p.sender_id THEN m.text END
                FROM links l JOIN messages m ON (m.chat, m.id) = (l.chat, l.parent)
                WHERE l.chat = :chat AND l.burst = p.burst AND certainty >= {MIN_LINK_PROBABILITY}
                ORDER BY certainty DESC, parent DESC LIMIT 1) AS parent_text
        FROM passages p LEFT JOIN LATERAL (SELECT * FROM people WHERE chat = :chat AND id = p.sender_id OFFSET 0) sender
            ON true
        WHERE p.chat = :chat AND p.id = ANY(:ids)
    """
    return [SenderContext(**row._asdict()) for row in await tx.fetch_rows(sql, chat=chat_key, ids=list(passage_ids))]


async def find_earlier_mentions(
    tx: Transaction, audience: Audience, chat_key: ChatKey, address: str, terms: Collection[int], before: PassageId
) -> list[Mention]:
    """Return the owner of the handle `address`, and other senders' uses of it that precede the passage `before`.

    `terms` are the index terms of `address`. Later uses are left out, because warnings repeat a scam's address.
    """
    if not terms or not audience.can_read(chat_key):
        return []
    sql = f"""
        WITH suspect AS (SELECT sent_at, sender_id FROM passages WHERE chat = :chat AND id = :before),
        matching AS MATERIALIZED (
            SELECT sender_id, message_ids, sent_at, text FROM passages
            WHERE terms @> CAST(:terms AS integer[]) AND chat + 0 = :chat AND id > 0
        )
        SELECT p.sender_id, {P_IS_BY_ADMIN} AS by_admin,
            {_DISTINCT_MESSAGE_COUNT_SQL} AS distinct_message_count, p.text
        FROM (
            (SELECT sender_id, message_ids, text FROM matching
                WHERE sent_at < (SELECT sent_at FROM suspect) AND strpos(lower(text), :address) > 0
                LIMIT {_MAX_MENTIONS})
            UNION ALL SELECT id, NULL, NULL FROM people WHERE name_keys @> ARRAY[:address] AND chat + 0 = :chat
        ) p
        WHERE p.sender_id IS DISTINCT FROM (SELECT sender_id FROM suspect)
    """
    rows = await tx.fetch_rows(sql, chat=chat_key, address=address, terms=list(terms), before=before)
    return [Mention(**row._asdict()) for row in rows]
