"""The table of the HTTP API's bearer tokens."""

from sqlalchemy import Column, Index, LargeBinary, Table, Text, func

from backscroll.storage.tables.base import Timestamp, make_chat_column, metadata

# A row for each chat of a token, so that erasing a chat removes it from every token.
Table(
    "api_tokens",
    metadata,
    make_chat_column(),
    Column("name", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("created_at", Timestamp, nullable=False, server_default=func.now()),
    Index("tokens_by_digest", "digest"),
)
