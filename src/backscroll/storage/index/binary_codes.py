"""Binary quantization of embeddings, so that a million can be compared with a query in milliseconds.

A vector's binary code holds the sign of its offset from the block's centroid in each dimension, and its scale
holds the magnitude. These estimate an inner product well enough to select a few hundred vectors for exact
rescoring.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backscroll.storage.search.filters import NO_FILTER, SearchFilter

FloatArray = NDArray[np.float32]
BitArray = NDArray[np.uint64]
EntryColumns = Mapping[str, NDArray[Any]]
"""One array per field of `_ENTRY_DTYPE`. A strided read of one field took as long as the popcount."""

NO_SENDER = 0
_ENTRY_DTYPE = np.dtype([("passage", "<i8"), ("sender", "<i8"), ("topic", "<i8"), ("sent_at", "<f8"), ("scale", "<f4")])
# Each extra bit per query dimension costs as much as the first. With three, the query adds little of the error.
_QUERY_BITS = 3


@dataclass(frozen=True, slots=True)
class QuantizedBlock:
    """The binary codes of one block of passages, with their centroid and filterable metadata."""

    centroid: FloatArray
    entries: EntryColumns
    codes: BitArray
    """One column per passage, so that the popcount runs along contiguous rows."""

    @classmethod
    def from_vectors(cls, vectors: FloatArray, passages: Sequence[tuple[int, int, int, float]]) -> QuantizedBlock:
        """Quantize `vectors`. Each item of `passages` is (id, sender id, topic, Unix time)."""
        centroid = vectors.mean(axis=0)
        offsets = vectors - centroid
        scales = (offsets**2).sum(axis=1) / np.maximum(np.abs(offsets).sum(axis=1), 1e-9)
        entries = np.array([(*passage, scale) for passage, scale in zip(passages, scales, strict=True)], _ENTRY_DTYPE)
        return cls(centroid, _split_columns(entries), _pack_bits(offsets > 0))

    @classmethod
    def from_bytes(cls, centroid: bytes, entries: bytes, codes: bytes) -> QuantizedBlock:
        """Deserialize a block from the columns of `vector_blocks`."""
        records = np.frombuffer(entries, _ENTRY_DTYPE)
        bits = np.frombuffer(codes, np.uint64).reshape(-1, len(records))
        return cls(np.frombuffer(centroid, "<f4"), _split_columns(records), bits)

    @property
    def passage_count(self) -> int:
        return len(self.entries["passage"])

    @property
    def nbytes(self) -> int:
        return self.passage_count * _ENTRY_DTYPE.itemsize + self.codes.nbytes

    def to_bytes(self) -> dict[str, bytes]:
        """Serialize the block, keyed by the column names of `vector_blocks`."""
        centroid = self.centroid.astype("<f4").tobytes()
        entries = np.rec.fromarrays(list(self.entries.values()), dtype=_ENTRY_DTYPE)
        return {"centre": centroid, "entries": entries.tobytes(), "signs": self.codes.tobytes()}


def find_approximate_neighbors(
    blocks: Sequence[QuantizedBlock], vector: FloatArray, search_filter: SearchFilter, count: int
) -> list[int]:
    """Return the ids of the `count` passages with the highest estimated inner product with `vector`, unordered."""
    if not blocks:
        return []
    steps, planes = _quantize_query(vector)
    max_agreement, row_costs = len(vector) * steps.sum(), 2 * np.repeat(steps, planes.shape[1])
    ids, estimates, threshold = np.empty(0, np.int64), np.empty(0, np.float32), -np.inf
    for block in blocks:
        selection = slice(None) if search_filter == NO_FILTER else _filter_entries(search_filter, block.entries)
        if not len(block_ids := block.entries["passage"][selection]):
            continue
        differing = np.bitwise_count(block.codes[:, selection] ^ planes).reshape(-1, len(block_ids))
        agreement = max_agreement - row_costs @ differing.astype(np.float32)
        estimated = block.centroid @ vector + block.entries["scale"][selection] * agreement
        (above_threshold,) = (estimated > threshold).nonzero()
        ids, estimates = (
            np.concatenate((ids, block_ids[above_threshold])),
            np.concatenate((estimates, estimated[above_threshold])),
        )
        if len(ids) > 2 * count:
            ids, estimates = _select_top_k(ids, estimates, count)
            threshold = float(estimates.min())
    return list(_select_top_k(ids, estimates, count)[0].tolist())


def _select_top_k(ids: NDArray[np.int64], estimates: FloatArray, count: int) -> tuple[NDArray[np.int64], FloatArray]:
    """Return the `count` ids with the highest `estimates`, and those estimates, unordered."""
    top_indices = np.argpartition(estimates, -count)[-count:] if len(ids) > count else slice(None)
    return ids[top_indices], estimates[top_indices]


def _split_columns(entries: NDArray[np.void]) -> EntryColumns:
    """Return a contiguous array for each field of the structured array `entries`."""
    return {field: entries[field].copy() for field in _ENTRY_DTYPE.names or ()}


def _quantize_query(vector: FloatArray) -> tuple[FloatArray, BitArray]:
    """Approximate `vector` as a sum of scaled sign vectors, each quantizing the residual of those before it.

    Return the scales and the packed sign bits.
    """
    steps, signs, residual = [], [], vector
    for _ in range(_QUERY_BITS):
        steps.append(np.abs(residual).mean())
        signs.append(residual > 0)
        residual = residual - np.where(signs[-1], steps[-1], -steps[-1])
    return np.array(steps, np.float32), np.ascontiguousarray(_pack_bits(np.array(signs)).T)[:, :, None]


def _pack_bits(signs: NDArray[np.bool_]) -> BitArray:
    """Pack each row of `signs` into 64-bit words, and return them with one column per input row."""
    padded = np.pad(signs, ((0, 0), (0, -signs.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1).view(np.uint64).T)


def _filter_entries(search_filter: SearchFilter, entries: EntryColumns) -> NDArray[np.intp]:
    """Return the indices of the `entries` that match the filter's senders, topics and period.

    Subjects are not checked: they change independently of passages, so blocks do not store them.
    """
    mask = np.ones(len(entries["passage"]), bool)
    for field, allowed in (("sender", search_filter.senders), ("topic", search_filter.topics)):
        if allowed is not None:
            mask &= np.equal.outer(list(allowed), entries[field]).any(axis=0)
    if search_filter.since:
        mask &= entries["sent_at"] >= search_filter.since.timestamp()
    if search_filter.until:
        mask &= entries["sent_at"] < search_filter.until.timestamp()
    return np.flatnonzero(mask)
