"""Stores who a chat's admins are. Ranking and scam detection read it; permissions are always checked with Telegram."""

from collections.abc import Collection

from backscroll.core.models.records import ChatKey
from backscroll.storage.db.database import Transaction

P_IS_BY_ADMIN = """CASE WHEN p.sender_id IS NULL
    THEN EXISTS (SELECT FROM messages WHERE chat = :chat AND id = p.message_ids[1] AND live AND sender_name <> '')
    ELSE p.sender_id = ANY(ARRAY(SELECT telegram_id FROM chat_aliases WHERE chat = :chat))
        OR coalesce((SELECT is_admin FROM people WHERE chat = :chat AND id = p.sender_id), false)
END"""
"""Whether an admin sent passage `p`. An anonymous admin posts as the chat, or with a signature and no sender id."""


async def grant_admin(tx: Transaction, chat_key: ChatKey, sender_ids: Collection[int]) -> None:
    """Mark `sender_ids` as admins.

    A sender with no message gets a row without a name, so that their first message or a later import is covered.
    A user who was erased with /forgetme gets no new row.
    """
    sql = """
        INSERT INTO people AS old (chat, id, name, is_admin)
        SELECT :chat, admin, '', true FROM unnest(CAST(:ids AS bigint[])) AS admin
        WHERE EXISTS (SELECT FROM people WHERE chat = :chat AND id = admin)
            OR NOT EXISTS (SELECT FROM forgotten_people WHERE person = admin)
        ON CONFLICT (chat, id) DO UPDATE SET is_admin = true WHERE NOT old.is_admin
    """
    await tx.execute(sql, chat=chat_key, ids=sorted(set(sender_ids)))


async def revoke_admin(tx: Transaction, chat_key: ChatKey, sender_ids: Collection[int]) -> None:
    """Clear the admin flag of `sender_ids`, and delete the rows of those who have no message."""
    is_admin_sql = "chat = :chat AND id = ANY(:ids) AND is_admin"
    has_messages_sql = "EXISTS (SELECT FROM messages WHERE chat = :chat AND sender_id = people.id)"
    await tx.execute(
        f"DELETE FROM people WHERE {is_admin_sql} AND NOT {has_messages_sql}", chat=chat_key, ids=list(sender_ids)
    )
    await tx.execute(f"UPDATE people SET is_admin = false WHERE {is_admin_sql}", chat=chat_key, ids=list(sender_ids))


async def replace_admins(tx: Transaction, chat_key: ChatKey, sender_ids: Collection[int]) -> None:
    """Make the users `sender_ids` the chat's only admins. A linked channel, whose id is negative, keeps its flag."""
    stored_ids = await tx.fetch_column(
        "SELECT id FROM people WHERE chat = :chat AND is_admin AND id > 0", chat=chat_key
    )
    await revoke_admin(tx, chat_key, set(stored_ids) - set(sender_ids))
    await grant_admin(tx, chat_key, sender_ids)


async def list_joined_chats(tx: Transaction) -> list[ChatKey]:
    """Return the keys of the chats that the bot is a member of."""
    return await tx.fetch_column("SELECT chat FROM groups WHERE present ORDER BY chat DESC")
