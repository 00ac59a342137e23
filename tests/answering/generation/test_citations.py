"""Citation renumbering and link validation in generated answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.answering.generation.citations import CITATION, normalize_citations
from tests.answering.sources import make_source

SOURCES = [
    make_source(
        "See https://docs.example/Setup?v=2, or ask @ada_helps. Read args[1].", parent="is it on evil.example?"
    ),
    make_source("Second"),
    make_source("Third: https://third.example"),
]


@pytest.mark.parametrize(
    ("generated", "expected_text", "expected_numbers"),
    [
        ("A [3]. B [1]. C [3].", "A [1]. B [2]. C [1].", [3, 1]),
        ("A [9]. B [2] [0].", "A. B [1].", [2]),
        ("A [2, 3].", "A [1][2].", [2, 3]),
        ("A [2], [2], [3].", "A [1][2].", [2, 3]),
        ("A [1-999999999].", "A [1][2][3].", [1, 2, 3]),
        ("好【2】。好【3†source】", "好[1]。好[2]", [2, 3]),
        ("A [[2]] B [^3] C [Source 2]", "A [1] B [2] C [1]", [2, 3]),
        ("Glued[2].", "Glued[1].", [2]),
        ("Use `a[3]` and\n```\nb[9]\n``` [2]", "Use `a[3]` and\n```\nb[9]\n``` [1]", [2]),
        ("Use a[0] or args[1] [2].", "Use `a[0]` or `args[1]` [1].", [2]),
        ("No citation.", "No citation.", []),
    ],
)
def test_citations_are_renumbered_and_dangling_ones_dropped(generated, expected_text, expected_numbers):
    assert normalize_citations(generated, SOURCES) == (
        expected_text,
        tuple(SOURCES[number - 1] for number in expected_numbers),
    )


@pytest.mark.parametrize(
    "link",
    ["https://docs.example/Setup?v=2", "docs.example/Setup?v=2", "Docs.Example", "@ada_helps", "Node.js", "v1.2, т.е"],
)
def test_cited_links_and_non_links_are_preserved(link):
    assert normalize_citations(f"See ({link}). [1]", SOURCES)[0] == f"See ({link}). [1]"
    assert normalize_citations(f"See {link}[1].", SOURCES)[0] == f"See {link}[1]."


@pytest.mark.parametrize(
    "link",
    [
        *("https://evil.example/x", "evil.example", "EVIL.example:80/a", "зло.рф", "邪恶.com", "10.1.2.3/x"),
        *("https://docs.example/setup?v=2", "https://docs.example/Setup?v=2&x", "https://docs.example.evil.example"),
        *("https://docs.example@evil.example", "https://third.example", "tg://resolve?domain=x", "me@evil.example"),
        *("@ada_help", "evil[9].example", "evil**.example**", "evil.\u200bexample", "evil.example/a.js"),
    ],
)
def test_link_absent_from_cited_passages_is_removed(link):
    assert normalize_citations(f"See {link} [1].", SOURCES)[0] == "See … [1]."


def test_markdown_link_is_expanded_or_its_target_removed():
    generated = "[docs](https://docs.example/Setup?v=2), [more](https://evil.example) [1](https://t.me/c/1/2)"
    assert normalize_citations(generated, SOURCES)[0] == "docs (https://docs.example/Setup?v=2), more [1]"


FRAGMENTS = [*"[]()`., \n-19", "[1]", "[2]", "[9]", "```", "**", "evil", ".example", "https://", "【", "】", "a"]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join))
def test_every_remaining_citation_has_a_source_and_no_unknown_link_remains(generated):
    text, cited = normalize_citations(generated, SOURCES)
    numbers = dict.fromkeys(int(citation["number"]) for citation in CITATION.finditer(text))
    assert list(numbers) == list(range(1, len(cited) + 1))
    assert "evil.example" not in text
