"""Prevents a generated answer from revealing its sources' spoilers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import regex

from backscroll.answering.generation.citations import CITATION, CODE_PATTERN
from backscroll.core.models.answers import Answer, Source
from backscroll.core.text.spans import Span, merge_spans, split_by_spans
from backscroll.core.text.spoilers import decode_spoilers, encode_spoilers, remove_spoilers
from backscroll.core.text.stop_words import STOP_WORDS
from backscroll.core.text.tokenization import get_index_terms, tokenize_text

_LINE = regex.compile(rf"(?:{CODE_PATTERN}|[^\n])+")


def find_answer_spoilers(answer: Answer) -> list[Span]:
    """Return the spans of `answer.text` to put under a spoiler: whole lines, except for their citations.

    A model may paraphrase or translate a spoiler, so hiding only the words that it copied is not enough.
    """
    if not answer.text or not _has_spoilers(answer.sources):
        return []
    spoiler_terms = _extract_terms(answer.sources, under_spoiler=True)
    spans: list[Span] = []
    for line in _LINE.finditer(answer.text):
        citations = list(CITATION.finditer(answer.text, *line.span()))
        numbers = {int(citation["number"]) for citation in citations}
        cited = [source for number, source in enumerate(answer.sources, 1) if number in numbers]
        if not cited or _has_spoilers(cited) or spoiler_terms & _to_terms(CITATION.sub("", line[0])):
            offsets = [line.start(), *(offset for citation in citations for offset in citation.span()), line.end()]
            spans += zip(offsets[::2], offsets[1::2], strict=True)
    return merge_spans((start, end) for start, end in spans if tokenize_text(answer.text[start:end]))


def remove_answer_spoilers(answer: Answer) -> Answer:
    """Return `answer` without the lines that depend on a spoiler, so that a follow-up cannot repeat them."""
    return replace(
        answer, text=answer.text and remove_spoilers(answer.text, encode_spoilers(find_answer_spoilers(answer)))
    )


def reveals_uncited_spoiler(text: str, cited: Sequence[Source], prompt_sources: Sequence[Source]) -> bool:
    """Return whether `text` has a word that `cited` lacks and that is under a spoiler in `prompt_sources`."""
    if not _has_spoilers(prompt_sources):
        return False
    cited_terms = _extract_terms(cited, under_spoiler=True) | _extract_terms(cited, under_spoiler=False)
    return bool(_to_terms(CITATION.sub("", text)) & (_extract_terms(prompt_sources, under_spoiler=True) - cited_terms))


def _include_parents(sources: Iterable[Source]) -> list[Source]:
    """Return `sources` and their parents, which the model reads too."""
    return [part for source in sources for part in (source, source.parent) if part]


def _has_spoilers(sources: Iterable[Source]) -> bool:
    """Return whether any of `sources` or their parents has a spoiler."""
    return any(source.spoilers for source in _include_parents(sources))


def _extract_terms(sources: Iterable[Source], *, under_spoiler: bool) -> set[str]:
    """Return the terms of `sources` that are under a spoiler if `under_spoiler`, else the others."""
    return {
        term
        for source in _include_parents(sources)
        for segment, is_spoiler in split_by_spans(source.text, decode_spoilers(source.spoilers))
        if is_spoiler == under_spoiler
        for term in _to_terms(segment)
    }


def _to_terms(text: str) -> set[str]:
    """Return the index terms of the content words in `text`, which also match across alphabets."""
    return {term for word in tokenize_text(text) if word not in STOP_WORDS for term in get_index_terms(word)}
