"""Lookup keys for people's names that ignore inflection and alphabet, and proper noun extraction."""

import regex

from backscroll.core.text.tokenization import tokenize_text, transliterate

# The case endings of Slavic names, as `transliterate` spells them: Елисей, Елисея and Елисеем are all "elis".
_CASE_ENDING = regex.compile(r"(?<=...)(?:[aeiou]*[eoi]m|[aeiou]+)$")
_CAPITALIZED_WORD = regex.compile(r"(?<=[\w,] +)\b\w*\p{Lu}\w+")
_LATIN_WORD = regex.compile(r"\p{Latin}[\p{Latin}\d]+")
_NON_LATIN_LETTER = regex.compile(r"[^\P{L}\p{Latin}]")


def to_name_key(word: str) -> str:
    """Return the lookup key of one word of a name: its transliteration without the case ending."""
    return _CASE_ENDING.sub("", transliterate(word))


def build_name_keys(name: str, handle: str | None = None) -> list[str]:
    """Return the lookup keys of the words of `name`, followed by "@handle" if `handle` is given."""
    keys = [key for word in tokenize_text(name) if len(key := to_name_key(word)) > 1]
    return [*keys, f"@{handle.casefold()}"] if handle else keys


def extract_proper_nouns(text: str) -> set[str]:
    """Return the likely proper nouns in `text`: words capitalized mid-sentence, or Latin words in non-Latin text."""
    if len(_NON_LATIN_LETTER.findall(text)) > len(text) / 4:
        return set(tokenize_text(" ".join([*_LATIN_WORD.findall(text), *_CAPITALIZED_WORD.findall(text)])))
    return set(tokenize_text(" ".join(_CAPITALIZED_WORD.findall(text)))) if text != text.upper() else set()
