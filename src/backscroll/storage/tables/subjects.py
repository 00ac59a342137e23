"""Tables of subjects. All rows are derived from passages and their embeddings."""

from pgvector.sqlalchemy import HALFVEC
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, SmallInteger, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY

from backscroll.storage.tables.base import make_chat_column, metadata

Table(
    "clusterings",
    metadata,
    Column("chat", Integer, primary_key=True, autoincrement=False),
    Column("model", SmallInteger, nullable=False),
    Column("mean", HALFVEC(), nullable=False),
    Column("passages", Integer, nullable=False),
    Column("placed", Integer, nullable=False, server_default="0"),
    Column("named", Boolean, nullable=False, server_default="false"),
)

Table(
    "subjects",
    metadata,
    make_chat_column(),
    Column("id", SmallInteger, primary_key=True),
    Column("name", Text, nullable=False),
    # Empty for a cluster of chatter or boilerplate, kept only so that similar passages stay out of real subjects.
    Column("key_words", ARRAY(Text), nullable=False),
    Column("centre", HALFVEC(), nullable=False),
    Column("size", Integer, nullable=False, server_default="0"),
)

Table(
    "passage_subjects",
    metadata,
    make_chat_column(),
    Column("passage", BigInteger, primary_key=True),
    # Null once the passage is known to have no subject.
    Column("subject", SmallInteger),
    # With the chat first, Postgres would scan this index for each passage of a chat that its statistics do not know.
    Index("passages_by_subject", "subject", "chat"),
)
