"""Tokenization, stemming and transliteration, for any script."""

import re
import unicodedata
from functools import cache, lru_cache
from operator import itemgetter

import regex
import Stemmer

from backscroll.core.memoization import cache_by_word

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"[{_UNSPACED_SCRIPTS}]+|[[\p{{L}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED_SCRIPTS}]]*",
    regex.V1,
)
# Most texts hold only Latin, Greek or Cyrillic, punctuation and emoji. Their words are plain runs of letters,
# which `re` matches twice as fast with an explicit character class.
_COMMON_BLOCKS = [(0, 0x300), (0x370, 0x483), (0x48A, 0x530), (0x2000, 0x20D0), (0x2100, 0x2800), (0x1F300, 0x1FB00)]
_COMMON_CHARACTERS = "".join(chr(code) for start, end in _COMMON_BLOCKS for code in range(start, end))
_COMMON_WORD = re.compile(f"[{''.join(_WORD.findall(_COMMON_CHARACTERS))}]+")
_UNCOMMON_CHARACTER = re.compile(f"[^{''.join(f'{chr(start)}-{chr(end - 1)}' for start, end in _COMMON_BLOCKS)}]")
is_unspaced_script = regex.compile(f"[{_UNSPACED_SCRIPTS}]").match
_IS_HAN = regex.compile(r"\p{Han}").match
_COMBINING_MARK = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}]\p{Mn}*)\p{Mn}")
_DOUBLED_LETTER = regex.compile(r"(\p{L})\1")
_STEMMER_BY_SCRIPT = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "ARMENIAN": "armenian",
    "TAMIL": "tamil",
}
_TRANSLITERATION_TABLE: dict[int, int | str | None] = {}
_TRANSLITERATION_TABLE |= str.maketrans(
    "абвгґдеёєэжзиіїйыклмнопрстуфхцюcqwyıß", "abvggdeeeejziiiiiklmnoprstufhkukkviis", "ъь"
)
_TRANSLITERATION_TABLE |= {ord("ч"): "kh", ord("ш"): "sh", ord("щ"): "sh", ord("я"): "ia", ord("x"): "ks"}
_PREFIX_LENGTH = 5
MAX_CACHED_TEXT_LENGTH = 1_000
"""Longer texts bypass the caches, which limit entries and not bytes."""


def tokenize_text(text: str) -> list[str]:
    """Return the case-folded words of `text`. A run of characters in a script without spaces is one token."""
    return _tokenize_uncached(text) if len(text) > MAX_CACHED_TEXT_LENGTH else _tokenize_cached(text).copy()


def _tokenize_uncached(text: str) -> list[str]:
    """NFKC-normalize and case-fold `text`, and return its words."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return (_WORD if _UNCOMMON_CHARACTER.search(folded) else _COMMON_WORD).findall(folded)


_tokenize_cached = lru_cache(maxsize=4_096)(_tokenize_uncached)
"""Several pipeline stages tokenize the same message in quick succession."""


@cache_by_word
def stem_word(word: str) -> str:
    """Return the Snowball stem of `word`, choosing the stemmer by script; `word` itself if there is none."""
    language = _STEMMER_BY_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0])
    return str(_get_stemmer(language).stemWord(word)) if language else word


def transliterate(word: str) -> str:
    """Return an approximate phonetic Latin spelling without accents, so that "докер" matches "docker"."""
    latin = word.replace("дж", "j").translate(_TRANSLITERATION_TABLE)
    unaccented = latin if latin.isascii() else _COMBINING_MARK.sub("", unicodedata.normalize("NFD", latin))
    return _DOUBLED_LETTER.sub(itemgetter(1), unaccented.replace("ph", "f"))


def get_index_terms(word: str) -> list[str]:
    """Return the terms that `word` is indexed under: its stem, then its transliterated prefix.

    The stem matches exactly. The prefix also matches across alphabets, typos near the end, and inflections
    in languages that have no stemmer here. Scripts without spaces yield bigrams and single Han characters.
    """
    if is_unspaced_script(word):
        bigrams = [word[start : start + 2] for start in range(len(word) - 1)]
        return [*bigrams, *(character for character in word if _IS_HAN(character))] or [word]
    stem = stem_word(word) or word
    return [stem, _get_prefix_term(stem)]


@cache_by_word
def _get_prefix_term(stem: str) -> str:
    """Return "~" followed by the transliterated prefix of `stem`, or by the whole of a number."""
    return f"~{stem if stem.isdigit() else transliterate(stem)[:_PREFIX_LENGTH]}"


@cache
def _get_stemmer(language: str) -> Stemmer.Stemmer:
    """Return the shared Snowball stemmer for `language`."""
    return Stemmer.Stemmer(language, 0)
