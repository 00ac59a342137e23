"""Detects duplicate and contradictory facts."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from backscroll.core.models.facts import SELF_ENTITY, Entity, Fact, FactCandidate, Relation, Triple
from backscroll.core.text.tokenization import (
    get_index_terms,
    is_unspaced_script,
    stem_word,
    tokenize_text,
    transliterate,
)

_FILLERS = """
    a an the that really also too just still now currently actually please am is are do does m s re ve
    el la los las un una yo también ahora es son тоже также еще ещё теперь сейчас это
"""
_SYMBOL_REPLACEMENTS = (
    (r"\+\+", "plusplus"),
    (r"(?<=\w)#", "sharp"),
    (r"n['’]t\b|(?<=\bdo)nt\b", " not"),
    (r"(?<=\d)\.(?=\d)", "p"),
)
_SINGLE_VALUED_RELATIONS = frozenset(
    {
        *(Relation.IS_CALLED, Relation.LIVES_IN, Relation.WORKS_AS, Relation.WORKS_AT, Relation.EATS, Relation.MEANS),
        *(Relation.EQUALS, Relation.IS_IN, Relation.IS_ON_DAY, Relation.IS_AT_TIME, Relation.RUNS_ON, Relation.COSTS),
    }
)
_ANTONYMS = (
    "short brief concise|long detailed",
    "metric|imperial",
    "formal|informal casual",
    "dark|light",
    "cortas breves|largas detalladas",
    "короткие краткие|длинные подробные",
)
_FILLER_WORDS = frozenset(_FILLERS.split())
_NAME_PREFIX_WORDS = "our my nuestro nuestra наш project proyecto проект server servidor сервер"
_NEGATIONS = frozenset({"not", "no", "never", "ne", "net"})
_MIN_TOKENS_BEFORE_VALUE = 2


@lru_cache(maxsize=20_000)
def normalize_tokens(text: str) -> tuple[str, ...]:
    """Return the stemmed, transliterated words of `text`, without case, punctuation and filler words."""
    for symbol, replacement in _SYMBOL_REPLACEMENTS:
        text = regex.sub(symbol, replacement, text)
    tokens = tokenize_text(text)
    # A final "A" is a name, as in "plan A".
    content_words = [word for word in tokens[:-1] if word not in _FILLER_WORDS] + [
        last_word for last_word in tokens[-1:] if _is_significant_last_word(last_word)
    ]
    return tuple(
        term
        for word in content_words or tokens
        for term in (get_index_terms(word) if is_unspaced_script(word) else [_normalize_word(word)])
    )


def get_entity_key(entity: Entity) -> tuple[str, ...]:
    """Return the normalized name of `entity`, which is the same for "Alpha" and "our project Alpha"."""
    tokens = normalize_tokens(entity.name)
    return (
        tuple(word for word in tokens if word not in normalize_tokens(_NAME_PREFIX_WORDS))
        or tokens[-1:]
        or (entity.name,)
    )


def is_duplicate_fact(candidate: FactCandidate, fact: Fact) -> bool:
    """Return whether `candidate` has the same normalized tokens as `fact` or, if both are short, the same triples."""
    new_tokens, old_tokens = normalize_tokens(candidate.text), normalize_tokens(fact.text)
    if new_tokens and set(new_tokens) == set(old_tokens) and _select_numbers(new_tokens) == _select_numbers(old_tokens):
        return True
    # Triples may omit most of a long fact, so they are compared only for short ones.
    triple_keys = [{_get_triple_key(triple) for triple in statement.triples} for statement in (candidate, fact)]
    return (
        bool(candidate.triples)
        and triple_keys[0] == triple_keys[1]
        and not (_has_text_beyond_triples(candidate) or _has_text_beyond_triples(fact))
    )


def is_contradiction(candidate: FactCandidate, text: str, triples: Sequence[Triple]) -> bool:
    """Return whether `candidate` contradicts the fact `text` with `triples`: by a triple, a negation or a number."""
    if any(_are_conflicting_triples(new, old, candidate.is_additive) for new in candidate.triples for old in triples):
        return True
    new, old = normalize_tokens(candidate.text), normalize_tokens(text)
    if set(new) ^ set(old) and set(new) ^ set(old) <= _NEGATIONS:
        return True
    return not (candidate.is_additive or (candidate.triples and triples)) and _is_value_update(new, old)


def updates_speaker_attributes(candidate: FactCandidate, fact: Fact) -> bool:
    """Return whether `fact` has only speaker attributes, such as home or job, that `candidate` contradicts."""
    return (
        bool(fact.triples)
        and not _has_text_beyond_triples(fact)
        and all(
            old.source == SELF_ENTITY
            and any(_are_conflicting_triples(new, old, candidate.is_additive) for new in candidate.triples)
            for old in fact.triples
        )
    )


def _are_conflicting_triples(new: Triple, old: Triple, is_additive: bool) -> bool:
    """Return whether `new` negates `old` or replaces its single value, preference or version.

    If `is_additive` ("I also ..."), only a negation conflicts.
    """
    if new.relation != old.relation or get_entity_key(new.source) != get_entity_key(old.source):
        return False
    target, old_target = get_entity_key(new.target), get_entity_key(old.target)
    if new.negated != old.negated:
        denied, stated = (target, old_target) if new.negated else (old_target, target)
        return stated[: len(denied)] == denied
    if target == old_target or new.negated or is_additive:
        return False
    if new.relation == Relation.PREFERS:
        return _are_antonyms(target, old_target)
    is_another_version = _remove_numbers(target) == _remove_numbers(old_target) and bool(_select_numbers(target))
    return new.relation in _SINGLE_VALUED_RELATIONS or (
        new.relation in (Relation.USES, Relation.HAS) and is_another_version
    )


def _is_value_update(new: Sequence[str], old: Sequence[str]) -> bool:
    """Return whether the token sequences differ only in a number near the end.

    True for "support closes at 18" and "support closes at 20"; false for "room 4 has a projector" and "room 5 has
    a projector".
    """
    if len(new) != len(old) or _remove_numbers(new) != _remove_numbers(old) or new == old:
        return False
    first_difference = next(index for index, word in enumerate(new) if word != old[index])
    return first_difference >= _MIN_TOKENS_BEFORE_VALUE and len(_remove_numbers(new[first_difference:])) <= 1


def _are_antonyms(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether the two token sequences contain words from opposite sides of a pair in `_ANTONYMS`."""
    sides = ([set(normalize_tokens(side)) for side in pair.split("|")] for pair in _ANTONYMS)
    return any(
        (left & set(first) and right & set(second)) or (right & set(first) and left & set(second))
        for left, right in sides
    )


