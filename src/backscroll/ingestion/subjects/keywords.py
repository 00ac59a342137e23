"""Extracts the keywords that distinguish a cluster of threads from the rest of its chat."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from sys import intern

import numpy as np
import regex

from backscroll.core.memoization import cache_by_word
from backscroll.core.text.dialogue_acts import is_small_talk
from backscroll.core.text.filler_words import FILLER_WORDS
from backscroll.core.text.tokenization import (
    get_index_terms,
    is_unspaced_script,
    stem_word,
    tokenize_text,
    transliterate,
)
from backscroll.providers.protocols import Vectors
from backscroll.storage.index.subjects import EmbeddedPassage

MIN_KEYWORD_SENDERS = 3
"""A label outlives its source messages, so each keyword must have been used by several people."""

StemmedWord = tuple[str, str]
"""A (stem, word) pair."""
WordsBySender = dict[int | None, tuple[StemmedWord, ...]]
"""The distinct words that each sender used in a thread."""

_MAX_KEYWORDS = 8
_MIN_KEYWORDS = 2
_MIN_LIFT = 3
_MIN_THREAD_FRACTION = 0.03
_MIN_COVERAGE = 0.45
"""The minimum summed thread frequency of the top three keywords, as a fraction of the cluster's size."""
_MIN_RELATIVE_SIMILARITY = 0.3
_MAX_WORD_LENGTH = 24
_ADDRESS = regex.compile(r"(?<!\S)\S*?(?:://|@|www\.|\w\.\w\w++/)\S*")


def collect_words_by_sender(thread: Sequence[EmbeddedPassage]) -> WordsBySender:
    """Return each sender's distinct words in `thread`, without addresses, numbers and participants' names."""
    name_stems = {stem_word(word) for passage in thread for word in tokenize_text(passage.sender_name)}
    words_by_sender: defaultdict[int | None, set[StemmedWord]] = defaultdict(set)
    for passage in thread:
        words_by_sender[passage.sender_id].update(_extract_stemmed_words(passage.text))
    return {
        sender_id: tuple(stemmed_word for stemmed_word in stemmed_words if stemmed_word[0] not in name_stems)
        for sender_id, stemmed_words in words_by_sender.items()
    }


def count_sender_words(words_by_sender: WordsBySender) -> int:
    """Return the total number of words in `words_by_sender`."""
    return sum(map(len, words_by_sender.values()))


def extract_keywords(thread_words: Sequence[WordsBySender], similarities: Vectors) -> list[list[str]]:
    """Return the keywords of each cluster; an empty list for a cluster without a clear subject.

    `similarities` is a (thread, cluster) matrix.
    """
    threads_by_stem: defaultdict[str, list[int]] = defaultdict(list)
    stems_by_thread = [
        tuple({stem for stemmed_words in words_by_sender.values() for stem, _ in stemmed_words})
        for words_by_sender in thread_words
    ]
    for thread, thread_stems in enumerate(stems_by_thread):
        for stem in thread_stems:
            threads_by_stem[stem].append(thread)
    labels, keywords_by_cluster = similarities.argmax(axis=1), []
    for cluster, similarity in enumerate(similarities.T):
        members = np.flatnonzero(labels == cluster).tolist()
        stem_counts = Counter(chain.from_iterable(stems_by_thread[thread] for thread in members))
        # "Was" and "really" can be frequent here too, but the threads that contain them are far from the centroid.
        min_similarity = _MIN_RELATIVE_SIMILARITY * similarity[members].mean() if members else 0
        distinctive_stems = [
            stem
            for stem in _rank_distinctive_stems(stem_counts, len(members), threads_by_stem)
            if similarity[threads_by_stem[stem]].mean() >= min_similarity
        ]
        keywords = _select_surface_forms(distinctive_stems, [thread_words[thread] for thread in members])
        top_frequencies = sorted(stem_counts[stem_word(word)] for word in keywords)[-3:]
        has_coverage = sum(top_frequencies) >= _MIN_COVERAGE * len(members)
        keywords_by_cluster.append(keywords if has_coverage and len(keywords) >= _MIN_KEYWORDS else [])
    return keywords_by_cluster


def _extract_stemmed_words(text: str) -> Iterable[StemmedWord]:
    """Return the keyword candidates in `text` as (stem, word) pairs, ignoring URLs and handles."""
    may_contain_address = "/" in text or "@" in text or "www." in text
    return chain.from_iterable(
        map(_to_stemmed_words, tokenize_text(_ADDRESS.sub(" ", text) if may_contain_address else text))
    )


@cache_by_word
def _to_stemmed_words(word: str) -> tuple[StemmedWord, ...]:
    """Return the keyword candidates of `word`: itself if eligible, or its bigrams in an unspaced script."""
    if is_unspaced_script(word):
        return tuple((intern(stem_word(bigram)), intern(bigram)) for bigram in get_index_terms(word) if len(bigram) > 1)
    is_eligible = word[0].isalpha() and (2 < len(word) <= _MAX_WORD_LENGTH or (len(word) == 2 and word[1].isdigit()))
    return ((intern(stem_word(word)), word),) if is_eligible else ()


def _rank_distinctive_stems(
    stem_counts: Counter[str], thread_count: int, threads_by_stem: Mapping[str, Sequence[int]]
) -> list[str]:
    """Return the cluster's distinctive stems by descending c-TF-IDF.

    A stem counts once per thread, so that one pasted log cannot dominate.
    """
    cluster_total = stem_counts.total()
    outside_total = max(sum(map(len, threads_by_stem.values())) - cluster_total, 1)
    scores = {}
    for stem, frequency in stem_counts.items():
        lift = (frequency / cluster_total) / ((len(threads_by_stem[stem]) - frequency + 1) / outside_total)
        if lift >= _MIN_LIFT and frequency >= max(2, _MIN_THREAD_FRACTION * thread_count):
            scores[stem] = frequency * math.log(lift)
    return sorted(scores, key=lambda stem: (-scores[stem], stem))


def _select_surface_forms(stems: Sequence[str], cluster: Sequence[WordsBySender]) -> list[str]:
    """Return the most common form of each of `stems` that enough senders used, up to `_MAX_KEYWORDS`.

    Transliterations of an earlier keyword ("докер" after "docker") are skipped.
    """
    senders_by_form: dict[str, defaultdict[str, set[int | None]]] = {stem: defaultdict(set) for stem in stems}
    for sender_id, stemmed_words in chain.from_iterable(words_by_sender.items() for words_by_sender in cluster):
        for stem, word in stemmed_words:
            if stem in senders_by_form:
                senders_by_form[stem][word].add(sender_id)
    keywords: dict[str, str] = {}
    for stem in stems:
        sender_counts = {word: len(sender_ids - {None}) for word, sender_ids in senders_by_form[stem].items()}
        word = max(sender_counts, key=lambda word: (sender_counts[word], -len(word), word))
        if sender_counts[word] >= MIN_KEYWORD_SENDERS and word not in FILLER_WORDS and not is_small_talk(word):
            keywords.setdefault(transliterate(stem)[:5], word)
    return list(keywords.values())[:_MAX_KEYWORDS]
