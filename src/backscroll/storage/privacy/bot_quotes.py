"""Records which of the bot's replies quote which messages, so that erasing a message reaches those replies."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

from backscroll.core.models.answers import Source
from backscroll.core.models.records import ChatKey, Origin
from backscroll.storage.db.database import Transaction

_REPLY_CONDITION_SQL = "room = :room AND receiver = :receiver AND reply = :reply"


@dataclass(frozen=True, slots=True)
class PostedReply:
    """Identifies a message that the bot sent. The field names are column names of `bot_quotes`."""

    room: int
    """The Telegram id of the chat."""
    receiver: int
    """The user who sees an ephemeral reply, else 0."""
    reply: int
    """The message's id, or its ephemeral id."""


async def record_quotes(tx: Transaction, reply: PostedReply, sources: Sequence[Source]) -> None:
    """Store that `reply` now shows `sources` and their parents. One that was erased meanwhile is stored as erased."""
    shown = [*sources, *(source.parent for source in sources if source.parent)]
    quoted = [(source.chat.key, message_id) for source in shown for message_id in source.message_ids]
    notes = [(source.chat.key, source.sent_at) for source in shown if source.origin == Origin.NOTE]
    await delete_quotes(tx, reply)
    # The row lock waits for an erasure that is in progress, and makes a later erasure see these rows.
    await tx.execute(
        f"""
        INSERT INTO bot_quotes (chat, message, room, receiver, reply, is_erased)
        SELECT chat, id, CAST(:room AS bigint), CAST(:receiver AS bigint), CAST(:reply AS bigint), is_erased FROM (
            SELECT *, NOT EXISTS (
                SELECT FROM messages WHERE chat = quoted.chat AND id = quoted.id FOR KEY SHARE
            ) AS is_erased
            FROM unnest(CAST(:chats AS integer[]), CAST(:ids AS bigint[])) AS quoted(chat, id)
            UNION SELECT chat, burst, false FROM passages
            JOIN unnest(CAST(:note_chats AS integer[]), CAST(:note_times AS timestamptz[])) AS note(chat, sent_at)
                USING (chat, sent_at)
            WHERE origin = {Origin.NOTE:d}
        ) shown ON CONFLICT DO NOTHING
        """,
        chats=[chat_key for chat_key, _ in quoted],
        ids=[message_id for _, message_id in quoted],
        note_chats=[chat_key for chat_key, _ in notes],
        note_times=[sent_at for _, sent_at in notes],
        **asdict(reply),
    )


async def mark_quotes_erased(tx: Transaction, chat_key: ChatKey, ids: Collection[int]) -> None:
    """Queue the replies that quote the messages, or the notes' bursts, `ids` for redaction."""
    sql = "UPDATE bot_quotes SET is_erased = true WHERE chat = :chat AND message = ANY(:ids)"
    await tx.execute(sql, chat=chat_key, ids=list(ids))


async def discard_quotes(tx: Transaction, chat_key: ChatKey, ids: Collection[int]) -> None:
    """Stop tracking the quotes of `ids`, and leave the replies as they are."""
    sql = "DELETE FROM bot_quotes WHERE chat = :chat AND message = ANY(:ids) AND NOT is_erased"
    await tx.execute(sql, chat=chat_key, ids=list(ids))


async def list_replies_to_redact(tx: Transaction, limit: int) -> dict[PostedReply, ChatKey]:
    """Return the newest reply that quotes erased text in each of up to `limit` Telegram chats, with the text's chat."""
    sql = """
        SELECT DISTINCT ON (room) room, receiver, reply, chat FROM bot_quotes WHERE is_erased
        ORDER BY room, sent_at DESC LIMIT :limit
    """
    return {PostedReply(row.room, row.receiver, row.reply): row.chat for row in await tx.fetch_rows(sql, limit=limit)}


async def delete_quotes(tx: Transaction, reply: PostedReply) -> None:
    """Delete the records of what `reply` quotes."""
    await tx.execute(f"DELETE FROM bot_quotes WHERE {_REPLY_CONDITION_SQL}", **asdict(reply))


async def prune_ephemeral_quotes(tx: Transaction) -> None:
    """Delete the records of ephemeral replies after two days; clients do not keep those replies."""
    await tx.execute("DELETE FROM bot_quotes WHERE receiver <> 0 AND sent_at < now() - interval '2 days'")
