"""Lexical (BM25) search: encodes a query's words and bounds the postings that it reads."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from backscroll.core.models.records import PassageId
from backscroll.core.text.names import extract_proper_nouns
from backscroll.core.text.stop_words import STOP_WORDS
from backscroll.core.text.terms import ALL_PASSAGES_TERM, get_term_ids
from backscroll.core.text.tokenization import tokenize_text
from backscroll.retrieval.filters import ChatFilters
from backscroll.retrieval.query import Query
from backscroll.retrieval.ranking.signals import EncodedQuery, QueryWord
from backscroll.storage.search.filters import NO_FILTER, SearchFilter
from backscroll.storage.search.queries import ChatIndexReader

# With 75,000 passages, 9,000 postings recall 99% of the exact top 20. The need grows with the square root.
_POSTINGS_PER_SQRT_PASSAGES = 32
_MIN_POSTINGS = 6_000
# With a million messages this recalls 98.5%; one more point would take 32,000 postings.
_MAX_POSTINGS = 18_000
_MAX_STRICT_FILTER_POSTINGS = 30_000
_MAX_QUERY_WORDS = 100


class LexicalMatches(NamedTuple):
    """The result of a lexical search in one chat."""

    query: EncodedQuery
    """Without a vector."""
    passage_count: int
    """The number of passages in the chat."""
    passage_ids: frozenset[PassageId]


async def search_lexical(reader: ChatIndexReader, query: Query, filters: ChatFilters) -> LexicalMatches:
    """Return the top BM25 matches of `query` under each of `filters`."""
    tokens = list(dict.fromkeys(tokenize_text(query.text)))
    content_words = [word for word in tokens if word not in STOP_WORDS and word not in filters.soft.name_words]
    terms_by_word = {word: get_term_ids(reader.chat_key, word) for word in (content_words or tokens)[:_MAX_QUERY_WORDS]}
    document_frequencies = await reader.get_document_frequencies(
        {ALL_PASSAGES_TERM, *chain.from_iterable(terms_by_word.values())}
    )
    passage_count = document_frequencies.pop(ALL_PASSAGES_TERM, 0)
    encoded = _encode_query(query, terms_by_word, document_frequencies, passage_count)
    passage_ids: list[PassageId] = []
    for search_filter, limit in filters.search_limits if document_frequencies else ():
        max_postings = _get_postings_budget(search_filter, filters.strict, passage_count)
        rare_terms = _select_rare_terms(document_frequencies, max_postings)
        passage_ids += await reader.search_lexical(encoded.idf_by_term, rare_terms, search_filter, limit)
    return LexicalMatches(encoded, passage_count, frozenset(passage_ids))


def _encode_query(
    query: Query,
    terms_by_word: Mapping[str, Sequence[int]],
    document_frequencies: Mapping[int, int],
    passage_count: int,
) -> EncodedQuery:
    """Return the lexical encoding of `query`: the IDF of each indexed term, and statistics for each word."""
    names = extract_proper_nouns(query.text)
    idf_by_term = {
        term: math.log(1 + (passage_count - frequency + 0.5) / (frequency + 0.5))
        for term, frequency in document_frequencies.items()
    }

    def to_query_word(word: str) -> QueryWord:
        indexed_terms = [term for term in terms_by_word[word] if term in document_frequencies]
        return QueryWord(
            indexed_terms,
            1 - math.log(1 + document_frequencies.get(terms_by_word[word][0], 0)) / math.log(2 + passage_count),
            word in names,
        )

    return EncodedQuery(query.text, query.role, idf_by_term, [to_query_word(word) for word in terms_by_word])


def _get_postings_budget(search_filter: SearchFilter, strict_filter: SearchFilter, passage_count: int) -> float:
    """Return how many postings a lexical search under `search_filter` may read.

    A filter discards most postings, and a strict filter has no unfiltered search to complement it.
    """
    if search_filter != NO_FILTER:
        return _MAX_STRICT_FILTER_POSTINGS if search_filter == strict_filter else _MAX_POSTINGS
    return min(max(_POSTINGS_PER_SQRT_PASSAGES * math.sqrt(passage_count), _MIN_POSTINGS), _MAX_POSTINGS)


def _select_rare_terms(document_frequencies: Mapping[int, int], max_postings: float) -> list[int]:
    """Return the rarest terms, at least one, within `max_postings`.

    Frequent terms cost most and rarely change the top results.
    """
    rare_terms: list[int] = []
    posting_count = 0
    for term in sorted(document_frequencies, key=document_frequencies.__getitem__):
        if (posting_count := posting_count + document_frequencies[term]) > max_postings and rare_terms:
            break
        rare_terms.append(term)
    return rare_terms
