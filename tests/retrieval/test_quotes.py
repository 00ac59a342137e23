"""Selection of the sources to quote."""

from dataclasses import replace

import pytest

from backscroll.retrieval.sources import select_quotes
from tests.answering.sources import make_source


@pytest.mark.parametrize(
    ("relevances", "expected_indexes"),
    [((0.9, -0.3, 0.1), [0, 2]), ((-0.5, -0.3, -0.8), [0, 1]), ((0, 0, 0), [0, 1, 2])],
)
def test_additional_quote_must_be_relevant_or_at_least_as_relevant_as_the_first(relevances, expected_indexes):
    ranked = [
        replace(make_source(f"Reply {index}"), confidence=0.9, relevance=relevance)
        for index, relevance in enumerate(relevances)
    ]
    assert select_quotes(ranked) == tuple(ranked[index] for index in expected_indexes)
