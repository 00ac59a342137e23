"""Tables of the Telegram interface: inbox, groups, exchanges, votes, usage and quotas.

A `room` column holds a Telegram chat id, a `chat` column a chat key, and a `person` column a user id.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY

from backscroll.storage.tables.base import Timestamp, make_chat_column, metadata

Table(
    "inbox",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("room", BigInteger, nullable=False),
    # Not jsonb, which rejects some strings that Telegram sends.
    Column("raw", Text, nullable=False),
    Column("stage", SmallInteger, nullable=False),
    Column("task", Text),
    Column("attempts", SmallInteger, nullable=False, server_default="0"),
    Column("received_at", Timestamp, nullable=False, server_default=func.now()),
    Column("owner", BigInteger),
    # The task's ordering key.
    Column("lane", BigInteger),
    Column("receipts", Text),
    Index("inbox_by_stage", "stage", "id"),
)

Table(
    "seen_updates",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("received_at", Timestamp, nullable=False, server_default=func.now()),
)

Table(
    "groups",
    metadata,
    make_chat_column(),
    Column("present", Boolean),
    Column("admin_agreed", Boolean, nullable=False, server_default="true"),
    Column("owner_agreed", Boolean, nullable=False, server_default="false"),
    Column("added_by", BigInteger),
    Column("adder_language", Text),
    Column("bot_is_admin", Boolean, nullable=False, server_default="false"),
    Column("reads_all", Boolean, nullable=False, server_default="true"),
    Column("language", Text),
    Column("time_zone", Text, nullable=False, server_default="UTC"),
    Column("instruction", Text, nullable=False, server_default=""),
    Column("unindexed_topics", ARRAY(BigInteger), nullable=False, server_default="{}"),
    Column("unanswered_topics", ARRAY(BigInteger), nullable=False, server_default="{}"),
    Column("retention_days", Integer),
    Column("digest_days", Integer),
    Column("digest_due", Timestamp),
    Column("auto_answer", Boolean, nullable=False, server_default="false"),
    Column("has_visible_history", Boolean),
    Column("shares_history", Boolean, nullable=False, server_default="false"),
    Column("joins_recorded_since", Timestamp),
)

Table("visitors", metadata, make_chat_column(), Column("person", BigInteger, primary_key=True))

Table(
    "member_joins",
    metadata,
    make_chat_column(),
    Column("person", BigInteger, primary_key=True),
    Column("joined_at", Timestamp, nullable=False),
)

Table(
    "deletion_marks",
    metadata,
    make_chat_column(),
    Column("message", BigInteger, primary_key=True),
    # Null for a mark from before schema 0013, which no control probe has confirmed.
    Column("confirmed_at", Timestamp),
    Column("due_at", Timestamp, nullable=False),
    Index("deletion_marks_by_due_time", "due_at"),
)

Table(
    "bot_quotes",
    metadata,
    make_chat_column(),
    # The quoted message, or the negative burst id of a quoted note.
    Column("message", BigInteger, primary_key=True),
    Column("room", BigInteger, primary_key=True),
    # The user who sees an ephemeral reply, else 0.
    Column("receiver", BigInteger, primary_key=True),
    Column("reply", BigInteger, primary_key=True),
    Column("sent_at", Timestamp, nullable=False, server_default=func.now()),
    Column("is_erased", Boolean, nullable=False, server_default="false"),
    Index("bot_quotes_by_reply", "room", "reply"),
    Index("bot_quotes_erased", "room", postgresql_where=text("is_erased")),
)

# An exchange in a private chat belongs to no one chat, so `chat` cannot lead the key.
Table(
    "exchanges",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("chat", Integer),
    Column("room", BigInteger, nullable=False),
    Column("topic", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("asker", BigInteger),
    Column("asked_in", BigInteger),
    Column("asked_at", Timestamp, nullable=False, server_default=func.now()),
    Column("question", Text, nullable=False),
    Column("follows", BigInteger),
    Column("searched", ARRAY(Integer), nullable=False),
    Column("answered", Boolean, nullable=False),
    # The text of the answer.
    Column("said", Text),
    Column("cited_chats", ARRAY(Integer), nullable=False),
    Column("cited_messages", ARRAY(BigInteger), nullable=False),
    Column("replies", ARRAY(BigInteger), nullable=False, server_default="{}"),
    Column("closed", Boolean, nullable=False, server_default="false"),
    Index("exchanges_by_room", "room", "id"),
    Index("exchanges_by_chat", "chat", "id"),
)

Table(
    "votes",
    metadata,
    Column("exchange", BigInteger, ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True),
    Column("person", BigInteger, primary_key=True),
    Column("up", Boolean, nullable=False),
)

# Daily usage of the language model.
Table(
    "spending",
    metadata,
    make_chat_column(),
    Column("day", Date, primary_key=True),
    Column("requests", Integer, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Index("spending_by_day", "day"),
)

# Quota counters.
Table(
    "allowances",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("holder", BigInteger, primary_key=True),
    Column("since", Timestamp, nullable=False),
    Column("used", Integer, nullable=False),
)
