"""Extracts the ranking features of each passage in a candidate set."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backscroll.core.models.records import ChatKey, Origin
from backscroll.core.text.dialogue_acts import is_joking, is_likely_question, is_question_only
from backscroll.core.text.stop_words import STOP_WORDS
from backscroll.core.text.terms import get_term_ids
from backscroll.core.text.tokenization import tokenize_text
from backscroll.core.vectors import l2_normalize
from backscroll.retrieval.candidates import REGULAR_MEMBER_MESSAGES, CandidateSet
from backscroll.retrieval.query import QueryRole
from backscroll.retrieval.ranking.propagation import ReplyGraph
from backscroll.retrieval.ranking.signals import (
    EncodedQuery,
    FloatArray,
    MatchScores,
    normalize_scores,
    score_passages,
)
from backscroll.storage.search.filters import SearchFilter
from backscroll.storage.search.queries import StoredPassage

FeatureColumns = dict[str, FloatArray]

LIKELY_LINK_THRESHOLD = 0.5
_TOP_MATCH_COUNT = 20
_NEIGHBOR_COUNT = 4
_LARGE_CHAT_PASSAGES = 10_000
_MAX_PARENT_GAP_SECONDS = 7_200
# Cosine similarities of centered vectors. No unanswerable question exceeded the first value with any passage.
_NEAR_VERBATIM_THRESHOLD = 0.65
_FULL_OVERLAP_SIMILARITY = 0.8
_MAX_NEIGHBOR_GAP_SECONDS = 1_200


@dataclass(frozen=True, slots=True)
class ParentContext:
    """The possible parent of a passage that is most relevant to the question, with the link's probability."""

    parent: StoredPassage | None = None
    probability: float = 0.0


class _QueryMatch(NamedTuple):
    """A query with the scores and match features of the passages against it."""

    query: EncodedQuery
    scores: MatchScores
    features: FeatureColumns


def extract_features(
    candidate_set: CandidateSet, passages: Sequence[StoredPassage]
) -> tuple[FeatureColumns, list[ParentContext]]:
    """Return one array per ranking feature, and the parent context of each of `passages`."""
    graph = ReplyGraph.from_edges(candidate_set.edges, passages)
    matches = score_passages(candidate_set.queries, passages, candidate_set.centroid)
    hybrid_score = _average_arrays(scores.hybrid_score for scores in matches)
    is_question = _to_float_array(
        [passage.is_chat_message and is_likely_question(passage.text) for passage in passages]
    )
    query_matches = [
        _QueryMatch(query, scores, _extract_match_features(passages, graph, query, scores))
        for query, scores in zip(candidate_set.queries, matches, strict=True)
    ]
    questions = [match for match in query_matches if match.query.role is QueryRole.QUESTION]
    hypothetical_answers = [match for match in query_matches if match.query.role is QueryRole.HYPOTHETICAL_ANSWER]

    features = _average_features(query_matches)
    question_features = _average_features(questions)
    # The names in a hypothetical answer are guesses.
    features["lacks_a_name"] = question_features["lacks_a_name"]
    features |= _extract_hypothetical_features(graph, questions, hypothetical_answers)
    features |= _extract_thread_features(passages, graph, hybrid_score, is_question)
    features["near_verbatim"] = np.max(
        [_score_near_verbatim(match.query, graph, match.scores) for match in questions], axis=0
    )
    # In a small chat, a lexical match is less likely to be a coincidence.
    small_chat_factor = min(max(math.log10(_LARGE_CHAT_PASSAGES / max(candidate_set.passage_count, 1)) / 3, 0), 1)
    features["words_in_a_small_chat"] = (1 - question_features["lacks_words"]) * small_chat_factor
    question_terms = {term for match in questions for term in match.query.idf_by_term}
    features["heading_named"] = _to_float_array(
        [_score_heading_match(candidate_set.chat.key, question_terms, passage) for passage in passages]
    )
    features |= _extract_quality_features(candidate_set, passages, is_question)
    features |= _extract_filter_features(candidate_set, passages, hybrid_score)
    contexts, features["hangs_on_a_guess"] = _select_parent_contexts(passages, graph, hybrid_score, is_question)
    return features, contexts


