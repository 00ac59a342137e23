"""Estimates the probability that a candidate answers the question.

Ranking is relative, so some candidate always comes first. Confidence uses absolute features instead.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from backscroll.retrieval.ranking.features import LIKELY_LINK_THRESHOLD
from backscroll.retrieval.ranking.ranker import FeatureWeights, PassageCandidate, compute_weighted_sum

ANSWER_THRESHOLD = 0.5
"""The minimum confidence at which a source is presented as an answer."""
RELATED_THRESHOLD = 0.3
"""The minimum confidence at which a source is shown as the closest match."""

_SCORE_MARGIN = 1.5
_TOP_CANDIDATE_COUNT = 10
_MAX_QUESTION_LENGTH = 300
_MAX_LINK_UNCERTAINTY = 0.3


def assign_confidence(ranked: Sequence[PassageCandidate], weights: FeatureWeights) -> list[PassageCandidate]:
    """Return copies of `ranked` with `confidence` set by a logistic model, decayed by the gap to the top score."""

    def compute_confidence(candidate: PassageCandidate, confidence_features: Mapping[str, float]) -> float:
        score_gap = max(0.0, ranked[0].score - candidate.score - _SCORE_MARGIN)
        return math.exp(-score_gap / 4) / (1 + math.exp(-compute_weighted_sum(confidence_features, weights)))

    return [
        replace(candidate, confidence=compute_confidence(candidate, features))
        for candidate, features in zip(ranked, extract_confidence_features(ranked), strict=True)
    ]


def extract_confidence_features(ranked: Sequence[PassageCandidate]) -> list[dict[str, float]]:
    """Return each candidate's ranking features plus those that only the confidence model uses."""
    answered_ids = {
        candidate.context.parent.id
        for candidate in ranked
        if candidate.context.parent
        and candidate.context.probability >= LIKELY_LINK_THRESHOLD
        and not candidate.features["only_asks"]
    }

    def is_unanswered_question(candidate: PassageCandidate) -> bool:
        """Return whether `candidate` is a question with no likely parent or answer.

        Long texts and texts with a link are excluded: announcements contain rhetorical questions.
        """
        is_question = (
            candidate.features["asks"]
            and not candidate.features["has_link"]
            and len(candidate.passage.text) < _MAX_QUESTION_LENGTH
        )
        return (
            bool(is_question)
            and candidate.context.probability < LIKELY_LINK_THRESHOLD
            and candidate.passage.id not in answered_ids
        )

    # Unanswered copies of the question must not raise the confidence of unrelated messages near them.
    top_relevances = [
        candidate.features.get("relevance", 0.0)
        for candidate in ranked[:_TOP_CANDIDATE_COUNT]
        if candidate.features["hangs_on_a_guess"] < _MAX_LINK_UNCERTAINTY
        and not is_unanswered_question(candidate)
        and (candidate.passage.id in answered_ids or not candidate.features["only_asks"])
    ]
    return [
        {
            **candidate.features,
            "constant": 1.0,
            "open_question": float(is_unanswered_question(candidate)),
            # A message can answer "What did Ana say on Monday?" by matching only the person and the period.
            "in_focus": max(candidate.features["by_person"], candidate.features["in_period"]),
            "best_relevance": max([candidate.features.get("relevance", 0.0), *top_relevances]),
        }
        for candidate in ranked
    ]
