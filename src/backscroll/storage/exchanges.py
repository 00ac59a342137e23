"""Exchanges: the questions asked of the bot, the messages cited in its answers, and votes on them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from datetime import timedelta
from enum import StrEnum
from typing import Any

from backscroll.core.models.answers import Answer, Exchange
from backscroll.core.models.records import Audience, ChatKey, MessageId
from backscroll.storage.db.database import Transaction

_MAX_HISTORY_LENGTH = 3


class ExchangeKind(StrEnum):
    """How a question was asked, which determines who has seen it."""

    PUBLIC = "public"
    PRIVATE = "private"
    """In a private chat, or ephemeral in a group."""
    SEARCH = "search"


@dataclass(frozen=True, slots=True)
class AskedQuestion:
    """The question of an exchange. The field names are column names of `exchanges`."""

    kind: ExchangeKind
    room: int
    """The Telegram id of the chat that it was asked in."""
    topic: int
    chat: ChatKey | None
    """The group that it was asked in."""
    asker: int | None
    question: str
    searched: Sequence[ChatKey]
    asked_in: MessageId | None = None
    """The message that contains the question."""
    follows: int | None = None
    """The id of the exchange that this one follows up."""


@dataclass(frozen=True, slots=True)
class RatedQuestion:
    """An answered question with its citations and its vote counts."""

    chat_title: str
    question: str
    cited_message_ids: list[MessageId]
    upvotes: int
    downvotes: int


async def record_exchange(
    tx: Transaction, question: AskedQuestion, answer: Answer, author_id: int | None = None
) -> int:
    """Store `question`, written by `author_id`, with its `answer`, and return the exchange id.

    Omits the question or answer text if its source was erased while the answer was being generated.
    """
    cited = [(source.chat.key, message_id) for source in answer.sources for message_id in source.message_ids]
    cited = cited if answer.is_answered else []
    exchange_id = await tx.fetch_value(
        """
        INSERT INTO exchanges (kind, room, topic, chat, asker, asked_in, follows, searched, answered,
            cited_chats, cited_messages, question, said)
        VALUES (:kind, :room, :topic, :chat, :asker, :asked_in, :follows, :searched, :answered, :chats, :messages,
            CASE WHEN EXISTS (SELECT FROM sender_tombstones WHERE chat = :chat AND sender_id = ANY(:senders))
                OR EXISTS (SELECT FROM message_tombstones WHERE chat = :chat AND message = :asked_in)
                THEN '' ELSE :question END,
            CASE WHEN NOT EXISTS (
                SELECT * FROM unnest(CAST(:chats AS integer[]), CAST(:messages AS bigint[])) AS cited(chat, id)
                WHERE NOT EXISTS (SELECT FROM messages WHERE chat = cited.chat AND id = cited.id AND hidden = 0)
            ) THEN :said END)
        RETURNING id
        """,
        **asdict(question),
        senders=[] if question.kind == ExchangeKind.SEARCH else [question.asker, author_id],
        answered=answer.is_answered,
        said=answer.text,
        chats=[chat_key for chat_key, _ in cited],
        messages=[message_id for _, message_id in cited],
    )
    return int(exchange_id)


async def record_reply_numbers(tx: Transaction, exchange_id: int, message_numbers: Sequence[int]) -> None:
    """Store the numbers of the bot's messages that contain the exchange's answer."""
    await tx.execute("UPDATE exchanges SET replies = :numbers WHERE id = :id", id=exchange_id, numbers=message_numbers)


async def find_exchange(tx: Transaction, exchange_id: int) -> AskedQuestion | None:
    """Return the question of `exchange_id`, or None."""
    row = await tx.fetch_row("SELECT * FROM exchanges WHERE id = :id", id=exchange_id)
    return _to_asked_question(row) if row else None


async def find_exchange_by_reply(
    tx: Transaction, telegram_chat_id: int, message_number: int
) -> tuple[int, AskedQuestion] | None:
    """Return the id and question of the exchange that the bot answered in `message_number`, or None."""
    sql = "SELECT * FROM exchanges WHERE room = :room AND :number = ANY(replies) ORDER BY id DESC LIMIT 1"
    row = await tx.fetch_row(sql, room=telegram_chat_id, number=message_number)
    return (row.id, _to_asked_question(row)) if row else None


async def find_latest_exchange_id(tx: Transaction, telegram_chat_id: int, topic: int, max_age: timedelta) -> int | None:
    """Return the id of the topic's newest exchange within `max_age`, other than a search; or None."""
    exchange_id: int | None = await tx.fetch_value(
        """
        SELECT max(id) FROM exchanges
        WHERE room = :room AND topic = :topic AND kind <> :search AND asked_at > now() - CAST(:within AS interval)
        """,
        room=telegram_chat_id,
        topic=topic,
        search=ExchangeKind.SEARCH,
        within=max_age,
    )
    return exchange_id