def _average_features(matches: Sequence[_QueryMatch]) -> FeatureColumns:
    """Return the mean of each match feature over the non-empty `matches`."""
    return {name: _average_arrays(match.features[name] for match in matches) for name in matches[0].features}


def _extract_hypothetical_features(
    graph: ReplyGraph, questions: Sequence[_QueryMatch], hypothetical_answers: Sequence[_QueryMatch]
) -> FeatureColumns:
    """Return how much better each passage, and its parent, matches `hypothetical_answers` than `questions`.

    An answer resembles a hypothetical answer, and its parent resembles the question. Without one, both are zero.
    """
    question_score = _average_arrays(match.scores.hybrid_score for match in questions)
    gain = _average_arrays(match.scores.hybrid_score for match in hypothetical_answers or questions) - question_score
    # Propagation takes a maximum with zero, so the gain is shifted to be positive.
    parent_gain = graph.propagate_down(gain + 2) - graph.propagate_down(np.full_like(gain, 2))
    return {"like_hypothetical": gain, "parent_like_hypothetical": parent_gain}


def _extract_match_features(
    passages: Sequence[StoredPassage], graph: ReplyGraph, query: EncodedQuery, scores: MatchScores
) -> FeatureColumns:
    """Return lexical and dense match features for each passage alone, with its parent, thread and neighbors."""
    is_evidence = np.array([passage.is_evidence for passage in passages])
    edge_weights = np.sqrt(graph.probability)
    with_parent = np.maximum(scores.term_scores, graph.propagate_down(scores.term_scores, edge_weights))
    ancestors = graph.propagate_down(graph.propagate_down(with_parent, edge_weights), edge_weights)
    with_thread = np.maximum.reduce([with_parent, ancestors, graph.propagate_up(scores.term_scores)])
    with_neighbors = np.maximum(with_thread, _merge_neighbor_scores(passages, scores.term_scores))
    idf_shares = _to_float_array([*query.idf_by_term.values()]) / max(sum(query.idf_by_term.values()), 1e-6)
    is_name = _to_float_array([word.is_name for word in query.words])
    thread_dense = thread_lexical = normalize_scores(with_thread.sum(axis=1), is_evidence)
    if query.vector is not None:
        thread_vectors = graph.sum_thread_vectors(scores.unit_vectors)
        thread_dense = np.where(
            scores.has_vector,
            normalize_scores(l2_normalize(thread_vectors) @ query.vector, is_evidence),
            thread_lexical,
        )
    return {
        "words": scores.lexical_score,
        "meaning": scores.dense_score,
        "meaning_or_parent's": np.maximum(scores.dense_score**2, graph.propagate_down(scores.dense_score**2)),
        "coverage_with_parent": (with_parent > 0) @ idf_shares,
        "thread_words": thread_lexical,
        "thread_meaning": thread_dense**2,
        "coverage_around": (with_neighbors > 0) @ idf_shares,
        "lacks_words": _weigh_missing_words(query, with_thread).sum(axis=1)
        / max(sum(word.normalized_idf for word in query.words), 1e-6),
        "lacks_a_name": (_weigh_missing_words(query, with_neighbors) * is_name).max(axis=1, initial=0),
    }


def _weigh_missing_words(query: EncodedQuery, term_scores: FloatArray) -> FloatArray:
    """Return a (passage, query word) matrix of each word's normalized IDF times the share of its terms missing."""
    column_by_term = {term: index for index, term in enumerate(query.idf_by_term)}
    missing = np.zeros((len(term_scores), len(query.words)), np.float32)
    for index, word in enumerate(query.words):
        present_count = (term_scores[:, [column_by_term[term] for term in word.terms]] > 0).sum(axis=1)
        missing[:, index] = word.normalized_idf * (1 - present_count / max(len(word.terms), 2))
    return missing


