"""Extracts the per-burst features that the thread linking model uses."""

import re
import sys
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

import regex

from backscroll.core.memoization import cache_by_word
from backscroll.core.models.records import Burst
from backscroll.core.text.dialogue_acts import is_likely_question, is_small_talk, is_thanks, is_yes_or_no
from backscroll.core.text.terms import hash_index_terms
from backscroll.core.text.tokenization import MAX_CACHED_TEXT_LENGTH, is_unspaced_script, tokenize_text

NO_WORD = -1
IS_QUESTION_INDEX = 0
"""The index of the is-question feature in `BurstCues.text_features`."""
_MAX_TEXT_LENGTH = 300
_THANKS_PREFIX_LENGTH = 60
_may_be_unspaced = re.compile("[\u0e00-\U0010ffff]").search
_GET_STEM_HASH = itemgetter(slice(4))
_VOCATIVE = regex.compile(r"[^\s:,：，]++ ?[:,：，](?!//)")


class BurstCues(NamedTuple):
    """The features of one burst. Words are represented by the hashes of their stems."""

    word_hashes: bytes
    """Packed 32-bit hashes, including duplicates."""
    mention_hashes: tuple[int, ...]
    """Hashes for detecting mentions.

    In order: the first word, its prefix, the last word, the sender's first name, its prefix, and the first
    and the longest word of the sender's handle.
    """
    text_features: bytes


def extract_cues(burst: Burst) -> BurstCues:
    """Return the cues of `burst`, from its text and its sender's name and handle."""
    first, text = burst.first_message, burst.text
    extract = _extract_text_cues if len(text) > MAX_CACHED_TEXT_LENGTH else _extract_text_cues_cached
    word_hashes, boundary_hashes, text_features = extract(text, len(burst.messages), first.forwarded_from is not None)
    return BurstCues(
        word_hashes, boundary_hashes + _hash_sender_names(first.sender_name, first.sender_handle), text_features
    )


def _extract_text_cues(full_text: str, message_count: int, is_forward: bool) -> BurstCues:
    """Return the cues of `full_text`, without the sender's hashes."""
    # Exports have no handles, so a model trained with the @ would learn that such a burst has no parent.
    text = full_text[:_MAX_TEXT_LENGTH].removeprefix("@")
    tokens = _split_tokens(text)
    boundary_hashes = (
        (_hash_stem(tokens[0]), _hash_prefix(tokens[0]), _hash_stem(tokens[-1])) if tokens else (NO_WORD,) * 3
    )
    is_question = is_likely_question(full_text)
    text_features = (
        is_question,
        min(len(full_text) // 8, 80),
        len(full_text).bit_length(),
        min(len(tokens), 8),
        message_count,
        text.endswith(("?", "？", "؟")),
        not is_question and is_thanks(text[:_THANKS_PREFIX_LENGTH]),
        is_small_talk(text),
        *(_classify_first_word(tokens[0]) if tokens else (False, False)),
        text[:1].islower(),
        not text,
        "://" in text,
        _VOCATIVE.match(text) is not None,
        text.startswith(("/", "!")),
        text[:1].isalnum(),
        text[-1:].isalnum(),
        is_forward,
    )
    return BurstCues(
        b"".join(map(_GET_STEM_HASH, map(hash_index_terms, tokens))), boundary_hashes, bytes(text_features)
    )


_extract_text_cues_cached = lru_cache(maxsize=10_000)(_extract_text_cues)
"""Consecutive live messages are compared with almost the same preceding bursts."""


def _split_tokens(text: str) -> list[str]:
    """Return the words of `text`, or character bigrams in unspaced scripts."""
    tokens = tokenize_text(text)
    if not _may_be_unspaced(text):
        return tokens
    return [token for word in tokens for token in (_split_bigrams(word) if is_unspaced_script(word) else [word])]


def _split_bigrams(run: str) -> list[str]:
    """Return the overlapping character bigrams of `run`, or `run` itself if it is one character."""
    return [run[index : index + 2] for index in range(max(len(run) - 1, 1))]


@lru_cache(maxsize=10_000)
def _hash_sender_names(name: str, handle: str | None) -> tuple[int, int, int, int]:
    """Return the hashes of the first name, its prefix, and the first and the longest word of `handle`."""
    first_name = next(iter(_split_tokens(name)), "")
    # A handle such as the_real_slim is several words; the longest is the least likely to match by chance.
    handle_words = _split_tokens(handle or "") or [""]
    return (
        _hash_stem(first_name),
        _hash_prefix(first_name),
        _hash_stem(handle_words[0]),
        _hash_stem(max(handle_words, key=len)),
    )


def _hash_stem(word: str) -> int:
    """Return the 32-bit hash of the stem of `word`, or `NO_WORD` if it is empty."""
    return int.from_bytes(_GET_STEM_HASH(hash_index_terms(word)), sys.byteorder) if word else NO_WORD


def _hash_prefix(word: str) -> int:
    """Return a hash of the first three letters of `word`, which matches shortened, inflected or misspelt names."""
    return crc32(word[:3].encode()) if len(word) >= 3 else NO_WORD


@cache_by_word
def _classify_first_word(word: str) -> tuple[bool, bool]:
    """Return whether `word` is small talk, and whether it is a yes or no."""
    return is_small_talk(word), is_yes_or_no(word)
