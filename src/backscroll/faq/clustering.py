"""Clusters a chat's questions to find those that are asked repeatedly."""

from collections.abc import Sequence

import numpy as np

from backscroll.core.text.dialogue_acts import is_likely_question
from backscroll.core.text.stop_words import STOP_WORDS
from backscroll.core.text.tokenization import is_unspaced_script, tokenize_text
from backscroll.core.vectors import l2_normalize
from backscroll.retrieval.ranking.signals import FloatArray
from backscroll.storage.search.trends import MemberQuestion

_SIMILARITY_THRESHOLD = 0.67
_MIN_CONTENT_WORDS = 2


def cluster_repeated_questions(
    questions: Sequence[MemberQuestion], centroid: FloatArray | None, max_clusters: int
) -> list[list[MemberQuestion]]:
    """Return up to `max_clusters` clusters of similar questions from several senders, largest first.

    A cluster has one question per sender and starts with the most typical one.
    """
    candidates = [question for question in questions if _is_standalone_question(question.text)]
    if not candidates or centroid is None:
        return []
    vectors = l2_normalize(np.array([question.vector for question in candidates], dtype=np.float32) - centroid)
    is_similar = vectors @ vectors.T >= _SIMILARITY_THRESHOLD
    is_unassigned, clusters = np.ones(len(candidates), dtype=bool), []
    for leader in np.argsort(-is_similar.sum(axis=1), kind="stable"):
        if is_unassigned[leader]:
            members = np.flatnonzero(is_similar[leader] & is_unassigned)
            is_unassigned[members] = False
            by_sender = {candidates[leader].sender_id: candidates[leader]}
            for member in members:
                by_sender.setdefault(candidates[member].sender_id, candidates[member])
            clusters.append(list(by_sender.values()))
    return sorted((cluster for cluster in clusters if len(cluster) > 1), key=len, reverse=True)[:max_clusters]


def _is_standalone_question(text: str) -> bool:
    """Return whether `text` is a question with enough content words, unlike "why?" or "any news?"."""
    content_words = [word for word in tokenize_text(text) if word not in STOP_WORDS and len(word) > 2]
    return is_likely_question(text) and (
        len(content_words) >= _MIN_CONTENT_WORDS or any(map(is_unspaced_script, content_words))
    )
