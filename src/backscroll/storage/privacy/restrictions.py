"""Reads and writes the tombstones, bans and privacy settings that must persist across a restore."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy.exc import DBAPIError

from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import Chat, ChatKey, MessageId
from backscroll.storage.chats.chats import to_chat
from backscroll.storage.db import schema
from backscroll.storage.db.database import Transaction, get_error_summary
from backscroll.storage.db.state import read_state
from backscroll.storage.privacy.erasure_log import ErasureLogEntry, read_erasure_log

_QUOTE_COLUMNS = ("message", "room", "receiver", "reply", "sent_at", "is_erased")


class MessageTombstone(NamedTuple):
    """A row of `message_tombstones`, without its chat."""

    message: MessageId
    sender_id: int | None
    sent_at: datetime | None


class SenderTombstone(NamedTuple):
    """A row of `sender_tombstones`, without its chat."""

    sender_id: int
    name_of: int | None


class Ban(NamedTuple):
    """A row of `bans`, without its chat."""

    sender_id: int
    banned_at: datetime
    person: int


class ErasedUser(NamedTuple):
    """A row of `forgotten_people`."""

    person: int
    erased_at: datetime
    name_digests: list[int]


@dataclass(frozen=True, slots=True)
class ChatRestrictions:
    """One chat's tombstones, bans, retention rules and history visibility."""

    chat: Chat
    aliases: list[int]
    message_tombstones: Set[MessageTombstone] = frozenset()
    sender_tombstones: Set[SenderTombstone] = frozenset()
    bans: Set[Ban] = frozenset()
    retention_days: int | None = None
    unindexed_topics: Sequence[int] = ()
    shares_history: bool | None = None
    """None if the bot has never received an update from the chat."""
    joins: Sequence[tuple[int, datetime]] = ()
    deleted_ids: Sequence[MessageId] = ()
    """The messages that are hidden because Telegram reports them as deleted."""
    quotes: Sequence[Any] = ()
    """Rows of `bot_quotes`, without their chat."""


@dataclass(frozen=True, slots=True)
class Restrictions:
    """A database's erasures, revocations and privacy settings."""

    chats: list[ChatRestrictions]
    erased_users: dict[int, ErasedUser]
    log: set[ErasureLogEntry]
    memory_preferences: Sequence[Any]
    """Rows of `person`, `extracts`, `shares` and `forgot_at`."""
    token_digests: set[bytes]
    fact_ids: set[int]
    owners: list[int] | None


async def read_replaced_restrictions(tx: Transaction) -> Restrictions:
    """Migrate the database that is about to be replaced, and return its restrictions."""
    try:
        await schema.upgrade_schema(tx)
        return await read_restrictions(tx)
    except (DBAPIError, BackscrollError) as error:
        raise BackscrollError(
            f"Cannot read what the database has erased since the backup ({get_error_summary(error).rstrip('.')}), "
            "so it was left alone. To restore without that, use an empty database."
        ) from None


async def read_restrictions(tx: Transaction) -> Restrictions:
    """Return the restrictions of the whole database, which must be at the latest schema."""
    sql = "SELECT c.*, retention_days, unindexed_topics, shares_history FROM chats c LEFT JOIN groups ON chat = key"
    chats = await tx.fetch_rows(sql)
    erased_users = await tx.fetch_objects(ErasedUser, "SELECT person, erased_at, name_digests FROM forgotten_people")
    return Restrictions(
        [await _read_chat(tx, row) for row in chats],
        {user.person: user for user in erased_users},
        await read_erasure_log(tx),
        await tx.fetch_rows("SELECT person, extracts, shares, forgot_at FROM memory_choices"),
        set(await tx.fetch_column("SELECT digest FROM api_tokens")),
        set(await tx.fetch_column("SELECT id FROM facts")),
        await read_state(tx, "owners"),
    )


async def update_user_erasure(tx: Transaction, erased_user: ErasedUser) -> None:
    """Set the erasure time of the user's existing row to that of `erased_user`, and add its name digests."""
    sql = """
        UPDATE forgotten_people SET erased_at = :erased_at,
            name_digests = ARRAY(SELECT DISTINCT unnest(name_digests || CAST(:name_digests AS bigint[])))
        WHERE person = :person
    """
    await tx.execute(sql, **erased_user._asdict())


async def replace_quotes(tx: Transaction, chat_key: ChatKey, quotes: Sequence[Any]) -> None:
    """Replace the chat's rows in `bot_quotes` with `quotes`, which describe the bot's current replies."""
    await tx.execute("DELETE FROM bot_quotes WHERE chat = :chat", chat=chat_key)
    await tx.copy_records("bot_quotes", ["chat", *_QUOTE_COLUMNS], ((chat_key, *quote) for quote in quotes))


async def find_tokens_except(tx: Transaction, chat_keys: Collection[ChatKey], digests: Collection[bytes]) -> list[str]:
    """Return the names of the tokens for `chat_keys` that have none of these `digests`."""
    sql = "SELECT DISTINCT name FROM api_tokens WHERE chat = ANY(:chats) AND digest <> ALL(:digests)"
    return await tx.fetch_column(sql, chats=list(chat_keys), digests=list(digests))


async def _read_chat(tx: Transaction, row: Any) -> ChatRestrictions:
    """Return the restrictions of the chat in this `row` of `chats` and `groups`."""

    async def read_rows(table: str, columns: Sequence[str]) -> Sequence[Any]:
        """Return these `columns` of the chat's rows in `table`."""
        return await tx.fetch_rows(f"SELECT {', '.join(columns)} FROM {table} WHERE chat = :chat", chat=row.key)

    async def read_tuples(table: str, tuple_type: Any) -> set[Any]:
        """Return the chat's rows in `table` as `tuple_type`, a named tuple whose fields are column names."""
        return {tuple_type(**stored._asdict()) for stored in await read_rows(table, tuple_type._fields)}

    return ChatRestrictions(
        chat=to_chat(row),
        aliases=[alias.telegram_id for alias in await read_rows("chat_aliases", ["telegram_id"])],
        message_tombstones=await read_tuples("message_tombstones", MessageTombstone),
        sender_tombstones=await read_tuples("sender_tombstones", SenderTombstone),
        bans=await read_tuples("bans", Ban),
        retention_days=row.retention_days,
        unindexed_topics=row.unindexed_topics or [],
        shares_history=row.shares_history,
        joins=[(join.person, join.joined_at) for join in await read_rows("member_joins", ["person", "joined_at"])],
        deleted_ids=[mark.message for mark in await read_rows("deletion_marks", ["message"])],
        quotes=await read_rows("bot_quotes", _QUOTE_COLUMNS),
    )
