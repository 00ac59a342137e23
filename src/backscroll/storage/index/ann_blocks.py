"""Builds, loads, caches and invalidates the blocks of the approximate nearest neighbor (ANN) index.

A block covers all of a chat's passages in a range of ids. Passages outside every block are searched exactly,
so a missing block costs time and never recall.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

import numpy as np
from cachetools import LRUCache

from backscroll.core.models.records import ChatKey, PassageId
from backscroll.core.text.terms import ALL_PASSAGES_TERM
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.binary_codes import NO_SENDER, QuantizedBlock

BLOCK_SIZE = 2_048
MIN_PASSAGE_ID, MAX_PASSAGE_ID = -(1 << 63), (1 << 63) - 1
_MAX_CACHE_BYTES = 100 << 20


def _get_cache_entry_size(blocks: dict[UUID, QuantizedBlock]) -> int:
    """Return the size of a chat's `blocks` in bytes, capped so that an oversized chat is still cached, alone."""
    return min(sum(block.nbytes for block in blocks.values()), _MAX_CACHE_BYTES)


# Blocks are immutable, so entries cannot go stale.
_block_cache: LRUCache[ChatKey, dict[UUID, QuantizedBlock]] = LRUCache(_MAX_CACHE_BYTES, _get_cache_entry_size)


@dataclass(frozen=True, slots=True)
class PassageIdRange:
    """An inclusive range of passage ids."""

    first: int
    last: int


FULL_RANGE = PassageIdRange(MIN_PASSAGE_ID, MAX_PASSAGE_ID)


@dataclass(frozen=True, slots=True)
class VectorIndex:
    """A chat's ANN index for one model: its blocks, and the id ranges that no block covers."""

    model_key: int
    blocks: Sequence[QuantizedBlock]
    uncovered_ranges: Sequence[PassageIdRange]


async def load_vector_index(tx: Transaction, chat_key: ChatKey, model_key: int) -> VectorIndex:
    """Return the chat's ANN index for `model_key`, fetching only the blocks that are not cached."""
    cached_blocks = _block_cache.get(chat_key, {})
    rows = await tx.fetch_rows(
        """
        SELECT first, last, edition, fresh.*
        FROM vector_blocks LEFT JOIN LATERAL (SELECT centre, entries, signs WHERE edition <> ALL(:known)) fresh ON true
        WHERE chat = :chat AND model = :model ORDER BY first
        """,
        chat=chat_key,
        model=model_key,
        known=list(cached_blocks),
    )
    blocks = {
        row.edition: cached_blocks.get(row.edition) or QuantizedBlock.from_bytes(row.centre, row.entries, row.signs)
        for row in rows
    }
    if blocks:
        _block_cache[chat_key] = blocks
    else:
        _block_cache.pop(chat_key, None)
    covered_ranges = [PassageIdRange(row.first, row.last) for row in rows]
    return VectorIndex(model_key, list(blocks.values()), _find_gaps(covered_ranges))


def _find_gaps(covered: Sequence[PassageIdRange]) -> list[PassageIdRange]:
    """Return the id ranges outside the sorted, disjoint ranges in `covered`."""
    firsts = [MIN_PASSAGE_ID, *(id_range.last + 1 for id_range in covered)]
    lasts = [*(id_range.first - 1 for id_range in covered), MAX_PASSAGE_ID]
    return [PassageIdRange(first, last) for first, last in zip(firsts, lasts, strict=True) if first <= last]


async def list_chats_needing_blocks(tx: Transaction) -> list[tuple[ChatKey, int]]:
    """Return (chat key, active model key) for each chat with enough uncovered passages for a new block."""
    sql = f"""
        SELECT c.key AS chat, m.key AS model FROM chats c, embedding_models m
        WHERE stage = 'in-use' AND (SELECT passages FROM term_counts WHERE chat = c.key AND term = {ALL_PASSAGES_TERM})
            >= :min_count + (SELECT coalesce(sum(size), 0) FROM vector_blocks WHERE chat = c.key AND model = m.key)
    """
    return [(row.chat, row.model) for row in await tx.fetch_rows(sql, min_count=2 * BLOCK_SIZE)]


async def add_block(tx: Transaction, chat_key: ChatKey, model_key: int, start: int) -> int | None:
    """Build a block for the first uncovered passages from id `start` on, unless one of them has no vector.

    Return the id to continue from, or None at the end. The caller holds the chat's lock.
    """
    parameters = {"chat": chat_key, "model": model_key}
    sql = "SELECT first, last FROM vector_blocks WHERE chat = :chat AND model = :model ORDER BY first"
    covered_ranges = await tx.fetch_objects(PassageIdRange, sql, **parameters)
    gap = next(gap for gap in _find_gaps(covered_ranges) if gap.last >= start)
    first = max(gap.first, start)
    sql = "SELECT id FROM passages WHERE chat = :chat AND id BETWEEN :first AND :last ORDER BY id LIMIT :count"
    passage_ids = await tx.fetch_column(sql, chat=chat_key, first=first, last=gap.last, count=2 * BLOCK_SIZE)
    # Fetching two blocks' worth avoids tiny remainders, and leaves uncovered the newest passages, which still change.
    if len(passage_ids) == 2 * BLOCK_SIZE:
        passage_ids, last = passage_ids[:BLOCK_SIZE], passage_ids[BLOCK_SIZE - 1]
    elif (last := gap.last) == MAX_PASSAGE_ID:
        return None
    if block := await _quantize_passages(tx, chat_key, model_key, passage_ids):
        sql = """
            INSERT INTO vector_blocks (chat, model, first, last, size, centre, entries, signs)
            VALUES (:chat, :model, :first, :last, :size, :centre, :entries, :signs)
        """
        await tx.execute(sql, first=first, last=last, size=len(passage_ids), **parameters, **block.to_bytes())
    return int(last) + 1


async def _quantize_passages(
    tx: Transaction, chat_key: ChatKey, model_key: int, passage_ids: Sequence[PassageId]
) -> QuantizedBlock | None:
    """Return the quantized block of the consecutive `passage_ids`; None if there are none or a vector is missing."""
    if not passage_ids:
        return None
    parameters = {"chat": chat_key, "first": passage_ids[0], "last": passage_ids[-1]}
    sql = """
        SELECT embedding FROM vectors
        WHERE chat = :chat AND model = :model AND passage BETWEEN :first AND :last ORDER BY passage
    """
    vectors = await tx.fetch_column(sql, model=model_key, **parameters)
    if len(vectors) != len(passage_ids):
        return None
    sql = f"""
        SELECT id, coalesce(sender_id, {NO_SENDER}), topic, date_part('epoch', sent_at) FROM passages
        WHERE chat = :chat AND id BETWEEN :first AND :last ORDER BY id
    """
    return QuantizedBlock.from_vectors(np.array(vectors, np.float32), await tx.fetch_rows(sql, **parameters))


async def invalidate_blocks(tx: Transaction, chat_key: ChatKey, passage_ids: Collection[PassageId]) -> None:
    """Delete the blocks whose range contains any of `passage_ids`. The caller holds the chat's lock.

    Call it for added and removed passages, so that no block misses a passage or retains an erased one.
    """
    if passage_ids:
        sql = """
            DELETE FROM vector_blocks WHERE chat = :chat AND last >= :lowest AND first <= :highest
                AND EXISTS (SELECT FROM unnest(CAST(:ids AS bigint[])) AS id WHERE id BETWEEN first AND last)
        """
        await tx.execute(sql, chat=chat_key, ids=list(passage_ids), lowest=min(passage_ids), highest=max(passage_ids))
