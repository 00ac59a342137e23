"""Ranks members by how helpful their retrieved answers on a subject are."""

from collections import defaultdict
from collections.abc import Sequence

from backscroll.core.models.answers import Source
from backscroll.core.models.records import Audience, Origin
from backscroll.core.text.dialogue_acts import is_likely_question, is_thanks
from backscroll.core.text.tokenization import stem_word, tokenize_text
from backscroll.storage.db.database import Database
from backscroll.storage.search.endorsements import MessageFeedback, get_message_feedback

_MIN_CONFIDENCE = 0.5
_NON_REPLY_WEIGHT = 0.3
_THANKS_WEIGHT, _REACTION_WEIGHT, _MAX_FEEDBACK_SCORE = 1.0, 0.3, 3.0
_HALF_WEIGHT_RANK = 20


async def rank_helpful_members(
    database: Database, audience: Audience, subject: str, ranked_sources: Sequence[Source]
) -> list[list[Source]]:
    """Return the answers in `ranked_sources` grouped by author, the most helpful author and answer first."""
    answers = [source for source in ranked_sources if _is_member_answer(source) and _matches_subject(source, subject)]
    async with database.transaction() as tx:
        feedbacks = [
            await get_message_feedback(tx, audience, answer.chat.key, answer.message_ids, answer.author_id)
            for answer in answers
        ]
    weights = {
        answer: _compute_answer_weight(answer, rank, feedback)
        for rank, (answer, feedback) in enumerate(zip(answers, feedbacks, strict=True))
    }
    by_author = defaultdict(list)
    for answer in sorted(weights, key=weights.__getitem__, reverse=True):
        by_author[answer.author_id].append(answer)
    return sorted(by_author.values(), key=lambda author_answers: -sum(map(weights.__getitem__, author_answers)))


def _is_member_answer(source: Source) -> bool:
    """Return whether `source` is a member's message that is neither a question nor thanks."""
    is_from_member = source.origin == Origin.CHAT and source.author_id is not None
    return is_from_member and not is_likely_question(source.text) and not is_thanks(source.text)


def _matches_subject(source: Source, subject: str) -> bool:
    """Return whether `source` has enough confidence or, with its parent, contains every stem of `subject`."""
    stems = set(map(stem_word, tokenize_text(f"{source.text} {source.parent.text if source.parent else ''}")))
    return source.confidence >= _MIN_CONFIDENCE or stems.issuperset(map(stem_word, tokenize_text(subject)))


def _compute_answer_weight(answer: Source, rank: int, feedback: MessageFeedback) -> float:
    """Return the weight of `answer`: higher for replies to others and for feedback, decaying with `rank`."""
    replies_to_other = answer.parent is not None and answer.parent.author_id != answer.author_id
    feedback_score = min(
        _MAX_FEEDBACK_SCORE, _THANKS_WEIGHT * feedback.thanks_score + _REACTION_WEIGHT * feedback.reactions
    )
    return ((1 if replies_to_other else _NON_REPLY_WEIGHT) + feedback_score) / (1 + rank / _HALF_WEIGHT_RANK)
