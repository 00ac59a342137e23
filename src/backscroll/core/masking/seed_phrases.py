"""Finds wallet seed phrases: long runs of words from one of the BIP-39 lists."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

lazy from mnemonic import Mnemonic

from backscroll.core.text.spans import Span

PHRASE_WORD_COUNT = 12
"""The length of the shortest seed phrase."""
_MIN_DISTINCT_COUNT = 10
# The letters and combining marks of the lists' scripts. Ranges are several times faster than Unicode categories.
_WORD = re.compile(r"[A-Za-zÀ-ÖØ-öø-ӿ\u1100-\u11ff\u3041-\u309f\u4e00-\u9fff\uac00-\ud7a3]+")
# Splits ASCII text into the same words as `_WORD`, without the cost of a regular expression.
_ASCII_LETTERS_ONLY = "".join(letter.lower() if letter.isalpha() else " " for letter in map(chr, range(128)))
_ACCENT = re.compile(r"[\u0300-\u036f]")


class _Word(NamedTuple):
    """A word, and its position among several texts."""

    text: str
    text_index: int
    span: Span
    ends_sentence: bool


def find_seed_phrases(texts: Sequence[str]) -> list[list[Span]]:
    """Return the spans of seed phrases in each of `texts`, read as one sequence of words.

    Numbers and punctuation between the words are ignored, so a numbered list or a JSON array is found too.
    """
    spans: list[list[Span]] = [[] for _ in texts]
    if not _may_contain_phrase("\n".join(texts)):
        return spans
    words = [
        _Word(match[0], index, match.span(), text.startswith((".", "!", "?", "'", "’"), match.end()))
        for index, text in enumerate(texts)
        for match in _WORD.finditer(text)
    ]
    indexes = sorted(set(_find_phrase_indexes(words)))
    # Consecutive indexes differ from their rank by the same amount.
    for _, run in groupby(enumerate(indexes), key=lambda pair: (pair[1] - pair[0], words[pair[1]].text_index)):
        phrase = [words[index] for _, index in run]
        spans[phrase[0].text_index].append((phrase[0].span[0], phrase[-1].span[1]))
    return spans


def _may_contain_phrase(text: str) -> bool:
    """Return whether `text` has half a phrase of listed words in a row, as any with at most one typo does."""
    if len(text) < 2 * PHRASE_WORD_COUNT - 1:
        return False
    words = text.translate(_ASCII_LETTERS_ONLY).split() if text.isascii() else _WORD.findall(text.lower())
    flags = bytes(map(_load_vocabulary().__contains__, words))
    return b"\1" * (PHRASE_WORD_COUNT // 2) in flags


def _find_phrase_indexes(words: Sequence[_Word]) -> Iterator[int]:
    """Yield the indexes of the `words` that belong to a phrase, some of them repeatedly."""
    lowered = [word.text.lower() for word in words]
    for word_list in _load_word_lists():
        flags = bytes(map(word_list.__contains__, lowered))
        for start in range(len(words) - PHRASE_WORD_COUNT + 1) if flags.count(1) >= PHRASE_WORD_COUNT - 1 else ():
            end = start + PHRASE_WORD_COUNT
            unlisted_count = flags.count(0, start, end)
            # A phrase with one misspelt word is still recoverable. Repetitive text has too few distinct words.
            is_listed = not unlisted_count or (unlisted_count == 1 and _is_plain_list(words[start:end]))
            if is_listed and len(set(lowered[start:end])) >= _MIN_DISTINCT_COUNT:
                # An unlisted word at either end is the sentence around the phrase.
                yield from range(start + (not flags[start]), end - (not flags[end - 1]))


def _is_plain_list(window: Sequence[_Word]) -> bool:
    """Return whether `window` has neither a sentence's punctuation nor its changes of case."""
    cases = {(word.text.islower(), word.text.isupper()) for word in window[1:]}
    return len(cases) == 1 and not any(word.ends_sentence for word in window[:-1])


@cache
def _load_word_lists() -> list[frozenset[str]]:
    """Return the words of each language's list: composed, decomposed and without accents."""
    lists = (" ".join(Mnemonic(language).wordlist) for language in Mnemonic.list_languages())
    forms = ((unicodedata.normalize("NFC", words), unicodedata.normalize("NFD", words)) for words in lists)
    return [
        frozenset(f"{composed} {decomposed} {_ACCENT.sub('', decomposed)}".split()) for composed, decomposed in forms
    ]


@cache
def _load_vocabulary() -> frozenset[str]:
    """Return the words of all lists together."""
    return frozenset().union(*_load_word_lists())
