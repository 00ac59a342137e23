"""Decoding of sparse vectors."""

import struct

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from backscroll.storage.db.codecs import encode_sparse, extract_term_weights

TERMS = st.integers(0, 12)
TERM_LIKE_WEIGHT = struct.unpack(">f", struct.pack(">i", 5))[0]
"""A float32 with the same bit pattern as the term id 5."""


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.dictionaries(TERMS, st.sampled_from([0.5, 2.0, TERM_LIKE_WEIGHT]))), st.lists(TERMS, unique=True))
@example([{1: TERM_LIKE_WEIGHT, 2: 0.5}, {}], [5, 2, 0])
def test_term_weights_are_extracted_from_a_batch_of_sparse_vectors(vectors, terms):
    expected = np.array([[vector.get(term, 0) for term in terms] for vector in vectors], np.float32)
    assert extract_term_weights(terms, [encode_sparse(vector) for vector in vectors]).tolist() == expected.tolist()
