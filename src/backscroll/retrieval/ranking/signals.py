"""Lexical (BM25), dense and hybrid match scores, normalized so that the top few passages score about 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backscroll.core.vectors import l2_normalize
from backscroll.retrieval.query import QueryRole
from backscroll.storage.db.codecs import extract_term_weights
from backscroll.storage.search.queries import StoredPassage

FloatArray = NDArray[np.float32]
_NORMALIZATION_TOP_K = 5
_MAX_SCORE = 1.5


@dataclass(frozen=True, slots=True)
class QueryWord:
    """A query word with its index statistics."""

    terms: Sequence[int]
    """The word's terms that occur in the chat's index."""
    normalized_idf: float
    """From 0 (in every passage) to 1 (in none)."""
    is_name: bool
    """Names have no synonyms or translations, so a passage without the name is probably irrelevant."""


@dataclass(frozen=True, slots=True)
class EncodedQuery:
    """A query text encoded for lexical and dense matching in one chat."""

    text: str
    role: QueryRole
    idf_by_term: Mapping[int, float]
    """The IDF of each query term that occurs in the chat's index."""
    words: Sequence[QueryWord]
    vector: FloatArray | None = None
    """The query embedding minus the chat's centroid."""


@dataclass(frozen=True, slots=True)
class MatchScores:
    """The scores of a list of passages against one query."""

    term_scores: FloatArray
    """A (passage, term) matrix whose row sums are the BM25 scores."""
    lexical_score: FloatArray
    dense_score: FloatArray
    has_vector: NDArray[np.bool_]
    unit_vectors: FloatArray
    """Centered, L2-normalized passage vectors. Zero for a passage without a vector."""

    @property
    def hybrid_score(self) -> FloatArray:
        """The mean of the lexical and dense scores."""
        return (self.lexical_score + self.dense_score) / 2


def score_passages(
    queries: Sequence[EncodedQuery], passages: Sequence[StoredPassage], centroid: FloatArray | None
) -> list[MatchScores]:
    """Return the match scores of `passages` for each of `queries`."""
    unit_vectors = np.zeros((len(passages), 0), np.float32)
    if centroid is not None:
        vectors = np.array([centroid if passage.vector is None else passage.vector for passage in passages], np.float32)
        unit_vectors = l2_normalize(vectors - centroid)
    return [_score_query(query, passages, unit_vectors) for query in queries]


def _score_query(query: EncodedQuery, passages: Sequence[StoredPassage], unit_vectors: FloatArray) -> MatchScores:
    """Return the scores of `passages` for `query`. Without a vector, the dense score equals the lexical score."""
    idfs = np.array([*query.idf_by_term.values()], np.float32)
    term_scores = extract_term_weights([*query.idf_by_term], [passage.weights for passage in passages]) * idfs
    is_evidence = np.array([passage.is_evidence for passage in passages])
    lexical_score = normalize_scores(term_scores.sum(axis=1), is_evidence)
    if query.vector is None:
        return MatchScores(term_scores, lexical_score, lexical_score, np.zeros(len(passages), bool), unit_vectors)
    has_vector = np.array([passage.vector is not None for passage in passages])
    dense_score = normalize_scores(unit_vectors @ query.vector, is_evidence)
    # A passage pending embedding uses its lexical score, so it is not penalized.
    return MatchScores(
        term_scores, lexical_score, np.where(has_vector, dense_score, lexical_score), has_vector, unit_vectors
    )


def normalize_scores(scores: FloatArray, is_evidence: NDArray[np.bool_]) -> FloatArray:
    """Return `scores` divided by the mean of the top evidence scores and clipped to [0, `_MAX_SCORE`].

    Only evidence counts, so that the stored question itself does not set the scale.
    """
    top_scores = np.sort(scores[is_evidence])[-_NORMALIZATION_TOP_K:]
    # In a small chat few passages may match at all; the low mean must not inflate the top score.
    scale = max(float(top_scores.mean()), float(top_scores[-1]) / _MAX_SCORE) if len(top_scores) else 0.0
    return np.clip(scores / scale, 0, _MAX_SCORE) if scale > 0 else np.zeros_like(scores)
