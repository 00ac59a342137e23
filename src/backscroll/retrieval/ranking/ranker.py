"""Ranks candidates with a linear model: once to select the reranker's input, and again with its scores."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from backscroll.core.models.records import Chat
from backscroll.core.text.dialogue_acts import is_thanks
from backscroll.retrieval.candidates import CandidateSet
from backscroll.retrieval.ranking.features import ParentContext, extract_features
from backscroll.retrieval.ranking.spam import is_spam
from backscroll.storage.search.queries import StoredPassage

WEIGHTS_FILE = Path(__file__).with_name("ranking_weights.json")
"""Written by benchmarks/fit_ranking.py."""
FeatureWeights = Mapping[str, float]

_MAX_TEXT_LENGTH = 500
_MAX_PARENT_LENGTH = 300
_MIN_DUPLICATE_LENGTH = 40
_RELEVANCE_SCALE = 5
# Each message costs the reader time, so a multi-message passage needs a proportionally higher score.
_MESSAGE_COUNT_PENALTY = 0.7


@dataclass(frozen=True, slots=True)
class PassageCandidate:
    """A retrieved passage with its parent context, ranking features, score and confidence."""

    chat: Chat
    passage: StoredPassage
    context: ParentContext
    features: Mapping[str, float]
    score: float = 0.0
    confidence: float = 0.0

    @property
    def reranker_text(self) -> str:
        """The truncated parent text, the author if the question names them, and the passage text."""
        passage, parent = self.passage, self.context.parent
        parent_text = f"{parent.text[:_MAX_PARENT_LENGTH]}\n" if parent else ""
        author = f"{passage.author}: " if self.features["by_person"] else ""
        return parent_text + author + (passage.text[:_MAX_TEXT_LENGTH] if passage.is_chat_message else passage.text)

    @property
    def is_duplicate(self) -> bool:
        """Whether the text occurs more than once. Short texts are exempt: two "no" replies are not duplicates."""
        passage = self.passage
        return passage.is_chat_message and passage.duplicate_count > 1 and len(passage.text) >= _MIN_DUPLICATE_LENGTH


@cache
def load_ranking_weights() -> Mapping[str, FeatureWeights]:
    """Return the fitted feature weights by ranking stage, cached."""
    weights: Mapping[str, FeatureWeights] = json.loads(WEIGHTS_FILE.read_bytes())
    return weights


def build_passage_candidates(candidate_set: CandidateSet) -> list[PassageCandidate]:
    """Return an unscored candidate for each evidence passage that matches the strict filter and is not spam."""
    if not (passages := sorted(candidate_set.passages.values(), key=lambda passage: -passage.id)):
        return []
    features, contexts = extract_features(candidate_set, passages)
    rows = zip(*(values.tolist() for values in features.values()), strict=True)
    candidates = [
        PassageCandidate(candidate_set.chat, passage, context, dict(zip(features, row, strict=True)))
        for passage, context, row in zip(passages, contexts, rows, strict=True)
        if passage.is_evidence and candidate_set.filters.strict.matches_passage(passage)
    ]
    spam_ids = {
        passage.id
        for passage in passages
        if is_spam(passage, candidate_set.message_counts.get(passage.sender_id or 0, 0))
    }
    return exclude_spam(candidates, lambda _, passage: passage.id in spam_ids)


def exclude_spam(
    candidates: Sequence[PassageCandidate], is_spam: Callable[[Chat, StoredPassage], bool]
) -> list[PassageCandidate]:
    """Return `candidates` without spam and thanks for it. Other replies to spam stay, without their context."""
    remaining = []
    for candidate in candidates:
        if is_spam(candidate.chat, candidate.passage):
            continue
        if not ((parent := candidate.context.parent) and is_spam(candidate.chat, parent)):
            remaining.append(candidate)
        elif not is_thanks(candidate.passage.text):
            remaining.append(replace(candidate, context=ParentContext()))
    return remaining


def select_shortlist(
    candidates: Sequence[PassageCandidate], weights: FeatureWeights, max_count: int
) -> list[PassageCandidate]:
    """Return the top `max_count` candidates under `weights`, with only the best copy of a duplicated text."""
    selected: list[PassageCandidate] = []
    seen_digests: set[int] = set()
    for candidate in rank_by_weights(candidates, weights):
        passage = candidate.passage
        if passage.digest in seen_digests:
            continue
        if candidate.is_duplicate:
            seen_digests.add(passage.digest)
        selected.append(candidate)
        if len(selected) == max_count:
            break
    return selected


def assign_relevance(candidates: Sequence[PassageCandidate], log_odds: Sequence[float]) -> list[PassageCandidate]:
    """Return copies of `candidates` with the reranker's scaled `log_odds` as the "relevance" feature."""
    return [
        replace(candidate, features={**candidate.features, "relevance": relevance / _RELEVANCE_SCALE})
        for candidate, relevance in zip(candidates, log_odds, strict=True)
    ]


def rank_by_weights(candidates: Sequence[PassageCandidate], weights: FeatureWeights) -> list[PassageCandidate]:
    """Return copies of `candidates` scored with `weights`, best first."""

    def compute_score(candidate: PassageCandidate) -> float:
        return (
            compute_weighted_sum(candidate.features, weights)
            - _MESSAGE_COUNT_PENALTY * candidate.features["several_messages"]
        )

    scored = (
        PassageCandidate(unscored.chat, unscored.passage, unscored.context, unscored.features, compute_score(unscored))
        for unscored in candidates
    )
    return sorted(scored, key=lambda candidate: -candidate.score)


def compute_weighted_sum(features: Mapping[str, float], weights: FeatureWeights) -> float:
    """Return the dot product of `features` and `weights`."""
    return sum(weight * features[name] for name, weight in weights.items())
