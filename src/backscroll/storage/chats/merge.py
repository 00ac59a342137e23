"""Moves the non-derived data of one chat into another. The caller holds both writer locks."""

from backscroll.core.models.records import BOT_NUMBERING, NUMBER_BITS, ChatKey, MessageId, MessagePosition
from backscroll.storage.chats.message_counts import update_message_counts
from backscroll.storage.db.database import Transaction

_KEY_COLUMN_BY_TABLE = {
    "people": "id",
    "visitors": "person",
    "sender_tombstones": "sender_id",
    "message_tombstones": "message",
    "bans": "sender_id",
    "spending": "day",
    "member_joins": "person",
    "deletion_marks": "message",
}


async def move_chat(tx: Transaction, source: ChatKey, target: ChatKey) -> list[MessagePosition]:
    """Move the data of chat `source` into `target`, and return the new positions of the moved messages.

    Messages that `target` already has remain in `source`.
    """
    chat_parameters = {"source": source, "target": target}
    # Both may have had imports, whose numberings are unrelated and must not collide.
    numbering_offset = await tx.fetch_value("SELECT last_numbering - 1 FROM chats WHERE key = :target", target=target)
    await tx.execute(
        """
        UPDATE chats SET last_numbering = :shift + (SELECT last_numbering FROM chats WHERE key = :source)
        WHERE key = :target
        """,
        shift=numbering_offset,
        **chat_parameters,
    )
    moved = await tx.fetch_objects(
        MessagePosition,
        f"""
        UPDATE messages m SET chat = :target, id = {_build_shifted_id_sql("id")},
            reply_to = {_build_shifted_id_sql("reply_to")}
        WHERE chat = :source AND NOT EXISTS (
            SELECT FROM messages WHERE chat = :target AND topic = m.topic AND sent_at = m.sent_at
                AND sender_id IS NOT DISTINCT FROM m.sender_id AND text = m.text
        ) AND NOT EXISTS (SELECT FROM messages WHERE chat = :target AND id = {_build_shifted_id_sql("m.id")})
        RETURNING topic, sent_at, id
        """,
        shift=numbering_offset << NUMBER_BITS,
        **chat_parameters,
    )
    await update_message_counts(tx, target, added=[position.sent_at for position in moved])
    for table, key in _KEY_COLUMN_BY_TABLE.items():
        await tx.execute(
            f"""
            UPDATE {table} moving SET chat = :target
            WHERE chat = :source AND NOT EXISTS (SELECT FROM {table} WHERE chat = :target AND {key} = moving.{key})
            """,
            **chat_parameters,
        )
    sql = f"UPDATE bot_quotes SET chat = :target, message = {_build_shifted_id_sql('message')} WHERE chat = :source"
    await tx.execute(sql, shift=numbering_offset << NUMBER_BITS, **chat_parameters)
    # The source's settings win, unless the bot is no longer there and has since been added to the target.
    await tx.execute(
        """
        DELETE FROM groups WHERE chat = (
            SELECT CASE WHEN new.present AND old.present IS NOT TRUE THEN old.chat ELSE new.chat END
            FROM groups old, groups new WHERE old.chat = :source AND new.chat = :target
        )
        """,
        **chat_parameters,
    )
    for table in ("groups", "chat_aliases"):
        await tx.execute(f"UPDATE {table} SET chat = :target WHERE chat = :source", **chat_parameters)
    for table in ("sender_tombstones", "message_tombstones"):
        await tx.execute(f"DELETE FROM {table} WHERE chat = :source", source=source)
    return moved


async def find_tombstoned_message_ids(tx: Transaction, chat_key: ChatKey) -> list[MessageId]:
    """Return the ids of stored messages that match a tombstone. Tombstones that only claim a name are ignored."""
    sql = f"""
        SELECT id FROM messages JOIN sender_tombstones USING (chat, sender_id) WHERE chat = :chat AND name_of IS NULL
        UNION SELECT id FROM messages JOIN message_tombstones USING (chat, sender_id, sent_at)
            WHERE chat = :chat AND id >> {NUMBER_BITS} > 0
    """
    return await tx.fetch_column(sql, chat=chat_key)


def _build_shifted_id_sql(column: str) -> str:
    """Return SQL that adds `:shift` to the message id in `column` if it has an export numbering."""
    return f"{column} + CASE WHEN {column} >> {NUMBER_BITS} > {BOT_NUMBERING} THEN CAST(:shift AS bigint) ELSE 0 END"