def _has_text_beyond_triples(statement: FactCandidate | Fact) -> bool:
    """Return whether `statement` has more than three distinct tokens that are not in its triples' entities."""
    entity_tokens = {
        word
        for triple in statement.triples
        for entity in (triple.source, triple.target)
        for word in normalize_tokens(entity.name)
    }
    return len(set(normalize_tokens(statement.text)) - entity_tokens) > 3


def _get_triple_key(triple: Triple) -> tuple[object, ...]:
    """Return the normalized form of `triple`, for comparison."""
    return get_entity_key(triple.source), triple.relation, get_entity_key(triple.target), triple.negated


def _is_significant_last_word(word: str) -> bool:
    """Return whether a text's last `word` is kept: it is a single character or not a filler word."""
    return len(word) == 1 or word not in _FILLER_WORDS


def _normalize_word(word: str) -> str:
    """Return the transliterated stem of `word`, or `word` itself if it contains a digit."""
    return word if any(map(str.isdigit, word)) else transliterate(stem_word(word)) or word


def _select_numbers(tokens: Sequence[str]) -> list[str]:
    """Return the `tokens` that start with a digit."""
    return [token for token in tokens if token[0].isdigit()]


def _remove_numbers(tokens: Sequence[str]) -> list[str]:
    """Return the `tokens` that do not start with a digit."""
    return [token for token in tokens if not token[0].isdigit()]
