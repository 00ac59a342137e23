"""Converts sources to API passages, with the spans that match the query."""

from collections.abc import Iterable

import regex

from backscroll.core.models.answers import Source
from backscroll.core.models.records import get_message_number
from backscroll.core.text.spans import merge_spans
from backscroll.core.text.spoilers import decode_spoilers
from backscroll.core.text.stop_words import STOP_WORDS
from backscroll.core.text.tokenization import get_index_terms, is_unspaced_script, tokenize_text
from backscroll.web.schemas import Passage, Quote

_WORD_PATTERN = regex.compile(r"[\p{L}\p{N}\p{M}]+")


def to_passages(sources: Iterable[Source], query: str = "") -> list[Passage]:
    """Return `sources` as API passages, with the spans that match the content words of `query`."""
    tokens = tokenize_text(query)
    content_words = [word for word in tokens if word not in STOP_WORDS] or tokens
    query_terms = {term for word in content_words for term in get_index_terms(word)}
    return [
        Passage(
            origin=source.origin.name.lower(),
            message_ids=[get_message_number(message_id) for message_id in source.message_ids],
            thread=source.message_ids[0] if source.message_ids else None,
            link=source.link,
            label=source.label,
            author=source.author,
            date=source.sent_at,
            text=source.text,
            matches=_find_match_spans(source.text, query_terms) if query_terms else [],
            spoilers=decode_spoilers(source.spoilers),
            in_reply_to=_to_quote(source.parent) if source.parent else None,
            is_unverified=source.is_unverified,
        )
        for source in sources
    ]


def _to_quote(parent: Source) -> Quote:
    """Return `parent` as the context of its reply."""
    return Quote(author=parent.author, text=parent.text, spoilers=decode_spoilers(parent.spoilers))


def _find_match_spans(text: str, query_terms: set[str]) -> list[tuple[int, int]]:
    """Return the merged (start, end) spans of `text` that match `query_terms`.

    As in the index, words match by stem and transliteration, and scripts without spaces by character n-gram.
    """
    spans = []
    for match in _WORD_PATTERN.finditer(text):
        if any(map(is_unspaced_script, match[0])):
            spans += [
                (start, start + size)
                for start in range(*match.span())
                for size in (1, 2)
                if is_unspaced_script(text[start])
                and start + size <= match.end()
                and text[start : start + size] in query_terms
            ]
        elif any(query_terms.intersection(get_index_terms(word)) for word in tokenize_text(match[0])):
            spans.append(match.span())
    return merge_spans(spans)