def _merge_neighbor_scores(passages: Sequence[StoredPassage], term_scores: FloatArray) -> FloatArray:
    """Return `term_scores` with each row raised to the maximum over the candidates adjacent in time.

    This covers replies that thread linking missed.
    """
    timestamps = np.array([passage.sent_at.timestamp() if passage.is_chat_message else np.nan for passage in passages])
    order = np.argsort(timestamps, kind="stable")
    merged = term_scores.copy()
    for offset in range(1, _NEIGHBOR_COUNT + 1):
        earlier, later = order[:-offset], order[offset:]
        is_close = (timestamps[later] - timestamps[earlier] < _MAX_NEIGHBOR_GAP_SECONDS)[:, None]
        merged[later] = np.maximum(merged[later], term_scores[earlier] * is_close)
        merged[earlier] = np.maximum(merged[earlier], term_scores[later] * is_close)
    return merged


def _score_near_verbatim(query: EncodedQuery, graph: ReplyGraph, scores: MatchScores) -> FloatArray:
    """Return how closely each passage, or its parent, repeats `query`.

    The reranker underrates a terse reply ("Copper tape") even to an identical question.
    """
    missing_share = _weigh_missing_words(query, scores.term_scores).sum(axis=1) / max(
        sum(word.normalized_idf for word in query.words), 1e-6
    )
    similarity = (1 - missing_share) * _FULL_OVERLAP_SIMILARITY * (len(query.words) > 1)
    if query.vector is not None:
        similarity = np.where(scores.has_vector, scores.unit_vectors @ l2_normalize(query.vector[None])[0], similarity)
    excess: FloatArray = np.maximum(similarity - _NEAR_VERBATIM_THRESHOLD, 0)
    return np.maximum(excess, graph.propagate_down(excess, graph.probability**2))


def _score_heading_match(chat_key: ChatKey, question_terms: Container[int], passage: StoredPassage) -> float:
    """Return the fraction of the content words in the section heading of `passage` that are `question_terms`."""
    _, has_heading, heading = (passage.label or "").rpartition(" › ")
    content_words = [word for word in tokenize_text(heading) if word not in STOP_WORDS] if has_heading else []
    matched_count = sum(get_term_ids(chat_key, word)[0] in question_terms for word in content_words)
    return matched_count / max(len(content_words), 1)


def _extract_thread_features(
    passages: Sequence[StoredPassage], graph: ReplyGraph, hybrid_score: FloatArray, is_question: FloatArray
) -> FeatureColumns:
    """Return features for how well each passage's parent question, ancestors and replies match the query."""
    strength = hybrid_score**2
    senders = np.array([passage.sender_id or 0 for passage in passages])
    is_different_sender = senders[graph.child] != senders[graph.parent]
    grandparent = graph.propagate_down(graph.propagate_down(strength))
    return {
        "answers_matching_question": graph.propagate_down(
            strength * is_question, np.sqrt(graph.probability) * is_different_sender
        ),
        "further_down_the_thread": np.maximum(grandparent, graph.propagate_down(grandparent)),
        "reply_matches": graph.propagate_up(strength),
    }


def _extract_quality_features(
    candidate_set: CandidateSet, passages: Sequence[StoredPassage], is_question: FloatArray
) -> FeatureColumns:
    """Return the query-independent features of each passage: dialogue act, reactions, author and origin."""
    # Notes and documents have no sender; they count as written by a regular member.
    message_counts = [
        candidate_set.message_counts.get(passage.sender_id or 0, 1) if passage.message_ids else REGULAR_MEMBER_MESSAGES
        for passage in passages
    ]
    return {
        "asks": is_question,
        "only_asks": _to_float_array(
            [passage.is_chat_message and is_question_only(passage.text) for passage in passages]
        ),
        "several_messages": np.log(_to_float_array([len(passage.message_ids) or 1 for passage in passages])),
        "has_link": _to_float_array(["://" in passage.text for passage in passages]),
        "jokes": _to_float_array([is_joking(passage.text) for passage in passages]),
        "thanked": _to_float_array([min(passage.thanks_score, 1) for passage in passages]),
        "reactions": np.log1p(_to_float_array([min(passage.reactions, 20) for passage in passages])),
        "pinned": _to_float_array([passage.pinned for passage in passages]),
        "by_admin": _to_float_array([passage.by_admin for passage in passages]),
        "by_regular": np.log(np.maximum(_to_float_array(message_counts), 1) / REGULAR_MEMBER_MESSAGES) / 5,
        "is_note": _to_float_array([passage.origin == Origin.NOTE for passage in passages]),
        "is_document": _to_float_array([passage.origin == Origin.DOCUMENT for passage in passages]),
    }


