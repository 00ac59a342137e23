"""Parses a fact that a user explicitly asked to remember: its lifetime and the triples that patterns find."""

import regex

from backscroll.core.models.facts import GROUP_ENTITY, Entity, EntityType, FactCandidate, Relation, Triple
from backscroll.memory.extraction.exclusions import compile_word_list
from backscroll.memory.extraction.expiry import split_expiry
from backscroll.memory.extraction.patterns import ADDITIVE_CUE, MIN_CONFIDENCE, parse_clause, split_complete_clauses
from backscroll.memory.extraction.sentences import has_first_person_word, split_sentences

_MAX_ENTITY_WORDS = 6
_VERBS = {
    Relation.IS_CALLED: "is called|is named|se llama|называется",
    Relation.USES: "uses?|is written in|is built with|(?:usa|utiliza)(?:mos)?|используе[тм]|написан[ао]? на",
    Relation.RUNS_ON: "runs on|is hosted (?:on|at|by)|corre en|está alojad[oa] en|работает на|крутится на",
    Relation.DEPENDS_ON: "depends on|needs|requires|depende del?|necesita|зависит от|требует",
    Relation.PART_OF: "is part of|belongs to|es parte del?|pertenece al?|входит в",
    Relation.LEADS: "leads|runs|owns|maintains|manages|dirige|mantiene|lidera|вед[её]т|руководит|отвечает за",
    Relation.WORKS_AT: "works (?:at|for)|trabaja (?:en|para)|работает в",
    Relation.WORKS_ON: "works on|работает над",
    Relation.LIVES_IN: "lives in|vive en|жив[её]т в",
    Relation.COSTS: "costs?|cuestan?|стоит",
    Relation.HAS: "has|have|tiene|tenemos",
    Relation.IS: r"(?:has )?moved|is|are|starts?|meets?|takes place|es|son|está|empieza|находится|проходит|[-–—=]",
}
_TARGET_TYPES = {
    Relation.USES: EntityType.TOOL,
    Relation.WORKS_AT: EntityType.ORGANISATION,
    Relation.WORKS_ON: EntityType.PROJECT,
    Relation.LIVES_IN: EntityType.PLACE,
}
_PERSON_RELATIONS = (Relation.LEADS, Relation.WORKS_AT, Relation.WORKS_ON, Relation.LIVES_IN)
_STATEMENT = regex.compile(
    r"(?:(?P<source>.+?) )??(?:(?:also|now|también|ahora|теперь|тоже) )?"
    r"(?P<negation>(?:do(?:es)?(?: not|n't)|no longer|(?:ya )?no|(?:больше )?не) )?"
    rf"(?:{'|'.join(f'(?P<{relation}>{verbs})' for relation, verbs in _VERBS.items())}) "
    r"(?:now |ahora |теперь )?(?P<negation>not |no longer )?(?P<target>.+?)(?: now| any ?more| too)?",
    regex.IGNORECASE,
)
# Russian omits the copula.
_VERBLESS_STATEMENT = regex.compile(r"(?P<source>[\p{Cyrillic} ]+?)(?: теперь)? (?P<target>(?:во?|по) .+)")
_WE = compile_word_list("we nosotros nosotras мы")
_PRONOUN = compile_word_list("i it this that there they he she you eso esto это он она они я")
_ARTICLE = regex.compile(r"^(?:the|an?|el|la|l[oa]s) ", regex.IGNORECASE)
_DAY = compile_word_list(r"""
    (?:mon|tues|wednes|thurs|fri|satur|sun)days? lunes martes mi[eé]rcoles jueves viernes s[aá]bados? domingos?
    понедельник\w* вторник\w* сред(?:у|ам) четверг\w* пятниц\w+ суббот\w+ воскресень\w+ \d{4}-\d\d-\d\d
    \d\d?(?:st|nd|rd|th)?_(?:of_|de_)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|ene|abr|ago|dic)\w*
    (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*_\d\d?
    \d\d?_(?:янв|фев|мар|апр|мая|июн|июл|авг|сен|окт|ноя|дек)\w*
""")
_TIME = compile_word_list(r"\d\d?:\d\d \d\d?_?[ap]m (?<=(?:at|las)_)\d\d?$")
_PLACE = regex.compile(r"(?:in|at|to|en|во?) (?:the )?(?P<place>\p{Lu}.*|\w+ \d+)")
_VALUE = regex.compile(r"\p{Lu}\S*(?: \p{Lu}\S*)?|(?:\S+ )?\S*[\d@/]\S*(?: \S+)?")
_SINGLE_VALUED_PROPERTY = compile_word_list(r"favou?rite password code name colou?r contraseña пароль код любим\w+")


