"""Extracts durable facts from a user's text with regular expressions, without a language model."""

from collections.abc import Iterator
from functools import cache

import regex

from backscroll.core.models.facts import SELF_ENTITY, Entity, EntityType, FactCandidate, Relation, Triple
from backscroll.core.text.dialogue_acts import is_likely_question, is_small_talk
from backscroll.memory.extraction.entity_validation import AMBIGUITY_PENALTY, compute_target_penalty
from backscroll.memory.extraction.exclusions import compile_word_list, is_problem_report
from backscroll.memory.extraction.phrase_patterns import FACT_PATTERNS, LEAD_INS, FactPattern
from backscroll.memory.extraction.sentences import select_statements, split_clauses, split_sentences

MIN_CONFIDENCE = 0.5
_MAX_CLAUSE_LENGTH = 400
_TRAILING_TEXT_PENALTY = 0.04
_MULTI_VALUED_RELATIONS = (Relation.SPEAKS, Relation.USES, Relation.LIKES)

_LEAD_IN = regex.compile(rf"(?:(?:{LEAD_INS})[,!:]? )*", regex.IGNORECASE)
ADDITIVE_CUE = compile_word_list("also too as_well también además тоже также ещ[её]")
_QUALIFIER = (
    r"now|too|as well|any ?more|these days|nowadays|fluently|a lot|daily|every day|mostly|at (?:work|home)"
    r"|ahora|también|a diario|теперь|тоже|язык\w*|(?:since|desde|с) \d{4}|(?:for|para|для)(?: \w+){1,3}"
)
# These are left out of the fact: "last month" would not stay true.
_ASIDE = (
    r"btw|by the way|though|myself|please|recently|last \w+|\w+ \w+ ago|por cierto|el \w+ pasado|кстати|давно|недавно"
    r"|\w+ назад|(?:since|for|because|with|from|and|but|so|desde|hace|para|porque|con|y|pero|уже|для|вместо|и|но) .+"
)
# A comma before a capital still belongs to the target: "Lima, Peru".
_TARGET = r"(?P<target>.+?(?:, \p{Lu}[\w+#]*(?=$|,| and | y | и ))*(?:,? (?:and|y|e|и) (?:по-)?[\w+#-]+(?=$|,))?)"
_REST = rf"(?P<rest>(?: (?:{_QUALIFIER}))?)(?P<aside> (?:{_ASIDE}))?(?P<more>(?:,| [-–—(]).*)?[^\w+#]*"
_EMPLOYER = regex.compile(r"(?P<role>.+?) (?:at|for|en|в) (?P<employer>\p{Lu}.*)")
_LIST_SEPARATOR = regex.compile(r",? (?:and|y|e|и) (?:по-)?|, ")
_SUBJECTLESS_VERB = regex.compile(r"(?i)^(?:live|work|speak|use|study|prefer) ")


def extract_facts_with_patterns(text: str) -> list[FactCandidate]:
    """Return the fact candidates that the patterns find in the eligible statements of `text`."""
    candidates = [candidate for sentence in select_statements(text) for candidate in _extract_sentence_facts(sentence)]
    # A tool mentioned in a problem report is context for the report, not a durable fact.
    describes_problem = is_problem_report(text)
    return [
        candidate
        for candidate in candidates
        if not (describes_problem and candidate.triples[0].relation == Relation.USES)
    ]


def has_only_facts(text: str, threshold: float) -> bool:
    """Return whether `text` has no question and each sentence, apart from small talk, states a fact.

    A fact counts from a confidence of `threshold`. Such a text needs no search.
    """
    content_sentences = [sentence for sentence in split_sentences(text) if not is_small_talk(sentence)]
    if not content_sentences or is_likely_question(text):
        return False
    return all(
        any(candidate.confidence >= threshold for candidate in extract_facts_with_patterns(sentence))
        for sentence in content_sentences
    )


