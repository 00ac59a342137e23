"""Selects the most important threads of a period for a summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

import regex

from backscroll.core.models.senders import MAX_NAME_ONLY_ID
from backscroll.core.text.dialogue_acts import is_likely_question, is_thanks
from backscroll.core.text.filler_words import FILLER_WORDS
from backscroll.core.text.tokenization import get_index_terms, is_unspaced_script, tokenize_text
from backscroll.ingestion.threads.grouping import group_into_threads
from backscroll.storage.search.threads import ThreadPassage

_BOILERPLATE_COPIES = 3
_MIN_CONTENT_WORDS = 3
_SATURATION_WORD_COUNT = 14
_MAX_OPENING_CANDIDATES = 3
_PINNED_BONUS = 8
_MIN_RELATIVE_WEIGHT = 0.15
_NO_SUBJECT_FACTOR = 0.6
_MID_CONVERSATION_FACTOR = 0.7
_DUPLICATE_OVERLAP = 0.7
_LINK = regex.compile(r"https?://|www\.|t\.me/")


@dataclass(frozen=True, slots=True)
class ScoredThread:
    """A thread's opening passage and replies, with its importance weight."""

    opening: ThreadPassage
    replies: Sequence[ThreadPassage]
    """The most informative first."""
    weight: float


def select_main_threads(thread_passages: Sequence[ThreadPassage], max_count: int) -> list[ScoredThread]:
    """Return up to `max_count` threads by descending weight, discounting those similar to a selected one."""
    candidates = [thread for passages in group_into_threads(thread_passages) if (thread := _score_thread(passages))]
    min_weight = _MIN_RELATIVE_WEIGHT * max((thread.weight for thread in candidates), default=0)
    remaining = [(thread.weight, thread) for thread in candidates if thread.weight >= min_weight]
    selected: list[ScoredThread] = []
    while remaining and len(selected) < max_count:
        selected.append(best := max(remaining, key=itemgetter(0))[1])
        remaining = [
            (weight * novelty, thread)
            for weight, thread in remaining
            if thread is not best and (novelty := _compute_novelty(thread.opening, best.opening))
        ]
    return selected


def _score_thread(thread: Sequence[ThreadPassage]) -> ScoredThread | None:
    """Return `thread` with its opening, ordered replies and weight, or None if it has no substantive content."""
    unique_passages = [
        passage
        for passage in thread
        if passage.is_evidence and (passage.duplicate_count < _BOILERPLATE_COPIES or passage.pinned)
    ]
    passages = [passage for passage in unique_passages if not _is_advertisement(passage, unique_passages)]
    if not passages:
        return None
    sender_count = len({passage.sender_id or passage.author for passage in passages})
    pinned = [passage for passage in passages if passage.pinned]
    reactions = sum(passage.reactions for passage in passages)
    if sender_count == 1 and not (pinned or reactions or any(map(_is_substantive, passages))):
        return None
    opening = pinned[0] if pinned else _select_opening(passages)
    replies = sorted(
        (passage for passage in passages if passage.message_ids != opening.message_ids), key=_score_reply, reverse=True
    )
    activity = math.sqrt(sender_count - 1) + math.sqrt(sum(map(_score_content, passages))) + math.log1p(reactions)
    # Small talk also has many participants, but it has a short opening and no subject.
    opening_factor = (0.3 + 0.7 * _score_content(opening)) * (1 if opening.subject else _NO_SUBJECT_FACTOR)
    if opening.parent:
        opening_factor *= _MID_CONVERSATION_FACTOR
    return ScoredThread(opening, replies, activity * opening_factor + (_PINNED_BONUS if pinned else 0))


def _is_advertisement(passage: ThreadPassage, thread: Sequence[ThreadPassage]) -> bool:
    """Return whether `passage` is a member's link, without feedback, that shares no term with other senders."""
    is_official = passage.by_admin or MAX_NAME_ONLY_ID < (passage.sender_id or 0) < 0
    if is_official or passage.pinned or passage.reactions or passage.thanked or not _LINK.search(passage.text):
        return False
    terms = _extract_content_terms(_LINK.sub(" ", passage.text))
    return not any(
        terms & _extract_content_terms(other.text) for other in thread if other.sender_id != passage.sender_id
    )


def _select_opening(passages: Sequence[ThreadPassage]) -> ThreadPassage:
    """Return the first substantive passage among the first few, else the most substantive of them.

    A thread may start with "one more question" or an image caption.
    """
    candidates = passages[:_MAX_OPENING_CANDIDATES]
    return next(filter(_is_substantive, candidates), max(candidates, key=_score_content))


def _score_reply(reply: ThreadPassage) -> float:
    """Return how informative `reply` is: content and feedback raise the score, questions and thanks lower it."""
    feedback_score = 2 * reply.pinned + reply.thanked + math.log1p(reply.reactions) / 2 + reply.by_admin / 2
    return _score_content(reply) + feedback_score - (is_likely_question(reply.text) + is_thanks(reply.text)) / 2


def _is_substantive(passage: ThreadPassage) -> bool:
    """Return whether `passage` has at least `_MIN_CONTENT_WORDS` content terms."""
    return len(_extract_content_terms(passage.text)) >= _MIN_CONTENT_WORDS


def _score_content(passage: ThreadPassage) -> float:
    """Return the content term count of `passage`, scaled to [0, 1]."""
    return min(len(_extract_content_terms(passage.text)) / _SATURATION_WORD_COUNT, 1)


def _compute_novelty(opening: ThreadPassage, selected_opening: ThreadPassage) -> float:
    """Return how much `opening` differs from `selected_opening`, from 0 (duplicate) to 1."""
    terms = _extract_content_terms(opening.text), _extract_content_terms(selected_opening.text)
    overlap = len(terms[0] & terms[1]) / max(*map(len, terms), 1)
    same_subject = opening.subject and opening.subject == selected_opening.subject
    same_author = opening.sender_id == selected_opening.sender_id
    return max(0, 1 - overlap / _DUPLICATE_OVERLAP) * (0.5 if same_subject else 1) * (0.7 if same_author else 1)


def _extract_content_terms(text: str) -> set[str]:
    """Return about one term per distinct content word at the start of `text`, also in unspaced scripts."""
    content_words = (
        word
        for word in tokenize_text(text[:400])
        if word not in FILLER_WORDS and (len(word) > 2 or is_unspaced_script(word))
    )
    return {term for word in content_words for term in get_index_terms(word) if not term.startswith("~")}
