"""Tables of documents, and of the links and files that members post."""

from sqlalchemy import BigInteger, Column, Identity, Index, Integer, SmallInteger, Table, Text, func, text
from sqlalchemy.dialects.postgresql import ARRAY

from backscroll.storage.tables.base import Timestamp, make_chat_column, metadata

Table(
    "documents",
    metadata,
    make_chat_column(),
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("name", Text, nullable=False),
    Column("path", Text),
    Column("most_pages", Integer),
    Column("read_at", Timestamp, nullable=False, server_default=func.now()),
    Column("due_at", Timestamp),
    Column("failure", Text),
    Index("documents_by_name", "chat", "name", unique=True),
)

# The file itself is not stored: its passages are derived from these chunks.
Table(
    "document_parts",
    metadata,
    make_chat_column(),
    Column("passage", BigInteger, primary_key=True),
    Column("document", BigInteger, nullable=False),
    Column("label", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("url", Text),
    Index("parts_by_document", "chat", "document"),
)

Table("link_reading", metadata, make_chat_column())

Table(
    "attachments",
    metadata,
    make_chat_column(),
    Column("message", BigInteger, primary_key=True),
    # A URL as written in the message, or a file name.
    Column("target", Text, primary_key=True),
    Column("file_id", Text),
    Column("sent_at", Timestamp, nullable=False),
    Column("due_at", Timestamp),
    Column("read_at", Timestamp),
    Column("attempts", SmallInteger, nullable=False, server_default="0"),
    Column("passages", ARRAY(BigInteger), nullable=False, server_default="{}"),
    Index("attachments_by_target", "chat", "target"),
    Index("attachments_by_reading", "chat", "read_at"),
    Index("attachments_waiting", "chat", "sent_at", postgresql_where=text("due_at IS NOT NULL")),
)
