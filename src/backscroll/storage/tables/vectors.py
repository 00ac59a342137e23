"""The table of the approximate nearest neighbor (ANN) index."""

from sqlalchemy import BigInteger, Column, ForeignKey, Integer, LargeBinary, SmallInteger, Table, Uuid, func

from backscroll.storage.tables.base import make_chat_column, metadata

# A block holds the binary codes of its chat's passages from `first` to `last`. It is immutable, and only deleted.
Table(
    "vector_blocks",
    metadata,
    make_chat_column(),
    Column("model", SmallInteger, ForeignKey("embedding_models.key", ondelete="CASCADE"), primary_key=True),
    Column("first", BigInteger, primary_key=True),
    Column("last", BigInteger, nullable=False),
    # The block's cache key.
    Column("edition", Uuid, nullable=False, server_default=func.gen_random_uuid()),
    Column("size", Integer, nullable=False),
    # The centroid, the per-passage metadata and the binary codes of a QuantizedBlock.
    Column("centre", LargeBinary, nullable=False),
    Column("entries", LargeBinary, nullable=False),
    Column("signs", LargeBinary, nullable=False),
)
