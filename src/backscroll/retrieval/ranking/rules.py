"""Rules that override the ranking: they promote updates, notes, requested documents and a conversation's entities."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import regex

from backscroll.core.models.answers import Question, Source
from backscroll.core.models.facts import Entity
from backscroll.core.models.records import Origin
from backscroll.core.text.stop_words import STOP_WORDS
from backscroll.core.text.tokenization import get_index_terms, tokenize_text
from backscroll.memory.conflicts import get_entity_key, normalize_tokens
from backscroll.retrieval.ranking.confidence import ANSWER_THRESHOLD, RELATED_THRESHOLD
from backscroll.retrieval.ranking.ranker import PassageCandidate
from backscroll.retrieval.sources import MIN_RELATIVE_CONFIDENCE

_MAX_SOURCES_BEFORE_NOTES = 3
_MAX_COMPARED_CANDIDATES = 20
_MIN_UPDATE_INTERVAL = timedelta(hours=1)
_MIN_OVERLAP_OF_SHORTER = 0.5
_MIN_OVERLAP_OF_LONGER = 0.25
_SCORE_MARGIN = 0.7
_MIN_SHARED_TERMS = 4
_CHANGE_CUE = regex.compile(
    r"\b(?:new|now|changed?|updated?|moved|no longer|any ?more|instead|correction|postponed|rescheduled|cancell?ed"
    r"|nuev[oa]s?|ahora|cambi\w+|ya no|a partir de|aplaz\w+"
    r"|нов\w{2,3}|теперь|(?:из|по|с)мен[ия]л\w*|перен[её]с\w*|переех\w+|больше не|обнов\w+)\b|改为|改成|更新|変更",
    regex.IGNORECASE,
)


def promote_superseding_candidate(ranked: Sequence[PassageCandidate]) -> list[PassageCandidate]:
    """Return `ranked` with the newest candidate that supersedes the top one, if any, moved to the front."""
    superseding = [other for other in ranked[1:_MAX_COMPARED_CANDIDATES] if _supersedes(other, ranked[0])]
    if not superseding:
        return list(ranked)
    newest = max(superseding, key=lambda other: other.passage.sent_at)
    # It inherits the top candidate's confidence; otherwise the outdated answer would be quoted alone.
    promoted = replace(newest, confidence=max(newest.confidence, ranked[0].confidence))
    return [promoted, *(candidate for candidate in ranked if candidate is not newest)]


def apply_precedence_rules(ranked: Sequence[Source], question: Question, *, prefers_documents: bool) -> list[Source]:
    """Return `ranked` with sources that mention the conversation's entities first, and confident notes promoted.

    With `prefers_documents`, related documents go first.
    """
    entity_names = question.recalled_facts.referents
    sources = _promote_entity_mentions(ranked, entity_names) if entity_names else list(ranked)
    # A confident note goes above every older source.
    for note in [source for source in ranked if source.origin == Origin.NOTE and source.confidence >= ANSWER_THRESHOLD]:
        target_index = next(index for index, other in enumerate(sources) if other is note or _is_older(other, note))
        confidence = max(note.confidence, sources[target_index].confidence)
        sources.remove(note)
        sources.insert(target_index, replace(note, confidence=confidence))
    if prefers_documents:
        sources.sort(
            key=lambda source: not (source.origin == Origin.DOCUMENT and source.confidence >= RELATED_THRESHOLD)
        )
    return sources


def merge_related_notes(ranked: Sequence[Source], related_notes: Sequence[Source]) -> list[Source]:
    """Return `ranked` with `related_notes` inserted after the leading sources.

    If one of the notes is the best source, the others get enough confidence to be quoted with it.
    """
    notes_by_key = {_get_source_key(note): note for note in related_notes}
    notes_by_key |= {_get_source_key(source): source for source in ranked if _get_source_key(source) in notes_by_key}
    best = max(ranked, key=lambda source: source.confidence, default=None)
    min_confidence = MIN_RELATIVE_CONFIDENCE * best.confidence if best and _get_source_key(best) in notes_by_key else 0
    leading = [source for source in ranked if source.confidence >= RELATED_THRESHOLD][:_MAX_SOURCES_BEFORE_NOTES]
    remaining = [source for source in ranked if source not in leading and _get_source_key(source) not in notes_by_key]
    merged = (
        [*leading, *(note for note in notes_by_key.values() if note not in leading), *remaining]
        if related_notes
        else ranked
    )
    return [
        replace(source, confidence=max(source.confidence, min_confidence))
        if _get_source_key(source) in notes_by_key
        else source
        for source in merged
    ]


def _supersedes(candidate: PassageCandidate, top_candidate: PassageCandidate) -> bool:
    """Return whether `candidate` is a later update of `top_candidate`.

    It must be a related note, or a similar statement that announces a change or scores almost as high.
    """
    is_note = candidate.passage.origin == Origin.NOTE
    time_difference = candidate.passage.sent_at - top_candidate.passage.sent_at
    if candidate.chat != top_candidate.chat or time_difference <= (timedelta() if is_note else _MIN_UPDATE_INTERVAL):
        return False
    # A document's date is only its upload time, and a question about a person or period asks for that message.
    if (
        candidate.passage.origin == Origin.DOCUMENT
        or top_candidate.features["by_person"]
        or top_candidate.features["in_period"]
    ):
        return False
    if candidate.features["asks"]:
        return False
    announces_change = is_note or (
        top_candidate.passage.origin != Origin.NOTE and _CHANGE_CUE.search(candidate.passage.text)
    )
    top_terms, candidate_terms = (
        _extract_content_terms(top_candidate.reranker_text),
        _extract_content_terms(candidate.passage.text),
    )
    shorter, longer = sorted((len(top_terms), len(candidate_terms)))
    is_similar = len(top_terms & candidate_terms) >= max(
        _MIN_SHARED_TERMS, _MIN_OVERLAP_OF_SHORTER * shorter, _MIN_OVERLAP_OF_LONGER * longer
    )
    if is_note and candidate.confidence >= RELATED_THRESHOLD:
        return True
    return is_similar and (bool(announces_change) or top_candidate.score - candidate.score <= _SCORE_MARGIN)


def _extract_content_terms(text: str) -> set[str]:
    """Return the index terms of the words in `text` that are not stop words."""
    return {term for word in tokenize_text(text) if word not in STOP_WORDS for term in get_index_terms(word)}


def _promote_entity_mentions(ranked: Sequence[Source], names: Sequence[str]) -> list[Source]:
    """Return `ranked` with the sources that mention one of `names` first.

    Only sources near the top confidence move, so a mention never promotes an irrelevant source.
    """
    min_confidence = max(
        RELATED_THRESHOLD, MIN_RELATIVE_CONFIDENCE * max((source.confidence for source in ranked), default=0)
    )

    def mentions_entity(source: Source) -> bool:
        tokens = set(normalize_tokens(f"{source.text} {source.parent.text if source.parent else ''}"))
        return source.confidence >= min_confidence and any(
            tokens.issuperset(get_entity_key(Entity(name))) for name in names
        )

    return sorted(ranked, key=lambda source: not mentions_entity(source))


def _is_older(source: Source, note: Source) -> bool:
    """Return whether `source` predates `note` and is not itself a note."""
    return source.origin != Origin.NOTE and source.sent_at < note.sent_at


def _get_source_key(source: Source) -> tuple[object, ...]:
    """Return the key that identifies `source` for deduplication."""
    return source.origin, source.chat.key, source.text
