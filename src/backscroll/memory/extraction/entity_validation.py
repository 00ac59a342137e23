"""Checks that the text captured by a fact pattern is a plausible entity of the expected type."""

from functools import cache

import regex
lazy from babel import Locale

from backscroll.core.models.facts import EntityType, Relation
from backscroll.core.text.tokenization import stem_word, tokenize_text
from backscroll.memory.extraction.exclusions import compile_word_list
from backscroll.memory.extraction.phrase_patterns import ABSTRACT_WORDS, BELONGINGS, DIETS, OCCUPATIONS

AMBIGUITY_PENALTY = 0.3
"""Large enough to put any pattern's confidence below the default threshold."""
_LOWERCASE_PENALTY = 0.05
_MAX_TARGET_WORDS = 5
_LANGUAGES = ("en", "es", "ru")

_ABSTRACT, _OCCUPATION, _DIET, _BELONGING = map(compile_word_list, (ABSTRACT_WORDS, OCCUPATIONS, DIETS, BELONGINGS))
_CLAUSE_WORD = compile_word_list("""
    is are was were has have will i you it that which who when because your this them me
    es son que porque cuando tu esto eso это что когда котор\\w+ я ты вы потому
""")
_DISQUALIFIER = compile_word_list(
    "not no bad terrible former ex fake future aspiring lazy mal malo не плохой бывший будущий как"
)
_CATEGORY_NOUN = compile_word_list(
    r"project proyecto проект\w* server servidor сервер\w* app repo version versión верси\w+"
)
_PREFERENCE_PROPERTY = compile_word_list(r"favou?rite (?:favorit|preferid)[oa] любим\w+ pronouns hobby хобби major")
_LOWERCASE_OPENER = regex.compile(r"(?:i live in|i moved to|i work at|i use|my name is|me llamo|меня зовут) ")
# "I love seeing you here" and "люблю поспорить" are remarks more often than tastes.
_ACTIVITY_PHRASE = regex.compile(r"\w+ing \S+ \S|\w+ть(?:ся)?\b")
_ARTICLE = regex.compile(r"(?:the|an?|el|la|l[oa]s) (?=\p{Lu})")
_NAME = regex.compile(r"\p{Lu}|\p{Ll}+\p{Lu}|\p{L}+\d")
_PLAIN_TEXT = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M} .,'+#/&:-]*")
_LATIN = regex.compile(r"\p{Latin}")
_CYRILLIC = regex.compile(r"\p{Cyrillic}")


def compute_target_penalty(target: str, relation: Relation, entity_type: EntityType, clause: str) -> float | None:
    """Return the confidence penalty for `target` in `clause`, or None if it cannot be a target of `relation`."""
    target_words = target.split()
    if not _PLAIN_TEXT.fullmatch(target) or len(target_words) > _MAX_TARGET_WORDS or _CLAUSE_WORD.search(target):
        return None
    if relation == Relation.EATS:
        return 0 if _DIET.fullmatch(target) else None
    if relation == Relation.HAS:
        return 0 if any(map(_BELONGING.fullmatch, target_words[:3])) and not _DISQUALIFIER.search(target) else None
    if (
        relation == Relation.MEANS
        and len(target_words) <= 3
        and _is_name(target_words[-1])
        and _CATEGORY_NOUN.fullmatch(target_words[0])
    ):
        return 0
    if relation == Relation.EQUALS and not _PREFERENCE_PROPERTY.search(clause.partition(target)[0]):
        return 0 if any(_is_name(word) or word[0].isdigit() for word in target_words) else None
    if entity_type == EntityType.ROLE:
        return 0 if _is_occupation(target_words, clause) else None
    if entity_type == EntityType.LANGUAGE:
        return 0 if len(target_words) <= 2 and _normalize_name(target_words[0]) in _load_language_names() else None
    without_article = target[article.end() :] if (article := _ARTICLE.match(target)) else target
    if _ABSTRACT.fullmatch(without_article.split()[0]) or (len(without_article) == 1 and without_article.islower()):
        return None
    is_preference = relation in (Relation.LIKES, Relation.PREFERS)
    if is_preference and (_ACTIVITY_PHRASE.match(without_article) or not regex.search(r"\p{L}", without_article)):
        return AMBIGUITY_PENALTY
    if entity_type == EntityType.PLACE and len(target_words) > 3:
        return AMBIGUITY_PENALTY
    if entity_type == EntityType.THING:
        return 0 if len(target_words) <= 3 or relation == Relation.EQUALS else AMBIGUITY_PENALTY
    if _is_name(without_article) or (
        _CYRILLIC.search(clause) and _LATIN.match(without_article) and len(target_words) <= 2
    ):
        return 0
    if entity_type == EntityType.PLACE and _normalize_name(without_article) in _load_place_names():
        return _LOWERCASE_PENALTY
    # A user who writes "i live in lima" would not capitalize a name either.
    return _LOWERCASE_PENALTY if target.isalpha() and _LOWERCASE_OPENER.match(clause) else AMBIGUITY_PENALTY


def _is_name(text: str) -> bool:
    """Return whether `text` starts like a proper name: capitalized, camel case or letters followed by a digit."""
    return bool(_NAME.match(text)) and text != "I"


def _is_occupation(target_words: list[str], clause: str) -> bool:
    """Return whether `target_words` are a short phrase whose head noun is a known occupation.

    The head comes first in Spanish, and last in English and Russian.
    """
    head = target_words[0] if regex.search(r"(?i)\b(?:soy|trabajo)\b", clause) else target_words[-1].rpartition("-")[2]
    is_short = len(target_words) <= (2 if _CYRILLIC.search(clause) else 3)
    has_valid_modifiers = not _ABSTRACT.fullmatch(target_words[0]) and not _DISQUALIFIER.search(" ".join(target_words))
    return bool(is_short and has_valid_modifiers and _OCCUPATION.fullmatch(head))


def _normalize_name(name: str) -> str:
    """Return the stems of `name` joined by spaces."""
    return " ".join(map(stem_word, tokenize_text(name)))


@cache
def _load_language_names() -> frozenset[str]:
    """Return the normalized names of common languages in English, Spanish and Russian, cached."""
    # The longer codes are rare languages, some of whose names are common words.
    names = (name for language in _LANGUAGES for code, name in Locale(language).languages.items() if len(code) == 2)
    return frozenset(
        map(_normalize_name, [*names, "Mandarin", "mandarín", "Cantonese", "Filipino", "Farsi", "castellano"])
    )


@cache
def _load_place_names() -> frozenset[str]:
    """Return the normalized names of countries and of the cities that time zones are named after, cached."""
    locales = [Locale(language) for language in _LANGUAGES]
    cities = (
        zone_info.get("city", zone.rpartition("/")[2].replace("_", " "))
        for locale in locales
        for zone, zone_info in locale.time_zones.items()
    )
    return frozenset(
        map(_normalize_name, [*cities, *(name for locale in locales for name in locale.territories.values())])
    )
