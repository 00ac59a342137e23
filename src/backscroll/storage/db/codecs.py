"""Binary codecs between pgvector types and NumPy arrays. pgvector's own classes cost more than the queries."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backscroll.core.text.terms import TERM_DIMENSIONS

_SPARSE_HEADER_LENGTH = 3
"""In 4-byte integers. The term indices follow, and then as many weights."""


async def register_codecs(connection: Any) -> None:
    """Register the halfvec and sparsevec codecs on an asyncpg `connection`, if pgvector is installed."""
    # Hosting providers install extensions in a schema of their choice. Before the first migration there is none.
    schema = await connection.fetchval(
        "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'"
    )
    if schema:
        for name, encoder, decoder in (
            ("halfvec", _encode_dense, _decode_dense),
            ("sparsevec", encode_sparse, bytes),
        ):
            await connection.set_type_codec(name, schema=schema, encoder=encoder, decoder=decoder, format="binary")


def _encode_dense(vector: NDArray[np.float32]) -> bytes:
    """Encode `vector` in halfvec's binary format."""
    return struct.pack(">HH", len(vector), 0) + vector.astype(">f2").tobytes()


def _decode_dense(data: bytes) -> NDArray[np.float16]:
    """Decode a binary halfvec, without copying."""
    return np.frombuffer(data, dtype=">f2", offset=4)


def encode_sparse(weights: Mapping[int, float]) -> bytes:
    """Encode a mapping of term ids to weights in sparsevec's binary format."""
    terms = sorted(weights)
    size = len(terms)
    return struct.pack(f">iii{size}i{size}f", TERM_DIMENSIONS, size, 0, *terms, *map(weights.__getitem__, terms))


def extract_term_weights(terms: Sequence[int], encoded: Sequence[bytes]) -> NDArray[np.float32]:
    """Return the weights of `terms` in the `encoded` sparsevecs: one row per vector, one column per term.

    Vectorized, because fully decoding each vector took a third of a search's time.
    """
    numbers = np.frombuffer(b"".join(encoded), ">i4")
    lengths = np.array([len(vector) // 4 for vector in encoded], np.intp)
    ends, sizes = lengths.cumsum(), (lengths - _SPARSE_HEADER_LENGTH) // 2
    hits = np.flatnonzero(np.isin(numbers.astype(np.int32), np.array(terms, np.int32)))
    rows = ends.searchsorted(hits, "right")
    # A weight or a header may have the same bit pattern as a term id.
    is_term = (hits >= (ends - 2 * sizes)[rows]) & (hits < (ends - sizes)[rows])
    hits, rows = hits[is_term], rows[is_term]
    order = np.argsort(terms)
    weights = np.zeros((len(encoded), len(terms)), np.float32)
    weights[rows, order[np.searchsorted(terms, numbers[hits], sorter=order)]] = numbers.view(">f4")[hits + sizes[rows]]
    return weights
