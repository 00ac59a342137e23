"""The table behind the erasure log."""

from sqlalchemy import Column, LargeBinary, Table, Text

from backscroll.storage.tables.base import Timestamp, metadata

# It has no `chat` column, because its rows must outlive their chat.
Table(
    "erasure_log",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("erased_at", Timestamp, primary_key=True),
)