def parse_explicit_fact(text: str, *, permanent: bool = False) -> FactCandidate:
    """Return `text` as a manual candidate, verbatim except for an expiry suffix, which `permanent` keeps."""
    text, lifetime = text.strip(), None
    if not permanent:
        text, _, lifetime = split_expiry(text)
    triples = tuple(triple for _, clause_triples in parse_clause_triples(text) for triple in clause_triples)
    return FactCandidate(text, triples, is_manual=True, lifetime=lifetime, is_additive=bool(ADDITIVE_CUE.search(text)))


def is_about_speaker(text: str, *, strict: bool) -> bool:
    """Return whether `text` states a fact about its speaker.

    Unless `strict`, any first-person word suffices: wrongly keeping a note private is the safer error.
    """
    if any(
        candidate.confidence > MIN_CONFIDENCE and not candidate.is_conversation_scoped
        for candidate in _extract_speaker_facts(text)
    ):
        return True
    return not strict and has_first_person_word(text)


def _extract_speaker_facts(text: str) -> list[FactCandidate]:
    """Return the first-person fact candidates in all clauses of `text`, without applying exclusions."""
    return [
        candidate
        for sentence in split_sentences(text)
        for clause in split_complete_clauses(sentence)
        for candidate in parse_clause(clause)
    ]


def parse_clause_triples(text: str) -> list[tuple[str, list[Triple]]]:
    """Return each clause of `text` with the triples parsed from it."""
    return [
        (clause, _parse_triples(clause))
        for sentence in split_sentences(text)
        for clause in split_complete_clauses(sentence)
    ]


def _parse_triples(clause: str) -> list[Triple]:
    """Return the triples in `clause`, from first-person patterns or else from a subject-verb-object pattern."""
    # The user asked explicitly, so a low-confidence parse is accepted.
    if candidates := parse_clause(clause):
        return [triple for candidate in candidates for triple in candidate.triples]
    if not (match := _STATEMENT.fullmatch(clause) or _VERBLESS_STATEMENT.fullmatch(clause)):
        return []
    groups = match.groupdict()
    relation = next((relation for relation in _VERBS if groups.get(relation)), Relation.IS)
    subject, target = _ARTICLE.sub("", groups["source"] or GROUP_ENTITY.name), groups["target"]
    if _PRONOUN.fullmatch(subject) or len(subject.split()) > _MAX_ENTITY_WORDS:
        return []
    entity_type = EntityType.PERSON if relation in _PERSON_RELATIONS else EntityType.THING
    source = GROUP_ENTITY if _WE.fullmatch(subject) else Entity(subject, entity_type)
    if relation == Relation.IS:
        targets = _parse_copula_target(subject, target)
    else:
        targets = [(relation, Entity(_ARTICLE.sub("", target), _TARGET_TYPES.get(relation, EntityType.THING)))]
    negated = bool(groups.get("negation"))
    return [
        Triple(source, target_relation, target_entity, negated)
        for target_relation, target_entity in targets
        if len(target_entity.name.split()) <= _MAX_ENTITY_WORDS
    ]


def _parse_copula_target(subject: str, target: str) -> list[tuple[Relation, Entity]]:
    """Return the relations and entities for "`subject` is `target`": day, time, place, value or category.

    All but the category are single-valued, which conflict detection relies on.
    """
    time_matches = ((Relation.IS_ON_DAY, _DAY.search(target)), (Relation.IS_AT_TIME, _TIME.search(target)))
    if time_targets := [(relation, Entity(match[0], EntityType.TIME)) for relation, match in time_matches if match]:
        return time_targets
    if place_match := _PLACE.fullmatch(target):
        return [(Relation.IS_IN, Entity(place_match["place"], EntityType.PLACE))]
    is_value = not _ARTICLE.match(target) and (_VALUE.fullmatch(target) or _SINGLE_VALUED_PROPERTY.search(subject))
    return [(Relation.EQUALS if is_value else Relation.IS, Entity(_ARTICLE.sub("", target)))]
