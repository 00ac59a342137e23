"""Converts candidates to displayable sources and selects the ones to quote."""

from collections.abc import Sequence
from dataclasses import replace

from backscroll.core.models.answers import Source
from backscroll.core.models.records import Chat, Origin
from backscroll.core.text.dialogue_acts import is_likely_question
from backscroll.retrieval.ranking.confidence import RELATED_THRESHOLD
from backscroll.retrieval.ranking.features import LIKELY_LINK_THRESHOLD
from backscroll.retrieval.ranking.ranker import PassageCandidate
from backscroll.storage.search.queries import StoredPassage

_MAX_QUOTES = 3
MIN_RELATIVE_CONFIDENCE = 0.6
_MIN_TERM_COVERAGE = 0.5


def to_source(candidate: PassageCandidate) -> Source:
    """Convert `candidate` to a source.

    An inferred parent is included only if it is likely and is a question: a wrong parent would misrepresent the
    reply.
    """
    parent, probability = candidate.context.parent, candidate.context.probability
    shows_parent = parent and (
        probability == 1 or (probability >= LIKELY_LINK_THRESHOLD and is_likely_question(parent.text))
    )
    return replace(
        _convert_passage_to_source(candidate.chat, candidate.passage),
        parent=_convert_passage_to_source(candidate.chat, parent) if parent and shows_parent else None,
        confidence=candidate.confidence,
        relevance=candidate.features.get("relevance", 0.0),
    )


def is_listable(candidate: PassageCandidate) -> bool:
    """Return whether `candidate` has enough confidence or query term coverage to be a search result."""
    return candidate.confidence >= RELATED_THRESHOLD or candidate.features["coverage_with_parent"] >= _MIN_TERM_COVERAGE


def select_quotes(top_sources: Sequence[Source]) -> tuple[Source, ...]:
    """Return up to `_MAX_QUOTES` sources whose confidence is near the maximum.

    A question that is the parent of another of them is not quoted separately.
    """
    min_confidence = MIN_RELATIVE_CONFIDENCE * max(source.confidence for source in top_sources)
    confident = [source for source in top_sources if source.confidence >= min_confidence]
    question_keys = {
        (reply.chat, reply.parent.message_ids)
        for reply in confident
        if reply.parent and is_likely_question(reply.parent.text)
    }
    first, *remaining = [
        source for source in confident if (source.chat, source.message_ids) not in question_keys
    ] or confident

    def is_informative(source: Source) -> bool:
        # Confidence rises for all when one answers well, so each further quote must also be relevant by itself.
        return source.relevance >= min(0, first.relevance) and not is_likely_question(source.text)

    return (first, *(source for source in remaining if not source.message_ids or is_informative(source)))[:_MAX_QUOTES]


def _convert_passage_to_source(chat: Chat, passage: StoredPassage) -> Source:
    """Convert `passage` to a source without a parent or scores."""
    return Source(
        chat=chat,
        message_ids=tuple(passage.message_ids),
        topic=passage.topic,
        author_id=passage.sender_id,
        author=passage.author,
        sent_at=passage.sent_at,
        text=passage.text,
        origin=Origin(passage.origin),
        label=passage.label,
        url=passage.url,
        spoilers=passage.spoilers,
    )
