"""Fixtures for the provider tests."""

from collections import Counter

import pytest

from backscroll.core.metrics import PROVIDER_ERRORS, TOKENS


@pytest.fixture
def metric_counts(monkeypatch):
    """Return a Counter of the increments of PROVIDER_ERRORS and TOKENS, keyed by labels."""
    counts = Counter()
    for metric in (PROVIDER_ERRORS, TOKENS):
        monkeypatch.setattr(metric, "listener", lambda labels, amount: counts.update({labels: amount}))
    return counts
