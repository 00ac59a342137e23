"""Immutable retrieval results, and the pure functions that merge and sort them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from backscroll.core.models.records import Chat, PassageId
from backscroll.retrieval.filters import ChatFilters
from backscroll.retrieval.query import QueryRole
from backscroll.retrieval.ranking.signals import EncodedQuery, FloatArray, score_passages
from backscroll.storage.search.queries import ChatVectors, PassageEdge, StoredPassage

REGULAR_MEMBER_MESSAGES = 300
"""The cap on a sender's message count: all members above it count as equally regular."""
_SOFT_FILTER_BONUS = 0.25


@dataclass(frozen=True, slots=True)
class CandidateSet:
    """The passages that one or more queries retrieved from one chat."""

    chat: Chat
    filters: ChatFilters
    queries: tuple[EncodedQuery, ...]
    passage_count: int
    """The number of passages in the chat."""
    vectors: ChatVectors | None
    """None if dense search did not run."""
    passages: frozendict[PassageId, StoredPassage]
    edges: frozenset[PassageEdge] = frozenset()
    """The reply links between `passages`. Empty before `expand_threads`."""
    message_counts: frozendict[int, int] = frozendict()
    """The message count of each sender, capped at REGULAR_MEMBER_MESSAGES. Empty before `expand_threads`."""

    @property
    def centroid(self) -> FloatArray | None:
        """The centroid of the chat's embeddings, or None if dense search did not run."""
        return self.vectors.centroid if self.vectors else None

    @property
    def question_text(self) -> str:
        """The text of the first query whose role is QUESTION. Raises ValueError if there is none."""
        for query in self.queries:
            if query.role is QueryRole.QUESTION:
                return query.text
        raise ValueError("queries must include one with the role QUESTION")


type Candidates = Mapping[Chat, CandidateSet]
"""The result of one search, or of several merged ones."""


def merge_candidates(*results: Candidates) -> Candidates:
    """Return the union of `results`: for each chat, all their queries and each passage once.

    The earliest result's filters apply, so that a later search cannot change what the question asks for.
    """
    merged: dict[Chat, CandidateSet] = {}
    for result in results:
        for chat, candidate_set in result.items():
            merged[chat] = _merge_candidate_sets(merged[chat], candidate_set) if chat in merged else candidate_set
    return frozendict(merged)


def sort_by_hybrid_score(candidate_set: CandidateSet) -> list[StoredPassage]:
    """Return the passages by descending mean hybrid score, with a bonus for each matching soft filter."""
    if not (passages := sorted(candidate_set.passages.values(), key=lambda passage: passage.id)):
        return []
    matches = score_passages(candidate_set.queries, passages, candidate_set.centroid)
    scores = np.mean([match.hybrid_score for match in matches], axis=0)
    for search_filter in candidate_set.filters.soft.search_filters:
        scores += _SOFT_FILTER_BONUS * np.array([search_filter.matches_passage(passage) for passage in passages])
    return [passages[index] for index in np.argsort(-scores, kind="stable")]


def _merge_candidate_sets(earlier: CandidateSet, later: CandidateSet) -> CandidateSet:
    """Return the union of two candidate sets of one chat. A query that both have is kept once."""
    searched = {(query.text, query.role) for query in earlier.queries}
    return replace(
        earlier,
        queries=earlier.queries + tuple(query for query in later.queries if (query.text, query.role) not in searched),
        passage_count=later.passage_count,
        vectors=earlier.vectors or later.vectors,
        passages=earlier.passages | later.passages,
        edges=earlier.edges | later.edges,
        message_counts=earlier.message_counts | later.message_counts,
    )
