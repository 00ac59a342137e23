"""Tokenization and term weights."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.core.text.terms import compute_term_weights, get_term_ids
from backscroll.core.text.tokenization import tokenize_text

RARE_SCRIPT_SUFFIX = " ა"


def test_common_characters_tokenize_the_same_next_to_a_rare_script():
    for code_point in [*range(0x600), *range(0x1F00, 0x2900), *range(0x1F200, 0x1FC00)]:
        text = f"a{chr(code_point)}b {chr(code_point)}"
        assert tokenize_text(text) == tokenize_text(text + RARE_SCRIPT_SUFFIX)[:-1], hex(code_point)


def test_mutating_returned_tokens_does_not_corrupt_the_cache():
    tokenize_text("dig the bed").clear()
    assert tokenize_text("dig the bed") == ["dig", "the", "bed"]


def test_term_weight_is_sublinear_in_term_frequency():
    [weights] = compute_term_weights(7, ["Roses, roses and tulips"])
    assert weights.keys() == {term for word in ("rose", "and", "tulip") for term in get_term_ids(7, word)}
    assert [weights[get_term_ids(7, word)[0]] for word in ("tulip", "rose")] == pytest.approx([2.2 / 1.8, 4.4 / 2.8])


@settings(max_examples=40)
@given(st.lists(st.text(alphabet="ab é中文я?", max_size=12), max_size=4), st.sampled_from([1, 2**31 - 1]))
def test_term_weights_do_not_depend_on_the_batch(texts, chat_key):
    assert list(compute_term_weights(chat_key, texts)) == [
        weights for text in texts for weights in compute_term_weights(chat_key, [text])
    ]
