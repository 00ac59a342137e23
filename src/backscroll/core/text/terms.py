"""Sparse text vectors: hashed terms with BM25 weights."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from backscroll.core.memoization import cache_by_word
from backscroll.core.models.records import ChatKey
from backscroll.core.text.tokenization import get_index_terms, tokenize_text

TERM_DIMENSIONS = 1_000_000_000
"""The maximum number of dimensions of a pgvector sparsevec."""
ALL_PASSAGES_TERM = -1
"""A pseudo-term counted for every passage, so that its document frequency is the chat's passage count."""

_BM25_K1 = 1.2
_BM25_B = 0.4
# A constant, not a corpus statistic, because a passage's weights must not depend on the rest of its chat.
_AVERAGE_LENGTH = 24


@dataclass(frozen=True, slots=True)
class TermWeights:
    """The sparse vectors of several texts, in CSR layout. Each text's terms are distinct and sorted."""

    terms: NDArray[np.int64]
    weights: NDArray[np.float64]
    offsets: list[int]
    """The start index of each text, followed by the end index of the last."""

    def __iter__(self) -> Iterator[dict[int, float]]:
        for start, end in pairwise(self.offsets):
            yield dict(zip(self.terms[start:end].tolist(), self.weights[start:end].tolist(), strict=True))


def get_term_ids(chat_key: ChatKey, word: str) -> list[int]:
    """Return the chat-specific ids of the index terms of `word`, its stem first."""
    return [_salt_hashes(chat_key, term_hash) for term_hash in memoryview(hash_index_terms(word)).cast("I")]


def compute_term_weights(chat_key: ChatKey, texts: Sequence[str]) -> TermWeights:
    """Return the BM25 term-frequency weights of `texts`. The IDF factor is applied on the query side."""
    packed = [b"".join(map(hash_index_terms, tokenize_text(text))) for text in texts]
    lengths = np.array([len(hashes) // 4 for hashes in packed], np.int64)
    term_ids = _salt_hashes(chat_key, np.frombuffer(b"".join(packed), np.uint32).astype(np.int64))
    text_term_keys, counts = np.unique(
        np.repeat(np.arange(len(texts)) * TERM_DIMENSIONS, lengths) + term_ids, return_counts=True
    )
    text_indices, terms = np.divmod(text_term_keys, TERM_DIMENSIONS)
    length_norm = _BM25_K1 * (1 - _BM25_B + _BM25_B * lengths / 2 / _AVERAGE_LENGTH)
    weights = counts * (_BM25_K1 + 1) / (counts + length_norm[text_indices])
    return TermWeights(terms, weights, np.searchsorted(text_indices, np.arange(len(texts) + 1)).tolist())


def hash_text(text: str) -> int:
    """Return a stable signed 64-bit BLAKE2b hash of `text`."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def _salt_hashes[Hashes: (int, NDArray[np.int64])](chat_key: ChatKey, hashes: Hashes) -> Hashes:
    """Map term hashes to chat-specific term ids, so that a small chat never scans a large chat's postings."""
    return (hashes + chat_key * 2_654_435_761 % TERM_DIMENSIONS) % TERM_DIMENSIONS


@cache_by_word
def hash_index_terms(word: str) -> bytes:
    """Return the 4-byte CRC32 of each index term of `word`, stem first; packed, so that joining them is cheap."""
    return array("I", [crc32(term.encode()) for term in get_index_terms(word)]).tobytes()
