"""Selects and ranks facts by their relevance to a query."""

from collections.abc import Sequence

from backscroll.core.models.facts import Fact, Relation
from backscroll.memory.conflicts import is_duplicate_fact, normalize_tokens
from backscroll.memory.extraction.exclusions import compile_word_list
from backscroll.memory.extraction.explicit import parse_explicit_fact
from backscroll.memory.graph import EntityGraph

_STOP_TOKENS = frozenset(
    normalize_tokens("""
        i my me we our you about of in on at to for what where which who when how know remember fact note thing
        mi mis lo que qué de del sobre en dónde cuál cómo я мой моя мое моё мою мои меня мне о об про в на что где как
    """)
)
_RELATION_CUES = {
    Relation.IS_CALLED: compile_word_list("name nombre llamo имя зовут"),
    Relation.LIVES_IN: compile_word_list("live city address home vivo ciudad dirección живу город адрес"),
    Relation.COMES_FROM: compile_word_list("from origin de_dónde откуда"),
    Relation.WORKS_AS: compile_word_list(
        "job work profession occupation trabajo profesión работа[ю]? работу професси[яю]"
    ),
    Relation.WORKS_AT: compile_word_list("job work employer company trabajo empresa работа[ю]? работу компани[яю]"),
    Relation.SPEAKS: compile_word_list(r"languages? speak idiomas? hablo язык\w* говорю"),
    Relation.EATS: compile_word_list("diet dieta диет[ау]"),
}
_ALL_FACTS_PATTERN = compile_word_list(r"""
    (?:everything|all|it_all)(?:_(?:my_facts|(?:you_know_)?about_me|you_know|i_(?:said|told_you)))?
    todo(?:_lo_que_sabes)?(?:_(?:de|sobre)_m[ií])? вс[её](?:,?_что_(?:ты_)?знаешь)?(?:_(?:обо_мне|про_меня))?
""")
_SPEAKER_PRONOUN = compile_word_list("me m[ií] меня мне")
_ALWAYS_RELEVANT_RELATIONS = (Relation.PREFERS, Relation.IS_CALLED)


def find_matching_facts(facts: Sequence[Fact], query: str) -> list[Fact]:
    """Return the `facts` that `query` duplicates, else those that contain all its tokens or answer it.

    For example, "Lima" and "where I live" both match "I live in Lima".
    """
    candidate = parse_explicit_fact(query)
    if duplicates := [fact for fact in facts if is_duplicate_fact(candidate, fact)]:
        return duplicates
    if not (query_tokens := set(normalize_tokens(query)) - _STOP_TOKENS):
        return [fact for fact in facts if _has_requested_relation(fact, query)]
    return [
        fact
        for fact in facts
        if query_tokens.issubset(normalize_tokens(fact.text))
        or (len(query_tokens) == 1 and _has_requested_relation(fact, query))
    ]


def find_facts_to_forget(facts: Sequence[Fact], query: str) -> list[Fact]:
    """Return the current facts that `query` matches, or else the superseded facts that it matches."""
    superseded = [old for fact in facts for old in fact.history]
    return find_matching_facts(facts, query) or find_matching_facts(superseded, query)


def is_all_facts_reference(text: str) -> bool:
    """Return whether `text` refers to all facts, as in "everything about me"."""
    return bool(_ALL_FACTS_PATTERN.fullmatch(text.strip(" .!")))


def is_speaker_reference(text: str) -> bool:
    """Return whether `text` is only a first-person pronoun, such as "me"."""
    return bool(_SPEAKER_PRONOUN.fullmatch(text.strip(" .!")))


def rank_facts(facts: Sequence[Fact], question: str) -> list[Fact]:
    """Return all `facts`, the most relevant to `question` first.

    The order is: near the question's entities, sharing its tokens, preferences and the user's name, the rest.
    """
    question_tokens = set(normalize_tokens(question)) - _STOP_TOKENS
    overlapping = [
        fact
        for fact in facts
        if question_tokens.intersection(normalize_tokens(fact.text)) or _has_requested_relation(fact, question)
    ]
    preferences = [
        fact for fact in facts if any(triple.relation in _ALWAYS_RELEVANT_RELATIONS for triple in fact.triples)
    ]
    return list(dict.fromkeys([*EntityGraph(facts).find_related_facts(question), *overlapping, *preferences, *facts]))


def _has_requested_relation(fact: Fact, query: str) -> bool:
    """Return whether `query` has a cue word for a relation of `fact`, such as "city" for LIVES_IN."""
    return any(cue.search(query) for triple in fact.triples if (cue := _RELATION_CUES.get(triple.relation)))