def parse_clause(clause: str) -> list[FactCandidate]:
    """Return the fact candidates from the pattern that matches `clause` with the highest confidence.

    A list gives one candidate per item, so that each can be negated separately.
    """
    if len(clause) > _MAX_CLAUSE_LENGTH:
        return []
    lead_in = _LEAD_IN.match(clause)
    body = clause[lead_in.end() :] if lead_in else clause
    parses = (
        list(_build_candidates(fact_pattern, match, is_additive=bool(ADDITIVE_CUE.search(clause))))
        for fact_pattern, pattern in _compile_patterns()
        if (match := pattern.fullmatch(body))
    )
    return max(parses, key=lambda candidates: candidates[0].confidence if candidates else 0, default=[])


def split_complete_clauses(sentence: str) -> list[str]:
    """Return the clauses of `sentence`, restoring the "I" that "I live in Lima and work at Acme" omits."""
    first, *later = split_clauses(sentence) or [""]
    has_subject = regex.search(r"(?i)\bi\b", first)
    return [first, *(f"I {clause}" if has_subject and _SUBJECTLESS_VERB.match(clause) else clause for clause in later)]


def _extract_sentence_facts(sentence: str) -> Iterator[FactCandidate]:
    """Yield the fact candidates of each clause of `sentence`."""
    for clause in split_complete_clauses(sentence):
        yield from parse_clause(clause)


def _build_candidates(
    fact_pattern: FactPattern, match: regex.Match[str], *, is_additive: bool
) -> Iterator[FactCandidate]:
    """Yield a fact candidate for each target in `match`, stopping at an invalid one or after an ambiguous one."""
    relation, clause, groups = fact_pattern.relation, match.string, match.groupdict()
    prefix, target = clause[: match.start("target")], groups["target"].rstrip(" .!)")
    suffix = clause[match.end("target") : match.end("rest")]
    source = Entity(groups["kind"]) if groups.get("kind") else SELF_ENTITY
    extra_triples = []
    if groups.get("old"):
        extra_triples.append(Triple(source, relation, Entity(groups["old"], fact_pattern.target_type), negated=True))
    if relation == Relation.WORKS_AS and (job := _EMPLOYER.fullmatch(target)):
        target, suffix = job["role"], target[job.end("role") :] + suffix
        extra_triples.append(Triple(SELF_ENTITY, Relation.WORKS_AT, Entity(job["employer"], EntityType.ORGANISATION)))
    items = _LIST_SEPARATOR.split(target) if relation in _MULTI_VALUED_RELATIONS and not extra_triples else [target]
    is_previous_ambiguous = False
    for index, item in enumerate(items):
        penalty = compute_target_penalty(item, relation, fact_pattern.target_type, clause)
        if penalty is None or is_previous_ambiguous:
            return
        is_previous_ambiguous = penalty >= AMBIGUITY_PENALTY
        if groups["more"] or groups["aside"]:
            penalty += AMBIGUITY_PENALTY if relation == Relation.LIKES else _TRAILING_TEXT_PENALTY
        triple = Triple(source, relation, Entity(item, fact_pattern.target_type), fact_pattern.negated)
        text = prefix + item + (suffix if index == len(items) - 1 else "")
        yield FactCandidate(
            text[0].upper() + text[1:],
            (triple, *extra_triples),
            round(max(MIN_CONFIDENCE, fact_pattern.confidence - penalty), 2),
            is_additive=is_additive,
            is_conversation_scoped=fact_pattern.is_conversation_scoped or relation == Relation.MEANS,
        )


@cache
def _compile_patterns() -> list[tuple[FactPattern, regex.Pattern[str]]]:
    """Return each fact pattern with its compiled regular expression, cached."""

    def expand_placeholders(pattern: str) -> str:
        target = _TARGET.replace(r"\p{Lu}", r"(?-i:\p{Lu})")
        return pattern.replace("OLD", r"(?P<old>[^\s,]+(?: [^\s,]+){0,2}?)").replace("X", target) + _REST

    return [
        (fact_pattern, regex.compile(expand_placeholders(fact_pattern.pattern), regex.IGNORECASE))
        for fact_pattern in FACT_PATTERNS
    ]
