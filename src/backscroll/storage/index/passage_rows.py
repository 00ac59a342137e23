"""Encodes passages in binary COPY format. The driver's encoder takes longer on term arrays than Postgres does."""

import struct
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from backscroll.core.models.records import ChatKey, Passage
from backscroll.core.text.terms import TERM_DIMENSIONS, compute_term_weights, hash_text
from backscroll.storage.db.database import Transaction

_COLUMNS = (
    *("chat", "id", "burst", "sent_at", "topic", "is_evidence", "origin", "digest"),
    *("sender_id", "text", "label", "url", "spoilers", "message_ids", "terms", "weights"),
)
# A row is the number of its fields, and then each field's size in bytes and its value.
_pack_key_fields = struct.Struct(">h ii iq iq").pack
_pack_metadata_fields = struct.Struct(">iq iq i? ih iq").pack
_pack_bigint = struct.Struct(">iq").pack
_pack_size = struct.Struct(">i").pack
_NULL = _pack_size(-1)
_pack_array_header = struct.Struct(">i iii ii").pack
_pack_sparsevec_header = struct.Struct(">i iii").pack
_BIGINT_OID, _INTEGER_OID = 20, 23
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_EPOCH, _MICROSECOND = datetime(2000, 1, 1, tzinfo=UTC), timedelta(microseconds=1)

TERM_DTYPE = np.dtype(">i4")


class PassageRow(NamedTuple):
    """A passage with its text hash, its terms and its binary COPY row."""

    passage: Passage
    digest: int
    terms: bytes
    """A packed array of `TERM_DTYPE`."""
    encoded: bytes


def encode_passages(chat_key: ChatKey, passages: Sequence[Passage]) -> list[PassageRow]:
    """Compute the term weights of `passages`, and return them encoded as COPY rows."""
    vectors = compute_term_weights(chat_key, [passage.text for passage in passages])
    all_terms, all_weights = vectors.terms.astype(TERM_DTYPE).tobytes(), vectors.weights.astype(">f4").tobytes()
    elements = (
        np.column_stack([np.full_like(vectors.terms, TERM_DTYPE.itemsize), vectors.terms]).astype(TERM_DTYPE).tobytes()
    )
    rows = []
    for passage, (start, end) in zip(passages, pairwise(vectors.offsets), strict=True):
        text_hash, terms, term_count = hash_text(passage.text), all_terms[4 * start : 4 * end], end - start
        sent_at = (passage.sent_at - _EPOCH) // _MICROSECOND
        fields = (
            _pack_key_fields(len(_COLUMNS), 4, chat_key, 8, passage.id, 8, passage.burst),
            _pack_metadata_fields(
                8, sent_at, 8, passage.topic, 1, passage.is_evidence, 2, passage.origin, 8, text_hash
            ),
            _NULL if passage.sender_id is None else _pack_bigint(8, passage.sender_id),
            _encode_text(passage.text),
            _encode_text(passage.label),
            _encode_text(passage.url),
            _encode_text(passage.spoilers),
            _encode_array(
                _BIGINT_OID,
                len(passage.message_ids),
                b"".join([_pack_bigint(8, message_id) for message_id in passage.message_ids]),
            ),
            _encode_array(_INTEGER_OID, term_count, elements[8 * start : 8 * end]),
            _pack_sparsevec_header(12 + 8 * term_count, TERM_DIMENSIONS, term_count, 0),
            terms,
            all_weights[4 * start : 4 * end],
        )
        rows.append(PassageRow(passage, text_hash, terms, b"".join(fields)))
    return rows


async def copy_passages(tx: Transaction, rows: Iterable[PassageRow]) -> None:
    """Bulk-insert the encoded `rows` into the `passages` table."""
    data = b"".join([_HEADER, *(row.encoded for row in rows), _TRAILER])
    driver = await tx.get_driver_connection()
    # asyncpg would interpret bytes as a file path.
    await driver.copy_to_table("passages", source=memoryview(data), columns=_COLUMNS, format="binary")


def _encode_text(text: str | None) -> bytes:
    """Encode `text` as a COPY field; None becomes NULL."""
    return _NULL if text is None else _pack_size(len(encoded := text.encode())) + encoded


def _encode_array(element_type: int, count: int, elements: bytes) -> bytes:
    """Encode `count` packed `elements` as a COPY field: a one-dimensional, 1-based array without nulls."""
    return _pack_array_header(20 + len(elements), 1, 0, element_type, count, 1) + elements
