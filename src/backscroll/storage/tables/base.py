"""The declared schema. Migrations create it, and a test checks that the two match.

Every chat-owned table has `chat` first in its key. The large ones have no foreign keys, whose checks would
slow down an import.
"""

from typing import Any

from pgvector.sqlalchemy import HALFVEC, SPARSEVEC
from sqlalchemy import (
    REAL,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Identity,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

metadata = MetaData()
Timestamp = DateTime(timezone=True)


def make_chat_column() -> Column[int]:
    """Return the `chat` column that leads the primary key of a chat-owned table."""
    return Column("chat", Integer, primary_key=True)


def _make_required_column(name: str, column_type: Any, default: str | None = None) -> Column[Any]:
    """Return a NOT NULL column with an optional server `default`."""
    return Column(name, column_type, nullable=False, server_default=default)


Table("state", metadata, Column("key", Text, primary_key=True), _make_required_column("value", JSONB))

Table(
    "chats",
    metadata,
    Column("key", Integer, Identity(), primary_key=True),
    _make_required_column("telegram_id", BigInteger),
    _make_required_column("title", Text),
    _make_required_column("kind", Text),
    Column("username", Text),
    _make_required_column("last_numbering", Integer, "1"),
    Column("importing_until", Timestamp),
    # Its index may hold credentials. A migration sets this when the masking rules have changed.
    _make_required_column("needs_masking", Boolean, "false"),
)

Table(
    "chat_aliases",
    metadata,
    Column("telegram_id", BigInteger, primary_key=True, autoincrement=False),
    Column("chat", Integer, ForeignKey("chats.key", ondelete="CASCADE"), nullable=False),
)

Table(
    "messages",
    metadata,
    make_chat_column(),
    Column("id", BigInteger, primary_key=True),
    _make_required_column("sent_at", Timestamp),
    Column("sender_id", BigInteger),
    _make_required_column("sender_name", Text),
    _make_required_column("text", Text),
    Column("reply_to", BigInteger),
    _make_required_column("topic", BigInteger),
    Column("edited_at", Timestamp),
    Column("sender_handle", Text),
    Column("forwarded_from", Text),
    _make_required_column("role", SmallInteger),
    _make_required_column("reactions", Integer),
    _make_required_column("live", Boolean),
    _make_required_column("pinned", Boolean, "false"),
    _make_required_column("hidden", SmallInteger, "0"),
    # Whether `sent_at` is approximate.
    _make_required_column("rough", Boolean, "false"),
    Column("forwarded_from_id", BigInteger),
    _make_required_column("spoilers", Text, ""),
    Index("messages_forwarded", "chat", "forwarded_from_id", postgresql_where=text("forwarded_from IS NOT NULL")),
    Index("messages_under_bans", "chat", "sender_id", postgresql_where=text("hidden & 2 <> 0")),
    Index("messages_in_order", "chat", "topic", "sent_at", "id"),
    Index("messages_by_sender", "chat", "sender_id"),
)

Table(
    "people",
    metadata,
    make_chat_column(),
    Column("id", BigInteger, primary_key=True),
    _make_required_column("name", Text),
    Column("handle", Text),
    _make_required_column("name_is_own", Boolean, "false"),
    _make_required_column("is_admin", Boolean, "false"),
    _make_required_column("name_keys", ARRAY(Text), "{}"),
    Index("people_by_name", "name_keys", postgresql_using="gin"),
)

Table(
    "topics",
    metadata,
    make_chat_column(),
    Column("id", BigInteger, primary_key=True),
    _make_required_column("title", Text),
)

Table(
    "message_tombstones",
    metadata,
    make_chat_column(),
    Column("message", BigInteger, primary_key=True),
    # An export renumbers a basic group's messages, so they are also matched by sender and timestamp.
    Column("sender_id", BigInteger),
    Column("sent_at", Timestamp),
)

Table(
    "sender_tombstones",
    metadata,
    make_chat_column(),
    Column("sender_id", BigInteger, primary_key=True),
    # For a name-only sender_id: the user who opted out under that name.
    Column("name_of", BigInteger),
)

Table(
    "bans",
    metadata,
    make_chat_column(),
    # The user's id, or the name-only id derived from their name.
    Column("sender_id", BigInteger, primary_key=True),
    Column("banned_at", Timestamp, primary_key=True),
    _make_required_column("person", BigInteger),
)

# Everything below is derived from the messages.

Table(
    "message_counts",
    metadata,
    make_chat_column(),
    Column("hour", Integer, primary_key=True),
    _make_required_column("messages", Integer),
)

Table(
    "passages",
    metadata,
    make_chat_column(),
    Column("id", BigInteger, primary_key=True),
    _make_required_column("burst", BigInteger),
    _make_required_column("message_ids", ARRAY(BigInteger)),
    _make_required_column("sent_at", Timestamp),
    Column("sender_id", BigInteger),
    _make_required_column("topic", BigInteger),
    _make_required_column("text", Text),
    _make_required_column("is_evidence", Boolean),
    _make_required_column("origin", SmallInteger),
    Column("label", Text),
    Column("url", Text),
    _make_required_column("digest", BigInteger),
    _make_required_column("terms", ARRAY(Integer)),
    _make_required_column("weights", SPARSEVEC()),
    _make_required_column("spoilers", Text, ""),
    Index("passages_by_term", "terms", postgresql_using="gin"),
    Index("passages_by_digest", "chat", "digest"),
    Index("passages_by_time", "chat", "sent_at"),
)

# Maps each message to its passage.
Table(
    "placements",
    metadata,
    make_chat_column(),
    Column("message", BigInteger, primary_key=True),
    _make_required_column("passage", BigInteger),
)

# Reply links. `certainty` is the probability of the link.
Table(
    "links",
    metadata,
    make_chat_column(),
    Column("burst", BigInteger, primary_key=True),
    Column("parent", BigInteger, primary_key=True),
    _make_required_column("certainty", REAL),
    _make_required_column("thanks", Boolean),
    Index("links_by_parent", "chat", "parent"),
)

Table(
    "term_counts",
    metadata,
    make_chat_column(),
    Column("term", Integer, primary_key=True),
    _make_required_column("passages", Integer),
)

# The queue of passages pending embedding.
Table(
    "waiting",
    metadata,
    make_chat_column(),
    Column("passage", BigInteger, primary_key=True),
    _make_required_column("sent_at", Timestamp),
    _make_required_column("digest", BigInteger),
    Index("waiting_by_time", "chat", "sent_at"),
)

Table(
    "vectors",
    metadata,
    make_chat_column(),
    Column("model", SmallInteger, primary_key=True),
    Column("passage", BigInteger, primary_key=True),
    _make_required_column("embedding", HALFVEC()),
)

Table(
    "embedding_models",
    metadata,
    Column("key", SmallInteger, Identity(), primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # "in-use" is the active model. During a model migration, "coming" is the target and "retired" awaits deletion.
    _make_required_column("stage", Text, "in-use"),
)