def _extract_filter_features(
    candidate_set: CandidateSet, passages: Sequence[StoredPassage], hybrid_score: FloatArray
) -> FeatureColumns:
    """Return features for soft filter matches, for the subject shared with the top matches, and for recency."""

    def match_filter(search_filter: SearchFilter | None) -> FloatArray:
        return _to_float_array([bool(search_filter and search_filter.matches_passage(passage)) for passage in passages])

    soft_filters = candidate_set.filters.soft
    top_indices = np.argsort(-hybrid_score, kind="stable")[:_TOP_MATCH_COUNT]
    subjects = np.array([-1 if passage.subject is None else passage.subject for passage in passages])
    timestamps = np.array([passage.sent_at.timestamp() for passage in passages])
    # Recency is relative to the top matches, so an old answer that nothing supersedes is not penalized.
    match_weights = hybrid_score[top_indices] ** 4
    recency = _to_float_array((timestamps[:, None] >= timestamps[top_indices]) @ match_weights) / max(
        float(match_weights.sum()), 1e-6
    )
    return {
        "by_person": match_filter(SearchFilter(senders=soft_filters.sender_ids)) * soft_filters.sender_probability,
        "in_period": match_filter(soft_filters.period),
        "around_period": match_filter(soft_filters.padded_period),
        "in_topic": match_filter(SearchFilter(topics=soft_filters.topics)),
        "shared_subject": _to_float_array((subjects[:, None] == subjects[top_indices]).mean(axis=1) * (subjects >= 0)),
        "recent": recency,
        "recent_if_wanted": recency * soft_filters.prefers_recent,
    }


def _select_parent_contexts(
    passages: Sequence[StoredPassage], graph: ReplyGraph, hybrid_score: FloatArray, is_question: FloatArray
) -> tuple[list[ParentContext], FloatArray]:
    """Return each passage's best parent context, and how much of its match depends on an uncertain link."""
    edge_order = np.argsort(np.sqrt(graph.probability) * (hybrid_score[graph.parent] + 0.3), kind="stable")
    contexts, link_uncertainty = [ParentContext()] * len(passages), np.zeros_like(hybrid_score)
    for child, parent, probability in zip(
        graph.child[edge_order], graph.parent[edge_order], graph.probability[edge_order], strict=True
    ):
        # A parent that is unlikely, or a statement from hours before, would only distract the reranker.
        gap_seconds = (passages[child].sent_at - passages[parent].sent_at).total_seconds()
        is_likely = probability == 1 or (
            probability >= LIKELY_LINK_THRESHOLD and (is_question[parent] or gap_seconds < _MAX_PARENT_GAP_SECONDS)
        )
        is_informative = is_likely or hybrid_score[parent] > hybrid_score[child]
        contexts[child] = ParentContext(passages[parent], float(probability)) if is_informative else ParentContext()
        link_uncertainty[child] = (1 - probability) * max(hybrid_score[parent] - hybrid_score[child], 0)
    return contexts, link_uncertainty


def _average_arrays(arrays: Iterable[FloatArray]) -> FloatArray:
    """Return the element-wise mean of `arrays`."""
    mean: FloatArray = np.mean(list(arrays), axis=0)
    return mean


def _to_float_array(values: object) -> FloatArray:
    """Return `values` as a float32 array."""
    return np.array(values, np.float32)
