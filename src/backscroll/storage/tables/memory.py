"""Tables of facts, triples, memory preferences and erased users."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    Interval,
    SmallInteger,
    Table,
    Text,
)
from sqlalchemy.dialects.postgresql import ARRAY

from backscroll.storage.tables.base import Timestamp, metadata

# A user's facts belong to no chat, so `chat` cannot lead the key. The owner's columns are 0 where they do not apply.
Table(
    "facts",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("person", BigInteger, nullable=False),
    Column("chat", Integer, nullable=False),
    Column("topic", BigInteger, nullable=False),
    Column("is_conversation", Boolean, nullable=False),
    Column("text", Text, nullable=False),
    Column("is_manual", Boolean, nullable=False),
    Column("confidence", Double, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("renewed_at", Timestamp, nullable=False),
    Column("lifetime", Interval),
    Column("author", BigInteger),
    Column("superseded_by", BigInteger, ForeignKey("facts.id", ondelete="SET NULL")),
    Index("facts_by_owner", "person", "chat"),
    Index("facts_by_successor", "superseded_by"),
)

Table(
    "triples",
    metadata,
    Column("fact", BigInteger, ForeignKey("facts.id", ondelete="CASCADE"), primary_key=True),
    Column("position", SmallInteger, primary_key=True),
    Column("source", Text, nullable=False),
    Column("source_type", Text, nullable=False),
    Column("relation", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("target_type", Text, nullable=False),
    Column("negated", Boolean, nullable=False),
)

Table(
    "memory_choices",
    metadata,
    Column("person", BigInteger, primary_key=True, autoincrement=False),
    Column("extracts", Boolean, nullable=False, server_default="true"),
    Column("shares", Boolean, nullable=False, server_default="false"),
    Column("forgot_at", Timestamp),
)

Table(
    "forgotten_people",
    metadata,
    Column("person", BigInteger, primary_key=True, autoincrement=False),
    Column("erased_at", Timestamp, nullable=False),
    Column("name_digests", ARRAY(BigInteger), nullable=False),
)
