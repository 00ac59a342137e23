"""Pattern-based fact extraction."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.memory.extraction.explicit import parse_explicit_fact
from backscroll.memory.extraction.patterns import extract_facts_with_patterns
from backscroll.memory.extraction.phrase_patterns import FACT_PATTERNS
from backscroll.memory.extraction.sentences import select_statements
from benchmarks.facts import extract_confident_facts, score_sentences


def extract_fact_tuples(text):
    """Return (text, relation, target name) for each accepted fact candidate in `text`."""
    return [
        (candidate.text, candidate.triples[0].relation, candidate.triples[0].target.name)
        for candidate in extract_confident_facts(text)
    ]


def test_the_patterns_are_precise_on_the_held_out_sentences():
    score = score_sentences(held_out=True)
    assert score.sentence_count >= 200
    assert score.precision >= 0.95
    assert score.recall >= 0.8


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hi! Btw I moved to Lima last month.", [("I moved to Lima", "lives_in", "Lima")]),
        ("Vivo en Quito, ¿dónde compro harina?", [("Vivo en Quito", "lives_in", "Quito")]),
        ("Кстати, я работаю в Яндексе", [("Я работаю в Яндексе", "works_at", "Яндексе")]),
        (
            "I live in Oslo and speak Danish and Greek",
            [
                ("I live in Oslo", "lives_in", "Oslo"),
                ("I speak Danish", "speaks", "Danish"),
                ("I speak Greek", "speaks", "Greek"),
            ],
        ),
    ],
)
def test_each_fact_is_extracted_in_the_speakers_words(text, expected):
    assert extract_fact_tuples(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Should I live in Lima?",
        "hello, thanks!",
        "```\nI live in Lima\n```",
        "> I live in Lima",
        "I live in Lima this week",
        "I use Firefox and it crashes",
        "My brother lives in Lima",
        "I use Xyzzy42 as my password",
        "My favourite number is 4111 1111 1111 1111",
        "Mi pasaporte es AB1234567",
        "I use Humalog for my diabetes",
        "У меня астма",
    ],
)
def test_excluded_text_reaches_neither_the_patterns_nor_a_model(text):
    assert select_statements(text) == extract_facts_with_patterns(text) == []


def test_ambiguous_match_scores_below_the_threshold():
    (candidate,) = extract_facts_with_patterns("I work at night")
    assert 0.5 <= candidate.confidence < 0.7
    assert max(pattern.confidence for pattern in FACT_PATTERNS) == 0.93


@pytest.mark.parametrize(
    ("text", "fact", "days"),
    [
        ("the office is closed for 30d", "the office is closed", 30),
        ("estoy en Roma por 2sem", "estoy en Roma", 14),
        ("Closed:\n  hall\nFor 1y ", "Closed:\n  hall", 365),
        ("я в Риме на 30д", "я в Риме", 30),
        ("I have lived here for 3 years", "I have lived here for 3 years", None),
        ("we wait for 0d", "we wait for 0d", None),
        ("we wait for 999999y", "we wait", 3650),
    ],
)
def test_lifetime_is_parsed_and_stripped_from_the_fact(text, fact, days):
    candidate = parse_explicit_fact(text)
    assert (candidate.text, candidate.lifetime and candidate.lifetime.days, candidate.confidence) == (fact, days, 0.99)


@pytest.mark.parametrize(
    "text",
    [
        "Spammers are muted for 7 days",
        "Spammers are muted for 24h.",
        "For 7 days new members cannot post links",
        "for 3d prints use the small nozzle",
        "We use Blender for 3D",
        "Tools can be borrowed for a week",
        "El taller se alquila por 2 horas",
        "Los nuevos no pueden publicar durante una semana",
        "Спамеров баним на 7 дней",
        "Взнос платим на год",
        "План утверждён на 2027г",
        "for 30d",
    ],
)
def test_a_duration_that_is_no_compact_suffix_stays_in_the_fact(text):
    candidate = parse_explicit_fact(text)
    assert (candidate.text, candidate.lifetime) == (text, None)


FRAGMENTS = [
    "I live in",
    "я",
    "soy",
    "my",
    "is",
    "and",
    ",",
    ".",
    "?",
    "`",
    '"',
    "Lima",
    "for 3d",
    "\n",
    "—",
    "не",
    "我",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=12).map(" ".join))
def test_extracted_targets_always_occur_in_the_text(text):
    normalized = " ".join(text.replace("’", "'").split())
    for candidate in extract_facts_with_patterns(text):
        assert 0.5 <= candidate.confidence <= 0.93
        assert candidate.triples[0].target.name in normalized
    assert all(triple.target.name in normalized for triple in parse_explicit_fact(text).triples)


@settings(max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=12).map(" ".join))
def test_a_manual_candidate_loses_nothing_but_its_expiry_suffix(text):
    candidate, stripped = parse_explicit_fact(text), text.strip()
    assert stripped.startswith(candidate.text)
    assert stripped.removeprefix(candidate.text).strip() == ("for 3d" if candidate.lifetime else "")
    assert parse_explicit_fact(text, permanent=True).text == stripped
