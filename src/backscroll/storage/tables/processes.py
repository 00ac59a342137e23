"""Tables that coordinate the bot's processes. Their rows are transient: none matters once all have stopped."""

from sqlalchemy import BigInteger, Boolean, Column, Integer, Table, Text, func

from backscroll.storage.tables.base import Timestamp, metadata

Table(
    "processes",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text, nullable=False),
    Column("receives", Boolean, nullable=False),
    Column("stopping", Boolean, nullable=False, server_default="false"),
    Column("backend", Integer, nullable=False),
    Column("joined_at", Timestamp, nullable=False, server_default=func.now()),
    Column("seen_at", Timestamp, nullable=False, server_default=func.now()),
)

# The process that has claimed each chat's unprocessed updates.
Table(
    "sorting",
    metadata,
    Column("room", BigInteger, primary_key=True, autoincrement=False),
    Column("owner", BigInteger, nullable=False),
)

# The sliding window of the send rate limits.
Table(
    "sends",
    metadata,
    Column("room", BigInteger, nullable=False),
    Column("receiver", BigInteger, nullable=False),
    Column("sent_at", Timestamp, nullable=False),
)

Table(
    "flood_waits",
    metadata,
    Column("room", BigInteger, primary_key=True, autoincrement=False),
    Column("until", Timestamp, nullable=False),
)