async def load_conversation_history(
    tx: Transaction, audience: Audience, exchange_id: int | None
) -> tuple[Exchange, ...]:
    """Return the last few exchanges of the follow-up chain that ends at `exchange_id`, oldest first.

    An answer is left empty if it drew on a chat that `audience` can no longer read.
    """
    history: list[Exchange] = []
    while exchange_id and len(history) < _MAX_HISTORY_LENGTH:
        row = await tx.fetch_row(
            "SELECT * FROM exchanges WHERE id = :id AND NOT closed AND question <> ''", id=exchange_id
        )
        if not row:
            break
        is_readable = all(map(audience.can_read, row.searched))
        history.insert(0, Exchange(row.question, row.said if is_readable and row.said else ""))
        exchange_id = row.follows
    return tuple(history)


async def close_conversation(tx: Transaction, telegram_chat_id: int, user_id: int | None) -> None:
    """Close the user's exchanges in the chat and clear their answers, so that follow-ups no longer use them."""
    sql = "UPDATE exchanges SET closed = true, said = NULL WHERE room = :room AND asker = :asker AND NOT closed"
    await tx.execute(sql, room=telegram_chat_id, asker=user_id)


async def record_vote(tx: Transaction, exchange_id: int, user_id: int, *, is_upvote: bool) -> None:
    """Store or replace the user's vote on the exchange."""
    sql = "INSERT INTO votes VALUES (:exchange, :person, :up) ON CONFLICT (exchange, person) DO UPDATE SET up = :up"
    await tx.execute(sql, exchange=exchange_id, person=user_id, up=is_upvote)


async def list_unanswered_questions(
    tx: Transaction, audience: Audience, chat_key: ChatKey, limit: int
) -> dict[str, MessageId]:
    """Return up to `limit` public questions whose latest attempt got no answer, with message ids, newest first."""
    if not audience.can_read(chat_key):
        return {}
    rows = await tx.fetch_rows(
        """
        SELECT question, max(asked_in) AS asked_in FROM exchanges e
        WHERE chat = :chat AND kind = :public AND question <> ''
            AND NOT EXISTS (SELECT FROM messages WHERE chat = :chat AND id = e.asked_in AND hidden <> 0)
        GROUP BY question HAVING max(id) = max(id) FILTER (WHERE NOT answered) ORDER BY max(id) DESC LIMIT :limit
        """,
        chat=chat_key,
        public=ExchangeKind.PUBLIC,
        limit=limit,
    )
    return {row.question: row.asked_in for row in rows}


async def list_rated_questions(tx: Transaction, audience: Audience, chat_key: ChatKey) -> list[RatedQuestion]:
    """Return the chat's answered questions that have votes.

    Omits follow-ups, which make no sense alone, and answers whose cited messages are hidden or deleted.
    """
    if not audience.can_read(chat_key):
        return []
    return await tx.fetch_objects(
        RatedQuestion,
        """
        SELECT c.title AS chat_title, e.question, e.cited_messages AS cited_message_ids,
            count(*) FILTER (WHERE up) AS upvotes, count(*) FILTER (WHERE NOT up) AS downvotes
        FROM exchanges e JOIN votes v ON v.exchange = e.id JOIN chats c ON c.key = :chat
        WHERE c.key = ALL(e.cited_chats) AND e.answered AND e.question <> '' AND e.follows IS NULL
            AND e.cited_messages <@ ARRAY(
                SELECT id FROM messages WHERE chat = :chat AND id = ANY(e.cited_messages) AND hidden = 0
            )
        GROUP BY e.id, c.title ORDER BY e.id
        """,
        chat=chat_key,
    )


async def prune_exchanges(tx: Transaction) -> None:
    """Clear answer texts after a day; delete exchanges without votes after 30 days, or searches after an hour."""
    await tx.execute("UPDATE exchanges SET said = NULL WHERE said IS NOT NULL AND asked_at < now() - interval '1 day'")
    await tx.execute(
        """
        DELETE FROM exchanges e
        WHERE asked_at < now() - CASE WHEN kind = :search THEN interval '1 hour' ELSE interval '30 days' END
            AND NOT EXISTS (SELECT FROM votes WHERE exchange = e.id)
        """,
        search=ExchangeKind.SEARCH,
    )


def _to_asked_question(row: Any) -> AskedQuestion:
    """Convert a row of `exchanges` to an AskedQuestion."""
    values = {field.name: getattr(row, field.name) for field in fields(AskedQuestion)}
    values["kind"] = ExchangeKind(row.kind)
    return AskedQuestion(**values)
